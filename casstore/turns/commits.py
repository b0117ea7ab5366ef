"""One turn's messages and context, landing together: `Session.commit`, and the contract's `Session.apply`."""

import hashlib
import os
from collections.abc import Iterable
from functools import partial
from typing import Self

import msgspec
from blake3 import blake3

from casstore_index.blob import Withheld
from casstore_index.errors import CheckpointConflict, PayloadRevoked, PrincipalMismatch, ValidationError
from casstore_index.tables import name_of
from casstore_index.types import (
    AdvanceRequest,
    BindingRevision,
    CommitRequest,
    ContentRef,
    Limits,
    PayloadRecord,
    Record,
    RedactionStatus,
    RetentionClass,
    Revision,
    SourceEvent,
)
from casstore_redaction import Redacted

from ..blobs.tree import draft_document
from ..blobs.write import Content, content_of
from ..contract import (
    MAX_LABEL_BYTES,
    MAX_SOURCE_RANGE_EVENTS,
    check_identifier,
    check_text,
    fingerprint,
    format_ref,
    parse_ref,
    ref_id,
    validate,
)
from ..contract.validation import check_within
from ..core.owner import OpenSession, Owner
from ..core.tables import PAYLOADS, Event, Form
from ..core.values import check_record, form_of, redact, size_of, to_bytes
from ..payloads.puts import Intake, Whole, new_payload
from ..payloads.rows import NewPayload, check_retention, find, latest, look_up, publish
from .checkpoints import NewCheckpoint, add_checkpoint, named_checkpoint
from .events import Message, append_events, status_of
from .moves import Handle, Operation

_LAST_TURN = 2**64 - 1
"""The turn count stops here: a request may give any 64-bit turn id, and `commit` counts on from it."""


_EMPTY_SHA256 = hashlib.sha256().hexdigest()


class Prepared(msgspec.Struct, frozen=True):
    """A message with its content ready to publish, or named by its ref."""

    role: str
    kind: str
    tool_call_id: str
    retention: str
    form: Form | None
    payload: NewPayload | ContentRef

    @classmethod
    def of(
        cls, message: Message, retention: str, form: Form | None, payload: NewPayload | ContentRef
    ) -> Self:
        return cls(message.role, message.kind, message.tool_call_id, retention, form, payload)


def commit(
    handle: Handle,
    messages: Iterable[Message],
    context: Whole | None,
    operation_id: str | None,
    expected: Revision | None,
    binding: BindingRevision | None,
    summary: object,
) -> Revision:
    write = partial(
        _add_turn, handle, _check_messages(messages), context, operation_id, expected, binding, summary
    )
    return handle.owner.services.blocklist.enforce(write)


def _add_turn(
    handle: Handle,
    listed: list[Message],
    context: Whole | None,
    operation_id: str | None,
    expected: Revision | None,
    binding: BindingRevision | None,
    summary: object,
) -> Revision:
    owner, seen = handle.owner, handle.seen
    policy, incarnation = owner.policy, None
    if operation_id is not None:
        check_identifier("operation_id", operation_id)
    if expected is not None:
        check_record("expected", expected, Revision)
    elif context is not None:
        expected, incarnation = seen.revision, seen.incarnation if seen.revision != Revision() else None
    if binding is not None:
        check_record("binding", binding, BindingRevision)
    data = None if context is None else to_bytes("context", context)
    _check_limits(owner.services.limits, listed, data, summary)
    new_context = None if data is None else policy.sanitize(data)
    context_draft = None if new_context is None else handle.contexts.draft(new_context)
    new_summary = None if summary is None else redact(policy, summary, "summary")
    summary_draft = None if new_summary is None else draft_document(new_summary)
    key = operation_id or os.urandom(8).hex()

    with Intake(owner) as intake:
        turn = _prepare(owner, intake, listed)
        operation = Operation(
            id=operation_id,
            fingerprint=_fingerprint(turn, new_context, new_summary, binding) if operation_id else b"",
            expected=expected,
            incarnation=incarnation,
            expected_binding=binding,
            new_binding=binding,
        )

        def change(session: OpenSession) -> None:
            head = session.head
            append_events(session, publish_messages(owner, session, turn))
            head.turns = min(head.turns + 1, _LAST_TURN)
            if context_draft is not None:
                last = head.counters.source
                first = max(min(last, 1), last - MAX_SOURCE_RANGE_EVENTS + 1)
                add_checkpoint(session, NewCheckpoint(key, first, head.turns, context_draft, summary_draft))

        return handle.move(operation, change, has_context=context_draft is not None)


def publish_messages(
    owner: Owner, session: OpenSession, turn: list[Prepared], provenance: str = "host", in_bulk: bool = False
) -> list[Event]:
    """Store the messages' payloads, and return their events. Even revoked content gets its event."""
    published = iter(
        publish(session, [each.payload for each in turn if isinstance(each.payload, NewPayload)], in_bulk)
    )
    events = []
    for each in turn:
        if isinstance(each.payload, NewPayload):
            found = next(published)
        else:
            found = find(owner, session, each.payload)
        found = latest(found)
        if each.retention == RetentionClass.COMPLIANCE and found.row.retention != each.retention:
            found.row.retention = each.retention  # The longer class wins.
            session.scope.put(PAYLOADS, found.id, found.row)
        events.append(
            Event(
                role=each.role,
                payload=found.id,
                size=found.row.size,
                created=session.now,
                form=each.form,
                tool_call_id=each.tool_call_id,
                kind=each.kind,
                status=status_of(found),
                provenance=provenance,
            )
        )
    return events


def _check_messages(messages: Iterable[Message]) -> list[Message]:
    if isinstance(messages, Whole) or not isinstance(messages, Iterable):
        raise ValidationError("messages", "must be a list of Message")
    listed = list(messages)
    for message in listed:
        if not isinstance(message, Message):
            raise ValidationError("messages", f"must each be a Message, not {type(message).__name__}")
        check_text("message.role", message.role, MAX_LABEL_BYTES)
        check_text("message.kind", message.kind, MAX_LABEL_BYTES)
        if message.tool_call_id != "":
            check_identifier("message.tool_call_id", message.tool_call_id)
        if isinstance(message.content, ContentRef):
            parse_ref(check_record("message.content", message.content, ContentRef))
    return listed


def _check_limits(limits: Limits, messages: list[Message], context: bytes | None, summary: object) -> None:
    """Check the turn as it was sent, before redaction. Errors name the same fields as those of `apply`."""
    check_within(len(messages), limits.commit_events, "new_source_sequence", "messages")
    if limits.commit_event_bytes:
        size = sum(size_of(message.content, "message.content") for message in messages)
        check_within(size, limits.commit_event_bytes, "new_source_events")
    if context is None:
        if summary is not None:
            raise ValidationError("summary", "belongs to a checkpoint, so it needs a context")
        return
    if not context:
        raise ValidationError("checkpoint.active_context", "must not be empty; use history.clear instead")
    summary_bytes = 0 if summary is None else size_of(summary, "summary")
    check_within(len(context), limits.checkpoint_bytes, "checkpoint.active_context")
    check_within(summary_bytes, limits.checkpoint_metadata_limit, "checkpoint.summary_metadata")
    check_within(summary_bytes, limits.summary_metadata_bytes, "summary")
    check_within(len(context) + summary_bytes, limits.checkpoint_bytes, "checkpoint")
    check_within(len(context), limits.session_state_bytes, "active_context")


def _prepare(owner: Owner, intake: Intake, messages: list[Message]) -> list[Prepared]:
    """Redact and draft the messages' content. Text and bytes are scanned for secrets in one batch."""
    policy, chunk_bytes = owner.policy, owner.services.limits.chunk_bytes
    plain = iter(intake.take_many([each.content for each in messages if isinstance(each.content, Whole)]))
    turn = []
    for message in messages:
        value = message.content
        retention = check_retention(message.retention)
        if isinstance(value, ContentRef):
            turn.append(Prepared.of(message, retention, None, value))
            continue
        if (form := form_of(value)) is Form.JSON:
            content = content_of(redact(policy, value, "message.content"), chunk_bytes)
        else:
            content = next(plain)
        turn.append(Prepared.of(message, retention, form, new_payload(owner, content, retention)))
    return turn


def _fingerprint(
    turn: list[Prepared], context: Redacted | None, summary: Redacted | None, binding: BindingRevision | None
) -> bytes:
    """A digest of the messages and context, and then one of the rest, which format 1 did not keep.

    Content counts by SHA-256, not ref, so a fork recognises its parent's retries.
    """
    state = blake3()
    for each in turn:
        payload = each.payload
        sha256 = payload.content.sha256 if isinstance(payload, NewPayload) else bytes.fromhex(payload.sha256)
        state.update(name_of(each.role, each.kind, each.tool_call_id, each.retention, sha256))
    first = state.update(name_of(None if context is None else blake3(context.data).digest())).digest()
    return first + state.update(name_of(None if summary is None else summary.data, binding)).digest(16)


class Applied(Record, frozen=True):
    """The revision that a request made, and each ref that redaction changed, mapped to its new one."""

    revision: Revision
    refs: dict[str, str]


def apply(handle: Handle, request: CommitRequest | AdvanceRequest) -> Applied:
    owner = handle.owner
    if not isinstance(request, CommitRequest | AdvanceRequest):
        raise ValidationError("request", "must be a CommitRequest or an AdvanceRequest")
    validate(request, owner.services.limits)
    if request.principal != owner.principal:
        raise PrincipalMismatch(owner.principal.session_id, "the request names another principal")
    if request.principal.capability_digest not in ("", owner.capability_digest):
        raise PrincipalMismatch(owner.principal.session_id, "the request carries another capability")
    operation = Operation(
        id=request.operation_id,
        fingerprint=bytes.fromhex(getattr(request, "fingerprint", None) or fingerprint(request)),
        expected=request.expected,
        expected_binding=request.expected_binding,
        new_binding=request.new_binding,
        worktree=request.worktree_instance,
        is_advance=isinstance(request, AdvanceRequest),
    )
    if isinstance(request, CommitRequest):
        return owner.services.blocklist.enforce(partial(_commit, handle, request, operation))
    return Applied(handle.move(operation, lambda session: _switch(session, request)), {})


def _switch(session: OpenSession, request: AdvanceRequest) -> None:
    if request.clear_active:
        session.head.active = b""
    elif request.active_checkpoint_id:
        session.head.active, _ = named_checkpoint(session, request.active_checkpoint_id)


def _commit(handle: Handle, request: CommitRequest, operation: Operation) -> Applied:
    owner, checkpoint = handle.owner, request.checkpoint
    policy, id, summary = owner.policy, checkpoint.id, checkpoint.summary_metadata
    if id.session_id != request.session_id:
        raise ValidationError("checkpoint.session_id", "must be the request's session")
    if id.idempotency_key != request.operation_id:
        raise ValidationError("operation_id", "must be the checkpoint's idempotency key")
    new_checkpoint = NewCheckpoint(
        id.idempotency_key,
        id.source_range.start.sequence,
        checkpoint.turn_id,
        handle.contexts.draft(policy.sanitize(checkpoint.active_context or b"")),
        None if summary is None else draft_document(policy.sanitize(summary)),
        id.algorithm,
        id.schema_version,
        id.summary_model,
    )
    records = request.payloads or []
    with Intake(owner) as intake:
        payloads = [new_payload(owner, _content(intake, record), record.retention) for record in records]
        new_refs = {record.ref.ref: format_ref(new.id) for record, new in zip(records, payloads, strict=True)}
        changed = {old: new for old, new in new_refs.items() if old != new}

        def change(session: OpenSession) -> None:
            _publish(owner, session, records, payloads)
            events = request.new_source_events or []
            append_events(session, [_event(owner, session, event, changed) for event in events])
            session.head.turns = checkpoint.turn_id
            add_checkpoint(session, new_checkpoint)

        return Applied(handle.move(operation, change, has_context=True), changed)


def _content(intake: Intake, record: PayloadRecord) -> Content:
    ref = record.ref
    if record.data or (ref.size == 0 and ref.sha256 == _EMPTY_SHA256):
        return intake.take(record.data or b"")
    return Content(Withheld(ref.size), bytes.fromhex(ref.sha256), ref.size, 0, {})


def _publish(
    owner: Owner, session: OpenSession, records: list[PayloadRecord], payloads: list[NewPayload]
) -> None:
    for record in records:
        ref = record.ref
        if record.revoked:
            raise PayloadRevoked(ref.ref)
        held = look_up(session, parse_ref(ref, "content.ref"))
        if held and (held.row.sha256.hex(), held.row.size) != (ref.sha256, ref.size):
            raise CheckpointConflict(ref.ref, "is already held with another digest or size")
        if ref.ref != format_ref(ref_id(owner.principal, ref.sha256)):
            raise ValidationError("content.ref", "must be the ref that its owner and digest give")
    for payload, found in zip(payloads, publish(session, payloads), strict=True):
        if found.row.size != payload.content.size:
            raise CheckpointConflict(format_ref(found.id), "is given with two sizes")


def _event(owner: Owner, session: OpenSession, sent: SourceEvent, changed: dict[str, str]) -> Event:
    event = Event(sent.role, b"", sent.size, session.now)
    event.tool_call_id, event.kind = sent.tool_call_id, sent.kind
    event.status, event.provenance = sent.redaction_status, sent.provenance
    if sent.payload_ref:
        named = parse_ref(sent.payload_ref, "source.payload_ref")
        found = latest(find(owner, session, changed.get(sent.payload_ref, sent.payload_ref)))
        event.payload = found.id
        if found.id != named:
            event.size = found.row.size
        if status_of(found) == RedactionStatus.HASH_ONLY and event.status == RedactionStatus.SANITIZED:
            event.status = status_of(found)
    return event
