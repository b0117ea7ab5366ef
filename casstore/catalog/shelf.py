"""The one way to a catalog's rows: a transaction in which the worktree that the call names is active."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

from casstore_index.directory import Address
from casstore_index.lazy import lazy
from casstore_index.scope import Scope
from casstore_index.tables import Table, name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, WorktreeInstance

from ..core.custody import Custody
from ..core.owner import NO_WORKTREE, OpenSession, open_session, session_address
from ..core.services import Services
from ..core.tables import (
    ADMISSIONS,
    COPIES,
    PROJECTION,
    ROUTES,
    CatalogRow,
    Retained,
    SnapshotRow,
    subject_target,
)
from ..core.values import check_record
from ..core.workspaces import catalog_address, ensure_catalog, require_active

KINDS: dict[Table[Any, Any], str] = {
    COPIES: "snapshot",
    PROJECTION: "snapshot",
    ADMISSIONS: "admission",
    ROUTES: "route",
}
"""What a row is called once a legal hold retains it."""


T = TypeVar("T")
E = TypeVar("E", bound=CatalogRow)


def entry_key(name: str, instance: WorktreeInstance) -> bytes:
    return name_of(name, instance.worktree, instance.id)


def retained_entry(kept: Retained) -> CatalogRow | None:
    """Which entry a legal hold retained, if it was one of a catalog's."""
    if kept.kind not in KINDS.values():
        return None
    return CatalogRow(*(kept.about[field] for field in CatalogRow.__struct_fields__))


@dataclass(frozen=True, slots=True)
class Shelf:
    """The part of a subject's catalog that belongs to one worktree instance, or to none."""

    services: Services
    workspace: str
    subject: str
    instance: WorktreeInstance = NO_WORKTREE

    def within(self, worktree: WorktreeInstance | None) -> Self:
        if worktree is None:
            return self
        return replace(self, instance=check_record("worktree", worktree, WorktreeInstance))

    def principal(self, name: str) -> Principal:
        return Principal(self.workspace, name, self.subject)

    @property
    def address(self) -> Address:
        return catalog_address(self.services.index, self.workspace, self.subject)

    def session_address(self, name: str) -> Address:
        return session_address(self.services.index, self.workspace, name)

    def locks(self, names: Iterable[str]) -> list[Address]:
        return [self.address, *map(self.session_address, names)]

    def read(self, work: Callable[["OpenShelf"], T]) -> T:
        return self.services.index.read(lambda txn: work(self.open(txn)))

    def write(self, work: Callable[["OpenShelf"], T], sessions: Iterable[str] = ()) -> T:
        now, guard = self.services.clock(), self.services.blocklist.guard()

        def run(txn: Transaction) -> T:
            guard(txn)
            return work(self.open(txn, now))

        return self.services.index.write(run, self.locks(sessions))

    def open(self, txn: Transaction, now: float = 0) -> "OpenShelf":
        if not self.instance.is_zero:
            require_active(self.services.index, txn, self.workspace, self.instance)
        return OpenShelf(self, txn, now)


@dataclass(frozen=True, slots=True)
class Cell(Generic[E]):
    """Where a row is or would be, and the holds that cover it there."""

    scope: Scope
    custody: Custody
    table: Table[Any, E]
    key: Any
    row: E | None
    session: OpenSession | None = None
    """Set if the row is in a session's scope."""

    def put(self, row: E) -> None:
        """Replace the row. The scope must exist: see `OpenShelf.created`."""
        self.remove()
        self.scope.put(self.table, self.key, row)
        self._save_head()

    def remove(self) -> None:
        if self.row:
            content = self.row.content if isinstance(self.row, SnapshotRow) else None
            self.custody.retire(KINDS[self.table], self.row.facts, content)
            self.scope.delete(self.table, self.key)
            self._save_head()

    def _save_head(self) -> None:
        if self.session:
            self.session.save_head()


class OpenShelf:
    """A shelf within one transaction. `now` is set only in a write."""

    def __init__(self, shelf: Shelf, txn: Transaction, now: float) -> None:
        self.shelf = shelf
        self.txn = txn
        self.now = now
        self.index = shelf.services.index
        self.scope = txn.open(shelf.address) or txn.view(shelf.address)

    @lazy
    def custody(self) -> Custody:
        return Custody(self.index, self.txn, self.scope, self.now, subject_target(self.shelf.subject))

    def created(self) -> "OpenShelf":
        """The same shelf, in a scope that can be written to."""
        if self.scope.exists:
            return self
        ensure_catalog(self.index, self.txn, self.shelf.workspace, self.shelf.subject)
        return OpenShelf(self.shelf, self.txn, self.now)

    def cell(self, table: Table[bytes, E], name: str) -> Cell[E]:
        key = entry_key(name, self.shelf.instance)
        return Cell(self.scope, self.custody, table, key, self.scope.get(table, key))

    def cells(self, table: Table[bytes, E]) -> list[Cell[E]]:
        """The cells of all of a table's rows, in every worktree instance."""
        return [Cell(self.scope, self.custody, table, *item) for item in self.scope.rows(table)]

    def find(self, name: str) -> "NameLookup":
        session = open_session(self.index, self.txn, self.shelf.session_address(name), self.now)
        if session and session.head.subject != self.shelf.subject:
            session = None
        is_here = (
            session and session.head.ended is None and session.head.worktree_instance == self.shelf.instance
        )
        return NameLookup(
            self.cell(COPIES, name), projection_of(session) if session and is_here else None, session
        )


class NameLookup(NamedTuple):
    """What a name stands for. At most one of the two cells has a row."""

    copy: Cell[SnapshotRow]
    projection: Cell[SnapshotRow] | None
    """None unless the session is live, and bound to the shelf's instance."""
    session: OpenSession | None
    """The subject's session or tombstone of that name."""

    @property
    def snapshot(self) -> SnapshotRow | None:
        return self.copy.row or (self.projection.row if self.projection else None)


def projection_of(session: OpenSession) -> Cell[SnapshotRow]:
    return Cell(session.scope, session.custody, PROJECTION, (), session.scope.get(PROJECTION, ()), session)
