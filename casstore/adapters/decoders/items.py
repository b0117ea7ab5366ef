"""The items of an OpenAI Agents SDK session. Each is a record, whose key is `(batch, index, time)`."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...core.tables import RecordRow
from .source import RecordSource, key_of

ITEMS = "agents", "items"


class Items:
    """An item's number is its place, so one that is popped leaves a gap, and the others keep theirs."""

    def __init__(self, last: int) -> None:
        self.last = last

    def numbers(self, source: RecordSource, span: range) -> Iterator[int]:
        return source.places(ITEMS, span)

    def fetch(self, source: RecordSource, numbers: Sequence[int]) -> list[RecordRow | None]:
        return source.at(ITEMS, numbers)

    def unwrap(self, row: RecordRow, value: Any) -> tuple[Any, object]:
        key = key_of(row)
        return value, key[2] if len(key) > 2 else None  # Format 1 has no time.


def decode(source: RecordSource, at_start: bool) -> Items | None:
    return Items(last) if (last := source.last_place(ITEMS)) else None
