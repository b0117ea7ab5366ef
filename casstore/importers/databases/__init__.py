"""Importing the SQLite databases in which LangGraph and the OpenAI Agents SDK keep their threads."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import casstore

from ...adapters.intake import Intake, Owner, ThreadOutcome
from . import items
from .connection import Database, DatabaseError

__all__ = ["DatabaseError", "ThreadOutcome", "import_database"]

_CHECKPOINT_COLUMNS = {"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint"}
_MEMORY_COLUMNS = {"prefix", "key", "value"}

_log = logging.getLogger("casstore")


def import_database(
    store: casstore.Store,
    path: str | os.PathLike[str],
    *,
    workspace: Owner = "default",
    subject: Owner = "default",
    again: bool = False,
    dry_run: bool = False,
) -> list[ThreadOutcome]:
    """Import a `SqliteSaver`'s or a `SQLiteSession`'s file, each thread into the session of its id.

    The arguments are those of `casstore.adapters.langgraph.import_threads`. The file is only read, and no
    code that it names is run. Raises `DatabaseError` if it holds neither, or is too damaged to list.
    """
    with closing(Database(Path(path).expanduser())) as database:
        return [intake.run(workspace, subject, again, dry_run) for intake in _intakes(store, database)]


def _intakes(store: casstore.Store, database: Database) -> Iterator[Intake[Any]]:
    """Every table is listed first, so that no `DatabaseError` hides what was imported before it."""
    tables = database.tables()
    has_graphs = tables.get("checkpoints", set()) >= _CHECKPOINT_COLUMNS and "writes" in tables
    of_items = [name for name, columns in tables.items() if columns >= items.COLUMNS]  # A host may name them.
    if not (has_graphs or of_items):
        raise DatabaseError(database.path, "is not a database of SqliteSaver or SQLiteSession")
    if tables.get("store", set()) >= _MEMORY_COLUMNS and database.rows("SELECT 1 FROM store LIMIT 1"):
        _log.warning(
            "%s also has long-term memory, which stays out; copy it with search and put", database.path
        )
    listings: list[Iterator[Intake[Any]]] = []
    if has_graphs:
        from ...adapters.langgraph.intake import intakes
        from ...adapters.langgraph.sources import SqliteSource

        listings.append(intakes(store, SqliteSource(database.rows, "task_path" in tables["writes"])))
    listings += [items.intakes(store, database, table, items.BRANCHES in tables) for table in of_items]
    return chain.from_iterable(listings)
