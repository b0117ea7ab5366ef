import random
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from msgspec.structs import replace

import casstore
from casstore import EventConflict, JournalEvent, Origin, Policy, SequenceConflict, ValidationError
from tests.support import MIB, disk_bytes, github_token, noise, prose


@pytest.fixture
def journal(chat):
    return chat.journal("run")


def event(number, **fields):
    return JournalEvent(**{"type": "step", "payload": {"n": number}, "event_id": f"e{number}", **fields})


def test_what_is_missing_is_filled_in(journal, clock):
    first, second = journal.append([JournalEvent(type="started"), JournalEvent(type="started")])
    now = datetime.fromtimestamp(clock.now, UTC)
    assert uuid.UUID(first.event_id).version == 4
    assert first.event_id != second.event_id
    assert first == JournalEvent("started", None, first.event_id, "run", "run", 1, "", now, now)
    assert journal.query().events == [first, second]


def test_what_is_given_is_kept(journal):
    then = datetime(1969, 5, 6, 7, 8, 9, 123456, timezone(timedelta(hours=2)))
    given = JournalEvent(
        type="tool.called",
        payload={"z": [1, 2.5, None, True, 2**80], "a\0": "é\ud800\n"},
        event_id="évènement",
        stream_id="run",
        execution_id="exec-1",
        turn_id="turn-1",
        occurred_at=then,
        recorded_at=then + timedelta(1),
        caused_by="e0",
        origin=Origin("provider", "codex", "pty", "stdout", "native"),
    )
    assert journal.append([given]) == journal.query().events == [replace(given, sequence=1)]
    assert list(journal.query().events[0].payload) == ["z", "a\0"]


def test_an_origin_may_be_a_dict(journal):
    journal.append([event(1, origin={"kind": "host", "confidence": 0.5})])
    assert journal.query().events[0].origin == Origin(kind="host", confidence=0.5)


def test_the_execution_is_the_events_or_the_calls_or_the_stream(journal):
    assert journal.execution() is None
    journal.append([event(1)])
    journal.append([event(2, execution_id="own"), event(3)], execution_id="call")
    assert [e.execution_id for e in journal.query().events] == ["run", "own", "call"]
    assert journal.execution() == casstore.Execution("run", "call", 3, 1)


def test_a_known_id_gives_the_stored_event_whatever_its_key_order_sequence_and_times(journal, clock):
    stored = journal.append([event(1, payload={"a": 1, "b": {"c": 2, "d": 3}})])
    clock.now += 60
    again = event(1, payload={"b": {"d": 3, "c": 2}, "a": 1}, occurred_at=datetime.now(UTC), sequence=7)
    assert journal.append([again]) == stored
    assert journal.append(stored) == stored
    assert journal.query().events == stored


@pytest.mark.parametrize(
    "change",
    [
        {"payload": {"n": 2}},
        {"payload": {"n": True}},
        {"type": "other"},
        {"turn_id": "other"},
        {"caused_by": "other"},
        {"execution_id": "other"},
        {"origin": Origin(driver="other")},
    ],
)
def test_a_known_id_with_other_content_fails_the_whole_batch(journal, change):
    stored = journal.append([event(1)], {"at": 1})
    with pytest.raises(EventConflict) as caught:
        journal.append([event(2), event(1, **change)], {"at": 2})
    assert (caught.value.stream_id, caught.value.event_id) == ("run", "e1")
    assert journal.query().events == stored
    assert journal.checkpoint().state == {"at": 1}


def test_a_batch_may_mix_known_new_and_repeated_events(journal):
    journal.append([event(1), event(2)])
    stored = journal.append([event(2), event(3), event(3), event(1), event(4)])
    assert [e.sequence for e in stored] == [2, 3, 3, 1, 4]
    assert [e.payload["n"] for e in journal.query().events] == [1, 2, 3, 4]
    assert journal.append([event(4), event(3)]) == [stored[4], stored[1]]
    with pytest.raises(EventConflict):
        journal.append([event(5), event(5, type="other")])


def test_a_sequence_alone_finds_its_event(journal):
    stored = journal.append([event(1), event(2)])
    assert journal.append([event(2, event_id="", sequence=2)]) == stored[1:]


@pytest.mark.parametrize(
    "given",
    [
        event(2, sequence=2),
        event(2, sequence=2**62),
        event(1, event_id="other", sequence=1),
        event(2, event_id="", sequence=1),
    ],
    ids=["the next", "far ahead", "another id", "another payload"],
)
def test_an_explicit_sequence_must_match_a_stored_event(journal, given):
    stored = journal.append([event(1)])
    with pytest.raises(SequenceConflict) as caught:
        journal.append([given])
    assert caught.value.sequence == given.sequence
    assert journal.query().events == stored


def test_a_checkpoint_commits_with_its_batch_and_stays_until_the_next(journal):
    assert journal.checkpoint() is None
    journal.append([event(1), event(2)], {"seen": 2})
    journal.append([event(3)])
    assert journal.checkpoint() == casstore.JournalCheckpoint(2, {"seen": 2})
    journal.append([], {})
    assert journal.checkpoint() == casstore.JournalCheckpoint(3, {})


def test_a_late_retry_does_not_put_the_checkpoint_back(journal):
    journal.append([event(1)], {"seen": 1})
    journal.append([event(2)], {"seen": 2})
    journal.append([event(1)], {"seen": 1})
    assert journal.checkpoint() == casstore.JournalCheckpoint(2, {"seen": 2})


def test_streams_and_sessions_are_apart(store, chat):
    chat.journal("b").append([event(1), event(2)])
    chat.journal("a").append([event(1, type="other")])
    assert [(s.stream_id, s.head_sequence) for s in chat.streams()] == [("b", 2), ("a", 1)]
    assert store.session("chat-2").journal("a").query().events == []
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("chat-1", workspace="acme", subject="bob").journal("a").query()


def test_doing_nothing_creates_no_session(store, journal):
    assert journal.append([]) == []
    assert journal.trim(5) == 0
    assert store.sessions() == []


def test_payloads_and_checkpoints_are_redacted_and_a_retry_still_matches(journal):
    token = github_token()
    given = event(1, payload={"output": f"pushed with {token}", "password": "correct-horse-9"})
    stored = journal.append([event(0), given], {"last": token})
    assert journal.append([given]) == stored[1:] == journal.query(after=1).events
    kept = str([stored[1].payload, journal.checkpoint().state])
    assert "pushed with" in kept
    assert token not in kept
    assert "correct-horse" not in kept
    assert "pushed" not in repr([stored, journal.query(), journal])


def test_only_the_payloads_that_the_policy_withholds_are_lost(open_store):
    journal = (
        open_store(policy=Policy(classifier=lambda data: b"private" in data)).session("s").journal("run")
    )
    events = [event(n, payload=text) for n, text in enumerate(["a", "private", "private too", "b"])]
    stored = journal.append(events, {"note": "private"})
    assert [(e.payload, e.hash_only) for e in stored] == [
        ("a", False),
        (None, True),
        (None, True),
        ("b", False),
    ]
    assert journal.query().events == journal.append(events) == journal.append(stored) == stored
    assert journal.checkpoint() == casstore.JournalCheckpoint(4, None, hash_only=True)


def test_a_redactor_may_lay_json_out_on_lines(open_store):
    policy = Policy(redactor=lambda data: data.replace(b"{", b"{\n"))
    journal = open_store(policy=policy).session("s").journal("run")
    journal.append([event(1), event(2)])
    assert [e.payload for e in journal.query().events] == [{"n": 1}, {"n": 2}]


def test_a_large_payload_comes_back_between_small_ones(journal):
    payloads = [1, {"log": prose(3 * MIB).decode()}, 2]
    journal.append([event(n, payload=payload) for n, payload in enumerate(payloads)])
    assert [e.payload for e in journal.query().events] == payloads


def test_a_large_payload_is_stored_once(folder):
    with casstore.open(folder) as store:
        journal = store.session("s").journal("run")
        for number in range(8):
            journal.append([event(number, payload=noise(MIB).hex()), event(100 + number)])
        assert disk_bytes(folder) < 4 * MIB


def test_ids_are_found_however_the_stream_grows_and_is_trimmed(journal):
    rng, head, first = random.Random(0), 0, 1
    for size in 3990, 7, 9, 4500, 1, 12_000, 4001, 300, 4001:
        journal.append(event(n) for n in range(head + 1, head + size + 1))
        head += size
        if size == 12_000:
            first += journal.trim(9000)
        numbers = [first, head, *rng.sample(range(first, head), 40)]
        assert [e.sequence for e in journal.append(map(event, numbers))] == numbers
    assert [e.sequence for e in journal.append(map(event, range(first, head + 1)))] == [
        *range(first, head + 1)
    ]
    assert journal.append([event(1)])[0].sequence == head + 1


def test_ids_whose_short_hashes_collide_stay_apart(journal, monkeypatch):
    monkeypatch.setattr("casstore.journal.journal.hash_ids", lambda ids: [bytes(4) for _ in ids])
    for number in 1, 2, 3:
        journal.append([event(number)])
    assert [e.sequence for e in journal.append([event(2), event(4), event(3)])] == [2, 4, 3]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("type", ""),
        ("type", ["step"]),
        ("event_id", "a\0b"),
        ("event_id", "x" * 129),
        ("event_id", 5),
        ("event_id", "\ud800"),
        ("stream_id", "another"),
        ("execution_id", " "),
        ("turn_id", 1),
        ("caused_by", "\n"),
        ("sequence", -1),
        ("sequence", "1"),
        ("occurred_at", datetime(2027, 1, 1)),
        ("recorded_at", 5),
        ("recorded_at", datetime.min.replace(tzinfo=timezone(timedelta(hours=2)))),
        ("origin", {"colour": "red"}),
        ("origin", "host"),
        ("payload", {"set": {1}}),
        ("payload", float("nan")),
        ("payload", b"bytes"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(store, journal, field, value):
    with pytest.raises(ValidationError) as caught:
        journal.append([event(1), event(2, **{field: value})])
    assert caught.value.field == field
    assert store.sessions() == []


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("events", lambda journal: journal.append(event(1))),
        ("events", lambda journal: journal.append([{"type": "step"}])),
        ("checkpoint", lambda journal: journal.append([event(1)], {1: 2})),
        ("execution_id", lambda journal: journal.append([event(1)], execution_id=5)),
        ("after", lambda journal: journal.query(after=-1)),
        ("before", lambda journal: journal.query(before="1")),
        ("limit", lambda journal: journal.query(limit=0)),
        ("before", lambda journal: journal.trim(None)),
        ("timeout", lambda journal: journal.wait(0, float("nan"))),
    ],
)
def test_a_bad_argument_is_named(journal, field, call):
    with pytest.raises(ValidationError) as caught:
        call(journal)
    assert caught.value.field == field
