"""Zip, tar and PNG files, which must still open once a secret in them is masked.

Their headers are kept from the rules, or a value at the end of a member would run on into the next header.
The checksums over what changed are then computed again. Headers are found by their signatures, so that an
archive inside another is mended too.
"""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from .scanner import Scanner, exactly, shared
from .spans import View, regex

_HOLD = 1 << 23
"""The most output that waits for a checksum which stands before its data, as in a zip member's header."""
_MAX_OPEN = 16
"""Checksums that cover one byte. Only false headers make more, and each would cost a pass over the data."""

_ZIP_HEADER = struct.Struct("<6xHH8xIIHH")
_HAS_DESCRIPTOR = 8
_TAR_MAGIC_AT = 257


def is_container(head: bytes) -> bool:
    return (
        head.startswith((b"PK\3\4", b"\x89PNG\r\n\x1a\n"))
        or head.startswith(b"ustar", _TAR_MAGIC_AT)
        or (head.startswith(b"#!") and b"\nPK\3\4" in head)
    )


@dataclass
class _Crc:
    """The CRC-32 of the bytes up to `end`, stored at `field`. It has been computed as far as `at`."""

    at: int
    end: int | None
    """None until a zip member's descriptor is found, which also holds the field."""
    field: int
    stored: bytes
    """What the field held, if it stands before the data."""
    name: bytes | None = None
    """A zip member's, by which the archive's directory refers to it. None for a PNG chunk."""
    old: int = 0
    new: int = 0


class Container:
    """Follows one file through its windows. All offsets are in the whole content."""

    def __init__(self) -> None:
        self.released = 0
        self._old = bytearray()  # the input and the output that have not been released
        self._new = bytearray()
        self._read = 0  # signatures before this offset have been seen
        self._structure: list[tuple[int, int]] = []
        self._crcs: list[_Crc] = []
        self._open: list[_Crc] = []  # those that cover the last header read
        self._undescribed: dict[int, _Crc] = {}
        self._entries: list[tuple[int, bytes, bytes]] = []  # a directory entry's field, CRC and name
        self._tar_headers: list[int] = []
        self._mended: dict[tuple[bytes, bytes], bytes] = {}

    def read(self, window: bytes, offset: int, end: int) -> None:
        """Note the headers whose signatures lie before `end` in a window, which must hold all of them."""
        start, self._read = self._read - offset, offset + end
        self._structure = [part for part in self._structure if part[1] >= offset]
        signatures = list(_READERS)
        for hit, index in sorted(_scanner().scan(window)):
            if start <= (at := hit - len(signatures[index])) < end:
                _READERS[signatures[index]](self, window, offset, at)

    def without_structure(self, window: bytes, offset: int) -> View:
        """The window with a NUL in the place of each piece of structure."""
        cuts = [0]
        for start, end in sorted(self._structure):
            if offset + cuts[-1] <= start and end <= offset + len(window):
                cuts += start - offset, end - offset
        before = [window[start:end] for start, end in pairwise([*cuts, len(window)])]
        after = before.copy()
        after[1::2] = [b"\0"] * (len(cuts) // 2)
        return View(before, after)

    def mend(self, old: bytes | memoryview, new: bytes | memoryview, *, last: bool) -> tuple[bytes, bool]:
        """Take the next input and its masked form. Returns the output that is final, and if it differs."""
        self._old += old
        self._new += new
        end = self.released + len(self._new)
        # An inner checksum is data to the outer one, so each is mended in the order in which it ends.
        due: list[tuple[int, Callable[[], None]]] = []
        for crc in self._crcs:
            if crc.end is not None and max(crc.end, crc.field + 4) <= end:
                due.append((crc.end, partial(self._mend_crc, crc, crc.end)))
        due += [
            (entry[0], partial(self._mend_entry, *entry)) for entry in self._entries if entry[0] + 4 <= end
        ]
        due += [(at + 512, partial(self._mend_tar, at)) for at in self._tar_headers if at + 512 <= end]
        for _, mend in sorted(due, key=lambda each: each[0]):
            mend()
        self._crcs = [crc for crc in self._crcs if crc.end is None or max(crc.end, crc.field + 4) > end]
        self._entries = [entry for entry in self._entries if entry[0] + 4 > end]
        self._tar_headers = [at for at in self._tar_headers if at + 512 > end]
        waiting = [crc.field for crc in self._crcs if crc.field >= end - _HOLD]
        waiting += [entry[0] for entry in self._entries] + self._tar_headers
        return self._release(end if last else max(self.released, min([end, *waiting])))

    def _release(self, end: int) -> tuple[bytes, bool]:
        for crc in self._crcs:
            self._advance(crc, end if crc.end is None else min(end, crc.end))
        size, self.released = end - self.released, end
        output = bytes(memoryview(self._new)[:size])
        is_changed = not self._old.startswith(output)
        del self._old[:size], self._new[:size]
        return output, is_changed

    def _advance(self, crc: _Crc, end: int) -> None:
        if crc.at < end:
            part = slice(crc.at - self.released, end - self.released)
            old, new, was_alike = self._old[part], self._new[part], crc.old == crc.new
            crc.at, crc.old = end, zlib.crc32(old, crc.old)
            crc.new = crc.old if was_alike and old == new else zlib.crc32(new, crc.new)

    def _write(self, at: int, field: bytes) -> None:
        if at >= self.released:
            self._new[at - self.released : at - self.released + len(field)] = field

    def _mend_crc(self, crc: _Crc, end: int) -> None:
        self._advance(crc, end)
        old, new = (each.to_bytes(4, "big" if crc.name is None else "little") for each in (crc.old, crc.new))
        at = crc.field - self.released
        # A field that was wrong already may be no checksum at all, so it is left.
        if old == (crc.stored or self._old[at : at + 4]) != new:
            self._write(crc.field, new)
            if crc.name is not None:
                self._mended[old, crc.name] = new

    def _mend_entry(self, field: int, stored: bytes, name: bytes) -> None:
        self._write(field, self._mended.get((stored, name), stored))

    def _mend_tar(self, at: int) -> None:
        start = at - self.released
        old, new = self._old[start : start + 512], self._new[start : start + 512]
        if start >= 0 and old != new:
            self._write(at + 148, b"%06o\0 " % (sum(new) - sum(new[148:156]) + 8 * 0x20))

    def _note(self, base: int, *structure: tuple[int, int]) -> None:
        """An empty range of structure only keeps apart what lies on its two sides."""
        self._structure += [(base + start, base + end) for start, end in structure]

    def _follow(self, crc: _Crc) -> bool:
        """Whether there was room for one more."""
        self._open = [each for each in self._open if each.end is None or each.end > crc.at]
        if len(self._open) == _MAX_OPEN:
            return False
        self._open.append(crc)
        self._crcs.append(crc)
        return True

    def _read_zip_header(self, window: bytes, offset: int, at: int) -> None:
        name_at = at + _ZIP_HEADER.size
        if name_at > len(window):
            return
        flags, method, stored_size, size, name_size, extra_size = _ZIP_HEADER.unpack_from(window, at)
        extra_at, start = name_at + name_size, name_at + name_size + extra_size
        if window[at + 5] or method > 99 or not 0 < name_size < 4096 or extra_size > 4096:
            return
        self._note(offset, (at, name_at), (extra_at, extra_at), (start, start))
        name = window[name_at:extra_at]
        if size == 0xFFFFFFFF and (zip64 := window.find(b"\1\0\x10\0", extra_at, start)) >= 0:
            stored_size = size = int.from_bytes(window[zip64 + 4 : zip64 + 12], "little")
        if not method and flags & _HAS_DESCRIPTOR:
            if self._follow(crc := _Crc(offset + start, None, -_HOLD - 1, b"", name)):
                self._undescribed[offset + start] = crc
        elif not method and size and size == stored_size:
            stored = window[at + 14 : at + 18]
            self._follow(_Crc(offset + start, offset + start + size, offset + at + 14, stored, name))

    def _read_zip_descriptor(self, window: bytes, offset: int, at: int) -> None:
        size = int.from_bytes(window[at + 8 : at + 12], "little")
        for start in self._undescribed:
            if (offset + at - start) % (1 << 32) == size:
                crc = self._undescribed.pop(start)
                crc.end, crc.field = offset + at, offset + at + 4
                self._note(offset, (at, at + 16))
                return

    def _read_zip_entry(self, window: bytes, offset: int, at: int) -> None:
        name_at = at + 46
        name_size = int.from_bytes(window[at + 28 : at + 30], "little")
        extra_at = name_at + name_size
        if 0 < name_size < 4096 and extra_at <= len(window) and not window[at + 7]:
            self._note(offset, (at, name_at), (extra_at, extra_at))
            self._entries.append((offset + at + 16, window[at + 16 : at + 20], window[name_at:extra_at]))

    def _read_zip_end(self, _window: bytes, offset: int, at: int) -> None:
        self._note(offset, (at, at + 22))

    def _read_tar_header(self, window: bytes, offset: int, at: int) -> None:
        at -= _TAR_MAGIC_AT
        if at >= 0 and regex(rb"[0-7]{6}\0 |[0-7]{7}\0").match(window, at + 148):
            self._tar_headers.append(offset + at)
            self._note(offset + at, (0, 0), (100, 157), (257, 265))

    def _read_png_chunk(self, window: bytes, offset: int, at: int) -> None:
        end = at + 4 + int.from_bytes(window[max(0, at - 4) : at])
        has_keyword = window[at] == ord("e") or regex(rb"[ -~]{1,79}\0").match(window, at + 4)
        if (
            at >= 12
            and end - at < _HOLD
            and has_keyword
            and self._follow(_Crc(offset + at, offset + end, offset + end, b""))
        ):
            self._note(offset, (at - 4, at + 4), (end, end + 4))


_READERS = {
    b"PK\3\4": Container._read_zip_header,
    b"PK\5\6": Container._read_zip_end,
    b"PK\7\x08": Container._read_zip_descriptor,
    b"PK\1\2": Container._read_zip_entry,
    b"ustar": Container._read_tar_header,
    b"tEXt": Container._read_png_chunk,
    b"iTXt": Container._read_png_chunk,
    b"eXIf": Container._read_png_chunk,
}


@shared
def _scanner() -> Scanner:
    return Scanner(list(map(exactly, _READERS)), [False] * len(_READERS))
