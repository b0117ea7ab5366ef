import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore import JournalEvent, Message, Policy, Principal, SessionAdmission
from casstore_index.tables import TABLES
from tests.exports.support import SESSION, everything_in, fill, forge, state_of
from tests.support import MIB, github_token, prose


def same_session(store, chat):
    return store.session(chat.id, workspace=chat.workspace, subject=chat.subject)


@pytest.mark.parametrize("name", ["bag", "bag.zip"])
def test_everything_comes_back(store, chat, clock, open_other, out, name):
    fill(chat, clock)
    chat.export(out / name)
    clock.now += 1000
    other = open_other()
    report = other.admin.import_bag(out / name, public_key=store.admin.public_key)
    copy = same_session(other, chat)
    assert state_of(copy) == state_of(chat)
    assert list(copy.imported_records()) == list(chat.imported_records())
    assert (report.sessions, report.changed_refs, report.warnings) == (1, {}, ())
    (entry,) = other.admin.audit()
    assert (entry.id, entry.action, entry.session_id) == (report.audit_id, "import", chat.id)
    assert entry.detail == {"export": report.id, "signer": store.admin.public_key}


def test_no_table_of_content_is_forgotten():
    """Whoever adds one must give it a listing in `casstore.exports.listings`, or a reason here."""
    exported = {"head", "payloads", "checkpoints", "records", "retained", "imports", "imported records"}
    exported |= {"journal streams", "journal events", "commands", "snapshots", "projection"}
    about_no_subject = {"uploads", "holds", "host state"}
    assert {table.name for table in TABLES.values() if table.blob_fields} <= exported | about_no_subject


def test_the_copy_goes_on_as_the_original_would(chat, clock, open_other, out):
    fill(chat, clock)
    chat.export(out / "bag")
    other = open_other()
    other.admin.import_bag(out / "bag")
    pair = chat, same_session(other, chat)
    for each in pair:
        each.commit([Message("user", "more")], "a new context", operation_id="next")
        each.records.write(put=[(("state", 0), "new", 1)])
        each.journal("run").append([JournalEvent("step", event_id="next")])
        with pytest.raises(casstore.CheckpointConflict):
            each.commit([Message("user", "other content")], operation_id="op-0")
        with pytest.raises(casstore.PayloadRevoked):
            each.put("a payload that will be revoked")
    assert state_of(pair[0]) == state_of(pair[1])
    at = chat.history.list()[2].revision
    assert pair[0].fork("fork", at).load() == pair[1].fork("fork", at).load()


def test_a_fork_still_answers_to_its_parents_refs(chat, open_other, out):
    ref = chat.put("inherited")
    fork = chat.fork("fork")
    fork.export(out / "bag")
    other = open_other()
    other.admin.import_bag(out / "bag")
    assert same_session(other, fork).get(ref) == b"inherited"


def test_a_claimed_session_becomes_the_hosts(store, open_other, out):
    chat = store.claim(Principal.mint("acme", "claimed", "alice"), dir="/src", worktree="main")
    chat.lease.renew()
    ref = chat.put("text")
    chat.export(out / "bag")
    other = open_other()
    other.admin.import_bag(out / "bag")
    assert same_session(other, chat).get(ref) == b"text"
    assert other.reclaim(Principal.mint("acme", "claimed", "alice")).get(ref) == b"text"


def test_catalogs_come_back_and_overwrite_nothing(store, chat, open_other, out):
    other = open_other()
    here, there = (each.catalog(workspace="acme", subject="alice") for each in (store, other))
    chat.put("text")
    here.save(chat.id, b"projection", session_id=chat.id)
    here.save("copy", prose(50_000), model="model", turn_count=3)
    here.save("taken", b"theirs")
    here.admissions.save("copy", SessionAdmission("agent", "digest", ["tool"]))
    here.routes.save("main", "/src")
    there.save("taken", b"ours")
    store.admin.export_subject("alice", out / "bag")
    (warning,) = other.admin.import_bag(out / "bag").warnings
    assert "'taken'" in warning and there.load("taken")[0] == b"ours"
    assert [there.load(name) for name in (chat.id, "copy")] == [here.load(name) for name in (chat.id, "copy")]
    assert there.admissions.load("copy") == here.admissions.load("copy")
    assert there.routes.list() == here.routes.list()


def test_what_was_erased_or_deleted_is_not_brought_back(store, chat, open_other, out):
    chat.put("archived", retention="compliance")
    chat.erase()
    chat.set_title("retained")
    store.admin.hold(subject="alice")
    chat.set_title("current")
    store.admin.export_subject("alice", out / "bag")
    other = open_other()
    report = other.admin.import_bag(out / "bag")
    assert len(report.warnings) == 2 and [part.kind for part in report.parts] == ["session"]
    parts = other.admin.export_subject("alice", out / "again").parts
    assert [(part.kind, part.payloads, part.retained) for part in parts] == [("session", 0, 0)]


def test_the_targets_redaction_applies_everywhere(open_store, open_other, out):
    token, store = github_token(), open_store(policy=Policy.off())
    chat = store.session("s")
    clean, large = chat.put("clean", name=token), chat.put(prose(2 * MIB) + f" {token} ".encode())
    record = {"password": "hunter2hunter2", "token": token}
    chat.set_title(token)
    chat.import_records([casstore.ImportRecord("old", record), casstore.ImportRecord("old", [token])])
    messages = [Message("user", token), Message("user", record), Message("user", github_token(1))]
    chat.commit(messages, f"context {token}", summary=token, operation_id="turn")
    chat.records.write(put=[("group", "json", record), ("group", "text", token)])
    chat.journal("run").append([JournalEvent("step", record)], record)
    chat.commands("run").run("id", "f", lambda: record)
    store.catalog().save("copy", token.encode())
    store.admin.export_subject("default", out / "bag")
    other = open_other()
    report = other.admin.import_bag(out / "bag")
    copy = other.session("s")
    assert len(report.changed_refs) == 4 and copy.get(clean) == b"clean"
    assert copy.get(report.changed_refs[str(large)]).startswith(prose(2 * MIB))
    assert [str(each.ref) for each in copy.messages()] == [
        report.changed_refs[str(each.ref)] for each in chat.messages()
    ]
    assert [each.size for each in copy.events(1, 3)] == [each.ref.size for each in copy.messages()]
    assert copy.messages()[1].content == copy.records.get("group", "json") == Policy().redact_value(record)
    assert next(iter(copy.imported_records())).value == Policy().redact_value(record)
    assert copy.commit(messages, f"context {token}", operation_id="turn") == chat.load().revision
    other.admin.export_subject("default", out / "again")
    (operation,) = json.loads((out / "bag" / SESSION / "operations.json").read_bytes())
    for secret in token, "hunter2", large.sha256, large.ref, operation["fingerprint"]:
        assert secret.encode() not in everything_in(out / "again")


@pytest.mark.parametrize("as_json", [True, False])
def test_a_record_that_the_target_redacts_does_not_pass_for_exact(open_store, open_other, out, as_json):
    chat, command = open_store(policy=Policy.off()).session("s"), f"deploy --token {github_token()}"
    state = {"pending": command} if as_json else command
    chat.records.exact().write(put=[("group", "secret", state), ("group", "clean", "deploy")])
    chat.export(out / "bag")
    other = open_other()
    other.admin.import_bag(out / "bag")
    records = other.session("s").records
    with pytest.raises(casstore.NotRestored):
        records.exact().get("group", "secret")
    assert records.exact(strict=False).get("group", "secret").value == Policy().redact_value(state)
    assert records.exact().get("group", "clean") == "deploy"


@pytest.mark.parametrize("is_source", [True, False])
def test_withheld_content_stays_withheld(open_store, open_other, out, is_source):
    policies = [Policy.metadata_only(), Policy()]
    store, other = open_store(policy=policies[not is_source]), open_other(policy=policies[is_source])
    chat = store.session("s")
    chat.commit([Message("user", "PRIVATE"), Message("user", b"PRIVATE" * MIB)], "PRIVATE")
    chat.records.write(put=[("group", "key", "PRIVATE")])
    chat.journal("run").append([JournalEvent("step", "PRIVATE")], "PRIVATE")
    chat.export(out / "bag")
    other.admin.import_bag(out / "bag")
    copy = other.session("s")
    assert [(each.ref, each.hash_only) for each in copy.messages()] == [
        (each.ref, True) for each in chat.messages()
    ]
    assert copy.events(1, 1)[0].redaction_status == "hash-only"
    assert copy.journal("run").query().events[0].hash_only
    copy.export(out / "again")
    assert b"PRIVATE" not in everything_in(out / "again")


def test_an_existing_or_deleted_session_refuses_the_whole_import(store, open_other, out):
    for id in "a", "b":
        store.session(id).put("theirs")
    store.admin.export_subject("default", out / "bag")
    other = open_other()
    mine = other.session("b", subject="bob")
    ref = mine.put("mine")
    with pytest.raises(casstore.CheckpointConflict, match="'b'"):
        other.admin.import_bag(out / "bag")
    assert [each.id for each in other.sessions()] == ["b"] and [each.ref for each in mine.payloads()] == [ref]
    mine.delete()
    with pytest.raises(casstore.SessionTombstoned):
        other.admin.import_bag(out / "bag")
    assert other.sessions() == []


def test_an_interrupted_import_leaves_whole_sessions_and_can_go_on(store, clock, open_other, out):
    for id in "a", "b":
        clock.now += 1
        store.session(id).commit([Message("user", id)], "context")
    store.admin.export_subject("default", out / "bag")
    other, calls = open_other(), []

    def interrupt(done, total):
        calls.extend(other.sessions())
        if len(calls) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        other.admin.import_bag(out / "bag", progress=interrupt)
    assert [each.id for each in other.sessions()] == ["a"]
    assert [part.session_id for part in other.admin.import_bag(out / "bag").parts] == ["b"]
    assert [other.session(id).load() for id in "ab"] == [store.session(id).load() for id in "ab"]
    with pytest.raises(casstore.CheckpointConflict, match="before"):
        other.admin.import_bag(out / "bag")


def test_a_bag_that_is_not_as_signed_stores_nothing(chat, open_other, out):
    chat.commit([Message("user", "hello")], "context")
    chat.export(out / "bag")
    other, listing = open_other(), out / "bag" / SESSION / "checkpoints.json"
    with pytest.raises(casstore.BadSignature):
        other.admin.import_bag(out / "bag", public_key=other.admin.public_key)

    def change_after_the_check(done, total):
        if 2 * done > total:
            listing.write_bytes(listing.read_bytes().replace(b'"text":"context"', b'"text":"changed"'))

    for _ in range(2):
        with pytest.raises(casstore.BadSignature, match="was changed"):
            other.admin.import_bag(out / "bag", progress=change_after_the_check)
    assert other.sessions() == [] and other.admin.audit() == []


@pytest.mark.parametrize(
    ("listing", "change"),
    [
        ("events", lambda entries: entries.pop(0)),
        ("events", lambda entries: entries.pop()),
        ("events", lambda entries: entries[0].update(role="\x1b[2J")),
        ("events", lambda entries: entries[0].update(payload_ref="ctxp_" + "0" * 64)),
        ("events", lambda entries: entries[0].update(time="9999-12-31T23:59:59-23:00")),
        ("payloads", lambda entries: entries[0].update(file=entries[1]["file"])),
        ("payloads", lambda entries: entries[0].update(file="../../../outside.txt")),
        ("payloads", lambda entries: entries[0].update(sha256="0" * 64)),
        ("payloads", lambda entries: entries[0].update(size=1)),
        ("payloads", lambda entries: entries.append(entries[0])),
        ("payloads", lambda entries: entries[0].update(state="revoked", replacement=entries[0]["ref"])),
        ("session", lambda entries: entries.clear()),
        ("session", lambda entries: entries[0].update(title={"text": "\x1b[2J"})),
        ("session", lambda entries: entries[0]["revision"].update(session=-1)),
        ("checkpoints", lambda entries: entries[0].update(context={})),
        ("checkpoints", lambda entries: entries[1]["context"].update(base=9)),
        ("checkpoints", lambda entries: entries[1]["context"].update(parts=[{"copy": [0, 20_000]}] * 2)),
    ],
)
def test_a_well_signed_bag_of_nonsense_is_refused(chat, open_other, out, listing, change):
    chat.commit([Message("user", "one")], prose(20_000))
    chat.commit([Message("user", "two")], prose(21_000))
    chat.export(out / "bag")
    forge(out / "bag", f"{SESSION}/{listing}.json", change)
    other = open_other()
    with pytest.raises(casstore.ValidationError) as error:
        other.admin.import_bag(out / "bag")
    assert str(error.value).isprintable() and other.sessions() == []


def test_any_values_come_back_exactly(store, open_other, out):
    other = open_other(policy=Policy.off())
    pieces = (
        st.sampled_from([prose(9000), "語é".encode() * 3000, bytes(9000), prose(12_000, 1)]) | st.binary()
    )
    documents = st.lists(pieces, max_size=4).map(b"".join)
    json_like = st.sampled_from(
        [b"{}", b"[1 ]", b"[1] ", b"[1]\r", b'{"a":1,"a":2}', b"[1e999]", b"[1],", b'["\\ud800"]']
    )
    nested = st.sampled_from([60, 5000]).map(lambda depth: b"[" * depth + b"]" * depth)

    @settings(max_examples=25)
    @given(st.lists(documents | json_like | nested, min_size=1, max_size=12))
    def check(values):
        chat = store.session(casstore.contract.new_id())
        chat.records.write(put=[("group", str(number), value) for number, value in enumerate(values)])
        chat.export(out / "bag")
        json.loads((out / "bag" / SESSION / "records.json").read_bytes())
        other.admin.import_bag(out / "bag")
        shutil.rmtree(out / "bag")
        assert other.session(chat.id).records.scan("group") == chat.records.scan("group")

    check()
