"""Claude Code's hooks: an event in JSON, and the answer to it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .offloader import Offloader, reason, size_of
from .tools import TOOLS

Json = dict[str, Any]

EVENTS = ("PreToolUse", "PostToolUse")

# These give the whole file for the user's view of the change. The model is told only that it was made.
_EDITORS = frozenset({"Edit", "MultiEdit", "NotebookEdit", "Write"})
# Where the built-in tools and MCP keep what the model reads. In any other field, only a long text counts.
_TEXTS = frozenset({"", "stdout", "stderr", "content", "text", "result", "results", "output", "filenames"})
_LONG = 1024
_MEDIA_TYPES = ("image", "audio", "base64")
_MEDIA_FIELDS = frozenset({"base64", "blob", "image_data"})
_SPILL = ("persistedOutputPath", "persistedOutputSize")
_GONE = object()


class _Slot(NamedTuple):
    """A string in a result, and the dict or list that holds it."""

    place: Any
    key: str | int
    field: str
    text: str

    @property
    def is_passage(self) -> bool:
        return self.field in _TEXTS or len(self.text) > _LONG


def respond(event: Json, offloader: Offloader) -> Json | None:
    """None leaves the call, or its result, as it is. The event is changed in place."""
    kind, tool = event.get("hook_event_name"), str(event.get("tool_name"))
    if tool.rpartition("__")[2] in TOOLS:
        return None
    if kind == "PreToolUse" and (refusal := offloader.refusal(event.get("tool_input"))):
        return _answer(kind, permissionDecision="deny", permissionDecisionReason=refusal)
    if kind == "PostToolUse" and tool not in _EDITORS:
        return _after(event, tool, offloader)
    return None


def _after(event: Json, tool: str, offloader: Offloader) -> Json | None:
    """Claude Code ignores a result that has not the tool's own shape, so only the strings in it change."""
    holder = {"": event.get("tool_response")}
    slots, answer = list(_slots(holder, "")), {}
    if not slots:
        return None
    try:
        passages = [slot for slot in slots if slot.is_passage]
        preview = _preview(event, [slot.text for slot in passages], tool, offloader) if passages else None
        is_changed = _redact([slot for slot in slots if not (preview and slot.is_passage)], offloader.redact)
    except Exception as error:  # The model then gets the whole result, without its secrets.
        answer["systemMessage"] = f"casstore could not keep a result: {reason(error)}"
        preview, is_changed = None, _redact(slots, offloader.last_policy.redact_value)
    if preview:
        for slot in passages:
            slot.place[slot.key] = preview if slot is passages[0] else _GONE
        holder = _pruned(holder)
    if preview or is_changed:
        return answer | _answer("PostToolUse", updatedToolOutput=holder[""])
    return answer or None


def _redact(slots: list[_Slot], redact: Callable[[list[Json]], list[Json]]) -> bool:
    """Whether anything changed. Each text goes with its field's name, which can show that it is a secret."""
    named = [{slot.field: slot.text} for slot in slots]
    redacted = redact(named)
    for slot, each in zip(slots, redacted, strict=True):
        (slot.place[slot.key],) = each.values()
    return redacted is not named


def _slots(place: Any, field: str) -> Iterator[_Slot]:
    """Every string but media, with the name of the field that it lies in."""
    for key, value in place.items() if isinstance(place, dict) else enumerate(place):
        name = key if isinstance(key, str) else field
        if isinstance(value, dict | list):
            yield from _slots(value, name)
        elif value and isinstance(value, str) and not _is_media(place, key):
            yield _Slot(place, key, name, value)


def _is_media(place: Any, key: str | int) -> bool:
    if key == "stdout":
        return bool(place.get("isImage"))
    return place.get("type") in _MEDIA_TYPES if key == "data" else key in _MEDIA_FIELDS


def _preview(event: Json, texts: list[str], tool: str, offloader: Offloader) -> str | None:
    """Store the texts, if together they are too large even without their secrets."""
    if spilled := _spilled(event):
        stderr = str(event["tool_response"].get("stderr") or "")
        return offloader.offload(spilled.read_bytes() + stderr.encode(errors="replace"), tool).text
    if sum(map(size_of, texts)) <= offloader.max_bytes:
        return None
    offloaded = offloader.offload("\n".join(texts), tool)
    return offloaded.text if offloaded.ref else None


def _spilled(event: Json) -> Path | None:
    """The file with all of a long output, of which the event has only the start.

    Another tool's result could name any file, so it must be Bash's, and in the session's own folder.
    """
    match event:
        case {
            "tool_name": "Bash",
            "tool_response": {"persistedOutputPath": str(name)},
            "transcript_path": str(log),
        }:
            file = Path(name).resolve()
            if file.is_relative_to(Path(log).resolve().with_suffix("")) and file.is_file():
                return file
    return None


def _pruned(value: Any) -> Any:
    """Without the texts that a preview stands for.

    Such a block is dropped, since a provider refuses an empty one. Such a field stays, but empty.
    """
    if isinstance(value, list):
        texts = (each.get("text") if isinstance(each, dict) else each for each in value)
        return [_pruned(each) for each, text in zip(value, texts, strict=True) if text is not _GONE]
    if isinstance(value, dict):  # With `_SPILL`, Claude Code would send the model to the unredacted file.
        return {key: _pruned(each) for key, each in value.items() if key not in _SPILL}
    return "" if value is _GONE else value


def _answer(kind: str, **fields: Any) -> Json:
    return {"hookSpecificOutput": {"hookEventName": kind, **fields}}
