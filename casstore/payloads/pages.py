"""Pages: a payload's text in parts of a bounded size, for a model to read in order."""

from casstore_index.types import Record

from ..blobs import read
from ..blobs.text import BlobText, Screen, text_prefix

MIN_PAGE_BYTES = 4
"""Room for the longest UTF-8 character."""

# Read beyond a page, so that a colour code or a progress bar at its end is seen whole.
_LOOKAHEAD_BYTES = 4096


class Page(Record, frozen=True):
    """Consecutive pages' texts join to the payload, less its colour codes and overwritten progress bars."""

    _content = ("text",)

    text: str
    offset: int
    line: int
    """The line that the page starts on, from 1."""
    next_offset: int | None
    """Where the next page starts, or None at the end."""
    size: int
    """The size of the whole payload."""


def page(text: BlobText, start: int, max_bytes: int) -> Page:
    """A page ends with a whole line, unless not even one fits."""
    start, span = min(start, text.size), max_bytes + _LOOKAHEAD_BYTES
    while True:
        data, newlines = text.read(start, start + span)
        screen, is_last = Screen(data), start + len(data) == text.size
        if (
            is_last
            or len(screen.data) >= max_bytes + _LOOKAHEAD_BYTES
            or span >= read.BLOCK_BYTES + max_bytes
        ):
            break
        span *= 4
    shown, used = text_prefix(screen.data, max_bytes, is_last)
    stop = screen.source(used)
    if start + stop < text.size and "\n" in shown:
        shown = shown[: shown.rindex("\n") + 1]
        stop = screen.source(screen.data.rindex(b"\n", 0, used)) + 1
    following = text.offset(start + stop) if start + stop < text.size else None
    return Page(shown, start and text.offset(start), newlines + 1, following, text.offset(text.size))
