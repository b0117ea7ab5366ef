"""Secrets known by the name beside them: find a name, read its value, and judge that value."""

from collections.abc import Iterator

from ..spans import BY_NAME, MARKER_OPENING, Find, Search, Span, regex
from . import hints
from .assignments import read_values
from .literals import wrapped_end
from .names import Name, classify_name, name_around
from .values import is_secret

_KEYWORD = rb"pass|pw|psk|secret|token|key|credential|auth|jwt|bearer|_pat|_salt"
_RUN_OF_NAMES = rb"(?:\w{1,32}+[=:](?=(?:\w{1,32}+(?<=word)[=:]){3}))++"
"""Skips `password=password=...` in one step. Such names have only each other for values."""
_LOOKBACK = 160


def _search(text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    """Try each name shortly before a hit."""
    searched = 0
    for hit in hits:
        if hit <= searched:
            continue
        low = max(searched, hit - _LOOKBACK)
        for keyword in regex(_KEYWORD).finditer(text[low:hit].lower()):
            if (at := low + keyword.start()) < searched:
                continue
            if run := regex(_RUN_OF_NAMES).match(text, at):
                searched = run.end()
                continue
            start, searched = name_around(text, at)
            if (name := classify_name(text[start:searched])) and not text.endswith(MARKER_OPENING, 0, start):
                for span in named_secrets(text, start, searched, name):
                    yield span
                    searched = max(searched, span.end)


def named_secrets(text: bytes, start: int, end: int, name: Name) -> list[Span]:
    """The secrets that belong to the name at `[start, end)`."""
    spans: list[Span] = []
    for value in read_values(text, start, end, name):
        if value.continues:
            if not spans:
                break
            spans.append(Span(value.start, value.end, name.rule, BY_NAME, continues=True))
        elif spans and value.start < spans[-1].end:
            continue
        elif is_secret(text[value.start : value.end], name, value.syntax):
            spans.append(Span(value.start, wrapped_end(text, value.start, value.end), name.rule, BY_NAME))
    return [] if spans and _is_chance(text, start, spans[0].end) else spans


def _is_chance(text: bytes, start: int, end: int) -> bool:
    """Whether a short name and its value are only a few printable bytes in the middle of noise."""
    if regex(rb"[\w.-]{6}|[ -~]{20}").match(text, start):
        return False
    around = text[max(0, start - 32) : end + 32]
    return around.decode(errors="replace").count("\ufffd") > 6


SEARCH = Search(hints.BESIDE, _search)
