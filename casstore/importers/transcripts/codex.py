"""Codex: `rollout-*.jsonl`. The conversation is in the `response_item` records, which others only repeat."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from casstore import ImportRecord, Message

from .parser import Reading, TranscriptError
from .transcript import (
    UUID,
    Transcript,
    call_id,
    mark_content,
    mark_part,
    name_after,
    role_of,
    stem,
    text_at,
    time_of,
    to_name,
    type_of,
)

FORMAT = "codex"

_TITLES = "session_index.jsonl"
# A child's own description may follow those of its ancestors.
_HEAD_RECORDS = 100
_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# What Codex itself says in the user's name.
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|skill|recommended_plugins"
    r"|subagent_notification)>|# AGENTS\.md instructions)"
)


def recognises(record: Any) -> bool:
    return type_of(record) in _TYPES and isinstance(record.get("payload"), dict)


def transcript(path: Path) -> Transcript:
    """A file's name ends with its own thread's id, even where its records have only its parent's."""
    head = islice(Reading().values(path, recognises), _HEAD_RECORDS)
    described = [each["payload"] for each in head if recognises(each) and type_of(each) == "session_meta"]
    first = id = text_at(described[0], "id") if described else ""
    for each in described:
        if id in _parents(each):
            id = text_at(each, "id") or id
    in_name = UUID.findall(stem(path)) if path.name.startswith("rollout-") else []
    name = in_name[-1] if in_name else to_name(id) if id else name_after(path)

    def records(reading: Reading) -> Iterator[ImportRecord]:
        title = _listed_title(path, name)
        for record in reading.values(path, recognises):
            if (kind := type_of(record)) in _TYPES and isinstance(payload := record.get("payload"), dict):
                if kind == "response_item":
                    record["payload"] = mark_item(payload)
                elif type_of(payload) == "thread_name_updated":
                    title = text_at(payload, "thread_name")
            yield ImportRecord(name, record, time_of(record, "timestamp"), title)

    origin = stem(path).rpartition(name)[0] + name if in_name else ""
    former = (to_name(first),) if first else ()
    size, is_id = path.stat().st_size, bool(in_name or id)
    return Transcript(path, FORMAT, name, size, records, is_id, lambda: origin, former_names=former)


def _parents(description: dict[str, Any]) -> set[str]:
    spawn: Any = description
    for field in "source", "subagent", "thread_spawn":
        spawn = spawn.get(field) if isinstance(spawn, dict) else None
    named = text_at(description, "forked_from_id"), text_at(description, "parent_thread_id")
    return {*named, text_at(spawn, "parent_thread_id")}


def _listed_title(path: Path, id: str) -> str:
    """Codex lists its threads' names beside the folder of their files."""
    for folder in path.absolute().parents:
        if folder.name in ("sessions", "archived_sessions"):
            with suppress(OSError, TranscriptError):
                if (index := folder.parent / _TITLES).is_file():
                    return _titles(index, index.stat().st_mtime_ns).get(id, "")
    return ""


@lru_cache(maxsize=1)
def _titles(index: Path, version: int) -> dict[str, str]:
    return {text_at(entry, "id"): text_at(entry, "thread_name") for entry in Reading().values(index)}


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
