"""`Session.fork`: an independent copy of a session, under its own keys and its own refs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from casstore_index.errors import CheckpointConflict
from casstore_index.scope import AnyRow, Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Revision

from ..blobs.write import copy_blobs
from ..contract import ref_id
from ..core.audit import audit_address
from ..core.owner import HiddenSession, OpenSession, Owner, host_principal
from ..core.pins import Pin, until_undisturbed
from ..core.tables import (
    ALIASES,
    CHECKPOINTS,
    EVENTS,
    HEAD,
    IMPORT_BATCHES,
    IMPORTS,
    MOVES,
    OPERATIONS,
    PAYLOADS,
    QUEUE,
    Counters,
    Head,
    Target,
)
from ..core.values import check_record
from .checkpoints import named_checkpoint
from .events import read_events

T = TypeVar("T")

_ROWS_PER_COMMIT = 4096


def fork(parent: Owner, id: str, at: str | Revision | None) -> Owner:
    if not isinstance(at, str | None):
        check_record("at", at, Revision)
    return until_undisturbed(parent.index, "fork", partial(_attempt, parent, id, at))


def _attempt(parent: Owner, id: str, at: str | Revision | None) -> Owner:
    pin, head, rows = parent.read(partial(_as_of, at=at))
    child = Owner(parent.services, _principal(parent, head, id), head.worktree_instance)

    def unchanged(txn: Transaction) -> Scope:
        parent.open(txn)  # The caller may have lost its right to the parent meanwhile.
        return pin.unchanged(txn)

    def read(work: Callable[[Scope], T]) -> T:
        return parent.index.read(lambda txn: work(unchanged(txn)))

    with HiddenSession(child) as hidden:
        held = [(HEAD, (), head), *rows]
        blobs = [(row, field, blob) for table, _, row in held for field, blob in table.blobs(row)]
        copy_of = copy_blobs(read, hidden.owner.stage, [blob for _, _, blob in blobs])
        for row, field, blob in blobs:
            setattr(row, field, copy_of(blob))
        renamed = list(_renamed(rows, head, child.principal))
        for start in range(0, len(renamed), _ROWS_PER_COMMIT):
            hidden.owner.stage(partial(_put, renamed[start : start + _ROWS_PER_COMMIT]))
        hidden.owner.write(partial(_inherit, head))

        def last_step(txn: Transaction) -> None:
            unchanged(txn)
            _join_the_queue(txn, parent, Target(child.address, head.subject, hidden.owner.incarnation or b""))

        hidden.publish(last_step)
    return child


def _join_the_queue(txn: Transaction, parent: Owner, fork: Target) -> None:
    """If the parent's subject is waiting to be erased with it, the copy must go too."""
    incarnation, log = parent.open(txn).head.incarnation, audit_address(parent.index)
    for id, seen in txn.view(log).rows(QUEUE):
        if seen.action == "erase-subject" and any(each.incarnation == incarnation for each in seen.targets):
            scope = txn.ensure(log)
            if row := scope.get(QUEUE, id):
                scope.put(QUEUE, id, replace(row, targets=[*row.targets, fork]))


def _principal(parent: Owner, head: Head, id: str) -> Principal:
    """A fork of a claimed session is claimed too, under a new capability."""
    host = host_principal(parent.index, head.workspace, head.session, head.subject)
    make = (
        partial(host_principal, parent.index)
        if head.capability_digest == host.capability_digest
        else Principal.mint
    )
    return make(head.workspace, id, head.subject)


def _as_of(session: OpenSession, at: str | Revision | None) -> tuple[Pin, Head, list[AnyRow]]:
    session.require()
    head = session.head
    rows = [(table, key, row) for table, key, row in session.scope.all_rows() if table.inherited]
    if head.packed:  # Each event gets a row of its own, since the copy may end at any of them.
        rows = [each for each in rows if each[0] is not EVENTS]
        rows += [(EVENTS, (sequence,), event) for sequence, event in read_events(session)]
        head.packed = 0
    if at is not None and at != head.revision:
        if isinstance(at, str):
            at = named_checkpoint(session, at)[1].counters.revision
        if not _has_been_at(head, rows, at):
            raise CheckpointConflict(str(at), "is not a revision that this session has been at")
        _rewind(head, rows, at)
        rows = _without_later_turns(rows, at)
        head.size = sum(row.size for table, _, row in rows if table is PAYLOADS and row.is_readable)
    return Pin(session.scope), head, rows


def _has_been_at(head: Head, rows: list[AnyRow], at: Revision) -> bool:
    """Whether `at` agrees with the head and the checkpoints. Other turns leave no record of revisions."""
    known = [row.counters for table, _, row in rows if table is CHECKPOINTS]
    return (
        at.session <= head.counters.session
        and at.source <= head.counters.source
        and head.counters.session - at.session == head.counters.durable - at.durable
        and all(each.source <= at.source for each in known if each.session <= at.session)
    )


def _rewind(head: Head, rows: list[AnyRow], at: Revision) -> None:
    moves = {key[0]: row for table, key, row in rows if table is MOVES}
    states = {row.counters.session: (key, row.turn) for table, key, row in rows if table is CHECKPOINTS}
    if all(number > at.session for number in states):
        head.oldest = b""
    states |= {0: (b"", 0)} | {number: (move.active, move.turns) for number, move in moves.items()}
    last = max(number for number in states if number <= at.session)
    head.active, turns = states[last]
    head.turns = turns + at.session - last  # Each revision since was a turn without a context.
    head.counters = Counters.of(at)
    if head.opening > at.source:
        head.opening = 0
    if later := [number for number in moves if number > at.session]:
        head.bound = moves[min(later)].was_bound


def _without_later_turns(rows: list[AnyRow], at: Revision) -> list[AnyRow]:
    first_events = {row.payload: (key[0], row) for table, key, row in reversed(rows) if table is EVENTS}

    def is_later(table: object, key: Any, row: Any) -> bool:
        if table is EVENTS or table is MOVES:
            return bool(key[0] > (at.source if table is EVENTS else at.session))
        if table is CHECKPOINTS or table is OPERATIONS:
            return bool(row.counters.session > at.session)
        if table is IMPORTS or table is IMPORT_BATCHES:
            return bool(row.last > at.source)
        if table is PAYLOADS and key in first_events:
            # Keep a payload that was put before its message, since an earlier context may name it.
            sequence, event = first_events[key]
            return bool(sequence > at.source and event.form is not None and row.created >= event.created)
        return False

    return [item for item in rows if not is_later(*item)]


def _renamed(rows: list[AnyRow], head: Head, child: Principal) -> Iterator[AnyRow]:
    """Refs and checkpoint keys name their session, so the copy needs its own. The parent's become aliases."""
    ids = {key: ref_id(child, row.sha256.hex()) for table, key, row in rows if table is PAYLOADS}
    keys = {key: row.key(child.session_id) for table, key, row in rows if table is CHECKPOINTS}
    head.active, head.oldest = keys.get(head.active, b""), keys.get(head.oldest, b"")
    for table, key, row in rows:
        if table is PAYLOADS:
            yield table, ids[key], replace(row, replacement=ids.get(row.replacement, b""))
            yield ALIASES, key, ids[key]
        elif table is ALIASES:
            if row in ids:
                yield table, key, ids[row]
        elif table is EVENTS:
            yield table, key, replace(row, payload=ids[row.payload] if row.payload else b"")
        elif table is MOVES:
            yield table, key, replace(row, active=keys.get(row.active, b""))
        else:
            yield table, keys[key] if table is CHECKPOINTS else key, row


def _put(rows: list[AnyRow], scope: Scope) -> None:
    imported = {}
    for table, key, row in rows:
        if table is PAYLOADS and row.is_imported:  # Its content may be compressed only by its bundle.
            imported[key] = row
        else:
            scope.put(table, key, row)
    scope.put_bundled(PAYLOADS, imported)


def _inherit(parent: Head, session: OpenSession) -> None:
    own = session.head
    session.head = replace(
        parent,
        session=own.session,
        capability_digest=own.capability_digest,
        incarnation=own.incarnation,
        created=own.created,
        leased=None,
        is_counted=False,
    )
