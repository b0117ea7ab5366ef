"""Beacons as locked files: the kernel drops a lock when its holder dies, however it dies."""

import fcntl
import os
import weakref
from contextlib import suppress
from io import FileIO
from pathlib import Path

from . import files

_PREFIX = "beacon-"


class FileBeacon:
    def __init__(self, folder: Path) -> None:
        with files.explained(folder):
            while True:
                self.id = os.urandom(16)
                path = _path(folder, self.id)
                file = files.open_private(path, "x")
                # Another process may take the file for a dead beacon, and remove it, before it is locked.
                if files.try_lock(file.fileno(), fcntl.LOCK_SH) and path.exists():
                    break
                file.close()
        self._put_out = weakref.finalize(self, _put_out, path, file, os.getpid())
        self._put_out.atexit = False  # An exit handler may yet finish the work.
        _lit.add(self)

    def close(self) -> None:
        self._put_out()


_lit: weakref.WeakSet[FileBeacon] = weakref.WeakSet()


def _close_inherited() -> None:
    """A child's copy of a lock would keep the beacon lit after its holder's death."""
    for beacon in list(_lit):
        beacon.close()


os.register_at_fork(after_in_child=_close_inherited)


def is_lit(folder: Path, beacon_id: bytes) -> bool:
    return _probe(_path(folder, beacon_id))


def remove_dead(folder: Path) -> None:
    for path in folder.glob(_PREFIX + "*"):
        _probe(path)


def _path(folder: Path, beacon_id: bytes) -> Path:
    return folder / (_PREFIX + beacon_id.hex())


def _put_out(path: Path, file: FileIO, holder: int) -> None:
    with file, suppress(OSError):
        if os.getpid() == holder:  # A forked child only closes its copy.
            path.unlink()


def _probe(path: Path) -> bool:
    with files.explained(path):
        try:
            with FileIO(path) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
    return False
