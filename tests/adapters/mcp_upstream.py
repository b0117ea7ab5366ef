"""An ordinary MCP server for the proxy to stand in front of."""

import os
from pathlib import Path

from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("upstream", instructions="Be kind.", log_level="CRITICAL")


class Name(BaseModel):
    name: str


@server.tool()
def repeat(text: str, times: int = 1) -> str:
    return "".join(f"{number} {text}\n" for number in range(times))


@server.tool()
def answer(result: dict) -> types.CallToolResult:
    return types.CallToolResult.model_validate(result)


@server.tool()
def fail(message: str) -> str:
    raise MCPError(code=-32001, message=message, data={"detail": message})


@server.tool()
def variables() -> str:
    return " ".join(sorted(os.environ))


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return "done"


@server.tool()
async def ask(ctx: Context) -> str:
    await ctx.session.send_tool_list_changed()
    name = (await ctx.elicit("Who?", Name)).data.name
    question = types.SamplingMessage(role="user", content=types.TextContent(text=name))
    return (await ctx.session.create_message([question], max_tokens=9)).content.text


@server.tool()
def read(path: str) -> str:
    return Path(path).read_text()


@server.tool()
def write(path: str, text: str) -> None:
    Path(path).write_text(text)


@server.prompt()
def greet(name: str) -> str:
    return f"Hello, {name}"


@server.resource("notes://today")
def today() -> str:
    return "a note"


server.run()
