"""Any scope, with whom it is about and the holds on it, for work that goes through the whole store."""

from typing import Literal, NamedTuple

from casstore_index.directory import Address, Kind
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Principal

from .custody import Custody
from .owner import OpenSession, open_session
from .tables import subject_target
from .workspaces import catalog_owner


class OpenScope(NamedTuple):
    scope: Scope
    owner: Principal
    holds: list[str]
    session: OpenSession | None = None
    """Set for a session, a tombstone and an archive."""

    @property
    def kind(self) -> Literal["session", "archive", "catalog"]:
        """What a receipt or an export calls a subject's scope. Neither asks this of a tombstone."""
        if self.session is None:
            return "catalog"
        return "session" if self.session.head.ended is None else "archive"


def open_any(index: Index, txn: Transaction, address: Address, now: float) -> OpenScope | None:
    scope, kind = txn.open(address), address[:1]
    if scope is None:
        return None
    if kind in (Kind.SESSION, Kind.ARCHIVE) and (session := open_session(index, txn, address, now)):
        return OpenScope(scope, session.head.principal, session.custody.holds, session)
    if kind != Kind.CATALOG:
        return OpenScope(scope, Principal(), [])
    owner = catalog_owner(scope)
    holds = Custody(index, txn, scope, now, subject_target(owner.subject)).holds
    return OpenScope(scope, Principal(owner.workspace, "", owner.subject), holds)
