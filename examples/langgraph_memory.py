"""A LangChain agent that remembers across threads. The model is scripted, so it needs no API key."""

from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, Self

from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import casstore
from casstore.adapters.langgraph import CasstoreSaver, CasstoreStore

DATABASE = "The staging database is at postgres://app:Qm7xT2vLp9@db/shop"


@dataclass
class User:
    id: str


def remember(fact: str, runtime: ToolRuntime[User]) -> str:
    """Keep a fact about the user."""
    assert runtime.store
    runtime.store.put(("users", runtime.context.id), str(runtime.tool_call_id), {"fact": fact})
    return "kept"


def recall(query: str, runtime: ToolRuntime[User]) -> str:
    """Find what is known about the user."""
    assert runtime.store
    found = runtime.store.search(("users", runtime.context.id), query=query, limit=1)
    return str(found[0].value["fact"]) if found else "nothing"


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *tools: Any, **options: Any) -> Self:
        return self


def turn(store: casstore.Store, user: str, thread: str, tool: str, **arguments: str) -> object:
    """One run, in which the model calls one tool. Gives what the tool answered."""
    call = AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": thread}])
    agent = create_agent(
        ScriptedModel(messages=iter([call, "Done."])),
        tools=[remember, recall],
        context_schema=User,
        checkpointer=CasstoreSaver(store, subject=user),
        store=CasstoreStore(store, subject=lambda namespace: namespace[1]),
    )
    question: Any = {"messages": [("user", "Go on.")]}
    state = agent.invoke(question, {"configurable": {"thread_id": thread}}, context=User(user))
    return state["messages"][-2].content


with TemporaryDirectory() as folder, casstore.open(folder, vault_key=bytes(range(32))) as store:
    turn(store, "alice", "monday", "remember", fact=DATABASE)
    turn(store, "alice", "tuesday", "remember", fact="She prefers short answers")

    assert turn(store, "alice", "friday", "recall", query="staging databases") == DATABASE
    assert turn(store, "bob", "sunday", "recall", query="staging databases") == "nothing"
    print("alice's agent recalled the database, and bob's did not")

    store.admin.erase_subject("alice")
    assert CasstoreStore(store, subject="alice").list_namespaces() == []
    assert [session.subject for session in store.sessions()] == ["bob"]
    print("erasing alice took her threads and her memory")
