"""A server's life: listening, sweeping on a schedule, and draining."""

import asyncio
import logging
import socket
import ssl
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn

import casstore
from casstore import aio

from .app import make_app
from .config import ServerConfig
from .connections import Connection
from .gate import Gate
from .log import note
from .problems import problem_of
from .site import Site

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server:
    """It listens as soon as it is made, and answers while `run` runs. The store stays the caller's."""

    def __init__(self, store: casstore.Store | aio.Store, config: ServerConfig | None = None) -> None:
        config = config or ServerConfig()
        tls = _tls(config)
        self._socket = _listen(config)
        host, port = _WILDCARDS.get(config.host, config.host), self._socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        self.site = Site(aio.blocking(store), config, self.url)
        self.app = make_app()
        settings = uvicorn.Config(
            Gate(self.site, self.app),
            loop="uvloop",
            http=cast(Any, partial(Connection, self.site)),
            ws="none",
            lifespan="on",
            log_config=None,
            log_level=logging.CRITICAL,  # Its lines quote requests and errors.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=3600,  # `Connection` has the limit that counts.
            timeout_graceful_shutdown=config.drain_seconds,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._uvicorn = _Uvicorn(settings, self.site)

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Serve until `stop`, or on the main thread until SIGTERM or SIGINT, and then drain."""
        self._uvicorn.on_ready = on_ready
        with self._socket:
            self._uvicorn.run([self._socket])

    def sign_in_link(self) -> str | None:
        """A link that signs a browser on this machine in as an operator, once and within 15 minutes.

        There is none behind a proxy, where every request seems to come from this machine.
        """
        if self.site.config.behind_tls_proxy:
            return None
        return f"{self.url}/sign-in?code={self.site.logins.new_code()}"

    def stop(self) -> None:
        """Any thread may call this."""
        self._uvicorn.should_exit = True


class _Uvicorn(uvicorn.Server):
    on_ready: Callable[[], object]

    def __init__(self, settings: uvicorn.Config, site: Site) -> None:
        super().__init__(settings)
        self._site = site
        site.metrics.connections.set_function(lambda: len(self.server_state.connections))

    async def main_loop(self) -> None:
        self.on_ready()
        self._sweeps = asyncio.create_task(_sweep_on_schedule(self._site))
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                cast(Connection, connection).check_time(now)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        note(event="draining")
        self._site.draining.set()
        sweep_ends = asyncio.wait([self._sweeps], timeout=self._site.config.drain_seconds)
        await asyncio.gather(super().shutdown(sockets), sweep_ends)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again at the end, before the store is closed."""
        self.force_exit, self.should_exit = self.should_exit, True


async def _sweep_on_schedule(site: Site) -> None:
    """The first sweep comes within a minute, or a server that is often restarted would never make one."""
    if (interval := site.config.sweep_seconds) is None:
        return
    wait = min(interval, 60)
    while await site.unless_draining(asyncio.sleep(wait, True)):
        wait = interval
        try:
            receipt = await aio.run(site.store.admin.sweep)
        except Exception as error:
            site.metrics.sweeps.labels("failed").inc()
            note(logging.ERROR, event="sweep", error=problem_of(error).title)
        else:
            site.metrics.sweeps.labels("done").inc()
            site.metrics.swept.set_to_current_time()
            note(event="sweep", erased=len(receipt.erased), complete=receipt.complete)


def _tls(config: ServerConfig) -> ssl.SSLContext | None:
    if not config.tls_cert:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.tls_cert, config.tls_key)
    except OSError as error:
        reason = "they are not a matching pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        if isinstance(error, ssl.SSLError) and not config.tls_key:
            reason = "give --tls-key, unless one file in PEM has both"
        raise casstore.ValidationError("--tls-cert", f"and its key cannot be loaded: {reason}") from None
    return context


def _listen(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise casstore.ValidationError(
            "--host or --port", f"cannot listen on {config.host}, port {config.port}: {reason}"
        ) from None
