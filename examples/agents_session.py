"""OpenAI Agents SDK: a call that holds a password waits for approval, across a restart."""

import asyncio
import secrets
import tempfile

from agents import Agent, RunConfig, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from casstore import aio
from casstore.adapters.openai_agents import CasstoreSession

CONFIG = RunConfig(tracing_disabled=True)
PASSWORD = "Qm7xT2vLp9"


@function_tool(needs_approval=True)
def set_password(user: str, password: str) -> str:
    print(f"The tool got the real password: {password == PASSWORD}")
    return f"Changed for {user}."


async def ask(store, agent):
    session = CasstoreSession("chat-1", store, subject="alice")
    result = await Runner.run(agent, "Give app a new password.", session=session, run_config=CONFIG)
    records = store.session("chat-1", subject="alice").records.exact()
    await records.write(put=[("runs", "paused", result.to_state().to_json())])
    print(f"Waiting for approval of {result.interruptions[0].name}.")


async def approve(store, agent):
    records = store.session("chat-1", subject="alice").records.exact()
    state = await RunState.from_json(agent, await records.get("runs", "paused"))
    state.approve(state.get_interruptions()[0])
    session = CasstoreSession("chat-1", store, subject="alice")
    print((await Runner.run(agent, state, session=session, run_config=CONFIG)).final_output)
    await records.write(delete=[("runs", "paused")])


async def audit(store, agent):
    stored = [message async for message in store.session("chat-1", subject="alice").conversation()]
    print(f"The password is in the {len(stored)} stored messages: {PASSWORD in str(stored)}")


async def main(folder):
    model = ScriptedModel(  # Stands in for a provider.
        [
            [function_call("set_password", {"user": "app", "password": PASSWORD}, call_id="call-1")],
            [assistant_message("The password is changed.", item_id="reply-1")],
        ]
    )
    agent = Agent("assistant", model=model, tools=[set_password])
    vault_key = secrets.token_bytes(32)  # A real host keeps one, apart from the store, for all its machines.
    for step in ask, approve, audit:
        async with aio.open(folder, vault_key=vault_key) as store:
            await step(store, agent)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
