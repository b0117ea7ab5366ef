"""Detecting imports that a fork must wait for.

Much of casstore loads on first use, and a child forked in the middle of an import would wait on it for ever.
"""

import sys
import threading
from types import FrameType


def is_another_thread_importing() -> bool:
    """Only imports that casstore began count, since a host may spend its whole life inside one."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_is_importing, frames.values()))


def _is_importing(frame: FrameType | None) -> bool:
    callee = ""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if callee.startswith("importlib") and module.startswith("casstore"):
            return True
        callee, frame = module, frame.f_back
    return False
