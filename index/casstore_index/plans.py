"""Committing an erasure without holding up the store's other writers.

An erasure may have to read all of a scope to know what must change. Where there is only one writer at a time,
it does that on a snapshot, with its changes held back. A short transaction then checks that nothing it read
has changed, and makes the changes. A large scope would take too long to check, so it first embargoes the
scope: the scope's own writers wait until the commit, and nobody else does.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Generic, TypeVar

from . import chores
from .directory import Address
from .engine import EngineSnapshot
from .keyring import KeyGone
from .scope import heap_prefix, row_prefix
from .shredder import Shredder
from .transaction import Embargoed, Transaction, Unfinished

if TYPE_CHECKING:
    from .index import Index

T = TypeVar("T")

Plan = Callable[[Transaction], Callable[[Shredder], T]]
"""A plan changes rows of existing scopes. Its result runs in the commit, and may make and destroy keys."""

# A plan that reads more rows than this embargoes its scopes, since checking them all would take long.
_ROWS_WITHOUT_EMBARGO = 1024
# After this many attempts, the plan is made under the write lock, where nothing can overtake it.
_ATTEMPTS = 5
_NO_LIMIT = 1 << 62


class _Overtaken(Exception):
    """What a plan read has changed, or is too much to check."""


class _Reads:
    """A snapshot that notes what is read from it, outside the scopes that are embargoed."""

    def __init__(self, snapshot: EngineSnapshot, limit: int) -> None:
        self.slots = snapshot.slots
        self.neighbours = snapshot.neighbours
        self.embargoed: set[bytes] = set()
        """The prefixes of those scopes' rows and heaps."""
        self._snapshot = snapshot
        self._left = limit
        self._values: dict[bytes, bytes | None] = {}
        self._pages: dict[tuple[bytes, bytes, int, bool], list[tuple[bytes, bytes]]] = {}

    def get(self, key: bytes, /) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = self._snapshot.get_many(keys)
        if new := [key for key in keys if not (self.is_embargoed(key) or key in self._values)]:
            self._count(len(new))
            self._values.update((key, found.get(key)) for key in new)
        return found

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        page = self._snapshot.scan(start, stop, limit, reverse)
        if not self.is_embargoed(start):
            self._count(len(page))
            self._pages[start, stop, limit, reverse] = page
        return page

    def is_embargoed(self, key: bytes) -> bool:
        return key[:5] in self.embargoed

    def require_unchanged(self, now: EngineSnapshot) -> None:
        found = now.get_many(list(self._values))
        if any(found.get(key) != value for key, value in self._values.items()) or any(
            now.scan(*bounds) != page for bounds, page in self._pages.items()
        ):
            raise _Overtaken

    def _count(self, rows: int) -> None:
        self._left -= rows
        if self._left < 0:
            raise _Overtaken


class Planner(Generic[T]):
    """Carries one plan as far as its commit."""

    def __init__(self, index: "Index", plan: Plan[T], locks: Sequence[Address] | None) -> None:
        self._index = index
        self._plan = plan
        self._locks = locks
        self._pace = chores.Pace()
        self._planned: Transaction | None = None
        self.scopes: set[int] = set()
        """The numbers of the scopes that the erasure opened or left a chore for."""

    def run(self) -> T:
        """Plan on a snapshot. If that is overtaken, plan under an embargo, and in the end under the lock."""
        index, attempts, wanted = self._index, 0, set(self._locks or ())
        while True:
            try:
                if not index.engine.is_embedded:  # On a server each scope has its own lock.
                    return index.shred(self._under_the_lock, self._locks, _NO_LIMIT)
                if attempts == 0:
                    return self._on_a_snapshot(b"", [])
                if attempts == _ATTEMPTS:
                    return self._pace.step(partial(index.shred, self._under_the_lock, self._locks))
                return self._under_an_embargo(sorted(wanted))
            except (_Overtaken, KeyGone):
                attempts += 1
                wanted.update(scope.address for scope in (self._planned.opened() if self._planned else ()))
            # This erasure's own embargoes have lapsed by now, so two erasures cannot deadlock.
            except Embargoed as embargoed:
                index.wait_out(embargoed)
            except Unfinished as unfinished:
                chores.finish(index, [unfinished.number])

    def _under_the_lock(self, txn: Shredder) -> T:
        return self._commit(txn, self._plan(txn), txn)

    def _under_an_embargo(self, addresses: list[Address]) -> T:
        """An embargo lasts only while its beacon is lit, so a failure or a crash needs no undoing."""

        def embargo(beacon_id: bytes, txn: Shredder) -> list[Address]:
            entries = {address: entry for address in addresses if (entry := txn.entry(address))}
            for address, entry in entries.items():
                entry.embargo = beacon_id
                txn.directory.put(address, entry)
            return list(entries)

        with closing(self._index.engine.light_beacon()) as beacon:
            return self._on_a_snapshot(
                beacon.id, self._index.shred(partial(embargo, beacon.id), addresses, 0)
            )

    def _on_a_snapshot(self, beacon_id: bytes, embargoed: list[Address]) -> T:
        index = self._index

        def plan(snapshot: EngineSnapshot) -> tuple[_Reads, Transaction, Callable[[Shredder], T]]:
            reads = _Reads(snapshot, _NO_LIMIT if beacon_id else _ROWS_WITHOUT_EMBARGO)
            txn = self._planned = index.planning(reads, beacon_id)
            for address in embargoed:
                if (entry := txn.directory.get(address)) and entry.embargo == beacon_id:
                    reads.embargoed |= {row_prefix(entry.number), heap_prefix(entry.number)}
                    txn.entry(address)  # So that the changes include the embargo's release.
            return reads, txn, self._plan(txn)

        reads, planned, rest = index.engine.read(plan)
        changes = planned.buffer.changes

        def make(part: dict[bytes, bytes | None], txn: Shredder) -> None:
            reads.require_unchanged(txn.buffer.snapshot)
            txn.buffer.update.apply(part)

        def make_early(keys: list[bytes], step_rows: int) -> None:
            part = {key: changes[key] for key in islice(reversed(keys), step_rows)}
            index.shred(partial(make, part), self._locks, 0)
            for _ in part:
                del changes[keys.pop()]

        def commit(txn: Shredder) -> T:
            make(changes, txn)
            return self._commit(planned, rest, txn)

        early = sorted(filter(reads.is_embargoed, planned.buffer.hints))
        while len(early) > self._pace.rows // 8:
            self._pace.step(partial(make_early, early))
        return self._pace.step(partial(index.shred, commit, self._locks))

    def _commit(self, planned: Transaction, rest: Callable[[Shredder], T], txn: Shredder) -> T:
        opened = {scope.entry.number for scope in planned.opened()}
        result = rest(txn)
        self.scopes = opened | txn.chores
        return result
