"""The numbers behind the overview's charts, which its template draws as SVG."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

_COLUMNS = 48
_LABELS = 4
_HOURS_PER_COLUMN = 1, 2, 3, 6, 12, 24
_BARS = 7


class Column(NamedTuple):
    start: datetime
    total: int
    """All that was stored by its end."""
    added: int
    label: str


class Growth(NamedTuple):
    columns: list[Column]
    top: int
    """A round number that no column passes."""


def growth(by_hour: Mapping[datetime, int]) -> Growth:
    """`by_hour` is in order. The columns end with its last hour, and each spans whole hours or whole days."""
    hours, totals = list(by_hour), [0, *accumulate(by_hour.values())]
    needed = (hours[-1] - hours[0] + timedelta(hours=1)) / timedelta(hours=_COLUMNS - 1)
    span = next((each for each in _HOURS_PER_COLUMN if each >= needed), 24 * math.ceil(needed / 24))
    step = timedelta(hours=span)
    end = hours[-1] + timedelta(hours=min(span, 24) - hours[-1].hour % min(span, 24))
    columns = []
    for number in range(_COLUMNS):
        start = end - (_COLUMNS - number) * step
        before, total = (totals[bisect_left(hours, time)] for time in (start, start + step))
        label = f"{start.day} {start:%b}" + (f" {start:%H:%M}" if span < 6 else f" {start:%Y}" * (span > 120))
        is_labelled = number % (_COLUMNS // _LABELS) == _COLUMNS // _LABELS // 2
        columns.append(Column(start, total, total - before, label * is_labelled))
    unit = 10 ** (len(str(totals[-1])) - 1)
    return Growth(columns, next(unit * each for each in (2, 4, 6, 8, 10) if unit * each >= totals[-1]))


class Bar(NamedTuple):
    name: str
    value: int
    percent: float
    """Of the longest."""
    others: int = 0
    """If it stands for all that have no bar of their own, how many they are."""


def ranking(values: Mapping[str, int]) -> list[Bar]:
    largest = heapq.nlargest(_BARS, values.items(), key=itemgetter(1))
    rest = sum(values.values()) - sum(value for _, value in largest)
    scale = 100 / max(1, rest, *(value for _, value in largest))
    bars = [Bar(name, value, value * scale) for name, value in largest]
    return bars + [Bar("", rest, rest * scale, len(values) - _BARS)] * (len(values) > _BARS)
