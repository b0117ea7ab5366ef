"""Codex: `rollout-*.jsonl`. The conversation is in the `response_item` records, which others only repeat."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from casstore import ImportRecord, Message

from .parser import Reading
from .transcript import (
    Transcript,
    call_id,
    mark_content,
    mark_part,
    name_after,
    role_of,
    text_at,
    time_of,
    to_name,
    type_of,
)

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# What Codex itself says in the user's name.
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted)>|# AGENTS\.md instructions)"
)


def recognises(record: Any) -> bool:
    return type_of(record) in _TYPES and isinstance(record.get("payload"), dict)


def transcript(path: Path, first: dict[str, Any]) -> Transcript:
    id = text_at(first["payload"], "id") if type_of(first) == "session_meta" else ""
    name = to_name(id) if id else name_after(path)

    def records(reading: Reading) -> Iterator[ImportRecord]:
        for record in reading.values(path):
            title = ""
            if recognises(record) and type_of(record) == "response_item":
                record["payload"] = mark_item(record["payload"])
            elif recognises(record) and type_of(record["payload"]) == "thread_name_updated":
                title = text_at(record["payload"], "thread_name")
            yield ImportRecord(name, record, time_of(record, "timestamp"), title)

    return Transcript(path, "codex", name, path.stat().st_size, records)


def mark_item(item: Any) -> Any:
    """Mark an item of OpenAI's Responses API."""
    item = dict(item) if isinstance(item, dict) else item
    type_, call = type_of(item), call_id(item, "call_id")
    if type_.endswith("_call"):
        return Message("assistant", item, "tool_call", call or call_id(item, "id"))
    if type_.endswith("_output"):
        if item.get("output") in (None, []):
            return Message("tool", item, "tool_result", call)
        mark_content(item, "output", "tool", "tool_result", call)
    elif type_ == "reasoning":
        for field in "summary", "content":
            mark_content(item, field, "assistant", "reasoning")
    elif type_.endswith("message"):
        role, parts = role_of(item, "assistant"), item.get("content")
        if isinstance(parts, list):
            item["content"] = [mark_part(part, role, _kind(role, part)) for part in parts]
        else:
            mark_content(item, "content", role)
    return item


def _kind(role: str, part: Any) -> str:
    return "context" if role == "user" and _INJECTED.match(text_at(part, "text")) else "message"
