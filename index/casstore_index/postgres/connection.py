"""One connection to the server: its settings, its round trips, and noticing that it has gone silent."""

import os
import select
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakSet

import psycopg
from psycopg.abc import PQGen

from ..errors import StoreUnavailable
from .url import Url

T = TypeVar("T")

Statement = tuple[str, Sequence[object]]

ADVISORY_LOCKS = """(
    SELECT pid, classid::bigint << 32 | objid::bigint AS number FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
) locks"""

# Lifts the time limits for a transaction whose length follows the data, and so would hit them at every try.
UNHURRIED: Statement = (
    """SELECT set_config('statement_timeout', '0', true),
        set_config('idle_in_transaction_session_timeout', '0', true)""",
    (),
)

# Any value of synchronous_commit but `off` is durable. The keepalives free the locks of a vanished client.
# The engine closes its own idle connections, and those that it keeps hold locks.
_SET_UP = """
    SELECT set_config('search_path', quote_ident(%s), false),
        set_config('default_transaction_isolation', 'read committed', false),
        set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
        set_config('tcp_keepalives_idle', '10', false),
        set_config('tcp_keepalives_interval', '5', false),
        set_config('tcp_keepalives_count', '3', false),
        set_config('lock_timeout', least(
            nullif(extract(epoch FROM current_setting('lock_timeout')::interval) * 1000, 0), %s
        )::bigint::text, false),
        CASE WHEN current_setting('idle_session_timeout', true) <> '0'
            THEN set_config('idle_session_timeout', '0', false) END,
        pg_advisory_lock(%s)
"""
_IS_AT_WORK = f"""
    SELECT FROM {ADVISORY_LOCKS} JOIN pg_stat_activity USING (pid)
    WHERE number = %s AND wait_event_type IS DISTINCT FROM 'Client'
"""
_HEARTBEAT_SECONDS = 5


class _UnflushedPipeline(psycopg.Pipeline):
    """psycopg's own ends with a needless Flush, which disarms `idle_in_transaction_session_timeout`."""

    def _exit_gen(self) -> PQGen[None]:
        return self._sync_gen()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # After a statement fails, psycopg would warn on stderr that the later ones were not run.
        # After an interrupt its queues may disagree, and its error must not take the interrupt's place.
        with suppress(*[Exception] * (error is not None)):
            super().__exit__(None, None, None)


class Connection(psycopg.Connection[tuple[Any, ...]]):
    url: Url
    number = 0
    """An advisory lock that the connection holds for life, so that others can find it or tell it is gone."""
    last_used = 0.0

    @classmethod
    def bare(cls, url: Url) -> Self:
        """A connection that sets nothing up in the server's session."""
        connection = cls.connect(**url.parameters, autocommit=True)
        _connections.add(connection)
        connection.url = url
        return connection

    @classmethod
    def to_store(cls, url: Url) -> Self:
        connection, number = cls.bare(url), random_lock()
        try:
            connection.execute(_SET_UP, (url.schema, url.wait_timeout * 1000, number))
        except BaseException:
            connection.close()
            raise
        connection.number = number
        return connection

    def trip(self, *statements: Statement) -> list[tuple[Any, ...]]:
        """Run the statements in one round trip, and give the last one's rows."""
        if len(statements) == 1:
            cursor = self.execute(*statements[0], binary=True)
        else:
            self._pipeline = _UnflushedPipeline(self)
            with self.pipeline():
                for statement in statements:
                    cursor = self.execute(*statement, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    @property
    def is_idle(self) -> bool:
        """Open, and in the middle of nothing. An interrupt can leave it otherwise."""
        is_piping = self.pgconn.pipeline_status or self._pipeline
        return self.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE and not is_piping

    @property
    def seconds_unused(self) -> float:
        return time.monotonic() - self.last_used

    def check_pulse(self) -> None:
        """Raise if the connection is lost.

        A server that ends a session says so. A broken network does not, so a quiet connection is tried too.
        """
        poller = select.poll()
        poller.register(self, select.POLLIN)
        if poller.poll(0) or self.seconds_unused > _HEARTBEAT_SECONDS:
            self.execute("SELECT")

    def retire(self) -> None:
        """Close it and end its session, which a pooler would otherwise keep and hand out again."""
        with closing(self), suppress(psycopg.Error):
            self.execute("ROLLBACK; SELECT pg_terminate_backend(pg_backend_pid())")

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """Every exchange with the server passes through here. psycopg itself would wait for ever."""
        return super().wait(self._watched(gen) if timeout is None else gen, interval, timeout)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        self.last_used = checked = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    self.last_used = checked = time.monotonic()
                elif time.monotonic() - checked > self.url.connect_timeout:
                    self._require_progress()
                    checked = time.monotonic()
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _require_progress(self) -> None:
        """Raise unless the server is still at work on a slow statement, as a second connection can see."""
        if self.number:
            try:
                with closing(Connection.bare(self.url)) as other:
                    if other.execute(_IS_AT_WORK, (self.number,)).rowcount:
                        return
            except (psycopg.errors.ConnectionTimeout, StoreUnavailable):
                pass
            except psycopg.Error:  # The server may just have no room for a second connection.
                if self.seconds_unused < self.url.wait_timeout:
                    return
            else:
                self.pgconn.finish()
                raise psycopg.OperationalError("the connection went silent")  # The caller will reconnect.
        self.pgconn.finish()
        reason = f"waited {self.seconds_unused:.0f} s for an answer; the server is silent, or its pooler full"
        raise StoreUnavailable(self.url.location, reason)


_connections = WeakSet[Connection]()


def _disown_connections() -> None:
    """Close a forked child's copies of the sockets, which would keep its parent's locks after its death."""
    with Path(os.devnull).open("rb") as nothing:
        for connection in _connections:
            with suppress(psycopg.Error):  # It is closed.
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
    _connections.clear()


os.register_at_fork(after_in_child=_disown_connections)


def random_lock() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


def require_own_sessions(url: Url) -> None:
    """Refuse a pooler that lends a server session for less than a connection's life.

    It shows itself when one connection meets two sessions, or two connections meet the same one.
    """

    def session_of(connection: Connection) -> int:
        return int(connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])

    with closing(Connection.bare(url)) as one:
        if (first := session_of(one)) == one.info.backend_pid:  # A pooler makes up the id that it announces.
            return
        with closing(Connection.bare(url)) as other:
            for connection in [other, one, one, other] * 4:
                if (session_of(connection) == first) != (connection is one):
                    raise StoreUnavailable(
                        url.location,
                        "its pooler is in transaction or statement mode, where locks and LISTEN do not last; "
                        "use a pool in session mode (PgBouncer's pool_mode=session), or connect directly",
                    )
