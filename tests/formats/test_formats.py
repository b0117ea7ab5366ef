"""Every released format opens whole."""

import shutil
from pathlib import Path

import lmdb
import pytest

import casstore
from casstore import JournalEvent, Message
from casstore_index.keyring import FORMAT
from casstore_index.tables import TABLES
from tests.formats.build import CLAIMANT, KEY, LOG, NOW, OWNER, TREE

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def store(request, folder):
    shutil.copytree(HERE / str(request.param), folder)
    with casstore.open(folder, key=KEY, clock=lambda: NOW + 60, create=False) as store:
        assert store.admin.verify().problems == []
        yield store
        assert store.admin.verify().problems == []


def test_the_current_formats_store_has_every_kind_of_row():
    with lmdb.open(str(HERE / str(FORMAT)), readonly=True, lock=False) as env, env.begin() as txn:
        keys = list(txn.cursor().iternext(values=False))
    assert {key[0] for key in keys} == set(b"adfhkmnortu")
    assert {key[5:].removeprefix(b"\x80")[0] for key in keys if key[:1] == b"r"} == TABLES.keys()


def test_the_format_page_names_every_table():
    page = (HERE.parent.parent / "docs/format.md").read_text()
    assert [table.name for code, table in TABLES.items() if f"{code} {table.name}" not in page] == []


@pytest.mark.parametrize("id", ["chat", "fork"])
def test_payloads_turns_records_and_commands(store, id):
    chat = store.session(id, **OWNER)
    named = {info.name: chat.get(info.ref) for info in chat.payloads() if info.name}
    assert named.pop("secret") == b"https://u:[redacted:url-password]@host/"
    assert named == {"inline": b"\0\xff", "leaf": LOG[:3000], "tree": LOG}
    parents = store.session("chat", **OWNER).payloads()
    assert chat.page(parents[2].ref, line=8000, max_bytes=30).text == "line 7999 of the log\n"
    revoked, scrubbed = (info for info in parents if info.revoked)
    assert revoked.replacement is None and b"since scrubbed" in chat.get(scrubbed.replacement)
    assert [message.content for message in chat.messages()] == ["Hello.", {"ok": True}, b"Hi."]
    assert [chat.history.get(each.key).active_context for each in chat.history.list()] == [
        LOG[:30_000],
        LOG[:40_000],
    ]
    assert (chat.context(), chat.history.summary(), chat.info().title) == (
        LOG[:40_000],
        b"a summary",
        "A title",
    )
    assert chat.load().binding == casstore.BindingRevision("provider", "model", 1)
    assert chat.records.scan("notes") == [("text", "one"), (("json", 2), {"two": 2})]
    assert chat.commands("run").run("done", "f", pytest.fail) == {"result": 1}
    assert store.admin.reconcile_commands(0) == 2


def test_retries_are_still_recognised(store):
    chat = store.session("chat", **OWNER)
    turn = [Message("assistant", b"Hi.")], LOG[:40_000]
    assert chat.commit(*turn, operation_id="turn-2", summary="a summary").source == 3
    retried = [JournalEvent("tick", number, event_id=f"e{number}") for number in (7, 4100)]
    assert [event.sequence for event in chat.journal("run").append(retried)] == [8, 4101]
    assert chat.put(LOG) == chat.payloads()[2].ref


def test_the_journal_and_host_state(store):
    journal = store.session("chat", **OWNER).journal("run")
    assert [event.payload for event in journal.follow(after=2, timeout=0)] == list(range(2, 4101))
    assert journal.checkpoint().state == {"state": "running"}
    state, revision = store.state.get()
    assert (state["host"]["name"], state["note"], revision) == ("host", "kept", 1)


def test_the_catalog(store):
    catalog = store.catalog(**OWNER)
    assert catalog.load("copy")[0] == LOG[:5000]
    store.session("chat", **OWNER).history.clear()
    assert catalog.load("chat")[0] == b"projected"
    assert catalog.admissions.load("chat").names == ["grep"]
    assert [route.dir for route in catalog.routes.list()] == ["/trees/feature"]
    claimed = store.claim(CLAIMANT, worktree=TREE)
    assert claimed.get(claimed.payloads()[0].ref) == b"claimed"


def test_imports(store):
    assert [record.value for record in store.session("imported", **OWNER).imported_records()] == [
        {"body": "Old."}
    ]
    bagged = store.session("bagged", **OWNER)
    assert bagged.get(bagged.payloads()[0].ref) == b"from a bag"


def test_holds_rules_and_what_erasures_left(store, tmp_path):
    assert [hold.reason for hold in store.admin.holds()] == ["a dispute"]
    assert [rule.idle.total_seconds() for rule in store.admin.retention()] == [10**9]
    assert [info.hash_only for info in store.session("held", **OWNER).payloads()] == [True]
    (part,) = store.session("held", **OWNER).export(tmp_path / "bag").parts
    assert part.retained == 1 + len(store.admin.queued_erasures())
    assert store.session("deleted", **OWNER).delete().verify()
    archive = store.admin.session("deleted", "acme")
    assert archive.get(archive.payloads()[0].ref) == b"for the auditors"
    assert [entry.action for entry in store.admin.audit()][:2] == ["revoke", "scrub"]
    assert "unfinished" in [item.session_id for item in store.admin.sweep().erased]
    ids = {"chat", "fork", "claimed", "imported", "bagged", "held", "unfinished"}
    assert {info.id for info in store.sessions()} - {"moving"} == ids


@pytest.mark.parametrize("store", range(2, FORMAT + 1), indirect=True)
def test_queued_erasures_and_an_erased_import(store):
    assert [(each.name, each.actor) for each in store.admin.queued_erasures()] == [("held", "operator")]
    assert [receipt.verify(store.admin.public_key) for receipt in store.admin.queued_receipts()] == [True]
    assert store.session("carried out", subject="carol").import_was_erased("log")


@pytest.mark.parametrize("store", range(2, FORMAT + 1), indirect=True)
def test_a_re_keying_that_was_cut_short(store):
    moving = store.session("moving", **OWNER)
    revoked, *others = moving.payloads()
    assert revoked.revoked
    assert [moving.get(info.ref) for info in others] == [b"payload %d" % number for number in range(1, 60)]


@pytest.mark.parametrize("store", range(2, FORMAT + 1), indirect=True)
def test_a_fingerprint_still_blocks_its_text(store):
    chat = store.session("new", **OWNER)
    assert chat.get(chat.put("(a-text-that-is-blocked-0123456789)")) == b"([redacted:known-secret])"


def test_every_session_is_found_by_its_id(store):
    assert store.sessions()
    for info in store.sessions():
        assert info in store.sessions(id=info.id)
