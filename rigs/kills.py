"""Several processes work on the same sessions, and are killed at random."""

import random
import time
import traceback
from functools import partial
from pathlib import Path

import casstore

from . import oracle, requests
from .harness import PATIENCE_SECONDS, Child, Tally, scratch
from .ledger import Call, Ending, Ledger
from .remains import erased_remains
from .workload import EVERYDAY, SteppingHost, warm_up

COUNT = 1000

_WORKERS = 3
# An erasure of a whole session would hide an earlier loss, so no store is used for long.
_KILLS_PER_STORE = 10
_KEY = bytes(32)


def run(seed: int, count: int, postgres: str = "") -> Tally:
    """With the URL of a PostgreSQL database, each store is a new schema there, and is left behind."""
    warm_up()
    tally = Tally()
    for start in range(0, count, _KILLS_PER_STORE):
        name = f"{seed}.{start}"
        schema = f"{'&' if '?' in postgres else '?'}schema=rig_{time.time_ns()}"
        with scratch() as root, Ledger(root / "ledger") as ledger:
            trial = _Trial(name, root, ledger, postgres and postgres + schema)
            trial.kill(min(_KILLS_PER_STORE, count - start), tally)
            tally.add(Child(trial.judge).result())
    return tally


class _Trial:
    def __init__(self, name: str, root: Path, ledger: Ledger, url: str) -> None:
        self._name = name
        self._root = root
        self._ledger = ledger
        self._url = url
        self._options = {"key": _KEY} if url else {}
        self._kinds = (
            EVERYDAY
            | {"backup": 1, "open": 1, "late": 0.7, requests.KIND: 1.5}
            | ({} if url else {"rotate": 1})
        )
        self._workers: dict[str, Child[None]] = {}

    def kill(self, count: int, tally: Tally) -> None:
        """Each worker that is killed is replaced, until `count` have been started."""
        rng = random.Random(self._name)
        unstarted = [f"{self._name}.{number}" for number in range(count)]
        try:
            while unstarted or self._workers:
                while unstarted and len(self._workers) < _WORKERS:
                    name = unstarted.pop()
                    self._workers[name] = Child(partial(self._work, name))
                if not self._await_acknowledgements(rng.randrange(12)):
                    tally.fail(self._name, ["the survivors are stuck"])
                time.sleep(rng.uniform(0, 0.01))
                unfinished = self._kill(rng.choice(sorted(self._workers)))
                tally.figures["kills"] += 1
                tally.figures.update(f"kills during {call.kind}" for call in unfinished)
        finally:
            for worker in self._workers.values():
                worker.kill()

    def judge(self) -> Tally:
        tally, calls = Tally(), self._ledger.calls()
        tally.fail(self._name, [path.read_text() for path in self._root.glob("error-*")])
        if not self._url:  # Before opening, which pays what wipes are owed.
            tally.fail(self._name, erased_remains(self._root / "store", calls))
        tally.fail(self._name, oracle.examine(self._url or self._root / "store", calls, **self._options))
        for call in calls:
            tally.figures["calls acknowledged"] += call.is_acknowledged
            if call.kind == "backup":
                tally.figures["backups checked"] += call.is_acknowledged
                tally.fail(self._name, oracle.examine_backup(self._root, self._ledger, call, **self._options))
        return tally

    def _work(self, name: str) -> None:
        host = SteppingHost(name, self._ledger, self._root, self._url, **self._options)
        while True:
            try:
                host.work(1, self._kinds)
            except Exception as error:
                if not (isinstance(error, casstore.StoreUnavailable) and "was erased while" in error.reason):
                    (self._root / f"error-{name}").write_text(traceback.format_exc())

    def _await_acknowledgements(self, count: int) -> bool:
        start, deadline = self._ledger.position(), time.monotonic() + PATIENCE_SECONDS
        while sum(call.is_acknowledged and call.began >= start for call in self._ledger.calls()) < count:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def _kill(self, name: str) -> list[Call]:
        self._workers.pop(name).kill()
        own = [call for call in self._ledger.calls() if call.id.startswith(f"{name}-")]
        unfinished = [call for call in own if call.ended > self._ledger.position()]
        for call in unfinished:
            self._ledger.end(call, Ending.UNKNOWN)
        return unfinished
