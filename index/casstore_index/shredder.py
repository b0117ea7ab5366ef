"""The transaction that commits an erasure: it re-keys and drops scopes, and wipes their old keys."""

from collections.abc import Sequence
from itertools import islice

from .buffer import KeyRange, after
from .directory import Address, Chore, Wipe
from .engine import Tier
from .errors import StoreCorrupt
from .keyring import BLANK
from .scope import Scope, heap_prefix, row_prefix, side_range
from .transaction import Transaction


class Shredder(Transaction):
    """A transaction that can destroy keys.

    It rewrites or deletes at most `allowance` rows of the scopes that it erases from. The rest becomes a
    chore, so that the write lock is never held for long.
    """

    __slots__ = ("allowance", "chores")

    def begin(self, allowance: int) -> None:
        self.buffer.update.set_tier(Tier.RELIEF)
        self.allowance = allowance
        self.chores: set[int] = set()
        """The numbers of the scopes that it left a chore for."""

    def spare_the_reserve(self) -> None:
        """For a step that may add more than it frees, and so must leave room for those that only free."""
        self.buffer.update.set_tier(Tier.REWRITE)

    def rekey(self, address: Address, debris: Sequence[KeyRange] = ()) -> None:
        """Seal the scope's rows under a new key, condemn the old key, and delete `debris`."""
        scope = self._idle(address)
        entry, rows = scope.entry, side_range(scope.entry.number, scope.entry.side)
        self.spare_the_reserve()
        stored = list(islice(self.buffer.scan(*rows), self.allowance + 1))
        old_key_id = self._replace_key(scope)
        if is_moving := len(stored) > self.allowance:
            entry.side, entry.old_key_id = entry.side ^ 1, old_key_id
        else:
            self.allowance -= len(stored)
            resealed = self._bind(address, entry).resealed(scope, stored)
            self.buffer.changes.update(dict.fromkeys(place for place, _ in stored))
            self.buffer.changes.update((row.place, row.sealed) for row in resealed)
            self._condemn(Wipe(entry.idle_slot, entry.key_id))
        self.directory.put(address, entry)
        self._bind(address, entry)
        self._leave(Chore(entry.number, list(debris), address if is_moving else b""))

    def restart(self, address: Address, debris: Sequence[KeyRange] = ()) -> Scope:
        """As `rekey`, but no row survives. The heap does, for the rows that the caller then writes."""
        scope = self._idle(address)
        entry, rows = scope.entry, side_range(scope.entry.number, scope.entry.side)
        self._replace_key(scope)
        entry.side, entry.bundles = entry.side ^ 1, 0
        self.directory.put(address, entry)
        self._condemn(Wipe(entry.idle_slot, entry.key_id))
        self._leave(Chore(entry.number, [rows, *debris]))
        return self._bind(address, entry)

    def drop(self, address: Address) -> None:
        """Delete a scope without reading it, and condemn its keys."""
        entry = self.entry(address)
        if entry is None:
            return
        self._keyring.forget(entry.key_id)
        self._keyring.forget(entry.old_key_id)
        self._scopes.pop(address, None)
        self.directory.remove(address, entry)
        self.directory.end_chore(entry.number)
        prefixes = row_prefix(entry.number), heap_prefix(entry.number)
        self._leave(Chore(entry.number, [(prefix, after(prefix)) for prefix in prefixes], is_dropped=True))
        self._condemn(Wipe(entry.slot, None))

    def end_move(self, scope: Scope) -> None:
        """Call this once every row of the old side has its copy."""
        entry = scope.entry
        self._keyring.forget(entry.old_key_id)
        entry.old_key_id = b""
        self.directory.put(scope.address, entry)
        self._bind(scope.address, entry)
        self._condemn(Wipe(entry.idle_slot, entry.key_id))

    def advance(self, chore: Chore) -> None:
        """Delete as much of the chore's debris as is allowed, and end the chore if nothing else is left."""
        self._leave(chore)
        if not (chore.debris or chore.moving):
            self.directory.end_chore(chore.number)
            if chore.is_dropped and not self.directory.is_owed_a_wipe(chore.number):
                self.directory.free_number(chore.number)

    def pay_wipes(self) -> None:
        """Advance each owed wipe by one stage. Calling this in two successive commits completes them all."""
        due = []
        for wipe in self.directory.wipes():
            if not wipe.is_due:
                self.directory.owe(Wipe(wipe.slot, wipe.successor_id, is_due=True))
            elif wipe.successor_id is None or self._keyring.holds(
                self.buffer.slots, wipe.slot ^ 1, wipe.successor_id
            ):  # Otherwise the keyring and the data are of different ages, and this may be the only key.
                due.append(wipe)
        self._pay(due)

    def _idle(self, address: Address) -> Scope:
        scope = self.open(address)
        if scope is None:
            raise StoreCorrupt("a scope has left the directory")
        self.require_idle(scope)
        return scope

    def _replace_key(self, scope: Scope) -> bytes:
        """Give the entry a new key, in its other slot, and return the old key's id."""
        entry, old_key_id = scope.entry, scope.key_id
        entry.slot, entry.marked = entry.idle_slot, False
        entry.key_id = self._keyring.add(self.buffer.slots, entry.slot)
        self._keyring.forget(old_key_id)
        self.directory.paid(entry.number)  # Any key that was still owed a wipe has just been overwritten.
        return old_key_id

    def _leave(self, chore: Chore) -> None:
        while chore.debris and self.allowance > 0:
            count = self.buffer.clear(*chore.debris[-1], self.allowance)
            if count < self.allowance:
                chore.debris.pop()
            self.allowance -= count
        if chore.debris or chore.moving:
            self.directory.put_chore(chore)
            self.chores.add(chore.number)

    def _condemn(self, wipe: Wipe) -> None:
        if self.buffer.slots.is_transactional:
            self._pay([wipe])
        else:  # Until this commit is durable, the old key is the one that opens the scope.
            self.directory.owe(wipe)

    def _pay(self, wipes: list[Wipe]) -> None:
        if wipes:
            self.buffer.slots.write({slot: BLANK for wipe in wipes for slot in wipe.slots})
        for wipe in wipes:
            self.directory.paid(wipe.number)
            if wipe.successor_id is None and self.directory.chore(wipe.number) is None:
                self.directory.free_number(wipe.number)
