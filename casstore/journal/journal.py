"""`Session.journal`. Events are redacted and packed before a transaction, and deduplicated within it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import astuple

from casstore_index.errors import EventConflict, SequenceConflict, SessionNotFound, ValidationError
from casstore_index.transaction import Transaction

from ..blobs.tree import draft_document
from ..contract import check_identifier, marshal_canonical, new_id
from ..core.owner import OpenSession, Owner
from ..core.services import to_datetime
from ..core.settings import to_seconds
from ..core.tables import Labels, Origin
from ..core.values import check_count, optional_identifier, redact_json
from .events import (
    WITHHELD,
    Execution,
    JournalCheckpoint,
    JournalEvent,
    JournalPage,
    PackedEvent,
    draft_blocks,
    parse_many,
    to_events,
)
from .streams import OpenStream, hash_ids

T = TypeVar("T")

_FOLLOW_EVENTS = 256


class Journal:
    """One stream of immutable events, numbered from 1 without gaps, and its checkpoint."""

    def __init__(self, owner: Owner, stream: str) -> None:
        self._owner = owner
        self.stream_id = check_identifier("stream", stream)

    def __repr__(self) -> str:
        return f"<Journal {self.stream_id!r} of session {self._owner.principal.session_id!r}>"

    def append(
        self, events: Iterable[JournalEvent], checkpoint: object = None, *, execution_id: str | None = None
    ) -> list[JournalEvent]:
        """Store the events and the checkpoint, all or none, and give the events as they are stored.

        An event whose id is known is not stored again, and is `EventConflict` if it differs. An event with
        a sequence must be the one stored there, or it is `SequenceConflict`. The checkpoint is a JSON
        value, as of the batch's last event; it replaces the stream's unless that is of a later one.
        `execution_id` is for the events that name none, and defaults to the stream's id.
        """
        execution_id = (
            self.stream_id if execution_id is None else check_identifier("execution_id", execution_id)
        )
        append = partial(self._append, _listed(events), checkpoint, execution_id)
        return self._owner.services.blocklist.enforce(append)

    def _append(
        self, events: list[JournalEvent], checkpoint: object, execution_id: str
    ) -> list[JournalEvent]:
        batch = _EventBatch(self._owner, self.stream_id, execution_id, events)
        state = None
        if checkpoint is not None:
            state = draft_document(redact_json(self._owner.policy, "checkpoint", [checkpoint])[0])
        elif not batch.items:
            return self._read(lambda stream: [])

        def append(session: OpenSession) -> list[tuple[int, PackedEvent]]:
            stream = OpenStream(session.scope, self.stream_id)
            stream.ensure()
            outcome = batch.append_to(stream)
            if state is not None:
                as_of = max((sequence for sequence, _ in outcome), default=stream.row.head)
                if as_of >= stream.row.checkpoint_sequence:
                    stream.set_checkpoint(as_of, state, session.custody)
            stream.save()
            return outcome

        outcome = self._owner.write(append) if state is None else self._owner.save(append)[1]
        return to_events(self.stream_id, outcome, batch.now)

    def query(self, after: int = 0, before: int = 0, limit: int = 100) -> JournalPage:
        """The first `limit` events between the two sequences, or without `after`, the last. Zero is no bound.

        Raises `HistoryBoundary` if a cursor points at events that were trimmed.
        """
        after, before = check_count("after", after), check_count("before", before)
        limit = check_count("limit", limit, 1)

        def query(stream: OpenStream) -> JournalPage:
            first, head = stream.row.first, stream.row.head
            if 0 < after < first - 1 or 0 < before < first:
                raise stream.boundary()
            within = range(max(after + 1, first), min(before or head + 1, head + 1))
            page = within[:limit] if after else within[-limit:]
            cursor = (page[-1] if after else page[0]) if page else after or before
            return JournalPage(stream.events(page), len(within) > limit, cursor, head, first)

        return self._read(query)

    def checkpoint(self) -> JournalCheckpoint | None:
        """The last checkpoint that was appended, if any."""
        return self._owner.load(lambda session: OpenStream(session.scope, self.stream_id).checkpoint())

    def execution(self) -> Execution | None:
        """Where the stream stands, or None if it was never written."""
        return self._read(OpenStream.execution)

    def trim(self, before: int) -> int:
        """Delete the events before this sequence, and count them. The next sweep erases them for good."""
        before = check_count("before", before)

        def doomed(stream: OpenStream) -> range:
            return range(stream.row.first, min(before, stream.row.head + 1))

        def trim(session: OpenSession) -> int:
            stream = OpenStream(session.scope, self.stream_id)
            if sequences := doomed(stream):
                stream.trim(sequences, session.custody, self._owner.services.limits.chunk_bytes)
                stream.save()
            return len(sequences)

        if self._read(doomed):
            with suppress(SessionNotFound):
                return self._owner.write(trim, creates=False)
        return 0

    def wait(self, after: int = 0, timeout: float | timedelta | None = None) -> list[JournalEvent]:
        """The next events beyond `after`, as soon as any process has appended some, or none on timeout.

        Raises `HistoryBoundary` if the next event was trimmed, or if the stream has not reached `after`,
        as when its session was erased.
        """
        after = check_count("after", after)
        seconds = None if timeout is None else to_seconds("timeout", timeout)

        def probe(txn: Transaction) -> list[JournalEvent] | None:
            stream = OpenStream(self._owner.open(txn).scope, self.stream_id)
            if not stream.row.first - 1 <= after <= stream.row.head:
                raise stream.boundary()
            return stream.events(range(after + 1, stream.row.head + 1)[:_FOLLOW_EVENTS]) or None

        return self._owner.index.wait_for(probe, self._owner.address, seconds) or []

    def follow(self, after: int = 0, timeout: float | timedelta | None = None) -> Iterator[JournalEvent]:
        """Every event beyond `after`, past and future. It ends only when none has come for `timeout`."""
        while events := self.wait(after, timeout):
            yield from events
            after = events[-1].sequence

    def _read(self, work: Callable[[OpenStream], T]) -> T:
        return self._owner.read(lambda session: work(OpenStream(session.scope, self.stream_id)))


class _EventBatch:
    def __init__(self, owner: Owner, stream_id: str, execution_id: str, events: list[JournalEvent]) -> None:
        self._events, services = events, owner.services
        self._chunk_bytes = services.limits.chunk_bytes
        self.now = to_datetime(services.clock())
        labels = _labels_of(self._events, stream_id, execution_id)
        payloads = redact_json(owner.policy, "payload", [event.payload for event in self._events])
        self.items = [
            PackedEvent(
                new_id() if event.event_id == "" else check_identifier("event_id", event.event_id),
                own_labels,
                None if event.occurred_at is None else _check_time("occurred_at", event.occurred_at),
                None if event.recorded_at is None else _check_time("recorded_at", event.recorded_at),
                WITHHELD if event.hash_only else payload,
            )
            for event, own_labels, payload in zip(self._events, labels, payloads, strict=True)
        ]
        self._sequences = {
            check_count("sequence", event.sequence) for event in self._events if event.sequence != 0
        }
        self._hashes = hash_ids([item.event_id for item in self.items])
        self._drafts = draft_blocks(self.items, self._chunk_bytes)

    def append_to(self, stream: OpenStream) -> list[tuple[int, PackedEvent]]:
        """Add the events that the stream lacks, and give each event as it is stored, with its sequence."""
        ids = stream.id_index()
        named = [hash for hash, event in zip(self._hashes, self._events, strict=True) if event.event_id]
        placed = {sequence for sequence in self._sequences if sequence in stream.retained}
        outcome, new = self._match(stream, stream.items_around(ids.candidates(named) | placed))
        if len(new) == len(self.items):
            hashes, drafts = self._hashes, self._drafts
        else:
            hashes, drafts = hash_ids([item.event_id for item in new]), draft_blocks(new, self._chunk_bytes)
        if new:
            ids.add(hashes)
            stream.extend(drafts, self.now)
        return outcome

    def _match(
        self, stream: OpenStream, stored: dict[int, PackedEvent]
    ) -> tuple[list[tuple[int, PackedEvent]], list[PackedEvent]]:
        sequences = {item.event_id: sequence for sequence, item in stored.items()}
        head, outcome, new = stream.row.head, [], []
        for event, item in zip(self._events, self.items, strict=True):
            if sequence := sequences.get(item.event_id):
                if not _is_same(item, stored[sequence]):
                    raise EventConflict(stream.id, item.event_id)
            elif sequence := event.sequence:
                if event.event_id or sequence not in stored or not _is_same(item, stored[sequence]):
                    raise SequenceConflict(stream.id, sequence)
            else:
                sequence = sequences[item.event_id] = head = head + 1
                stored[sequence] = item
                new.append(item)
            outcome.append((sequence, stored[sequence]))
        return outcome, new


def _is_same(given: PackedEvent, stored: PackedEvent) -> bool:
    """Whether a retry matches. No digest is kept of a withheld payload, so that matches any other."""
    return given.labels == stored.labels and (
        given.payload.withheld
        or stored.payload.withheld
        or given.payload.data == stored.payload.data
        or len(set(map(marshal_canonical, parse_many([given.payload, stored.payload])))) == 1
    )


def _listed(events: object) -> list[JournalEvent]:
    listed: list[Any] = list(events) if isinstance(events, Iterable) else [None]
    if not all(issubclass(kind, JournalEvent) for kind in set(map(type, listed))):
        raise ValidationError("events", "must be a list of JournalEvent")
    return listed


def _labels_of(events: Sequence[JournalEvent], stream_id: str, execution_id: str) -> list[Labels]:
    """Each event's labels. Each distinct set is validated only once."""
    checked: dict[object, Labels] = {}
    labels = []
    for event in events:
        key = event.type, event.stream_id, event.execution_id, event.turn_id, event.caused_by, event.origin
        try:
            labels.append(checked[key])
        except KeyError:
            labels.append(checked.setdefault(key, _check_labels(event, stream_id, execution_id)))
        except TypeError:  # The key is unhashable: the origin is a dict, or some field has a wrong type.
            labels.append(_check_labels(event, stream_id, execution_id))
    return labels


def _check_labels(event: JournalEvent, stream_id: str, execution_id: str) -> Labels:
    if event.stream_id not in ("", stream_id):
        raise ValidationError("stream_id", "must be empty, or the stream that the event is appended to")
    return Labels(
        check_identifier("type", event.type),
        optional_identifier("execution_id", event.execution_id) or execution_id,
        optional_identifier("turn_id", event.turn_id),
        optional_identifier("caused_by", event.caused_by),
        _check_origin(event.origin),
    )


def _check_origin(origin: object) -> Origin:
    if isinstance(origin, Mapping) and set(origin) <= set(Origin.__struct_fields__):
        origin = Origin(**origin)
    if not isinstance(origin, Origin):
        raise ValidationError(
            "origin", f"must be an Origin, or a dict of {', '.join(Origin.__struct_fields__)}"
        )
    kind, provider, driver, channel, confidence = astuple(origin)
    is_number = type(confidence) in (int, float) and abs(confidence) < 2**53
    return Origin(
        optional_identifier("origin.kind", kind),
        optional_identifier("origin.provider", provider),
        optional_identifier("origin.driver", driver),
        optional_identifier("origin.channel", channel),
        float(confidence) if is_number else optional_identifier("origin.confidence", confidence),
    )


def _check_time(field: str, time: object) -> datetime:
    if isinstance(time, datetime) and time.utcoffset() is not None:
        with suppress(OverflowError):
            return time.astimezone(UTC)
    raise ValidationError(field, "must be a datetime with a time zone")
