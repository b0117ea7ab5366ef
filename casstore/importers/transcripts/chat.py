"""OpenAI chat messages: an array or lines of them, or of records that each hold a whole conversation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from casstore import ImportRecord, Message

from .codex import mark_item
from .parser import Reading
from .transcript import Transcript, call_id, mark_content, name_after, role_of, text_at, time_of

FORMAT = "openai-chat"

_SAID = ("reasoning_content", "reasoning", "content", "refusal", "tool_calls", "function_call")


def recognises(record: Any) -> bool:
    fields = {"content", "tool_calls", "function_call"}
    return bool(text_at(record, "role") and fields & record.keys())


def holds_conversation(record: Any) -> bool:
    """Whether the record is a list of messages, or has a field that is, such as `messages`."""
    return any(map(_is_conversation, record.values() if isinstance(record, dict) else [record]))


def transcript(path: Path) -> Transcript:
    name = name_after(path)

    def records(reading: Reading) -> Iterator[ImportRecord]:
        return (to_record(name, message) for message in reading.values(path, recognises))

    return Transcript(path, FORMAT, name, path.stat().st_size, records)


def collection(path: Path) -> Iterator[Transcript]:
    """One transcript for each record. The file is parsed whole first, to count them."""
    check = Reading()
    count = sum(1 for _ in check.values(path, holds_conversation))
    size, base = path.stat().st_size, name_after(path)

    def records(name: str, record: Any, line: int | None, reading: Reading) -> Iterator[ImportRecord]:
        reading.path, reading.line = path, line
        if name == base:
            reading.warnings += check.warnings
        yield ImportRecord(name, _mark_conversations(record))

    second = Reading()
    for index, record in zip(range(count), second.values(path, holds_conversation), strict=False):
        name = f"{base}-{index + 1}" if index else base
        share = size * (index + 1) // count - size * index // count
        own = partial(records, name, record, second.line)
        yield Transcript(path, FORMAT, name, share, own, part=index, parts=count)


def to_record(source: str, message: Any) -> ImportRecord:
    return ImportRecord(
        source, _mark(message), time_of(message, "created_at") or time_of(message, "timestamp")
    )


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(recognises, value))


def _mark_conversations(record: Any) -> Any:
    def mark(value: Any) -> Any:
        return list(map(_mark, value)) if _is_conversation(value) else value

    return (
        {field: mark(value) for field, value in record.items()} if isinstance(record, dict) else mark(record)
    )


def _mark(original: Any) -> Any:
    if not recognises(original):
        return mark_item(original)  # The Responses API mixes its items in with chat messages.
    message, role = dict(original), role_of(original)
    for field in "reasoning_content", "reasoning":
        if text_at(message, field):
            mark_content(message, field, role, "reasoning")
    calls, call = message.get("tool_calls"), message.get("function_call")
    if role in ("tool", "function"):
        mark_content(message, "content", "tool", "tool_result", call_id(message, "tool_call_id"))
    elif message.get("content") or not (calls or call):
        mark_content(message, "content", role)
    if text_at(message, "refusal"):
        mark_content(message, "refusal", role)
    if isinstance(calls, list):
        message["tool_calls"] = [Message(role, each, "tool_call", call_id(each, "id")) for each in calls]
    if call:
        message["function_call"] = Message(role, call, "tool_call")
    # Messages are stored in the order of their fields, so put those fields in the order of speaking.
    said = iter([field for field in _SAID if field in message])
    fields = [next(said) if field in _SAID else field for field in message]
    return {field: message[field] for field in fields}
