"""LangChain: a tool prints 20 MB, the model finds one line in it, and its user is then erased."""

import os
import re
import tempfile

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import casstore
from casstore.adapters.langchain import OffloadMiddleware
from casstore.adapters.langgraph import CasstoreSaver

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"


def run_tests() -> str:
    """Run the test suite."""
    return "".join(f"tests/test_orders.py::test_{n} took {n % 997} ms\n" for n in range(480_000))


class ScriptedModel(BaseChatModel):
    """Stands in for a provider."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        last = messages[-1]
        if last.type == "human":
            reply = AIMessage("", tool_calls=[{"id": "1", "name": "run_tests", "args": {}}])
        elif last.name == "run_tests":
            args = {"ref": re.search(r"ctxp_\w+", last.text)[0], "pattern": "test_31337 "}
            reply = AIMessage("", tool_calls=[{"id": "2", "name": "casstore_grep", "args": args}])
        else:
            reply = AIMessage(last.text.split("::")[1].strip())
        return ChatResult(generations=[ChatGeneration(message=reply)])


def user_of(config):
    return config["configurable"]["user_id"]


def main(store):
    agent = create_agent(
        ScriptedModel(),
        [run_tests],
        middleware=[OffloadMiddleware(store, subject=user_of)],
        checkpointer=CasstoreSaver(store, subject=user_of),
    )
    config = {"configurable": {"thread_id": "chat-1", "user_id": "alice"}}
    messages = agent.invoke({"messages": [("user", "How long did test 31337 take?")]}, config)["messages"]

    (stored,) = store.session("chat-1", subject="alice").payloads()
    seen = sum(len(message.text) for message in messages if message.type == "tool")
    print(f"stored {stored.size // 10**6} MB; the model saw under 3 KB: {seen < 3000}")
    print("answer:", messages[-1].text)
    store.admin.erase_subject("alice")
    print("after erasure:", store.sessions())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, casstore.open(folder) as store:
        main(store)
