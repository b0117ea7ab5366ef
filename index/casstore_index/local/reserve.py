"""Room inside the data file that only urgent writes may use, so that a full disk can be emptied.

It is the file's own unused pages, which no other program can take. Its *core* is always there, and is shared
out by `Tier`. As far as the disk allows it lies past the last page, where no reader can pin it. That also
makes commits faster: a sync that lengthens a file must sync the filesystem's own records too.

Rewriting a large scope needs *working room* as well. That is much larger, so it is taken only once the disk
is short of space.

A commit that takes pages past the file's end, and frees them again, never writes them. It succeeds on a full
disk, but LMDB then hands those pages to later commits, which all fail. The *ballast* is a small file that is
given up to make them real.
"""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

import lmdb

from ..engine import Tier
from ..errors import StoreFull
from . import files

BALLAST = "ballast"
_BALLAST_PAGES = 4

_FEWEST_PAGES, _SMALL_STORE_PAGES, _MOST_PAGES = 20, 96, 4096
_FEWEST_PAGES_AHEAD, _MOST_PAGES_AHEAD = 4, 64

# How many quarters of the core a commit that adds pages must leave unused.
_QUARTERS_LEFT = {Tier.REWRITE: 3, Tier.RECORD: 2}

_LOW_BYTES = 512 << 20
_MOST_WORKING_BYTES, _MOST_MARGIN_BYTES = 256 << 20, 1 << 20
_LOOK_SECONDS = 1.0
# A full check adds a tenth to the work of a small write, so those that clearly fit seldom get one.
_UNCHECKED_COMMITS = 7

# While a reader is further behind than this, commits cannot be counted on to reuse free pages.
_LAG_COMMITS = 8


class Reserve:
    """The data file's spare pages. Only the holder of the write lock may call its methods."""

    def __init__(self, env: lmdb.Environment, file: FileIO, location: str) -> None:
        self._env = env
        self._file = file
        self._location = location
        self._ballast = Path(location, BALLAST)
        self._page_bytes: int = env.stat()["psize"]
        self._next_look = 0.0
        self._safe_pages = self._safe_commit = 0
        self._is_low = False
        self._core_margin = self._working_margin = 0

    def admit(self, txn: "lmdb.Transaction[bytes]", tier: Tier) -> None:
        """Raise `StoreFull` if committing this transaction would take room that its tier must leave."""
        tree = txn.stat()
        live = _live_pages(tree)
        if (live <= self._safe_pages and txn.id() <= self._safe_commit) or tier is Tier.RELIEF:
            return
        if (now := time.monotonic()) > self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._look_at_the_volume()
        core = min(min(_FEWEST_PAGES + live // 32, _SMALL_STORE_PAGES) + live // 256, _MOST_PAGES)
        core += self._core_margin
        whole = core + self._working_pages(tree) if self._is_low else core
        wanted = max(live + whole, self._used_pages() + core)
        if (spare := self._file_pages() - wanted) >= 0:
            # The reserve grows more slowly than the tree, so half of what is spare is surely free to use.
            self._safe_pages, self._safe_commit = live + spare // 2, txn.id() + _UNCHECKED_COMMITS
            return
        if self._try_lengthen(wanted + min(max(live // 64, _FEWEST_PAGES_AHEAD), _MOST_PAGES_AHEAD)):
            self._take_on_ballast()
            return
        # What was erased makes room inside the file, though the disk is as full as before.
        left = whole if tier is Tier.ORDINARY else core * _QUARTERS_LEFT[tier] // 4
        fits = live <= _live_pages(self._env.stat()) or self._try_lengthen(live + left)
        if not fits or (tier is Tier.ORDINARY and self._has_lagging_reader(txn.id())):
            raise StoreFull(self._location)

    def release(self, size: int) -> bool:
        """Hand about `size` bytes back to the filesystem for another store file, and say whether any were."""
        length, self._safe_commit = self._file_pages(), 0
        shorter = max(length - size // self._page_bytes - 2, self._used_pages())
        if shorter < length:
            with suppress(OSError):
                self._file.truncate(shorter * self._page_bytes)
                files.sync(self._file.fileno())  # Some filesystems reuse the blocks only then.
                return True
        return False

    def cover_used_pages(self) -> None:
        """Lengthen the file to the last page that LMDB has handed out, at the cost of the ballast."""
        if self._used_pages() > self._file_pages():
            with suppress(OSError):
                self._ballast.unlink()
            self._try_lengthen(self._used_pages())

    def _take_on_ballast(self) -> None:
        size = _BALLAST_PAGES * self._page_bytes
        with suppress(OSError), files.open_private(self._ballast, "a") as file:
            if missing := max(size - os.fstat(file.fileno()).st_size, 0):
                file.write(os.urandom(missing))  # A filesystem that compresses would keep no room for zeros.

    def _look_at_the_volume(self) -> None:
        with files.explained(self._location):
            volume = os.fstatvfs(self._file.fileno())
        total, free = volume.f_blocks * volume.f_frsize, volume.f_bavail * volume.f_frsize
        self._is_low = total > 0 and free < _LOW_BYTES  # Some filesystems report no size.
        self._working_margin = min(total // 64, _MOST_MARGIN_BYTES) // self._page_bytes
        self._core_margin = self._working_margin if total < _LOW_BYTES else 0

    def _working_pages(self, tree: Mapping[str, Any]) -> int:
        """Rows that move to a new key fill their new pages less well, and a scrub copies payloads."""
        pages = self._working_margin + tree["leaf_pages"] // 2 + tree["overflow_pages"] // 8
        return int(min(pages, _MOST_WORKING_BYTES // self._page_bytes))

    def _try_lengthen(self, pages: int) -> bool:
        """Whether the file now has this many pages."""
        end = os.fstat(self._file.fileno()).st_size
        missing = pages * self._page_bytes - end
        step = 2 * _MOST_PAGES_AHEAD * self._page_bytes
        with suppress(StoreFull), files.explained(self._location):
            if sys.platform != "darwin" and missing > step:  # Zeros would double the cost of a large write.
                os.posix_fallocate(self._file.fileno(), end, missing)
            else:
                for start in range(0, missing, step):
                    files.write_at(self._file, bytes(min(step, missing - start)), end + start)
            return True
        return False

    def _has_lagging_reader(self, commit: int) -> bool:
        snapshots = [line.split()[-1] for line in self._env.readers().splitlines()]
        return any(each.isdigit() and commit - int(each) > _LAG_COMMITS for each in snapshots)

    def _used_pages(self) -> int:
        return self._env.info()["last_pgno"] + 1

    def _file_pages(self) -> int:
        return os.lseek(self._file.fileno(), 0, os.SEEK_END) // self._page_bytes


def _live_pages(tree: Mapping[str, Any]) -> int:
    return int(tree["branch_pages"] + tree["leaf_pages"] + tree["overflow_pages"])
