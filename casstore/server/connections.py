"""The limits that hold before a request reaches the app: on connections, on heads and on time.

uvicorn has none for a head's size, or for a client that stalls, so this extends its protocol.
"""

import asyncio
import time
from http import HTTPStatus
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .problems import MEDIA_TYPE, BadRequest, Busy, HeadTooLarge, Refusal, TimedOut, problem_of
from .site import Site


class Connection(HttpToolsProtocol):
    def __init__(self, site: Site, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._site = site
        self._in_body = False
        self._head_bytes = 0
        self._unsent = 0
        self._idle_since = self._moved_at = time.monotonic()

    @property
    def _is_resting(self) -> bool:
        """Whether a request has come whole, and none of the next."""
        return self.cycle is not None and not (self._in_body or self._head_bytes)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._site.config.max_connections:
            self._refuse(Busy("the server has too many connections; try again shortly"))

    def data_received(self, data: bytes) -> None:
        """The parser gathers a head without bound, so it is given no more of one than the limit allows."""
        self._moved_at, limit = time.monotonic(), self._site.config.max_head_bytes
        if self._is_resting:
            self._idle_since = self._moved_at
        while data and not self.transport.is_closing():
            room = len(data) if self._in_body else limit - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= limit:
                self._refuse(HeadTooLarge(f"the request line and headers must fit in {limit} bytes"))

    def on_headers_complete(self) -> None:
        self._in_body, self._head_bytes = True, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0  # What lies between a body's pieces, and after them, counts as a head does.
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._head_bytes = False, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(BadRequest("the request is not valid HTTP"))

    def check_time(self, now: float) -> None:
        """Drop a client that keeps the server waiting. Time that the server itself takes does not count."""
        config, unsent = self._site.config, self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        is_receiving = is_answering and self._in_body and not self.flow.read_paused
        if unsent != self._unsent or not (unsent or is_receiving):
            self._moved_at, self._unsent = now, unsent
        if unsent:
            self._idle_since = now
        if now - self._moved_at > config.stall_seconds:
            self._refuse(TimedOut(f"the body made no progress for {config.stall_seconds:g} s"))
            if unsent:
                self.transport.abort()
        elif not is_answering and now - self._idle_since > (
            config.idle_seconds if self._is_resting else config.head_seconds
        ):
            if self._head_bytes:
                self._refuse(TimedOut(f"the request's head took over {config.head_seconds:g} s"))
            self.transport.close()

    def _refuse(self, error: Refusal) -> None:
        if self.transport.is_closing():
            return
        self._site.metrics.dropped.labels(type(error).__name__).inc()
        if self.cycle is None or self.cycle.response_complete or not self.cycle.response_started:
            body = msgspec.json.encode(problem_of(error))
            head = (
                f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\ncontent-type: {MEDIA_TYPE}\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
