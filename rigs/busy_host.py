"""Two processes do all that a host does, at once, to a sound store. Nothing may hang, fail or be lost."""

import math
import os
import time
from functools import partial
from itertools import count, islice
from pathlib import Path

import casstore

from . import oracle
from .crowd import LARGE, VISITORS, Crowd, Site
from .harness import PATIENCE_SECONDS, Tally, scratch
from .ledger import Call, Ending, Ledger
from .remains import erased_remains
from .watchdog import Watchdog, Watched
from .workload import open_store, payloads, warm_up

COUNT = 120
"""Seconds."""

STALL_SECONDS = 10.0
"""How long an everyday call may take, whatever else is going on."""

# The ledger is read whole for each choice and each check, so no store is used for long.
_SECONDS_PER_STORE = 15
_LARGE_PAYLOADS = 5_000


def run(seed: int, count: int, postgres: str = "", stall_seconds: float = STALL_SECONDS) -> Tally:
    """With the URL of a PostgreSQL database, each store is a new schema there, and is left behind."""
    _warm_up()
    tally, stores = Tally(), math.ceil(count / _SECONDS_PER_STORE)
    for number in range(stores):
        schema = f"{'&' if '?' in postgres else '?'}schema=rig_{time.time_ns()}"
        with scratch() as root, Ledger(root / "ledger") as ledger:
            site = Site(root, ledger, postgres and postgres + schema)
            tally.add(_trial(f"{seed}.{number}", site, count / stores, stall_seconds))
    return tally


def _trial(name: str, site: Site, seconds: float, stall_seconds: float) -> Tally:
    def work(is_operator: bool, watchdog: Watchdog) -> None:
        Crowd(site, watchdog).work(seconds, is_operator)

    tally = Watched(f"{name}.start", partial(_fill, site), stall_seconds).result()
    hosts = [Watched(f"{name}.{each}", partial(work, each == "a"), stall_seconds) for each in "ab"]
    for host in hosts:
        tally.add(host.result(seconds + 2 * PATIENCE_SECONDS))
    tally.add(Watched(f"{name}.end", partial(_judge, site), stall_seconds).result(5 * PATIENCE_SECONDS))
    return tally


def _warm_up() -> None:
    """A fork while another thread imports can hang in Python itself, so import everything first."""
    warm_up()
    with scratch() as root, open_store(root / "store") as store:
        session = store.session(LARGE)
        list(session.grep(session.put("warm"), "warm"))
        casstore.verify_export(session.export(root / "export.zip").path)
        store.admin.verify()
        store.admin.erase_subject(session.subject)


def _fill(site: Site, watchdog: Watchdog) -> None:
    """Make the large session, in one commit that the ledger takes for thousands of puts."""
    puts = (Call(f"{watchdog.name}-{number}", "put", LARGE) for number in count())
    small = (put for put in puts if len(payloads(put.kind, put.id)[0]) < 10_000)
    calls = list(islice(small, _LARGE_PAYLOADS))
    site.keep_key(os.urandom(32))
    for call in calls:
        site.ledger.begin(call)
    with watchdog.watching("first fill", is_long=True), site.open() as store:
        store.session(LARGE).put_many([payloads(call.kind, call.id)[0] for call in calls])
    for call in calls:
        site.ledger.end(call, Ending.ACKNOWLEDGED)


def _judge(site: Site, watchdog: Watchdog) -> None:
    calls = site.ledger.calls()
    checking = partial(watchdog.watching, "final check", is_long=True)
    findings: list[oracle.Finding] = []
    for call in calls:
        if call.kind == "backup" and call.is_acknowledged:
            with checking():
                findings += oracle.examine_backup(site.root, site.ledger, call)
    with checking():
        if not site.url:
            findings += _remains(Path(site.location), calls)
        with site.open() as store:
            findings += oracle.read_back(store, calls) + oracle.verify(store)
            gone = {call.target for call in calls if call.kind == "erase_subject" and call.is_acknowledged}
            findings += [
                oracle.Finding(oracle.Fault.RETURNED, info.id, f"of {info.subject}")
                for info in store.sessions(workspace=VISITORS)
                if info.subject in gone
            ]
    for finding in findings:
        watchdog.fail(finding)


def _remains(folder: Path, calls: list[Call]) -> list[oracle.Finding]:
    """The search compares every two calls, so leave out the many puts that nothing erased."""
    targets = {call.target for call in calls}
    kept = [
        call
        for call in calls
        if call.session != LARGE or call.kind != "put" or call.target or call.id in targets
    ]
    return erased_remains(folder, kept)
