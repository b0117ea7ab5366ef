"""Offloading for Pydantic AI."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import casstore
from casstore import aio

from . import Name, Sessions
from .offloader import MAX_BYTES, Offloader, Shape, text_in
from .tools import TOOLS, check_max_bytes

with casstore.needs_extra("pydantic-ai", "OffloadToolset"):
    from pydantic_ai import BinaryContent, RunContext, ToolDefinition, ToolReturn
    from pydantic_ai.exceptions import ModelRetry, ToolFailed
    from pydantic_ai.messages import CachePoint, TextContent, is_multi_modal_content, tool_return_ta
    from pydantic_ai.tools import AgentDepsT
    from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
    from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

__all__ = ["OffloadToolset"]

# casstore's tools check their own arguments, so that a bad one uses up none of the run's retries.
_UNCHECKED = SchemaValidator(core_schema.any_schema())


def _conversation_id(context: RunContext[Any]) -> str:
    return context.conversation_id or ""


@dataclass
class OffloadToolset(WrapperToolset[AgentDepsT]):
    """Redacts and offloads another toolset's results, and adds the tools that read them.

    `session`, `workspace` and `subject` are each a name, or a function of the run's context.
    """

    store: casstore.Store | aio.Store
    _: KW_ONLY
    session: Name[RunContext[AgentDepsT]] = _conversation_id
    workspace: Name[RunContext[AgentDepsT]] = "default"
    subject: Name[RunContext[AgentDepsT]] = "default"
    max_bytes: int = MAX_BYTES

    def __post_init__(self) -> None:
        check_max_bytes(self.max_bytes)
        self._sessions = Sessions(aio.blocking(self.store), self.workspace, self.subject)

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = dict(await super().get_tools(ctx))
        for name, description, schema in TOOLS.values():
            definition = ToolDefinition(
                name=name, description=description, parameters_json_schema=schema, strict=False
            )
            tools[name] = ToolsetTool(
                toolset=self, tool_def=definition, max_retries=1, args_validator=_UNCHECKED
            )
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        sessions = self._sessions
        offloader = Offloader.at(
            sessions.store, lambda: sessions.open(ctx, self.session, shared=True), self.max_bytes
        )
        if name in TOOLS:
            answer = await offloader.aanswer(name, tool_args)
            if answer.is_error:
                raise ToolFailed(answer.text)
            return answer.text
        # By now the arguments may be models, which the guard does not look into.
        if refusal := await offloader.arefusal(
            to_jsonable_python(tool_args, bytes_mode="base64", fallback=str)
        ):
            raise ToolFailed(refusal)
        try:
            result = await super().call_tool(name, tool_args, ctx, tool)
        except (ModelRetry, ToolFailed) as error:  # The model reads these as it does a result.
            error.message = await _shown(offloader, error.message, name)
            error.args = (error.message,)
            raise
        if not isinstance(result, ToolReturn):
            return await _shown(offloader, result, name)
        value, content = [
            await _shown(offloader, each, name) for each in (result.return_value, result.content)
        ]
        return replace(result, return_value=value, content=content)


async def _shown(offloader: Offloader, value: Any, name: str) -> Any:
    """A list of data is one value. One with media in it is a list of parts."""
    has_parts = isinstance(value, list | tuple) and any(map(_is_part, value))
    parts: Sequence[Any] = value if has_parts else [value]
    shown = await offloader.ashow(parts, _SHAPE, name)
    if shown.is_error:
        raise ToolFailed(next(text for text in map(_read, shown.parts) if text is not None))
    return shown.parts if has_parts else shown.parts[0]


def _is_part(value: Any) -> bool:
    return is_multi_modal_content(value) or isinstance(value, CachePoint | TextContent)


def _read(part: Any) -> Any:
    if isinstance(part, str):
        return part
    if isinstance(part, TextContent):
        return part.content
    if isinstance(part, BinaryContent):
        return text_in(part.data, part.media_type)
    return None if _is_part(part) else tool_return_ta.dump_python(part, mode="json", by_alias=True)


def _write(part: Any, content: Any) -> Any:
    return replace(part, content=content) if isinstance(part, TextContent) else content


_SHAPE = Shape(_read, _write)
