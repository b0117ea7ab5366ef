"""PostgreSQL as people run it: behind a pooler, restarted, with timeouts, read-only, and with few rights."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import casstore
from casstore import JournalEvent
from casstore.core.owner import HiddenSession
from casstore_index.postgres import transaction
from tests.postgres.support import blocked_writes, connections, schema_of, waiting
from tests.servers import Postgres
from tests.support import KEY, MIB, STAGED_BYTES, noise, until

pytestmark = pytest.mark.engine("postgres")


@pytest.fixture
def own_database(postgres, location):
    """The name and URL of a database whose settings a test may change."""
    name = schema_of(location)
    postgres.sql(f"CREATE DATABASE {name}")
    return name, location.replace("/postgres?", f"/{name}?") + f"&application_name={name}"


def upload_around(store, event):
    def pieces():
        yield noise(STAGED_BYTES)
        event()
        yield noise(MIB, 1)

    chat = store.session("s")
    assert chat.get(chat.put(pieces())) == noise(STAGED_BYTES) + noise(MIB, 1)
    assert store.admin.verify().ok


def cut_off(postgres, location):
    assert connections(postgres, location, "pg_terminate_backend(pid, 5000)")


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_that_shares_sessions_is_refused(postgres, pooler, location, mode, round_robin):
    url = pooler(pool_mode=mode, server_round_robin=round_robin).in_front_of(location)
    if round_robin:
        with ThreadPoolExecutor() as pool:  # So that it has several sessions to go round.
            list(pool.map(lambda _: postgres.sql("SELECT pg_sleep(0.1)", at=url.partition("?")[0]), range(3)))
    for _ in range(3):
        with pytest.raises(casstore.StoreUnavailable, match="pool_mode=session"):
            casstore.open(url, key=KEY)
    assert not postgres.sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", schema_of(location))


def test_a_pooler_in_session_mode_works_and_may_restart(pooler, location, open_store):
    bouncer = pooler(pool_mode="session")
    with casstore.open(bouncer.in_front_of(location), key=KEY) as store, ThreadPoolExecutor() as pool:
        following = pool.submit(lambda: next(store.session("j").journal("run").follow(0)))
        upload_around(store, lambda: (bouncer.kill(), bouncer.start(), open_store().admin.sweep()))
        open_store().session("j").journal("run").append([JournalEvent(type="hello")])
        assert following.result(timeout=10).type == "hello"
        assert store.session("s").erase().complete
        store.admin.compact()


def test_an_upload_outlasts_a_restart_while_another_host_sweeps():
    with Postgres() as server, casstore.open(server.url + "?connect_timeout=60", key=KEY) as store:

        def restart():
            until(lambda: server.sql("SELECT count(*) > 500 FROM casstore.rows") == [(True,)])
            server.kill()
            server.start()
            with casstore.open(server.url, key=KEY) as other:
                assert not other.admin.sweep().erased

        upload_around(store, restart)


def test_a_sweep_gives_a_host_that_is_cut_off_time_to_return(postgres, relay, location, named, store):
    def interruption():
        until(lambda: postgres.sql(f"SELECT count(*) > 500 FROM {schema_of(location)}.rows") == [(True,)])
        looking = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT number FROM%'"
        with ThreadPoolExecutor() as pool:
            with relay.silence():
                cut_off(postgres, location)
                sweep = pool.submit(store.admin.sweep)
                until(lambda: postgres.sql(looking))
            assert not sweep.result().erased

    with casstore.open(relay.in_front_of(named), key=KEY) as uploader:
        upload_around(uploader, interruption)


def test_a_fork_outlasts_a_lost_connection_and_a_sweep(postgres, location, named, store, monkeypatch):
    def publish(*arguments, publish=HiddenSession.publish):
        cut_off(postgres, location)
        assert not store.admin.sweep().erased
        publish(*arguments)

    ref = store.session("s").put(noise(MIB))
    monkeypatch.setattr(HiddenSession, "publish", publish)
    with casstore.open(named, key=KEY) as other:
        assert other.session("s").fork("fork").get(ref) == noise(MIB)


@pytest.mark.parametrize("is_new", [True, False])
def test_an_import_outlasts_a_lost_connection_and_a_sweep(postgres, location, named, store, is_new):
    def records():
        for number in range(12):
            yield casstore.ImportRecord("log", {"body": casstore.Message("tool", f"{number} {text}")})
        cut_off(postgres, location)
        assert not store.admin.sweep().erased

    text = "a line of output\n" * (MIB // 17)
    if not is_new:
        store.session("s").put(b"earlier")
    with casstore.open(named, key=KEY) as importer:
        importer.session("s").import_records(records())
    assert len(list(store.session("s").messages())) == 12


def test_the_servers_timeouts_stop_neither_an_upload_nor_an_erasure(postgres, own_database, monkeypatch):
    def outlast_the_timeouts():
        with postgres.connect(url.partition("?")[0]) as idler:
            ask = "SELECT 1 FROM pg_stat_activity WHERE pid = %s", idler.info.backend_pid
            until(lambda: not postgres.sql(*ask))

    def commit(txn, commit_id, commit=transaction.PostgresTransaction.commit):
        txn.ask(("SELECT pg_sleep(0.6)", ()))
        outlast_the_timeouts()
        commit(txn, commit_id)

    name, url = own_database
    with casstore.open(url, key=KEY) as store:
        ref = store.session("small").put(b"to be revoked")
    for setting in "idle_session_timeout", "idle_in_transaction_session_timeout":
        postgres.sql(f"ALTER DATABASE {name} SET {setting} = '500ms'")
    with casstore.open(url, key=KEY) as store, casstore.open(url, key=KEY) as other:
        upload_around(store, lambda: (outlast_the_timeouts(), other.admin.sweep()))
    postgres.sql(f"ALTER DATABASE {name} SET statement_timeout = '500ms'")
    with casstore.open(url, key=KEY) as store:
        monkeypatch.setattr(transaction.PostgresTransaction, "commit", commit)
        assert store.session("small").revoke(ref).complete


def test_a_write_that_the_server_ends_for_idling_is_made_once(postgres, location, named, monkeypatch):
    def commit(txn, commit_id):
        monkeypatch.undo()
        until(lambda: not connections(postgres, location))
        txn.commit(commit_id)

    with casstore.open(named + "&options=-cidle_in_transaction_session_timeout%3D300", key=KEY) as store:
        chat = store.session("s")
        chat.commit([casstore.Message("user", "first")])
        monkeypatch.setattr(transaction.PostgresTransaction, "commit", commit)
        assert chat.commit([casstore.Message("user", "second")]).source == 2


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("wait_timeout=1", "waited too long for a lock"),
        ("options=-clock_timeout%3D300", "waited too long for a lock"),
        ("options=-cstatement_timeout%3D1000", "statement timeout"),
    ],
)
def test_a_wait_for_a_lock_runs_out_and_holds_nothing(postgres, location, named, chat, limit, cause):
    with casstore.open(f"{named}&{limit}", key=KEY) as store:
        with blocked_writes(postgres, location), pytest.raises(casstore.StoreUnavailable) as kept:
            store.session("s").put(b"late")
        assert cause in str(kept.value) and "may not" not in str(kept.value)
        until(lambda: connections(postgres, location, "state") == [("idle",)])
        store.session("s").put(b"in time")


def test_a_wait_for_the_pool_runs_out(named):
    entered, leave = threading.Event(), threading.Event()
    url = named + "&max_connections=1&wait_timeout=1"
    with casstore.open(url, key=KEY) as store, ThreadPoolExecutor() as pool:
        pool.submit(store._services.index.engine.freeze, lambda *_: (entered.set(), leave.wait(30)))
        assert entered.wait(30)
        with pytest.raises(casstore.StoreUnavailable, match="waited 1 s for one of its max_connections=1"):
            store.sessions()
        leave.set()


def test_a_server_that_goes_silent_is_reported_and_then_used_again(relay, location, store):
    with casstore.open(relay.in_front_of(location) + "&connect_timeout=2", key=KEY) as relayed:
        ref = relayed.session("s").put(b"kept")
        with relay.silence(), pytest.raises(casstore.StoreUnavailable, match="server is silent"):
            relayed.session("s").get(ref)
        assert relayed.session("s").get(ref) == b"kept"


def test_a_connection_that_goes_silent_is_replaced(relay, location, store):
    with casstore.open(relay.in_front_of(location) + "&connect_timeout=2", key=KEY) as relayed:
        relayed.session("s").put(b"first")
        relay.forget_connections()
        relayed.session("s").put(b"second")
    assert len(store.session("s").payloads()) == 2


def test_a_busy_server_is_not_taken_for_a_silent_one(postgres, location, named, store):
    with casstore.open(named + "&connect_timeout=2", key=KEY) as patient, ThreadPoolExecutor() as pool:
        with blocked_writes(postgres, location):
            put = pool.submit(patient.session("s").put, b"slow")
            until(lambda: (True,) in connections(postgres, location, "now() - query_start > '3 s'"))
        assert store.session("s").get(put.result()) == b"slow"


def test_unused_connections_close(postgres, location, named):
    with casstore.open(named + "&max_connections=4", key=KEY) as store, ThreadPoolExecutor(8) as pool:
        assert store.state.wait(0, timeout=0.1) is None
        with blocked_writes(postgres, location):
            puts = pool.map(store.session("s").put, "abcdefgh")
            until(lambda: waiting(postgres) == 4)
        assert len(set(puts)) == 8
        until(lambda: len(connections(postgres, location)) == 1)
    with casstore.open(named + "&idle_timeout=1", key=KEY) as store:
        until(lambda: not connections(postgres, location))
        assert len(store.session("s").payloads()) == 8


def test_two_thousand_followers_share_a_few_connections_and_locks(postgres, location, named, store):
    def follow(number):
        with pytest.raises(casstore.StoreUnavailable, match="closed"):
            for event in followed.session(f"s{number}").journal("run").follow(0):
                seen.append((number, event.type))

    seen = []
    with ThreadPoolExecutor(2000) as pool, casstore.open(named, key=KEY) as followed:
        followers = pool.map(follow, range(2000))
        until(lambda: len(followed._services.index.engine._link.wakeups._waiters) == 2000)
        store.session("s1234").journal("run").append([JournalEvent(type="hello")])
        until(lambda: seen)
        assert len(connections(postgres, location)) <= 18
        assert len(postgres.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")) < 600
    assert len(list(followers)) == 2000 and seen == [(1234, "hello")]


def test_writes_resume_after_a_time_of_being_read_only(postgres, own_database, objects):
    @contextmanager
    def read_only():
        postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        cut_off(postgres, f"={name}")
        yield
        postgres.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    name, url = own_database
    with casstore.open(url, key=KEY, objects=objects) as store, ThreadPoolExecutor(4) as pool:
        chat = store.session("s")
        ref = chat.put(b"before")
        with read_only():
            with pytest.raises(casstore.StoreUnavailable, match=r"read-only transaction$"):
                chat.put(b"during")
            assert set(pool.map(chat.get, [ref] * 20)) == {b"before"}
            assert store.state.wait(0, timeout=0.1) is None
        assert chat.get(chat.put(noise(MIB))) == noise(MIB)


def test_a_poolers_read_only_session_is_not_used_again(postgres, pooler, own_database):
    name, url = own_database
    casstore.open(url, key=KEY).close()
    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with casstore.open(pooler(pool_mode="session").in_front_of(url), key=KEY) as store:
        postgres.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        with suppress(casstore.StoreUnavailable):  # The pooler has a second session from that time.
            store.session("s").put(b"first")
        assert store.session("s").get(store.session("s").put(b"second")) == b"second"


def test_a_role_that_owns_nothing_can_do_all_but_compact(postgres, location, store):
    role = schema_of(location)
    postgres.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'password'")
    postgres.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {role} TO {role}")
    url = location.replace("casstore@", f"{role}:password@")
    with pytest.raises(casstore.StoreUnavailable, match="USAGE"):
        casstore.open(url, key=KEY)
    postgres.sql(f"GRANT USAGE ON SCHEMA {role} TO {role}")
    with casstore.open(url, key=KEY) as limited:
        upload_around(limited, limited.admin.sweep)
        assert limited.session("s").erase().complete
        with pytest.raises(casstore.StoreUnavailable, match="role that owns its tables"):
            limited.admin.compact()
    assert store.admin.compact() > 0
