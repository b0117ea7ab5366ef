"""A sequenced log: entries numbered without gaps, so that any range is one batch of look-ups."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from .errors import StoreCorrupt
from .scope import Scope
from .tables import Ordered

R = TypeVar("R")

_BATCH = 4096


class Log(Generic[R]):
    """One log in a table. `stream` tells apart logs that share it. The caller keeps the first and last
    sequence.

    A row holds `length(row)` consecutive entries, at most `longest`. It is keyed by the last of them, so it
    keeps its place when its first entries are cut off.
    """

    __slots__ = ("_length", "_longest", "_scope", "_stream", "_table")

    def __init__(
        self,
        scope: Scope,
        table: Ordered[R],
        *stream: int,
        length: Callable[[R], int] = lambda row: 1,
        longest: int = 1,
    ) -> None:
        self._scope = scope
        self._table = table
        self._stream = stream
        self._length = length
        self._longest = longest

    def put(self, first: int, rows: Iterable[R]) -> None:
        last = first - 1
        for row in rows:
            last += self._length(row)
            self._scope.put(self._table, (*self._stream, last), row)

    def read(self, sequences: range) -> Iterator[tuple[int, R]]:
        """The rows that hold these entries, each with its first sequence. One that is missing is damage."""
        wanted = sequences.start
        while wanted < sequences.stop:
            start = wanted
            lasts = range(start, min(start + _BATCH, sequences.stop) + self._longest - 1)
            rows = self._scope.get_many(self._table, [(*self._stream, last) for last in lasts])
            for last, row in zip(lasts, rows, strict=True):
                if row is not None:
                    first = last + 1 - self._length(row)
                    if not first <= wanted < sequences.stop:
                        break
                    yield first, row
                    wanted = last + 1
            if wanted == start:
                raise StoreCorrupt(f"entry {wanted} of {self._table.name} is missing")

    def delete(self, lasts: Iterable[int]) -> None:
        """Delete the rows that end at these sequences."""
        for last in lasts:
            self._scope.delete(self._table, (*self._stream, last))
