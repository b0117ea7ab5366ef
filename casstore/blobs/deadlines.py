"""A time limit on greps and searches. A thread cannot be stopped from outside, so they look at the clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from casstore_index.errors import OutOfTime, ValidationError

_limit: ContextVar[tuple[float, float] | None] = ContextVar("time limit", default=None)
"""When the time is up, and how many seconds were allowed."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In this block and its asyncio calls, a grep or search raises `OutOfTime` after `seconds`."""
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValidationError("seconds", "must be a number that is not negative")
    own = time.monotonic() + seconds, seconds
    token = _limit.set(min(own, _limit.get() or own))
    try:
        yield
    finally:
        _limit.reset(token)


def check_time() -> None:
    if (limit := _limit.get()) and time.monotonic() >= limit[0]:
        raise OutOfTime(limit[1])
