"""A catalog as plain records, for an export to write and an import to put back.

Each `read_` function works inside the caller's transaction. What the `write_` functions are given may come
from a stranger's file, so it is checked and redacted like any other input.
"""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from casstore_index.blob import Blob, Withheld
from casstore_index.scope import Scope
from casstore_index.tables import Table
from casstore_index.types import Record, SessionAdmission, SessionCatalogInfo, WorktreeInstance

from ..blobs import write
from ..contract import check_name, parse_catalog_timestamp
from ..core.owner import NO_WORKTREE, OpenSession, Owner
from ..core.services import Services
from ..core.tables import ADMISSIONS, COPIES, PROJECTION, ROUTES, CatalogRow, Route, SnapshotRow
from ..core.workspaces import active_instances
from .entries import check_path, new_admission
from .shelf import E, OpenShelf, Shelf, projection_of
from .snapshots import NewSnapshot, describe_copy, describe_route, draft_messages, new_snapshot, save_copy


class SavedSnapshot(Record, frozen=True):
    """A snapshot without its content, which travels beside it."""

    info: SessionCatalogInfo
    session_revision: int | None = None


class SavedAdmission(Record, frozen=True):
    name: str
    admission: SessionAdmission
    worktree_instance: WorktreeInstance = NO_WORKTREE


def read_projection(session: OpenSession) -> tuple[SavedSnapshot, Blob] | None:
    row = session.scope.get(PROJECTION, ())
    return _saved(row, session.head.session) if row else None


def read_snapshots(catalog: Scope) -> list[tuple[SavedSnapshot, Blob]]:
    """The snapshots that are plain copies, with their content."""
    return [_saved(row, "") for row in _by_name(catalog, COPIES)]


def read_admissions(catalog: Scope) -> list[SavedAdmission]:
    return [SavedAdmission(row.name, row.record, row.instance) for row in _by_name(catalog, ADMISSIONS)]


def read_routes(catalog: Scope) -> list[SessionCatalogInfo]:
    return [describe_route(row) for row in _by_name(catalog, ROUTES)]


def write_projection(owner: Owner, saved: SavedSnapshot, content: bytes | Withheld) -> None:
    """The projection takes its session's name and instance. The owner may be a hidden session's."""
    new = _checked(owner.services, saved, content)

    def work(session: OpenSession) -> None:
        blob, head = write.save(session.scope, new.draft), session.head
        projection_of(session).put(
            replace(new.row, name=head.session, worktree_id=head.worktree_id, content=blob)
        )

    owner.write(work)


def write_catalog(
    services: Services,
    workspace: str,
    subject: str,
    snapshots: Iterable[tuple[SavedSnapshot, bytes | Withheld]] = (),
    admissions: Iterable[SavedAdmission] = (),
    routes: Iterable[SessionCatalogInfo] = (),
) -> list[str]:
    """Add each entry in a commit of its own, and give a warning for each whose name was taken.

    Nothing is overwritten. An entry of an instance that is not active here keeps only its worktree's name.
    """
    shelf = Shelf(services, workspace, subject)
    active = services.index.read(lambda txn: active_instances(services.index, txn, workspace))
    warnings = []

    def add(kind: str, row: CatalogRow, put: Callable[[OpenShelf], bool]) -> None:
        if row.instance not in active:
            row.worktree_id = ""
        if not shelf.within(row.instance).write(put, [row.name]):
            warnings.append(f"the catalog already has the {kind} {row.name!r}, which was kept")

    for snapshot in snapshots:
        new = _checked(services, *snapshot)
        add("snapshot", new.row, partial(_add_copy, new))
    for saved in admissions:
        admission = new_admission(saved.name, saved.worktree_instance, saved.admission)
        add("admission", admission, partial(_add_row, ADMISSIONS, admission))
    for info in routes:
        name = check_name("worktree", info.worktree)
        route = Route(
            name, name, info.worktree_instance.id, check_path("dir", info.dir), *_times(services, info)
        )
        add("route", route, partial(_add_row, ROUTES, route))
    return warnings


def _add_copy(new: NewSnapshot, opened: OpenShelf) -> bool:
    return opened.find(new.row.name).snapshot is None and bool(save_copy(opened, *new))


def _add_row(table: Table[bytes, E], row: E, opened: OpenShelf) -> bool:
    cell = opened.created().cell(table, row.name)
    if cell.row is None:
        cell.put(row)
    return cell.row is None


def _saved(row: SnapshotRow, session_id: str) -> tuple[SavedSnapshot, Blob]:
    info = replace(describe_copy(row), session_id=session_id)
    return SavedSnapshot(info, row.session_revision), row.content


def _checked(services: Services, saved: SavedSnapshot, content: bytes | Withheld) -> NewSnapshot:
    draft = content if isinstance(content, Withheld) else draft_messages(services, content)
    new = NewSnapshot(new_snapshot(saved.info, saved.session_revision), draft)
    new.row.created, new.row.updated = _times(services, saved.info)
    return new


def _times(services: Services, info: SessionCatalogInfo) -> tuple[float, float]:
    """An entry's two times. One that is unreadable, before 1970 or in the future becomes the present."""
    now = services.clock()
    created, updated = (
        parse_catalog_timestamp(text).timestamp() for text in (info.created_at, info.updated_at)
    )
    return created if 0 <= created <= now else now, updated if 0 <= updated <= now else now


def _by_name(catalog: Scope, table: Table[bytes, E]) -> list[E]:
    return sorted(
        (row for _, row in catalog.rows(table)), key=lambda row: (row.name, row.worktree, row.worktree_id)
    )
