"""The PostgreSQL engine."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import psycopg

from ..engine import Beacon, EngineSnapshot, Update
from ..errors import StoreUnavailable
from . import gathering
from .connection import ADVISORY_LOCKS, Connection, random_lock
from .packs import Packs
from .presence import LockBeacon, Presence
from .rehearsal import RecentRows, Rehearsal
from .server import Server, is_connection_trouble
from .transaction import PostgresTransaction
from .url import Url
from .wakeups import Wakeups

if TYPE_CHECKING:
    from .bucket import Bucket

E = TypeVar("E")
T = TypeVar("T")

# A waiter looks again this often, in case it lost its place among the server's locks without being told.
_RECHECK_SECONDS = 15
# Well within the grace that other processes give one that has lost its locks.
_UPKEEP_SECONDS = 0.2
# One fetch finds a payload's row, and the next its chunks. Longer chains are read in a transaction.
_REHEARSED_FETCHES = 2
# All of a server's clients share room for a few thousand locks. A write that needs many takes the store's.
_MAX_LOCKS = 256
_MAX_FORESEEN = 4096

_TERMINATE = f"SELECT pg_terminate_backend(pid) FROM {ADVISORY_LOCKS} WHERE number = %s"
_FILES = "SELECT pg_relation_filenode('keyring'), pg_relation_filenode('rows')"
_SIZE = """
    SELECT sum(pg_total_relation_size(oid))::bigint + (SELECT coalesce(sum(size), 0) FROM packs)
    FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace
"""


class _Link:
    """One process's connections. A forked child leaves its parent's alone, and makes its own."""

    def __init__(self, url: Url, bucket: "Bucket | None") -> None:
        self.pid = os.getpid()
        self.server = Server(url)
        self.presence = Presence(self.server)
        self.wakeups = Wakeups(self.server, self.presence)
        self.packs = Packs(self.server, self.presence, bucket)
        self.closed = threading.Event()
        threading.Thread(target=_look_after, args=(weakref.ref(self), self.closed), daemon=True).start()


def _look_after(weak: weakref.ref[_Link], closed: threading.Event) -> None:
    """Close spare connections and renew locks, until the store is closed or dropped."""
    while not closed.wait(_UPKEEP_SECONDS) and (link := weak()):
        link.server.close_unused()
        link.presence.keep()
        del link


class _Sent(NamedTuple, Generic[T]):
    """A commit whose answer has not come."""

    id: int
    result: T


class PostgresEngine:
    """See `Engine`. No write shares a commit, since the server groups their syncs by itself."""

    is_embedded = False

    def __init__(self, url: Url, bucket: "Bucket | None") -> None:
        self.location = url.location
        self._url = url
        self.bucket = bucket
        self._recent = RecentRows()
        self._foreseen: set[tuple[bytes, ...] | None] = set()
        """The locks under which the last write went as it was rehearsed."""
        self._links = [_Link(url, bucket)]
        self._is_closed = False

    @property
    def server(self) -> Server:
        return self._link.server

    def read(self, work: Callable[[EngineSnapshot], T]) -> T:
        def attempt(connection: Connection) -> T:
            txn = self._transaction(connection)
            rehearsal = Rehearsal(work, self._recent.get)
            for _ in range(_REHEARSED_FETCHES):
                if not rehearsal.is_whole:
                    break
                fetched = txn.fetch(list(rehearsal.seen))  # One statement sees one state.
                if not rehearsal.agrees_with(fetched):
                    rehearsal = Rehearsal(work, self._recent.get)
                if rehearsal.agrees_with(fetched):
                    return rehearsal.outcome()
            txn.begin_read()
            txn.get_many(list(rehearsal.seen))
            return work(txn)

        return self.server.run(attempt)

    def write(
        self,
        work: Callable[[Update], T],
        locks: Sequence[bytes] | None,
        *,
        alone: bool = False,
        urgent: bool = False,
    ) -> T:
        sent: _Sent[T] | None = None
        last: Connection | None = None
        named = None if locks is None or len(locks) > _MAX_LOCKS else tuple(sorted(locks))

        def attempt(connection: Connection) -> T:
            nonlocal sent, last
            if last and last.closed:
                committed = _last_commit(connection, last)
                if sent and sent.id == committed:
                    return sent.result
            sent, last = None, connection
            txn = self._transaction(connection, is_long=alone or locks is None)
            rehearsal = None if alone else Rehearsal(work, self._recent.get)
            if named and rehearsal and rehearsal.is_a_small_write and named in self._foreseen:
                whole = partial(
                    txn.commit_if_unchanged, [*named, *rehearsal.locks], rehearsal.seen, rehearsal.changes
                )
                if send(result := rehearsal.outcome(), whole):
                    return result
            send(result := self._perform(txn, work, named, rehearsal), txn.commit)
            return result

        def send(result: T, commit: Callable[[int], bool | None]) -> bool | None:
            nonlocal sent
            sent = _Sent(random_lock(), result)
            try:
                is_made = commit(sent.id)
            except psycopg.Error as error:
                if not is_connection_trouble(error):
                    sent = None  # The server has answered, with a refusal.
                raise
            sent = None
            return is_made

        try:
            return self.server.run(attempt)
        except StoreUnavailable as error:
            if sent and last and last.closed:
                reason = f"{error.reason}; a commit was under way, and may or may not have been made"
                raise StoreUnavailable(self.location, reason) from None
            raise

    def together(self, work: Callable[[E], T], items: Sequence[E]) -> list[T]:
        return gathering.together(work, items)

    def freeze(self, work: Callable[[EngineSnapshot, list[bytes]], T]) -> T:
        def attempt(connection: Connection) -> T:
            txn = self._transaction(connection, is_long=True)
            txn.begin_read()
            return work(txn, txn.slots.read_all())

        with self._link.presence.holding(self._link.packs.lock):
            return self.server.run(attempt)

    def wait_for(
        self, probe: Callable[[EngineSnapshot], T | None], lock: bytes, timeout: float | None
    ) -> T | None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        result = self.read(probe)
        while result is None and time.monotonic() < deadline:
            with self._link.wakeups.watching(self.server.lock_number(lock)) as woken:
                while (result := self.read(probe)) is None and time.monotonic() < deadline:
                    if woken.wait(min(deadline - time.monotonic(), _RECHECK_SECONDS)):
                        break
            if result is None and woken.is_set():
                result = self.read(probe)
        return result

    def light_beacon(self) -> Beacon:
        return LockBeacon(self.server, self._link.presence)

    def is_lit(self, beacon_id: bytes) -> bool:
        return self._link.presence.is_lit(beacon_id)

    def size(self) -> int:
        return int(self.server.run(lambda connection: connection.trip((_SIZE, ())))[0][0])

    def collect(self) -> None:
        def attempt(connection: Connection) -> None:
            connection.execute("DELETE FROM commits WHERE time < now() - interval '1 day'")
            self._link.packs.collect(connection)

        self.server.run(attempt)

    def compact(self) -> None:
        def attempt(connection: Connection) -> None:
            # VACUUM runs outside a transaction, so the timeout set here would persist.
            with closing(connection):
                (before,) = connection.trip(("SET statement_timeout = 0", ()), (_FILES, ()))
                connection.execute("VACUUM FULL keyring, rows")
                # The server skips, with only a warning, a table that the role may not rewrite.
                if set(before) & set(connection.trip((_FILES, ()))[0]):
                    raise StoreUnavailable(self.location, "only the role that owns its tables can compact it")

        self.server.run(attempt)

    def close(self) -> None:
        self._is_closed = True
        link = self._links[-1]
        if link.pid == os.getpid():
            link.closed.set()
            link.server.close()  # From here on, nothing connects again.
            link.wakeups.close()
            link.presence.close()

    @property
    def _link(self) -> _Link:
        if self._is_closed:
            raise StoreUnavailable(self.location, "the store is closed")
        if self._links[-1].pid != os.getpid():
            # The parent's link is kept, so that none of its finalizers run in the child.
            self._links.append(_Link(self._url, self.bucket))
        return self._links[-1]

    def _transaction(self, connection: Connection, is_long: bool = False) -> PostgresTransaction:
        return PostgresTransaction(self.server, connection, self._link.packs, self._recent, is_long)

    def _perform(
        self,
        txn: PostgresTransaction,
        work: Callable[[Update], T],
        named: tuple[bytes, ...] | None,
        rehearsal: Rehearsal[T] | None,
    ) -> T:
        if rehearsal is None:
            txn.begin_write(named)
            return work(txn)
        txn.begin_write(None if named is None else [*named, *rehearsal.locks])
        self._foreseen.discard(named)
        if not rehearsal.agrees_with(txn.fetch(list(rehearsal.seen))):
            return work(txn)
        if len(self._foreseen) >= _MAX_FORESEEN:
            self._foreseen.clear()
        self._foreseen.add(named)
        result = rehearsal.outcome()
        txn.apply(rehearsal.changes)
        return result


def _last_commit(connection: Connection, lost: Connection) -> int | None:
    """End the lost connection's process, which may still hold locks, and then see what it last committed."""
    found = connection.trip(
        (_TERMINATE, (lost.number,)),
        ("SELECT pg_advisory_xact_lock(%s)", (lost.number,)),
        ("SELECT id FROM commits WHERE connection = %s", (lost.number,)),
    )
    return found[0][0] if found else None
