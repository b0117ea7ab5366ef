"""Removing whole revoked payloads from texts that quote them, however they escape and space them.

Both sides are compared *flat*: with JSON's escapes decoded, however deeply they nest, and without white
space or backslashes. So one search finds a text raw, in a string, in a string within a string, and indented.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from casstore_redaction.scanner import Scanner
from casstore_redaction.spans import CERTAIN, Span, View, join_ranges

from .documents import Version

_ESCAPE = (
    rb"(\\\\*+(?:u[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[bfnrt\"/])?+)"
)
_LETTERS = {b"b": b"\b", b"f": b"\f", b"n": b" ", b"r": b" ", b"t": b" "}
_TO_SPACES = bytes.maketrans(b"\t\n\r", b"   ")
_NOT_SPACE = re.compile(rb"[^ ]|\Z")


MIN_QUOTE_BYTES = 32
"""Shorter text is likely to occur by chance."""

MARK = b"[revoked]"

_CLUE_BYTES = 32
# This close to where a document was cut, an escape may have been misread.
_EDGE_BYTES = 16
_QUOTATION_MARK = re.compile(rb'(?<!\\)\\*+"')
_SCALARS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|-?\d[\d.eE+-]*+')
_OUTSIDE_STRINGS = b" \t\r,:[]{}0123456789+-.eEtrufalsn"

Cut = tuple[int, int, bytes]
"""A range to remove, and its mark. The mark is empty if the range may span JSON structure."""


class Needle(NamedTuple):
    flat: bytes
    is_value: bool
    """Whether the text is a JSON object or array, which a document may hold outside any string."""


def _needles(text: bytes) -> list[Needle]:
    """The text, and what a host's JSON encoder may make of it besides escaping it."""
    forms = {text}
    if not text.isascii():
        forms |= {
            text.decode(errors=errors).encode(errors="surrogatepass")
            for errors in ("replace", "surrogateescape")
        }
    is_value = False
    if text.lstrip()[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            value, is_value = json.loads(text), True
            forms |= {json.dumps(value, sort_keys=sort).encode() for sort in (False, True)}
    return [Needle(flat, is_value) for flat in sorted({Flattened(form).flat for form in forms}) if flat[1:]]


class Flattened:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._view = View.rewriting(source, _ESCAPE, _decode)
        self._spaced = self._view.text.translate(_TO_SPACES)
        self.flat = self._spaced.replace(b" ", b"")

    def find(self, needle: bytes) -> Iterator[tuple[int, int]]:
        """Where the needle is in the source, in ranges that split no escape."""
        yield from self._ranges(needle)
        # After a backslash, a first letter such as n has been read as an escape.
        if needle[:1] in _LETTERS and (escape := b"\\" + needle[:1]) in self._source:
            yield from (
                each for each in self._ranges(needle[1:]) if self._source.endswith(escape, 0, each[0])
            )

    def _ranges(self, needle: bytes) -> Iterator[tuple[int, int]]:
        passed = position = 0
        while (at := self.flat.find(needle, passed)) >= 0:
            start = self._after(position, at + 1 - passed) - 1
            passed, position = at + len(needle), self._after(start, len(needle))
            (span,) = self._view.to_source([Span(start, position, "", CERTAIN)])
            yield span.start, span.end

    def _after(self, position: int, count: int) -> int:
        """The offset just past the next `count` bytes that are not spaces."""
        while count and (found := _NOT_SPACE.search(self._spaced, position)):
            position = found.start() + count
            count = self._spaced.count(b" ", found.start(), position)
        return position


@lru_cache(maxsize=1 << 14)
def _decode(escape: bytes) -> bytes:
    body = escape.lstrip(b"\\")
    if not body.startswith(b"u"):
        return _LETTERS.get(body, body)
    units = bytes.fromhex(body.translate(None, b"\\u").decode())
    return units.decode("utf-16-be", "surrogatepass").encode(errors="surrogatepass")


class Quotes:
    """Cleans documents one after another, searching only what each does not share with the one before.

    Only three short *clues* of each revoked text stay in memory: its start, middle and end. The text is
    loaded again only to search a stretch that has all three.
    """

    def __init__(self, texts: Sequence[Callable[[], bytes]]) -> None:
        self._needles = lru_cache(maxsize=16)(lambda number: _needles(texts[number]()))
        self._lengths: dict[tuple[int, int], int] = {}
        holders: dict[bytes, list[tuple[int, int]]] = {}
        for number in range(len(texts)):
            for form, needle in enumerate(self._needles(number)):
                self._lengths[number, form] = len(needle.flat)
                for clue in _clues(needle.flat[1:]):
                    holders.setdefault(clue, []).append((number, form))
        self._holders = list(holders.values())
        expressions = [rb"\x" + clue.hex(" ").replace(" ", r"\x").encode() for clue in holders]
        self._scanner = Scanner(expressions, [True] * len(expressions)) if expressions else None
        self._seen: set[int] = set()
        self._seen_by_needle: Counter[tuple[int, int]] = Counter()
        self._longest = 0
        """The length of the longest needle whose clues have all been seen. Others do not widen a search."""
        self._cuts: list[Cut] = []

    def touch(self, data: bytes) -> bool:
        """A quick test, which any text passes that has a quote."""
        return bool(self._suspects(Flattened(data)))

    def remove(self, version: Version) -> bytes:
        data, known = version.data, []
        inset = [(start + _EDGE_BYTES, end - _EDGE_BYTES, shift) for start, end, shift in version.shared]
        trusted = [(low, high, shift) for low, high, shift in inset if low < high]  # A last leaf may be tiny.
        for low, high, shift in trusted:
            earlier = self._cuts[
                bisect_left(self._cuts, (low - shift,)) : bisect_left(self._cuts, (high - shift,))
            ]
            known += [(a + shift, b + shift, mark) for a, b, mark in earlier if b + shift <= high]
        gaps = Version(data, trusted).gaps()
        for start, end in _widened(data, gaps, _CLUE_BYTES):
            self._note(self._scan(Flattened(data[start:end])))
        stretches = _widened(data, gaps, self._longest) if self._longest else ()
        found = [cut for start, end in stretches for cut in self._search(data, start, end)]
        self._cuts = list(dict.fromkeys(sorted(known + found)))
        return _apply(data, _merged(self._cuts)) if self._cuts else data

    def _scan(self, text: Flattened) -> set[int]:
        return {clue for _, clue in self._scanner.scan(text.flat)} if self._scanner else set()

    def _suspects(self, text: Flattened) -> list[tuple[int, int]]:
        """The needles that have all their clues in the text."""
        clues = Counter(chain.from_iterable(self._holders[clue] for clue in self._scan(text)))
        return sorted(needle for needle, count in clues.items() if count == 3)

    def _note(self, clues: set[int]) -> None:
        for needle in chain.from_iterable(self._holders[clue] for clue in clues - self._seen):
            self._seen_by_needle[needle] += 1
            if self._seen_by_needle[needle] == 3:
                self._longest = max(self._longest, self._lengths[needle])
        self._seen |= clues

    def _search(self, data: bytes, low: int, high: int) -> Iterator[Cut]:
        text = Flattened(data[low:high])
        for number, form in self._suspects(text):
            needle = self._needles(number)[form]
            for start, end in text.find(needle.flat):
                start, end = start + low, end + low
                is_near_edge = 0 < low > start - _EDGE_BYTES or len(data) > high < end + _EDGE_BYTES
                # Most of a payload may be white space, which leaves a needle that is found by chance.
                is_telling = 2 * len(needle.flat) >= MIN_QUOTE_BYTES or end - start >= MIN_QUOTE_BYTES
                if is_telling and not is_near_edge:
                    yield start, end, _mark(data, start, end, needle.is_value)


def _clues(flat: bytes) -> tuple[bytes, bytes, bytes]:
    middle = max(len(flat) - _CLUE_BYTES, 0) // 2
    return flat[:_CLUE_BYTES], flat[middle : middle + _CLUE_BYTES], flat[-_CLUE_BYTES:]


def _widened(data: bytes, gaps: list[tuple[int, int]], length: int) -> Iterator[tuple[int, int]]:
    """Stretches that hold the whole of any flat text of this length that reaches into a gap."""

    def edge(at: int, limit: int) -> int:
        """How far a stretch reaches from `at`. It stops at `limit`, where the next stretch takes over."""
        size = 2 * length + 4 * _EDGE_BYTES
        while size < abs(limit - at):
            far = at + size if limit > at else at - size
            if len(Flattened(data[min(at, far) : max(at, far)]).flat) > length + 2 * _EDGE_BYTES:
                return far
            size *= 2
        return limit

    ends, starts = [0, *(end for _, end in gaps)], [*(start for start, _ in gaps[1:]), len(data)]
    ranges = (
        (edge(start, before), edge(end, after))
        for (start, end), before, after in zip(gaps, ends, starts, strict=False)
    )
    return join_ranges(ranges, len(data))


def _mark(data: bytes, start: int, end: int, is_value: bool) -> bytes:
    text = data[start:end]
    if is_value and (quotation_mark := _QUOTATION_MARK.search(text)):
        is_whole_string = data.endswith(b'"', 0, start) and _QUOTATION_MARK.match(data, end)
        return MARK if is_whole_string else quotation_mark[0] + MARK + quotation_mark[0]
    bare = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    is_within_string = b'"' not in bare and b"\n" not in text and text.translate(None, _OUTSIDE_STRINGS)
    return MARK if is_within_string else b""


def _merged(cuts: list[Cut]) -> list[Cut]:
    merged = cuts[:1]
    for cut in cuts[1:]:
        start, end, _ = merged[-1]
        if cut[0] >= end:
            merged.append(cut)
        elif cut[1] > end:
            merged[-1] = cut if cut[0] == start else (start, cut[1], b"")
    return merged


def _apply(data: bytes, cuts: list[Cut]) -> bytes:
    if not is_text(data):
        return splice(data, [_padded(data, start, end) for start, end, _ in cuts])
    cleaned = splice(data, cuts)
    if all(mark for _, _, mark in cuts) or not (count := count_json(data)) or count_json(cleaned) == count:
        return cleaned
    # The text runs across the document's structure. That stays, and each string and number in the text goes.
    unsafe = [cut for cut in cuts if not cut[2]]
    ends = [end for _, end, _ in unsafe]
    blanks = [
        (*scalar.span(), b'"' + MARK + b'"')
        for scalar in _SCALARS.finditer(data)
        if (index := bisect_right(ends, scalar.start())) < len(ends) and unsafe[index][0] < scalar.end()
    ]
    return splice(data, _merged(sorted(blanks + [cut for cut in cuts if cut[2]])))


def _padded(data: bytes, start: int, end: int) -> Cut:
    """A cut of unchanged length, for binary formats such as MessagePack that count their bytes.

    A length byte may look like the start of an escape, so the cut starts after such a pair.
    """
    start += 2 * data.startswith((b'\\"', b"\\/"), start)
    return start, end, MARK.ljust(end - start, b"*")


def splice(data: bytes, cuts: list[Cut]) -> bytes:
    pieces: list[bytes] = []
    position = 0
    for start, end, mark in cuts:
        pieces += data[position:start], mark or MARK
        position = end
    return b"".join([*pieces, data[position:]])


def is_text(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return b"\0" not in data and (data.isascii() or bool(data.decode(errors="surrogatepass")))
    return False


def count_json(data: bytes) -> int:
    """How many JSON values `data` holds: one, or one on each line. Zero if it is not JSON."""
    for values in [data], list(filter(bytes.strip, data.split(b"\n"))):
        with suppress(ValueError, RecursionError):
            for value in values:
                json.loads(value, parse_int=len)
            return len(values)
    return 0
