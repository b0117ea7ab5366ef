"""Shared commits: concurrent writers leave their work to one thread, which commits for them all.

Each call into LMDB gives up the GIL, which the writers' own threads are waiting to take. So a row is read
from LMDB once, and written once, however many of them touch it.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from .. import patience
from .environment import LmdbUpdate
from .write_lock import AWAITED

_IDLE_SECONDS = 1


class SharedUpdate:
    """An `Update` that caches reads and gathers several jobs' writes. Call `flush` before committing."""

    __slots__ = ("_changes", "_known", "_txn", "lock", "set_tier", "slots")

    def __init__(self, txn: LmdbUpdate) -> None:
        self._txn = txn
        self._known: dict[bytes, bytes | None] = {}
        self._changes: dict[bytes, bytes | None] = {}
        self.slots = txn.slots
        self.lock = txn.lock
        self.set_tier = txn.set_tier

    def get(self, key: bytes, /) -> bytes | None:
        if key not in self._known:
            self._known[key] = self._txn.get(key)
        return self._known[key]

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {key: value for key in keys if (value := self.get(key)) is not None}

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, bytes]]:
        self.flush()
        return self._txn.scan(start, stop, limit, reverse)

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        self.flush()
        return self._txn.neighbours(key)

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        self._known.update(changes)
        self._changes.update(changes)

    def clear(self, start: bytes, stop: bytes, limit: int) -> int:
        self.flush()
        self._known.clear()
        return self._txn.clear(start, stop, limit)

    def flush(self) -> None:
        self._txn.apply(self._changes)
        self._changes = {}  # Cleared only on success, or a failed flush would drop other writers' rows.


class Job:
    """One caller's write, and how it ended. A `bare` job gets the write lock, but no transaction."""

    __slots__ = ("_claims", "alone", "answered", "bare", "error", "result", "urgent", "work")

    def __init__(
        self, work: Callable[..., Any], alone: bool, urgent: bool = False, bare: bool = False
    ) -> None:
        self.work = work
        self.alone = alone or urgent  # Ordinary writes must not use the reserve by sharing an urgent commit.
        self.urgent = urgent
        self.bare = bare
        self._claims: list[bool] = []
        self.result: Any = None
        self.error: BaseException | None = None
        self.answered = threading.Lock()
        self.answered.acquire()

    def settle(self, *, runs: bool) -> bool:
        """Decide whether the job runs. The first to ask wins: the committer, or a caller that gives up."""
        self._claims.append(runs)
        return self._claims[0]


Commit = Callable[[list[Job], Callable[[], None]], None]
"""Runs the jobs, and calls its second argument before it waits or syncs. If it raises, every job failed."""


class SharedCommits:
    """Queues a process's writers for one committing thread. A lone writer commits on its own thread.

    An interrupt can land anywhere in a caller's code, even in a `finally`, so callers use only plain locks.
    """

    def __init__(self, location: str) -> None:
        self._location = location
        self._seat = threading.Lock()
        self._latch = threading.Lock()
        self._waiting: deque[Job] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._committer: threading.Thread | None = None
        self._finished: list[Job] = []

    def run(self, job: Job, commit: Commit) -> Any:
        if (self._seat.locked() or self._waiting) and self._hand_over(job, commit):
            self._await(job)
        else:
            with self._seat:
                commit([job], _nothing)
        if job.error is not None:
            raise job.error
        return job.result

    def _await(self, job: Job) -> None:
        if not job.answered.acquire(timeout=patience.LIMIT_SECONDS):
            if not job.settle(runs=False):
                raise patience.exhausted(self._location, AWAITED)
            job.answered.acquire()  # The job has started, so its outcome must be waited for.

    def _hand_over(self, job: Job, commit: Commit) -> bool:
        with self._latch:
            if not (self._committer and self._committer.is_alive()):
                self._committer = threading.Thread(target=self._serve, args=[commit], daemon=True)
                try:
                    self._committer.start()
                except RuntimeError:  # The interpreter is exiting.
                    return False
            self._waiting.append(job)
            self._bell.put(None)
        return True

    def _serve(self, commit: Commit) -> None:
        while True:
            try:
                self._bell.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._latch:
                    if not self._waiting:
                        self._committer = None
                        return
            # Check even after a timeout: a caller may have been interrupted before ringing.
            if self._waiting:
                with self._seat:
                    self._commit_waiting(commit)
                self._answer()

    def _commit_waiting(self, commit: Commit) -> None:
        """Commit every batch. A batch's callers are woken when the next starts to sync and frees the GIL."""
        while self._waiting:
            batch = [self._waiting.popleft()]
            if batch[0].alone:
                self._answer()  # It may take long.
            else:
                while self._waiting and not self._waiting[0].alone:
                    batch.append(self._waiting.popleft())
            try:
                commit(batch, self._answer)
            except BaseException as error:
                for job in batch:
                    job.error = error
            self._finished += batch

    def _answer(self) -> None:
        finished, self._finished = self._finished, []
        for job in finished:
            job.answered.release()


def _nothing() -> None:
    pass
