import asyncio
import json
import multiprocessing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore import ImportRecord, JournalEvent, Message
from casstore.erasure import quotes
from tests.erasure.support import (
    MARKER,
    TEXT,
    catalog_of,
    chat_of,
    long,
    quote_everywhere,
    read_everywhere,
    replaced,
)
from tests.support import MIB, Child, noise, prose

MARK = "[revoked]"
AWKWARD = 'née "Zoë" <b>&</b> C:\\new\\table\r\n\tsee /home/zoë 😀 \u2028 \x1b[0m, the end'


def after_revoking(chat, payload, document):
    ref = chat.put(payload)
    chat.records.write(put=[("notes", "a", document)])
    chat.revoke(ref)
    return chat.records.get("notes", "a")


def test_a_revoked_payload_is_gone_and_its_event_stays(chat):
    chat.commit([Message("user", TEXT), Message("assistant", "noted")])
    ref = chat.messages()[0].ref
    (item,) = chat.revoke(ref, str(ref)).erased
    assert (item.kind, item.session_id, item.serials, item.size) == ("payloads", "chat-1", (1,), len(TEXT))
    for use in chat.get, chat.open, chat.preview, chat.page, lambda _: chat.put(TEXT):
        with pytest.raises(casstore.PayloadRevoked):
            use(ref)
    assert [(each.content, each.revoked) for each in chat.messages()] == [(None, True), ("noted", False)]
    assert chat.revoke(ref).erased == ()


def test_one_bad_ref_revokes_nothing(store, chat):
    ref, foreign = chat.put(TEXT), chat_of(store, "other").put(TEXT)
    with pytest.raises(casstore.PayloadNotFound):
        chat.revoke(ref, str(foreign))
    for refs in (), (ref, None), ([ref],):
        with pytest.raises(casstore.ValidationError):
            chat.revoke(*refs)
    assert chat.get(ref) == TEXT.encode() and store.admin.audit() == []


def test_every_kind_of_content_loses_the_text_and_nothing_else(store, chat):
    text = 'He said "zoë" \\ and then left, for good 😀'
    ref = chat.put(text)
    quote_everywhere(store, chat, text)
    catalog_of(store).save("copy", [text])
    before = read_everywhere(chat)
    plan = chat.revoke(ref, dry_run=True)
    assert read_everywhere(chat) == before
    assert chat.revoke(ref).erased == plan.erased
    assert read_everywhere(chat) == replaced(before, text, MARK)
    assert plan.erased[0].places == {
        "head": 1,
        "payloads": 1,
        "checkpoints": 2,
        "records": 2,
        "journal streams": 1,
        "journal events": 1,
        "commands": 2,
        "projection": 1,
        "imported records": 1,
    }
    assert json.loads(catalog_of(store).load("copy")[0]) == [text]


def test_a_projection_still_loads(store, chat):
    ref = chat.put(TEXT)
    catalog_of(store).save(chat.id, [{"content": TEXT}], session_id=chat.id)
    chat.revoke(ref)
    assert json.loads(catalog_of(store).load(chat.id)[0]) == [{"content": MARK}]


@pytest.mark.parametrize("window", [None, 12])
def test_fifty_checkpoints_lose_their_quotes_and_still_load(chat, window):
    outputs = [f"{turn}: {prose(100 + 997 * turn % 7000, turn).decode()} é." for turn in range(50)]
    refs, contexts = chat.put_many(outputs), []
    for turn in range(50):
        shown = outputs[: turn + 1][-(window or 50) :]
        contexts.append({"time": turn if window else 0, "messages": [outputs[0], *shown]})
        chat.commit([], json.dumps(contexts[-1]))
    chat.revoke(*refs[::3])
    for text in outputs[::3]:
        contexts = replaced(contexts, text, MARK)
    stored = [
        chat.history.get(each.key) for each in sorted(chat.history.list(), key=lambda each: each.turn_id)
    ]
    assert [json.loads(each.active_context) for each in stored] == contexts
    chat.commit([Message("user", "and on")], "[]")


def as_go_does(value):
    return casstore.contract.marshal_canonical(value).decode()


ENCODERS = {
    "ascii": json.dumps,
    "utf-8": lambda value: json.dumps(value, ensure_ascii=False),
    "go": as_go_does,
    "php": lambda value: json.dumps(value).replace("/", "\\/").replace("\\u00e9", "\\u00E9"),
    "indented": lambda value: json.dumps(value, indent=2, sort_keys=True),
}


@pytest.mark.parametrize("depth", [1, 2, 5])
@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_quotes_inside_nested_strings(chat, encode, depth):
    value = {"z": AWKWARD, "a": [1, 2.5, None]}
    document = {"text": f"D:\\{AWKWARD}\nmore", "value": value, "string": json.dumps(value), "n": 1}
    for _ in range(depth):
        document = {"inner": encode(document)}
    refs = chat.put_many([AWKWARD + "\n", json.dumps(value, indent=4)])
    chat.records.write(put=[("notes", "a", document)])
    chat.revoke(*refs)
    document = chat.records.get("notes", "a")
    for _ in range(depth):
        document = json.loads(document["inner"])
    assert (document["value"], document["string"], document["n"]) == (MARK, MARK, 1)
    assert document["text"] in (f"D:\\{MARK}\nmore", f"D:\\n{MARK}\nmore")


@pytest.mark.parametrize(
    ("payload", "document", "left"),
    [
        ("病人周一来看病，随后就回家了。", {"a": "他说病人周一来看病，随后就回家了。"}, {"a": f"他说{MARK}"}),  # noqa: RUF001
        ("x" * 31, ["x" * 31], ["x" * 31]),
        ("x" * 32, ["x" * 70], [MARK * 2 + "x" * 6]),
        ("ok" + " " * 40, ["look, ok"], ["look, ok"]),
        ("test " + TEXT, ["best " + TEXT], [f"best {MARK}."]),
        (TEXT, [TEXT[:-3] + "...", TEXT[:26]], [f"{MARK}...", TEXT[:26]]),
        (f"{TEXT}\r\nline two", [f"{TEXT}\nline two"], [MARK]),
        ("1234567890" * 4, {"a": int("1234567890" * 4), "b": 2}, {"a": MARK, "b": 2}),
        (f'"{TEXT}", "second"', [1, TEXT, "second", "third"], [1, MARK, MARK, "third"]),
        (TEXT.encode() + b"\xff!", [TEXT + "\ufffd!", TEXT + "\udcff!"], [MARK, MARK]),
        (TEXT, f"Human: {TEXT}\nAI: noted", f"Human: {MARK}\nAI: noted"),
        (TEXT, b"\xff\0" + TEXT.encode() + b"!", b"\xff\0" + MARK.ljust(len(TEXT), "*").encode() + b"!"),
    ],
    ids=range(12),
)
def test_what_counts_as_a_quote(chat, payload, document, left):
    assert after_revoking(chat, payload, document) == left


@pytest.mark.parametrize("first", ["n", "/", '"', "x"])
def test_messagepack_still_parses_even_if_a_length_looks_like_a_backslash(chat, first):
    text = (first + TEXT).ljust(ord("\\"), ".")
    left = msgspec.msgpack.decode(after_revoking(chat, text, msgspec.msgpack.encode([text, 7])))
    assert MARK in left[0] and MARKER not in left[0] and left[1] == 7


def test_a_quote_across_lines_leaves_each_event_and_imported_record(chat):
    values = [{"patient": MARKER, "n": number} for number in range(3)]
    ref = chat.put("".join(json.dumps(value) + "\n" for value in values[:2]))
    chat.journal("run").append([JournalEvent("note", value) for value in values])
    chat.import_records([ImportRecord("log", value) for value in values])
    chat.revoke(ref)
    left = [{MARK: MARK}, {MARK: MARK}, values[2]]
    assert [event.payload for event in chat.journal("run").query().events] == left
    assert [record.value for record in chat.imported_records()] == left


def test_any_text_goes_from_any_json_which_still_parses(store):
    texts = st.text(st.sampled_from('"\\/nu0a,:[]{} \né😀'), max_size=8)

    @settings(max_examples=30)
    @given(texts, texts, texts, texts, st.sampled_from(list(ENCODERS.values())))
    def check(before, start, end, after, encode):
        chat, text = store.session("s"), start + TEXT + end
        left = after_revoking(chat, text, encode({"a": before + text + after, "b": [text], "c": "stays"}))
        assert MARKER not in left and len(json.loads(left)) > 1 and "stays" in left
        chat.erase()

    check()


@pytest.fixture
def searched(monkeypatch):
    """The size of each stretch of a document that a revocation looks at."""
    sizes, flatten = [], quotes.Flattened
    monkeypatch.setattr(quotes, "Flattened", lambda data: sizes.append(len(data)) or flatten(data))
    return sizes


def test_the_search_covers_what_each_checkpoint_added_and_not_all_of_each(chat, searched):
    outputs = [f"{turn} {prose(1500, turn).decode()}." for turn in range(200)]
    refs = chat.put_many([*outputs, noise(MIB)])
    for turn in range(200):
        chat.commit([], json.dumps(outputs[: turn + 1]))
    assert chat.revoke(*refs).erased[0].places == {"checkpoints": 200}
    assert json.loads(chat.context()) == [MARK] * 200
    assert sum(searched) < 200 * 200 * 1500 / 2 / 3


@pytest.mark.parametrize("filler", [" ", "\\", "x"])
def test_a_long_run_of_one_character_is_searched_a_bounded_number_of_times(chat, searched, filler):
    text = f"The start{filler * MIB}{TEXT}"
    ref = chat.put(text)
    for turn in range(3):
        chat.commit([], json.dumps([text, turn]))
    chat.revoke(ref)
    assert json.loads(chat.context()) == [MARK, 2] and sum(searched) < 3 * 20 * MIB


def test_a_retry_of_a_turn_that_lost_a_quote_does_not_bring_it_back(chat):
    turn = [Message("tool", TEXT)], json.dumps([TEXT])
    revision = chat.commit(*turn, operation_id="turn-1")
    chat.revoke(chat.messages()[0].ref)
    assert chat.commit(*turn, operation_id="turn-1") == revision
    assert json.loads(chat.context()) == [MARK]


ERASURES = {
    "revoke": lambda store, ref: chat_of(store).revoke(ref),
    "scrub": lambda store, ref: store.admin.scrub(MARKER),
    "erase": lambda store, ref: chat_of(store).erase(),
    "delete": lambda store, ref: chat_of(store).delete(),
    "erase a subject": lambda store, ref: store.admin.erase_subject("alice"),
}


@pytest.mark.parametrize("erase", ERASURES.values(), ids=ERASURES)
def test_open_files_and_readers_in_another_process_stop_at_once(store, chat, erase):
    ref = chat.put(long(TEXT))
    token, meeting = chat.reader().token, multiprocessing.get_context("fork").Barrier(2)

    def read():
        reader = store.reader(token)
        file, hits = chat.open(ref), reader.grep(ref, MARKER)
        assert file.read(10) and next(hits)
        meeting.wait(60)
        meeting.wait(60)
        for use in lambda: file.read(10), file.readline, lambda: next(hits), lambda: reader.get(ref):
            with pytest.raises(casstore.CasstoreError):
                use()

    child = Child(read)
    meeting.wait(60)
    erase(store, ref)
    meeting.wait(60)
    child.result()


@pytest.mark.parametrize("erase", ["revoke", "scrub"])
class TestAdapters:
    def remove(self, session, erase):
        session.revoke(session.put(TEXT)) if erase == "revoke" else session.scrub(MARKER)

    @pytest.mark.parametrize("state", ["plain", "delta", "snapshots", "transcript"])
    def test_a_graph_resumes_without_the_text(self, store, erase, state):
        from casstore.adapters.langgraph import CasstoreSaver
        from tests.adapters.saver.graphs import STATES, echo, say, texts, thread

        graph = echo(CasstoreSaver(store), STATES[state])
        say(graph, thread(), "hello", TEXT)
        self.remove(store.session("t"), erase)
        say(graph, thread(), "again")
        left = texts(graph, thread())
        assert len(left) == 6 and left[0] == "hello" and left[3] == f"re: {left[2]}"
        assert MARKER not in repr(list(graph.get_state_history(thread())))

    def test_an_agents_session_loads_without_the_text(self, store, erase):
        from casstore.adapters.openai_agents import CasstoreSession

        memory = CasstoreSession("t", store)
        asyncio.run(memory.add_items([{"role": "user", "content": TEXT}, {"role": "user", "content": "hi"}]))
        self.remove(memory.session, erase)
        first, second = asyncio.run(memory.get_items())
        assert first["role"] == "user" and MARKER not in first["content"] and second["content"] == "hi"


def test_a_graph_loads_when_a_revoked_payload_was_a_whole_update_or_its_metadata(store):
    from typing import TypedDict

    from langgraph.graph import START, StateGraph

    from casstore.adapters.langgraph import CasstoreSaver

    update, session = {"notes": TEXT}, store.session("t")
    builder = StateGraph(TypedDict("State", {"notes": str})).add_node("note", lambda state: update)
    graph = builder.add_edge(START, "note").compile(CasstoreSaver(store))
    config = {"configurable": {"thread_id": "t"}, "metadata": update}
    graph.invoke({"notes": ""}, config)
    session.revoke(session.put(json.dumps(update)))
    assert graph.get_state(config).values == {"notes": MARK}
    assert MARKER not in repr([(each.values, each.metadata) for each in graph.get_state_history(config)])


def test_an_agents_session_passes_over_an_item_that_was_a_revoked_payload(store):
    from casstore.adapters.openai_agents import CasstoreSession

    memory, items = CasstoreSession("t", store), [{"role": "user", "content": text} for text in (TEXT, "hi")]
    asyncio.run(memory.add_items(items))
    memory.session.revoke(memory.session.put(json.dumps(items[0])))
    assert asyncio.run(memory.get_items()) == items[1:]
