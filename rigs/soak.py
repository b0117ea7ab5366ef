"""Write, erase and sweep in one process for a long time, and see that nothing creeps."""

import os
import resource
import statistics
import time
from functools import partial
from pathlib import Path

import casstore

from . import oracle
from .harness import PATIENCE_SECONDS, Child, Tally, scratch
from .ledger import Ledger
from .workload import EVERYDAY, SESSIONS, Host, open_store

COUNT = 600
"""Seconds."""

_CALLS_PER_ROUND = 100
# A deleted session leaves a tombstone, and an erased import an exclusion. Both are meant to stay.
_KINDS = EVERYDAY | {"delete": 0, "import": 0}
_PARTS = 4
# How far each measure may rise between the second quarter and the last. The first is for warming up.
_TOLERANCES = {
    "peak memory, KiB": 1.15,
    "file descriptors": 1,
    "file size, KiB": 1.25,
    "CPU per put, µs": 1.3,
}


def run(seed: int, count: int) -> Tally:
    with scratch() as root:
        return Child(partial(_soak, seed, count, root)).result(count + 5 * PATIENCE_SECONDS)


def _soak(seed: int, seconds: int, root: Path) -> Tally:
    tally, quarters = Tally(), []
    # Audit records outlive what they are about, and would otherwise pile up for a year.
    lifetimes = casstore.Lifetimes(audit_days=seconds / 100 / 86_400)
    with open_store(root / "store", lifetimes=lifetimes) as store:
        for _ in range(_PARTS):
            deadline = time.monotonic() + seconds / _PARTS
            samples: list[tuple[float, ...]] = []
            while not samples or time.monotonic() < deadline:
                _round(f"{seed}.{tally.figures['calls']}", store, root, tally)
                samples.append(_measure(store, root / "store"))
            quarters.append([round(statistics.median(values)) for values in zip(*samples, strict=True)])
        tally.fail("at the end", oracle.verify(store))
    for (measure, tolerance), values in zip(_TOLERANCES.items(), zip(*quarters, strict=True), strict=True):
        tally.figures.update({f"{measure}, quarter {n}": value for n, value in enumerate(values, 1)})
        if values[-1] > values[1] * tolerance:
            tally.fail(measure, [f"it rises: {values}"])
    return tally


def _round(name: str, store: casstore.Store, root: Path, tally: Tally) -> None:
    with Ledger(root / "ledger") as ledger:
        host = Host(name, ledger, root)
        host.store = store
        host.work(_CALLS_PER_ROUND, _KINDS)
        tally.fail(name, oracle.read_back(store, ledger.calls()))
        for session in SESSIONS:
            host.call("erase", session)
        for fingerprint in store.admin.fingerprints():  # They outlive their sessions, and would pile up.
            store.admin.remove_fingerprint(fingerprint)
        host.call("sweep")
        tally.figures["calls"] += len(ledger.calls())
    (root / "ledger").unlink()


def _measure(store: casstore.Store, folder: Path) -> tuple[float, ...]:
    """Speed is taken as CPU time, which other work on the machine disturbs least."""
    session, puts = store.session("timed"), 20
    started = time.process_time()
    for _ in range(puts):
        session.put(os.urandom(2_000))
    microseconds = (time.process_time() - started) / puts * 1e6
    session.erase()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1024
    return memory, len(list(Path("/dev/fd").iterdir())), size, microseconds
