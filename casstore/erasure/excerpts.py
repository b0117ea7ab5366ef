"""Finding excerpts of revoked payloads in a text, and telling them from what texts share by chance."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, groupby
from typing import NamedTuple

from casstore_redaction.spans import CERTAIN, Span, View, unescaped

from ..core.markers import common_ends
from .quotes import Flattened
from .shingles import (
    LOCATION,
    SHINGLE_WORDS,
    Shingles,
    count_letters,
    line_keys,
    shingle_keys,
    spaced,
    words_of,
)

# How many letters make an excerpt. docs/privacy.md states these, and a repeated word or line counts once.
_LINE_LETTERS = 32
_RUN_LETTERS = 64
_PASSAGE_LETTERS = 80
_LISTING_LETTERS = 8
_LEAST_LETTERS = 24
_SUBSTANTIAL_LETTERS = 1000

# An excerpt takes in shorter matches beyond this many other lines, such as a diff's or a note of a gap.
_GAP_LINES = 2
_EDGE_WORDS = 3
_ELLIPSES = b"...", "…".encode()
_LINE = re.compile(rb"[^\n]+")
# The rest of a preview's heading, and then its remarks and numbered rows, however deeply they are escaped.
_REST = rb"(?:(?!(?P=end))(?:[^\\]|\\++.?))*+"
_ROW = rb"(?:\[(?!ctxp_)%b(?<=\])|\d++(?: \(offset \d++\))?: %b)" % (_REST, _REST)
_ROWS = re.compile(rb"[\w ,]{0,80}\](?P<end>\n|\\++n)(?P<rows>%b(?:(?P=end)%b)*+)?" % (_ROW, _ROW))
_FIRST_WINDOW_BYTES = 1024
_DECORATION = re.compile(rb"[ \n\d]*+")


class Excerpt(NamedTuple):
    start: int
    end: int
    letters: bytes
    """What it says. Each that is alike counts once."""
    owner: int
    """The number of the payload that it is from."""


class _Line(NamedTuple):
    copied: Excerpt | None
    """Set if most of the line is from a payload."""
    quotes: list[Excerpt]
    """The parts that are long enough to be excerpts on their own."""
    is_numbered: bool = False
    is_whole: bool = False
    """Whether it is a line of a payload, besides its number."""


class Excerpts:
    """`headings` maps how a payload's previews begin to its number.

    `shown` gives, for that number, the text of a preview that has room for all of the payload.
    """

    def __init__(
        self, shingles: Shingles, headings: Mapping[bytes, int], shown: Callable[[int], bytes]
    ) -> None:
        self._shown = cache(lambda owner: Flattened(shown(owner)).flat)
        self.shingles = shingles
        self._owners = shingles.owners
        self._headings = headings
        self._heading = re.compile(b"|".join(map(re.escape, headings)))

    def touch(self, data: bytes) -> bool:
        return bool(self._heading.search(data)) or self.shingles.touch(data)

    def is_preview(self, data: bytes) -> bool:
        return bool(self._heading.match(data))

    def find(self, data: bytes, *, is_exact: bool = False) -> list[Excerpt]:
        """In order, and splitting no escape. `is_exact` leaves out any byte that might be structure."""
        view = unescaped(data)
        plain, text = view.text, spaced(view.text)
        spans = [match.span() for match in _LINE.finditer(text) if not match[0].isspace()]
        words = _Words(self._owners, text)
        lines = [line for start, end in spans if (line := words.judge(plain, start, end, is_exact))]
        found = []
        for line, is_taken in zip(lines, self._passages(lines), strict=True):
            found += [line.copied] if line.copied and is_taken else line.quotes
        return sorted([*(_in_source(view, each, data) for each in found), *self._previews(data)])

    def as_line(self, data: bytes) -> Excerpt | None:
        """The text, if it is one line of a payload, however short."""
        text = spaced(unescaped(data).text)
        owner = None
        for line in filter(bytes.strip, text.split(b"\n")):  # An escape in a line reads as a line break.
            if (owner := _owner(self._owners, line_keys(line))) is None:
                break
        return None if owner is None else Excerpt(0, len(data), text.translate(None, b" \n"), owner)

    def is_passage(self, lines: Iterable[Excerpt], *, is_listing: bool = False) -> bool:
        """A listing has numbered lines, which are all a payload's. Chance makes few of those."""
        return self._amount_to(lines, _LISTING_LETTERS if is_listing else _PASSAGE_LETTERS)

    def is_substantial(self, excerpts: Iterable[Excerpt]) -> bool:
        return self._amount_to(excerpts, _SUBSTANTIAL_LETTERS)

    def _amount_to(self, excerpts: Iterable[Excerpt], enough: int) -> bool:
        """Whether they have that many letters, or else half of some payload's."""
        counts: Counter[int] = Counter()
        for letters, owner in {each.letters: each.owner for each in excerpts}.items():
            counts[owner] += len(letters)
        return counts.total() >= enough or any(
            count >= max(self.shingles.letters[owner] / 2, _LEAST_LETTERS) for owner, count in counts.items()
        )

    def _passages(self, lines: list[_Line]) -> list[bool]:
        """Which lines to take: those in or near a run of copied lines that is too long for chance."""
        taken: list[bool] = []
        for is_copied, group in groupby(lines, lambda line: line.copied is not None):
            run = list(group)
            is_excerpt = is_copied and (
                any(line.quotes for line in run)
                or self.is_passage(line.copied for line in run if line.copied)
            )
            taken += [is_excerpt] * len(run)
        position = 0
        for is_numbered, group in groupby(lines, lambda line: line.is_numbered):
            run = list(group)
            whole = [line.copied for line in run if line.copied and line.is_whole]
            if is_numbered and len(whole) == len(run) and self.is_passage(whole, is_listing=True):
                taken[position : position + len(run)] = [True] * len(run)
            position += len(run)
        for order in range(len(lines)), reversed(range(len(lines))):
            gap = _GAP_LINES + 1
            for index in order:
                taken[index] |= gap <= _GAP_LINES and lines[index].copied is not None
                gap = 0 if taken[index] else gap + 1
        return taken

    def _previews(self, data: bytes) -> Iterator[Excerpt]:
        """A preview's rows may hold single values and scraps of lines, so all below its heading go."""
        for heading in self._heading.finditer(data):
            if rows := _ROWS.match(data, heading.end()):
                start, owner = rows.end("end"), self._headings[heading[0]]
                end = max(rows.end(), _end_of_copy(data, start, self._shown(owner)))
                if end > start:
                    yield Excerpt(start, end, spaced(data[start:end]).translate(None, b" \n"), owner)


class _Words:
    """A text's words, and the runs of them that shingles cover."""

    def __init__(self, owners: dict[int, int], text: bytes) -> None:
        self._owners, self._text = owners, text
        self._words = words = words_of(text)
        self._starts, position = [], 0
        for word in words:
            self._starts.append(position := text.index(word, position))
            position += len(word)
        self._before = list(accumulate(map(len, words), initial=0))
        self._owner_at: list[int | None] = [None] * len(words)
        self._follows = [False] * len(words)
        """Whether a shingle joins each word to the one before."""
        for index, owner in enumerate(map(owners.get, shingle_keys(words))):
            if owner is not None:
                self._owner_at[index : index + SHINGLE_WORDS] = [owner] * SHINGLE_WORDS
                self._follows[index + 1 : index + SHINGLE_WORDS] = [True] * (SHINGLE_WORDS - 1)

    def judge(self, plain: bytes, start: int, end: int, is_exact: bool) -> _Line | None:
        """None stands for a line with only its number."""
        first, last = bisect_left(self._starts, start), bisect_left(self._starts, end)
        runs = list(self._runs(first, last))
        quotes = [self._excerpt(*run) for run in runs if self._is_quote(*run[:2])]
        copied = self._whole_line(first, last)
        location = LOCATION.search(plain, start, end)
        if not copied and location:
            copied = self._whole_line(bisect_left(self._starts, location.end()), last)
        is_numbered, is_whole = bool(location) or self._words[first].isdigit(), bool(copied)
        if not copied and last - first == 1 and is_numbered:
            return None
        if not copied and runs:
            copied = max(runs, key=lambda run: self._letters(*run[:2]))
            if 3 * self._letters(*copied[:2]) < 2 * self._letters(first, last):
                return _Line(None, quotes, is_numbered)
        if not copied:
            return _Line(None, quotes, is_numbered)
        low, high, owner = copied
        is_long = self._is_long(low, high, _LINE_LETTERS)
        if not is_exact:  # A word that was cut short matches nothing, and goes with its line.
            low, high = min([low, *(run[0] for run in runs)]), max([high, *(run[1] for run in runs)])
            low -= low > first and plain.endswith(_ELLIPSES, start, self._starts[low - 1])
            high += high < last and plain.startswith(_ELLIPSES, self._end(high))
        excerpt = self._excerpt(low, high, owner)
        return _Line(excerpt, [excerpt] if is_long else quotes, is_numbered, is_whole)

    def _runs(self, first: int, last: int) -> Iterator[tuple[int, int, int]]:
        starts = [first, *(index for index in range(first + 1, last) if not self._follows[index])]
        for low, high in zip(starts, [*starts[1:], last], strict=True):
            if (owner := self._owner_at[low]) is not None:
                yield low, high, owner

    def _whole_line(self, first: int, last: int) -> tuple[int, int, int] | None:
        """These words, if a payload has them as a line, with or without a number at its start."""
        is_numbered = last - first > 1 and self._words[first].isdigit()
        for low in range(first, min(first + 1 + is_numbered, last)):
            if (owner := self._owners.get(hash(b"".join(self._words[low:last])))) is not None:
                return low, last, owner
        return None

    def _is_quote(self, low: int, high: int) -> bool:
        """Whether a run is long, or is a line. At its ends it may have words of the neighbouring lines."""
        return self._is_long(low, high, _LINE_LETTERS) and (
            self._is_long(low, high, _RUN_LETTERS)
            or any(
                self._is_long(first, last, _LINE_LETTERS) and self._whole_line(first, last)
                for first in range(low, low + _EDGE_WORDS)
                for last in range(high, high - _EDGE_WORDS, -1)
            )
        )

    def _is_long(self, low: int, high: int, letters: int) -> bool:
        return sum(map(len, set(self._words[low:high]))) >= letters

    def _letters(self, low: int, high: int) -> int:
        return self._before[high] - self._before[low]

    def _excerpt(self, low: int, high: int, owner: int) -> Excerpt:
        return Excerpt(self._starts[low], self._end(high - 1), b"".join(self._words[low:high]), owner)

    def _end(self, index: int) -> int:
        return self._starts[index] + len(self._words[index])


def _end_of_copy(data: bytes, start: int, flat: bytes) -> int:
    """How far the text at `start` repeats `flat`. A host may have cut it short."""
    size = _FIRST_WINDOW_BYTES
    while True:
        window = Flattened(data[start : start + size])
        shared = common_ends(window.flat, flat)[0]
        # The window's edge may have split an escape, so only a difference well before it counts.
        if shared == len(flat) or start + size >= len(data) or shared + _LEAST_LETTERS < len(window.flat):
            break
        size *= 8
    # Less may be chance, such as the bracket of a mark that an earlier revocation left.
    if not flat or shared < min(len(flat), _LISTING_LETTERS):
        return start
    return start + next(window.find(flat[:shared]))[1]


def _owner(owners: dict[int, int], keys: Iterable[int]) -> int | None:
    return next((owners[key] for key in keys if key in owners), None)


def _in_source(view: View, excerpt: Excerpt, data: bytes) -> Excerpt:
    (span,) = view.to_source([Span(excerpt.start, excerpt.end, "", CERTAIN)])
    start = span.start
    while data.endswith(b"\\", 0, start):  # Its first letter may be the end of an escape such as \f.
        start -= 1
    return excerpt._replace(start=start, end=span.end)


def joined(data: bytes, excerpts: Iterable[Excerpt]) -> list[tuple[int, int]]:
    """The ranges to cut. Excerpts with only line numbers and punctuation between them make one."""
    ranges: list[tuple[int, int]] = []
    for start, end, _, _ in excerpts:
        if ranges and _DECORATION.fullmatch(spaced(unescaped(data[ranges[-1][1] : start]).text)):
            ranges[-1] = ranges[-1][0], max(end, ranges[-1][1])
        else:
            ranges.append((start, end))
    return ranges


def share_of(data: bytes, excerpts: Iterable[Excerpt]) -> float:
    """How much of a text's letters the excerpts are, with the line numbers between them."""

    def letters(text: bytes) -> int:
        return count_letters(spaced(unescaped(text).text))

    return sum(letters(data[start:end]) for start, end in joined(data, excerpts)) / max(letters(data), 1)
