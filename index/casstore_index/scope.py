"""A scope: a range of rows sealed under one erasable key."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec

from .buffer import Buffer, KeyRange, after
from .bundles import Bundles, rows_in
from .directory import Address, Directory, Entry
from .errors import StoreCorrupt
from .keys import Sealer
from .tables import TABLES, Bundled, Ordered, Position, Table, table_at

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
        if self.entry.bundles and isinstance(table, Bundled):
            return self._get_bundled(table, [cast(bytes, key)])[0]
        plain = self.buffer.open(self._prefix + table.locate(key, self._sealer), self._sealer)
        return None if plain is None else table.unpack(plain)

    def get_many(self, table: Table[K, R], keys: Sequence[K]) -> list[R | None]:
        if self.entry.bundles and isinstance(table, Bundled):
            return self._get_bundled(table, cast(Sequence[bytes], keys))
        return self._get_loose(table, keys, True)

    def _get_bundled(self, table: Bundled[R], names: Sequence[bytes]) -> list[R | None]:
        rows = dict(zip(names, self._get_loose(table, names, False), strict=True))
        bundled = Bundles(self, table).find([name for name, row in rows.items() if row is None])
        rows.update({name: table.from_bundle(row) for name, row in bundled.items()})
        if not self.buffer.is_write and (absent := [name for name, row in rows.items() if row is None]):
            self._get_loose(table, absent, True)
        return [rows[name] for name in names]

    def _get_loose(self, table: Table[K, R], keys: Sequence[K], confirms: bool) -> list[R | None]:
        sealer = self._sealer
        places = [self._prefix + table.locate(key, sealer) for key in keys]
        found = list(zip(places, self.buffer.get_many(places), strict=True))
        # Absences are not confirmed in a write, where most keys are new, nor in a log, which notices its own
        # gaps.
        if confirms and not (self.buffer.is_write or isinstance(table, Ordered)):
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
        """As `get_across`, with a key for each. Neither looks in bundles."""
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

    def put_bundled(self, table: Bundled[R], rows: Mapping[bytes, R]) -> None:
        """Store new rows, compressed together."""
        if rows:
            self.entry.bundles = Bundles(self, table).add(
                {name: table.to_bundle(row) for name, row in rows.items()}
            )
            self._directory.put(self.address, self.entry)

    def evict(self, table: Bundled[R], names: Iterable[bytes]) -> None:
        """Take these rows' copies out of their bundles, each of which is written only once."""
        if self.entry.bundles:
            Bundles(self, table).evict(names)

    def evict_overridden(self, table: Bundled[R]) -> None:
        """Call this before a re-keying that is to erase what rows held earlier."""
        if self.entry.bundles:
            self.evict(table, [name for name, _ in self._rows(table)])

    def delete(self, table: Table[K, R], key: K) -> None:
        """The row can be recovered from free pages until the scope is re-keyed; see `mark`."""
        if isinstance(table, Bundled):
            self.evict(table, [cast(bytes, key)])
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
        own = self._rows(table, on_damage)
        if self.entry.bundles and isinstance(table, Bundled):
            return cast(Iterator[tuple[K, R]], self._with_bundled(table, own, on_damage))
        return own

    def _rows(self, table: Table[K, R], on_damage: OnDamage = None) -> Iterator[tuple[K, R]]:
        return self._decode(table, self._scan(table.prefix, after(table.prefix), on_damage=on_damage))

    def _with_bundled(
        self, table: Bundled[R], own: Iterator[tuple[Any, R]], on_damage: OnDamage
    ) -> Iterator[tuple[bytes, R]]:
        overridden = set()
        for name, row in own:
            overridden.add(name)
            yield name, row
        for name, bundled in rows_in(self._rows(table.parts, on_damage), on_damage):
            if name not in overridden:
                yield name, table.from_bundle(bundled)

    def between(
        self, table: Ordered[R], start: Position, stop: Position, reverse: bool = False
    ) -> Iterator[tuple[Position, R]]:
        """Rows with `start <= position < stop`. All of `(n, ...)` lie between `(n,)` and `(n + 1,)`."""
        low, high = (table.locate(bound, self._sealer) for bound in (start, stop))
        return self._decode(table, self._scan(low, high, reverse))

    def all_rows(self, on_damage: OnDamage = None) -> Iterator[AnyRow]:
        """A bundled table's rows come in its place, and its parts are left out."""
        start = b""
        if self.entry.bundles:
            bundled = next(table for table in TABLES.values() if isinstance(table, Bundled))
            yield from self._all_between(start, bundled.prefix, on_damage)
            yield from ((bundled, name, row) for name, row in self.rows(bundled, on_damage))
            yield from self._all_between(after(bundled.prefix), bundled.parts.prefix, on_damage)
            start = after(bundled.parts.prefix)
        yield from self._all_between(start, _PAST_ALL_TABLES, on_damage)

    def _all_between(self, start: bytes, stop: bytes, on_damage: OnDamage) -> Iterator[AnyRow]:
        for location, plain in self._scan(start, stop, on_damage=on_damage):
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

    def _get_loose(self, table: Table[K, R], keys: Sequence[K], confirms: bool) -> list[R | None]:
        copies = super()._get_loose(table, keys, confirms)
        pairs = zip(copies, self.old._get_loose(table, keys, confirms), strict=True)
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
