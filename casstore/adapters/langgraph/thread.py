"""One thread's records, read and changed as if in transactions.

Each write adds a *tick*, on the condition that the last one it knew is still the last. So whatever the
writer remembers of the thread is true whenever its write succeeds, in any number of processes. Whatever
removes records starts a new *epoch* of ticks, which also tells a reader to start again.
"""

import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

import casstore

from ..decoders import graph_layout as layout
from ..decoders.graph_layout import GRAPH, NAME, TICKS, Key, Outline, Stored

T = TypeVar("T")

_BEGUN = TICKS, ("begun",)
_TICKS_KEPT = 64


class Vanished(Exception):
    """A record that another one names is not there."""


class Stakes(Enum):
    """What may come of a load, and so what it must not have a marker in."""

    NONE = auto()
    """It is only looked at, or the host allows markers."""
    IDLE = auto()
    """A new run may start from it."""
    PAUSED = auto()
    """A run may go on from it."""


class UnrestoredDocument(list[Any]):
    """A document with markers in it. Storing it again stores its `source`, and so keeps its secrets."""

    def __init__(self, source: casstore.Unrestored) -> None:
        super().__init__(source.value)
        self.source = source


@dataclass(repr=False)
class KnownMessages:
    """The messages met in one epoch, and since the last erasure in the session."""

    generation: bytes | None = None
    numbers: dict[tuple[str, bytes], int] = field(default_factory=dict)
    """By channel and image."""
    loaded: dict[int, bytes] = field(default_factory=dict)
    """Their images as they came back from the store."""
    unrestored: set[int] = field(default_factory=set)
    """Those that came back with markers."""
    unrestored_binaries: dict[int, bool] = field(default_factory=dict)
    """Likewise, each with whether the vault key would restore it."""
    ancestors: dict[Key, Stored] = field(default_factory=dict)
    """Small checkpoints that a channel's history has passed through, by group. Each write replaces this
    dict, so that a load which it overtook adds to one that nobody uses."""
    size: int = 0

    def add(self, key: tuple[str, bytes], number: int) -> None:
        self.size += 0 if key in self.numbers else len(key[1])
        self.numbers[key] = number


@dataclass
class KnownThread:
    """What is known of the thread as of one tick."""

    tick: Key | None
    seen: KnownMessages = field(default_factory=KnownMessages)
    last_numbers: dict[Key, int] = field(default_factory=dict)
    latest: tuple[str, str, Outline] | None = None
    """The namespace, id and outline of the last checkpoint put, if it is its namespace's newest."""
    writes: dict[Key, dict[Key, Key]] = field(default_factory=dict)
    """For the groups that the last change wrote to, the keys of their pending writes, by task and index."""


@dataclass(repr=False)
class ThreadChange:
    """The arguments of one `Records.write`, and what will be known once it succeeds."""

    learned: KnownThread
    images: dict[tuple[str, bytes], int] = field(default_factory=dict)
    put: list[tuple[Key, Any, Any]] = field(default_factory=list)
    delete: list[tuple[Key, Any]] = field(default_factory=list)
    clear: list[Key] = field(default_factory=list)
    starts_epoch: bool = False


@dataclass(eq=False)
class _QueuedChange:
    plan: Callable[[ThreadChange], object]
    topic: Key | None
    era: bytes
    """The era in which the plan's state was read, or empty. Once it is done, the session's current era."""
    is_done: bool = False


class Thread:
    def __init__(self, session: casstore.Session, id: str, restores: bool) -> None:
        self.session = session
        self.records = session.records.exact(vault=restores, strict=False)
        self.restores = restores
        self.stakes: dict[str | None, Stakes] = {}
        """By checkpoint, the stakes of its last load. Its channels' histories then load with them."""
        self.id = id
        self.known = KnownThread(None)
        self._lock = threading.Lock()
        self._waiting: list[_QueuedChange] = []

    def read(self, work: Callable[[KnownMessages], T]) -> T:
        """Repeat `work` until nothing was removed while it ran."""
        while True:
            with self._lock:
                known, generation = self._refresh(), self.records.generation()
                if known.seen.generation not in (None, generation):
                    known.seen = KnownMessages()
                seen = known.seen
                seen.generation = generation
            try:
                result = work(seen)
            except Vanished:
                self._require_removal(known)
                continue
            if _epoch(self._last_tick()) == _epoch(known.tick):
                return result

    def write(
        self, plan: Callable[[ThreadChange], object], topic: Key | None = None, era: bytes = b""
    ) -> bytes:
        """Repeat `plan` until its change follows on what it read. Gives the era, which must still be `era`.

        Plans that wait at the same time share a commit if each has a `topic` of its own, which promises
        that it reads nothing that the others write.
        """
        job = _QueuedChange(plan, topic, era)
        if topic:
            self._waiting.append(job)
        with self._lock:
            if job in self._waiting:
                self._waiting.remove(job)
            if job.is_done:
                return job.era
            batch = [job]
            try:
                self._write(batch, may_grow=bool(topic))
            except Exception:
                if len(batch) == 1:
                    raise
                self._write([job], may_grow=False)  # The fault may lie in another writer's plan.
            return job.era

    def forget(self) -> None:
        with self._lock:
            self.known = KnownThread(None)

    def append(self, change: ThreadChange, group: Key, document: object) -> int:
        """Add a record to a numbered group, and give its number."""
        last = change.learned.last_numbers.get(group) or self.known.last_numbers.get(group)
        number = change.learned.last_numbers[group] = (last or (self.last_key(group) or (0,))[0]) + 1
        change.put.append((group, (number,), document))
        return number

    def numbered(self, group: Key, numbers: Iterable[int]) -> dict[int, Any]:
        wanted = sorted(set(numbers))
        documents = self.records.get_many([(group, (number,)) for number in wanted]) if wanted else []
        if None in documents:
            raise Vanished
        return dict(zip(wanted, map(_document, documents), strict=True))

    def scan(self, group: Key) -> list[tuple[Any, Any]]:
        return [(key, _document(value)) for key, value in self.records.scan(group)]

    def last_key(self, group: Key) -> Any:
        return next((key for key, _ in self.records.scan(group, reverse=True, limit=1)), None)

    def checkpoint(self, ns: str, id: str | None) -> Stored:
        """Without an id, the latest. It is false if there is none."""
        id = id or self.last_key(layout.order(ns)) or ""
        return Stored(ns, id, self.scan(layout.checkpoint(ns, id)) if id else [])

    def groups(self, kind: str | None = None) -> list[Key]:
        """The thread's own, since its host may keep other records in the session."""
        ours = [
            group for group in self.records.groups() if isinstance(group, tuple) and group[:1] == (GRAPH,)
        ]
        return [group for group in ours if kind is None or group[1:2] == (kind,)]

    def _write(self, batch: list[_QueuedChange], may_grow: bool) -> None:
        if self.known.tick is None:
            self._refresh()
        while not batch[0].is_done:
            change, era = ThreadChange(KnownThread(None, latest=self.known.latest)), batch[0].era
            try:
                for job in batch:
                    job.plan(change)
                    while may_grow and self._waiting and job is batch[-1]:
                        other = self._waiting.pop(0)
                        if other.era == job.era and all(other.topic != each.topic for each in batch):
                            batch.append(other)
                if change.put or change.starts_epoch:
                    era = self._commit(change, era)
                elif self._last_tick() != self.known.tick:
                    raise casstore.RecordConflict("present", 0)
            except casstore.ValidationError:  # The plan may have missed what an erasure took.
                if era and era != self.records.era():
                    raise casstore.StaleState(self.session.id) from None
                raise
            except Vanished:
                self._require_removal(self.known)
                self._refresh()
            except casstore.RecordConflict:
                self._refresh()
            else:
                for job in batch:
                    job.era, job.is_done = era, True

    def _commit(self, change: ThreadChange, era: bytes) -> bytes:
        known, learned, last = self.known, change.learned, self.known.tick
        tick: Key = (last[0], last[1] + 1) if last else ()
        present, absent = ([(TICKS, last)], [(TICKS, tick)]) if last else ([], [_BEGUN])
        if change.starts_epoch or not last:
            known, tick = KnownThread(None), (secrets.randbits(32), 1)
            change.clear.append(NAME)
            if self.id != self.session.id:
                change.put += [(NAME, piece, "") for piece in layout.to_pieces(self.id)]
        if tick[1] % _TICKS_KEPT == 1:
            change.clear.append(TICKS)
            change.put.append((*_BEGUN, ""))
        put = [
            (group, key, value.source if isinstance(value, UnrestoredDocument) else value)
            for group, key, value in change.put
        ]
        era = self.records.write(
            put=[*put, (TICKS, tick, "")],
            delete=change.delete,
            clear=change.clear,
            present=present,
            absent=absent,
            since=era,
        )
        known.tick, known.latest = tick, None if change.starts_epoch else learned.latest
        known.writes = learned.writes
        if ancestors := known.seen.ancestors.copy():
            for group, *_ in put:
                ancestors.pop(group, None)
        known.seen.ancestors = ancestors
        for key, number in change.images.items():
            known.seen.add(key, number)
        known.last_numbers.update(learned.last_numbers)
        self.known = known
        return era

    def _refresh(self) -> KnownThread:
        tick, known = self._last_tick(), self.known
        # Ticks go back if the session was erased and an earlier export of it imported.
        if not (tick and known.tick and tick[0] == known.tick[0] and tick >= known.tick):
            self.known = KnownThread(tick)
        elif tick != known.tick:
            known.seen.ancestors = {}
            self.known = KnownThread(tick, known.seen)
        return self.known

    def _last_tick(self) -> Key | None:
        tick: Key | None = self.last_key(TICKS)
        return tick

    def _require_removal(self, known: KnownThread) -> None:
        """A record may vanish only in a new epoch. Otherwise trying again would never end."""
        if _epoch(self._last_tick()) == _epoch(known.tick):
            # Damage would have raised by itself, so the record was deleted through `session.records`.
            reason = f"{self.session.id!r} lacks a record of its thread, which other code has deleted"
            raise casstore.ValidationError("session", reason) from None


def thread_id_of(session: casstore.Session) -> str:
    keys: list[Any] = session.records.keys(NAME)
    return str(layout.from_pieces(keys)) if keys else session.id


def _document(value: Any) -> Any:
    """A binary stays an `Unrestored`."""
    if not isinstance(value, casstore.Unrestored) or isinstance(value.value, bytes):
        return value
    return UnrestoredDocument(value) if isinstance(value.value, list) else value.value


def _epoch(tick: Key | None) -> int | None:
    return tick[0] if tick else None
