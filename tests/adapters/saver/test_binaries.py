"""Long bytes in state, which have records of their own."""

import random
from typing import Any, TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langgraph.graph import START, StateGraph
from pydantic import SecretBytes

import casstore
from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import everything_in, thread

SECRET = "Qm7xT2vLp9Zk"
NOISE = random.Random(0).randbytes(100_000)
WITH_SECRET = NOISE + f"\npostgres://app:{SECRET}@db/shop\n".encode()


class State(TypedDict, total=False):
    value: Any


def keeping(saver, **options):
    builder = StateGraph(State).add_node("keep", lambda state: state)
    return builder.add_edge(START, "keep").compile(saver, **options)


@pytest.mark.parametrize(
    "value",
    [WITH_SECRET, {1: [WITH_SECRET]}, [ToolMessage("see", tool_call_id="1", artifact=WITH_SECRET)]],
    ids=type,
)
def test_they_are_stored_once_and_go_with_their_last_checkpoint(store, saver, value):
    keeping(saver).invoke({"value": value}, thread())
    assert keeping(CasstoreSaver(store)).invoke({}, thread()) == {"value": value}
    saver.prune(["t"])
    assert keeping(saver).get_state(thread()).values == {"value": value}
    assert len(NOISE) < store.session("t").info().size < 1.1 * len(NOISE)
    assert SECRET not in everything_in(store.session("t"))
    keeping(saver).invoke({"value": None}, thread())
    saver.prune(["t"])
    assert store.session("t").info().size < 0.1 * len(NOISE)


def test_a_marker_in_them_stops_a_run_and_a_copy_keeps_their_secrets(open_store):
    saver, keyless = (CasstoreSaver(open_store(vault_key=key * 32)) for key in (b"a", b"b"))
    keeping(saver, interrupt_before=["keep"]).invoke({"value": WITH_SECRET}, thread())
    with pytest.raises(casstore.NotRestored):
        keeping(keyless).invoke(None, thread())
    saver.store.session("copy").set_title("It exists")
    keyless.copy_thread("t", "copy")
    assert keeping(saver).invoke(None, thread("copy")) == {"value": WITH_SECRET}
    saver.store.session("t").scrub(SECRET)
    with pytest.raises(casstore.NotRestored):
        keeping(saver).invoke(None, thread())


def test_what_a_secret_type_holds_is_still_removed(store, saver):
    state = {"value": SecretBytes(b"private material " * 2000)}
    keeping(saver).invoke(state, thread())
    assert "private material" not in everything_in(store.session("t"))
    assert keeping(CasstoreSaver(store)).get_state(thread()).values == state
