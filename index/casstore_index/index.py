"""The index: transactions over sealed scopes, on any engine."""

import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from . import chores
from .directory import Address, Chore
from .engine import Engine, EngineSnapshot, Update
from .errors import StoreCorrupt, StoreFull, StoreUnavailable
from .keyring import KeyGone, Keyring
from .keys import Sealer, derive
from .migrations import STEPS
from .plans import Plan, Planner
from .shredder import Shredder
from .tables import name_of
from .transaction import Embargoed, Transaction

T = TypeVar("T")
W = TypeVar("W", bound=Transaction)

Work = Callable[[Transaction], T]

_KEY_MISSING = "the keyring lacks a scope's key, so it is damaged or not of the same age as the data"

EMBARGO_WAIT_SECONDS = 300.0
_EMBARGO_POLL_SECONDS = 0.005


def directory_sealer(root: bytes) -> Sealer:
    return Sealer(derive(root, "directory"))


class Index:
    """Runs transactions. Every `work` function is bound by the rules in `Engine`: it may be run again."""

    def __init__(self, engine: Engine, keyring: Keyring, *, catch_up: bool = True) -> None:
        """Without `catch_up`, opening changes nothing: an upgrade and unfinished erasures stay owed."""
        self.keyring = keyring
        self.location = engine.location
        self._engine: Engine | None = engine
        self._is_lit = engine.is_lit
        self._secrets: dict[str, bytes] = {}
        self._sealer = directory_sealer(keyring.root)
        self._migrations = [each for each in sorted(STEPS.items()) if each[0] >= keyring.opened_format]
        self.epoch = 2**60 + int.from_bytes(self.secret("epoch")[:7])
        """What is added to a time, in milliseconds, before it goes into a key."""
        try:
            self.was_behind = self.read(self._check_directory)
            if catch_up:
                self._catch_up()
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
        if purpose not in self._secrets:
            self._secrets[purpose] = derive(self.keyring.root, purpose)
        return self._secrets[purpose]

    def is_behind(self, txn: Transaction) -> bool:
        """Whether the upgrade from an earlier format has yet to reach some scopes."""
        return bool(self._migrations) or txn.directory.is_behind()

    def address(self, kind: bytes, *name: str | bytes) -> Address:
        return Address(kind + self._sealer.hash(name_of(kind, *name)))

    def group(self, subject: str) -> bytes:
        """What the directory lists a subject's scopes under."""
        return self._sealer.hash(name_of(subject))

    def read(self, work: Work[T]) -> T:
        return self._with_keys(self.engine.read, partial(self._run_read, work))

    def wait_for(self, probe: Work[T | None], address: Address, timeout: float | None) -> T | None:
        """Run `probe` now and whenever the scope may have changed. None means that time ran out."""

        def wait(run: Callable[[EngineSnapshot], T | None]) -> T | None:
            return self.engine.wait_for(run, address, timeout)

        return self._with_keys(wait, partial(self._run_read, probe))

    def write(
        self, work: Work[T], locks: Sequence[Address] | None, *, alone: bool = False, urgent: bool = False
    ) -> T:
        """All of `work`'s changes are durable when this returns, and none are made if `work` raises.

        `locks` names the scopes that it expects to open; None locks the whole store.
        """
        while True:
            try:
                return self.try_write(work, locks, alone=alone, urgent=urgent)
            except Embargoed as embargoed:
                self.wait_out(embargoed)

    def try_write(
        self, work: Work[T], locks: Sequence[Address] | None, *, alone: bool = False, urgent: bool = False
    ) -> T:
        """As `write`, but it raises `Embargoed` rather than wait for an erasure of one of its scopes."""
        if self._migrations:
            self._migrate()
        return self.engine.write(
            partial(self._run_write, Transaction, work), locks, alone=alone, urgent=urgent
        )

    def wait_out(self, embargoed: Embargoed) -> None:
        deadline = time.monotonic() + EMBARGO_WAIT_SECONDS
        while self.engine.is_lit(embargoed.beacon_id):
            if time.monotonic() > deadline:
                reason = f"waited {EMBARGO_WAIT_SECONDS:g} s for an erasure in the same session to commit"
                raise StoreUnavailable(self.location, reason)
            time.sleep(_EMBARGO_POLL_SECONDS)

    def erase(self, plan: Plan[T], locks: Sequence[Address] | None) -> T:
        """A write that may re-key and drop scopes. When it returns, their old keys no longer exist."""
        planner = Planner(self, plan, locks)
        result = planner.run()
        self._finish(lambda chore: chore.number in planner.scopes)
        return result

    def finish_erasures(self) -> None:
        """Finish the erasures that were cut short, except chores that a live process is working on."""
        self._finish(lambda chore: not (chore.beacon_id and self.engine.is_lit(chore.beacon_id)))

    def finish_erasures_in(self, addresses: Container[bytes]) -> None:
        """Leave these scopes, and all that were dropped, without an old key, whoever began the erasure."""
        self._finish(lambda chore: chore.moving in addresses)

    def planning(self, snapshot: EngineSnapshot, beacon_id: bytes) -> Transaction:
        """A transaction for a plan. Its changes stay in its buffer, and only others' embargoes bind it."""

        def is_binding(embargo: bytes) -> bool:
            return embargo != beacon_id and self.engine.is_lit(embargo)

        return Transaction(snapshot, self.keyring, self._sealer, False, is_binding)

    def shred(self, work: Callable[[Shredder], T], locks: Sequence[Address] | None, allowance: int) -> T:
        """One transaction of an erasure. It raises `Embargoed` as `try_write` does."""

        def run(txn: Shredder) -> T:
            txn.begin(allowance)
            return work(txn)

        self._migrate()
        return self.engine.write(partial(self._run_write, Shredder, run), locks, alone=True, urgent=True)

    def pay_wipes(self) -> None:
        """Wipe every old key. The first commit makes each wipe due, and the second carries it out."""
        for _ in range(2):
            self.shred(Shredder.pay_wipes, None, 0)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def _check_directory(self, txn: Transaction) -> bool:
        """Whether the store is behind. Damage short of another store's keyring is left for `verify`."""
        with suppress(StoreCorrupt):
            txn.directory.next_number()
            return self.is_behind(txn)
        if txn.directory.is_foreign():
            raise StoreCorrupt("the keyring opens no row of the directory, so it may be another store's")
        return bool(self._migrations)

    def _catch_up(self) -> None:
        """Neither a full disk nor damage may keep a store from being read. The work then stays owed."""
        with suppress(StoreFull):
            self._migrate()
            with suppress(StoreCorrupt):
                self.finish_erasures()

    def _finish(self, is_ours: Callable[[Chore], bool]) -> None:
        """Wipe old keys, and then do the chores, which may take long and leave more keys to wipe."""
        wipes, waiting = self.read(lambda txn: (txn.directory.wipes(), txn.directory.chores()))
        try:
            if wipes:
                self.pay_wipes()
            if numbers := [chore.number for chore in waiting if is_ours(chore)]:
                try:
                    chores.finish(self, numbers)
                finally:
                    self.pay_wipes()
        except StoreFull as error:
            raise StoreFull(error.path, partly_erased=True) from error

    def _migrate(self) -> None:
        def if_due(format: int, work: Work[None], txn: Transaction) -> None:
            if self.keyring.format(txn.buffer.slots) == format:  # Another process may have been first.
                work(txn)

        def raise_number(format: int, txn: Transaction) -> None:
            self.keyring.set_format(txn.buffer.slots, format + 1)

        for format, step in self._migrations:
            for work in step, partial(raise_number, format):
                run = partial(self._run_write, Transaction, partial(if_due, format, work))
                self.engine.write(run, None, alone=True, urgent=True)
        self._migrations = []

    def _run_read(self, work: Work[T], snapshot: EngineSnapshot) -> T:
        return work(Transaction(snapshot, self.keyring, self._sealer, False))

    def _run_write(self, kind: type[W], work: Callable[[W], T], update: Update) -> T:
        txn = kind(update, self.keyring, self._sealer, True, self._is_lit)
        try:
            result = work(txn)
        except KeyGone:
            raise StoreCorrupt(_KEY_MISSING) from None
        txn.buffer.flush()
        return result

    def _with_keys(
        self, begin: Callable[[Callable[[EngineSnapshot], T]], T], work: Callable[[EngineSnapshot], T]
    ) -> T:
        """Run a read, and retry if an erasure wiped a key just after the snapshot named it."""
        gone = None
        while True:
            try:
                return begin(work)
            except KeyGone as error:
                if error.key_id == gone:
                    raise StoreCorrupt(_KEY_MISSING) from None
                gone = error.key_id
