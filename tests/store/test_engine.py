"""What the index needs from any engine."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casstore.core.locations import open_index
from casstore_index.engine import SLOT_BYTES
from tests.support import KEY, Child

# They sort after every key of the store itself.
keys = st.binary(max_size=2).map(b"z".__add__)
batches = st.dictionaries(keys, st.none() | st.binary(max_size=8) | st.just(bytes(9000)))


@pytest.fixture
def db(location):
    index = open_index(location, KEY, create=True, objects=None)
    yield index.engine
    index.close()


def put(db, changes):
    db.write(lambda update: update.apply(changes), [b"lock"])


@settings(max_examples=30)
@given(st.lists(st.tuples(batches, keys, keys, st.booleans()), max_size=4), st.integers(1, 5))
def test_it_is_an_ordered_dictionary(db, steps, limit):
    db.write(lambda update: update.clear(b"z", b"{", 10**6), None, alone=True)
    model = {}
    for changes, start, stop, clears in steps:
        model = {key: value for key, value in sorted((model | changes).items()) if value is not None}
        between = [item for item in model.items() if start <= item[0] < stop]

        def check(snapshot, model=model, asked=[*changes, start], bounds=(start, stop), between=between):  # noqa: B006
            assert snapshot.get_many(asked) == {key: model[key] for key in asked if key in model}
            assert snapshot.get(asked[0]) == model.get(asked[0])
            assert snapshot.scan(*bounds, limit) == between[:limit]
            assert snapshot.scan(*bounds, limit, reverse=True) == between[::-1][:limit]

        db.write(lambda update, changes=changes: (update.apply(changes), check(update)), [b"lock"])
        db.read(check)
        if clears:
            db.write(lambda update, bounds=(start, stop): update.clear(*bounds, 10**6), None, alone=True)
            model = {key: value for key, value in model.items() if not start <= key < stop}


def test_a_lone_write_that_fails_changes_nothing(db):
    with pytest.raises(ZeroDivisionError):
        db.write(lambda update: (update.apply({b"z": b"1"}), update.get(b"z"), 1 / 0), None, alone=True)
    assert db.read(lambda snapshot: snapshot.get(b"z")) is None


@pytest.mark.parametrize("named", [[b"lock"], [], None])
def test_a_lock_keeps_updates_from_being_lost(db, named):
    def increment(update):
        update.lock(b"lock")
        update.apply({b"z": (update.get(b"z") or b"") + b"."})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: db.write(increment, named), range(80)))
    assert db.read(lambda snapshot: snapshot.get(b"z")) == b"." * 80


def test_a_snapshot_is_one_state(db):
    stop = threading.Event()

    def write():
        while not stop.is_set():
            put(db, dict.fromkeys([b"z1", b"z2", b"z3"], os.urandom(4)))

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            for _ in range(200):
                assert db.read(lambda snapshot: snapshot.get(b"z1") == snapshot.get(b"z2"))
                assert db.read(
                    lambda snapshot: snapshot.get(b"z1") == dict(snapshot.scan(b"z3", b"{", 1)).get(b"z3")
                )
        finally:
            stop.set()
        writing.result()


def test_slots_are_overwritten(db):
    for value in b"a" * SLOT_BYTES, b"b" * SLOT_BYTES:
        db.write(lambda update, value=value: update.slots.write({5: value}), None)
    assert db.read(lambda snapshot: snapshot.slots.read_many([5, 99])) == [b"b" * SLOT_BYTES, b""]
    assert db.freeze(lambda snapshot, slots: slots[4:]) == [bytes(SLOT_BYTES), b"b" * SLOT_BYTES]


def test_a_waiter_sees_another_process_write_and_is_not_woken_by_the_rest(db):
    probes = []

    def probe(snapshot):
        probes.append(1)
        return snapshot.get(b"z")

    assert db.wait_for(probe, b"lock", 0.05) is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(db.wait_for, probe, b"lock", 60)
        for number in range(40):
            db.write(lambda update, number=number: update.apply({b"zz": bytes(number)}), [b"other"])
            threading.Event().wait(0.01)
        Child(put, db, {b"z": b"here"}).result()
        assert waiting.result() == b"here"
    assert len(probes) < 20


def test_a_beacon_is_lit_until_it_is_closed_or_dropped(db):
    closed, dropped = db.light_beacon(), db.light_beacon()
    ids = closed.id, dropped.id
    assert Child(lambda: list(map(db.is_lit, ids))).result() == list(map(db.is_lit, ids)) == [True, True]
    closed.close()
    del dropped
    assert list(map(db.is_lit, ids)) == Child(lambda: list(map(db.is_lit, ids))).result() == [False, False]
