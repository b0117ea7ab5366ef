"""`Session.rollback_import`: erasing what an import added, and nothing else."""

from casstore_index import heap
from casstore_index.audit import Detail
from casstore_index.errors import CheckpointConflict, LegalHold, ValidationError
from casstore_index.types import RedactionStatus, RollbackToken

from ..core.owner import OpenSession
from ..core.tables import (
    ALIASES,
    CHECKPOINTS,
    DERIVED,
    DIGESTS,
    EVENTS,
    HEAD,
    IMPORT_BATCHES,
    IMPORT_STAMPS,
    IMPORTS,
    PACKED_EVENTS,
    PAYLOADS,
    Event,
    Import,
)
from ..erasure.receipts import Receipt
from ..erasure.revoke import payloads_item
from ..erasure.steps import Erasure, Step
from ..payloads.rows import Found
from ..turns.events import read_events
from ..turns.moves import Handle
from .outlines import PROVENANCE, catch_up, continued, report

_ROLLED_BACK = "rolled_back"
"""The kind of the empty event that replaces an erased one, so that later events keep their numbers."""


def rollback(handle: Handle, token: RollbackToken, dry_run: bool) -> Receipt:
    owner = handle.owner
    if not isinstance(token, RollbackToken):
        raise ValidationError("token", f"must be a RollbackToken, not {type(token).__name__}")

    def work(step: Step) -> None:
        session = owner.open(step.txn, step.now)
        for (number,), row in list(session.scope.rows(IMPORTS)):
            if report(session.head.session, row).rollback == token:
                return roll_back_in(step, session, number)
        raise CheckpointConflict(
            token.idempotency_key, "is not an import of this session; it may have been rolled back already"
        )

    erasure = Erasure(owner.services, "rollback", dry_run)
    erasure.step(work, [owner.address])
    catch_up(handle)
    return erasure.receipt()


def roll_back_in(step: Step, session: OpenSession, number: int) -> None:
    scope, head = session.scope, session.head
    row = scope.get(IMPORTS, (number,))
    if row is None:
        return
    if session.custody.holds:
        raise LegalHold(session.custody.holds)
    _require_not_continued(session, number, row)
    scope.delete(IMPORTS, (number,))
    for position in [position for position, _ in scope.between(IMPORT_BATCHES, (number,), (number + 1,))]:
        scope.delete(IMPORT_BATCHES, position)
    for name, _ in list(scope.rows(IMPORT_STAMPS)):
        scope.delete(IMPORT_STAMPS, name)
    payloads = _delete_payloads(session, row)
    _clear_events(session, row)
    if head.title == row.title:
        head.title = None
    if row.first <= head.opening <= row.last:
        head.opening = 0
    session.save_head()

    places = {"events": row.last - row.first + 1, IMPORT_BATCHES.name: sum(run.records for run in row.runs)}
    step.erased.append(payloads_item("payloads", head.principal, payloads, places=places))
    detail: Detail = {"incarnation": head.incarnation.hex(), "import": number}
    size = sum(found.row.size for found in payloads)
    step.record("rollback", head.principal, detail, revision=head.counters.session, size=size)
    if row.made_session and _is_unused(session):
        step.drop(scope.address)
    else:
        step.purge(scope)


def _require_not_continued(session: OpenSession, number: int, row: Import) -> None:
    """Refuse if a later import continued a source, whose start could then never be imported again."""
    for _, later in session.scope.between(IMPORTS, (number + 1,), (2**63,), reverse=True):
        before = continued(later)
        if any(before.get(source) == mark.records for source, mark in row.marks.items()):
            raise CheckpointConflict(
                row.key, f"was continued by the import {later.key!r}; roll that back first"
            )


def _delete_payloads(session: OpenSession, row: Import) -> list[Found]:
    """Delete the payloads that only imports stored and only this import's events name, unless revoked."""
    own: set[bytes] = set()
    others = {b""}
    for sequence, event in read_events(session):
        (own if row.first <= sequence <= row.last else others).add(event.payload)
    ids = list(own - others)
    payloads = [
        Found(session, id, payload)
        for id, payload in zip(ids, session.scope.get_many(PAYLOADS, ids), strict=True)
        if payload and payload.is_imported and payload.content is not None
    ]
    session.scope.evict(PAYLOADS, [found.id for found in payloads])
    for found in payloads:
        session.head.size -= found.row.size if found.row.is_readable else 0
        session.scope.delete(PAYLOADS, found.id)
    _unlink(session, {found.id for found in payloads})
    return payloads


def _unlink(session: OpenSession, gone: set[bytes]) -> None:
    """Neither a scrubbed original nor an inherited ref may lead to a payload that has no row."""
    for id, original in list(session.scope.rows(PAYLOADS)):
        if original.replacement in gone:
            original.replacement = b""
            session.scope.put(PAYLOADS, id, original)
    for inherited, id in list(session.scope.rows(ALIASES)):
        if id in gone:
            session.scope.delete(ALIASES, inherited)


def _clear_events(session: OpenSession, row: Import) -> None:
    """Blank the import's events. Then drop the blanks at the log's end that no checkpoint covers."""
    scope, head = session.scope, session.head
    blank = Event("system", b"", 0, session.now, kind=_ROLLED_BACK, provenance=PROVENANCE)
    blank.status = RedactionStatus.METADATA.value
    for position, _ in list(scope.between(PACKED_EVENTS, (row.first,), (row.last + 1,))):
        scope.delete(PACKED_EVENTS, position)
    for sequence in range(row.first, row.last + 1):
        scope.put(EVENTS, (sequence,), blank)
    last = max((checkpoint.counters.source for _, checkpoint in scope.rows(CHECKPOINTS)), default=0)
    for sequence, event in read_events(session, last + 1):
        if event.payload or event.kind != _ROLLED_BACK:
            last = sequence
    for sequence in range(last + 1, head.counters.source + 1):
        scope.delete(EVENTS, (sequence,))
    head.counters = head.counters.with_source(last)


def _is_unused(session: OpenSession) -> bool:
    head = session.head
    if any(head.counters) or head.title or head.bound or head.leased:
        return False
    upkeep = HEAD, heap.END, DIGESTS, PAYLOADS.bins, *DERIVED
    return all(table in upkeep for table, _, _ in session.scope.all_rows())
