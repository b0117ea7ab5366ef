"""Waking those who wait for a scope to change, by LISTEN and NOTIFY.

PostgreSQL makes all the transactions that notify commit one at a time. So a waiter holds a lock that says
what it waits for, and a writer notifies only if it finds that lock taken. A writer that finds it free keeps
it until its commit, which a new waiter therefore cannot miss.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from ..errors import StoreUnavailable
from .connection import Connection
from .presence import Presence
from .server import SPARE_SECONDS, Permits, Server

_EVERYTHING = 0
# The server has room for only a few thousand locks, so waiters share these. Sharing costs a needless NOTIFY.
_WAITERS_LOCKS = 512

NOTIFY = f"""
    SELECT pg_notify(current_schema(), number::text) FROM unnest(%s::bigint[]) number
    WHERE number = 0 OR NOT pg_try_advisory_xact_lock(%s::bigint # mod(number >> 1, {_WAITERS_LOCKS}))
"""


def to_notify(server: Server, locks: list[int] | None) -> tuple[list[int], int]:
    """The values for `NOTIFY`, which ends a write that holds these locks, or all of them."""
    return [_EVERYTHING] if locks is None else locks, server.lock_number(b"waiters")


class Wakeups:
    """One thread and one connection serve all of a process's waiters."""

    def __init__(self, server: Server, presence: Presence) -> None:
        self._server = server
        self._presence = presence
        self._latch = Permits(server.url, 1, "the connection that listens for changes")
        self._waiters: dict[threading.Event, int] = {}
        self._is_listening = False
        self._is_closed = False
        presence.on_return = lambda: self._wake(_EVERYTHING)

    @contextmanager
    def watching(self, lock: int) -> Iterator[threading.Event]:
        """The event is set by any later write under the lock, and whenever one may have been missed."""
        woken = threading.Event()
        try:
            self._waiters[woken] = lock
            self._server.persist(lambda: self._latch.run(self._start))
            with self._presence.holding(self._server.lock_number(b"waiters") ^ (lock >> 1) % _WAITERS_LOCKS):
                yield woken
        finally:
            self._waiters.pop(woken, None)

    def close(self) -> None:
        self._is_closed = True
        self._wake(_EVERYTHING)

    def _start(self) -> None:
        if self._is_listening:
            return
        connection = self._server.connect()
        try:
            connection.execute(f'LISTEN "{self._server.url.schema}"')
            self._is_listening = True
            threading.Thread(target=self._listen, args=(connection,), daemon=True).start()
        except BaseException:
            self._is_listening = False
            connection.close()
            raise

    def _listen(self, connection: Connection) -> None:
        needed = time.monotonic()
        with suppress(psycopg.Error, StoreUnavailable):
            while not self._is_closed and time.monotonic() - needed < SPARE_SECONDS:
                for notice in connection.notifies(timeout=1):
                    self._wake(int(notice.payload) if notice.payload.isdecimal() else _EVERYTHING)
                connection.check_pulse()
                if self._waiters:
                    needed = time.monotonic()
        connection.close()
        self._is_listening = False
        self._wake(_EVERYTHING)  # Any waiter that came meanwhile starts a new listener.

    def _wake(self, lock: int) -> None:
        for woken, wanted in self._waiters.copy().items():
            if lock in (wanted, _EVERYTHING):
                woken.set()
