"""Room inside the data file that only urgent writes may use, so that a full disk can be emptied.

It is the file's own unused pages, which no other program can take. As far as the disk allows they lie past
the last page, where no reader can pin them. That also makes commits faster: a sync that lengthens a file must
sync the filesystem's own records too, and this way few do.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from typing import Any

import lmdb

from ..errors import StoreFull
from . import files

_FEWEST_PAGES, _SMALL_STORE_PAGES, _MOST_PAGES = 20, 96, 4096
_FEWEST_PAGES_AHEAD, _MOST_PAGES_AHEAD = 4, 64

# While a reader is further behind than this, commits cannot be counted on to reuse free pages.
_LAG_COMMITS = 8


class Reserve:
    """The data file's spare pages. Only the holder of the write lock may call its methods."""

    def __init__(self, env: lmdb.Environment, file: FileIO, location: str) -> None:
        self._env = env
        self._file = file
        self._location = location
        self._page_bytes: int = env.stat()["psize"]

    def admit(self, txn: "lmdb.Transaction[bytes]") -> None:
        """Raise `StoreFull` unless the reserve will be whole after this ordinary transaction commits."""
        live, used, length = _live_pages(txn.stat()), self._used_pages(), self._file_pages()
        reserve = min(min(_FEWEST_PAGES + live // 32, _SMALL_STORE_PAGES) + live // 256, _MOST_PAGES)
        if length >= max(live, used) + reserve:
            return
        ahead = min(max(live // 64, _FEWEST_PAGES_AHEAD), _MOST_PAGES_AHEAD)
        try:
            self._lengthen(max(live, used) + reserve + ahead)
        except OSError as error:
            failure = files.explain(error.errno, self._location)
            if not isinstance(failure, StoreFull):
                raise failure from error
            # What was erased makes room inside the file, though the disk is as full as before.
            fits = self._file_pages() >= live + reserve or live <= _live_pages(self._env.stat())
            if not fits or self._has_lagging_reader(txn.id()):
                raise failure from error

    def release(self, size: int) -> bool:
        """Hand about `size` bytes back to the filesystem for another store file, and say whether any were."""
        length = self._file_pages()
        shorter = max(length - size // self._page_bytes - 2, self._used_pages())
        if shorter < length:
            with suppress(OSError):
                self._file.truncate(shorter * self._page_bytes)
                files.sync(self._file.fileno())  # Some filesystems reuse the blocks only then.
                return True
        return False

    def _lengthen(self, pages: int) -> None:
        end = os.fstat(self._file.fileno()).st_size
        missing = pages * self._page_bytes - end
        step = 2 * _MOST_PAGES_AHEAD * self._page_bytes
        if sys.platform != "darwin" and missing > step:  # Zeros would double the cost of a large write.
            os.posix_fallocate(self._file.fileno(), end, missing)
            return
        for start in range(0, missing, step):
            files.write_at(self._file, bytes(min(step, missing - start)), end + start)

    def _has_lagging_reader(self, commit: int) -> bool:
        snapshots = [line.split()[-1] for line in self._env.readers().splitlines()]
        return any(each.isdigit() and commit - int(each) > _LAG_COMMITS for each in snapshots)

    def _used_pages(self) -> int:
        return self._env.info()["last_pgno"] + 1

    def _file_pages(self) -> int:
        return os.lseek(self._file.fileno(), 0, os.SEEK_END) // self._page_bytes


def _live_pages(tree: Mapping[str, Any]) -> int:
    return int(tree["branch_pages"] + tree["leaf_pages"] + tree["overflow_pages"])
