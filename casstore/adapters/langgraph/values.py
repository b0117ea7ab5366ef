"""Channel values as documents, in which each message is only the number of a record of its own.

A node may change a message in place, so its identity proves nothing. What counts is its *image*: its class
and fields as bytes, which take well under a microsecond to make.

A document is `[{name: plain}, shape]`, with the name so that a rule about names sees it. If messages were
taken out, there follows a *plan* for putting them back.
"""

import secrets
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

import ormsgpack
from blake3 import blake3
from langchain_core import messages
from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import (
    _DeltaSnapshot,
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)
from langgraph.constants import START

import casstore

from ..decoders import graph_layout as layout
from ..decoders.graph_layout import BINARIES, MESSAGES, Document, Plan, PlanTag, named, numbers_in
from . import guard
from .packed import ONLY_EXACT_TYPES, PackedMessage
from .plain import Shape, flatten, is_opaque, mask, revive
from .thread import KnownMessages, Stakes, Thread, ThreadChange, UnrestoredDocument

# These are nothing but their fields, which a subclass need not be.
_CLASSES: tuple[type[messages.BaseMessage], ...] = (
    messages.AIMessage,
    messages.AIMessageChunk,
    messages.ChatMessage,
    messages.HumanMessage,
    messages.SystemMessage,
    messages.ToolMessage,
)
_CODES = {kind: code for code, kind in enumerate(_CLASSES)}
_set = object.__setattr__
_SERIALISED = b"\xc1"
"""Starts the image of any other message. No MessagePack starts this way."""
_BINARY = _SERIALISED * 2
"""Starts the image of a binary, which is its digest."""


def is_message(value: object) -> bool:
    if type(value) in _CODES:
        return True
    if type(value) is dict:
        return "role" in value and "content" in value
    return isinstance(value, (PackedMessage, messages.BaseMessage))


def image_of(serde: SerializerProtocol, message: Any) -> bytes:
    try:
        if type(message) is dict:
            return ormsgpack.packb(message, option=ONLY_EXACT_TYPES)
        fields = _CODES[type(message)], message.__dict__, message.__pydantic_extra__
        return ormsgpack.packb(fields, option=ONLY_EXACT_TYPES)
    except (KeyError, TypeError):  # It is, or holds, an object that only the serializer understands.
        return _SERIALISED + serde.dumps_typed(message)[1]


def can_thaw(image: bytes) -> bool:
    return not image.startswith(_SERIALISED)


def thaw(image: bytes) -> Any:
    """A new message, made as `pickle` would make it. It was validated when it was first loaded."""
    unpacked = ormsgpack.unpackb(image)
    if type(unpacked) is dict:
        return unpacked
    code, fields, extra = unpacked
    message = object.__new__(_CLASSES[code])
    _set(message, "__dict__", fields)
    _set(message, "__pydantic_extra__", extra)
    _set(message, "__pydantic_fields_set__", {*fields, *extra})
    _set(message, "__pydantic_private__", None)
    return message


class ChannelEncoder:
    """Adds the messages that are new to one change."""

    def __init__(
        self, serde: SerializerProtocol, policy: casstore.Policy, thread: Thread, change: ThreadChange
    ) -> None:
        self._serde = serde
        self._policy = policy
        self.thread = thread
        self.change = change
        self.time = int(time.time())
        """The time that new messages are stored with."""

    def document(self, name: str, value: object) -> object:
        rest, plan = self._take_messages(name, value)
        return self._whole(name, rest, *([plan] if plan else []))

    def metadata(self, content: object) -> Document:
        """Metadata is shown and searched but not acted on, so it is redacted for good."""
        plain, shape = flatten(self._serde, content)
        return [
            self._policy.redact_value({"": mask(self._policy, plain) if is_opaque(shape) else plain}),
            shape,
        ]

    def _whole(self, name: str, value: object, *rest: object) -> object:
        plain, shape = self._flatten(name, value)
        document = [{name: plain}, shape, *rest]
        if is_opaque(shape):
            return casstore.Masked(document, [{name: mask(self._policy, plain)}, shape, *rest])
        return document

    def _flatten(self, name: str, value: object) -> tuple[Any, Shape]:
        """Binaries are set aside, unless a rule takes one by its name, which its own record would lack.

        To find that out, a random token stands in for each.
        """
        tokens: list[str] = []

        def stand_in(data: bytes) -> tuple[str, int]:
            tokens.append(secrets.token_hex(16))
            return tokens[-1], 0

        plain, shape = flatten(self._serde, value, stand_in)
        if not tokens:
            return plain, shape
        redacted = self._policy.sanitize_value({name: plain}).data
        is_unnamed = all(token.encode() in redacted for token in tokens)
        return flatten(self._serde, value, self._set_aside if is_unnamed else None)

    def _set_aside(self, data: bytes) -> tuple[str, int]:
        key, new = _binary_key(data), self.change.images
        if not (number := self.thread.known.seen.numbers.get(key) or new.get(key)):
            number = new[key] = self.thread.append(self.change, BINARIES, data)
        return f"{len(data)} bytes", number

    def numbers(self, name: str, items: Sequence[object]) -> list[int]:
        known, new = self.thread.known.seen.numbers, self.change.images
        numbers = []
        for message in items:
            key = name, image_of(self._serde, message)
            if not (number := known.get(key) or new.get(key)):
                document = self._whole(name, message, self.time)
                number = self.thread.append(self.change, MESSAGES, document)
                if image_of(self._serde, message) == key[1]:  # The graph may be changing it right now.
                    new[key] = number
            numbers.append(number)
        return numbers

    def _take_messages(self, name: str, value: Any) -> tuple[object, Plan | None]:
        if is_message(value):
            return None, [PlanTag.ONE, *self.numbers(name, [value])]
        if type(value) is list and value and all(map(is_message, value)):
            return None, _list_plan(self.numbers(name, value))
        if isinstance(value, _DeltaSnapshot) and (plan := self._take_messages(name, value.value)[1]):
            return None, [PlanTag.SNAPSHOT, plan]
        if name == START and type(value) is dict and all(type(key) is str and key != START for key in value):
            taken = {key: self._take_messages(key, item) for key, item in value.items()}
            if plans := [[at, plan] for at, (_, plan) in enumerate(taken.values()) if plan]:
                return {key: rest for key, (rest, _) in taken.items()}, [PlanTag.INPUT, *plans]
        return value, None


def list_document(numbers: list[int]) -> Document:
    return [{"": None}, None, _list_plan(numbers)]


def decode(
    serde: SerializerProtocol, thread: Thread, seen: KnownMessages, documents: list[Document]
) -> list[Any]:
    """The values. A message that occurs twice is two objects, as it would be from any other saver."""
    numbers = [number for document in documents for number in numbers_in(document)]
    images = list(map(seen.loaded.get, numbers))
    unseen = [number for number, image in zip(numbers, images, strict=True) if not image]
    stored = thread.numbered(MESSAGES, unseen)
    parts = [*documents, *(stored[number] for number in unseen)]
    values = revive(serde, [(named(part)[1], part[1]) for part in parts], partial(_binary, thread, seen))
    for number, message in zip(unseen, values[len(documents) :], strict=True):
        name, shape = named(stored[number])[0], stored[number][1]
        image = image_of(serde, message)
        seen.add((name, image), number)
        if isinstance(stored[number], UnrestoredDocument):
            seen.unrestored.add(number)
        # What an object comes back as depends on the allowlist, which differs among copies of a saver.
        if can_thaw(image) and not (shape if type(message) is dict else shape[1]):
            seen.loaded[number] = image
    revived = iter(values[len(documents) :])
    supply = iter([thaw(image) if image else next(revived) for image in images])
    return [
        _put_back(value, document[2], supply) if document[2:] else value
        for document, value in zip(documents, values, strict=False)
    ]


def _binary(thread: Thread, seen: KnownMessages, number: int) -> bytes:
    data = thread.numbered(BINARIES, [number])[number]
    if isinstance(data, casstore.Unrestored):
        seen.unrestored_binaries[number], data = data.needs_key, data.value
    seen.add(_binary_key(data), number)
    return cast(bytes, data)


def _binary_key(data: bytes) -> tuple[str, bytes]:
    return "", _BINARY + blake3(data).digest()


def _list_plan(numbers: list[int]) -> Plan:
    plan: Plan = [PlanTag.LIST]
    expected = None
    for number in numbers:
        if number == expected:
            plan[-1] += 1
        else:
            plan += [number - (expected or 0), 1]
        expected = number + 1
    return plan


def _put_back(rest: Any, plan: Plan, supply: Iterator[Any]) -> Any:
    if plan[0] == PlanTag.ONE:
        return next(supply)
    if plan[0] == PlanTag.LIST:
        return list(islice(supply, sum(plan[2::2])))
    if plan[0] == PlanTag.SNAPSHOT:
        return _DeltaSnapshot(_put_back(None, plan[1], supply))
    keys = list(rest)
    return rest | {keys[at]: _put_back(None, inner, supply) for at, inner in plan[1:]}


def append(encoder: ChannelEncoder, ns: str, channel: str, write: _TranscriptWrite, is_replay: bool) -> None:
    if [entry.seq for entry in write.entries] != list(range(write.base + 1, write.head + 1)):
        raise casstore.ValidationError("transcript", "its entries must run from its base to its head")
    own = _transcript_numbers(encoder.thread, ns, write.transcript_id)
    if own is not None and len(own) >= write.head and (is_replay or not write.entries):
        return
    if own is not None and len(own) > write.base:
        raise TranscriptConflictError(f"transcript {write.transcript_id} goes beyond entry {write.base}")
    if own is None and write.parent_transcript_id:
        own = _transcript_numbers(encoder.thread, ns, write.parent_transcript_id)
    numbers = _up_to(own, write.base) + encoder.numbers(channel, [entry.value for entry in write.entries])
    encoder.change.put.append(
        (layout.transcript(ns, write.transcript_id), (write.head,), list_document(numbers))
    )


def read(
    serde: SerializerProtocol,
    thread: Thread,
    seen: KnownMessages,
    ns: str,
    ref: _TranscriptRef,
    stakes: Stakes,
) -> _Transcript:
    numbers = _transcript_numbers(thread, ns, ref.transcript_id) or []
    document = list_document(_up_to(numbers, ref.head))
    (values,) = decode(serde, thread, seen, [document])
    guard.check(thread, seen, stakes, [("", document)])
    entries = [_TranscriptEntry(seq, getattr(value, "id", ""), value) for seq, value in enumerate(values, 1)]
    return _Transcript(ref.transcript_id, entries, len(numbers) > ref.head)


def _transcript_numbers(thread: Thread, ns: str, id: str) -> list[int] | None:
    last = thread.records.scan(layout.transcript(ns, id), reverse=True, limit=1)
    return numbers_in(last[0][1]) if last else None


def _up_to(numbers: list[int] | None, head: int) -> list[int]:
    if len(numbers or ()) < head:
        raise casstore.ValidationError("transcript", f"has no entry {head}; it may have been pruned")
    return (numbers or [])[:head]
