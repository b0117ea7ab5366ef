"""LMDB's files, map, options and errors, and its write transactions in the engine's terms."""

import errno
import fcntl
import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from io import FileIO
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

import lmdb

from ..engine import Slots, Tier
from ..errors import CasstoreError, StoreCorrupt, StoreFull, StoreUnavailable
from ..patience import Patience
from . import files
from .gate import Visitor
from .pages import structure_faults
from .reserve import Reserve
from .write_lock import Semaphore

T = TypeVar("T")

DATA = "data.mdb"
LOCK = "lock.mdb"

FIRST_MAP_BYTES = 1 << 30

# A reader holds a slot only during a call, and waits for one if all are taken.
_MAX_READERS = 254
_READER_BYTES = 64
_LOCK_FILE_BYTES = _READER_BYTES * (_MAX_READERS + 2)

_DISORDER = "the data file's keys are out of order"
_SAME_PID = (
    "a process in another container has it open under the same process id; give the containers one PID "
    "namespace (docker run --pid=container:NAME, or shareProcessNamespace in Kubernetes), or use PostgreSQL"
)

# LMDB's errors for damaged pages. Its other errors are about limits, locks and handles.
_DAMAGE = (
    lmdb.BadTxnError,
    lmdb.BadValsizeError,
    lmdb.CorruptedError,
    lmdb.CursorFullError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.KeyExistsError,
    lmdb.NotFoundError,
    lmdb.PageFullError,
    lmdb.PageNotFoundError,
)


_STEP_BYTES = 1 << 20
_LEFT_FOR_THE_HOST_BYTES = 128 << 20


def open_lmdb(path: Path, *, temporary: bool = False, readers: int = _MAX_READERS) -> lmdb.Environment:
    """Open a store's folder, or a lone data file that nobody else can see yet."""
    return lmdb.open(
        str(path),
        lib_version=0,
        subdir=not temporary,
        lock=not temporary,
        create=False,
        mode=0o600,
        map_size=_first_size(FIRST_MAP_BYTES),
        max_readers=readers,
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
        try:
            self._share()
            if self._file_bytes() == 0:  # LMDB would start afresh.
                raise StoreCorrupt(f"{self._data} is empty")
            # A creation or compaction may have stopped before its last rename was durable.
            files.sync_folder(folder)
            self.lmdb = open_lmdb(folder, readers=_fill_lock_file(folder / LOCK))
            self.reserve = Reserve(self.lmdb, self._attachment, str(folder))
            # LMDB lets its writable descriptor survive exec, and a host runs programs that it does not trust.
            for descriptor in _descriptors_of(self._data):
                os.set_inheritable(descriptor, False)
            self._semaphore = next(map(Semaphore.named_in, _descriptors_of(folder / LOCK)), None)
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
            return not files.try_lock(self._attachment.fileno(), fcntl.LOCK_EX)
        finally:
            self._share()

    def writing(self, write: Callable[[], T]) -> T:
        """Run a function that makes a write transaction. The caller holds the write lock."""
        return self._semaphore.guarding(self.lmdb, write) if self._semaphore else write()

    def close(self) -> None:
        if hasattr(self, "lmdb"):
            self.lmdb.close()
        self._attachment.close()

    def _share(self) -> None:
        patience = Patience(self._data.parent, f"another program's lock on {DATA}")
        patience.until(lambda: files.try_lock(self._attachment.fileno(), fcntl.LOCK_SH))

    def _file_bytes(self) -> int:
        return os.fstat(self._attachment.fileno()).st_size

    def _check_length(self) -> None:
        """Touching a page past the end of the file would kill the process with SIGBUS."""
        patience = Patience(self._data.parent, "a pause between commits, to check the data file's length")
        while _used_bytes(self.lmdb) > self._file_bytes():
            # LMDB may leave free pages at the end unwritten, so only a walk of the tree can tell.
            commit = self.lmdb.info()["last_txnid"]
            if not structure_faults(self._data):
                return
            if self.lmdb.info()["last_txnid"] == commit:
                raise StoreCorrupt(f"{self._data} is cut short")
            patience.nap()


def _fill_lock_file(path: Path) -> int:
    """LMDB maps it with holes, and touching one on a full disk would kill the process with SIGBUS.

    Gives the number of readers to ask for, which is lower if the disk had room for only part of the file.
    """
    if path.exists() and path.stat().st_blocks * 512 >= _LOCK_FILE_BYTES:
        return _MAX_READERS
    with FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:  # LMDB's own test of whether anyone is using the file. The first to do so resets it anyway.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
        except (BlockingIOError, PermissionError):
            return _MAX_READERS  # LMDB then goes by the file's length.
        filled = os.pwrite(file.fileno(), bytes(_LOCK_FILE_BYTES), 0)
        file.truncate(filled)
    return _MAX_READERS if filled == _LOCK_FILE_BYTES else filled // _READER_BYTES - 3


def _descriptors_of(path: Path) -> Iterator[int]:
    status = path.stat()
    for name in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(name.name)), status):
                yield int(name.name)


class LmdbUpdate(Visitor):
    """An `Update`, whose reading methods `LmdbSnapshot` inherits.

    A cursor keeps its transaction alive, so each is closed before its method returns.
    """

    __slots__ = ("slots", "tier", "txn")

    def __init__(self, txn: "lmdb.Transaction[bytes]", slots: Slots, tier: Tier) -> None:
        self.txn = txn
        self.tier = tier
        self.slots = slots

    def get(self, key: bytes, /) -> bytes | None:
        return self.txn.get(key)

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        # A cursor's `getmulti` gives up the GIL three times for each key, and `get` once.
        values = list(map(self.txn.get, keys))
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        LmdbUpdate.neighbours(self, stop if reverse else start)
        with self.txn.cursor() as cursor:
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
        """The items around a key. LMDB has no checksums, so a damaged key shows up here, or as disorder."""
        with self.txn.cursor() as cursor:
            above = list(islice(cursor.iternext(), 2)) if cursor.set_range(key) else []
        # A new cursor, since a positioned one would search from its position.
        with self.txn.cursor() as cursor:
            has_below = cursor.prev() if cursor.set_range(key) else cursor.last()
            below = list(islice(cursor.iterprev(), 2)) if has_below else []
        keys = [each for each, _ in [*below[::-1], (key, b""), *above]]
        if keys != sorted(keys):
            raise StoreCorrupt(_DISORDER)
        return below[:1] + above[:1]

    def lock(self, name: bytes) -> None:
        """LMDB has one writer at a time, who thereby holds every lock."""

    def set_tier(self, tier: Tier) -> None:
        self.tier = tier

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        puts = []
        for key in sorted(changes):  # Ascending inserts leave pages full.
            if (value := changes[key]) is None:
                self.txn.delete(key)
            else:
                puts.append((key, value))
        self.txn.cursor().putmulti(puts)

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        cursor, count = self.txn.cursor(), 0
        while count < limit and cursor.set_range(start) and cursor.key() < stop:
            cursor.delete()
            count += 1
        return count


def commit_nothing(env: lmdb.Environment) -> None:
    """LMDB reuses the pages that a commit freed only after one more commit. This is the smallest."""
    with env.begin(write=True) as txn, txn.cursor() as cursor:
        if cursor.first():
            cursor.put(*cursor.item())


def hold_back_pages(env: lmdb.Environment) -> None:
    """Free a few pages, which the next commit cannot use. However large it is, one more can then follow."""
    with env.begin(write=True) as txn, txn.cursor() as cursor:
        for first_byte in range(256):  # One row of each kind, since those lie on different pages.
            if cursor.set_range(bytes([first_byte])) and cursor.key()[0] == first_byte:
                cursor.put(*cursor.item())


def explain(error: lmdb.Error, folder: Path) -> CasstoreError:
    """Translate one of LMDB's errors into casstore's."""
    code = getattr(error, "code", 0)
    if code == errno.EIO:  # LMDB also reports a short write as EIO, which is how a full disk usually shows.
        return files.explain_short_write(folder / DATA)
    if code == errno.EAGAIN:  # A reader locks the byte of the lock file that its process id names.
        return StoreUnavailable(str(folder), _SAME_PID)
    if code > 0:
        return files.explain(code, folder)
    if isinstance(error, lmdb.TxnFullError):
        return StoreFull(str(folder))
    if isinstance(error, _DAMAGE):
        return StoreCorrupt(f"LMDB reports {error.reason}")
    return StoreUnavailable(str(folder), str(error))


def _affordable(wanted: int) -> int:
    """How much of `wanted` bytes can be mapped while leaving the host as much address space again, or 0."""
    while wanted >= _STEP_BYTES:
        try:
            mmap.mmap(-1, wanted + max(wanted, _LEFT_FOR_THE_HOST_BYTES), mmap.MAP_PRIVATE, prot=0).close()
        except OSError:
            wanted //= 2
        else:
            break
    return wanted - wanted % _STEP_BYTES


def _first_size(wanted: int) -> int:
    """The map's size at opening. LMDB raises it to the size of the data."""
    return _affordable(wanted) or _STEP_BYTES


def is_outgrown(env: lmdb.Environment) -> bool:
    """Whether another process has written past the end of this one's map."""
    return _used_bytes(env) > env.info()["map_size"]


def _used_bytes(env: lmdb.Environment) -> int:
    return (env.info()["last_pgno"] + 1) * env.stat()["psize"]


def larger_size(env: lmdb.Environment) -> int:
    """The map's next size: fourfold, if there is room.

    The room is checked first, because LMDB is left with no map at all if a new one fails.
    """
    size = env.info()["map_size"]
    more = _affordable(3 * size)
    if not more:
        raise OSError(errno.ENOMEM, "mmap")
    return size + more


def write_new_data_file(folder: Path, batches: Iterable[Sequence[tuple[bytes, bytes]]]) -> None:
    """Build a data file from rows in key order. It holds them and nothing else, not even in free pages."""
    temporary = files.temporary_of(folder / DATA)
    temporary.unlink(missing_ok=True)
    try:
        with open_lmdb(temporary, temporary=True) as env:
            for batch in batches:
                while not _try_append(env, batch):
                    env.set_mapsize(larger_size(env))
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, lmdb.Error):
            raise explain(error, folder) from error
        raise


def _try_append(env: lmdb.Environment, batch: Sequence[tuple[bytes, bytes]]) -> bool:
    try:
        with env.begin(write=True) as txn:
            txn.cursor().putmulti(batch)
    except lmdb.MapFullError:
        return False
    return True
