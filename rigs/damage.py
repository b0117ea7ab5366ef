"""Damage a copy of a store, and read all of it in a child process."""

import enum
import os
import random
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import casstore

from . import oracle
from .harms import ALWAYS_REFUSED, HARMS, IN_LMDB_PAGES, IN_META_PAGES, ONE_SESSION_AT_MOST, Harm
from .harness import Child, Died, Hung, Tally, scratch
from .ledger import Call, Ledger
from .oracle import Fault, Finding
from .workload import WRITES, Host, open_store

COUNT = 2000

_CASES_PER_STORE = 100
_HANG_SECONDS = 20


class Outcome(enum.StrEnum):
    UNHARMED = "no effect"
    NAMED = "all read back; verify reports it"
    REFUSED = "refused at open"
    CORRUPT = "some reads raise StoreCorrupt; verify reports it"
    ABSENT = "some writes look absent; verify reports it"
    UNDONE = "the last commit is undone; verify cannot tell"
    KILLED = "a read kills the process; verify reports it"
    HUNG = "a read hangs; verify reports it"
    KILLED_EARLY = "opening or verify kills or hangs the process"


def run(seed: int, count: int) -> Tally:
    tally = Tally()
    for start in range(0, count, _CASES_PER_STORE):
        with scratch() as root:
            calls = _build(f"{seed}.{start}", root)
            for number in range(start, min(start + _CASES_PER_STORE, count)):
                rng = random.Random(f"{seed}.{number}")
                (harm,) = rng.choices(list(HARMS), list(HARMS.values()))
                folder = shutil.copytree(root / "store", root / "damaged")
                harm(folder, rng)
                outcome, failures = _judge(folder, calls, harm)
                name = harm.__name__.replace("_", " ").strip()
                tally.figures.update(["damaged stores", f"all: {outcome}", f"{name}: {outcome}"])
                tally.fail(f"{seed}.{number}, {name}", failures)
                shutil.rmtree(folder)
    return tally


def _build(name: str, root: Path) -> list[Call]:
    with Ledger(root / "ledger") as ledger, closing(Host(name, ledger, root)) as host:
        host.work(20, WRITES | {"stream": 0})
        shutil.copy(root / "store/keyring", root / "old keyring")
        for kind in "revoke", "scrub", "sweep":
            host.call(kind)
        host.work(20, WRITES | {"stream": 0})
        host.call("put")
        return ledger.calls()


def _judge(folder: Path, calls: list[Call], harm: Harm) -> tuple[Outcome, list[object]]:
    names = sorted(folder.iterdir())
    try:
        named = _in_child(folder, oracle.verify)
    except (Died, Hung, ChildProcessError) as error:
        return Outcome.KILLED_EARLY, _unless_lmdb(harm, error)
    if any(finding.fault is Fault.UNOPENED for finding in named):
        return Outcome.REFUSED, [] if sorted(folder.iterdir()) == names else ["a missing file was replaced"]
    if harm in ALWAYS_REFUSED:
        return Outcome.UNHARMED, ["it opens"]
    try:
        findings = _in_child(folder, partial(oracle.read_back, calls=calls))
    except (Died, Hung, ChildProcessError) as error:
        failures = _unless_lmdb(harm, error) + ([] if named else ["verify finds nothing"])
        return Outcome.HUNG if isinstance(error, Hung) else Outcome.KILLED, failures
    return _classify(harm, findings, named, calls[-1])


def _unless_lmdb(harm: Harm, error: Exception) -> list[object]:
    """LMDB trusts its own pages. Nothing else may end a process, and nothing may raise a stray error."""
    return [] if harm in IN_LMDB_PAGES and isinstance(error, Died | Hung) else [error]


def _classify(
    harm: Harm, findings: list[Finding], named: list[Finding], last: Call
) -> tuple[Outcome, list[object]]:
    if not findings:
        return Outcome.NAMED if named else Outcome.UNHARMED, []
    if harm in IN_META_PAGES and not named and findings == [Finding(Fault.LOST, last.session, str(last))]:
        return Outcome.UNDONE, []
    allowed = {Fault.CORRUPT, Fault.LOST, Fault.HALF_DONE} if harm in IN_LMDB_PAGES else {Fault.CORRUPT}
    failures: list[object] = [finding for finding in findings if finding.fault not in allowed]
    harmed, blamed = ({finding.session for finding in each} for each in (findings, named))
    if "" not in blamed and harmed - blamed:  # Damage outside any session may affect them all.
        failures.append(f"verify misses {harmed - blamed}, despite {findings[0]}")
    if harm in ONE_SESSION_AT_MOST and len(harmed) > 1:
        failures.append(f"it spreads to {harmed}")
    is_silent = any(finding.fault is not Fault.CORRUPT for finding in findings)
    return Outcome.ABSENT if is_silent else Outcome.CORRUPT, failures


def _in_child(folder: Path, read: Callable[[casstore.Store], list[Finding]]) -> list[Finding]:
    return Child(partial(_read, folder, read)).result(_HANG_SECONDS)


def _read(folder: Path, read: Callable[[casstore.Store], list[Finding]]) -> list[Finding]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # LMDB prints its failed assertions.
    try:
        store = open_store(folder)
    except (casstore.StoreCorrupt, casstore.WrongKey) as error:
        return [Finding(Fault.UNOPENED, "", repr(error))]
    with store:
        return read(store)
