"""Finding the best passages of some sessions, within one transaction."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .matches import Match, match_of
from .passages import Contents, Unit
from .query import Query, score


class Period(NamedTuple):
    since: float = float("-inf")
    before: float = float("inf")


def best_matches(
    query: Query, sources: Iterable[tuple[Contents, list[Unit] | None]], limit: int, period: Period
) -> list[Match]:
    holding, count, found = Counter[int](), 0, []
    for contents, units in sources:
        head = contents.session.head
        title = contents.title() if units is None else []
        for passage in [*title, *contents.passages(contents.units() if units is None else units)]:
            count += 1
            if reading := query.read(passage.text):
                holding.update(reading.words.keys())
                if reading.terms and period.since <= (passage.time or head.updated) < period.before:
                    found.append((reading.terms, head, passage))
    weights = query.weights(holding, count)
    scored = [(score(terms, weights), head, passage) for terms, head, passage in found]
    scored.sort(key=lambda each: -each[0])
    return [match_of(head, passage, value, query, weights) for value, head, passage in scored[:limit]]
