"""A session's summary: its units in *segments* of a few *blocks*, with sieves for each segment.

It only says where not to look. Every match is read from the content itself, and what no segment covers is
scanned. No write maintains it, and every purge drops it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, groupby
from typing import NamedTuple

import msgspec
from blake3 import blake3

from casstore_index.directory import Address
from casstore_index.errors import StoreCorrupt, StoreFull, StoreUnavailable
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction

from ..blobs.deadlines import check_time
from ..conversation.listing import live_sessions
from ..core.batches import in_batches
from ..core.owner import OpenSession, open_intact
from ..core.services import Services
from ..core.tables import HEAD, SEGMENTS, SIEVES, SUMMARY, Segment, SegmentFacts, Sieve, Summary
from .passages import Contents, Span, Unit, span_of
from .sieves import MAX_BLOCKS
from .words import recipe

SEGMENT_BYTES = 1 << 19
MIN_BLOCK_BYTES = 1 << 15
MIN_SESSION_BYTES = 1 << 12
"""The summary of a smaller session would be too large a part of it."""
SESSIONS_AT_ONCE = 256
BYTES_AT_ONCE = 1 << 25

_SHARE = 0.049
"""Of its text, a segment takes at most this much."""
_FRAMING_BYTES = 128
"""A segment's row less its spans, and its part of the summary's row."""
_STAMP_BYTES = _DIGEST_BYTES = 12

_encode = msgspec.msgpack.Encoder().encode
spans_in = msgspec.msgpack.Decoder(list[Span]).decode

Weave = Callable[[Sequence[Sequence[str]], int], list[Sieve]]


class Summarised(msgspec.Struct, gc=False):
    """A session, and what is known of its summary."""

    session: OpenSession
    stored: Summary | None
    stamp: bytes
    """Part of the sealed head, which differs after every write."""
    segments: Sequence[SegmentFacts] = ()
    """Empty if they were made by another recipe."""
    is_current: bool = False

    @property
    def size(self) -> int:
        return self.session.head.size + self.session.head.documents

    @property
    def new_bytes(self) -> int:
        """By how much its size has changed since it was summarised."""
        return abs(self.size - (self.stored.size if self.stored and self.segments else 0))

    def is_due(self, least_bytes: int) -> bool:
        return not self.is_current and self.size >= MIN_SESSION_BYTES and self.new_bytes >= least_bytes


class Due(NamedTuple):
    """A session that is to be summarised, once the transaction that found it has ended."""

    address: Address
    size: int
    new_bytes: int


def with_summaries(sessions: Sequence[OpenSession]) -> list[Summarised]:
    scopes, found = [session.scope for session in sessions], []
    stored, heads = Scope.get_across(scopes, SUMMARY, ()), Scope.sealed_across(scopes, HEAD, ())
    for session, summary, head in zip(sessions, stored, heads, strict=True):
        stamp = (head or b"")[:_STAMP_BYTES]
        if summary and summary.recipe == recipe():
            found.append(Summarised(session, summary, stamp, summary.segments, summary.stamp == stamp != b""))
        else:
            found.append(Summarised(session, summary, stamp))
    return found


class Stretch(NamedTuple):
    """Consecutive units, and the segment that still describes them, if any."""

    units: list[Unit]
    segment: SegmentFacts | None = None


def stretches_of(each: Summarised) -> list[Stretch]:
    """Compare a summary that is not current with the session's rows, without reading their content."""
    units = Contents(each.session).units()
    places = {unit.key: at for at, unit in enumerate(units)}
    stretches, done = list[Stretch](), 0
    rows = Scope.get_each(SEGMENTS, [(each.session.scope, (facts.number,)) for facts in each.segments])
    for facts, segment in zip(each.segments, rows, strict=True):
        if segment:
            spans = spans_in(segment.spans)
            start, stop = places.get(spans[0].first, -1), places.get(spans[-1].last, -1) + 1
            if done <= start < stop and _digest(units[start:stop]) == segment.digest:
                stretches += Stretch(units[done:start]), Stretch(units[start:stop], facts)
                done = stop
    return [stretch for stretch in (*stretches, Stretch(units[done:])) if stretch.units]


def in_blocks(units: Sequence[Unit], size: int) -> Iterator[list[Unit]]:
    return in_batches(units, lambda unit: unit.size, size)


def summarise_store(services: Services, workspace: str | None = None, subject: str | None = None) -> None:
    def due(txn: Transaction) -> list[Due]:
        return due_among(with_summaries(list(live_sessions(services, txn, workspace, subject))), 0)

    with suppress(StoreCorrupt):
        summarise(services.index, services.index.read(due))


def due_among(sessions: Sequence[Summarised], least_bytes: int) -> list[Due]:
    due = (each for each in sessions if each.is_due(least_bytes))
    return [Due(each.session.scope.address, each.size, each.new_bytes) for each in due]


def summarise(index: Index, due: Sequence[Due], *, is_brief: bool = False) -> None:
    """Bring these summaries up to date, as far as the store can be written.

    If it `is_brief`, it stops after about `BYTES_AT_ONCE`, and the next call goes on from there.
    """
    if not due:
        return
    if is_brief:
        due = next(in_batches(due, lambda each: each.new_bytes, BYTES_AT_ONCE))
    from .weaving import Weaver  # NumPy is slow to import.

    with suppress(StoreFull, StoreUnavailable):
        weave = Weaver().weave
        for batch in in_batches(due, lambda each: each.size, BYTES_AT_ONCE, SESSIONS_AT_ONCE):
            addresses = [each.address for each in batch]
            # A session that is written faster than it is summarised must not keep this going.
            for _ in range(1 if is_brief else 2 + max(each.size for each in batch) // BYTES_AT_ONCE):
                check_time()  # What is summarised by now is kept, so the next search gets further.
                if rewrites := index.read(partial(_rewrite_all, index, weave, addresses)):
                    rewrites = index.write(partial(_save, rewrites), [each.address for each in rewrites])
                if not (addresses := [each.address for each in rewrites if not each.summary.stamp]):
                    break


class _Rewrite(NamedTuple):
    """A new summary, and what it was made from."""

    address: Address
    key_id: bytes
    former: Summary | None
    summary: Summary
    segments: dict[int, tuple[Segment, list[Sieve]]]
    """The new ones, by number."""


def _rewrite_all(index: Index, weave: Weave, addresses: list[Address], txn: Transaction) -> list[_Rewrite]:
    def rewrite(each: Summarised) -> _Rewrite | None:
        with suppress(StoreCorrupt):  # `verify` reports it.
            return _rewrite(weave, each)
        return None

    due = [each for each in with_summaries(open_intact(index, txn, addresses)) if each.is_due(0)]
    return list(filter(None, index.engine.together(rewrite, due)))


def _rewrite(weave: Weave, each: Summarised) -> _Rewrite:
    scope, contents = each.session.scope, Contents(each.session)
    stretches = _with_small_ones_undone(stretches_of(each))
    kept = {stretch.segment.number for stretch in stretches if stretch.segment}
    free = (number for number in count(1) if number not in kept)
    summary, room = Summary(recipe(), each.stamp, each.size, []), BYTES_AT_ONCE
    rewrite = _Rewrite(scope.address, scope.key_id, each.stored, summary, {})
    for facts, run in groupby(stretches, lambda stretch: stretch.segment):
        if facts:
            summary.segments.append(facts)
            continue
        units = [unit for stretch in run for unit in stretch.units]
        for part in _in_equal_parts(units, -(-_size(units) // SEGMENT_BYTES)):
            if room <= 0:  # The rest waits for another commit.
                summary.stamp, summary.size = b"", 0
                break
            room, number = room - _size(part), next(free)
            segment, sieves, passages = _segment(weave, contents, part)
            summary.segments.append(SegmentFacts(number, len(sieves), passages))
            rewrite.segments[number] = segment, sieves
    return rewrite


def _with_small_ones_undone(stretches: list[Stretch]) -> list[Stretch]:
    """A small segment joins the new units beside it, since a larger one shares more of its words."""
    is_gap = [False, *(not stretch.segment for stretch in stretches), False]
    return [
        Stretch(each.units) if (before or after) and 2 * _size(each.units) < SEGMENT_BYTES else each
        for before, each, after in zip(is_gap, stretches, is_gap[2:], strict=False)
    ]


def _segment(weave: Weave, contents: Contents, units: list[Unit]) -> tuple[Segment, list[Sieve], int]:
    """Its rows, and how many passages it has."""
    blocks = _in_equal_parts(units, min(_size(units) // MIN_BLOCK_BYTES, MAX_BLOCKS))
    places = {unit.key: at for at, block in enumerate(blocks) for unit in block}
    texts: list[list[str]] = [[] for _ in blocks]
    times: list[set[float | None]] = [set() for _ in blocks]
    for passage in contents.passages(units):
        texts[places[passage.key]].append(passage.text)
        times[places[passage.key]].add(passage.time)
    spans = _encode(list(map(span_of, blocks, times)))
    every = list(chain.from_iterable(texts))
    budget = _SHARE * sum(len(text.encode(errors="replace")) for text in every)
    return Segment(spans, _digest(units)), weave(texts, int(budget) - len(spans) - _FRAMING_BYTES), len(every)


def _save(rewrites: list[_Rewrite], txn: Transaction) -> list[_Rewrite]:
    """Gives those that nothing has overtaken."""
    by_address, saved = {each.address: each for each in rewrites}, []
    scopes = txn.view_intact(list(by_address))
    for scope, former in zip(scopes, Scope.get_across(scopes, SUMMARY, ()), strict=True):
        rewrite = by_address[scope.address]
        # An erasure since the reading has changed the key, and these rows would bring its words back. One
        # that is being planned under an embargo would not see them, and so would not drop them.
        if scope.key_id == rewrite.key_id and not scope.entry.embargo and former == rewrite.former:
            _replace(scope, rewrite)
            saved.append(rewrite)
    return saved


def _replace(scope: Scope, rewrite: _Rewrite) -> None:
    kept = {facts.number for facts in rewrite.summary.segments} - rewrite.segments.keys()
    for facts in rewrite.former.segments if rewrite.former else ():
        if facts.number not in kept:
            scope.delete(SEGMENTS, (facts.number,))
            for part in range(facts.sieves):
                scope.delete(SIEVES, (facts.number, part))
    for number, (segment, sieves) in rewrite.segments.items():
        scope.put(SEGMENTS, (number,), segment)
        for part, sieve in enumerate(sieves):
            scope.put(SIEVES, (number, part), sieve)
    scope.put(SUMMARY, (), rewrite.summary)


def _size(units: Sequence[Unit]) -> int:
    return sum(unit.size for unit in units)


def _in_equal_parts(units: Sequence[Unit], most: int) -> list[list[Unit]]:
    return list(in_blocks(units, _size(units) // max(most, 1) + 1))


def _digest(units: Sequence[Unit]) -> bytes:
    """A blob stands for its content, since the heap never gives out a place twice."""
    return blake3(_encode([(unit.key, unit.identity()) for unit in units])).digest(_DIGEST_BYTES)
