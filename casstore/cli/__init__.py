"""The `casstore` command. It uses only the library's public API."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .exits import status_of
from .root import root

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, by default the process's own, and give its exit status."""
    if arguments is None:
        _prepare_process()
    return status_of(lambda: root.main(arguments, prog_name="casstore", standalone_mode=False))


def _prepare_process() -> None:
    # Otherwise Python spends a fifth of a short command collecting the modules, as they load and at exit.
    gc.freeze()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # The stream was closed. No store file may take over its descriptor.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
