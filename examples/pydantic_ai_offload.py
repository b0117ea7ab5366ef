"""Pydantic AI: a tool prints 20 MB, the model finds one line in it, and its user is then erased."""

import re
import tempfile

from pydantic_ai import Agent, FunctionToolset, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import casstore
from casstore.adapters.pydantic_ai import OffloadToolset


def run_tests() -> str:
    """Run the test suite."""
    return "".join(f"tests/test_orders.py::test_{n} took {n % 997} ms\n" for n in range(480_000))


def model(messages, info):
    """Stands in for a provider."""
    last = messages[-1].parts[-1]
    if not isinstance(last, ToolReturnPart):
        return ModelResponse([ToolCallPart("run_tests")])
    if last.tool_name == "run_tests":
        arguments = {"ref": re.search(r"ctxp_\w+", last.content)[0], "pattern": "test_31337 "}
        return ModelResponse([ToolCallPart("casstore_grep", arguments)])
    return ModelResponse([TextPart(last.content.split("::")[1].strip())])


def main(store):
    toolset = OffloadToolset(FunctionToolset([run_tests]), store, subject=lambda context: context.deps)
    agent = Agent(FunctionModel(model), deps_type=str, toolsets=[toolset])
    result = agent.run_sync("How long did test 31337 take?", deps="alice", conversation_id="chat-1")

    (stored,) = store.session("chat-1", subject="alice").payloads()
    parts = [part for message in result.all_messages() for part in message.parts]
    seen = sum(len(part.content) for part in parts if isinstance(part, ToolReturnPart))
    print(f"stored {stored.size // 10**6} MB; the model saw under 3 KB: {seen < 3000}")
    print("answer:", result.output)
    store.admin.erase_subject("alice")
    print("after erasure:", store.sessions())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, casstore.open(folder) as store:
        main(store)
