"""Opening a store's folder, and creating one.

Creation writes the master key, then the keyring, then the data file, each whole and by rename. A store
exists once its data file does, so a creation that was cut short is simply done again.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..directory import first_rows
from ..errors import NotAStore, StoreCorrupt, StoreNotFound, ValidationError, WrongKey
from ..index import Index, directory_sealer
from ..keyring import BLANK, FORMAT, Keyring, make_header
from ..keys import KEY_BYTES, Sealer, given_key, key_file_content, read_key_file
from ..patience import Patience
from . import files
from .engine import KEYRING, LmdbEngine
from .environment import DATA, LOCK, write_new_data_file
from .pages import check_meta_pages
from .reserve import BALLAST
from .slots import SlotFile
from .write_lock import WRITE_LOCK

MASTER_KEY = "master.key"
SETTINGS = "casstore.toml"

_OWN_FILES = {
    name + suffix for name in (MASTER_KEY, KEYRING, DATA) for suffix in ("", files.TEMPORARY_SUFFIX)
}
# What a folder may hold and still count as empty, besides hidden files.
_ALLOWED = _OWN_FILES | {LOCK, WRITE_LOCK, BALLAST, SETTINGS, "lost+found"}


_EARLIER_RELEASE = "the processes of an earlier release to close it; stop them, so that it can be upgraded"


def open_folder(folder: Path, key: bytes | str | None, create: bool, *, catch_up: bool = True) -> Index:
    given = given_key(key)
    with files.explained(folder):
        if folder.exists() and not folder.is_dir():
            raise NotAStore(str(folder), FORMAT)
        if not files.exists(folder / DATA):
            _create(folder, given, create)
        if not files.exists(folder / KEYRING):
            raise StoreCorrupt(f"{folder / KEYRING} is missing, unless {DATA} is another program's")
        # The format and the key are checked before LMDB touches anything.
        keyring = _unlock(folder, key)
        check_meta_pages(folder / DATA)
        slots = SlotFile(folder / KEYRING)
        if catch_up and keyring.is_outdated(slots) and not LmdbEngine.is_attached(folder):
            # An earlier release checks the format only on opening, and would take newer rows for damage.
            # A process of this release may be attached too, but then it is about to make the upgrade.
            Patience(folder, _EARLIER_RELEASE).until(
                lambda: _is_unused(folder) or not keyring.is_outdated(slots)
            )
    return Index(LmdbEngine.attach(folder), keyring, catch_up=catch_up)


def kept_keys(folder: Path) -> Iterator[bytes]:
    """A rotation's new key is first in a temporary file and then in the key file, and may move meanwhile."""
    path = folder / MASTER_KEY
    for candidate in path, files.temporary_of(path):
        with suppress(WrongKey, ValidationError):
            yield read_key_file(candidate)
    yield read_key_file(path)


def write_new_master_key(folder: Path, key: bytes) -> None:
    files.write_temporary(folder / MASTER_KEY, key_file_content(key))


def make_folder(folder: Path) -> None:
    if not files.exists(folder):
        make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        files.sync_folder(folder.parent)


def _create(folder: Path, key: bytes | None, create: bool) -> None:
    if create:
        make_folder(folder)
    elif not folder.exists():
        raise StoreNotFound(str(folder))
    with files.locked(folder):
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if DATA in names:
            return
        if names - _ALLOWED:
            raise NotAStore(str(folder), FORMAT)
        slots = SlotFile(folder / KEYRING)
        if LOCK in names or (KEYRING in names and len(slots.read_all()) > 2):
            raise StoreCorrupt(f"{folder / DATA} is missing")
        if not create:
            raise StoreNotFound(str(folder))
        # Checked first, because the chmod below would make the folder writable.
        if not folder.stat().st_mode & 0o200:
            raise files.explain(errno.EACCES, folder)
        if folder.stat().st_uid == os.geteuid():
            folder.chmod(0o700)
        with suppress(PermissionError):  # Whoever made the folder may not have made its name durable.
            files.sync_folder(folder.parent)
        if key is None:
            if MASTER_KEY not in names:
                write_new_master_key(folder, os.urandom(KEY_BYTES))
                files.publish(folder / MASTER_KEY)
            key = read_key_file(folder / MASTER_KEY)
        root = os.urandom(KEY_BYTES)
        slots.create([make_header(Sealer(key), root), BLANK])
        write_new_data_file(folder, [list(first_rows(directory_sealer(root)).items())])
        files.publish(folder / DATA)


def _is_unused(folder: Path) -> bool:
    """Every release holds a shared lock on the data file while it has the store open."""
    with files.locked(folder), (folder / DATA).open("rb", buffering=0) as file:
        try:
            return files.try_lock(file.fileno(), fcntl.LOCK_EX)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if a fork copied the descriptor.


def _unlock(folder: Path, key: bytes | str | None) -> Keyring:
    slots = SlotFile(folder / KEYRING)
    while True:
        header = slots.read(0)
        try:
            return Keyring(str(folder), header, lambda: _master_keys(folder, key))
        except (WrongKey, ValidationError):
            if slots.read(0) == header:  # Otherwise a rotation has just replaced both files.
                raise


def _master_keys(folder: Path, key: bytes | str | None) -> Iterator[bytes]:
    if (given := given_key(key)) is not None:
        yield given
    elif files.exists(folder / MASTER_KEY):
        yield from kept_keys(folder)
    else:
        raise WrongKey(f"no master key was given, and {folder / MASTER_KEY} does not exist")
