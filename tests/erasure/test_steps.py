"""A large erasure goes in short steps, between which everything else carries on."""

import asyncio
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import casstore
import casstore.aio
from casstore import Message
from casstore.erasure.scrub import Scrub
from casstore_index import chores, index
from casstore_index.index import Index
from casstore_index.local.environment import LmdbUpdate as LmdbTransaction
from casstore_index.shredder import Shredder
from tests.erasure.support import MARKER, TEXT, long
from tests.forensics import recover, seize
from tests.support import DAY, KEY, STAGED_BYTES, noise, short_steps

STEP_ROWS = 16
PATIENCE = 60

on_lmdb = pytest.mark.engine("lmdb")


@pytest.fixture(autouse=True)
def _short_steps():
    with short_steps(STEP_ROWS), mock.patch.object(index, "EMBARGO_WAIT_SECONDS", PATIENCE):
        yield


@pytest.fixture
def doomed(chat):
    """A payload in a session that is many steps large."""
    chat.commit([Message("user", f"message {number}") for number in range(60)], "a context")
    chat.records.write(put=[("notes", f"key {number}", number) for number in range(60)])
    return chat.put(long(TEXT).encode() + noise(1_500_000))


def elsewhere(work):
    """On another thread, so that it would wait for any lock that the caller holds."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result(PATIENCE)


def call_at(monkeypatch, owner, name, work):
    """Run `work` whenever this thread is about to make that call."""
    original, thread = getattr(owner, name), threading.current_thread()

    def call(*args, **options):
        if threading.current_thread() is thread:
            work()
        return original(*args, **options)

    monkeypatch.setattr(owner, name, call)


def once_embargoed(monkeypatch, store, chat, work):
    """Run `work` once, when an erasure has embargoed the session and is about to plan."""
    pending = [work]

    def check():
        entry = elsewhere(
            lambda: store._services.index.read(lambda txn: txn.directory.get(chat._owner.address))
        )
        if entry.embargo and pending:
            pending.pop()()

    call_at(monkeypatch, Index, "planning", check)
    return pending


def cut_short(monkeypatch, erase):
    """Leave the session with its rows under two keys."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        steps = itertools.count()

        def interrupt():
            if next(steps) == 3:
                raise KeyboardInterrupt

        call_at(patch, chores, "_move", interrupt)
        erase()


@on_lmdb
@pytest.mark.parametrize("action", ["revoke", "erase", "archive", "sweep"])
def test_no_commit_changes_more_than_a_few_steps_rows(store, chat, doomed, monkeypatch, action):
    if action == "archive":
        chat.put("for the auditors", retention="compliance")
    if action == "sweep":
        chat.records.write(put=[("notes", "key 0", "overwritten")])
    sizes, apply, clear = [0], LmdbTransaction.apply, LmdbTransaction.clear

    def counted_apply(txn, changes):
        sizes[-1] += len(changes)
        apply(txn, changes)

    def counted_clear(*args):
        sizes[-1] += (count := clear(*args))
        return count

    monkeypatch.setattr(LmdbTransaction, "apply", counted_apply)
    monkeypatch.setattr(LmdbTransaction, "clear", counted_clear)
    call_at(monkeypatch, Index, "shred", lambda: sizes.append(0))
    {"revoke": lambda: chat.revoke(doomed), "sweep": store.admin.sweep}.get(action, chat.erase)()
    assert sum(sizes) > 20 * STEP_ROWS and max(sizes) <= 3 * STEP_ROWS


@on_lmdb
def test_the_session_is_read_and_written_while_its_rows_move(store, chat, doomed, monkeypatch):
    notes, texts = dict(chat.records.scan("notes")), [each.content for each in chat.messages()]
    turns = itertools.count()

    def use():
        number = next(turns)
        gone, changed = f"key {2 * number}", f"key {2 * number + 1}"
        chat.records.write(put=[("notes", changed, "new")], delete=[("notes", gone)])
        notes.pop(gone, None)
        notes[changed] = "new"
        chat.commit([Message("user", f"turn {number}")], f"context {number}")
        texts.append(f"turn {number}")
        check()

    def check():
        assert dict(chat.records.scan("notes")) == notes
        assert [each.content for each in chat.messages()] == texts
        assert len(chat.payloads()) == len(texts) + 1
        assert [info.id for info in store.sessions()] == [chat.id]
        assert store.admin.verify().problems == []

    before = seize(store.location)
    with monkeypatch.context() as patch:
        call_at(patch, chores, "_move", lambda: elsewhere(use))
        # Between the reading of a load and its copying, too.
        call_at(patch, chores, "_Load", lambda: elsewhere(use))
        assert chat.revoke(doomed).complete
    assert next(turns) > 10 and MARKER not in recover(store.location, before)
    check()


@on_lmdb
def test_only_the_sessions_own_writers_wait_for_the_plan(store, chat, doomed, monkeypatch):
    other = store.session("other")
    with ThreadPoolExecutor(1) as thread:
        own, is_waiting, wait_out = [], threading.Event(), Index.wait_out
        monkeypatch.setattr(Index, "wait_out", lambda *args: (is_waiting.set(), wait_out(*args)))

        def meanwhile():
            own.append(thread.submit(chat.put, "late"))
            assert is_waiting.wait(PATIENCE)
            elsewhere(lambda: (other.revoke(other.put("its own erasure")), chat.get(doomed)))
            assert not own[0].done()

        once_embargoed(monkeypatch, store, chat, meanwhile)
        chat.revoke(doomed)
        assert chat.get(own[0].result(PATIENCE)) == b"late"


@on_lmdb
def test_a_task_does_not_wait_for_another_sessions_plan(store, chat, doomed, clock, monkeypatch):
    async def meanwhile():
        async with casstore.aio.open(store.location, key=KEY, clock=clock) as opened:
            own = opened.session(chat.id, workspace="acme", subject="alice").put("late")
            own, other = asyncio.create_task(own), asyncio.create_task(opened.session("other").put("on time"))
            await other
            is_served.set()
            await own

    is_served = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        loops = []

        def start():
            loops.append(thread.submit(asyncio.run, meanwhile()))
            assert is_served.wait(PATIENCE)

        once_embargoed(monkeypatch, store, chat, start)
        chat.revoke(doomed)
        loops[0].result(PATIENCE)


@on_lmdb
def test_the_wait_for_a_plan_runs_out(store, chat, doomed, monkeypatch):
    def meanwhile():
        with pytest.raises(casstore.StoreUnavailable, match="for an erasure in the same session"):
            elsewhere(lambda: chat.put("late"))

    monkeypatch.setattr(index, "EMBARGO_WAIT_SECONDS", 0.05)
    pending = once_embargoed(monkeypatch, store, chat, meanwhile)
    assert chat.revoke(doomed).complete and not pending


@on_lmdb
@pytest.mark.parametrize("action", ["revoke", "erase"])
def test_a_hold_that_is_placed_during_the_plan_stops_the_erasure(store, chat, doomed, monkeypatch, action):
    data = chat.get(doomed)
    once_embargoed(monkeypatch, store, chat, lambda: elsewhere(lambda: store.admin.hold(subject="alice")))
    with pytest.raises(casstore.LegalHold):
        chat.revoke(doomed) if action == "revoke" else chat.erase()
    assert chat.get(doomed) == data and chat.put(data) == doomed


@on_lmdb
def test_a_plan_that_is_always_overtaken_is_made_under_the_lock(store, chat, doomed, monkeypatch):
    bystanders = itertools.count()
    store.admin.hold(subject="bob")
    store.admin.sweep()

    def overtake():
        store.admin.release_hold(store.admin.hold(subject=f"user-{next(bystanders)}"))
        store.admin.sweep()  # It re-keys the scope of holds, which every plan reads.

    call_at(monkeypatch, Index, "planning", lambda: elsewhere(overtake))
    assert chat.revoke(doomed).complete and next(bystanders) > 3


@on_lmdb
@pytest.mark.parametrize("way", ["open", "sweep", "repeat", "revoke another", "erase", "archive"])
def test_an_erasure_that_was_cut_short_is_finished(open_store, store, chat, doomed, monkeypatch, way):
    before = seize(store.location)
    cut_short(monkeypatch, lambda: chat.revoke(doomed))
    assert MARKER in recover(store.location, before) and store.admin.verify().ok
    {
        "open": open_store,
        "sweep": store.admin.sweep,
        "repeat": lambda: chat.revoke(doomed),
        "revoke another": lambda: chat.revoke(chat.put("another")),
        "erase": chat.erase,
        "archive": lambda: (chat.put("kept", retention="compliance"), chat.delete()),
    }[way]()
    assert MARKER not in recover(store.location, before)
    assert store.admin.compact() > 1_000_000


@on_lmdb
@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize("first", ["scrub", "revoke"])
def test_a_scrub_that_finds_nothing_still_finishes_an_erasure_that_was_cut_short(
    store, chat, doomed, monkeypatch, first, everywhere
):
    scrub, before = store.admin.scrub if everywhere else chat.scrub, seize(store.location)
    cut_short(monkeypatch, lambda: chat.scrub(MARKER) if first == "scrub" else chat.revoke(doomed))
    assert scrub(MARKER, dry_run=True).erased == () and MARKER in recover(store.location, before)
    assert scrub(MARKER).complete
    assert MARKER not in recover(store.location, before)


@on_lmdb
def test_a_scrub_wipes_the_key_of_a_session_that_is_erased_under_it(store, chat, doomed, monkeypatch):
    before, pending = seize(store.location), [chat.erase]

    def erase_without_wiping():
        with mock.patch.object(Index, "pay_wipes", side_effect=SystemExit), pytest.raises(SystemExit):
            pending.pop()()

    call_at(monkeypatch, Scrub, "run", erase_without_wiping)
    assert store.admin.scrub(MARKER).complete and not pending
    assert MARKER not in recover(store.location, before)


@on_lmdb
def test_a_sweep_does_not_return_before_another_has_destroyed_the_old_key(store, chat, doomed, monkeypatch):
    chat.records.write(put=[("notes", "doomed", TEXT.upper())])
    chat.records.write(delete=[("notes", "doomed")])
    before, steps, found = seize(store.location), itertools.count(), []

    def sweep_too():
        if next(steps) == 3:
            found.append(TEXT.upper() in recover(store.location, before))
            elsewhere(store.admin.sweep)
            found.append(TEXT.upper() in recover(store.location, before))

    call_at(monkeypatch, chores, "_move", sweep_too)
    store.admin.sweep()
    assert found == [True, False]


def test_a_copy_made_during_a_move_finishes_it(folder, new_location, open_store, monkeypatch):
    with casstore.open(folder, key=KEY) as source:
        chat = source.session("chat")
        refs = chat.put_many([TEXT, *(f"payload {number}" for number in range(200))])
        cut_short(monkeypatch, lambda: chat.revoke(refs[0]))
        source.admin.rotate_key(KEY[::-1])
        source.admin.rotate_key(KEY)
        source.admin.copy(target := new_location())
    copy = open_store(target)
    assert [copy.session("chat").get(ref) for ref in refs[1:]] == [b"payload %d" % n for n in range(200)]
    assert MARKER not in recover(target)


class TestASubjectOfManySessions:
    COUNT = 3 * STEP_ROWS

    @pytest.fixture(autouse=True)
    def sessions(self, store):
        sessions = [store.session(f"chat-{number:02}", subject="alice") for number in range(self.COUNT)]
        for number, session in enumerate(sessions):
            session.put(f"{TEXT} {number}")
        store.session("bystander", subject="bob").put("stays")
        return sessions

    def test_one_receipt_lists_each_once_and_in_order(self, store, sessions):
        sessions[3].put("for the auditors", retention="compliance")
        sessions[4].delete()
        store.admin.hold(session=sessions[5].id)
        plan, receipt = store.admin.erase_subject("alice", dry_run=True), store.admin.erase_subject("alice")
        ids = [session.id for session in sessions]
        assert [item.session_id for item in receipt.erased] == ids[:4] + ids[6:]
        assert [item.session_id for item in receipt.retained + receipt.held] == [ids[3], ids[5]]
        assert (plan.erased, plan.retained, plan.held) == (receipt.erased, receipt.retained, receipt.held)
        last = store.admin.audit()[-1]
        assert (last.id, last.detail) == (
            receipt.audit_id,
            {"erased": len(ids) - 2, "held": 1, "retained": 1, "queued": store.admin.queued_erasures()[0].id},
        )
        assert {info.id for info in store.sessions()} == {"bystander", ids[5]}

    def test_what_is_forked_or_written_again_between_steps_goes_too(self, store, sessions, monkeypatch):
        forks = itertools.count()

        def fork():
            alive = {info.id for info in store.sessions()}
            survivors = [session for session in sessions if session.id in alive]
            if survivors and (number := next(forks)) < 8:
                survivors[0].fork(f"fork-{number}")
                for gone in [session for session in sessions if session.id not in alive][:1]:
                    store.session(gone.id, subject="alice").put(TEXT)

        before = seize(store.location)
        call_at(monkeypatch, Index, "erase", lambda: elsewhere(fork))
        assert store.admin.erase_subject("alice").complete and next(forks) > 2
        assert [info.id for info in store.sessions()] == ["bystander"]
        assert MARKER not in recover(store.location, before)

    @pytest.mark.parametrize("way", ["open", "sweep", "repeat"])
    @pytest.mark.parametrize("steps", [2, 4])
    def test_one_that_was_cut_short_is_finished(self, open_store, store, clock, monkeypatch, way, steps):
        store.catalog(subject="alice").save("copy", TEXT)
        before, turns = seize(store.location), iter(range(steps))

        def interrupt():
            if next(turns, None) is None:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            call_at(patch, Index, "erase", interrupt)
            store.admin.erase_subject("alice")
        assert (MARKER in recover(store.location, before)) == (steps == 2)
        clock.now += 1
        store.session("begun later", subject="alice").put("new")
        store.catalog(subject="alice").save("later", "new")
        {
            "open": open_store,
            "sweep": store.admin.sweep,
            "repeat": lambda: store.admin.erase_subject("alice"),
        }[way]()
        spared = set() if way == "repeat" else {"begun later"}
        assert {info.id for info in store.sessions()} == {"bystander", *spared}
        assert MARKER not in recover(store.location, before)
        assert way == "repeat" or store.catalog(subject="alice").load("later")[0] == b"new"
        store.admin.sweep()
        assert [entry.action for entry in store.admin.audit()].count("erase-subject") == 1

    def test_their_audit_records_expire_in_steps(self, store, clock):
        store.admin.erase_subject("alice")
        clock.now += 10_000 * DAY
        counts = [item.places["audit log"] for item in store.admin.sweep().erased if item.kind == "audit"]
        assert sum(counts) == self.COUNT + 1 and max(counts) == STEP_ROWS
        assert [entry.action for entry in store.admin.audit()] == ["sweep"]


def test_an_aborted_upload_is_left_to_the_next_sweep(store, chat, monkeypatch):
    with monkeypatch.context() as patch, chat.writer() as writer:
        patch.setattr(Shredder, "rekey", pytest.fail)
        writer.write(long(TEXT).encode() + noise(STAGED_BYTES))
        writer.abort()
    before = seize(store.location)
    assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]
    assert MARKER not in recover(store.location, before)


def test_revoked_content_that_is_uploaded_again_goes_at_once(store, chat):
    data = long(TEXT).encode() + noise(STAGED_BYTES)
    chat.revoke(chat.put(data))
    with pytest.raises(casstore.PayloadRevoked):
        chat.put(data)
    assert MARKER not in recover(store.location)


@on_lmdb
def test_a_dead_erasers_child_does_not_keep_its_embargo_alive(store, chat, doomed, monkeypatch):
    read_end, write_end = os.pipe()

    def fork_and_die():
        if os.fork() == 0:
            os.close(write_end)
            os.read(read_end, 1)
        os._exit(0)

    if (eraser := os.fork()) == 0:
        once_embargoed(monkeypatch, store, chat, fork_and_die)
        chat.revoke(doomed)
        os._exit(1)
    try:
        assert os.waitpid(eraser, 0)[1] == 0
        assert chat.get(chat.put("late")) == b"late" and chat.get(doomed)
    finally:
        os.close(write_end)
        os.close(read_end)
