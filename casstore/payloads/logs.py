"""Picking the lines of a log that explain a failure.

One fast scan finds the lines that may matter. Each gets a worth from what it says and where it stands. They
are then taken best first. Each brings its neighbours into the running, and lowers the worth of the lines that
say the same. A text in which nothing failed is shown by its two ends.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, dropwhile, groupby, islice
from math import sqrt

from casstore_index.lazy import lazy

from ..blobs.read import BLOCK_BYTES
from ..blobs.text import whole_start
from .excerpts import DIGITS, LINE_BYTES, Line, Sheet
from .vocabulary import LineKind, hints_in, kind_of

SEARCHED_BYTES = 64 << 20
"""Of a larger payload, a quarter of this is searched at its start, and the rest at its end."""

_BLOCK_BYTES = 4 * BLOCK_BYTES
_LONG_LINE_BYTES = 2048
_CONTEXT_BYTES = 8192
_CONTEXT_LINES = 12
_KEPT_CLUES = 2000
"""So many are kept from the start, and at least as many from the end."""
_RIVALS = 400
"""Only the best of them compete for a place."""
_LEAST_WORTH = 0.3
_LEAST_SHARE = 0.2
_WORD = re.compile(r"[^\W\d]\w+")
_FIRST_WORD = re.compile(rb"[A-Za-z][\w./-]*")
_NUMBER = re.compile(r"\d+(?! *\|)\b")
_FILE = re.compile(rb"\b[\w-]++\.[a-z]{1,4}(?=[:(])")
# In GitHub Actions, these begin a step, follow its script, and follow the last step.
_STEP_EDGE = re.compile(rb"##\[group\]Run |shell: |with:$|Post job cleanup")
_SCRIPT_COLOUR = b"\x1b[36;1m"
_FAILURES = LineKind.CAUSE, LineKind.TEST, LineKind.TALLY, LineKind.EXIT, LineKind.ERROR
_VERDICTS = LineKind.TEST, LineKind.TALLY, LineKind.EXIT
_WORTH = {
    LineKind.CAUSE: 10,
    LineKind.TEST: 10,
    LineKind.TALLY: 8,
    LineKind.EXIT: 7,
    LineKind.ERROR: 7,
    LineKind.STEP: 9,
    LineKind.DETAIL: 5,
    LineKind.TROUBLE: 4.5,
    LineKind.WARNING: 1.5,
}
# The share of a line's worth that its neighbour gets, if that is not a half.
_AS_NEIGHBOUR = {
    LineKind.PLACE: 0.9,
    LineKind.DETAIL: 0.9,
    LineKind.CAUSE: 0.9,
    LineKind.TEST: 0.8,
    LineKind.TROUBLE: 0.8,
    LineKind.ERROR: 0.7,
    LineKind.WARNING: 0.3,
    LineKind.LIBRARY: 0.3,
}


@dataclass
class _Clue:
    """A line that may be shown. It stands for all in its step that differ from it only in digits."""

    line: Line
    text: bytes
    kind: LineKind
    last: int
    """The number of the last line that it stands for."""
    step: int = 0
    """The line that began its step of a GitHub Actions job, if it is in one."""
    alike: int = 0
    worth: float = 0

    def __post_init__(self) -> None:
        self.first = self.line.number

    @lazy
    def words(self) -> set[str]:
        text = self.text[:LINE_BYTES].decode(errors="ignore")
        words = set(_WORD.findall(text))
        return words if words and self.kind is not LineKind.DETAIL else words.union(_NUMBER.findall(text))

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    @lazy
    def source(self) -> tuple[LineKind, bytes]:
        """Tells apart who printed it: its kind and first word."""
        return self.kind, found[0] if (found := _FIRST_WORD.search(self.text, 0, LINE_BYTES)) else b""

    @lazy
    def file(self) -> bytes:
        """The first file that it names."""
        return found[0] if (found := _FILE.search(self.text, 0, LINE_BYTES)) else b""


def show_log(sheet: Sheet) -> None:
    sheet.drop_prefixes()
    clues = _find_clues(sheet, hinted_lines(sheet))
    if leads := _weigh(clues, sheet):
        width = max(min(sheet.room // 32, LINE_BYTES), 24)
        sheet.add(sheet.last_line(width), width)
        sheet.add(next(sheet.from_start()), width)
        _pick(sheet, leads, clues)
        sheet.add_ends()
        return
    for clue in [clue for clue in clues if clue.kind is LineKind.SUCCESS][-3:]:
        if len(clue.text) < sheet.room // 4:
            sheet.add(clue.line)
    sheet.add_ends()


def show_failures(sheet: Sheet, is_log: Callable[[Line], bool]) -> None:
    """For other content that has a log's lines in it. Takes up to half of the room, if something failed."""
    clues = _find_clues(sheet, filter(is_log, hinted_lines(sheet)))
    with sheet.within(sheet.room // 2):
        _pick(sheet, _weigh(clues, sheet), clues)


def _find_clues(sheet: Sheet, lines: Iterable[Line]) -> list[_Clue]:
    """The first and the last of them, if there are too many to keep."""
    first: dict[tuple[int, bytes], _Clue] = {}
    older, newer, step = first.copy(), first.copy(), 0
    for line in lines:
        key = step, line.data.translate(None, DIGITS)
        if clue := first.get(key) or newer.get(key) or older.get(key):
            # Digits are all that tell `0 failed` from `1 failed`, and the last total is the one that holds.
            is_total = clue.kind in (LineKind.TALLY, LineKind.EXIT, LineKind.SUCCESS)
            if not is_total or kind_of(text := sheet.visible(line)) is clue.kind:
                clue.alike, clue.last = clue.alike + 1, line.number
                if is_total:
                    clue.line, clue.text = line, text
                continue
            key = step, line.data
        text = sheet.visible(line)
        kind = kind_of(text)
        if kind is LineKind.STEP:
            step = line.number
        elif (kind not in _WORTH and kind is not LineKind.SUCCESS) or _is_script(line, step):
            continue
        if len(newer) == _KEPT_CLUES:
            older, newer = newer, {}
        (first if len(first) < _KEPT_CLUES else newer)[key] = _Clue(line, text, kind, line.number, step)
    return [*first.values(), *older.values(), *newer.values()]


def _is_script(line: Line, step: int) -> bool:
    """GitHub Actions repeats a step's script below its heading, with every error that it might print."""
    return bool(step) and b"Z " + _SCRIPT_COLOUR in line.data and line.number < step + 200


def hinted_lines(sheet: Sheet) -> Iterator[Line]:
    """The lines that may tell of a failure or a success."""
    size = sheet.text.size
    spans = [(0, size)]
    if size > SEARCHED_BYTES:
        spans = [(0, SEARCHED_BYTES // 4), (size - SEARCHED_BYTES * 3 // 4, size)]
        sheet.remark(
            f"only the first {SEARCHED_BYTES >> 22} and last {3 * SEARCHED_BYTES >> 22} MiB were searched"
        )
    for low, high in spans:
        for block in range(low, high, _BLOCK_BYTES):
            # The margins complete the lines that the block's edges cut.
            base, stop = max(block - _LONG_LINE_BYTES, 0), min(block + _BLOCK_BYTES, high)
            data, newlines = sheet.text.read(base, stop + _LONG_LINE_BYTES)
            sheet.hold(base, data)
            counted_to = end = 0
            for hit in hints_in(data + b"\n" if stop == size else data):
                if hit < end:
                    continue
                start = data.rfind(b"\n", max(hit - _LONG_LINE_BYTES // 2, 0), hit) + 1
                has_start = bool(start) or base + hit <= _LONG_LINE_BYTES // 2
                if not has_start:
                    start = whole_start(data, max(hit - LINE_BYTES // 3, 0))
                end = data.find(b"\n", hit, hit + _LONG_LINE_BYTES // 2)
                has_end = end >= 0
                if not has_end:
                    end = min(hit + _LONG_LINE_BYTES // 2, len(data))
                if block <= base + start < stop:
                    newlines += data.count(b"\n", counted_to, start)
                    counted_to = start
                    yield Line(
                        newlines + 1, base + start, data[start:end], has_start, has_end or base + end == size
                    )


def _weigh(clues: list[_Clue], sheet: Sheet) -> list[_Clue]:
    """Give each clue its worth. Gives the lines at which something stopped, or none if nothing failed."""
    failures = sorted((clue for clue in clues if clue.kind in _FAILURES), key=lambda clue: clue.last)
    # GitHub Actions says which steps failed, and what the others print is seldom to blame.
    stops = {clue.step: clue for clue in failures if clue.text.startswith(b"##[error]")}
    leads = list(stops.values())
    if not stops:
        if not _has_failed(failures, clues):
            return []
        end = next(sheet.from_end())
        stops = {failures[-1].step: failures[-1]}
        leads = [failures[-1]]
        if len(end.data) < _LONG_LINE_BYTES:
            leads.append(_Clue(end, sheet.visible(end), LineKind.OTHER, end.number, worth=6))
    verdicts = {clue.step: clue for clue in failures if clue.kind in _VERDICTS}
    for step, within in groupby(clues, lambda clue: clue.step):
        if stop := stops.get(step):
            _weigh_step([clue for clue in within if clue.line.number <= stop.last + _CONTEXT_LINES], stop, 1)
            stop.worth = 11
        elif stop := verdicts.get(step):
            # Such a step may have been allowed to fail, for a later one to report.
            _weigh_step(list(within), stop, 0.4)
    return leads


def _weigh_step(clues: list[_Clue], stop: _Clue, scale: float) -> None:
    """The last words count most, and so does the first of a burst of one kind, which often caused it."""
    bursts: dict[LineKind, list[_Clue]] = {}
    spread = Counter(source for source, _ in {(clue.source, clue.line.number // 50) for clue in clues})
    test_line = float("-inf")

    def raise_to(clue: _Clue, share: float) -> None:
        # What is printed all through a run is likelier its chatter than its end.
        if clue.kind not in _VERDICTS:
            share *= max(min(5 / spread[clue.source], 1) ** 0.25, 0.6)
        clue.worth = max(clue.worth, _WORTH.get(clue.kind, 0) * share * scale)

    for clue in clues:
        number, burst = clue.line.number, bursts.get(clue.kind)
        nearness = 0.45 + 0.55 / (1 + abs(stop.last - clue.last) / 100)
        follows_test = burst and clue.kind is LineKind.CAUSE and test_line > burst[-1].line.number
        if not burst or follows_test or number - burst[-1].line.number > 2 * _CONTEXT_LINES:
            # Passing tests print errors too, but hardly the mark of a failed test.
            is_sure = clue.kind in (LineKind.STEP, LineKind.TEST) or number - test_line < 3 * _CONTEXT_LINES
            raise_to(clue, 0.85 if is_sure else 0.55 if burst else 0.7)
            burst = bursts[clue.kind] = []
        burst.append(clue)
        raise_to(burst[0], nearness)
        raise_to(clue, nearness * 0.8)
        if clue.kind is LineKind.TEST:
            test_line = number


def _has_failed(failures: list[_Clue], clues: list[_Clue]) -> bool:
    """Passing tests print errors too. It takes a verdict to outweigh a later success, or a job's silence."""
    if not failures:
        return False
    passed = max((clue.last for clue in clues if clue.kind is LineKind.SUCCESS), default=0)
    verdicts = [clue.last for clue in failures if clue.kind in _VERDICTS]
    if failures[-1].step:
        return max(verdicts, default=0) > passed
    return bool(verdicts) or failures[-1].last > passed


class _Shown:
    """What the lines taken so far have said, which makes others worth less."""

    def __init__(self) -> None:
        self._words, self._shapes = set[str](), set[bytes]()
        self._kinds, self._files = Counter[LineKind](), Counter[bytes]()
        self._sources = Counter[tuple[LineKind, bytes]]()

    def add(self, clue: _Clue) -> None:
        self._words |= clue.words
        self._shapes.add(clue.text.translate(None, DIGITS))
        self._kinds[clue.kind] += 1
        self._files[clue.file] += 1
        self._sources[clue.source] += 1

    def novelty(self, clue: _Clue) -> float:
        """The share of its worth that a line still has."""
        words = clue.words
        if not words or clue.text.translate(None, DIGITS) in self._shapes:
            return 0
        share = 0.1 + 0.9 * sqrt(len(words - self._words) / len(words))
        if clue.kind is not LineKind.TEST:
            share /= 1 + 0.25 * self._sources[clue.source]
        if clue.kind is LineKind.PLACE:  # Its words are often known, and its numbers are what is new.
            return sqrt(share)
        if clue.kind not in _WORTH:
            return share * min(1, 0.5 + len(words) / 5)
        repeats = self._kinds[clue.kind] + bool(clue.file) * self._files[clue.file]
        return share / (1 + 0.12 * repeats)


def _pick(sheet: Sheet, leads: list[_Clue], clues: list[_Clue]) -> None:
    by_position = {clue.line.position: clue for clue in clues}
    queue: list[tuple[float, int, _Clue, float, bool]] = []
    shown, order, refused = _Shown(), count(), 0

    def offer(clue: _Clue, worth: float, is_neighbour: bool) -> None:
        worth /= 1 + min(len(clue.text), LINE_BYTES) / 800
        if worth >= _LEAST_WORTH:
            heapq.heappush(queue, (-worth, next(order), clue, worth, is_neighbour))

    for clue in [*leads, *heapq.nlargest(_RIVALS + sheet.room // 16, clues, lambda clue: clue.worth)]:
        offer(clue, clue.worth, False)
    while queue and refused < _CONTEXT_LINES:
        _, place, clue, worth, is_neighbour = heapq.heappop(queue)
        now = worth * shown.novelty(clue)
        if now < _LEAST_WORTH:
            continue
        # Worth only falls, so a line that still leads when it is weighed again is the best.
        if queue and now < -queue[0][0]:
            heapq.heappush(queue, (-now, place, clue, worth, is_neighbour))
            continue
        width = min(max(sheet.room // 5, LINE_BYTES), _LONG_LINE_BYTES)
        if clue.kind is LineKind.STEP or sheet.room < 2 * LINE_BYTES:
            width = max(min(sheet.room - 30, LINE_BYTES * 2 // 3), LINE_BYTES // 3)
        if not sheet.add_for(clue.line, width, clue.alike, range(clue.first, clue.last + 1)):
            refused += 1
            continue
        shown.add(clue)
        if not is_neighbour or clue.kind in _FAILURES:
            for near, share in _neighbours(sheet, clue, any(clue is lead for lead in leads)):
                offer(
                    by_position.get(near.line.position, near),
                    share * (now + worth) / 2 * min(worth / 7, 1),
                    True,
                )


def _neighbours(sheet: Sheet, clue: _Clue, is_stop: bool) -> Iterator[tuple[_Clue, float]]:
    """The lines around one, each with the share of its worth that it gets.

    A message is mostly explained below it, and best by what is indented under it. The line that it is itself
    indented under often names a file or a test. What a program said just before it stopped may be the reason.
    """
    number, position = clue.line.number, clue.line.position
    if not clue.line.has_start:
        return
    below = islice(sheet.forwards(number, position, sheet.read(position, position + _CONTEXT_BYTES)), 1, None)
    if clue.kind is LineKind.STEP:  # The rest of its script, and how its output begins.
        yield from _fading(sheet, below, 1, 0.6)
        output = dropwhile(lambda line: b"##[endgroup]" not in line.data, below)
        yield from _fading(sheet, islice(output, 1, None), 0.7, 0.8)
        return
    is_body = True
    for near, share in _fading(sheet, below, 0.6 if clue.kind is LineKind.EXIT else 1, 0.86):
        is_body &= near.indent > clue.indent
        yield near, min(share * 1.3, 1) if is_body else share
    above = sheet.backwards(number - 1, position, sheet.read(max(position - _CONTEXT_BYTES, 0), position))
    has_heading = False
    for near, share in _fading(sheet, above, *((1.25, 0.92) if is_stop else (0.85, 0.84))):
        is_heading = not has_heading and near.indent < clue.indent
        has_heading |= is_heading
        yield near, max(share, _AS_NEIGHBOUR.get(near.kind, 0.5)) if is_heading else share


def _fading(sheet: Sheet, lines: Iterable[Line], share: float, rate: float) -> Iterator[tuple[_Clue, float]]:
    """Lines up to the edge of their step, with a share that shrinks by `rate` from each to the next."""
    for line in islice(lines, 4 * _CONTEXT_LINES):
        text = sheet.visible(line)
        if share < _LEAST_SHARE or not line.has_start or _STEP_EDGE.match(text):
            return
        if text.strip(b" \t-=_*~^|") and (kind := kind_of(text[:_LONG_LINE_BYTES])) is not LineKind.NOISE:
            yield _Clue(line, text, kind, line.number), min(share * _AS_NEIGHBOUR.get(kind, 0.5), 1)
            share *= rate
