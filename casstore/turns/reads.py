"""The calls that read a session's turns."""

from collections.abc import Callable
from typing import TypeVar

from casstore_index.errors import PromptBudgetExceeded, ValidationError
from casstore_index.types import CheckpointRecord, Snapshot, SourceEvent

from ..blobs.read import read
from ..contract import MAX_SOURCE_RANGE_EVENTS
from ..core.owner import OpenSession
from ..core.values import check_count
from .checkpoints import checkpoint_record, head_checkpoint
from .events import StoredMessage, read_events, read_messages, source_events
from .moves import Handle

T = TypeVar("T")


def context(handle: Handle, max_bytes: int | None) -> bytes | None:
    if max_bytes is not None:
        check_count("max_bytes", max_bytes)

    def active_context(session: OpenSession) -> bytes | None:
        active = head_checkpoint(session, session.head.active)
        if active and max_bytes is not None and active.context.size > max_bytes:
            raise PromptBudgetExceeded(active.context.size, max_bytes)
        return read(session.scope, active.context) if active else None

    return _resume(handle, active_context)


def messages(handle: Handle, last: int | None) -> list[StoredMessage]:
    if last is not None:
        check_count("last", last)

    def newest(session: OpenSession) -> list[StoredMessage]:
        first = 1 if last is None else session.head.counters.source - last + 1
        return read_messages(session, list(read_events(session, first)))

    return _resume(handle, newest)


def events(handle: Handle, start: int, end: int) -> list[SourceEvent]:
    if not 0 <= check_count("end", end) - check_count("start", start) < MAX_SOURCE_RANGE_EVENTS:
        raise ValidationError("source_range", f"must ascend, over at most {MAX_SOURCE_RANGE_EVENTS:,} events")
    return handle.owner.read(lambda session: source_events(session, start, end))


def load(handle: Handle) -> Snapshot:
    def snapshot(session: OpenSession) -> Snapshot:
        session.require()
        head, active = session.head, head_checkpoint(session, session.head.active)
        record = checkpoint_record(session, active) if active else CheckpointRecord()
        return Snapshot(head.revision, head.binding, record, source_events(session), head.ended is not None)

    return _resume(handle, snapshot)


def _resume(handle: Handle, work: Callable[[OpenSession], T]) -> T:
    """Run a read and record the head that it saw, so that the handle may then commit a new context."""
    head, result = handle.owner.load(lambda session: (session.head, work(session)))
    handle.saw(head)
    return result
