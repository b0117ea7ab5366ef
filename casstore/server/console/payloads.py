"""A session's payloads, and the viewer that pages and greps one of any size."""

import re
from contextlib import suppress
from typing import NamedTuple

import casstore
from casstore import aio

from ..routes.downloads import download
from .pages import Answer, Pages, Visit
from .sessions import heading_of

pages = Pages()

_PAYLOADS_PER_PAGE = 50
_START_BYTES = 200
_PAGE_BYTES = 32 << 10
_LINES_BEFORE_CITED = 5
_HITS_PER_PAGE = 100

_VIEWER = "/sessions/{workspace}/{id}/payloads/{ref}"


class Line(NamedTuple):
    number: int
    text: str
    spans: list[tuple[int, int]]
    """What to highlight."""
    offset: int


@pages.get("/sessions/{workspace}/{id}/payloads")
async def payloads(visit: Visit) -> Answer:
    heading = await heading_of(visit)
    infos = await aio.run(heading.session.payloads, after=visit.text("after"), limit=_PAYLOADS_PER_PAGE + 1)
    shown = infos[:_PAYLOADS_PER_PAGE]
    rows = await aio.run(lambda: [(each, each.name or _start_of(heading.session, each)) for each in shown])
    return await visit.show("payloads", heading=heading, rows=rows, has_more=len(infos) > len(shown))


def _start_of(session: casstore.Session, info: casstore.PayloadInfo) -> str:
    """In place of a name. It is empty unless the payload is text that can be read."""
    with suppress(casstore.PayloadRevoked, casstore.PayloadHashOnly, casstore.StoreCorrupt):
        text = session.page(info.ref, max_bytes=_START_BYTES).text
        return "" if "\0" in text else " ".join(text.split())
    return ""


@pages.get(_VIEWER)
async def viewer(visit: Visit) -> Answer:
    heading = await heading_of(visit)
    session, pattern = heading.session, visit.text("grep")
    info = await aio.run(session.stat, visit.path["ref"])
    page, hits, resume, error = None, None, None, ""
    if not (info.revoked or info.hash_only):
        try:
            if pattern:
                hits, resume = await aio.run(_grep, visit, session, info, pattern)
            else:
                page = await aio.run(_page, visit, session, info)
        except casstore.ValidationError as invalid:
            error = str(invalid)
    facts = {"page": page, "hits": hits, "resume": resume, "error": error}
    return await visit.show("payload", 422 if error else 200, heading=heading, info=info, **facts)


def _page(visit: Visit, session: casstore.Session, info: casstore.PayloadInfo) -> casstore.Page:
    line, before = visit.number("line"), visit.number("before")
    if line is not None:
        line = max(1, min(line, info.lines))
        page = session.page(info.ref, line=max(1, line - _LINES_BEFORE_CITED), max_bytes=_PAGE_BYTES)
        has_line = page.next_offset is None or page.line + page.text.count("\n") > line
        return page if has_line else session.page(info.ref, line=line, max_bytes=_PAGE_BYTES)
    if before is None:
        return session.page(info.ref, offset=visit.number("offset"), max_bytes=_PAGE_BYTES)
    start = max(0, min(before, info.size) - _PAGE_BYTES)
    page = session.page(info.ref, offset=start, max_bytes=_PAGE_BYTES)
    if start and "\n" in page.text[: _PAGE_BYTES // 2].removesuffix("\n"):  # Begin with a whole line.
        return session.page(info.ref, line=page.line + 1, max_bytes=_PAGE_BYTES)
    return page


def _grep(
    visit: Visit, session: casstore.Session, info: casstore.PayloadInfo, pattern: str
) -> tuple[list[Line], int | None]:
    """A page of hits, and the line of the next page, if any. Only plain text is highlighted."""
    is_literal, ignore_case = not visit.text("regex"), not visit.text("case")
    found = session.grep(
        info.ref,
        pattern,
        literal=is_literal,
        ignore_case=ignore_case,
        start_line=visit.number("from") or 1,
        limit=_HITS_PER_PAGE + 1,
    )
    words = re.compile(re.escape(pattern), re.IGNORECASE if ignore_case else 0)
    hits = [
        Line(hit.line, hit.text, [each.span() for each in words.finditer(hit.text)] * is_literal, hit.offset)
        for hit in found
    ]
    # One long line may have more than a page of hits, and must not be the start of every page.
    resume = max(hits[-1].number, hits[0].number + 1) if len(hits) > _HITS_PER_PAGE else None
    return hits[:_HITS_PER_PAGE], resume


@pages.get(_VIEWER + "/download")
async def save(visit: Visit) -> Answer:
    return await download(visit.request, await visit.session(), visit.path["ref"])
