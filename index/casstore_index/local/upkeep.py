"""Work on a whole folder: copying a store into one, checking its pages, and changing its master key."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..engine import EngineSnapshot, all_rows
from ..errors import CasstoreError, WrongKey
from ..index import Index
from ..keyring import Keyring
from ..keys import read_key_file
from ..transaction import Transaction
from . import files
from .engine import KEYRING, LmdbEngine
from .environment import DATA, write_new_data_file
from .folder import MASTER_KEY, SETTINGS, kept_keys, write_new_master_key
from .pages import structure_faults
from .slots import SlotFile


def folder_of(index: Index) -> Path | None:
    return index.engine.folder if isinstance(index.engine, LmdbEngine) else None


def copy_to_folder(index: Index, target: Path, take_key: Callable[[bytes], object] | None = None) -> None:
    """Fill an empty folder with the store as of one moment.

    If the store's folder holds the master key, so does the copy, unless `take_key` takes it instead.
    """
    source = folder_of(index)

    def copy(snapshot: EngineSnapshot, slots: list[bytes]) -> bool:
        key = _key_in(source, slots[0]) if source else None
        if source and SlotFile(source / KEYRING).read(0) != slots[0]:
            return False  # A rotation has since destroyed the key that opens these slots.
        if key and take_key:
            take_key(key)
        elif key:
            write_new_master_key(target, key)
            files.publish(target / MASTER_KEY)
        SlotFile(target / KEYRING).create(slots)
        write_new_data_file(target, all_rows(snapshot))
        return True

    with files.explained(target):
        if source and (source / SETTINGS).exists():
            files.write_temporary(target / SETTINGS, (source / SETTINGS).read_bytes())
            files.publish(target / SETTINGS)
        while not index.engine.freeze(copy):
            continue
        files.publish(target / DATA)


def page_faults(index: Index) -> list[str]:
    """What is wrong with LMDB's own pages, where damage can hide rows or bring back their older versions."""
    engine = index.engine
    if not isinstance(engine, LmdbEngine):
        return []

    def walk() -> list[str]:
        with files.explained(engine.folder):
            return structure_faults(engine.folder / DATA)

    # A read transaction keeps pages from being reused during the walk. Writers are held up only to confirm a
    # fault, which a concurrent commit could have caused.
    return engine.read(lambda snapshot: walk()) and engine.without_writers(walk)


def holds_master_key(index: Index) -> bool:
    folder = folder_of(index)
    return bool(folder and index.engine.write(lambda update: _key_in(folder, update.slots.read(0)), None))


def rotate_master_key(index: Index, txn: Transaction, new_key: bytes) -> None:
    """Change the master key, within a write that locks everything. A folder that held it holds the new one.

    At every moment the key that opens the keyring is on disk, as the key file or as its temporary file.
    """
    slots, folder = txn.buffer.slots, folder_of(index)
    if folder is None or (old_key := _key_in(folder, slots.read(0))) is None:
        index.keyring.rotate(slots, new_key)
        return
    path = folder / MASTER_KEY
    with files.explained(path):
        if old_key != read_key_file(path):  # An earlier rotation stopped before its last step.
            files.publish(path)
        write_new_master_key(folder, new_key)
        files.sync_folder(folder)
        index.keyring.rotate(slots, new_key)
        files.publish_over(path)


def _key_in(folder: Path, header: bytes) -> bytes | None:
    """The folder's copy of the key that opens this header, or None if it keeps none."""
    with suppress(CasstoreError):
        for key in kept_keys(folder) if (folder / MASTER_KEY).exists() else ():
            with suppress(WrongKey):
                Keyring(str(folder), header, [key].copy)
                return key
    return None
