"""What a decoder is given, and what it gives back."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from casstore_index.scope import Scope

from ...blobs.read import read_many
from ...core.tables import GROUPS, RECORDS, RecordRow
from ...core.values import restore
from ...records import Key, RecordName, all_groups, pack_key, places_of, unpack_key, values_of


class RecordSource:
    """A session's records within one transaction. A row's content is read only by `values`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def groups(self) -> list[Key]:
        return list(map(unpack_key, all_groups(self._scope)))

    def last_place(self, group: Key) -> int:
        """Records take places from 1 in the order of insertion, and a deleted one leaves a gap."""
        row = self._scope.get(GROUPS, pack_key("group", group))
        return row.last if row else 0

    def places(self, group: Key, span: range) -> Iterator[int]:
        """Those of `span` that hold a record, in its order."""
        if row := self._scope.get(GROUPS, pack_key("group", group)):
            low, high = sorted((span[0], span[-1]))
            found = self._scope.between(RECORDS, (row.number, low), (row.number, high + 1), span.step < 0)
            yield from (position[1] for position, _ in found)

    def at(self, group: Key, places: Sequence[int]) -> list[RecordRow | None]:
        row = self._scope.get(GROUPS, pack_key("group", group))
        return self._scope.get_many(RECORDS, [(row.number if row else 0, place) for place in places])

    def rows(self, group: Key, keys: Sequence[Key]) -> list[RecordRow | None]:
        packed = pack_key("group", group)
        places = places_of(self._scope, [RecordName(packed, pack_key("key", key)) for key in keys])
        found = iter(self._scope.get_many(RECORDS, [place for place in places if place]))
        return [next(found) if place else None for place in places]

    def scan(self, group: Key, limit: int | None = None, reverse: bool = False) -> list[RecordRow]:
        return list(islice(values_of(self._scope, pack_key("group", group), reverse), limit))

    def values(self, rows: Sequence[RecordRow | None]) -> list[Any]:
        """None for a record that is missing or was withheld."""
        contents = iter(read_many(self._scope, [row.content for row in rows if row]))
        return [restore(data, row.form) if row and (data := next(contents)) else None for row in rows]


def key_of(row: RecordRow) -> Any:
    return unpack_key(row.key)


class Decoded(Protocol):
    """A conversation, numbered from 1 to `last`. It must keep no source, since it outlives them."""

    last: int

    def numbers(self, source: RecordSource, span: range) -> Iterator[int]:
        """Those of `span` that are in use, in its order."""

    def fetch(self, source: RecordSource, numbers: Sequence[int]) -> Sequence[Any]:
        """For each, the `RecordRow` that holds the message, the message itself, or None if it has gone."""

    def unwrap(self, row: RecordRow, value: Any) -> tuple[Any, object]:
        """The message in a record's value, and its time in whole seconds if it has one."""
