"""Payloads: storing them, and reading them whole or in part."""

from collections.abc import AsyncIterator
from itertools import groupby, islice
from typing import Annotated

from litestar import get, post
from litestar.params import FromPath, QueryParameter
from litestar.response import Stream
from msgspec import Struct

import casstore

from ..config import MIB
from ..site import site_of
from .calls import SESSION, Call
from .downloads import BYTES, download
from .shapes import MAX_NUMBER, PAGE_ITEMS, REF_PATTERN, Flag, Limit, Listing, Pattern, Retention, page_of

_PAYLOAD = SESSION + "/payloads/{ref:str}"

Name = Annotated[
    str, QueryParameter(max_length=1024, description="A label for listings. It is redacted too.")
]


class Preview(Struct):
    text: str


async def _content(request: Call) -> bytes | AsyncIterator[bytes]:
    """A small body whole, so that its put can share a commit with others. A large one as it arrives."""
    pieces = request.pieces(site_of(request).config.max_payload_bytes)
    if len(first := await anext(pieces)) < MIB:
        await anext(pieces, None)
        return first

    async def resumed() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    return resumed()


@post(SESSION + "/payloads", role="writer", takes=BYTES)
async def put_payload(
    request: Call, name: Name = "", retention: Annotated[Retention, QueryParameter()] = "session"
) -> casstore.ContentRef:
    """Redact and store the body. The same content always gives the same ref, and is stored once."""
    workspace, id, subject = request.names()
    request.caller.confine(workspace, subject)  # Before the body is read.
    if isinstance(content := await _content(request), bytes):
        return await request.caller.put(workspace, id, subject, content, name, retention)
    return await (await request.to_write()).put(content, name=name, retention=retention)


@post(SESSION + "/offload", role="writer", takes=BYTES, status_code=200)
async def offload(
    request: Call, max_bytes: Annotated[int, QueryParameter(ge=128, le=4 * MIB)] = 16384, name: Name = ""
) -> casstore.Offloaded:
    """The body's redacted text if it fits. Otherwise store it, and give its preview and its ref."""
    session = await request.to_write()
    await session.messages(last=0)  # Text that fits is not stored, so nothing else would check the owner.
    return await session.offload(await _content(request), max_bytes, name=name)


@get(SESSION + "/payloads", role="reader")
async def list_payloads(
    request: Call,
    after: Annotated[str | None, QueryParameter(pattern=REF_PATTERN)] = None,
    limit: Limit = PAGE_ITEMS,
) -> Listing[casstore.PayloadInfo]:
    """The session's payloads, oldest first."""
    session = await request.to_read()
    return page_of(await session.payloads(after=after, limit=limit + 1), limit, lambda info: info.ref)


@get(_PAYLOAD, role="reader", gives=BYTES, has_ranges=True)
async def get_payload(request: Call, ref: FromPath[str]) -> Stream:
    """The payload's exact bytes, or the one range of them that a `Range` header names."""
    return await download(request, await request.to_read(), ref)


@get(_PAYLOAD + "/stat", role="reader")
async def stat_payload(request: Call, ref: FromPath[str]) -> casstore.PayloadInfo:
    """The payload's size, digest and other facts, even if it was revoked."""
    return await (await request.to_read()).stat(ref)


@get(_PAYLOAD + "/preview", role="reader")
async def preview_payload(
    request: Call, ref: FromPath[str], max_bytes: Annotated[int, QueryParameter(ge=128, le=MIB)] = 2048
) -> Preview:
    """The payload's ref and size, and the excerpts that say most."""
    return Preview(await request.slowly((await request.to_read()).sync.preview, ref, max_bytes))


@get(_PAYLOAD + "/page", role="reader")
async def page_payload(
    request: Call,
    ref: FromPath[str],
    line: Annotated[int | None, QueryParameter(ge=1, le=MAX_NUMBER)] = None,
    offset: Annotated[
        int | None, QueryParameter(ge=0, le=MAX_NUMBER, description="It overrides `line`.")
    ] = None,
    max_bytes: Annotated[int, QueryParameter(ge=4, le=4 * MIB)] = 16384,
) -> casstore.Page:
    """Text from a line or from a byte offset. To go on, add the page's `next_offset` as `offset`."""
    session = await request.to_read()
    return await session.page(ref, line=line if offset is None else None, offset=offset, max_bytes=max_bytes)


@get(_PAYLOAD + "/grep", role="reader")
async def grep_payload(
    request: Call,
    ref: FromPath[str],
    pattern: Pattern,
    literal: Flag = False,
    ignore_case: Flag = False,
    context: Annotated[int, QueryParameter(ge=0, le=100)] = 0,
    after: Annotated[str, QueryParameter(pattern=r"^[1-9][0-9]{0,14}\.[0-9]{1,9}$")] = "1.0",
    limit: Limit = PAGE_ITEMS,
) -> Listing[casstore.Hit]:
    """The lines that match. A long line may give several hits."""
    session = (await request.to_read()).sync
    line, passed = map(int, after.split("."))

    def find() -> Listing[casstore.Hit]:
        hits = session.grep(
            ref, pattern, literal=literal, ignore_case=ignore_case, context=context, start_line=line
        )
        placed = (
            (hit, f"{number}.{place}")
            for number, on_line in groupby(hits, lambda hit: hit.line)
            for place, hit in islice(enumerate(on_line, 1), passed if number == line else 0, None)
        )
        page = page_of(placed, limit, lambda each: each[1])
        return Listing([hit for hit, _ in page.items], page.next)

    return await request.slowly(find)


ROUTES = [
    put_payload,
    offload,
    list_payloads,
    get_payload,
    stat_payload,
    preview_payload,
    page_payload,
    grep_payload,
]
