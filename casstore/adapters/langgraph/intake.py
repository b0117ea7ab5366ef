"""Importing another saver's threads, with every checkpoint, namespace and pending write."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import RESUME, TASKS, _TranscriptRef

import casstore
from casstore import aio

from ..decoders import graph_layout as layout
from ..decoders.graph_layout import MESSAGES, ORDER, TICKS, WRITE, Outline
from ..intake import GRAPH_SOURCE, Diverged, Intake, Mark, Owner, ThreadOutcome, mark_group
from . import checkpoints, values
from .owners import listed_ids
from .saver import CasstoreSaver
from .sources import Place, SaverSource, SourceWrite, ThreadSource
from .thread import KnownMessages, KnownThread, Stakes, Thread, ThreadChange
from .values import ChannelEncoder

_CHECKPOINTS_PER_COMMIT = 64


def import_threads(
    store: casstore.Store | aio.Store,
    source: BaseCheckpointSaver[Any],
    *,
    workspace: Owner = "default",
    subject: Owner = "default",
    thread_ids: Sequence[str] | None = None,
    again: bool = False,
    dry_run: bool = False,
) -> list[ThreadOutcome]:
    """Copy any saver's threads, so that a `CasstoreSaver` resumes them. A repeat adds only what is new.

    `workspace` and `subject` are as `CasstoreSaver` takes them. A thread that cannot be imported has the
    state `failed`, and the others go on. One that was erased stays out, unless `again` is set.
    """
    if isinstance(source, CasstoreSaver):
        raise casstore.ValidationError("source", "is a CasstoreSaver; copy its store, or export its sessions")
    if not isinstance(source, BaseCheckpointSaver):
        raise casstore.ValidationError("source", f"must be a LangGraph saver, not {type(source).__name__}")
    ids = None if thread_ids is None else listed_ids("thread_ids", thread_ids)
    threads = intakes(aio.blocking(store), SaverSource(source, ids))
    return [intake.run(workspace, subject, again, dry_run) for intake in threads]


def intakes(store: casstore.Store, source: ThreadSource) -> Iterator["GraphIntake"]:
    return (GraphIntake(store, source, id) for id in source.threads())


class Tip(NamedTuple):
    """The newest checkpoint that was imported into one namespace."""

    id: str
    checkpoints: int
    """How many the source had up to there."""
    writes: list[tuple[str, int, int]]


class GraphMark(Mark):
    first: str
    """The oldest checkpoint, which tells this thread from another of the same id."""
    tips: dict[str, Tip]
    ticks: int
    """The count of the tick that the import wrote. Any run since then has raised it."""


class GraphIntake(Intake[GraphMark]):
    source = GRAPH_SOURCE
    mark_type = GraphMark

    def __init__(self, store: casstore.Store, source: ThreadSource, id: str) -> None:
        super().__init__(store, id)
        self._source, self._id = source, id
        self._new: list[Place] = []
        self._rewritten: list[Place] = []
        """Those imported before that may have gained writes."""

    @cached_property
    def _places(self) -> list[Place]:
        """Read within `run`, so that damage fails this thread alone."""
        return self._source.places(self._id)

    @cached_property
    def _numbers(self) -> dict[Place, int]:
        counters: dict[str, Iterator[int]] = defaultdict(partial(count, 1))
        return {place: next(counters[place.ns]) for place in self._places}

    def metadata(self) -> Mapping[str, Any]:
        """An `update_state` may have left out what the runs were given, so the first counts too."""
        ends = self._places[:1] + [place for place in self._places if not place.ns][-1:]
        with _damage_explained():
            return {name: value for at in ends for name, value in self._source.metadata(self._id, at).items()}

    def compare(self, session: casstore.Session, mark: GraphMark | None) -> bool:
        if not self._places:
            raise casstore.ValidationError("thread", "the source has no thread of that id")
        self._thread, self._mark = Thread(session, self._id, restores=True), mark
        self._tick = self._thread.last_key(TICKS)
        if mark is None and self._thread.groups(ORDER):
            raise self.other()
        with _damage_explained():
            self._new = self._places
            if mark and not self._find_growth(mark):
                return False
            self._source.check(self._id, self._new)
        return True

    def copy(self, era: bytes | None) -> None:
        thread, work = self._thread, self._rewritten + self._new
        with _damage_explained():
            if self._mark:
                thread.read(self._recall)
            unsaved = ThreadChange(KnownThread(None))
            for start in range(0, len(work), _CHECKPOINTS_PER_COMMIT):
                batch = work[start : start + _CHECKPOINTS_PER_COMMIT]
                if era is None:
                    self._plan(batch, b"", unsaved)
                else:
                    thread.write(partial(self._plan_unless_overtaken, batch, era), era=era)
                self._mark, self._tick = self._planned, thread.known.tick
                self.outcome.messages += sum(group == MESSAGES for group, _, _ in self._change.put)
                self.count_secrets(document for _, _, document in self._change.put)
                unsaved.put.clear()
        self.outcome.checkpoints = len(self._new)

    def _find_growth(self, mark: GraphMark) -> bool:
        tips, named = mark.tips, {(place.ns, place.id): place for place in self._places}
        known = {mark.first, *(tip.id for tip in tips.values())}
        if not any(place.id in known or place.parent in known for place in self._places):
            raise self.other()
        self._new = [place for place in self._places if place.ns not in tips or place.id > tips[place.ns].id]
        at_tips = [named[ns, tip.id] for ns, tip in tips.items() if (ns, tip.id) in named]
        grown = [at for at in at_tips if _gained(tips[at.ns], self._source.writes(self._id, at))]
        # A host with a slow clock may have added a checkpoint below the tip.
        has_strays = any(self._numbers[at] > tips[at.ns].checkpoints for at in at_tips)
        if not (self._new or grown or has_strays):
            return False
        parents = {named[name] for at in self._new if (name := (at.ns, at.parent or "")) in named}
        branched = parents.difference(self._new, at_tips)
        self._rewritten = sorted(branched.union(grown))
        if has_strays or not self._is_as_left(mark) or not all(map(self._has, branched)):
            raise Diverged
        return True

    def _is_as_left(self, mark: GraphMark) -> bool:
        """Pruning starts an epoch, whose count is 1, and leaves the tips."""
        newest = {group[2]: self._thread.last_key(group) for group in self._thread.groups(ORDER)}
        return newest == {ns: tip.id for ns, tip in mark.tips.items()} and self._tick[1] in (1, mark.ticks)

    def _has(self, place: Place) -> bool:
        return bool(self._thread.checkpoint(place.ns, place.id))

    def _recall(self, seen: KnownMessages) -> None:
        """Load the messages that the new checkpoints will repeat, so that they are not stored again."""
        decoder = checkpoints.CheckpointDecoder(self._source.serde, self._thread, seen, Stakes.NONE)
        for ns in {place.ns for place in self._rewritten + self._new}:
            stored = self._thread.checkpoint(ns, None)
            decoder.values(stored.outline.sources, stored.writes)

    def _plan_unless_overtaken(self, batch: list[Place], era: bytes, change: ThreadChange) -> None:
        if self._thread.known.tick != self._tick:
            raise casstore.CheckpointConflict(self.outcome.session, "changed during the import; run it again")
        self._plan(batch, era, change)

    def _plan(self, batch: list[Place], era: bytes, change: ThreadChange) -> None:
        encoder = ChannelEncoder(self._source.serde, self.store.policy, self._thread, change)
        tips = dict(self._mark.tips) if self._mark else {}
        outlines: dict[tuple[str, str | None], Outline] = {}
        for place in batch:
            group, tip = layout.checkpoint(place.ns, place.id), tips.get(place.ns)
            if tip and place.id <= tip.id:
                writes = self._source.writes(self._id, place)
                change.delete += [(group, key) for key in self._thread.records.keys(group) if key[0] == WRITE]
            else:
                writes = self._put(encoder, place, outlines)
            for task, number, channel, path, value in writes:
                change.put.append(
                    (group, (WRITE, task, number, channel, path), encoder.document(channel, value))
                )
            if not tip or place.id >= tip.id:
                tips[place.ns] = Tip(place.id, self._numbers[place], _write_counts(writes))
        first = self._mark.first if self._mark else self._places[0].id
        self._planned = GraphMark(era.hex(), first, tips, self._tick[1] + 1 if self._tick else 1)
        self._change = change
        change.clear.append(mark_group(self.source))
        change.put += self.records_of(self._planned)

    def _put(
        self, encoder: ChannelEncoder, place: Place, outlines: dict[tuple[str, str | None], Outline]
    ) -> list[SourceWrite]:
        checkpoint, metadata, writes = self._source.load(self._id, place)
        state, versions = dict(checkpoint["channel_values"]), dict(checkpoint["channel_versions"])
        if sends := checkpoint.pop("pending_sends", None):  # As LangGraph migrates them, and into the vault.
            state[TASKS], versions[TASKS] = sends, max(versions.values())
        with suppress(KeyError, TypeError, ValueError):
            encoder.time = int(datetime.fromisoformat(checkpoint["ts"]).timestamp())
        parent = outlines.get((place.ns, place.parent))
        if parent is None:
            parent = self._thread.checkpoint(place.ns, place.parent).outline if place.parent else None
        sources = checkpoints.unchanged_sources(parent, versions, versions.keys() - state) if parent else {}
        for channel, value in state.items():
            if isinstance(value, _TranscriptRef) and channel not in sources:
                numbers = encoder.numbers(channel, self._source.transcript(self._id, place, value))
                group = layout.transcript(place.ns, value.transcript_id)
                encoder.change.put.append((group, (value.head,), values.list_document(numbers)))
                sources[channel] = value.transcript_id, value.head
        checkpoint |= {"id": place.id, "channel_values": state, "channel_versions": versions}
        outlines[place.ns, place.id] = checkpoints.put_outline(
            encoder, place.ns, place.parent, checkpoint, metadata, sources
        )
        encoder.change.put.append((layout.order(place.ns), place.id, ""))
        return writes


def _write_counts(writes: Iterable[SourceWrite]) -> list[tuple[str, int, int]]:
    """Enough to see that a checkpoint has gained writes. Each further answer lengthens its task's list."""
    return sorted(
        (task, number, len(value) if channel == RESUME and isinstance(value, list) else 0)
        for task, number, channel, _, value in writes
    )


def _gained(tip: Tip, writes: Iterable[SourceWrite]) -> bool:
    """An older copy of the source has fewer, and must not take the place of what was imported."""
    before = {(task, number): answers for task, number, answers in tip.writes}
    return any(answers > before.get((task, number), -1) for task, number, answers in _write_counts(writes))


@contextmanager
def _damage_explained() -> Iterator[None]:
    """A parser's own message could quote content."""
    try:
        yield
    except casstore.CasstoreError:
        raise
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"the source has a checkpoint that is damaged ({type(error).__name__})"
        raise casstore.ValidationError("thread", reason) from None
