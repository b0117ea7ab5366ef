"""Refusing a load that would hand a run a marker in place of a value that it acts on.

Markers in past messages only change what the model reads, so those load. The guard looks at stored documents,
where an object is its constructor's arguments, and only if one of them came back unrestored.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import casstore

from ..decoders.graph_layout import MESSAGES, Document, Stored, named, numbers_in
from .plain import binaries_in, is_opaque
from .thread import KnownMessages, Stakes, Thread, UnrestoredDocument

# A task that was sent, what a person was asked to approve, and their answer.
_CALL_CHANNELS = frozenset({"__pregel_tasks", "__interrupt__", "__resume__"})
_HISTORY_CHANNELS = frozenset({"messages", "__error__"})
_ROLES = frozenset({"human", "ai", "tool", "system", "chat", "function", "remove", "AIMessageChunk"})
# A pending call is followed only by the results of the calls that were made with it.
_LAST_MESSAGES = 256

_GO_ON = "use a saver with allow_markers=True to reject the call or correct the state, or delete the thread"


def stakes_of(stored: Stored) -> Stakes:
    """A run is paused if some node is due, or has asked a question."""
    channels = [*stored.outline.sources, *(channel for _, channel, _ in stored.writes)]
    is_due = any(name.startswith("branch:to:") or name == "__interrupt__" for name in channels)
    return Stakes.PAUSED if is_due else Stakes.IDLE


def check(
    thread: Thread, seen: KnownMessages, stakes: Stakes, loaded: Iterable[tuple[str, Document]]
) -> None:
    """`loaded` has each channel's document, in the order in which a run applies them."""
    if stakes is Stakes.NONE:
        return
    latest: dict[str, list[int]] = {}
    for channel, document in loaded:
        if seen.unrestored:
            latest.setdefault(channel, []).extend(numbers_in(document))
        if isinstance(document, UnrestoredDocument):
            _check_value(thread, stakes, channel, document)
        for number in binaries_in(document[1]) if seen.unrestored_binaries else ():
            needs_key = seen.unrestored_binaries.get(number)
            if needs_key is not None and _is_at_stake(thread, stakes, channel, needs_key):
                _refuse(thread, _describe(channel), needs_key)
    for numbers in latest.values():
        if seen.unrestored.intersection(last := numbers[-_LAST_MESSAGES:]):
            stored = thread.numbered(MESSAGES, last)
            _check_calls(thread, stakes, [(stored[number], named(stored[number])[1]) for number in last])


def _check_value(thread: Thread, stakes: Stakes, channel: str, document: UnrestoredDocument) -> None:
    value, is_call = named(document)[1], channel in _CALL_CHANNELS
    if isinstance(value, list) and not is_call:
        _check_calls(thread, stakes, [(document, item) for item in value])
    needs_key = document.source.needs_key
    if _is_at_stake(thread, stakes, channel, needs_key):
        outside = list(_outside_messages(value, with_state=_is_missed(thread, stakes, needs_key)))
        if is_opaque(document[1]) or casstore.find_markers(outside):
            _refuse(thread, _describe(channel), needs_key)


def _is_at_stake(thread: Thread, stakes: Stakes, channel: str, needs_key: bool) -> bool:
    is_acted_on = channel in _CALL_CHANNELS or _is_missed(thread, stakes, needs_key)
    return is_acted_on and channel not in _HISTORY_CHANNELS


def _is_missed(thread: Thread, stakes: Stakes, needs_key: bool) -> bool:
    """Whether a run needs the text that a marker stands for.

    What was erased, or redacted one way, was meant to go, so a new run may start without it. A paused run
    may not go on, since its next node acts on the state as it was left.
    """
    return stakes is Stakes.PAUSED or (needs_key and thread.restores)


def _describe(channel: str) -> str:
    return "a pending call" if channel in _CALL_CHANNELS else f"the channel {channel!r}"


def _check_calls(thread: Thread, stakes: Stakes, messages: list[tuple[Document, Any]]) -> None:
    """Look at the calls that only their results follow, or in a paused run, at the model's last ones."""
    answered = set()
    for document, message in reversed(messages):
        if not _is_message(message):
            return
        if "tool_call_id" in message:
            answered.add(str(message["tool_call_id"]))
        elif stakes is Stakes.IDLE or message.get("role", message.get("type")) in ("ai", "assistant"):
            pending = [call for call in message.get("tool_calls") or () if _id_of(call) not in answered]
            if isinstance(document, UnrestoredDocument) and casstore.find_markers(pending):
                _refuse(thread, "a pending call", document.source.needs_key)
            return


def _outside_messages(value: Any, with_state: bool) -> Iterator[Any]:
    """The value's text, apart from its messages, and perhaps from the copy of the state in a sent call."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item
        elif not isinstance(item, dict):
            yield item
        elif not _is_message(item):
            skipped = {"messages", "state"} if "tool_call" in item and not with_state else {"messages"}
            waiting += [part for name, field in item.items() if name not in skipped for part in (name, field)]


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "content" in value
        and ("role" in value or str(value.get("type")) in _ROLES)
    )


def _id_of(call: Any) -> str:
    return str(call.get("id") if isinstance(call, dict) else None)


def _refuse(thread: Thread, what: str, needs_key: bool) -> None:
    raise casstore.NotRestored(thread.session.id, what, needs_key and thread.restores, _GO_ON)
