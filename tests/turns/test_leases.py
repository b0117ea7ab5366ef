from contextlib import suppress

import pytest

import casstore
from casstore import Principal, PrincipalMismatch, Revision, SessionLiveElsewhere, ValidationError
from tests.support import Child, in_processes, until
from tests.turns.support import BINDING, OTHER_BINDING, commit_request, said, say, writes_nothing


def mint(subject="u"):
    return Principal.mint("w", "s", subject)


@pytest.fixture
def holder(store):
    return store.claim(mint(), binding=BINDING, dir="/project")


def test_claiming_again_does_nothing_unless_something_differs(store, holder, clock):
    before = holder.info()
    clock.now += 5
    again = store.claim(Principal.from_token(holder.principal.token), binding=BINDING, dir="/elsewhere")
    assert again.info() == before
    with writes_nothing(holder, casstore.StaleBinding):
        store.claim(holder.principal, binding=OTHER_BINDING)
    for principal in mint(), mint("v"):
        with writes_nothing(holder, PrincipalMismatch):
            store.claim(principal)
    with pytest.raises(PrincipalMismatch):
        store.session("s", workspace="w", subject="u").context()


@pytest.mark.parametrize(
    ("field", "arguments"),
    [
        ("principal", {"principal": Principal("w", "s", "u")}),
        ("principal", {"principal": "s"}),
        ("binding", {"binding": "model"}),
        ("dir", {"dir": "a\0"}),
        ("worktree", {"worktree": "a/b"}),
        ("worktree", {"worktree": 7}),
    ],
)
def test_a_bad_claim_creates_nothing(store, field, arguments):
    with pytest.raises(ValidationError) as caught:
        store.claim(**{"principal": mint()} | arguments)
    assert (caught.value.field, store.sessions()) == (field, [])


def test_a_host_resumes_in_another_process_after_a_crash(open_store, clock):
    def crash():
        chat = open_store().claim(mint())
        chat.lease.renew()
        chat.commit(say("before"), b"context", operation_id="turn 1")

    Child(crash).result()
    store = open_store()
    clock.now += 45
    with pytest.raises(SessionLiveElsewhere) as caught:
        store.reclaim(mint())
    assert (caught.value.lease_age, caught.value.retry_after) == (45, 75)
    clock.now += 75
    chat = store.reclaim(mint())
    assert chat.commit(say("before"), b"context", operation_id="turn 1") == Revision(1, 1, 1)
    chat.commit(say("after"), chat.context() + b" grown")
    assert said(chat) == ["before", "after"]


def test_a_fenced_holder_can_neither_write_read_nor_renew(store, holder):
    ref, reader = holder.put("output"), holder.reader()
    successor = store.reclaim(mint())
    successor.lease.renew()
    for call in (
        lambda: holder.commit(say("a"), b"b"),
        lambda: holder.apply(commit_request(holder.principal, Revision(), "op")),
        lambda: holder.put("a"),
        lambda: holder.records.write(put=[("g", "k", 1)]),
        lambda: holder.records.get("g", "k"),
        lambda: holder.get(ref),
        lambda: reader.get(ref),
        lambda: holder.events(1, 1),
        lambda: holder.fork("copy"),
        lambda: store.claim(holder.principal),
        *(holder.context, holder.messages, holder.load, holder.reader, holder.delete),
        *(holder.history.list, holder.history.clear, holder.lease.renew, holder.lease.release),
    ):
        with writes_nothing(successor, PrincipalMismatch):
            call()
    with pytest.raises(SessionLiveElsewhere):
        store.reclaim(holder.principal)
    assert successor.get(ref) == b"output"


def test_a_title_and_the_first_message_need_only_the_subject(store, holder):
    holder.commit(say("hello"))
    successor = store.reclaim(mint())
    holder.set_title("named by the old holder")
    assert (successor.info().title, holder.first_user_message()) == ("named by the old holder", "hello")
    with writes_nothing(successor, PrincipalMismatch):
        store.session("s", workspace="w", subject="v").set_title("named by a stranger")


def test_a_released_lease_is_free_at_once(store, holder):
    holder.lease.renew()
    assert store.reclaim(holder.principal).load().binding == BINDING
    holder.lease.release()
    assert store.reclaim(mint()).load().binding == BINDING


def test_what_cannot_be_reclaimed(store, holder, tmp_path):
    with pytest.raises(PrincipalMismatch):
        store.reclaim(mint("v"))
    with pytest.raises(casstore.SessionNotFound):
        store.reclaim(Principal.mint("other", "s", "u"))
    holder.delete()
    with pytest.raises(casstore.SessionTombstoned):
        store.reclaim(mint())

    instance = casstore.WorktreeInstance("tree", "1")
    worktrees = store.catalog(workspace="w", subject="u").worktrees
    worktrees.begin(instance, str(tmp_path))
    worktrees.register(instance, str(tmp_path))
    store.claim(Principal.mint("w", "managed", "u"), worktree=instance)
    with pytest.raises(casstore.WorktreeDeleted):
        store.reclaim(Principal.mint("w", "managed", "u"))


def test_of_racing_successors_one_ends_up_holding_the_lease(open_store, holder):
    def race(number):
        with suppress(SessionLiveElsewhere, PrincipalMismatch):
            open_store().reclaim(mint()).lease.renew()
            return True
        return False

    assert sum(in_processes(4, race)) == 1


def test_keep_alive_renews_until_its_block_ends(open_store, clock):
    store = open_store(lifetimes=casstore.Lifetimes(lease_seconds=0.03))
    holder = store.claim(mint())
    with holder.lease.keep_alive():
        clock.now += 1000
        until(lambda: holder.info().updated_at.timestamp() >= clock.now)
        with pytest.raises(SessionLiveElsewhere):
            store.reclaim(mint())
    store.reclaim(mint())


def test_keep_alive_ends_quietly_once_the_session_is_not_its_own(store, holder, clock):
    with holder.lease.keep_alive():
        clock.now += 120
        store.reclaim(mint()).lease.renew()
    with pytest.raises(SessionLiveElsewhere):
        store.reclaim(mint())
