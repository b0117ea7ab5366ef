"""Counting and filing the sessions of a store that format 1 wrote.

It reads on snapshots and writes in short commits, so it may be cut short at any point, or run in several
processes at once. Until it is done, sizes and pages are worked out from the rows: rightly, but slowly.
"""

from collections.abc import Sequence
from functools import partial

from casstore_index.directory import Address, Kind
from casstore_index.index import Index
from casstore_index.scope import Scope, pass_over
from casstore_index.transaction import Transaction

from ..core.census import BLOCKS_PER_COMMIT, Census, put_blocks
from ..core.owner import OpenSession, open_session
from ..core.tables import HEAD

_SESSIONS_PER_COMMIT = 128


class _Count:
    """One session's census, and the blocks that are still to be written."""

    def __init__(self, session: OpenSession) -> None:
        self.address = session.scope.address
        self._state = _state(session)
        self._census = Census.of(session.scope, pass_over)
        self.blocks = list(self._census.wrong_blocks(session.head).items())

    def write(self, index: Index, txn: Transaction, start: int) -> bool:
        """Write the blocks from `start`, and the head after the last. False if the session has changed."""
        session = open_session(index, txn, self.address)
        if session is None or session.head.is_counted:
            return True
        if _state(session) != self._state:
            return False
        put_blocks(session.scope, dict(self.blocks[start : start + BLOCKS_PER_COMMIT]))
        if start + BLOCKS_PER_COMMIT >= len(self.blocks):
            self._census.fill_in(session.head)
            session.save_head()
        return True


def upgrade(index: Index) -> None:
    """A session that changes while it is counted is left for the next opening."""
    addresses, is_done = index.read(lambda txn: txn.directory.addresses(Kind.SESSION)), True
    for start in range(0, len(addresses), _SESSIONS_PER_COMMIT):
        is_done &= _upgrade(index, addresses[start : start + _SESSIONS_PER_COMMIT])
    if is_done:
        index.write(lambda txn: txn.directory.set_behind(False), None)


def _upgrade(index: Index, addresses: Sequence[Address]) -> bool:
    def count(txn: Transaction) -> list[_Count]:
        scopes = txn.view_intact(addresses)
        return [
            _Count(OpenSession(index, txn, scope, head))
            for scope, head in zip(scopes, Scope.get_across(scopes, HEAD, ()), strict=True)
            if head and head.ended is None and not head.is_counted
        ]

    def write(counts: list[_Count], start: int, txn: Transaction) -> bool:
        written = [each.write(index, txn, start) for each in counts]
        return all(written)

    counts = index.read(count)
    small = [each for each in counts if len(each.blocks) <= BLOCKS_PER_COMMIT // _SESSIONS_PER_COMMIT]
    is_done = not small or index.write(partial(write, small, 0), [each.address for each in small])
    for each in counts:
        if each not in small:
            starts = range(0, len(each.blocks), BLOCKS_PER_COMMIT)
            is_done &= all(index.write(partial(write, [each], start), [each.address]) for start in starts)
    return is_done


def _state(session: OpenSession) -> object:
    """Every write to a session seals its head anew, with a fresh nonce."""
    return session.scope.key_id, session.scope.sealed(HEAD, ())
