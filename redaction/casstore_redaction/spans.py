"""Spans that rules pick for removal, the triggers that lead to them, and rewritten views of text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate

import msgspec

REACH = 1 << 15
"""How far from its trigger a rule may read, in bytes. A stream keeps more than this around each block."""

CERTAIN, BY_FORMAT, BY_POSITION, BY_NAME = range(4)
"""Ranks. Where spans overlap, the lowest rank names the rule."""

MARKER_OPENING = b"[redacted:"


_SPELT_ESC = rb"(?:u001[bB]|x1[bB]|033)"
_STRING_END = rb"(?:\x07|\\++(?:u0007|x07|007|a)|\x1b\\|\\++%b(?:\\\\)++)" % _SPELT_ESC
_CODE_BODY = rb"(?:\[[0-?]{0,64}+[ !#-/]?[@-Z^-~]|[()][0B]|[78=>M])"
TERMINAL_CODE = rb"(?:\x1b|\\++%b)%b" % (_SPELT_ESC, _CODE_BODY)
"""A colour or a cursor's move, raw or as a string literal spells it."""
_TERMINAL_STRING = rb"(?:\x1b|\\(?<!\\\\)\\*+%b)\][^\x07\x1b\n\"\\]{0,2048}+%b" % (_SPELT_ESC, _STRING_END)
"""A link's address or a window's title."""

# Each alternative opens with a plain character, which lets `re` skip the text between escapes.
_ESCAPE = (
    rb"(\x1b%b|\\\\*+(?:%b%b"
    % (_CODE_BODY, _SPELT_ESC, _CODE_BODY)
    + rb"|u[dD][89abAB]\w\w\\++u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt\"'/]|)"
    rb"|%(?:25){0,3}[0-9a-fA-F]{2}"
    rb"|&(?:quot|apos|amp|lt|gt|#\d{2,3}|#[xX][0-9a-fA-F]{2});)"
)
_NAMED_ESCAPES = {
    b"": b"\\",
    b"n": b"\n",
    b"r": b"\r",
    b"t": b"\t",
    b"&quot;": b'"',
    b"&apos;": b"'",
    b"&amp;": b"&",
    b"&lt;": b"<",
    b"&gt;": b">",
}


@cache
def regex(pattern: bytes) -> re.Pattern[bytes]:
    """Compile on first use: a short-lived process needs few of the patterns, and each costs up to 1 ms."""
    return re.compile(pattern)


def either(*patterns: bytes) -> bytes:
    return b"|".join(patterns)


class Span(msgspec.Struct, frozen=True, order=True, gc=False):
    start: int
    end: int
    rule: str
    rank: int = BY_FORMAT
    continues: bool = False
    """A further part of the secret before it, such as the next line of a key."""
    quote: bytes = b""
    """Goes around the marker, where it replaces a JSON number."""

    def at(self, start: int, end: int) -> "Span":
        return Span(start, end, self.rule, self.rank, self.continues, self.quote)


Find = Callable[[bytes], list[Span]]


class Trigger(msgspec.Struct, frozen=True, cache_hash=True):
    """A Hyperscan expression that finds candidates, and the bounded check that confirms one.

    `confirm` gets the text and the offset at which the expression ended. Every hit takes the GIL, so an
    expression should hit seldom in ordinary text, and never at each byte of a run.
    """

    expression: bytes
    confirm: Callable[[bytes, int], Iterable[Span]]


class Search(msgspec.Struct, frozen=True, cache_hash=True):
    """Hyperscan expressions that hint where to look, and one search over all their hits, to do no work twice.

    `search` gets the text, the end offsets of all hits in order, and a function that searches decoded text.
    """

    expressions: tuple[bytes, ...]
    search: Callable[[bytes, list[int], Find], Iterable[Span]]
    once: bool = False
    """Report only the first hit, for an encoding that would hit at every character."""


def marker(rule: str) -> bytes:
    return MARKER_OPENING + rule.encode() + b"]"


def merge(spans: Iterable[Span]) -> list[Span]:
    """Sort the spans and join those that overlap."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start < (last := merged[-1]).end:
            best = span if span.rank < last.rank else last
            merged[-1] = best.at(last.start, max(last.end, span.end))
        else:
            merged.append(span)
    return merged


def join_ranges(ranges: Iterable[tuple[int, int]], size: int) -> Iterator[tuple[int, int]]:
    """Join ascending ranges that touch, cut to `size`, so that dense hits cost one pass and not one each."""
    start = end = 0
    for low, high in ranges:
        if low > end:
            if end:
                yield start, min(end, size)
            start = low
        if high > end:
            end = high
    if end:
        yield start, min(end, size)


class View:
    """`before` is the source cut into parts, and `after` what they became. Only odd parts may differ."""

    def __init__(self, before: list[bytes], after: list[bytes]) -> None:
        self.text = b"".join(after)
        self._parts = before, after
        self._offsets: tuple[list[int], list[int]] | None = None

    @classmethod
    def rewriting(cls, text: bytes, pattern: bytes, rewrite: Callable[[bytes], bytes]) -> "View":
        """Rewrite each match of `pattern`, whose one group must be the whole match."""
        before = regex(pattern).split(text)
        after = before.copy()
        after[1::2] = map(rewrite, before[1::2])
        return cls(before, after)

    def offsets(self) -> tuple[list[int], list[int]]:
        """Where each part starts in the source and in the view. Most views hold no secret and never ask."""
        if self._offsets is None:
            before, after = (list(accumulate(map(len, parts), initial=0)) for parts in self._parts)
            self._offsets = before, after
        return self._offsets

    def to_source(self, spans: Iterable[Span], base: int = 0) -> Iterator[Span]:
        """Map spans back, widened to whole rewritten parts, for a source that starts at `base`."""
        for span in spans:
            source, view = self.offsets()
            first, last = bisect_right(view, span.start) - 1, bisect_left(view, span.end) - 1
            start = source[first] + (0 if first % 2 else span.start - view[first])
            end = source[last + 1] if last % 2 else source[last] + span.end - view[last]
            yield span.at(base + start, base + end)

    def with_source_parts(self, text: bytes) -> bytes:
        """Turn an edit of the view that kept its length into the same edit of the source's even parts."""
        parts, view = self._parts[0].copy(), self.offsets()[1]
        parts[::2] = [text[start:end] for start, end in zip(view[::2], view[1::2], strict=True)]
        return b"".join(parts)

    def from_source(self, offset: int) -> int:
        """Map a source offset to the view. Inside a part that changed length, that is the part's start."""
        source, view = self.offsets()
        part = min(bisect_right(source, offset), len(source) - 1) - 1
        same_length = source[part + 1] - source[part] == view[part + 1] - view[part]
        return view[part] + (offset - source[part] if same_length else 0)


def unescaped(text: bytes) -> View:
    """Drop terminal codes and decode backslash, percent and HTML escapes, however deeply they are nested."""
    return View.rewriting(text, _ESCAPE, _decode)


def as_shown(text: bytes) -> View:
    """Like `unescaped`, but also drop the links and titles that a terminal keeps off the line."""
    pattern = rb"(%b|%b" % (_TERMINAL_STRING, _ESCAPE.removeprefix(b"("))
    return View.rewriting(text, pattern, lambda escape: b"" if b"]" in escape else _decode(escape))


def unwrapped(text: bytes) -> View:
    """Drop line breaks and the indentation after them."""
    return View.rewriting(text, rb"([\r\n][\r\n \t]*)", lambda _: b"")


@lru_cache(maxsize=1024)
def _decode(escape: bytes) -> bytes:
    body = escape.lstrip(b"\\")
    if body in _NAMED_ESCAPES:
        return _NAMED_ESCAPES[body]
    if regex(TERMINAL_CODE).match(escape):
        return b""
    if body.startswith(b"u"):
        try:
            units = bytes.fromhex(body.translate(None, b"\\u").decode())
        except ValueError:
            return escape
        return units.decode("utf-16-be", "surrogatepass").encode("utf-8", "surrogatepass")
    if body.startswith((b"x", b"%")):
        return bytes([int(body[-2:], 16)])
    if body.startswith(b"&#"):
        digits = body[2:-1].lower()
        return chr(int(digits[1:], 16) if digits.startswith(b"x") else int(digits)).encode()
    return body
