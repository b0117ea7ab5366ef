"""`Store.catalog` and its worktrees. Each method hands over to the module that owns the logic."""

import builtins
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePath

from casstore_index.errors import ValidationError, WorktreeDeleted
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import (
    Revision,
    SessionCatalogInfo,
    SessionSaveOptions,
    WorktreeInstance,
    WorktreeInstanceInfo,
)
from casstore_index.types import WorktreeInstanceState as State

from ..contract import check_identifier
from ..core.owner import NO_WORKTREE
from ..core.services import Services
from ..core.tables import INSTANCES, Instance
from ..core.values import check_record
from ..core.workspaces import (
    instance_name,
    live_instance,
    put_instance,
    remove_instance,
    require_state,
    workspace_address,
)
from ..erasure.receipts import Receipt
from . import deletion, snapshots
from .deletion import finish_deletion
from .entries import Admissions, Directory, Routes, check_path, save_route, spelled
from .shelf import Shelf
from .snapshots import Messages


class Catalog:
    """One subject's saved conversations in one workspace. It needs no capability, and is thread-safe.

    Each worktree instance has names of its own, which `worktree=` selects. Naming an instance that is not
    active is `WorktreeDeleted`.
    """

    def __init__(self, services: Services, workspace: str, subject: str) -> None:
        self._shelf = Shelf(
            services, check_identifier("workspace", workspace), check_identifier("subject", subject)
        )
        self._loaded = snapshots.Loaded()
        self.admissions = Admissions(self._shelf)
        self.routes = Routes(self._shelf)
        self.worktrees = Worktrees(self._shelf)

    def __repr__(self) -> str:
        return f"<Catalog of {self._shelf.subject!r} in {self._shelf.workspace!r}>"

    def save(
        self,
        name: str,
        messages: Messages,
        *,
        model: str = "",
        provider: str = "",
        turn_count: int = 0,
        token_count: int = 0,
        message_count: int = 0,
        dir: Directory = "",
        worktree: WorktreeInstance | str | None = None,
        session_id: str = "",
        session_revision: Revision | int | None = None,
        options: SessionSaveOptions | None = None,
    ) -> SessionCatalogInfo:
        """Store a snapshot in place of any other of that name. A list or dict is stored as JSON.

        It is a projection if `session_id` is `name` and that session is live, and otherwise a plain copy.
        `session_revision` lets `load` notice a later clear. A `worktree` that is only a name is recorded,
        and fences nothing. `options` is the contract's record of the four arguments before it.
        """
        worktree_name = worktree if isinstance(worktree, str) else ""
        instance = NO_WORKTREE if worktree is None or isinstance(worktree, str) else worktree
        revision = session_revision.session if isinstance(session_revision, Revision) else session_revision
        given = SessionSaveOptions(spelled(dir), worktree_name, instance, session_id, revision)
        if options is not None:
            if given != SessionSaveOptions():
                raise ValidationError("options", "replaces dir, worktree, session_id and session_revision")
            given = check_record("options", options, SessionSaveOptions)
        info = SessionCatalogInfo(
            name=name,
            model=model,
            provider=provider,
            turn_count=turn_count,
            token_count=token_count,
            message_count=message_count,
        )
        save = partial(snapshots.save, self._shelf, self._loaded, messages, info, given)
        return self._shelf.services.blocklist.enforce(save)

    def load(
        self, name: str, *, worktree: WorktreeInstance | None = None
    ) -> tuple[bytes, SessionCatalogInfo]:
        """The plain copy of that name, or else the live session's active context, or else its projection.

        A session with neither, or that moved on since its projection's `session_revision`, gives no bytes.
        Raises `SessionNotFound` or `SessionTombstoned`.
        """
        return snapshots.load(self._shelf.within(worktree), self._loaded, name)

    def list(self, *, worktree: WorktreeInstance | None = None) -> builtins.list[SessionCatalogInfo]:
        """Snapshots, other sessions that have events, and routes to worktrees with neither; newest first.

        With `worktree`, only that instance's snapshots and sessions.
        """
        return self._shelf.within(worktree).read(snapshots.list_entries)

    def delete(
        self, name: str, *, worktree: WorktreeInstance | None = None, dry_run: bool = False
    ) -> Receipt:
        """Erase a snapshot and its admission. If the name is only a live session's, delete that session.

        Under a legal hold a snapshot leaves the catalog but is retained, and a session is `LegalHold`.
        """
        return self._forgetting(deletion.delete(self._shelf.within(worktree), name, dry_run))

    def prune(
        self, names: Iterable[str], *, worktree: WorktreeInstance | None = None, dry_run: bool = False
    ) -> Receipt:
        """Erase these snapshots and their admissions together. Names with no snapshot are ignored."""
        return self._forgetting(deletion.prune(self._shelf.within(worktree), names, dry_run))

    def _forgetting(self, receipt: Receipt) -> Receipt:
        """A caller who deletes a snapshot knows of it, and may use its name again."""
        names = (
            set()
            if receipt.dry_run
            else {item.name or item.session_id for item in receipt.erased + receipt.held}
        )
        for key in [key for key in list(self._loaded) if key[0] in names]:
            self._loaded.pop(key, None)
        return receipt


class Worktrees:
    """The workspace's managed worktrees, which all its subjects share.

    An instance goes from creating to active, deleting and deleted. Each step but `abandon` may be repeated;
    one out of order is `WorktreeDeleted`. The store only keeps the record, and never touches the path.
    """

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._index = shelf.services.index
        self._address = workspace_address(self._index, shelf.workspace)

    def begin(self, instance: WorktreeInstance, path: Directory) -> None:
        """Reserve the worktree's name for this instance, before creating it at `path`."""
        canonical = _check_canonical(path)

        def begin(txn: Transaction, scope: Scope) -> None:
            if scope.get(INSTANCES, instance_name(instance)):
                _require_path(require_state(scope, instance, State.CREATING), canonical)
            elif other := live_instance(scope, instance.worktree):
                raise WorktreeDeleted(
                    instance.worktree, instance.id, f"instance {other!r} still has the name"
                )
            else:
                row = Instance(instance.worktree, instance.id, canonical, State.CREATING)
                put_instance(txn.ensure(self._address), row)

        self._change(instance, begin)

    def register(self, instance: WorktreeInstance, path: Directory) -> None:
        """Make an instance that was begun at `path` active, and give this subject a route to it."""
        canonical, now = _check_canonical(path), self._shelf.services.clock()

        def register(txn: Transaction, scope: Scope) -> None:
            row = require_state(scope, instance, State.CREATING, State.ACTIVE)
            _require_path(row, canonical)
            row.state = State.ACTIVE
            put_instance(scope, row)
            save_route(self._shelf.within(instance).open(txn, now), instance.worktree, canonical)

        self._change(instance, register)

    def abandon(self, instance: WorktreeInstance) -> None:
        """Forget an instance that was begun and never registered."""
        self._change(
            instance, lambda _, scope: remove_instance(scope, require_state(scope, instance, State.CREATING))
        )

    def begin_deletion(self, instance: WorktreeInstance) -> None:
        """Fence the instance: once this returns, every call on its sessions and snapshots is refused."""

        def fence(txn: Transaction, scope: Scope) -> None:
            row = require_state(scope, instance, State.ACTIVE, State.DELETING)
            row.state = State.DELETING
            put_instance(scope, row)

        self._change(instance, fence)

    def finish_deletion(self, instance: WorktreeInstance, *, dry_run: bool = False) -> Receipt:
        """Erase every subject's snapshots, admissions and routes in the instance, and delete its sessions.

        A session under a legal hold stays, fenced, until this is repeated after the hold. A dry run also
        takes an instance that is still active.
        """
        return finish_deletion(
            self._shelf.services, self._shelf.workspace, _check_instance(instance), dry_run
        )

    def list(self) -> builtins.list[WorktreeInstanceInfo]:
        """The instances that are not deleted, by name. After a crash, it shows what was left half done."""
        rows = self._index.read(lambda txn: [row for _, row in txn.view(self._address).rows(INSTANCES)])
        live = sorted((row for row in rows if row.state is not State.DELETED), key=lambda row: row.worktree)
        return [row.info for row in live]

    def get(self, instance: WorktreeInstance) -> WorktreeInstanceInfo | None:
        """The instance's record, or None if it was never begun or was abandoned."""
        name = instance_name(_check_instance(instance))
        row = self._index.read(lambda txn: txn.view(self._address).get(INSTANCES, name))
        return row.info if row else None

    def _change(self, instance: WorktreeInstance, work: Callable[[Transaction, Scope], None]) -> None:
        """Run `work` under the whole store's lock, because sessions read an instance's state without one."""
        _check_instance(instance)
        self._index.write(lambda txn: work(txn, txn.view(self._address)), None)


def _check_instance(instance: WorktreeInstance) -> WorktreeInstance:
    if check_record("instance", instance, WorktreeInstance).is_zero:
        raise ValidationError("instance", "must name a worktree and an id")
    return instance


def _check_canonical(value: Directory) -> str:
    path = check_path("path", value)
    if not PurePath(path).is_absolute() or os.path.normpath(path) != path or path.startswith("//"):
        raise ValidationError("path", "must be absolute, with no . or .. and no doubled or final separator")
    return path


def _require_path(row: Instance, path: str) -> None:
    if row.path != path:
        raise WorktreeDeleted(row.worktree, row.id, "it was begun at another path")
