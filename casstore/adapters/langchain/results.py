"""The messages within what a tool returns, and the parts within those."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from ..offloader import Shape, Shown, text_in

_MEDIA = frozenset(
    {"text-plain", "image", "image_url", "audio", "input_audio", "video", "file", "media", "document"}
)
# A tool's own rows may have such a type too, as a folder's listing has. Media hold data, or only point to it.
_DATA = frozenset({"base64", "data", "source", "image_url", "input_audio", "file", "file_id", "file_uri"})
_LINK = frozenset(
    {"type", "url", "id", "index", "source_type", "mime_type", "filename", "title", "context"}
    | {"detail", "extras", "metadata", "cache_control"}
)


def answers_in(result: Any, call_id: str | None) -> list[Any]:
    """The messages that answer a call. A handoff's command may also carry the whole history."""
    if isinstance(result, ToolMessage):
        return [result]
    if isinstance(result, Command):
        return [each for each in _messages_in(result) if _call_id(each) == call_id]
    results = result if isinstance(result, list) else []
    return [message for each in results for message in answers_in(each, call_id)]


def _messages_in(command: Command[Any]) -> Sequence[Any]:
    messages = command.update.get("messages") if isinstance(command.update, dict) else command.update
    return messages if isinstance(messages, list | tuple) else ()


def _call_id(message: Any) -> object:
    return (
        message.get("tool_call_id") if isinstance(message, dict) else getattr(message, "tool_call_id", None)
    )


def parts_of(message: Any) -> Sequence[Any]:
    content = message.get("content") if isinstance(message, dict) else message.content
    return content if isinstance(content, list) else [content]


def showing(result: Any, message: Any, shown: Shown[Any], metadata: dict[str, str]) -> Any:
    """The result, with other parts in one of its messages. An artifact is the host's, and stays."""
    (old,) = convert_to_messages([message])
    changes = {
        "content": shown.parts if isinstance(old.content, list) else shown.parts[0],
        "response_metadata": old.response_metadata | metadata,
    }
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
    if _is_text(part):
        return part["text"]
    if part.get("type") not in _MEDIA or not (part.keys() & _DATA or part.keys() <= _LINK):
        return part
    match part:
        case {"source": {"type": "text" | "content"}} | {"source_type": "text"}:
            return part
        case {"source": {"data": data, "media_type": kind}}:
            return text_in(data, kind)
        case {"file": {"file_data": url}}:
            return text_in(url)
    return text_in(part.get("base64") or part.get("data") or part.get("url"), part.get("mime_type"))


def _write(part: Any, content: Any) -> Any:
    if not (isinstance(part, dict) and isinstance(content, str)):
        return content
    return (part if _is_text(part) else {"type": "text"}) | {"text": content}


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") in ("text", "text-plain") and isinstance(part.get("text"), str)


SHAPE = Shape(_read, _write)
