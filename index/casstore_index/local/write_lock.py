"""The lock that a process holds while it writes. LMDB's own has no time limit, and is not fair.

It is made of POSIX locks on an empty file, which the kernel drops when their process dies. A waiter locks the
byte whose offset is the time at which it came. To write, it locks every byte up to that one, which it can do
only after all who came earlier have left.

Where LMDB's own lock is a POSIX semaphore, a writer that dies would hold it for good. So a writer marks
LMDB's lock file while it may hold the semaphore. Whoever has the store's write lock and finds that mark knows
that the writer is dead, and recovers as LMDB does for a robust mutex.
"""

import fcntl
import os
import struct
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

import lmdb

from ..errors import StoreUnavailable
from ..patience import Patience
from . import files

T = TypeVar("T")

# The lock file's header in LMDB 0.9, when it is built with semaphores. The mark lies in its padding.
_COMMIT_OFFSET, _NAME_OFFSET, _MARK_OFFSET = 40, 64, 127
_NAME_BYTES = 32


WRITE_LOCK = "write.lock"
AWAITED = "the write lock, which a stopped process or a long write may be holding"

# Each handover leaves the lock idle a while, so a process that has waited may go on writing for this long.
_TURN_NANOSECONDS = 15_000_000
# After this long a waiter takes the lock whenever it is free, since one that came earlier may be stopped.
_COURTESY_SECONDS = 1.0


class Semaphore:
    def __init__(self, lock_file: int, name: bytes) -> None:
        import ctypes

        self._lock_file = lock_file
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.sem_open.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._libc.sem_open(name, 0))
        if self._handle.value in (None, ctypes.c_void_p(-1).value):
            raise OSError(ctypes.get_errno(), "sem_open")
        weakref.finalize(self, self._libc.sem_close, self._handle).atexit = False

    @classmethod
    def named_in(cls, lock_file: int) -> Self | None:
        """The lock file's semaphore, if any. Pass LMDB's descriptor: closing another drops LMDB's locks."""
        name = os.pread(lock_file, _NAME_BYTES, _NAME_OFFSET).partition(b"\0")[0]
        return cls(lock_file, name) if name.startswith(b"/MDBw") else None

    def guarding(self, env: lmdb.Environment, write: Callable[[], T]) -> T:
        if os.pread(self._lock_file, 1, _MARK_OFFSET) == b"\1":
            # The writer may have died between making its commit and announcing it.
            os.pwrite(self._lock_file, struct.pack("=Q", env.info()["last_txnid"]), _COMMIT_OFFSET)
            self._libc.sem_trywait(self._handle)  # It may also have died without the semaphore.
            self._libc.sem_post(self._handle)
        os.pwrite(self._lock_file, b"\1", _MARK_OFFSET)
        try:
            return write()
        finally:
            os.pwrite(self._lock_file, b"\0", _MARK_OFFSET)


class WriteLock:
    """The store's write lock between processes. Only one thread of a process may use it at a time."""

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
