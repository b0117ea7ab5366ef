"""Finding the best passages of some sessions, within one transaction, while reading few blocks.

First each block gets a bound: from its sieve, or by being read if no sieve can tell. Then blocks are read in
the order of their bounds, until none that is left could hold one of the best.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, TypeVar

import msgspec

from casstore_index.engine import Engine
from casstore_index.errors import StoreCorrupt
from casstore_index.scope import Scope

from ..blobs.deadlines import check_time
from ..core.batches import in_batches
from ..core.owner import OpenSession
from ..core.tables import SEGMENTS, SIEVES, SegmentFacts
from ..payloads.rows import Found
from . import summaries
from .matches import Match, match_of
from .passages import MESSAGE, Contents, Key, Passage, Span, Unit, payload_units, span_of, title_of
from .query import Levels, Query, Reading, Scorer, Tally, level
from .sieves import MAX_BLOCKS, Sifted, Sifter
from .summaries import BYTES_AT_ONCE, SESSIONS_AT_ONCE, Summarised

E = TypeVar("E")
T = TypeVar("T")

_FEW_BLOCKS = 16
"""A word that so few blocks seem to hold is counted by reading them, since one false hit would skew it."""
_MAX_KEPT_BYTES = 1 << 24
_PASSAGE_BYTES = 512
"""What a passage costs to keep, besides its text."""
_OPEN_SESSIONS = 16
_BLOCKS_AT_ONCE = 256
_FIRST_BLOCKS = 32
_SIEVES_AT_ONCE = 2048

_Name = tuple[int, int]
"""A session's place, and the number of one of its segments."""
_Order = tuple[float, int, Key, int]
"""Sorts the best first: the score negated, the session's place, and the passage's place in the session."""
_BY_ORDER = itemgetter(0)


class Period(NamedTuple):
    since: float = float("-inf")
    before: float = float("inf")


class _Block(msgspec.Struct, gc=False):
    session: int
    """Its session's place. Of equal passages, that of the session written last comes first."""
    span: Span
    words: Levels = {}
    """The best level of each word."""
    found: list[tuple[Reading, Passage]] | None = None
    """The passages that match, with their readings, if it was read and there was room to keep them."""


class _SiftedSegment(NamedTuple):
    session: int
    spans: bytes
    sifted: Sifted


class Ranking:
    """Add what is to be searched, and then ask for the `best`."""

    def __init__(self, engine: Engine, query: Query, period: Period, *, passes_damage: bool) -> None:
        self._engine = engine
        self._query = query
        self._period = period
        self._passes_damage = passes_damage
        self._sessions: list[OpenSession] = []
        self._open: dict[int, Contents] = {}
        self._tally = Tally()
        self._segments: list[_SiftedSegment] = []
        self._blocks: list[_Block] = []
        self._room = _MAX_KEPT_BYTES

    def add_payloads(self, payloads: Sequence[Found]) -> None:
        """They are of one session. No summary is used, so that nothing else bears on their scores."""
        self._sessions += [found.session for found in payloads[:1]]
        units = payload_units(sorted(payloads, key=lambda found: found.place))
        self._scan([(len(self._sessions) - 1, units)])

    def add_sessions(self, sessions: Sequence[Summarised]) -> None:
        def unsummarised_bytes(each: Summarised) -> int:
            return 0 if each.is_current else each.size

        sifter = Sifter(self._query.words)
        ordered = sorted(sessions, key=lambda each: -each.session.head.updated)
        for batch in in_batches(ordered, unsummarised_bytes, BYTES_AT_ONCE, 8 * SESSIONS_AT_ONCE):
            check_time()
            self._add_batch(batch, sifter)

    def best(self, limit: int) -> list[Match]:
        self._resolve_segments()
        scorer = Scorer(self._query, self._tally)
        waiting = sorted(self._bounded(scorer), key=_BY_ORDER, reverse=True)
        best: list[tuple[_Order, Passage]] = []

        def is_worth_reading() -> bool:
            return bool(limit and waiting) and (len(best) < limit or waiting[-1][0] <= best[-1][0])

        # On a server each round costs round trips, so it takes many blocks.
        size, later = (1, 1) if self._engine.is_embedded else (_FIRST_BLOCKS, _BLOCKS_AT_ONCE)
        while is_worth_reading():
            check_time()
            blocks: list[_Block] = []
            while len(blocks) < size and is_worth_reading():
                blocks.append(waiting.pop()[1])
            floor = -best[-1][0][0] if len(best) == limit else 0
            read = self._together(partial(self._found_in, scorer, floor), blocks)
            if scored := [
                ((-scorer.score(reading), block.session, passage.key, passage.start), passage)
                for block, found in read
                for reading, passage in found
            ]:
                best = list(islice(_each_message_once(sorted(best + scored, key=_BY_ORDER)), limit))
            size = later
        return [
            match_of(self._sessions[session].head, passage, -negated, self._query, scorer.weights)
            for (negated, session, _, _), passage in best
        ]

    def _add_batch(self, batch: list[Summarised], sifter: Sifter) -> None:
        first = len(self._sessions)
        for place, each in enumerate(batch, first):
            self._sessions.append(each.session)
            if each.session.head.title and (title := title_of(each.session)):
                self._tally.texts += 1
                self._measure(place, Span(title.key, title.key), [title])
        segments = [(place, facts) for place, each in enumerate(batch, first) for facts in each.segments]
        sifted, lost = self._sift(segments, sifter)
        behind = {place for place, each in enumerate(batch, first) if not each.is_current}
        behind.update(place for place, _ in lost)

        def stretches_of(place: int) -> list[summaries.Stretch]:
            return summaries.stretches_of(batch[place - first])

        # Of a summary that is behind, only those segments count whose units are as they were.
        sound, unsummarised = set(), []
        for place, stretches in self._together(stretches_of, sorted(behind)):
            for units, segment in stretches:
                if segment and (place, segment.number) not in lost:
                    sound.add((place, segment.number))
                else:
                    unsummarised.append((place, units))
        for place, facts in segments:
            name = place, facts.number
            if place not in behind or name in sound:
                self._tally.texts += facts.passages
                if name in sifted:
                    self._segments.append(sifted[name])
        self._scan(unsummarised)

    def _sift(
        self, segments: list[tuple[int, SegmentFacts]], sifter: Sifter
    ) -> tuple[dict[_Name, _SiftedSegment], set[_Name]]:
        """The segments that any word passes, and those that have lost a row."""
        passed: dict[_Name, Sifted] = {}
        lost: set[_Name] = set()
        wanted = (
            ((place, facts.number), part, words)
            for place, facts in segments
            for part, words in sifter.parts(facts.sieves).items()
        )
        while batch := list(islice(wanted, _SIEVES_AT_ONCE)):
            keys = [(self._sessions[place].scope, (number, part)) for (place, number), part, _ in batch]
            for (name, _, words), sieve in zip(batch, Scope.get_each(SIEVES, keys), strict=True):
                if sieve is None:
                    lost.add(name)
                elif sifted := sifter.sift(sieve, words, passed.get(name)):
                    passed[name] = sifted
        rows = Scope.get_each(
            SEGMENTS, [(self._sessions[place].scope, (number,)) for place, number in passed]
        )
        found = {
            name: _SiftedSegment(name[0], row.spans, passed[name])
            for name, row in zip(passed, rows, strict=True)
            if row
        }
        return found, lost | (passed.keys() - found.keys())

    def _scan(self, unsummarised: Iterable[tuple[int, list[Unit]]]) -> None:
        def scan(block: tuple[int, list[Unit]]) -> None:
            session, units = block
            passages = list(self._contents(session).passages(units))
            self._tally.texts += len(passages)
            self._measure(session, span_of(units, {None}), passages)

        size = summaries.SEGMENT_BYTES // MAX_BLOCKS
        self._together(
            scan,
            [
                (session, block)
                for session, units in unsummarised
                for block in summaries.in_blocks(units, size)
            ],
        )

    def _resolve_segments(self) -> None:
        """Turn them into blocks. Those of which a sieve is unsure are read, and their words counted."""
        blocks = Counter(
            word for each in self._segments for levels in each.sifted.levels.values() for word in levels
        )
        rare = {word for word, count in blocks.items() if count <= _FEW_BLOCKS}
        unsure: list[tuple[int, Span, Container[int]]] = []
        for session, encoded, sifted in self._segments:
            counted = {word: count for word, count in sifted.holding.items() if word not in rare}
            self._tally.holding.update(counted)
            for at, span in enumerate(summaries.spans_in(encoded)):
                levels = sifted.levels.get(at, {})
                if at in sifted.unsure or not rare.isdisjoint(levels):
                    unsure.append((session, span, counted))
                elif levels:
                    self._blocks.append(_Block(session, span, levels))

        def measure(block: tuple[int, Span, Container[int]]) -> None:
            session, span, counted = block
            self._measure(session, span, self._contents(session).within(span), counted)

        self._together(measure, unsure)

    def _measure(
        self, session: int, span: Span, passages: list[Passage], counted: Container[int] = ()
    ) -> None:
        check_time()
        best, found = defaultdict[int, int](int), []
        for passage in passages:
            if reading := self._query.read(passage.text):
                for word, count in reading.words.items():
                    self._tally.holding[word] += word not in counted
                    best[word] = max(best[word], level(count, reading.tokens))
                if reading.terms and self._is_in_period(session, passage):
                    found.append((reading, passage))
                    self._room -= len(passage.text) + _PASSAGE_BYTES
        if found:
            self._blocks.append(_Block(session, span, dict(best), found if self._room > 0 else None))

    def _bounded(self, scorer: Scorer) -> Iterator[tuple[_Order, _Block]]:
        """Each block that may match, with an order that none of its passages comes before."""
        since, before = self._period
        for block in self._blocks:
            span = block.span
            if span.latest >= since and span.earliest < before and (terms := self._query.bound(block.words)):
                yield (-scorer.of_levels(terms), block.session, span.first, 0), block

    def _found_in(self, scorer: Scorer, floor: float, block: _Block) -> list[tuple[Reading, Passage]]:
        """Those that would score under `floor` may be left out."""
        if block.found is not None:
            return block.found
        may_reach = scorer.may_reach(floor, block.words)
        return [
            (reading, passage)
            for passage in self._contents(block.session).within(block.span, may_reach)
            if may_reach(passage.text)
            and self._is_in_period(block.session, passage)
            and (reading := self._query.read(passage.text))
            and reading.terms
        ]

    def _is_in_period(self, session: int, passage: Passage) -> bool:
        time = self._sessions[session].head.updated if passage.time is None else passage.time
        return self._period.since <= time < self._period.before

    def _contents(self, session: int) -> Contents:
        """A few are kept, since a framework's thread takes some work to open."""
        if session not in self._open:
            if len(self._open) >= _OPEN_SESSIONS:
                self._open.clear()
            self._open[session] = Contents(self._sessions[session])
        return self._open[session]

    def _together(self, work: Callable[[E], T], items: Sequence[E]) -> list[tuple[E, T]]:
        """Each item with its result. A damaged one is left out, if this ranking passes over damage."""

        def job(item: E) -> tuple[E, T] | None:
            try:
                return item, work(item)
            except StoreCorrupt:
                if self._passes_damage:
                    return None
                raise

        batches = in_batches(items, lambda _: 1, _BLOCKS_AT_ONCE)
        return [done for batch in batches for done in self._engine.together(job, batch) if done]


def _each_message_once(ranked: list[tuple[_Order, Passage]]) -> Iterator[tuple[_Order, Passage]]:
    """Only a message's best passage, so that it cannot crowd out the rest. A tool's payload keeps all."""
    seen = set()
    for order, passage in ranked:
        (kind, sequence, _), session = passage.key, order[1]
        if kind == MESSAGE and not (passage.payload and passage.role == "tool"):
            if (session, sequence) in seen:
                continue
            seen.add((session, sequence))
        yield order, passage
