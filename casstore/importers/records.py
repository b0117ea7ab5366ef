"""`Session.import_records`: any number of records, redacted and batched, landing together.

A small import is one transaction. A large one builds a hidden session, or stores its chunks in an existing
one ahead of the transaction that adds the rows.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.blob import Blob, Chunk, Inline
from casstore_index.errors import CheckpointConflict, ValidationError
from casstore_index.scope import Scope
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import AuditAction
from casstore_redaction import Redacted

from ..blobs.read import BLOCK_BYTES
from ..blobs.tree import Draft, Subtree, draft_bulk, draft_document
from ..blobs.write import Staging, content_of, place, save
from ..contract import check_identifier, check_text, normalize_title
from ..conversation.parts import interpret
from ..core import audit
from ..core.exclusions import end_suspension, is_excluded
from ..core.owner import HiddenSession, OpenSession, Owner
from ..core.tables import (
    IMPORT_BATCHES,
    IMPORT_STAMPS,
    IMPORTS,
    PAYLOADS,
    Counters,
    Import,
    ImportBatch,
    ImportMark,
    ImportRun,
)
from ..payloads.rows import NewPayload
from ..turns.commits import Prepared, publish_messages
from ..turns.events import Message, append_packed, read_events, read_messages
from ..turns.moves import Handle
from . import outlines
from .holdings import holdings
from .outlines import PROVENANCE, ImportRecord, ImportReport, SplitRecord, catch_up, report, skipped
from .splitter import MAX_SOURCE_BYTES, Splitter

# One transaction's share.
_BATCH_BYTES = 4 * BLOCK_BYTES
_BATCH_ITEMS = 8192

_SESSION_ERASED = "the session was erased during this import; import it again"

_OPENING_EVENTS = 256
_MAX_STAMP_BYTES = 1024
_NO_OUTLINES = Inline(0, b"")


class _NewBatch(msgspec.Struct):
    records: list[tuple[str, int]] = msgspec.field(default_factory=list)
    messages: list[Prepared] = msgspec.field(default_factory=list)
    times: list[float | None] = msgspec.field(default_factory=list)
    outlines: Draft = _NO_OUTLINES


class _Batcher:
    """Reads one import's records, once. Afterwards its fields describe those that were not held already."""

    def __init__(self, owner: Owner, earlier: Mapping[int, Import], is_keyed: bool) -> None:
        self._owner = owner
        self._policy = owner.policy
        self._digest_policy = owner.services.policy if is_keyed else self._policy
        """A key stands for its content even after a scrub, so its digest leaves out the blocked secrets."""
        self._chunk_bytes = owner.services.limits.chunk_bytes
        self._holding = holdings(owner, earlier)
        self._title = ""
        self._lines: list[bytes] = []
        self._runs: list[list[Any]] = []
        self._messages = 0
        self.size = 0
        self.marks: dict[str, ImportMark] = {}
        """Of every record that was read."""
        self.opening = 0
        """The place among the new messages, from 1, of the user's first words."""
        self.redactions: Counter[str] = Counter()
        self.last = _NewBatch()

    @property
    def runs(self) -> list[ImportRun]:
        return [ImportRun(*run) for run in self._runs]

    def full_batches(self, records: Iterable[ImportRecord]) -> Iterator[_NewBatch]:
        """Yield every batch but `last`, which is left for the transaction that publishes the import."""
        start = 0
        for record in self._new(records):
            if self.size - start >= _BATCH_BYTES or len(self._lines) + len(self.last.times) >= _BATCH_ITEMS:
                yield self._complete()
                self.last, start = _NewBatch(), self.size
            self._add(record)
        if not self.marks:
            raise ValidationError("records", "must hold at least one record")
        for holding in filter(None, map(self._holding, self.marks)):
            holding.finish()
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

    def _new(self, records: Iterable[ImportRecord]) -> Iterator[SplitRecord]:
        splitter = Splitter(self._owner)
        for group in splitter.groups(records):
            split = list(splitter.redact(self._policy, group))
            is_alike = self._digest_policy is self._policy
            for record in split if is_alike else splitter.redact(self._digest_policy, group):
                count, before = self.marks.get(record.source) or ImportMark()
                named = name_of(before, record.redacted.data, *[part.redacted.data for part in record.parts])
                self.marks[record.source] = ImportMark(count + 1, blake3(named).digest())
            for record in split:
                holding = self._holding(record.source)
                if (earlier := holding.match(record) if holding else {}) is not None:
                    yield self._without(earlier, record) if earlier else record

    def _without(self, earlier: dict[int, int], record: SplitRecord) -> SplitRecord:
        """A record's later version, which points to those of its messages that are stored."""

        def is_erased(session: OpenSession) -> bool:
            events = (event for each in earlier.values() for _, event in read_events(session, each, each))
            rows = session.scope.get_many(PAYLOADS, [event.payload for event in events])
            return any(row and row.content is None for row in rows)

        count = len(record.parts)
        outline = outlines.pointing_back(record.outline, count, earlier, self._owner.read(is_erased))
        parts = [part for place, part in enumerate(record.parts) if place not in earlier]
        return replace(record, redacted=self._policy.sanitize_value(outline), parts=parts)

    def _add(self, record: SplitRecord) -> None:
        batch, source, count = self.last, record.source, len(record.parts)
        if is_new_run := not self._runs or self._runs[-1][0] != source:
            self._runs.append([source, 0, 0])
        self._runs[-1][1] += 1
        self._runs[-1][2] += count
        batch.records.append((source if is_new_run or not batch.records else "", count))
        batch.times += [record.time] * count
        self._lines.append(record.line)
        self._note(record.redacted)
        for part in record.parts:
            message = part.message
            content = content_of(part.redacted, self._chunk_bytes, part.sha256, is_bundled=True)
            payload = NewPayload(part.id, content, message.retention, is_imported=True)
            batch.messages.append(Prepared.of(message, message.retention, part.form, payload))
            self._note(part.redacted)
            self._messages += 1
            if not self.opening and _is_users_words(message):
                self.opening = self._messages
        self._title = record.title or self._title

    def _note(self, redacted: Redacted) -> None:
        self.size += len(redacted.data)
        if redacted.counts:
            self.redactions.update(redacted.counts)

    def _complete(self) -> _NewBatch:
        batch = self.last
        batch.outlines = draft_bulk(Redacted(b"\n".join(self._lines), {}))
        self._lines = []
        return batch


def _is_users_words(message: Message) -> bool:
    if (message.role, message.kind) != ("user", "message") or not isinstance(message.content, str):
        return False
    return bool(message.content.strip()) and interpret(message.content, "user").kind == "message"


def _opening_before(session: OpenSession, sequence: int) -> int:
    """The user's first words in a session that has not noted them, if they lie near its start."""
    events = list(read_events(session, 1, min(sequence - 1, _OPENING_EVENTS)))
    said = read_messages(session, [(at, event) for at, event in events if event.role == "user"])
    return next((message.sequence for message in said if _is_users_words(message)), 0)


class _Known(Exception):
    """Raised to abort the write when the session already has this import."""

    def __init__(self, row: Import) -> None:
        self.row = row


class _Excluded(Exception):
    """Raised to abort the import of a source that was erased from the session."""


def was_erased(owner: Owner, source: str) -> bool:
    check_text("source", source, MAX_SOURCE_BYTES)
    return owner.read(lambda session: is_excluded(owner.index, session.txn, owner.address, [source]))


def stamps_of(owner: Owner) -> dict[str, bytes]:
    return owner.read(lambda session: {name.decode(): row for name, row in session.scope.rows(IMPORT_STAMPS)})


def import_records(
    handle: Handle,
    records: Iterable[ImportRecord],
    key: str | None,
    again: bool,
    stamps: Mapping[str, bytes] | None,
    dry_run: bool,
) -> ImportReport:
    owner = handle.owner
    if key is not None:
        check_identifier("key", key)
    if not isinstance(records, Iterable):
        raise ValidationError("records", "must be an iterable of ImportRecord")
    for field, flag in ("again", again), ("dry_run", dry_run):
        if not isinstance(flag, bool):
            raise ValidationError(field, "must be True or False")
    stamps = {} if stamps is None else stamps
    if not isinstance(stamps, Mapping):
        raise ValidationError("stamps", "must be a mapping")

    def run() -> Import:
        importer = _Importer(owner, key, again, stamps)
        try:
            return importer.rehearse(records) if dry_run else importer.run(records)
        except _Known as known:
            if stamps and not dry_run:
                importer.stamp()
            return known.row

    blocklist = owner.services.blocklist
    try:
        if isinstance(records, Sequence):  # It can be read again if a scrub overtakes the import.
            blocklist.refresh()
            row = blocklist.enforce(run)
        else:
            with blocklist.unchanged():
                row = run()
    except _Excluded:
        return skipped(owner.principal.session_id)
    catch_up(handle)
    return report(owner.principal.session_id, row)


class _Importer:
    def __init__(self, owner: Owner, key: str | None, again: bool, stamps: Mapping[str, bytes]) -> None:
        self._owner = owner
        self._again = again
        self._key = key
        self._stamps = stamps
        self._existed, self._earlier = owner.read(lambda session: (session.scope.exists, _imports(session)))
        self._known = _marks(self._earlier.values()) if key is None else {}
        self._batcher = _Batcher(owner, self._earlier if key is None else {}, key is not None)

    def rehearse(self, records: Iterable[ImportRecord]) -> Import:
        """The row that `run` would write."""
        deque(self._batcher.full_batches(self._screened(records)), maxlen=0)

        def foresee(session: OpenSession) -> Import:
            self._admit(session)
            counters, added = session.head.counters, sum(run.messages for run in self._batcher.runs)
            return self._row(counters.with_source(counters.source + added), None)

        return self._owner.read(foresee)

    def stamp(self) -> None:
        """Keep the stamps of an import that had nothing new. To its expiry, the session stays idle."""

        def put(txn: Transaction) -> None:
            session = self._owner.open(txn)
            if session.scope.exists and _marks(_imports(session).values()) == _marks(self._earlier.values()):
                self._put_stamps(session)

        if not self._stamps.items() <= stamps_of(self._owner).items():
            self._owner.index.write(put, [self._owner.address])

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
        batcher, title = self._batcher, self._batcher.title()

        def finish(session: OpenSession) -> Import:
            head = session.head
            number = max(self._admit(session), default=0) + 1
            for index, batch in enumerate([*staged, batcher.last], appended):
                self._append((number, index), batch, session)
            given = save(session.scope, title) if title and not head.title else None
            head.title = head.title or given
            row = self._row(head.counters, given)
            if batcher.opening and not head.opening:
                head.opening = _opening_before(session, row.first) or row.first + batcher.opening - 1
            session.scope.put(IMPORTS, (number,), row)
            self._put_stamps(session)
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

    def _admit(self, session: OpenSession) -> dict[int, Import]:
        """Check that the records that were read may be added now, and give the imports that they follow."""
        sources = self._batcher.marks
        if self._again:
            end_suspension(session.index, self._owner.address, session.txn)
        elif is_excluded(session.index, session.txn, self._owner.address, sources):
            raise _Excluded
        self._check(earlier := _imports(session))
        return earlier

    def _row(self, counters: Counters, title: Blob | None) -> Import:
        batcher, digest, runs = self._batcher, self._batcher.digest(), self._batcher.runs
        marks: dict[str, ImportMark] = {}
        for source, records, _ in runs:
            before = marks.get(source) or self._known.get(source, ImportMark())
            marks[source] = ImportMark(before.records + records, batcher.marks[source].digest)
        return Import(
            key=self._key or _default_key(digest),
            digest=digest,
            counters=counters,
            runs=runs,
            marks=marks,
            redactions=dict(batcher.redactions),
            made_session=not self._existed,
            title=title,
        )

    def _put_stamps(self, session: OpenSession) -> None:
        for name, stamp in self._stamps.items():
            check_text("stamps", name, MAX_SOURCE_BYTES)
            if not isinstance(stamp, bytes) or len(stamp) > _MAX_STAMP_BYTES:
                raise ValidationError("stamps", f"must each be bytes, at most {_MAX_STAMP_BYTES}")
            session.scope.put(IMPORT_STAMPS, name.encode(), stamp)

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
        events = publish_messages(self._owner, session, batch.messages, PROVENANCE, in_bulk=True)
        for event, time in zip(events, batch.times, strict=True):
            event.created = event.created if time is None else time
        append_packed(session, events)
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
