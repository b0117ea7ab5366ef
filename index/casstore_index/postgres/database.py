"""Opening a store in PostgreSQL, creating one, and copying one there."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial

import psycopg

from ..directory import first_rows
from ..engine import PAST_ALL_KEYS, Snapshot, Update, all_rows
from ..errors import StoreCorrupt, StoreNotFound, ValidationError, WrongKey
from ..extras import needs_extra
from ..index import Index, directory_sealer
from ..keyring import Keyring, make_header
from ..keys import KEY_BYTES, Sealer
from ..master_key import given_key
from .connection import Connection, require_own_sessions
from .engine import PostgresEngine
from .schema import has_tables
from .server import Again
from .url import parse_url

_OBJECTS = re.compile(r"s3://[A-Za-z0-9][\w.-]*(/[\w.=+-]+)*", re.ASCII)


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
        return Index(engine, keyring)


@contextmanager
def database_copier(index: Index, url: str, objects: str | None) -> Iterator[Callable[[], None]]:
    """Check that there is no store at the URL, and give a function that makes the copy in one commit."""
    with _attached(url, objects, create=True) as engine, closing(engine):
        if engine.read(lambda snapshot: snapshot.slots.read(0)):
            raise _taken(engine)

        def copy(snapshot: Snapshot, slots: list[bytes]) -> None:
            try:
                header = _fill(engine, slots, partial(_source_rows, snapshot))
            except _SourceFailed as failure:
                raise failure.args[0] from None
            if header is not slots[0]:
                raise _taken(engine)

        _bind_bucket(engine, create=True)
        yield partial(index.engine.freeze, copy)


class _SourceFailed(Exception):
    """Carries an error past the target's engine, which would try again in vain, to the source's."""


def _source_rows(snapshot: Snapshot) -> Iterator[dict[bytes, bytes]]:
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
                if not has_tables(engine.server, connection, create):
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
