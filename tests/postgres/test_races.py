"""Calls that LMDB's single writer would keep apart, and that here run side by side."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import casstore
import casstore.aio
from casstore_index.postgres.transaction import SlotRows
from tests.postgres.support import blocked_writes, schema_of, waiting
from tests.support import KEY, prose, until

pytestmark = pytest.mark.engine("postgres")


def in_order(postgres, location, *calls):
    """Each call starts once those before it hold their locks or wait for them. Gives their futures."""
    with ThreadPoolExecutor(len(calls)) as pool, blocked_writes(postgres, location):
        futures = []
        for call in calls:
            futures.append(pool.submit(call))
            until(lambda: waiting(postgres) == len(futures))
    return futures


def deadlocks(postgres):
    return (postgres.folder / "log").read_text().count("deadlock detected")


@pytest.mark.parametrize("look", ["session", "export"])
def test_an_audited_read_does_not_deadlock_with_an_erasure(postgres, location, store, tmp_path, look):
    chat = store.session("s")
    ref, before = chat.put(b"to be revoked"), deadlocks(postgres)
    store.admin.session("s")
    looks = {"session": lambda: store.admin.session("s"), "export": lambda: chat.export(tmp_path / "bag")}
    calls = lambda: chat.put(b"first in line"), lambda: chat.revoke(ref), looks[look]
    assert all(future.result() for future in in_order(postgres, location, *calls))
    assert deadlocks(postgres) == before


def test_a_hold_stops_the_erasure_that_queued_behind_it(postgres, location, store):
    chat = store.session("s")
    ref = chat.put(b"evidence")
    _, erasure = in_order(postgres, location, lambda: store.admin.hold(session="s", reason="r"), chat.erase)
    assert isinstance(erasure.exception(), casstore.LegalHold)
    assert chat.get(ref) == b"evidence"


def test_a_subjects_erasure_takes_the_session_that_was_being_created(postgres, location, store):
    def create():
        return store.session("new", subject="alice").put(b"hers")

    _, erasure = in_order(postgres, location, create, lambda: store.admin.erase_subject("alice"))
    assert [item.session_id for item in erasure.result().erased] == ["new"]
    assert store.sessions() == []


def test_a_fork_is_not_upset_when_a_sweep_gives_the_audit_log_a_new_key(
    postgres, location, open_store, monkeypatch
):
    """A fork looks in the log's scope for queued erasures. The sweep starts just as it fetches that key."""
    operator, read_slot = open_store(), SlotRows.read
    operator.admin.rotate_key(KEY)  # This marks every scope, and the log is the only one so far.
    chat, sweeps = open_store().session("s"), []
    ref = chat.put(b"kept")

    def read_after_a_sweep(slots, number):
        if number and not sweeps:
            sweeps.append(None)
            sweeps[0] = pool.submit(operator.admin.sweep)
            until(lambda: sweeps[0].done() or waiting(postgres))
        return read_slot(slots, number)

    monkeypatch.setattr(SlotRows, "read", read_after_a_sweep)
    with ThreadPoolExecutor(1) as pool:
        fork = chat.fork("copy")
    assert sweeps[0].result().erased
    assert [fork.get(each.ref) for each in fork.payloads()] == [chat.get(ref)]


def test_a_call_may_name_more_scopes_than_the_server_has_locks(store):
    assert store.catalog().prune([f"name-{number}" for number in range(30_000)]).erased == ()


def test_scope_numbers_are_reused_under_forks_sweeps_and_rotations(open_store):
    stores = [open_store() for _ in range(3)]

    def churn(number):
        for turn in range(6):
            one, other = stores[turn % 3], stores[(turn + 1) % 3]
            subject, text = f"subject-{number}", prose(3000, 10 * number + turn)
            ref = one.session(f"s{number}", subject=subject).put(text)
            fork = other.session(f"s{number}", subject=subject).fork(f"f{number}")
            assert [fork.get(each.ref) for each in fork.payloads()] == [text]
            fork.revoke(ref)
            assert other.admin.erase_subject(subject).complete if turn % 2 else fork.erase().complete
            with suppress(casstore.SessionNotFound):
                one.session(f"s{number}", subject=subject).erase()

    with ThreadPoolExecutor(4) as pool:
        churning = [pool.submit(churn, number) for number in range(4)]
        while not all(future.done() for future in churning):
            stores[0].admin.rotate_key(KEY)
            assert stores[1].admin.sweep().complete
        for future in churning:
            future.result()
    assert stores[2].sessions() == []


def test_a_loop_makes_handles_without_waiting_and_still_loses_no_update(postgres, location, store):
    async def main():
        twin = casstore.aio.Store(store)
        with postgres.connect() as outsider, outsider.transaction():
            outsider.execute("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            outsider.execute(f"LOCK {schema_of(location)}.rows")  # No read can end until this does.
            first, *others = [twin.session("s") for _ in range(20)]
        await first.commit([], "second")
        for other in others:
            with pytest.raises(casstore.StaleRevision):
                await other.commit([], "lost")
        assert await others[0].context() == b"second"
        await others[0].commit([], "third")

    store.session("s").commit([], "first")
    asyncio.run(main())
