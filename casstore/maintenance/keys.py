"""Compaction and key rotation."""

import os

from casstore_index.errors import ValidationError
from casstore_index.keys import KEY_BYTES, parse_key
from casstore_index.local import upkeep
from casstore_index.transaction import Transaction

from ..core import audit
from ..core.services import Services


def compact(services: Services) -> int:
    engine = services.index.engine
    before = engine.size()
    engine.compact()
    return max(before - engine.size(), 0)


def rotate_key(services: Services, new: bytes | str | None) -> None:
    index, now = services.index, services.clock()
    if new is None and not upkeep.holds_master_key(index):
        raise ValidationError("key", "must be given, since this store's folder does not keep its master key")
    new_key = os.urandom(KEY_BYTES) if new is None else parse_key(new)

    def prepare(txn: Transaction) -> None:
        audit.record(services, txn, now, "rotate-key")
        # Whoever had the old key and a copy of the keyring has every scope's key too. Marking each scope
        # makes the next sweep replace its key.
        for address in txn.directory.addresses():
            if entry := txn.directory.get(address):
                entry.marked = True
                txn.directory.put(address, entry)

    # Rows change first, in their own transaction. If they failed after the rotation, the error would wrongly
    # suggest that the old key still works.
    index.write(prepare, None)
    index.write(lambda txn: upkeep.rotate_master_key(index, txn, new_key), None, alone=True)
