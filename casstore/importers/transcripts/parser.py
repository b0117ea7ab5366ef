"""Reading a transcript's JSON records one at a time, in bounded memory. Nothing here writes to a file."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import zstandard

import casstore

from .damage import BLANK, decode, salvage

_BLOCK_BYTES = 256 * 1024
# zstd can expand what it is given about 32,000 times.
_COMPRESSED_BYTES = 1024
_PACKINGS = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz"}


_AFTER_NULS = re.compile(rb"\0+(?:[^\0\xfe][^\0]|\Z)")
# An array, or an object that is laid out over lines. Anything else is read a line at a time.
_DOCUMENT = re.compile(rb'(?:\[|\{(?:[^\n]*[{\[,:])?[ \t\r]*\n\s*["}]|\{[^\n]*[\[,][ \t\r]*\n[ \t]+\{)')
_START_BYTES = 4096
_MOST_WARNINGS = 100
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


def _utf8_blocks(path: Path, on_read: Callable[[int], object]) -> Iterator[bytes]:
    with explained(path), path.open("rb") as file:
        is_compressed = file.peek(4).startswith(zstandard.FRAME_HEADER)
        blocks = _blocks(file, _COMPRESSED_BYTES if is_compressed else _BLOCK_BYTES, on_read)
        blocks = _decompressed(path, blocks) if is_compressed else blocks
        first = next(blocks, b"")
        if packing := next((name for magic, name in _PACKINGS.items() if first.startswith(magic)), None):
            raise TranscriptError(path, f"is packed with {packing}; unpack it first")
        # NULs before plain JSON are a crash's, and no sign of a wider encoding.
        encoding = "utf-8" if _AFTER_NULS.match(first) else json.detect_encoding(first)
        if encoding.startswith("utf-8"):
            yield first.removeprefix(codecs.BOM_UTF8)
            yield from blocks
            return
        try:
            yield from map(str.encode, codecs.iterdecode(chain([first], blocks), encoding))
        except UnicodeDecodeError:
            raise TranscriptError(path, f"is not valid {encoding.upper()}") from None


def _lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The last one is what follows the last newline, so it may be empty."""
    pieces: list[bytes] = []
    for block in blocks:
        if len(lines := list(io.BytesIO(block))) > 1 or block.endswith(b"\n"):
            rest = [] if block.endswith(b"\n") else [lines.pop()]
            lines[0], pieces = b"".join([*pieces, lines[0]]), rest
            yield from lines
        else:
            pieces.append(block)
    yield b"".join(pieces)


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


class Reading:
    """One pass over a transcript's files: where it has got to, and what there is to warn of.

    If it `waits`, a file that stops within a record is taken to be still growing.
    """

    def __init__(self, on_read: Callable[[int], object] = int, *, waits: bool = False) -> None:
        self.warnings: list[str] = []
        self.damage: TranscriptError | None = None
        """The first line that cost something, other than a last one that is cut short."""
        self.path = Path()
        self.line: int | None = None
        self._on_read = on_read
        self._waits = waits

    def values(self, path: Path, is_record: Callable[[Any], bool] = lambda value: False) -> Iterator[Any]:
        """`is_record` recognises the file's records, which helps to find one among damage."""
        self.path, self.line = path, None
        blocks, start = _utf8_blocks(path, self._on_read), b""
        while len(start.lstrip()) < _START_BYTES and (block := next(blocks, None)) is not None:
            start += block
        blocks = chain([start], blocks)
        if not _DOCUMENT.match(start.lstrip(), 0, _START_BYTES):
            return self._from_lines(path, blocks, is_record)
        return self._from_document(path, blocks)

    def warn(self, text: str) -> None:
        if len(self.warnings) == _MOST_WARNINGS:
            text += "; later warnings are not listed"
        if len(self.warnings) <= _MOST_WARNINGS:
            self.warnings.append(f"{locate(self.path, self.line)}: {text}")

    def _from_document(self, path: Path, blocks: Iterator[bytes]) -> Iterator[Any]:
        # Bytes that are not valid text become lone surrogates, so that the scanner can say on which line.
        text = _JsonScanner(path, codecs.iterdecode(blocks, "utf-8", "surrogateescape"))
        for value in text.items() if text.peek() == "[" else text.sequence():
            self.path, self.line = path, text.line
            yield value

    def _from_lines(
        self, path: Path, blocks: Iterator[bytes], is_record: Callable[[Any], bool]
    ) -> Iterator[Any]:
        faults: list[str]
        torn: tuple[int, list[str]] | None = None
        for number, line in enumerate(_lines(blocks), 1):
            try:
                records, faults, is_torn = [msgspec.json.decode(line)], [], False
            except (ValueError, RecursionError):
                records, faults, is_torn = salvage(line, is_record)
            if torn and (records or faults):
                self._note_damage(path, *torn)
                torn = None
            if is_torn:
                torn = number, faults
            elif faults:
                self._note_damage(path, number, faults)
            for value in records:
                self.path, self.line = path, number
                yield value
        if torn and not self._waits:
            self.path, self.line = path, torn[0]
            self.warn("the last line is cut short, and was left out")

    def _note_damage(self, path: Path, line: int, faults: list[str]) -> None:
        self.path, self.line = path, line
        self.damage = self.damage or TranscriptError(path, "the record is not valid JSON", line)
        self.warn("; ".join(dict.fromkeys(faults)))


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
            blank = BLANK.match(self._buffer, self._next)
            assert blank
            self.line += self._buffer.count("\n", self._start, blank.end())
            self._start = self._next = blank.end()
            if self._start < len(self._buffer) or not self._fill():
                return self._buffer[self._start : self._start + 1]

    def sequence(self) -> Iterator[Any]:
        while self.peek():
            yield self._value()

    def items(self) -> Iterator[Any]:
        self._next += 1
        separator = self._take() if self.peek() == "]" else ","
        while separator == ",":
            self.peek()
            yield self._value()
            separator = self._take()
        if separator != "]":
            raise self._damage("the array is cut short" if not separator else "a comma or ] is missing")
        if self.peek():
            raise self._damage("something follows the array; a file may hold only one")

    def _take(self) -> str:
        character = self.peek()
        self._next += len(character)
        return character

    def _value(self) -> Any:
        while True:
            try:
                value, end = decode(self._buffer, self._start)
            except json.JSONDecodeError as error:
                if self._may_be_incomplete(error) and self._fill():
                    continue
                raise self._invalid(error) from None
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

    def _invalid(self, error: json.JSONDecodeError) -> TranscriptError:
        found = self.line + self._buffer.count("\n", self._start, error.pos)
        where = "" if found == self.line else f", on line {found}"
        return self._damage(f"the record is not valid JSON ({error.msg.removesuffix(' at')}{where})")

    def _damage(self, reason: str) -> TranscriptError:
        return TranscriptError(self._path, reason, self.line)
