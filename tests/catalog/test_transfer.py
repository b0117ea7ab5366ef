"""Reading a catalog out, and writing it into another store."""

import pytest
from msgspec.structs import replace

from casstore import SessionCatalogInfo, ValidationError, WorktreeInstance
from casstore.blobs.read import read
from casstore.catalog import transfer
from casstore.core.workspaces import catalog_address
from tests.catalog.support import ADMISSION, activate, names, project, say
from tests.support import github_token, prose


def read_out(store):
    def collect(txn):
        scope = txn.view(catalog_address(store._services.index, "acme", "alice"))
        snapshots = [(saved, read(scope, blob)) for saved, blob in transfer.read_snapshots(scope)]
        return snapshots, transfer.read_admissions(scope), transfer.read_routes(scope)

    return store._services.index.read(collect)


def write_in(store, *contents, **named):
    return transfer.write_catalog(store._services, "acme", "alice", *contents, **named)


@pytest.fixture
def target(open_store, new_location):
    return open_store(new_location())


def test_a_catalog_arrives_as_it_left(store, catalog, tree, target, clock):
    for worktree in None, tree:
        catalog.save("plan", prose(9000), model="m", token_count=5, dir="/src", worktree=worktree)
        catalog.admissions.save("plan", ADMISSION, worktree=worktree)
    catalog.routes.save("fix", "/trees/fix")
    arrived = target.catalog(workspace="acme", subject="alice")
    activate(arrived, "feature")
    arrived.routes.delete("feature")
    clock.now += 100
    assert write_in(target, *read_out(store)) == []
    assert read_out(target) == read_out(store)
    assert arrived.list() == catalog.list()


def test_an_instance_that_is_unknown_leaves_its_name_and_nothing_is_overwritten(store, catalog, tree, target):
    for name in "ab":
        catalog.save(name, b"theirs", worktree=tree)
    arrived = target.catalog(workspace="acme", subject="alice")
    arrived.save("a", b"ours")
    assert write_in(target, *read_out(store)) == ["the catalog already has the snapshot 'a', which was kept"]
    assert arrived.load("a")[0] == b"ours"
    data, info = arrived.load("b")
    assert (data, info.worktree, info.worktree_instance) == (b"theirs", "feature", WorktreeInstance())


def test_a_projection_keeps_its_revision(catalog, chat, target):
    project(catalog, chat, b"saved", session_revision=say(chat), model="m")
    saved, _ = chat._owner.read(transfer.read_projection)
    session, arrived = target.session("chat-1"), target.catalog()
    say(session)
    transfer.write_projection(session._owner, saved, b"saved")
    assert arrived.load("chat-1") == catalog.load("chat-1")
    session.history.clear()
    assert arrived.load("chat-1")[0] == b""


def test_what_arrives_is_checked_and_redacted(store, catalog):
    info = SessionCatalogInfo(name="plan", created_at="9999-12-31T23:59:59-23:00", updated_at="soon")
    write_in(store, [(transfer.SavedSnapshot(info), github_token().encode())])
    assert github_token().encode() not in catalog.load("plan")[0]
    with pytest.raises(ValidationError, match="name"):
        write_in(store, [(transfer.SavedSnapshot(replace(info, name="../up")), b"x")])
    assert names(catalog.list()) == ["plan"]
