"""`--limit` and `--after`, for listings that a command filters itself."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from .output import say

T = TypeVar("T")


def paged(read: Callable[..., list[T]], after: object, limit: int | None) -> Iterator[T]:
    """Every item beyond `after`. The reads grow, since a filter may pass over many."""
    size = None if limit is None else min(limit + 1, 1024)
    while page := read(after=after, limit=size):
        yield from page
        if size is None or len(page) < size:
            return
        after, size = page[-1], size * 2


def first_page(items: Iterator[T], limit: int | None, place: Callable[[T], object]) -> list[T]:
    """If there are more, it says on stderr how to go on."""
    page = list(islice(items, limit))
    if next(items, None) is not None:
        say(f"there are more; go on with --after {place(page[-1])}")
    return page
