"""A transaction over scopes: open, create and rename them."""

from collections.abc import Callable, Sequence

from .buffer import Buffer, after
from .directory import Address, Directory, Entry, Kind
from .engine import PAST_ALL_KEYS, EngineSnapshot
from .errors import StoreCorrupt
from .keyring import KeyGone, Keyring
from .keys import Sealer
from .scope import HEAP, ROWS, MovingScope, Scope

# No scope has this number, so every read of it finds nothing.
_VACANT = Entry(slot=0, key_id=b"")


class Embargoed(Exception):
    """An erasure is being planned for a scope that this transaction would change."""

    def __init__(self, beacon_id: bytes) -> None:
        self.beacon_id = beacon_id


class Unfinished(Exception):
    """A scope's chore must be done before it can be re-keyed again."""

    def __init__(self, number: int) -> None:
        self.number = number


class Transaction:
    """Opens scopes on one snapshot or update.

    One that may change rows is given `is_binding`, which says whether an embargo by some beacon keeps
    it out.
    """

    __slots__ = ("_is_binding", "_keyring", "_scopes", "_sealer", "buffer", "directory")

    def __init__(
        self,
        snapshot: EngineSnapshot,
        keyring: Keyring,
        sealer: Sealer,
        is_write: bool,
        is_binding: Callable[[bytes], bool] | None = None,
    ) -> None:
        self.buffer = Buffer(snapshot, is_write)
        self.directory = Directory(self.buffer, sealer)
        self._keyring = keyring
        self._sealer = sealer
        self._is_binding = is_binding
        self._scopes: dict[Address, Scope] = {}

    def entry(self, address: Address) -> Entry | None:
        """Lock the scope and return its entry, clearing any lapsed embargo. The scope's key is not needed."""
        if self.buffer.is_write:
            self.buffer.update.lock(address)
        entry = self.directory.get(address)
        if entry and entry.embargo and self._is_binding:
            if self._is_binding(entry.embargo):
                raise Embargoed(entry.embargo)
            entry.embargo = b""
            self.directory.put(address, entry)
        return entry

    def opened(self) -> list[Scope]:
        return list(self._scopes.values())

    def open(self, address: Address) -> Scope | None:
        scope = self._scopes.get(address)
        if scope is None and (entry := self.entry(address)):
            scope = self._bind(address, entry)
        return scope

    def view(self, address: Address) -> Scope:
        """The scope for reading only, or an empty stand-in if there is none.

        A write locks it, or else the scope could be re-keyed between two of the write's reads.
        """
        if address in self._scopes:
            return self._scopes[address]
        if self.buffer.is_write and address[:1] not in Kind.READ_UNLOCKED:
            self.buffer.update.lock(address)
        return self._make_scope(address, self.directory.get(address) or _VACANT)

    def view_intact(self, addresses: Sequence[Address]) -> list[Scope]:
        """As `view`, for many scopes in two reads. It leaves out those that are missing or damaged.

        It takes no lock, so a write must have the whole store's.
        """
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
        if self.entry(address):
            raise AssertionError("the address is taken")
        self.directory.remove(scope.address, scope.entry)
        self.directory.add(address, scope.entry)
        self._scopes[address] = self._scopes.pop(scope.address)
        scope.address = address
        if scope.entry.old_key_id and (chore := self.directory.chore(scope.entry.number)):
            chore.moving = address
            self.directory.put_chore(chore)

    def require_idle(self, scope: Scope) -> None:
        """Check that no earlier erasure is still at work on the scope."""
        if self.directory.chore(scope.entry.number):
            raise Unfinished(scope.entry.number)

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
            numbers -= {chore.number for chore in self.directory.chores()}
            if numbers - {entry.number for entry in entries if entry}:
                faults.append("some rows belong to no scope")
        return faults

    def _bind(self, address: Address, entry: Entry) -> Scope:
        scope = self._scopes[address] = self._make_scope(address, entry)
        return scope

    def _make_scope(self, address: Address, entry: Entry) -> Scope:
        buffer, directory = self.buffer, self.directory
        if entry is _VACANT:
            return Scope(buffer, directory, address, entry, self._sealer)
        sealer = self._keyring.sealer(buffer.slots, entry.slot, entry.key_id)
        if not entry.old_key_id:
            return Scope(buffer, directory, address, entry, sealer)
        scope = MovingScope(buffer, directory, address, entry, sealer)
        scope.old = self._make_scope(address, Entry(entry.idle_slot, entry.old_key_id, side=entry.side ^ 1))
        return scope
