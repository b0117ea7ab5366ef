"""Dividing work into parts of bounded size, for one transaction or one thread each."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_batches(
    items: Iterable[T], size_of: Callable[[T], int], full_size: int, max_items: int | None = None
) -> Iterator[list[T]]:
    """A batch ends with the item that brings it to `full_size` or `max_items`. None is empty.

    No item is taken before its batch is asked for.
    """
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= full_size or len(batch) == max_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
