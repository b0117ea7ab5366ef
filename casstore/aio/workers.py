"""The hop from an event loop to a thread and back, and from there to the caller's own async code."""

import asyncio
import concurrent.futures
import contextvars
import os
import threading
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 30

_Job = tuple["asyncio.Future[Any]", Callable[[], Any]]
_Outcome = tuple["asyncio.Future[Any]", Any, BaseException | None]


_END: Any = object()


class Workers:
    """A pool that wakes a loop once for all the calls that finish together, as those of one commit do.

    Threads start on demand and end when idle. A call that is cancelled while queued never starts, and one
    that has started runs to its end.
    """

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._threads = 0
        self._unfinished = 0
        self._outcomes: dict[asyncio.AbstractEventLoop, list[_Outcome]] = {}

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> "asyncio.Future[T]":
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._lock:
            if self._threads <= self._unfinished and self._threads < self._limit:
                threading.Thread(target=self._work, name="casstore-aio", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put((future, partial(contextvars.copy_context().run, function, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _run(self, future: "asyncio.Future[Any]", call: Callable[[], Any]) -> None:
        outcome: _Outcome
        try:
            outcome = future, None if future.cancelled() else call(), None
        except StopIteration as error:  # A future refuses StopIteration, so its caller would wait for ever.
            outcome = future, None, RuntimeError(f"a blocking call raised {type(error).__name__}")
        except BaseException as error:
            outcome = future, None, error
        loop = future.get_loop()
        with self._lock:
            self._unfinished -= 1
            if waiting := self._outcomes.get(loop):
                waiting.append(outcome)
                return
            self._outcomes = {other: left for other, left in self._outcomes.items() if not other.is_closed()}
            self._outcomes[loop] = [outcome]
        with suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
            loop.call_soon_threadsafe(self._deliver, loop)

    def _deliver(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            outcomes = self._outcomes.pop(loop)
        for future, result, error in outcomes:
            if future.cancelled():
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)


WORKERS = Workers(limit=64)
"""The limit is also the most writes that can share a commit."""

WAITERS = Workers(limit=float("inf"))
"""For calls that wait on something else, which may itself need a worker."""


async def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call blocking code that uses a store, on the threads whose writes share commits."""
    return await WORKERS.submit(function, *args, **kwargs)


class Callbacks:
    """Lets one call's thread hand work back to the task that awaits the call.

    The work runs as if it were inline: in the task's context, and cancelled with it. On cancellation the
    thread gets `CancelledError`, and gives up as it would at any interruption.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._requests: asyncio.Queue[Callable[[], object] | None] = asyncio.Queue()
        self._answer: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._lock = threading.Lock()
        self.is_over = False

    def call(self, function: Callable[[], object]) -> Any:
        """On the thread: have the task call this, and await what it returns if that can be awaited."""
        with self._lock:
            if self.is_over:
                raise asyncio.CancelledError
            answer = self._answer = concurrent.futures.Future()
            self._loop.call_soon_threadsafe(self._requests.put_nowait, function)
        return answer.result()

    def wrap(self, function: Callable[..., object]) -> Callable[..., Any]:
        """Wrap `function` so that the task runs it. A non-callable is left for the callee to refuse."""
        return (lambda *args: self.call(lambda: function(*args))) if callable(function) else function

    def pull(self, source: AsyncIterable[T]) -> Iterator[T]:
        """On the thread: the source's items."""
        items = self.call(lambda: aiter(source))
        while (item := self.call(lambda: anext(items, _END))) is not _END:
            yield item

    async def serve(self, work: Callable[[], T]) -> T:
        """Run `work` on a thread that is not the pool's, since its callbacks may need the pool."""
        done = WAITERS.submit(work)
        done.add_done_callback(lambda _: self._requests.put_nowait(None))
        try:
            while function := await self._requests.get():
                try:
                    result = function()
                    self._answer.set_result(await result if isawaitable(result) else result)
                except Exception as error:
                    self._answer.set_exception(error)
        except BaseException as error:
            with self._lock:
                self.is_over = True
                if not self._answer.done():
                    self._answer.set_exception(asyncio.CancelledError())
            if isinstance(error, asyncio.CancelledError):
                # Let the thread record that it gave up.
                await asyncio.gather(done, return_exceptions=True)
            raise
        self.is_over = True
        return done.result()
