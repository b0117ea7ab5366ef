"""A secret that was known by its name or position, where it stands again nearby with neither."""

from collections import defaultdict

from ..spans import BY_NAME, BY_POSITION, REACH, Span, join_ranges, regex
from .values import MIXED, UNMISTAKABLE, score

_NEARBY = REACH // 2
_SHORTEST, _LONGEST = 7, 512
_ALONE = (
    rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=\d[mK])|(?<=%%[0-9A-F]{2})|(?<= -p))(?s:.{%d})(?![0-9A-Za-z])"
)


def find_recurrences(text: bytes, spans: list[Span]) -> list[Span]:
    places: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span in sorted(spans):
        if span.rank in (BY_POSITION, BY_NAME) and _SHORTEST <= span.end - span.start <= _LONGEST:
            places[text[span.start : span.end]].append(span)
    found = []
    for secret, known in places.items():
        near = join_ranges(((max(0, span.start - _NEARBY), span.end + _NEARBY) for span in known), len(text))
        starts = {at for low, high in near for at in _occurrences(text, secret, low, high)}
        starts.difference_update(span.start for span in known)
        if starts and _is_distinctive(secret):
            alone = regex(_ALONE % len(secret)).match
            found += [Span(at, at + len(secret), known[0].rule, BY_NAME) for at in starts if alone(text, at)]
    return found


def _is_distinctive(secret: bytes) -> bool:
    """A plain word or number is left: `postgres` may be the password, and the name of much else too."""
    is_numbered = regex(rb"\d\d|[\d!?]\Z").search(secret) and not secret.isdigit()
    return score(secret) >= (MIXED if is_numbered else UNMISTAKABLE)


def _occurrences(text: bytes, secret: bytes, low: int, high: int) -> list[int]:
    starts = []
    while (at := text.find(secret, low, high)) >= 0:
        starts.append(at)
        low = at + len(secret)
    return starts
