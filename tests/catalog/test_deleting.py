"""The catalog's erasures: what goes, what a hold keeps, and what a restore repeats."""

import shutil

import msgspec
import pytest

import casstore
from casstore import (
    LegalHold,
    SessionAdmission,
    SessionNotFound,
    SessionTombstoned,
    StoreCorrupt,
    ValidationError,
    WorktreeDeleted,
    contract,
)
from casstore.blobs.read import read
from casstore.core.owner import session_address
from casstore.core.tables import COPIES, PROJECTION, RETAINED
from casstore.core.workspaces import catalog_address
from casstore_index.local.engine import KEYRING
from tests.catalog.support import ADMISSION, activate, claim, demolish, names, project, say
from tests.support import KEY, prose


def retained(store):
    """The kind, name and content of all that holds have kept."""

    def collect(txn):
        scopes = map(txn.view, txn.directory.addresses())
        return sorted(
            (row.kind, row.about["name"], read(scope, row.content) if row.content else b"")
            for scope in scopes
            for _, row in scope.rows(RETAINED)
        )

    return store._services.index.read(collect)


@pytest.mark.parametrize(
    "remove", [lambda catalog: catalog.delete("a"), lambda catalog: catalog.prune(["a"])]
)
def test_a_snapshot_goes_with_its_admission_and_leaves_a_receipt(store, catalog, remove):
    text = prose(20_000)
    for name in "a", "b":
        catalog.save(name, text)
        catalog.admissions.save(name, ADMISSION)
    receipt = remove(catalog)
    assert [(item.kind, item.name, item.size) for item in receipt.erased] == [("snapshot", "a", 20_000)]
    assert receipt.complete
    assert receipt.verify(store.admin.public_key)
    (entry,) = store.admin.audit()
    assert (entry.id, entry.action, entry.session_id) == (receipt.audit_id, "delete-snapshot", "a")
    assert (catalog.admissions.load("a"), catalog.admissions.load("b")) == (SessionAdmission(), ADMISSION)
    assert catalog.load("b")[0] == text
    for call in catalog.load, catalog.delete:
        with pytest.raises(SessionNotFound):
            call("a")


def test_deleting_a_projection_leaves_its_session_and_deleting_again_does_not(catalog, chat):
    say(chat, b"context")
    project(catalog, chat, b"saved")
    catalog.delete("chat-1")
    assert chat.context() == b"context"
    catalog.admissions.save("chat-1", ADMISSION)
    receipt = catalog.delete("chat-1")
    assert receipt.delete_result.session_id == "chat-1"
    assert catalog.delete("chat-1") == receipt
    assert catalog.admissions.load("chat-1") == SessionAdmission()
    with pytest.raises(SessionTombstoned):
        chat.context()


def test_deleting_a_plain_copy_leaves_the_session_of_its_name(catalog, chat):
    say(chat, b"context")
    catalog.save("chat-1", b"copy")
    catalog.delete("chat-1")
    assert catalog.load("chat-1")[0] == b"context"


def test_a_session_in_an_instance_is_deleted_only_through_that_instance(store, catalog, tree):
    claim(store, "s", tree)
    for wrong in None, activate(catalog, "other"):
        with pytest.raises(WorktreeDeleted):
            catalog.delete("s", worktree=wrong)
    catalog.delete("s", worktree=tree)
    assert store.sessions() == []


def test_pruning_passes_over_sessions_and_unknown_names(catalog, chat):
    say(chat)
    for name in "abc":
        catalog.save(name, b"x")
    receipt = catalog.prune(iter(["a", "chat-1", "unknown", "c", "a"]))
    assert names(receipt.erased) == ["a", "c"]
    assert names(catalog.list()) == ["b", "chat-1"]
    assert catalog.prune([]).erased == ()


@pytest.mark.parametrize("bad", ["a", None, ["a", "b/c"]])
def test_a_bad_list_prunes_nothing(catalog, bad):
    catalog.save("a", b"x")
    with pytest.raises(ValidationError, match="names"):
        catalog.prune(bad)
    assert names(catalog.list()) == ["a"]


def test_a_dry_run_says_what_would_go_and_changes_nothing(store, catalog, chat, tree):
    say(chat)
    claim(store, "s", tree)
    for worktree in None, tree:
        catalog.save("a", b"x", worktree=worktree)
    catalog.admissions.save("chat-1", ADMISSION)
    before = catalog.list()
    dry = [
        catalog.prune(["a"], dry_run=True),
        catalog.delete("chat-1", dry_run=True),
        catalog.worktrees.finish_deletion(tree, dry_run=True),
    ]
    assert (catalog.list(), store.admin.audit(), catalog.admissions.load("chat-1")) == (before, [], ADMISSION)
    real = [catalog.delete("a"), catalog.delete("chat-1"), demolish(catalog, tree)]
    assert [(each.erased, each.signature) for each in dry] == [(each.erased, "") for each in real]


@pytest.mark.parametrize("later", ["", "s"])
@pytest.mark.parametrize("earlier", ["", "s"])
@pytest.mark.parametrize("by_worktree", [False, True])
def test_the_keyring_no_longer_opens_an_earlier_copy_of_the_data(
    folder, tmp_path, earlier, later, by_worktree
):
    with casstore.open(folder, key=KEY) as store:
        catalog = store.catalog(workspace="acme", subject="alice")
        tree = activate(catalog, "feature")
        claim(store, "s", tree)
        catalog.save("s", b"first version", worktree=tree, session_id=earlier)
    old = shutil.copytree(folder, tmp_path / "old")

    def recover():
        shutil.copy(folder / KEYRING, old)
        with casstore.open(old, key=KEY) as store:
            index = store._services.index
            if earlier:
                table, address = PROJECTION, session_address(index, "acme", "s")
            else:
                table, address = COPIES, catalog_address(index, "acme", "alice")
            return index.read(
                lambda txn: [read(txn.view(address), row.content) for _, row in txn.view(address).rows(table)]
            )

    with casstore.open(folder, key=KEY) as store:
        catalog = store.catalog(workspace="acme", subject="alice")
        catalog.save("s", b"second version", worktree=tree, session_id=later)
        catalog.routes.delete("feature")  # So that the instance has no row left to give the catalog away.
        assert recover() == [b"first version"]
        demolish(catalog, tree) if by_worktree else catalog.delete("s", worktree=tree)
    with pytest.raises(StoreCorrupt):
        recover()


def test_an_overwritten_snapshot_is_left_for_the_sweep(store, catalog):
    catalog.save("a", b"old")
    assert store.admin.stats().unswept == 0
    catalog.save("a", b"new")
    assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]
    assert catalog.load("a")[0] == b"new"


@pytest.mark.parametrize(
    ("session_id", "target"),
    [("", {"subject": "alice"}), ("chat-1", {"subject": "alice"}), ("chat-1", {"session": "chat-1"})],
)
def test_a_hold_retains_what_the_host_overwrites_and_deletes(store, catalog, chat, session_id, target):
    chat.put(b"x")
    old = prose(5000)
    catalog.save("chat-1", old, session_id=session_id)
    hold = store.admin.hold(workspace="acme", **target)
    catalog.save("chat-1", b"~new", session_id=session_id)
    receipt = catalog.delete("chat-1")
    assert (receipt.erased, receipt.complete, catalog.list()) == ((), False, [])
    assert [(item.name, item.reason) for item in receipt.held] == [("chat-1", f"legal hold {hold.id}")]
    store.admin.sweep()
    assert retained(store) == [("snapshot", "chat-1", old), ("snapshot", "chat-1", b"~new")]
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert retained(store) == []


def test_a_hold_retains_admissions_and_routes(store, catalog):
    catalog.admissions.save("s", ADMISSION)
    catalog.routes.save("fix", "/a")
    store.admin.hold(subject="alice")
    catalog.admissions.save("s", SessionAdmission())
    catalog.routes.delete("fix")
    assert retained(store) == [("admission", "s", b""), ("route", "fix", b"")]


def test_deleting_after_a_hold_also_erases_the_versions_that_it_kept(store, catalog):
    hold = store.admin.hold(subject="alice")
    for name in "abab":
        catalog.save(name, name)
    store.admin.release_hold(hold)
    catalog.delete("a")
    assert retained(store) == [("snapshot", "b", b"b")]


def test_a_held_session_is_not_deleted(store, catalog, chat):
    say(chat)
    catalog.admissions.save("chat-1", ADMISSION)
    store.admin.hold(session="chat-1", workspace="acme")
    with pytest.raises(LegalHold):
        catalog.delete("chat-1")
    assert (names(catalog.list()), catalog.admissions.load("chat-1")) == (["chat-1"], ADMISSION)


def test_a_worktrees_deletion_skips_what_is_held_and_a_repeat_finishes_it(store, catalog, tree):
    claim(store, "held", tree)
    claim(store, "free", tree, "bob")
    catalog.save("plan", b"x", worktree=tree)
    hold = store.admin.hold(subject="alice")
    receipt = demolish(catalog, tree)
    assert [item.session_id for item in receipt.erased] == ["free"]
    assert [item.session_id or item.name for item in receipt.held] == ["held", "plan"]
    assert len(store.admin.session("held", "acme").messages()) == 1
    assert ("snapshot", "plan", b"x") in retained(store)
    store.admin.release_hold(hold)
    receipt = catalog.worktrees.finish_deletion(tree)
    assert ([item.session_id for item in receipt.erased], receipt.complete) == (["held"], True)
    assert retained(store) == []


def test_erasing_a_subject_takes_its_catalog(store, catalog):
    catalog.save("a", b"x")
    catalog.admissions.save("a", ADMISSION)
    store.admin.erase_subject("alice")
    assert (catalog.list(), catalog.admissions.load("a")) == ([], SessionAdmission())


def test_audit_records_stay_within_their_bound(store):
    catalog = store.catalog(workspace="w" * 128, subject="s" * 128)
    tree = activate(catalog, "t" * 128, "i" * 128)
    catalog.save("n" * 128, b"x", worktree=tree)
    catalog.delete("n" * 128, worktree=tree)
    demolish(catalog, tree)
    entries = store.admin.audit()
    assert [entry.action for entry in entries] == ["delete-snapshot", "delete-worktree"]
    assert max(len(msgspec.json.encode(entry)) for entry in entries) <= contract.MAX_AUDIT_BYTES


def test_a_restore_repeats_the_deletions(folder, tmp_path):
    with casstore.open(folder, key=KEY) as store:
        catalog = store.catalog(workspace="acme", subject="alice")
        kept, gone = activate(catalog, "kept"), activate(catalog, "gone")
        project(catalog, claim(store, "projected", None), b"saved")
        claim(store, "inside", gone, "bob")
        for worktree in None, kept, gone:
            for name in "ab":
                catalog.save(name, b"x", worktree=worktree)
        store.admin.backup(tmp_path / "backup")
        catalog.prune(["a", "projected"])
        catalog.delete("b", worktree=kept)
        demolish(catalog, gone)
        newer = activate(catalog, "kept-too-briefly")
        demolish(catalog, newer)
        expected = catalog.list()
        store.admin.erasure_log(tmp_path / "log")
    casstore.restore(tmp_path / "backup", tmp_path / "restored", erasures=tmp_path / "log", key=KEY)
    with casstore.open(tmp_path / "restored", key=KEY) as store:
        catalog = store.catalog(workspace="acme", subject="alice")
        assert catalog.list() == expected
        assert sorted((info.name, info.worktree) for info in expected) == [
            ("a", "kept"),
            ("b", ""),
            ("projected", ""),
        ]
        assert catalog.load("projected")[0] == b""
        assert [info.id for info in store.sessions()] == ["projected"]
        assert [catalog.worktrees.get(each).state for each in (kept, gone, newer)] == [
            "active",
            "deleted",
            "deleted",
        ]
        assert store.admin.verify().ok
