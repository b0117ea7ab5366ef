"""`Session.import_records`: any number of records, redacted and batched, landing together.

A small import is one transaction. A large one builds a hidden session, or stores its chunks in an existing
one ahead of the transaction that adds the rows.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, islice

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.blob import Chunk, Inline
from casstore_index.errors import CheckpointConflict, ValidationError
from casstore_index.scope import Scope
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import AuditAction
from casstore_redaction import Policy, Redacted

from ..blobs.read import BLOCK_BYTES
from ..blobs.tree import Draft, Subtree, draft_document, draft_payload
from ..blobs.write import Staging, content_of, place, save
from ..contract import MAX_LABEL_BYTES, check_identifier, check_text, normalize_title
from ..core import audit
from ..core.exclusions import is_excluded
from ..core.owner import HiddenSession, OpenSession, Owner
from ..core.tables import (
    IMPORT_BATCHES,
    IMPORTS,
    Import,
    ImportBatch,
    ImportMark,
    ImportRun,
)
from ..core.values import form_of, redact
from ..payloads.puts import new_payload
from ..payloads.rows import NewPayload, check_retention
from ..turns.commits import Prepared, publish_messages
from ..turns.events import Message, append_events
from ..turns.moves import Handle
from . import outlines
from .outlines import PROVENANCE, ImportRecord, ImportReport, catch_up, report, skipped

_MAX_SOURCE_BYTES = 1024

# One transaction's share.
_BATCH_BYTES = 4 * BLOCK_BYTES
_BATCH_ITEMS = 8192

_SESSION_ERASED = "the session was erased during this import; import it again"

_WITHHELD = b"null"
_NO_OUTLINES = Inline(0, b"")


class _NewBatch(msgspec.Struct):
    records: list[tuple[str, int]] = msgspec.field(default_factory=list)
    messages: list[Prepared] = msgspec.field(default_factory=list)
    times: list[float | None] = msgspec.field(default_factory=list)
    outlines: Draft = _NO_OUTLINES


class _Batcher:
    """Reads one import's records, once. Afterwards its fields describe the records beyond `known`."""

    def __init__(self, owner: Owner, known: Mapping[str, ImportMark]) -> None:
        self._owner = owner
        self._policy = owner.policy
        self._marks_policy = owner.services.policy
        """Without the blocked secrets, so that a source still matches its marks after a scrub."""
        self._chunk_bytes = owner.services.limits.chunk_bytes
        self._known = known
        self._title = ""
        self._lines: list[bytes] = []
        self.size = 0
        self.marks: dict[str, ImportMark] = {}
        self.runs: list[ImportRun] = []
        self.redactions: Counter[str] = Counter()
        self.last = _NewBatch()

    def full_batches(self, records: Iterable[ImportRecord]) -> Iterator[_NewBatch]:
        """Yield every batch but `last`, which is left for the transaction that publishes the import."""
        start = 0
        for record in records:
            outline, messages = self._redact(self._marks_policy, record)
            if not self._is_new(record, outline, messages):
                continue
            if self._policy is not self._marks_policy:
                outline, messages = self._redact(self._policy, record)
            if self.size - start >= _BATCH_BYTES or len(self._lines) + len(self.last.times) >= _BATCH_ITEMS:
                yield self._complete()
                self.last, start = _NewBatch(), self.size
            self._add(record, outline, messages)
            self.size += len(outline.data) + sum(len(content.data) for _, content in messages)
        if not self.marks:
            raise ValidationError("records", "must hold at least one record")
        for source, mark in self.marks.items():
            if mark.records < self._known.get(source, mark).records:
                raise CheckpointConflict(source, "has fewer records than were imported from it before")
        self._complete()

    def digest(self) -> bytes:
        """A digest of all the records, independent of their sources' names."""
        return blake3(name_of(*self.marks.values())).digest()

    def title(self) -> Draft | None:
        """The session's title, or None if it is not valid. Either way the text stays in its record."""
        with suppress(ValidationError):
            if title := normalize_title(self._title):
                return draft_document(self._policy.sanitize(title.encode()))
        return None

    def _redact(
        self, policy: Policy, record: ImportRecord
    ) -> tuple[Redacted, list[tuple[Message, Redacted]]]:
        if not isinstance(record, ImportRecord):
            raise ValidationError("records", f"must each be an ImportRecord, not {type(record).__name__}")
        if not isinstance(record.time, datetime | None):
            raise ValidationError("record.time", "must be a datetime")
        if not isinstance(record.title, str):
            raise ValidationError("record.title", "must be a string")
        check_text("record.source", record.source, _MAX_SOURCE_BYTES)
        outline, messages = outlines.split(record.value)
        for message in messages:
            check_text("message.role", message.role, MAX_LABEL_BYTES)
            check_text("message.kind", message.kind, MAX_LABEL_BYTES)
            check_retention(message.retention)
            if message.tool_call_id != "":
                check_identifier("message.tool_call_id", message.tool_call_id)
        contents = [(message, redact(policy, message.content)) for message in messages]
        return policy.sanitize_value(outline), contents

    def _is_new(
        self, record: ImportRecord, outline: Redacted, messages: list[tuple[Message, Redacted]]
    ) -> bool:
        before = self.marks.get(record.source, ImportMark())
        digest = blake3(name_of(before.digest, outline.data, *[content.data for _, content in messages]))
        mark = self.marks[record.source] = ImportMark(before.records + 1, digest.digest())
        known = self._known.get(record.source, ImportMark())
        if mark.records != known.records or mark == known:
            return mark.records > known.records
        if record.rewritten and mark.records == 1:
            return True
        reason = (
            "was imported before with other records, or under other redaction rules; roll that back first"
        )
        raise CheckpointConflict(record.source, reason)

    def _add(self, record: ImportRecord, outline: Redacted, messages: list[tuple[Message, Redacted]]) -> None:
        batch, source = self.last, record.source
        batch.records.append((source, len(messages)))
        # A host's redactor may break lines. In JSON that is only white space.
        self._lines.append(_WITHHELD if outline.withheld else outline.data.replace(b"\n", b" "))
        batch.times += [record.time.timestamp() if record.time else None] * len(messages)
        for message, redacted in messages:
            content = content_of(redacted, self._chunk_bytes)
            payload = new_payload(self._owner, content, message.retention)
            batch.messages.append(
                Prepared.of(message, message.retention, form_of(message.content), _imported(payload))
            )
            if redacted.counts:
                self.redactions.update(redacted.counts)
        if outline.counts:
            self.redactions.update(outline.counts)
        run = self.runs.pop() if self.runs and self.runs[-1].source == source else ImportRun(source, 0, 0)
        self.runs.append(ImportRun(source, run.records + 1, run.messages + len(messages)))
        self._title = record.title or self._title

    def _complete(self) -> _NewBatch:
        batch = self.last
        batch.outlines = draft_payload(Redacted(b"\n".join(self._lines), {}), self._chunk_bytes)
        self._lines = []
        return batch


def _imported(payload: NewPayload) -> NewPayload:
    return msgspec.structs.replace(payload, is_imported=True)


class _Known(Exception):
    """Raised to abort the write when the session already has this import."""

    def __init__(self, row: Import) -> None:
        self.row = row


class _Excluded(Exception):
    """Raised to abort the import of a source that was erased from the session."""


def was_erased(owner: Owner, source: str) -> bool:
    check_text("source", source, _MAX_SOURCE_BYTES)
    return owner.read(lambda session: is_excluded(owner.index, session.txn, owner.address, [source]))


def import_records(
    handle: Handle, records: Iterable[ImportRecord], key: str | None, again: bool
) -> ImportReport:
    owner = handle.owner
    if key is not None:
        check_identifier("key", key)
    if not isinstance(records, Iterable):
        raise ValidationError("records", "must be an iterable of ImportRecord")
    if not isinstance(again, bool):
        raise ValidationError("again", "must be True or False")
    try:
        with owner.services.blocklist.unchanged():
            row = _Importer(owner, key, again).run(records)
    except _Excluded:
        return skipped(owner.principal.session_id)
    except _Known as known:
        row = known.row
    catch_up(handle)
    return report(owner.principal.session_id, row)


class _Importer:
    def __init__(self, owner: Owner, key: str | None, again: bool) -> None:
        self._owner = owner
        self._again = again
        self._key = key
        self._existed, self._earlier = owner.read(lambda session: (session.scope.exists, _imports(session)))
        self._known = _marks(self._earlier.values()) if key is None else {}
        self._batcher = _Batcher(owner, self._known)

    def run(self, records: Iterable[ImportRecord]) -> Import:
        batches = self._batcher.full_batches(self._screened(records))
        if any(row.key == self._key for row in self._earlier.values()):
            deque(batches, maxlen=0)
        first = next(batches, None)
        if first is not None:
            return (self._add_ahead if self._existed else self._build)(chain([first], batches))
        self._check(self._earlier)
        return self._owner.write(self._finisher([]))

    def _screened(self, records: Iterable[ImportRecord]) -> Iterator[ImportRecord]:
        """Stop at an erased transcript's first record. The last transaction checks every source."""
        rest = iter(records)
        for first in islice(rest, 1):
            yield first  # The batcher validates it.
            if not self._again and was_erased(self._owner, first.source):
                raise _Excluded
        yield from rest

    def _build(self, batches: Iterator[_NewBatch]) -> Import:
        rows: list[Import] = []
        with HiddenSession(self._owner) as hidden:
            for index, batch in enumerate(batches):
                hidden.owner.write(partial(self._append, (1, index), batch))
            finish, now = self._finisher([], index + 1), self._owner.services.clock()

            def last_step(txn: Transaction) -> None:
                session = hidden.owner.open(txn, now)
                rows.append(finish(session))
                session.save_head()

            hidden.publish(last_step)
        return rows[-1]

    def _add_ahead(self, batches: Iterator[_NewBatch]) -> Import:
        staging, finish = Staging(self._owner, _SESSION_ERASED), None
        try:
            finish = self._finisher(list(_stored_ahead(staging, batches)))

            def publish(session: OpenSession) -> Import:
                staging.hand_over(session.scope)
                # Content that the session had already was stored again, and a sweep frees it.
                session.scope.mark()
                return finish(session)

            return self._owner.write(publish, alone=True)
        finally:
            staging.close(was_refused=finish is not None)

    def _finisher(self, staged: list[_NewBatch], appended: int = 0) -> Callable[[OpenSession], Import]:
        """Build the last transaction's work. Call this only after every record has been read."""
        batcher, title, digest = self._batcher, self._batcher.title(), self._batcher.digest()

        def finish(session: OpenSession) -> Import:
            head, earlier = session.head, _imports(session)
            if not self._again and is_excluded(
                session.index, session.txn, self._owner.address, batcher.marks
            ):
                raise _Excluded
            self._check(earlier)
            number = max(earlier, default=0) + 1
            for index, batch in enumerate([*staged, batcher.last], appended):
                self._append((number, index), batch, session)
            given = save(session.scope, title) if title and not head.title else None
            head.title = head.title or given
            marks = {run.source: batcher.marks[run.source] for run in batcher.runs}
            row = Import(
                key=self._key or _default_key(digest),
                digest=digest,
                counters=head.counters,
                runs=batcher.runs,
                marks=marks,
                redactions=dict(batcher.redactions),
                made_session=not self._existed,
                title=given,
            )
            session.scope.put(IMPORTS, (number,), row)
            detail: Detail = {"import": number, "events": row.last - row.first + 1}
            audit.record(
                self._owner.services,
                session.txn,
                session.now,
                AuditAction.IMPORT.value,
                head.principal,
                detail,
                revision=head.counters.session,
                size=batcher.size,
            )
            return row

        return finish

    def _check(self, earlier: dict[int, Import]) -> None:
        """Raises `_Known` for a repeat, and `CheckpointConflict` unless the new records can follow these."""
        batcher, digest = self._batcher, self._batcher.digest()
        for row in earlier.values():
            if row.key == self._key and row.digest != digest:
                raise CheckpointConflict(row.key, "is the key of an import with other content; use a new key")
            if row.digest == digest and self._key in (None, row.key):
                raise _Known(row)
        marks = _marks(earlier.values()) if self._key is None else {}
        for source in batcher.marks:
            if marks.get(source) != self._known.get(source):
                raise CheckpointConflict(source, "was imported or rolled back in the meantime; try again")
        if not batcher.runs:
            raise _Known([row for row in earlier.values() if row.marks.keys() & batcher.marks.keys()][-1])

    def _append(self, position: tuple[int, int], batch: _NewBatch, session: OpenSession) -> None:
        events = publish_messages(self._owner, session, batch.messages, PROVENANCE)
        for event, time in zip(events, batch.times, strict=True):
            event.created = event.created if time is None else time
        append_events(session, events)
        row = ImportBatch(session.head.counters.source, batch.records, save(session.scope, batch.outlines))
        session.scope.put(IMPORT_BATCHES, position, row)


def _stored_ahead(staging: Staging, batches: Iterable[_NewBatch]) -> Iterator[_NewBatch]:
    """The same batches, holding where their chunks are rather than what they are."""
    earlier: list[Subtree] = []
    for batch in batches:
        payloads = [each.payload for each in batch.messages if isinstance(each.payload, NewPayload)]
        drafts = {b"": batch.outlines} | {payload.id: payload.content.draft for payload in payloads}
        if parts := {id: draft for id, draft in drafts.items() if isinstance(draft, Subtree)}:
            chunks = staging.store(partial(_place_under_one_root, list(parts.values()), earlier))
            *settled, root = (Subtree(b"", chunk) for chunk in chunks)
            drafts.update(zip(parts, settled, strict=True))
            earlier = [root]
        messages = [
            replace(each, payload=_with_draft(payload, drafts[payload.id]))
            for each, payload in zip(batch.messages, payloads, strict=True)
        ]
        yield replace(batch, messages=messages, outlines=drafts[b""])


def _place_under_one_root(parts: list[Subtree], earlier: list[Subtree], scope: Scope) -> list[Chunk]:
    chunks = place(scope, parts)
    return chunks + place(scope, [Subtree(b"", [*earlier, *(Subtree(b"", chunk) for chunk in chunks)])])


def _with_draft(payload: NewPayload, draft: Draft) -> NewPayload:
    return replace(payload, content=replace(payload.content, draft=draft))


def _imports(session: OpenSession) -> dict[int, Import]:
    return {number: row for (number,), row in session.scope.rows(IMPORTS)}


def _marks(imports: Iterable[Import]) -> dict[str, ImportMark]:
    return {source: mark for row in imports for source, mark in row.marks.items()}


def _default_key(digest: bytes) -> str:
    return f"import-{digest.hex()[:16]}"
