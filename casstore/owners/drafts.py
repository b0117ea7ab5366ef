"""Building a session out of sight, over many transactions, so that it appears whole or not at all."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from casstore_index.directory import Address
from casstore_index.errors import CasstoreError, CheckpointConflict, SessionTombstoned
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction

from .owner import Owner, open_session
from .services import Kind


class DraftSession:
    """Write through `owner`, then `publish`. Leaving erases a draft that is still one; so does a sweep."""

    def __init__(self, final: Owner) -> None:
        self._final = final
        self._index = final.index
        self._index.read(self._require_vacant)
        self._beacon = self._index.engine.light_beacon()
        self.owner = Owner(final.services, final.principal, final.worktree)
        self.owner.address = Address(Kind.DRAFT + self._beacon.id)
        # If its subject is erased meanwhile, later writes must fail rather than start it again.
        try:
            self.owner.incarnation = self.owner.write(lambda session: session.head.incarnation)
        except BaseException:
            self._beacon.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._beacon.close()
        address = self.owner.address
        with suppress(CasstoreError):
            if self._index.read(lambda txn: txn.directory.get(address)):
                self._index.erase(lambda _: partial(Shredder.drop, address=address), [address])

    def publish(self, last_step: Callable[[Transaction], object]) -> None:
        def rename(txn: Transaction) -> None:
            self._require_vacant(txn)
            last_step(txn)
            txn.rename(self.owner.open(txn).scope, self._final.address)

        self._index.write(rename, [self.owner.address, self._final.address])

    def _require_vacant(self, txn: Transaction) -> None:
        if session := open_session(self._index, txn, self._final.address):
            if session.head.ended is not None:
                raise SessionTombstoned(session.head.session)
            raise CheckpointConflict(session.head.session, "is already a session; choose a new id")
