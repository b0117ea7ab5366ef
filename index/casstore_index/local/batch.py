"""One write transaction that many writers share.

Each call into LMDB gives up the GIL, which the writers' own threads are waiting to take. So a row is read
from LMDB once, and written once, however many of them touch it.
"""

from collections.abc import Mapping, Sequence

from .environment import Transaction


class Batch:
    """An `Update`. Call `flush` before committing."""

    __slots__ = ("_changes", "_known", "_txn", "lock", "slots")

    def __init__(self, txn: Transaction) -> None:
        self._txn = txn
        self._known: dict[bytes, bytes | None] = {}
        self._changes: dict[bytes, bytes | None] = {}
        self.slots = txn.slots
        self.lock = txn.lock

    def get(self, key: bytes, /) -> bytes | None:
        if key not in self._known:
            self._known[key] = self._txn.get(key)
        return self._known[key]

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {key: value for key in keys if (value := self.get(key)) is not None}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        self.flush()
        return self._txn.scan(start, stop, limit, reverse)

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        self.flush()
        return self._txn.neighbours(key)

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        self._known.update(changes)
        self._changes.update(changes)

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        self.flush()
        self._known.clear()
        return self._txn.clear(start, stop, limit)

    def flush(self) -> None:
        self._txn.apply(self._changes)
        self._changes = {}  # Only now, or one writer's failed flush would drop the others' rows.
