import json
import threading
from contextlib import suppress

import pytest
from msgspec.structs import replace

import casstore
from casstore import CheckpointConflict, Limits, Message, Policy, Revision, StaleRevision, ValidationError
from tests.support import MIB, github_token, in_processes, noise, prose
from tests.turns.support import BINDING, OTHER_BINDING, said, say, writes_nothing


@pytest.fixture
def reopen(open_store):
    """Another object for the session `chat`, as another process would have."""
    return lambda: open_store().session("chat-1", workspace="acme", subject="alice")


def test_a_turn_lands_whole_and_resumes_elsewhere(chat, reopen):
    turn = [Message("user", "hello"), Message("tool", b"out", "tool_result", "call-1", "compliance")]
    assert chat.commit(turn, b"context", summary={"about": "greetings"}) == Revision(1, 1, 2)
    assert chat.commit(say("more")) == Revision(2, 2, 3)

    other = reopen()
    assert other.context() == b"context"
    assert json.loads(other.history.summary()) == {"about": "greetings"}
    first, second, third = other.messages()
    assert [message.sequence for message in (first, second, third)] == [1, 2, 3]
    assert (second.role, second.kind, second.tool_call_id) == ("tool", "tool_result", "call-1")
    assert (first.retention, second.retention) == ("session", "compliance")
    assert other.get(second.ref) == b"out"
    assert other.events(2, 2) == [
        casstore.SourceEvent(
            casstore.SourceID("chat-1", 2),
            "tool_result",
            "tool",
            "call-1",
            str(second.ref),
            "host",
            "sanitized",
            3,
        )
    ]
    snapshot = other.load()
    assert (snapshot.revision, snapshot.active.revision) == (Revision(2, 2, 3), Revision(1, 1, 2))
    assert (snapshot.active.active_context, snapshot.source) == (b"context", other.events(1, 3))
    casstore.contract.validate(snapshot.active)


def test_content_comes_back_as_it_went_in(chat):
    contents = [
        *("", b"", "NUL \0, CRLF \r\n, lone \ud800", b"\xff\0", None, 1, "1", b"1", 2**70),
        *({"NUL \0 in a key": "\0"}, prose(3 * MIB).decode(), noise(100_000), chat.put("stored before")),
    ]
    context = b"\0\xff\r\n" * 5000
    chat.commit(say(*contents), bytearray(context))
    assert said(chat) == contents
    assert list(map(type, said(chat))) == list(map(type, contents))
    assert chat.context() == context


def test_json_nests_to_the_stated_depth(chat):
    def nest(depth):
        value = []
        for _ in range(depth - 1):
            value = [value]
        return value

    chat.commit(say(nest(512)))
    assert said(chat) == [nest(512)]
    with writes_nothing(chat, ValidationError):
        chat.commit(say(nest(100_000)))


def test_a_session_that_was_never_written_reads_as_empty(chat):
    assert (chat.context(), chat.messages(), chat.events(1, 9), chat.history.list()) == (None, [], [], [])
    with pytest.raises(casstore.SessionNotFound):
        chat.load()


def test_ranges_of_messages_and_events(chat):
    chat.commit(say(*"abcde"))
    for last, expected in (0, ""), (2, "de"), (99, "abcde"):
        assert [message.content for message in chat.messages(last)] == list(expected)
    for start, end, expected in (2, 3, [2, 3]), (0, 1, [1]), (5, 100_004, [5]), (6, 9, []):
        assert [event.id.sequence for event in chat.events(start, end)] == expected
    for start, end in (3, 2), (1, 100_001), (-1, 1), ("1", 2):
        with pytest.raises(ValidationError):
            chat.events(start, end)


def test_a_long_sessions_checkpoints_name_only_its_latest_events(open_store):
    chat = open_store(policy=Policy.off()).session("long")
    ref = chat.put("again")
    chat.commit([Message("user", ref)] * 100_005, b"context")
    (checkpoint,) = chat.history.list()
    assert (checkpoint.id.source_range.start.sequence, checkpoint.id.source_range.end.sequence) == (
        6,
        100_005,
    )
    chat.erase()


def test_a_context_over_the_budget_is_refused(chat):
    chat.commit([], b"12345")
    assert chat.context(max_bytes=5) == b"12345"
    with pytest.raises(casstore.PromptBudgetExceeded) as caught:
        chat.context(max_bytes=4)
    assert (caught.value.size, caught.value.limit) == (5, 4)


def test_the_longer_retention_class_wins(chat):
    ref = chat.put("by ref")
    for retention in "session", "compliance", "session":
        chat.commit([Message("user", content, retention=retention) for content in ("by value", ref)])
    assert [info.retention for info in chat.payloads()] == ["compliance", "compliance"]


def test_revoked_content_keeps_its_event_and_stays_gone(chat):
    ref = chat.put("regretted")
    chat.revoke(ref)
    chat.commit(say("regretted", "fine"))
    gone, kept = chat.messages()
    assert (gone.content, gone.revoked, gone.ref, kept.content) == (None, True, ref, "fine")


def test_a_message_that_was_scrubbed_reads_as_its_cleaned_copy(chat):
    for _ in range(2):
        chat.commit(say("the door code is opensesame"))
        if len(chat.messages()) == 1:
            chat.scrub("opensesame")
    first, second = said(chat)
    assert first == second
    assert first.startswith("the door code is ")
    assert "opensesame" not in first


# Lost updates


def test_a_context_is_stale_until_the_newer_one_has_been_read(chat, reopen):
    chat.commit([], b"first")
    reopen().commit([], b"second")
    chat.commit(say("a message alone overwrites nothing"))
    with writes_nothing(chat, StaleRevision) as caught:
        chat.commit(say("lost"), b"built on the first")
    assert (caught.value.expected, caught.value.actual) == (Revision(1, 1, 0), Revision(3, 3, 1))
    assert chat.context() == b"second"
    assert chat.commit([], b"third") == Revision(4, 4, 1)


def test_an_explicit_revision_is_checked_even_without_a_context(chat):
    chat.commit(say("a"), expected=Revision())
    with writes_nothing(chat, StaleRevision):
        chat.commit(say(noise(3 * MIB)), expected=Revision())


def test_a_session_begun_again_is_stale_at_the_same_revision(chat, reopen):
    chat.commit([], b"old life")
    other = reopen()
    other.erase()
    other.commit([], b"new life")
    with writes_nothing(chat, StaleRevision):
        chat.commit([], b"built on the old life")
    assert chat.context() == b"new life"
    chat.commit([], b"built on the new life")


def test_a_binding_is_taken_once_and_then_checked(chat):
    chat.commit([], b"a", binding=BINDING)
    with writes_nothing(chat, casstore.StaleBinding):
        chat.commit(say("b"), b"b", binding=OTHER_BINDING)
    chat.commit([], b"c")
    assert chat.load().active.binding == BINDING


def test_racing_processes_never_both_win(chat, reopen):
    def race(number):
        own, won = reopen(), []
        for step in range(30):
            with suppress(StaleRevision):
                own.commit(say([step, number]), b"%d" % number, expected=Revision(step, step, step))
                won.append([step, number])
        return won

    assert sorted(win for won in in_processes(2, race) for win in won) == said(chat)
    assert [step for step, _ in said(chat)] == list(range(30))


def test_no_update_is_lost_among_threads_that_retry(chat, reopen):
    def count(own):
        for _ in range(15):
            while True:
                with suppress(StaleRevision):
                    own.commit([], str(int(own.context() or 0) + 1))
                    break

    threads = [threading.Thread(target=count, args=[reopen()]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert chat.context() == b"45"


# Retries


def test_a_retry_does_nothing_even_after_the_head_has_moved(chat, reopen):
    first = chat.commit(say("a"), b"one", operation_id="op")
    assert chat.commit(say("a"), b"one", operation_id="op") == first
    chat.commit(say("b"), b"two")
    assert reopen().commit(say("a"), b"one", operation_id="op", expected=Revision(9, 9, 9)) == first
    assert (said(chat), chat.context()) == (["a", "b"], b"two")


@pytest.mark.parametrize(
    ("messages", "context"),
    [
        (say("b"), b"one"),
        (say("a"), b"two"),
        (say("a"), None),
        ([], b"one"),
        ([Message("tool", "a")], b"one"),
    ],
)
def test_an_operation_id_is_for_one_content(chat, messages, context):
    chat.commit(say("a"), b"one", operation_id="op")
    with writes_nothing(chat, CheckpointConflict):
        chat.commit(messages, context, operation_id="op")


def test_a_retry_does_not_bring_back_what_was_revoked(chat):
    text = "an output that is long enough to be found where it is quoted"
    first = chat.commit(say(text), json.dumps([text]), operation_id="op")
    chat.revoke(chat.messages()[0].ref)
    assert chat.commit(say(text), json.dumps([text]), operation_id="op") == first
    assert (said(chat), chat.context()) == ([None], b'["[revoked]"]')


def test_an_operation_id_cannot_confirm_a_guess_at_scrubbed_text(chat):
    first = chat.commit([], b"the door code is opensesame", operation_id="op")
    chat.scrub("opensesame")
    for guess in b"opensesame", b"abracadabra":
        assert chat.commit([], b"the door code is " + guess, operation_id="op") == first


# Policies


def test_every_part_of_a_turn_is_redacted(chat):
    text = f"use {github_token()} now"
    chat.commit(say(text, {"note": text}), text, summary=text)
    clean = said(chat)[0]
    assert clean.startswith("use [redacted:")
    assert said(chat)[1] == {"note": clean}
    assert chat.context() == chat.history.summary() == clean.encode()


@pytest.mark.parametrize("kept", [1, 4, 20, 39])
def test_a_secret_that_straddles_the_old_and_new_part_of_a_context_goes(store, chat, kept):
    text = prose(200_000) + b" " + github_token().encode()
    chat.commit([], text[: len(text) - 40 + kept])
    chat.commit([], whole := text + b" " + prose(9000, 1))
    assert chat.context() == store.policy.redact(whole) != whole


def test_with_redaction_off_a_turn_is_stored_verbatim(open_store):
    chat, token = open_store(policy=Policy.off()).session("s"), github_token()
    chat.commit(say(token, [token]), token)
    assert (said(chat), chat.context()) == ([token, [token]], token.encode())


def test_with_metadata_only_a_turn_keeps_its_shape(open_store):
    chat = open_store(policy=Policy.metadata_only()).session("s")
    for _ in range(2):
        revision = chat.commit(say("words", [1]), b"context", summary="brief", operation_id="op")
        assert revision == Revision(1, 1, 2)
    assert [(each.content, each.hash_only, each.ref.size) for each in chat.messages()] == [
        (None, True, 5),
        (None, True, 3),
    ]
    snapshot = chat.load()
    assert {event.redaction_status for event in snapshot.source} == {"hash-only"}
    assert (snapshot.active.active_context, snapshot.active.summary_metadata) == (None, None)
    assert chat.first_user_message() == ""
    for read in chat.context, chat.history.summary:
        with pytest.raises(casstore.PayloadHashOnly):
            read()
    assert said(chat.fork("copy")) == [None, None]


def test_flagged_content_costs_a_turn_only_that_content(open_store):
    chat = open_store(policy=Policy(classifier=lambda data: b"private" in data)).session("s")
    chat.commit(say("private", "public"), b"public too")
    assert (said(chat), chat.context()) == ([None, "public"], b"public too")


# Limits and bad input


@pytest.mark.parametrize(
    ("limit", "at", "field"),
    [
        ("commit_events", 3, "new_source_sequence"),
        ("commit_event_bytes", 8, "new_source_events"),
        ("checkpoint_bytes", 12, "checkpoint"),
        ("session_state_bytes", 7, "active_context"),
        ("summary_metadata_bytes", 5, "summary"),
        ("checkpoint_metadata_bytes", 5, "checkpoint.summary_metadata"),
    ],
)
def test_a_limit_admits_its_own_size_and_no_more(open_store, limit, at, field):
    def commit(size):
        chat = open_store(limits=Limits(**{limit: size})).session("s")
        return chat.commit(say("é", [1], chat.put("abc")), b"context", summary="brief")

    with pytest.raises(ValidationError) as caught:
        commit(at - 1)
    assert caught.value.field == field
    assert commit(at) == Revision(1, 1, 3)


def test_a_turn_is_not_refused_because_redaction_made_it_longer(open_store):
    limits = Limits(commit_event_bytes=8, checkpoint_bytes=8)
    chat = open_store(policy=Policy(secrets=["hunter22"]), limits=limits).session("s")
    chat.commit(say("hunter22"), b"hunter22")
    assert chat.context().startswith(b"[redacted:")


@pytest.mark.parametrize(
    ("field", "arguments"),
    [
        ("messages", {"messages": None}),
        ("messages", {"messages": ""}),
        ("messages", {"messages": Message("user", "a")}),
        ("messages", {"messages": [{"role": "user", "content": "a"}]}),
        ("message.role", {"messages": [Message("", "a")]}),
        ("message.role", {"messages": [Message("us\0er", "a")]}),
        ("message.kind", {"messages": [Message("user", "a", "k" * 257)]}),
        ("message.tool_call_id", {"messages": [Message("user", "a", tool_call_id=None)]}),
        ("retention", {"messages": [Message("user", "a", retention="forever")]}),
        ("message.content", {"messages": say("fine", {1, 2})}),
        ("message.content", {"messages": say([float("inf")])}),
        ("content.ref", {"messages": say(casstore.ContentRef())}),
        ("context", {"context": {"a": 1}}),
        ("checkpoint.active_context", {"context": b""}),
        ("summary", {"summary": "without a context"}),
        ("summary", {"context": b"c", "summary": object()}),
        ("checkpoint.summary_metadata", {"context": b"c", "summary": "s" * 16385}),
        ("operation_id", {"operation_id": ""}),
        ("operation_id", {"operation_id": "a\0"}),
        ("expected", {"expected": 1}),
        ("revision.session", {"expected": Revision(-1)}),
        ("binding", {"binding": "model"}),
        ("binding.generation", {"binding": replace(BINDING, generation=0)}),
    ],
)
def test_bad_input_names_its_field(chat, field, arguments):
    chat.commit([])
    with writes_nothing(chat, ValidationError) as caught:
        chat.commit(**{"messages": say("a")} | arguments)
    assert caught.value.field == field


def test_a_ref_that_the_session_lacks_fails_the_whole_turn(store, chat):
    chat.commit([])
    with writes_nothing(chat, casstore.PrincipalMismatch):
        chat.commit(say("a", store.session("other").put("theirs")), b"context")
    with writes_nothing(chat, casstore.PayloadNotFound):
        chat.commit(say("a", casstore.contract.content_ref(chat.principal, "0" * 64, 1)), b"context")


def test_another_subject_can_neither_commit_nor_read(store, chat):
    chat.commit(say("mine"), b"mine")
    bob = store.session("chat-1", workspace="acme", subject="bob")
    for call in (
        lambda: bob.commit(say("a"), b"b"),
        bob.context,
        bob.messages,
        bob.load,
        bob.first_user_message,
    ):
        with writes_nothing(chat, casstore.PrincipalMismatch):
            call()
    assert store.session("chat-1", workspace="other", subject="bob").context() is None


def test_a_deleted_session_refuses_reads_and_even_retries(chat):
    chat.commit(say("a"), operation_id="op")
    chat.delete()
    for call in lambda: chat.commit(say("a"), operation_id="op"), chat.context, chat.load, chat.history.list:
        with pytest.raises(casstore.SessionTombstoned):
            call()


@pytest.mark.parametrize(
    "change", [{"summary": "another"}, {"summary": None}, {"binding": casstore.BindingRevision("p", "m", 1)}]
)
def test_a_retry_must_repeat_its_summary_and_binding(chat, change):
    options = {"operation_id": "turn", "summary": "first"}
    revision = chat.commit([], "context", **options)
    assert chat.commit([], "context", **options) == revision
    with pytest.raises(casstore.CheckpointConflict):
        chat.commit([], "context", **options | change)
