"""What every request passes on its way in and out: the check of its host, the log and the metrics."""

import time
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import msgspec

import casstore

from . import problems
from .config import MIB
from .log import note
from .problems import BadRequest, Busy, NotFound
from .site import Site

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_HEADERS = (b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")


class Gate:
    def __init__(self, site: Site, app: Any) -> None:
        self._site = site
        self._app = app
        self._admits = lru_cache(64)(lambda host: site.config.admits_host(host.decode("latin-1")))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        exchange = Exchange(self._site, receive, send)
        scope["state"].update(site=self._site, exchange=exchange)
        scope["path"] = scope["raw_path"].decode("ascii")
        try:
            self._check(scope)
            is_read = scope["method"] == "GET"  # The console's too. No write may be stopped half way.
            with casstore.time_limit(self._site.config.search_seconds) if is_read else nullcontext():
                await self._app(scope, exchange.receive, exchange.send)
        except Exception as error:
            # The framework wraps an error that comes after a response's start, and a stream's in a group.
            cause = error.__cause__ if exchange.status and isinstance(error.__cause__, Exception) else error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            problem = problems.problem_of(cause)
            scope["state"]["error"] = problem.title
            if not exchange.status:  # Otherwise the connection is cut, and the body is seen to be short.
                await exchange.refuse(problem)
        finally:
            exchange.close(scope)

    def _check(self, scope: dict[str, Any]) -> None:
        hosts = [value for name, value in scope["headers"] if name == b"host"]
        if len(hosts) != 1 or not self._admits(hosts[0]):
            raise BadRequest("the Host header does not name this server; start it with --allow-host NAME")
        # The router would pass over an empty id, and so find another route.
        if scope["path"].startswith("/v1/") and "" in scope["path"].split("/")[1:]:
            raise NotFound("the path has an empty segment")


class Exchange:
    """One request and its response."""

    def __init__(self, site: Site, receive: Any, send: Any) -> None:
        self._site, self._receive, self._send = site, receive, send
        self._began = time.perf_counter()
        self._received = self._sent = 0
        self._is_large = False
        self.status = 0

    def expect(self, size: int) -> None:
        """Take one of the places for large bodies, if this size needs one. It is held until the end."""
        if size > MIB and not self._is_large:
            if self._site.large_bodies >= self._site.config.max_large_bodies:
                raise Busy("too many large bodies are on their way; try again shortly")
            self._site.large_bodies += 1
            self._is_large = True

    async def receive(self) -> Any:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        return message

    async def send(self, message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            self.status, given = int(message["status"]), dict(message["headers"])
            message["headers"] = [*message["headers"], *(each for each in _HEADERS if each[0] not in given)]
        else:
            self._sent += len(message.get("body", b""))
        await self._send(message)

    async def refuse(self, problem: problems.Problem) -> None:
        headers = [(b"content-type", problems.MEDIA_TYPE.encode())]
        await self.send({"type": "http.response.start", "status": problem.status, "headers": headers})
        await self.send({"type": "http.response.body", "body": msgspec.json.encode(problem)})

    def close(self, scope: dict[str, Any]) -> None:
        """The route's pattern stands for the path, whose ids and refs must not outlive an erasure."""
        self._site.large_bodies -= self._is_large
        seconds, metrics, state = time.perf_counter() - self._began, self._site.metrics, scope["state"]
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = scope.get("path_template", "")
        metrics.requests(method, route, self.status).observe(seconds)
        metrics.received.inc(self._received)
        metrics.sent.inc(self._sent)
        note(
            event="request",
            method=method,
            route=route,
            status=self.status,
            error=state.get("error"),
            actor=state.get("actor"),
            ms=round(seconds * 1000, 1),
            received=self._received,
            sent=self._sent,
        )
