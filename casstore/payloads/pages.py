"""Bounded views of a payload, for a model to read."""

from casstore_index.blob import Blob, Withheld
from casstore_index.scope import Scope
from casstore_index.types import Record

from ..blobs import read
from ..blobs.read import read_from

MIN_PAGE_BYTES = 4
"""Room for the longest UTF-8 character."""
MIN_PREVIEW_BYTES = 128
"""Room for a preview's heading."""

_GAP = "\n[...]\n"


class Page(Record, frozen=True):
    """Consecutive pages' texts join to the payload."""

    _content = ("text",)

    text: str
    offset: int
    line: int
    """The line that the page starts on, from 1."""
    next_offset: int | None
    """Where the next page starts, or None at the end."""
    size: int
    """The size of the whole payload."""


def page(scope: Scope, blob: Blob, offset: int, max_bytes: int) -> Page:
    """A page ends with a whole line, unless not even one fits."""
    offset = min(offset, blob.size)
    data, newlines = read_from(scope, blob, offset, offset + max_bytes)
    shown, used = read.head(data, max_bytes, is_whole=offset + len(data) == blob.size)
    if offset + used < blob.size and "\n" in shown:
        shown, used = shown[: shown.rindex("\n") + 1], data.rindex(b"\n", 0, used) + 1
    return Page(shown, offset, newlines + 1, offset + used if offset + used < blob.size else None, blob.size)


def preview(scope: Scope, blob: Blob, ref: str, lines: int, max_bytes: int) -> str:
    """A heading, then the whole text if it fits, or else how it begins and ends."""
    if isinstance(blob, Withheld):
        return f"[{ref}: {_counted(blob.size, 'byte')}, withheld]\n"
    heading = f"[{ref}: {_counted(blob.size, 'byte')}, {_counted(lines, 'line')}]\n"
    budget = max_bytes - len(heading)
    start = read_from(scope, blob, 0, budget)[0]
    whole, used = read.head(start, budget, is_whole=len(start) == blob.size)
    if used == blob.size:
        return heading + whole
    share = (budget - len(_GAP)) // 2
    first = read.head(start, share, is_whole=False)[0]
    last = read.tail(read_from(scope, blob, max(blob.size - share - 3, 0), blob.size)[0], share)
    # Show whole lines where that costs less than half of either end.
    if (end := first.rfind("\n")) > len(first) // 2:
        first = first[:end]
    if 0 <= (end := last.find("\n")) < len(last) // 2:
        last = last[end + 1 :]
    return heading + first + _GAP + last


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
