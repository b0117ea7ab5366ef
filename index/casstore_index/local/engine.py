"""The LMDB engine. A process has one for each folder, however many stores are open on it."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import lmdb

from .. import patience
from ..engine import Beacon, EngineSnapshot, Tier, Update, all_rows
from ..errors import StoreFull, StoreUnavailable
from ..patience import Patience
from . import beacons, files
from .commits import Job, SharedCommits, SharedUpdate
from .environment import (
    DATA,
    Environment,
    LmdbUpdate,
    commit_nothing,
    explain,
    hold_back_pages,
    is_outgrown,
    larger_size,
    write_new_data_file,
)
from .gate import Gate, Visitor
from .imports import is_another_thread_importing
from .reader import ENDED, Detached, LmdbSnapshot
from .slots import SlotFile
from .waiters import ALARM, Waiters, Witness
from .write_lock import WriteLock

E = TypeVar("E")
T = TypeVar("T")
R = TypeVar("R", bound=LmdbSnapshot)

KEYRING = "keyring"

# A dead reader keeps freed pages from being reused until its slot is cleared.
_READER_CHECK_SECONDS = 0.05


class LmdbEngine:
    """See `Engine`. Get one from `attach`, and close it once for each time that you did."""

    is_embedded = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.location = str(folder)
        self._slots = SlotFile(folder / KEYRING)
        self._users = 1
        self._readers_checked = 0.0
        self._environment: Environment | None = None
        self._write_lock = WriteLock(folder)
        self._refusal = ""
        self._reset_threads()

    @classmethod
    def attach(cls, folder: Path) -> Self:
        with files.explained(folder):
            with _registry_lock:
                engine = next(
                    (each for each in _registry if isinstance(each, cls) and each._serves(folder)), None
                )
                if engine:
                    engine._users += 1
                else:
                    _registry.add(engine := cls(folder))
            try:
                engine._reopen()
            except BaseException:
                engine.close()
                raise
        return engine

    @classmethod
    def is_attached(cls, folder: Path) -> bool:
        """Whether this process has the folder open."""
        with _registry_lock:
            return any(each._serves(folder) for each in _registry)

    def read(self, work: Callable[[LmdbSnapshot], T]) -> T:
        return self._read(LmdbSnapshot, work)

    def write(
        self,
        work: Callable[[Update], T],
        locks: Sequence[bytes] | None,
        *,
        alone: bool = False,
        urgent: bool = False,
    ) -> T:
        result: T = self._commits.run(Job(work, alone, urgent), self._commit)
        return result

    def without_writers(self, work: Callable[[], T]) -> T:
        """Run `work` holding the write lock, but in no transaction, so that a fork need not wait for it."""
        result: T = self._commits.run(Job(work, alone=True, bare=True), self._commit)
        return result

    def together(self, work: Callable[[E], T], items: Sequence[E]) -> list[T]:
        return list(map(work, items))

    def freeze(self, work: Callable[[EngineSnapshot, list[bytes]], T]) -> T:
        def begin(reader: LmdbSnapshot) -> list[bytes]:
            reader.begin(self._attached)
            return self._slots.read_all()

        def run(reader: LmdbSnapshot) -> T:
            return work(reader, self.without_writers(partial(begin, reader)))

        return self._read(LmdbSnapshot, run, begins=False)

    def wait_for(
        self, probe: Callable[[EngineSnapshot], T | None], lock: bytes, timeout: float | None
    ) -> T | None:
        def look(witness: Witness) -> tuple[Witness, T | None]:
            witness.compared_at = witness.commit_id()
            return witness, probe(witness)

        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            witness, result = self._read(Witness, look)
            if result is None and (alarm := ALARM.get()):
                self._waiters.watch(witness, alarm)
                return None
            if result is not None or time.monotonic() >= deadline:
                return result
            self._waiters.wait(witness, deadline - time.monotonic())

    def light_beacon(self) -> Beacon:
        return beacons.FileBeacon(self.folder)

    def is_lit(self, beacon_id: bytes) -> bool:
        return beacons.is_lit(self.folder, beacon_id)

    def size(self) -> int:
        with files.explained(self.folder):
            return sum((self.folder / name).stat().st_size for name in (DATA, KEYRING))

    def collect(self) -> None:
        with files.explained(self.folder):
            beacons.remove_dead(self.folder)

    def compact(self) -> None:
        """Insert every row into a new file: LMDB's own compacting copy keeps deleted keys in branch pages."""

        def replace() -> None:
            self._detach()
            files.publish(self.folder / DATA)

        def rewrite() -> None:
            self._reopen()
            with files.explained(self.folder), files.locked(self.folder):
                if self._exclusively(lambda: self._environment and self._environment.is_shared()):
                    raise StoreUnavailable(self.location, "another process has it open; stop that one first")
                self.read(lambda reader: write_new_data_file(self.folder, all_rows(reader)))
                self._exclusively(replace)

        self.without_writers(rewrite)
        self.write(lambda update: None, None)  # The new file gets its reserve.

    def close(self) -> None:
        def release() -> None:
            with _registry_lock:
                if self._users == 0:  # Nobody has attached meanwhile.
                    self._detach()
                    self._write_lock.close()
                    _registry.discard(self)

        with _registry_lock:
            self._users -= 1
            if self._users:
                return
        reading = self._readers.inside.copy()
        with suppress(StoreUnavailable):  # Those that outlast the wait find the store closed.
            Patience(self.location, "reads").until(lambda: reading.isdisjoint(self._readers.inside.copy()))
        self._exclusively(release)

    def _reset_threads(self) -> None:
        self._writers: Gate[Visitor] = Gate(self.location, "another thread's write to end")
        self._readers: Gate[LmdbSnapshot] = Gate(self.location, "another thread's read of the disk to end")
        self._commits = SharedCommits(self.location)
        self._waiters = Waiters(self.read)

    def _serves(self, folder: Path) -> bool:
        try:
            return self.folder.samefile(folder) and (self._environment or self._write_lock).is_current()
        except FileNotFoundError:
            return False

    def _attached(self) -> lmdb.Environment:
        if self._environment is None:
            raise Detached
        return self._environment.lmdb

    def _exclusively(self, work: Callable[[], T]) -> T:
        """Run `work` while no other thread is in LMDB. Readers go on until a write under way has ended."""
        return self._writers.while_shut(partial(self._readers.while_shut, work))

    def _reopen(self) -> None:
        def require_usable() -> None:
            if self._refusal or self._users == 0:
                raise StoreUnavailable(self.location, self._refusal or "the store is closed")

        def open_if_detached() -> None:
            require_usable()
            if self._environment is None:
                self._environment = Environment(self.folder)
                beacons.remove_dead(self.folder)

        if self._environment is None:
            require_usable()
            try:
                with files.explained(self.folder), files.locked(self.folder):
                    self._exclusively(open_if_detached)
            except lmdb.Error as error:
                raise explain(error, self.folder) from error

    def _end_readers(self) -> None:
        """End every read transaction. Each reader starts its work again when it next reads."""
        for reader in self._readers.inside.copy():
            reader.txn = ENDED

    def _detach(self) -> None:
        self._end_readers()
        environment, self._environment = self._environment, None
        if environment:
            environment.close()

    def _remap(self, is_full: bool) -> None:
        if self._environment and (is_full or is_outgrown(self._environment.lmdb)):
            with files.explained(self.folder):
                size = larger_size(self._environment.lmdb)
            self._end_readers()
            try:
                self._environment.lmdb.set_mapsize(size)
            except lmdb.Error as error:
                self._detach()
                raise explain(error, self.folder) from error

    def _mend(self, error: lmdb.Error | Detached) -> None:
        """Recover from a transaction's error so that it can be tried again, or else raise."""
        if isinstance(error, Detached):
            self._reopen()
        elif isinstance(error, lmdb.MapFullError | lmdb.MapResizedError):
            self._exclusively(partial(self._remap, isinstance(error, lmdb.MapFullError)))
        elif isinstance(error, lmdb.PanicError):
            # A failed write of a meta page poisons the handle, though not the file.
            self._exclusively(self._detach)
        else:
            raise explain(error, self.folder) from error

    def _read(
        self, kind: Callable[[Gate[LmdbSnapshot], SlotFile], R], work: Callable[[R], T], begins: bool = True
    ) -> T:
        gate, wait = self._readers, None
        while True:
            reader = kind(gate, self._slots)
            try:
                gate.inside.add(reader)
                if begins:
                    reader.begin(self._attached)
                return work(reader)
            except lmdb.ReadersFullError:
                wait = wait or Patience(self.location, "a reader's slot, since other reads hold them all")
                wait.nap()
            except (lmdb.Error, Detached) as error:
                self._mend(error)
            finally:
                reader.txn = ENDED
                gate.inside.discard(reader)

    def _commit(self, jobs: list[Job], before_wait: Callable[[], None]) -> None:
        self._write_lock.holding(partial(self._commit_locked, jobs, before_wait), before_wait)

    def _commit_locked(self, jobs: list[Job], before_sync: Callable[[], None]) -> None:
        jobs = [job for job in jobs if job.settle(runs=True)]
        if jobs and jobs[0].bare:
            jobs[0].result = jobs[0].work()
        elif jobs and jobs[0].urgent:
            self._commit_urgently(jobs, before_sync)
        elif jobs:
            self._write(partial(self._attempt_commit, jobs, before_sync))

    def _commit_urgently(self, jobs: list[Job], before_sync: Callable[[], None]) -> None:
        """Commit, and on a full disk give up part of the reserve to the keyring, for a slot or a copy."""

        def transact(environment: Environment) -> None:
            for copies in 0, 1:  # Of the keyring. A slot needs only the few pages that any release gives.
                try:
                    return self._attempt_commit(jobs, before_sync, environment)
                except StoreFull:
                    if not environment.reserve.release(copies * (self.folder / KEYRING).stat().st_size):
                        raise
            return self._attempt_commit(jobs, before_sync, environment)

        try:
            self._write(transact)
        except StoreFull:  # Pages that the last commit freed may be enough, once LMDB can reuse them.
            self._write(lambda environment: environment.reserve.cover_used_pages())
            self._write(lambda environment: commit_nothing(environment.lmdb))
            with suppress(StoreFull):
                self._write(lambda environment: hold_back_pages(environment.lmdb))
            self._write(transact)

    def _write(self, transact: Callable[[Environment], None]) -> None:
        def attempt() -> None:
            if self._environment is None:
                raise Detached
            self._environment.writing(partial(transact, self._environment))

        gate, visitor = self._writers, Visitor()
        while True:
            try:
                gate.inside.add(visitor)
                return gate.passing(visitor, attempt)
            except (lmdb.Error, Detached) as error:
                self._mend(error)
            finally:
                gate.inside.discard(visitor)

    def _attempt_commit(
        self, jobs: list[Job], before_sync: Callable[[], None], environment: Environment
    ) -> None:
        if (now := time.monotonic()) - self._readers_checked > _READER_CHECK_SECONDS:
            self._readers_checked = now
            environment.lmdb.reader_check()
        with environment.lmdb.begin(write=True) as txn:
            direct = LmdbUpdate(txn, self._slots, Tier.RECORD if jobs[0].urgent else Tier.ORDINARY)
            batch = SharedUpdate(direct) if len(jobs) > 1 else None
            for job in jobs:
                try:
                    job.result, job.error = job.work(batch or direct), None
                except Exception as error:
                    if not batch or isinstance(error, lmdb.Error):
                        raise
                    job.error = error
            if batch:
                batch.flush()
            before_sync()
            environment.reserve.admit(txn, direct.tier)
            txn.commit()


_registry: weakref.WeakSet[LmdbEngine] = weakref.WeakSet()
# Whoever needs both this and a gate shuts the gate first.
_registry_lock = threading.RLock()


class _Fork(threading.local):
    """Fork handlers, which keep threads out of LMDB so the child can close its copy of each environment."""

    def __init__(self) -> None:
        self._keeper = object()
        self._is_still: dict[LmdbEngine, bool] = {}

    def prepare(self) -> None:
        self._keeper, self._is_still = object(), {}
        _forking.acquire()
        while True:
            _registry_lock.acquire()
            if not (others := [engine for engine in _registry if engine not in self._is_still]):
                break
            _registry_lock.release()
            for engine in others:
                self._is_still[engine] = False
                with suppress(StoreUnavailable):  # Nothing can stop the fork, so the child is told instead.
                    engine._writers.shut(self._keeper)
                    engine._readers.shut(self._keeper)
                    self._is_still[engine] = True
        with suppress(StoreUnavailable):
            Patience("", "an import").until(lambda: not is_another_thread_importing())

    def resume_parent(self) -> None:
        for engine in self._is_still:
            for gate in engine._readers, engine._writers:
                with suppress(ValueError):
                    gate.keepers.remove(self._keeper)
        self._finish()

    def resume_child(self) -> None:
        for engine in _registry:
            if self._is_still.get(engine):
                engine._detach()
            else:
                _abandoned.append((engine, engine._environment, engine._readers))
                engine._environment = None
                engine._refusal = _FORKED_TOO_SOON.format(patience.LIMIT_SECONDS)
            engine._reset_threads()
        self._finish()

    def _finish(self) -> None:
        self._is_still = {}
        for lock in _forking, _registry_lock:
            with suppress(RuntimeError):  # An interrupt may have cut `prepare` short.
                lock.release()


_FORKED_TOO_SOON = "this process was forked during a write, having waited {:g} s for it to end"

# Two forks that each shut one engine's gates would wait for each other.
_forking = threading.RLock()
# Environments that a child can neither use nor close.
_abandoned: list[object] = []

_fork = _Fork()
os.register_at_fork(
    before=_fork.prepare, after_in_parent=_fork.resume_parent, after_in_child=_fork.resume_child
)
