"""Searching a payload line by line, in bounded memory. Patterns are RE2's, so time is linear."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from casstore_index.errors import ValidationError
from casstore_index.types import Record
from casstore_redaction.scanner import Scanner, exactly

from .deadlines import check_time
from .pool import in_order
from .read import BLOCK_BYTES, BlobSource
from .text import BlobText, Screen, character_start, text_of, text_prefix

Search = Callable[[int], tuple[int, int] | None]
"""Gives the start and end of the first match from an offset on."""

_STEM_BYTES = 64
_WORTH_SCANNING_BYTES = 1 << 19

_METACHARACTERS = frozenset(rb"\.+*?()|[]{}^$")
_ESCAPE = rb"\\Q.*?(?:\\E|$)|\\."
_LINE_ANCHORS = {rb"\A": b"(?m:^)", rb"\z": b"(?m:$)"}
_SWAP_QUESTION_MARK = bytes.maketrans(b"?\x1a", b"\x1a?")


# A longer line is searched in overlapping pieces, in which a match longer than the overlap may be missed.
_PIECE_BYTES = 16 * BLOCK_BYTES
_OVERLAP_BYTES = 64 * 1024


def compile_pattern(pattern: str | bytes, literal: bool, ignore_case: bool) -> Callable[[bytes], Search]:
    """A function that prepares a run of lines for searching. No match spans two lines."""
    if not isinstance(pattern, str | bytes):
        raise ValidationError("pattern", f"must be a string, not {type(pattern).__name__}")
    source = pattern.encode(errors="surrogatepass") if isinstance(pattern, str) else pattern
    if b"\n" in source:
        raise ValidationError("pattern", "holds a line break, and grep matches within one line")
    if not ignore_case and (literal or _METACHARACTERS.isdisjoint(source)):
        return _literal(source)

    import re2  # Slow to import, and most searches are for plain words.

    if not literal:  # Many lines are searched at once, so `\A` and `\z` must match at each line's ends.
        source = re.sub(_ESCAPE, lambda escape: _LINE_ANCHORS.get(escape[0], escape[0]), source)
    options = re2.Options()
    options.log_errors = False
    options.never_nl = options.never_capture = True
    options.case_sensitive = not ignore_case
    try:
        regex = re2.compile(b"(?m)" + (re2.escape(source) if literal else source), options)
    except re2.error as error:
        # After its colon, RE2's message quotes the pattern, which may be a secret being looked for.
        cause = error.args[0].partition(b":")[0].decode()
        raise ValidationError(
            "pattern", f"{cause} (the syntax is RE2's; or search for it as a literal)"
        ) from None
    ends_before_cr = not literal and b"$" in source and rb"\r" not in source

    def prepare(lines: bytes) -> Search:
        view = _as_utf8(lines)
        if ends_before_cr:
            view = view.replace(b"\r\n", b"\n\n")

        def search(start: int) -> tuple[int, int] | None:
            while match := regex.search(view, start):
                found, end = match.span()
                if not (ends_before_cr and found and lines.startswith(b"\r\n", found - 1)):
                    return found, end
                start = found + 1  # That was the empty line which the replacement made.
            return None

        return search

    return prepare


def _literal(wanted: bytes) -> Callable[[bytes], Search]:
    """Search for exact bytes. `find` is slow and holds the GIL, so Hyperscan skips to the first candidate."""
    stem = wanted[:_STEM_BYTES]
    scanner = cache(lambda: Scanner([exactly(stem)], [True]))

    def prepare(lines: bytes) -> Search:
        first = 0
        if stem and len(lines) >= _WORTH_SCANNING_BYTES:
            hits = scanner().scan(lines)
            first = hits[0][0] - len(stem) if hits else len(lines)

        def search(start: int) -> tuple[int, int] | None:
            found = lines.find(wanted, max(start, first))
            return None if found < 0 else (found, found + len(wanted))

        return search

    return prepare


def _as_utf8(data: bytes) -> bytes:
    """The same bytes with SUB for each invalid one, which RE2's `.` and `[^x]` would not match."""
    if data.isascii():
        return data
    try:
        data.decode()
    except UnicodeDecodeError:
        text = data.translate(_SWAP_QUESTION_MARK).decode(errors="surrogateescape")
        return text.encode(errors="replace").translate(_SWAP_QUESTION_MARK)
    return data


class Hit(Record, frozen=True):
    """A line that matched, without its line ending. Of a long line, the part around the match."""

    _content = ("text", "before", "after")

    line: int
    """From 1."""
    offset: int
    """Where `text` starts in the payload."""
    text: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class _Window(NamedTuple):
    """A run of the payload's bytes. Only matches that start in `[start, stop)` count."""

    data: bytes
    offset: int
    line: int
    start: int
    """Above 0 if the window begins in mid-line, so that `^` does not match there."""
    stop: int


def grep(
    source: BlobSource, prepare: Callable[[bytes], Search], context: int, start_line: int, max_line_bytes: int
) -> Iterator[Hit]:
    text = text_of(source.run, source.size)
    last_line = shown_to = 0  # The last hit's line, and where its text ended.
    for window in _windows(text, text.line_start(start_line)):
        check_time()
        screen = Screen(window.data)
        data, search = screen.data, prepare(screen.data)
        position = screen.position(window.start)
        stop = screen.position(window.stop) if window.stop <= len(window.data) else len(data) + 1
        counted, line, start, end = 0, window.line, 0, -1
        while position < stop and (match := search(position)) and match[0] < stop:
            found, found_end = match
            if found > end:
                line += data.count(b"\n", counted, found)
                counted = found
                start, end = data.rfind(b"\n", 0, found) + 1, _line_end(data, found)
            is_long = end - start > max_line_bytes
            position = found_end if is_long and found < found_end < end else end + 1
            shown = start
            if line == last_line:
                seen = screen.position(max(shown_to - window.offset, 0))
                if found_end <= seen or found == found_end:
                    continue
                shown = min(seen, found)
            if is_long and found - shown > max_line_bytes // 4:
                shown = character_start(data, found - max_line_bytes // 4)
            before = after = tuple[str, ...]()
            if context:
                before = _lines_before(text, data, start, line, context, max_line_bytes)
                after = _lines_after(text, data, end, line, context, max_line_bytes)
            excerpt, used = _excerpt(data, shown, end, max_line_bytes)
            last_line, shown_to = line, window.offset + screen.source(shown + used)
            if shown + used >= end:
                position = end + 1
            # A line's offset is that of its first byte, even if that is part of a colour code.
            origin = screen.source(shown) if shown > start else start and screen.source(start - 1) + 1
            offset = text.offset(window.offset + origin)
            source.check()
            yield Hit(line, offset, excerpt, before, after)


def _windows(text: BlobText, start: int) -> Iterator[_Window]:
    bounds = [start, *range(start - start % BLOCK_BYTES + BLOCK_BYTES, text.size, BLOCK_BYTES)]
    reads = (partial(text.read, low, low - low % BLOCK_BYTES + BLOCK_BYTES) for low in bounds)
    carried, offset, skip = b"", start, 0
    for block, newlines in in_order(reads) if len(bounds) > 1 else [next(reads)()]:
        is_last = offset + len(carried) + len(block) == text.size
        # A last line that has no ending can still match at its very end.
        stop = len(block) + (block[-1:] not in b"\n") if is_last else block.rfind(b"\n") + 1
        if not stop:
            carried += block
            if len(carried) >= _PIECE_BYTES:
                stop = len(carried) - _OVERLAP_BYTES
                yield _Window(carried, offset, newlines + 1, skip, stop)
                carried, offset, skip = carried[stop - 1 :], offset + stop - 1, 1
            continue
        seam = 0
        if carried:  # The line that two blocks share is searched alone, so that the block need not be copied.
            seam = block.find(b"\n") + 1 or stop
            yield _Window(carried + block[:seam], offset, newlines + 1, skip, len(carried) + seam)
            offset += len(carried)
        yield _Window(block, offset, newlines + 1, seam, stop)
        carried, offset, skip = block[stop:], offset + stop, 0


def _line_end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return len(data) if end < 0 else end


def _excerpt(data: bytes, start: int, end: int, max_bytes: int) -> tuple[str, int]:
    return text_prefix(data[start : min(end, start + max_bytes + 2)].removesuffix(b"\r"), max_bytes)


def _lines_before(
    text: BlobText, data: bytes, start: int, line: int, count: int, max_bytes: int
) -> tuple[str, ...]:
    first, near = max(line - count, 1), list[str]()
    for number in range(line - 1, first - 1, -1):
        end, start = start - 1, data.rfind(b"\n", 0, max(start - 1, 0)) + 1
        if not start:
            return *_fetch_lines(text, range(first, number + 1), max_bytes), *reversed(near)
        near.append(_excerpt(data, start, end, max_bytes)[0])
    return tuple(reversed(near))


def _lines_after(
    text: BlobText, data: bytes, end: int, line: int, count: int, max_bytes: int
) -> tuple[str, ...]:
    near: list[str] = []
    for number in range(line + 1, line + 1 + count):
        start, end = end + 1, _line_end(data, end + 1)
        if end >= len(data):
            return *near, *_fetch_lines(text, range(number, line + 1 + count), max_bytes)
        near.append(_excerpt(data, start, end, max_bytes)[0])
    return tuple(near)


def _fetch_lines(text: BlobText, numbers: range, max_bytes: int) -> list[str]:
    """Lines that the window does not hold whole, as far as the payload goes."""
    lines: list[str] = []
    while len(lines) < len(numbers) and (start := text.line_start(numbers[len(lines)])) < text.size:
        data = Screen(text.read(start, start + max_bytes + _OVERLAP_BYTES)[0]).data
        whole = data.split(b"\n", len(numbers) - len(lines))[:-1] or [data]
        lines += [_excerpt(line, 0, len(line), max_bytes)[0] for line in whole]
    return lines
