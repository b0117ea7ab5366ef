"""Every table, and the rows that it holds. Their codes and the order of their fields are the format."""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import IntEnum, StrEnum
from struct import pack, unpack
from typing import Any, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import asdict, replace

from casstore_index.blob import Blob, Chunk, Inline, Withheld
from casstore_index.tables import Bundled, Named, Ordered, Row, name_of
from casstore_index.types import (
    BindingRevision,
    CheckpointID,
    Principal,
    Record,
    RedactionStatus,
    RetentionClass,
    Revision,
    SessionAdmission,
    SourceID,
    SourceRange,
    WorktreeInstance,
    WorktreeInstanceInfo,
    WorktreeInstanceState,
)

from ..contract import CHECKPOINT_PREFIX, checkpoint_key

# Sessions

UNBOUND = BindingRevision("default", "default", 1)
"""What a session that was never given a binding reports."""


class Binding(NamedTuple):
    """A `BindingRevision`, as rows hold it."""

    provider: str
    model: str
    generation: int

    @classmethod
    def of(cls, binding: BindingRevision) -> Self:
        return cls(binding.provider, binding.model, binding.generation)

    @property
    def revision(self) -> BindingRevision:
        return BindingRevision(self.provider, self.model, self.generation)


class Counters(NamedTuple):
    """A `Revision`, as rows hold it. Later ones sort later."""

    session: int
    durable: int
    source: int
    """The sequence of the last event."""

    @classmethod
    def of(cls, revision: Revision) -> Self:
        return cls(revision.session, revision.durable, revision.source)

    @property
    def revision(self) -> Revision:
        return Revision(self.session, self.durable, self.source)

    def advanced(self) -> "Counters":
        return Counters(self.session + 1, self.durable + 1, self.source)

    def with_source(self, source: int) -> "Counters":
        return Counters(self.session, self.durable, source)


AT_START = Counters(0, 0, 0)


class Head(Row):
    workspace: str
    session: str
    subject: str
    capability_digest: str
    incarnation: bytes
    """Tells this session from an earlier one of the same name, which was erased."""
    created: float
    updated: float
    payloads: int = 0
    """How many payloads were ever stored, which is also the last serial number."""
    size: int = 0
    """The bytes of the payloads that can be read."""
    counters: Counters = AT_START
    turns: int = 0
    active: bytes = b""
    """The key of the active checkpoint."""
    oldest: bytes = b""
    """The key of the first checkpoint."""
    bound: Binding | None = None
    title: Blob | None = None
    dir: str = ""
    worktree: str = ""
    worktree_id: str = ""
    """Set if the worktree is a managed one."""
    leased: float | None = None
    """When the lease was last renewed."""
    ended: float | None = None
    """When the session was deleted, in a tombstone; when it was erased, in an archive."""
    is_counted: bool = False
    """Whether the next two fields and `SERIALS` are kept. Not if hidden, ended or of format 1."""
    documents: int = 0
    """The bytes of content in its sized tables."""
    newest: bytes = b""
    """The block of `SERIALS` that the last serial number falls in."""
    revocations: int = 0
    """How many erasures have taken text out of its state that a writer could put back."""
    opening: int = 0
    """The sequence of the imported message whose first words stand for a title. No copy outlives it."""
    packed: int = 0
    """No event after this one is in `PACKED_EVENTS`."""

    @property
    def era(self) -> bytes:
        """It starts with the incarnation, and changes when state that a caller may still have is erased."""
        return self.incarnation + self.revocations.to_bytes(4)

    @property
    def principal(self) -> Principal:
        return Principal(self.workspace, self.session, self.subject)

    @property
    def revision(self) -> Revision:
        return self.counters.revision

    @property
    def binding(self) -> BindingRevision:
        return self.bound.revision if self.bound else UNBOUND

    @property
    def worktree_instance(self) -> WorktreeInstance:
        return WorktreeInstance(self.worktree, self.worktree_id) if self.worktree_id else WorktreeInstance()


HEAD = Ordered(3, "head", Head, inherited=False, sized=False)


class Form(IntEnum):
    TEXT = 0
    BYTES = 1
    JSON = 2


# Chunks

DIGESTS = Named(1, "chunks by digest", Chunk, inherited=False)


class PendingUpload(Row):
    """What an unfinished upload has stored so far. The row keeps those chunks while the beacon is lit."""

    content: Blob


UPLOADS = Named(2, "uploads", PendingUpload, inherited=False, sized=False)


# Holds, retention and erasure


class Retained(Row):
    """Something that its host deleted or overwrote while it was held."""

    kind: str
    about: dict[str, Any]
    """Its identifiers, and never content."""
    retired: float
    content: Blob | None


HELD = Named(4, "holds by target", list[str])
RETAINED = Ordered(5, "retained", Retained, inherited=False)


def session_target(workspace: str, session: str) -> bytes:
    return name_of(workspace, session)


def subject_target(subject: str) -> bytes:
    return name_of(subject)


class HoldRow(Row):
    workspace: str
    session: str
    subject: str
    created: float
    reason: Blob | None

    @property
    def target(self) -> bytes:
        return session_target(self.workspace, self.session) if self.session else subject_target(self.subject)

    @property
    def about(self) -> Principal:
        return Principal(self.workspace, self.session, self.subject)


HOLDS = Named(20, "holds", HoldRow)


IDLE_RULES = Named(21, "retention rules", float)
"""Seconds, by workspace. The empty name stands for every workspace that has no rule of its own."""


class SubjectErasure(Row):
    """An `erase_subject` that takes many commits. If its beacon is out, it was cut short."""

    subject: str
    workspace: str | None
    began: float
    beacon_id: bytes


SUBJECT_ERASURES = Named(22, "subject erasures", SubjectErasure)


class Target(NamedTuple):
    """What a hold kept from an erasure, in one scope. Whatever is begun there later does not match."""

    address: bytes
    subject: str
    incarnation: bytes = b""
    """A session's. It is empty for a catalog, and for a scope that is too damaged to say."""
    entries: tuple[tuple[int, bytes, float], ...] = ()
    """In a subject's catalog, each row's table, key and time of creation."""


class QueueRow(Row):
    """An erasure that waits for holds to be released."""

    action: str
    workspace: str
    name: str
    subject: str
    worktree: str
    worktree_id: str
    requested: float
    actor: str
    targets: list[Target]
    texts: int = 0
    """How many a scrub was given. Its `name` is its run, by which its fingerprints are found."""

    @property
    def about(self) -> Principal:
        return Principal(self.workspace, "" if self.texts else self.name, self.subject)

    @property
    def instance(self) -> WorktreeInstance:
        return WorktreeInstance(self.worktree, self.worktree_id)


class QueueReceipt(Row):
    id: str
    receipt: bytes


QUEUE = Named(70, "queued erasures", QueueRow)
QUEUE_RECEIPTS = Ordered(71, "receipts of queued erasures", QueueReceipt)
"""Keyed by the sequence of the receipt's audit record."""
EXCLUSIONS = Named(72, "excluded imports", bool)


class Shape(NamedTuple):
    """The little about a secret that lets most of a text go unsearched."""

    plain_run: int
    encoded_run: int
    """It lies near so many letters and digits in a row: as it is, and in hex or base64."""
    has_lines: bool


class Spelling(NamedTuple):
    """The fingerprint of one way to write a secret. See `fingerprints`."""

    size: int
    digest: bytes
    first: int
    """Where the first probe's window starts. Each of the others starts one byte later."""
    probes: list[bytes]
    shape: Shape


class FingerprintRow(Row):
    id: str
    workspace: str
    session: str
    subject: str
    """These three are empty if the secret is blocked in the whole store."""
    created: float
    spellings: list[Spelling]
    scrubs: list[tuple[str, int]]
    """The run of each scrub that was given the text, and the text's place among that scrub's."""


FINGERPRINTS = Named(60, "fingerprints", FingerprintRow)
"""By whom the text is blocked for, and its first spelling's digest."""


RECEIPT = Ordered(19, "deletion receipt", bytes)
"""Kept in a tombstone, so that deleting the session again returns the same receipt."""


# Serving


class TokenRow(Row):
    digest: bytes
    name: str
    role: Literal["reader", "writer", "operator"]
    workspace: str
    subject: str
    """These two are empty if the token is not confined to one."""
    created: float
    expires: float | None


TOKENS = Named(90, "tokens", TokenRow)


class AnswerRow(Row):
    asked: bytes
    answer: bytes | None = None
    """None until the call has returned."""
    alive: float = 0
    """When the call was last known to be running."""


ANSWERS = Ordered(91, "answers", AnswerRow)
"""Keyed by the day of the call, and a keyed hash of its id."""


# Payloads


class Payload(Row):
    sha256: bytes
    size: int
    lines: int
    serial: int
    created: float
    content: Blob | None
    """None once revoked."""
    name: Blob | None = None
    redactions: dict[str, int] | None = None
    retention: str = RetentionClass.SESSION.value
    replacement: bytes = b""
    """The cleaned copy that a scrub or a revocation made."""
    is_imported: bool = False
    """Whether only imports have stored it, so that a rollback may erase it."""

    @property
    def is_readable(self) -> bool:
        return not isinstance(self.content, Withheld | None)


class _Payloads(Bundled[Payload]):
    """A digest does not compress, so a bundle leaves it out wherever the row has the content itself."""

    def to_bundle(self, row: Payload) -> bytes:
        is_plain = isinstance(row.content, Inline) and len(row.content.data) == row.size
        return super().to_bundle(replace(row, sha256=b"") if is_plain else row)

    def from_bundle(self, bundled: msgspec.Raw) -> Payload:
        row = super().from_bundle(bundled)
        if not row.sha256 and isinstance(row.content, Inline):
            row.sha256 = hashlib.sha256(row.content.data).digest()
        return row


PAYLOADS = _Payloads(
    7,
    "payloads",
    Payload,
    parts=Ordered(26, "bundled payloads", bytes, inherited=False),
    bins=Ordered(27, "bundles by ref", bytes, inherited=False),
)
SERIALS = Ordered(24, "payloads by serial", bytes, inherited=False)
"""By block of serial numbers: for each payload, its place in the block (1) and its ref (32), sorted."""
ALIASES = Named(8, "inherited refs", bytes)
"""In a fork, maps an ancestor's ref to this session's ref for the same payload."""


# Turns


class Event(Row):
    role: str
    payload: bytes
    """The bytes of its ref, if it has a payload."""
    size: int
    created: float
    form: Form | None = Form.TEXT
    """None if the message's content was given as a ref, and so is read back as one."""
    tool_call_id: str = ""
    kind: str = "message"
    status: str = RedactionStatus.SANITIZED.value
    provenance: str = "host"


EVENTS = Ordered(9, "events", Event)
PACKED_EVENTS = Ordered(53, "packed events", bytes, inherited=False)
"""An import's events, several to a row, keyed by the last. A row of `EVENTS` overrides its copy here."""


ALGORITHM = "verbatim"
"""What a checkpoint made by `commit` names as its algorithm."""

CHECKPOINT_KEY = re.compile(CHECKPOINT_PREFIX + "([0-9a-f]{64})")


class Checkpoint(Row):
    idempotency_key: str
    counters: Counters
    first_sequence: int
    turn: int
    created: float
    context: Blob
    bound: Binding | None = None
    summary: Blob | None = None
    algorithm: str = ALGORITHM
    schema_version: int = 1
    summary_model: str = ""

    def id(self, session_id: str) -> CheckpointID:
        span = SourceRange(
            SourceID(session_id, self.first_sequence), SourceID(session_id, self.counters.source)
        )
        return CheckpointID(
            session_id, span, self.algorithm, self.schema_version, self.summary_model, self.idempotency_key
        )

    def key(self, session_id: str) -> bytes:
        return parse_checkpoint_key(checkpoint_key(self.id(session_id)))

    @property
    def binding(self) -> BindingRevision:
        return self.bound.revision if self.bound else UNBOUND


CHECKPOINTS = Named(10, "checkpoints", Checkpoint)


def format_checkpoint_key(key: bytes) -> str:
    return CHECKPOINT_PREFIX + key.hex()


def parse_checkpoint_key(key: str) -> bytes:
    """A checkpoint key's bytes. Malformed text gives b"", which matches no checkpoint."""
    return bytes.fromhex(match[1]) if (match := CHECKPOINT_KEY.fullmatch(key)) else b""


class Done(Row):
    fingerprint: bytes
    """What a retry's must start with. Empty once forgotten, and then any retry matches."""
    counters: Counters


class Move(Row):
    """An advance or a change of binding. With the checkpoints, these give the head at any past revision."""

    active: bytes
    turns: int
    was_bound: Binding | None


OPERATIONS = Named(11, "operations", Done)
MOVES = Ordered(25, "moves", Move)
"""Keyed by the revision's `session` counter after the move."""


# Imports


class ImportMark(NamedTuple):
    """How many records of a source have been imported, and a digest of all that it had then, as redacted."""

    records: int = 0
    digest: bytes = b""


class ImportRun(NamedTuple):
    """Consecutive records of one source, and how many messages they hold."""

    source: str
    records: int
    messages: int


class Import(Row):
    key: str
    digest: bytes
    counters: Counters
    """The head's, afterwards."""
    runs: list[ImportRun]
    marks: dict[str, ImportMark]
    redactions: dict[str, int]
    made_session: bool
    title: Blob | None
    """The title that it gave the session."""

    @property
    def last(self) -> int:
        return self.counters.source

    @property
    def first(self) -> int:
        return self.last - sum(run.messages for run in self.runs) + 1


class ImportBatch(Row):
    last: int
    """The sequence of the session's last event, once this batch's were added."""
    records: list[tuple[str, int]]
    """Each record's source, or "" for that of the one before, and its number of messages."""
    outlines: Blob
    """One line of JSON for each record."""

    @property
    def first(self) -> int:
        return self.last - sum(count for _, count in self.records) + 1

    def listed(self) -> list[tuple[str, int]]:
        """`records`, with every source spelled out."""
        source = ""
        return [(source := name or source, count) for name, count in self.records]


IMPORTS = Ordered(50, "imports", Import)
IMPORT_BATCHES = Ordered(51, "imported records", ImportBatch)
"""Keyed by the import's number, and then the batch's."""
IMPORT_STAMPS = Named(52, "import stamps", bytes, inherited=False)
"""What an importer noted about the files that it has read. A rollback deletes them all."""


ORIGIN = Ordered(55, "imported from", str, inherited=False)
"""The id of the export that a session came from, so that an interrupted import can resume."""


# Records


class RecordGroup(Row):
    number: int
    last: int = 0
    """The last place that was given out."""
    count: int = 0


class Secret(NamedTuple):
    """A range of a record's content, and what redaction removed there, sealed under the vault key."""

    start: int
    end: int
    sealed: bytes


class Loss(IntEnum):
    """Why a record cannot be had back exactly, even with the vault key. The higher includes the lower."""

    NONE = 0
    ERASED = 1
    """An erasure changed it, or a classifier withheld part of it."""
    NOT_KEPT = 2
    """What redaction removed was not put in the vault, or did not come along in an export."""


class RecordRow(Row):
    key: bytes
    content: Blob
    form: Form = Form.TEXT
    loss: Loss = Loss.NONE
    secrets: tuple[Secret, ...] = ()
    is_plain: bool = False
    """Whether its writer did without the vault. Format 1 does not say, so a rescan takes it that none did."""


LAST_GROUP = Ordered(13, "last record group", int)
GROUPS = Named(14, "record groups", RecordGroup)
PLACES = Named(15, "records by key", tuple[int, int])
RECORDS = Ordered(16, "records", RecordRow)
RECORD_OPERATIONS = Named(92, "record operations", bytes, inherited=False)
"""By operation id, a digest of the names that the write gave. Its values have no part in that."""


# The journal, commands and host state


class Origin(Record, frozen=True):
    """Where an event came from. Its fields are identifiers, in the host's own terms."""

    kind: str = ""
    provider: str = ""
    driver: str = ""
    channel: str = ""
    confidence: str | float = ""


class Labels(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What many events have in common. A block stores each distinct set once."""

    type: str
    execution_id: str
    turn_id: str
    caused_by: str
    origin: Origin


class EventFacts(Row, gc=False):
    """What one event does not share with others. A time of None stands for the block's `appended`."""

    event_id: str
    labels: int
    occurred_at: datetime | None = None
    recorded_at: datetime | None = None


class EventBlock(Row):
    entries: list[EventFacts]
    labels: list[Labels]
    appended: datetime
    payloads: Blob


class StreamRow(Row):
    number: int
    """Zero until the stream is first saved."""
    execution_id: str
    first: int = 1
    head: int = 0
    checkpoint_sequence: int = 0
    checkpoint: Blob | None = None


LAST_STREAM = Ordered(30, "last journal stream", int)
STREAMS = Named(31, "journal streams", StreamRow)
BLOCKS = Ordered(32, "journal events", EventBlock)


ID_HASH_BYTES = 4
ID_SEQUENCE_BYTES = 8


class RecentIds(Row):
    hashes: bytes = b""
    """The packed id hashes of the newest events, ending with the stream's head."""
    buckets: int = 0


class IdBucket(Row, gc=False):
    """Event ids' hashes and sequences, as two packed columns in sequence order. A search scans `hashes`."""

    hashes: bytes = b""
    sequences: bytes = b""

    def sequence(self, index: int) -> int:
        return int.from_bytes(self.sequences[index * ID_SEQUENCE_BYTES : (index + 1) * ID_SEQUENCE_BYTES])

    def entries(self) -> Iterator[tuple[int, int]]:
        hashes = unpack_hashes(self.hashes)
        return zip(hashes, unpack(f">{len(hashes)}Q", self.sequences), strict=True)

    def extend(self, entries: Sequence[tuple[int, int]]) -> None:
        if entries:
            hashes, sequences = zip(*entries, strict=True)
            self.hashes += pack(f">{len(entries)}I", *hashes)
            self.sequences += pack(f">{len(entries)}Q", *sequences)

    def drop_before(self, first: int) -> None:
        if self.sequence(0) < first:
            count = bisect_left(range(len(self.hashes) // ID_HASH_BYTES), first, key=self.sequence)
            self.hashes = self.hashes[count * ID_HASH_BYTES :]
            self.sequences = self.sequences[count * ID_SEQUENCE_BYTES :]


RECENT_IDS = Ordered(33, "recent event ids", RecentIds)
ID_BUCKETS = Ordered(34, "event ids", IdBucket)


def unpack_hashes(hashes: bytes) -> tuple[int, ...]:
    return unpack(f">{len(hashes) // ID_HASH_BYTES}I", hashes)


class CommandStatus(StrEnum):
    PENDING = "pending"
    COMPLETED = "completed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    """The command was admitted and no outcome was recorded, so it may or may not have had its effect."""


class CommandRow(Row):
    execution_id: str
    command_id: str
    fingerprint: str
    created: float
    status: CommandStatus = CommandStatus.PENDING
    result: Blob | None = None
    form: Form = Form.JSON
    error: Blob | None = None

    @property
    def is_finished(self) -> bool:
        return self.status in (CommandStatus.COMPLETED, CommandStatus.FAILED)


COMMANDS = Named(35, "commands", CommandRow)
PENDING_COMMANDS = Named(36, "pending commands", float)
"""When each pending command was admitted. With this, reconciling need not read the finished ones."""


class StateRow(Row):
    host_id: str
    host_name: str
    revision: int = 0
    document: Blob | None = None
    """None until the first update."""
    claimant: bytes = b""
    """While this beacon is lit, only its holder may update."""


STATE = Ordered(37, "host state", StateRow)


# Search


class Sieve(Row, gc=False):
    """Short hashes of some of a segment's words. See `search.sieves`."""

    blocks: int
    has_alphabetic: bool
    """Whether the table has every word that is all ASCII letters."""
    is_complete: bool = False
    """Whether it has every word."""
    codes: int = 0
    slack: int = 0
    """How far an entry may lie from where its code would put it among even steps."""
    highs: bytes = b""
    lows: bytes = b""
    details: bytes = b""
    probes: int = 0
    filter: bytes = b""


class Segment(Row, gc=False):
    spans: bytes
    """Which units each block has, as an encoded list of `Span`."""
    digest: bytes
    """Of those units' places and blobs."""


class SegmentFacts(Row, gc=False):
    number: int
    sieves: int
    passages: int


class Summary(Row, gc=False):
    recipe: str
    stamp: bytes
    """The start of the sealed head that it was made for. Empty if it does not yet cover everything."""
    size: int
    """The session's, at the time."""
    segments: list[SegmentFacts]


SUMMARY = Ordered(80, "search summary", Summary, inherited=False)
SEGMENTS = Ordered(81, "search segments", Segment, inherited=False)
SIEVES = Ordered(82, "search sieves", Sieve, inherited=False)
"""Keyed by the segment's number, and then by the part of all hashes that the sieve is for."""
DERIVED = SUMMARY, SEGMENTS, SIEVES
"""They come from content and are not blobs, so no erasure can edit them. Every purge drops them."""


# Catalogs and worktrees


class CatalogOwner(Row):
    workspace: str
    subject: str


CATALOG_OWNER = Ordered(12, "catalog owner", CatalogOwner)


class CatalogRow(Row):
    """What every catalog row has: a name, and the worktree that it belongs to."""

    name: str
    worktree: str
    worktree_id: str
    """Set if the worktree is a managed one."""

    @property
    def instance(self) -> WorktreeInstance:
        return WorktreeInstance(self.worktree, self.worktree_id) if self.worktree_id else WorktreeInstance()

    @property
    def facts(self) -> dict[str, Any]:
        """Everything but content."""
        return {field: value for field, value in asdict(self).items() if field != "content"}


class SnapshotRow(CatalogRow):
    dir: str
    created: float
    updated: float
    model: str
    provider: str
    turn_count: int
    token_count: int
    message_count: int
    session_revision: int | None
    content: Blob


class Admission(CatalogRow):
    agent: str
    digest: str
    names: list[str]

    @property
    def record(self) -> SessionAdmission:
        return SessionAdmission(self.agent, self.digest, self.names)


class Route(CatalogRow):
    """A route's `name` is the name of its worktree."""

    dir: str
    created: float
    updated: float


COPIES = Named(40, "snapshots", SnapshotRow)
PROJECTION = Ordered(41, "projection", SnapshotRow, inherited=False)
"""Kept in the session's own scope, so that every erasure from the session covers it too."""
ADMISSIONS = Named(42, "admissions", Admission)
ROUTES = Named(43, "routes", Route)


class Instance(Row):
    worktree: str
    id: str
    path: str
    state: WorktreeInstanceState

    @property
    def info(self) -> WorktreeInstanceInfo:
        return WorktreeInstanceInfo(WorktreeInstance(self.worktree, self.id), self.path, self.state)


INSTANCES = Named(6, "worktree instances", Instance)
"""In the workspace's scope, by `instance_name`. It changes only under the whole store's lock."""
LIVE_INSTANCES = Named(44, "live worktree instances", str)
"""By worktree, the id of its one instance that is not deleted."""
