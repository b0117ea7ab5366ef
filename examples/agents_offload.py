"""OpenAI Agents SDK: a tool prints 20 MB, the model finds one line in it, and its user is then erased."""

import asyncio
import re
import tempfile

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

import casstore
from casstore.adapters.openai_agents import CasstoreSession, offload_tools


@function_tool
def run_tests() -> str:
    """Run the test suite."""
    return "".join(f"tests/test_orders.py::test_{n} took {n % 997} ms\n" for n in range(480_000))


def search(call):
    arguments = {"ref": re.search(r"ctxp_\w+", call.input[-1]["output"])[0], "pattern": "test_31337 "}
    return [function_call("casstore_grep", arguments, call_id="2")]


def reply(call):
    return [assistant_message(call.input[-1]["output"].split("::")[1].strip(), item_id="3")]


async def main(store):
    model = ScriptedModel(  # Stands in for a provider.
        [[function_call("run_tests", {}, call_id="1")], {"responder": search}, {"responder": reply}]
    )
    tools = offload_tools([run_tests], store, session="chat-1", subject="alice")
    session = CasstoreSession("chat-1", store, subject="alice")
    result = await Runner.run(
        Agent("assistant", model=model, tools=tools),
        "How long did test 31337 take?",
        session=session,
        run_config=RunConfig(tracing_disabled=True),
    )

    (stored,) = session.session.payloads()
    seen = sum(len(item.get("output", "")) for item in await session.get_items())
    print(f"stored {stored.size // 10**6} MB; the model saw under 3 KB: {seen < 3000}")
    print("answer:", result.final_output)
    store.admin.erase_subject("alice")
    print("after erasure:", store.sessions())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, casstore.open(folder) as store:
        asyncio.run(main(store))
