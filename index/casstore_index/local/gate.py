"""Keeps threads out of LMDB while its environment is remapped, replaced, closed or forked.

It uses no lock. Each step is one atomic operation, so an interrupt cannot leave a visitor busy or the gate
shut.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from ..patience import Patience

T = TypeVar("T")
V = TypeVar("V", bound="Visitor")


class Visitor:
    """One transaction. While it is not busy, it is in no call to LMDB and has no cursor."""

    __slots__ = ("is_busy",)

    def __init__(self) -> None:
        self.is_busy = False


class Gate(Generic[V]):
    def __init__(self, location: str, awaited: str) -> None:
        self._location = location
        self._awaited = awaited
        self.inside: set[V] = set()
        self.keepers: list[object] = []
        """Those who want the gate shut, in order of arrival. The first one has it."""

    def passing(self, visitor: V, work: Callable[..., T], *arguments: object) -> T:
        """Run `work` once the gate is open. The visitor is already counted as inside."""
        try:
            # Be busy first and look second; `shut` does the reverse, so one of the two sees the other.
            visitor.is_busy = True
            if self.keepers:
                self._give_way(visitor)
            return work(*arguments)
        finally:
            visitor.is_busy = False

    def shut(self, keeper: object) -> None:
        """Return once nobody is busy. However this ends, the caller must remove itself from `keepers`."""
        self.keepers.append(keeper)
        Patience(self._location, self._awaited).until(
            lambda: self.keepers[0] is keeper and not any(each.is_busy for each in self.inside.copy())
        )

    def while_shut(self, work: Callable[[], T]) -> T:
        keeper = object()
        try:
            self.shut(keeper)
            return work()
        finally:
            try:  # noqa: SIM105  An interrupt could land on entering `suppress`.
                self.keepers.remove(keeper)
            except ValueError:
                pass

    def _give_way(self, visitor: V) -> None:
        patience = Patience(self._location, "another thread to fork, or to reopen or remap the data file")
        while self.keepers:
            visitor.is_busy = False
            patience.nap()
            visitor.is_busy = True
