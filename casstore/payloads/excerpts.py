"""The body of a preview: numbered excerpts, in the payload's order, within a budget.

[a remark on the whole payload]
1: a whole line
[...]
40: a line that others resemble [+12 like it]
41: the start of a long line[...]
42 (offset 9000): [...]the middle of one[...]
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..blobs import read
from ..blobs.text import Screen, Text, whole_start
from ..display import inert_line, inert_text

GAP = "[...]"
LINE_BYTES = 240
"""The most that is shown of a line that was picked from among others."""
DIGITS = b"0123456789"

_GAP_BYTES = len(GAP) + 1
_END_BYTES = 1 << 16
_SAMPLE_LINES = 20
_LEAST_RUN = 4
# A date and time, or a time alone. `gh run view --log` puts the job and the step before it.
_TIMESTAMP = re.compile(
    rb"(?:[^\t\n]{1,200}\t[^\t\n]{1,200}\t)?(?:\xef\xbb\xbf)?"
    rb"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    rb"(?:Z|[+-]\d\d:?\d\d)?\]?(?: |$)"
)


class Line(NamedTuple):
    """A line without its ending, or as much of one as was read."""

    number: int
    position: int
    data: bytes
    has_start: bool = True
    has_end: bool = True


class Sheet:
    """Collects what a preview shows. Whatever would exceed the budget is refused."""

    def __init__(self, text: Text, lines: int, budget: int, start: bytes) -> None:
        self.text, self.lines, self.start = text, lines, start
        self.room = budget - _GAP_BYTES
        self.prefix: bytes | None = None
        """What follows the timestamp on every line. Both are dropped, unless this is None."""
        self._remarks: list[str] = []
        self._rows: dict[int, dict[int, str]] = {}
        self._held = 0, start

    def __str__(self) -> str:
        rows, last = [*self._remarks], 0
        for number, parts in sorted(self._rows.items()):
            rows += [GAP] * (number > last + 1) + [row for _, row in sorted(parts.items())]
            last = number
        return "".join(f"{row}\n" for row in rows + [GAP] * (last < self.lines))

    def __contains__(self, line: Line) -> bool:
        return line.position in self._rows.get(line.number, ())

    def remark(self, words: str) -> bool:
        row = f"[{inert_line(words)}]"
        if fits := self._spend(len(row.encode()) + 1):
            self._remarks.append(row)
        return fits

    def add(self, line: Line, max_bytes: int = LINE_BYTES, note: str = "") -> bool:
        """Show a line, or its start."""
        if line in self:
            return True
        visible, number = self.visible(line), line.number
        shown = inert_text(read.head(visible, max_bytes, line.has_end)[0])
        is_cut = not line.has_end or len(visible.decode(errors="replace").encode()) > max_bytes
        if len(shown.encode()) > max_bytes:  # Escapes made it longer.
            shown, is_cut = shown.encode()[:max_bytes].decode(errors="ignore"), True
        row = f"{self._label(line)}{shown}{GAP * is_cut}{f' [{note}]' if note else ''}"
        # A new line splits a gap in two, shortens it, or closes it.
        gaps = (
            sum(1 <= near <= self.lines and near not in self._rows for near in (number - 1, number + 1)) - 1
        )
        if fits := self._spend(len(row.encode()) + 1 + _GAP_BYTES * gaps * (number not in self._rows)):
            self._rows.setdefault(number, {})[line.position] = row
        return fits

    def visible(self, line: Line) -> bytes:
        data = Screen(line.data).data.rstrip(b"\r")
        if self.prefix is None or not line.has_start:
            return data
        return _unstamped(_unstamped(data).removeprefix(self.prefix))

    def drop_prefixes(self) -> None:
        """Leave out timestamps, and any label that the lines at both ends all have, such as `web-1 | `."""
        self.prefix = b""
        sample = [*islice(self.from_start(), _SAMPLE_LINES), *islice(self.from_end(), _SAMPLE_LINES)]
        texts = [text for line in sample if line.has_start and (text := self.visible(line))]
        label = re.match(rb"([^\n]{1,200}[|\]:>] ).*(?:\n\1.*)*\Z", b"\n".join(text[:202] for text in texts))
        if label and len(texts) > _SAMPLE_LINES:
            self.prefix = (
                label[1] if self.remark(f"lines start with {label[1].decode(errors='replace')}") else b""
            )

    def hold(self, position: int, data: bytes) -> None:
        """Keep bytes that were just read, since more lines will be wanted from them."""
        self._held = position, data

    def read(self, start: int, stop: int) -> bytes:
        position, data = self._held
        if position <= start and min(stop, self.text.size) <= position + len(data):
            return data[start - position : stop - position]
        return self.text.read(start, stop)[0]

    def from_start(self) -> Iterator[Line]:
        return self.forwards(1, 0, self.start)

    def from_end(self) -> Iterator[Line]:
        return self.backwards(self.lines, self.text.size, self._end)

    def forwards(self, number: int, position: int, data: bytes) -> Iterator[Line]:
        """The lines of `data`, which begins a line at `position`."""
        start = 0
        while start < len(data):
            stop = data.find(b"\n", start) + 1
            has_end = bool(stop) or position + len(data) == self.text.size
            yield Line(number, position + start, data[start : stop - 1 if stop else None], has_end=has_end)
            number, start = number + 1, stop or len(data)

    def backwards(self, number: int, position: int, data: bytes) -> Iterator[Line]:
        """The lines of `data`, last first. It ends a line, just before `position`."""
        position, stop = position - len(data), len(data) - data.endswith(b"\n")
        while data and stop >= 0:
            start = data.rfind(b"\n", 0, stop) + 1
            yield Line(number, position + start, data[start:stop], has_start=bool(start or not position))
            number, stop = number - 1, start - 1

    def add_ends(self, budget: int, *, folds: bool = True) -> None:
        """Show how the payload begins and ends, in about equal parts of `budget`."""
        budget = min(budget, self.room)
        floor = self.room - budget
        reached = self._add_end(self.from_end(), floor + budget // 2, folds, range(1, self.lines + 1), True)
        self._add_end(self.from_start(), floor, folds, range(1, max(reached, 2)), False)

    def _add_end(self, lines: Iterator[Line], floor: int, folds: bool, numbers: range, is_last: bool) -> int:
        """Add lines until only `floor` bytes of room are left. Gives the last line that was accounted for."""
        reached, share = self.lines + 1, self.room - floor
        for line, alike, is_open in self._runs(lines, folds, numbers):
            note = f"+{alike}{' or more' * is_open} like it" if alike else ""
            size = len(self.visible(line))
            width = self.room - floor - len(self._label(line)) - len(note) - 2 * _GAP_BYTES - 4
            is_cut = size > width and line not in self
            if is_cut and self.room - floor < share // 2:  # Whole lines fill most of this end already.
                break
            if is_cut and is_last:
                line = self._end_of(line, width)
                width -= len(self._label(line)) - len(f"{line.number}: ")
            if (is_cut and width < 4) or not self.add(line, width, note):
                break
            reached = line.number - alike + is_cut
            if is_cut:
                break
        return reached

    def _runs(self, lines: Iterator[Line], folds: bool, numbers: range) -> Iterator[tuple[Line, int, bool]]:
        """Each line, how many of the next differ from it only in digits, and whether yet more may."""
        run: list[Line] = []
        shape, is_open = b"", True
        for line in lines:
            if line.number not in numbers:
                break
            last, shape = shape, self.visible(line).translate(None, DIGITS)
            if run and not (line.has_start and line.has_end) and len(line.data) < LINE_BYTES:
                break
            if run and not (folds and shape == last and re.search(rb"[A-Za-z]", shape)):
                yield from _folded(run, False)
                run = []
            run.append(line)
            is_open = line.number not in (numbers[0], numbers[-1])
        yield from _folded(run, is_open)

    def _end_of(self, line: Line, width: int) -> Line:
        screen = Screen(line.data)
        width -= len(f" (offset {self.text.offset(self.text.size)}){GAP}")
        start = len(screen.data)
        for _ in range(max(width, 0)):  # An unsafe or invalid byte takes more room than it does in the line.
            start -= 1
            width -= 1 if 0x20 <= screen.data[start] < 0x7F or screen.data[start] >= 0x80 else 4
            if width <= 0 or not start:
                break
        start = whole_start(line.data, screen.source(start))
        return Line(line.number, line.position + start, line.data[start:], False, line.has_end)

    def _label(self, line: Line) -> str:
        if line.has_start:
            return f"{line.number}: "
        return f"{line.number} (offset {self.text.offset(line.position)}): {GAP}"

    def _spend(self, size: int) -> bool:
        if fits := size <= self.room:
            self.room -= size
        return fits

    @cached_property
    def _end(self) -> bytes:
        return self.read(max(self.text.size - max(_END_BYTES, self.room), 0), self.text.size)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _unstamped(data: bytes) -> bytes:
    return data[found.end() :] if (found := _TIMESTAMP.match(data)) else data


def _folded(run: list[Line], is_open: bool) -> list[tuple[Line, int, bool]]:
    return [(run[0], len(run) - 1, is_open)] if len(run) >= _LEAST_RUN else [(line, 0, False) for line in run]
