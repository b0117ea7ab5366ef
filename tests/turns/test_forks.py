import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore import BindingRevision, CheckpointConflict, Principal, Revision, ValidationError
from casstore.turns import forks
from tests.support import MIB, noise, prose
from tests.turns.support import said, say


def test_a_fork_has_everything_and_outlives_its_parent(chat):
    large = noise(20 * MIB)
    ref = chat.put(large, name="dump")
    chat.commit(say("hello", ref), prose(50_000), summary="brief")
    chat.records.write(put=[("g", "k", [1])])
    chat.set_title("title")
    fork = chat.fork("copy")
    chat.delete()

    assert (fork.id, fork.workspace, fork.subject) == ("copy", "acme", "alice")
    assert (fork.context(), fork.history.summary()) == (prose(50_000), b"brief")
    assert (fork.info().title, fork.records.get("g", "k"), fork.stat(ref).name) == ("title", [1], "dump")
    hello, own = said(fork)
    assert (hello, own.session_id) == ("hello", "copy")
    assert fork.get(ref) == fork.get(own) == large
    casstore.contract.validate(fork.load().active)


def test_parent_and_fork_go_their_own_ways(chat):
    first = chat.commit(say("shared"), b"shared", operation_id="op")
    ref, fork = chat.messages()[0].ref, chat.fork("copy")
    assert fork.commit(say("shared"), b"shared", operation_id="op") == first
    chat.commit(say("parent"), b"parent")
    fork.commit(say("fork"), b"fork")
    fork.revoke(ref)
    assert (said(chat), chat.context()) == (["shared", "parent"], b"parent")
    assert (said(fork), fork.context()) == ([None, "fork"], b"fork")


def test_every_ancestors_refs_resolve_and_the_revoked_stay_revoked(chat):
    kept, revoked = chat.put_many(["kept", "revoked"])
    chat.revoke(revoked)
    child = chat.fork("child")
    grandchild = child.fork("grandchild")
    assert grandchild.get(str(kept)) == grandchild.get(child.put("kept")) == b"kept"
    for call in lambda: grandchild.get(revoked), lambda: grandchild.put("revoked"):
        with pytest.raises(casstore.PayloadRevoked):
            call()


def test_a_fork_at_a_checkpoint_leaves_out_later_turns(chat, clock):
    early = chat.put("put early and sent late")
    chat.commit(say("one"), b"one")
    clock.now += 1
    chat.commit(say("two", "one", early, "put early and sent late"), b"two", operation_id="op")
    fork = chat.fork("copy", at=chat.history.list()[0].key)
    assert (said(fork), fork.context()) == (["one"], b"one")
    assert [fork.get(info.ref) for info in fork.payloads()] == [b"put early and sent late", b"one"]
    assert fork.commit(say("another two"), b"2", operation_id="op") == Revision(2, 2, 2)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["say", "context", "clear", "switch", "rebind"]), max_size=6))
def test_a_fork_at_a_revision_is_the_session_as_it_was(store, steps):
    def state(session):
        snapshot, keys = session.load(), [(info.turn_id, info.active) for info in session.history.list()]
        return snapshot.revision, snapshot.binding, session.context(), said(session), keys

    id = casstore.contract.new_id()
    chat = store.claim(Principal.mint("w", id, "u"), binding=BindingRevision("p", "first", 1))
    states = [state(chat)]
    for n, step in enumerate(steps, 1):
        if step == "clear":
            chat.history.clear()
        elif step == "switch" and (listed := chat.history.list()):
            chat.history.switch(listed[0].key)
        elif step == "rebind":
            chat.history.rebind(BindingRevision("p", "m", n))
        else:
            chat.commit(say(n), str(n) if step == "context" else None)
        states.append(state(chat))
    whole = chat.fork(f"{id} whole")
    for n, past in enumerate(states):
        assert state(whole.fork(f"{id} at {n}", at=past[0])) == past


@pytest.mark.parametrize(
    ("error", "id", "at"),
    [
        (CheckpointConflict, "chat-1", None),
        (CheckpointConflict, "copy", "ctxc_" + "0" * 64),
        (CheckpointConflict, "copy", Revision(3, 3, 2)),
        (CheckpointConflict, "copy", Revision(1, 1, 0)),
        (CheckpointConflict, "copy", Revision(1, 0, 1)),
        (ValidationError, "copy", 1),
        (ValidationError, "", None),
        (casstore.SessionTombstoned, "deleted", None),
    ],
)
def test_a_fork_that_is_refused_leaves_nothing(store, chat, error, id, at):
    deleted = store.session("deleted", workspace="acme", subject="alice")
    deleted.put("a")
    deleted.delete()
    with pytest.raises(casstore.SessionNotFound):
        chat.fork("copy")
    chat.commit(say("one"), b"one")
    chat.commit(say("two"), b"two")
    with pytest.raises(error):
        chat.fork(id, at)
    assert [info.id for info in store.sessions()] == ["chat-1"]


def test_a_fork_is_shared_or_claimed_as_its_parent_is(store, chat):
    claimed = store.claim(Principal.mint("acme", "claimed", "alice"))
    claimed.lease.renew()
    chat.commit([], b"context")
    chat.fork("shared copy")
    claimed.fork("claimed copy")
    assert store.session("shared copy", workspace="acme", subject="alice").context() == b"context"
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("claimed copy", workspace="acme", subject="alice").context()
    store.reclaim(Principal.mint("acme", "claimed copy", "alice"))


def test_what_is_revoked_during_a_fork_does_not_reach_it(chat, monkeypatch):
    ref, copy_blobs = chat.put(prose(9000)), forks.copy_blobs

    def copy_and_then_revoke(*arguments):
        monkeypatch.undo()
        copy_of = copy_blobs(*arguments)
        chat.revoke(ref)
        return copy_of

    monkeypatch.setattr(forks, "copy_blobs", copy_and_then_revoke)
    assert chat.fork("copy").stat(ref).revoked


def test_a_fork_that_erasures_keep_overtaking_gives_up_and_leaves_nothing(store, chat, monkeypatch):
    chat.put(prose(9000))
    copy_blobs, serials = forks.copy_blobs, iter(range(100))

    def copy_and_then_revoke(*arguments):
        copy_of = copy_blobs(*arguments)
        chat.revoke(chat.put(f"payload {next(serials)}"))
        return copy_of

    monkeypatch.setattr(forks, "copy_blobs", copy_and_then_revoke)
    with pytest.raises(casstore.StoreUnavailable, match="overtook the fork 5 times"):
        chat.fork("copy")
    assert [info.id for info in store.sessions()] == [chat.id]
    assert store.admin.sweep().erased == ()
