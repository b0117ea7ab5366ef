"""One erasure, as a series of transactions whose results add up to one receipt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from msgspec import UNSET, UnsetType

from casstore_index.audit import AuditEntry, Detail
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt, StoreFull
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Revision

from ..blobs.collect import purge
from ..core import audit
from ..core.services import Services, to_datetime
from ..core.tables import Target
from .receipts import Item, Receipt, signed

T = TypeVar("T")
E = TypeVar("E")

DAMAGED = "damaged: "


class Outcome:
    """What a receipt will say."""

    def __init__(self) -> None:
        self.erased: list[Item] = []
        self.held: list[Item] = []
        self.retained: list[Item] = []
        self.waiting: list[Target] = []
        """What the held items are, for the queue."""
        self.last_entry: AuditEntry | None = None

    @property
    def counts(self) -> dict[str, int]:
        """For an audit record."""
        return {"erased": len(self.erased), "held": len(self.held), "retained": len(self.retained)}

    def add(self, other: "Outcome") -> None:
        self.erased += other.erased
        self.held += other.held
        self.retained += other.retained
        self.waiting += other.waiting
        self.last_entry = other.last_entry or self.last_entry


class Step(Outcome):
    """One commit of an erasure.

    The work given to a step is a plan, which may run on a snapshot with its changes held back. A plan may
    therefore only read and change rows of existing scopes, and must defer everything else with `then`. A dry
    run is a plan that is never committed.
    """

    def __init__(self, erasure: "Erasure", txn: Transaction, dry_run: bool) -> None:
        super().__init__()
        self.services = erasure.services
        self.now = erasure.now
        self.dry_run = dry_run
        self.txn = txn
        self._erasure = erasure
        self.vacated: set[Address] = set()
        """The addresses whose scopes the commit drops or moves aside."""
        self._actions: list[Callable[[Shredder], object]] = []

    def then(self, action: Callable[[Shredder], object]) -> None:
        """Run `action` in the commit, in order. It must open its scopes anew, and may be run again."""
        self._actions.append(action)

    def purge(self, scope: Scope) -> None:
        """Make what has been deleted from the scope unrecoverable."""
        if not self.dry_run:
            self.then(purge(self.services.index.engine, self.txn, scope))

    def drop(self, address: Address) -> None:
        self.vacated.add(address)
        self.then(lambda txn: txn.drop(address))

    def record(
        self, action: str, about: Principal, detail: Detail | None = None, *, revision: int = 0, size: int = 0
    ) -> None:
        def append(txn: Shredder) -> None:
            self.last_entry = audit.record(
                self.services, txn, self.now, action, about, detail, revision=revision, size=size
            )

        if self._erasure.is_audited:
            self.then(append)

    def commit(self, txn: Shredder) -> None:
        for action in self._actions:
            action(txn)

    def receipt(self) -> Receipt:
        """The receipt of this step alone, for an erasure that stores its receipt in the same commit."""
        return _receipt(self._erasure, self, self.last_entry)


class Erasure(Outcome):
    """Runs an erasure's steps, and adds their outcomes up to one receipt.

    `is_audited` is false for a replay after a restore, whose records are already in the log.
    """

    def __init__(
        self, services: Services, action: str, dry_run: bool = False, *, is_audited: bool = True
    ) -> None:
        super().__init__()
        self.services = services
        self.action = action
        self.dry_run = dry_run
        self.is_audited = is_audited
        self.now = services.clock()
        self.blocked: tuple[bool, ...] | UnsetType = UNSET

    def step(self, work: Callable[[Step], T], locks: Sequence[Address] | None) -> T:
        with self.reporting_partial():
            return self.try_step(work, locks)

    def try_step(self, work: Callable[[Step], T], locks: Sequence[Address] | None) -> T:
        """As `step`, but a `StoreFull` says only whether this step itself was committed."""

        def plan(txn: Transaction) -> Callable[[Shredder], tuple[Step, T]]:
            step, result = self._run(work, False, txn)

            def commit(txn: Shredder) -> tuple[Step, T]:
                step.commit(txn)
                return step, result

            return commit

        index = self.services.index
        step, result = (
            index.read(partial(self._run, work, True)) if self.dry_run else index.erase(plan, locks)
        )
        self.add(step)
        return result

    def in_steps(
        self, addresses: Sequence[Address], size: int, work: Callable[[Sequence[Address], Step], T]
    ) -> list[T]:
        """Go through many scopes, `size` to a step, or fewer if the disk has no room for that many."""
        return self.in_shrinking_batches(
            addresses, size, lambda batch: self.try_step(partial(work, batch), batch)
        )

    def in_shrinking_batches(
        self, items: Sequence[E], size: int, attempt: Callable[[Sequence[E]], T]
    ) -> list[T]:
        """Attempt at most `size` items at a time. A batch for which the disk has no room is halved."""
        results, start = [], 0
        with self.reporting_partial():
            while batch := items[start : start + size]:
                try:
                    results.append(attempt(batch))
                    start += size
                except StoreFull as error:
                    if len(batch) == 1 or error.partly_erased:
                        raise
                    size = len(batch) // 2
        return results

    @contextmanager
    def reporting_partial(self) -> Iterator[None]:
        """If room runs out, have the error say whether earlier steps were committed."""
        try:
            yield
        except StoreFull as error:
            if self.erased and not error.partly_erased:
                raise StoreFull(error.path, partly_erased=True) from error
            raise

    def would_erase(self, work: Callable[[Step], object]) -> bool:
        """Whether `work` would erase anything. If not, what it reports as kept goes into the receipt."""
        step, _ = self.services.index.read(partial(self._run, work, True))
        if not step.erased:
            self.add(step)
        return bool(step.erased)

    def finish_others(self, addresses: Iterable[Address]) -> None:
        """Call this for the scopes that were passed over as clean, before the receipt is made.

        One may look clean only because of another erasure, which has yet to destroy the old key, and may die.
        """
        if not self.dry_run:
            with self.reporting_partial():
                self.services.index.finish_erasures_in(set(addresses))

    @contextmanager
    def passing_damage(self, kind: str) -> Iterator[None]:
        """Report damage in the receipt instead of raising it, so that everything else is still erased."""
        try:
            yield
        except StoreCorrupt as error:
            self.retained.append(Item(kind=kind, reason=damaged_reason(error)))

    def receipt(self, entry: AuditEntry | None = None) -> Receipt:
        """`entry` is the last audit record, if that is of a step which is still being committed."""
        return _receipt(self, self, entry or self.last_entry)

    def _run(self, work: Callable[[Step], T], dry_run: bool, txn: Transaction) -> tuple[Step, T]:
        step = Step(self, txn, dry_run)
        return step, work(step)


def _receipt(erasure: Erasure, outcome: Outcome, last_entry: AuditEntry | None) -> Receipt:
    entry = last_entry or AuditEntry()
    receipt = Receipt(
        action=erasure.action,
        time=to_datetime(erasure.now),
        dry_run=erasure.dry_run,
        complete=not outcome.held and not outcome.retained,
        erased=tuple(outcome.erased),
        held=tuple(outcome.held),
        retained=tuple(outcome.retained),
        blocked=erasure.blocked,
        audit_id=entry.id,
        audit_hash=entry.hash,
    )
    return receipt if erasure.dry_run else signed(erasure.services.index, receipt)


def locks_to_rekey(address: Address) -> list[Address] | None:
    return None if address[:1] in Kind.READ_UNLOCKED else [address]


def item_about(
    kind: str,
    owner: Principal,
    *,
    name: str = "",
    payloads: int = 0,
    serials: tuple[int, ...] = (),
    size: int = 0,
    places: dict[str, int] | None = None,
    revision: Revision | None = None,
    reason: str = "",
) -> Item:
    return Item(
        kind=kind,
        workspace_id=owner.workspace_id,
        session_id=owner.session_id,
        subject_id=owner.subject_id,
        name=name,
        payloads=payloads,
        serials=serials,
        size=size,
        places=places or {},
        revision=revision,
        reason=reason,
    )


def held_reason(holds: Sequence[str]) -> str:
    return f"legal hold {', '.join(holds)}"


def damaged_reason(error: StoreCorrupt) -> str:
    return DAMAGED + error.reason
