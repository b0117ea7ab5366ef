"""Each rig, briefly. `python -m rigs` runs them at length."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rigs import busy_host, damage, interrupts, io_errors, kills, power_cuts, soak, upgrades
from rigs.harness import PATIENCE_SECONDS
from rigs.watchdog import Watched
from tests.faults.support import run

SEED = 7


@pytest.mark.parametrize(
    ("rig", "count", "figure"),
    [
        (kills, 20, "kills"),
        (power_cuts, 45, "images"),
        (upgrades, 12, "images"),
        (io_errors, 20, "faults"),
        (interrupts, 40, "interrupts"),
        (damage, 50, "damaged stores"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_no_promise_is_broken(rig, count, figure):
    tally = run(rig, SEED, count)
    assert tally.failures == []
    assert tally.figures[figure] >= count * 0.8  # A call's writes vary a little, so a late fault may miss.


def test_kills_lose_nothing_on_postgresql(postgres):
    tally = kills.run(SEED, 10, postgres.url)
    assert tally.failures == []
    assert tally.figures["calls acknowledged"] > 10


def test_a_short_soak_loses_nothing_and_leaks_no_descriptor():
    """Memory, size and speed take longer than this to settle."""
    tally = soak.run(SEED, 2)
    assert [failure for failure in tally.failures if "it rises" not in failure] == []
    assert tally.figures["file descriptors, quarter 4"] == tally.figures["file descriptors, quarter 2"] > 0


def test_a_busy_host_never_hangs_or_fails(request, engine):
    """Other tests share the machine, so only a hang counts, and not a stall."""
    url = request.getfixturevalue("postgres").url if engine == "postgres" else ""
    tally = busy_host.run(SEED, 3, url, stall_seconds=PATIENCE_SECONDS)
    assert not tally.failures, "\n".join(tally.failures)
    assert tally.figures["idle followers"] == 260
    assert tally.figures["forks"] > 0 and tally.figures["backups and rotations"] > 0


def test_the_watchdog_reports_a_hang_with_the_stack_of_every_thread():
    def stand_by():
        threading.Event().wait()

    def deadlock(watchdog):
        for _ in range(150):
            watchdog.start("bystander", stand_by)
        lock = threading.Lock()
        with watchdog.watching("put"), lock, lock:
            pass

    (failure,) = Watched("host", deadlock, stall_seconds=1).result().failures
    assert failure.startswith("host: hang: put on thread work has taken over 1 s")
    assert "150 in all: bystander" in failure
    assert "in stand_by" in failure and "in deadlock" in failure


def test_the_watchdog_reports_a_hang_that_holds_the_interpreters_lock():
    def freeze(watchdog):
        ctypes.PyDLL(None).sleep(600)

    (failure,) = Watched("host", freeze, stall_seconds=0.25).result().failures
    assert failure.startswith("host: hang") and "in freeze" in failure


def test_the_watchdog_reports_errors_and_crashes():
    def crash(watchdog):
        os.kill(os.getpid(), signal.SIGKILL)

    (error,) = Watched("host", lambda watchdog: 1 / 0, stall_seconds=60).result().failures
    assert "ZeroDivisionError" in error
    assert Watched("host", crash, stall_seconds=60).result().failures == ["host: crash: SIGKILL\n"]


def test_the_command_prints_its_figures():
    command = [sys.executable, "-m", "rigs", "kills", "--count", "2", "--seed", "3"]
    done = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=True
    )
    assert "kills: 0 failures" in done.stdout
    assert " 2  kills\n" in done.stdout
