"""Checks of LMDB's own pages, which have no checksums. They read the file, so damage cannot crash them."""

import os
import struct
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from ..errors import StoreCorrupt

_LAYOUT = struct.Struct("=20xI8xQI92xQQ")
_VERSION = 1


class _Meta(NamedTuple):
    """Part of a meta page, as a 64-bit machine writes it."""

    version: int
    map_bytes: int
    page_bytes: int
    last_page: int
    commit: int


def page_bytes(data: bytes) -> int:
    return _Meta(*_LAYOUT.unpack_from(data)).page_bytes


def check_meta_pages(path: Path) -> None:
    """Check both meta pages. LMDB trusts the one with the later commit, so damage could quietly undo one."""
    before = None
    with path.open("rb", buffering=0) as file:
        while (metas := _read_metas(file)) != before:  # A writer may have passed between the two pages.
            before = metas
            if _are_sound(*metas, os.fstat(file.fileno()).st_size):
                return
    raise StoreCorrupt(f"the meta pages of {path} cannot be right")


def structure_faults(path: Path) -> list[str]:
    """Walk every page that is in use. A commit meanwhile can cause a false alarm."""
    from lmdb.verify import VerifyError, verify

    try:
        faults: list[str] = verify(str(path))  # type: ignore[no-untyped-call]
    except VerifyError as error:
        return [str(error)]
    return faults


def is_safe_to_read(faults: list[str]) -> bool:
    """Wrong keys and counts only mislead LMDB. Other faults can send it past the end of the file."""
    return all("out of order" in fault or "record says" in fault for fault in faults)


def _are_sound(even: _Meta, odd: _Meta, file_bytes: int) -> bool:
    is_new = even.commit == odd.commit == 0
    take_turns = even.commit % 2 == 0 and abs(even.commit - odd.commit) == 1
    newer = even if even.commit > odd.commit else odd
    fits = newer.last_page * newer.page_bytes < max(newer.map_bytes, file_bytes)
    agree = even.page_bytes == odd.page_bytes and even.version == odd.version == _VERSION
    return (is_new or take_turns) and fits and agree


def _read_metas(file: FileIO) -> tuple[_Meta, _Meta]:
    def read(offset: int) -> _Meta:
        data = os.pread(file.fileno(), _LAYOUT.size, offset)
        if len(data) < _LAYOUT.size:
            raise StoreCorrupt(f"{file.name} is cut short")
        return _Meta(*_LAYOUT.unpack(data))

    first = read(0)
    return first, read(first.page_bytes)
