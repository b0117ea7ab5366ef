"""Copying a thread, and removing checkpoints while those that stay keep all that they need."""

from collections.abc import Callable, Collection
from functools import cache

import casstore

from ..decoders import graph_layout as layout
from ..decoders.graph_layout import (
    BINARIES,
    CHECKPOINT,
    MESSAGES,
    NAME,
    ORDER,
    PAST,
    SEED,
    TICKS,
    TRANSCRIPT,
    VALUES,
    Document,
    Key,
    Source,
    Stored,
    ancestry,
    numbers_in,
)
from .plain import binaries_in
from .thread import KnownMessages, Thread, ThreadChange

# LangGraph's own channels are often empty, and are never rebuilt from writes.
_INTERNAL = "__", "branch:to:", "join:"


def erase(thread: Thread) -> None:
    try:
        thread.session.erase()
    except casstore.LegalHold:  # Deleted records are retained for the hold, and erased after it.
        thread.write(lambda change: _clear(thread, change))
    thread.forget()


def keep_latest(thread: Thread, change: ThreadChange) -> None:
    latest = {group[2]: thread.last_key(group) for group in thread.groups(ORDER)}
    _remove(thread, change, lambda stored: stored.id < latest.get(stored.ns, ""))


def remove_runs(thread: Thread, change: ThreadChange, run_ids: Collection[str]) -> None:
    _remove(thread, change, lambda stored: str(stored.outline.metadata.get("run_id")) in run_ids)


def _clear(thread: Thread, change: ThreadChange) -> None:
    change.clear += thread.groups()
    change.starts_epoch = True


def _remove(thread: Thread, change: ThreadChange, is_doomed: Callable[[Stored], bool]) -> None:
    load = cache(thread.checkpoint)
    everything = [load(*group[2:]) for group in thread.groups(CHECKPOINT)]
    doomed = {(stored.ns, stored.id) for stored in everything if is_doomed(stored)}
    if not doomed:
        return
    change.starts_epoch = True
    change.clear += [layout.checkpoint(*name) for name in doomed]
    change.delete += [(layout.order(ns), id) for ns, id in doomed]
    sources: set[tuple[str, Source]] = set()
    documents: list[Document] = []
    for stored in everything:
        if (stored.ns, stored.id) in doomed:
            continue
        if (stored.ns, stored.outline.parent) in doomed:
            _inherit(change, load, stored)
        sources |= {(stored.ns, at) for at in [*stored.outline.sources.values(), *stored.seeds.values()]}
        documents += stored.documents
    _collect(thread, change, sources, documents)


def _inherit(change: ThreadChange, load: Callable[[str, str], Stored], stored: Stored) -> None:
    """A channel with a version and no value is rebuilt from ancestors, so their part moves to the heir."""
    outline, group = stored.outline, layout.checkpoint(stored.ns, stored.id)
    empty = outline.fields["channel_versions"].keys() - outline.sources
    channels = [name for name in empty if not name.startswith(_INTERNAL)]
    stored.seeds, stored.past = ancestry(load, stored, channels)
    for channel, at in stored.seeds.items():
        change.put.append((group, (SEED, channel, *(at if isinstance(at, tuple) else [at])), ""))
    for index, (task, channel, document) in enumerate(stored.past):
        change.put.append((group, (PAST, channel, index, task), document))
        stored.documents.append(document)


def _collect(
    thread: Thread, change: ThreadChange, sources: set[tuple[str, Source]], documents: list[Document]
) -> None:
    """Delete the values, transcripts, messages and binaries that no survivor names."""
    values = {at for _, at in sources if at and isinstance(at, int)}
    documents += thread.numbered(VALUES, values).values()
    for group in thread.groups(TRANSCRIPT):
        for key, document in thread.scan(group):
            if (group[2], (group[3], key[0])) in sources:
                documents.append(document)
            else:
                change.delete.append((group, key))
    messages = {number for document in documents for number in numbers_in(document)}
    if thread.records.keys(BINARIES):
        documents += thread.numbered(MESSAGES, messages).values()
    binaries = {number for document in documents for number in binaries_in(document[1])}
    live: dict[Key, set[int]] = {VALUES: values, MESSAGES: messages, BINARIES: binaries}
    for group, numbers in live.items():
        change.delete += [(group, key) for key in thread.records.keys(group) if key[0] not in numbers]


def copy(source: Thread, target: Thread) -> None:
    """The session's payloads come too, so that refs in the state still resolve."""

    def start_epoch(change: ThreadChange) -> None:
        change.starts_epoch = True

    def require_vacant() -> None:
        if target.groups(ORDER):
            raise casstore.CheckpointConflict(target.session.id, "is already a thread; choose a new id")

    def copy_records(change: ThreadChange) -> None:
        require_vacant()
        change.clear += target.groups()
        change.put += source.read(records)
        start_epoch(change)

    def records(_: KnownMessages) -> list[tuple[Key, object, object]]:
        groups = [group for group in source.groups() if group not in (NAME, TICKS)]
        return [(group, *record) for group in groups for record in source.scan(group)]

    try:
        source.session.fork(target.session.id)
    except casstore.CheckpointConflict:  # The host wrote to that session first, or a hold kept it.
        require_vacant()
        target.session.inherit(source.session)
        target.write(copy_records)
    else:
        target.write(start_epoch)
