"""A session's log of source events, and the messages that they stand for."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, ClassVar

import msgspec

from casstore_index.blob import Withheld
from casstore_index.errors import StoreCorrupt
from casstore_index.log import Log
from casstore_index.scope import Scope
from casstore_index.types import ContentRef, Record, RedactionStatus, SourceEvent, SourceID

from ..blobs.chunks import compress, decompress
from ..blobs.read import read_many
from ..contract import format_ref
from ..core.owner import OpenSession
from ..core.services import to_datetime
from ..core.tables import EVENTS, PACKED_EVENTS, PAYLOADS, Event
from ..core.values import restore
from ..payloads.rows import Found

# Such a row fills most of a page of LMDB's. Smaller ones compress less, and pack loosely.
_EVENTS_PER_PACK = 64
_EVENTS_PER_READ = 4096

_encode_pack = msgspec.msgpack.Encoder().encode
_decode_pack = msgspec.msgpack.Decoder(list[Event]).decode


class Message(Record, frozen=True):
    """One message of a turn. Its content is text, bytes, a JSON value, or the ref of a stored payload."""

    _content: ClassVar[tuple[str, ...]] = ("content",)

    role: str
    content: Any
    kind: str = "message"
    tool_call_id: str = ""
    retention: str = "session"


class StoredMessage(Message, frozen=True, kw_only=True):
    """A message as read back. Its content has the type that it was given as, or is None if it is gone."""

    sequence: int
    time: datetime
    ref: ContentRef | None = None
    revoked: bool = False
    hash_only: bool = False
    provenance: str = "host"


def status_of(found: Found) -> str:
    is_withheld = isinstance(found.row.content, Withheld)
    return (RedactionStatus.HASH_ONLY if is_withheld else RedactionStatus.SANITIZED).value


def append_events(session: OpenSession, events: Sequence[Event]) -> None:
    head = session.head
    Log(session.scope, EVENTS).put(head.counters.source + 1, events)
    head.counters = head.counters.with_source(head.counters.source + len(events))


def append_packed(session: OpenSession, events: Sequence[Event]) -> None:
    """For events that come in bulk. Compressed together, they take a third of the space."""
    head = session.head
    for start in range(0, len(events), _EVENTS_PER_PACK):
        pack = events[start : start + _EVENTS_PER_PACK]
        head.packed = head.counters.source + start + len(pack)
        session.scope.put(PACKED_EVENTS, (head.packed,), compress(_encode_pack(pack)))
    head.counters = head.counters.with_source(head.counters.source + len(events))


def read_events(session: OpenSession, first: int = 1, last: int | None = None) -> Iterator[tuple[int, Event]]:
    """Those of `[first, last]` that exist."""
    newest = session.head.counters.source
    sequences = range(max(first, 1), min(newest, newest if last is None else last) + 1)
    if sequences.start > session.head.packed:
        return Log(session.scope, EVENTS).read(sequences)
    return _read_packed(session.scope, sequences)


def _read_packed(scope: Scope, sequences: range) -> Iterator[tuple[int, Event]]:
    for start in range(0, len(sequences), _EVENTS_PER_READ):
        some, packed = sequences[start : start + _EVENTS_PER_READ], {}
        for (last,), pack in scope.between(PACKED_EVENTS, (some.start,), (some[-1] + _EVENTS_PER_PACK,)):
            events = _decode_pack(decompress(pack))
            packed.update(dict(enumerate(events, last + 1 - len(events))))
        for sequence, own in zip(some, scope.get_many(EVENTS, [(each,) for each in some]), strict=True):
            if (event := own or packed.get(sequence)) is None:
                raise StoreCorrupt(f"entry {sequence} of {EVENTS.name} is missing")
            yield sequence, event


def source_event(session_id: str, sequence: int, event: Event) -> SourceEvent:
    return SourceEvent(
        id=SourceID(session_id, sequence),
        kind=event.kind,
        role=event.role,
        tool_call_id=event.tool_call_id,
        payload_ref=format_ref(event.payload) if event.payload else "",
        provenance=event.provenance,
        redaction_status=event.status,
        size=event.size,
    )


def source_events(session: OpenSession, first: int = 1, last: int | None = None) -> list[SourceEvent]:
    return [source_event(session.head.session, *entry) for entry in read_events(session, first, last)]


def read_messages(session: OpenSession, events: Sequence[tuple[int, Event]]) -> list[StoredMessage]:
    ids = list({event.payload for _, event in events if event.payload})
    rows = zip(ids, session.scope.get_many(PAYLOADS, ids), strict=True)
    payloads = {id: Found(session, id, row) for id, row in rows if row}
    if len(payloads) < len(ids):
        raise StoreCorrupt("an event's payload is missing")
    wanted = {event.payload for _, event in events if event.payload and event.form is not None}
    blobs = {id: blob for id in wanted if (blob := payloads[id].row.content)}
    contents = dict(zip(blobs, read_many(session.scope, list(blobs.values())), strict=True))
    return [
        _message(sequence, event, payloads.get(event.payload), contents.get(event.payload))
        for sequence, event in events
    ]


def _message(sequence: int, event: Event, found: Found | None, data: bytes | None) -> StoredMessage:
    ref = found.ref if found else None
    return StoredMessage(
        event.role,
        ref if event.form is None else None if data is None else restore(data, event.form),
        event.kind,
        event.tool_call_id,
        found.row.retention if found else "session",
        sequence=sequence,
        time=to_datetime(event.created),
        ref=ref,
        revoked=found is not None and found.row.content is None,
        hash_only=found is not None and isinstance(found.row.content, Withheld),
        provenance=event.provenance,
    )
