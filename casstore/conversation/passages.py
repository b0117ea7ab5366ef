"""Finding the words in a message that was stored as JSON, in the shapes that providers and hosts use."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.values import parse_json

SPEAKERS = {
    "user": "User",
    "human": "User",
    "assistant": "Assistant",
    "ai": "Assistant",
    "model": "Assistant",
    "tool": "Tool",
    "system": "System",
    "developer": "System",
}

_MAX_DEPTH = 12
_MAX_SEARCH_DEPTH = 3

_WRAPPERS = ("message", "payload", "data")
_WORDS = ("content", "text", "refusal", "parts")


class Passage(NamedTuple):
    text: str
    label: str = ""
    """Set for anything but speech."""


class Said(NamedTuple):
    role: str
    passages: list[Passage]


def passages_of(data: bytes) -> list[Passage]:
    """Whatever has no known shape is shown as data."""
    try:
        return _passages(parse_json(data))
    except (ValueError, RecursionError):
        return [Passage(data.decode(errors="replace"), "Data")]


def messages_in(data: bytes) -> list[Said]:
    """The messages at or near the top of a document, if it is JSON."""
    try:
        return list(_find(parse_json(data), 0))
    except (ValueError, RecursionError):
        return []


def _find(value: Any, depth: int) -> Iterator[Said]:
    if isinstance(value, dict) and (role := _role_of(value)):
        yield Said(role, _passages(value))
    elif depth < _MAX_SEARCH_DEPTH and isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _find(member, depth + 1)


def _role_of(value: dict[str, Any]) -> str:
    role = value.get("role", value.get("type"))
    if not isinstance(role, str):
        return ""
    if role.lower() in SPEAKERS and value.keys() & {*_WORDS, "tool_calls"}:
        return role
    return "tool" if role.endswith("_call_output") else "assistant" if role.endswith("_call") else ""


def _passages(value: Any) -> list[Passage]:
    return [each for each in _walk(value, 0) if each.text or each.label] or [Passage(_show(value), "Data")]


def _walk(value: Any, depth: int) -> Iterator[Passage]:
    if isinstance(value, str):
        yield Passage(value)
    elif value is None:
        return
    elif depth < _MAX_DEPTH and isinstance(value, dict):
        yield from _walk_object(value, depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list) and all(map(_is_part, value)):
        for part in value:
            yield from _walk(part, depth + 1)
    else:
        yield Passage(_show(value), "Data")


def _walk_object(value: dict[str, Any], depth: int) -> Iterator[Passage]:
    kind = str(value.get("type", ""))
    call = value["function"] if isinstance(value.get("function"), dict) else value
    arguments = [call[key] for key in ("arguments", "input", "args") if key in call]
    if arguments and isinstance(call.get("name"), str):
        yield Passage(_show(arguments[0]), f"Used the tool {call['name'][:128]}")
    elif kind.endswith(("tool_result", "call_output")) or "tool" in (kind, value.get("role")):
        yield Passage(_flatten(value.get("content", value.get("output")), depth), "Result")
    elif kind in ("thinking", "reasoning"):
        yield Passage(_flatten(value.get("thinking") or value.get("summary"), depth), "Reasoning")
    elif kind in ("image", "image_url", "input_image"):
        yield Passage("", "An image, which is in the stored file")
    elif any(value.get(key) for key in (*_WORDS, "tool_calls")) and _is_part(value):
        for key in (*_WORDS, "tool_calls"):
            yield from _walk(value.get(key), depth)
    elif kind and (inner := next(filter(None, map(value.get, _WRAPPERS)), None)):
        yield from _walk(inner, depth)
    else:
        yield Passage(_show(value), "Data")


def _is_part(value: Any) -> bool:
    """Plain data that happens to have a field named `text` must not lose its other fields."""
    return isinstance(value, dict) and bool(
        value.keys() & {"type", "role", "function", "args"} or value.keys() <= {*_WORDS, "tool_calls"}
    )


def _flatten(value: Any, depth: int) -> str:
    return "\n".join(_show(passage.text) or passage.label for passage in _walk(value, depth))


def _show(value: Any) -> str:
    """Tools often give JSON inside a string. An object's fields go one to a line, as a form's would."""
    if isinstance(value, str) and value[:1] in ("{", "["):
        with suppress(ValueError):
            value = parse_json(value.encode(errors="replace"))
    if isinstance(value, dict):
        return "\n".join(
            f"{key}: {each if isinstance(each, str) else _dump(each)}" for key, each in value.items()
        )
    return value if isinstance(value, str) else _dump(value)


def _dump(value: Any) -> str:
    """Indenting costs the square of the depth, so only small values get it."""
    compact = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if 80 < len(compact) < 2000 else compact
