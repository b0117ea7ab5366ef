"""The messages of a LangGraph thread, as its newest checkpoint has them.

A graph's reducers are code, and not in the store. So writes that a checkpoint has not folded in, which are
all of a `DeltaChannel`'s since its last snapshot, are applied as `add_messages` would apply them.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

from ...core.tables import RecordRow
from . import graph_layout as layout
from .graph_layout import GRAPH, MESSAGES, ORDER, VALUES, Document, Source, Stored, named, numbers_in
from .source import RecordSource, key_of

Item = int | dict[str, Any]
"""A message's number in MESSAGES, or the message itself if the saver did not know it for one."""

_USUAL_CHANNEL = "messages"
_REMOVE_ALL = "__remove_all__"
_ROLES = ("user", "human", "assistant", "ai", "system", "developer")
_BATCH = 16


class DecodedThread:
    def __init__(self, items: list[Item]) -> None:
        self._items = items
        self.last = len(items)

    def numbers(self, source: RecordSource, span: range) -> Iterator[int]:
        return iter(span)

    def fetch(self, source: RecordSource, numbers: Sequence[int]) -> list[Any]:
        items = [self._items[number - 1] for number in numbers]
        rows = iter(source.rows(MESSAGES, [(item,) for item in items if isinstance(item, int)]))
        return [next(rows) if isinstance(item, int) else item for item in items]

    def unwrap(self, row: RecordRow, value: Any) -> tuple[Any, object]:
        if not isinstance(value, list):
            return None, None
        return named(value)[1], value[2] if value[2:] else None  # Format 1 has no time.


def decode(source: RecordSource, at_start: bool) -> DecodedThread | None:
    """What a subgraph says reaches its parent's state, so subgraphs count only if that has no messages."""
    items = _Namespace(source, "").messages(at_start)
    if items is None and not at_start and source.last_place(MESSAGES):
        spaces = [str(group[2]) for group in source.groups() if group[:2] == (GRAPH, ORDER) and group[2]]
        items = _merged(source, [], [_Namespace(source, ns).messages(False) or [] for ns in spaces])
    return DecodedThread(items) if items else None


class _Namespace:
    def __init__(self, source: RecordSource, ns: str) -> None:
        self._source = source
        self._ns = ns

    def messages(self, at_start: bool) -> list[Item] | None:
        """None if no channel holds messages."""
        ids = self._source.scan(layout.order(self._ns), 1, reverse=not at_start)
        if not (ids and (stored := self._checkpoint(self._ns, key_of(ids[0])))):
            return None
        channels = {*stored.outline.fields.get("channel_versions", ()), *(each[1] for each in stored.writes)}
        if _USUAL_CHANNEL in channels:
            return self._channel(stored, _USUAL_CHANNEL)
        # Each message is stored under the name of its channel.
        rows = self._source.scan(MESSAGES, _BATCH) + self._source.scan(MESSAGES, 1, reverse=True)
        names = {named(document)[0] for document in self._source.values(rows) if document}
        return max((self._channel(stored, name) for name in sorted(names & channels)), key=len, default=None)

    def _checkpoint(self, ns: str, id: str) -> Stored:
        rows = self._source.scan(layout.checkpoint(ns, id))
        return Stored(ns, id, list(zip(map(key_of, rows), self._source.values(rows), strict=True)))

    def _channel(self, stored: Stored, channel: str) -> list[Item]:
        sources, writes = stored.outline.sources, list[layout.Write]()
        if channel not in sources:
            sources, writes = layout.ancestry(self._checkpoint, stored, [channel])
        items, updates = self._value(sources.get(channel, 0)), list[list[Item]]()
        for _, name, document in writes + stored.writes:
            if name == channel and document:
                if (replacement := _overwrite(named(document)[1])) is not None:
                    items, updates = _inline(replacement), []
                elif _repeats(update := _items(document), items) and not updates:
                    items = update
                else:
                    updates.append(update)
        return _merged(self._source, items, updates)

    def _value(self, at: Source) -> list[Item]:
        if isinstance(at, tuple):
            (document,) = self._source.values(self._source.rows(layout.transcript(self._ns, at[0]), [at[1:]]))
            if document is None:  # The checkpoint names the start of a longer transcript.
                rows = self._source.scan(layout.transcript(self._ns, at[0]), 1, reverse=True)
                document = next(iter(self._source.values(rows)), None)
            return _items(document)[: at[1]]
        return _items(self._source.values(self._source.rows(VALUES, [(at,)]))[0]) if at else []


def _repeats(update: list[Item], items: list[Item]) -> bool:
    """Without a reducer, a node writes the whole list again, and its messages need have no ids."""
    return 0 < len(items) < len(update) and update[: len(items)] == items


def _items(document: Document | None) -> list[Item]:
    if not document:
        return []
    return [*numbers_in(document)] if document[2:] else _inline(named(document)[1])


def _inline(value: Any) -> list[Item]:
    """LangGraph also takes bare text, and a pair of a role and content, for a message."""
    match value:
        case str():
            return [{"role": "user", "content": value}]
        case [str(role), content] if role in _ROLES:
            return [{"role": role, "content": content}]
        case list():
            return [item for each in value for item in _inline(each)]
        case dict():
            return [value]
    return []


def _overwrite(value: Any) -> Any:
    """The value of an `Overwrite`, in either of its spellings."""
    if not isinstance(value, dict) or "content" in value:
        return None
    return value.get("__overwrite__", value.get("value"))


def _merged(source: RecordSource, items: list[Item], updates: list[list[Item]]) -> list[Item]:
    """A message replaces the one that has its id, a `RemoveMessage` removes it, and any other is added."""
    if not updates:
        return items
    merged: dict[object, Item] = {}
    anonymous = count()
    for item, message in _with_messages(source, [*items, *chain.from_iterable(updates)]):
        id = message["id"] if isinstance(message.get("id"), str) else next(anonymous)
        if message.get("type") != "remove":
            merged[id] = item
        elif id == _REMOVE_ALL:
            merged.clear()
        else:
            merged.pop(id, None)
    return list(merged.values())


def _with_messages(source: RecordSource, items: list[Item]) -> Iterator[tuple[Item, dict[str, Any]]]:
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        rows = source.rows(MESSAGES, [(item,) for item in batch if isinstance(item, int)])
        documents = iter(source.values(rows))
        for item in batch:
            message = named(next(documents) or [None])[1] if isinstance(item, int) else item
            yield item, message if isinstance(message, dict) else {}
