"""Storing a large payload's leaves as they come, a stage at a time, under a pending manifest."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from casstore_index.blob import Chunk
from casstore_index.directory import Address
from casstore_index.engine import Beacon
from casstore_index.errors import CasstoreError, StoreFull, StoreUnavailable
from casstore_index.index import Index
from casstore_index.scope import Scope

from .chunks import Sealed
from .collecting import UPLOADS, Pending, purge_upload
from .drafts import PAYLOAD_FAN_OUT
from .saving import place
from .threads import WRITERS, Task
from .tree import Part, Spine

T = TypeVar("T")

# For one transaction: enough to hide its syncs, and little enough to hold other writers up only briefly.
_STAGE_BYTES = 3 << 20
_STAGE_LEAVES = 256


class Target(Protocol):
    """The scope that an upload goes to."""

    @property
    def index(self) -> Index: ...

    @property
    def address(self) -> Address: ...

    def stage(self, work: Callable[[Scope], T]) -> T:
        """Run `work` in a write transaction."""


class Stages:
    """One stage is committed while the next fills. End with `close`, after publishing or failing to."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._spine = Spine(PAYLOAD_FAN_OUT)
        self._leaves: list[Part] = []
        self._bytes = 0
        self._beacon: Beacon | None = None
        self._committing: Task[None] | None = None
        self._filled_the_disk = False

    def add(self, leaves: list[Part]) -> None:
        if self._bytes >= _STAGE_BYTES or len(self._leaves) >= _STAGE_LEAVES:
            self._catch_up()
            is_first = self._beacon is None
            beacon = self._beacon = self._beacon or self._target.index.engine.light_beacon()
            self._committing = WRITERS.submit(partial(self._commit, beacon, is_first))
        self._leaves += leaves
        self._bytes += sum([len(leaf.body.ciphertext) for leaf in leaves if isinstance(leaf.body, Sealed)])

    def root(self, tail: Sealed | None) -> Part:
        """The whole tree, of which the last leaves are still to be stored."""
        self._catch_up()
        return self._spine.root(tail)

    def hand_over(self, scope: Scope) -> None:
        """Drop the pending manifest, in the transaction that publishes the content."""
        if self._beacon:
            self._check_pending(scope, self._beacon)
            scope.delete(UPLOADS, self._beacon.id)

    def close(self, was_refused: bool) -> None:
        """What was stored and not handed over goes in the next sweep, since its beacon is then out.

        It goes at once if the store refused it, as revoked content for example, or if it filled the disk.
        """
        beacon, self._beacon = self._beacon, None
        if beacon:
            try:
                if self._committing:
                    self._committing.cancel()
                    self._committing.finish()
            finally:
                beacon.close()
            if was_refused or self._filled_the_disk:
                with suppress(CasstoreError):
                    purge_upload(self._target.index, self._target.address, beacon.id)

    def _catch_up(self) -> None:
        if self._committing:
            self._committing.result()
        self._spine.extend(self._leaves)
        self._leaves, self._bytes = [], 0

    def _commit(self, beacon: Beacon, is_first: bool) -> None:
        parts = [*self._spine.parts(), self._spine.root()]

        def store(scope: Scope) -> list[Chunk]:
            if not is_first:
                self._check_pending(scope, beacon)
            *chunks, root = place(scope, parts)
            scope.put(UPLOADS, beacon.id, Pending(root))
            return chunks

        try:
            self._spine.settle(self._target.stage(store))
        except StoreFull:
            self._filled_the_disk = True
            raise

    def _check_pending(self, scope: Scope, beacon: Beacon) -> None:
        if scope.get(UPLOADS, beacon.id) is None:
            reason = (
                "this payload was erased while it was being written, with its session or by a sweep "
                "that took this host for dead; write it again"
            )
            raise StoreUnavailable(self._target.index.location, reason)
