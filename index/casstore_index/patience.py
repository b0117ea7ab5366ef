"""How long the engine waits for anything, and the one way in which it polls."""

import time
from collections.abc import Callable

from .errors import StoreUnavailable

LIMIT_SECONDS = 60.0

# Most waits are for one commit, so the first naps are short. Many short ones would slow the holder down.
_SHORTEST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.0003, 0.002


class Patience:
    """One bounded wait, which begins when this object is created."""

    def __init__(self, location: object, awaited: str) -> None:
        self._location = location
        self._awaited = awaited
        self._began = time.monotonic()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def nap(self) -> None:
        if self.waited > LIMIT_SECONDS:
            raise exhausted(self._location, self._awaited)
        time.sleep(min(max(self.waited / 2, _SHORTEST_NAP_SECONDS), _LONGEST_NAP_SECONDS))

    def until(self, is_over: Callable[[], object]) -> None:
        while not is_over():
            self.nap()


def exhausted(location: object, awaited: str) -> StoreUnavailable:
    return StoreUnavailable(str(location), f"waited {LIMIT_SECONDS:g} s for {awaited}")
