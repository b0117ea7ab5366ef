"""A session's head, events, checkpoints and operations, and what it keeps of imported transcripts."""

from collections.abc import Iterator
from functools import partial
from typing import Generic, Literal
from unicodedata import category

from casstore_index.blob import Blob, Withheld
from casstore_index.types import BindingRevision, RedactionStatus, Revision
from casstore_redaction import Policy, Redacted

from ...contract import check_dir, check_identifier, check_name, format_ref, parse_ref, validate
from ...core.owner import OpenSession
from ...core.scopes import OpenScope
from ...core.services import to_datetime
from ...core.tables import (
    CHECKPOINTS,
    IMPORT_BATCHES,
    IMPORTS,
    MOVES,
    OPERATIONS,
    PAYLOADS,
    Binding,
    Checkpoint,
    Counters,
    Done,
    Event,
    Form,
    Import,
    ImportBatch,
    ImportMark,
    ImportRun,
    Move,
    format_checkpoint_key,
    parse_checkpoint_key,
)
from ...core.values import restore
from ...importers import outlines
from ...turns.checkpoints import all_checkpoints
from ...turns.events import append_events, read_events, source_event
from ..entries import (
    FORM_NAMES,
    FORMS,
    C,
    Count,
    FormName,
    JsonContent,
    ListingEntry,
    Time,
    redact_json_text,
    to_timestamp,
)
from .base import Arrival, Listing, require
from .payloads import own_id


class HeadEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("title",)

    title: C | None = None
    opening: Count = 0
    created_at: Time
    updated_at: Time
    erased_at: Time | None = None
    revision: Revision
    turns: Count
    payloads: Count
    binding: BindingRevision | None = None
    dir: str = ""
    worktree: str = ""
    worktree_id: str = ""

    def redact(self, policy: Policy, data: bytes) -> Redacted:
        # Redaction may have made it longer than `set_title` allows, so only its characters are checked.
        require("Cc" not in map(category, data.decode(errors="replace")), "the title has a control character")
        return policy.sanitize(data)


class EventEntry(ListingEntry, frozen=True, kw_only=True):
    sequence: Count
    time: Time
    role: str
    kind: str
    tool_call_id: str = ""
    payload_ref: str = ""
    size: Count
    form: FormName | Literal["ref"]
    redaction_status: str
    provenance: str


class CheckpointEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("context", "summary")

    key: str
    active: bool = False
    time: Time
    revision: Revision
    turn_id: Count
    first_sequence: Count
    binding: BindingRevision | None = None
    algorithm: str
    schema_version: Count
    summary_model: str = ""
    idempotency_key: str
    context: C
    summary: C | None = None


class OperationEntry(ListingEntry, frozen=True):
    """A finished operation, kept so that a retry is recognised."""

    id: str
    revision: Revision
    fingerprint: str


class MoveEntry(ListingEntry, frozen=True):
    """A revision that switched or cleared the active checkpoint, or changed the binding."""

    revision: Count
    turns: Count
    active: str = ""
    earlier_binding: BindingRevision | None = None


def _read_head(opened: OpenScope) -> Iterator[HeadEntry[Blob]]:
    if opened.session:
        head = opened.session.head
        yield HeadEntry(
            title=head.title,
            opening=head.opening,
            created_at=to_datetime(head.created),
            updated_at=to_datetime(head.updated),
            erased_at=None if head.ended is None else to_datetime(head.ended),
            revision=head.revision,
            turns=head.turns,
            payloads=head.payloads,
            binding=head.binding if head.bound else None,
            dir=head.dir,
            worktree=head.worktree,
            worktree_id=head.worktree_id,
        )


def _read_events(opened: OpenScope) -> Iterator[EventEntry]:
    for sequence, event in read_events(opened.session) if opened.session else ():
        yield EventEntry(
            sequence=sequence,
            time=to_datetime(event.created),
            role=event.role,
            kind=event.kind,
            tool_call_id=event.tool_call_id,
            payload_ref=format_ref(event.payload) if event.payload else "",
            size=event.size,
            form="ref" if event.form is None else FORM_NAMES[event.form],
            redaction_status=event.status,
            provenance=event.provenance,
        )


def _read_checkpoints(opened: OpenScope) -> Iterator[CheckpointEntry[Blob]]:
    if session := opened.session:
        for key, row in all_checkpoints(session):
            yield CheckpointEntry(
                key=format_checkpoint_key(key),
                active=key == session.head.active,
                time=to_datetime(row.created),
                revision=row.counters.revision,
                turn_id=row.turn,
                first_sequence=row.first_sequence,
                binding=row.binding if row.bound else None,
                algorithm=row.algorithm,
                schema_version=row.schema_version,
                summary_model=row.summary_model,
                idempotency_key=row.idempotency_key,
                context=row.context,
                summary=row.summary,
            )


def _read_operations(opened: OpenScope) -> list[OperationEntry]:
    rows = sorted(opened.scope.rows(OPERATIONS), key=lambda item: item[1].counters)
    return [OperationEntry(id.decode(), row.counters.revision, row.fingerprint.hex()) for id, row in rows]


def _read_moves(opened: OpenScope) -> Iterator[MoveEntry]:
    for (revision,), row in opened.scope.rows(MOVES):
        binding = row.was_bound.revision if row.was_bound else None
        yield MoveEntry(revision, row.turns, format_checkpoint_key(row.active) if row.active else "", binding)


HEAD_LIST = Listing(
    "session.json", "The session's title, dates and model", HeadEntry[JsonContent], _read_head
)
EVENT_LIST = Listing("events.json", "Messages, in order", EventEntry, _read_events)
CHECKPOINT_LIST = Listing(
    "checkpoints.json",
    "What the model was given at each turn",
    CheckpointEntry[JsonContent],
    _read_checkpoints,
)
OPERATION_LIST = Listing("operations.json", "Identifiers of turns", OperationEntry, _read_operations)
MOVE_LIST = Listing("moves.json", "Changes of model, and returns to an earlier turn", MoveEntry, _read_moves)


def restore_turns(arrival: Arrival) -> None:
    """The payloads must be there already."""
    arrival.store(EVENT_LIST, partial(_put_events, arrival))
    arrival.store(CHECKPOINT_LIST, _put_checkpoints)
    arrival.store(OPERATION_LIST, partial(_put_operations, arrival))
    arrival.store(MOVE_LIST, _put_moves)
    require(sum(1 for _ in arrival.source.entries(HEAD_LIST)) == 1, f"{HEAD_LIST.name} must have one entry")
    arrival.store(HEAD_LIST, _put_head)


def _put_events(arrival: Arrival, session: OpenSession, entries: list[EventEntry]) -> None:
    head = session.head
    events: list[Event] = []
    first = head.counters.source + 1
    ids = [own_id(arrival, entry.payload_ref) if entry.payload_ref else b"" for entry in entries]
    for entry, id, row in zip(entries, ids, session.scope.get_many(PAYLOADS, ids), strict=True):
        form = None if entry.form == "ref" else FORMS[entry.form]
        event = Event(
            role=entry.role,
            payload=id,
            size=entry.size,
            created=to_timestamp(entry.time),
            form=form,
            tool_call_id=entry.tool_call_id,
            kind=entry.kind,
            status=entry.redaction_status,
            provenance=entry.provenance,
        )
        if row and id != parse_ref(entry.payload_ref):
            event.size = row.size
        if row and isinstance(row.content, Withheld) and event.status == RedactionStatus.SANITIZED:
            event.status = RedactionStatus.HASH_ONLY.value
        require(entry.sequence == first + len(events), "the events have a gap")
        validate(source_event(head.session, entry.sequence, event))
        events.append(event)
    append_events(session, events)


def _put_checkpoints(session: OpenSession, entries: list[CheckpointEntry[Blob]]) -> None:
    head = session.head
    for entry in entries:
        row = Checkpoint(
            entry.idempotency_key,
            _counters_of(entry.revision),
            entry.first_sequence,
            entry.turn_id,
            to_timestamp(entry.time),
            entry.context,
            _bound(entry.binding),
            entry.summary,
            entry.algorithm,
            entry.schema_version,
            entry.summary_model,
        )
        validate(row.id(head.session))
        key = row.key(head.session)
        head.oldest = head.oldest or key
        head.active = key if entry.active else head.active
        session.scope.put(CHECKPOINTS, key, row)


def _put_operations(arrival: Arrival, session: OpenSession, entries: list[OperationEntry]) -> None:
    """Fingerprints are forgotten if content changed: they would confirm a guess at it, and match no retry."""
    for entry in entries:
        done = Done(
            b"" if arrival.is_changed else bytes.fromhex(entry.fingerprint), _counters_of(entry.revision)
        )
        session.scope.put(OPERATIONS, check_identifier("operation", entry.id).encode(), done)


def _put_moves(session: OpenSession, entries: list[MoveEntry]) -> None:
    keys = [parse_checkpoint_key(entry.active) for entry in entries]
    require(all(session.scope.get_many(CHECKPOINTS, list(filter(None, keys)))), "a checkpoint is missing")
    for entry, key in zip(entries, keys, strict=True):
        session.scope.put(MOVES, (entry.revision,), Move(key, entry.turns, _bound(entry.earlier_binding)))


def _put_head(session: OpenSession, entries: list[HeadEntry[Blob]]) -> None:
    """A managed worktree's instance belongs to the store that it was in, so only its name comes along."""
    head, entry = session.head, entries[0]
    require(entry.revision.source == head.counters.source, "some events are missing")
    head.created, head.counters = to_timestamp(entry.created_at), _counters_of(entry.revision)
    head.title, head.turns, head.bound = entry.title, entry.turns, _bound(entry.binding)
    head.opening = entry.opening
    head.payloads = max(head.payloads, entry.payloads)
    head.dir = check_dir("dir", entry.dir)
    head.worktree = entry.worktree and check_name("worktree", entry.worktree)


def _counters_of(revision: Revision) -> Counters:
    counters = Counters.of(revision)
    require(all(0 <= counter < 2**63 for counter in counters), "a revision is out of range")
    return counters


def _bound(binding: BindingRevision | None) -> Binding | None:
    if binding is None:
        return None
    validate(binding)
    return Binding.of(binding)


class ImportEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("title",)

    number: Count
    key: str
    digest: str
    revision: Revision
    runs: list[tuple[str, Count, Count]]
    marks: dict[str, tuple[Count, str]]
    redactions: dict[str, Count]
    made_session: bool
    title: C | None = None


class BatchEntry(ListingEntry, Generic[C], frozen=True):
    _content = ("outlines",)

    position: tuple[Count, Count]
    last_sequence: Count
    records: list[tuple[str, Count]]
    outlines: C

    def redact(self, policy: Policy, data: bytes) -> Redacted:
        """Each line must stay one line of JSON."""
        lines = [redact_json_text(policy, line) for line in data.split(b"\n")]
        require(len(lines) == len(self.records), "some imported records are missing")
        for (_, count), line in zip(self.records, lines, strict=True):
            require(
                outlines.fits(restore(line.data, Form.JSON), count), "a record lacks some of its messages"
            )
        joined = b"\n".join([line.data.replace(b"\n", b" ") for line in lines])
        return Redacted(joined, {}, any(line.withheld for line in lines))


def _read_imports(opened: OpenScope) -> Iterator[ImportEntry[Blob]]:
    for (number,), row in opened.scope.rows(IMPORTS):
        yield ImportEntry(
            number=number,
            key=row.key,
            digest=row.digest.hex(),
            revision=row.counters.revision,
            runs=list(row.runs),
            marks={source: (mark.records, mark.digest.hex()) for source, mark in row.marks.items()},
            redactions=row.redactions,
            made_session=row.made_session,
            title=row.title,
        )


def _read_batches(opened: OpenScope) -> Iterator[BatchEntry[Blob]]:
    for (number, index), row in opened.scope.rows(IMPORT_BATCHES):
        yield BatchEntry((number, index), row.last, row.listed(), row.outlines)


IMPORT_LIST = Listing(
    "imports.json", "Transcripts that were imported", ImportEntry[JsonContent], _read_imports
)
BATCH_LIST = Listing(
    "imported-records.json", "The rest of those transcripts' records", BatchEntry[JsonContent], _read_batches
)


def restore_imports(arrival: Arrival) -> None:
    """The events must be there already."""
    arrival.store(IMPORT_LIST, _put_imports)
    arrival.store(BATCH_LIST, _put_batches)


def _put_imports(session: OpenSession, entries: list[ImportEntry[Blob]]) -> None:
    for entry in entries:
        row = Import(
            check_identifier("key", entry.key),
            bytes.fromhex(entry.digest),
            _counters_of(entry.revision),
            [ImportRun(*run) for run in entry.runs],
            {
                source: ImportMark(count, bytes.fromhex(digest))
                for source, (count, digest) in entry.marks.items()
            },
            entry.redactions,
            entry.made_session,
            entry.title,
        )
        require(
            row.runs and row.first > 0 and row.last <= session.head.counters.source,
            "an import's events are missing",
        )
        session.scope.put(IMPORTS, (entry.number,), row)


def _put_batches(session: OpenSession, entries: list[BatchEntry[Blob]]) -> None:
    for entry in entries:
        messages = sum(count for _, count in entry.records)
        require(
            messages <= entry.last_sequence <= session.head.counters.source, "an import's events are missing"
        )
        session.scope.put(
            IMPORT_BATCHES, entry.position, ImportBatch(entry.last_sequence, entry.records, entry.outlines)
        )
