"""Locks that show other processes that this one lives, held on one connection outside the pool.

The server frees the locks of a lost connection just as it does a dead process's. So a living process takes
them again at once, and the others allow it a grace period. A beacon's id starts with its holder's name, which
is a lock too. A beacon that is out while that lock is held was closed, and needs no grace.
"""

import os
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg

from ..errors import StoreUnavailable
from .connection import ADVISORY_LOCKS, Connection, Statement
from .server import RETRY_SECONDS, SPARE_SECONDS, Again, Permits, Server

T = TypeVar("T")

_GRACE_SECONDS = 3

_NAME_BYTES = 8

_HOLD = "SELECT pg_advisory_lock_shared(number) FROM unnest(%s::bigint[]) number"
_RELEASE = "SELECT pg_advisory_unlock_shared(number) FROM unnest(%s::bigint[]) number"
_FIND = f"SELECT number FROM {ADVISORY_LOCKS} WHERE number = ANY(%s::bigint[])"


class Presence:
    """A process's long-lived locks. A transaction may call any method, since none waits for the pool."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._connection: Connection | None = None
        self._latch = Permits(server.url, 1, "the connection that holds its locks")
        self._name = os.urandom(_NAME_BYTES)
        self._held: Counter[int] = Counter()
        self._beacons: set[int] = set()
        self._departed = deque[bytes](maxlen=1024)
        # A finalizer may run while the latch is held, so it only queues its lock here for release.
        self.dropped: deque[int] = deque()
        self.on_return: Callable[[], None] = lambda: None
        """Called once locks that had lapsed are held again."""

    def trip(self, statement: Statement) -> list[tuple[Any, ...]]:
        """Run a statement that commits by itself, and that does no harm if it runs twice."""
        is_renewed = False

        def attempt(connection: Connection) -> list[tuple[Any, ...]]:
            nonlocal is_renewed
            try:
                return connection.trip(statement)
            except psycopg.errors.ReadOnlySqlTransaction:  # The database may have become writable since.
                if is_renewed:
                    raise
                is_renewed = True
                self._connect()
                raise Again from None

        return self._run(attempt)

    @contextmanager
    def holding(self, number: int) -> Iterator[None]:
        self._run(lambda connection: self._hold(connection, number))
        try:
            yield
        finally:
            self.dropped.append(number)
            self.tidy()

    def light(self) -> bytes:
        """Hold a new beacon's lock, and give its id."""

        def attempt(connection: Connection) -> bytes:
            beacon_id = self._name + os.urandom(8)
            number = self._server.lock_number(beacon_id)
            self._hold(connection, number)
            self._beacons.add(number)
            return beacon_id

        return self._run(attempt)

    def is_lit(self, beacon_id: bytes) -> bool:
        name = beacon_id[:_NAME_BYTES]
        beacon, holder = map(self._server.lock_number, (beacon_id, name))
        if name == self._name:
            self.tidy()
            return beacon in self._beacons
        was_there = False
        # Count attempts and not seconds, so that time in which the server is down does not use up the grace.
        for _ in range(round(_GRACE_SECONDS / RETRY_SECONDS)):
            found = {number for (number,) in self.trip((_FIND, ([beacon, holder],)))}
            if found and name in self._departed:
                with suppress(ValueError):
                    self._departed.remove(name)
            # One look is not enough, since a session that is ending lets go of its locks one by one.
            if beacon in found or (found and was_there) or name in self._departed:
                return beacon in found
            if not (was_there := bool(found)):
                time.sleep(RETRY_SECONDS)
        self._departed.append(name)
        return False

    def tidy(self) -> None:
        with suppress(psycopg.Error, StoreUnavailable):  # A lost connection holds nothing.
            self._latch.run(self._release_dropped)

    def keep(self) -> None:
        """Take the locks again if they were lost, and close the connection if it is not needed."""

        def attempt() -> None:
            self._release_dropped()
            if self._held:
                self._ready().check_pulse()
            elif self._connection and self._connection.seconds_unused > SPARE_SECONDS:
                self._connection.close()

        with suppress(psycopg.Error, StoreUnavailable):  # The next call tries again.
            self._latch.run(attempt)

    def close(self) -> None:
        with suppress(StoreUnavailable):
            self._latch.run(lambda: self._connection.close() if self._connection else None)

    def _run(self, attempt: Callable[[Connection], T]) -> T:
        return self._server.persist(lambda: self._latch.run(lambda: attempt(self._ready())))

    def _hold(self, connection: Connection, number: int) -> None:
        if number not in self._held:
            connection.trip((_HOLD, ([number],)))
        self._held[number] += 1

    def _ready(self) -> Connection:
        if self._connection and not self._connection.is_idle:
            self._connection.close()
        self._release_dropped()
        return self._connect() if self._connection is None or self._connection.closed else self._connection

    def _connect(self) -> Connection:
        """Connect, and take every held lock again.

        Beacons come before the name, whose lock vouches for them. The rest may have to wait, and so come
        last.
        """
        if not self._beacons:
            self._name = os.urandom(_NAME_BYTES)  # The others may have taken the old one for departed.
        numbers = [*self._beacons, self._server.lock_number(self._name), *self._held.keys() - self._beacons]
        spare: Connection | None
        spare = connection = self._server.connect()
        try:
            connection.trip((_HOLD, (numbers,)))
            spare, self._connection = self._connection, connection
        finally:
            if spare:
                spare.retire()
        if self._held:
            self.on_return()
        return connection

    def _release_dropped(self) -> None:
        numbers = []
        while self.dropped:
            number = self.dropped.popleft()
            self._held[number] -= 1
            if self._held[number] <= 0:
                del self._held[number]
                self._beacons.discard(number)
                numbers.append(number)
        if numbers and self._connection and not self._connection.closed:
            self._connection.trip((_RELEASE, (numbers,)))


class LockBeacon:
    def __init__(self, server: Server, presence: Presence) -> None:
        self.id = presence.light()
        self._presence = presence
        self._holder = os.getpid()
        self._drop = weakref.finalize(self, presence.dropped.append, server.lock_number(self.id))
        self._drop.atexit = False  # An exit handler may yet finish the work.

    def close(self) -> None:
        if os.getpid() == self._holder:  # A forked child must not speak on its parent's connection.
            self._drop()
            self._presence.tidy()
