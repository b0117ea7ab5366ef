"""Once its worktree instance is no longer active, a session refuses every call."""

import inspect
import io
from types import SimpleNamespace

import pytest

import casstore
from casstore import (
    AdvanceRequest,
    BindingRevision,
    ImportRecord,
    JournalEvent,
    Message,
    Principal,
    SessionTombstoned,
    WorktreeDeleted,
)
from tests.catalog.support import activate, claim, demolish
from tests.support import MIB, noise

BINDING = BindingRevision("provider", "model", 1)
IMPORTED = [ImportRecord("log", {"message": Message("user", "imported")})]


def write_and_close(writer):
    with writer:
        writer.write(b"more")


def enter(manager):
    with manager:
        pass


def advance(it):
    at = it.revision
    moved = at.session + 1, at.durable + 1, at.source, BINDING
    request = AdvanceRequest("op", it.session.principal, "s", at, BINDING, *moved, "", True, "clear", it.tree)
    return it.session.apply(request)


CALLS = {
    "Session.put": lambda it: it.session.put(io.BytesIO(b"more")),
    "Session.put_many": lambda it: it.session.put_many([b"more"]),
    "Session.writer": lambda it: write_and_close(it.session.writer()),
    "Session.offload": lambda it: it.session.offload(b"more" * 5000),
    "Session.get": lambda it: it.session.get(it.ref),
    "Session.open": lambda it: it.session.open(it.ref),
    "Session.stat": lambda it: it.session.stat(it.ref),
    "Session.payloads": lambda it: it.session.payloads(),
    "Session.page": lambda it: it.session.page(it.ref),
    "Session.grep": lambda it: list(it.session.grep(it.ref, "out")),
    "Session.preview": lambda it: it.session.preview(it.ref),
    "Session.commit": lambda it: it.session.commit([Message("user", "more")]),
    "Session.apply": advance,
    "Session.context": lambda it: it.session.context(),
    "Session.messages": lambda it: it.session.messages(),
    "Session.search": lambda it: it.session.search("output"),
    "Session.events": lambda it: it.session.events(1, 1),
    "Session.load": lambda it: it.session.load(),
    "Session.inherit": lambda it: it.session.inherit(it.session),
    "Session.fork": lambda it: it.session.fork("branch"),
    "Session.reader": lambda it: it.session.reader(),
    "Session.info": lambda it: it.session.info(),
    "Session.set_title": lambda it: it.session.set_title("Title"),
    "Session.conversation": lambda it: list(it.session.conversation()),
    "Session.first_user_message": lambda it: it.session.first_user_message(),
    "Session.streams": lambda it: it.session.streams(),
    "Session.imports": lambda it: it.session.imports(),
    "Session.imported_records": lambda it: list(it.session.imported_records()),
    "Session.import_records": lambda it: it.session.import_records(IMPORTED),
    "Session.rollback_import": lambda it: it.session.rollback_import(it.rollback),
    "Session.export": lambda it: it.session.export(it.folder / "bag"),
    "Session.export as JSON": lambda it: it.session.export(None, "json"),
    "Session.revoke": lambda it: it.session.revoke(it.ref),
    "Session.scrub": lambda it: it.session.scrub("output"),
    "Session.erase": lambda it: it.session.erase(),
    "Session.delete": lambda it: it.session.delete(),
    "History.list": lambda it: it.session.history.list(),
    "History.get": lambda it: it.session.history.get(it.checkpoint),
    "History.summary": lambda it: it.session.history.summary(),
    "History.switch": lambda it: it.session.history.switch(it.checkpoint),
    "History.clear": lambda it: it.session.history.clear(),
    "History.rebind": lambda it: it.session.history.rebind(BINDING),
    "Lease.renew": lambda it: it.session.lease.renew(),
    "Lease.release": lambda it: it.session.lease.release(),
    "Lease.keep_alive": lambda it: enter(it.session.lease.keep_alive()),
    "Session.import_stamps": lambda it: it.session.import_stamps(),
    "Session.import_was_erased": lambda it: it.session.import_was_erased("log"),
    "Records.get": lambda it: it.session.records.get("g", "k"),
    "Records.get_many": lambda it: it.session.records.get_many([("g", "k")]),
    "Records.scan": lambda it: it.session.records.scan("g"),
    "Records.keys": lambda it: it.session.records.keys("g"),
    "Records.groups": lambda it: it.session.records.groups(),
    "Records.era": lambda it: it.session.records.era(),
    "Records.generation": lambda it: it.session.records.generation(),
    "Records.write": lambda it: it.session.records.write(put=[("g", "k", "v")]),
    "Journal.append": lambda it: it.journal.append([JournalEvent(type="more")]),
    "Journal.query": lambda it: it.journal.query(),
    "Journal.checkpoint": lambda it: it.journal.checkpoint(),
    "Journal.execution": lambda it: it.journal.execution(),
    "Journal.trim": lambda it: it.journal.trim(2),
    "Journal.wait": lambda it: it.journal.wait(timeout=0),
    "Journal.follow": lambda it: list(it.journal.follow(timeout=0)),
    "Commands.begin": lambda it: it.commands.begin("new", "f"),
    "Commands.complete": lambda it: it.commands.complete("begun", "f", result=1),
    "Commands.get": lambda it: it.commands.get("begun"),
    "Commands.list": lambda it: it.commands.list(),
    "Commands.run": lambda it: it.commands.run("new", "f", pytest.fail),
    "Store.claim": lambda it: it.store.claim(it.session.principal, worktree=it.tree),
    "Store.reader": lambda it: it.store.reader(it.reader.token).get(it.ref),
    "an earlier reader": lambda it: it.reader.get(it.ref),
    "an earlier file": lambda it: it.file.read(),
    "an earlier writer": lambda it: write_and_close(it.writer),
}
HANDLES = {"Session.journal", "Session.commands", "Session.current_policy", "Records.exact"}
"""They only make an object, and do not touch the session's rows."""


@pytest.fixture
def it(store, tree, tmp_path):
    session = store.claim(Principal.mint("acme", "s", "alice"), binding=BINDING, worktree=tree)
    ref = session.put(b"some output")
    rollback = session.import_records(IMPORTED).rollback
    revision = session.commit([Message("user", "hello")], b"context", summary=b"summary")
    journal, commands = session.journal("stream"), session.commands("run")
    journal.append([JournalEvent(type="first")])
    commands.begin("begun", "f")
    return SimpleNamespace(
        store=store,
        tree=tree,
        folder=tmp_path,
        session=session,
        ref=ref,
        rollback=rollback,
        revision=revision,
        checkpoint=session.history.list()[0].key,
        journal=journal,
        commands=commands,
        reader=session.reader(),
        file=session.open(session.put(noise(MIB))),
        writer=session.writer(),
    )


def unfenced(it):
    """The calls that were not refused as they should be, with what happened instead."""
    wrong = {}
    for name, call in CALLS.items():
        try:
            wrong[name] = call(it)
        except WorktreeDeleted:
            pass
        except casstore.CasstoreError as error:
            wrong[name] = error
    return wrong


def test_the_table_has_every_public_call():
    kinds = (
        casstore.Session,
        casstore.History,
        casstore.Lease,
        casstore.Records,
        casstore.Journal,
        casstore.Commands,
    )
    public = {
        f"{kind.__name__}.{name}"
        for kind in kinds
        for name, _ in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    }
    assert public - HANDLES - CALLS.keys() == set()


def test_beginning_a_deletion_fences_every_call_and_changes_nothing(it, catalog):
    before = it.session.info()
    catalog.worktrees.begin_deletion(it.tree)
    assert unfenced(it) == {}
    assert it.store.sessions() == [before]
    assert it.store.admin.session("s", "acme").get(it.ref) == b"some output"


def test_a_successor_of_the_same_name_does_not_revive_the_session(it, catalog):
    demolish(catalog, it.tree)
    successor = activate(catalog, it.tree.worktree, "two")
    # A reader names no instance, so it meets the tombstone.
    errors = {name: type(outcome) for name, outcome in unfenced(it).items()}
    assert errors == {"Store.reader": SessionTombstoned, "an earlier reader": SessionTombstoned}
    with pytest.raises(SessionTombstoned):
        it.store.claim(it.session.principal, worktree=successor)


def test_a_session_answers_only_to_its_own_instance(store, catalog, tree):
    bound, free = claim(store, "bound", tree), claim(store, "free", None)
    for session, wrong in (
        (bound, None),
        (bound, tree.worktree),
        (bound, activate(catalog, "other")),
        (free, tree),
    ):
        with pytest.raises(WorktreeDeleted):
            store.claim(session.principal, worktree=wrong)
    with pytest.raises(WorktreeDeleted):
        store.reclaim(Principal.mint("acme", "bound", "alice"))
    assert len(store.claim(bound.principal, worktree=tree).messages()) == 1


def test_a_fork_stays_in_the_instance_and_goes_with_it(store, catalog, tree):
    claim(store, "s", tree).fork("branch")
    assert sorted(item.session_id for item in demolish(catalog, tree).erased) == ["branch", "s"]


def test_a_session_deleted_in_an_active_instance_is_a_tombstone_like_any_other(store, tree):
    session = claim(store, "s", tree)
    assert session.delete() == session.delete()
    with pytest.raises(SessionTombstoned):
        session.messages()
