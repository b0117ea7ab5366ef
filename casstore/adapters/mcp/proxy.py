"""A relay between an MCP client and another server.

It works on JSON-RPC messages and holds no MCP session of its own, so the two ends negotiate with each other.
Every request gets one answer: the server's, or else an error that says why there is none.
"""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock, RLock
from typing import Any, TypeGuard

import casstore

from ..offloader import Offloader, reason
from ..tools import TOOLS, Answer
from . import resources, wire
from .resources import LISTS, MIME_TYPE, PAYLOADS_URI, tool_result
from .results import ResultFilter
from .upstream import Upstream, UpstreamError, relay_log, spawn
from .wire import Json, failure, success

_LISTED = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private", "resultType": "complete"}


@dataclass
class _Batch:
    """The requests of one line. If they came as an array, their replies go back as one."""

    is_array: bool
    awaited: int = 1  # Reading the line counts too, so that a quick reply does not end the batch.
    replies: list[Json] = field(default_factory=list)


@dataclass
class _Request:
    id: str | int
    method: str
    params: Json
    batch: _Batch


class Proxy:
    def __init__(self, offloader: Offloader) -> None:
        self._offloader = offloader
        self._results = ResultFilter(offloader)
        self._readers = ThreadPoolExecutor()  # A long grep must not hold up the client's other requests.
        self._lock = RLock()  # For the pending requests and their batches.
        self._writing = Lock()
        self._pending: dict[str | int, _Request] = {}
        self._has_client_left = False
        self._is_closed = False

    def run(self, command: Sequence[str]) -> None:
        self._upstream = Upstream(command)
        ended = Event()
        try:
            log = partial(relay_log, offloader=self._offloader)
            self._upstream.listen(self._from_server, ended.set, log)
            spawn(self._read_client, ended.set)
            ended.wait()
            has_failed = not self._has_client_left
        finally:
            self._upstream.stop()
            self._readers.shutdown()
            with self._lock:
                self._is_closed = True
                for request in list(self._pending.values()):
                    self._fail_as_closed(request)
        if has_failed:
            raise UpstreamError(f"the MCP server {command[0]} has ended")

    # From the client

    def _read_client(self) -> None:
        for line in wire.lines(sys.stdin.fileno()):
            if not line.strip():
                continue
            value, is_mended = wire.parse(line)
            batch = _Batch(is_array=isinstance(value, list) and bool(value))
            for message in value if batch.is_array else [value]:
                self._from_client(message, is_mended, batch)
            self._settle(batch, None)
        self._has_client_left = True

    def _from_client(self, message: Any, is_mended: bool, batch: _Batch) -> None:
        if _is_reply(message):
            self._upstream.send(self._refusal(message, None) or message)
            return
        message = message if isinstance(message, dict) else {}
        id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
        is_valid = isinstance(method, str) and isinstance(params, dict)
        if is_valid and "id" not in message:
            if method == "notifications/cancelled" and (cancelled := self._take(params.get("requestId"))):
                self._settle(cancelled.batch, None)
            self._upstream.send(message)
            return
        with self._lock:
            batch.awaited += 1
            # Mending a request would change its arguments behind the client's back.
            if is_mended or not (is_valid and _is_id(id)) or id in self._pending:
                code = wire.PARSE_ERROR if is_mended else wire.INVALID_REQUEST
                text = "not a JSON-RPC request with an id of its own, in valid Unicode and under 200 levels"
                self._settle(batch, failure(id if _is_id(id) else None, code, text))
                return
            request = _Request(message["id"], message["method"], params, batch)
            if self._is_closed:
                self._fail_as_closed(request)
                return
            if not (is_own := self._is_own(request)):
                self._pending[request.id] = request
        if is_own:
            try:
                self._readers.submit(self._serve, request)
            except RuntimeError:  # The proxy has just closed.
                self._fail_as_closed(request)
        elif not (refusal := self._refusal(message, request.method)):
            self._upstream.send(message)
        elif self._take(request.id):
            self._settle(batch, refusal)

    def _refusal(self, message: Json, method: str | None) -> Json | None:
        """The reply that takes the place of a message which must not reach the server."""
        try:
            self._results.admit(message)
        except casstore.MarkerRefused as error:
            if method == "tools/call":  # Hosts show a model a tool's error, but not always the protocol's.
                return success(message["id"], tool_result(Answer([str(error)], is_error=True)))
            return failure(message["id"], wire.INVALID_PARAMS, str(error))
        except Exception as error:
            text = f"casstore could not check this for markers: {reason(error)}"
            return failure(message["id"], wire.INTERNAL_ERROR, text)
        return None

    # casstore's own tools and resources

    def _is_own(self, request: _Request) -> bool:
        if request.method == "tools/call":
            return str(request.params.get("name")) in TOOLS
        return request.method == "resources/read" and str(request.params.get("uri")).startswith(PAYLOADS_URI)

    def _serve(self, request: _Request) -> None:
        if request.method == "tools/call":
            answer = self._offloader.answer(request.params["name"], request.params.get("arguments") or {})
            self._settle(request.batch, success(request.id, tool_result(answer)))
        else:
            self._settle(request.batch, self._resource(request.id, request.params["uri"]))

    def _resource(self, id: str | int, uri: str) -> Json:
        try:
            answer = resources.read(self._offloader.session, uri, self._offloader.max_bytes)
            self._offloader.note(answer.markers)
        except Exception as error:
            return failure(id, wire.INTERNAL_ERROR, f"casstore could not answer: {reason(error)}")
        if answer.is_error:
            return failure(id, wire.INVALID_PARAMS, answer.text)
        return success(
            id, {"contents": [{"uri": uri, "mimeType": MIME_TYPE, "text": answer.text}], **_UNCACHED}
        )

    # From the server

    def _from_server(self, line: bytes) -> None:
        """Whatever is neither a call nor an awaited reply is dropped, since no client could use it."""
        value, _ = wire.parse(line)
        if value is None:
            value = list(wire.salvage(line))
        for message in value if isinstance(value, list) else [value]:
            if not (isinstance(message, dict) and message.keys() & {"jsonrpc", "result", "error"}):
                continue
            message["jsonrpc"] = "2.0"
            if isinstance(message.get("method"), str):
                self._relay_call(message)
            elif request := self._take(message.get("id")):
                self._settle(request.batch, self._reply(request, message))

    def _relay_call(self, message: Json) -> None:
        try:
            self._results.clean(message, message["method"])
        except Exception as error:
            if "id" in message:
                text = f"casstore could not keep the request: {reason(error)}"
                self._upstream.send(failure(message["id"], wire.INTERNAL_ERROR, text))
        else:
            self._write(message)

    def _reply(self, request: _Request, message: Json) -> Json:
        listed = _LISTED.get(request.method)
        reply: Json = {"jsonrpc": "2.0", "id": request.id}
        match message:
            case {"error": {"code": wire.METHOD_NOT_FOUND}} if listed:
                reply["result"] = dict(_UNCACHED)
            case {"error": {"code": int(), "message": str()} as error}:
                reply["error"] = error
            case {"result": dict(result)}:
                reply["result"] = result
            case _:
                return failure(request.id, wire.INTERNAL_ERROR, "the server's answer is not valid JSON-RPC")
        try:
            return self._cleaned(request, reply, listed)
        except Exception as error:
            text = f"the server answered, but casstore could not keep the answer: {reason(error)}"
            return failure(request.id, wire.INTERNAL_ERROR, text)

    def _cleaned(self, request: _Request, reply: Json, listed: str | None) -> Json:
        result = reply.get("result", {})
        if listed == "tools":
            result["tools"] = [tool for tool in result.get("tools") or [] if tool.get("name") not in TOOLS]
            for tool in result["tools"]:  # A result that may be redacted or replaced can promise no schema.
                tool.pop("outputSchema", None)
        self._results.clean(reply, str(request.params.get("name") or request.method))
        if request.method in ("initialize", "server/discover"):
            result["capabilities"] = {"tools": {}, "resources": {}} | result.get("capabilities", {})
        elif listed:
            own = [] if request.params.get("cursor") else LISTS[listed]
            result[listed] = (result.get(listed) or []) + own
        return reply

    # To the client

    def _take(self, id: object) -> _Request | None:
        """Whoever takes a request must settle it. Some servers give a number back as a string."""
        with self._lock:
            if not _is_id(id):
                return None
            if id not in self._pending:
                id = next((each for each in self._pending if str(each) == str(id)), id)
            return self._pending.pop(id, None)

    def _fail_as_closed(self, request: _Request) -> None:
        self._pending.pop(request.id, None)
        text = "Connection closed: the MCP server ended before it answered"
        self._settle(request.batch, failure(request.id, wire.CONNECTION_CLOSED, text))

    def _settle(self, batch: _Batch, reply: Json | None) -> None:
        with self._lock:
            batch.awaited -= 1
            batch.replies += [reply] if reply else []
            is_complete = not batch.awaited
        if is_complete and batch.replies:
            self._write(batch.replies if batch.is_array else batch.replies[0])

    def _write(self, value: object) -> None:
        line = memoryview(wire.encode(value) + b"\n")
        with self._writing, suppress(OSError):  # A client that has gone will also close stdin.
            while line:
                line = line[os.write(sys.stdout.fileno(), line) :]


def _is_id(value: object) -> TypeGuard[str | int]:
    return type(value) in (str, int)


def _is_reply(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and "id" in message
        and "method" not in message
        and ("result" in message or "error" in message)
    )
