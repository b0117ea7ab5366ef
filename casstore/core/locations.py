"""A store's location, a folder or a PostgreSQL URL: opening it, its settings, and copying a store there."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from casstore_index.errors import ValidationError, WrongKey
from casstore_index.extras import needs_extra
from casstore_index.index import Index
from casstore_index.keys import key_file_content, read_key_file
from casstore_index.local import files
from casstore_index.local.folder import SETTINGS, open_folder
from casstore_index.local.upkeep import copy_to_folder, folder_of, holds_master_key

from .outputs import Location, new_output, to_path
from .settings import Settings, load_settings

_SETTINGS_VARIABLE = "CASSTORE_SETTINGS"
# Matches a URL that has lost a slash, or libpq's `key=value` form. Taken as a folder's name, either could
# expose a password.
_MEANT_FOR_A_DATABASE = re.compile(r"postgres(ql)?:/|(host|hostaddr|port|dbname|user|password)=\S* +\w+=")


def is_url(field: str, location: object, objects: str | None = None) -> bool:
    if isinstance(location, str) and ("://" in location or _MEANT_FOR_A_DATABASE.match(location)):
        if not location.startswith(("postgresql://", "postgres://")):
            raise ValidationError(field, "must be a folder or a postgresql:// URL")
        return True
    if isinstance(location, os.PathLike) and str(location).startswith(("postgresql:/", "postgres:/")):
        raise ValidationError(field, "is a URL, and so must be a string and not a path")
    if isinstance(location, str) and location.startswith((":memory:", "file:")):
        raise ValidationError(field, "must be a plain path; a store is always kept on disk")
    if objects is not None:
        raise ValidationError("objects", "is only for a store in PostgreSQL")
    return False


def open_index(location: Location, key: bytes | str | None, create: bool, objects: str | None) -> Index:
    if not is_url("location", location, objects):
        return open_folder(to_path("location", location), key, create)
    with needs_extra("postgres", "A store in PostgreSQL"):
        from casstore_index.postgres.database import open_database
    return open_database(str(location), key, create, objects)


def settings_at(location: Location) -> Settings:
    """A folder's own settings, or else those that the environment names, or else the defaults."""
    if not is_url("location", location):
        own = to_path("location", location) / SETTINGS
        with files.explained(own):
            if files.exists(own):
                return load_settings(own)
    if (name := os.environ.get(_SETTINGS_VARIABLE)) is None:
        return load_settings(None)
    return load_settings(to_path(_SETTINGS_VARIABLE, name))


@contextmanager
def copier(
    index: Index, to: Location, objects: str | None, key_to: Location | None, include_key: bool
) -> Iterator[Callable[[], None]]:
    """Check that `to` is free, and give the function that copies the store there."""
    if not isinstance(include_key, bool):
        raise ValidationError("include_key", "must be True or False")
    if not is_url("to", to, objects):
        take_key = _key_taker(index, to_path("to", to), key_to, include_key)
        with new_output(to, is_folder=True) as folder:
            yield partial(copy_to_folder, index, folder, take_key)
        return
    if include_key or key_to is not None:
        raise ValidationError("include_key" if include_key else "key_to", "is only for a copy into a folder")
    source = folder_of(index)
    if source and (source / SETTINGS).exists() and _SETTINGS_VARIABLE not in os.environ:
        reason = f"cannot keep {source / SETTINGS}; set {_SETTINGS_VARIABLE} to a copy of it on every host"
        raise ValidationError("to", reason)
    with needs_extra("postgres", "A store in PostgreSQL"):
        from casstore_index.postgres.database import database_copier
    with database_copier(index, str(to), objects) as copy:
        yield copy


def _key_taker(
    index: Index, target: Path, key_to: Location | None, include_key: bool
) -> Callable[[bytes], None] | None:
    """What takes the master key in place of the copy. Whoever has both can read everything."""
    if include_key and key_to is not None:
        raise ValidationError("key_to", "cannot be given if the key is to be included")
    is_asked = include_key or key_to is not None
    if is_asked != holds_master_key(index):
        if is_asked:
            reason = "is only for a store whose folder holds its master key; this one's is kept elsewhere"
            raise ValidationError("include_key" if include_key else "key_to", reason)
        raise ValidationError(
            "master key",
            "is in the store's folder, so say where it goes: key_to=FILE keeps it apart from the copy, "
            "and include_key=True puts it in, so anyone with the copy can read it",
        )
    if key_to is None:
        return None if include_key else lambda key: None
    path = to_path("key_to", key_to)
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(target)):
        raise ValidationError("key_to", "lies inside the copy; name a file that is kept apart from it")
    return partial(_save_key, path)


def _save_key(path: Path, key: bytes) -> None:
    """A daily job finds yesterday's file, which will do unless the key has been rotated."""
    with files.explained(path):
        if files.exists(path):
            with suppress(WrongKey, ValidationError):
                if path.is_file() and read_key_file(path) == key:
                    return
            reason = f"{path} holds something other than this key, which earlier backups may need"
            raise ValidationError("key_to", f"{reason}; name a new file")
    with new_output(path, is_folder=False) as new, new.open("wb", buffering=0) as file:
        file.write(key_file_content(key))
        files.sync(file.fileno())
