"""`Session.conversation` on what the real frameworks store."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Overwrite, interrupt

from casstore import Part
from casstore.adapters.langgraph import CasstoreSaver
from casstore.adapters.openai_agents import CasstoreSession
from tests.adapters.saver.graphs import STATES, dialogue, echo, say, texts, thread
from tests.support import in_new_interpreter


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


def editable(frequency):
    return TypedDict(
        "State", {"messages": Annotated[list, DeltaChannel(add_all, snapshot_frequency=frequency)]}
    )


@pytest.fixture(params=[MessagesState, STATES["transcript"], editable(1000), editable(3)], ids=list("ptds"))
def state(request):
    return request.param


@pytest.fixture
def saver(store):
    return CasstoreSaver(store)


def said(store, id="t", **page):
    return [message.text for message in store.session(id).conversation(**page)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_thread_reads_as_its_state(store, saver, state, durability):
    graph = echo(saver, state)
    for question in "a", "b", "a", "c":
        graph.invoke({"messages": [HumanMessage(question)]}, thread(), durability=durability)
    messages = list(store.session("t").conversation())
    assert [message.text for message in messages] == dialogue("a", "b", "a", "c")
    assert [(each.sequence, each.role) for each in messages[:2]] == [(1, "user"), (2, "assistant")]
    assert all(message.time for message in messages)
    assert said(store, last=2) == said(store, after=6) == dialogue("c")
    assert store.session("t").first_user_message() == "a"


def test_edits_removals_pruning_and_copies_are_followed(store, saver, state):
    graph = echo(saver, state)
    say(graph, thread(), "a", "b", "c")
    first, second, *_ = graph.get_state(thread()).values["messages"]
    graph.update_state(
        thread(), {"messages": [HumanMessage("edited", id=first.id), RemoveMessage(second.id)]}
    )
    assert said(store) == texts(graph, thread()) == ["edited", *dialogue("b", "c")]
    saver.prune(["t"])
    say(graph, thread(), "d")
    saver.copy_thread("t", "copy")
    assert said(store) == said(store, "copy") == ["edited", *dialogue("b", "c", "d")]
    graph.update_state(thread(), {"messages": Overwrite([HumanMessage("anew", id="1")])})
    assert said(store) == ["anew"]
    graph.update_state(thread(), {"messages": [RemoveMessage("__remove_all__")]})
    assert said(store) == []


def test_a_branch_from_an_earlier_checkpoint_is_the_conversation(store, saver, state):
    graph = echo(saver, state)
    say(graph, thread(), "a")
    earlier = graph.get_state(thread()).config
    say(graph, thread(), "b")
    say(graph, earlier, "c")
    assert said(store) == texts(graph, thread()) == dialogue("a", "c")


@pytest.mark.parametrize(
    "question", ["hi", ("user", "hi"), [("human", "hi")], [{"role": "user", "content": "hi"}]]
)
def test_each_spelling_of_an_input_is_a_message(store, saver, state, question):
    echo(saver, state).invoke({"messages": question}, thread())
    assert said(store) == dialogue("hi") and store.session("t").first_user_message() == "hi"


def test_a_subgraphs_messages_come_once(store, saver, state):
    graph = StateGraph(state).add_node("inner", echo(None)).add_edge(START, "inner").compile(saver)
    say(graph, thread(), "a", "b")
    assert said(store) == dialogue("a", "b")


def test_subgraphs_are_read_if_their_parent_has_no_messages(store, saver):
    inner = echo(None)

    def ask(state):
        return {"topic": inner.invoke({"messages": [HumanMessage(state["topic"])]})["messages"][-1].content}

    graph = StateGraph(TypedDict("State", {"topic": str})).add_node(ask).add_edge(START, "ask").compile(saver)
    for topic in "a", "b":
        graph.invoke({"topic": topic}, thread())
    assert said(store) == dialogue("a", "b")


def test_a_channel_may_have_any_name(store, saver):
    builder = StateGraph(TypedDict("State", {"history": Annotated[list, operator.add]}))
    builder.add_node("reply", lambda state: {"history": [AIMessage("yes")]}).add_edge(START, "reply")
    builder.compile(saver).invoke({"history": [HumanMessage("well?")]}, thread())
    assert said(store) == ["well?", "yes"] and store.session("t").first_user_message() == "well?"


def test_a_list_that_is_written_whole_is_not_doubled_by_an_unfinished_step(store, saver):
    builder = StateGraph(TypedDict("State", {"messages": list}))
    builder.add_node("wait", lambda state: interrupt("?")).add_edge(START, "wait")
    builder.add_node("reply", lambda state: {"messages": [*state["messages"], AIMessage("done")]})
    builder.add_edge(START, "reply").compile(saver).invoke(
        {"messages": [{"role": "user", "content": "a"}]}, thread()
    )
    assert said(store) == ["a", "done"]


def test_a_thread_without_messages_has_an_empty_conversation(store, saver):
    builder = StateGraph(TypedDict("State", {"count": int})).add_node("add", lambda state: {"count": 2})
    builder.add_edge(START, "add").compile(saver).invoke({"count": 1}, thread())
    assert said(store) == [] and store.session("t").first_user_message() == ""


def test_an_interrupted_step_shows_the_tasks_that_finished(store, saver, state):
    builder = StateGraph(state).add_node("wait", lambda state: interrupt("?")).add_edge(START, "wait")
    builder.add_node("reply", lambda state: {"messages": [AIMessage("done")]}).add_edge(START, "reply")
    say(graph := builder.compile(saver), thread(), "a")
    assert said(store) == texts(graph, thread()) == ["a", "done"]


def test_langchains_calls_pair_with_their_results_and_its_summary_is_context(store, saver):
    calls = [{"name": "find", "args": {"city": city}, "id": city} for city in ("Oslo", "Bern")]
    blocks = [
        {"type": "text", "text": "Looking"},
        {"type": "tool_use", "id": "Oslo", "name": "find", "input": {}},
    ]
    messages = [
        HumanMessage("So far", additional_kwargs={"lc_source": "summarization"}),
        HumanMessage("Weather?"),
        AIMessage(blocks, tool_calls=calls),
        ToolMessage("rain", tool_call_id="Bern"),
    ]
    echo(saver).invoke({"messages": messages}, thread())
    summary, _, call, result, _ = store.session("t").conversation()
    assert summary.kind == "context" and store.session("t").first_user_message() == "Weather?"
    assert call.text == "Looking"
    assert call.parts[1:] == tuple(Part("tool_call", f"city: {id}", "find", id) for id in ("Oslo", "Bern"))
    assert (result.role, result.kind, result.text, result.tool_call_id) == (
        "tool",
        "tool_result",
        "rain",
        "Bern",
    )


def test_erased_text_leaves_a_thread_and_its_label(store, saver, state):
    say(echo(saver, state), thread(), "I am Quillfeather")
    store.session("t").scrub("Quillfeather")
    assert len(said(store)) == 2
    assert "Quill" not in repr(said(store)) + store.session("t").first_user_message()


def run_agent(store):
    @function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    model = ScriptedModel(
        [[function_call("weather", {"city": "Oslo"}, call_id="c1")], [assistant_message("Wet")]]
    )
    session, agent = CasstoreSession("agent", store), Agent("a", model=model, tools=[weather])
    asyncio.run(Runner.run(agent, "Weather?", session=session, run_config=RunConfig(tracing_disabled=True)))
    return session


def test_an_agents_items_are_messages_that_keep_their_numbers(store):
    session = run_agent(store)
    messages = list(session.session.conversation())
    assert [(each.role, each.kind, each.text, each.tool_call_id) for each in messages] == [
        ("user", "message", "Weather?", ""),
        ("assistant", "tool_call", "weather\ncity: Oslo", "c1"),
        ("tool", "tool_result", "Rain in Oslo", "c1"),
        ("assistant", "message", "Wet", ""),
    ]
    assert all(message.time for message in messages)
    asyncio.run(session.pop_item())
    assert said(store, "agent", last=1) == ["Rain in Oslo"]
    asyncio.run(session.add_items([{"role": "user", "content": "Again"}]))
    assert [each.sequence for each in session.session.conversation(last=2)] == [3, 5]


def test_both_are_read_where_no_framework_can_be_imported(store, saver, location):
    run_agent(store)
    say(echo(saver, editable(1000)), thread(), "a")
    program = """
        import sys
        sys.modules.update(dict.fromkeys(["agents", "langgraph", "langchain_core", "openai", "ormsgpack"]))
        print([list(store.session(id).conversation())[-1].text for id in ("agent", "t")])
    """
    assert in_new_interpreter(location, program) == "['Wet', 're: a']"


def test_the_transcript_has_the_thread_once_and_then_what_was_removed(store, saver, tmp_path):
    graph = echo(saver)
    graph.invoke({"messages": [{"role": "user", "content": "alpha"}]}, thread())
    graph.update_state(
        thread(), {"messages": [RemoveMessage(graph.get_state(thread()).values["messages"][1].id)]}
    )
    store.session("t").export(tmp_path / "bag")
    current, earlier = (tmp_path / "bag/data/transcript.html").read_text().split("earlier versions")
    assert current.count("<p>alpha<") == 1 and "re: alpha" not in current and "re: alpha" in earlier
    assert ">alpha<" not in earlier
