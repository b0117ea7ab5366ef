"""Fail each write, sync and change of name that each kind of call makes."""

import errno
import random
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import casstore

from . import oracle, shim
from .disk import Disk, Recording
from .harness import Tally, scratch
from .ledger import Ledger
from .power_cuts import examine_image
from .remains import erased_remains
from .workload import EVERYTHING, SESSIONS, Host, SteppingHost

COUNT = None

_CREATE = "create"
# The workload's other calls are aimed at the session that `delete` takes.
_SESSION = SESSIONS[-1]


class Case(NamedTuple):
    kind: str
    code: int = 0
    """A full disk stays full until the call returns. An I/O error comes once."""
    after: float = float("inf")
    """How many system calls succeed first."""


class _Failing:
    def __init__(self, case: Case, recording: Recording) -> None:
        self.is_armed = False
        self.seen = 0
        self._case = case
        self._recording = recording

    def __call__(self, call: shim.Syscall) -> int:
        if not (self.is_armed and self._recording.covers(call)):
            return shim.ALLOW
        number, self.seen = self.seen, self.seen + 1
        fails = number >= self._case.after if self._case.code == errno.ENOSPC else number == self._case.after
        return self._case.code if fails else shim.ALLOW


def run(seed: int, count: int | None, kinds: Sequence[str] = (_CREATE, *EVERYTHING)) -> Tally:
    """With no count, each distinct fault is tried once."""
    return shim.preloaded(partial(_run, seed, count, kinds))


def _run(seed: int, count: int | None, kinds: Sequence[str]) -> Tally:
    tally, rng = Tally(), random.Random(seed)
    cases = [
        Case(kind, code, after)
        for kind in kinds
        for after in range(_try(str(seed), Case(kind), Tally()))
        for code in (errno.ENOSPC, errno.EIO)
    ]
    tally.figures["distinct faults"] = len(cases)
    for case in islice(cycle(rng.sample(cases, len(cases))), count or len(cases)):
        _try(str(seed), case, tally)
    return tally


def _try(name: str, case: Case, tally: Tally) -> int:
    """Give the number of system calls that the failing call made."""
    with scratch() as root, scratch() as aside, Ledger(aside / "ledger") as ledger:
        recording = Recording(root, ledger)
        failing = _Failing(case, recording)
        with shim.watching(failing, recording.note), closing(SteppingHost(name, ledger, root)) as host:
            for kind in () if case.kind == _CREATE else ("put_many", "commit", "record", "record"):
                host.call(kind, _SESSION)
            failing.is_armed = True
            outcome = _outcome(host, "open" if case.kind == _CREATE else case.kind, _SESSION)
            failing.is_armed = False
            # The same handle must go on working: for a new key, for an old one, and for an erasure.
            later = [("put", SESSIONS[0]), ("put", _SESSION), *[("revoke", _SESSION)] * 3]
            findings: list[object] = [
                f"{kind} then gives {ending}"
                for kind, session in later
                if (ending := _outcome(host, kind, session)) != "no error"
            ]
            findings += oracle.read_back(host.store, ledger.calls()) if host.store else []
        findings += erased_remains(root / "store", ledger.calls())
        expected = casstore.StoreFull if case.code == errno.ENOSPC else casstore.StoreUnavailable
        if outcome not in ("no error", expected.__name__):
            findings.append(f"it gives {outcome}")
        # A sync that failed has left something unsafe, on which no later call may have relied.
        disk = Disk(recording)
        for _, event in recording.events:
            disk.play(event)
        findings += examine_image(disk, random.Random(name), 0, ledger, ledger.position())
    if failing.seen > case.after:
        tally.figures.update(["faults", f"{errno.errorcode[case.code]} gives {outcome}"])
    tally.fail(f"{name}, {case}", findings)
    return failing.seen


def _outcome(host: Host, kind: str, session: str) -> str:
    try:
        host.call(kind, session)
    except (casstore.StoreFull, casstore.StoreUnavailable) as error:
        return type(error).__name__
    except Exception as error:
        return repr(error)
    return "no error"
