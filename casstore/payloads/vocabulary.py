"""The words and marks by which compilers, test runners, linters and CI services report how things went."""

import re
from enum import Enum, auto
from functools import cache
from typing import Any

from casstore_redaction.scanner import Scanner, shared


class LineKind(Enum):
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
    """A file, a line of one, or a command that is pointed at."""
    LIBRARY = auto()
    """A stack frame in someone else's code."""
    NOISE = auto()
    OTHER = auto()


# In RE2's syntax. The first that matches counts.
_RULES = (
    (LineKind.STEP, r"^##\[group\]Run "),
    (LineKind.TEST, r"^\W*FAIL(ED)?:? +[^\d ]"),
    (LineKind.NOISE, r"^[^#].*\b(PASS(ED)?|XFAIL|XPASS|SKIP(PED)?)\b|^(PASS|XFAIL|XPASS|SKIP)"),
    (LineKind.NOISE, r"\.\.\. ?(ok|ignored|skipped|expected|Passed)|^\s*(✓|✔|√|ok \d|=== RUN|# Subtest)"),
    (LineKind.NOISE, r"^(##)?\[(debug|command|endgroup)\]|● Console$"),
    (LineKind.CAUSE, r"Sanitizer: |DATA RACE"),
    # A shell's trace, a diff, or a program's source.
    (LineKind.OTHER, r"^\+|^\s*(except|raise|throw|def|class|if|elif|return|echo|print|//)[ (]"),
    (
        LineKind.WARNING,
        r"^\W*(npm )?(?i:warn(ing)?|notice|note)\b|\S:? (warning|note)( \w+)?: |\d\s+warning\s\s",
    ),
    (LineKind.EXIT, r"(?i:\bexit(ed|ing)?( with)?( exit)?[ -]?(code|status))\W{1,3}[1-9]"),
    (LineKind.EXIT, r"make(\[\d+\])?: \*\*\*|(?i:\b(build|command|job) fail(ed|ure))"),
    (LineKind.TALLY, r"(^|[ (])[1-9]\d* (\w+ )?(failed|failing|failures?|errors?|problems?)([^:\w]|:?$)"),
    (LineKind.TALLY, r"(?i:\b(fail(ed|ures)?|errors))[:=] *[1-9]\d*([,)]|$)|^\W*fail [1-9]"),
    (LineKind.TEST, r"\bFAIL(ED)?\b|[.*]{3} ?Failed|<<< (FAILURE|ERROR)|^ERROR:? \S+(::|\.py| \(\w+\.)"),
    (LineKind.TEST, r"^\s*(●|✕|✗|✘|✖|\xc3\x97|❌|not ok|\(fail\)|\d+\)|rspec) +\S"),
    (
        LineKind.CAUSE,
        r"(?i:(\b|\\n)(error|fatal|panic)( ?\[[\w/-]+\]| [a-z]+\d+)?): +\S|^##\[error\]|^E(:| {2,}) *\S",
    ),
    (LineKind.CAUSE, r"\w(Error|Exception|Failure)( \[\w+\])?: +\S|^\s*[\w.]+(Error|Exception)$|Caused by"),
    (LineKind.CAUSE, r"\d:\d+\s+error\s|^(\[ERROR\])?\s*\S+\.\w+:\[?\d+[:,]\d+[]:]? +\S|undefined reference"),
    (LineKind.CAUSE, r"panicked at|Segmentation fault|\bSIG(SEGV|ABRT|KILL|BUS|ILL)\b"),
    (LineKind.CAUSE, r"(?i:\bassertion\b.*\bfailed|out of memory)"),
    (LineKind.NOISE, r"^\[ERROR\] *($|-> |To see |Re-run |For more |\[Help)"),
    (LineKind.ERROR, r"\b(ERROR|FATAL|CRITICAL|ERR)\b|\bERR_[A-Z]|^\W*(npm )?(?i:error|fatal)\s|^Killed"),
    (LineKind.ERROR, r"level\W{1,4}(error|fatal)"),
    (LineKind.DETAIL, r"^\W*(?i:expected|received|actual|left|right|got|want)\b.*:|^>\s{3}|^\s*>+ *\d+ \|"),
    (LineKind.DETAIL, r"(?i:\bexpected\b.*\b(but|got|found|to)\b)|^_+ \S.* _+$|^[A-Z]{1,4}\d{3,4} [^\d ]"),
    (LineKind.DETAIL, r"^diff --git "),
    (
        LineKind.SUCCESS,
        r"\b[1-9]\d* (\w+ )?pass(ed|ing)\b|(?i:\bbuild succe|\bsuccess:)|^OK\b|^\W*pass [1-9]",
    ),
    (
        LineKind.TROUBLE,
        r"(?i:(^|[^\w-])(failed|failure|cannot|could not|unable to|not found|no such file)\b)",
    ),
    (LineKind.TROUBLE, r"(?i:\b(denied|refused|timed out|exceeded|mismatch)\b)"),
    (LineKind.PLACE, r"[/\\]test_\w+\.py\W+(line )?\d"),
    (LineKind.LIBRARY, r"node_modules|-packages/|node:internal|/rustc/|/lib/python|^\s*\d+: +(0x|\S*::|<)"),
    (LineKind.LIBRARY, r"\bat (java|jdk|sun|org\.(junit|apache\.maven|gradle))\b"),
    (LineKind.PLACE, r'\w\.[A-Za-z]{1,6}(:\d|\(\d+,|", line \d)|^\s*/?([\w.@-]+/)+[\w.-]+\.\w+$'),
    (LineKind.PLACE, r"^\W*> \S"),
    (LineKind.OTHER, ""),
)
# A line must hold one of these to be looked at, unless it is near one that does.
_HINTS = (
    r"(?i)(errors?|fail(ed|ures?|ing)?)\.?[^a-z_./-]|exit(ed|ing)?[ -](code|status|with)",
    r"(?i)fatal|panic[:k]|cannot |could not|unable to|not found|no such file|denied|refused|timed out",
    r"[A-Z]\d{3}[ \x1b][^\d]",
    r"(?i)out of memory|exceeded| problems? \(|build succe|success:|diff --git",
    r"Exception[:\r\n]|ERR[!_ ]|CRITICAL|Segmentation|SIG(SEGV|ABRT|KILL|BUS|ILL)|Killed|Sanitizer|DATA RACE",
    r"##\[group\]Run |\*\*\* |not ok |E   |E: |___ |Caused by|undefined ref|rspec \./|:\d+:\d+: ",
    r"\d pass(ed|ing)|\nOK\b|\xe2\x97\x8f|\xe2\x9c[\x95-\x98]|\xc3\x97 |\xe2\x9d\x8c",
)
# What Docker, the runners of monorepos and GitHub's groups put before a program's own words.
_LABEL = re.compile(rb"#\d+ \d+\.\d+ |[\w@/.-]+[: ][\w:-]+: (?= |[A-Z]{4})|##\[(group|error)\]")


def hints_in(data: bytes) -> list[int]:
    """Positions, in order, within the lines that may tell of a failure or a success."""
    return sorted([end - 2 for end, _ in _scanner().scan(data)])  # A hint's last byte may end its line.


@shared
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


def kind_of(text: bytes) -> LineKind:
    matches: list[int] = _rules().Match(text)
    if label := _LABEL.match(text):
        matches += _rules().Match(text[label.end() :])
    return _RULES[min(matches)][0]
