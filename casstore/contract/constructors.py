"""Building the contract's records, payloads and envelope, each validated as it is made."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from casstore_index.types import (
    BindingRevision,
    CheckpointID,
    CheckpointRecord,
    CommitRequest,
    ContentRef,
    Limits,
    PayloadRecord,
    Policy,
    Principal,
    Record,
    RetentionClass,
    Revision,
    SanitizedPayload,
    SourceEvent,
    SourceID,
    SourceRange,
    WorktreeInstance,
)
from casstore_index.types.base import check_identifier

from .canonical import encode
from .codec import ListOf, check_type, field_tree, record_tree
from .refs import HASH_PREFIX, check_bytes, content_ref, digest
from .validation import fingerprint, validate

R = TypeVar("R", bound=Record)

_NO_WORKTREE = WorktreeInstance()


EXPORT_VERSION = 1


def new_revision(session: int, durable: int, source: int) -> Revision:
    return _valid(Revision(session, durable, source))


def new_binding_revision(provider: str, model: str, generation: int) -> BindingRevision:
    return _valid(BindingRevision(provider, model, generation))


def new_source_id(session_id: str, sequence: int) -> SourceID:
    return _valid(SourceID(session_id, sequence))


def new_source_range(start: SourceID, end: SourceID) -> SourceRange:
    return _valid(SourceRange(start, end))


def new_checkpoint_id(
    session_id: str,
    source_range: SourceRange,
    algorithm: str,
    schema_version: int,
    summary_model: str,
    idempotency_key: str,
) -> CheckpointID:
    return _valid(
        CheckpointID(session_id, source_range, algorithm, schema_version, summary_model, idempotency_key)
    )


def new_content_ref(
    namespace: str, workspace_id: str, session_id: str, subject_id: str, *chunks: bytes
) -> ContentRef:
    """A `ContentRef` with an owner-free `sha256:` address. A store takes only those of `content_ref`."""
    sha256 = digest(*chunks)
    return ContentRef(
        HASH_PREFIX + sha256,
        check_identifier("content.namespace", namespace),
        sha256,
        check_identifier("content.workspace_id", workspace_id),
        check_identifier("content.session_id", session_id),
        check_identifier("content.subject_id", subject_id),
        sum(memoryview(chunk).nbytes for chunk in chunks),
    )


def new_commit_request(
    principal: Principal,
    session_id: str,
    expected: Revision,
    expected_binding: BindingRevision,
    events: Sequence[SourceEvent] | None,
    checkpoint: CheckpointRecord,
    active_context: bytes,
    new_binding: BindingRevision,
    turn_id: int,
    *,
    payloads: Sequence[PayloadRecord] | None = None,
    worktree_instance: WorktreeInstance = _NO_WORKTREE,
    limits: Limits | None = None,
) -> CommitRequest:
    """A valid request, with its new counters, base digest and fingerprint worked out.

    The operation id is the checkpoint's idempotency key. The fingerprint covers `payloads` and
    `worktree_instance` too, so give them here rather than adding them afterwards.
    """
    request = CommitRequest(
        principal=principal,
        session_id=session_id,
        expected=expected,
        expected_binding=expected_binding,
        new_source_events=_copied(events),
        payloads=_copied(payloads),
        checkpoint=checkpoint,
        active_context=active_context,
        new_binding=new_binding,
        turn_id=turn_id,
        worktree_instance=worktree_instance,
    )
    record_tree(request)  # Check the arguments' types, which the code below relies on.
    request = replace(
        request,
        operation_id=checkpoint.id.idempotency_key,
        new_session=expected.session + 1,
        new_durable=expected.durable + 1,
        new_source_sequence=expected.source + len(events or ()),
        base_digest=digest(active_context or b""),
    )
    return _valid(replace(request, fingerprint=fingerprint(request)), limits)


def _valid(record: R, limits: Limits | None = None) -> R:
    validate(record, limits)
    return record


def _copied(records: Sequence[R] | None) -> list[R] | None:
    """A later change to the caller's list must not reach a request that is already fingerprinted."""
    return list(records) if isinstance(records, Sequence) else records


def sanitize(principal: Principal, data: bytes, policy: Policy | None = None) -> SanitizedPayload:
    """Redact content, by default with the built-in rules, and address the result.

    Content that the policy withholds is not refused: it comes back as a digest and a size only.
    """
    validate(check_type("principal", principal, Principal))
    policy = Policy() if policy is None else check_type("policy", policy, Policy)
    redacted = policy.sanitize(check_bytes("data", data))
    return SanitizedPayload(
        ref=content_ref(principal, digest(redacted.data), len(redacted.data)),
        bytes=None if redacted.withheld else redacted.data,
        hash_only=redacted.withheld,
        dereferenceable=not redacted.withheld,
        retention=RetentionClass.SESSION.value,
    )


def export_envelope(
    session_id: str, revision: Revision, events: Iterable[SourceEvent], payloads: Iterable[SanitizedPayload]
) -> bytes:
    """Canonical JSON holding the events in the order given, and each unrevoked payload once, by ref."""
    return encode(
        {
            "version": EXPORT_VERSION,
            "session_id": field_tree("session_id", session_id, str),
            "revision": field_tree("revision", revision, Revision),
            "source": field_tree("source", list(events), ListOf(SourceEvent)),
            "payloads": _payload_trees(payloads),
        }
    )


def _payload_trees(payloads: Iterable[SanitizedPayload]) -> list[object]:
    by_ref = {}
    for payload in payloads:
        members = record_tree(check_type("payloads", payload, SanitizedPayload))
        del members["dereferenceable"], members["revoked"]
        if not payload.revoked:
            by_ref[payload.ref.ref] = members
    return [by_ref[ref] for ref in sorted(by_ref)]
