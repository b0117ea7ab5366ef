"""The journal's events, and the blocks in which consecutive ones are compressed and sealed together."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from casstore_index.blob import Blob, Withheld
from casstore_index.scope import Scope
from casstore_index.tables import Row
from casstore_index.types import Record
from casstore_redaction import Redacted

from ..blobs.read import read
from ..blobs.tree import Draft, draft_payload
from ..core.tables import EventBlock, EventFacts, Form, Labels, Origin
from ..core.values import restore

WITHHELD = Redacted(b"", {}, withheld=True)


BLOCK_EVENTS = 64
"""Part of the format: a reader looks this far ahead for the row that holds a sequence."""
_BLOCK_BYTES = 32 * 1024

# A block's payloads are JSON lines, which revoke and scrub keep valid. Each newline is padded with white
# space that no real text has, so that removing a quotation never takes a line's end with it.
_SEPARATOR = b"\t\r \n \r\t"


class JournalEvent(Record, frozen=True):
    """One event. `Journal.append` fills in the id, stream, execution, sequence and times that it lacks.

    The payload is a JSON value, and is redacted. The other strings are identifiers, and are not.
    """

    _content = ("payload",)

    type: str = ""
    payload: Any = None
    event_id: str = ""
    stream_id: str = ""
    execution_id: str = ""
    sequence: int = 0
    turn_id: str = ""
    occurred_at: datetime | None = None
    recorded_at: datetime | None = None
    caused_by: str = ""
    origin: Origin = Origin()
    hash_only: bool = False
    """Set if the redaction policy withheld the payload, which then reads as None."""


class JournalPage(Record, frozen=True):
    """Consecutive events, oldest first."""

    events: list[JournalEvent]
    has_more: bool
    """Whether the stream goes on, within the query's bounds, in the direction of paging."""
    next_cursor: int
    """The next page's `after` if this query had one, or else its `before`."""
    head_sequence: int
    retained_from_sequence: int


class JournalCheckpoint(Record, frozen=True):
    """The host's projection of a stream's events, up to and including `sequence`."""

    _content = ("state",)

    sequence: int
    state: Any
    hash_only: bool = False


class Execution(Record, frozen=True):
    """Where a stream stands. The execution is that of its newest event."""

    stream_id: str
    execution_id: str
    head_sequence: int
    retained_from_sequence: int


def parse_many(contents: Sequence[Redacted]) -> list[Any]:
    """Parse JSON values in one pass, or one by one if a rewrite left any invalid. Withheld ones give None."""
    texts = [b"null" if content.withheld else content.data for content in contents]
    values = restore(b"[%b]" % b",".join(texts), Form.JSON)
    if isinstance(values, list) and len(values) == len(texts):
        return values
    return [_parse(text, Form.JSON) for text in texts]


def load(scope: Scope, blob: Blob | None, form: Form = Form.JSON) -> Any:
    """A blob's value, or None if it is absent or was withheld."""
    return None if blob is None or isinstance(blob, Withheld) else _parse(read(scope, blob), form)


def _parse(data: bytes, form: Form) -> Any:
    """Decode content. If a scrub or a host's redactor left it invalid, it is read as plain text."""
    value = restore(data, form)
    return value.decode(errors="replace") if isinstance(value, bytes) and form is not Form.BYTES else value


class PackedEvent(Row, gc=False):
    """One checked and redacted event, on its way into or out of a block."""

    event_id: str
    labels: Labels
    occurred_at: datetime | None
    recorded_at: datetime | None
    payload: Redacted


class BlockDraft(NamedTuple):
    entries: list[EventFacts]
    labels: list[Labels]
    payloads: Draft


def draft_blocks(items: Sequence[PackedEvent], chunk_bytes: int) -> list[BlockDraft]:
    return [draft_block(run, chunk_bytes) for run in _runs(items)]


def draft_block(items: Sequence[PackedEvent], chunk_bytes: int) -> BlockDraft:
    places: dict[Labels, int] = {}
    entries = [
        EventFacts(
            item.event_id, places.setdefault(item.labels, len(places)), item.occurred_at, item.recorded_at
        )
        for item in items
    ]
    # A host's redactor may have laid its JSON out on several lines.
    lines = _SEPARATOR.join([item.payload.data.replace(b"\n", b" ") for item in items])
    payloads = draft_payload(Redacted(lines, {}, items[0].payload.withheld), chunk_bytes)
    return BlockDraft(entries, list(places), payloads)


def items_of(block: EventBlock, data: bytes | None) -> list[PackedEvent]:
    """Unpack a block's events. `data` is the content of its `payloads`, or None if that was withheld."""
    lines = [] if data is None else data.split(b"\n")
    payloads = [Redacted(line.strip(), {}) for line in lines]
    if len(payloads) != len(block.entries):  # Withheld, or else revoked as a whole.
        payloads = [WITHHELD] * len(block.entries)
    labels, now = block.labels, block.appended
    return [
        PackedEvent(
            entry.event_id, labels[entry.labels], entry.occurred_at or now, entry.recorded_at or now, payload
        )
        for entry, payload in zip(block.entries, payloads, strict=True)
    ]


def to_events(
    stream_id: str, items: Sequence[tuple[int, PackedEvent]], now: datetime | None = None
) -> list[JournalEvent]:
    """Build events from `(sequence, item)` pairs. `now` fills in the times of those just stored."""
    payloads = parse_many([item.payload for _, item in items])
    return [
        JournalEvent(
            item.labels.type,
            payload,
            item.event_id,
            stream_id,
            item.labels.execution_id,
            sequence,
            item.labels.turn_id,
            item.occurred_at or now,
            item.recorded_at or now,
            item.labels.caused_by,
            item.labels.origin,
            item.payload.withheld,
        )
        for (sequence, item), payload in zip(items, payloads, strict=True)
    ]


def _runs(items: Sequence[PackedEvent]) -> Iterator[Sequence[PackedEvent]]:
    """Split events into blocks. A large payload gets its own, so that reading its neighbours skips it."""
    start = size = 0
    for index, item in enumerate(items):
        payload = item.payload
        size += len(payload.data)
        is_full = size > _BLOCK_BYTES or index - start == BLOCK_EVENTS
        if index > start and (is_full or payload.withheld != items[start].payload.withheld):
            yield items[start:index]
            start, size = index, len(payload.data)
    if items:
        yield items[start:]
