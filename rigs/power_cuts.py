"""Record a workload, and open what a power cut could leave of it at any moment."""

import random
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from . import oracle, shim
from .disk import Disk, Recording
from .harness import Child, Died, Hung, Tally, scratch
from .ledger import Ledger
from .oracle import Fault, Finding
from .remains import erased_remains
from .workload import EVERYTHING, WRITES, Host, SteppingHost

COUNT = 2000

_IMAGES_PER_RECORDING = 100
_ODDS = 0, 0.2, 0.5, 0.8, 0.95, 1


def run(seed: int, count: int, verdict: shim.Verdict | None = None) -> Tally:
    """A `verdict` that pretends to make some syncs shows whether the rig would miss them."""
    return shim.preloaded(partial(_run, seed, count, verdict or _allow))


def examine_image(
    disk: Disk, rng: random.Random, odds: float, ledger: Ledger, position: int
) -> list[Finding]:
    calls = ledger.calls(position, position)

    def examine(root: Path) -> list[Finding]:
        findings = erased_remains(root / "store", calls) + oracle.examine(root / "store", calls)
        for backup in [call for call in calls if call.kind == "backup"][-1:]:
            findings += oracle.examine_backup(root, ledger, backup)
        return findings

    with scratch() as folder:
        disk.cut_power(folder / "image", rng, odds)
        try:
            return Child(partial(examine, folder / "image")).result()
        except (Died, Hung) as error:  # LMDB trusts its pages.
            return [Finding(Fault.UNOPENED, "", repr(error))]


def _allow(call: shim.Syscall) -> int:
    return shim.ALLOW


def _run(seed: int, count: int, verdict: shim.Verdict) -> Tally:
    tally = Tally()
    for start in range(0, count, _IMAGES_PER_RECORDING):
        name = f"{seed}.{start}"
        with scratch() as root, scratch() as aside, Ledger(aside / "ledger") as ledger:
            recording, rng = Recording(root, ledger), random.Random(name)
            with shim.watching(verdict, recording.note):
                _work(SteppingHost(name, ledger, root), rng)
            _cut(name, recording, ledger, rng, min(_IMAGES_PER_RECORDING, count - start), tally)
    return tally


def _work(host: Host, rng: random.Random) -> None:
    """Every kind of call, after enough writes for each to have something to do."""
    host.call("open")
    host.work(8, WRITES | {"stream": 0})
    for kind in rng.sample(sorted(EVERYTHING), len(EVERYTHING)):
        host.call(kind)
    host.close()


def _cut(
    name: str, recording: Recording, ledger: Ledger, rng: random.Random, count: int, tally: Tally
) -> None:
    calls = ledger.calls()
    kinds = [
        next(
            ("create" if call is calls[0] else call.kind for call in calls if call.ended >= position), "close"
        )
        for position, _ in recording.events
    ]
    # Each kind of call gets the same share, however few its writes.
    moments = defaultdict(list)
    for moment, kind in enumerate(kinds):
        moments[kind].append(moment)
    turns = rng.sample(sorted(moments), len(moments))
    cuts = Counter(rng.choice(moments[turns[number % len(turns)]]) for number in range(count))
    # A cut just before an event finds everything acknowledged that ever is with the disk in that state.
    positions = [position for position, _ in recording.events[1:]] + [ledger.position()]
    disk = Disk(recording)
    for moment, (_, event) in enumerate(recording.events):
        disk.play(event)
        for _ in range(cuts[moment]):
            tally.figures.update(["images", f"images during {kinds[moment]}"])
            findings = examine_image(disk, rng, rng.choice(_ODDS), ledger, positions[moment])
            tally.fail(f"{name}, event {moment}, during {kinds[moment]}", findings)
