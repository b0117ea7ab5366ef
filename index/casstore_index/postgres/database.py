"""Opening a store in PostgreSQL, creating its tables, and copying a store there."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial

import psycopg

from ..directory import first_rows
from ..engine import PAST_ALL_KEYS, EngineSnapshot, Update, all_rows
from ..errors import NotAStore, StoreCorrupt, StoreNotFound, StoreUnavailable, ValidationError, WrongKey
from ..extras import needs_extra
from ..index import Index, directory_sealer
from ..keyring import FORMAT, Keyring, make_header
from ..keys import KEY_BYTES, Sealer, given_key
from .connection import Connection, require_own_sessions
from .engine import PostgresEngine
from .server import Again, Server
from .url import parse_url

_TABLES = {
    # A row's key starts with its scope, so the primary key keeps each scope together.
    # Its value is here, or else is one heap segment at `start` in a pack.
    "rows": """(key bytea PRIMARY KEY, value bytea, pack uuid, start integer)
        WITH (toast_tuple_target = 8160)""",
    "keyring": "(slot integer PRIMARY KEY, value bytea NOT NULL)",
    # Each connection's last commit, for the client that lost the answer.
    "commits": "(connection bigint PRIMARY KEY, id bigint NOT NULL, time timestamptz NOT NULL)",
    "bucket": "(url text NOT NULL)",
    # `size` is null until rows name the pack. The `suspect` ones are the queue of those to delete.
    "packs": """(name uuid PRIMARY KEY, size integer, suspect boolean NOT NULL DEFAULT true,
        time timestamptz NOT NULL DEFAULT now())""",
}
_TUNING = (
    "ALTER TABLE rows ALTER value SET STORAGE EXTERNAL",  # Ciphertext does not compress.
    # ANALYZE would keep samples of the values in the catalog, where no erasure reaches.
    "ALTER TABLE keyring ALTER value SET STATISTICS 0",
    "ALTER TABLE rows ALTER value SET STATISTICS 0",
    "CREATE INDEX ON rows (pack) WHERE pack IS NOT NULL",
    "CREATE INDEX ON packs (name) WHERE suspect",
    "CREATE UNIQUE INDEX ON bucket ((true))",
)
# Every commit that changes anything leaves its mark in `commits`, and an earlier release's has no format.
_FENCE = f"""
    ALTER TABLE commits ADD IF NOT EXISTS format integer,
    ADD CONSTRAINT "format {FORMAT}: this store needs a later casstore"
        CHECK (coalesce(format, 1) >= {FORMAT}) NOT VALID
"""
_IS_FENCED = (
    f"SELECT 1 FROM pg_constraint WHERE conrelid = 'commits'::regclass AND conname ^@ 'format {FORMAT}:'"
)
_LIST = """
    SELECT relname::text FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid
        AND relkind IN ('r', 'p', 'v', 'm', 'f')
    WHERE nspname = %s
"""


_OBJECTS = re.compile(r"s3://[A-Za-z0-9][\w.-]*(/[\w.=+-]+)*", re.ASCII)


def _has_tables(server: Server, connection: Connection, create: bool) -> bool:
    """Raises `NotAStore` if the schema holds something else."""
    schema = server.url.schema
    found = connection.trip(
        ("BEGIN", ()),
        ("SELECT pg_advisory_xact_lock(%s)", (server.lock_number(b"schema"),)),
        (_LIST, (schema,)),
    )
    names = {name for (name,) in found if name}
    if names and not names >= _TABLES.keys():
        raise NotAStore(server.location, FORMAT)
    if names or not create:
        return bool(names)
    # A role that was handed an empty schema need not have the right to create one.
    steps = [] if found else [f'CREATE SCHEMA "{schema}"']
    steps += [f'CREATE TABLE "{schema}".{name} {columns}' for name, columns in _TABLES.items()]
    connection.execute(";".join([*steps, *_TUNING, "COMMIT"]))
    return True


def _fence(engine: PostgresEngine) -> None:
    """Refuse the writes of earlier releases, whose processes cannot be seen while they have no connection."""

    def attempt(connection: Connection) -> None:
        if connection.trip((_IS_FENCED, ())):  # First, since the database may be read-only.
            return
        try:
            connection.execute(_FENCE)
        except psycopg.errors.DuplicateObject:
            pass  # Another process was first.
        except psycopg.errors.InsufficientPrivilege:
            reason = f"it must be upgraded to format {FORMAT}; open it once as the role that owns its tables"
            raise StoreUnavailable(engine.location, reason) from None

    engine.server.run(attempt)


def open_database(url: str, key: bytes | str | None, create: bool, objects: str | None) -> Index:
    if (master := given_key(key)) is None:
        raise WrongKey("no master key was given, and a store in PostgreSQL never keeps one")
    with _attached(url, objects, create) as engine:
        header = engine.read(lambda snapshot: snapshot.slots.read(0))
        if not header:
            if not create:
                raise StoreNotFound(engine.location)
            root = os.urandom(KEY_BYTES)
            rows = first_rows(directory_sealer(root))
            header = _fill(engine, [make_header(Sealer(master), root)], lambda: [rows])
        keyring = Keyring(engine.location, header, lambda: [given_key(key) or master])
        _bind_bucket(engine, create)
        _fence(engine)  # Last, so that an opening which is refused stops no host.
        return Index(engine, keyring)


@contextmanager
def database_copier(index: Index, url: str, objects: str | None) -> Iterator[Callable[[], None]]:
    """Check that there is no store at the URL, and give a function that makes the copy in one commit."""
    with _attached(url, objects, create=True) as engine, closing(engine):
        if engine.read(lambda snapshot: snapshot.slots.read(0)):
            raise _taken(engine)

        def copy(snapshot: EngineSnapshot, slots: list[bytes]) -> None:
            try:
                header = _fill(engine, slots, partial(_source_rows, snapshot))
            except _SourceFailed as failure:
                raise failure.args[0] from None
            if header is not slots[0]:
                raise _taken(engine)

        _bind_bucket(engine, create=True)
        yield partial(index.engine.freeze, copy)


class _SourceFailed(Exception):
    """Carries the source's error past the target's engine, which would retry in vain."""


def _source_rows(snapshot: EngineSnapshot) -> Iterator[dict[bytes, bytes]]:
    try:
        yield from map(dict, all_rows(snapshot))
    except (psycopg.Error, Again) as error:
        raise _SourceFailed(error) from None


def _taken(engine: PostgresEngine) -> ValidationError:
    return ValidationError("to", f"{engine.location} is a store already; name another database or schema")


@contextmanager
def _attached(url: str, objects: str | None, create: bool) -> Iterator[PostgresEngine]:
    """An engine whose tables exist. It is closed if the block fails."""
    parsed, bucket = parse_url(url), None
    if objects is not None:
        if not isinstance(objects, str) or not _OBJECTS.fullmatch(objects.rstrip("/")):
            raise ValidationError("objects", "must be s3://bucket or s3://bucket/prefix, with no credentials")
        with needs_extra("s3", "objects="):
            from .bucket import Bucket
        bucket = Bucket(objects.rstrip("/"), parsed.connect_timeout)
        bucket.check()
    engine = PostgresEngine(parsed, bucket)
    try:
        try:  # One attempt, so that a wrong address or password is reported at once.
            require_own_sessions(parsed)
            with closing(engine.server.connect()) as connection:
                if not _has_tables(engine.server, connection, create):
                    raise StoreNotFound(engine.location)
        except psycopg.Error as error:
            raise engine.server.explain(error) from None
        yield engine
    except BaseException:
        engine.close()
        raise


def _fill(
    engine: PostgresEngine, slots: Sequence[bytes], batches: Callable[[], Iterable[Mapping[bytes, bytes]]]
) -> bytes:
    """Make the store, unless another process just did. Gives the header of whichever store is there."""

    def fill(update: Update) -> bytes:
        if header := update.slots.read(0):
            return header
        if update.scan(b"", PAST_ALL_KEYS, 1):
            raise StoreCorrupt("the keyring table has lost its header")
        update.slots.replace_all(slots)
        for batch in batches():
            update.apply(batch)
        return slots[0]

    _fence(engine)
    return engine.write(fill, None, alone=True)


def _bind_bucket(engine: PostgresEngine, create: bool) -> None:
    """A store keeps the first bucket that it is given, since its rows name objects there."""
    given = engine.bucket.url if engine.bucket else None

    def bind(connection: Connection) -> str | None:
        select = "SELECT url FROM bucket", ()
        found = connection.trip(select)  # First, since the database may be read-only.
        if given and create and not found:
            insert = "INSERT INTO bucket VALUES (%s) ON CONFLICT DO NOTHING", (given,)
            found = connection.trip(insert, select)
        return str(found[0][0]) if found else None

    if (bound := engine.server.run(bind)) != given:
        if bound is None:
            raise ValidationError("objects", f"must be left out, since {engine.location} has no bucket")
        raise ValidationError("objects", f"must be {bound}, where this store keeps its large payloads")
