"""The contract's rules for each record, and the fingerprints by which a retry is recognised.

The order of the checks and the field that each one names are part of the contract: a request that breaks
several rules is refused for the first.
"""

from collections.abc import Sequence

import msgspec

from casstore_index.types import (
    AdvanceRequest,
    BindingRevision,
    CheckpointID,
    CheckpointRecord,
    CommitRequest,
    ContentRef,
    Limits,
    PayloadRecord,
    Principal,
    Revision,
    SourceEvent,
    SourceID,
    SourceRange,
    WorktreeInstance,
    exceeds,
)
from casstore_index.types.base import SPACES, check_identifier, check_name, check_text
from casstore_redaction.errors import ValidationError

from .canonical import encode
from .codec import ListOf, Nullable, check_type, field_tree, record_tree
from .refs import HASH_PREFIX, NAMESPACE, check_digest, digest

CHECKPOINT_PREFIX = "ctxc_"


MAX_PAYLOAD_REFERENCE_BYTES = 256
MAX_LABEL_BYTES = 256
"""The bound on an event's kind, role, provenance and redaction status, and on an advance's reason."""
MAX_ALGORITHM_BYTES = 64
MAX_SOURCE_RANGE_EVENTS = 100_000
MAX_AUDIT_BYTES = 1024
"""The bound on an audit record's canonical JSON, for a host that writes them."""

_UNCAPPED = Limits()


def fingerprint(request: CommitRequest | AdvanceRequest) -> str:
    """The hex SHA-256 of a request's canonical JSON, with a commit's own `fingerprint` left empty."""
    if isinstance(request, CommitRequest):
        return digest(encode(record_tree(request) | {"fingerprint": ""}))
    if isinstance(request, AdvanceRequest):
        return digest(encode(record_tree(request)))
    raise ValidationError("request", f"must be CommitRequest or AdvanceRequest, not {type(request).__name__}")


def checkpoint_key(id: CheckpointID) -> str:
    """The `ctxc_` string that names a checkpoint."""
    return CHECKPOINT_PREFIX + digest(encode(field_tree("checkpoint.id", id, CheckpointID)))


def validate(record: msgspec.Struct, limits: Limits | None = None) -> None:
    """Raise `ValidationError` for the first rule that the record breaks.

    Every record's fields must have their declared types; that is checked first, and is all that some
    records require. A principal need not have a capability, since JSON carries none.
    """
    limits = _UNCAPPED if limits is None else check_type("limits", limits, Limits)
    field_tree("record", record, msgspec.Struct)
    match record:
        case CommitRequest():
            _commit(record, limits)
        case AdvanceRequest():
            _advance(record)
        case CheckpointRecord():
            _checkpoint(record, limits)
        case CheckpointID():
            _checkpoint_id(record)
        case PayloadRecord():
            _payload(record)
        case ContentRef():
            _content_ref(record)
        case SourceEvent():
            _event(record)
        case SourceRange():
            _source_range(record)
        case SourceID():
            _source_id(record)
        case BindingRevision():
            _binding(record)
        case WorktreeInstance():
            _worktree_instance(record)
        case Principal():
            _owner("principal", record)


def validate_source_events(
    events: Sequence[SourceEvent] | None, session_id: str, first_sequence: int
) -> None:
    """Refuse events unless each is valid, is of this session, and they count up from `first_sequence`."""
    field_tree("source_events", events, Nullable(ListOf(SourceEvent)))
    check_identifier("session_id", session_id)
    field_tree("first_sequence", first_sequence, range(2**64))
    _events("source_events", events or (), session_id, first_sequence)


def _require(holds: object, field: str, reason: str) -> None:
    if not holds:
        raise ValidationError(field, reason)


def check_within(size: int, bound: int, field: str, unit: str = "bytes") -> None:
    """Refuse a size that is over its limit. A limit of zero allows everything."""
    if exceeds(size, bound):
        raise ValidationError(field, f"{size} {unit} is over the limit of {bound}")


def _commit(request: CommitRequest, limits: Limits) -> None:
    _operation(request)
    check_digest("base_digest", request.base_digest)
    check_digest("fingerprint", request.fingerprint)
    _require(request.fingerprint == fingerprint(request), "fingerprint", "is not this request's")
    _binding(request.expected_binding)
    _worktree_instance(request.worktree_instance)
    _binding(request.new_binding)
    _next_revision(request)
    _commit_events(request, limits)
    for payload in request.payloads or ():
        _payload(payload)
        _require(
            _owner_of(payload.ref) == _owner_of(request.principal), "payloads", "must be the principal's"
        )
    _commit_checkpoint(request, limits)


def _commit_events(request: CommitRequest, limits: Limits) -> None:
    events = request.new_source_events or ()
    _require(
        request.new_source_sequence == request.expected.source + len(events),
        "new_source_sequence",
        "must be expected.source plus the number of events",
    )
    check_within(len(events), limits.commit_events, "new_source_sequence", "events")
    _events("new_source_events", events, request.session_id, request.expected.source + 1)
    check_within(sum(event.size for event in events), limits.commit_event_bytes, "new_source_events")


def _commit_checkpoint(request: CommitRequest, limits: Limits) -> None:
    checkpoint = request.checkpoint
    _checkpoint(checkpoint, limits)
    revision = Revision(request.new_session, request.new_durable, request.new_source_sequence)
    _require(checkpoint.revision == revision, "checkpoint.revision", "must be the request's new revision")
    _require(checkpoint.binding == request.new_binding, "checkpoint.binding", "must be new_binding")
    _require(request.turn_id == checkpoint.turn_id, "turn_id", "must be the checkpoint's")
    _require(
        request.active_context == checkpoint.active_context, "active_context", "must be the checkpoint's"
    )
    check_within(len(request.active_context or b""), limits.session_state_bytes, "active_context")
    start, end = checkpoint.source_range.start.sequence, checkpoint.source_range.end.sequence
    _require(
        start <= request.expected.source + 1 and end == request.new_source_sequence,
        "checkpoint.source_range",
        "must cover the new events and end at the session's last",
    )
    _require(checkpoint.complete, "checkpoint.complete", "must be true")


def _advance(request: AdvanceRequest) -> None:
    _operation(request)
    _binding(request.expected_binding)
    _binding(request.new_binding)
    _worktree_instance(request.worktree_instance)
    _next_revision(request)
    _require(request.new_source_sequence == request.expected.source, "revision", "must leave source as it is")
    _require(
        not (request.clear_active and request.active_checkpoint_id),
        "active_checkpoint_id",
        "must be empty with clear_active",
    )
    check_text("reason", request.reason, MAX_LABEL_BYTES)


def _operation(request: CommitRequest | AdvanceRequest) -> None:
    _owner("principal", request.principal)
    _require(request.session_id == request.principal.session_id, "session_id", "must be the principal's")
    check_identifier("operation_id", request.operation_id)


def _next_revision(request: CommitRequest | AdvanceRequest) -> None:
    _require(
        request.new_session == request.expected.session + 1
        and request.new_durable == request.expected.durable + 1,
        "revision",
        "must add 1 to the expected session and durable",
    )


def _checkpoint(checkpoint: CheckpointRecord, limits: Limits) -> None:
    _checkpoint_id(checkpoint.id)
    _binding(checkpoint.binding)
    _source_range(checkpoint.source_range)
    _require(
        checkpoint.source_range == checkpoint.id.source_range, "checkpoint.source_range", "must be its id's"
    )
    context, metadata = len(checkpoint.active_context or b""), len(checkpoint.summary_metadata or b"")
    _require(context > 0, "checkpoint.active_context", "must not be empty")
    check_within(context, limits.checkpoint_bytes, "checkpoint.active_context")
    check_within(metadata, limits.checkpoint_metadata_limit, "checkpoint.summary_metadata")
    check_within(context + metadata, limits.checkpoint_bytes, "checkpoint")
    _require(checkpoint.turn_id > 0, "checkpoint.turn_id", "must be positive")


def _checkpoint_id(id: CheckpointID) -> None:
    check_identifier("checkpoint.session_id", id.session_id)
    _source_range(id.source_range)
    _require(
        id.source_range.start.session_id == id.session_id, "checkpoint.source_range", "must be of its session"
    )
    check_text("checkpoint.algorithm", id.algorithm, MAX_ALGORITHM_BYTES)
    _require(id.schema_version > 0, "checkpoint.schema_version", "must be positive")
    if id.summary_model.strip(SPACES):
        check_identifier("checkpoint.summary_model", id.summary_model)
    check_identifier("checkpoint.idempotency_key", id.idempotency_key)


def _payload(payload: PayloadRecord) -> None:
    _content_ref(payload.ref)
    _require(payload.retention, "payload.retention", "must not be empty")
    if payload.data:
        _require(len(payload.data) == payload.ref.size, "payload.data", "must have its ref's size")
        _require(digest(payload.data) == payload.ref.sha256, "payload.data", "must have its ref's SHA-256")


def _content_ref(ref: ContentRef) -> None:
    check_text("content.ref", ref.ref, MAX_PAYLOAD_REFERENCE_BYTES)
    _require(
        not ref.ref.startswith(HASH_PREFIX), "content.ref", "must be tied to an owner, not a bare digest"
    )
    _require(ref.namespace == NAMESPACE, "content.namespace", f"must be {NAMESPACE}")
    check_digest("content.sha256", ref.sha256)
    _owner("content", ref)
    _require(ref.size >= 0, "content.size", "must not be negative")


def _events(field: str, events: Sequence[SourceEvent], session_id: str, first_sequence: int) -> None:
    for sequence, event in enumerate(events, first_sequence):
        _event(event)
        _require(event.id.session_id == session_id, field, "must all be of this session")
        _require(event.id.sequence == sequence, field, "must follow the session's last event without gaps")


def _event(event: SourceEvent) -> None:
    _source_id(event.id)
    check_text("source.kind", event.kind, MAX_LABEL_BYTES)
    check_text("source.role", event.role, MAX_LABEL_BYTES)
    check_text("source.provenance", event.provenance, MAX_LABEL_BYTES)
    check_text("source.redaction_status", event.redaction_status, MAX_LABEL_BYTES)
    if event.tool_call_id:
        check_identifier("source.tool_call_id", event.tool_call_id)
    if event.payload_ref:
        check_text("source.payload_ref", event.payload_ref, MAX_PAYLOAD_REFERENCE_BYTES)
    _require(event.size >= 0, "source.size", "must not be negative")


def _source_range(span: SourceRange) -> None:
    _source_id(span.start)
    _source_id(span.end)
    _require(span.start.session_id == span.end.session_id, "source_range", "must be of one session")
    _require(span.start.sequence <= span.end.sequence, "source_range", "must not end before it starts")
    check_within(
        span.end.sequence - span.start.sequence + 1, MAX_SOURCE_RANGE_EVENTS, "source_range", "events"
    )


def _source_id(id: SourceID) -> None:
    check_identifier("source_id.session_id", id.session_id)


def _binding(binding: BindingRevision) -> None:
    check_identifier("binding.provider", binding.provider)
    check_identifier("binding.model", binding.model)
    _require(binding.generation > 0, "binding.generation", "must be positive")


def _worktree_instance(instance: WorktreeInstance) -> None:
    if not instance.is_zero:
        check_name("worktree_instance.worktree", instance.worktree)
        check_identifier("worktree_instance.id", instance.id)


def _owner(field: str, owned: Principal | ContentRef) -> None:
    check_identifier(f"{field}.workspace_id", owned.workspace_id)
    check_identifier(f"{field}.session_id", owned.session_id)
    check_identifier(f"{field}.subject_id", owned.subject_id)


def _owner_of(owned: Principal | ContentRef) -> tuple[str, str, str]:
    return owned.workspace_id, owned.session_id, owned.subject_id
