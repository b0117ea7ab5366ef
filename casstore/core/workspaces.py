"""The scopes beside a workspace's sessions: its managed worktrees, and its subjects' catalogs."""

from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt, WorktreeDeleted
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import WorktreeInstance, WorktreeInstanceState

from .tables import CATALOG_OWNER, INSTANCES, LIVE_INSTANCES, CatalogOwner, Head, Instance


def workspace_address(index: Index, workspace: str) -> Address:
    return index.address(Kind.WORKSPACE, workspace)


def instance_name(instance: WorktreeInstance) -> bytes:
    return name_of(instance.worktree, instance.id)


def live_instance(scope: Scope, worktree: str) -> str | None:
    return scope.get(LIVE_INSTANCES, worktree.encode())


def active_instances(index: Index, txn: Transaction, workspace: str) -> set[WorktreeInstance]:
    rows = txn.view(workspace_address(index, workspace)).rows(INSTANCES)
    return {row.info.instance for _, row in rows if row.state is WorktreeInstanceState.ACTIVE}


def put_instance(scope: Scope, row: Instance) -> None:
    scope.put(INSTANCES, instance_name(row.info.instance), row)
    if row.state is not WorktreeInstanceState.DELETED:
        scope.put(LIVE_INSTANCES, row.worktree.encode(), row.id)
    elif live_instance(scope, row.worktree) == row.id:
        scope.delete(LIVE_INSTANCES, row.worktree.encode())


def remove_instance(scope: Scope, row: Instance) -> None:
    scope.delete(INSTANCES, instance_name(row.info.instance))
    scope.delete(LIVE_INSTANCES, row.worktree.encode())


def require_state(scope: Scope, instance: WorktreeInstance, *states: WorktreeInstanceState) -> Instance:
    """The instance's row, if it is in one of `states`. The error names the first as the one wanted."""
    row = scope.get(INSTANCES, instance_name(instance))
    if row is None or row.state not in states:
        reason = f"it is {row.state}, not {states[0]}" if row else "this workspace has no such instance"
        raise WorktreeDeleted(instance.worktree, instance.id, reason)
    return row


def require_active(index: Index, txn: Transaction, workspace: str, instance: WorktreeInstance) -> None:
    require_state(txn.view(workspace_address(index, workspace)), instance, WorktreeInstanceState.ACTIVE)


def require_bound_to(head: Head, instance: WorktreeInstance) -> None:
    if instance != head.worktree_instance:
        named = head.worktree_instance if instance.is_zero else instance
        raise WorktreeDeleted(named.worktree, named.id, "the call and the session name different instances")


def catalog_address(index: Index, workspace: str, subject: str) -> Address:
    return index.address(Kind.CATALOG, workspace, subject)


def ensure_catalog(index: Index, txn: Transaction, workspace: str, subject: str) -> Scope:
    address = catalog_address(index, workspace, subject)
    scope = txn.open(address)
    if scope is None:
        scope = txn.ensure(address, index.group(subject))
        scope.put(CATALOG_OWNER, (), CatalogOwner(workspace, subject))
    return scope


def catalog_owner(scope: Scope) -> CatalogOwner:
    owner = scope.get(CATALOG_OWNER, ())
    if owner is None:
        raise StoreCorrupt("a catalog has lost its owner")
    return owner
