"""Offloading, as a pair of guardrails on each function tool.

A wrapper around the tool's invoker would hide it from the SDK, which then checks less before an approval.
"""

import copy
import json
import mimetypes
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from agents import (
    FunctionTool,
    ItemHelpers,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolOutputText,
)
from agents.tool_context import ToolContext

import casstore
from casstore import aio

from .. import Name, Sessions
from ..offloader import MAX_BYTES, Offloader, Shape, text_in
from ..tools import TOOLS, check_max_bytes

_Context = ToolContext[Any]
_OffloaderOf = Callable[[_Context], Offloader]

# A part is what the tool gave, and the text that the model would see of it.
_SHAPE = Shape[tuple[Any, Any]](lambda part: part[1], lambda _, text: (ToolOutputText(text=text), text))


def offload_tools(
    tools: Iterable[Tool],
    store: casstore.Store | aio.Store,
    *,
    session: Name[_Context],
    workspace: Name[_Context] = "default",
    subject: Name[_Context] = "default",
    max_bytes: int = MAX_BYTES,
) -> list[Tool]:
    """Copies of an agent's tools, whose results are redacted and offloaded, and the tools that read those.

    `session`, `workspace` and `subject` are each a name, or a function of the call's context. Only function
    tools change.
    """
    check_max_bytes(max_bytes)
    sessions = Sessions(aio.blocking(store), workspace, subject)

    def offloader_of(context: _Context) -> Offloader:
        return Offloader.at(sessions.store, lambda: sessions.open(context, session, shared=True), max_bytes)

    given = [tool for tool in tools if getattr(tool, "name", None) not in TOOLS]
    return [
        *(_guarded(tool, offloader_of) if isinstance(tool, FunctionTool) else tool for tool in given),
        *(_bound(*tool, offloader_of) for tool in TOOLS.values()),
    ]


def _bound(name: str, description: str, schema: dict[str, Any], offloader_of: _OffloaderOf) -> FunctionTool:
    async def invoke(context: _Context, arguments: str) -> str:
        return (await offloader_of(context).aanswer(name, _parsed(arguments or "{}"))).text

    # A strict schema would make the model give every argument.
    return FunctionTool(name, description, schema, invoke, strict_json_schema=False)


def _guarded(tool: FunctionTool, offloader_of: _OffloaderOf) -> FunctionTool:
    async def casstore_guard(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        return _instead(await offloader_of(data.context).arefusal(_parsed(data.context.tool_arguments)))

    async def casstore_offload(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        offloader = offloader_of(data.context)
        sent = _as_sent(tool, data, offloader.max_bytes)
        parts: list[tuple[Any, Any]]
        if isinstance(sent, str):
            parts = [(data.output, sent)]
        else:
            given = data.output if isinstance(data.output, list | tuple) else [data.output]
            parts = [(each, _text_of(part)) for each, part in zip(given, sent, strict=True)]
        shown = (await offloader.ashow(parts, _SHAPE, tool.name)).parts
        if shown is parts:
            return _instead(None)
        if not isinstance(sent, str):
            return _instead([each for each, _ in shown])
        # The SDK tells a model's program that a text is an error, where the tool promised an object.
        caller = getattr(data.context.tool_call, "caller", None)
        is_for_a_program = tool.output_json_schema and getattr(caller, "type", None) == "program"
        return _instead(_parsed(shown[0][1]) if is_for_a_program else shown[0][1])

    guarded = copy.copy(tool)
    guarded.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(casstore_guard)]
    guarded.tool_output_guardrails = [
        *(tool.tool_output_guardrails or ()),
        ToolOutputGuardrail(casstore_offload),
    ]
    return guarded


def _as_sent(tool: FunctionTool, data: ToolOutputGuardrailData, max_bytes: int) -> Any:
    """The text, or the list of parts, that the SDK would make of an output."""
    output, call = data.output, data.context.tool_call
    if isinstance(output, str):
        return output
    assert call
    sent = ItemHelpers.tool_call_output_item(call, output, output_json_schema=tool.output_json_schema)[
        "output"
    ]
    if isinstance(sent, str) and len(sent) > max_bytes and isinstance(output, dict | list):
        with suppress(TypeError, ValueError):  # As JSON it has lines, and a better preview.
            return json.dumps(output, ensure_ascii=False, indent=1)
    return sent


def _text_of(part: dict[str, Any]) -> str | None:
    if "text" in part:
        return str(part["text"])
    return text_in(part.get("file_data"), mimetypes.guess_type(part.get("filename") or "")[0])


def _instead(output: Any) -> ToolGuardrailFunctionOutput:
    """The model gets this in place of the tool's own output, unless it is None."""
    if output is None:
        return ToolGuardrailFunctionOutput.allow()
    return ToolGuardrailFunctionOutput.reject_content(output)


def _parsed(text: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
