"""Private files, written so that they survive a power cut."""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from ..errors import CasstoreError, StoreFull, StoreUnavailable
from ..patience import Patience

TEMPORARY_SUFFIX = ".new"

_PROBE_BYTES = 4096


def exists(path: Path) -> bool:
    """Whether the path exists. A broken link on the way raises, since it may mean an unmounted volume."""
    if path.exists():
        return True
    for each in path, *path.parents:
        if each.is_symlink() and not each.exists():
            reason = f"it is a broken link to {each.readlink()}; create or mount that, or remove the link"
            raise StoreUnavailable(str(each), reason)
    return False


def open_private(path: Path, mode: str) -> FileIO:
    return FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def write_at(file: FileIO, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):  # A short write is followed by the error that explains it.
        done += os.pwrite(file.fileno(), data[done:], offset + done)


def write_durably(file: FileIO, data: bytes) -> None:
    write_at(file, data, 0)
    sync(file.fileno())


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
    else:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def temporary_of(path: Path) -> Path:
    """Where a file is built before `publish` gives it its name."""
    return path.with_name(path.name + TEMPORARY_SUFFIX)


def write_temporary(path: Path, data: bytes) -> None:
    with open_private(temporary_of(path), "w") as file:
        write_durably(file, data)


def publish(path: Path) -> None:
    temporary_of(path).replace(path)
    sync_folder(path.parent)


def publish_over(path: Path) -> None:
    """Publish a temporary file, and then destroy the file that it replaced."""
    with FileIO(path, "r+") as old:
        publish(path)
        _blank(old)


def destroy_temporary(path: Path) -> None:
    """Leave nothing of a temporary file that was never published."""
    with suppress(FileNotFoundError), FileIO(temporary_of(path), "r+") as temporary:
        _blank(temporary)
        temporary_of(path).unlink()


def _blank(file: FileIO) -> None:
    write_durably(file, bytes(os.fstat(file.fileno()).st_size))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Exclude every other thread and process that is creating, opening or compacting this store."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        patience = Patience(folder, "the folder's lock, which is held to create, open or compact the store")
        patience.until(lambda: try_lock(descriptor, fcntl.LOCK_EX))
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a fork copied the descriptor.
        os.close(descriptor)


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def explain(code: int | None, path: Path | str) -> CasstoreError:
    """Translate an operating system's error number into one of casstore's errors."""
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StoreFull(str(path))
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        return StoreUnavailable(
            str(path), "it is read-only or not this user's; even readers must write there"
        )
    if code == errno.ENOMEM:
        return StoreUnavailable(str(path), "there is no memory or address space to map it; see `ulimit -v`")
    return StoreUnavailable(str(path), os.strerror(code or errno.EIO))


def explain_short_write(path: Path) -> CasstoreError:
    """Find out why LMDB reported EIO, which may mean a full disk, by writing to a new file at that offset."""
    probe = path.with_name(".room")
    try:
        with open_private(probe, "w") as file:
            probe.unlink(missing_ok=True)
            os.pwrite(file.fileno(), bytes(_PROBE_BYTES), path.stat().st_size if path.exists() else 0)
    except OSError as error:
        return explain(error.errno, path.parent)
    return explain(errno.EIO, path.parent)


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error.errno, path) from error
