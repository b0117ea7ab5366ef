"""How an imported record is stored: as its messages, and an *outline* with a gap in place of each.

A gap is NUL and the message's number, or `@` and its event's sequence if an earlier version of the
record stored it. After `#`, either stands for the message's numbered lines, without their numbers. Under the
key NUL and `...`, a gap is some of the object's own fields. A real string that starts with NUL gets a second.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import msgspec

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
from casstore_redaction import Redacted
from casstore_redaction.structured import MAX_NESTING, encode_json

from ..blobs.read import read
from ..core.owner import OpenSession, Owner
from ..core.tables import IMPORT_BATCHES, IMPORTS, Form, Import, ImportBatch
from ..core.values import parse_json, restore
from ..turns.events import Message, read_events, read_messages
from ..turns.moves import Handle

_GAP = "\0"
_SPREAD = "\0..."
_GAP_PARTS = re.compile(r"\0(#?)(@?)(\d{1,18})")
_POINTER = re.compile(rb'(?<!\\)"\\u0000#?@(\d{1,18})"')
# Claude Code shows a model a file with numbered lines, and keeps a second copy without the numbers.
_NUMBERED = re.compile(r"^ *\d+[→\t](.*)", re.MULTILINE)
# Hosts often repeat a tool's output elsewhere in its record. A shorter match may be chance, and saves little.
_MIN_REPEAT = 64
_PLAIN = frozenset({int, bool, type(None)})
_CONTAINERS = (dict, list, tuple)
_WITHHELD = b"null"

PROVENANCE = "legacy"
ERASED = "[revoked]"


class Part(msgspec.Struct, frozen=True, gc=False):
    """A record's message, redacted."""

    message: Message
    form: Form
    redacted: Redacted
    sha256: bytes
    id: bytes
    """The bytes of its ref."""


class SplitRecord(msgspec.Struct, frozen=True, gc=False):
    """A record on its way in."""

    source: str
    time: float | None
    title: str
    rewritten: bool
    json: bytes
    """The outline. Parsed ones would keep the garbage collector busy, and are seldom needed."""
    redacted: Redacted
    parts: list[Part]

    @property
    def outline(self) -> Any:
        return parse_json(self.json)

    @property
    def line(self) -> bytes:
        # A host's redactor may break lines. In JSON that is only white space.
        return _WITHHELD if self.redacted.withheld else self.redacted.data.replace(b"\n", b" ")

    def value(self) -> Any:
        return join(self.outline, [part.message.content for part in self.parts])


def split(record: Any) -> tuple[Any, list[Message]]:
    """The outline, which holds only what JSON can, and the messages in the record's order."""
    messages: list[Message] = []
    return _cut([record], messages, {}, -1)[0], messages


def _cut(value: Any, messages: list[Message], gaps: dict[str, str], depth: int) -> Any:
    """This visits every field that is imported, so it copies only what changes, and checks as it goes."""
    if depth >= MAX_NESTING:
        raise ValidationError("value", f"it nests deeper than {MAX_NESTING} levels, or holds itself")
    outline, is_object = value, isinstance(value, dict)
    for key, item in value.items() if is_object else enumerate(value):
        if is_object and type(key) is not str:
            if (
                key is ... is next(iter(value))
                and isinstance(item, Message)
                and isinstance(item.content, dict)
            ):
                spelled = {_SPREAD if name is ... else name: each for name, each in value.items()}
                return _cut(spelled, messages, gaps, depth)
            encode_json({key: None})
        kind = type(item)
        if kind is str:
            if item >= "\1" and not (gaps and len(item) >= _MIN_REPEAT):
                continue
            new = gaps.get(item) or (_GAP + item if item[:1] == _GAP else item)
        elif kind in _PLAIN:
            continue
        elif kind is dict or kind is list or isinstance(item, _CONTAINERS):
            new = _cut(item, messages, gaps, depth + 1) if item else item
        elif isinstance(item, Message):
            new = f"{_GAP}{len(messages)}"
            messages.append(item)
            if isinstance(item.content, str) and len(item.content) >= _MIN_REPEAT:
                gaps[item.content] = new
                if _NUMBERED.match(item.content) and len(plain := _unnumbered(item.content)) >= _MIN_REPEAT:
                    gaps.setdefault(plain, f"{_GAP}#{new[1:]}")
        else:
            encode_json(item)
            new = _GAP + item if isinstance(item, str) and item[:1] == _GAP else item
        if new is not item:
            if outline is value:
                outline = dict(value) if is_object else list(value)
            outline[key] = new
    return outline


def _unnumbered(text: str) -> str:
    return "\n".join(_NUMBERED.findall(text))


def pointing_back(outline: Any, count: int, earlier: Mapping[int, int], is_erased: bool) -> Any:
    """The outline, with the messages at the places in `earlier` left to the events that hold them already.

    If one of those `is_erased`, so is the record's other prose, which may repeat it.
    """
    fresh = iter(range(count))
    targets = [f"@{earlier[place]}" if place in earlier else next(fresh) for place in range(count)]

    def point(text: str) -> str:
        if gap := _GAP_PARTS.fullmatch(text):
            return f"{_GAP}{gap[1]}{targets[int(gap[3])]}"
        return ERASED if is_erased and len(text.split(maxsplit=1)) > 1 else text

    return _map(point, outline)


def pointed_to(line: bytes) -> list[int]:
    """The sequences of the messages that a stored outline leaves to earlier events."""
    return list(map(int, _POINTER.findall(line)))


def join(outline: Any, contents: Sequence[Any], earlier: Callable[[int], Any] = lambda sequence: None) -> Any:
    """The record again, with each message's content in its place."""

    def fill(text: str) -> Any:
        if text[:1] != _GAP:
            return text
        if not (gap := _GAP_PARTS.fullmatch(text)):
            return text[1:]
        content = earlier(int(gap[3])) if gap[2] else contents[int(gap[3])]
        return (_unnumbered(content) or content) if gap[1] and isinstance(content, str) else content

    return _map(fill, outline)


def fits(outline: Any, count: int) -> bool:
    """Whether that many messages fill every gap."""
    try:
        join(outline, range(count))
    except IndexError:
        return False
    return True


def _map(change: Callable[[str], Any], value: Any, depth: int = 0) -> Any:
    """Change each string. Plain loops, because a comprehension would double the stack's depth."""
    if depth > MAX_NESTING:
        raise ValidationError("value", f"it nests deeper than {MAX_NESTING} levels, or holds itself")
    if isinstance(value, dict):
        entries = {}
        for key, item in value.items():
            new = entries[key] = _map(change, item, depth + 1)
            if key == _SPREAD and isinstance(item, str) and isinstance(new, dict):
                del entries[key]
                entries.update(new)
        return entries
    if isinstance(value, list | tuple):
        items = []
        for item in value:
            items.append(_map(change, item, depth + 1))
        return items
    return change(value) if isinstance(value, str) else value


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
    """Whether its source may lose or change records, rather than being a log that only grows."""
    sequences: tuple[int, ...] = ()
    """Once it is stored, those of its messages. A record's later version shares those that it kept."""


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


def continued(row: Import) -> dict[str, int]:
    """For each of an import's sources, how many records the imports that it continues had stored."""
    before = {source: mark.records for source, mark in row.marks.items()}
    for run in row.runs:
        before[run.source] = before.get(run.source, 0) - run.records
    return before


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
        return position, records_in(session, batch)
    return None


def records_in(session: OpenSession, batch: ImportBatch, gone: Any = None) -> list[ImportRecord]:
    """`gone` stands for content that was revoked or withheld."""

    def contents(first: int, last: int) -> Iterator[Any]:
        for message in read_messages(session, list(read_events(session, first, last))):
            yield gone if message.revoked or message.hash_only else message.content

    def earlier(sequence: int) -> Any:
        return next(contents(sequence, sequence), gone)

    own, lines = contents(batch.first, batch.last), read(session.scope, batch.outlines).split(b"\n")
    records, start = [], batch.first
    for (source, count), line in zip(batch.listed(), lines, strict=True):
        value = join(restore(line, Form.JSON), list(islice(own, count)), earlier)
        sequences = sorted({*pointed_to(line), *range(start, start + count)})
        records.append(ImportRecord(source, value, sequences=tuple(sequences)))
        start += count
    return records
