"""`Session.import_records` and its rollback."""

import os
import tracemalloc

import pytest

import casstore
from casstore import ImportRecord, Message, Revision
from tests.importers.transcripts import values
from tests.support import KEY, MIB, in_processes


def records(*texts, source="log"):
    return [ImportRecord(source, {"note": f"about {text}", "body": Message("user", text)}) for text in texts]


def large(count=12, then=lambda: None):
    """More than one transaction takes."""
    text = "a line of output\n" * (MIB // 17)
    for number in range(count):
        yield ImportRecord("log", {"n": number, "body": Message("tool", f"{number} {text}")})
    then()


def contents(session):
    return [message.content for message in session.messages()]


def test_moves_only_source_and_is_audited(store, chat):
    chat.commit([Message("user", "before")], b"context")
    report = chat.import_records(records("a", "b"))
    assert report.revision == chat.load().revision == Revision(1, 1, 3)
    assert (report.source_range.start.sequence, report.source_range.end.sequence) == (2, 3)
    assert [event.provenance for event in chat.events(1, 3)] == ["host", "legacy", "legacy"]
    assert chat.imports() == [report]
    (entry,) = store.admin.audit()
    assert (entry.action, entry.session_id, entry.detail["events"]) == ("import", "chat-1", 2)
    assert chat.commit([Message("user", "after")], b"next") == Revision(2, 2, 4)


def test_a_key_stands_for_one_content(store, chat):
    report = chat.import_records(records("a", "b"), key="k")
    chat.commit([Message("user", "later")])
    assert chat.import_records(records("a", "b"), key="k") == report
    for other in records("a"), records("a", "b", "c"), records("a", "x"):
        with pytest.raises(casstore.CheckpointConflict):
            chat.import_records(other, key="k")
    assert contents(chat) == ["a", "b", "later"]
    assert len(list(store.admin.audit())) == 1


def test_without_a_key_a_source_may_only_grow(chat):
    first = chat.import_records(records("a", "b"))
    assert chat.import_records(records("a", "b", source="renamed")) == first
    grown = records("a", "b", "c") + records("d", source="other")
    second = chat.import_records(grown)
    assert (second.imported, second.records) == (2, 2)
    assert chat.import_records(grown) == chat.import_records(grown[:3]) == second
    for changed in records("a"), records("a", "x", "c", "e"):
        with pytest.raises(casstore.CheckpointConflict):
            chat.import_records(changed)
    assert contents(chat) == ["a", "b", "c", "d"]

    with pytest.raises(casstore.CheckpointConflict, match="roll that back first"):
        chat.rollback_import(first.rollback)
    chat.rollback_import(second.rollback)
    assert contents(chat) == ["a", "b"]
    assert chat.import_records(grown) == second


def test_processes_that_import_the_same_records_add_them_once(location, chat):
    def run(number):
        with casstore.open(location, key=KEY) as store:
            session = store.session("chat-1", workspace="acme", subject="alice")
            return session.import_records(records("a", "b")).rollback

    assert len(set(in_processes(3, run))) == 1
    assert contents(chat) == ["a", "b"]


@pytest.mark.parametrize("earlier", [[], ["before"]], ids=["new session", "existing session"])
class TestLarge:
    @pytest.fixture(autouse=True)
    def start(self, chat, earlier):
        for text in earlier:
            chat.commit([Message("user", text)])

    def test_is_unseen_until_it_lands_and_survives_an_erasure_meanwhile(self, store, chat, earlier):
        def look():
            assert contents(chat) == earlier and len(store.sessions()) == len(earlier)
            store.admin.sweep()
            if earlier:
                chat.revoke(chat.put("unrelated"))

        report = chat.import_records(large(then=look))
        assert [(value["n"], value["body"]) for value in values(chat)] == [
            (record.value["n"], record.value["body"].content) for record in large()
        ]
        assert chat.import_records(large()) == report

    def test_a_failure_shows_nothing_and_leaves_re_keying_to_a_sweep(self, store, chat, earlier):
        with pytest.raises(ZeroDivisionError):
            chat.import_records(large(then=lambda: 1 / 0))
        assert contents(chat) == earlier and len(store.sessions()) == len(earlier)
        assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"] * len(earlier)
        assert store.admin.sweep().erased == ()

    def test_one_that_the_store_refuses_leaves_nothing(self, store, chat, earlier):
        def take_the_key():
            chat.import_records([ImportRecord("other", {"n": 1})], key="taken")

        with pytest.raises(casstore.CheckpointConflict):
            chat.import_records(large(then=take_the_key), key="taken")
        assert contents(chat) == earlier
        assert store.admin.sweep().erased == ()

    def test_a_sweep_clears_what_a_dead_importer_left(self, store, chat, earlier, run_to_death):
        run_to_death(lambda: chat.import_records(large(then=lambda: os._exit(0))))
        assert contents(chat) == earlier
        assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]

    def test_cannot_outlive_its_subjects_erasure(self, store, chat):
        store.session("another", subject="alice").put("text")
        with pytest.raises(casstore.CasstoreError, match="erased"):
            chat.import_records(large(then=lambda: store.admin.erase_subject("alice")))
        assert store.sessions() == []

    def test_memory_does_not_follow_its_size(self, store, chat):
        store.policy.redact(b"The rules are compiled on first use, which is slow to trace.")
        tracemalloc.start()
        try:
            chat.import_records(large(48))
            assert tracemalloc.get_traced_memory()[1] < 24 * MIB
        finally:
            tracemalloc.stop()


def test_rollback_removes_a_session_that_the_import_made(store, chat):
    report = chat.import_records([ImportRecord("log", Message("user", "a"), title="Imported")])
    assert chat.rollback_import(report.rollback, dry_run=True).erased[0].payloads == 1
    assert chat.info().title == "Imported"
    assert chat.rollback_import(report.rollback).verify()
    assert store.sessions() == []
    assert [entry.action for entry in store.admin.audit()] == ["import", "rollback"]
    with pytest.raises(casstore.CheckpointConflict):
        chat.rollback_import(report.rollback)
    assert chat.commit([Message("user", "new")], b"context") == Revision(1, 1, 1)


def test_rollback_restores_the_head(chat):
    revision = chat.commit([Message("user", "before")], b"context")
    chat.rollback_import(chat.import_records(records("a", "before")).rollback)
    assert (chat.load().revision, contents(chat), values(chat)) == (revision, ["before"], [])
    assert len(chat.payloads()) == 1


def test_rollback_leaves_what_came_before_and_after(chat):
    earlier = chat.put("put before")
    report = chat.import_records(records("put before", "put after", "said after", "only imported"))
    gone = chat.messages()[3].ref
    later = chat.put("put after")
    chat.commit([Message("user", "said after")], b"context")

    assert chat.rollback_import(report.rollback).erased[0].payloads == 1

    assert (chat.get(earlier), chat.get(later), chat.context()) == (b"put before", b"put after", b"context")
    assert [(each.kind, each.content) for each in chat.messages()] == [
        *[("rolled_back", None)] * 4,
        ("message", "said after"),
    ]
    with pytest.raises(casstore.PayloadNotFound):
        chat.get(gone)


def test_a_payload_of_two_imports_goes_with_the_second_rollback(chat):
    chat.set_title("kept")
    first = chat.import_records(records("shared", "a"))
    second = chat.import_records(records("shared", "b", source="other"))
    chat.rollback_import(first.rollback)
    assert [value["body"] for value in values(chat)] == ["shared", "b"]
    chat.rollback_import(second.rollback)
    assert (chat.messages(), chat.payloads(), chat.info().title) == ([], [], "kept")


def test_rollback_is_refused_under_a_hold_or_with_another_sessions_token(store, chat):
    report = chat.import_records(records("a"))
    with pytest.raises(casstore.CheckpointConflict):
        chat.rollback_import(store.session("other").import_records(records("a")).rollback)
    store.admin.hold(subject="alice", reason="audit")
    with pytest.raises(casstore.LegalHold):
        chat.rollback_import(report.rollback)
    assert contents(chat) == ["a"]


def test_a_restore_repeats_a_rollback(store, chat, tmp_path, open_store):
    chat.commit([Message("user", "kept")])
    report = chat.import_records(records("a"))
    store.admin.backup(tmp_path / "backup")
    chat.rollback_import(report.rollback)
    store.admin.erasure_log(tmp_path / "log")
    casstore.restore(tmp_path / "backup", tmp_path / "restored", erasures=tmp_path / "log", key=KEY)
    restored = open_store(str(tmp_path / "restored")).session("chat-1", workspace="acme", subject="alice")
    assert (contents(restored), values(restored)) == (["kept"], [])


def test_a_scrub_reaches_every_field_and_neither_a_repeat_nor_a_rollback_minds(chat):
    report = chat.import_records(records("the word is swordfish"))
    chat.scrub("swordfish")
    assert chat.import_records(records("the word is swordfish")) == report
    (value,) = values(chat)
    assert value["note"] == f"about {value['body']}" and "swordfish" not in value["body"]
    chat.rollback_import(report.rollback)
    assert all(info.revoked for info in chat.payloads())


def test_a_fork_has_the_imports_up_to_its_revision(chat):
    first = chat.import_records(records("a"))
    chat.import_records(records("a", "b"))
    assert values(chat.fork("whole")) == values(chat)
    early = chat.fork("early", at=first.revision)
    assert values(early) == values(chat)[:1]
    assert early.import_records(records("a", "b")).imported == 1


def test_many_events_are_read_from_any_point_and_changed_one_by_one(chat):
    texts = [f"message {number}." for number in range(40)]
    chat.commit([Message("user", "before")])
    report = chat.import_records(records(*texts))
    chat.commit([Message("user", "after")])
    chat.scrub("message 20.")
    texts = ["before", *texts[:20], contents(chat)[21], *texts[21:], "after"]
    assert contents(chat) == contents(chat.fork("whole")) == texts and "20" not in texts[21]
    events = chat.events(1, 42)
    assert all(chat.events(at, min(at + 2, 42)) == events[at - 1 : at + 2] for at in range(1, 43))
    chat.rollback_import(report.rollback)
    assert contents(chat) == ["before", *[None] * 40, "after"]


def test_withheld_content_is_not_kept_in_any_field(open_store):
    session = open_store(policy=casstore.Policy(classifier=lambda data: b"private" in data)).session("s")
    session.import_records(records("public", "private"))
    assert values(session) == [{"note": "about public", "body": "public"}, None]
    assert [message.hash_only for message in session.messages()] == [False, True]


@pytest.mark.parametrize(
    "bad",
    [
        None,
        [],
        ["text"],
        [ImportRecord("", 1)],
        [ImportRecord("log", {1, 2})],
        [ImportRecord("log", 1, time="today")],
        [ImportRecord("log", 1, title=1)],
        [ImportRecord("log", Message("", "text"))],
        [ImportRecord("log", Message("user", object()))],
    ],
)
def test_bad_records_are_refused(store, chat, bad):
    with pytest.raises(casstore.ValidationError):
        chat.import_records(bad)
    assert store.sessions() == []
