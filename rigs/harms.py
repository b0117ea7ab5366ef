"""The ways in which the damage rig harms a store's folder."""

import os
import random
import shutil
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from casstore_index.local.engine import KEYRING
from casstore_index.local.environment import DATA, open_lmdb
from casstore_index.local.folder import MASTER_KEY
from casstore_index.local.pages import page_bytes

from .pages import Row, rows_in

_META_BYTES = 152
_PAGE_HEADER_BYTES = 16

Harm = Callable[[Path, random.Random], None]


def _flip(path: Path, rng: random.Random, places: Callable[[bytes], range]) -> None:
    data = bytearray(path.read_bytes())
    data[rng.choice(places(bytes(data)))] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
    path.write_bytes(data)


def _within(part: slice) -> range:
    return range(part.start, part.stop)


def _byte_anywhere(folder: Path, rng: random.Random) -> None:
    _flip(folder / DATA, rng, lambda data: range(len(data)))


def _byte_of_a_value(folder: Path, rng: random.Random) -> None:
    _flip(folder / DATA, rng, lambda data: _within(rng.choice(live_rows(folder)).value))


def _byte_of_a_key(folder: Path, rng: random.Random) -> None:
    _flip(folder / DATA, rng, lambda data: _within(rng.choice(live_rows(folder)).key))


def _byte_of_a_page_header(folder: Path, rng: random.Random) -> None:
    """The header of a leaf that is in use, or one of its first pointers to rows."""

    def places(data: bytes) -> range:
        page = rng.choice(live_rows(folder)).key.start // page_bytes(data) * page_bytes(data)
        return range(page, page + 2 * _PAGE_HEADER_BYTES)

    _flip(folder / DATA, rng, places)


def _byte_of_a_meta_page(folder: Path, rng: random.Random) -> None:
    _flip(
        folder / DATA,
        rng,
        lambda data: range(page := rng.randrange(2) * page_bytes(data), page + _META_BYTES),
    )


def _swapped_rows(folder: Path, rng: random.Random) -> None:
    data, rows = bytearray((folder / DATA).read_bytes()), live_rows(folder)
    rows = sorted(rng.sample(rows, len(rows)), key=lambda row: len(_within(row.value)))
    one, other = rng.choice(
        [(a.value, b.value) for a, b in pairwise(rows) if len(data[a.value]) == len(data[b.value])]
    )
    data[one], data[other] = data[other], data[one]
    (folder / DATA).write_bytes(data)


def _truncated_data_file(folder: Path, rng: random.Random) -> None:
    os.truncate(folder / DATA, rng.randrange(needed_bytes(folder)))


def _byte_of_the_keyring(folder: Path, rng: random.Random) -> None:
    _flip(folder / KEYRING, rng, lambda data: range(len(data)))


def _stale_keyring(folder: Path, rng: random.Random) -> None:
    shutil.copy(folder.parent / "old keyring", folder / KEYRING)


def _missing_file(folder: Path, rng: random.Random) -> None:
    (folder / rng.choice([DATA, KEYRING, MASTER_KEY])).unlink()


def live_rows(folder: Path) -> list[Row]:
    """Damage to a free page tests nothing. A free page whose rows all match the store's passes for live."""
    data = (folder / DATA).read_bytes()
    with open_lmdb(folder / DATA, temporary=True) as env, env.begin() as txn:
        live = dict(txn.cursor())
    pages = defaultdict(list)
    for row in rows_in(data):
        pages[row.key.start // page_bytes(data)].append(row)
    current = [
        rows for rows in pages.values() if all(live.get(data[row.key]) == data[row.value] for row in rows)
    ]
    return [row for rows in current for row in rows]


def needed_bytes(folder: Path) -> int:
    """A shorter data file has lost a row. Any copy of a row may be the live one, so its first copy counts."""
    data, ends = (folder / DATA).read_bytes(), defaultdict(list)
    for row in live_rows(folder):
        ends[data[row.key]].append(row.value.stop)
    return max(map(min, ends.values()))


HARMS: dict[Harm, float] = {
    _byte_anywhere: 4,
    _byte_of_a_value: 4,
    _byte_of_a_key: 4,
    _byte_of_a_page_header: 3,
    _byte_of_a_meta_page: 2,
    _swapped_rows: 2,
    _truncated_data_file: 1,
    _byte_of_the_keyring: 1,
    _stale_keyring: 0.5,
    _missing_file: 0.5,
}
"""How often each is done."""
IN_META_PAGES = _byte_anywhere, _byte_of_a_meta_page
IN_LMDB_PAGES = *IN_META_PAGES, _byte_of_a_key, _byte_of_a_page_header
"""These may hit LMDB's own structures, which have no checksums."""
ALWAYS_REFUSED = _truncated_data_file, _missing_file
ONE_SESSION_AT_MOST = _byte_of_a_value, _byte_of_the_keyring
