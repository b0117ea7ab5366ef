"""A session's checkpoints: their rows, the contract's records of them, and which one is active."""

import builtins
from collections.abc import Callable
from datetime import datetime

import msgspec

from casstore_index.errors import CheckpointConflict, StoreCorrupt, SummaryUnavailable
from casstore_index.types import BindingRevision, CheckpointID, CheckpointRecord, Record, Revision

from ..blobs.read import read, read_many
from ..blobs.tree import Draft
from ..blobs.write import save
from ..contract import check_string
from ..core.owner import OpenSession
from ..core.services import to_datetime
from ..core.tables import ALGORITHM, CHECKPOINTS, Checkpoint, format_checkpoint_key, parse_checkpoint_key
from ..core.values import check_record
from .moves import Handle, Operation


class CheckpointInfo(Record, frozen=True):
    """A checkpoint without its context."""

    key: str
    id: CheckpointID
    revision: Revision
    binding: BindingRevision
    turn_id: int
    time: datetime
    size: int
    """The size of the context."""
    active: bool


class NewCheckpoint(msgspec.Struct, frozen=True):
    idempotency_key: str
    first_sequence: int
    turn: int
    context: Draft
    summary: Draft | None
    algorithm: str = ALGORITHM
    schema_version: int = 1
    summary_model: str = ""


def add_checkpoint(session: OpenSession, new: NewCheckpoint) -> None:
    """Store a checkpoint and make it active. The head must already be at its revision and binding."""
    scope, head = session.scope, session.head
    row = Checkpoint(
        new.idempotency_key,
        head.counters,
        new.first_sequence,
        new.turn,
        session.now,
        save(scope, new.context),
        head.bound,
        None if new.summary is None else save(scope, new.summary),
        new.algorithm,
        new.schema_version,
        new.summary_model,
    )
    head.active = row.key(head.session)
    head.oldest = head.oldest or head.active
    scope.put(CHECKPOINTS, head.active, row)


def named_checkpoint(session: OpenSession, key: object) -> tuple[bytes, Checkpoint]:
    """The checkpoint that a caller asked for."""
    raw = parse_checkpoint_key(key := check_string("key", key))
    if (row := session.scope.get(CHECKPOINTS, raw)) is None:
        raise CheckpointConflict(key[:80], "is not a checkpoint of this session; see history.list")
    return raw, row


def head_checkpoint(session: OpenSession, key: bytes) -> Checkpoint | None:
    """The checkpoint that the head names as active or oldest, if it names one."""
    row = session.scope.get(CHECKPOINTS, key) if key else None
    if key and row is None:
        raise StoreCorrupt("a checkpoint is missing")
    return row


def all_checkpoints(session: OpenSession) -> list[tuple[bytes, Checkpoint]]:
    """Oldest first."""
    return sorted(session.scope.rows(CHECKPOINTS), key=lambda item: item[1].counters)


def _checkpoint_info(session: OpenSession, key: bytes, row: Checkpoint) -> CheckpointInfo:
    head = session.head
    return CheckpointInfo(
        key=format_checkpoint_key(key),
        id=row.id(head.session),
        revision=row.counters.revision,
        binding=row.binding,
        turn_id=row.turn,
        time=to_datetime(row.created),
        size=row.context.size,
        active=key == head.active,
    )


def checkpoint_record(session: OpenSession, row: Checkpoint) -> CheckpointRecord:
    """A context or summary that the policy withheld is None."""
    id = row.id(session.head.session)
    context, *summary = read_many(session.scope, [row.context, *([row.summary] if row.summary else [])])
    return CheckpointRecord(
        id=id,
        revision=row.counters.revision,
        binding=row.binding,
        source_range=id.source_range,
        active_context=context,
        summary_metadata=summary[0] if summary else None,
        turn_id=row.turn,
        complete=True,
    )


class History:
    """A session's checkpoints. Each change adds one to the revision and deletes nothing.

    A change that is given `expected` raises `StaleRevision` if the session has moved on.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._owner = handle.owner

    def list(self) -> builtins.list[CheckpointInfo]:
        """Every checkpoint, oldest first."""
        return self._owner.read(
            lambda session: [_checkpoint_info(session, *item) for item in all_checkpoints(session)]
        )

    def get(self, key: str) -> CheckpointRecord:
        """One checkpoint with its context. An unknown key is `CheckpointConflict`."""
        return self._owner.load(lambda session: checkpoint_record(session, named_checkpoint(session, key)[1]))

    def summary(self) -> bytes:
        """The active checkpoint's summary, or `SummaryUnavailable`."""

        def summary(session: OpenSession) -> bytes:
            active = head_checkpoint(session, session.head.active)
            if active is None or active.summary is None or active.summary.size == 0:
                raise SummaryUnavailable(session.head.session)
            return read(session.scope, active.summary)

        return self._owner.load(summary)

    def switch(self, key: str, *, expected: Revision | None = None) -> Revision:
        """Make an earlier checkpoint the active one."""
        return self._advance(lambda session: named_checkpoint(session, key)[0], expected)

    def clear(self, *, expected: Revision | None = None) -> Revision:
        """Leave no checkpoint active."""
        return self._advance(lambda session: b"", expected)

    def rebind(self, binding: BindingRevision, *, expected: Revision | None = None) -> Revision:
        """Bind the session to another provider, model or generation."""
        check_record("binding", binding, BindingRevision)
        return self._advance(lambda session: session.head.active, expected, binding)

    def _advance(
        self,
        choose: Callable[[OpenSession], bytes],
        expected: Revision | None,
        binding: BindingRevision | None = None,
    ) -> Revision:
        if expected is not None:
            check_record("expected", expected, Revision)

        def change(session: OpenSession) -> None:
            session.head.active = choose(session)

        return self._handle.move(Operation(expected=expected, new_binding=binding, is_advance=True), change)
