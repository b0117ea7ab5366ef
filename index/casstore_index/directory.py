"""The directory: which scopes exist, which slot holds each one's key, and what erasures have still to do.

Its rows are sealed under a key derived from the root. They outlive erasure in free pages, so they hold
keyed hashes, counters and times from a secret epoch, and never a name.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NewType, TypeVar

import msgspec

from .buffer import Buffer, KeyRange, after
from .errors import StoreCorrupt
from .keys import Sealer

R = TypeVar("R")

Address = NewType("Address", bytes)
"""A scope's kind, one byte, and the keyed hash of its name. It is also the name of the scope's lock."""

TAG_BYTES = 8

_COUNTER = b"a"
_BEHIND = b"b"
_ENTRY = b"d"
_FREE = b"f"
_STAMP = b"k"
_MEMBER = b"m"
_TAGGED = b"n"
_WIPE = b"o"
_FILED = b"t"
_CHORE = b"u"


class Kind:
    """The kinds of scope. Each is the first byte of a scope's address, and so part of the format."""

    ARCHIVE = b"a"
    """What must outlive an erased session."""
    CATALOG = b"c"
    HIDDEN = b"d"
    """A session that is being built, and that nobody can open yet."""
    GOVERNANCE = b"g"
    """Legal holds and retention rules."""
    HOST_STATE = b"h"
    AUDIT = b"l"
    SESSION = b"s"
    WORKSPACE = b"w"

    READ_UNLOCKED = GOVERNANCE, WORKSPACE
    """Writers of other scopes read these without a lock, so changing one takes the whole store's lock."""


class Entry(msgspec.Struct, array_like=True, omit_defaults=True):
    slot: int
    key_id: bytes
    group: bytes = b""
    """The hash of the subject that the scope is about, if any."""
    marked: bool = False
    """Whether the key still opens rows or chunks that were deleted."""
    side: int = 0
    """Which of the scope's two ranges of rows is sealed under `key_id`."""
    old_key_id: bytes = b""
    """Set while some rows are still on the other side, under the key in the idle slot."""
    embargo: bytes = b""
    """The beacon of an erasure that is being planned. While it is lit, nobody else writes to the scope."""
    bucket: bytes = b""
    """What the scope is filed under, if anything. All buckets are of one length."""
    tag: bytes = b""
    """A keyed hash that also finds the scope, and that others may share. It has `TAG_BYTES` bytes."""
    bundles: int = 0
    """How many bundles of rows were ever made. A scope without any pays nothing for them."""

    @property
    def number(self) -> int:
        return self.slot // 2

    @property
    def idle_slot(self) -> int:
        return self.slot ^ 1


class Wipe(msgspec.Struct, array_like=True):
    """An old key that is still in the keyring."""

    slot: int
    successor_id: bytes | None
    """The id of the key in the pair's other slot, or None if the scope is gone."""
    is_due: bool = False
    """Whether a second commit has followed, so that neither of LMDB's meta pages needs the old key."""

    @property
    def number(self) -> int:
        return self.slot // 2

    @property
    def slots(self) -> tuple[int, ...]:
        return (self.slot,) if self.successor_id else (self.slot, self.slot ^ 1)


class Chore(msgspec.Struct, array_like=True):
    """What an erasure left to be done to one scope, because it was too much for one transaction."""

    number: int
    debris: list[KeyRange]
    """Rows and heap segments that nothing reads any more."""
    moving: bytes = b""
    """The scope's address, if its rows have yet to move to their new key."""
    is_dropped: bool = False
    """Whether the scope is gone, so that its number is free once this is done."""
    beacon_id: bytes = b""
    """The beacon of whoever last worked on the chore. While it is lit, opening the store skips the chore."""


_encode = msgspec.msgpack.Encoder().encode
_ENTRIES = msgspec.msgpack.Decoder(Entry)
_WIPES = msgspec.msgpack.Decoder(Wipe)
_CHORES = msgspec.msgpack.Decoder(Chore)
_LABELS = msgspec.msgpack.Decoder(bytes)
_NUMBERS = msgspec.msgpack.Decoder(int)


def first_rows(sealer: Sealer) -> dict[bytes, bytes]:
    """The rows of an empty store."""
    return {_COUNTER: sealer.seal(_encode(1), _COUNTER)}


class Directory:
    __slots__ = ("_buffer", "_sealer")

    def __init__(self, buffer: Buffer, sealer: Sealer) -> None:
        self._buffer = buffer
        self._sealer = sealer

    def get(self, address: Address) -> Entry | None:
        return self._get(_ENTRY + address, _ENTRIES)

    def get_intact(self, addresses: Sequence[Address]) -> dict[Address, Entry]:
        """In one batch, the entries that exist and are not damaged."""
        keys, entries = [_ENTRY + address for address in addresses], {}
        for address, key, sealed in zip(addresses, keys, self._buffer.get_many(keys), strict=True):
            if sealed is not None:
                with suppress(StoreCorrupt):
                    entries[address] = _ENTRIES.decode(self._sealer.unseal(sealed, key))
        return entries

    def put(self, address: Address, entry: Entry) -> None:
        self._put(_ENTRY + address, entry)

    def add(self, address: Address, entry: Entry) -> None:
        self.put(address, entry)
        if entry.group:
            self._put(_MEMBER + entry.group + address, 0)

    def remove(self, address: Address, entry: Entry) -> None:
        self._buffer.changes[_ENTRY + address] = None
        if entry.group:
            self._buffer.changes[_MEMBER + entry.group + address] = None
        self._unfile(address, entry)
        if entry.tag:
            self._buffer.changes[_TAGGED + entry.tag + address] = None
            entry.tag = b""

    def tag(self, address: Address, entry: Entry, tag: bytes) -> None:
        """Let `tagged` find the scope, until it is removed or renamed."""
        entry.tag = tag
        self.put(address, entry)
        self._put(_TAGGED + tag + address, 0)

    def tagged(self, start: bytes) -> list[Address]:
        """The scopes whose tags start so."""
        rows = self._buffer.scan(_TAGGED + start, after(_TAGGED + start))
        return [Address(key[len(_TAGGED) + TAG_BYTES :]) for key, _ in rows]

    def is_tagged(self, address: Address, tag: bytes) -> bool:
        return self._buffer.get(_TAGGED + tag + address) is not None

    def file(self, address: Address, entry: Entry, bucket: bytes, labels: bytes) -> None:
        """File the scope under this bucket alone, until it is removed or renamed."""
        self._unfile(address, entry)
        entry.bucket = bucket
        self.put(address, entry)
        self._put(_FILED + bucket + address, labels)

    def is_filed(self, address: Address, entry: Entry) -> bool:
        return bool(entry.bucket) and self._get(_FILED + entry.bucket + address, _LABELS) is not None

    def filed(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, Address, bytes | None]]:
        """Each scope with `start <= bucket < stop`, last first, and its labels unless they are damaged."""
        split = len(_FILED + start)
        for key, sealed in self._buffer.scan(_FILED + start, _FILED + stop, reverse=True):
            try:
                labels = _LABELS.decode(self._sealer.unseal(sealed, key))
            except StoreCorrupt:
                labels = None
            yield key[len(_FILED) : split], Address(key[split:]), labels

    def is_behind(self) -> bool:
        """Whether some scopes of an earlier format may lack the rows that this one adds."""
        return self._buffer.get(_BEHIND) is not None

    def set_behind(self, is_behind: bool) -> None:
        if is_behind:
            self._put(_BEHIND, 0)
        else:
            self._buffer.changes[_BEHIND] = None

    def stamp(self) -> bytes:
        """Changes with each `restamp`, and is empty before the first. It is cheap enough for every write."""
        return self._buffer.get(_STAMP) or b""

    def restamp(self) -> None:
        """Do this under the whole store's lock, since writers read the stamp without one."""
        self._put(_STAMP, os.urandom(8))

    def addresses(
        self, kind: bytes = b"", group: bytes | None = None, limit: int | None = None
    ) -> list[Address]:
        """The scopes of one kind, or of all; with `group`, only those about that subject."""
        prefix = _ENTRY if group is None else _MEMBER + group
        rows = islice(self._buffer.scan(prefix + kind, after(prefix + kind)), limit)
        return [Address(key[len(prefix) :]) for key, _ in rows]

    def next_number(self) -> int:
        number = self._get(_COUNTER, _NUMBERS)
        if number is None:
            raise StoreCorrupt("the data file has lost its directory")
        return number

    def is_foreign(self) -> bool:
        """Whether no row opens. Keys that are out of order say nothing about that."""
        with suppress(StoreCorrupt):
            return not self.get_intact(self.addresses())
        return False

    def take_number(self) -> int:
        """A scope number whose two slots are unused."""
        self._buffer.update.lock(_COUNTER)
        for key, number in self._scan(_FREE, _NUMBERS):
            self._buffer.changes[key] = None
            return number
        number = self.next_number()
        self._put(_COUNTER, number + 1)
        return number

    def free_number(self, number: int) -> None:
        self._put(_FREE + number.to_bytes(4), number)

    def wipes(self) -> list[Wipe]:
        return [wipe for _, wipe in self._scan(_WIPE, _WIPES)]

    def is_owed_a_wipe(self, number: int) -> bool:
        return self._get(_WIPE + number.to_bytes(4), _WIPES) is not None

    def owe(self, wipe: Wipe) -> None:
        self._put(_WIPE + wipe.number.to_bytes(4), wipe)

    def paid(self, number: int) -> None:
        self._buffer.changes[_WIPE + number.to_bytes(4)] = None

    def chores(self) -> list[Chore]:
        return [chore for _, chore in self._scan(_CHORE, _CHORES)]

    def unfinished(self) -> set[int]:
        """The numbers of the scopes that an erasure has not done with. Their old keys may still exist."""
        return {wipe.number for wipe in self.wipes()} | {chore.number for chore in self.chores()}

    def chore(self, number: int) -> Chore | None:
        return self._get(_CHORE + number.to_bytes(4), _CHORES)

    def put_chore(self, chore: Chore) -> None:
        self._put(_CHORE + chore.number.to_bytes(4), chore)

    def end_chore(self, number: int) -> None:
        self._buffer.changes[_CHORE + number.to_bytes(4)] = None

    def _unfile(self, address: Address, entry: Entry) -> None:
        if entry.bucket:
            self._buffer.changes[_FILED + entry.bucket + address] = None
            entry.bucket = b""

    def _get(self, key: bytes, decoder: msgspec.msgpack.Decoder[R]) -> R | None:
        plain = self._buffer.open(key, self._sealer)
        return None if plain is None else decoder.decode(plain)

    def _put(self, key: bytes, row: object) -> None:
        self._buffer.changes[key] = self._sealer.seal(_encode(row), key)

    def _scan(self, prefix: bytes, decoder: msgspec.msgpack.Decoder[R]) -> Iterator[tuple[bytes, R]]:
        for key, sealed in self._buffer.scan(prefix, after(prefix)):
            yield key, decoder.decode(self._sealer.unseal(sealed, key))
