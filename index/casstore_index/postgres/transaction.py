"""PostgreSQL's transactions in the engine's terms. Statements are queued until an answer is needed."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from ..engine import SLOT_BYTES, Tier
from ..keyring import FORMAT
from .connection import UNHURRIED, Connection, Statement
from .gathering import gathered
from .packs import Packs
from .rehearsal import MAX_KEYS, RecentRows, Values
from .server import Server
from .wakeups import NOTIFY, to_notify

_SELECT = "SELECT key, value, pack, start FROM rows WHERE "
_GET = _SELECT + "key = ANY(%b::bytea[])"
_SCAN = _SELECT + "key >= %b AND key < %b ORDER BY key {} LIMIT %b"
_LOCK_IN_ORDER = """
    SELECT CASE place WHEN 1 THEN pg_advisory_xact_lock_shared(number) ELSE pg_advisory_xact_lock(number) END
    FROM unnest(%b::bigint[]) WITH ORDINALITY AS locks (number, place)
"""
_SCAN_MANY = """
    SELECT key, value, pack, start, number
    FROM unnest(%b::bytea[], %b::bytea[], %b::bigint[]) WITH ORDINALITY AS ranges (low, high, most, number),
    LATERAL (SELECT * FROM rows WHERE key >= low AND key < high ORDER BY key {0} LIMIT most) AS found
    ORDER BY number, key {0}
"""
_PUT = """
    INSERT INTO rows (key, value) SELECT * FROM unnest(%b::bytea[], %b::bytea[]) WHERE {}
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, pack = NULL, start = NULL
"""
_DELETE = """
    WITH gone AS (DELETE FROM rows WHERE {} RETURNING pack)
    UPDATE packs SET suspect = true WHERE name IN (SELECT pack FROM gone)
"""
_PUT_SLOTS = """
    INSERT INTO keyring SELECT * FROM unnest(%b::integer[], %b::bytea[])
    ON CONFLICT (slot) DO UPDATE SET value = excluded.value
"""
_NOTE_COMMIT = f"""
    INSERT INTO commits SELECT %b, %b, now(), {FORMAT} WHERE {{}}
    ON CONFLICT (connection) DO UPDATE SET id = excluded.id, time = excluded.time, format = excluded.format
"""
_COMMIT_IF_UNCHANGED = f"""
    WITH verdict AS (
        SELECT NOT EXISTS (
            SELECT FROM unnest(%b::bytea[], %b::bytea[]) AS seen (key, value)
            WHERE value IS DISTINCT FROM (SELECT coalesce(value, '') FROM rows WHERE key = seen.key)
        )
    ),
    put AS ({_PUT.format("(TABLE verdict)")}),
    gone AS (DELETE FROM rows WHERE key = ANY(%b::bytea[]) AND (TABLE verdict)),
    noted AS ({_NOTE_COMMIT.format("(TABLE verdict)")})
    SELECT (TABLE verdict), count(*) FROM ({NOTIFY}) AS notified
"""

_ROWS_PER_TRIP = 4096

_Range = tuple[bytes, bytes, int]
"""A start, a stop and a limit."""
_Page = list[tuple[bytes, bytes]]


class PostgresTransaction:
    """An `EngineSnapshot` once `begin_read` is called, and an `Update` once `begin_write` is.

    Before either, each `fetch` is a transaction of its own.
    """

    def __init__(
        self, server: Server, connection: Connection, packs: Packs, recent: RecentRows, is_long: bool
    ) -> None:
        self._server = server
        self._connection = connection
        self._packs = packs
        self._recent = recent
        self._limits = [UNHURRIED] if is_long else []
        self._waiting: list[Statement] = []
        self._known: Values = {}
        self._locks: list[int] | None = []
        self._has_changes = False

    @property
    def slots(self) -> "SlotRows":
        return SlotRows(self)

    def begin_read(self) -> None:
        self._known = {}
        self._waiting += [("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()), *self._limits]

    def begin_write(self, locks: Iterable[bytes] | None) -> None:
        """Each later statement sees all that was committed before it, and so before these locks."""
        self._waiting += [("BEGIN", ()), *self._limits, self._first_locks(locks)]

    def commit(self, commit_id: int) -> None:
        if self._has_changes:
            self._waiting += [
                (_NOTE_COMMIT.format("true"), (self._connection.number, commit_id)),
                (NOTIFY, to_notify(self._server, self._locks)),
            ]
        self.ask(("COMMIT", ()))

    def commit_if_unchanged(
        self, locks: Iterable[bytes], seen: Values, changes: Values, commit_id: int
    ) -> bool:
        """A whole write in one trip, which is made only if the rows are still as they were seen.

        The statements of one trip are one transaction. Whatever the answer, none is left open.
        """
        locking = self._first_locks(locks)
        puts = {key: value for key, value in changes.items() if value is not None}
        rows = map(list, (seen, seen.values(), puts, puts.values(), changes.keys() - puts.keys()))
        values = *rows, self._connection.number, commit_id, *to_notify(self._server, self._locks)
        ((is_made, _),) = self._connection.trip(locking, (_COMMIT_IF_UNCHANGED, values))
        if is_made:
            self._recent.update(changes)
        return bool(is_made)

    def ask(self, statement: Statement) -> list[tuple[Any, ...]]:
        waiting, self._waiting = self._waiting, []
        return self._connection.trip(*waiting, statement)

    def change(self, statement: Statement) -> None:
        self._has_changes = True
        self._waiting.append(statement)

    def fetch(self, keys: Sequence[bytes]) -> Values:
        return gathered(self._fetch_many, keys)

    def get(self, key: bytes) -> bytes | None:
        return self._known[key] if key in self._known else self.fetch([key])[key]

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        values = {key: self._known[key] for key in keys if key in self._known}
        if unknown := [key for key in keys if key not in values]:
            values |= self.fetch(unknown)
        return {key: value for key, value in values.items() if value is not None}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        return gathered(self._scan_down if reverse else self._scan_up, (start, stop, limit))

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        """None are needed, since PostgreSQL's own page checksums are there to find such damage."""
        return []

    def lock(self, name: bytes) -> None:
        """A lock that was not named at the start may deadlock, and then the transaction is run again."""
        if self._locks is not None and (number := self._server.lock_number(name)) not in self._locks:
            self._locks.append(number)
            self._known = {}
            self._waiting.append(("SELECT pg_advisory_xact_lock(%b)", (number,)))

    def set_tier(self, tier: Tier) -> None:
        """A server keeps no reserve."""

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        self._remember(changes)
        puts = {key: value for key, value in changes.items() if value is not None}
        if len(puts) < len(changes):
            self.change((_DELETE.format("key = ANY(%b::bytea[])"), (list(changes.keys() - puts.keys()),)))
        if packed := self._packs.choose(puts):
            self._send_waiting()
            self.change(self._packs.upload(self._connection, packed, b"".join(map(puts.pop, packed))))
        keys = sorted(puts)
        for start in range(0, len(keys), _ROWS_PER_TRIP):
            batch = keys[start : start + _ROWS_PER_TRIP]
            self.change((_PUT.format("true"), (batch, [puts[key] for key in batch])))
            if len(batch) == _ROWS_PER_TRIP:
                self._send_waiting()

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        self._known = {}
        self.change((_DELETE.format("key >= %b AND key < %b"), (start, stop)))
        return 0

    def _first_locks(self, names: Iterable[bytes] | None) -> Statement:
        """The whole store's lock: exclusive if no scopes are named, and otherwise shared and then theirs."""
        whole_store = self._server.lock_number(b"")
        if names is None:
            self._locks = None
            return "SELECT pg_advisory_xact_lock(%b)", (whole_store,)
        self._locks = list(dict.fromkeys(map(self._server.lock_number, names)))
        return _LOCK_IN_ORDER, ([whole_store, *self._locks],)

    def _fetch_many(self, wanted: list[Sequence[bytes]]) -> list[Values]:
        values: Values = dict.fromkeys(chain.from_iterable(wanted))
        values.update(self._packs.resolve(self.ask((_GET, (list(values),)))))
        self._remember(values)
        return [{key: values[key] for key in keys} for keys in wanted] if wanted[1:] else [values]

    def _scan_up(self, ranges: list[_Range]) -> list[_Page]:
        return self._scan_many("ASC", ranges)

    def _scan_down(self, ranges: list[_Range]) -> list[_Page]:
        return self._scan_many("DESC", ranges)

    def _scan_many(self, order: str, ranges: list[_Range]) -> list[_Page]:
        if len(ranges) == 1:
            return [list(self._packs.resolve(self.ask((_SCAN.format(order), ranges[0]))).items())]
        pages: list[list[tuple[Any, ...]]] = [[] for _ in ranges]
        for row in self.ask((_SCAN_MANY.format(order), tuple(map(list, zip(*ranges, strict=True))))):
            pages[row[-1] - 1].append(row[:-1])
        return [list(self._packs.resolve(page).items()) for page in pages]

    def _send_waiting(self) -> None:
        if self._waiting:
            self.ask(self._waiting.pop())

    def _remember(self, values: Mapping[bytes, bytes | None]) -> None:
        self._recent.update(values)
        if len(self._known) + len(values) > 4 * MAX_KEYS:
            self._known = {}
        if len(values) <= 4 * MAX_KEYS:
            self._known.update(values)


class SlotRows:
    is_transactional = True

    def __init__(self, transaction: PostgresTransaction) -> None:
        self._transaction = transaction

    def read(self, number: int) -> bytes:
        return self.read_many([number])[0]

    def read_many(self, numbers: Sequence[int]) -> list[bytes]:
        statement = "SELECT slot, value FROM keyring WHERE slot = ANY(%b::integer[])", (list(numbers),)
        found = dict(self._transaction.ask(statement))
        return [found.get(number, b"") for number in numbers]

    def write(self, values: Mapping[int, bytes]) -> None:
        self._transaction.change((_PUT_SLOTS, (list(values), list(values.values()))))

    def read_all(self) -> list[bytes]:
        found = dict(self._transaction.ask(("SELECT slot, value FROM keyring", ())))
        return [found.get(number, bytes(SLOT_BYTES)) for number in range(max(found, default=-1) + 1)]

    def replace_all(self, values: Sequence[bytes]) -> None:
        self.write(dict(enumerate(values)))
