"""What all of a server's requests share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from litestar.connection import ASGIConnection

import casstore

from .access import Access
from .config import ServerConfig
from .logins import Logins
from .metrics import Metrics
from .problems import Busy

T = TypeVar("T")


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
        self._slow_calls = asyncio.Semaphore(config.max_slow_calls)
        self.logins = Logins()
        self.counting: asyncio.Task[None] | None = None
        """Sums up the store for the console's overview, when a page had no time to."""

    @asynccontextmanager
    async def slow_call(self) -> AsyncIterator[None]:
        """A turn for work that may keep a thread for long. It raises `Busy` if none comes soon."""
        try:
            async with asyncio.timeout(self.config.queue_seconds):
                await self._slow_calls.acquire()
        except TimeoutError:
            raise Busy(
                "too many greps, searches, exports or erasures are running; try again shortly"
            ) from None
        try:
            yield
        finally:
            self._slow_calls.release()

    async def unless_draining(self, waiting: Awaitable[T]) -> T | None:
        """What `waiting` gives, or None as soon as the server is to stop."""
        result, stop = asyncio.ensure_future(waiting), asyncio.ensure_future(self.draining.wait())
        try:
            await asyncio.wait([result, stop], return_when=asyncio.FIRST_COMPLETED)
            return None if self.draining.is_set() else result.result()
        finally:
            result.cancel()
            stop.cancel()


def site_of(connection: ASGIConnection[Any, Any, Any, Any]) -> Site:
    site: Site = connection.scope["state"]["site"]
    return site
