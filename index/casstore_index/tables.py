"""Typed tables: how a row and its key become bytes. A `Scope` seals and stores them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from .blob import Blob, Withheld
from .errors import StoreCorrupt
from .keys import Sealer
from .lazy import lazy

K = TypeVar("K")
R = TypeVar("R")

Position = tuple[int, ...]

TABLES: dict[int, "Table[Any, Any]"] = {}
"""Every table, by its code. Re-keying, collection, copying and `verify` work from this alone."""

_encode = msgspec.msgpack.Encoder().encode
_split_named = msgspec.msgpack.Decoder(tuple[bytes, msgspec.Raw]).decode


class Row(msgspec.Struct, array_like=True, omit_defaults=True):
    """Stored as an array, so a field may be added only at the end, with a default.

    Content goes in fields typed `Blob` or `Blob | None`, and nowhere else: that is how erasure finds it.
    """

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Table(ABC, Generic[K, R]):
    """A kind of row. `code` is part of the format, and below 128. A fork copies each `inherited` table.

    The content of each `sized` table counts towards `Scope.take_growth`.
    """

    def __init__(
        self, code: int, name: str, row_type: type[R], *, inherited: bool = True, sized: bool = True
    ) -> None:
        if TABLES.setdefault(code, self) is not self:
            raise AssertionError(f"table code {code} is taken")
        self.code = code
        self.name = name
        self.prefix = bytes([code])
        self.row_type = row_type
        self.inherited = inherited
        self._sized = sized

    @lazy
    def blob_fields(self) -> tuple[str, ...]:
        if not (isinstance(self.row_type, type) and issubclass(self.row_type, Row)):
            return ()
        fields = msgspec.structs.fields(self.row_type)
        return tuple(field.name for field in fields if field.type in (Blob, Blob | None))

    @lazy
    def is_sized(self) -> bool:
        return self._sized and bool(self.blob_fields)

    def size_of(self, row: R) -> int:
        """The bytes of the row's content that can be read."""
        return sum(blob.size for _, blob in self.blobs(row) if not isinstance(blob, Withheld))

    def blobs(self, row: R) -> Iterator[tuple[str, Blob]]:
        """The row's content, by field."""
        return ((name, blob) for name in self.blob_fields if (blob := getattr(row, name)) is not None)

    @abstractmethod
    def locate(self, key: K, sealer: Sealer) -> bytes:
        """The row's key in the engine, after the scope's prefix."""

    @abstractmethod
    def relocate(self, location: bytes, plain: bytes, sealer: Sealer) -> bytes:
        """Where a stored row belongs under another key."""

    @abstractmethod
    def pack(self, key: K, row: R) -> bytes: ...

    @abstractmethod
    def unpack(self, plain: bytes) -> R: ...

    @abstractmethod
    def key_of(self, location: bytes, plain: bytes) -> K: ...


class Ordered(Table[Position, R]):
    """Rows in the order of their counters. A table of one row keeps it at `()`."""

    def locate(self, key: Position, sealer: Sealer) -> bytes:
        location = self.prefix
        for counter in key:  # Length first, so that bytes sort as the numbers do.
            length = (counter.bit_length() + 7) >> 3
            location += (length << 8 * length | counter).to_bytes(length + 1)
        return location

    def relocate(self, location: bytes, plain: bytes, sealer: Sealer) -> bytes:
        return location

    def pack(self, key: Position, row: R) -> bytes:
        return _encode(row)

    def unpack(self, plain: bytes) -> R:
        return self._decode(plain)

    def key_of(self, location: bytes, plain: bytes) -> Position:
        counters, start = [], len(self.prefix)
        while start < len(location):
            end = start + 1 + location[start]
            counters.append(int.from_bytes(location[start + 1 : end]))
            start = end
        return tuple(counters)

    @lazy
    def _decode(self) -> Callable[[bytes], R]:
        return msgspec.msgpack.Decoder(self.row_type).decode


class Named(Table[bytes, R]):
    """Rows found by name, in no order. The name is inside the row; its hash changes with the scope's key."""

    def locate(self, key: bytes, sealer: Sealer) -> bytes:
        return self.prefix + sealer.hash(self.prefix + key)

    def relocate(self, location: bytes, plain: bytes, sealer: Sealer) -> bytes:
        return self.locate(self.key_of(location, plain), sealer)

    def pack(self, key: bytes, row: R) -> bytes:
        return _encode((key, row))

    def unpack(self, plain: bytes) -> R:
        return self._decode(plain)[1]

    def key_of(self, location: bytes, plain: bytes) -> bytes:
        return _split_named(plain)[0]

    @lazy
    def _decode(self) -> Callable[[bytes], tuple[bytes, R]]:
        return msgspec.msgpack.Decoder(tuple[bytes, self.row_type]).decode  # type: ignore[name-defined]


class Bundled(Named[R]):
    """The one named table whose rows may also lie in bundles, which two other tables hold."""

    def __init__(self, code: int, name: str, row_type: type[R], parts: Ordered[bytes], bins: Ordered[bytes]):
        super().__init__(code, name, row_type, sized=False)
        self.parts = parts
        self.bins = bins

    def to_bundle(self, row: R) -> bytes:
        return _encode(row)

    def from_bundle(self, bundled: msgspec.Raw) -> R:
        return self._decode_bundled(bundled)

    @lazy
    def _decode_bundled(self) -> Callable[[msgspec.Raw], R]:
        return msgspec.msgpack.Decoder(self.row_type).decode


def table_at(location: bytes) -> Table[Any, Any]:
    code = location[0]
    if code not in TABLES:
        raise StoreCorrupt("a row belongs to no table")
    return TABLES[code]


def name_of(*parts: object) -> bytes:
    """One name for several strings, numbers or bytes, such that different parts give different names."""
    return _encode(parts)
