"""Erasures that a hold blocked: remembered, listed, cancelled, and carried out after the release."""

import pytest

import casstore
from casstore import SessionAdmission
from casstore.core.owner import session_address
from casstore.core.tables import HEAD
from tests.erasure.support import MARKER, TEXT, TREE, catalog_of, chat_of
from tests.forensics import recover
from tests.support import DAY, KEY

SECRET = f"{MARKER}-4fk29dls03mvn58x"


def block_a_subject(store):
    chat_of(store).put(TEXT)
    catalog_of(store).save("notes", TEXT)
    yield
    yield store.admin.erase_subject("alice")


def block_a_snapshot(store):
    catalog_of(store).save("notes", TEXT)
    yield
    yield catalog_of(store).delete("notes")


def block_a_projection(store):
    chat_of(store).put("stays")
    catalog_of(store).save("chat-1", TEXT, session_id="chat-1")
    yield
    yield catalog_of(store).prune(["chat-1"])


def block_a_worktree(store):
    catalog = catalog_of(store)
    catalog.worktrees.begin(TREE, "/tree")
    catalog.worktrees.register(TREE, "/tree")
    store.claim(casstore.Principal.bind("acme", "chat-1", "alice", b"c" * 32), worktree=TREE).put(TEXT)
    catalog.save("notes", TEXT, worktree=TREE)
    yield
    catalog.worktrees.begin_deletion(TREE)
    yield catalog.worktrees.finish_deletion(TREE)


def block_a_scrub(store):
    chat_of(store).put(f"we saw {SECRET}")
    catalog_of(store).save("notes", f"and again {SECRET}")
    yield
    yield store.admin.scrub(SECRET)


every_kind = pytest.mark.parametrize(
    "block", [block_a_subject, block_a_snapshot, block_a_projection, block_a_worktree, block_a_scrub]
)


def blocked(store, block, meanwhile=lambda: None):
    steps = block(store)
    next(steps)
    meanwhile()
    return store.admin.hold(subject="alice"), next(steps)


def restored(open_store, store, tmp_path):
    store.admin.erasure_log(tmp_path / "log")
    casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=tmp_path / "log", key=KEY)
    return open_store(tmp_path / "new")


def places(items):
    return sorted((item.kind, item.session_id, item.name) for item in items)


@every_kind
def test_the_first_sweep_after_the_release_carries_it_out(open_store, location, clock, block):
    store = open_store(actor="desk")
    admin, (hold, first) = store.admin, blocked(store, block)
    (queued,) = admin.queued_erasures()
    assert (queued.action, queued.actor, queued.holds) == (first.action, "desk", [hold.id])
    admin.sweep()
    admin.release_hold(hold)
    admin.sweep(dry_run=True)
    assert MARKER in recover(location) and admin.queued_receipts() == []
    assert admin.queued_erasures()[0].holds == []

    swept = admin.sweep()
    (own,) = admin.queued_receipts(queued)
    assert MARKER not in recover(location) and admin.queued_erasures() == []
    assert own.verify(admin.public_key) and own.complete and own.action == first.action
    assert places(own.erased) == places(first.held) and set(places(own.erased)) <= set(places(swept.erased))
    assert [entry.hash for entry in admin.audit() if entry.id == own.audit_id] == [own.audit_hash]
    clock.now += 366 * DAY
    admin.sweep()
    assert admin.queued_receipts() == []


@every_kind
@pytest.mark.parametrize("backed_up", ["before", "after"])
@pytest.mark.parametrize("then", ["waits", "is carried out", "is cancelled"])
def test_it_survives_a_restore(open_store, store, tmp_path, block, backed_up, then):
    def back_up(moment):
        if moment == backed_up:
            store.admin.backup(tmp_path / "backup")

    hold, _ = blocked(store, block, lambda: back_up("before"))
    back_up("after")
    store.admin.release_hold(hold)
    if then == "is carried out":
        store.admin.sweep()
    elif then == "is cancelled":
        store.admin.cancel_erasure(store.admin.queued_erasures()[0])
    new = restored(open_store, store, tmp_path)
    assert new.admin.queued_erasures() == store.admin.queued_erasures()
    if then != "is carried out":
        new.admin.sweep()
    assert (MARKER in recover(tmp_path / "new")) == (then == "is cancelled")


def test_what_the_subject_began_later_stays(store, location):
    chat_of(store, "reused").put("first")
    hold, _ = blocked(store, block_a_subject)
    chat_of(store, "later").put("later")
    catalog_of(store).save("later", "later")
    store.admin.release_hold(hold)
    chat_of(store, "reused").erase()
    chat_of(store, "reused").put("second")
    store.admin.sweep()
    assert sorted(info.id for info in store.sessions()) == ["later", "reused"]
    assert catalog_of(store).load("later")[0] == b"later" and MARKER not in recover(location)


def test_each_release_frees_its_own_part(store):
    admin, holds = store.admin, []
    for id in "one", "two":
        chat_of(store, id).put(TEXT)
        holds.append(admin.hold(session=id, workspace="acme"))
    for _ in range(2):
        admin.erase_subject("alice")
    (queued,) = admin.queued_erasures()
    for hold in holds:
        admin.release_hold(hold)
        admin.sweep()
        admin.sweep()
    first, second = admin.queued_receipts(queued.id)
    assert (places(first.erased), places(first.held)) == ([("session", "one", "")], [("session", "two", "")])
    assert places(second.erased) == places(first.held) and second.complete and store.sessions() == []


def test_a_refusal_and_a_dry_run_queue_nothing(store, chat):
    ref, hold = chat.put(TEXT), store.admin.hold(subject="alice")
    for call in chat.erase, chat.delete, lambda: chat.revoke(ref), lambda: chat.scrub(MARKER):
        with pytest.raises(casstore.LegalHold):
            call()
    assert store.admin.erase_subject("alice", dry_run=True).held and store.admin.queued_erasures() == []
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert chat.get(ref) == TEXT.encode()


def test_cancelling_a_snapshots_deletion_puts_it_back(store):
    catalog, admission = catalog_of(store), SessionAdmission("agent", "digest", ["grep"])
    hold = store.admin.hold(subject="alice")
    catalog.save("notes", "older")
    catalog.save("notes", TEXT, model="model")
    catalog.admissions.save("notes", admission)
    before = catalog.load("notes")
    catalog.delete("notes")
    (queued,) = store.admin.queued_erasures()
    store.admin.cancel_erasure(queued)
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert (catalog.load("notes"), catalog.admissions.load("notes")) == (before, admission)
    with pytest.raises(casstore.ValidationError, match="not that of a queued erasure"):
        store.admin.cancel_erasure(queued.id)


def test_a_session_that_is_damaged_by_its_turn_is_erased_unread(store, location):
    for id in "sound", "damaged":
        chat_of(store, id).put(TEXT)
    hold = store.admin.hold(subject="alice")
    store.admin.erase_subject("alice")
    index = store._services.index
    index.write(lambda txn: txn.open(session_address(index, "acme", "damaged")).delete(HEAD, ()), None)
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert len(store.admin.queued_receipts()[0].erased) == 2 and MARKER not in recover(location)


def test_a_queued_scrub_keeps_no_text_and_reaches_a_later_fork(store, chat, location):
    chat.put(f"we saw {SECRET}")
    hold = store.admin.hold(session=chat.id, workspace="acme")
    assert store.admin.scrub(SECRET).held
    chat.fork("fork")
    store.admin.release_hold(hold)
    chat.erase()
    store.session("fork", workspace="acme", subject="alice").fork("second")
    store.admin.sweep()
    assert store.admin.queued_receipts()[0].complete and SECRET not in recover(location)


@pytest.mark.parametrize("others", [[], [SECRET]])
def test_a_queued_scrub_owns_up_to_a_text_without_a_fingerprint(store, chat, location, others):
    chat.put(f"hunter2 and {SECRET}")
    hold = store.admin.hold(subject="alice")
    store.admin.scrub(["hunter2", *others])
    store.admin.release_hold(hold)
    assert not store.admin.sweep().complete
    (own,) = store.admin.queued_receipts()
    assert not own.complete and "scrub them again" in own.retained[0].reason
    assert (SECRET in recover(location)) == (not others)


def test_a_fork_of_a_session_that_is_waiting_goes_with_it(store):
    chat_of(store).put(TEXT)
    hold = store.admin.hold(subject="alice")
    store.admin.erase_subject("alice")
    chat_of(store).fork("fork").fork("its fork")
    chat_of(store, "new").put("begun later")
    chat_of(store, "new").fork("new fork")
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert {info.id for info in store.sessions()} == {"new", "new fork"}
    assert MARKER not in recover(store.location)
