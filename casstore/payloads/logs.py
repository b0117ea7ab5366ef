"""Picking the lines of a log that explain a failure.

One fast scan finds the lines that may matter. Each gets a worth from what it says and where it stands. They are
then taken best first, each bringing its neighbours into the running, and each lowering the worth of those that
say the same. A text in which nothing failed is shown by its two ends.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import count, islice
from typing import Any

from casstore_redaction.scanner import Scanner

from ..blobs.read import BLOCK_BYTES
from ..blobs.text import whole_start
from .excerpts import DIGITS, LINE_BYTES, Line, Sheet

SEARCHED_BYTES = 64 << 20
"""Of a larger payload, a quarter of this is searched at its start, and the rest at its end."""

_BLOCK_BYTES = 4 * BLOCK_BYTES
_LONG_LINE_BYTES = 2048
_CONTEXT_BYTES = 4096
_CONTEXT_LINES = 12
_KEPT_CLUES = 2000
_LEAST_WORTH = 0.5


class _Kind(Enum):
    """What a line says. The first kind that matches counts."""

    STEP = r"^##\[group\]Run "
    HARMLESS = (
        r"\b(PASS(ED)?|XFAIL|XPASS|SKIP(PED)?)\b|\.\.\. (ok|ignored|skipped)|^\s*(✓|✔|√|ok \d|\+ |=== RUN)"
        r"|^(##\[(debug|command|group)\]|\[command\])"
    )
    WARNING = r"^\W*(npm )?(?i:warn(ing)?|notice|note)\b|: (warning|note)\b|\d\s+warning\s"
    EXIT = (
        r"(?i:\bexit(ed)?( with)?( exit)?[ -]?(code|status)|non-zero (exit )?(code|status))\W{1,3}[1-9]"
        r"|make(\[\d+\])?: \*\*\*|(?i:\b(build|command|job) fail(ed|ure))"
    )
    TALLY = (
        r"\b[1-9]\d* (\w+ )?(failed|failing|failures?|errors?|problems?)\b([^:]|$)"
        r"|(?i:\b(fail(ed|ures)?|errors))[:=] ?[1-9]\d*([,) ]|$)|^\W*fail [1-9]"
    )
    TEST = (
        r"\bFAIL(ED)?\b|<<< (FAILURE|ERROR)|^ERROR \S+(::|\.py)|^\s*(●|✕|✗|✘|✖|×|❌|not ok|\(fail\)|Failed) +\S"
        r"|^_{3,} \S.* _{3,}$|^\s*\d+\) \S|^rspec \S+:\d"
    )
    CAUSE = (
        r"(?i:\b(error|fatal|panic)( ?\[[\w/-]+\]| [a-z]+\d+)?: +\S)|\w(Error|Exception|Failure)( \[\w+\])?: +\S"
        r"|panicked at|^E {2,}\S|\d:\d+\s+error\s|Segmentation fault|\bSIG(SEGV|ABRT|KILL|BUS|ILL)\b"
        r"|undefined reference|(?i:\bassertion\b.*\bfailed|out of memory)|^\s*\S+\.\w+:\d+:\d+:? +\S"
        r"|Caused by|^##\[error\]|^E: |Sanitizer: |DATA RACE"
    )
    ERROR = r"\b(ERROR|FATAL|CRITICAL|ERR)\b|\bERR_[A-Z]|^\W*(npm )?(?i:error|fatal)\s|level\W{1,4}(error|fatal)|^Killed"
    DETAIL = r"^\W*(?i:expected|received|actual|left|right|got|want)\b.*:|^\s*>\s+\S|(?i:\bexpected\b.*\b(but|got|found|to)\b)"
    TROUBLE = (
        r"(?i:\b(failed|failure|cannot|can't|could not|couldn't|unable to|not found|no such file|denied|refused"
        r"|timed out|exceeded|mismatch|traceback)\b)"
    )
    SUCCESS = r"\b[1-9]\d* (\w+ )?pass(ed|ing)\b|(?i:\bbuild succe|\bsuccess:|checks passed)|^OK\b|^\W*pass [1-9]"
    LIBRARY = r"node_modules|-packages/|node:internal|/rustc/|/lib/python|\bat (java|jdk|sun|org\.(junit|apache|gradle))\b"
    PLACE = r'\w\.[A-Za-z]{1,6}(:\d|\(\d+,|", line \d)|^/?([\w.@-]+/)+[\w.-]+\.\w+$'
    OTHER = ""


_WORTH = {
    _Kind.CAUSE: 10,
    _Kind.TEST: 10,
    _Kind.TALLY: 8,
    _Kind.EXIT: 7,
    _Kind.ERROR: 7,
    _Kind.DETAIL: 5,
    _Kind.TROUBLE: 4,
    _Kind.WARNING: 1,
}
_FAILURES = _Kind.CAUSE, _Kind.TEST, _Kind.TALLY, _Kind.EXIT, _Kind.ERROR
# The share of a line's worth that its neighbour gets, if that is not a half.
_AS_NEIGHBOUR = {
    _Kind.PLACE: 0.9,
    _Kind.DETAIL: 0.9,
    _Kind.CAUSE: 0.9,
    _Kind.TROUBLE: 0.8,
    _Kind.ERROR: 0.7,
    _Kind.LIBRARY: 0.1,
    _Kind.HARMLESS: 0.1,
    _Kind.WARNING: 0.3,
}
# A line must hold one of these to be looked at, unless it is next to one that does.
_HINTS = (
    r"(?i)error[^a-z_./-]",
    r"(?i)fail(ed|ures?|ing)?[^a-z_./-]",
    r"(?i)exit(ed)?[ -](code|status|with)",
    r"(?i)fatal|panic[:k]|cannot |could not|unable to|not found|no such file|denied|refused|timed out|out of memory",
    r"(?i)errors\b| problems? \(|build succe|success:",
    r"Exception: |ERR[!_ ]|CRITICAL|Segmentation|SIG(SEGV|ABRT|KILL|BUS|ILL)|Killed|undefined ref|Sanitizer|DATA RACE",
    r"##\[group\]Run |\*\*\* |not ok |E   |E: |___ |Caused by|\d pass(ed|ing)|\nOK\b|rspec \./",
    r":\d+:\d+: ",
    r"\xe2\x97\x8f|\xe2\x9c[\x95-\x98]|\xc3\x97 |\xe2\x9d\x8c",
)


@dataclass(slots=True)
class _Clue:
    """A line that may be shown. It stands for all in its step that differ from it only in digits."""

    line: Line
    text: bytes
    kind: _Kind
    last: int
    """The number of the last line that it stands for."""
    step: int = 0
    """The line that began its step of a GitHub Actions job, if it is in one."""
    alike: int = 0
    worth: float = 0


def show_log(sheet: Sheet) -> None:
    sheet.drop_prefixes()
    clues = _find_clues(sheet)
    if leads := _weigh(clues, sheet):
        sheet.add_ends(max(sheet.room // 14, min(sheet.room // 3, 130)), folds=False)
        _pick(sheet, leads, clues)
        sheet.add_ends(sheet.room)
        return
    for clue in [clue for clue in clues if clue.kind is _Kind.SUCCESS][-3:]:
        if len(clue.text) < sheet.room // 4:
            sheet.add(clue.line)
    sheet.add_ends(sheet.room)


@cache
def _scanner() -> Scanner:
    return Scanner([hint.encode() for hint in _HINTS], [False] * len(_HINTS))


@cache
def _classifier() -> Any:
    import re2  # Slow to import.

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    kinds = re2.Set.SearchSet(options)
    for kind in _Kind:
        kinds.Add(kind.value.encode())
    kinds.Compile()
    return kinds, list(_Kind)


def _kind(text: bytes) -> _Kind:
    patterns, kinds = _classifier()
    # Docker and the runners of monorepos label the lines of what they run.
    if label := re.match(rb"#\d+ \d+\.\d+ |[\w@/.-]+[: ][\w:-]+: (?= |[A-Z]{4})", text):
        return kinds[min(patterns.Match(text) + patterns.Match(text[label.end() :]))]  # type: ignore[no-any-return]
    return kinds[min(patterns.Match(text))]  # type: ignore[no-any-return]


def _find_clues(sheet: Sheet) -> list[_Clue]:
    """The first and the last of them, if there are too many to keep."""
    first: dict[tuple[int, bytes], _Clue] = {}
    older, newer, step = first.copy(), first.copy(), 0
    for line in _hinted_lines(sheet):
        key = step, line.data.translate(None, DIGITS)
        if clue := first.get(key) or newer.get(key) or older.get(key):
            if clue.kind in _WORTH or clue.kind is _kind(sheet.visible(line)):
                clue.alike, clue.last = clue.alike + 1, line.number
                continue
            key = step, line.data  # Digits are all that tell `0 failed` from `1 failed`.
        text = sheet.visible(line)
        kind = _kind(text)
        if kind is _Kind.STEP:
            step = line.number
        elif kind not in _WORTH and kind is not _Kind.SUCCESS:
            continue
        if len(newer) == _KEPT_CLUES:
            older, newer = newer, {}
        (first if len(first) < _KEPT_CLUES else newer)[key] = _Clue(line, text, kind, line.number, step)
    return [*first.values(), *older.values(), *newer.values()]


def _hinted_lines(sheet: Sheet) -> Iterator[Line]:
    size = sheet.text.size
    spans = [(0, size)]
    if size > SEARCHED_BYTES:
        spans = [(0, SEARCHED_BYTES // 4), (size - SEARCHED_BYTES * 3 // 4, size)]
        sheet.remark(f"only the first {SEARCHED_BYTES >> 22} and last {3 * SEARCHED_BYTES >> 22} MiB were searched")
    for low, high in spans:
        for block in range(low, high, _BLOCK_BYTES):
            # The margins complete the lines that the block's edges cut.
            base, stop = max(block - _LONG_LINE_BYTES, 0), min(block + _BLOCK_BYTES, high)
            data, newlines = sheet.text.read(base, stop + _LONG_LINE_BYTES)
            sheet.hold(base, data)
            counted_to = end = 0
            for after, _ in sorted(_scanner().scan(data)):
                if (hit := after - 2) < end:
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
                    yield Line(newlines + 1, base + start, data[start:end], has_start, has_end or base + end == size)


def _weigh(clues: list[_Clue], sheet: Sheet) -> list[_Clue]:
    """Give each clue its worth. Gives the lines at which something stopped, or none if nothing failed."""
    failures = sorted((clue for clue in clues if clue.kind in _FAILURES), key=lambda clue: clue.last)
    # GitHub Actions says which steps failed, and what the others print is seldom to blame.
    stops = {clue.step: clue for clue in failures if clue.text.startswith(b"##[error]")}
    leads = list(stops.values())
    if not stops:
        passed = max((clue.last for clue in clues if clue.kind is _Kind.SUCCESS), default=0)
        has_verdict = any(clue.kind in (_Kind.TALLY, _Kind.EXIT, _Kind.TEST) for clue in failures)
        if not failures or (passed > failures[-1].last and not has_verdict):
            return []
        end = next(sheet.from_end())
        stops = {failures[-1].step: failures[-1]}
        leads = [failures[-1], _Clue(end, sheet.visible(end), _Kind.OTHER, end.number, worth=4)]
    seen = set[tuple[int, _Kind]]()
    for clue in clues:
        stop, clue.worth = stops.get(clue.step), _WORTH.get(clue.kind, 0)
        if not stop or clue.line.number > stop.last + _CONTEXT_LINES:
            clue.worth *= 0.15
        elif clue.kind is _Kind.STEP:
            clue.worth = 7
        else:
            nearness = 0.5 + 0.5 / (1 + abs(stop.last - clue.last) / 100)
            clue.worth *= max(nearness, 0.85 * ((clue.step, clue.kind) not in seen))
            seen.add((clue.step, clue.kind))
    for stop in stops.values():
        stop.worth = 11
    return leads


def _pick(sheet: Sheet, leads: list[_Clue], clues: list[_Clue]) -> None:
    said, kinds, shapes = set[bytes](), Counter[_Kind](), set[bytes]()
    by_position = {clue.line.position: clue for clue in clues}
    queue: list[tuple[float, int, _Clue, float, bool]] = []
    order = count()

    def offer(clue: _Clue, worth: float, is_neighbour: bool) -> None:
        if worth >= _LEAST_WORTH:
            heapq.heappush(queue, (-worth, next(order), clue, worth, is_neighbour))

    for clue in leads + clues:
        offer(clue, clue.worth, False)
    refused = 0
    while queue and refused < _CONTEXT_LINES:
        _, place, clue, worth, is_neighbour = heapq.heappop(queue)
        shape, words = clue.text.translate(None, DIGITS), set(re.findall(rb"[\w\x80-\xff]{2,}", clue.text[:LINE_BYTES]))
        if not words or shape in shapes:
            continue
        # Worth only falls as lines are shown, so a line that still leads once it is weighed again is the best.
        now = worth * (0.15 + 0.85 * (len(words - said) / len(words)) ** 0.5)
        now /= 1 + min(len(clue.text), LINE_BYTES) / 600
        if clue.kind in _WORTH:
            now /= 1 + kinds[clue.kind] * 0.15
        if now < _LEAST_WORTH:
            continue
        if queue and now < -queue[0][0]:
            heapq.heappush(queue, (-now, place, clue, worth, is_neighbour))
            continue
        if not sheet.add(clue.line, note=f"+{clue.alike} like it" if clue.alike else ""):
            refused += 1
            continue
        said |= words
        shapes.add(shape)
        kinds[clue.kind] += 1
        if clue.kind is not _Kind.STEP and (not is_neighbour or clue.kind in _FAILURES):
            for near, share in _neighbours(sheet, clue, any(clue is lead for lead in leads)):
                offer(by_position.get(near.line.position, near), now * share, True)


def _neighbours(sheet: Sheet, clue: _Clue, is_stop: bool) -> Iterator[tuple[_Clue, float]]:
    """The lines around one, each with the share of its worth that it gets.

    A message is mostly explained below it. But whatever a program said just before it stopped may be the reason.
    """

    def fading(lines: Iterable[Line], share: float, rate: float) -> Iterator[tuple[_Clue, float]]:
        texts = ((line, sheet.visible(line)) for line in lines if line.has_start)
        for line, text in islice((each for each in texts if each[1].strip()), _CONTEXT_LINES):
            kind = _kind(text[:_LONG_LINE_BYTES])
            yield _Clue(line, text, kind, line.number), min(share * _AS_NEIGHBOUR.get(kind, 0.5), 1)
            share *= rate

    number, position = clue.line.number, clue.line.position
    if not clue.line.has_start:
        return
    above = sheet.backwards(number - 1, position, sheet.read(max(position - _CONTEXT_BYTES, 0), position))
    yield from fading(above, 1.3, 0.9) if is_stop else fading(above, 0.8, 0.75)
    if not (is_stop and clue.kind is _Kind.EXIT and clue.step):  # Clean-up follows a step's end.
        below = sheet.forwards(number, position, sheet.read(position, position + _CONTEXT_BYTES))
        yield from fading(islice(below, 1, None), 1.1, 0.88)
