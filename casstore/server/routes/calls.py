"""A request to the API: its token, its session and its body, each checked before a route sees it."""

import re
from array import array
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import Any, ParamSpec, TypeVar, cast
from urllib.parse import parse_qsl

import msgspec
from litestar import Request
from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter

from casstore import aio

from ..access import Caller
from ..config import MIB
from ..problems import BadRequest, Forbidden, Malformed, TooLarge, Unauthorized, UnsupportedEncoding
from ..site import site_of

P = ParamSpec("P")
T = TypeVar("T")

SESSION = "/v1/workspaces/{workspace:str}/sessions/{session:str}"
KEY_PATTERN = "^[!-~]{1,128}$"

Spelling = tuple[str, str] | None
"""A pattern for a query's value, and what to call that."""
_NUMBER = "-?[0-9]+", "a whole number"
_SPELLINGS: dict[object, Spelling] = {
    bool: ("true|false", "true or false"),
    int: _NUMBER,
    int | None: _NUMBER,
    datetime | None: (r"[0-9-]{10}[Tt][0-9:.]+([Zz]|[+-][0-9:]{5})", "a time with its zone, as in RFC 3339"),
}

_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


class Call(Request[Any, Any, Any]):
    @property
    def caller(self) -> Caller:
        return cast(Caller, self.scope["state"]["caller"])

    @property
    def key(self) -> str | None:
        """What the client calls this write, in every attempt at it."""
        return self.headers.get("idempotency-key")

    async def to_write(self) -> aio.Session:
        return await self.caller.session(*self.names())

    async def to_read(self) -> aio.Session:
        return await self.caller.inspect(*self.names())

    def names(self) -> tuple[str, str, str | None]:
        """The workspace, the session and, if it is given, the subject."""
        subject = self.query_params.get("subject") if self.scope["query_string"] else None
        return self.path_params["workspace"], self.path_params["session"], subject

    async def slowly(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """`aio.run`, for work whose time grows with what is stored."""
        async with site_of(self).slow_call():
            return await aio.run(function, *args, **kwargs)

    async def pieces(self, limit: int | None) -> AsyncIterator[bytes]:
        """The body. Each piece but the last has at least 1 MiB, and a body that is cut short raises."""

        def admit(size: int) -> None:
            if limit is not None and size > limit:
                raise TooLarge(f"the body must be at most {limit} bytes")
            expect_body(self, size)

        if self.headers.get("content-encoding", "identity") != "identity":
            raise UnsupportedEncoding("send the body as it is, without a Content-Encoding")
        if self.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise UnsupportedEncoding("send the content itself as the body, and not in a multipart form")
        admit(self.content_length or 0)
        parts, given, size, has_more = [], 0, 0, True
        while has_more:
            message = await self.receive()
            if message["type"] != "http.request":
                raise BadRequest("the connection closed before the body's end")
            parts.append(message["body"])
            size, has_more = size + len(message["body"]), message.get("more_body", False)
            admit(size)
            if size - given >= MIB or not has_more:
                piece, parts, given = b"".join(parts), [], size
                yield piece

    async def body(self) -> bytes:
        """A body of JSON, within the limits on size and nesting."""
        if (body := self.scope["state"].get("body")) is None:
            config = site_of(self).config
            body = b"".join([piece async for piece in self.pieces(config.max_json_bytes)])
            if _is_deeper(body, config.max_json_depth):
                raise Malformed("body", f"must be nested at most {config.max_json_depth} deep")
            if not body:
                raise Malformed("body", "must be JSON, and is empty")
            self.scope["state"]["body"] = body
        return cast(bytes, body)

    async def json(self) -> Any:
        """The framework would convert loosely, and take "1" for 1."""
        field = self.route_handler.parsed_fn_signature.parameters["data"]
        try:
            return msgspec.json.decode(await self.body(), type=field.annotation)
        except msgspec.ValidationError as error:
            reason, _, place = str(error).partition(" - at `$")
            raise Malformed(place.strip(".`") or "body", reason[:200]) from None
        except (msgspec.DecodeError, UnicodeError):
            raise Malformed("body", "must be JSON in UTF-8") from None


def expect_body(request: Request[Any, Any, Any], size: int) -> None:
    """Say how large a body is on its way, in or out. It raises `Busy` if there is no room for it."""
    request.scope["state"]["exchange"].expect(size)


def _is_deeper(json: bytes, depth: int) -> bool:
    """Found without parsing, which would recurse."""
    if json.count(b"[") + json.count(b"{") <= depth:
        return False
    structure = json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_STEPS, _NOT_STRUCTURE)
    outside_strings = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return depth + 1 in accumulate(array("b", outside_strings))


async def admit(request: Request[Any, Any, Any]) -> None:
    """The guard of every route, before any of the body is read."""
    route, headers, state = request.route_handler, request.headers, request.scope["state"]
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthorized("send a token, as Authorization: Bearer TOKEN; casstore token create makes one")
    caller = state["caller"] = await site_of(request).access.authenticate(secret.strip())
    state["actor"], state["secret"] = caller.token.name, secret.strip()
    caller.require_role(route.opt["role"])
    if "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]:
        raise Forbidden("another site's page may not call this server")
    if "idempotency-key" in headers and not re.fullmatch(KEY_PATTERN, headers["idempotency-key"]):
        raise Malformed("Idempotency-Key", "must be 1 to 128 ASCII characters, without spaces")
    if request.scope["query_string"]:
        _check_query(request.scope["query_string"], _spellings(route, "session" in request.path_params))
    if request.method in ("POST", "DELETE") and not _takes_body(route):
        await _check_no_body(cast(Call, request))


def _takes_body(route: BaseRouteHandler) -> bool:
    return "takes" in route.opt or "is_mcp" in route.opt or "data" in route.parsed_fn_signature.parameters


async def _check_no_body(request: Call) -> None:
    """A `dry_run` or `workspace` that was sent in the body would be passed over, and too much erased."""
    async for piece in request.pieces(MIB):
        if piece.strip() not in (b"", b"{}", b"null"):  # Some clients send these for no body.
            raise Malformed("body", "must be empty; this route's options go in the query")


def _check_query(query: bytes, spellings: dict[str, Spelling]) -> None:
    """The framework would pass over a misspelt `dry_run`, and put U+FFFD in an id that is not UTF-8."""
    try:
        given = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Malformed("query", "must be UTF-8") from None
    if len(dict(given)) < len(given):
        raise Malformed("query", "must give each parameter once")
    for name, value in given:
        if name not in spellings:
            raise Malformed("query", f"takes only {', '.join(spellings)}" if spellings else "must be empty")
        if (spelling := spellings[name]) and not re.fullmatch(spelling[0], value):
            raise Malformed(name, f"must be {spelling[1]}")


@lru_cache(256)
def _spellings(route: BaseRouteHandler, has_session: bool) -> dict[str, Spelling]:
    fields = route.parsed_fn_signature.parameters.values()
    queries = (each for each in fields if isinstance(each.kwarg_definition, QueryParameter))
    spellings = {each.name: _SPELLINGS.get(each.annotation) for each in queries}
    return spellings | ({"subject": None} if has_session else {})
