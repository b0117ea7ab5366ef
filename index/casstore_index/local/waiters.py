"""Waiting for rows to change. LMDB cannot signal another process, so one thread looks on behalf of all."""

import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Protocol

from ..engine import Slots
from ..errors import CasstoreError
from .gate import Gate
from .reader import LmdbSnapshot

_POLL_SECONDS = 0.01
# However many wait, looking for them takes no more than this share of a core.
_POLL_SHARE = 0.1

Read = Callable[[Callable[[LmdbSnapshot], None]], None]


class Alarm(Protocol):
    """Like a `threading.Event`. A waiter that stops waiting sets it too, so that the poller drops it."""

    def set(self) -> None: ...

    def is_set(self) -> bool: ...


ALARM: ContextVar[Alarm | None] = ContextVar("alarm", default=None)
"""Set by asyncio tasks, which must not block a thread. A wait then returns at once, and a change sets it."""


class Witness(LmdbSnapshot):
    """A snapshot that notes what was read from it."""

    def __init__(self, gate: Gate[LmdbSnapshot], slots: Slots) -> None:
        super().__init__(gate, slots)
        self.compared_at = -1
        self.seen: dict[bytes, bytes | None] = {}
        self.has_scanned = False

    def get(self, key: bytes, /) -> bytes | None:
        value = self.seen[key] = super().get(key)
        return value

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = super().get_many(keys)
        self.seen.update((key, found.get(key)) for key in keys)
        return found

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        self.has_scanned = True
        return super().scan(start, stop, limit, reverse)


class Waiters:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._latch = threading.Lock()
        self._waiting: dict[Alarm, Witness] = {}
        self._is_polling = False

    def wait(self, witness: Witness, timeout: float) -> None:
        """Return once something that the witness saw may have changed, or time is up."""
        woken = threading.Event()
        try:
            self.watch(witness, woken)
            woken.wait(min(timeout, threading.TIMEOUT_MAX))
        finally:
            self._waiting.pop(woken, None)

    def watch(self, witness: Witness, alarm: Alarm) -> None:
        with self._latch:
            self._waiting[alarm] = witness
            if not self._is_polling:
                threading.Thread(target=self._poll, name="casstore-waiters", daemon=True).start()
                self._is_polling = True

    def _poll(self) -> None:
        cost = 0.0
        while True:
            time.sleep(max(_POLL_SECONDS, cost / _POLL_SHARE))
            began = time.thread_time()
            with self._latch:
                for alarm in self._waiting.copy():
                    if alarm.is_set():
                        self._waiting.pop(alarm, None)
                if not self._waiting:
                    self._is_polling = False
                    return
            try:
                self._read(self._compare)
            except CasstoreError:  # Wake every waiter, so that each gets the error from its own read.
                for alarm in self._waiting.copy():
                    alarm.set()
            cost = time.thread_time() - began

    def _compare(self, reader: LmdbSnapshot) -> None:
        latest = reader.commit_id()
        behind = [(alarm, each) for alarm, each in self._waiting.copy().items() if each.compared_at != latest]
        now = reader.get_many(list({key for _, witness in behind for key in witness.seen}))
        for alarm, witness in behind:
            witness.compared_at = latest
            if witness.has_scanned or any(now.get(key) != value for key, value in witness.seen.items()):
                alarm.set()
