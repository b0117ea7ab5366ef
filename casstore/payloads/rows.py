"""Payload rows: publishing content under its ref, and finding it again."""

from collections.abc import Iterator, Sequence, Set
from copy import copy
from datetime import datetime
from itertools import takewhile

import msgspec

from casstore_index.blob import Blob, Withheld
from casstore_index.errors import (
    PayloadNotFound,
    PayloadRevoked,
    PrincipalMismatch,
    StoreCorrupt,
    ValidationError,
)
from casstore_index.scope import Scope
from casstore_index.types import ContentRef, Record, RetentionClass

from ..blobs.read import read_many
from ..blobs.tree import Draft
from ..blobs.write import Content, save, save_many
from ..contract import NAMESPACE, format_ref, parse_ref
from ..core.census import add_serial, serials_from
from ..core.owner import OpenSession, Owner
from ..core.services import to_datetime
from ..core.tables import ALIASES, PAYLOADS, Payload

Ref = ContentRef | str
Place = tuple[int, bool, bytes]
"""Sorts a session's payloads in the order of their storing. A scrub's cleaned copy follows its original."""

START: Place = (-1, False, b"")


class PayloadInfo(Record, frozen=True):
    """What is known about a payload without reading it."""

    _content = ("name",)

    ref: ContentRef
    serial: int
    """Its place in its session's order, from 1. Receipts name payloads by this."""
    name: str
    time: datetime
    size: int
    sha256: str
    lines: int
    retention: str
    revoked: bool
    hash_only: bool
    redactions: dict[str, int]
    """How many secrets were removed, by rule."""
    replacement: str | None = None
    """The ref of the cleaned copy that a scrub or a revocation made."""


class NewPayload(msgspec.Struct, frozen=True, gc=False):
    id: bytes
    """The bytes of its ref."""
    content: Content
    retention: str = RetentionClass.SESSION.value
    name: Draft | None = None
    is_imported: bool = False


class Found(msgspec.Struct, frozen=True):
    """A payload's row, and the session or archive that holds it."""

    session: OpenSession
    id: bytes
    row: Payload

    @property
    def ref(self) -> ContentRef:
        head, row = self.session.head, self.row
        return ContentRef(
            format_ref(self.id),
            NAMESPACE,
            row.sha256.hex(),
            head.workspace,
            head.session,
            head.subject,
            row.size,
        )

    @property
    def place(self) -> Place:
        return self.row.serial, self.row.content is not None, self.id

    def content(self) -> Blob:
        if self.row.content is None:
            raise PayloadRevoked(format_ref(self.id), _replacement(self))
        return self.row.content


def check_retention(retention: object) -> str:
    if retention not in ("session", "compliance"):
        raise ValidationError("retention", 'must be "session" or "compliance"')
    return str(retention)


def publish(session: OpenSession, payloads: Sequence[NewPayload], in_bulk: bool = False) -> list[Found]:
    """Store the payloads that are new. A revoked one stays revoked, and the caller must check for that."""
    scope, head = session.scope, session.head
    ids = [payload.id for payload in payloads]
    rows = {id: row for id, row in zip(ids, scope.get_many(PAYLOADS, ids), strict=True) if row}
    before = {id: copy(row) for id, row in rows.items()}
    unsaved: dict[bytes, Draft] = {}
    for payload in payloads:
        content, row = payload.content, rows.get(payload.id)
        if row is None:
            serial = add_serial(scope, head, payload.id)
            row = rows[payload.id] = Payload(
                sha256=content.sha256,
                size=content.size,
                lines=content.lines,
                serial=serial,
                created=session.now,
                content=Withheld(content.size),
                redactions=dict(content.redactions) or None,
                retention=payload.retention,
            )
            row.is_imported = payload.is_imported
        row.is_imported &= payload.is_imported
        if row.content is None:
            continue
        if content.upload:
            content.upload.hand_over(scope)
        if isinstance(row.content, Withheld) and not isinstance(content.draft, Withheld):
            unsaved[payload.id], row.lines = content.draft, content.lines
        if payload.retention == RetentionClass.COMPLIANCE:  # The longer class wins.
            row.retention = payload.retention
        if payload.name is not None and row.name is None:
            row.name = save(scope, payload.name)
    for id, blob in zip(unsaved, save_many(scope, list(unsaved.values())), strict=True):
        rows[id].content = blob
        head.size += blob.size
    if in_bulk:
        scope.put_bundled(PAYLOADS, {id: row for id, row in rows.items() if id not in before})
    for id, row in rows.items():
        if row != before.get(id, row if in_bulk else None):
            scope.put(PAYLOADS, id, row)
    return [Found(session, id, rows[id]) for id in ids]


def look_up(session: OpenSession, id: bytes) -> Found | None:
    row = session.scope.get(PAYLOADS, id)
    if row is None and (own := session.scope.get(ALIASES, id)):
        id, row = own, session.scope.get(PAYLOADS, own)
    return Found(session, id, row) if row else None


def find(owner: Owner, session: OpenSession, ref: Ref) -> Found:
    id = parse_ref(ref)
    if found := look_up(session, id):
        return found
    for archive in owner.archives(session):
        if found := look_up(archive, id):
            return found
    head = session.head
    named = (ref.workspace_id, ref.session_id, ref.subject_id) if isinstance(ref, ContentRef) else None
    if named not in (None, (head.workspace, head.session, head.subject)):
        raise PrincipalMismatch(head.session, f"{format_ref(id)} belongs to another session")
    raise PayloadNotFound(format_ref(id))


def all_of(session: OpenSession) -> list[Found]:
    """The session's payloads in the order of storing."""
    found = [Found(session, id, row) for id, row in session.scope.rows(PAYLOADS)]
    return sorted(found, key=lambda payload: payload.place)


def following(session: OpenSession, after: Place, limit: int | None) -> list[Found]:
    """The first payloads beyond a place."""
    if limit is None or not session.head.is_counted:
        found = all_of(session)
    else:
        ids, beyond, last = [], 0, after[0]
        for serial, id in serials_from(session.scope, session.head, max(after[0], 0)):
            if beyond >= limit and serial != last:  # Only their rows can order those that share a serial.
                break
            ids.append(id)
            beyond, last = beyond + (serial > after[0]), serial
        found = _in_order(session, ids)
    return [payload for payload in found if payload.place > after][:limit]


def with_serials(session: OpenSession, serials: Set[int]) -> list[Found]:
    """Those payloads, in the order of storing."""
    if not session.head.is_counted:
        return [found for found in all_of(session) if found.row.serial in serials]
    listed, last = serials_from(session.scope, session.head, min(serials)), max(serials)
    ids = [id for serial, id in takewhile(lambda each: each[0] <= last, listed) if serial in serials]
    return _in_order(session, ids)


def _in_order(session: OpenSession, ids: Sequence[bytes]) -> list[Found]:
    rows = zip(ids, session.scope.get_many(PAYLOADS, ids), strict=True)
    found = sorted((Found(session, id, row) for id, row in rows if row), key=lambda each: each.place)
    if len(found) < len(ids):
        raise StoreCorrupt("a payload is missing")
    return found


def describe(scope: Scope, payloads: Sequence[Found]) -> Iterator[PayloadInfo]:
    names = iter(read_many(scope, [found.row.name for found in payloads if found.row.name]))
    for found in payloads:
        row, ref = found.row, found.ref
        yield PayloadInfo(
            ref=ref,
            serial=row.serial,
            name=(next(names) or b"").decode(errors="replace") if row.name else "",
            time=to_datetime(row.created),
            size=row.size,
            sha256=ref.sha256,
            lines=row.lines,
            retention=row.retention,
            revoked=row.content is None,
            hash_only=isinstance(row.content, Withheld),
            redactions=row.redactions or {},
            replacement=_replacement(found),
        )


def latest(found: Found) -> Found:
    """The payload itself, or the cleaned copy that took its place."""
    while found.row.replacement and (cleaned := look_up(found.session, found.row.replacement)):
        found = cleaned
    return found


def _replacement(found: Found) -> str | None:
    return format_ref(latest(found).id) if found.row.replacement else None
