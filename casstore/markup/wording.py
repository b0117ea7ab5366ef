"""Numbers, times and labels, as a page words them."""

from datetime import datetime


def when(time: datetime) -> str:
    return f"{time.day} {time:%B %Y, %H:%M} UTC"


def size(count: int) -> str:
    for unit, scale in ("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return counted(count, "byte")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def opening(text: str, characters: int) -> str:
    """How a text starts, on one line. It may end within a word, since some scripts have no spaces."""
    words = " ".join(text[: 4 * characters].split())
    return words if len(words) <= characters else words[:characters].rstrip() + "…"
