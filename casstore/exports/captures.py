"""One consistent state, read over many short transactions, and the progress of that reading.

All rows are taken at one moment. The chunks that they name stay as they are until the scope is re-keyed,
which every erasure does, so each later read need only check that the key is still the same.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from casstore_index.blob import Blob
from casstore_index.errors import StoreUnavailable, ValidationError
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction

from ..blobs.read import BLOCK_BYTES, read_from, read_many
from ..core.outputs import Progress

T = TypeVar("T")

_ATTEMPTS = 5
_READ_BYTES = 8 * BLOCK_BYTES
_BATCH_ROWS = 1024


class Meter:
    def __init__(self, progress: Progress | None, total: int) -> None:
        if not (progress is None or callable(progress)):
            raise ValidationError("progress", "must be a function of how much is done and how much there is")
        self._progress = progress
        self._done = 0
        self._total = total

    def advance(self, amount: int) -> None:
        self._done = min(self._done + amount, self._total)
        if self._progress:
            self._progress(self._done, self._total)

    def finish(self) -> None:
        self.advance(self._total)


class _Rekeyed(Exception):
    """Something was erased, and the output so far may hold it."""


class Pin:
    """A scope under the key that it had when it was read."""

    def __init__(self, scope: Scope) -> None:
        self.address = scope.address
        self._key_id = scope.key_id

    def unchanged(self, txn: Transaction) -> Scope:
        scope = txn.open(self.address)
        if scope is None or scope.key_id != self._key_id:
            raise _Rekeyed
        return scope


class Capture(Pin):
    """Reads the content of a pinned scope."""

    def __init__(self, index: Index, scope: Scope) -> None:
        super().__init__(scope)
        self._index = index

    def read(self, work: Callable[[Scope], T]) -> T:
        return self._index.read(lambda txn: work(self.unchanged(txn)))

    def blocks(self, blob: Blob) -> Iterator[bytes]:
        for start in range(0, blob.size, _READ_BYTES):
            yield self.read(partial(read_from, blob=blob, start=start, stop=start + _READ_BYTES))[0]

    def read_ahead(
        self, items: Iterable[T], blobs_of: Callable[[T], Iterable[Blob]]
    ) -> Iterator[tuple[T, dict[Blob, bytes | None]]]:
        """Yield each item with a mapping that holds its blobs' content. Many items share one transaction."""
        batch: list[T] = []
        blobs: list[Blob] = []
        size = 0

        def flush() -> Iterator[tuple[T, dict[Blob, bytes | None]]]:
            contents = dict(zip(blobs, self.read(partial(read_many, blobs=blobs)), strict=True))
            return ((item, contents) for item in batch)

        for item in items:
            batch.append(item)
            for blob in blobs_of(item):
                blobs.append(blob)
                size += blob.size
            if size >= BLOCK_BYTES or len(batch) == _BATCH_ROWS:
                yield from flush()
                batch, blobs, size = [], [], 0
        if batch:
            yield from flush()


def until_undisturbed(index: Index, attempt: Callable[[], T]) -> T:
    """Start again, from a new state, whenever an erasure overtakes the attempt."""
    for _ in range(_ATTEMPTS):
        with suppress(_Rekeyed):
            return attempt()
    reason = f"erasures overtook the export {_ATTEMPTS} times; export again when they are over"
    raise StoreUnavailable(index.location, reason)
