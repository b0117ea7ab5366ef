"""Erasing and deleting sessions, erasing subjects, and expiry."""

from datetime import timedelta

import pytest

import casstore
from casstore import Message, Revision
from tests.erasure.support import CASES, MARKER, TEXT, catalog_of, chat_of, damage, long, read_everywhere
from tests.forensics import recover, seize
from tests.support import DAY, KEY


def kinds(items):
    return sorted((item.kind, item.workspace_id, item.session_id) for item in items)


def ids(store):
    return sorted(info.id for info in store.sessions())


def test_an_erased_id_starts_again_from_nothing(chat):
    ref = chat.put(TEXT)
    chat.revoke(ref)
    chat.commit([Message("user", "hello")], "context")
    assert chat.erase().complete and chat.erase().erased == ()
    assert (chat.messages(), chat.context(), chat.payloads()) == ([], None, [])
    assert chat.commit([Message("user", TEXT)], "again") == Revision(1, 1, 1)
    assert chat.get(ref) == TEXT.encode()


def test_a_deleted_id_is_refused_until_its_tombstone_expires(store, chat, clock):
    with pytest.raises(casstore.SessionNotFound):
        chat.delete()
    chat.commit([Message("user", TEXT)])
    receipt = chat.delete()
    result = receipt.delete_result
    assert (result.tombstone_revision, result.revoked_refs) == (Revision(2, 1, 1), 1)
    clock.now += 364 * DAY
    assert store.admin.sweep().erased == () and chat.delete() == receipt
    assert [(entry.id, entry.action) for entry in store.admin.audit()] == [(result.audit_id, "delete")]
    for use in chat.messages, lambda: chat.put("more"), lambda: chat.scrub(MARKER):
        with pytest.raises(casstore.SessionTombstoned):
            use()
    clock.now += DAY
    assert ("tombstone", "acme", "chat-1") in kinds(store.admin.sweep().erased)
    assert chat.put("more")


@pytest.mark.parametrize("action", ["erase", "delete"])
def test_the_compliance_class_outlives_its_session_for_operators_alone(open_store, clock, action):
    store = open_store(lifetimes=casstore.Lifetimes(compliance_days=30))
    parent = chat_of(store, "parent")
    gone, kept = parent.put("chatter"), parent.put(long(TEXT))
    parent.commit([Message("user", long(TEXT), retention="compliance")])  # The longer class wins.
    chat = parent.fork("chat-1")
    receipt = getattr(chat, action)()
    assert not receipt.complete and receipt.erased[0].payloads == 1
    assert (receipt.retained[0].serials, receipt.retained[0].reason) == (
        (2,),
        "class compliance, kept until 2027-02-14",
    )
    with pytest.raises(casstore.CasstoreError):
        chat.get(kept)
    clock.now += 29 * DAY
    store.admin.sweep()
    archive = store.admin.session("chat-1", "acme")
    assert store.admin.audit()[-1].action == "read"
    assert archive.get(kept) == long(TEXT).encode() and archive.messages() == []
    with pytest.raises(casstore.PayloadNotFound):
        archive.get(str(gone))
    clock.now += DAY
    assert kinds(store.admin.sweep().erased) == [("archive", "acme", "chat-1")]
    with pytest.raises(casstore.CasstoreError):
        archive.get(kept)


class TestSubjects:
    @pytest.fixture(autouse=True)
    def sessions(self, store):
        for id, workspace, subject in ("a", "acme", "alice"), ("b", "beta", "alice"), ("c", "acme", "bob"):
            store.session(id, workspace=workspace, subject=subject).put(TEXT)
            store.catalog(workspace=workspace, subject=subject).save("copy", TEXT)

    def test_every_workspace_unless_one_is_named(self, store):
        receipt = store.admin.erase_subject("alice", workspace="beta")
        assert kinds(receipt.erased) == [("catalog", "beta", ""), ("session", "beta", "b")]
        assert receipt.complete and ids(store) == ["a", "c"]
        assert len(store.admin.erase_subject("alice").erased) == 2
        assert ids(store) == ["c"] and catalog_of(store).list() == []
        assert store.catalog(workspace="acme", subject="bob").load("copy")[0] == TEXT.encode()

    @pytest.mark.parametrize(("subject", "workspace"), [("Alice", None), ("bob", "beta")])
    def test_an_unknown_subject_is_an_error(self, store, subject, workspace):
        with pytest.raises(casstore.SubjectNotFound, match=workspace or subject):
            store.admin.erase_subject(subject, workspace=workspace)
        assert store.admin.audit() == []

    def test_the_receipt_says_what_stayed_and_why(self, store):
        chat_of(store, "a").put("for the auditors", retention="compliance")
        hold = store.admin.hold(session="b", workspace="beta")
        for _ in range(2):
            receipt = store.admin.erase_subject("alice")
            assert not receipt.complete and ids(store) == ["b", "c"]
            assert [(item.session_id, item.reason) for item in receipt.held] == [
                ("b", f"legal hold {hold.id}")
            ]
            assert kinds(receipt.retained) == [("archive", "acme", "a")]


class TestRetention:
    def test_nothing_is_lost_by_default_and_a_dry_run_deletes_nothing(self, store, clock):
        CASES["revoke"].fill(store, clock)
        before = read_everywhere(chat_of(store))
        clock.now += 3650 * DAY
        store.admin.sweep()
        assert store.admin.retention() == []
        store.admin.set_retention(DAY)
        rows = seize(store.location)
        assert kinds(store.admin.sweep(dry_run=True).erased) == [("session", "acme", "chat-1")]
        assert seize(store.location) == rows and read_everywhere(chat_of(store)) == before

    def test_idle_sessions_expire_and_leave_their_ids_usable(self, open_store, clock):
        store = open_store()
        store.admin.set_retention(timedelta(days=10))
        store.admin.set_retention(30 * DAY, "beta")
        sessions = [store.session("idle"), store.session("busy"), store.session("slow", workspace="beta")]
        for session in sessions:
            session.put(TEXT)
        clock.now += 9 * DAY
        sessions[0].payloads()
        sessions[1].set_title("still here")
        clock.now += DAY
        assert ids(store) == ["busy", "idle", "slow"]
        assert kinds(open_store().admin.sweep().erased) == [("session", "default", "idle")]
        assert sessions[0].put("again")
        store.admin.set_retention(None)
        assert store.admin.retention() == [casstore.RetentionRule(timedelta(days=30), "beta")]
        clock.now += 100 * DAY
        store.admin.sweep()
        assert ids(store) == ["busy", "idle"]

    @pytest.mark.parametrize("idle", [0, -1, "30d", True, float("nan"), float("inf")])
    def test_a_bad_rule_is_refused(self, store, idle):
        with pytest.raises(casstore.ValidationError, match="idle"):
            store.admin.set_retention(idle)

    def test_a_second_sweep_has_nothing_to_do(self, store, clock):
        case = CASES["overwrite and sweep"]
        case.fill(store, clock)
        case.prepare(store)
        assert store.admin.stats().unswept == len(store.admin.sweep().erased) == 3
        audit = store.admin.audit()
        assert store.admin.sweep().erased == () and store.admin.audit() == audit
        assert store.admin.stats().unswept == 0


@pytest.mark.parametrize("how", ["head", "row", "chunk", "key"])
class TestDamage:
    @pytest.fixture
    def store(self, location, clock, how):
        with casstore.open(location, key=KEY, clock=clock) as store:
            broken = chat_of(store, "broken")
            broken.put(long("zq-broken"))
            broken.commit([Message("user", "for the auditors", retention="compliance")])
            store.session("sound", subject="bob").put(TEXT)
            damage(store, broken, how)
        with casstore.open(location, key=KEY, clock=clock) as store:
            assert not store.admin.verify().ok
            yield store

    def test_does_not_stop_a_scrub_which_reports_it(self, store):
        receipt = store.admin.scrub(MARKER)
        assert [item.session_id for item in receipt.erased] == ["sound"]
        assert not receipt.complete and receipt.retained[0].reason.startswith("damaged")
        assert MARKER not in recover(store.location)

    def test_does_not_stop_a_sweep(self, store, clock):
        store.admin.set_retention(DAY)
        clock.now += DAY
        assert ("session", "default", "sound") in kinds(store.admin.sweep().erased)

    def test_does_not_stop_another_subjects_erasure(self, store):
        assert store.admin.erase_subject("bob").complete

    def test_goes_with_its_own_subject_unless_it_is_held(self, store):
        before, hold = seize(store.location), store.admin.hold(session="broken", workspace="acme")
        receipt = store.admin.erase_subject("alice")
        assert (len(receipt.held), receipt.erased) == (1, ())
        store.admin.release_hold(hold)
        assert [item.kind for item in store.admin.erase_subject("alice").erased] == ["session"]
        assert store.admin.verify().ok and "zq-broken" not in recover(store.location, before)

    def test_is_not_erased_on_a_guess_at_its_workspace(self, store, how):
        if how in ("head", "key"):
            assert not store.admin.erase_subject("alice", workspace="beta").complete
        else:
            with pytest.raises(casstore.SubjectNotFound):
                store.admin.erase_subject("alice", workspace="beta")
        assert not store.admin.verify().ok
