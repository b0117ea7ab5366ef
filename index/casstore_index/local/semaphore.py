"""On macOS, LMDB's write lock is a named semaphore, which stays taken when its holder dies.

So a writer marks LMDB's lock file while it may hold the semaphore. Whoever has the store's own write lock
and finds that mark knows that the writer is dead, and does what LMDB does for a robust mutex.
"""

import os
import struct
import weakref
from collections.abc import Callable
from typing import Self, TypeVar

import lmdb

T = TypeVar("T")

# The lock file's header in LMDB 0.9, when it is built with semaphores. The mark lies in its padding.
_COMMIT_OFFSET, _NAME_OFFSET, _MARK_OFFSET = 40, 64, 127
_NAME_BYTES = 32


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
        """Give it LMDB's own descriptor, since closing any other would drop LMDB's locks."""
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
