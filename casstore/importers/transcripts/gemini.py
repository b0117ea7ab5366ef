"""Gemini CLI: `session-*.json`, one object that is rewritten whole, or `session-*.jsonl`, which only grows.

In lines, a message is written again whenever it changes, `$set` may repeat it, and `$patch` amends it.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from casstore import ImportRecord, Message

from .parser import Reading
from .transcript import Transcript, call_id, mark_part, text_at, time_of, to_name, type_of

FORMAT = "gemini-cli"

_ROLES = {"user": "user", "gemini": "assistant", "info": "system", "warning": "system", "error": "system"}
_SAID = ("thoughts", "content", "toolCalls")
_ASKED = ("id", "name", "args")
_INJECTED = ("<session_context>", "This is the Gemini CLI. We are setting up the context")


def recognises(record: Any) -> bool:
    """Whether it is a session's description, which comes first."""
    if not text_at(record, "sessionId") or "type" in record:
        return False
    messages = record.get("messages")
    return "projectHash" in record or (isinstance(messages, list) and any(map(is_message, messages)))


def is_message(record: Any) -> bool:
    """One of a type that is not known must have an id, as all of Gemini CLI's do."""
    if not (kind := type_of(record)) or "role" in record or not {"content", "toolCalls"} & record.keys():
        return False
    return kind in _ROLES or "id" in record


def is_line(record: Any) -> bool:
    is_change = isinstance(record, dict) and any(key.startswith("$") for key in record)
    return is_change or recognises(record) or (is_message(record) and "id" in record)


def transcript(path: Path, first: dict[str, Any]) -> Transcript:
    name = to_name(first["sessionId"])

    def records(reading: Reading) -> Iterator[ImportRecord]:
        marker = _Marker()
        for record in reading.values(path, is_line):
            if recognises(record) and isinstance(messages := record.get("messages"), list):
                yield ImportRecord(name, record | {"messages": []}, title=text_at(record, "summary"))
                for message in messages:
                    yield ImportRecord(name, marker.message(message), time_of(message, "timestamp"))
            else:
                yield marker.line(name, record)

    return Transcript(path, FORMAT, name, path.stat().st_size, records, True, lambda: name)


class _Marker:
    """Marks each part of a message the first time that it is seen."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._speakers: dict[str, tuple[str, datetime | None]] = {}
        """By a message's id, its role and time, which a patch does not repeat."""

    def line(self, source: str, record: Any) -> ImportRecord:
        if isinstance(record, dict) and isinstance(patch := record.get("$patch"), dict):
            return self._patch(source, record, patch)
        changes = record.get("$set") if isinstance(record, dict) else None
        if isinstance(changes, dict) and isinstance(changes.get("messages"), list):
            changes["messages"] = list(map(self.message, changes["messages"]))
        title = text_at(changes or record, "summary")
        return ImportRecord(source, self.message(record), time_of(record, "timestamp"), title)

    def message(self, message: Any) -> Any:
        if not is_message(message):
            return message
        id, role = text_at(message, "id") or len(self._seen), _ROLES.get(type_of(message), "unknown")
        self._speakers[text_at(message, "id")] = role, time_of(message, "timestamp")
        return self._mark(id, role, message)

    def _patch(self, source: str, record: dict[str, Any], patch: dict[str, Any]) -> ImportRecord:
        """It amends one message, or each of its `updates`. What it removes or reorders stays as it was."""
        times: list[datetime | None] = []

        def amend(update: Any) -> Any:
            if not (id := text_at(update, "id")):
                return update
            role, time = self._speakers.get(id, ("unknown", None))
            times.append(time)
            return self._mark(id, role, update)

        if isinstance(updates := (patch := amend(patch)).get("updates"), list):
            patch["updates"] = list(map(amend, updates))
        return ImportRecord(source, record | {"$patch": patch}, max(filter(None, times), default=None))

    def _mark(self, id: object, role: str, message: dict[str, Any]) -> dict[str, Any]:
        if isinstance(thoughts := message.get("thoughts"), list):
            for thought in thoughts:
                if (text := text_at(thought, "description")) and self._is_new(id, thought):
                    self._is_new(id, f"**{text_at(thought, 'subject')}** {text}")  # As a patch spells it.
                    thought["description"] = Message(role, thought["description"], "reasoning")
        if isinstance(content := message.get("content"), list):
            message["content"] = [self._part(id, role, part) for part in content]
        elif content:
            message["content"] = self._part(id, role, content)
        if isinstance(calls := message.get("toolCalls"), list):
            message["toolCalls"] = [self._call(id, role, call) for call in calls]
        # Messages are stored in the order of their fields, so put those fields in the order of speaking.
        said = iter([field for field in _SAID if field in message])
        return {
            field: message[field] for field in [next(said) if each in _SAID else each for each in message]
        }

    def _part(self, id: object, role: str, part: Any) -> Any:
        if isinstance(part, dict) and isinstance(part.get("functionResponse"), dict):
            return self._result(id, part, call_id(part["functionResponse"], "id"))
        if isinstance(part, dict) and isinstance(asked := part.get("functionCall"), dict):
            return part | {"functionCall": self._call(id, role, asked)}
        text = part if isinstance(part, str) else text_at(part, "text")
        if not self._is_new(id, text or part):
            return part
        if isinstance(part, dict) and text_at(part.get("inlineData"), "mimeType").startswith("image/"):
            return Message(role, part, "image")
        if role == "system" or text.lstrip().startswith(_INJECTED):
            return mark_part(part, role, "context")
        return mark_part(
            part, role, "reasoning" if isinstance(part, dict) and part.get("thought") else "message"
        )

    def _call(self, id: object, role: str, call: Any) -> Any:
        """A call also holds its result and its status, so its message is only some of its fields."""
        if not isinstance(call, dict):
            return call
        asked, marked = {field: call[field] for field in _ASKED if field in call}, call
        is_only_result = asked.keys() == {"id"} and "result" in call
        if not is_only_result and self._is_new(text_at(call, "id") or id, asked):
            rest = {field: value for field, value in call.items() if field not in asked}
            marked = {...: Message(role, asked, "tool_call", call_id(call, "id"))} | rest
        if isinstance(result := call.get("result"), list):
            marked["result"] = [self._result(id, part, call_id(call, "id")) for part in result]
        elif result:
            marked["result"] = self._result(id, result, call_id(call, "id"))
        return marked

    def _result(self, id: object, part: Any, call: str) -> Any:
        if not self._is_new(call or id, part):
            return part
        answer = part.get("functionResponse") if isinstance(part, dict) else None
        for field in "output", "error":
            if isinstance(answer, dict) and (text := text_at(answer.get("response"), field)):
                answer["response"][field] = Message("tool", text, "tool_result", call)
                return part
        return mark_part(part, "tool", "tool_result", call)

    def _is_new(self, id: object, part: Any) -> bool:
        count = len(self._seen)
        self._seen.add(hash((id, repr(part))))
        return len(self._seen) > count
