import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import casstore
from tests.postgres.support import schema_of, waiting
from tests.support import KEY, MIB, noise, until

pytestmark = pytest.mark.engine("postgres")


def copy(*arguments):
    command = [sys.executable, "-m", "casstore", "copy", *map(str, arguments)]
    environment = os.environ | {"CASSTORE_KEY": KEY.hex()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)


def test_the_command_moves_a_store_through_two_buckets_and_back(postgres, seaweed, objects, tmp_path):
    with casstore.open(tmp_path / "first", key=KEY) as store:
        ref = store.session("s").put(noise(MIB))
    second, third, other = postgres.new_url(), postgres.new_url(), seaweed.new_url()
    for arguments in (
        [tmp_path / "first", second.replace("@", ":hunter2?x@"), "--to-objects", objects],
        [second, third, "--objects", objects, "--to-objects", other],
        [third, tmp_path / "last", "--objects", other],
    ):
        done = copy(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        assert "hunter2" not in done.stdout
    assert seaweed.objects(objects) and seaweed.objects(other)
    with casstore.open(tmp_path / "last", key=KEY) as store:
        assert store.session("s").get(ref) == noise(MIB)
        assert store.admin.verify().ok


def test_a_bucket_given_by_mistake_is_not_bound_to_the_source(postgres, location, store, objects):
    refused = copy(location, postgres.new_url(), "--objects", objects)
    assert refused.returncode and "has no bucket" in refused.stderr
    assert not postgres.sql(f"SELECT 1 FROM {schema_of(location)}.bucket")


@pytest.mark.parametrize("to", ["folder", "database"])
def test_a_copy_outlasts_a_lost_connection_to_its_source(postgres, location, store, chat, tmp_path, to):
    ref = chat.put(noise(20_000))
    target = postgres.new_url() if to == "database" else tmp_path / "copy"
    schema = schema_of(location)
    with ThreadPoolExecutor() as pool, postgres.connect() as first, postgres.connect() as second:
        # The copy is held back after its audit record, and then stopped and cut off as it reads the rows.
        with first.transaction():
            first.execute("SELECT pg_advisory_xact_lock(%s)", [store._services.index.engine._link.packs.lock])
            copying = pool.submit(store.admin.copy, target)
            until(lambda: waiting(postgres))
            second.execute(f"BEGIN; LOCK {schema}.rows")
        cut = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted AND locktype = 'relation'"
        until(lambda: postgres.sql(cut))
        second.execute("COMMIT")
        copying.result()
    with casstore.open(target, key=KEY, create=False) as copied:
        assert copied.session("chat-1", workspace="acme", subject="alice").get(ref) == noise(20_000)
        assert copied.admin.verify().ok
