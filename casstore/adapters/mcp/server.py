"""One session's tools and resources, on the SDK's server."""

from importlib.metadata import version
from typing import Any

import casstore

from .. import tools
from . import resources
from .resources import LISTS, MIME_TYPE, PAYLOADS_URI

with casstore.needs_extra("mcp", "casstore mcp"):
    from anyio import to_thread
    from mcp import types
    from mcp.server.lowlevel.helper_types import ReadResourceContents
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ResourceError

_INSTRUCTIONS = (
    "Large outputs are stored under refs that start with ctxp_. Search one with casstore_grep, or all with "
    "casstore_search, and read the part that you need with casstore_page."
)


class Server(MCPServer):
    """Whatever a host adds to it is listed after casstore's own, and left to the SDK."""

    def __init__(self, session: casstore.Session, max_bytes: int) -> None:
        super().__init__("casstore", instructions=_INSTRUCTIONS, version=version("casstore"), log_level=None)
        self._stored = session
        self._max_bytes = tools.check_max_bytes(max_bytes)

    async def list_tools(self) -> list[types.Tool]:
        return [*map(types.Tool.model_validate, LISTS["tools"]), *await super().list_tools()]

    async def list_resources(self) -> list[types.Resource]:
        return [*map(types.Resource.model_validate, LISTS["resources"]), *await super().list_resources()]

    async def list_resource_templates(self) -> list[types.ResourceTemplate]:
        own = map(types.ResourceTemplate.model_validate, LISTS["resourceTemplates"])
        return [*own, *await super().list_resource_templates()]

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        if name not in tools.TOOLS:
            return await super().call_tool(name, arguments, context)
        answer = await to_thread.run_sync(tools.answer, self._stored, name, arguments, self._max_bytes)
        return types.CallToolResult.model_validate(resources.tool_result(answer))

    async def read_resource(self, uri: Any, context: Any = None) -> Any:
        if not str(uri).startswith(PAYLOADS_URI):
            return await super().read_resource(uri, context)
        answer = await to_thread.run_sync(resources.read, self._stored, str(uri), self._max_bytes)
        if answer.is_error:  # The SDK hides the message of any other kind of exception.
            raise ResourceError(answer.text)
        return [ReadResourceContents(answer.text, MIME_TYPE)]
