"""Connections to the server: pooled, replaced when lost, and with their errors explained."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from queue import Empty, SimpleQueue
from typing import TypeVar

import psycopg
from blake3 import blake3
from psycopg import errors

from ..errors import CasstoreError, StoreCorrupt, StoreFull, StoreUnavailable
from .connection import Connection
from .url import Url

T = TypeVar("T")

SPARE_SECONDS = 3
"""How long an unused connection stays open, unless it is the pool's last."""
RETRY_SECONDS = 0.05


class Again(Exception):
    """The transaction must start again, on a newer snapshot or connection."""


class Permits:
    """A semaphore whose wait runs out, and that loses no permit to an interrupt."""

    def __init__(self, url: Url, count: int, awaited: str) -> None:
        self._url = url
        self._awaited = awaited
        self._free = SimpleQueue[None]()
        for _ in range(count):
            self.add()

    def add(self) -> None:
        self._free.put(None)

    def run(self, work: Callable[[], T]) -> T:
        taken: list[None] = []
        seconds = self._url.wait_timeout
        try:
            with suppress(Empty):
                taken.extend(starmap(self._free.get, [(True, seconds)]))  # One step, which nothing can split.
            if not taken:
                raise StoreUnavailable(self._url.location, f"waited {seconds} s for {self._awaited}")
            return work()
        finally:
            if taken:
                self._free.put(None)


class Server:
    """A pool of connections. psycopg's own pool loses a place for good if interrupted at the wrong moment."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self.location = url.location
        self._is_closed = False
        self._idle = deque[Connection]()  # The one that was last used is on the right.
        self._permits = Permits(url, url.max_connections, f"one of its max_connections={url.max_connections}")

    def lock_number(self, name: bytes) -> int:
        """Advisory locks belong to the database, which other stores may share. The number is even."""
        return int.from_bytes(blake3(self.url.schema.encode() + b"\0" + name).digest(8)) >> 2 << 1

    def connect(self) -> Connection:
        """A new connection, which is the caller's to close."""
        self._require_open()
        return Connection.to_store(self.url)

    def run(self, attempt: Callable[[Connection], T]) -> T:
        """Try until `attempt` neither deadlocks nor loses its connection. What it leaves open is undone."""

        def borrow() -> T:
            used = self._take_idle()
            connection = used or self.connect()
            try:
                return attempt(connection)
            except errors.ReadOnlySqlTransaction:
                # A session stays read-only when its database no longer is, and a standby's after a failover.
                connection.retire()
                if used:
                    raise Again from None
                raise
            except psycopg.Error as error:
                if is_connection_trouble(error):
                    connection.close()
                raise
            finally:
                self._give_back(connection)

        return self.persist(lambda: self._permits.run(borrow))

    def persist(self, attempt: Callable[[], T]) -> T:
        contended = lost = None
        while True:
            try:
                return attempt()
            except (Again, errors.DeadlockDetected, errors.SerializationFailure):
                contended = contended or time.monotonic()
                if time.monotonic() - contended > self.url.wait_timeout:
                    reason = f"waited {self.url.wait_timeout} s for a try that no other transaction upset"
                    raise StoreUnavailable(self.location, reason) from None
            except psycopg.Error as error:
                self._require_open()
                lost = lost or time.monotonic()
                if not is_connection_trouble(error) or time.monotonic() - lost > self.url.connect_timeout:
                    raise self.explain(error) from None
                time.sleep(RETRY_SECONDS)

    def explain(self, error: psycopg.Error) -> CasstoreError:
        reason = error.diag.message_primary or str(error).partition("\n")[0]
        match error:
            case errors.DiskFull():
                return StoreFull(self.location)
            case errors.DataCorrupted() | errors.IndexCorrupted():
                return StoreCorrupt(f"PostgreSQL reports: {reason}")
            case errors.UndefinedTable():
                reason += "; check that the schema is still there, and that this role has USAGE on it"
            case errors.LockNotAvailable():
                reason = "waited too long for a lock that another client holds; pg_locks shows which"
            case errors.ConnectionTimeout():
                reason = f"waited for a connection until the timeout of {self.url.connect_timeout} s"
        return StoreUnavailable(self.location, reason)

    def close_unused(self) -> None:
        with suppress(IndexError):
            while True:
                seconds = SPARE_SECONDS if len(self._idle) > 1 else self.url.idle_timeout
                if self._idle[0].seconds_unused < min(seconds, self.url.idle_timeout):
                    return
                self._idle.popleft().close()

    def close(self) -> None:
        """Calls that are running finish, and those that wait for a permit are refused."""
        self._is_closed = True
        self._permits.add()  # Each refused waiter passes the permit on to the next.
        while connection := self._take_idle():
            connection.close()

    def _require_open(self) -> None:
        if self._is_closed:
            raise StoreUnavailable(self.location, "the store is closed") from None

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _give_back(self, connection: Connection) -> None:
        status = psycopg.pq.TransactionStatus
        try:
            if connection.pgconn.transaction_status in (status.INTRANS, status.INERROR):
                connection.execute("ROLLBACK")  # The `rollback` method would forget the prepared statements.
        except (psycopg.Error, StoreUnavailable):
            pass
        finally:
            if connection.is_idle:
                self._idle.append(connection)
            else:
                connection.close()
            if self._is_closed:
                self.close()


def is_connection_trouble(error: psycopg.Error) -> bool:
    # 08 is a failed connection, 57P a server that ends the session, and 53300 one with no room.
    if isinstance(error, psycopg.OperationalError):
        return (error.sqlstate or "08").startswith(("08", "57P", "53300"))
    return isinstance(error, errors.IdleInTransactionSessionTimeout)
