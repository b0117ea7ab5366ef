"""Writing streams and commands that were exported into a new session, redacted under its store's policy."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from casstore_index.blob import Withheld
from casstore_index.errors import SequenceConflict, ValidationError

from ..blobs.tree import draft_document
from ..contract import check_identifier
from ..core.owner import OpenSession, Owner
from ..core.tables import CommandRow, CommandStatus
from ..core.values import check_count, redact_json
from .commands import CommandRecord, CommandResult, check_command, put_command
from .events import WITHHELD, Execution, JournalCheckpoint, JournalEvent
from .journal import Journal
from .streams import OpenStream

_PER_COMMIT = 4096
# A stream that starts no later than this can go on growing within the index of event ids.
_MAX_FIRST = 2**47


def restore_stream(
    owner: Owner, execution: Execution, events: Iterable[JournalEvent], checkpoint: JournalCheckpoint | None
) -> None:
    """`events` are all that the stream retains, in order. It takes many commits: use a hidden session."""
    journal = Journal(owner, execution.stream_id)
    first = check_count("retained_from_sequence", execution.retained_from_sequence, 1)
    check_identifier("execution_id", execution.execution_id)
    if checkpoint:
        check_count("checkpoint.sequence", checkpoint.sequence)
        (state,) = redact_json(owner.policy, "checkpoint", [checkpoint.state])
        draft = draft_document(WITHHELD if checkpoint.hash_only else state)

    def start(session: OpenSession) -> None:
        stream = OpenStream(session.scope, journal.stream_id)
        if stream.execution():
            raise ValidationError("stream_id", "is given twice")
        stream.ensure()
        stream.row.execution_id, stream.row.first, stream.row.head = execution.execution_id, first, first - 1
        if checkpoint:
            stream.set_checkpoint(checkpoint.sequence, draft, session.custody)
        stream.save()

    if first > _MAX_FIRST:
        raise ValidationError("retained_from_sequence", "is beyond what any stream reaches")
    owner.write(start)
    head, remaining = first - 1, iter(events)
    while batch := list(islice(remaining, _PER_COMMIT)):
        for given, stored in zip(batch, journal.append(replace(e, sequence=0) for e in batch), strict=True):
            if not (head := head + 1) == given.sequence == stored.sequence:
                raise SequenceConflict(journal.stream_id, given.sequence)
    if head != execution.head_sequence:
        raise ValidationError("events", "do not end at the stream's head")


def restore_commands(owner: Owner, records: Iterable[CommandRecord]) -> None:
    remaining = iter(records)
    while batch := list(islice(remaining, _PER_COMMIT)):
        for record in batch:
            check_identifier("execution_id", record.execution_id)
            check_command(record.command_id, record.fingerprint)
        outcomes = [CommandResult(owner.policy, record.result, record.error) for record in batch]
        owner.write(partial(_put_commands, batch, outcomes))


def _put_commands(records: list[CommandRecord], outcomes: list[CommandResult], session: OpenSession) -> None:
    for record, outcome in zip(records, outcomes, strict=True):
        command = CommandRow(
            record.execution_id, record.command_id, record.fingerprint, record.created_at.timestamp()
        )
        outcome.fill(session.scope, command)
        command.status = CommandStatus(record.status)
        if record.hash_only:
            command.result = command.result or Withheld(0)
        put_command(session.scope, command)
