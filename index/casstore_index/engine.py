"""What the index needs from a database: ordered keys, transactions, and slots that can be overwritten.

An engine sees only ciphertext. Every call that takes many keys is meant to be one round trip.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Protocol, TypeVar

E = TypeVar("E")
T = TypeVar("T")

SLOT_BYTES = 128
PAST_ALL_KEYS = b"\xff"

_ROWS_PER_BATCH = 2048


class Tier(Enum):
    """How far into a full disk's reserve a write may go. Each leaves room for those after it."""

    ORDINARY = auto()
    REWRITE = auto()
    """Erases part of a scope, which may take more room than it frees."""
    RECORD = auto()
    """Adds a little that cannot wait, such as a hold or an audit record."""
    RELIEF = auto()
    """Frees room, or is a step towards that."""


class Slots(Protocol):
    """The keyring's storage: numbered values of `SLOT_BYTES`, whose old contents a write destroys."""

    @property
    def is_transactional(self) -> bool:
        """Whether they are read from the snapshot and written by the commit, as rows are."""

    def read(self, number: int) -> bytes:
        """The slot, or fewer bytes if it was never written."""

    def read_many(self, numbers: Sequence[int]) -> list[bytes]: ...

    def write(self, values: Mapping[int, bytes]) -> None:
        """Overwrite these slots, durably by the time the transaction commits. Only within `Engine.write`."""

    def read_all(self) -> list[bytes]: ...

    def replace_all(self, values: Sequence[bytes]) -> None:
        """Overwrite every slot, atomically. Only within an `Engine.write` that locks everything."""


class EngineSnapshot(Protocol):
    """One consistent state. It is valid only during the call that supplied it."""

    @property
    def slots(self) -> Slots: ...

    def get(self, key: bytes, /) -> bytes | None: ...

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that exist."""

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        """The first `limit` items with `start <= key < stop`, or the last ones, descending."""

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        """The items on either side of the key's place, or none if the engine detects damaged keys itself."""


class Update(EngineSnapshot, Protocol):
    """A write transaction. It sees its own changes."""

    def lock(self, name: bytes) -> None:
        """Hold one more lock until the end, before reading what it guards."""

    def set_tier(self, tier: Tier) -> None:
        """For an urgent write, whose tier is otherwise `RECORD`."""

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Put values, and delete the keys that map to None."""

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        """Delete the first `limit` keys with `start <= key < stop`, and say how many there were.

        An engine whose writers do not wait for each other may delete them all, and answer 0.
        """


class Beacon(Protocol):
    """A sign that some long work is still alive. It goes out when closed, dropped, or its process dies."""

    @property
    def id(self) -> bytes: ...

    def close(self) -> None: ...


class Engine(Protocol):
    """Thread-safe and fork-safe. It raises only casstore's errors.

    A `work` function may be run more than once, and on another thread. Only its last run counts, and an
    earlier one may be shown rows that are stale or missing. It must therefore change nothing outside its
    transaction, start no other transaction, and call no user code.
    """

    @property
    def location(self) -> str:
        """Where the store is, fit for a message."""

    @property
    def is_embedded(self) -> bool:
        """Whether the engine runs in this process, with reads that never wait and one writer at a time."""

    def read(self, work: Callable[[EngineSnapshot], T]) -> T: ...

    def write(
        self,
        work: Callable[[Update], T],
        locks: Sequence[bytes] | None,
        *,
        alone: bool = False,
        urgent: bool = False,
    ) -> T:
        """Run `work` holding `locks`, or every lock if None, and return once its changes are durable.

        Unless `alone`, the commit may be shared with other writers. Then `work` must change nothing until
        its last step, since its failure undoes nothing. An `urgent` write may use the room that is kept in
        reserve, so that it works on a full disk.
        """

    def together(self, work: Callable[[E], T], items: Sequence[E]) -> list[T]:
        """Within a read, do `work` for each item. Jobs may take turns at any read, to share trips."""

    def freeze(self, work: Callable[[EngineSnapshot, list[bytes]], T]) -> T:
        """Run `work` on a snapshot and the slots of that same moment, without holding writers up."""

    def wait_for(
        self, probe: Callable[[EngineSnapshot], T | None], lock: bytes, timeout: float | None
    ) -> T | None:
        """Run `probe` now and after each write under `lock`, until it gives a result or time runs out."""

    def light_beacon(self) -> Beacon: ...

    def is_lit(self, beacon_id: bytes) -> bool:
        """Whether that beacon is alive in any process. It may be called inside a transaction."""

    def size(self) -> int:
        """The bytes that the store takes up."""

    def collect(self) -> None:
        """Delete whatever is kept outside the rows, and that no row needs any more."""

    def compact(self) -> None:
        """Write the rows afresh, leaving no trace of those that were deleted."""

    def close(self) -> None: ...


def all_rows(snapshot: EngineSnapshot) -> Iterator[list[tuple[bytes, bytes]]]:
    """Everything, in order and in batches."""
    start = b"\0"
    while batch := snapshot.scan(start, PAST_ALL_KEYS, _ROWS_PER_BATCH):
        yield batch
        start = batch[-1][0] + b"\0"
