"""Moving a session's head: the checks on each move, its retries, and what a handle last saw."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from casstore_index.errors import CheckpointConflict, StaleBinding, StaleRevision, StoreCorrupt
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.types import BindingRevision, Revision, WorktreeInstance

from ..blobs.pool import WRITERS, Task
from ..blobs.tree import Drafter
from ..core.owner import INCARNATION_BYTES, OpenSession, Owner
from ..core.tables import HEAD, MOVES, OPERATIONS, Binding, Done, Head, Move
from ..core.workspaces import require_bound_to


class Operation(msgspec.Struct, frozen=True, kw_only=True):
    """The conditions and effects of one move. A field that is None is not checked, or not changed."""

    id: str | None = None
    fingerprint: bytes = b""
    expected: Revision | None = None
    incarnation: bytes | None = None
    """The incarnation that was at `expected`, since a session that is erased and begun again recounts."""
    expected_binding: BindingRevision | None = None
    new_binding: BindingRevision | None = None
    worktree: WorktreeInstance | None = None
    is_advance: bool = False


def _perform(
    session: OpenSession, operation: Operation, era: bytes, change: Callable[[OpenSession], None]
) -> Revision:
    """Advance the revision by one and apply `change`. A retry returns the first attempt's revision."""
    scope, head = session.scope, session.head
    if operation.worktree is not None:
        require_bound_to(head, operation.worktree)
    if operation.id is not None and (done := scope.get(OPERATIONS, operation.id.encode())):
        if not operation.fingerprint.startswith(done.fingerprint):
            raise CheckpointConflict(
                operation.id, "is the id of an operation with other content; use a new id"
            )
        return done.counters.revision
    session.require_era(era)
    _check_expected(head, operation)
    was_bound = head.bound
    if operation.new_binding is not None:
        head.bound = Binding.of(operation.new_binding)
    head.counters = head.counters.advanced()
    change(session)
    if operation.is_advance or head.bound != was_bound:
        scope.put(MOVES, (head.counters.session,), Move(head.active, head.turns, was_bound))
    if operation.id is not None:
        scope.put(OPERATIONS, operation.id.encode(), Done(operation.fingerprint, head.counters))
    return head.revision


def forget_fingerprint(scope: Scope, operation_id: str) -> None:
    """Call this when text is erased from the operation's checkpoint: a digest would confirm a guess at it."""
    if done := scope.get(OPERATIONS, operation_id.encode()):
        scope.put(OPERATIONS, operation_id.encode(), Done(b"", done.counters))


def _check_expected(head: Head, operation: Operation) -> None:
    if operation.expected is not None and (
        operation.expected != head.revision or operation.incarnation not in (None, head.incarnation)
    ):
        raise StaleRevision(operation.expected, head.revision)
    # A session that has no binding yet takes the first that it is given.
    if operation.expected_binding is not None and head.bound and operation.expected_binding != head.binding:
        raise StaleBinding(operation.expected_binding, head.binding)


class Seen(NamedTuple):
    incarnation: bytes = b""
    revision: Revision = Revision()
    active: bytes = b""

    @classmethod
    def of(cls, head: Head) -> "Seen":
        return cls(head.incarnation, head.revision, head.active)


# A handle that is made on an event loop leaves its first read of the head to a thread. Every move in the same
# store waits for those reads, so that none of them sees a later head than its handle was made at.
_looks: dict[Task[Seen], Index] = {}
os.register_at_fork(after_in_child=_looks.clear)


class Handle:
    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.contexts = Drafter()
        self._first: Seen | None = None
        self._latest: Seen | None = None
        if owner.index.engine.is_embedded or not _is_on_a_loop():
            self._look()
        else:  # A loop must not wait for a server.
            _looks[look := Task(self._look)] = owner.index
            WRITERS.submit(partial(_finish, look))

    @property
    def seen(self) -> Seen:
        """Where the head was when this handle was made, or last read or moved the conversation."""
        for look, index in _looks.copy().items():
            if index is self.owner.index:
                _finish(look)
        return self._latest or self._first or self._look()  # The thread's look may have failed.

    def forget(self) -> None:
        self.contexts, self._latest = Drafter(), Seen()
        self.owner.era = None

    def saw(self, head: Head) -> None:
        # Threads that share the handle may report out of order. An import moves only `source`.
        seen = self._latest
        if not seen or head.incarnation != seen.incarnation or head.counters.session >= seen.revision.session:
            self._latest = Seen.of(head)

    def move(
        self, operation: Operation, change: Callable[[OpenSession], None], has_context: bool = False
    ) -> Revision:
        def run(session: OpenSession) -> tuple[bytes, Revision, Head]:
            return session.head.active, _perform(session, operation, since, change), session.head

        before = self.seen
        # A context may quote what was revoked, so it must be of this era. Any other move need only be of this
        # incarnation, with which an era starts, lest it bring an erased session back.
        since = (self.owner.era or b"")[: None if has_context else INCARNATION_BYTES]
        era, (was_active, revision, head) = self.owner.save(run, b"")  # `_perform` lets a retry pass.
        if has_context and revision == head.revision and era.startswith(since):  # It is as good as loaded.
            self.owner.era = era
        # Record the new head only if the handle knows its active context. Otherwise an unchecked move would
        # let a later commit overwrite a context that this handle never read.
        is_informed = (
            operation.expected is not None
            or was_active != head.active
            or was_active in (before.active, (self._latest or before).active)
        )
        if is_informed and revision == head.revision:
            self.saw(head)
        return revision

    def _look(self) -> Seen:
        owner, head = self.owner, None
        with suppress(StoreCorrupt):  # Any refusal, or damage, is left for the first real call to report.
            head = owner.index.read(lambda txn: txn.view(owner.address).get(HEAD, ()))
        self._first = Seen.of(head) if head else Seen()
        return self._first


def _is_on_a_loop() -> bool:
    asyncio = sys.modules.get("asyncio")  # It is slow to import.
    return asyncio is not None and asyncio._get_running_loop() is not None


def _finish(look: Task[Seen]) -> None:
    look.finish()
    _looks.pop(look, None)
