"""Large answers, which are sent a piece at a time: payloads and exports."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from io import SEEK_END, BufferedIOBase
from typing import Any

from litestar import Request
from litestar.response import Stream

from casstore import aio

from ..config import MIB
from ..problems import RangeNotSatisfiable
from ..site import site_of
from ..spool import Spool
from .calls import expect_body

BYTES = "application/octet-stream"
ZIP = "application/zip"

_PIECE_BYTES = 2 * MIB
_RANGE = re.compile(r"bytes=(?:([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30}))", re.IGNORECASE)


async def download(request: Request[Any, Any, Any], session: aio.Session, ref: str) -> Stream:
    """A payload, or the one range of it that is asked for. A browser saves it, and never shows it."""
    info, file = await aio.run(lambda: (session.sync.stat(ref), session.sync.open(ref)))
    tag = f'"{info.sha256}"'
    headers = {"accept-ranges": "bytes", "etag": tag, "content-disposition": "attachment"}
    is_same = request.headers.get("if-range", tag) == tag
    if (span := _span(request.headers.get("range", ""), info.size) if is_same else None) is None:
        return _stream(request, file, range(info.size), 200, BYTES, headers)
    headers["content-range"] = f"bytes {span.start}-{span.stop - 1}/{info.size}"
    return _stream(request, file, span, 206, BYTES, headers)


def _span(header: str, size: int) -> range | None:
    """None for a header that is not one valid range, which RFC 9110 lets a server ignore."""
    if not (match := _RANGE.fullmatch(header)):
        return None
    first, last, suffix = match.groups()
    if last and int(last) < int(first):
        return None
    if suffix:
        span = range(max(size - int(suffix), 0), size)
    else:
        span = range(int(first), min(int(last) + 1, size) if last else size)
    if not span:
        raise RangeNotSatisfiable(size)
    return span


async def exported(
    request: Request[Any, Any, Any], write: Callable[[BufferedIOBase], Awaitable[object]]
) -> Stream:
    """The archive that `write` makes. It is whole, signed and audited before any of it is sent."""
    expect_body(request, _PIECE_BYTES)
    with ExitStack() as on_failure:
        async with site_of(request).slow_call():
            await write(spool := on_failure.enter_context(Spool()))
        on_failure.pop_all()
    headers = {"content-disposition": 'attachment; filename="export.zip"'}
    return _stream(request, spool, range(spool.seek(0, SEEK_END)), 200, ZIP, headers)


def _stream(
    request: Request[Any, Any, Any],
    file: BufferedIOBase,
    span: range,
    status: int,
    media_type: str,
    headers: dict[str, str],
) -> Stream:
    headers["content-length"] = str(len(span))
    expect_body(request, len(span))
    return Stream(_pieces(file, span), status_code=status, media_type=media_type, headers=headers)


async def _pieces(file: BufferedIOBase, span: range) -> AsyncIterator[bytes]:
    """Each piece is read while the one before it is sent."""

    def read(start: int) -> bytes:
        file.seek(start)
        return file.read(min(_PIECE_BYTES, span.stop - start))

    with file:
        piece = b""
        for start in span[::_PIECE_BYTES]:
            reading = asyncio.ensure_future(aio.run(read, start))
            try:
                if piece:
                    yield piece
                piece = await reading
            finally:
                reading.cancel()
        yield piece
