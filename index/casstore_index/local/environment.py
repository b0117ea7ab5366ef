"""LMDB's files, options and errors, and its transactions in the engine's terms."""

import errno
import fcntl
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import FileIO
from itertools import islice, takewhile
from pathlib import Path

import lmdb

from ..engine import Slots
from ..errors import CasstoreError, StoreCorrupt, StoreFull, StoreUnavailable
from . import files
from .pages import structure_faults

DATA = "data.mdb"
LOCK = "lock.mdb"

# Address space, not memory or disk. The map grows fourfold whenever it fills.
FIRST_MAP_BYTES = 1 << 30

# A reader holds a slot only during a call, and waits for one if all are taken.
_MAX_READERS = 254

_FEWEST_PAGES_AHEAD, _MOST_PAGES_AHEAD = 8, 64

_DISORDER = "the data file's keys are out of order"


def open_lmdb(path: Path, *, draft: bool = False) -> lmdb.Environment:
    """Open a store's folder, or a lone data file that nobody else can see yet."""
    return lmdb.open(
        str(path),
        lib_version=0,
        subdir=not draft,
        lock=not draft,
        create=False,
        mode=0o600,
        map_size=FIRST_MAP_BYTES,
        max_readers=_MAX_READERS,
        max_spare_txns=0,  # A spare would keep its reader slot across a fork.
        sync=True,
        metasync=True,
        writemap=False,
        meminit=True,  # Otherwise stale heap memory, plaintext included, pads the pages on disk.
    )


class Environment:
    """A process's one attachment to a store. The caller holds the folder's lock while making it."""

    def __init__(self, folder: Path) -> None:
        self._data = folder / DATA
        # Compaction looks for this shared lock. LMDB's own locks are on the other file.
        self._attachment = FileIO(self._data, "r+")
        self._written_bytes = 0
        try:
            fcntl.flock(self._attachment, fcntl.LOCK_SH)
            if self._file_bytes() == 0:  # LMDB would start afresh.
                raise StoreCorrupt(f"{self._data} is empty")
            # A creation or compaction may have stopped before its last rename was durable.
            files.sync_folder(folder)
            self.lmdb = open_lmdb(folder)
            self._page_bytes = self.lmdb.stat()["psize"]
            self._keep_from_children()
            self.lmdb.reader_check()
            self._check_length()
        except BaseException:
            self.close()
            raise

    def is_current(self) -> bool:
        """Whether the folder still holds the data file that was opened."""
        return os.path.samestat(os.fstat(self._attachment.fileno()), self._data.stat())

    def is_shared(self) -> bool:
        """Whether another process is attached. The caller holds the folder's lock."""
        try:
            fcntl.flock(self._attachment, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            fcntl.flock(self._attachment, fcntl.LOCK_SH)
        return False

    def write_ahead(self) -> None:
        """Keep some zeros past the last page, at the start of a write transaction.

        A sync that lengthens the file must also sync the filesystem's own records. This way few do.
        """
        used = self._used_bytes()
        if used + self._page_bytes < self._written_bytes:
            return
        end = self._written_bytes = self._file_bytes()
        if used + self._page_bytes >= end >= used:
            pages = min(max(used // self._page_bytes // 64, _FEWEST_PAGES_AHEAD), _MOST_PAGES_AHEAD)
            with suppress(OSError):  # The commit may need no room.
                self._written_bytes += os.pwrite(
                    self._attachment.fileno(), bytes(pages * self._page_bytes), end
                )

    def close(self) -> None:
        if hasattr(self, "lmdb"):
            self.lmdb.close()
        self._attachment.close()

    def _used_bytes(self) -> int:
        return (self.lmdb.info()["last_pgno"] + 1) * self._page_bytes

    def _file_bytes(self) -> int:
        return os.fstat(self._attachment.fileno()).st_size

    def _keep_from_children(self) -> None:
        """LMDB lets its writable descriptor survive exec, and a host runs programs that it does not trust."""
        ours = os.fstat(self._attachment.fileno())
        for name in Path("/dev/fd").glob("*"):
            with suppress(OSError):
                if os.path.samestat(os.fstat(int(name.name)), ours):
                    os.set_inheritable(int(name.name), False)

    def _check_length(self) -> None:
        """Touching a page past the end of the file would kill the process with SIGBUS."""
        if self._used_bytes() > self._file_bytes():
            # LMDB may leave free pages at the end unwritten, so only a walk of the tree can tell.
            with self.lmdb.begin(write=True):
                if structure_faults(self._data):
                    raise StoreCorrupt(f"{self._data} is cut short")


class Transaction:
    """Both a `Snapshot` and an `Update`, according to how LMDB's transaction was begun."""

    __slots__ = ("_txn", "get", "slots")

    def __init__(self, txn: "lmdb.Transaction[bytes]", slots: Slots) -> None:
        self._txn = txn
        self.get: Callable[[bytes], bytes | None] = txn.get
        self.slots = slots

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        # A cursor's `getmulti` gives up the GIL three times for each key, and `get` once.
        values = list(map(self._txn.get, keys))
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        self.neighbours(stop if reverse else start)
        cursor = self._txn.cursor()
        if reverse:
            found = cursor.prev() if cursor.set_range(stop) else cursor.last()
            items = takewhile(lambda item: item[0] >= start, cursor.iterprev())
        else:
            found = cursor.set_range(start)
            items = takewhile(lambda item: item[0] < stop, cursor.iternext())
        page = list(islice(items, limit)) if found else []
        moved_on = len(page) < limit and cursor.key() and (cursor.prev() if reverse else cursor.next())
        if moved_on and start <= cursor.key() < stop:  # A damaged key ended the range early.
            raise StoreCorrupt(_DISORDER)
        return page

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        """LMDB has no checksums. A search that a damaged key misleads ends beside it, or out of order."""
        cursor = self._txn.cursor()
        above = list(islice(cursor.iternext(), 2)) if cursor.set_range(key) else []
        cursor = self._txn.cursor()  # One that has a position searches from there.
        has_below = cursor.prev() if cursor.set_range(key) else cursor.last()
        below = list(islice(cursor.iterprev(), 2)) if has_below else []
        keys = [each for each, _ in [*below[::-1], (key, b""), *above]]
        if keys != sorted(keys):
            raise StoreCorrupt(_DISORDER)
        return below[:1] + above[:1]

    def lock(self, name: bytes) -> None:
        """LMDB has one writer at a time, who thereby holds every lock."""

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        puts = []
        for key in sorted(changes):  # Ascending inserts leave pages full.
            if (value := changes[key]) is None:
                self._txn.delete(key)
            else:
                puts.append((key, value))
        self._txn.cursor().putmulti(puts)

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        cursor, count = self._txn.cursor(), 0
        while count < limit and cursor.set_range(start) and cursor.key() < stop:
            cursor.delete()
            count += 1
        return count


def explain(error: lmdb.Error, folder: Path) -> CasstoreError:
    """The error for one of LMDB's."""
    code = getattr(error, "code", 0)
    if code == errno.EIO:  # LMDB's word for a short write too, which is how a disk usually fills.
        return files.explain_short_write(folder / DATA)
    if code > 0:
        return files.explain(code, folder)
    if isinstance(error, lmdb.TxnFullError):
        return StoreFull(str(folder))
    if code == 0 or isinstance(error, lmdb.PanicError):
        return StoreUnavailable(str(folder), str(error))
    return StoreCorrupt(f"LMDB reports {error.reason}")
