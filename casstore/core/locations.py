"""A store's location, a folder or a PostgreSQL URL: opening it, its settings, and copying a store there."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from casstore_index.errors import ValidationError
from casstore_index.extras import needs_extra
from casstore_index.index import Index
from casstore_index.local import files
from casstore_index.local.folder import SETTINGS, open_folder
from casstore_index.local.upkeep import copy_to_folder, folder_of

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
def copier(index: Index, to: Location, objects: str | None) -> Iterator[Callable[[], None]]:
    """Check that `to` is free, and give the function that copies the store there."""
    if not is_url("to", to, objects):
        with new_output(to, is_folder=True) as folder:
            yield partial(copy_to_folder, index, folder)
        return
    source = folder_of(index)
    if source and (source / SETTINGS).exists() and _SETTINGS_VARIABLE not in os.environ:
        reason = f"cannot keep {source / SETTINGS}; set {_SETTINGS_VARIABLE} to a copy of it on every host"
        raise ValidationError("to", reason)
    with needs_extra("postgres", "A store in PostgreSQL"):
        from casstore_index.postgres.database import database_copier
    with database_copier(index, str(to), objects) as copy:
        yield copy
