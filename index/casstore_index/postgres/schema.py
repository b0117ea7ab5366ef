"""The tables. A store exists once its keyring has a header, so one that was left half made is made again."""

from ..errors import NotAStore
from ..keyring import FORMAT
from .connection import Connection
from .server import Server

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
_LIST = """
    SELECT relname::text FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid
        AND relkind IN ('r', 'p', 'v', 'm', 'f')
    WHERE nspname = %s
"""


def has_tables(server: Server, connection: Connection, create: bool) -> bool:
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
