"""Rows of a named table that came in bulk, and are compressed together.

A bundle is a zstd frame of rows, cut into parts that each fill a page. Its rows are found through a linear
hash table with as many bins as there are bundles. A row that is put later overrides its copy in a bundle, and
`evict` then takes the copy out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from struct import Struct
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgspec
import zstandard

from .errors import StoreCorrupt
from .tables import Bundled, Position

if TYPE_CHECKING:
    from .scope import Scope

# Reading one row costs a whole bundle. Larger ones compress little better.
_BUNDLE_BYTES = 128 << 10
_BUNDLE_ROWS = 256
_PART_BYTES = 4000

_ENTRY = Struct(">II")
"""A name's hash, and the number of its bundle."""

Bundle = dict[bytes, msgspec.Raw]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Bundle).decode


class Bundles:
    """One table's bundles, during one transaction."""

    def __init__(self, scope: "Scope", table: Bundled[Any]) -> None:
        self._scope = scope
        self._table = table
        self._count = scope.entry.bundles

    def find(self, names: Iterable[bytes]) -> dict[bytes, msgspec.Raw]:
        found = {}
        for number, wanted in self._suspects(names).items():
            bundle = self._read(number)
            found.update({name: bundle[name] for name in wanted if name in bundle})
        return found

    def add(self, rows: Mapping[bytes, bytes]) -> int:
        """Store rows that no bundle has, and give the new number of bundles."""
        bundles, before = list(_divided(rows)), self._count
        entries = []
        for number, bundle in enumerate(bundles, before):
            self._write(number, bundle)
            entries += [(crc32(name), number) for name in bundle]
        self._count += len(bundles)
        # A new bin takes its entries from the one that stood in for it.
        hashes = [*range(before, self._count), *(hash for hash, _ in entries)] if before else []
        bins = self._bins({_bin_of(hash, before) for hash in hashes})
        for bin in bins.values():
            entries += _ENTRY.iter_unpack(bin)
        self._file([*bins, *range(before, self._count)], entries)
        return self._count

    def evict(self, names: Iterable[bytes]) -> None:
        """Write their bundles again without these rows. The old parts last until the scope is re-keyed."""
        gone = set()
        for number, wanted in self._suspects(names).items():
            bundle = self._read(number)
            if held := bundle.keys() & wanted:
                rest = {name: row for name, row in bundle.items() if name not in held}
                self._write(number, rest)
                gone |= {(hash, number) for hash in set(map(crc32, held)) - set(map(crc32, rest))}
        bins = self._bins({_bin_of(hash, self._count) for hash, _ in gone})
        entries = (entry for bin in bins.values() for entry in _ENTRY.iter_unpack(bin))
        self._file(bins, [entry for entry in entries if entry not in gone])

    def _suspects(self, names: Iterable[bytes]) -> dict[int, list[bytes]]:
        """By bundle, those of the names that it may have."""
        places = [(name, hash := crc32(name), _bin_of(hash, self._count)) for name in names]
        bins = self._bins({bin for _, _, bin in places})
        suspects = defaultdict(list)
        for name, hash, number in places:
            bin, start, at = bins[number], hash.to_bytes(4), -1
            while (at := bin.find(start, at + 1)) >= 0:
                if at % _ENTRY.size == 0:
                    suspects[_ENTRY.unpack_from(bin, at)[1]].append(name)
        return suspects

    def _bins(self, numbers: set[int]) -> dict[int, bytes]:
        ordered = sorted(numbers)
        rows = self._scope.get_many(self._table.bins, [(number,) for number in ordered]) if ordered else []
        bins = {number: row for number, row in zip(ordered, rows, strict=True) if row is not None}
        if len(bins) < len(ordered):
            raise StoreCorrupt(f"a row of {self._table.bins.name} is missing")
        return bins

    def _file(self, emptied: Iterable[int], entries: Sequence[tuple[int, int]]) -> None:
        """Even an empty bin has a row, so that a lost one is noticed."""
        bins = defaultdict(list, {number: list[bytes]() for number in emptied})
        for hash, bundle in entries:
            bins[_bin_of(hash, self._count)].append(_ENTRY.pack(hash, bundle))
        for number, bin in bins.items():
            self._scope.put(self._table.bins, (number,), b"".join(bin))

    def _parts(self, number: int) -> Iterator[tuple[Position, bytes]]:
        return self._scope.between(self._table.parts, (number,), (number + 1,))

    def _read(self, number: int) -> Bundle:
        return _opened(self._parts(number))

    def _write(self, number: int, bundle: Bundle) -> None:
        if number < self._count:
            for position, _ in list(self._parts(number)):
                self._scope.delete(self._table.parts, position)
        frame = zstandard.ZstdCompressor(write_checksum=True).compress(_encode(bundle)) if bundle else b""
        for part, start in enumerate(range(0, len(frame), _PART_BYTES)):
            self._scope.put(self._table.parts, (number, part), frame[start : start + _PART_BYTES])


def rows_in(
    parts: Iterable[tuple[Position, bytes]], on_damage: Callable[[], object] | None
) -> Iterator[tuple[bytes, msgspec.Raw]]:
    for _, own in groupby(parts, lambda part: part[0][0]):
        try:
            yield from _opened(own).items()
        except StoreCorrupt:
            if on_damage is None:
                raise
            on_damage()


def _opened(parts: Iterable[tuple[Position, bytes]]) -> Bundle:
    try:
        return _decode(zstandard.decompress(b"".join([part for _, part in parts])))
    except zstandard.ZstdError:
        raise StoreCorrupt("part of a bundle of rows is missing") from None


def _divided(rows: Mapping[bytes, bytes]) -> Iterator[Bundle]:
    """Bundles of about equal size, so that none is a small remainder that compresses badly."""
    total = sum(map(len, rows.values()))
    share = total / max(-(-total // _BUNDLE_BYTES), 1)
    bundle: Bundle = {}
    size = 0
    for name, row in rows.items():
        bundle[name], size = msgspec.Raw(row), size + len(row)
        if size >= share or len(bundle) == _BUNDLE_ROWS:
            yield bundle
            bundle, size = {}, 0
    if bundle:
        yield bundle


def _bin_of(hash: int, count: int) -> int:
    span = 1 << count.bit_length()
    return hash % span if hash % span < count else hash % (span >> 1)
