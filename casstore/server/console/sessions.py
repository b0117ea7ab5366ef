"""The list of sessions, and one session's conversation."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from litestar import Response

import casstore
from casstore import aio, markup
from casstore.markup.wording import opening

from ..routes.downloads import exported
from . import links
from .pages import Answer, Pages, Visit, saved_as

pages = Pages()

_SESSIONS_PER_PAGE = 40
_MESSAGES_PER_PAGE = 100
_MESSAGES_BEFORE_CITED = 10
_LABEL_CHARACTERS = 120
_WHOLE_BYTES = 4 << 20
_WATCH_SECONDS, _WATCHES = 0.5, 50

_Names = tuple[str, str, str]
"""A session's workspace, id and subject."""


class Row(NamedTuple):
    info: casstore.SessionInfo
    label: str
    began: datetime


class Heading(NamedTuple):
    """What stands above each of a session's pages."""

    session: casstore.Session
    info: casstore.SessionInfo | None
    """None if only the `compliance` payloads of an erased session are left."""
    label: str
    holds: list[casstore.Hold]
    began: datetime | None = None


class Window(NamedTuple):
    html: markup.Html
    first: int
    last: int
    has_earlier: bool
    has_later: bool


@pages.get("/sessions")
async def sessions(visit: Visit) -> Answer:
    rows = await listed(visit, *visit.filters(), visit.text("after"), _SESSIONS_PER_PAGE + 1)
    shown, older = rows[:_SESSIONS_PER_PAGE], None
    if len(rows) > len(shown):
        older = links.url("/sessions", **{**visit.query, "after": shown[-1].info.cursor})
    return await visit.show("sessions", rows=shown, older=older)


async def listed(
    visit: Visit, workspace: str | None, subject: str | None, after: str | None, limit: int
) -> list[Row]:
    store, id = visit.caller.store.sync, visit.text("id")

    def row(info: casstore.SessionInfo) -> Row:
        label = info.title or _label(store, (info.workspace, info.id, info.subject))
        return Row(
            info, label, _began(store.session(info.id, workspace=info.workspace, subject=info.subject), info)
        )

    def read() -> list[Row]:
        return list(
            map(row, store.sessions(workspace=workspace, subject=subject, id=id, after=after, limit=limit))
        )

    return await aio.run(read)


def _began(session: casstore.Session, info: casstore.SessionInfo) -> datetime:
    """An imported conversation is older than its session."""
    with suppress(casstore.CasstoreError):
        for first in session.conversation(limit=1) if info.revision.source else ():
            return min(first.time or info.created_at, info.created_at)
    return info.created_at


async def labels_of(visit: Visit, sessions: Iterable[_Names]) -> dict[_Names, str]:
    return await aio.run(lambda: {names: _label(visit.caller.store.sync, names) for names in sessions})


def _label(store: casstore.Store, names: _Names) -> str:
    """Empty for a claimed session, which `info` refuses: its words are not read without an audit record."""
    session = store.session(names[1], workspace=names[0], subject=names[2])
    with suppress(casstore.CasstoreError):
        return session.info().title or _first_words(session)
    return ""


def _first_words(session: casstore.Session) -> str:
    return opening(session.first_user_message(), _LABEL_CHARACTERS)


async def heading_of(visit: Visit) -> Heading:
    session = (await visit.session()).sync

    def read() -> Heading:
        holds = visit.caller.store.sync.admin.holds() if visit.is_operator else []
        own = (session.workspace, session.id, None), (None, None, session.subject)
        holds = [hold for hold in holds if (hold.workspace, hold.session, hold.subject) in own]
        try:
            info = session.info()
        except casstore.SessionNotFound:
            if not session.payloads(limit=1):
                raise
            return Heading(session, None, "", holds)
        return Heading(session, info, info.title or _first_words(session), holds, _began(session, info))

    return await aio.run(read)


@pages.get("/sessions/{workspace}/{id}")
async def conversation(visit: Visit) -> Answer:
    heading = await heading_of(visit)
    after, before, at = visit.number("after"), visit.number("before"), visit.number("at")
    if at is not None:
        after = max(at - _MESSAGES_BEFORE_CITED - 1, 0)
    # A page that is being watched grows, up to a point.
    count = _MESSAGES_PER_PAGE * (3 if visit.text("live") else 1)
    window = await aio.run(_window, heading.session, after, before, count)
    return await visit.show("conversation", heading=heading, window=window, stamp=_stamp(heading.info))


def _window(session: casstore.Session, after: int | None, before: int | None, count: int) -> Window:
    sequences: list[int] = []

    def messages() -> Iterator[casstore.ConversationMessage]:
        last = count if after is None else None
        for message in session.conversation(after=after or 0, before=before, last=last, limit=count):
            sequences.append(message.sequence)
            yield message

    html = _render(session, messages())
    first, last = (sequences[0], sequences[-1]) if sequences else ((after or 0) + 1, after or 0)
    has_earlier = first > 1 and any(session.conversation(before=first, last=1))
    return Window(html, first, last, has_earlier, any(session.conversation(after=last, limit=1)))


def _render(session: casstore.Session, messages: Iterable[casstore.ConversationMessage]) -> markup.Html:
    def stored(message: casstore.ConversationMessage) -> str | None:
        if message.revoked or message.hash_only:
            return None
        own_page = links.session(session.workspace, session.id, f"/messages/{message.sequence}")
        return links.payload(message.ref) if message.ref else own_page

    def cite(sequence: int) -> str:
        return links.session(session.workspace, session.id, at=sequence)

    return markup.render_conversation(messages, link=stored, cite=cite)


@pages.get("/sessions/{workspace}/{id}/messages/{sequence}")
async def whole_message(visit: Visit) -> Answer:
    """For one that is no payload, such as a framework's. It is plain text: Markdown this long is slow."""
    heading, sequence = await heading_of(visit), visit.number("sequence") or 0
    found = await aio.run(
        lambda: list(heading.session.conversation(after=max(sequence - 1, 0), before=sequence + 1))
    )
    return await visit.show("message", 200 if found else 404, heading=heading, found=found, most=_WHOLE_BYTES)


@pages.get("/sessions/{workspace}/{id}/changes")
async def changes(visit: Visit) -> Answer:
    """Answers 200 once the session differs from `stamp`, or 204 after a while. It carries no content."""
    session = await visit.session()
    for _ in range(_WATCHES):
        info = None
        with suppress(casstore.SessionNotFound):
            info = await session.info()
        if _stamp(info) != visit.text("stamp"):
            return Response(b"")
        if not await visit.site.unless_draining(asyncio.sleep(_WATCH_SECONDS, True)):
            break
    return Response(b"", status_code=204)


def _stamp(info: casstore.SessionInfo | None) -> str:
    """An erasure leaves the time of the last write alone, and shows in the sizes."""
    return f"{info.updated_at.timestamp()}-{info.payloads}-{info.size}-{len(info.title)}" if info else "gone"


@pages.get("/sessions/{workspace}/{id}/privacy", role="operator")
async def privacy(visit: Visit) -> Answer:
    return await visit.show("session_privacy", heading=await heading_of(visit))


@pages.post("/sessions/{workspace}/{id}/export")
async def export(visit: Visit) -> Answer:
    session = await visit.session()
    return saved_as(links.export_name(session.id), await exported(visit.request, session.export))
