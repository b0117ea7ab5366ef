"""How an imported record is stored: as its messages, and an *outline* with a gap in place of each.

A gap is a string of NUL and the message's number. A real string that starts with NUL gets a second one.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from casstore_index.errors import ValidationError
from casstore_index.tables import Position
from casstore_index.types import (
    CutoverState,
    ImportResult,
    Record,
    RollbackToken,
    SourceID,
    SourceMapping,
    SourceRange,
)
from casstore_redaction.structured import MAX_NESTING

from ..blobs.read import read
from ..core.owner import OpenSession, Owner
from ..core.tables import IMPORT_BATCHES, IMPORTS, Form, Import
from ..core.values import restore
from ..turns.events import Message, read_events, read_messages
from ..turns.moves import Handle

_GAP = "\0"
# Hosts often repeat a tool's output elsewhere in its record. A shorter match may be chance, and saves little.
_MIN_REPEAT = 64
_PLAIN = frozenset({int, float, bool, type(None)})


PROVENANCE = "legacy"


def split(record: Any) -> tuple[Any, list[Message]]:
    """The outline, and the messages in the order in which the record holds them."""
    messages: list[Message] = []
    gaps: dict[str, str] = {}

    def cut(leaf: Any) -> Any:
        if isinstance(leaf, Message):
            gap = f"{_GAP}{len(messages)}"
            messages.append(leaf)
            if isinstance(leaf.content, str) and len(leaf.content) >= _MIN_REPEAT:
                gaps[leaf.content] = gap
            return gap
        if isinstance(leaf, str):
            return gaps.get(leaf) or (_GAP + leaf if leaf[:1] == _GAP else leaf)
        return leaf

    return _map(cut, record), messages


def join(outline: Any, contents: Sequence[Any]) -> Any:
    """The record again, with each message's content in its place."""

    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, str) or leaf[:1] != _GAP:
            return leaf
        return contents[int(leaf[1:])] if leaf[1:].isdecimal() else leaf[1:]

    return _map(fill, outline)


def fits(outline: Any, count: int) -> bool:
    """Whether that many messages fill every gap."""
    try:
        join(outline, range(count))
    except IndexError:
        return False
    return True


def _map(change: Callable[[Any], Any], value: Any, depth: int = 0) -> Any:
    # Plain loops, because a comprehension would double the stack's depth.
    if depth > MAX_NESTING:
        raise ValidationError("value", f"it nests deeper than {MAX_NESTING} levels, or holds itself")
    if isinstance(value, dict):
        entries = {}
        for key, item in value.items():
            if type(item) is str:
                item = change(item)
            elif type(item) not in _PLAIN:
                item = _map(change, item, depth + 1)
            entries[key] = item
        return entries
    if isinstance(value, list | tuple):
        items = []
        for item in value:
            items.append(_map(change, item, depth + 1))
        return items
    return change(value)


class ImportRecord(Record, frozen=True):
    """One record of another system's transcript."""

    _content = ("value", "title")

    source: str
    """The name of the file or stream that it is from. It is an identifier, and is not redacted."""
    value: Any
    """A JSON value, in which a `Message` stands in place of each part that belongs to the conversation."""
    time: datetime | None = None
    """The time of its messages. None stands for the time of the import."""
    title: str = ""
    """The last title in an import names the session, unless the session has one already."""
    rewritten: bool = False
    """Whether its source is this one record, which may change, rather than a log that only grows."""


class ImportReport(ImportResult, frozen=True, kw_only=True):
    """The contract's result, in which `imported` counts messages, and what else the import added."""

    records: int
    redactions: dict[str, int]
    """How many secrets were removed, by rule."""


def report(session_id: str, row: Import) -> ImportReport:
    source_map, last = [], row.first - 1
    for run in row.runs:
        if run.messages:
            start, end = SourceID(session_id, last + 1), SourceID(session_id, last + run.messages)
            source_map.append(SourceMapping(run.source, session_id, start, end))
            last = end.sequence
    span = SourceRange(source_map[0].source_start, source_map[-1].source_end) if source_map else SourceRange()
    return ImportReport(
        session_id=session_id,
        source_range=span,
        revision=row.counters.revision,
        imported=row.last - row.first + 1,
        idempotency_key=row.key,
        status="imported",
        source_map=source_map,
        cutover=CutoverState("imported", row.runs[0].source, session_id),
        rollback=RollbackToken(session_id, row.key, row.digest.hex()),
        partial_artifacts=[],
        warnings=[],
        records=sum(run.records for run in row.runs),
        redactions=row.redactions,
    )


def skipped(session_id: str) -> ImportReport:
    """The report of an import that was left out, because it had been erased."""
    return ImportReport(
        session_id=session_id,
        status="erased",
        source_map=[],
        partial_artifacts=[],
        warnings=[f"left out, since it was erased from session {session_id!r}; again=True imports it"],
        records=0,
        redactions={},
    )


def reports(session: OpenSession) -> list[ImportReport]:
    return [report(session.head.session, row) for _, row in session.scope.rows(IMPORTS)]


def catch_up(handle: Handle) -> None:
    """Record the head after a handle's own import or rollback, unless someone else committed a turn."""
    head = handle.owner.read(lambda session: session.head)
    if head.counters.session == handle.seen.revision.session:
        handle.saw(head)


def imported_records(owner: Owner) -> Iterator[ImportRecord]:
    """Each batch is read in a transaction of its own."""
    start: Position = (0,)
    while found := owner.read(partial(_next_batch, start)):
        (number, index), records = found
        yield from records
        start = number, index + 1


def _next_batch(start: Position, session: OpenSession) -> tuple[Position, list[ImportRecord]] | None:
    for position, batch in session.scope.between(IMPORT_BATCHES, start, (2**63,)):
        first = batch.last - sum(count for _, count in batch.records) + 1
        messages = iter(read_messages(session, list(read_events(session, first, batch.last))))
        lines = read(session.scope, batch.outlines).split(b"\n")
        records = []
        for (source, count), line in zip(batch.records, lines, strict=True):
            contents = [message.content for message in islice(messages, count)]
            records.append(ImportRecord(source, join(restore(line, Form.JSON), contents)))
        return position, records
    return None
