"""A session's payloads, events and checkpoints, and the requests that move its head."""

import builtins
from enum import StrEnum

from .base import Record, Uint32, Uint64
from .catalog import WorktreeInstance
from .principal import Principal


class RetentionClass(StrEnum):
    """How long a payload is kept: as long as its session, or past the session's deletion."""

    SESSION = "session"
    COMPLIANCE = "compliance"


class ContentRef(Record, frozen=True):
    """A payload's address, derived from its owner and its redacted content. `str()` gives the `ctxp_` ref."""

    ref: str = ""
    namespace: str = ""
    sha256: str = ""
    workspace_id: str = ""
    session_id: str = ""
    subject_id: str = ""
    size: int = 0

    def __str__(self) -> str:
        return self.ref


class PayloadRecord(Record, frozen=True):
    """A payload as a commit carries it. Without `data`, it is a digest and a size only."""

    _content = ("data",)

    ref: ContentRef = ContentRef()
    retention: str = ""
    revoked: bool = False
    data: bytes | None = None


class SanitizedPayload(Record, frozen=True):
    """A payload after redaction. One that is `hash_only` has no bytes."""

    _content = ("bytes",)

    ref: ContentRef = ContentRef()
    bytes: builtins.bytes | None = None
    hash_only: bool = False
    dereferenceable: bool = False
    revoked: bool = False
    retention: str = ""


class RedactionStatus(StrEnum):
    """What the store kept of an event's payload: redacted bytes, a digest, or nothing since it had none."""

    SANITIZED = "sanitized"
    HASH_ONLY = "hash-only"
    METADATA = "metadata"


class Revision(Record, frozen=True):
    """A session's head. Commits and advances add 1 to `session` and `durable`; `source` counts events."""

    session: Uint64 = 0
    durable: Uint64 = 0
    source: Uint64 = 0


class BindingRevision(Record, frozen=True):
    """The provider and model that a session talks to. Generations start at 1."""

    provider: str = ""
    model: str = ""
    generation: Uint64 = 0


class SourceID(Record, frozen=True):
    """An event's place in its session."""

    session_id: str = ""
    sequence: Uint64 = 0


class SourceRange(Record, frozen=True):
    """Consecutive events of one session, both ends included."""

    start: SourceID = SourceID()
    end: SourceID = SourceID()


class SourceEvent(Record, frozen=True):
    """One entry in a session's log. Its content is the payload that `payload_ref` names."""

    id: SourceID = SourceID()
    kind: str = ""
    role: str = ""
    tool_call_id: str = ""
    payload_ref: str = ""
    provenance: str = ""
    redaction_status: str = ""
    size: int = 0


class CheckpointID(Record, frozen=True):
    """Which events a checkpoint covers, and how and by which operation it was made."""

    session_id: str = ""
    source_range: SourceRange = SourceRange()
    algorithm: str = ""
    schema_version: Uint32 = 0
    summary_model: str = ""
    idempotency_key: str = ""


class CheckpointRecord(Record, frozen=True):
    """The context that a session resumes from, as of one revision."""

    _content = ("active_context", "summary_metadata")

    id: CheckpointID = CheckpointID()
    revision: Revision = Revision()
    binding: BindingRevision = BindingRevision()
    source_range: SourceRange = SourceRange()
    active_context: bytes | None = None
    summary_metadata: bytes | None = None
    turn_id: Uint64 = 0
    complete: bool = False


class Snapshot(Record, frozen=True):
    """A whole session as read: its head, active checkpoint and events."""

    revision: Revision = Revision()
    binding: BindingRevision = BindingRevision()
    active: CheckpointRecord = CheckpointRecord()
    source: list[SourceEvent] | None = None
    tombstoned: bool = False


class EnsureSessionRequest(Record, frozen=True):
    """Create a session unless it exists."""

    principal: Principal = Principal()
    binding: BindingRevision = BindingRevision()
    dir: str = ""
    worktree: str = ""
    worktree_instance: WorktreeInstance = WorktreeInstance()


class CommitRequest(Record, frozen=True):
    """One turn: events, payloads and a checkpoint, to land together if the head is still `expected`."""

    _content = ("active_context",)

    operation_id: str = ""
    principal: Principal = Principal()
    session_id: str = ""
    expected: Revision = Revision()
    expected_binding: BindingRevision = BindingRevision()
    new_source_events: list[SourceEvent] | None = None
    payloads: list[PayloadRecord] | None = None
    checkpoint: CheckpointRecord = CheckpointRecord()
    active_context: bytes | None = None
    new_session: Uint64 = 0
    new_durable: Uint64 = 0
    new_source_sequence: Uint64 = 0
    new_binding: BindingRevision = BindingRevision()
    turn_id: Uint64 = 0
    base_digest: str = ""
    fingerprint: str = ""
    worktree_instance: WorktreeInstance = WorktreeInstance()


class AdvanceRequest(Record, frozen=True):
    """Move the head without new events: rebind, and either clear or switch the active checkpoint."""

    operation_id: str = ""
    principal: Principal = Principal()
    session_id: str = ""
    expected: Revision = Revision()
    expected_binding: BindingRevision = BindingRevision()
    new_session: Uint64 = 0
    new_durable: Uint64 = 0
    new_source_sequence: Uint64 = 0
    new_binding: BindingRevision = BindingRevision()
    active_checkpoint_id: str = ""
    clear_active: bool = False
    reason: str = ""
    worktree_instance: WorktreeInstance = WorktreeInstance()
