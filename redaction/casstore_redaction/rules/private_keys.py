"""Private keys: PEM, OpenSSH, OpenPGP, PuTTY and JWK, in whatever layout a tool printed them.

A key's body is read as base64 runs with gaps between them. A gap holds whatever the layout puts there: a
line break or its escape, indentation, a line number, a file name, quotes, colour codes. Gaps are kept.
"""

from collections.abc import Iterator
from functools import partial

from ..spans import BY_FORMAT, REACH, TERMINAL_CODE, Span, Trigger, regex
from .tokens import starts_word
from .values import BASE64, is_random

RULE = "private-key"

_RUN_OR_ESCAPE = (
    rb"((?:[0-9A-Za-z+/]++|\\{1,8}(?:/|u002[BbFf])|%2[BbFf])++(?:=|%3[Dd]|\\{1,8}u003[Dd]){0,2})"
    rb"|" + TERMINAL_CODE + rb"|\\++(?:u\w{4}|[nrt])?|%[0-9A-Fa-f]{2}|&#\w+;"
)
_FIRST_GAP = 600
"""Room for headers such as Proc-Type and Comment."""
_GAP = 240
_DASHES = b"----"

# A fixed part of the first line of PKCS #8, PKCS #1, SEC 1 and OpenSSH keys, and the offset at which it ends.
_OPENINGS = {
    b"IBADANBgkqhkiG": 20,
    b"IBAAKCAQEA": 16,
    b"IBAAKCAgEA": 16,
    b"IBAAKBgQ": 14,
    b"MIGHAgEAMBMGBy": 14,
    b"MHcCAQEEI": 9,
    b"MC4CAQAwBQYDK2": 14,
    b"b3BlbnNzaC1rZX": 14,
}


def _armoured(text: bytes, hit: int) -> Iterator[Span]:
    """The key after a BEGIN line, or the end of one that lost its start, before an END line."""
    low = max(0, hit - 60)
    line = regex(rb"(?:(\+?)-{4,5}[ +]?)?(BEGIN|END)[ +][A-Z0-9 +]{0,40}-+\Z")
    if not (armour := line.search(text, low, hit)):
        return
    if armour[2] == b"BEGIN":
        start = hit + 8 - len(text[hit : hit + 8].ljust(8).lstrip(b"-"))
        yield from _spans(text, _body(text, start, _FIRST_GAP), bool(armour[1]))
        return
    end = armour.start()
    low = max(0, end - REACH // 4)
    previous = text.rfind(_DASHES, low, end)
    has_begin_line = previous >= 0 and b"PRIVATE KEY" in text[max(0, previous - 20) : previous + 4]
    if not has_begin_line and (tail := _tail_start(text, max(low, previous), end)) is not None:
        yield from _spans(text, _body(text, tail, 0), bool(armour[1]))


def _tail_start(text: bytes, low: int, end: int) -> int | None:
    """Where the unbroken series of full lines that leads up to `end` starts."""
    start, width = None, 0
    for run_start, run_end in reversed(list(_runs(text, low, end))):
        if (end if start is None else start) - run_end > _GAP:
            break
        if run_end - run_start >= max(40, width - 8) and _is_line(text[run_start:run_end]):
            start, width = run_start, run_end - run_start
    return start


def _bare(lead: int, text: bytes, hit: int) -> Iterator[Span]:
    start = hit - lead
    has_armour = _DASHES in text[max(0, start - _GAP) : start]
    if start >= 0 and not has_armour and starts_word(text, start):
        yield from _spans(text, _body(text, start, 0))


def _putty(text: bytes, hit: int) -> Iterator[Span]:
    yield from _spans(text, _body(text, hit, _GAP, stop=b"Private-MAC"))


def _jwk(text: bytes, hit: int) -> Iterator[Span]:
    """The private members of the JSON Web Key that has its `kty` at `hit`."""
    low, high = max(0, hit - 6000), hit + 6000
    start = max(low, text.rfind(b"{", low, hit), text.rfind(b"kty", low, hit - 4))
    end = min(found if (found := text.find(mark, hit, high)) >= 0 else high for mark in (b"}", b"kty"))
    members = regex(rb"""["'](?:[dpqk]|d[pq]|qi)\\*["']\s*:\s*\\*["']([\w-]{20,})""")
    for index, member in enumerate(members.finditer(text, start, end)):
        if is_random(member[1]):
            yield Span(*member.span(1), RULE, BY_FORMAT, index > 0)


def _runs(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    return (found.span() for found in regex(_RUN_OR_ESCAPE).finditer(text, start, end) if found[1])


def _is_line(run: bytes) -> bool:
    """Whether a run is key material. Paths, hex digits and capitals are in the alphabet too."""
    return not (run.islower() or run.isupper() or run.isdigit()) and (b"AAAA" in run or is_random(run, 16))


def _body(text: bytes, start: int, first_gap: int, stop: bytes = _DASHES) -> list[tuple[int, int]]:
    """The lines of the body that opens within `first_gap` of `start`."""
    limit = text.find(stop, start, start + REACH)
    closed = limit >= 0 and (stop != _DASHES or b"END" in text[limit : limit + 12])
    limit = limit if limit >= 0 else start + REACH
    lines: list[tuple[int, int]] = []
    at, gap_shape, width = start, b"", 0
    for low, high in _runs(text, start, limit):
        if low - at > (_GAP if lines else first_gap):
            break
        run = text[low:high]
        if len(run) >= (16 if closed else 40) and (len(run) == width or _is_line(run)):
            if len(lines) > 1 and not closed and _shape(text[at:low]) != gap_shape:
                break
        elif not (lines and _is_short_line(text, at, low, high, gap_shape, closed and limit - high <= _GAP)):
            continue
        lines.append((low, high))
        at, gap_shape, width = high, _shape(text[at:low]), max(width, len(run))
        if not closed and (run.endswith(b"=") or len(run) < width - 8):
            break
    return lines


def _is_short_line(text: bytes, at: int, start: int, end: int, gap_shape: bytes, before_end: bool) -> bool:
    """Whether a short run is the last line of a key, or one that was cut short."""
    run = text[start:end]
    if run.endswith(b"=") and len(run.rstrip(b"=")) % 4 > 1 and len(run) % 4 == 0:
        return before_end or text[end : end + 1] not in BASE64 or end == len(text)
    if _shape(text[at:start]) != gap_shape or run.isdigit():
        return False
    if before_end:
        return text[end : end + 1] not in b":._\t" or is_random(run)
    return is_random(run, 6) and not regex(rb"[0-9a-f]+").fullmatch(run)


def _shape(gap: bytes) -> bytes:
    """A gap without what varies from line to line: numbers, their padding, and grep's `:` or `-`."""
    return gap.translate(None, b"0123456789 :-")


def _spans(text: bytes, lines: list[tuple[int, int]], in_diff: bool = False) -> Iterator[Span]:
    for index, (start, end) in enumerate(lines):
        yield Span(start + (in_diff and text.startswith(b"+", start)), end, RULE, BY_FORMAT, index > 0)


TRIGGERS = (
    Trigger(rb"PRIVATE KEY----", _armoured),
    Trigger(rb"PRIVATE\+KEY----", _armoured),
    Trigger(rb"PRIVATE KEY ----", _armoured),
    Trigger(rb"PRIVATE KEY BLOCK----", _armoured),
    Trigger(rb"Private-Lines:", _putty),
    Trigger(rb'"kty', _jwk),
    Trigger(rb"'kty", _jwk),
    *(Trigger(opening, partial(_bare, lead)) for opening, lead in _OPENINGS.items()),
)
