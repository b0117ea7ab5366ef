"""Whoever read state before an erasure cannot write it back."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from casstore import JournalEvent, Message, SessionNotFound, StaleState
from casstore.adapters.langgraph import CasstoreSaver
from casstore.adapters.openai_agents import CasstoreSession
from tests.adapters.saver.graphs import STATES, dialogue, echo, say, texts, thread
from tests.erasure.support import MARKER, TEXT, chat_of
from tests.forensics import recover

# How each kind of state is stored, loaded, and written back.
KINDS = {
    "context": (lambda chat, value: chat.commit([], value), lambda chat: chat.context()),
    "record": (
        lambda chat, value: chat.records.write(put=[("notes", "a", value)]),
        lambda chat: chat.records.get("notes", "a"),
    ),
    "journal": (
        lambda chat, value: chat.journal("run").append(
            [JournalEvent("tick")], checkpoint={"state": str(value)}
        ),
        lambda chat: chat.journal("run").checkpoint(),
    ),
}
ERASURES = {
    "subject": lambda store: store.admin.erase_subject("alice"),
    "session": lambda store: chat_of(store).erase(),
    "session, begun again": lambda store: (chat_of(store).erase(), chat_of(store).commit([], "new")),
    "scrub of a short text": lambda store: store.admin.scrub([MARKER, TEXT[:8]]),
    "revoke": lambda store: chat_of(store).revoke(chat_of(store).put(TEXT)),
}


@pytest.mark.parametrize("erasure", ERASURES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_handle_must_read_again(store, kind, erasure):
    save, load = KINDS[kind]
    save(chat_of(store), TEXT)
    loaded = load(late := chat_of(store))
    ERASURES[erasure](store)
    for _ in range(2):
        with pytest.raises(StaleState, match="read it again"):
            save(late, loaded)
    assert MARKER not in recover(store.location)
    load(late)
    save(late, "a new conversation")


def test_messages_that_were_read_cannot_begin_the_session_again(store, chat):
    chat.commit([Message("user", TEXT)])
    messages = [Message(each.role, each.content) for each in chat.messages()]
    store.admin.erase_subject("alice")
    with pytest.raises(StaleState):
        chat.commit(messages)
    assert store.sessions() == []


def test_a_handle_that_has_read_nothing_or_did_the_erasing_goes_on(store, chat):
    chat.records.write(put=[("notes", "a", 1)])
    store.admin.erase_subject("alice")
    chat.records.write(put=[("notes", "a", chat.get(chat.put("new")))])
    assert chat.records.get("notes", "a") == b"new"
    chat.erase()
    chat.commit([Message("user", "hello")], "hello")


@pytest.mark.parametrize("projects", [False, True])
def test_a_snapshot_that_was_loaded_cannot_be_saved_again(store, chat, projects):
    catalog, options = (
        store.catalog(workspace="acme", subject="alice"),
        {"session_id": chat.id} if projects else {},
    )
    chat.put("a payload")
    catalog.save(chat.id, TEXT, **options)
    loaded, _ = catalog.load(chat.id)
    catalog.save(chat.id, loaded, **options)
    store.admin.erase_subject("alice")
    with pytest.raises(StaleState):
        catalog.save(chat.id, loaded, **options)
    with pytest.raises(SessionNotFound):
        catalog.load(chat.id)
    catalog.save(chat.id, "new", **options)
    assert MARKER not in recover(store.location)


def running(saver, state, during, is_nested):
    def reply(state):
        during()
        return {"messages": [AIMessage(f"re: {state['messages'][0].content}")]}

    def wrap(node):
        return StateGraph(state).add_node("first", lambda _: {}).add_node("node", node)

    node = (
        StateGraph(MessagesState).add_node("reply", reply).add_edge(START, "reply").compile()
        if is_nested
        else reply
    )
    return wrap(node).add_edge(START, "first").add_edge("first", "node").compile(saver)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("way", ["subject", "delete_thread", "another saver", "in a subgraph", "on a loop"])
@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_a_run_fails_at_its_next_write(store, state, way, durability):
    saver = CasstoreSaver(store, subject="alice")
    say(echo(saver, state), thread(), TEXT)
    erase = {
        "delete_thread": lambda: saver.delete_thread("t"),
        "another saver": lambda: CasstoreSaver(store, subject="alice").delete_thread("t"),
    }.get(way, lambda: store.admin.erase_subject("alice"))
    graph = running(saver, state, erase, way == "in a subgraph")
    arguments = {"messages": [HumanMessage("more")]}, thread()
    with pytest.raises(StaleState):
        if way == "on a loop":
            asyncio.run(graph.ainvoke(*arguments, durability=durability))
        else:
            graph.invoke(*arguments, durability=durability)
    assert store.sessions() == [] and MARKER not in recover(store.location)
    say(echo(saver, state), thread(), "new")
    assert texts(echo(saver, state), thread()) == dialogue("new")


def test_a_threads_first_run_is_stopped_too(store):
    graph = running(CasstoreSaver(store), MessagesState, lambda: store.admin.erase_subject("default"), False)
    with pytest.raises(StaleState):
        graph.invoke({"messages": [HumanMessage(TEXT)]}, thread(), durability="sync")
    assert store.sessions() == []


def test_a_run_does_not_write_back_what_was_revoked_under_it(store):
    saver, session = CasstoreSaver(store), store.session("t")
    say(echo(saver), thread(), TEXT)
    graph = running(saver, MessagesState, lambda: session.revoke(session.put(TEXT)), False)
    with pytest.raises(StaleState):
        graph.invoke({"messages": [HumanMessage("more")]}, thread(), durability="sync")
    assert MARKER not in recover(store.location)
    say(echo(saver), thread(), "after")


@pytest.mark.parametrize("is_polled", [False, True])
def test_an_agents_run_is_stopped_though_another_task_has_read_since(store, is_polled):
    session, item = CasstoreSession("t", store), {"role": "user", "content": TEXT}

    async def run():
        await session.add_items([item])
        loaded = await session.get_items()
        store.admin.erase_subject("default")
        if is_polled:
            assert await asyncio.create_task(session.get_items()) == []
        with pytest.raises(StaleState):
            await session.add_items(loaded)
        assert await session.get_items() == []
        await session.add_items([item])
        await session.get_items()
        await asyncio.create_task(session.clear_session())
        await session.add_items([item])

    asyncio.run(run())
