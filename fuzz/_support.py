"""What the storage targets share: an engine in memory, and a way to read choices from an input."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from casstore import StoreCorrupt
from casstore_index.directory import Address, first_rows
from casstore_index.engine import PAST_ALL_KEYS, Tier
from casstore_index.keyring import Keyring, make_header
from casstore_index.keys import Sealer
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder

MASTER_KEY, ROOT = b"m" * 32, b"r" * 32
ADDRESS = Address(b"s" + bytes(16))


class Choices(io.BytesIO):
    """An input that runs out goes on with zeros."""

    def below(self, limit: int) -> int:
        return int.from_bytes(self.read(((limit - 1).bit_length() + 7) // 8)) % limit

    def piece(self, limit: int = 256) -> bytes:
        return self.read(self.below(limit))

    def damaged(self, value: bytes) -> bytes:
        """Never the same: a byte is changed, or the end is cut off, or there is a byte too many."""
        kind, at = self.below(3), self.below(len(value))
        changed = value[:at] + bytes([value[at] ^ 1 + self.below(255)]) + value[at + 1 :]
        return (changed, value[:at], value + b"\0")[kind]


class MemorySlots:
    is_transactional = True

    def __init__(self) -> None:
        self.values = {0: make_header(Sealer(MASTER_KEY), ROOT)}

    def read(self, number: int) -> bytes:
        return self.values.get(number, b"")

    def read_many(self, numbers: Sequence[int]) -> list[bytes]:
        return list(map(self.read, numbers))

    def write(self, values: Mapping[int, bytes]) -> None:
        self.values.update(values)

    def read_all(self) -> list[bytes]:
        return self.read_many(range(max(self.values) + 1))

    def replace_all(self, values: Sequence[bytes]) -> None:
        self.values = dict(enumerate(values))

    def keyring(self, key: bytes = MASTER_KEY) -> Keyring:
        """As a process that has just started sees it, with nothing cached."""
        return Keyring("memory", self.read(0), lambda: [key])


class Memory:
    """One write transaction of an engine, which never ends."""

    def __init__(self) -> None:
        self.slots = MemorySlots()
        self.rows = first_rows(Sealer(ROOT))
        self.txn = Shredder(self, self.slots.keyring(), Sealer(ROOT), is_write=True)
        self.txn.begin(allowance=1 << 62)

    @property
    def scope(self) -> Scope:
        return self.txn.ensure(ADDRESS)

    def stored(self, prefix: bytes) -> list[bytes]:
        """The keys that start this way, once the transaction's changes are made."""
        self.txn.buffer.flush()
        return sorted(key for key in self.rows if key.startswith(prefix))

    def get(self, key: bytes) -> bytes | None:
        return self.rows.get(key)

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {key: self.rows[key] for key in keys if key in self.rows}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        return sorted((row for row in self.rows.items() if start <= row[0] < stop), reverse=reverse)[:limit]

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        return self.scan(b"", key, 1, reverse=True) + self.scan(key, PAST_ALL_KEYS, 1)

    def set_tier(self, tier: Tier) -> None:
        """There is no reserve."""

    def lock(self, name: bytes) -> None:
        """There is nobody to keep out."""

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        self.rows = {key: value for key, value in {**self.rows, **changes}.items() if value is not None}

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        self.rows = {key: value for key, value in self.rows.items() if not start <= key < stop}
        return 0


@contextmanager
def refused(error: type[Exception] = StoreCorrupt) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"expected {error.__name__}")
