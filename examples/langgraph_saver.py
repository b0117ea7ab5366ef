"""LangGraph: a graph waits for approval, resumes after a restart, and its user is then erased."""

import secrets
import tempfile

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import casstore
from casstore.adapters.langgraph import CasstoreSaver


def deploy(state):
    return {"messages": [AIMessage("Deployed." if interrupt("Deploy?") == "yes" else "Cancelled.")]}


def compile_graph(store):
    saver = CasstoreSaver(store, subject=lambda config: config["configurable"]["user_id"])
    return StateGraph(MessagesState).add_node(deploy).add_edge(START, "deploy").compile(saver)


def main(folder):
    config = {"configurable": {"thread_id": "chat-1", "user_id": "alice"}}
    token = "ghp_" + "aB3dE5gH7jK9" * 3
    vault_key = secrets.token_bytes(32)  # Without this, one is kept in the user's data folder.
    with casstore.open(folder, vault_key=vault_key) as store:
        result = compile_graph(store).invoke({"messages": [("user", f"Deploy with {token}")]}, config)
        print("asked:", result["__interrupt__"][0].value)

    with casstore.open(folder, vault_key=vault_key) as store:
        graph = compile_graph(store)
        question, _ = graph.invoke(Command(resume="yes"), config)["messages"]
        print("the graph has the token:", token in question.content)
        for message in store.session("chat-1", subject="alice").conversation():
            print(f"stored, {message.role}: {message.text}")
        store.admin.erase_subject("alice")
        print("after erasure:", graph.get_state(config).values)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
