"""What all of a server's requests share."""

import asyncio
from typing import Any

from litestar.connection import ASGIConnection

import casstore

from .access import Access
from .config import ServerConfig
from .metrics import Metrics


class Site:
    def __init__(self, store: casstore.Store, config: ServerConfig, url: str) -> None:
        self.store = store
        self.config = config
        self.url = url
        """Where a client on this machine finds the server."""
        self.access = Access(store)
        self.metrics = Metrics()
        self.draining = asyncio.Event()
        """Set when the server is to stop. A response that has no end of its own must then end."""
        self.large_bodies = 0


def site_of(connection: ASGIConnection[Any, Any, Any, Any]) -> Site:
    site: Site = connection.scope["state"]["site"]
    return site
