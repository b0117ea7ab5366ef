"""A transaction over scopes: open, create, rename, re-key and drop them."""

from collections.abc import Sequence

from .buffer import Buffer, after
from .directory import Address, Directory, Entry, Wipe
from .engine import PAST_ALL_KEYS, Snapshot
from .errors import StoreCorrupt
from .keyring import BLANK, KeyGone, Keyring
from .keys import Sealer
from .scope import HEAP, ROWS, Scope, heap_prefix, row_prefix

# No scope has this number, so every read of it finds nothing.
_VACANT = Entry(slot=0, key_id=b"")


class Transaction:
    __slots__ = ("_keyring", "_scopes", "_sealer", "buffer", "directory")

    def __init__(self, snapshot: Snapshot, keyring: Keyring, sealer: Sealer, is_write: bool) -> None:
        self.buffer = Buffer(snapshot, is_write)
        self.directory = Directory(self.buffer, sealer)
        self._keyring = keyring
        self._sealer = sealer
        self._scopes: dict[Address, Scope] = {}

    def open(self, address: Address) -> Scope | None:
        scope = self._scopes.get(address)
        if scope is None and (entry := self._entry(address)):
            scope = self._bind(address, entry)
        return scope

    def view(self, address: Address) -> Scope:
        """The scope, or an empty stand-in, only to be read.

        It takes no lock. A write may rely on what it sees only if that changes under the whole store's lock.
        """
        if address in self._scopes:
            return self._scopes[address]
        return self._make_scope(address, self.directory.get(address) or _VACANT)

    def view_intact(self, addresses: Sequence[Address]) -> list[Scope]:
        """As `view`, for many scopes in two reads. It leaves out those that are missing or damaged."""
        entries = self.directory.get_intact(addresses)
        self._keyring.warm(self.buffer.slots, {entry.slot: entry.key_id for entry in entries.values()})
        return [
            self._scopes.get(address) or self._make_scope(address, entry)
            for address, entry in entries.items()
        ]

    def ensure(self, address: Address, group: bytes = b"") -> Scope:
        """The scope, created with a new key if need be."""
        scope = self.open(address)
        if scope is None:
            slot = 2 * self.directory.take_number()
            entry = Entry(slot, self._keyring.add(self.buffer.slots, slot), group)
            self.directory.add(address, entry)
            scope = self._bind(address, entry)
        return scope

    def rename(self, scope: Scope, address: Address) -> None:
        """Move a scope, with all that it holds, to an address that is free."""
        if self._entry(address):
            raise AssertionError("the address is taken")
        self.directory.remove(scope.address, scope.entry)
        self.directory.add(address, scope.entry)
        self._scopes[address] = self._scopes.pop(scope.address)
        scope.address = address

    def require_key(self, scope: Scope) -> None:
        """Check that the keyring itself has the scope's key, which this process may only have cached."""
        if not self._keyring.holds(self.buffer.slots, scope.entry.slot, scope.key_id):
            raise KeyGone(scope.key_id)

    def faults(self) -> list[str]:
        """What is wrong outside any scope: damaged directory rows, and keys that belong to nothing."""
        try:
            return self._faults()
        except StoreCorrupt as error:
            return [error.reason]

    def _faults(self) -> list[str]:
        faults, numbers, key = [], set(), b"\0"
        while found := self.buffer.snapshot.scan(key, PAST_ALL_KEYS, 1):
            ((key, sealed),) = found
            if key[:1] in (ROWS, HEAP):
                numbers.add(int.from_bytes(key[1:5]))
                key = after(key[:5])
                continue
            try:
                self._sealer.unseal(sealed, key)
            except StoreCorrupt as error:
                faults.append(error.reason)
            key += b"\0"
        if not faults:
            entries = map(self.directory.get, self.directory.addresses())
            if numbers - {entry.number for entry in entries if entry}:
                faults.append("some rows belong to no scope")
        return faults

    def rekey(self, scope: Scope) -> None:
        """Re-seal the scope's rows under a new key, and condemn the old one. Only within `Index.erase`."""
        entry, slots = scope.entry, self.buffer.slots
        key_id = self._keyring.add(slots, entry.idle_slot)
        scope.reseal(self._keyring.sealer(slots, entry.idle_slot, key_id))
        self._keyring.forget(entry.key_id)
        self._condemn(Wipe(entry.slot, key_id))
        entry.slot, entry.key_id, entry.marked = entry.idle_slot, key_id, False
        self.directory.put(scope.address, entry)

    def drop(self, address: Address) -> None:
        """Delete a scope without reading it, and condemn its key. Only within `Index.erase`."""
        entry = self._entry(address)
        if entry is None:
            return
        self.buffer.slots.write({entry.idle_slot: BLANK})
        for prefix in row_prefix(entry.number), heap_prefix(entry.number):
            self.buffer.clear(prefix, after(prefix))
        self._keyring.forget(entry.key_id)
        self._scopes.pop(address, None)
        self.directory.remove(address, entry)
        self._condemn(Wipe(entry.slot, None))

    def pay_wipes(self) -> None:
        """Take each owed wipe one step on. Two commits of this, one after the other, pay them all."""
        slots = self.buffer.slots
        for wipe in self.directory.wipes():
            if not wipe.is_due:
                self.directory.owe(Wipe(wipe.slot, wipe.successor_id, is_due=True))
            elif wipe.successor_id is None or self._keyring.holds(slots, wipe.slot ^ 1, wipe.successor_id):
                # Otherwise the keyring and the data are of different ages, and this may be the only key.
                self._pay(wipe)

    def _condemn(self, wipe: Wipe) -> None:
        if self.buffer.slots.is_transactional:
            self._pay(wipe)
        else:  # Until this commit is durable, the old key is the one that opens the store.
            self.directory.owe(wipe)

    def _pay(self, wipe: Wipe) -> None:
        self.buffer.slots.write({wipe.slot: BLANK})
        self.directory.paid(wipe)
        if wipe.successor_id is None:
            self.directory.free_number(wipe.slot // 2)

    def _entry(self, address: Address) -> Entry | None:
        if self.buffer.is_write:
            self.buffer.update.lock(address)
        return self.directory.get(address)

    def _bind(self, address: Address, entry: Entry) -> Scope:
        scope = self._scopes[address] = self._make_scope(address, entry)
        return scope

    def _make_scope(self, address: Address, entry: Entry) -> Scope:
        sealer = self._sealer
        if entry is not _VACANT:
            sealer = self._keyring.sealer(self.buffer.slots, entry.slot, entry.key_id)
        return Scope(self.buffer, self.directory, address, entry, sealer)
