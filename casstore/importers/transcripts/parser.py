"""Reading a transcript's JSON records one at a time, in bounded memory. Nothing here writes to a file."""

import codecs
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

import casstore

_BLOCK_BYTES = 256 * 1024
# zstd can expand what it is given about 32,000 times.
_COMPRESSED_BYTES = 1024
_PACKINGS = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz"}


_BLANK = re.compile(r"[ \t\r\n\ufeff]*")
# A number, literal or escape that is cut short fails no further than this from the cut.
_TOKEN = 32


class TranscriptError(casstore.ValidationError):
    """A transcript is damaged, unreadable or of no known format. `line` is None if no line is to blame."""

    def __init__(self, path: Path, reason: str, line: int | None = None) -> None:
        super().__init__("transcript", f"{locate(path, line)}: {reason}")
        self.path = path
        self.line = line


def locate(path: Path, line: int | None) -> str:
    return str(path) if line is None else f"{path}, line {line}"


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TranscriptError(path, f"cannot be read ({error.strerror})") from None


def _text_blocks(path: Path, on_read: Callable[[int], object]) -> Iterator[str]:
    """Bytes that are not valid text become lone surrogates, so that the parser can say on which line."""
    with explained(path), path.open("rb") as file:
        is_compressed = file.peek(4).startswith(zstandard.FRAME_HEADER)
        blocks = _blocks(file, _COMPRESSED_BYTES if is_compressed else _BLOCK_BYTES, on_read)
        blocks = _decompressed(path, blocks) if is_compressed else blocks
        first = next(blocks, b"")
        if packing := next((name for magic, name in _PACKINGS.items() if first.startswith(magic)), None):
            raise TranscriptError(path, f"is packed with {packing}; unpack it first")
        encoding = json.detect_encoding(first)
        try:
            yield from codecs.iterdecode(chain([first], blocks), encoding, "surrogateescape")
        except UnicodeDecodeError:
            raise TranscriptError(path, f"is not valid {encoding.upper()}") from None


def _blocks(file: BinaryIO, size: int, on_read: Callable[[int], object]) -> Iterator[bytes]:
    for block in iter(partial(file.read, size), b""):
        on_read(len(block))
        yield block


def _decompressed(path: Path, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress frame by frame, because zstandard's own reader silently accepts a truncated frame."""
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    try:
        for block in blocks:
            while block:
                frame = decompressor.decompressobj() if frame.eof else frame
                if data := frame.decompress(block):
                    yield data
                block = frame.unused_data
    except zstandard.ZstdError:
        raise TranscriptError(path, "its zstd data is damaged") from None
    if not frame.eof:
        raise TranscriptError(path, "its zstd data is cut short")


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError
    return number


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).raw_decode


class Reading:
    """One pass over a transcript's files: where it has got to, and what there is to warn of."""

    def __init__(self, on_read: Callable[[int], object] = int) -> None:
        self.warnings: list[str] = []
        self.path = Path()
        self.line: int | None = None
        self._on_read = on_read

    def values(self, path: Path, *, may_be_torn: bool = True) -> Iterator[Any]:
        text = _JsonScanner(path, _text_blocks(path, self._on_read))
        try:
            for value in text.items() if text.peek() == "[" else text.sequence():
                self.path, self.line = path, text.line
                yield value
        except _Torn:
            if not may_be_torn:
                raise TranscriptError(path, "the record is cut short", text.line) from None
            self.path, self.line = path, text.line
            self.warn("the last line is cut short, and was left out")

    def warn(self, text: str) -> None:
        self.warnings.append(f"{locate(self.path, self.line)}: {text}")


class _Torn(Exception):
    """The file ends within the record on its last line, as it does while its host is writing."""


class _JsonScanner:
    def __init__(self, path: Path, blocks: Iterator[str]) -> None:
        self._path = path
        self._blocks = blocks
        self._buffer = ""
        self._start = self._next = 0
        self.line = 1
        """The line of `_start`, where the current record begins."""

    def peek(self) -> str:
        """Skip blanks and return the next character, or "" at the end of the file."""
        while True:
            blank = _BLANK.match(self._buffer, self._next)
            assert blank
            self.line += self._buffer.count("\n", self._start, blank.end())
            self._start = self._next = blank.end()
            if self._start < len(self._buffer) or not self._fill():
                return self._buffer[self._start : self._start + 1]

    def sequence(self) -> Iterator[Any]:
        while self.peek():
            yield self._value(may_be_torn=True)

    def items(self) -> Iterator[Any]:
        self._next += 1
        separator = self._take() if self.peek() == "]" else ","
        while separator == ",":
            self.peek()
            yield self._value(may_be_torn=False)
            separator = self._take()
        if separator != "]":
            raise self._damage("the array is cut short" if not separator else "a comma or ] is missing")
        if self.peek():
            raise self._damage("something follows the array; a file may hold only one")

    def _take(self) -> str:
        character = self.peek()
        self._next += len(character)
        return character

    def _value(self, may_be_torn: bool) -> Any:
        while True:
            try:
                value, end = _decode(self._buffer, self._start)
            except json.JSONDecodeError as error:
                if self._may_be_incomplete(error) and self._fill():
                    continue
                raise _Torn if may_be_torn and self._is_torn() else self._invalid(error) from None
            except ValueError:
                raise self._damage("the record holds NaN, infinity or a number out of range") from None
            except RecursionError:
                raise self._damage("the record nests too deeply") from None
            if isinstance(value, dict | list) or end + _TOKEN < len(self._buffer) or not self._fill():
                break
        try:
            self._buffer[self._start : end].encode()
        except UnicodeEncodeError as error:
            line = self.line + error.object.count("\n", 0, error.start)
            raise TranscriptError(self._path, "the text is not valid UTF-8", line) from None
        self._next = end
        return value

    def _fill(self) -> bool:
        """Double what is unread, so that parsing a long record again and again takes linear time."""
        pieces: list[str] = []
        wanted = len(self._buffer) - self._start
        for block in self._blocks:
            pieces.append(block)
            if (wanted := wanted - len(block)) < 0:
                break
        if pieces:
            self._buffer, self._start, self._next = "".join([self._buffer[self._start :], *pieces]), 0, 0
        return bool(pieces)

    def _may_be_incomplete(self, error: json.JSONDecodeError) -> bool:
        return error.msg.startswith("Unterminated") or error.pos + _TOKEN > len(error.doc.rstrip("\0 \t\r\n"))

    def _is_torn(self) -> bool:
        """Whether only the start of a record is left. A crash may have padded it with NULs."""
        rest = self._buffer[self._start :].rstrip("\0 \t\r\n")
        if "\n" in rest or rest[:1] not in "{":
            return False
        try:
            _decode(rest)
        except json.JSONDecodeError as error:
            unread = rest[error.pos :]
            return (
                error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]{0,12}", unread) is not None
            )
        return False

    def _invalid(self, error: json.JSONDecodeError) -> TranscriptError:
        found = self.line + self._buffer.count("\n", self._start, error.pos)
        where = "" if found == self.line else f", on line {found}"
        return self._damage(f"the record is not valid JSON ({error.msg.removesuffix(' at')}{where})")

    def _damage(self, reason: str) -> TranscriptError:
        return TranscriptError(self._path, reason, self.line)
