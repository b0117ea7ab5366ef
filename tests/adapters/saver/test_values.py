import dataclasses
import datetime
import decimal
import enum
import json
import uuid
from collections import deque
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Interrupt, Send

from casstore import Policy
from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import dialogue, echo, everything_in, say, texts, thread
from tests.support import Child, github_token, noise, prose

pytestmark = pytest.mark.engine("lmdb")  # Nothing here depends on the engine.

TOKEN = github_token()
MARK = Policy().redact_value(TOKEN)


class Model(pydantic.BaseModel):
    note: Any


@dataclasses.dataclass
class Data:
    note: Any


class Pair(NamedTuple):
    note: Any


class Colour(enum.Enum):
    RED = "red"


class Custom(HumanMessage):
    note: Any = None


def stored(saver, value, channel="channel"):
    """The value as it comes back from a channel, a pending write and the metadata."""
    checkpoint = empty_checkpoint() | {"channel_values": {channel: value}, "channel_versions": {channel: 1}}
    config = saver.put(thread(), checkpoint, {channel: [value]}, {channel: 1})
    saver.put_writes(config, [(channel, value)], "task")
    return loaded(saver, channel)


def loaded(saver, channel="channel"):
    saved = saver.get_tuple(thread())
    return [saved.checkpoint["channel_values"][channel], saved.pending_writes[0][2], *saved.metadata[channel]]


HOLDERS = {
    "text": lambda text: f"use {text} now",
    "bytes": lambda text: text.encode(),
    "binary": lambda text: [b"\xff\x00\x81 " + text.encode() + b" \xfe"],
    "model": lambda text: Model(note={"deep": [text.encode()]}),
    "dataclass": lambda text: Data(Model(note=Pair(text).note)),
    "named tuple": Pair,
    "set": lambda text: {text},
    "keys": lambda text: {text: Data(1), "other": {1: text, (2, text): b"x"}},
    "send": lambda text: Send("node", {"messages": [HumanMessage(text)]}),
    "interrupt": lambda text: [Interrupt(text, id="1")],
    "tool call": lambda text: [AIMessage("", tool_calls=[{"name": "f", "args": {"a": text}, "id": "1"}])],
    "artifact": lambda text: [ToolMessage("", tool_call_id="1", artifact=text.encode())],
    "subclass": lambda text: [Custom("", note=text)],
    "chat": lambda text: [{"role": "user", "content": Data(text)}],
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_secrets_are_redacted_or_scrubbed_and_the_types_stay(store, saver, holder):
    in_metadata = holder(MARK)
    assert stored(saver, holder(TOKEN)) == [holder(TOKEN), holder(TOKEN), in_metadata]
    assert (
        stored(CasstoreSaver(store, restore=False, allow_markers=True), holder(TOKEN)) == [holder(MARK)] * 3
    )
    assert TOKEN not in everything_in(store.session("t"))
    secret = "correct-horse-battery"
    assert stored(saver, holder(secret)) == [holder(secret)] * 3
    store.session("t").scrub(secret)
    assert (
        loaded(CasstoreSaver(store, allow_markers=True))
        == [holder(Policy(secrets=[secret]).redact_value(secret))] * 3
    )


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_rescan_changes_no_state_and_a_scrubbed_secret_is_not_saved_again(store, open_store, saver, holder):
    secret = "correct-horse-battery"
    stored(saver, holder(secret))
    assert open_store(policy=Policy(patterns=[r"correct-\w+-\w+"])).admin.rescan().complete
    assert secret not in everything_in(store.session("t")) and loaded(saver)[:2] == [holder(secret)] * 2
    store.admin.scrub(secret)
    marked = holder(Policy(secrets=[secret]).redact_value(secret))
    assert stored(CasstoreSaver(store, allow_markers=True), holder(secret)) == [marked] * 3


def test_a_thread_loads_with_both_values_after_their_keys_are_scrubbed(store, saver):
    value = {"a@example.org": 1, "b@example.org": Model(note="two")}
    stored(saver, value)
    store.admin.scrub(list(value))
    for left in loaded(CasstoreSaver(store, allow_markers=True)):
        assert list(left.values()) == list(value.values()) and "example" not in repr(left)


class Phrase(pydantic.SecretStr):
    pass


@pytest.mark.parametrize(
    "wrap", [pydantic.SecretStr, Phrase, lambda text: pydantic.SecretBytes(text.encode())]
)
def test_a_secret_type_is_kept_only_in_the_vault(store, saver, wrap):
    secret, marked = Model(note=wrap('ripe "plums"')), Model(note=wrap("[redacted:secret-type]"))
    assert stored(saver, secret) == [secret, secret, marked]
    assert "plums" not in everything_in(store.session("t"))
    store.session("t").scrub('ripe "plums"')
    for value in loaded(CasstoreSaver(store, allow_markers=True)):
        assert "plums" not in str(value.note.get_secret_value())


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=8)
    | st.sampled_from(
        [
            uuid.UUID(int=5),
            decimal.Decimal("1.50"),
            Colour.RED,
            datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
        ]
    )
)
KEYS = st.text(max_size=3) | st.integers(0, 9) | st.binary(max_size=2) | st.tuples(st.integers(0, 9))
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(KEYS, inner, max_size=3)
        | st.builds(Data, inner)
        | st.builds(Pair, inner)
        | st.builds(deque, st.lists(inner, max_size=2))
        | st.builds(lambda note: [{"role": "user", "content": note}], inner)
        | st.builds(lambda note: [ToolMessage("", tool_call_id="1", artifact=note)], SCALARS)
    ),
    max_leaves=6,
)


def test_values_come_back_as_from_the_serializer_alone(saver):
    @settings(max_examples=80)
    @given(VALUES)
    def check(value):
        expected = repr([saver.serde.loads_typed(saver.serde.dumps_typed(value))] * 3)
        assert repr(stored(saver, value)) == expected
        assert repr(loaded(saver)) == expected

    check()


def test_binary_data_is_exact(saver):
    assert stored(saver, {"image": noise(50_000)}) == [{"image": noise(50_000)}] * 3


def test_a_pickle_is_masked_in_place(store):
    serde, value = JsonPlusSerializer(pickle_fallback=True), [Fraction(1, 3), f"a {TOKEN} b"]
    assert stored(CasstoreSaver(store, serde=serde), value)[:2] == [value] * 2
    assert (
        loaded(CasstoreSaver(store, serde=serde, restore=False)) == [[Fraction(1, 3), f"a {'*' * 40} b"]] * 3
    )


def test_a_serializer_of_the_hosts_own(store):
    class Json:
        def dumps(self, value):
            return json.dumps(value).encode()

        loads = staticmethod(json.loads)

    saver = CasstoreSaver(store, serde=Json(), restore=False)
    assert (
        stored(saver, [{"role": "user", "content": TOKEN}]) == [[{"role": "user", "content": "*" * 40}]] * 3
    )


def test_the_allowlist_of_each_copy_is_honoured(store):
    strict = CasstoreSaver(store, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    lenient = strict.with_allowlist([(__name__, "Data")])
    value = [{"role": "user", "content": Data(1)}]
    assert stored(strict, value)[0] == [{"role": "user", "content": {"note": 1}}]
    assert loaded(lenient)[0] == value
    assert loaded(strict)[0] != value


def test_signatures_and_media_are_intact(saver):
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": f"Eq/{TOKEN}/=="},
        {"type": "reasoning", "encrypted_content": f"gAAAA-{TOKEN}-"},
    ]
    assert stored(saver, [AIMessage(blocks)]) == [[AIMessage(blocks)]] * 3


def test_rules_see_the_names_of_channels_and_leave_the_graph_running(open_store):
    class State(TypedDict):
        passcode: str
        count: int

    policy = Policy(key_names=["passcode"], patterns=["[0-9a-f]{8}-[0-9a-f-]{27}", "branch:.*"], pii=True)
    builder = StateGraph(State).add_node("passcode_check", lambda state: {"count": state["count"] + 1})
    graph = builder.add_edge(START, "passcode_check").compile(
        CasstoreSaver(open_store(policy=policy)), interrupt_before=["passcode_check"]
    )
    graph.invoke({"passcode": "opensesame", "count": 1}, thread())
    result = graph.invoke(None, thread())
    assert (result["count"], result["passcode"]) == (2, "opensesame")
    assert "opensesame" not in everything_in(graph.checkpointer.store.session("t"))


def test_a_classifier_withholds_one_string_and_not_the_thread(open_store):
    graph = echo(CasstoreSaver(open_store(policy=Policy(classifier=lambda data: b"diagnosis" in data))))
    say(graph, thread(), "diagnosis", "b")
    contents = texts(graph, thread())
    assert contents[2:] == dialogue("b")
    assert "diagnosis" not in str(contents)


def test_what_another_process_erases_is_not_served_from_memory(store, saver, state):
    graph, session, output = echo(saver, state), store.session("t"), prose(5000).decode()
    ref = session.put(output)
    say(graph, thread(), output, "my passphrase")
    assert texts(graph, thread()) == dialogue(output, "my passphrase")
    Child(lambda: session.revoke(ref) and None).result()
    assert texts(graph, thread()) == dialogue("[revoked]", "my passphrase")
    Child(lambda: store.admin.scrub("passphrase") and None).result()
    say(graph, thread(), "c")
    assert "passphrase" not in repr(list(graph.get_state_history(thread())))
    assert len(texts(graph, thread())) == 6


def test_revoking_a_payload_that_the_state_holds_as_a_value(store, saver):
    result = {"rows": ["a long enough row of a tool's result"], "raw": "bytes"}
    ref = store.session("t").put(json.dumps(result))
    stored(saver, Data(result | {"raw": b"bytes"}))
    store.session("t").revoke(ref)
    assert loaded(saver) == [Data("[revoked]")] * 3
