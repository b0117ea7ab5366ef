"""The process's threads, which start on first use.

`concurrent.futures` is unsafe here. `os.fork` takes that module's lock and then waits for open transactions,
which need the same lock to submit work. An interrupt can also leave its other locks held for good.
"""

import atexit
import io
import mmap
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

CORES = min(os.cpu_count() or 1, 8)

# glibc gives a block this large a mapping of its own, so advice about it ends when it is freed. A smaller one
# may lie in the host's heap. See M_MMAP_THRESHOLD in mallopt(3).
_OWN_MAPPING_BYTES = 32 << 20


def zeroed_buffer(size: int) -> io.BytesIO:
    """BytesIO lends out its bytes object to be filled, and then returns it without a copy."""
    buffer = io.BytesIO(bytes(size))
    if size >= _OWN_MAPPING_BYTES and (advice := getattr(mmap, "MADV_HUGEPAGE", None)):
        with suppress(ImportError):  # Python can be built without it.
            import ctypes

            # Faulting fresh memory in 4 KiB at a time costs half as much as decompressing into it.
            with buffer.getbuffer() as view:
                address = ctypes.addressof(ctypes.c_char.from_buffer(view))
            skip = -address % mmap.PAGESIZE
            ctypes.CDLL(None).madvise(ctypes.c_void_p(address + skip), ctypes.c_size_t(size - skip), advice)
    return buffer


class Task(Generic[T]):
    """Work that is done once, by a pool's thread or by the caller who first needs it."""

    _result: T

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        self._errors: list[BaseException] = []
        self._running = threading.Lock()

    @property
    def is_queued(self) -> bool:
        return self._work is not None

    @property
    def is_over(self) -> bool:
        return self._work is None and not self._running.locked()

    def cancel(self) -> None:
        """Drop the work. A task that has already started runs to its end."""
        self._work = None

    def finish(self) -> None:
        with self._running:
            work, self._work = self._work, None
            try:
                if work:
                    self._result = work()
            except BaseException as error:
                self._errors.append(error)
                del self  # A cycle through the traceback would keep the task's buffers alive.

    def result(self) -> T:
        """The work's result, or its error. An error is raised only once, so do not call this again."""
        self.finish()
        if self._errors:
            raise self._errors.pop()
        return self._result


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._stop)

    def submit(self, work: Callable[[], T]) -> Task[T]:
        task = Task(work)
        if self._idle:
            self._idle -= 1
        elif len(self._threads) < self._size and not sys.is_finalizing():
            thread = threading.Thread(target=self._serve, name="casstore", daemon=True)
            with suppress(RuntimeError):  # A host may be saving its work as the interpreter exits.
                thread.start()
                self._threads.append(thread)
        if self._threads:
            self._tasks.put(task)
        return task

    def _reset(self) -> None:
        self._tasks: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._idle = 0  # An estimate will do, since a caller runs any task that no thread has taken.

    def _serve(self) -> None:
        while task := self._tasks.get():
            if task.is_queued:
                task.finish()
            del task
            self._idle += 1
        self._tasks.put(None)  # Pass the signal to stop on to the next thread.

    def _stop(self) -> None:
        """The interpreter would otherwise halt a thread in the middle of its task."""
        threads, self._threads, self._size = self._threads, [], 0
        self._tasks.put(None)
        for thread in threads:
            thread.join()


_WORKERS = Pool(max(CORES - 1, 1))

WRITERS = Pool(16)
"""For tasks that wait on the engine while their caller goes on."""


class Pipeline(Generic[T]):
    """Runs tasks ahead of its caller. The caller runs queued tasks rather than wait, and so counts as a core.

    A transaction may wait for these tasks, so they never write. They should run mostly outside the GIL.
    """

    def __init__(self) -> None:
        self._running: deque[Task[T]] = deque()

    def add(self, task: Callable[[], T]) -> Iterator[T]:
        """Queue a task, and yield the results that are ready, in order."""
        self._running.append(_WORKERS.submit(task))
        return self._results(keep=2 * CORES)

    def finish(self) -> Iterator[T]:
        return self._results(keep=0)

    def cancel(self) -> None:
        while self._running:
            self._running.pop().cancel()

    def _results(self, keep: int) -> Iterator[T]:
        running = self._running
        while running and (len(running) > keep or running[0].is_over):
            queued = [task for task in running if task.is_queued]
            if queued and not running[0].is_over:
                queued[-1].result()
            else:
                yield running.popleft().result()


def in_order(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    pipeline = Pipeline[T]()
    try:
        for task in tasks:
            yield from pipeline.add(task)
        yield from pipeline.finish()
    finally:
        pipeline.cancel()
