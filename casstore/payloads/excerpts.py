"""The body of a preview: numbered excerpts, in the payload's order, within a budget.

[a remark on the whole payload]
1: a whole line
[...]
40: a line that others resemble [+12 like it]
41: the start of a long line[...]
42 (offset 9000): [...]the middle of one[...]
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, groupby, islice, takewhile
from typing import NamedTuple

from ..blobs import read
from ..blobs.text import Screen, Text
from ..display import inert_line, inert_text

GAP = "[...]"
LINE_BYTES = 240
"""The most that is shown of a line that was picked from among others."""
DIGITS = b"0123456789"

_GAP_BYTES = len(GAP) + 1
_END_BYTES = 1 << 16
_SAMPLE_LINES = 20
_LEAST_BYTES = 4
_LEAST_RUN = 4
_LONG_RUN = 100
_RUN_BYTES = 1 << 20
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


class _Run(NamedTuple):
    line: Line
    alike: int = 0
    is_open: bool = False
    """Whether yet more may be alike, beyond those that were counted."""


class Sheet:
    """Collects what a preview shows. Whatever would exceed the budget is refused."""

    def __init__(self, text: Text, lines: int, budget: int, start: bytes) -> None:
        self.text, self.lines, self.start = text, lines, start
        self.room = budget - _GAP_BYTES
        self.prefix: bytes | None = None
        """What follows the timestamp on every line. Both are dropped, unless this is None."""
        self._remarks: list[str] = []
        self._end_bytes = max(_END_BYTES, budget)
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
        """Show a line, or its start, unless as much of it is shown already."""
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
        size = len(row.encode()) + 1 + _GAP_BYTES * gaps * (number not in self._rows)
        parts = self._rows.get(number, {})
        if len(row) <= len(parts.get(line.position, "")):
            return True
        covered = [at for at in parts if at == line.position or (at > line.position and not is_cut)]
        if fits := self._spend(size - sum(len(parts[at].encode()) + 1 for at in covered)):
            self._rows[number] = {at: old for at, old in parts.items() if at not in covered} | {
                line.position: row
            }
        return fits

    def visible(self, line: Line) -> bytes:
        data = Screen(line.data).data.rstrip(b"\r")
        if self.prefix is None or not line.has_start:
            return data
        if b"^[" in data:  # GitHub's command-line tool spells colour codes out.
            data = re.sub(rb"\^\[\[[\d;]*m", b"", data)
        return _unstamped(_unstamped(data).removeprefix(self.prefix))

    def drop_prefixes(self) -> None:
        """Leave out timestamps, and any label that the lines at both ends all have, such as `web-1 | `."""
        self.prefix = b""
        sample = [*islice(self.from_start(), _SAMPLE_LINES), *islice(self.from_end(), _SAMPLE_LINES)]
        texts = [text for line in sample if line.has_start and (text := self.visible(line))]
        label = re.match(rb"([^\n{]{1,200}[|\]:>] ).*(?:\n\1.*)*\Z", b"\n".join(text[:202] for text in texts))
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

    def add_ends(self, *, folds: bool = True) -> None:
        """Spend the room that is left on how the payload begins and ends, in about equal parts."""
        reached = self._add_end(self._runs(self.from_end(), -1, folds, self.lines), self.room // 2, -1)
        self._add_end(self._runs(self.from_start(), 1, folds, max(reached - 1, 1)), 0, 1)

    def last_line(self, max_bytes: int) -> Line:
        """The last line, or its end if it is very long."""
        line = next(self.from_end())
        return line if line.has_start and len(line.data) < 8 * LINE_BYTES else _end_of(line, max_bytes)

    def _add_end(self, runs: Iterator[_Run], floor: int, step: int) -> int:
        """Add lines until only `floor` bytes of room are left. Gives the last line that is accounted for."""
        reached, share = self.lines + 1, self.room - floor
        for line, alike, is_open in runs:
            note = f"+{alike}{' or more' * is_open} like it" if alike else ""
            width = self.room - floor - len(self._label(line)) - len(note) - 2 * _GAP_BYTES - 4
            if len(self.visible(line)) > width:
                if self.room - floor < share // 2:  # Whole lines fill most of this end already.
                    break
                if step < 0 and line not in self:
                    width -= len(f" (offset {self.text.offset(self.text.size)}){GAP}") * line.has_start
                    line = _end_of(line, width)
                if width >= _LEAST_BYTES:
                    self.add(line, width, note)
                break
            if not self.add(line, width, note):
                break
            reached = line.number - alike
        return reached

    def _runs(self, lines: Iterator[Line], step: int, folds: bool, last: int) -> Iterator[_Run]:
        """Lines from one end inwards, up to line `last`, with those that differ only in digits as one."""
        for shape, alike in groupby(takewhile(lambda line: line.number <= last, lines), _shape):
            run = list(islice(alike, _LONG_RUN))
            if not (folds and len(run) >= _LEAST_RUN and re.search(rb"[A-Za-z]", self.visible(run[0]))):
                yield from (_Run(line) for line in chain(run, alike))
            elif len(run) < _LONG_RUN:
                yield _Run(run[0], len(run) - 1)
            else:
                yield from self._long_run(run[0], shape, step, last)
                return

    def _long_run(self, first: Line, shape: bytes, step: int, last: int) -> Iterator[_Run]:
        """Count a run in bulk, and go on beyond it."""
        if step > 0:
            data = self.read(first.position, first.position + _RUN_BYTES)
        else:
            data = self.read(max(first.position - _RUN_BYTES, 0), first.position + len(first.data))[::-1]
        unit, shapes = shape[::step] + b"\n", data.translate(None, DIGITS) + b"\n"
        count = bisect(
            range(1, len(shapes) // len(unit) + 1), False, key=lambda n: not shapes.startswith(unit * n)
        )
        is_open = len(data) >= _RUN_BYTES and (count + 2) * len(unit) > len(shapes)
        count = min(count, last - first.number + 1) if step > 0 else count
        yield _Run(first, count - 1, is_open)
        number = first.number + step * count
        if not is_open and 1 <= number <= last:
            edge = self.text.line_start(number + (step < 0))
            if step > 0:
                lines = self.forwards(number, edge, self.read(edge, edge + _END_BYTES))
            else:
                lines = self.backwards(number, edge, self.read(max(edge - _END_BYTES, 0), edge))
            yield from self._runs(lines, step, True, last)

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
        return self.read(max(self.text.size - self._end_bytes, 0), self.text.size)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _unstamped(data: bytes) -> bytes:
    return data[found.end() :] if (found := _TIMESTAMP.match(data)) else data


def _shape(line: Line) -> bytes:
    return line.data.translate(None, DIGITS)


def _end_of(line: Line, max_bytes: int) -> Line:
    """As much of the end of a line as takes `max_bytes` to show."""
    screen = Screen(line.data)
    start = read.character_start(screen.data, max(len(screen.data) - max_bytes, 0))
    # An unsafe or invalid byte takes more room to show than it does in the line.
    while (excess := len(inert_text(screen.data[start:].decode(errors="replace")).encode()) - max_bytes) > 0:
        if start >= len(screen.data):
            break
        start = read.character_start(screen.data, start + excess // 6 + 1)
    start = screen.source(min(start, len(screen.data)))
    return Line(line.number, line.position + start, line.data[start:], False, line.has_end)
