import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import casstore
from casstore import JournalEvent, Message
from tests.servers import Postgres
from tests.support import KEY, Child, in_new_interpreter, prose, until

pytestmark = pytest.mark.engine("postgres")


@pytest.fixture
def relayed(relay, location, store):
    with casstore.open(relay.in_front_of(location), key=KEY) as store:
        yield store.session("chat-1", workspace="acme", subject="alice")


def test_small_calls_take_few_round_trips(relay, relayed, chat):
    context = prose(50_000)
    relayed.commit([Message("user", "first")], context)
    assert relay.count(lambda: relayed.put(prose(900, 1))) == 2
    assert (
        relay.count(lambda: relayed.commit([Message("user", prose(900, 2))], context + prose(3000, 3))) <= 2
    )
    elsewhere = chat.put(prose(9000, 4))
    assert relay.count(lambda: relayed.put(prose(900, 5))) <= 3
    assert relay.count(lambda: relayed.get(elsewhere)) == 2
    assert relay.count(lambda: relayed.get(elsewhere)) == 1


@pytest.mark.parametrize("delivered", [False, True])
@pytest.mark.parametrize("trip", [1, 2])
def test_a_lost_connection_applies_a_write_once(relay, relayed, chat, trip, delivered):
    relayed.commit([Message("user", "first")])
    relay.cut(trip=trip, delivered=delivered)
    assert relayed.commit([Message("user", "second")]).source == 2
    assert relay.trips > 2
    assert [message.content for message in chat.messages()] == ["first", "second"]


@pytest.fixture
def undisturbed(relay, relayed):
    """Appends an event, for a writer whose appends have come down to one round trip."""

    def append(payload):
        return relayed.journal("run").append([JournalEvent("step", payload)])[0].sequence

    assert [relay.count(lambda: append("first")) for _ in range(3)][-1] == 1
    return append


@pytest.mark.parametrize("delivered", [False, True])
def test_a_lost_connection_applies_a_write_of_one_trip_once(relay, undisturbed, chat, delivered):
    relay.cut(trip=1, delivered=delivered)
    assert undisturbed("second") == 4
    assert [event.payload for event in chat.journal("run").follow(3, timeout=0)] == ["second"]


def test_a_write_of_one_trip_overwrites_nobody(undisturbed, chat):
    chat.journal("run").append([JournalEvent("step", "between")])
    assert undisturbed("second") == 5
    assert [event.payload for event in chat.journal("run").follow(3, timeout=0)] == ["between", "second"]


def test_a_write_of_one_trip_wakes_a_waiter(postgres, undisturbed, chat):
    with ThreadPoolExecutor() as pool:
        following = pool.submit(lambda: next(chat.journal("run").follow(3)))
        until(
            lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock'")
        )
        undisturbed("second")
        assert following.result(timeout=10).payload == "second"


def test_puts_made_together_all_learn_that_they_may_have_landed(relay, location, chat):
    async def put_both(session):
        return await asyncio.gather(session.put("a"), session.put("b"), return_exceptions=True)

    with casstore.open(relay.in_front_of(location) + "&connect_timeout=2", key=KEY) as store:
        session = store.session(chat.id, workspace=chat.workspace, subject=chat.subject)
        session.put("first")
        relay.refuse_connections()
        relay.cut(trip=2, delivered=True)
        errors = asyncio.run(put_both(casstore.aio.Session(session)))
    assert ["may or may not" in str(error) for error in errors] == [True, True]


def test_a_large_read_that_starts_again_leaves_the_garbage_collector_silent(location):
    program = """
        import gc, os
        chat = store.session("chat")
        ref = chat.put(os.urandom(6 << 20))
        for _ in range(5):
            chat.get(ref)
            gc.collect()
    """
    in_new_interpreter(location, program)


def test_what_a_process_last_saw_is_never_served_stale(open_store):
    one, other = open_store().session("s"), open_store().session("s")
    ref = one.put(prose(2000))
    assert one.get(ref) == other.get(ref)
    other.revoke(ref)
    for call in lambda: one.get(ref), lambda: one.put(prose(2000)):
        with pytest.raises(casstore.PayloadRevoked):
            call()
    other.erase()
    assert one.get(one.put(prose(2000))) == prose(2000)


def test_a_blocked_writer_holds_up_only_its_own_session(postgres, location, store):
    blocked, free = store.session("blocked"), store.session("free")
    blocked.put(b"first")
    schema = location.rpartition("=")[2]
    keys = [key for (key,) in postgres.sql(f"SELECT key FROM {schema}.rows WHERE key > 'r'")]
    free.put(b"first")
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres.url) as outsider:
        outsider.execute(f"SELECT FROM {schema}.rows WHERE key = ANY(%s) FOR UPDATE", [keys])
        waiting = pool.submit(blocked.put, b"second")
        until(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert free.get(free.put(b"second")) == b"second"
        assert not waiting.done()
    assert blocked.get(waiting.result()) == b"second"


def test_more_threads_than_connections_create_and_erase_at_once(store):
    def churn(number):
        session = store.session(f"s{number}")
        session.revoke(session.put(prose(1000, number)))
        return session.delete() if number % 2 else session.erase()

    with ThreadPoolExecutor(24) as pool:
        assert all(receipt.complete for receipt in pool.map(churn, range(48)))
    assert len(store.admin.audit()) == 96


def test_a_waiter_is_woken_by_another_process_and_does_not_poll(postgres, relay, relayed, chat):
    journal = relayed.journal("run")
    with ThreadPoolExecutor() as pool:
        following = pool.submit(lambda: next(journal.follow(0)))
        until(lambda: postgres.sql("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"))
        until(lambda: not relay.count(lambda: time.sleep(0.3)))
        Child(lambda: bool(chat.journal("run").append([JournalEvent(type="hello")]))).result()
        assert following.result(timeout=10).type == "hello"


def test_writers_outlast_a_server_crash():
    with Postgres() as server, casstore.open(server.url + "?connect_timeout=60", key=KEY) as store:
        stop, writers = threading.Event(), set()

        def write(number):
            session, count = store.session(f"s{number}"), 0
            while not stop.is_set():
                count += 1
                assert session.commit([Message("user", f"turn {count}")]).source == count
                writers.add(number)
            return count

        with ThreadPoolExecutor() as pool:
            counts = pool.map(write, range(4))
            try:
                for _ in range(3):
                    until(lambda: len(writers) == 4)
                    server.kill()
                    writers.clear()
                    server.start()
            finally:
                stop.set()
        for number, count in enumerate(counts):
            turns = [message.content for message in store.session(f"s{number}").messages()]
            assert turns == [f"turn {turn + 1}" for turn in range(count)]
        assert store.admin.verify().ok


def test_a_server_that_stays_down_is_reported_and_then_used_again():
    with Postgres() as server, casstore.open(server.url + "?connect_timeout=2", key=KEY) as store:
        ref = store.session("s").put(b"kept")
        server.kill()
        with pytest.raises(casstore.StoreUnavailable, match="refused"):
            store.session("s").put(b"not kept")
        server.start()
        assert [payload.ref for payload in store.session("s").payloads()] == [ref]
