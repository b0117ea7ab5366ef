"""The long tail of a large erasure, done in short transactions after the one that committed it.

A chore moves a scope's rows to their new key and deletes rows that nothing reads any more. It needs to know
nothing of what the rows mean, so any process can take it up at any point, and several can at once.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .buffer import KeyRange
from .directory import Address, Chore
from .engine import Tier
from .errors import StoreCorrupt, StoreFull
from .scope import MovingScope, Resealed
from .shredder import Shredder
from .transaction import Embargoed, Transaction

if TYPE_CHECKING:
    from .index import Index

T = TypeVar("T")

STEP_ROWS = 4096
"""How many rows one transaction of an erasure rewrites or deletes, which takes some tens of milliseconds."""

# A new key puts named rows in a new order. Sorting many steps' rows first lets each step write few pages.
_LOAD_BYTES = 48 << 20


class Pace:
    """The size of an erasure's steps. They shrink when the disk has no room for one."""

    def __init__(self) -> None:
        self.rows = STEP_ROWS

    def step(self, attempt: Callable[[int], T]) -> T:
        while True:
            try:
                return attempt(self.rows)
            except StoreFull:
                if self.rows == 1:
                    raise
                self.rows = max(self.rows // 4, 1)


class _Load(NamedTuple):
    """The first rows of a scope's old side, sealed again and in their new order."""

    key_id: bytes
    rows: list[Resealed]
    origin: KeyRange
    is_last: bool


def finish(index: "Index", numbers: Iterable[int]) -> None:
    """Do these scopes' chores. The caller must then wipe the old keys. Damage to one spares the rest."""
    pace, damage = Pace(), None
    with closing(index.engine.light_beacon()) as beacon:
        for number in numbers:
            try:
                _finish(index, number, beacon.id, pace)
            except StoreCorrupt as error:
                damage = error.reason
    if damage:
        raise StoreCorrupt(damage)


def _finish(index: "Index", number: int, beacon_id: bytes, pace: Pace) -> None:
    def clear(txn: Shredder) -> Chore | None:
        if chore := txn.directory.chore(number):
            chore.beacon_id = beacon_id
            txn.advance(chore)
        return txn.directory.chore(number)

    while chore := pace.step(partial(index.shred, clear, None)):
        if not chore.debris:
            try:
                pace.step(partial(_move, index, chore))
            except Embargoed as embargoed:
                index.wait_out(embargoed)


def _move(index: "Index", chore: Chore, step_rows: int) -> None:
    """Copy one load to the new side. Its originals become debris."""
    address, has_room = Address(chore.moving), step_rows == STEP_ROWS
    load = index.read(partial(_load, chore, None if has_room else step_rows))
    if load is None:
        return

    def copy(start: int, txn: Shredder) -> bool:
        scope = txn.open(address)
        if not isinstance(scope, MovingScope) or scope.key_id != load.key_id:
            return False  # Someone else has ended the move.
        if has_room:  # A whole load is on the disk twice for a while, so it may not use the reserve.
            txn.buffer.update.set_tier(Tier.ORDINARY)
        else:
            txn.spare_the_reserve()
        scope.adopt(load.rows[start : start + step_rows])
        if start + step_rows >= len(load.rows) and (current := txn.directory.chore(chore.number)):
            current.debris.append(load.origin)
            if load.is_last:
                current.moving = b""
                txn.end_move(scope)
            txn.directory.put_chore(current)
        return True

    for start in range(0, max(len(load.rows), 1), step_rows):
        if not index.shred(partial(copy, start), [address], step_rows):
            return


def _load(chore: Chore, limit: int | None, txn: Transaction) -> _Load | None:
    scope = txn.open(Address(chore.moving))
    if not isinstance(scope, MovingScope):
        if txn.directory.chore(chore.number) == chore:
            raise StoreCorrupt("the directory disagrees with itself about a re-keying")
        return None
    start, stop = scope.old.range
    stored: list[tuple[bytes, bytes]] = []
    size, is_last = 0, True
    for place, sealed in txn.buffer.scan(start, stop):
        if size >= _LOAD_BYTES or len(stored) == limit:
            stop, is_last = place, False
            break
        stored.append((place, sealed))
        size += len(sealed)
    rows = sorted(scope.resealed(scope.old, stored, keep_damage=True), key=attrgetter("place"))
    return _Load(scope.key_id, rows, (start, stop), is_last)
