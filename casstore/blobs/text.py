"""A blob as a person would read it: in UTF-8, without colour codes or the old frames of progress bars.

Lines keep their numbers throughout, and every position can be traced back to the stored bytes.
"""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from casstore_index.blob import Blob
from casstore_index.lazy import lazy
from casstore_index.scope import Scope

from .read import BLOCK_BYTES, line_offset, read_from

Run = Callable[[Callable[[Scope, Blob], Any]], Any]
"""Runs a function on the blob, in a transaction."""

# Colours and cursor movements, titles and links, and the choice of a character set.
ESCAPE = rb"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\(B)"
_OVERWRITE = rb"\r[^\r\n]"
# A percentage, a count of a total, a rate, a bar, a spinner, or curl's clocks.
_PROGRESS = (
    rb"\d ?%|(?<![\w/.])[\d.]++ ?(?:[kKMG]i?B?)? ?(?:/|of) ?\d++(?!/)|\d ?[A-Za-z]{1,5}/s\b"
    rb"|\[[#=>. -]{3,}\]|\xe2\x96[\x88-\x93]|\xe2[\xa0-\xa3]|(?:[\d-]:[\d-]{2}:[\d-]{2} +){3}"
)
# What parts the cells of a table's row, which may well hold a percentage.
_CELLS = rb"\S\t|;\S|,(?! |\d{3}\b(?!%))"
ALARM = (
    rb"(?i)error|fatal|fail|warn|panic|exception|abort|denied|refused|corrupt|timeout|timed out"
    rb"|cannot|could not|unable to|not found|no such"
)
"""Words that speak of failure."""
UTF16_BY_BOM = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class BlobText:
    """A blob that is in UTF-8 already, so that a position in the text is an offset in the blob."""

    def __init__(self, run: Run, size: int) -> None:
        self._run = run
        self.size = size

    def read(self, start: int, stop: int) -> tuple[bytes, int]:
        """The bytes in `[start, stop)`, and the number of newlines before them."""
        found: tuple[bytes, int] = self._run(partial(read_from, start=start, stop=stop))
        return found

    def line_start(self, line: int) -> int:
        return int(self._run(partial(line_offset, line=line))) if line > 1 else 0

    def offset(self, position: int) -> int:
        """Where a position in the text is in the blob."""
        return position

    def position(self, offset: int) -> int:
        return offset


class Utf16Text(BlobText):
    """A blob in UTF-16. Its tree counts bytes and not characters, so it is read once to index its blocks."""

    def __init__(self, stored: BlobText, encoding: str) -> None:
        self._stored, self._encoding = stored, encoding
        self._offsets, self._positions, self._newlines = [len(codecs.BOM_UTF16)], [0], [0]
        self._last = -1, b""
        while (start := self._offsets[-1]) < stored.size:
            data = stored.read(start, start + BLOCK_BYTES)[0]
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            block = decoder.decode(data, start + len(data) == stored.size).encode()
            self._offsets.append(start + len(data) - len(decoder.getstate()[0]))
            self._positions.append(self._positions[-1] + len(block))
            self._newlines.append(self._newlines[-1] + block.count(b"\n"))
        self.size = self._positions[-1]

    def read(self, start: int, stop: int) -> tuple[bytes, int]:
        first, last = self._index(self._positions, start), self._index(self._positions, stop - 1)
        data, base = b"".join(map(self._block, range(first, last + 1))), self._positions[first]
        return data[start - base : stop - base], self._newlines[first] + data.count(b"\n", 0, start - base)

    def line_start(self, line: int) -> int:
        if line - 1 > self._newlines[-1]:
            return self.size
        index = max(bisect_left(self._newlines, line - 1) - 1, 0)
        rest = self._block(index).split(b"\n", line - 1 - self._newlines[index])[-1]
        return self._positions[index + 1] - len(rest)

    def offset(self, position: int) -> int:
        if position >= self.size:
            return self._stored.size
        index = self._index(self._positions, position)
        before = self._block(index)[: position - self._positions[index]]
        return self._offsets[index] + len(before.decode(errors="ignore").encode(self._encoding))

    def position(self, offset: int) -> int:
        if offset >= self._stored.size:
            return self.size
        index = self._index(self._offsets, offset)
        before = self._block(index).decode().encode(self._encoding)[: max(offset - self._offsets[index], 0)]
        return self._positions[index] + len(before.decode(self._encoding, "ignore").encode())

    @staticmethod
    def _index(starts: list[int], place: int) -> int:
        return min(max(bisect_right(starts, place) - 1, 0), len(starts) - 2)

    def _block(self, index: int) -> bytes:
        last = self._last  # Threads share it.
        if last[0] != index:
            data = self._stored.read(*self._offsets[index : index + 2])[0]
            last = self._last = index, data.decode(self._encoding, "replace").encode()
        return last[1]


def text_of(run: Run, size: int) -> BlobText:
    text = BlobText(run, size)
    start = text.read(0, 4)[0]
    if start[:2] in UTF16_BY_BOM and start[2:] not in (b"", b"\0\0"):  # Two NULs would make it UTF-32's mark.
        return Utf16Text(text, UTF16_BY_BOM[start[:2]])
    return text


def text_in(scope: Scope, blob: Blob) -> BlobText:
    """For use within one transaction."""
    return text_of(lambda work: work(scope, blob), blob.size)


class _Cut:
    """Bytes in parts, of which every second one is left out."""

    def __init__(self, parts: list[bytes]) -> None:
        self._parts = parts
        self.kept = b"".join(parts[::2])

    @lazy
    def _starts(self) -> tuple[list[int], list[int]]:
        """Where each kept part starts, before the cut and after it."""
        before = list(accumulate(map(len, self._parts), initial=0))[::2]
        return before, list(accumulate(map(len, self._parts[::2]), initial=0))

    def before(self, position: int) -> int:
        before, after = self._starts
        index = bisect_right(after, position, hi=len(before)) - 1
        return before[index] + position - after[index]

    def after(self, position: int) -> int:
        before, after = self._starts
        index = bisect_right(before, position) - 1
        return min(after[index] + position - before[index], after[index + 1])


class Screen:
    """What a terminal would leave of some lines, as `data`."""

    def __init__(self, data: bytes) -> None:
        self._cuts: list[_Cut] = []
        if b"\x1b" in data:
            self._cuts.append(_Cut(re.split(b"(%b)" % ESCAPE, data)))
            data = self._cuts[-1].kept
        if b"\r" in data and re.search(_OVERWRITE, data):
            self._cuts.append(_Cut(_split_at_old_frames(data)))
            data = self._cuts[-1].kept
        self.data = data

    def source(self, position: int) -> int:
        """Where a byte of `data` was in the lines as they were given."""
        for cut in reversed(self._cuts):
            position = cut.before(position)
        return position

    def position(self, source: int) -> int:
        for cut in self._cuts:
            source = cut.after(source)
        return source


def _split_at_old_frames(data: bytes) -> list[bytes]:
    parts, kept_from, position = list[bytes](), 0, 0
    overwrite = re.compile(_OVERWRITE)
    while found := overwrite.search(data, position):
        start = data.rfind(b"\n", 0, found.start()) + 1
        position = data.find(b"\n", found.start()) + 1 or len(data)
        frames = data[start:position].rstrip(b"\r\n").split(b"\r")
        for frame, is_old in zip(frames, _are_old(frames), strict=True):
            stop = start + len(frame) + 1
            if is_old:
                parts += data[kept_from:start], data[start:stop]
                kept_from = stop
            start = stop
    return [*parts, data[kept_from:]]


def _are_old(frames: list[bytes]) -> list[bool]:
    """Which frames a later one replaces. A message or a record stays, though a terminal would cover it."""
    old, has_progress = list[bool](), False
    progress, cells, alarm = map(re.compile, (_PROGRESS, _CELLS, ALARM))
    for frame in reversed(frames):
        is_progress = bool(progress.search(frame)) and not (cells.search(frame) or alarm.search(frame))
        old.append(bool(old) and (not frame.strip() or (is_progress and has_progress)))
        has_progress |= is_progress
    return old[::-1]


def text_prefix(data: bytes, max_bytes: int, is_whole: bool = True) -> tuple[str, int]:
    """The longest start of `data` that fits in `max_bytes` as text, and how many bytes of `data` it covers.

    Unless `is_whole`, more bytes follow, and a character cut short at the end is left for them.
    """
    text, used = codecs.utf_8_decode(data[:max_bytes], "replace", is_whole and len(data) <= max_bytes)
    if "\ufffd" in text and len(encoded := text.encode()) > max_bytes:
        text = encoded[:max_bytes].decode(errors="ignore")
        # The first character left out begins with the first byte that makes the text longer.
        longer = bisect_left(
            range(used), True, key=lambda n: len(data[:n].decode(errors="replace")) > len(text)
        )
        used = longer - 1
    return text, used


def character_start(data: bytes, offset: int) -> int:
    """The first offset from this one that is not inside a character."""
    for start in range(offset, min(offset + 3, len(data))):
        if not 0x80 <= data[start] < 0xC0:
            return start
    return min(offset + 3, len(data))


def whole_start(data: bytes, start: int) -> int:
    """The first position from `start` on that is inside neither a character nor an escape."""
    escape = data.rfind(b"\x1b", max(start - 64, 0), start)
    if escape >= 0 and (found := re.compile(ESCAPE).match(data, escape)):
        start = max(start, found.end())
    return character_start(data, start)
