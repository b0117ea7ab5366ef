"""Record the upgrade of a store that release 0.1 wrote, and open what a kill or a power cut could leave."""

import hashlib
import random
from functools import partial
from pathlib import Path
from unittest import mock

import casstore
from casstore.maintenance import upgrade

from . import shim
from .disk import Disk, Recording, Sync
from .harness import Child, Died, Hung, Tally, scratch
from .ledger import Ledger

COUNT = 1000

_FORMAT_1 = Path(__file__).parents[1] / "tests/formats/1"
_OPTIONS = {"key": bytes(range(32)), "clock": lambda: 1_800_000_060, "create": False}
_ODDS = 0, 0.2, 0.5, 0.8, 1, 1  # When all that was written survives, the cut is a kill.


def run(seed: int, count: int) -> Tally:
    return shim.preloaded(partial(_run, seed, count))


def _run(seed: int, count: int) -> Tally:
    tally, rng = Tally(), random.Random(seed)
    with scratch() as root, scratch() as aside, Ledger(aside / "ledger") as ledger:
        recording = Recording(root, ledger)
        with shim.watching(lambda call: shim.ALLOW, recording.note):
            for file in _FORMAT_1.iterdir():
                with (root / file.name).open("wb", buffering=0) as copy:
                    copy.write(file.read_bytes())
            copied = len(recording.events)
            with mock.patch.multiple(upgrade, _SESSIONS_PER_COMMIT=2, BLOCKS_PER_COMMIT=1):
                casstore.open(root, **_OPTIONS).close()
        expected, disk = Child(partial(_contents, root)).result(), Disk(recording)
        for _, event in recording.events[:copied]:
            disk.play(event)
            disk.play(Sync(event.node))
        events = [event for _, event in recording.events[copied:]]
        cuts = [rng.randrange(len(events)) for _ in range(count)]
        for moment, event in enumerate(events):
            disk.play(event)
            for _ in range(cuts.count(moment)):
                tally.figures["images"] += 1
                tally.fail(f"{seed}, event {moment}", _examine(disk, rng, expected))
    return tally


def _examine(disk: Disk, rng: random.Random, expected: object) -> list[str]:
    with scratch() as folder:
        disk.cut_power(folder / "image", rng, rng.choice(_ODDS))
        try:
            found = Child(partial(_contents, folder / "image")).result()
        except (ChildProcessError, Died, Hung) as error:
            return [repr(error)]
    return [] if found == expected else ["it holds something other than an undisturbed upgrade does"]


def _contents(folder: Path) -> object:
    """Each session's listing, with a digest of its payloads and context."""
    with casstore.open(folder, **_OPTIONS) as store:
        if problems := store.admin.verify().problems:
            raise AssertionError(problems)
        found = []
        for info in store.sessions():
            session = store.admin.session(info.id, info.workspace)
            kept = [each.ref for each in session.payloads() if not (each.revoked or each.hash_only)]
            content = b"".join([*map(session.get, kept), session.context() or b""])
            found.append((repr(info), hashlib.sha256(content).digest()))
        return found
