"""The lock that a process holds while it writes. LMDB's own has no time limit, and is not fair.

It is made of POSIX locks on an empty file, which the kernel drops when their process dies. A waiter locks
the byte whose offset is the time at which it came. To write, it locks every byte up to that one, which it
can do only after all who came earlier have left.
"""

import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..errors import StoreUnavailable
from ..patience import Patience
from . import files

T = TypeVar("T")

WRITE_LOCK = "write.lock"
AWAITED = "the write lock, which a stopped process or a long write may be holding"

# Each handover leaves the lock idle a while, so a process that has waited may go on writing for this long.
_TURN_NANOSECONDS = 15_000_000
# After this long a waiter takes the lock whenever it is free, since one that came earlier may be stopped.
_COURTESY_SECONDS = 1.0


class WriteLock:
    """For one thread of a process at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = files.open_private(folder / WRITE_LOCK, "a")
        self._turn_ends = 0

    def holding(self, work: Callable[[], T], before_waiting: Callable[[], None]) -> T:
        try:
            now = time.monotonic_ns()
            if not self._take(0, 0 if now < self._turn_ends else now):
                before_waiting()
                self._queue()
                self._turn_ends = time.monotonic_ns() + _TURN_NANOSECONDS
            return work()
        finally:
            if not self._file.closed:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

    def is_current(self) -> bool:
        """Whether the folder still holds the file that was opened."""
        return os.path.samestat(os.fstat(self._file.fileno()), (self._folder / WRITE_LOCK).stat())

    def close(self) -> None:
        self._file.close()

    def _queue(self) -> None:
        patience = Patience(self._folder, AWAITED)
        arrival, has_place = time.monotonic_ns(), False
        while not self._take(0, arrival if patience.waited < _COURTESY_SECONDS else 0):
            if not has_place:  # The holder's bytes may reach past an earlier time.
                arrival = time.monotonic_ns()
                has_place = self._take(arrival, arrival)
            patience.nap()

    def _take(self, first: int, last: int) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, last - first + 1, first)
        except (BlockingIOError, PermissionError):  # POSIX allows either.
            return False
        except OSError as error:
            raise files.explain(error.errno, self._folder) from error
        except ValueError:
            raise StoreUnavailable(str(self._folder), "the store is closed") from None
        return True
