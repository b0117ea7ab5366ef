"""Saving round trips by running a transaction's work first against the rows that this process last saw.

Work reads one row to learn the key of the next, and each such step would cost a round trip. A rehearsal
costs none, and shows which keys the work will ask for. They are then fetched together. If every one is as
the rehearsal saw it, its outcome stands; if not, the work runs again. Nothing stale is ever acted on.

Where the last rehearsal was right, the next is likely to be. A small write then sends what it saw along with
its changes, and the server compares and commits in a single trip.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NoReturn, TypeVar

from ..engine import Tier
from ..scope import HEAP

T = TypeVar("T")

Values = dict[bytes, bytes | None]
"""None stands for a key that is absent."""

MAX_KEYS = 1024

_GENERATION_KEYS = 4096
# Too few rows to make a pack.
_FEW_ROWS = 48


class RecentRows:
    """Rows lately read or written. It forgets the older half when the newer is full."""

    def __init__(self) -> None:
        self._newer: Values = {}
        self._older: Values = {}

    def get(self, key: bytes) -> bytes | None:
        return self._newer.get(key, self._older.get(key))

    def update(self, values: Mapping[bytes, bytes | None]) -> None:
        if len(values) <= MAX_KEYS:
            if len(self._newer) > _GENERATION_KEYS:
                self._older, self._newer = self._newer, {}
            self._newer.update(values)


class _CutShort(BaseException):
    """The work needs the server. This is a BaseException, so that the work's own handlers let it pass."""


def _cut_short(*arguments: Any, **options: Any) -> NoReturn:
    raise _CutShort


class _NoSlots:
    is_transactional = True
    read = read_many = write = read_all = replace_all = _cut_short


class Rehearsal(Generic[T]):
    """An `Update` that takes every row it does not know to be absent."""

    slots = _NoSlots()
    scan = clear = _cut_short

    def __init__(self, work: Callable[[Any], T], guess: Callable[[bytes], bytes | None]) -> None:
        self._guess = guess
        self.seen: Values = {}
        self.locks: list[bytes] = []
        self.changes: Values = {}
        self.is_whole = True
        self._error: Exception | None = None
        try:
            self._result = work(self)
        except Exception as error:
            self._error = error
        except _CutShort:
            self.is_whole = False

    @property
    def is_a_small_write(self) -> bool:
        """Whether the work ran to its end, and changed only a few rows. It may not concern any pack."""
        return (
            self.is_whole
            and self._error is None
            and 0 < len(self.changes) <= _FEW_ROWS
            and len(self.seen) <= _FEW_ROWS
            and not any(value is None and key.startswith(HEAP) for key, value in self.changes.items())
        )

    def agrees_with(self, fetched: Values) -> bool:
        return self.is_whole and self.seen.items() <= fetched.items()

    def outcome(self) -> T:
        if self._error is not None:
            raise self._error
        return self._result

    def get(self, key: bytes) -> bytes | None:
        if self.changes or len(self.seen) >= MAX_KEYS:
            raise _CutShort
        if key not in self.seen:
            self.seen[key] = self._guess(key)
        return self.seen[key]

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {key: value for key in keys if (value := self.get(key)) is not None}

    def neighbours(self, key: bytes) -> list[tuple[bytes, bytes]]:
        return []

    def lock(self, name: bytes) -> None:
        self.locks.append(name)

    def set_tier(self, tier: Tier) -> None:
        """A server keeps no reserve."""

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        self.changes.update(changes)
