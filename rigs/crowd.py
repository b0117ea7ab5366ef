"""What one process of a busy host does. Each habit is repeated on a thread, or in a task, of its own."""

import asyncio
import os
import random
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

import casstore
from casstore import JournalEvent, aio
from casstore.contract import digest, format_ref, ref_id

from . import oracle
from .ledger import Call, Ending, Ledger
from .oracle import Fault, Finding
from .watchdog import Watchdog, Watched
from .workload import (
    PAYLOAD_WRITES,
    SESSIONS,
    STREAM,
    WRITES,
    Host,
    backup_folder,
    mark,
    open_store,
    payloads,
    refs,
)

T = TypeVar("T")

LARGE = "large"
"""A session of thousands of rows, which is revoked from, scrubbed and swept, but never erased whole."""
VISITORS = "visitors"
"""The workspace of the subjects that come, and are erased."""

_WRITES = WRITES | {"stream": 0}
# Each write to a session wakes its followers, so many in the large one would leave no time for the rest.
_IDLE_FOLLOWERS = {LARGE: 10, "quiet": 120}
_KEPT = 2_000
_ABSENT = casstore.PayloadNotFound, casstore.PayloadRevoked

Habit = Callable[[random.Random], object]
AsyncHabit = Callable[[random.Random], Awaitable[object]]


class Broken(Exception):
    """The store gave a wrong answer."""


@dataclass(frozen=True)
class Site:
    """What the processes share. A folder keeps its own master key. For PostgreSQL it is in `root`."""

    root: Path
    ledger: Ledger
    url: str

    @property
    def location(self) -> str:
        return self.url or str(self.root / "store")

    def open(self) -> casstore.Store:
        if self.url:
            os.environ["CASSTORE_KEY_FILE"] = str(self.root / "master.key")
        # Now and then random bytes look like a password, and the oracle would take its removal for a loss.
        return open_store(self.location, policy=casstore.Policy(builtin=False, patterns=[r"ghp_\w{36}"]))

    def keep_key(self, key: bytes, folder: Path | None = None) -> None:
        if self.url:
            temporary = self.root / "new.key"
            temporary.touch(0o600)
            temporary.write_text(key.hex())
            temporary.replace((folder or self.root) / "master.key")

    def key(self) -> bytes:
        return bytes.fromhex((self.root / "master.key").read_text())


class Crowd:
    def __init__(self, site: Site, watchdog: Watchdog) -> None:
        self._site = site
        self._ledger = site.ledger
        self._watchdog = watchdog
        self._watching = watchdog.watching
        self._numbers = count()
        self._kept: deque[object] = deque(maxlen=_KEPT)
        self._is_over = threading.Event()
        self._followed = 0
        with self._watching("open"):
            self._store = site.open()
            self._large = self._store.session(LARGE)
        self._twin = aio.Store(self._store)

    def work(self, seconds: float, is_operator: bool) -> None:
        """Each habit is done at least once. Its number is the longest pause between two times, in seconds."""
        habits: dict[str, tuple[Habit, float]] = {
            "writes to small sessions": (partial(self._call, SESSIONS, _WRITES), 0.02),
            "writes to the large session": (partial(self._call, (LARGE,), _WRITES), 0.02),
            "erasures in small sessions": (
                partial(self._call, SESSIONS, {"revoke": 5, "scrub": 2, "scrub_secret": 2, "erase": 1}),
                0.5,
            ),
            "erasures in the large session": (
                partial(self._call, (LARGE,), {"revoke": 4, "scrub": 1, "scrub_secret": 1}),
                1.5,
            ),
            "sweeps": (partial(self._call, (LARGE,), {"sweep": 1}), 3),
            "uploads": (partial(self._call, (LARGE,), {"stream": 1}), 4),
            "uploads aborted": (self._abort_upload, 3),
            "rounds of reads": (self._read, 0.2),
            "rounds of errors": (self._keep_errors, 0.2),
            "waits for events": (self._follow, 0.05),
            "forks": (self._fork, 1),
            "reopenings": (self._reopen, 1),
        }
        if is_operator:
            habits |= {
                "backups and rotations": (self._back_up_and_rotate, 5),
                "verifications": (self._verify, 4),
                "exports": (self._export, 3),
            }
        threads = [
            self._watchdog.start(name, partial(self._repeat, name, *each)) for name, each in habits.items()
        ]
        threads.append(self._watchdog.start("event loop", lambda: asyncio.run(self._run_tasks())))
        time.sleep(seconds)
        self._is_over.set()
        with self._watching("ending", is_long=True):
            for thread in threads:
                thread.join()
            self._store.close()

    def _repeat(self, name: str, habit: Habit, pause: float) -> None:
        rng = random.Random(f"{self._watchdog.name} {name}")
        while True:
            with self._bearing_rotations():
                habit(rng)
                self._watchdog.count(name)
            if self._is_over.wait(rng.uniform(0, pause)):
                return

    @contextmanager
    def _bearing_rotations(self) -> Iterator[None]:
        """On PostgreSQL, calls may fail after a rotation, until the key file has the new key."""
        began = self._ledger.position()
        try:
            yield
        except casstore.WrongKey:
            rotations = (call for call in self._ledger.calls() if call.kind == "rotate")
            if not (self._site.url and any(call.ended > began for call in rotations)):
                raise
            self._watchdog.count("calls refused during a rotation")

    def _new_id(self) -> str:
        return f"{self._watchdog.name}.{next(self._numbers)}"

    @contextmanager
    def _noting(self, kind: str, session: str = LARGE, target: str = "") -> Iterator[Call]:
        """A call that raises never ends in the ledger, since a cancelled write may land at any later time."""
        call = Call(self._new_id(), kind, session, target)
        self._ledger.begin(call)
        with self._watching(kind, is_long=kind not in WRITES):
            yield call
        self._ledger.end(call, Ending.ACKNOWLEDGED)

    # Threads

    def _call(self, sessions: tuple[str, ...], kinds: Mapping[str, float], rng: random.Random) -> None:
        (kind,) = rng.choices(list(kinds), list(kinds.values()))
        host = Host(f"{self._watchdog.name}.{rng.getrandbits(48):x}", self._ledger, self._site.root)
        host.store, host.sessions = self._store, sessions
        with self._watching(kind, is_long=kind == "stream" or kind not in WRITES):
            host.call(kind)
        if host.receipt and not host.receipt.complete:  # Nothing is held or damaged.
            stayed = [*host.receipt.held, *host.receipt.retained]
            self._watchdog.fail(f"{kind} left {len(stayed)} items: { {item.reason for item in stayed} }")

    def _abort_upload(self, rng: random.Random) -> None:
        """It is long enough for a stage to land. Were it published, the oracle would find a stranger."""
        with self._watching("aborted upload", is_long=True), self._large.writer() as writer:
            try:
                writer.write(mark(self._new_id()))
                for _ in range(7):
                    writer.write(rng.randbytes(1 << 20))
            finally:
                writer.abort()

    def _read(self, rng: random.Random) -> None:
        """Judge payloads while the store is busy, since a later erasure would hide a loss."""
        began, calls = self._ledger.position(), self._ledger.calls()
        writes = [call for call in calls if call.kind in PAYLOAD_WRITES and call.ended < began]
        targets = {call.target for call in calls}
        groups = writes, writes[-100:], [write for write in writes if write.id in targets][-100:]
        chosen = [write for group in groups if group for write in rng.choices(group, k=10)]
        found = [self._get(write) for write in chosen]
        erasures = [call for call in self._ledger.calls(ended_by=began) if call.kind not in WRITES]
        for write, each in zip(chosen, found, strict=True):
            if any(each) and oracle.is_erased(write, erasures):
                raise Broken(Finding(Fault.RETURNED, write.session, str(write)))
            if not all(each) and oracle.must_hold(write, erasures):
                raise Broken(Finding(Fault.LOST, write.session, str(write)))

    def _get(self, write: Call) -> list[bool]:
        """Which of its payloads are there."""
        found = []
        with self._watching("get"):
            session = self._store.session(write.session)
            for ref, data in zip(refs(session, write), payloads(write.kind, write.id), strict=True):
                try:
                    if session.get(ref) != data:
                        raise Broken(Finding(Fault.WRONG, write.session, str(write)))
                    found.append(True)
                except _ABSENT as error:
                    self._kept.append(error)
                    found.append(False)
        return found

    def _keep_errors(self, rng: random.Random) -> None:
        """As a log or a test runner does. Each holds its traceback, and so every frame of the failed call."""
        refusals: list[Callable[[], object]] = [partial(self._large.get, self._unknown_ref())] * 40
        refusals.append(partial(self._large.records.write, present=[("no", "record")]))
        for refusal in refusals:
            try:
                with self._watching("refused call"):
                    refusal()
            except (casstore.PayloadNotFound, casstore.RecordConflict) as error:
                self._kept.append(error)
                self._watchdog.count("errors kept")
            else:
                raise Broken(f"{refusal} was not refused")
        with self._watching("follow"):  # An iterator that is left half read is kept as well.
            self._kept.append(events := self._large.journal(STREAM).follow(timeout=0))
            next(events, None)

    def _unknown_ref(self) -> str:
        return format_ref(ref_id(self._large.principal, digest(self._new_id().encode())))

    def _follow(self, rng: random.Random) -> None:
        with self._watching("follow"):
            events = self._large.journal(STREAM).wait(self._followed, 0.2)
        for event in events:
            self._followed = _next_sequence(self._followed, event)

    def _fork(self, rng: random.Random) -> None:
        """The child goes on with its parent's store, whatever the other threads were doing."""

        def work(watchdog: Watchdog) -> None:
            self._watchdog, self._watching = watchdog, watchdog.watching
            with self._bearing_rotations():
                for _ in range(3):
                    self._call((*SESSIONS, LARGE), _WRITES, own_rng)
                self._read(own_rng)

        own_rng = random.Random(rng.random())
        with self._watching("fork"):
            child = Watched(f"{self._new_id()}.fork", work, self._watchdog.stall_seconds)
        self._watchdog.add(child.result())

    def _reopen(self, rng: random.Random) -> None:
        with self._watching("open"), open_store(self._site.location, create=False) as store:
            store.session(LARGE).info()

    def _back_up_and_rotate(self, rng: random.Random) -> None:
        """They take turns, so that it is known which key a backup of PostgreSQL needs."""
        with self._noting("backup") as call:
            self._store.admin.backup(
                folder := backup_folder(self._site.root, call), include_key=not self._site.url
            )
            if self._site.url:
                self._site.keep_key(self._site.key(), folder)
        with self._noting("rotate"):
            self._store.admin.rotate_key(key := os.urandom(32))
            self._site.keep_key(key)

    def _verify(self, rng: random.Random) -> None:
        with self._watching("verify", is_long=True):
            if findings := oracle.verify(self._store):
                raise Broken(*findings)

    def _export(self, rng: random.Random) -> None:
        path = self._site.root / f"{self._new_id()}.zip"
        try:
            with self._watching("export", is_long=True):
                self._store.session(rng.choice([*SESSIONS, LARGE])).export(path)
        except casstore.SessionNotFound:
            self._watchdog.count("exports of an erased session")
        except casstore.StoreUnavailable as error:
            if "erasures overtook" not in error.reason:
                raise
            self._watchdog.count("exports that erasures overtook")
        else:
            casstore.verify_export(path, self._store.admin.public_key)
            path.unlink()

    # Tasks

    async def _run_tasks(self) -> None:
        habits: dict[str, tuple[AsyncHabit, float]] = {
            "bursts of tasks": (self._burst, 0.3),
            "gatherings of errors": (self._gather_errors, 0.5),
            "followers woken": (self._wake_follower, 0.3),
            "subjects erased": (self._visit, 1),
            "turns of the event loop": (self._turn, 0.05),
        }
        await asyncio.gather(
            *(self._keep_idle(*each) for each in _IDLE_FOLLOWERS.items()),
            *(self._repeat_task(name, *each) for name, each in habits.items()),
        )

    async def _repeat_task(self, name: str, habit: AsyncHabit, pause: float) -> None:
        rng = random.Random(f"{self._watchdog.name} {name}")
        while True:
            with self._bearing_rotations():
                await habit(rng)
                self._watchdog.count(name)
            await asyncio.sleep(rng.uniform(0, pause))
            if self._is_over.is_set():
                return

    async def _keep_idle(self, session: str, followers: int) -> None:
        """They wait on an empty stream until the end. Then half are cancelled, and the rest get an event."""

        async def persist(call: Callable[[], Awaitable[T]]) -> T:
            while True:
                with self._bearing_rotations():
                    return await call()

        journal = self._twin.session(session).journal(self._new_id())
        idlers = [asyncio.create_task(persist(lambda: anext(journal.follow()))) for _ in range(followers)]
        await asyncio.to_thread(self._is_over.wait)
        for idler in idlers[::2]:
            idler.cancel()
        with self._watching("waking of idle followers"):
            stored = await persist(lambda: journal.append([JournalEvent(type="end", event_id="end")]))
            if await asyncio.gather(*idlers[1::2]) != stored * len(idlers[1::2]):
                raise Broken("an idle follower got another event than the one appended")
        self._watchdog.count("idle followers", followers)

    async def _turn(self, rng: random.Random) -> None:
        with self._watching("turn of the event loop"):
            await asyncio.sleep(0.05)

    async def _burst(self, rng: random.Random) -> None:
        """Writes in flight together, of which half are cancelled: some while queued, some while running."""

        async def write(kind: str, name: str) -> None:
            with self._bearing_rotations(), self._noting(kind, name) as call:
                session, data = self._twin.session(name), payloads(kind, call.id)
                await (session.put(data[0]) if kind == "put" else session.put_many(data))

        kinds, names = rng.choices(["put", "put_many"], [3, 1], k=12), rng.choices([*SESSIONS, LARGE], k=12)
        tasks = [asyncio.create_task(write(*each)) for each in zip(kinds, names, strict=True)]
        for task in tasks[::2]:
            await asyncio.sleep(rng.choice([0, 0, 0.001, 0.005]))
            self._watchdog.count("tasks cancelled", task.cancel())
        for task in tasks:
            with suppress(asyncio.CancelledError):
                await task

    async def _gather_errors(self, rng: random.Random) -> None:
        session, ref = self._twin.session(LARGE), self._unknown_ref()
        with self._watching("refused call"):
            errors = await asyncio.gather(*(session.get(ref) for _ in range(40)), return_exceptions=True)
        for error in errors:
            if not isinstance(error, casstore.PayloadNotFound):
                raise error if isinstance(error, BaseException) else Broken("an unknown ref was read")
        self._kept.extend(errors)
        self._watchdog.count("errors kept", len(errors))

    async def _wake_follower(self, rng: random.Random) -> None:
        """A follower that was already waiting must get an append, and every event before it."""

        async def follow(after: int, until: str) -> None:
            async for event in journal.follow(after):
                after = _next_sequence(after, event)
                if event.payload == until:
                    return

        journal = self._twin.session(LARGE).journal(STREAM)
        with self._noting("append") as call:
            follower = asyncio.create_task(follow(self._followed, mark(call.id)))
            try:
                await asyncio.sleep(rng.uniform(0, 0.02))
                await journal.append([JournalEvent(type="step", payload=mark(call.id))] * 2)
                await follower
            finally:
                follower.cancel()

    async def _visit(self, rng: random.Random) -> None:
        """A subject writes a few sessions and forks one, and is erased. Its neighbour must stay."""
        subject, neighbour = self._new_id(), self._new_id()
        session = partial(self._twin.session, workspace=VISITORS)
        with self._watching("visit", is_long=True):
            own = [session(f"{subject}.{number}", subject=subject) for number in range(rng.randint(1, 8))]
            other = session(neighbour, subject=neighbour)
            *written, kept = await asyncio.gather(*(each.put(mark(subject)) for each in [*own, other]))
            own.append(await own[0].fork(f"{subject}.fork"))
        with self._noting("erase_subject", target=subject):
            receipt = await self._twin.admin.erase_subject(subject)
        if not receipt.complete or {item.session_id for item in receipt.erased} != {each.id for each in own}:
            raise Broken(f"the receipt is not for the sessions of {subject}: {receipt}")
        with self._watching("get"):
            for each, ref in zip(own, [*written, written[0]], strict=True):
                with suppress(*_ABSENT):
                    await session(each.id, subject=subject).get(ref.ref)
                    raise Broken(Finding(Fault.RETURNED, each.id, f"of {subject}"))
            if await other.get(kept) != mark(subject).encode():
                raise Broken(Finding(Fault.WRONG, other.id, f"of {neighbour}"))


def _next_sequence(last: int, event: JournalEvent) -> int:
    if event.sequence != last + 1:
        raise Broken(f"a follower got event {event.sequence} after {last}")
    return last + 1
