"""What offloading adds to a small result in each host, and what the hook and the MCP proxy cost."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import agents
import pydantic_ai
from agents.tool_context import ToolContext
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic_ai.models.test import TestModel

import casstore
from casstore.adapters.langchain import OffloadMiddleware
from casstore.adapters.openai_agents import offload_tools
from casstore.adapters.pydantic_ai import OffloadToolset

from .cli import CASSTORE, DEPENDENCIES, environment, process
from .harness import KIB, Figure, Run, seconds

BUDGET = 100e-6
ARGUMENTS = {"path": "src/orders/checkout.py", "line": 120}
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("echo", log_level="ERROR")
@server.tool()
def echo(text: str) -> str:
    return text
server.run()
"""

Call = Callable[[], Awaitable[Any]]


def figures(run: Run) -> Iterator[Figure]:
    results = [run.text(64 * KIB)[at : at + KIB].decode(errors="ignore") for at in range(0, 64 * KIB, KIB)]
    with casstore.open(run.path()) as store:
        # A result with a secret also costs a note of its markers, which is not what the budget is for.
        text = next(each for each in results if store.policy.redact_value(each) == each)
        for host, call in calls(store, text).items():
            took = run.race({host: partial(each_of, call, run.scaled(2000, 5))})[host]
            yield Figure(f"a 1 KiB result through {host}", took, "the budget", BUDGET, target=1)
    yield from hook(run, text)
    yield from proxy(run, text)


def each_of(call: Call, count: int) -> float:
    async def repeat() -> float:
        start = time.perf_counter()
        for _ in range(count):
            await call()
        return (time.perf_counter() - start) / count

    return asyncio.run(repeat())


def calls(store: casstore.Store, text: str) -> dict[str, Call]:
    """Each adapter's own code around a tool that costs nothing, called as its framework calls it."""
    middleware, message = OffloadMiddleware(store), ToolMessage(text, tool_call_id="1")
    runtime = SimpleNamespace(config={"configurable": {"thread_id": "chat-1"}})
    request = ToolCallRequest({"name": "read", "args": ARGUMENTS, "id": "1"}, None, {}, runtime)

    async def read(*arguments: object) -> str:
        return text

    async def handler(request: object) -> ToolMessage:
        return message

    async def blocking() -> None:
        middleware.wrap_tool_call(request, lambda request: message)

    tool, *_ = offload_tools([agents.FunctionTool("read", "", {}, read, False)], store, session="chat-1")
    context = ToolContext(None, tool_name="read", tool_call_id="1", tool_arguments=json.dumps(ARGUMENTS))
    data = agents.ToolOutputGuardrailData(context, agents.Agent("assistant"), text)

    async def guardrails() -> None:
        for guardrail in *tool.tool_input_guardrails, *tool.tool_output_guardrails:
            await guardrail.run(data)

    toolset = OffloadToolset(SimpleNamespace(call_tool=read), store, session="chat-1")
    run_context = pydantic_ai.RunContext(deps=None, model=TestModel(), usage=pydantic_ai.RunUsage())
    return {
        "LangChain's middleware": blocking,
        "LangChain's middleware, async": partial(middleware.awrap_tool_call, request, handler),
        "the Agents SDK's guardrails": guardrails,
        "Pydantic AI's toolset": partial(toolset.call_tool, "read", ARGUMENTS, run_context, None),
    }


def hook(run: Run, text: str) -> Iterator[Figure]:
    store = run.path()

    def after(stdout: str) -> float:
        event = {"session_id": "chat-1", "hook_event_name": "PostToolUse", "tool_name": "Bash"}
        stdin = json.dumps(event | {"tool_response": {"stdout": stdout, "stderr": "", "interrupted": False}})
        return process(run, *CASSTORE, "--store", store, "hook", stdin=stdin.encode())

    large = run.text(100 * KIB).decode(errors="ignore")
    rivals = {
        "a 1 KiB result": lambda: after(text),
        "a 100 KiB result, which it stores": lambda: after(run.path().name + large),
        "python": partial(process, run, sys.executable, "-c", DEPENDENCIES),
    }
    run.race(rivals, rounds=1)  # This makes the store and the bytecode.
    took = run.race(rivals, rounds=15)
    peer = took.pop("python")
    for work, ours in took.items():
        yield Figure(
            f"casstore hook, {work}", ours, "Python importing the core dependencies", peer, target=0.5
        )


def proxy(run: Run, text: str) -> Iterator[Figure]:
    direct = sys.executable, "-c", SERVER
    commands = {"direct": direct, "proxied": (*CASSTORE, "--store", run.path(), "mcp", "--", *direct)}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    per_call: dict[str, list[float]] = {name: [] for name in commands}

    def talk(name: str) -> float:
        start, pipes = time.perf_counter(), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        with subprocess.Popen(commands[name], env=environment(run), bufsize=-1, **pipes) as server:

            def send(method: str, **fields: object) -> None:
                server.stdin.write(
                    json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n"
                )
                server.stdin.flush()
                assert "id" not in fields or b'"result"' in server.stdout.readline()

            send("initialize", id=0, params=hello)
            started = time.perf_counter() - start
            send("notifications/initialized")
            call = partial(send, "tools/call", id=1, params={"name": "echo", "arguments": {"text": text}})
            per_call[name] += [seconds(call) for _ in range(run.scaled(200, 2))]
        return started

    rivals = {name: partial(talk, name) for name in commands}
    if not run.quick:
        run.race(rivals, rounds=1)
    took, peer = run.race(rivals), "the server, directly"
    yield Figure("the MCP proxy's start", took["proxied"], peer, took["direct"], target=0.5)
    ours, theirs = (statistics.median(per_call[name]) for name in ("proxied", "direct"))
    yield Figure("a 1 KiB result through the MCP proxy", ours, peer, theirs, target=0.5)
