"""Each in-process host, run for real with a scripted model.

A host takes functions as tools, and a script. Each step is a `(tool, arguments)`, or a function that makes
one from the results so far. It gives what the model saw of each result, as a `Seen`.
"""

import asyncio
import re
from typing import Any, NamedTuple

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.models.function import FunctionModel

from casstore.adapters.langchain import OffloadMiddleware
from casstore.adapters.openai_agents import offload_tools
from casstore.adapters.pydantic_ai import OffloadToolset

OWNER = {"workspace": "acme", "subject": "alice"}
CONFIG = {"configurable": {"thread_id": "chat-1"}}


class Seen(NamedTuple):
    text: str
    is_error: bool | None
    """None in a host that does not tell."""
    whole: Any

    @property
    def ref(self):
        return re.search(r"ctxp_[0-9a-f]{64}", self.text)[0]


class Script:
    def __init__(self, steps):
        self.steps, self.seen = steps, []

    def next(self, seen):
        self.seen = seen
        step = self.steps[len(seen)] if len(seen) < len(self.steps) else None
        return step(seen) if callable(step) else step


class ChatModel(BaseChatModel):
    script: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        seen = [Seen(each.text, each.status == "error", each) for each in messages if each.type == "tool"]
        step = self.script.next(seen)
        calls = [{"id": f"call-{len(seen)}", "name": step[0], "args": step[1]}] if step else []
        text = "" if step else seen[-1].text
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])


def langchain(store, tools, steps, is_async=False, **options):
    script = Script(steps)
    agent = create_agent(
        ChatModel(script=script), tools, middleware=[OffloadMiddleware(store, **OWNER | options)]
    )
    arguments = {"messages": [("user", "Go.")]}, CONFIG
    asyncio.run(agent.ainvoke(*arguments)) if is_async else agent.invoke(*arguments)
    return script.seen


def langchain_async(store, tools, steps, **options):
    return langchain(store, tools, steps, is_async=True, **options)


def openai_agents(store, tools, steps, **options):
    script = Script(steps)

    def text_of(output):
        return output if isinstance(output, str) else "".join(part.get("text", "") for part in output)

    def respond(call):
        seen = [
            Seen(text_of(item["output"]), None, item["output"]) for item in call.input if "output" in item
        ]
        step = script.next(seen)
        return [function_call(*step, call_id=f"call-{len(seen)}") if step else assistant_message("Done.")]

    tools = [each if isinstance(each, agents.FunctionTool) else agents.function_tool(each) for each in tools]
    agent = agents.Agent(
        "assistant",
        model=ScriptedModel([{"responder": respond}] * (len(steps) + 1)),
        tools=offload_tools(tools, store, session="chat-1", **OWNER | options),
    )
    config = agents.RunConfig(tracing_disabled=True)
    asyncio.run(agents.Runner.run(agent, "Go.", run_config=config, max_turns=50))
    return script.seen


def pydantic(store, tools, steps, **options):
    script = Script(steps)

    def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        results = [part for part in parts if isinstance(part, pydantic_ai.ToolReturnPart)]
        step = script.next(
            [
                Seen(part.model_response_str(wrap_if_error=False), part.outcome != "success", (part, parts))
                for part in results
            ]
        )
        return pydantic_ai.ModelResponse(
            [pydantic_ai.ToolCallPart(*step) if step else pydantic_ai.TextPart("Done.")]
        )

    toolset = OffloadToolset(pydantic_ai.FunctionToolset(tools), store, **OWNER | options)
    asyncio.run(
        pydantic_ai.Agent(FunctionModel(respond), toolsets=[toolset]).run("Go.", conversation_id="chat-1")
    )
    return script.seen
