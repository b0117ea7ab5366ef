"""Redaction never changes what an agent does."""

import logging
import sqlite3
from contextlib import closing
from typing import TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import casstore
from casstore import NotRestored
from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import dialogue, echo, everything_in, say, texts, thread
from tests.forensics import recover, seize
from tests.support import KEY, VAULT_KEY, Child, github_token

TOKEN = github_token()
PASSWORD = "Qm7xT2vLp9"
SQL = f"ALTER USER app PASSWORD '{PASSWORD}'"
ENV = f"DEBUG=true\nDB_PASSWORD={PASSWORD}\nGITHUB_TOKEN={TOKEN}\n"
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class Scripted(BaseChatModel):
    """Makes each of its calls in turn, and then repeats the last result. It keeps no state of its own."""

    calls: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        turn = sum(message.type == "ai" for message in messages)
        calls = [{"name": name, "args": args, "id": f"call-{turn}"} for name, args in self.calls[turn:][:1]]
        message = AIMessage("" if calls else messages[-1].text, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def run_sql(statement: str) -> str:
    """Run a statement."""
    return f"ran {statement.encode().hex()} with {TOKEN}"


def sql_agent(saver):
    approval = HumanInTheLoopMiddleware({"run_sql": True})
    model = Scripted(calls=[("run_sql", {"statement": SQL})])
    return create_agent(model, [run_sql], middleware=[approval], checkpointer=saver)


def file_agent(saver):
    calls = [
        ("write_file", {"file_path": "/.env", "content": ENV}),
        ("edit_file", {"file_path": "/.env", "old_string": "DEBUG=true", "new_string": "DEBUG=false"}),
        ("read_file", {"file_path": "/.env"}),
    ]
    return create_deep_agent(Scripted(calls=calls), interrupt_on={"edit_file": True}, checkpointer=saver)


def ask(agent):
    assert agent.invoke({"messages": [("user", f"Use {TOKEN}.")]}, thread())["__interrupt__"]


def outcome(agent):
    state = agent.get_state(thread()).values
    files = {path: file["content"] for path, file in state.get("files", {}).items()}
    return [(each.type, each.text, getattr(each, "tool_calls", [])) for each in state["messages"]], files


@pytest.fixture
def store(open_store):
    return open_store(vault_key=VAULT_KEY)


@pytest.fixture
def keyless(open_store):
    return open_store(vault_key=bytes(32))


@pytest.mark.parametrize("build", [sql_agent, file_agent])
def test_an_agent_does_what_it_does_on_sqlite(open_store, store, location, tmp_path, build):
    with closing(sqlite3.connect(tmp_path / "db", check_same_thread=False)) as db:
        ask(peer := build(SqliteSaver(db)))
        peer.invoke(APPROVE, thread())
        expected = outcome(peer)

    def approve_in_another_process():
        with casstore.open(location, key=KEY, vault_key=VAULT_KEY) as other:
            build(CasstoreSaver(other)).invoke(APPROVE, thread())

    ask(build(CasstoreSaver(store)))
    Child(approve_in_another_process).result()
    restarted = CasstoreSaver(open_store(vault_key=VAULT_KEY))
    assert outcome(build(restarted)) == expected and PASSWORD in repr(expected)
    restarted.prune(["t"])
    restarted.copy_thread("t", "copy")
    assert outcome(build(restarted)) == expected
    assert texts(build(restarted), thread("copy")) == texts(build(restarted), thread())
    shown = everything_in(store.session("t")) + repr(
        [each.text for each in store.session("t").conversation()]
    )
    for secret in PASSWORD, TOKEN:
        assert secret not in shown and secret not in recover(location)
    before = seize(location)
    assert store.admin.scrub(PASSWORD).complete
    found = recover(location, before, vault_key=VAULT_KEY)
    assert PASSWORD not in found and TOKEN in found
    assert PASSWORD not in repr(outcome(build(restarted)))


@pytest.mark.parametrize("build", [sql_agent, file_agent])
def test_without_the_key_nothing_is_approved_with_a_marker(store, keyless, build):
    ask(build(CasstoreSaver(store)))
    blind = build(CasstoreSaver(keyless))
    with pytest.raises(NotRestored, match=r"CASSTORE_VAULT_KEY.*allow_markers"):
        blind.invoke(APPROVE, thread())
    assert len(list(blind.get_state_history(thread()))) > 2
    assert "[redacted:" in repr(outcome(build(CasstoreSaver(keyless, allow_markers=True))))
    CasstoreSaver(keyless).prune(["t"])
    assert "[redacted:" not in repr(build(CasstoreSaver(store)).invoke(APPROVE, thread()))


@pytest.mark.parametrize("cause", ["one-way redaction", "scrub"])
def test_a_pending_call_is_guarded_when_no_key_can_help(store, cause):
    agent = sql_agent(CasstoreSaver(store, restore=cause == "scrub"))
    ask(agent)
    if cause == "scrub":
        store.admin.scrub(PASSWORD)
    assert PASSWORD not in recover(store.location, vault_key=VAULT_KEY)
    with pytest.raises(NotRestored, match="a pending call") as caught:
        agent.invoke(APPROVE, thread())
    assert not caught.value.needs_key


@pytest.mark.parametrize("remarks", [[], [HumanMessage("Looks good.")]])
def test_a_call_that_waits_only_in_the_messages_is_guarded(store, keyless, state, remarks):
    def build(saver):
        call = {"name": "run_sql", "args": {"statement": SQL}, "id": "call"}
        graph = StateGraph(state).add_sequence(
            [
                ("model", lambda _: {"messages": [AIMessage("", tool_calls=[call]), *remarks]}),
                ("tools", lambda _: {}),
            ]
        )
        return graph.add_edge(START, "model").compile(saver, interrupt_before=["tools"])

    build(CasstoreSaver(store)).invoke({"messages": [HumanMessage("Go.")]}, thread())
    with pytest.raises(NotRestored, match="a pending call"):
        build(CasstoreSaver(keyless)).invoke(None, thread())
    assert list(build(CasstoreSaver(keyless)).get_state_history(thread()))


def test_without_the_key_the_history_loads_with_one_warning(store, keyless, state, caplog):
    say(echo(CasstoreSaver(store), state), thread(), f"use {TOKEN}")
    blind = echo(CasstoreSaver(keyless), state)
    with caplog.at_level(logging.WARNING, "casstore"):
        say(blind, thread(), "again")
        assert texts(blind, thread()) == dialogue("use [redacted:github]", "again")
    assert len(caplog.records) == 1
    if "Delta" not in state.__name__:  # Its snapshots store the messages as the run had them.
        assert texts(echo(CasstoreSaver(store), state), thread()) == dialogue(f"use {TOKEN}", "again")


def test_a_finished_call_does_not_stop_a_load_without_the_key(store, keyless):
    ask(agent := sql_agent(CasstoreSaver(store)))
    agent.invoke(APPROVE, thread())
    assert "[redacted:" in repr(outcome(sql_agent(CasstoreSaver(keyless))))


class Settings(TypedDict):
    value: object


class Connection:
    def __init__(self, url):
        self.url = url

    def __eq__(self, other):
        return self.url == other.url


@pytest.mark.parametrize("value", [ENV, {"type": "file", "content": ENV}, Connection(TOKEN)], ids=type)
def test_state_outside_the_messages_is_exact_or_refused(store, keyless, value):
    def build(store, **options):
        saver = CasstoreSaver(store, serde=JsonPlusSerializer(pickle_fallback=True), **options)
        return StateGraph(Settings).add_node("a", lambda _: {}).add_edge(START, "a").compile(saver)

    build(store).invoke({"value": value}, thread(api_key=TOKEN))
    snapshot = build(store).get_state(thread())
    assert snapshot.values == {"value": value} and TOKEN not in recover(store.location)
    with pytest.raises(NotRestored, match="the channel 'value'"):
        build(keyless).get_state(thread())
    assert build(keyless, restore=False).get_state(thread()).values["value"] != value


@pytest.mark.parametrize("pause", ["interrupt", "before", "task"])
@pytest.mark.parametrize("cause", ["one-way redaction", "scrub"])
def test_a_paused_graph_does_not_go_on_with_a_marker_in_its_state(store, pause, cause):
    ran, saver = [], CasstoreSaver(store, restore=cause == "scrub")

    def run(state):
        ran.append((pause == "before" or interrupt("ok?")) and state["value"])

    if pause == "task":
        plan = task(lambda: SQL)
        graph = entrypoint(saver)(lambda _: run({"value": plan().result()}))
    else:
        builder = StateGraph(Settings).add_node(run).add_edge(START, "run")
        graph = builder.compile(saver, interrupt_before=["run"] * (pause == "before"))
    graph.invoke({"value": SQL * (pause != "task")}, thread())
    if cause == "scrub":
        store.admin.scrub(PASSWORD)
    with pytest.raises(NotRestored):
        graph.invoke(None if pause == "before" else Command(resume=True), thread())
    assert ran == []


def test_metadata_is_redacted_for_good(store):
    graph = echo(CasstoreSaver(store))
    say(graph, {**thread(), "metadata": {"note": TOKEN}}, "hello")
    assert graph.get_state(thread()).metadata["note"] == "[redacted:github]"
    assert TOKEN not in recover(store.location, vault_key=VAULT_KEY)


def test_a_marker_that_the_model_wrote_is_not_a_loss(store, keyless):
    def build(saver):
        model = Scripted(calls=[("run_sql", {"statement": "grep [redacted:password]"})])
        return create_agent(model, [run_sql], checkpointer=saver, interrupt_before=["tools"])

    build(CasstoreSaver(store)).invoke({"messages": [("user", "Go.")]}, thread())
    assert (
        b"grep [redacted".hex() in build(CasstoreSaver(keyless)).invoke(None, thread())["messages"][-1].text
    )
