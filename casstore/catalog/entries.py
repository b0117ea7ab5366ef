"""A catalog's entries besides its snapshots: `Catalog.admissions` and `Catalog.routes`."""

import builtins
import os

from casstore_index.errors import ValidationError
from casstore_index.types import SessionAdmission, SessionCatalogInfo, WorktreeInstance

from ..contract import MAX_LABEL_BYTES, check_dir, check_name, check_text
from ..core.tables import ADMISSIONS, ROUTES, Admission, Route
from ..core.values import check_record
from .shelf import OpenShelf, Shelf
from .snapshots import list_routes

Directory = str | os.PathLike[str]


class Admissions:
    """The tools that were admitted to each named session, so that a resumed one can have them again."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def save(
        self, name: str, admission: SessionAdmission, *, worktree: WorktreeInstance | None = None
    ) -> None:
        """Replace the session's admission. One with no names deletes it."""
        shelf = self._shelf.within(worktree)
        row = new_admission(name, shelf.instance, admission)

        def work(opened: OpenShelf) -> None:
            if row.names:
                opened.created().cell(ADMISSIONS, name).put(row)
            else:
                opened.cell(ADMISSIONS, name).remove()

        shelf.write(work)

    def load(self, name: str, *, worktree: WorktreeInstance | None = None) -> SessionAdmission:
        """The admission saved under this name, or an empty one."""
        check_name("name", name)
        row = self._shelf.within(worktree).read(lambda opened: opened.cell(ADMISSIONS, name).row)
        return row.record if row else SessionAdmission()


def new_admission(name: str, instance: WorktreeInstance, admission: SessionAdmission) -> Admission:
    check_record("admission", admission, SessionAdmission)
    agent, digest = (
        value and check_text(f"admission.{field}", value, MAX_LABEL_BYTES)
        for field, value in (("agent", admission.agent), ("digest", admission.digest))
    )
    tools = [check_text("admission.names", tool, MAX_LABEL_BYTES) for tool in admission.names or ()]
    return Admission(check_name("name", name), instance.worktree, instance.id, agent, digest, tools)


class Routes:
    """Entries that let a picker start a new session in a worktree. A route has no messages and no model."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def save(self, worktree: str, dir: Directory) -> None:
        """Add or move the route to a worktree that is not managed. `Worktrees.register` adds the others."""
        check_name("worktree", worktree)
        path = check_path("dir", dir)
        self._shelf.write(lambda opened: save_route(opened, worktree, path))

    def delete(self, worktree: str) -> int:
        """Remove the routes to worktrees of this name, and say how many there were."""
        check_name("worktree", worktree)

        def work(opened: OpenShelf) -> int:
            cells = [cell for cell in opened.cells(ROUTES) if cell.row and cell.row.name == worktree]
            for cell in cells:
                cell.remove()
            return len(cells)

        return self._shelf.write(work)

    def list(self) -> builtins.list[SessionCatalogInfo]:
        """Every route, newest first, even one that `Catalog.list` omits because its worktree has sessions."""
        return self._shelf.read(list_routes)


def save_route(opened: OpenShelf, worktree: str, dir: str) -> None:
    cell = opened.created().cell(ROUTES, worktree)
    created = cell.row.created if cell.row else opened.now
    cell.put(Route(worktree, worktree, opened.shelf.instance.id, dir, created, opened.now))


def check_path(field: str, value: Directory) -> str:
    path = check_dir(field, spelled(value))
    if not path:
        raise ValidationError(field, "must not be empty")
    return path


def spelled(dir: Directory) -> str:
    return os.fspath(dir) if isinstance(dir, os.PathLike) else dir
