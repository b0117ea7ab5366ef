"""The journal, commands and host state, whose calls wait or run the caller's code."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import casstore
from casstore_index.index import Index
from casstore_index.local.waiters import ALARM

from ..core.settings import to_seconds
from .twins import Twin, threaded
from .workers import WAITERS, WORKERS, Callbacks

T = TypeVar("T")
Document = dict[str, Any]
Timeout = float | timedelta | None

# A thread cannot be cancelled, so it waits in slices. It outlives a cancelled task by at most one.
_SLICE_SECONDS = 1.0

_updating: ContextVar[Callbacks] = ContextVar("updating")


class Journal(Twin[casstore.Journal]):
    append = threaded(casstore.Journal.append)
    query = threaded(casstore.Journal.query)
    checkpoint = threaded(casstore.Journal.checkpoint)
    execution = threaded(casstore.Journal.execution)
    trim = threaded(casstore.Journal.trim)

    @property
    def stream_id(self) -> str:
        return self.sync.stream_id

    async def wait(self, after: int = 0, timeout: Timeout = None) -> list[casstore.JournalEvent]:
        """The next events beyond `after`, as soon as any process has appended some, or none on timeout."""
        return await _wait(self.sync._owner.index, lambda seconds: self.sync.wait(after, seconds), timeout)

    async def follow(self, after: int = 0, timeout: Timeout = None) -> AsyncIterator[casstore.JournalEvent]:
        """Every event beyond `after`, past and future. It ends only when none has come for `timeout`."""
        while events := await self.wait(after, timeout):
            for event in events:
                yield event
            after = events[-1].sequence


class Commands(Twin[casstore.Commands]):
    begin = threaded(casstore.Commands.begin)
    complete = threaded(casstore.Commands.complete)
    get = threaded(casstore.Commands.get)
    list = threaded(casstore.Commands.list)

    @property
    def execution_id(self) -> str:
        return self.sync.execution_id

    async def run(self, id: str, fingerprint: str, fn: Callable[[], object]) -> Any:
        """`fn`, async or not, runs in the caller's task. If that is cancelled, the command is unknown."""
        callbacks = Callbacks()
        return await callbacks.serve(lambda: self.sync.run(id, fingerprint, callbacks.wrap(fn)))


class HostState(Twin[casstore.HostState]):
    get = threaded(casstore.HostState.get)

    async def update(
        self, fn: Callable[[Document], Document | Awaitable[Document | None] | None]
    ) -> tuple[Document, int]:
        """`fn`, async or not, runs in the caller's task, and again if another update came first."""
        if (outer := _updating.get(None)) and not outer.is_over:
            raise casstore.ValidationError("fn", "must not update the state itself")
        token = _updating.set(callbacks := Callbacks())
        try:
            return await callbacks.serve(lambda: self.sync.update(callbacks.wrap(fn)))
        finally:
            _updating.reset(token)

    async def wait(self, revision: int, timeout: Timeout = None) -> tuple[Document, int] | None:
        """Wait until the revision differs from `revision`, and return as `get` does, or None on timeout."""
        return await _wait(self.sync._index, lambda seconds: self.sync.wait(revision, seconds), timeout)


class _Alarm:
    """Lets the engine's thread wake a task."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._is_set = False
        self.rung = asyncio.Event()

    def set(self) -> None:
        self._is_set = True
        with suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self.rung.set)

    def is_set(self) -> bool:
        return self._is_set or self._loop.is_closed()


async def _wait_without_thread(wait: Callable[[float], T], seconds: float) -> T:
    alarm = _Alarm()

    def look() -> T:
        ALARM.set(alarm)  # Each call on a worker has a context of its own.
        return wait(0)

    try:
        if not (found := await WORKERS.submit(look)):
            with suppress(TimeoutError):
                async with asyncio.timeout(None if seconds == math.inf else seconds):
                    await alarm.rung.wait()
        return found
    finally:
        alarm.set()


async def _wait(index: Index, wait: Callable[[float], T], timeout: Timeout) -> T:
    now = asyncio.get_running_loop().time
    deadline = now() + (math.inf if timeout is None else to_seconds("timeout", timeout))
    while True:
        left = max(0, deadline - now())
        if index.engine.is_embedded:
            found = await _wait_without_thread(wait, left)
        else:
            found = await WAITERS.submit(wait, min(_SLICE_SECONDS, left))
        if found or not left:
            return found
