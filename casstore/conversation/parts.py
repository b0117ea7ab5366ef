"""Taking the words out of a message, in the shapes that providers and hosts give one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from casstore_index.types import Record

from ..core.values import parse_json

ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "system": "system",
    "developer": "system",
}
SUBAGENT = "subagent_"
"""Starts the kind of each message of a subagent."""

_MAX_DEPTH = 12
_MAX_SEARCH_DEPTH = 3
_MAX_INDENT = 20

_WRAPPERS = ("message", "payload", "data")
_WORDS = ("content", "text", "refusal", "parts")
_SAID = (*_WORDS, "tool_calls", "function_call")
_IMAGES = ("image", "image_url", "input_image", "output_image", "computer_screenshot")
_FILES = ("document", "file", "input_file", "audio", "input_audio", "video")
_ENVELOPE = ("type", "id", "call_id", "status")
_BLOCKS = ("text", "input_text", "output_text", *_IMAGES)
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id")

# How Claude Code and Codex begin what they say in the user's name.
_INJECTED = re.compile(
    r"\s*(<(system-reminder|local-command-\w+|command-(name|message)|bash-std(out|err)|ide_\w+"
    r"|task-notification|environment_context|user_instructions|turn_aborted|subagent_notification"
    r"|skill|recommended_plugins)>|# AGENTS\.md instructions|\[Request interrupted by user)"
)


class Part(Record, frozen=True):
    """One thing in a message. A tool call's text is its arguments, and its result has the same id."""

    _content = ("text",)

    kind: str
    """`message`, `context`, `reasoning`, `tool_call`, `tool_result`, `image`, `file`, or else `data`."""
    text: str
    tool: str = ""
    tool_call_id: str = ""


class Said(NamedTuple):
    role: str
    kind: str
    parts: tuple[Part, ...]


def interpret(content: Any, role: str = "", kind: str = "message", tool_call_id: str = "") -> Said:
    """What a message says. The other arguments are what its host stated, which its shape only refines."""
    role = role or role_of(content) or "unknown"
    role = ROLES.get(role.lower(), role)
    stated = kind.removeprefix(SUBAGENT)
    if stated == "message" and role == "tool":
        stated = "tool_result"
    elif stated == "message" and role == "user" and _is_flagged(content):
        stated = "context"
    found: Iterable[Part] = [Part("data", "null")] if content is None else _walk(content, 0)
    if stated == "tool_result" and not _is_wrapped_result(content):
        found = _result(content, 0)
    parts = tuple(_refined(part, role, stated, tool_call_id) for part in _each_call_once(found))
    if stated == "message" and parts:
        stated = min((part.kind for part in parts), key=_PRECEDENCE.index)
        stated = "message" if stated == "data" else stated
        # Some APIs send results back in the user's name.
        role = "tool" if (role, stated) == ("user", "tool_result") else role
    is_subagents = kind.startswith(SUBAGENT) or (
        isinstance(content, dict) and content.get("isSidechain") is True
    )
    return Said(role, SUBAGENT * is_subagents + stated, parts)


_PRECEDENCE = ("message", "tool_call", "tool_result", "context", "data", "image", "file", "reasoning")
"""A message of several parts takes the first of these kinds that it has."""


def messages_in(document: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The messages at or near the top of a JSON value."""
    if role_of(document):
        yield document
    elif depth < _MAX_SEARCH_DEPTH and isinstance(document, dict | list):
        for member in document.values() if isinstance(document, dict) else document:
            yield from messages_in(member, depth + 1)


def role_of(value: Any) -> str:
    """Empty for anything that is not a message."""
    if not isinstance(value, dict):
        return ""
    role, type_ = _string(value, "role"), _string(value, "type")
    if not value.keys().isdisjoint(_SAID) and (role or type_.lower() in ROLES):
        return role or type_
    if type_.endswith("_output"):
        return "tool"
    return "assistant" if type_.endswith("_call") or type_ == "reasoning" else ""


def _is_flagged(message: Any) -> bool:
    """LangChain marks the summary that it puts in the user's name, and Claude Code its own lines."""
    return isinstance(message, dict) and bool(
        message.get("isMeta")
        or message.get("isCompactSummary")
        or _string(message.get("additional_kwargs"), "lc_source")
    )


def _refined(part: Part, role: str, stated: str, call: str) -> Part:
    if part.kind in ("message", "data") and stated in ("context", "reasoning", "tool_call", "tool_result"):
        part = replace(part, kind=stated)
    elif part.kind == "message" and role == "user" and _INJECTED.match(part.text):
        part = replace(part, kind="context")
    if call and not part.tool_call_id and part.kind in ("tool_call", "tool_result"):
        part = replace(part, tool_call_id=call)
    return part


def _each_call_once(parts: Iterable[Part]) -> Iterator[Part]:
    """LangChain keeps a call both as its provider sent it and in its own form, which comes last."""
    once: dict[object, Part] = {}
    for at, part in enumerate(parts):
        once[part.tool_call_id if part.kind == "tool_call" and part.tool_call_id else at] = part
    return iter(once.values())


def _walk(value: Any, depth: int) -> Iterator[Part]:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            yield Part("data", f"[{len(value):,} byte{'s' * (len(value) > 1)} of binary data]")
            return
    if isinstance(value, str):
        yield from [Part("message", value)] if value else ()
    elif depth < _MAX_DEPTH and isinstance(value, dict):
        yield from _walk_object(value, depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list) and all(map(_is_part, value)):
        for part in value:
            yield from _walk(part, depth + 1)
    elif value is not None:
        yield Part("data", outline(value))


def _walk_object(value: dict[str, Any], depth: int) -> Iterator[Part]:
    type_, id = _string(value, "type"), _string(value, *_CALL_IDS)
    call = value["function"] if isinstance(value.get("function"), dict) else value
    arguments = [call[key] for key in ("arguments", "input", "args") if key in call]
    if (arguments and _string(call, "name")) or type_.endswith("_call"):
        # A provider's own tool, such as its web search, is named by its type.
        rest = {key: each for key, each in value.items() if key not in _ENVELOPE}
        if type_ == "image_generation_call":
            rest.pop("result", None)
        name = _string(call, "name") or type_.removesuffix("_call")
        text = outline(parsed(arguments[0]) if arguments else rest)
        yield Part("tool_call", text, name, id or _string(value, "id"))
    elif _is_result(value):
        yield from _result(value.get("content", value.get("output")), depth, _string(value, "name"), id)
    elif type_ in ("thinking", "redacted_thinking", "reasoning"):
        thoughts = (_walk(value.get(key), depth) for key in ("thinking", "reasoning", "summary", "content"))
        yield Part("reasoning", "\n".join(part.text for parts in thoughts for part in parts))
    elif type_ in _IMAGES:
        yield Part("image", "")
    elif type_ in _FILES and _string(value.get("source"), "type") != "text" and "text" not in value:
        yield Part("file", _string(value, "filename", "title") or _string(value.get("file"), "filename"))
    elif _is_part(value) and not value.keys().isdisjoint(_SAID):
        if thought := _string(value, "reasoning_content", "reasoning"):
            yield Part("reasoning", thought)
        for key in _SAID:
            yield from _walk(value.get(key), depth)
    elif type_ and (wrapped := [value[key] for key in _WRAPPERS if value.get(key)]):
        yield from _walk(wrapped[0], depth)
    else:
        yield Part("data", outline(value))


def _result(output: Any, depth: int, tool: str = "", id: str = "") -> Iterator[Part]:
    """A tool may give any data, so only a provider's blocks of text and images are looked into."""
    blocks = output if isinstance(output, list) else [output]
    is_blocks = isinstance(output, str | bytes | None) or any(
        _string(each, "type") in _BLOCKS for each in blocks
    )
    parts = list(_walk(output, depth)) if is_blocks else [Part("data", outline(output))]
    yield Part("tool_result", "\n".join(part.text for part in parts if part.text), tool, id)
    yield from (part for part in parts if part.kind in ("image", "file"))


def _is_wrapped_result(content: Any) -> bool:
    blocks = content if isinstance(content, list) else [content]
    return any(isinstance(each, dict) and _is_result(each) for each in blocks)


def _is_result(value: dict[str, Any]) -> bool:
    is_named = (
        _string(value, "type").endswith(("tool_result", "_output"))
        or ROLES.get(_string(value, "role", "type")) == "tool"
    )
    return is_named and not value.keys().isdisjoint(("content", "output", *_CALL_IDS))


def _is_part(value: Any) -> bool:
    """Plain data that happens to have a field named `text` must not lose its other fields."""
    if not isinstance(value, dict):
        return isinstance(value, str)
    return bool(value.keys() & {"type", "role", "function", "args"} or (value and value.keys() <= {*_SAID}))


def _string(value: Any, *keys: str) -> str:
    """The first of these fields that is text."""
    fields = map(value.get, keys) if isinstance(value, dict) else ()
    return next((field for field in fields if field and isinstance(field, str)), "")


def parsed(value: Any) -> Any:
    """Tools often take and give JSON inside a string."""
    if isinstance(value, str) and value[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return parse_json(value.encode(errors="replace"))
    return value


def outline(value: Any) -> str:
    """A JSON value as indented text, in which strings have their line breaks and no quotes."""
    lines: list[str] = []
    stack = [("", "", value)]
    while stack:
        indent, label, value = stack.pop()
        # Indenting costs the square of the depth, so it stops.
        inner = " " * min(len(indent) + 2, _MAX_INDENT) if label else indent
        if isinstance(value, dict) and value:
            members = [(inner, f"{key}:", each) for key, each in value.items()]
        elif isinstance(value, list) and any(isinstance(each, str | dict | list) for each in value):
            members = [(inner, "-", each) for each in value]
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            if not label:
                return text
            if "\n" in text:
                lines += [indent + label, *(inner + line for line in text.split("\n"))]
            else:
                lines.append(f"{indent}{label} {text}")
            continue
        if label == "-" and isinstance(value, dict):  # Its first field shares the dash's line.
            members[0] = (f"{indent}- ", *members[0][1:])
        elif label:
            lines.append(indent + label)
        stack += reversed(members)
    return "\n".join(lines)
