"""A process whose calls are timed. One that takes too long is reported, with the stack of every thread."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple

from .harness import PATIENCE_SECONDS, Child, Died, Hung, Tally

_POLL_SECONDS = 0.05
# For the watchdog itself to run, and to write its report.
_GRACE_SECONDS = 2.0


class _Watch(NamedTuple):
    what: str
    thread: str
    began: float
    limit: float


class Watchdog:
    """Any thread or task may use it."""

    def __init__(self, name: str, stall_seconds: float) -> None:
        self.name = name
        self.stall_seconds = stall_seconds
        self._tally = Tally()
        self._watches: dict[object, _Watch] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, what: str, *, is_long: bool = False) -> Iterator[None]:
        """A long call is one whose work grows with the store, so that only a hang counts against it."""
        limit = PATIENCE_SECONDS if is_long else self.stall_seconds
        token, began = object(), time.monotonic()
        with self._lock:
            self._watches[token] = _Watch(what, threading.current_thread().name, began, limit)
        try:
            yield
        finally:
            figure, milliseconds = f"slowest {what}, ms", round((time.monotonic() - began) * 1000)
            with self._lock:
                del self._watches[token]
                self._tally.peaks[figure] = max(self._tally.peaks[figure], milliseconds)

    def count(self, figure: str, number: int = 1) -> None:
        with self._lock:
            self._tally.figures[figure] += number

    def fail(self, finding: object) -> None:
        with self._lock:
            self._tally.fail(self.name, [finding])

    def add(self, tally: Tally) -> None:
        with self._lock:
            self._tally.add(tally)

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """Run `work` on a new thread. What it raises is a failure."""

        def run() -> None:
            try:
                work()
            except BaseException:
                self.fail(f"{name} raised\n{traceback.format_exc()}")

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def guard(self, work: Callable[[], object]) -> Tally:
        """Run `work` until it ends or a call is overdue. The process must end after this."""
        self._set_alarm()
        thread = self.start("work", work)
        while thread.is_alive() and not self._report_overdue():
            self._set_alarm()
            thread.join(_POLL_SECONDS)
        with self._lock:
            return deepcopy(self._tally)

    def _set_alarm(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self.stall_seconds + _GRACE_SECONDS)

    def _report_overdue(self) -> bool:
        with self._lock:
            now, watches = time.monotonic(), list(self._watches.values())
        overdue = {
            f"{watch.what} on thread {watch.thread} has taken over {watch.limit:g} s"
            for watch in watches
            if now - watch.began > watch.limit
        }
        if overdue:
            self._set_alarm()
            self.fail(f"hang: {'; '.join(sorted(overdue))}\n{_stacks()}")
        return bool(overdue)


class Watched:
    """Runs a function in a forked process, under a watchdog of its own.

    A call that hangs with the interpreter's lock stops the watchdog too. Its alarm then rings, and
    `faulthandler`, which needs no lock, writes the stacks of up to 100 threads and lets the process die.
    """

    def __init__(self, name: str, work: Callable[[Watchdog], object], stall_seconds: float) -> None:
        self._name = name
        self._last_words = TemporaryFile("w+")  # noqa: SIM115 (`result` closes it)
        self._child = Child(partial(self._run, work, stall_seconds))

    def result(self, timeout: float = 2 * PATIENCE_SECONDS) -> Tally:
        with self._last_words as last_words:
            try:
                return self._child.result(timeout)
            except (Died, Hung) as end:
                last_words.seek(0)
                what = "hang" if isinstance(end, Hung) or str(end) == "SIGALRM" else "crash"
                return Tally(failures=[f"{self._name}: {what}: {end}\n{last_words.read()}"])

    def _run(self, work: Callable[[Watchdog], object], stall_seconds: float) -> Tally:
        if not faulthandler.unregister(signal.SIGALRM):  # A watched process's forks stay in its group.
            os.setpgrp()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        faulthandler.register(signal.SIGALRM, self._last_words, chain=True)
        faulthandler.enable(self._last_words)
        watchdog = Watchdog(self._name, stall_seconds)
        return watchdog.guard(partial(work, watchdog))


def _stacks() -> str:
    """Threads that stand at the same place share an entry."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    threads = defaultdict(list)
    for ident, frame in sys._current_frames().items():
        threads["".join(traceback.format_stack(frame))].append(names.get(ident, str(ident)))
    return "\n".join(
        f"{len(each)} in all: {', '.join(sorted(set(each)))}\n{stack}" for stack, each in threads.items()
    )
