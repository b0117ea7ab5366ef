"""The index: transactions over sealed scopes, on any engine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from .directory import Address
from .engine import Engine, Snapshot, Update
from .errors import StoreCorrupt, StoreFull, StoreUnavailable
from .keyring import KeyGone, Keyring
from .keys import Sealer, derive
from .migrations import STEPS
from .tables import name_of
from .transaction import Transaction

T = TypeVar("T")

Work = Callable[[Transaction], T]

_KEY_MISSING = "the keyring lacks a scope's key, so it is damaged or not of the same age as the data"


def directory_sealer(root: bytes) -> Sealer:
    return Sealer(derive(root, "directory"))


def _require_own_keyring(txn: Transaction) -> None:
    """Another store's keyring opens no row of the directory. One damaged row must not lock everyone out."""
    try:
        txn.directory.next_number()
    except StoreCorrupt:
        if not txn.directory.get_intact(txn.directory.addresses()):
            raise


class Index:
    """Every `work` function is bound by the rules in `Engine`: above all, it may be run again."""

    def __init__(self, engine: Engine, keyring: Keyring) -> None:
        self.keyring = keyring
        self.location = engine.location
        self._engine: Engine | None = engine
        self._sealer = directory_sealer(keyring.root)
        try:
            self.read(_require_own_keyring)
            for format, step in sorted(STEPS.items()):
                if format >= keyring.opened_format:
                    self._migrate(format, step)
            # Neither a full disk nor damage may keep a store from being read. The wipes stay owed.
            with suppress(StoreCorrupt, StoreFull):
                self.pay_wipes()
        except BaseException:
            self.close()
            raise

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise StoreUnavailable(self.location, "the store is closed")
        return self._engine

    def secret(self, purpose: str) -> bytes:
        """A key that stays the same for the life of the store and its copies."""
        return derive(self.keyring.root, purpose)

    def address(self, kind: bytes, *name: str | bytes) -> Address:
        return Address(kind + self._sealer.hash(name_of(kind, *name)))

    def group(self, subject: str) -> bytes:
        """What the directory lists a subject's scopes under."""
        return self._sealer.hash(name_of(subject))

    def read(self, work: Work[T]) -> T:
        return self._on_a_snapshot_with_keys(self.engine.read, work)

    def wait_for(self, probe: Work[T | None], address: Address, timeout: float | None) -> T | None:
        """Run `probe` now and whenever the scope may have changed. None means that time ran out."""

        def wait(run: Callable[[Snapshot], T | None]) -> T | None:
            return self.engine.wait_for(run, address, timeout)

        return self._on_a_snapshot_with_keys(wait, probe)

    def write(
        self, work: Work[T], locks: Sequence[Address] | None, *, alone: bool = False, urgent: bool = False
    ) -> T:
        """All of `work`'s changes are durable when this returns, and none are made if `work` raises.

        `locks` names the scopes that it expects to open; None locks the whole store.
        """

        def run(update: Update) -> T:
            txn = Transaction(update, self.keyring, self._sealer, is_write=True)
            try:
                result = work(txn)
            except KeyGone:
                raise StoreCorrupt(_KEY_MISSING) from None
            txn.buffer.flush()
            return result

        return self.engine.write(run, locks, alone=alone, urgent=urgent)

    def erase(self, work: Work[T], locks: Sequence[Address] | None) -> T:
        """A write that may re-key and drop scopes. When it returns, their old keys no longer exist."""
        result = self.write(work, locks, alone=True, urgent=True)
        self.pay_wipes()
        return result

    def pay_wipes(self) -> None:
        if self.read(lambda txn: txn.directory.wipes()):
            for _ in range(2):
                self.write(Transaction.pay_wipes, None, alone=True, urgent=True)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def _migrate(self, format: int, step: Work[None]) -> None:
        def if_due(work: Work[None], txn: Transaction) -> None:
            if self.keyring.format(txn.buffer.slots) == format:  # Another process may have been first.
                work(txn)

        for work in step, lambda txn: self.keyring.set_format(txn.buffer.slots, format + 1):
            self.write(partial(if_due, work), None, alone=True)

    def _on_a_snapshot_with_keys(self, begin: Callable[[Callable[[Snapshot], T]], T], work: Work[T]) -> T:
        """An erasure may wipe a key just after a snapshot names it. A newer snapshot then names another."""
        gone = None
        while True:
            try:
                return begin(lambda snapshot: work(Transaction(snapshot, self.keyring, self._sealer, False)))
            except KeyGone as error:
                if error.key_id == gone:
                    raise StoreCorrupt(_KEY_MISSING) from None
                gone = error.key_id
