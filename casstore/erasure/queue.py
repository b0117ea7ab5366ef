"""The queue of erasures that legal holds blocked. `maintenance.queued` carries them out.

Its rows lie in the audit log's scope, so that each changes in one commit with its record.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.directory import Kind
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Record, WorktreeInstance

from ..contract import check_identifier
from ..core.audit import audit_address
from ..core.owner import NO_WORKTREE, OpenSession
from ..core.services import Services, to_datetime
from ..core.tables import QUEUE, QUEUE_RECEIPTS, QueueRow, Target
from .holds import HoldsByAddress
from .receipts import Receipt, parse_receipt
from .steps import Step


class QueuedErasure(Record, frozen=True, kw_only=True):
    """An erasure that answered with held items, which a sweep will erase once they are free."""

    id: str
    action: str
    """As in its receipt."""
    workspace: str | None
    subject: str | None
    name: str | None
    """The snapshot's or the worktree's."""
    requested_at: datetime
    actor: str
    holds: list[str]
    """The holds that it still waits for. With none, the next sweep finishes it."""


def id_of(queued: QueuedErasure | str) -> str:
    return check_identifier("id", queued.id if isinstance(queued, QueuedErasure) else queued)


def target_of(session: OpenSession) -> Target:
    return Target(session.scope.address, session.head.subject, session.head.incarnation)


def enqueue(
    step: Step,
    action: str,
    about: Principal,
    targets: Iterable[Target],
    instance: WorktreeInstance = NO_WORKTREE,
    texts: int = 0,
) -> Detail:
    """Queue the targets, if there are any, and give what the erasure's audit record must say of that.

    The id follows from the request, so a repeat joins the first, and a restore arrives at the same id.
    """
    if not (targets := list(targets)):
        return {}
    names = about.workspace_id, about.session_id, about.subject_id, instance.worktree, instance.id
    id = "queued_" + step.services.index.address(Kind.AUDIT, action, *names)[1:9].hex()
    new = QueueRow(action, *names, step.now, step.services.actor, [], texts)

    def put(txn: Shredder) -> None:
        scope = txn.ensure(audit_address(step.services.index))
        row = scope.get(QUEUE, id.encode()) or new
        by_address = {target.address: target for target in (*row.targets, *targets)}
        scope.put(QUEUE, id.encode(), replace(row, targets=list(by_address.values())))

    step.then(put)
    return {"queued": id}


def queue_in(services: Services, txn: Transaction) -> Scope:
    return txn.view(audit_address(services.index))


def queued_erasures(services: Services) -> list[QueuedErasure]:
    def describe(holds: HoldsByAddress, id: bytes, row: QueueRow) -> QueuedErasure:
        return QueuedErasure(
            id=id.decode(),
            action=row.action,
            workspace=row.workspace or None,
            subject=row.subject or None,
            name=row.about.session_id or row.worktree or None,
            requested_at=to_datetime(row.requested),
            actor=row.actor,
            holds=sorted({hold for each in row.targets for hold in holds.on(each.address, each.subject)}),
        )

    def listing(txn: Transaction) -> list[QueuedErasure]:
        described = partial(describe, HoldsByAddress(services.index, txn))
        return [described(id, row) for id, row in queue_in(services, txn).rows(QUEUE)]

    return sorted(services.index.read(listing), key=lambda each: (each.requested_at, each.id))


def queued_receipts(services: Services, id: str | None) -> list[Receipt]:
    rows = services.index.read(lambda txn: list(queue_in(services, txn).rows(QUEUE_RECEIPTS)))
    return [parse_receipt(row.receipt) for _, row in rows if id in (None, row.id)]
