"""Sessions as a list shows them, and their titles."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from operator import itemgetter

import msgspec

from casstore_index.directory import Address, Kind
from casstore_index.errors import ValidationError
from casstore_index.index import Index
from casstore_index.scope import pass_over
from casstore_index.transaction import Transaction
from casstore_index.types import Record, Revision

from ..blobs.read import read_from, read_many
from ..blobs.tree import draft_document
from ..blobs.write import save
from ..contract import check_identifier, normalize_title
from ..core import timeline
from ..core.census import Census
from ..core.owner import OpenSession, Owner, open_intact, session_address
from ..core.services import Services, to_datetime
from ..core.tables import PAYLOADS
from ..core.values import check_limit
from ..turns.events import read_events

_Place = tuple[float, str, str]
"""Sorts sessions as they are listed: the time of the last write, negated, then the workspace and the id."""

_SESSIONS_PER_READ = 2048
_SPARE_SESSIONS = 16
_FEW_SESSIONS = 256
_BY_PLACE = itemgetter(0)

_encode = msgspec.msgpack.encode

_OPENING_BYTES = 1024
_OPENING_CHARACTERS = 80


class SessionInfo(Record, frozen=True):
    _content = ("title",)

    id: str
    workspace: str
    subject: str
    title: str
    created_at: datetime
    updated_at: datetime
    revision: Revision
    payloads: int
    """How many were stored, the revoked included."""
    size: int
    """The bytes of all its content as it would be read back, so before compression and deduplication."""

    @property
    def cursor(self) -> str:
        """Its place in a listing, as text that is safe in a URL. It names the session, and is no secret."""
        return _encode(_place(self.updated_at, self.workspace, self.id)).hex()


def list_sessions(
    services: Services,
    workspace: str | None,
    subject: str | None,
    after: SessionInfo | str | None = None,
    limit: int | None = None,
    id: str | None = None,
    prefix: str | None = None,
) -> list[SessionInfo]:
    for field, value in ("workspace", workspace), ("subject", subject), ("id", id), ("prefix", prefix):
        if value is not None:
            check_identifier(field, value)
    start, limit, index = _parse_cursor(after), check_limit(limit), services.index

    def page(txn: Transaction) -> list[SessionInfo]:
        if id or prefix:
            named = _named(services, txn, workspace, subject, id, prefix or "")
            placed = sorted(_beyond(start, named), key=_BY_PLACE)
        elif limit is None or index.is_behind(txn) or _has_few_sessions(index, txn, subject):
            placed = sorted(_beyond(start, live_sessions(services, txn, workspace, subject)), key=_BY_PLACE)
        else:
            placed = _newest(index, txn, workspace, subject, start, limit)
        return [session_info(session) for _, session in placed[:limit]]

    return index.read(page)


def _named(
    services: Services,
    txn: Transaction,
    workspace: str | None,
    subject: str | None,
    id: str | None,
    prefix: str,
) -> Iterator[OpenSession]:
    index = services.index
    if id and workspace:
        found = open_live(index, txn, [session_address(index, workspace, id)], workspace, subject)
    elif index.is_behind(txn) or not (id or ":" in prefix):
        found = live_sessions(services, txn, workspace, subject)
    else:
        tagged = timeline.with_id(index, txn, id) if id else timeline.in_family(index, txn, prefix)
        found = _open_in_batches(index, txn, tagged, workspace, subject)
    return (
        each for each in found if id in (None, each.head.session) and each.head.session.startswith(prefix)
    )


def _newest(
    index: Index,
    txn: Transaction,
    workspace: str | None,
    subject: str | None,
    start: _Place | None,
    limit: int,
) -> list[tuple[_Place, OpenSession]]:
    """Read heads in the timeline's rough order, until no session that is left could be on the page."""
    filed = timeline.newest_first(index, txn, None if start is None else -start[0], workspace, subject)
    placed: list[tuple[_Place, OpenSession]] = []
    spare = _SPARE_SESSIONS
    while limit and (batch := list(islice(filed, min(limit - len(placed) + spare, _SESSIONS_PER_READ)))):
        placed += _beyond(start, open_live(index, txn, [each.address for each in batch], workspace, subject))
        placed = sorted(placed, key=_BY_PLACE)[:limit]
        if len(placed) == limit and placed[-1][1].head.updated > batch[-1].latest:
            break
        spare *= 2
    return placed


def _has_few_sessions(index: Index, txn: Transaction, subject: str | None) -> bool:
    """If so, reading them all is quicker than looking for them among everyone's."""
    if subject is None:
        return False
    return len(txn.directory.addresses(Kind.SESSION, index.group(subject), _FEW_SESSIONS)) < _FEW_SESSIONS


def _place(updated: datetime, workspace: str, id: str) -> _Place:
    return -updated.timestamp(), workspace, id


def _beyond(start: _Place | None, sessions: Iterable[OpenSession]) -> Iterator[tuple[_Place, OpenSession]]:
    for session in sessions:
        head = session.head
        place = _place(to_datetime(head.updated), head.workspace, head.session)
        if start is None or place > start:
            yield place, session


def _parse_cursor(after: SessionInfo | str | None) -> _Place | None:
    if after is None:
        return None
    with suppress(ValueError, TypeError, OverflowError, OSError, msgspec.DecodeError):
        cursor = after.cursor if isinstance(after, SessionInfo) else after
        time, workspace, id = msgspec.msgpack.decode(bytes.fromhex(cursor), type=_Place)
        return _place(to_datetime(-time), workspace, id)
    raise ValidationError("after", "must be a SessionInfo or its cursor")


def live_sessions(
    services: Services, txn: Transaction, workspace: str | None, subject: str | None
) -> Iterator[OpenSession]:
    """For listings. A damaged session is passed over, so as not to hide the rest; `verify` reports it."""
    index = services.index
    addresses = txn.directory.addresses(Kind.SESSION, None if subject is None else index.group(subject))
    yield from _open_in_batches(index, txn, addresses, workspace, None)


def _open_in_batches(
    index: Index, txn: Transaction, addresses: list[Address], workspace: str | None, subject: str | None
) -> Iterator[OpenSession]:
    for start in range(0, len(addresses), _SESSIONS_PER_READ):
        yield from open_live(index, txn, addresses[start : start + _SESSIONS_PER_READ], workspace, subject)


def open_live(
    index: Index, txn: Transaction, addresses: list[Address], workspace: str | None, subject: str | None
) -> Iterator[OpenSession]:
    for session in open_intact(index, txn, addresses):
        head = session.head
        if head.ended is None and workspace in (None, head.workspace) and subject in (None, head.subject):
            yield session


def size_of(session: OpenSession) -> int:
    head = session.head
    counted = head if head.is_counted else Census.of(session.scope, pass_over)
    return head.size + counted.documents


def session_info(session: OpenSession) -> SessionInfo:
    session.require()
    head = session.head
    times = to_datetime(head.created), to_datetime(head.updated)
    names = head.session, head.workspace, head.subject
    return SessionInfo(*names, title_of(session), *times, head.revision, head.payloads, size_of(session))


def title_of(session: OpenSession) -> str:
    title = session.head.title
    return (
        (read_many(session.scope, [title])[0] or b"").decode(errors="replace") if title else _opening(session)
    )


def _opening(session: OpenSession) -> str:
    """The start of an imported conversation. It is read each time, so that it goes when its message does."""
    for _, event in read_events(session, session.head.opening, session.head.opening):
        row = session.scope.get(PAYLOADS, event.payload)
        if row and row.content and row.is_readable:
            start = read_from(session.scope, row.content, 0, min(row.size, _OPENING_BYTES))[0]
            words = "".join(filter(str.isprintable, " ".join(start.decode(errors="ignore").split())))
            return words if len(words) <= _OPENING_CHARACTERS else words[: _OPENING_CHARACTERS - 3] + "..."
    return ""


def set_title(owner: Owner, text: str) -> None:
    owner.services.blocklist.enforce(lambda: _set_title(owner, normalize_title(text).encode()))


def _set_title(owner: Owner, title: bytes) -> None:
    draft = draft_document(owner.policy.sanitize(title)) if title else None

    def retitle(session: OpenSession) -> None:
        if session.head.title:
            session.custody.retire("title", {}, session.head.title)
        session.head.title = None if draft is None else save(session.scope, draft)

    # A title needs no capability, unless it is the write that creates the session.
    by_subject = owner.by_subject()
    (by_subject if by_subject.read(lambda session: session.scope.exists) else owner).write(retitle)
