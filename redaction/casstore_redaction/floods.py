"""Floods: long stretches in which one thing repeats, such as a dump with a password on every line.

Judging a candidate takes tens of microseconds. In a flood the rules judge a sample and both ends, and what
they decide there holds for the rest.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise, repeat
from typing import NamedTuple

from .finder import Finder
from .layouts import Text
from .spans import Span, regex

DENSE = 2048
"""The hits or secrets in one window that make it worth looking for floods."""

_SAMPLE = 8192
_STRIDE = 16 * _SAMPLE
"""The distance between tries. It keeps their cost to a few percent where there is no flood."""
_LEAST_SAMPLE = 24
_LONGEST_UNIT = 512
_EDGE = 8192
"""What the rules read at each end of a repetition, where the text beside it may change their verdict."""


class Flood(NamedTuple):
    """The range that the rules need not read, and the secrets in and beside it."""

    start: int
    end: int
    spans: list[Span]


def floods(finder: Finder, layout: Text) -> Iterator[Flood]:
    """The floods in order. Their spans need no fitting to the layout."""
    text, at = layout.text, 0
    while at + 2 * _SAMPLE < len(text):
        flood = _harmless(finder, text, at)
        if not flood and finder.is_default:  # a host's own rules must see every value
            flood = _secrets(text, layout.fit(finder.find_within(text, [(at, at + _SAMPLE)])))
        if flood:
            yield flood
        at = max(at + _STRIDE, flood.end if flood else 0)


def _harmless(finder: Finder, text: bytes, start: int) -> Flood | None:
    """An exact repetition in which the rules find nothing."""
    again = text.find(text[start : start + _LONGEST_UNIT], start + 1, start + 2 * _LONGEST_UNIT)
    if again < 0:
        return None
    run = re.compile(b"(?:%b)++" % re.escape(text[start:again])).match(text, start)
    start, end = start + _EDGE, (run.end() if run else start) - _EDGE
    if end - start < _EDGE or finder.find_within(text, [(start, start + 4 * _LONGEST_UNIT)]):
        return None
    return Flood(start, end, [])


def _secrets(text: bytes, sample: list[Span]) -> Flood | None:
    """Values that look like the sample's, with the same text between them but for its numbers."""
    sample = sample[1:-1]
    if len(sample) < _LEAST_SAMPLE or len({(span.rule, span.quote) for span in sample}) > 1:
        return None
    gaps = {_gap_pattern(text[one.end : other.start]) for one, other in pairwise(sample)}
    if len(gaps) > 1 or any(span.continues for span in sample):
        return None
    gap, value, last = gaps.pop(), _value_pattern([text[s.start : s.end] for s in sample]), sample[-1]
    run = re.compile(b"(?:%b%b(?=%b))++" % (gap, value, gap)).match(text, last.end) if gap else None
    if not run:
        return None
    parts = re.compile(b"(%b)(%b)" % (gap, value)).findall(text, last.end, run.end())
    # The last values are left to the rules, which may carry one on into the text after the flood.
    edges = list(accumulate(map(len, chain(*parts[:-_LEAST_SAMPLE])), initial=last.end))
    alike = map(repeat, (last.rule, last.rank, False, last.quote))
    spans = list(map(Span, edges[1::2], edges[2::2], *alike))
    # A secret's trigger may lie after it, so what the rules read overlaps the flood's spans.
    start, end = edges[0] + _LONGEST_UNIT, edges[-1] - _LONGEST_UNIT
    return Flood(start, end, spans) if start < end else None


def _gap_pattern(gap: bytes) -> bytes:
    return rb"\d{1,10}+".join(map(re.escape, regex(rb"\d{1,10}").split(gap)))


def _value_pattern(values: list[bytes]) -> bytes:
    """The values' common opening, then their kinds of characters, as long as they are."""
    least, greatest = min(values), max(values)
    opening = least[: next((at for at, byte in enumerate(least) if byte != greatest[at]), len(least))]
    seen = b"".join(value[len(opening) :] for value in values)
    alphabet = b"".join(kind for kind in (b"a-z", b"A-Z", b"0-9") if regex(b"[%b]" % kind).search(seen))
    # Quotes and backslashes may be structure, and a bracket may open a marker.
    alphabet += re.escape(bytes(sorted(set(seen) & set(b"!#$%&()*+,-./:;<=>?@^_{|}~"))))
    sizes = [len(value) - len(opening) for value in values]
    if not alphabet:
        return re.escape(opening) if not seen else b"(?!)"
    return b"%b[%b]{%d,%d}+" % (re.escape(opening), alphabet, min(sizes), max(sizes))
