"""A transaction's view of the engine: its own changes, laid over a snapshot."""

from collections.abc import Iterator, Sequence
from typing import cast

from .engine import EngineSnapshot, Update
from .errors import StoreCorrupt
from .keys import Sealer

KeyRange = tuple[bytes, bytes]
"""The keys from the first up to, but not including, the second."""

_FIRST_PAGE = 64
_LAST_PAGE = 4096


def after(prefix: bytes) -> bytes:
    """The first key past all those that start with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


class Buffer:
    """Holds changes back until `flush`, so that a write that fails midway leaves a shared commit clean."""

    __slots__ = ("changes", "hints", "is_write", "slots", "snapshot")

    def __init__(self, snapshot: EngineSnapshot, is_write: bool) -> None:
        self.is_write = is_write
        self.snapshot = snapshot
        self.slots = snapshot.slots
        self.changes: dict[bytes, bytes | None] = {}
        self.hints: list[bytes] = []
        """Keys of changes that are harmless without the rest, and so may be committed early."""

    @property
    def update(self) -> Update:
        return cast(Update, self.snapshot)

    def get(self, key: bytes) -> bytes | None:
        return self.changes[key] if key in self.changes else self.snapshot.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        changes = self.changes
        found = self.snapshot.get_many([key for key in keys if key not in changes] if changes else keys)
        return [changes[key] if key in changes else found.get(key) for key in keys]

    def open(self, key: bytes, sealer: Sealer) -> bytes | None:
        """A row's plain value, or None if there truly is no such row."""
        if (sealed := self.get(key)) is not None:
            return sealer.unseal(sealed, key)
        self.confirm_absent(key, sealer)
        return None

    def confirm_absent(self, key: bytes, sealer: Sealer) -> None:
        """Raise if a missing row is really there under a damaged key.

        Such a row lies beside its old place, and still opens under its true key.
        """
        if key not in self.changes:
            for _, sealed in self.snapshot.neighbours(key):
                try:
                    sealer.unseal(sealed, key)
                except StoreCorrupt:
                    continue
                raise StoreCorrupt("a row's key is damaged")

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """Items with `start <= key < stop`, fetched in growing pages. Those already seen may be changed."""
        limit = _FIRST_PAGE
        while True:
            page = self.snapshot.scan(start, stop, limit, reverse)
            is_last = len(page) < limit
            low, high = start, stop
            if not is_last:
                if reverse:
                    low = stop = page[-1][0]
                else:
                    high = start = page[-1][0] + b"\0"
            if own := {key: value for key, value in self.changes.items() if low <= key < high}:
                merged = sorted((dict(page) | own).items(), reverse=reverse)
                page = [(key, value) for key, value in merged if value is not None]
            yield from page
            if is_last:
                return
            limit = min(limit * 4, _LAST_PAGE)

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        """See `Update.clear`. Like `flush`, this is only for a transaction that does not share its commit."""
        self.flush()
        return self.update.clear(start, stop, limit)

    def flush(self) -> None:
        if self.changes:
            self.update.apply(self.changes)
            self.changes.clear()
