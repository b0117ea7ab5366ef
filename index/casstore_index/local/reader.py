"""A read transaction that a fork or a remap need not wait for, and that nothing can keep alive.

The binding frees a reader's slot only with the transaction object, and a traceback keeps every frame's
variables. So the one reference to that object is `LmdbSnapshot.txn`, and replacing it ends the transaction.
In a forked child, that leaves the parent's slot alone.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import lmdb

from ..engine import Slots
from .environment import LmdbUpdate
from .gate import Gate


class Detached(Exception):
    """The environment was closed or remapped, so the work must start again."""


class _Ended:
    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("_") else Detached)(name)


ENDED: Any = _Ended()


class LmdbSnapshot(LmdbUpdate):
    """An `EngineSnapshot`, for one thread at a time. It is busy only while a call passes the gate."""

    __slots__ = ("_gate",)

    def __init__(self, gate: "Gate[LmdbSnapshot]", slots: Slots) -> None:
        self.txn = ENDED
        self.slots = slots
        self.is_busy = False
        self._gate = gate

    def begin(self, attached: Callable[[], lmdb.Environment]) -> None:
        self._gate.passing(self, self._begin, attached)

    def commit_id(self) -> int:
        return self._gate.passing(self, lambda: self.txn.id())

    def get(self, key: bytes, /) -> bytes | None:
        try:  # `Gate.passing`, inlined because the call would cost more than the lookup.
            self.is_busy = True
            if not self._gate.keepers:
                return self.txn.get(key)
        finally:
            self.is_busy = False
        return self._gate.passing(self, LmdbUpdate.get, self, key)

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return self._gate.passing(self, LmdbUpdate.get_many, self, keys)

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        return self._gate.passing(self, LmdbUpdate.scan, self, start, stop, limit, reverse)

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        return self._gate.passing(self, LmdbUpdate.neighbours, self, key)

    def _begin(self, attached: Callable[[], lmdb.Environment]) -> None:
        try:
            self.txn = attached().begin()
        except lmdb.ReadersFullError:
            attached().reader_check()  # Free the slots of dead readers.
            raise
        if self not in self._gate.inside:  # Begun on behalf of another thread, which has since given up.
            self.txn = ENDED
