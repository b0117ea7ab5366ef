"""Carrying out and cancelling the erasures that legal holds blocked."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from casstore_index.audit import AuditEntry
from casstore_index.directory import Address
from casstore_index.errors import StoreCorrupt, ValidationError
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction

from ..catalog import deletion
from ..core.audit import audit_address
from ..core.services import Services
from ..core.tables import QUEUE, QUEUE_RECEIPTS, QueueReceipt, QueueRow, Target
from ..erasure import subjects
from ..erasure.holds import HoldsByAddress
from ..erasure.queue import queue_in
from ..erasure.receipts import Item
from ..erasure.scrub import scrub_again
from ..erasure.steps import Erasure, Step, damaged_reason

CARRIED_OUT, CANCELLED = "queued-erasure", "cancel-erasure"

# Each erases what a target names, or reports it as held and waiting. A scrub does not go by targets.
_ERASERS: dict[str, Callable[[Step, QueueRow, Target], None]] = {
    subjects.ERASE_SUBJECT: subjects.erase_target,
    deletion.DELETE_SNAPSHOT: deletion.erase_target,
    deletion.DELETE_WORKTREE: deletion.erase_target,
}


def due_erasures(sweep: Erasure) -> list[Callable[[], None]]:
    """A piece of the sweep's work for each queued erasure of which some part is free."""

    def due(txn: Transaction) -> list[tuple[bytes, QueueRow]]:
        holds = HoldsByAddress(sweep.services.index, txn)
        rows = sorted(queue_in(sweep.services, txn).rows(QUEUE), key=lambda each: each[1].requested)
        return [
            (id, row)
            for id, row in rows
            if not all(holds.on(each.address, each.subject) for each in row.targets)
        ]

    return [partial(_carry_out, sweep, id, row) for id, row in sweep.services.index.read(due)]


def _carry_out(sweep: Erasure, id: bytes, row: QueueRow) -> None:
    erasure = Erasure(sweep.services, row.action, sweep.dry_run)
    try:
        if row.action in _ERASERS:
            for target in row.targets:
                _take_turn(erasure, id, row, target)
        elif sweep.services.index.read(lambda txn: queue_in(sweep.services, txn).get(QUEUE, id)):
            scrub_again(erasure, row)
        if set(row.targets) - set(erasure.waiting):
            erasure.step(partial(_conclude, erasure, id, row), [])
    finally:
        sweep.erased += erasure.erased
        sweep.retained += erasure.retained


def _take_turn(erasure: Erasure, id: bytes, row: QueueRow, target: Target) -> None:
    """Each scope has a step of its own, so that damage in one holds up no other."""
    locks = [Address(target.address)]
    try:
        erasure.step(partial(_erase, id, [target]), locks)
    except StoreCorrupt as error:
        if row.action == subjects.ERASE_SUBJECT:
            erasure.step(partial(subjects.erase_damaged_target, row, target, error), locks)
        else:
            erasure.retained.append(Item(kind="leftovers", reason=damaged_reason(error)))
            erasure.waiting.append(target)


def _erase(id: bytes, targets: Sequence[Target], step: Step) -> None:
    if row := queue_in(step.services, step.txn).get(QUEUE, id):  # Or else it has just been cancelled.
        for target in targets:
            _ERASERS[row.action](step, row, target)


def _conclude(erasure: Erasure, id: bytes, row: QueueRow, step: Step) -> None:
    """Record what was done, and keep its receipt for as long as that record."""

    def keep_receipt(txn: Shredder) -> None:
        assert step.last_entry
        kept = QueueReceipt(id.decode(), erasure.receipt(step.last_entry).to_json())
        txn.ensure(audit_address(step.services.index)).put(QUEUE_RECEIPTS, (step.last_entry.sequence,), kept)

    is_queued = queue_in(step.services, step.txn).get(QUEUE, id)
    if is_queued or erasure.erased:  # Another sweep may have been quicker.
        _dequeue(step, id, set(row.targets) - set(erasure.waiting))
        step.record(CARRIED_OUT, row.about, {"queued": id.decode(), "of": row.action, **erasure.counts})
        step.then(keep_receipt)


def _dequeue(step: Step, id: bytes, done: set[Target]) -> None:
    def remove(txn: Shredder) -> None:
        scope = txn.ensure(audit_address(step.services.index))
        row = scope.get(QUEUE, id)
        if row and (left := [target for target in row.targets if target not in done]):
            scope.put(QUEUE, id, replace(row, targets=left))
        elif row:
            scope.delete(QUEUE, id)

    step.then(remove)


def cancel(services: Services, id: str) -> None:
    if not Erasure(services, CANCELLED).step(partial(_cancel, id.encode()), None):
        raise ValidationError("id", f"{id!r} is not that of a queued erasure; it may have been carried out")


def _cancel(id: bytes, step: Step) -> bool:
    row = queue_in(step.services, step.txn).get(QUEUE, id)
    if row is None:
        return False
    if row.action == deletion.DELETE_SNAPSHOT:
        deletion.undelete(step, row)
    _dequeue(step, id, set(row.targets))
    step.record(CANCELLED, row.about, {"queued": id.decode(), "of": row.action})
    return True


def replay_queued(step: Step, entry: AuditEntry) -> None:
    """Repeat a carrying out or a cancellation on a restored backup."""
    id = str(entry.detail["queued"]).encode()
    if entry.action == CANCELLED:
        _cancel(id, step)
    elif row := queue_in(step.services, step.txn).get(QUEUE, id):
        if row.action in _ERASERS:  # A scrub is repeated from its own records.
            _erase(id, row.targets, step)
        holds = HoldsByAddress(step.services.index, step.txn)
        _dequeue(step, id, {each for each in row.targets if not holds.on(each.address, each.subject)})
