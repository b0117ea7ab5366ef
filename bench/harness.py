"""What every topic of the benchmark shares. A topic is a module with `figures(run)`, which yields figures."""

import importlib
import itertools
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from unittest import mock

from . import corpus

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True)
class Figure:
    """One cost, beside the same cost for a peer. Lower is better for both, so a higher ratio is better."""

    work: str
    ours: float
    peer: str
    theirs: float
    unit: Literal["seconds", "bytes", "round trips"] = "seconds"
    target: float | None = None
    """The least ratio that casstore aims for."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass
class Run:
    scratch: Path
    """Emptied after each topic."""
    quick: bool = False
    """Shrinks the inputs, which shows that the benchmark works and says nothing about speed."""
    corpus: Path | None = None
    """The user's own files, in place of the usual text."""
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def path(self) -> Path:
        """A new name in the scratch folder."""
        return self.scratch / str(next(self._numbers))

    def text(self, size: int) -> bytes:
        return corpus.of_folder(self.corpus, size) if self.corpus else corpus.text(size)

    def scaled(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def race(self, rivals: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
        """The median of what each rival reports. They take turns, so that drift touches all alike."""
        turns = [{name: rival() for name, rival in rivals.items()} for _ in range(self.scaled(rounds, 1))]
        return {name: statistics.median(turn[name] for turn in turns) for name in rivals}


def measure(topic: str, disk: Path, quick: bool, corpus: Path | None) -> list[Figure]:
    # Not the system's temporary folder, which is often in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix=".bench-", dir=disk.absolute()) as scratch,
        mock.patch.dict(os.environ, CASSTORE_VAULT_KEY=os.urandom(32).hex()),  # Not the user's own.
    ):
        return list(importlib.import_module(f"bench.{topic}").figures(Run(Path(scratch), quick, corpus)))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def disk_bytes(path: Path) -> int:
    """The space that a file, or the files below a folder, take."""
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def durable_sqlite(path: Path) -> sqlite3.Connection:
    """A connection on which each statement outside a transaction is a durable commit."""
    db = sqlite3.connect(path, isolation_level=None, timeout=600, check_same_thread=False)
    db.execute("PRAGMA journal_mode=WAL")
    db.execute("PRAGMA synchronous=FULL")
    return db
