"""How writes honour legal holds: what a host deletes under a hold is retained instead."""

from collections.abc import Mapping
from typing import Any

from casstore_index.blob import Blob
from casstore_index.directory import Address, Kind
from casstore_index.index import Index
from casstore_index.lazy import lazy
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction

from .tables import HELD, RETAINED, SUBJECT_ERASURES, Retained, SubjectErasure


def governance(index: Index) -> Address:
    return index.address(Kind.GOVERNANCE)


def abandoned_erasures(index: Index) -> list[SubjectErasure]:
    """Those that were cut short, by a crash for example."""
    rows = index.read(lambda txn: list(txn.view(governance(index)).rows(SUBJECT_ERASURES)))
    return [row for _, row in rows if not index.engine.is_lit(row.beacon_id)]


class Custody:
    """The holds that cover one scope. `targets` name its subject and, if it is a session, that session."""

    def __init__(self, index: Index, txn: Transaction, scope: Scope, now: float, *targets: bytes) -> None:
        self._index = index
        self._txn = txn
        self._scope = scope
        self._now = now
        self._targets = targets

    @lazy
    def holds(self) -> list[str]:
        found = self._txn.view(governance(self._index)).get_many(HELD, self._targets)
        return [hold for holds in found for hold in holds or ()]

    def retire(self, kind: str, about: Mapping[str, Any], content: Blob | None) -> None:
        """Call this for whatever is deleted or overwritten. A sweep erases it once no hold covers it."""
        self._scope.mark()
        if self.holds:
            self._last += 1
            self._scope.put(RETAINED, (self._last,), Retained(kind, dict(about), self._now, content))

    @lazy
    def _last(self) -> int:
        rows = self._scope.between(RETAINED, (0,), (2**63,), reverse=True)
        return next((position[0] for position, _ in rows), 0)
