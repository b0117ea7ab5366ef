"""What every rig uses: a tally of outcomes, scratch folders, and children that may die or hang."""

import faulthandler
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
"""How long anything may take before it counts as hung."""


class Unavailable(Exception):
    """This machine cannot run the rig."""


class Died(Exception):
    """A child was ended by a signal, which this names."""


class Hung(Exception):
    """A child gave no answer in time."""


@dataclass
class Tally:
    figures: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    """Promises that were broken."""
    peaks: Counter[str] = field(default_factory=Counter)
    """Figures of which the greatest counts, not the sum."""

    def fail(self, case: str, findings: Iterable[object]) -> None:
        self.failures += [f"{case}: {finding}" for finding in findings]

    def add(self, other: "Tally") -> None:
        self.figures.update(other.figures)
        self.failures += other.failures
        self.peaks |= other.peaks


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="casstore-rig-") as folder:
        yield Path(folder)


class Child(Generic[T]):
    """Runs a function in a forked process."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._answers, sender = multiprocessing.Pipe(duplex=False)
        self._pid = os.fork()
        if self._pid == 0:
            try:
                faulthandler.disable()  # The parent reports a crash.
                sender.send((work(), None))
            except BaseException:
                sender.send((None, traceback.format_exc()))
            finally:
                os._exit(0)
        sender.close()

    def result(self, timeout: float = PATIENCE_SECONDS) -> T:
        try:
            if not self._answers.poll(timeout):
                raise Hung(f"no answer in {timeout:.0f} s")
            answer: T
            answer, error = self._answers.recv()
        except EOFError:
            raise Died(signal.Signals(os.WTERMSIG(self.kill())).name) from None
        except BaseException:
            self.kill()
            raise
        self.kill()
        if error:
            raise ChildProcessError(error)
        return answer

    def kill(self) -> int:
        """Give its wait status."""
        os.kill(self._pid, signal.SIGKILL)
        with suppress(ProcessLookupError):  # If it leads a process group, what it forked goes too.
            os.killpg(self._pid, signal.SIGKILL)
        self._answers.close()
        return os.waitpid(self._pid, 0)[1]
