"""Ids in paths. A request is routed by its path as it was sent, so that an escaped slash stays in its id."""

from typing import cast
from urllib.parse import quote, unquote

from litestar.types import ASGIApp, Receive, Scope, Send

from .problems import BadRequest

# Browsers and most clients resolve `.` and `..`, even escaped. No id can hold this character, so it may lead.
_SHIELD = "\x7f"


def segment(id: str) -> str:
    """An id as one segment of a path."""
    return quote(_SHIELD + id if id in (".", "..") else id, safe="")


def unescaping(app: ASGIApp) -> ASGIApp:
    """A middleware that decodes the path's parameters, once the route is known."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        if "%" in scope["path"]:  # The router shares its dict among requests, so this makes another.
            scope["path_params"] = {name: _decode(value) for name, value in scope["path_params"].items()}
        await app(scope, receive, send)

    return call


def _decode(value: object) -> str:
    if not isinstance(value, str):
        return cast(str, value)
    try:
        id = unquote(value, errors="strict")
    except UnicodeDecodeError:
        raise BadRequest("the path is not UTF-8") from None
    return id[1:] if id in (_SHIELD + ".", _SHIELD + "..") else id
