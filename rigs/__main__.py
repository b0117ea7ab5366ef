"""`python -m rigs [NAME...]` runs the rigs at full length, and exits with 1 if a promise was broken."""

import argparse
import sys
import time

from . import busy_host, damage, interrupts, io_errors, kills, power_cuts, soak, upgrades
from .harness import Unavailable

RIGS = {
    "kills": kills,
    "power-cuts": power_cuts,
    "upgrades": upgrades,
    "io-errors": io_errors,
    "interrupts": interrupts,
    "damage": damage,
    "soak": soak,
    "busy-host": busy_host,
}
_FAILURES_SHOWN = 20


def main() -> int:
    parser = argparse.ArgumentParser("python -m rigs", description="Break stores, and check what is left.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(RIGS)}; by default all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, help="how many cases to try; seconds for soak and busy-host")
    parser.add_argument(
        "--postgres", metavar="URL", default="", help="a throwaway database for kills and busy-host"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(RIGS):
        parser.error(f"no rig is named {', '.join(sorted(unknown))}; choose from {', '.join(RIGS)}")
    if options.count is not None and options.count < 1:
        parser.error("--count must be at least 1")
    failures = 0
    for name in options.names or RIGS:
        rig, started = RIGS[name], time.monotonic()
        extras = {"postgres": options.postgres} if rig in (kills, busy_host) else {}
        try:
            tally = rig.run(options.seed, options.count or rig.COUNT, **extras)
        except Unavailable as reason:
            print(f"{name}: skipped, since {reason}")
            continue
        print(f"{name}: {len(tally.failures)} failures in {time.monotonic() - started:.0f} s")
        for figure, value in [*sorted(tally.figures.items()), *sorted(tally.peaks.items())]:
            print(f"{value:>12,}  {figure}")
        for failure in tally.failures[:_FAILURES_SHOWN]:
            print(f"FAILED {failure}")
        sys.stdout.flush()
        failures += len(tally.failures)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
