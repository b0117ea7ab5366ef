"""Reading the content of a pinned scope for an export, and the progress of that reading."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from casstore_index.blob import Blob
from casstore_index.errors import ValidationError
from casstore_index.index import Index
from casstore_index.scope import Scope

from ..blobs.read import BLOCK_BYTES, read_from, read_many
from ..core.batches import in_batches
from ..core.outputs import Progress
from ..core.pins import Pin

T = TypeVar("T")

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
        wanted = ((item, list(blobs_of(item))) for item in items)
        for batch in in_batches(
            wanted, lambda each: sum(blob.size for blob in each[1]), BLOCK_BYTES, _BATCH_ROWS
        ):
            blobs = [blob for _, own in batch for blob in own]
            contents = dict(zip(blobs, self.read(partial(read_many, blobs=blobs)), strict=True))
            yield from ((item, contents) for item, _ in batch)
