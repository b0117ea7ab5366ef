"""A store over HTTP: an API for any language, and a console for people. It uses only the public API."""

import casstore

with casstore.needs_extra("server", "casstore serve"):
    from .config import ServerConfig
    from .listener import Server
    from .log import StderrLog

__all__ = ["Server", "ServerConfig", "StderrLog"]
