"""A store in PostgreSQL that release 0.1 wrote, and whose hosts may still be running."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import psycopg
import pytest

import casstore
from casstore_index.engine import SLOT_BYTES
from casstore_index.postgres.transaction import PostgresTransaction
from tests.formats.build import KEY, LOG, NOW, OWNER
from tests.postgres.support import schema_of

pytestmark = pytest.mark.engine("postgres")

FORMAT_1 = Path(__file__).parents[1] / "formats/1"


@pytest.fixture
def old_commit(postgres, location):
    """Fills the location as release 0.1 would have, and gives the statement that ends its every write."""
    casstore.open(location, key=KEY).close()
    keyring = (FORMAT_1 / "keyring").read_bytes()
    slots = [keyring[start : start + SLOT_BYTES] for start in range(0, len(keyring), SLOT_BYTES)]
    with (
        postgres.connect() as connection,
        lmdb.open(str(FORMAT_1), readonly=True, lock=False) as env,
        env.begin() as txn,
    ):
        connection.execute(f"SET search_path = {schema_of(location)}")
        connection.execute("TRUNCATE rows, keyring, commits; ALTER TABLE commits DROP format")
        connection.cursor().executemany("INSERT INTO rows VALUES (%s, %s)", list(txn.cursor()))
        connection.cursor().executemany("INSERT INTO keyring VALUES (%s, %s)", enumerate(slots))
        yield lambda: connection.execute(
            "INSERT INTO commits VALUES (1, 1, now())"
            " ON CONFLICT (connection) DO UPDATE SET id = excluded.id, time = excluded.time"
        )


def test_hosts_upgrade_it_together_and_an_old_one_can_write_no_more(location, old_commit):
    def upgrade(_):
        with casstore.open(location, key=KEY, clock=lambda: NOW + 60) as store:
            assert store.admin.verify().problems == []
            return [info.id for info in store.sessions()]

    old_commit()
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(upgrade, range(3))
    assert "chat" in first and others == [first, first]
    with pytest.raises(psycopg.errors.CheckViolation, match="needs a later casstore"):
        old_commit()


def test_an_opening_that_is_refused_stops_no_host(postgres, location, old_commit):
    with pytest.raises(casstore.WrongKey):
        casstore.open(location, key=bytes(32))
    role = schema_of(location)
    postgres.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'password'")
    postgres.sql(f"GRANT USAGE ON SCHEMA {role} TO {role}")
    postgres.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {role} TO {role}")
    limited = location.replace("casstore@", f"{role}:password@")
    with pytest.raises(casstore.StoreUnavailable, match="once as the role that owns its tables"):
        casstore.open(limited, key=KEY)
    old_commit()
    casstore.open(location, key=KEY).close()
    with casstore.open(limited, key=KEY) as store:
        assert store.session("new").get(store.session("new").put(b"upgraded")) == b"upgraded"


@pytest.mark.parametrize("commits", range(4))
def test_an_upgrade_that_is_killed_goes_on_at_the_next_opening(location, old_commit, run_to_death, commits):
    def upgrade():
        turns, commit = iter(range(commits)), PostgresTransaction.commit

        def commit_or_die(txn, id):
            commit(txn, id) if next(turns, None) is not None else os._exit(0)

        PostgresTransaction.commit = commit_or_die
        casstore.open(location, key=KEY)

    run_to_death(upgrade)
    with casstore.open(location, key=KEY, clock=lambda: NOW + 60) as store:
        chat = store.session("chat", **OWNER)
        assert chat.context() == LOG[:40_000]
        assert store.sessions(id="chat") == [chat.info()]
        assert store.admin.verify().problems == []
