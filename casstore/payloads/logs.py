"""Picking the lines of a log that explain a failure.

One fast scan finds the lines that may matter. Each gets a worth from what it says and where it stands. They
are then taken best first. Each brings its neighbours into the running, and lowers the worth of the lines that
say the same. A text in which nothing failed is shown by its two ends.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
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
# What Docker, the runners of monorepos and GitHub's groups put before a program's own words.
_LABEL = re.compile(rb"#\d+ \d+\.\d+ |[\w@/.-]+[: ][\w:-]+: (?= |[A-Z]{4})|##\[(group|error)\]")


class _Kind(Enum):
    """What a line says."""

    STEP = auto()
    """A step of a GitHub Actions job begins."""
    CAUSE = auto()
    """A compiler's or a linter's error, an exception or a crash."""
    TEST = auto()
    """A test or a check failed."""
    TALLY = auto()
    """So many failed."""
    EXIT = auto()
    ERROR = auto()
    """A logger's line at that level."""
    DETAIL = auto()
    """What was expected, what came instead, or the statement that failed."""
    TROUBLE = auto()
    WARNING = auto()
    SUCCESS = auto()
    PLACE = auto()
    """A file, or a line of one."""
    NOISE = auto()
    OTHER = auto()


# In RE2's syntax. The first that matches counts.
_RULES = (
    (_Kind.STEP, r"^##\[group\]Run "),
    (_Kind.TEST, r"^\W*FAIL(ED)?:? +[^\d ]"),
    (_Kind.NOISE, r"^[^#].*\b(PASS(ED)?|XFAIL|XPASS|SKIP(PED)?)\b|^(PASS|XFAIL|XPASS|SKIP)"),
    (_Kind.NOISE, r"\.\.\. ?(ok|ignored|skipped|expected|Passed)|^\s*(✓|✔|√|ok \d|=== RUN|# Subtest)"),
    (_Kind.NOISE, r"^(##)?\[(debug|command|endgroup)\]"),
    (_Kind.OTHER, r"^\+"),  # A shell's trace, or a diff.
    (
        _Kind.WARNING,
        r"^\W*(npm )?(?i:warn(ing)?|notice|note)\b|\S:? (warning|note)( \w+)?: |\d\s+warning\s\s",
    ),
    (_Kind.EXIT, r"(?i:\bexit(ed|ing)?( with)?( exit)?[ -]?(code|status))\W{1,3}[1-9]"),
    (_Kind.EXIT, r"make(\[\d+\])?: \*\*\*|(?i:\b(build|command|job) fail(ed|ure))"),
    (_Kind.TALLY, r"(^|[ (])[1-9]\d* (\w+ )?(failed|failing|failures?|errors?|problems?)([^:\w]|:?$)"),
    (_Kind.TALLY, r"(?i:\b(fail(ed|ures)?|errors))[:=] *[1-9]\d*([,)]|$)|^\W*fail [1-9]"),
    (_Kind.TEST, r"\bFAIL(ED)?\b|[.*]{3} ?Failed|<<< (FAILURE|ERROR)|^ERROR:? \S+(::|\.py| \(\w+\.)"),
    (_Kind.TEST, r"^\s*(●|✕|✗|✘|✖|\xc3\x97|❌|not ok|\(fail\)|\d+\)|rspec) +\S|^_+ \S.* _+$"),
    (_Kind.CAUSE, r"(?i:\b(error|fatal|panic)( ?\[[\w/-]+\]| [a-z]+\d+)?): +\S|^##\[error\]|^E(:| {2,}) *\S"),
    (_Kind.CAUSE, r"\w(Error|Exception|Failure)( \[\w+\])?: +\S|^\s*[\w.]+(Error|Exception)$|Caused by"),
    (_Kind.CAUSE, r"\d:\d+\s+error\s|^(\[ERROR\])?\s*\S+\.\w+:\[?\d+[:,]\d+[]:]? +\S|undefined reference"),
    (_Kind.CAUSE, r"panicked at|Segmentation fault|\bSIG(SEGV|ABRT|KILL|BUS|ILL)\b|Sanitizer: |DATA RACE"),
    (_Kind.CAUSE, r"(?i:\bassertion\b.*\bfailed|out of memory)"),
    (_Kind.NOISE, r"^\[ERROR\] *($|-> |To see |Re-run |For more |\[Help)"),
    (_Kind.ERROR, r"\b(ERROR|FATAL|CRITICAL|ERR)\b|\bERR_[A-Z]|^\W*(npm )?(?i:error|fatal)\s|^Killed"),
    (_Kind.ERROR, r"level\W{1,4}(error|fatal)"),
    (_Kind.DETAIL, r"^\W*(?i:expected|received|actual|left|right|got|want)\b.*:|^>\s{3}|^\s*>+ *\d+ \|"),
    (_Kind.DETAIL, r"(?i:\bexpected\b.*\b(but|got|found|to)\b)"),
    (_Kind.SUCCESS, r"\b[1-9]\d* (\w+ )?pass(ed|ing)\b|(?i:\bbuild succe|\bsuccess:)|^OK\b|^\W*pass [1-9]"),
    (_Kind.TROUBLE, r"(?i:(^|[^\w-])(failed|failure|cannot|could not|unable to|not found|no such file)\b)"),
    (_Kind.TROUBLE, r"(?i:\b(denied|refused|timed out|exceeded|mismatch)\b)"),
    (_Kind.NOISE, r"node_modules|-packages/|node:internal|/rustc/|/lib/python|^\s*\d+: +(0x|\S*::|<)"),
    (_Kind.NOISE, r"\bat (java|jdk|sun|org\.(junit|apache\.maven|gradle))\b"),
    (_Kind.PLACE, r'\w\.[A-Za-z]{1,6}(:\d|\(\d+,|", line \d)|^\s*/?([\w.@-]+/)+[\w.-]+\.\w+$'),
    (_Kind.OTHER, ""),
)
# A line must hold one of these to be looked at, unless it is near one that does.
_HINTS = (
    r"(?i)errors?[^a-z_./-]|fail(ed|ures?|ing)?[^a-z_./-]|exit(ed|ing)?[ -](code|status|with)",
    r"(?i)fatal|panic[:k]|cannot |could not|unable to|not found|no such file|denied|refused|timed out",
    r"(?i)out of memory| problems? \(|build succe|success:",
    r"Exception[:\r\n]|ERR[!_ ]|CRITICAL|Segmentation|SIG(SEGV|ABRT|KILL|BUS|ILL)|Killed|Sanitizer|DATA RACE",
    r"##\[group\]Run |\*\*\* |not ok |E   |E: |___ |Caused by|undefined ref|rspec \./|:\d+:\d+: ",
    r"\d pass(ed|ing)|\nOK\b|\xe2\x97\x8f|\xe2\x9c[\x95-\x98]|\xc3\x97 |\xe2\x9d\x8c",
)
_FAILURES = _Kind.CAUSE, _Kind.TEST, _Kind.TALLY, _Kind.EXIT, _Kind.ERROR
_WORTH = dict(zip(_FAILURES, (10, 10, 8, 7, 7), strict=True)) | {
    _Kind.DETAIL: 5,
    _Kind.TROUBLE: 5,
    _Kind.WARNING: 1,
}
# The share of a line's worth that its neighbour gets, if that is not a half.
_AS_NEIGHBOUR = {
    _Kind.PLACE: 0.8,
    _Kind.DETAIL: 0.9,
    _Kind.CAUSE: 0.9,
    _Kind.TEST: 0.8,
    _Kind.TROUBLE: 0.8,
    _Kind.ERROR: 0.7,
    _Kind.WARNING: 0.3,
    _Kind.NOISE: 0.1,
}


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
def _rules() -> Any:
    import re2  # Slow to import.

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    rules = re2.Set.SearchSet(options)
    for _, pattern in _RULES:
        rules.Add(pattern.encode())
    rules.Compile()
    return rules


def _kind(text: bytes) -> _Kind:
    matches: list[int] = _rules().Match(text)
    if label := _LABEL.match(text):
        matches += _rules().Match(text[label.end() :])
    return _RULES[min(matches)][0]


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
        shape, words = (
            clue.text.translate(None, DIGITS),
            set(re.findall(rb"[\w\x80-\xff]{2,}", clue.text[:LINE_BYTES])),
        )
        if not words or shape in shapes:
            continue
        # Worth only falls, so a line that still leads when it is weighed again is the best.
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

    A message is mostly explained below it. But what a program said just before it stopped may be the reason.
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
