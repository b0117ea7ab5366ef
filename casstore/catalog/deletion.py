"""The catalog's erasures: of snapshots, and of all that lies in a worktree instance."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from casstore_index.audit import AuditEntry, Detail
from casstore_index.directory import Address, Kind
from casstore_index.errors import ValidationError
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, WorktreeInstance
from casstore_index.types import WorktreeInstanceState as State

from ..contract import check_name
from ..conversation.listing import live_sessions
from ..core.owner import NO_WORKTREE, Owner, open_session
from ..core.scopes import open_any
from ..core.services import Services
from ..core.tables import (
    ADMISSIONS,
    CATALOG_OWNER,
    COPIES,
    INSTANCES,
    RETAINED,
    ROUTES,
    Admission,
    Instance,
    QueueRow,
    Retained,
    SnapshotRow,
    Target,
)
from ..core.workspaces import instance_name, put_instance, require_state, workspace_address
from ..erasure import endings
from ..erasure.queue import enqueue, target_of
from ..erasure.receipts import Receipt
from ..erasure.steps import Erasure, Step, held_reason, item_about
from .shelf import KINDS, Cell, OpenShelf, Shelf, retained_entry
from .snapshots import named_session

DELETE_SNAPSHOT = "delete-snapshot"
DELETE_WORKTREE = "delete-worktree"

# Each deleted session leaves a tombstone, whose new key costs a sync.
_SESSIONS_PER_STEP = 16


def delete(shelf: Shelf, name: str, dry_run: bool) -> Receipt:
    check_name("name", name)

    def is_only_a_session(opened: OpenShelf) -> bool:
        found = opened.find(name)
        return found.snapshot is None and bool(named_session(shelf, found, name))

    if not shelf.read(is_only_a_session):
        return prune(shelf, [name], dry_run)
    # Delete the session first. A legal hold then raises before anything changes, and a repeat after a crash
    # still removes the admission.
    receipt = endings.delete(Owner(shelf.services, shelf.principal(name), None), dry_run)
    if not dry_run:
        shelf.write(lambda opened: opened.cell(ADMISSIONS, name).remove())
    return receipt


def prune(shelf: Shelf, names: Iterable[str], dry_run: bool) -> Receipt:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ValidationError("names", "must be a list of names")
    checked = list(dict.fromkeys(check_name("names", name) for name in names))
    erasure = Erasure(shelf.services, DELETE_SNAPSHOT, dry_run)
    erasure.step(lambda step: _prune(step, shelf.open(step.txn, step.now), checked), shelf.locks(checked))
    return erasure.receipt()


def _prune(step: Step, opened: OpenShelf, names: Sequence[str], queues: bool = True) -> None:
    shelf, pruned = opened.shelf, set()
    touched: dict[Address, Cell[Any]] = {}
    for name in names:
        found = opened.find(name)
        if row := found.snapshot:
            pruned.add(name)
            earlier = len(step.waiting)
            # An earlier version may linger as a copy or as a projection, so both places are cleared.
            cells: list[Cell[Any] | None] = [found.copy, found.projection, opened.cell(ADMISSIONS, name)]
            for cell in filter(None, cells):
                _remove(step, shelf, cell)
                touched[cell.scope.address] = cell
            detail: Detail = {"instance": _tag(shelf.services, shelf.instance)}
            if queues:
                detail |= enqueue(
                    step, DELETE_SNAPSHOT, shelf.principal(name), step.waiting[earlier:], shelf.instance
                )
            step.record(DELETE_SNAPSHOT, shelf.principal(name), detail, size=row.content.size)
    for cell in touched.values():
        if not cell.custody.holds:
            _purge(step, cell.scope, shelf.instance, pruned)


def _remove(step: Step, shelf: Shelf, cell: Cell[Any]) -> None:
    cell.remove()
    if isinstance(row := cell.row, SnapshotRow):
        holds, owner = cell.custody.holds, shelf.principal("" if cell.table is COPIES else row.name)
        reason = held_reason(holds) if holds else ""
        item = item_about("snapshot", owner, name=row.name, size=row.content.size, reason=reason)
        (step.held if holds else step.erased).append(item)
        if holds:
            target = target_of(cell.session) if cell.session else Target(cell.scope.address, shelf.subject)
            step.waiting.append(target)


def _purge(step: Step, scope: Scope, instance: WorktreeInstance, names: set[str] | None = None) -> None:
    """Erase the entries removed from a scope, with any versions that a released hold retained.

    The caller must have checked that the scope is not held.
    """
    for position, kept in scope.rows(RETAINED):
        entry = retained_entry(kept)
        if entry and entry.instance == instance and (names is None or entry.name in names):
            scope.delete(RETAINED, position)
            scope.mark()
    if scope.entry.marked:
        step.purge(scope)


class _Occupants(NamedTuple):
    sessions: list[Address]
    """The sessions that are bound to the instance."""
    subjects: list[str]
    """The subjects that have a catalog in the instance's workspace."""


def finish_deletion(services: Services, workspace: str, instance: WorktreeInstance, dry_run: bool) -> Receipt:
    states = [State.DELETING, State.DELETED, *([State.ACTIVE] if dry_run else [])]

    def survey(txn: Transaction) -> _Occupants:
        require_state(txn.view(workspace_address(services.index, workspace)), instance, *states)
        return _occupants(services, txn, workspace, instance)

    # Nothing can enter a fenced instance, so the search need not hold up other writers.
    occupants = services.index.read(survey)
    erasure = Erasure(services, DELETE_WORKTREE, dry_run)
    erasure.in_steps(occupants.sessions, _SESSIONS_PER_STEP, partial(_delete_sessions, instance))
    erasure.step(partial(_close, workspace, instance, occupants.subjects, erasure.waiting), None)
    return erasure.receipt()


def _occupants(
    services: Services, txn: Transaction, workspace: str, instance: WorktreeInstance
) -> _Occupants:
    """Find what may belong to the instance. A damaged scope is skipped, so that the rest can be erased."""
    sessions = live_sessions(services, txn, workspace, None)
    owners = Scope.get_across(txn.view_intact(txn.directory.addresses(Kind.CATALOG)), CATALOG_OWNER, ())
    return _Occupants(
        [session.scope.address for session in sessions if session.head.worktree_instance == instance],
        sorted(owner.subject for owner in owners if owner and owner.workspace == workspace),
    )


def _delete_sessions(instance: WorktreeInstance, addresses: Sequence[Address], step: Step) -> None:
    for address in addresses:
        session = open_session(step.services.index, step.txn, address, step.now)
        if session is None or session.head.worktree_instance != instance:
            continue  # It was erased since the search.
        if holds := session.custody.holds:
            head = session.head
            step.held.append(item_about("session", head.principal, size=head.size, reason=held_reason(holds)))
            step.waiting.append(target_of(session))
        else:
            endings.end_session(step, session, "delete", "its worktree was deleted")


def _close(
    workspace: str, instance: WorktreeInstance, subjects: list[str], waiting: list[Target] | None, step: Step
) -> None:
    """Empty the catalogs of what belongs to the instance, and mark it as deleted.

    `waiting` is what holds kept from earlier steps, or None if nothing is to be queued.
    """

    def mark(txn: Shredder) -> None:
        scope = txn.ensure(workspace_address(step.services.index, workspace))
        # A restored backup may be older than the instance.
        row = scope.get(INSTANCES, instance_name(instance))
        put_instance(scope, Instance(instance.worktree, instance.id, row.path if row else "", State.DELETED))

    for subject in subjects:
        opened = OpenShelf(Shelf(step.services, workspace, subject, instance), step.txn, step.now)
        cells: list[Cell[Any]] = [*opened.cells(COPIES), *opened.cells(ADMISSIONS), *opened.cells(ROUTES)]
        for cell in cells:
            if cell.row and cell.row.instance == instance:
                _remove(step, opened.shelf, cell)
        if not opened.custody.holds:
            _purge(step, opened.scope, instance)
    step.then(mark)
    detail: Detail = {"worktree": instance.worktree, "instance": instance.id}
    if waiting is not None:
        detail |= enqueue(step, DELETE_WORKTREE, Principal(workspace), [*waiting, *step.waiting], instance)
    step.record(DELETE_WORKTREE, Principal(workspace), detail)


def erase_target(step: Step, row: QueueRow, target: Target) -> None:
    """Erase one scope's part of a queued deletion: a worktree's session, or the snapshots that it retains."""
    opened = open_any(step.services.index, step.txn, Address(target.address), step.now)
    if opened is None or (opened.session and opened.session.head.incarnation != target.incarnation):
        return
    if row.action == DELETE_WORKTREE and opened.session:
        _delete_sessions(row.instance, [opened.scope.address], step)
        return
    reason = held_reason(opened.holds) if opened.holds else ""
    items = [
        item_about("snapshot", opened.owner, name=kept.about["name"], size=kept.content.size, reason=reason)
        for kept in _retained_for(row, opened.scope)
        if kept.content
    ]
    if opened.holds:
        step.held += items
        step.waiting.append(target)
    elif items:
        step.erased += items
        _purge(step, opened.scope, row.instance, {row.name} if row.name else None)


def undelete(step: Step, row: QueueRow) -> None:
    """Put back a snapshot whose queued deletion is cancelled, unless its name has been saved again."""
    opened = OpenShelf(Shelf(step.services, row.workspace, row.subject, row.instance), step.txn, step.now)
    found = opened.find(row.name)
    if found.snapshot:
        return
    homes = {target.address for target in row.targets}
    versions = [
        (kept, cell)
        for cell in (found.copy, found.projection)
        if cell and cell.scope.address in homes
        for kept in _retained_for(row, cell.scope)
        if kept.content
    ]
    if not versions:
        return
    kept, cell = max(reversed(versions), key=lambda version: version[0].retired)
    cell.put(SnapshotRow(**kept.about, content=kept.content))  # type: ignore[arg-type]
    admission = opened.cell(ADMISSIONS, row.name)
    for other in _retained_for(row, opened.scope):
        if other.kind == KINDS[ADMISSIONS] and other.retired == kept.retired and not admission.row:
            admission.put(Admission(**other.about))


def _retained_for(row: QueueRow, scope: Scope) -> list[Retained]:
    """What a scope retains of the entries that a queued deletion names, oldest first."""
    return [
        kept
        for _, kept in scope.rows(RETAINED)
        if (entry := retained_entry(kept)) and entry.instance == row.instance and row.name in ("", entry.name)
    ]


def replay_deletion(step: Step, entry: AuditEntry) -> None:
    """Repeat one of the catalog's erasures on a restored backup, whatever state its worktree was in."""
    services, workspace, queues = step.services, entry.workspace_id, "queued" in entry.detail
    if entry.action == DELETE_WORKTREE:
        instance = WorktreeInstance(str(entry.detail["worktree"]), str(entry.detail["instance"]))
        occupants = _occupants(services, step.txn, workspace, instance)
        _delete_sessions(instance, occupants.sessions, step)
        _close(workspace, instance, occupants.subjects, [] if queues else None, step)
        return
    rows = step.txn.view(workspace_address(services.index, workspace)).rows(INSTANCES)
    for instance in NO_WORKTREE, *(row.info.instance for _, row in rows):
        if _tag(services, instance) == entry.detail["instance"]:
            shelf = Shelf(services, workspace, entry.subject_id, instance)
            _prune(step, OpenShelf(shelf, step.txn, step.now), [entry.session_id], queues)


def _tag(services: Services, instance: WorktreeInstance) -> str:
    """A short hash for an instance in an audit record, which has no room for two more identifiers."""
    return (
        "" if instance.is_zero else services.index.address(Kind.WORKSPACE, instance_name(instance))[1:9].hex()
    )
