"""Inputs and helpers that many tests share."""

import multiprocessing
import random
import string
import subprocess
import sys
import textwrap
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from casstore.blobs.pool import CORES
from casstore.erasure import retention, subjects
from casstore_index import chores, plans

KEY = bytes(range(32))
VAULT_KEY = bytes(range(100, 132))
MIB = 1 << 20
STAGED_BYTES = (4 * CORES + 16) * MIB
"""Once a writer has taken this much noise, a stage is committed, however much its pipeline holds back."""
DAY = 86_400


class Clock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


@contextmanager
def short_steps(rows):
    """Makes the erasures of a small session go in many steps, as those of a large one do."""
    with (
        patch.multiple(chores, STEP_ROWS=rows, _LOAD_BYTES=200 * rows),
        patch.object(plans, "_ROWS_WITHOUT_EMBARGO", rows),
        patch.object(retention, "STEP_ROWS", rows),
        patch.object(subjects, "_SCOPES_PER_STEP", rows),
    ):
        yield


def github_token(seed=0):
    """Built at run time, so that no scanner takes this repository for a leak."""
    return "ghp_" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=36))


def prose(size, seed=0):
    """Lines of made-up words, which compress about as well as English does."""
    words = random.Random(0)
    vocabulary = ["".join(words.choices("etaoinshrdlu", k=words.randint(2, 8))) for _ in range(600)]
    weights = [1 / rank for rank in range(1, 601)]
    rng = random.Random(seed)
    lines = [" ".join(rng.choices(vocabulary, weights, k=12)) for _ in range(min(size // 40 + 1, 20_000))]
    text = "\n".join(lines).encode()
    return b"".join(b"%d " % n + text for n in range(size // len(text) + 1))[:size]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def disk_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def contents(folder):
    """Each file's bytes, for showing that nothing changed. Reading LMDB's lock file would drop its locks."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != "lock.mdb"}


def until(condition):
    """Give the first true result of `condition`. The limit only ends a hang, so it is far beyond any load."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return result


class Child:
    """Runs a function in a forked process."""

    def __init__(self, function, *args):
        context = multiprocessing.get_context("fork")
        self._answers, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=self._run, args=(sender, function, args), daemon=True)
        self.process.start()
        sender.close()

    @staticmethod
    def _run(sender, function, args):
        try:
            sender.send((True, function(*args)))
        except BaseException:
            sender.send((False, traceback.format_exc()))

    def result(self):
        assert self._answers.poll(120), "the child hangs"
        succeeded, answer = self._answers.recv()
        self.process.join()
        assert succeeded, answer
        return answer

    def kill(self):
        self.process.kill()
        self.process.join()


def in_processes(count, function):
    """Call `function(number)` in each of `count` processes at the same moment, and give the results."""
    barrier = multiprocessing.get_context("fork").Barrier(count)

    def run(number):
        barrier.wait()
        return function(number)

    return [child.result() for child in [Child(run, number) for number in range(count)]]


def in_new_interpreter(location, program):
    """What a program prints that has `store`, and none of the modules that the tests have loaded."""
    opening = f"import casstore\nstore = casstore.open({str(location)!r}, key={KEY!r})\n"
    command = [sys.executable, "-c", opening + textwrap.dedent(program)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.strip()
