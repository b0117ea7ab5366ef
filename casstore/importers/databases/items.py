"""The sessions of the OpenAI Agents SDK's `SQLiteSession`, as `CasstoreSession` keeps them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import casstore

from ...adapters.decoders.items import ITEMS
from ...adapters.intake import ITEMS_SOURCE, Diverged, Intake, Mark, mark_group
from .connection import Database

COLUMNS = {"id", "session_id", "message_data", "created_at"}
BRANCHES = "message_structure"
"""`AdvancedSQLiteSession` keeps every branch's items in the one table, and says here which is whose."""

_BATCH = "row"
_Key = tuple[str, int, int]
"""An imported item's: `_BATCH`, its row's id and its time."""


def intakes(
    store: casstore.Store, database: Database, table: str, has_branches: bool
) -> Iterator["ItemsIntake"]:
    quoted = '"' + table.replace('"', '""') + '"'
    ids = database.rows(f"SELECT DISTINCT session_id FROM {quoted} ORDER BY 1")
    return (ItemsIntake(store, database, quoted, has_branches, id) for (id,) in ids)


class ItemsMark(Mark):
    last: _Key
    count: int


class ItemsIntake(Intake[ItemsMark]):
    """A source that has grown may also have popped or compacted items, and then they go here too."""

    source = ITEMS_SOURCE
    mark_type = ItemsMark

    def __init__(
        self, store: casstore.Store, database: Database, table: str, has_branches: bool, id: Any
    ) -> None:
        super().__init__(store, str(id))
        self._database, self._table, self._has_branches, self._id = database, table, has_branches, id

    def compare(self, session: casstore.Session, mark: ItemsMark | None) -> bool:
        self._records, self._mark = session.records.exact(strict=False), mark
        self._stored: list[Any] = session.records.keys(ITEMS)
        keys = self._keys()
        self._kept = set(keys).intersection(self._stored)
        if not self._is_the_same_session(keys, mark):
            raise self.other()
        fresh = [key for key in keys if not mark or key[1] > mark.last[1]]
        self._new = self._items(fresh)
        if len(self._new) < len(fresh):  # The SDK passes over them too.
            self.outcome.warnings.append(f"{len(fresh) - len(self._new)} of its rows hold no JSON object")
        if self._new and mark and (len(self._stored), self._stored[-1:]) != (mark.count, [mark.last]):
            raise Diverged
        return bool(self._new)

    def copy(self, era: bytes | None) -> None:
        if era is not None:
            mark = ItemsMark(era.hex(), list(self._new)[-1], len(self._kept) + len(self._new))
            before = [record[:2] for record in self.records_of(self._mark)] if self._mark else []
            self._records.write(
                put=[*((ITEMS, key, item) for key, item in self._new.items()), *self.records_of(mark)],
                delete=[(ITEMS, key) for key in self._stored if key not in self._kept],
                clear=[mark_group(self.source)],
                present=before,
                last=[(ITEMS, key) for key in self._stored[-1:]],
                since=era,
            )
        self.outcome.messages = len(self._new)
        self.count_secrets(self._new.values())

    def _is_the_same_session(self, keys: list[_Key], mark: ItemsMark | None) -> bool:
        """Another database may have a session of this id, and must not pass for a later state of this one."""
        if mark is None:
            return not self._stored
        if not self._kept:  # Then it was cleared or compacted, here or there. Row ids are never used again.
            return mark.last in keys or all(key[1] > mark.last[1] and key[2] >= mark.last[2] for key in keys)
        ends = sorted({min(self._kept), max(self._kept)})
        theirs = self._items(ends)
        ours = self._records.get_many([(ITEMS, key) for key in ends])
        return all(
            isinstance(item, casstore.Unrestored) or item == theirs.get(key)
            for key, item in zip(ends, ours, strict=True)
        )

    def _keys(self) -> list[_Key]:
        query = (
            f"SELECT id, CAST(strftime('%s', created_at) AS INTEGER) FROM {self._table} WHERE session_id = ?"
        )
        keys = [(_BATCH, id, time or 0) for id, time in self._database.rows(f"{query} ORDER BY id", self._id)]
        if not self._has_branches:
            return keys
        branches = self._database.rows(
            f"SELECT message_id, branch_id FROM {BRANCHES} WHERE session_id = ?", self._id
        )
        others = {id for id, _ in branches} - {id for id, branch in branches if branch == "main"}
        if others:
            self.outcome.warnings.append(f"{len(others)} items of branches other than main stay out")
        return [key for key in keys if key[1] not in others]

    def _items(self, keys: list[_Key]) -> dict[_Key, Any]:
        items = {}
        for key in keys:
            query = f"SELECT CAST(message_data AS BLOB) FROM {self._table} WHERE id = ?"
            for (data,) in self._database.rows(query, key[1]):
                with suppress(RecursionError, TypeError, ValueError):
                    if isinstance(item := json.loads(data), dict):
                        items[key] = item
        return items
