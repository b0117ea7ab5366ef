"""A scope: a range of rows sealed under one erasable key."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from .buffer import Buffer, KeyRange, after
from .directory import Address, Directory, Entry
from .errors import StoreCorrupt
from .keys import Sealer
from .tables import Ordered, Position, Table, table_at

K = TypeVar("K")
R = TypeVar("R")

ROWS = b"r"
HEAP = b"h"

# No location starts with this byte or a higher one, so it both ends the first side and begins the second.
_PAST_ALL_TABLES = b"\x80"

AnyRow = tuple[Table[Any, Any], Any, Any]
"""A table, a key and a row."""
_RowName = tuple[Table[Any, Any], Any]
OnDamage = Callable[[], object] | None
"""If given, it is called for each row that does not open, which is then passed over."""


def pass_over() -> None:
    """The `OnDamage` of work that damage must not block, such as an erasure. `verify` reports it."""


def row_prefix(number: int) -> bytes:
    return ROWS + number.to_bytes(4)


def heap_prefix(number: int) -> bytes:
    return HEAP + number.to_bytes(4)


def side_range(number: int, side: int) -> KeyRange:
    """A scope's rows lie on one of two sides. A re-keying in steps moves them to the other."""
    start = row_prefix(number) + _PAST_ALL_TABLES * side
    return start, start + _PAST_ALL_TABLES


class Resealed(msgspec.Struct, gc=False):
    """A row under a new key, and where it lay under the old one."""

    place: bytes
    sealed: bytes
    origin: bytes


class Scope:
    """Valid only during the transaction that opened it, as is every iterator that it returns."""

    __slots__ = ("_counted", "_directory", "_prefix", "_resized", "_sealer", "address", "buffer", "entry")

    def __init__(
        self, buffer: Buffer, directory: Directory, address: Address, entry: Entry, sealer: Sealer
    ) -> None:
        self.buffer = buffer
        self.address = address
        self.entry = entry
        self._directory = directory
        self._sealer = sealer
        self._prefix = row_prefix(entry.number) + _PAST_ALL_TABLES * entry.side
        self._resized: dict[_RowName, int] = {}
        """The new size of each sized row that was put or deleted since `take_growth`."""
        self._counted: dict[_RowName, int] = {}
        """The same, for those before it."""

    @property
    def exists(self) -> bool:
        """False for the stand-in that `Transaction.view` gives."""
        return bool(self.entry.key_id)

    @property
    def key_id(self) -> bytes:
        """Chunks are dropped only when this changes, so a blob read under it stays readable under it."""
        return self.entry.key_id

    @property
    def range(self) -> KeyRange:
        return self._prefix, self._prefix + _PAST_ALL_TABLES

    def get(self, table: Table[K, R], key: K) -> R | None:
        if not self.entry.key_id:
            return None
        plain = self.buffer.open(self._prefix + table.locate(key, self._sealer), self._sealer)
        return None if plain is None else table.unpack(plain)

    def get_many(self, table: Table[K, R], keys: Sequence[K]) -> list[R | None]:
        sealer = self._sealer
        places = [self._prefix + table.locate(key, sealer) for key in keys]
        found = list(zip(places, self.buffer.get_many(places), strict=True))
        # Absences are not confirmed in a write, where most keys are new, nor in a log, which notices its own
        # gaps.
        if not (self.buffer.is_write or isinstance(table, Ordered)):
            for place, sealed in found:
                if sealed is None:
                    self.buffer.confirm_absent(place, sealer)
        return [
            None if sealed is None else table.unpack(sealer.unseal(sealed, place)) for place, sealed in found
        ]

    @staticmethod
    def get_across(scopes: Sequence["Scope"], table: Table[K, R], key: K) -> list[R | None]:
        """The same row of many scopes of one transaction, in one read. A damaged one counts as missing."""
        return Scope.get_each(table, [(scope, key) for scope in scopes])

    @staticmethod
    def get_each(table: Table[K, R], names: Sequence[tuple["Scope", K]]) -> list[R | None]:
        """As `get_across`, with a key for each."""
        places = [scope._prefix + table.locate(key, scope._sealer) for scope, key in names]
        rows: list[R | None] = [None] * len(names)
        for number, sealed in enumerate(names[0][0].buffer.get_many(places) if names else ()):
            scope, key = names[number]
            try:
                if sealed is not None:
                    rows[number] = table.unpack(scope._sealer.unseal(sealed, places[number]))
                elif isinstance(scope, MovingScope):
                    rows[number] = scope.old.get(table, key)
            except StoreCorrupt:
                continue
        return rows

    @staticmethod
    def sealed_across(scopes: Sequence["Scope"], table: Table[K, R], key: K) -> list[bytes | None]:
        """As `sealed`, for many scopes of one transaction, in one read."""
        places = [scope._prefix + table.locate(key, scope._sealer) for scope in scopes]
        return scopes[0].buffer.get_many(places) if scopes else []

    def put(self, table: Table[K, R], key: K, row: R) -> None:
        place = self._prefix + table.locate(key, self._sealer)
        self.buffer.changes[place] = self._sealer.seal(table.pack(key, row), place)
        if table.is_sized:
            self._resized[table, key] = table.size_of(row)

    def delete(self, table: Table[K, R], key: K) -> None:
        """The row can be recovered from free pages until the scope is re-keyed; see `mark`."""
        self.buffer.changes[self._prefix + table.locate(key, self._sealer)] = None
        if table.is_sized:
            self._resized[table, key] = 0

    def take_growth(self) -> int:
        """The bytes of content that sized tables gained in this transaction, since the last call.

        It reads the rows that were replaced in one batch, so that no put or delete has to read.
        """
        if not self._resized:
            return 0
        before = self._stored_sizes([name for name in self._resized if name not in self._counted])
        before |= self._counted
        growth = sum(size - before.get(name, 0) for name, size in self._resized.items())
        self.take_growth_as_counted()
        return growth

    def take_growth_as_counted(self) -> None:
        """Leave the changes so far out of `take_growth`, for a caller that has just measured every row."""
        self._counted |= self._resized
        self._resized.clear()

    def sealed(self, table: Table[K, R], key: K) -> bytes | None:
        """The row as it is stored, which differs after every put."""
        return self.buffer.get(self._prefix + table.locate(key, self._sealer))

    def delete_hint(self, table: Table[K, R], key: K) -> None:
        """Delete a row that is only an optimisation. An erasure may commit this before its other changes."""
        self.delete(table, key)
        self.buffer.hints.append(self._prefix + table.locate(key, self._sealer))

    def mark(self) -> None:
        """Have the next sweep re-key this scope, because content in it was deleted or overwritten."""
        if not self.entry.marked:
            self.entry.marked = True
            self._directory.put(self.address, self.entry)

    def rows(self, table: Table[K, R], on_damage: OnDamage = None) -> Iterator[tuple[K, R]]:
        return self._decode(table, self._scan(table.prefix, after(table.prefix), on_damage=on_damage))

    def between(
        self, table: Ordered[R], start: Position, stop: Position, reverse: bool = False
    ) -> Iterator[tuple[Position, R]]:
        """Rows with `start <= position < stop`. All of `(n, ...)` lie between `(n,)` and `(n + 1,)`."""
        low, high = (table.locate(bound, self._sealer) for bound in (start, stop))
        return self._decode(table, self._scan(low, high, reverse))

    def all_rows(self, on_damage: OnDamage = None) -> Iterator[AnyRow]:
        for location, plain in self._scan(b"", _PAST_ALL_TABLES, on_damage=on_damage):
            table = table_at(location)
            yield table, table.key_of(location, plain), table.unpack(plain)

    def resealed(
        self, old: "Scope", stored: Iterable[tuple[bytes, bytes]], keep_damage: bool = False
    ) -> Iterator[Resealed]:
        """Rows of `old`, as this scope would store them. A damaged one can be kept for `verify` to find."""
        sealer, prefix, skip = self._sealer, self._prefix, len(old._prefix)
        for origin, sealed in stored:
            location = origin[skip:]
            try:
                plain = old._sealer.unseal(sealed, origin)
            except StoreCorrupt:
                if not keep_damage:
                    raise
                yield Resealed(prefix + location, sealed, origin)
            else:
                place = prefix + table_at(location).relocate(location, plain, sealer)
                yield Resealed(place, sealer.seal(plain, place), origin)

    def _stored_sizes(self, names: Sequence[_RowName]) -> dict[_RowName, int]:
        """Of those rows that the transaction began with. Damage must not keep a row from being replaced."""
        places = {self._prefix + table.locate(key, self._sealer): (table, key) for table, key in names}
        sizes = {}
        for place, sealed in self.buffer.snapshot.get_many(list(places)).items():
            table, key = places[place]
            with suppress(StoreCorrupt):
                sizes[table, key] = table.size_of(table.unpack(self._sealer.unseal(sealed, place)))
        return sizes

    def _scan(
        self, start: bytes, stop: bytes, reverse: bool = False, on_damage: OnDamage = None
    ) -> Iterator[tuple[bytes, bytes]]:
        """The locations from `start` up to `stop`, with their plain values."""
        unseal, skip = self._sealer.unseal, len(self._prefix)
        for place, sealed in self.buffer.scan(self._prefix + start, self._prefix + stop, reverse):
            try:
                plain = unseal(sealed, place)
            except StoreCorrupt:
                if on_damage is None:
                    raise
                on_damage()
            else:
                yield place[skip:], plain

    @staticmethod
    def _decode(table: Table[K, R], items: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[K, R]]:
        return ((table.key_of(location, plain), table.unpack(plain)) for location, plain in items)


class MovingScope(Scope):
    """A scope in the middle of a re-keying, with rows on both sides. A copy hides its original.

    Rows on the old side are deleted and never written. So while an original exists, any copy equals it.
    """

    __slots__ = ("old",)

    old: Scope

    def get(self, table: Table[K, R], key: K) -> R | None:
        row = super().get(table, key)
        return self.old.get(table, key) if row is None else row

    def get_many(self, table: Table[K, R], keys: Sequence[K]) -> list[R | None]:
        pairs = zip(super().get_many(table, keys), self.old.get_many(table, keys), strict=True)
        return [original if row is None else row for row, original in pairs]

    def put(self, table: Table[K, R], key: K, row: R) -> None:
        super().put(table, key, row)
        self.old.delete(table, key)

    def delete(self, table: Table[K, R], key: K) -> None:
        super().delete(table, key)
        self.old.delete(table, key)

    def adopt(self, rows: Sequence[Resealed]) -> None:
        """Store the copies of those rows that nobody has changed or deleted since they were read."""
        originals = self.buffer.get_many([row.origin for row in rows])
        self.buffer.changes.update(
            (row.place, row.sealed) for row, original in zip(rows, originals, strict=True) if original
        )

    def _scan(
        self, start: bytes, stop: bytes, reverse: bool = False, on_damage: OnDamage = None
    ) -> Iterator[tuple[bytes, bytes]]:
        originals = (
            row for row in self.old._scan(start, stop, reverse, on_damage) if not self._has_copy(*row)
        )
        return heapq.merge(
            super()._scan(start, stop, reverse, on_damage), originals, key=_order, reverse=reverse
        )

    def _stored_sizes(self, names: Sequence[_RowName]) -> dict[_RowName, int]:
        return self.old._stored_sizes(names) | super()._stored_sizes(names)

    def _has_copy(self, location: bytes, plain: bytes) -> bool:
        place = self._prefix + table_at(location).relocate(location, plain, self._sealer)
        return self.buffer.get(place) is not None


def _order(row: tuple[bytes, bytes]) -> bytes:
    """The merge order of a moving scope's two sides.

    A named table gives its new side first, so that a row rewritten during the scan does not come up twice.
    """
    location = row[0]
    return location if isinstance(table_at(location), Ordered) else location[:1]
