"""The LMDB engine. A process has one for each folder, however many stores are open on it."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import lmdb

from ..engine import Beacon, Snapshot, Update, all_rows
from ..errors import StoreUnavailable
from . import beacons, files
from .batch import Batch
from .commits import Job, SharedCommits
from .data_file import write_data_draft
from .environment import DATA, Environment, Transaction, explain
from .gate import Gate
from .slots import SlotFile
from .waiters import Waiters, Witness

T = TypeVar("T")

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
        self._gate = Gate()
        self._commits = SharedCommits()
        self._waiters = Waiters(self._run)
        self._environment: Environment | None = None

    @classmethod
    def attach(cls, folder: Path) -> Self:
        with _registry_lock, files.explained(folder):
            for engine in _registry:
                if isinstance(engine, cls) and engine._serves(folder):
                    engine._users += 1
                    return engine
            engine = cls(folder)
            _registry.add(engine)  # First, since LMDB refuses to open what an interrupted call left open.
            engine._open()
            return engine

    def read(self, work: Callable[[Snapshot], T]) -> T:
        def attempt(env: lmdb.Environment) -> T:
            with env.begin() as txn:
                return work(Transaction(txn, self._slots))

        return self._run(attempt)

    def write(
        self,
        work: Callable[[Update], T],
        locks: Sequence[bytes] | None,
        *,
        alone: bool = False,
        urgent: bool = False,
    ) -> T:
        result: T = self._commits.run(Job(work, alone), self._commit)
        return result

    def freeze(self, work: Callable[[Snapshot, list[bytes]], T]) -> T:
        def attempt(env: lmdb.Environment) -> T:
            with env.begin(write=True) as write_lock, env.begin() as txn:
                slots = self._slots.read_all()
                write_lock.abort()
                return work(Transaction(txn, self._slots), slots)

        return self._run(attempt)

    def wait_for(self, probe: Callable[[Snapshot], T | None], lock: bytes, timeout: float | None) -> T | None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            witness, result = self._run(partial(self._probe, probe))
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
        with _registry_lock, self._gate.latch, files.explained(self.folder):
            self._gate.drain()
            environment = self._environment or self._open()
            with files.locked(self.folder):
                if environment.is_shared():
                    raise StoreUnavailable(self.location, "another process has it open; stop that one first")
                try:
                    with environment.lmdb.begin() as txn:
                        write_data_draft(self.folder, all_rows(Transaction(txn, self._slots)))
                except lmdb.Error as error:
                    raise explain(error, self.folder) from error
                self._detach()
                files.publish(self.folder / DATA)

    def close(self) -> None:
        with _registry_lock:
            self._users -= 1
            if self._users == 0:
                with self._gate.latch:
                    self._gate.drain()
                    self._detach()
                _registry.discard(self)

    def _serves(self, folder: Path) -> bool:
        try:
            return self.folder.samefile(folder) and (not self._environment or self._environment.is_current())
        except FileNotFoundError:
            return False

    def _open(self) -> Environment:
        if self._users == 0:
            raise StoreUnavailable(self.location, "the store is closed")
        try:
            with files.explained(self.folder), files.locked(self.folder):
                self._environment = Environment(self.folder)
                beacons.remove_dead(self.folder)
        except lmdb.Error as error:
            raise explain(error, self.folder) from error
        return self._environment

    def _detach(self) -> None:
        environment, self._environment = self._environment, None
        if environment:
            environment.close()

    def _run(self, attempt: Callable[[lmdb.Environment], T]) -> T:
        """Run `attempt` inside the gate, mending what only needs a new map or a free reader slot."""

        def inside() -> T:
            if self._environment is None:
                raise _Detached
            return attempt(self._environment.lmdb)

        while True:
            try:
                return self._gate.passing(inside)
            except _Detached:
                with self._gate.latch:
                    self._gate.drain()
                    if self._environment is None:
                        self._open()
            except (lmdb.MapFullError, lmdb.MapResizedError) as error:
                self._remap(grow=isinstance(error, lmdb.MapFullError))
            except lmdb.ReadersFullError:
                if not self._run(lambda env: env.reader_check()):
                    time.sleep(0.001)
            except lmdb.PanicError:  # A failed meta write poisons the handle, though not the file.
                with self._gate.latch:
                    self._gate.drain()
                    self._detach()
            except lmdb.Error as error:
                raise explain(error, self.folder) from error

    def _remap(self, grow: bool) -> None:
        with self._gate.latch:
            self._gate.drain()
            if self._environment:
                env = self._environment.lmdb
                try:
                    env.set_mapsize(env.info()["map_size"] * 4 if grow else 0)
                except lmdb.Error as error:
                    self._detach()
                    raise explain(error, self.folder) from error

    def _probe(self, probe: Callable[[Snapshot], T], env: lmdb.Environment) -> tuple[Witness, T]:
        with env.begin() as txn:
            witness = Witness(txn, self._slots)
            return witness, probe(witness)

    def _commit(self, jobs: list[Job], before_sync: Callable[[], None]) -> None:
        self._run(partial(self._attempt_commit, jobs, before_sync))

    def _attempt_commit(
        self, jobs: list[Job], before_sync: Callable[[], None], env: lmdb.Environment
    ) -> None:
        if (now := time.monotonic()) - self._readers_checked > _READER_CHECK_SECONDS:
            self._readers_checked = now
            env.reader_check()
        with env.begin(write=True) as txn:
            assert self._environment  # It stays while anyone is inside the gate.
            self._environment.write_ahead()
            direct = Transaction(txn, self._slots)
            batch = Batch(direct) if len(jobs) > 1 else None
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
            txn.commit()


class _Detached(Exception):
    """The environment must be opened again, as after a fork or a compaction."""


_registry: weakref.WeakSet[LmdbEngine] = weakref.WeakSet()
_registry_lock = threading.RLock()
_forking: list[LmdbEngine] = []


def _before_fork() -> None:
    # A child that inherited an open transaction would release the parent's reader slot with it.
    _registry_lock.acquire()
    for engine in _registry:
        engine._gate.latch.acquire()
        _forking.append(engine)
        engine._gate.drain()


def _after_fork(in_child: bool) -> None:
    for engine in _forking:
        engine._gate.latch.release()
        if in_child:
            engine._gate, engine._commits, engine._waiters = Gate(), SharedCommits(), Waiters(engine._run)
            engine._detach()  # LMDB's handle must not be used across a fork.
    _forking.clear()
    _registry_lock.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=partial(_after_fork, in_child=False),
    after_in_child=partial(_after_fork, in_child=True),
)
