"""A session's journals and commands."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, Generic

from casstore_index.blob import Blob, Withheld

from ...core.scopes import OpenScope
from ...core.services import to_datetime
from ...core.tables import COMMANDS, CommandStatus, EventBlock, Form, Origin
from ...core.values import restore
from ...journal.commands import CommandRecord
from ...journal.events import Execution, JournalCheckpoint, JournalEvent, items_of
from ...journal.streams import OpenStream, list_streams
from ...journal.transfer import restore_commands, restore_stream
from ..captures import Capture
from ..entries import (
    FORM_NAMES,
    FORMS,
    C,
    Count,
    FormName,
    JsonContent,
    ListingEntry,
    Plain,
    Time,
    to_timestamp,
)
from .base import Arrival, Listing, require


class StreamEntry(ListingEntry, Generic[C], frozen=True):
    _content = ("checkpoint",)

    stream: Execution
    checkpoint_sequence: Count = 0
    checkpoint: C | None = None


class BlockEntry(ListingEntry, frozen=True):
    """A block of events whose payloads are not read yet. It expands to a `JournalEntry` for each."""

    _content = ("payloads",)

    stream_id: str
    first: int
    block: EventBlock
    payloads: Blob


class JournalEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("payload",)

    stream_id: str
    sequence: Count
    event_id: str
    type: str
    execution_id: str
    turn_id: str = ""
    caused_by: str = ""
    origin: Origin | None = None
    occurred_at: Time | None
    recorded_at: Time | None
    payload: C


class CommandEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("result", "error")

    execution_id: str
    command_id: str
    fingerprint: str
    status: CommandStatus
    created_at: Time
    form: FormName
    result: C | None = None
    error: C | None = None


def _read_streams(opened: OpenScope) -> Iterator[StreamEntry[Blob]]:
    for execution in list_streams(opened.scope):
        row = OpenStream(opened.scope, execution.stream_id).row
        yield StreamEntry(execution, row.checkpoint_sequence, row.checkpoint)


def _read_blocks(opened: OpenScope) -> Iterator[BlockEntry]:
    for execution in list_streams(opened.scope):
        for first, block in OpenStream(opened.scope, execution.stream_id).blocks():
            yield BlockEntry(execution.stream_id, first, block, block.payloads)


def _open_blocks(capture: Capture, blocks: Iterator[BlockEntry]) -> Iterator[JournalEntry[Plain]]:
    for entry, contents in capture.read_ahead(blocks, lambda entry: [entry.payloads]):
        for sequence, item in enumerate(items_of(entry.block, contents[entry.payloads]), entry.first):
            labels = item.labels
            yield JournalEntry(
                stream_id=entry.stream_id,
                sequence=sequence,
                event_id=item.event_id,
                type=labels.type,
                execution_id=labels.execution_id,
                turn_id=labels.turn_id,
                caused_by=labels.caused_by,
                origin=None if labels.origin == Origin() else labels.origin,
                occurred_at=item.occurred_at,
                recorded_at=item.recorded_at,
                payload=Withheld(0) if item.payload.withheld else item.payload.data,
            )


def _read_commands(opened: OpenScope) -> Iterator[CommandEntry[Blob]]:
    rows = (row for _, row in opened.scope.rows(COMMANDS))
    for row in sorted(rows, key=attrgetter("created", "execution_id", "command_id")):
        yield CommandEntry(
            execution_id=row.execution_id,
            command_id=row.command_id,
            fingerprint=row.fingerprint,
            status=row.status,
            created_at=to_datetime(row.created),
            form=FORM_NAMES[row.form],
            result=row.result,
            error=row.error,
        )


STREAM_LIST = Listing(
    "streams.json", "The logs that the application kept", StreamEntry[JsonContent], _read_streams
)
JOURNAL_LIST = Listing(
    "journal.json", "What those logs say", JournalEntry[JsonContent], _read_blocks, _open_blocks
)
COMMAND_LIST = Listing("commands.json", "Commands that were run", CommandEntry[JsonContent], _read_commands)


def restore_journals(arrival: Arrival) -> None:
    runs = groupby(arrival.source.entries(JOURNAL_LIST), attrgetter("stream_id"))
    for entry in arrival.source.entries(STREAM_LIST):
        stream, state = entry.stream, entry.checkpoint
        has_events = stream.retained_from_sequence <= stream.head_sequence
        stream_id, events = next(runs, ("", iter(()))) if has_events else (stream.stream_id, iter(()))
        require(stream_id == stream.stream_id, "a stream's events are missing")
        checkpoint = JournalCheckpoint(entry.checkpoint_sequence, _value(state), isinstance(state, Withheld))
        restore_stream(arrival.owner, stream, map(_event, events), None if state is None else checkpoint)
    require(next(runs, None) is None, "some events belong to no stream")
    restore_commands(arrival.owner, map(_command, arrival.source.entries(COMMAND_LIST)))


def _event(entry: JournalEntry[Plain]) -> JournalEvent:
    return JournalEvent(
        type=entry.type,
        payload=_value(entry.payload),
        event_id=entry.event_id,
        stream_id=entry.stream_id,
        execution_id=entry.execution_id,
        sequence=entry.sequence,
        turn_id=entry.turn_id,
        occurred_at=entry.occurred_at,
        recorded_at=entry.recorded_at,
        caused_by=entry.caused_by,
        origin=entry.origin or Origin(),
        hash_only=isinstance(entry.payload, Withheld),
    )


def _command(entry: CommandEntry[Plain]) -> CommandRecord:
    return CommandRecord(
        entry.execution_id,
        entry.command_id,
        entry.fingerprint,
        entry.status,
        to_datetime(to_timestamp(entry.created_at)),
        _value(entry.result, FORMS[entry.form]),
        _value(entry.error, Form.TEXT) or "",
        isinstance(entry.result, Withheld) or isinstance(entry.error, Withheld),
    )


def _value(content: Plain | None, form: Form = Form.JSON) -> Any:
    return restore(content, form) if isinstance(content, bytes) else None
