"""Scope keys, wrapped under the master key in slots that are overwritten in place.

Slot 0 is the header: magic, format, the wrapped root, and a checksum. Scope `n` owns slots `2n` and
`2n + 1`, of which one is active and the other idle. A slot holds a key id and the wrapped key.
"""

import os
import struct
from collections.abc import Callable, Iterable

from blake3 import blake3

from .engine import SLOT_BYTES, Slots
from .errors import StateResetError, StoreCorrupt, StoreFull, WrongKey
from .keys import KEY_BYTES, KEY_ID_BYTES, SEAL_BYTES, Sealer

FORMAT = 2
BLANK = bytes(SLOT_BYTES)

_MAGIC = b"casstore"
_WRAPPED_BYTES = KEY_BYTES + SEAL_BYTES
# Every format keeps the magic, format number and checksum here, so any release can tell the format.
_HEADER = struct.Struct(f">8sI{_WRAPPED_BYTES}s40x")
_SLOT = struct.Struct(f"{KEY_ID_BYTES}s{_WRAPPED_BYTES}s52x")
_CHECKSUM_BYTES = SLOT_BYTES - _HEADER.size
_CACHED_KEYS = 16_384


class KeyGone(Exception):
    """A slot does not hold the key that a snapshot names. A newer snapshot may name another."""

    def __init__(self, key_id: bytes) -> None:
        self.key_id = key_id


def make_header(master: Sealer, root: bytes, format: int | None = None) -> bytes:
    body = _HEADER.pack(_MAGIC, format or FORMAT, master.seal(root, _MAGIC))
    return body + blake3(body).digest(_CHECKSUM_BYTES)


class Keyring:
    """Unwraps and caches scope keys.

    `master_keys` lists the master keys to try. It is called again whenever another process rotates the key.
    """

    def __init__(self, location: str, header: bytes, master_keys: Callable[[], Iterable[bytes]]) -> None:
        self._location = location
        self._master_keys = master_keys
        self._cache: dict[bytes, Sealer] = {}
        self._last_master, self.root = self._unlock(header)
        self._masters = {header: self._last_master}
        self.opened_format = _format_of(header)

    def sealer(self, slots: Slots, slot: int, key_id: bytes) -> Sealer:
        sealer = self._cache.get(key_id)
        if sealer is None:
            sealer = self._remember(key_id, self._unwrap(slots, slot, key_id))
        return sealer

    def warm(self, slots: Slots, key_ids: dict[int, bytes]) -> None:
        """Cache these slots' keys with one read. Any that does not open is left for `sealer` to report."""
        if wanted := [slot for slot, key_id in key_ids.items() if key_id not in self._cache]:
            for slot, value in zip(wanted, slots.read_many(wanted), strict=True):
                found_id, key = _open_slot(self._last_master, value)
                if key is not None and found_id == key_ids[slot]:
                    self._remember(found_id, key)

    def holds(self, slots: Slots, slot: int, key_id: bytes) -> bool:
        """Whether the slot itself has this key, whatever is cached."""
        try:
            self._unwrap(slots, slot, key_id)
        except KeyGone:
            return False
        return True

    def add(self, slots: Slots, slot: int) -> bytes:
        """Put a new key in a slot, and give its id."""
        key_id, key = os.urandom(KEY_ID_BYTES), os.urandom(KEY_BYTES)
        slots.write({slot: _wrap(self._master(slots), key_id, key)})
        self._remember(key_id, key)
        return key_id

    def is_master(self, key: bytes) -> bool:
        return Sealer(key).hash(_MAGIC) == self._last_master.hash(_MAGIC)

    def forget(self, key_id: bytes) -> None:
        self._cache.pop(key_id, None)

    def rotate(self, slots: Slots, new_key: bytes) -> None:
        """Wrap the root and every scope key under a new master key."""
        old, new = self._master(slots), Sealer(new_key)
        values = [make_header(new, self.root)]
        for value in slots.read_all()[1:]:
            key_id, key = _open_slot(old, value)
            values.append(BLANK if key is None else _wrap(new, key_id, key))
        # Remembered first, because a replacement that raises may still have been made.
        self._masters[values[0]] = new
        slots.replace_all(values)

    def format(self, slots: Slots) -> int:
        return _format_of(slots.read(0))

    def is_outdated(self, slots: Slots) -> bool:
        return self.opened_format < FORMAT and self.format(slots) < FORMAT

    def set_format(self, slots: Slots, format: int) -> None:
        header = make_header(self._master(slots), self.root, format)
        try:
            slots.replace_all([header, *slots.read_all()[1:]])
        except StoreFull:  # This needs no room, but relies on the disk to write a sector whole.
            slots.write({0: header})

    def _unwrap(self, slots: Slots, slot: int, key_id: bytes) -> bytes:
        value = slots.read(slot)
        found_id, key = _open_slot(self._last_master, value)
        if found_id == key_id and key is None:
            _, key = _open_slot(self._master(slots), value)
        if found_id != key_id or key is None:
            raise KeyGone(key_id)
        return key

    def _master(self, slots: Slots) -> Sealer:
        """The current master key. Wrapping under a rotated one would lose the scope."""
        header = slots.read(0)
        if header not in self._masters:
            master, root = self._unlock(header)
            if root != self.root:
                raise StoreCorrupt("the keyring is another store's")
            self._masters[header] = master
        master = self._last_master = self._masters[header]
        return master

    def _unlock(self, header: bytes) -> tuple[Sealer, bytes]:
        body, checksum = header[: _HEADER.size], header[_HEADER.size :]
        if blake3(body).digest(_CHECKSUM_BYTES) != checksum:
            raise StoreCorrupt("the keyring's header fails its checksum")
        _, found_format, wrapped = _HEADER.unpack(body)
        if not 1 <= found_format <= FORMAT:
            raise StateResetError(self._location, found_format, FORMAT)
        for master in map(Sealer, self._master_keys()):
            try:
                return master, master.unseal(wrapped, _MAGIC)
            except StoreCorrupt:
                continue
        raise WrongKey(f"this is not the master key of {self._location}")

    def _remember(self, key_id: bytes, key: bytes) -> Sealer:
        if len(self._cache) >= _CACHED_KEYS:
            self._cache.clear()
        sealer = self._cache[key_id] = Sealer(key)
        return sealer


def _format_of(header: bytes) -> int:
    return int(_HEADER.unpack_from(header)[1])


def _wrap(master: Sealer, key_id: bytes, key: bytes) -> bytes:
    return _SLOT.pack(key_id, master.seal(key, key_id))


def _open_slot(master: Sealer, value: bytes) -> tuple[bytes, bytes | None]:
    key_id, wrapped = _SLOT.unpack(value.ljust(SLOT_BYTES, b"\0"))
    try:
        return key_id, master.unseal(wrapped, key_id)
    except StoreCorrupt:
        return key_id, None
