"""Whatever is done to the keyring's slots, a scope gets its own key or none, and a damaged header is named.

An input is a list of steps, each an action and its arguments.
"""

from blake3 import blake3

from casstore import StateResetError, StoreCorrupt, WrongKey
from casstore_index.engine import SLOT_BYTES
from casstore_index.keyring import BLANK, FORMAT, KeyGone
from casstore_index.keys import KEY_ID_BYTES, SEAL_BYTES

from ._support import MASTER_KEY, ROOT, Choices, MemorySlots, refused

_ADD, _WIPE, _DAMAGE, _COPY, _ROTATE, _HEADER = range(6)
_SLOTS = range(2, 8)
_MAX_STEPS = 24
_USED_BYTES = KEY_ID_BYTES + len(MASTER_KEY) + SEAL_BYTES
_CHECKSUM_BYTES = 16

SEEDS: list[bytes] = [
    bytes([_ADD, 0, _ADD, 1, _WIPE, 0, _ROTATE, 0, 7, _ADD, 0]),
    bytes([_ADD, 2, _DAMAGE, 2, 0, 40, 1, _ROTATE, 0, 9, _ADD, 3, _DAMAGE, 3, 1, 100]),
    bytes([_ADD, 4, _ADD, 5, _COPY, 4, 5, _ROTATE, 0, 1, _ROTATE, 0, 2]),
    *(bytes([_HEADER, 0, 0, at, 1]) for at in (0, 11, 30, 100, 127)),
]


def check(data: bytes) -> None:
    choices, slots, master_key = Choices(data), MemorySlots(), MASTER_KEY
    keyring = slots.keyring()
    sealed: dict[bytes, bytes] = {}
    """By key id, something that only that key opens."""
    wrapped: dict[bytes, bytes] = {}
    """By what a slot holds, the id of the key that it wraps under the present master key."""

    for _ in range(min(len(data) // 2, _MAX_STEPS)):
        action, slot = choices.below(6), _SLOTS[choices.below(len(_SLOTS))]
        if action == _ADD:
            key_id = keyring.add(slots, slot)
            sealed[key_id] = keyring.sealer(slots, slot, key_id).seal(b"row", b"")
            wrapped[_used(slots, slot)] = key_id
        elif action == _WIPE:
            slots.write({slot: BLANK})
        elif action == _DAMAGE:
            slots.write({slot: choices.damaged(slots.read(slot) or BLANK)[:SLOT_BYTES]})
        elif action == _COPY:
            slots.write({slot: slots.read(_SLOTS[choices.below(len(_SLOTS))])})
        elif action == _ROTATE:
            held = {slot: wrapped[used] for slot in _SLOTS if (used := _used(slots, slot)) in wrapped}
            old_key, master_key = master_key, blake3(master_key + choices.read(1)).digest()
            keyring.rotate(slots, master_key)
            wrapped = {_used(slots, slot): key_id for slot, key_id in held.items()}
            with refused(WrongKey):
                slots.keyring(old_key)
        else:
            _check_header(slots.read(0), master_key, choices)

    fresh = slots.keyring(master_key)
    assert fresh.root == ROOT
    for key_id, row in sealed.items():
        for slot in _SLOTS:
            is_there = wrapped.get(_used(slots, slot)) == key_id
            assert keyring.holds(slots, slot, key_id) == is_there
            fresh.forget(key_id)
            if slot % 2:
                fresh.warm(slots, {slot: key_id})
            if is_there:
                assert fresh.sealer(slots, slot, key_id).unseal(row, b"") == b"row"
            else:
                with refused(KeyGone):
                    fresh.sealer(slots, slot, key_id)


def _used(slots: MemorySlots, slot: int) -> bytes:
    return slots.read(slot).ljust(SLOT_BYTES, b"\0")[:_USED_BYTES]


def _check_header(header: bytes, master_key: bytes, choices: Choices) -> None:
    slots, damaged = MemorySlots(), choices.damaged(header)
    slots.write({0: damaged})
    with refused(StoreCorrupt):
        slots.keyring(master_key)

    # With its checksum made right, it is what another release or another key might have written.
    body = damaged.ljust(SLOT_BYTES, b"\0")[: SLOT_BYTES - _CHECKSUM_BYTES]
    slots.write({0: body + blake3(body).digest(_CHECKSUM_BYTES)})
    if int.from_bytes(body[8:12]) != FORMAT:
        with refused(StateResetError):
            slots.keyring(master_key)
    elif body[12:72] != header[12:72]:
        with refused(WrongKey):
            slots.keyring(master_key)
    else:
        assert slots.keyring(master_key).root == ROOT
