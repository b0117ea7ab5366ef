import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import casstore
from casstore import CheckpointConflict, Revision, ValidationError
from casstore import contract as c
from casstore.core.tables import Counters
from tests.contract.support import edit
from tests.support import github_token
from tests.turns.support import (
    BINDING,
    OTHER_BINDING,
    advance_request,
    commit_request,
    payload,
    said,
    say,
    writes_nothing,
)

ME = c.Principal.mint("w", "s", "u")
START, ONE = Revision(), Revision(1, 1, 1)
HELLO = payload(ME, b"hello")

_LINES = (Path(__file__).parents[1] / "vectors" / "commit_requests.jsonl").read_bytes().splitlines()
VECTORS = [json.loads(line) for line in _LINES]


@pytest.fixture
def chat(store):
    chat = store.claim(ME, binding=BINDING)
    chat.apply(commit_request(ME, START, "first", HELLO))
    return chat


def resigned(request, changes):
    request = edit(request, changes)
    return replace(request, fingerprint=c.fingerprint(request))


@pytest.mark.parametrize("vector", [vector for vector in VECTORS if vector["invalid_field"] is None])
def test_a_valid_request_of_the_go_implementation_applies(store, tmp_path, vector):
    request = c.unmarshal_canonical(vector["request"].encode(), c.CommitRequest)
    owner, instance, at = request.principal, request.worktree_instance, request.expected
    if not instance.is_zero:
        worktrees = store.catalog(workspace=owner.workspace_id, subject=owner.subject_id).worktrees
        worktrees.begin(instance, str(tmp_path))
        worktrees.register(instance, str(tmp_path))
    principal = c.Principal.mint(owner.workspace_id, owner.session_id, owner.subject_id)
    chat = store.claim(principal, binding=request.expected_binding, worktree=instance)
    chat.commit(say("earlier") * at.source)
    # The vectors' counters are random, and no series of calls leaves `session` and `durable` apart.
    chat._owner.write(lambda session: setattr(session.head, "counters", Counters.of(at)))

    for _ in range(2):
        assert chat.apply(request) == casstore.Applied(request.checkpoint.revision, {})
    snapshot = chat.load()
    assert snapshot.active == request.checkpoint
    assert snapshot.source[at.source :] == (request.new_source_events or [])
    assert [info.key for info in chat.history.list()] == [vector["checkpoint_key"]]
    for record in request.payloads or ():
        assert (chat.get(record.ref), chat.stat(record.ref).retention) == (record.data, record.retention)


def test_an_invalid_request_of_the_go_implementation_is_refused(chat):
    for vector in VECTORS:
        if vector["invalid_field"]:
            with writes_nothing(chat, ValidationError) as caught:
                chat.apply(c.unmarshal_canonical(vector["request"].encode(), c.CommitRequest))
            assert caught.value.field == vector["invalid_field"]


def test_requests_and_commits_follow_one_another(chat):
    chat.commit(say("by commit"), b"two")
    request = commit_request(ME, Revision(2, 2, 2), "third", refs=[HELLO.ref], new_binding=OTHER_BINDING)
    assert chat.apply(request).revision == Revision(3, 3, 3)
    assert chat.commit([], b"four", binding=OTHER_BINDING) == Revision(4, 4, 3)
    assert said(chat) == ["hello", "by commit", "hello"]
    assert [info.turn_id for info in chat.history.list()] == [1, 2, 3, 4]


def test_a_turn_can_follow_the_highest_turn_id(chat):
    highest = dict.fromkeys(["turn_id", "checkpoint.turn_id"], 2**64 - 1)
    chat.apply(resigned(commit_request(ME, ONE, "last"), highest))
    assert chat.commit([], b"more") == Revision(3, 3, 1)


def test_the_checks_come_in_the_contracts_order(store, chat):
    """Each request also breaks every later rule."""
    stale = {"bound": OTHER_BINDING}
    elsewhere = {"worktree_instance": c.WorktreeInstance("tree", "1"), **stale}
    for error, request in [
        (ValidationError, replace(commit_request(ME, START, "first", **elsewhere), fingerprint="0" * 64)),
        (casstore.WorktreeDeleted, commit_request(ME, START, "first", **elsewhere)),
        (
            casstore.PrincipalMismatch,
            commit_request(c.Principal.mint("w", "s", "u"), START, "first", **stale),
        ),
        (CheckpointConflict, commit_request(ME, START, "first", **stale)),
        (casstore.StaleRevision, commit_request(ME, START, "second", **stale)),
        (casstore.StaleBinding, commit_request(ME, ONE, "second", **stale)),
    ]:
        with writes_nothing(chat, error):
            chat.apply(request)
    chat.delete()
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("s", workspace="w", subject="v").commit([])
    with pytest.raises(casstore.SessionTombstoned):
        chat.apply(commit_request(ME, START, "first", HELLO))


@pytest.mark.parametrize("owner", [("x", "s", "u"), ("w", "x", "u"), ("w", "s", "x")])
def test_a_request_of_another_principal_is_refused(chat, owner):
    with writes_nothing(chat, casstore.PrincipalMismatch):
        chat.apply(commit_request(c.Principal(*owner), ONE, "second"))


def test_a_retry_succeeds_after_the_head_has_moved(chat):
    chat.commit(say("later"), b"later")
    assert chat.apply(commit_request(ME, START, "first", HELLO)).revision == ONE
    assert (said(chat), chat.context()) == (["hello", "later"], b"later")


def test_redaction_changes_refs_and_the_events_follow(chat):
    text = f"use {github_token()} now".encode()
    secret = payload(ME, text)
    request = commit_request(ME, ONE, "second", secret, HELLO, context=text, summary=text)
    applied = chat.apply(request)
    assert chat.apply(request) == applied
    assert list(applied.refs) == [secret.ref.ref]
    clean = chat.get(new := applied.refs[secret.ref.ref])
    assert clean.startswith(b"use [redacted:")
    assert chat.context() == chat.history.summary() == clean
    events = chat.events(2, 3)
    assert [(event.payload_ref, event.size) for event in events] == [(new, len(clean)), (HELLO.ref.ref, 5)]
    with pytest.raises(casstore.PayloadNotFound):
        chat.stat(secret.ref)
    other = payload(ME, f"use {github_token(1)} now".encode())
    with writes_nothing(chat, CheckpointConflict):
        chat.apply(commit_request(ME, ONE, "second", other, HELLO, context=text, summary=text))


def test_a_payload_without_data_is_a_digest_until_its_content_comes(chat):
    whole, empty = payload(ME, b"later"), payload(ME, b"")
    bare = [replace(record, data=None) for record in (whole, empty, HELLO)]
    chat.apply(commit_request(ME, ONE, "second", *bare))
    assert [event.redaction_status for event in chat.events(2, 4)] == ["hash-only", "sanitized", "sanitized"]
    assert said(chat) == ["hello", None, "", "hello"]
    assert chat.put(b"later") == whole.ref
    assert said(chat)[1] == "later"


def test_an_event_may_have_no_payload_and_any_status(chat):
    request = commit_request(ME, ONE, "second", refs=[c.ContentRef(size=7)])
    chat.apply(resigned(request, {"new_source_events.0.redaction_status": "the host's own"}))
    (event,) = chat.events(2, 2)
    assert (event.payload_ref, event.size, event.redaction_status) == ("", 7, "the host's own")
    assert (chat.messages()[1].content, chat.messages()[1].ref) == (None, None)


def test_under_metadata_only_a_request_keeps_its_refs_and_loses_its_content(open_store):
    chat = open_store(policy=casstore.Policy.metadata_only()).claim(ME)
    assert chat.apply(commit_request(ME, START, "first", HELLO)).refs == {}
    assert chat.stat(HELLO.ref).hash_only
    assert chat.events(1, 1)[0].redaction_status == "hash-only"


def test_a_request_meets_the_stores_limits(open_store):
    chat = open_store(limits=casstore.Limits(commit_event_bytes=4)).claim(ME)
    with writes_nothing(chat, ValidationError):
        chat.apply(commit_request(ME, START, "first", HELLO))


_OF_ANOTHER_SESSION = {"checkpoint.id.session_id": "x"} | {
    f"checkpoint.{span}.{end}.session_id": "x"
    for span in ("source_range", "id.source_range")
    for end in ("start", "end")
}


@pytest.mark.parametrize(
    ("error", "field", "changes"),
    [
        (ValidationError, "operation_id", {"operation_id": "not the key"}),
        (ValidationError, "checkpoint.session_id", _OF_ANOTHER_SESSION),
        (ValidationError, "content.ref", {"payloads.0.ref.ref": "ctxp_" + "0" * 64}),
        (ValidationError, "content.ref", {"payloads.0.ref.ref": "anything"}),
        (ValidationError, "source.payload_ref", {"new_source_events.0.payload_ref": "anything"}),
        (casstore.PayloadNotFound, None, {"payloads": None}),
        (casstore.PayloadRevoked, None, {"payloads.0.revoked": True}),
        (CheckpointConflict, None, {"payloads.0.ref.ref": HELLO.ref.ref}),
        (CheckpointConflict, None, {"payloads.0.ref": replace(HELLO.ref, size=6), "payloads.0.data": None}),
    ],
)
def test_what_only_the_store_can_refuse(chat, error, field, changes):
    request = resigned(commit_request(ME, ONE, "second", payload(ME, b"new")), changes)
    c.validate(request)
    with writes_nothing(chat, error) as caught:
        chat.apply(request)
    assert getattr(caught.value, "field", None) == field


@pytest.mark.parametrize("request_", [None, b"{}", {}, Revision(), c.CommitRequest(new_session="1")])
def test_what_is_no_request_is_refused(chat, request_):
    with writes_nothing(chat, ValidationError):
        chat.apply(request_)


def test_an_advance_clears_switches_and_rebinds(chat):
    (first,) = chat.history.list()
    clear = advance_request(ME, ONE, "clear", clear_active=True)
    assert chat.apply(clear).revision == Revision(2, 2, 1)
    assert chat.context() is None
    switch = advance_request(ME, Revision(2, 2, 1), "switch", OTHER_BINDING, active_checkpoint_id=first.key)
    assert chat.apply(switch).revision == Revision(3, 3, 1)
    assert chat.apply(clear).revision == Revision(2, 2, 1)
    assert (chat.context(), chat.load().binding) == (b"context", OTHER_BINDING)


@pytest.mark.parametrize(
    ("error", "request_"),
    [
        (CheckpointConflict, advance_request(ME, ONE, "first")),
        (CheckpointConflict, advance_request(ME, ONE, "a", OTHER_BINDING, active_checkpoint_id="unknown")),
        (ValidationError, advance_request(ME, ONE, "a", active_checkpoint_id="any", clear_active=True)),
        (casstore.StaleRevision, advance_request(ME, START, "a")),
        (casstore.StaleBinding, replace(advance_request(ME, ONE, "a"), expected_binding=OTHER_BINDING)),
    ],
)
def test_an_advance_has_a_commits_checks(chat, error, request_):
    with writes_nothing(chat, error):
        chat.apply(request_)
    assert chat.load().binding == BINDING
