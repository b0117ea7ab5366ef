"""Listing, routes and admissions."""

import pytest

import casstore
from casstore import Message, SessionAdmission, ValidationError, contract
from casstore.core.tables import HEAD
from casstore_index import heap
from tests.catalog.support import ADMISSION, activate, claim, names, project, say
from tests.relay import Relay
from tests.support import KEY, prose


def test_snapshots_sessions_and_routes_merge_newest_first(store, catalog, chat, clock):
    for step in (
        lambda: catalog.save("old", b"x"),
        lambda: say(chat),
        lambda: catalog.routes.save("fix", "/trees/fix"),
        lambda: project(catalog, claim(store, "projected", None), b"x"),
        lambda: catalog.save("new", b"x"),
    ):
        step()
        clock.now += 0.25  # Times whose text would sort wrongly.
    listed = catalog.list()
    assert names(listed) == ["new", "projected", "fix", "chat-1", "old"]
    assert [info.session_id for info in listed] == ["", "projected", "", "chat-1", ""]
    assert [info.worktree_route for info in listed] == [False, False, True, False, False]
    assert contract.parse_catalog_timestamp(listed[0].updated_at).timestamp() == clock.now - 0.25
    say(chat)
    assert names(catalog.list())[0] == "chat-1"


def test_a_session_is_listed_once_it_has_events_or_a_projection(catalog, chat):
    chat.put(b"no event")
    assert catalog.list() == []
    project(catalog, chat, b"x")
    assert names(catalog.list()) == ["chat-1"]


def test_a_plain_copy_stands_for_the_session_of_its_name(catalog, chat):
    say(chat)
    copy = catalog.save("chat-1", b"x")
    assert catalog.list() == [copy]


def test_a_projection_shows_its_saved_facts_and_the_sessions_title(catalog, chat):
    say(chat)
    project(catalog, chat, b"x", model="m", turn_count=7, token_count=8, message_count=9)
    chat.set_title("Later")
    (info,) = catalog.list()
    assert (info.title, info.model) == ("Later", "m")
    assert (info.turn_count, info.token_count, info.message_count) == (7, 8, 9)


def test_listing_reads_no_message_content(store, catalog, chat, monkeypatch):
    chat.commit([Message("user", prose(5000))], prose(6000, 1))
    project(catalog, chat, prose(7000, 2))
    catalog.save("copy", prose(8000, 3))
    reads, read = [], heap.read
    monkeypatch.setattr(heap, "read", lambda scope, chunks: reads.extend(chunks) or read(scope, chunks))
    assert (len(catalog.list()), len(store.sessions()), reads) == (2, 1, [])
    catalog.load("copy")
    assert reads


def test_sessions_are_filtered_and_newest_first(store, clock):
    for id, workspace, subject in ("a", "w1", "s1"), ("b", "w1", "s2"), ("c", "w2", "s1"), ("d", "w2", "s1"):
        clock.now += 1
        say(store.session(id, workspace=workspace, subject=subject))
    store.session("d", workspace="w2", subject="s1").delete()

    def ids(**filters):
        return "".join(info.id for info in store.sessions(**filters))

    assert (ids(), ids(workspace="w1"), ids(subject="s1")) == ("cba", "ba", "ca")
    assert (ids(workspace="w1", subject="s1"), ids(workspace="w2", subject="s2")) == ("a", "")


def test_listings_span_batches(store, catalog, monkeypatch):
    monkeypatch.setattr("casstore.conversation.listing._SESSIONS_PER_READ", 2)
    for id in "abcde":
        project(catalog, claim(store, id, None), b"x", model=id)
    assert [info.id for info in store.sessions()] == [info.model for info in catalog.list()] == list("abcde")


@pytest.mark.engine("postgres")
def test_round_trips_do_not_grow_with_the_sessions(postgres, location, store, catalog):
    def trips():
        with Relay(postgres.port) as relay, casstore.open(relay.in_front_of(location), key=KEY) as fresh:
            return relay.count(fresh.catalog(workspace="acme", subject="alice").list)

    claim(store, "first", None)
    few = min(trips() for _ in range(3))  # A client that stalls in mid-request is counted twice.
    for number in range(30):
        project(catalog, claim(store, str(number), None), b"x")
    assert any(trips() <= few for _ in range(5))


@pytest.mark.parametrize("part", ["head", "directory entry"])
def test_a_damaged_session_does_not_hide_the_others(folder, part):
    with casstore.open(folder, key=KEY) as store:
        damaged, _ = (claim(store, id, None)._owner for id in "ab")

        def damage(txn):
            scope = txn.open(damaged.address)
            if part == "head":
                scope.delete(HEAD, ())
            else:
                txn.directory.put(scope.address, scope.entry)
            (place,) = txn.buffer.changes
            txn.buffer.changes[place] = bytes(64)

        damaged.index.write(damage, None)
        assert names(store.catalog(workspace="acme", subject="alice").list()) == ["b"]
        assert [info.id for info in store.sessions()] == ["b"]
        assert not store.admin.verify().ok


def test_the_first_user_message_is_from_the_oldest_context_or_else_the_events(store, chat):
    assert chat.first_user_message() == ""
    chat.commit([Message("assistant", "hi")])
    assert chat.first_user_message() == ""
    chat.commit([Message("user", "from an event")])
    assert chat.first_user_message() == "from an event"
    say(chat, '[{"role": "system", "content": "s"}, {"role": "user", "content": "oldest"}]')
    say(chat, '[{"role": "user", "content": "newer"}]')
    assert chat.first_user_message() == "oldest"


def test_a_route_is_saved_moved_and_deleted(catalog, clock):
    catalog.routes.save("fix", "/old")
    clock.now += 1
    catalog.routes.save("fix", "/new")
    (route,) = catalog.list()
    assert (route.worktree, route.dir, route.model) == ("fix", "/new", "")
    assert route.created_at != route.updated_at
    assert [catalog.routes.delete(name) for name in ["other", "fix", "fix"]] == [0, 1, 0]
    assert catalog.list() == []


@pytest.mark.parametrize("dir", ["", "a\0", "x" * 4097, None, b"/a"])
def test_a_route_needs_a_directory(catalog, dir):
    with pytest.raises(ValidationError, match="dir"):
        catalog.routes.save("fix", dir)


def test_a_session_or_snapshot_covers_its_worktrees_route(store, catalog, tree):
    catalog.routes.save("fix", "/trees/fix")
    assert names(catalog.list()) == ["feature", "fix"]
    session = claim(store, "s", tree)
    catalog.save("plan", b"x", worktree="fix")
    assert names(catalog.list()) == ["plan", "s"]
    assert names(catalog.routes.list()) == ["feature", "fix"]
    session.erase()
    catalog.delete("plan")
    assert names(catalog.list()) == ["feature", "fix"]


def test_a_namesake_outside_the_instance_does_not_cover_its_route(catalog, tree):
    catalog.save("plan", b"x", worktree=tree.worktree)
    assert names(catalog.list()) == ["feature", "plan"]


def test_an_instance_lists_only_its_own(store, catalog, tree):
    other = activate(catalog, "other")
    claim(store, "s", tree)
    catalog.save("plan", b"x", worktree=tree)
    catalog.save("outside", b"x")
    assert names(catalog.list(worktree=tree)) == ["plan", "s"]
    assert catalog.list(worktree=other) == []
    instances = {info.name: info.worktree_instance.worktree for info in catalog.list()}
    assert instances == {"plan": "feature", "s": "feature", "other": "other", "outside": ""}


def test_an_admission_is_replaced_and_one_without_names_deletes_it(store, catalog):
    assert catalog.admissions.load("s") == SessionAdmission()
    for empty in None, []:
        catalog.admissions.save("s", SessionAdmission(names=["old"]))
        catalog.admissions.save("s", ADMISSION)
        assert catalog.admissions.load("s") == ADMISSION
        assert store.catalog(workspace="acme", subject="bob").admissions.load("s") == SessionAdmission()
        catalog.admissions.save("s", SessionAdmission("coder", "d1", empty))
        assert catalog.admissions.load("s") == SessionAdmission()


@pytest.mark.parametrize(
    "admission",
    [
        None,
        SessionAdmission(names="grep"),
        SessionAdmission(names=[""]),
        SessionAdmission("a\0", names=["x"]),
        SessionAdmission(None, names=["x"]),
        SessionAdmission(names=[1]),
    ],
)
def test_a_bad_admission_changes_nothing(catalog, admission):
    catalog.admissions.save("s", ADMISSION)
    with pytest.raises(ValidationError):
        catalog.admissions.save("s", admission)
    assert catalog.admissions.load("s") == ADMISSION
