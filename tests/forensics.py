"""What someone with a store's files and its master key can still read.

    before = seize(location)                     # every row on every page, free ones included
    session.erase()
    assert MARKER not in recover(location, before)

It tries every key in the keyring on every row, and then every chunk key that a row or a node reveals.
"""

import itertools
import re
import struct
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from casstore.core.locations import open_index
from casstore.core.tables import PAYLOADS
from casstore_index.engine import SLOT_BYTES, all_rows
from casstore_index.errors import StoreCorrupt
from casstore_index.heap import SEGMENT_BYTES
from casstore_index.keyring import _open_slot
from casstore_index.keys import Sealer, derive
from tests.support import KEY

# An LMDB leaf node: the value's size, whether it overflows, the key's size, and the start of a scope's key.
_NODE = re.compile(rb"(?=...\0[\0\1]\0[\x06-\x20]\0[rh]\0)", re.DOTALL)
_PAGE_HEADER = 16


def seize(location, key=KEY):
    """The sealed rows and heap segments, as (key, value). A folder is read as bytes, and is not opened."""
    if "://" not in str(location):
        return carve((Path(location) / "data.mdb").read_bytes())
    return _frozen(location, lambda snapshot, _: {row for batch in all_rows(snapshot) for row in batch}, key)


def carve(image):
    """Every node in a data file, whether or not any tree, or even its own page, still points at it."""
    (page_bytes,) = struct.unpack_from("=I", image, 40)
    rows = set()
    for match in _NODE.finditer(image):
        size, overflows, key_size = struct.unpack_from("=IHH", image, match.start())
        start = match.start() + 8 + key_size
        key = image[start - key_size : start]
        if overflows:
            start = int.from_bytes(image[start : start + 8], "little") * page_bytes + _PAGE_HEADER
        rows.add((key, image[start : start + size]))
    return rows


def scope_keys(location, key=KEY):
    """Whatever the master key unwraps: both slots of every pair, and of a temporary keyring too."""
    if "://" in str(location):
        slots = _frozen(location, lambda _, slots: slots, key)
    else:
        data = b"".join(path.read_bytes() for path in Path(location).glob("keyring*"))
        slots = [data[start : start + SLOT_BYTES] for start in range(0, len(data), SLOT_BYTES)]
    master = Sealer(key)
    return {found for slot in slots if (found := _open_slot(master, slot)[1])}


def recover(location, *earlier, key=KEY, vault_key=None):
    """All the plaintext that today's keyring yields, from today's rows and from those seized `earlier`."""
    return decrypt(seize(location, key).union(*earlier), scope_keys(location, key), vault_key)


def decrypt(rows, keys, vault_key=None):
    segments = defaultdict(set)
    for place, value in rows:
        if place[:1] == b"h":
            segments[place[1:5], int.from_bytes(place[5:])].add(value)
    sealers, plain, tried = list(map(Sealer, keys)), [], set()

    vaults = [Sealer(derive(vault_key, "vault"))] if vault_key else []

    def follow(scope, value):
        match value:
            case [int(), int(), bytes(data)]:  # An inline blob, or a secret in the vault.
                with suppress(zstandard.ZstdError):
                    plain.append(zstandard.decompress(data))
                with suppress(StoreCorrupt):
                    plain.extend(vault.unseal(data, b"vault") for vault in vaults)
            case [1, int(), int(), int(offset), int(length), bytes(key), bool(is_node)]:
                if key not in tried:
                    tried.add(key)
                    for data in _open_chunk(segments, scope, offset, length, key):
                        if is_node:
                            follow(scope, msgspec.msgpack.decode(data))
                        else:
                            plain.append(zstandard.decompress(data))
            case list():
                for item in value:
                    follow(scope, item)

    bundles = defaultdict(lambda: defaultdict(set))
    for place, value in rows:
        for sealer in sealers if place[:1] == b"r" else ():
            with suppress(StoreCorrupt):
                plain.append(row := sealer.unseal(value, place))
                follow(place[1:5], msgspec.msgpack.decode(row))
                if (location := place[5:].removeprefix(b"\x80")).startswith(PAYLOADS.parts.prefix):
                    number, part = PAYLOADS.parts.key_of(location, row)
                    bundles[place[1:5], number][part].add(PAYLOADS.parts.unpack(row))
    for (scope, _), parts in bundles.items():
        for pieces in itertools.product(*(parts[part] for part in sorted(parts))):
            with suppress(zstandard.ZstdError):  # Parts of different versions make no frame.
                plain.append(bundle := zstandard.decompress(b"".join(pieces)))
                follow(scope, list(msgspec.msgpack.decode(bundle).values()))
    return Plaintext(plain)


class Plaintext:
    """Rows and chunks, in no order. Repeat a marker, since a chunk may end in the middle of one."""

    def __init__(self, pieces):
        self.pieces = pieces

    def __contains__(self, text):
        text = text.encode() if isinstance(text, str) else text
        return any(text in piece for piece in self.pieces)

    def __repr__(self):
        return f"<{len(self.pieces)} pieces of plaintext>"


def _open_chunk(segments, scope, offset, length, key):
    """Try each version that was seen of each segment that the chunk lies in."""
    versions = []
    for number in range(offset // SEGMENT_BYTES, (offset + length - 1) // SEGMENT_BYTES + 1):
        start, stop = offset - number * SEGMENT_BYTES, offset + length - number * SEGMENT_BYTES
        whole = (segment for segment in segments[scope, number] if len(segment) >= min(stop, SEGMENT_BYTES))
        versions.append({segment[max(start, 0) : stop] for segment in whole})
    for pieces in itertools.product(*versions):
        with suppress(InvalidTag):
            return [AESGCM(key).decrypt(bytes(12), b"".join(pieces), None)]
    return []


def _frozen(url, work, key=KEY):
    with closing(open_index(url, key, False, None)) as index:
        return index.engine.freeze(work)
