"""Everything about one subject: finding it, and erasing it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial

from casstore_index.audit import AuditEntry, Detail
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt, StoreFull, SubjectNotFound
from casstore_index.index import Index
from casstore_index.scope import Scope, pass_over
from casstore_index.tables import TABLES, name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Principal

from ..contract import check_identifier
from ..core.custody import abandoned_erasures, governance
from ..core.exclusions import EVERY_SOURCE, exclude
from ..core.owner import open_session
from ..core.scopes import OpenScope, open_any
from ..core.services import Services
from ..core.tables import (
    ADMISSIONS,
    COPIES,
    HEAD,
    RETAINED,
    ROUTES,
    SUBJECT_ERASURES,
    Head,
    QueueRow,
    SubjectErasure,
    Target,
)
from ..core.tokens import withdraw_subjects
from ..core.workspaces import catalog_owner
from .endings import end_session, retained_reason
from .holds import HoldsByAddress
from .queue import enqueue, target_of
from .receipts import Receipt
from .steps import DAMAGED, Erasure, Outcome, Step, damaged_reason, held_reason, item_about

ERASE_SUBJECT = "erase-subject"

_SCOPES_PER_STEP = 128
# Sessions may be forked or begun while others are erased. The last step takes whatever then remains.
_PASSES = 4


def scopes_about(
    index: Index, txn: Transaction, subject: str, workspace: str | None, now: float
) -> list[OpenScope]:
    """The subject's sessions, archives and catalogs, by name. Tombstones hold nothing, and are left out."""
    return _open_all(index, txn, txn.directory.addresses(group=index.group(subject)), workspace, now)


def _open_all(
    index: Index, txn: Transaction, addresses: Iterable[Address], workspace: str | None, now: float
) -> list[OpenScope]:
    opened = (open_any(index, txn, address, now) for address in addresses if address[:1] != Kind.HIDDEN)
    found = [
        each
        for each in opened
        if each and workspace in (None, each.owner.workspace_id) and not _is_tombstone(each)
    ]
    return sorted(
        found, key=lambda each: (each.owner.workspace_id, each.owner.session_id, each.scope.address)
    )


def check_subject(subject: str, workspace: str | None) -> None:
    check_identifier("subject", subject)
    if workspace is not None:
        check_identifier("workspace", workspace)


def erase_subject(services: Services, subject: str, workspace: str | None, dry_run: bool) -> Receipt:
    check_subject(subject, workspace)
    erasure = Erasure(services, ERASE_SUBJECT, dry_run)
    _Eraser(erasure, subject, workspace).run()
    for items in erasure.erased, erasure.held, erasure.retained:
        items.sort(key=lambda item: (item.reason.startswith(DAMAGED), item.workspace_id, item.session_id))
    return erasure.receipt()


def resume_erasures(services: Services, dry_run: bool = False) -> Outcome:
    """Finish each `erase_subject` that was cut short. Sessions that were begun after it are spared."""
    outcome = Outcome()
    for row in abandoned_erasures(services.index):
        erasure = Erasure(services, ERASE_SUBJECT, dry_run)
        _Eraser(erasure, row.subject, row.workspace, resumes=row.began).run()
        outcome.add(erasure)
    return outcome


class _Eraser:
    """Erases a batch of scopes at a time. Its last step sees that none has been missed, and records it."""

    def __init__(
        self, erasure: Erasure, subject: str, workspace: str | None, resumes: float | None = None
    ) -> None:
        self._erasure = erasure
        self._index = erasure.services.index
        self._asked = Principal(workspace or "", "", subject)
        self._workspace = workspace
        self._resumes = resumes
        """When the erasure that this one finishes began."""
        self._name = name_of(subject, workspace)
        self._settled: set[Address] = set()
        """Scopes that have had their turn and are still there."""
        self._damage: dict[Address, str] = {}

    def run(self) -> None:
        erasure = self._erasure
        with ExitStack() as stack:
            for passes in range(_PASSES + 1):
                waiting = self._index.read(self._waiting)
                self._find_damage(waiting)
                if len(waiting) <= 1 or passes == _PASSES:
                    break
                if len(waiting) <= _SCOPES_PER_STEP:
                    try:
                        erasure.try_step(self._finish, None)
                        return
                    except StoreFull as error:  # Smaller steps may fit.
                        if error.partly_erased:
                            raise
                if passes == 0:
                    beacon = stack.enter_context(closing(self._index.engine.light_beacon()))
                    catalogs = [address for address in waiting if address[:1] == Kind.CATALOG]
                    self._settled |= erasure.step(partial(self._begin, beacon.id, catalogs), None)
                    waiting = [address for address in waiting if address[:1] != Kind.CATALOG]
                self._settled.update(*erasure.in_steps(waiting, _SCOPES_PER_STEP, self._erase))
            erasure.step(self._finish, None)

    def _begin(self, beacon_id: bytes, catalogs: list[Address], step: Step) -> set[Address]:
        """Note the erasure, in case it is cut short. Catalogs go now, since they have no time of creation."""
        began = step.now if self._resumes is None else self._resumes
        row = SubjectErasure(self._asked.subject_id, self._workspace, began, beacon_id)
        step.then(lambda txn: txn.ensure(governance(self._index)).put(SUBJECT_ERASURES, self._name, row))
        return self._erase(catalogs, step)

    def _is_due(self, head: Head | None) -> bool:
        """None stands for a catalog."""
        return self._resumes is None or (head is not None and head.created <= self._resumes)

    def _waiting(self, txn: Transaction) -> list[Address]:
        addresses = txn.directory.addresses(group=self._index.group(self._asked.subject_id))
        return [address for address in addresses if address not in self._settled]

    def _find_damage(self, addresses: list[Address]) -> None:
        """Note the scopes that cannot say whose they are. A lost key fails a whole read, so each has one."""
        for address in addresses:
            try:
                self._index.read(partial(_identify, self._index, address))
            except StoreCorrupt as error:
                self._damage[address] = damaged_reason(error)

    def _erase(self, addresses: Sequence[Address], step: Step) -> set[Address]:
        """Gives the scopes that stay, new archives among them."""
        staying = set(addresses)
        sound = [address for address in addresses if address not in self._damage]
        for opened in _open_all(self._index, step.txn, sound, self._workspace, step.now):
            head = opened.session.head if opened.session else None
            if self._is_due(head) and (archive := _erase_scope(step, opened)):
                staying.add(archive)
        for address in addresses:
            if reason := self._damage.get(address):
                _erase_damaged(step, address, self._asked, reason)
            elif address[:1] == Kind.HIDDEN:
                head = step.txn.view(address).get(HEAD, ())
                if head is None or (self._workspace in (None, head.workspace) and self._is_due(head)):
                    step.drop(address)
        return staying if step.dry_run else staying - step.vacated

    def _finish(self, step: Step) -> None:
        self._erase(self._waiting(step.txn), step)
        total = Outcome()
        total.add(self._erasure)
        total.add(step)
        if step.txn.view(governance(self._index)).get(SUBJECT_ERASURES, self._name):
            step.then(lambda txn: txn.ensure(governance(self._index)).delete(SUBJECT_ERASURES, self._name))
        elif self._resumes is not None:
            return  # Another process has finished it.
        elif not any(total.counts.values()):
            raise SubjectNotFound(self._asked.subject_id, self._workspace)
        detail: Detail = {**total.counts, **enqueue(step, ERASE_SUBJECT, self._asked, total.waiting)}
        if self._resumes is not None:
            detail["began"] = self._resumes
        step.then(partial(withdraw_subjects, step.services, step.now, self._asked))
        step.record(ERASE_SUBJECT, self._asked, detail, size=sum(item.size for item in total.erased))


def requeue(step: Step, entry: AuditEntry) -> None:
    """On a restored backup, queue again what the holds kept from an `erase_subject`."""
    if "queued" not in entry.detail:
        return
    index, began = step.services.index, entry.detail.get("began")
    held = [
        _target(opened)
        for opened in scopes_about(index, step.txn, entry.subject_id, entry.workspace_id or None, step.now)
        if opened.holds
        and not (isinstance(began, float) and opened.session and opened.session.head.created > began)
    ]
    enqueue(step, ERASE_SUBJECT, Principal(entry.workspace_id, "", entry.subject_id), held)


def erase_target(step: Step, row: QueueRow, target: Target) -> None:
    """Erase one scope's part of a queued `erase_subject`."""
    opened = open_any(step.services.index, step.txn, Address(target.address), step.now)
    if opened is None or _is_tombstone(opened):
        return
    if opened.session:
        if opened.session.head.incarnation == target.incarnation:
            _erase_scope(step, opened)
    elif opened.holds:
        step.held.append(item_about("catalog", opened.owner, reason=held_reason(opened.holds)))
        step.waiting.append(target)
    else:
        _erase_entries(step, opened, set(target.entries))


def erase_damaged_target(row: QueueRow, target: Target, error: StoreCorrupt, step: Step) -> None:
    """Erase it unread, unless its address has passed to another subject."""
    address = Address(target.address)
    if address in step.txn.directory.addresses(group=step.services.index.group(row.subject)):
        _erase_damaged(step, address, row.about, damaged_reason(error))


def _erase_entries(step: Step, catalog: OpenScope, due: set[tuple[int, bytes, float]]) -> None:
    """Spare what the subject has added to the catalog since."""
    scope, present = catalog.scope, set(_entries(catalog.scope))
    if present <= due:
        erase_catalog(step, scope.address, catalog.owner)
        return
    for code, key, _ in present & due:
        scope.delete(TABLES[code], key)
    for position, _ in list(scope.rows(RETAINED)):
        scope.delete(RETAINED, position)
    step.erased.append(item_about("catalog", catalog.owner, reason="all but what was added since"))
    step.purge(scope)


def _target(opened: OpenScope) -> Target:
    if opened.session:
        return target_of(opened.session)
    return Target(opened.scope.address, opened.owner.subject_id, entries=tuple(_entries(opened.scope)))


def _entries(catalog: Scope) -> Iterator[tuple[int, bytes, float]]:
    yield from ((COPIES.code, key, row.created) for key, row in catalog.rows(COPIES, pass_over))
    yield from ((ROUTES.code, key, row.created) for key, row in catalog.rows(ROUTES, pass_over))
    yield from ((ADMISSIONS.code, key, 0.0) for key, _ in catalog.rows(ADMISSIONS, pass_over))


def erase_catalog(step: Step, address: Address, owner: Principal) -> None:
    step.erased.append(item_about("catalog", owner))
    step.drop(address)
    step.record("erase-catalog", owner)


def _erase_scope(step: Step, opened: OpenScope) -> Address | None:
    """Gives the address of the archive that this leaves, if any."""
    session, kind = opened.session, opened.kind
    if opened.holds:
        size = session.head.size if session else 0
        step.held.append(item_about(kind, opened.owner, size=size, reason=held_reason(opened.holds)))
        step.waiting.append(_target(opened))
    elif session is None:
        erase_catalog(step, opened.scope.address, opened.owner)
    elif session.head.ended is None:
        return end_session(step, session, "erase", "its subject was erased")
    else:
        reason = retained_reason(step, session.head.ended)
        step.retained.append(item_about(kind, opened.owner, size=session.head.size, reason=reason))
    return None


def _identify(index: Index, address: Address, txn: Transaction) -> None:
    if address[:1] != Kind.CATALOG:
        open_session(index, txn, address)
    elif scope := txn.open(address):
        catalog_owner(scope)


def _erase_damaged(step: Step, address: Address, asked: Principal, reason: str) -> None:
    kind = {Kind.CATALOG: "catalog", Kind.ARCHIVE: "archive"}.get(address[:1], "session")
    if holds := HoldsByAddress(step.services.index, step.txn).on(address, asked.subject_id):
        step.held.append(item_about(kind, asked, reason=held_reason(holds)))
        step.waiting.append(Target(address, asked.subject_id))
    elif asked.workspace_id:  # It may be another workspace's.
        step.retained.append(item_about(kind, Principal("", "", asked.subject_id), reason=reason))
    else:
        step.erased.append(item_about(kind, asked, reason=reason))
        drop_damaged(step, address)
        step.record("erase-damaged", asked, {"scope": address.hex()})


def drop_damaged(step: Step, address: Address) -> None:
    step.drop(address)
    if address[:1] == Kind.SESSION:  # It may have held imports.
        step.then(partial(exclude, step.services.index, address, [EVERY_SOURCE]))


def _is_tombstone(opened: OpenScope) -> bool:
    return opened.scope.address[:1] == Kind.SESSION and bool(
        opened.session and opened.session.head.ended is not None
    )
