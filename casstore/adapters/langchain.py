"""Offloading for LangChain's `create_agent`, and so for deepagents."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import casstore
from casstore import aio

from .offloader import MAX_BYTES, Offloader, Shape, Shown
from .tools import TOOLS, Answer, Tool, check_max_bytes

with casstore.needs_extra("langchain", "OffloadMiddleware"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import StructuredTool, ToolException
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

    from .langgraph.owners import Owner, Threads

__all__ = ["OffloadMiddleware"]

_Result = ToolMessage | Command[Any]

_MEDIA = frozenset({"image", "image_url", "audio", "input_audio", "video", "file", "media", "document"})


class OffloadMiddleware(AgentMiddleware[Any, Any, Any]):
    """Redacts and offloads tools' results in the thread's session, and adds the tools that read them.

    `workspace` and `subject` are as the saver's. The results of the tools in `exclude` pass as they are.
    """

    def __init__(
        self,
        store: casstore.Store | aio.Store,
        *,
        workspace: Owner = "default",
        subject: Owner = "default",
        max_bytes: int = MAX_BYTES,
        exclude: Iterable[str] = (),
    ) -> None:
        if isinstance(exclude, str):
            raise casstore.ValidationError("exclude", "must be a list of tools' names")
        store = aio.blocking(store)
        self._policy = store.policy
        self._threads = Threads(store, workspace, subject, restores=False)
        self._max_bytes = check_max_bytes(max_bytes)
        self._excluded = frozenset(exclude)
        self.tools = [self._bound(tool) for tool in TOOLS.values()]

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        call, offloader = request.tool_call, self._offloader(request.runtime.config)
        if call["name"] in TOOLS:
            return handler(request)
        if refusal := offloader.refusal(call["args"]):
            return _refused(call, refusal)
        result = handler(request)
        for message in self._answers(call, result):
            parts = _parts(message)
            result = _showing(result, message, parts, offloader.show(parts, _SHAPE, call["name"]))
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        call, offloader = request.tool_call, self._offloader(request.runtime.config)
        if call["name"] in TOOLS:
            return await handler(request)
        if refusal := await offloader.arefusal(call["args"]):
            return _refused(call, refusal)
        result = await handler(request)
        for message in self._answers(call, result):
            parts = _parts(message)
            result = _showing(result, message, parts, await offloader.ashow(parts, _SHAPE, call["name"]))
        return result

    def _offloader(self, config: RunnableConfig) -> Offloader:
        # Said before any tool runs, and to the host: the model could do nothing about it.
        if config.get("configurable", {}).get("thread_id") is None:
            raise casstore.ValidationError("config", "must have a thread_id in its configurable")
        return Offloader(lambda: self._threads.require(config).session, self._policy, self._max_bytes)

    def _answers(self, call: ToolCall, result: Any) -> list[Any]:
        """The messages that answer this call. A handoff's command may also carry the whole history."""
        if call["name"] in self._excluded:
            return []
        if isinstance(result, ToolMessage):
            return [result]
        if isinstance(result, Command):
            return [each for each in _messages_in(result) if _call_id(each) == call["id"]]
        results = result if isinstance(result, list) else []
        return [message for each in results for message in self._answers(call, each)]

    def _bound(self, tool: Tool) -> StructuredTool:
        """It finds its own thread, so it also works in a subagent that has no middleware."""

        def run(**arguments: Any) -> str:
            return _text(self._offloader(ensure_config()).answer(tool.name, arguments))

        async def arun(**arguments: Any) -> str:
            return _text(await self._offloader(ensure_config()).aanswer(tool.name, arguments))

        return StructuredTool(
            name=tool.name,
            description=tool.description,
            args_schema=tool.schema,
            func=run,
            coroutine=arun,
            handle_tool_error=True,
        )


def _text(answer: Answer) -> str:
    if answer.is_error:
        raise ToolException(answer.text)
    return answer.text


def _refused(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def _messages_in(command: Command[Any]) -> Sequence[Any]:
    messages = command.update.get("messages") if isinstance(command.update, dict) else command.update
    return messages if isinstance(messages, list | tuple) else ()


def _call_id(message: Any) -> object:
    return (
        message.get("tool_call_id") if isinstance(message, dict) else getattr(message, "tool_call_id", None)
    )


def _parts(message: Any) -> Sequence[Any]:
    content = message.get("content") if isinstance(message, dict) else message.content
    return content if isinstance(content, list) else [content]


def _showing(result: Any, message: Any, parts: Sequence[Any], shown: Shown[Any]) -> Any:
    """The result, with other parts in one of its messages. An artifact is the host's, and stays."""
    if shown.parts is parts:
        return result
    (old,) = convert_to_messages([message])
    changes = {"content": shown.parts if isinstance(old.content, list) else shown.parts[0]}
    new = old.model_copy(update=changes | ({"status": "error"} if shown.is_error else {}))

    def swapped(value: Any) -> Any:
        if value is message:
            return new
        if isinstance(value, Command) and (messages := _messages_in(value)):
            update = swapped(list(messages))
            return replace(
                value,
                update=value.update | {"messages": update} if isinstance(value.update, dict) else update,
            )
        return list(map(swapped, value)) if isinstance(value, list) else value

    return swapped(result)


def _read(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if isinstance(part.get("text"), str):
        return part["text"]
    source = part.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return None if (part.get("type") in _MEDIA or "base64" in part) and not is_text else part


def _write(part: Any, content: Any) -> Any:
    if not (isinstance(part, dict) and isinstance(content, str)):
        return content
    return (
        part | {"text": content} if isinstance(part.get("text"), str) else {"type": "text", "text": content}
    )


_SHAPE = Shape(_read, _write)
