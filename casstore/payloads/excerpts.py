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
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import groupby, islice, takewhile, zip_longest
from typing import NamedTuple

from casstore_index.lazy import lazy

from ..blobs.text import BlobText, Screen, character_start, text_prefix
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
_MOST_CODES = 5
# A number, or several that make a date, a time, a version or an address.
_NUMBERS = re.compile(rb"(\d+(?:[:./-]\d+)*)")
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


_Runs = Generator[_Run, None, Iterator[Line] | None]
"""Gives runs, and returns the lines beyond them, if more are to be read."""


class Sheet:
    """Collects what a preview shows. Whatever would exceed the budget is refused."""

    def __init__(self, text: BlobText, lines: int, budget: int, start: bytes) -> None:
        self.text, self.lines, self.start = text, lines, start
        self.room = budget - _GAP_BYTES
        self.prefix: bytes | None = None
        """What follows the timestamp on every line. Both are dropped, unless this is None."""
        self._remarks: list[str] = []
        self._end_bytes = max(_END_BYTES, budget)
        self._rows: dict[int, dict[int, str]] = {}
        self._held = 0, start
        self._shapes: dict[int, bytes] = {}
        """The lines that are shown, without their digits."""
        self._counted: dict[bytes, range] = {}
        """Where the lines of each shape are that `add_for` has counted."""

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
        shown = _as_rows(text_prefix(visible, max_bytes, line.has_end)[0], number)
        is_cut = not line.has_end or len(visible.decode(errors="replace").encode()) > max_bytes
        if len(shown.encode()) > max_bytes:  # Escapes made it longer.
            shown = re.sub(r"\n\d*:?\Z", "", shown.encode()[:max_bytes].decode(errors="ignore"))
            is_cut = True
        if self.prefix and line.has_start and visible and not self._plain(line).startswith(self.prefix):
            shown = f"[no label] {shown}"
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
            self._shapes[number] = _shape(line)
        return fits

    def add_for(self, line: Line, max_bytes: int, alike: int, among: range) -> bool:
        """Show a line for itself and `alike` others `among` these lines. None is both counted and shown."""
        shape = _shape(line)
        if alike:
            alike -= sum(n in among and n != line.number and shape == its for n, its in self._shapes.items())
        fits = self.add(line, max_bytes, f"+{alike} like it" if alike > 0 else "")
        if fits and alike > 0:
            self._counted[shape] = among
        return fits

    @contextmanager
    def within(self, most: int) -> Iterator[None]:
        """Spend at most this much of the room."""
        reserve = max(self.room - most, 0)
        self.room -= reserve
        yield
        self.room += reserve

    def visible(self, line: Line) -> bytes:
        if self.prefix is None or not line.has_start:
            return Screen(line.data).data.rstrip(b"\r")
        return _unstamped(self._plain(line).removeprefix(self.prefix))

    def _plain(self, line: Line) -> bytes:
        """A line as it is seen, after its timestamp."""
        data = Screen(line.data).data.rstrip(b"\r")
        if b"^[" in data:  # GitHub's command-line tool spells colour codes out.
            data = re.sub(rb"\^\[\[[\d;]*m", b"", data)
        return _unstamped(data)

    def drop_prefixes(self) -> None:
        """Leave out timestamps, and any label that the lines at both ends all have, such as `web-1 | `."""
        self.prefix = b""
        sample = [*islice(self.from_start(), _SAMPLE_LINES), *islice(self.from_end(), _SAMPLE_LINES)]
        texts = [text for line in sample if line.has_start and (text := self.visible(line))]
        label = re.match(rb"([^\n{]{1,200}[|\]:>] ).*(?:\n\1.*)*\Z", b"\n".join(text[:202] for text in texts))
        if label and len(texts) > _SAMPLE_LINES:
            remark = f"unless marked, lines start with {label[1].decode(errors='replace')}"
            self.prefix = label[1] if self.remark(remark) else b""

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
            if line.number in self._counted.get(_shape(line), ()):
                reached = line.number - alike
                continue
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
        rest: Iterator[Line] | None = lines
        while rest:
            rest = yield from self._runs_until_long(rest, step, folds, last)

    def _runs_until_long(self, lines: Iterator[Line], step: int, folds: bool, last: int) -> _Runs:
        for shape, alike in groupby(takewhile(lambda line: line.number <= last, lines), _shape):
            ahead: list[Line] = []
            while ahead := [*ahead, *islice(alike, _LONG_RUN - len(ahead))]:
                first, count = ahead[0], 1
                if folds and len(ahead) >= _LEAST_RUN and re.search(rb"[A-Za-z]", self.visible(first)):
                    pattern = _pattern_of(ahead, step)
                    same = takewhile(re.compile(pattern).fullmatch, (line.data[::step] for line in ahead))
                    count = min(len(list(same)), self._unshown(first.number, step))
                    if count == _LONG_RUN:
                        return (yield from self._long_run(first, shape, pattern, step, last))
                count = count if count >= _LEAST_RUN else 1
                yield _Run(first, count - 1)
                del ahead[:count]
        return None

    def _unshown(self, number: int, step: int) -> int:
        """How far it is to the next line that is shown. The first line always will be."""
        distances = ((other - number) * step for other in (1, *self._rows))
        return min((distance for distance in distances if distance > 0), default=self.lines)

    def _long_run(self, first: Line, shape: bytes, pattern: bytes, step: int, last: int) -> _Runs:
        """Count a run in bulk."""
        if step > 0:
            data = self.read(first.position, first.position + _RUN_BYTES)
        else:
            data = self.read(max(first.position - _RUN_BYTES, 0), first.position + len(first.data))[::-1]
        unit, shapes = shape[::step] + b"\n", data.translate(None, DIGITS) + b"\n"
        count = bisect(
            range(1, len(shapes) // len(unit) + 1), False, key=lambda n: not shapes.startswith(unit * n)
        )
        if same := re.match(rb"(?:%b\n)*+" % pattern, data + b"\n"):
            count = min(count, same[0].count(b"\n"), self._unshown(first.number, step))
        is_open = len(data) >= _RUN_BYTES and (count + 2) * len(unit) > len(shapes)
        count = min(count, last - first.number + 1) if step > 0 else count
        yield _Run(first, count - 1, is_open)
        number = first.number + step * count
        if is_open or not 1 <= number <= last:
            return None
        edge = self.text.line_start(number + (step < 0))
        if step > 0:
            return self.forwards(number, edge, self.read(edge, edge + _END_BYTES))
        return self.backwards(number, edge, self.read(max(edge - _END_BYTES, 0), edge))

    def _label(self, line: Line) -> str:
        if line.has_start:
            return f"{line.number}: "
        return f"{line.number} (offset {self.text.offset(line.position)}): {GAP}"

    def _spend(self, size: int) -> bool:
        if fits := size <= self.room:
            self.room -= size
        return fits

    @lazy
    def _end(self) -> bytes:
        return self.read(max(self.text.size - self._end_bytes, 0), self.text.size)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _as_rows(text: str, number: int) -> str:
    """A carriage return within a line begins another row, under the same number."""
    return inert_text(text.replace("\r", f"\n{number}: "))


def _unstamped(data: bytes) -> bytes:
    return data[found.end() :] if (found := _TIMESTAMP.match(data)) else data


def _shape(line: Line) -> bytes:
    return line.data.translate(None, DIGITS)


def _pattern_of(lines: list[Line], step: int) -> bytes:
    """Matches the lines that are like the first, backwards if `step` is negative.

    A number that takes few values in these lines, such as a status, says something, so it must be the same.
    """
    pieces = []
    for index, column in enumerate(zip_longest(*(_NUMBERS.split(line.data) for line in lines))):
        if (piece := column[0]) is None:
            break
        is_code = piece.isdigit() and len(set(column)) <= min(_MOST_CODES, len(lines) // 2)
        literal = re.escape(piece[::step])
        pieces.append(re.sub(rb"\d+", rb"\\d++", literal) if index % 2 and not is_code else literal)
    return b"".join(pieces[::step])


def _end_of(line: Line, max_bytes: int) -> Line:
    """As much of the end of a line as takes `max_bytes` to show."""
    screen = Screen(line.data)
    start = character_start(screen.data, max(len(screen.data) - max_bytes, 0))
    # An unsafe or invalid byte takes more room to show than it does in the line.
    while start < len(screen.data):
        shown = _as_rows(screen.data[start:].decode(errors="replace"), line.number)
        if (excess := len(shown.encode()) - max_bytes) <= 0:
            break
        start = character_start(screen.data, start + excess // 6 + 1)
    start = screen.source(min(start, len(screen.data)))
    return Line(line.number, line.position + start, line.data[start:], False, line.has_end)
