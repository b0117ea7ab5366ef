"""The journal under forks, erasures, holds and copies."""

import json

import pytest

import casstore
from casstore import JournalEvent, Policy
from casstore.blobs.read import read
from casstore.core.tables import BLOCKS, RETAINED
from casstore.journal.streams import OpenStream, list_streams
from casstore.journal.transfer import restore_commands, restore_stream
from tests.support import prose

SECRET = "tangerine-walrus"


def everything(session):
    journals = [session.journal(stream.stream_id) for stream in session.streams()]
    streams = [(each.execution(), each.query(limit=1000), each.checkpoint()) for each in journals]
    return streams, session.commands("exec-1").list()


def fill(session, text):
    payloads = [
        {"n": 0},
        {"out": f"before {text} after"},
        text,
        3,
        {"long": f"{prose(50_000).decode()} {text}"},
    ]
    events = [JournalEvent("step", payload, f"e{n}") for n, payload in enumerate(payloads)]
    session.journal("run").append(events, {"last": text})
    commands = session.commands("exec-1")
    commands.run("done", "f", lambda: [text])
    commands.begin("failed", "f")
    commands.complete("failed", "f", error=f"saw {text}")
    commands.begin("pending", "f")
    return events


def contents(session):
    journal, records = session.journal("run"), session.commands("exec-1").list()
    payloads = [event.payload for event in journal.query().events]
    return [*payloads, journal.checkpoint().state, records[0].result, records[1].error]


def test_a_fork_has_its_own_copy(chat):
    events = fill(chat, "text")
    before, fork = everything(chat), chat.fork("copy")
    chat.delete()
    assert everything(fork) == before
    assert [e.sequence for e in fork.journal("run").append([events[1], JournalEvent("step")])] == [2, 6]
    assert fork.journal("second").append([JournalEvent("step")])[0].sequence == 1


def test_erasing_a_session_takes_its_streams_and_commands(chat):
    fill(chat, "text")
    chat.erase()
    assert everything(chat) == ([], [])


@pytest.mark.parametrize("text", [SECRET, 'a "quoted" secret\\'])
def test_a_scrub_leaves_everything_loadable(chat, text):
    fill(chat, text)
    before = contents(chat)
    chat.scrub(text)
    marker = contents(chat)[2]
    assert marker.startswith("[redacted")
    assert json.dumps(contents(chat)) == json.dumps(before).replace(json.dumps(text)[1:-1], marker)


def test_a_scrubbed_number_leaves_json(chat):
    journal = chat.journal("run")
    journal.append(JournalEvent("step", payload) for payload in [{"n": 48151623}, 48151623, {"n": 1}])
    chat.scrub("48151623")
    first, second, third = (event.payload for event in journal.query().events)
    assert (first["n"][:9], second[:9], third) == ("[redacted", "[redacted", {"n": 1})


def test_a_scrub_through_a_payloads_punctuation_leaves_json_values(chat):
    journal = chat.journal("run")
    journal.append(JournalEvent("step", payload) for payload in [None, {"key": SECRET}, {"n": 1}])
    chat.scrub(SECRET + '"}')
    first, second, third = (event.payload for event in journal.query().events)
    assert (first, third) == (None, {"n": 1})
    assert SECRET not in json.dumps(second)


def test_a_revoked_payloads_quotations_go_and_the_rest_stays(chat):
    text = 'line one of a private "file"\nline two of the same file'
    fill(chat, text)
    before = contents(chat)
    chat.revoke(chat.put(text))
    assert json.dumps(contents(chat)) == json.dumps(before).replace(json.dumps(text)[1:-1], "[revoked]")


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_revoking_an_events_whole_payload_spares_its_neighbours(chat, ending):
    journal, payload = chat.journal("run"), {"diagnosis": "something that is nobody's business"}
    journal.append(JournalEvent("step", each) for each in [1, payload, 2])
    chat.revoke(chat.put(json.dumps(payload, separators=(",", ":")) + ending))
    assert [event.payload for event in journal.query().events] == [1, "[revoked]", 2]


def test_a_sweep_erases_what_was_trimmed_and_keeps_the_rest(store, chat):
    fill(chat, "text")
    assert not store.admin.sweep().erased
    chat.journal("run").trim(3)
    before = everything(chat)
    assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]
    assert everything(chat) == before


def test_a_hold_retains_trimmed_events_and_replaced_checkpoints(store, chat):
    def retained(session):
        rows = session.scope.rows(RETAINED)
        return [
            (row.about, list(map(json.loads, read(session.scope, row.content).split(b"\n"))))
            for _, row in rows
        ]

    journal = chat.journal("run")
    journal.append([JournalEvent("step", n, f"e{n}") for n in (1, 2, 3)], {"seen": 3})
    hold = store.admin.hold(subject="alice")
    journal.trim(3)
    journal.append([], {"seen": "all"})
    store.admin.sweep()
    (about, payloads), checkpoint = chat._owner.read(retained)
    assert [(event["event_id"], event["sequence"]) for event in about["events"]] == [("e1", 1), ("e2", 2)]
    assert payloads == [1, 2]
    assert checkpoint == ({"stream_id": "run", "sequence": 3}, [{"seen": 3}])
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert chat._owner.read(retained) == []


def read_streams(session):
    scope, streams = session.scope, []
    for execution in list_streams(scope):
        stream = OpenStream(scope, execution.stream_id)
        events = stream.events(stream.retained)
        streams.append((execution, events, stream.checkpoint()))
    return streams


@pytest.mark.parametrize("policy", [Policy(), Policy.metadata_only()], ids=["redacted", "withheld"])
def test_streams_and_commands_can_be_written_into_another_store(open_store, new_location, clock, policy):
    source, target = open_store(policy=policy).session("s"), open_store(new_location()).session("s")
    events = fill(source, "text")
    source.journal("run").trim(2)
    source.journal("emptied").append(events, execution_id="other")
    source.journal("emptied").trim(99)
    clock.now += 60
    for stream in source._owner.read(read_streams):
        restore_stream(target._owner, *stream)
    restore_commands(target._owner, source.commands("exec-1").list())
    assert everything(target) == everything(source)
    assert target.journal("run").append(events[3:4])[0].sequence == 4


def test_a_stream_with_a_gap_is_not_restored(store, chat):
    fill(chat, "text")
    [(execution, events, checkpoint)] = chat._owner.read(read_streams)
    with pytest.raises(casstore.SequenceConflict):
        restore_stream(store.session("a")._owner, execution, events[1:], checkpoint)
    with pytest.raises(casstore.ValidationError, match="head"):
        restore_stream(store.session("b")._owner, execution, events[:-1], checkpoint)


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_missing_block_is_damage_and_never_a_gap(chat, lost):
    def lose(session):
        session.scope.delete(BLOCKS, list(session.scope.rows(BLOCKS))[lost][0])

    for _ in range(3):
        chat.journal("run").append([JournalEvent("step")] * 5)
    chat._owner.write(lose)
    with pytest.raises(casstore.StoreCorrupt):
        chat.journal("run").query()
    chat.erase()
