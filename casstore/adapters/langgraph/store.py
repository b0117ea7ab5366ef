"""`CasstoreStore`: LangGraph's long-term memory, kept by subject."""

import heapq
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice, repeat
from typing import Any, NoReturn, TypeVar

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
    validate_op_namespace,
)

import casstore
from casstore import aio

from .. import MEMORY_PREFIX, memory_session_id
from .filters import matcher
from .memories import Loaded, Memories, Name, Namespace, Stamp, StoredItem
from .plain import flatten, revive

T = TypeVar("T")

_ITEMS_PER_READ = 256
_DEEPEST_PROBE = 8

_Hit = tuple[Memories, Stamp, float | None]
"""An item that a search may give, and its score."""

_log = logging.getLogger("casstore")


class CasstoreStore(BaseStore):
    """Keeps each subject's items, redacted, in one session of theirs, which export and erasure reach.

    `subject` is a name, or a function of an item's namespace. `fields` are the paths that a query searches,
    by default all. Items load back exactly, with their secrets from the vault, unless `restore` is false. One
    that lacks the vault key raises `NotRestored`, unless `allow_markers` is true.
    """

    supports_ttl = True

    def __init__(
        self,
        store: casstore.Store | aio.Store,
        *,
        workspace: str = "default",
        subject: str | Callable[[Namespace], str | None] = "default",
        ttl: TTLConfig | None = None,
        fields: Sequence[str] | None = None,
        restore: bool = True,
        allow_markers: bool = False,
    ) -> None:
        self.store = aio.blocking(store)
        self.ttl_config = ttl
        self._workspace = casstore.contract.check_identifier("workspace", workspace)
        if not callable(subject):
            casstore.contract.check_identifier("subject", subject)
        self._subject = subject if callable(subject) else lambda _: subject
        self._fields = _paths("fields", fields)
        self._restores = restore
        self._allows_markers = allow_markers
        self._serde = JsonPlusSerializer()
        self._sweeper: tuple[threading.Thread, threading.Event] | None = None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see none of the batch's puts, as in LangGraph's stores. A subject's puts land together."""
        ops = list(ops)
        changes: dict[str, dict[Name, StoredItem | None]] = defaultdict(dict)
        for op in ops:
            _check_namespaces(op)
            if isinstance(op, PutOp) and (subject := self._subject_of(op.namespace)):
                changes[subject][tuple(op.namespace), op.key] = self._item(op)
            elif isinstance(op, PutOp) and op.value is not None:
                raise casstore.ValidationError("namespace", "the subject function gives no subject for it")
        results = list(map(self._read, ops))
        for subject, changed in changes.items():
            self._of(subject).write(changed)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await aio.run(self.batch, list(ops))

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, which no read gives any more, and count them."""
        return sum(memories.delete_expired() for memories in self._under(()))

    async def asweep_ttl(self) -> int:
        return await aio.run(self.sweep_ttl)

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:
        """Call `sweep_ttl` on a thread, at this interval, or that of `ttl`, or else every five minutes."""
        minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes") or 5
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(60 * minutes):
                try:
                    self.sweep_ttl()
                except casstore.CasstoreError as error:
                    _log.warning("expired memories were not deleted: %s", error)

        self.stop_ttl_sweeper()
        self._sweeper = threading.Thread(target=sweep, name="casstore-ttl", daemon=True), stopped
        self._sweeper[0].start()

    def stop_ttl_sweeper(self) -> None:
        sweeper, self._sweeper = self._sweeper, None
        if sweeper:
            sweeper[1].set()
            sweeper[0].join()

    def _read(self, op: Op) -> Result:
        match op:
            case GetOp():
                return self._get(op)
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._list(op)
            case PutOp():
                return None
        raise casstore.ValidationError("ops", f"must be a store's operations, not {type(op).__name__}")

    def _get(self, op: GetOp) -> Item | None:
        if not (subject := self._subject_of(op.namespace)):
            return None
        memories = self._of(subject)
        (loaded,) = memories.load([(tuple(op.namespace), op.key)])
        if loaded is None or (value := self._value(loaded)) is None:
            return None
        self._hand_over(memories, [loaded], op.refresh_ttl)
        return Item(value=value, **_facts(loaded))

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, is_wanted, page = tuple(op.namespace_prefix), matcher(op.filter or {}), _page(op)
        listings = [
            zip(repeat(memories), memories.stamps(namespace), repeat(None))
            for memories in self._under(prefix)
            for namespace in memories.namespaces()
            if namespace[: len(prefix)] == prefix
        ]
        newest = heapq.merge(*listings, key=lambda hit: hit[1], reverse=True)
        hits: Iterator[_Hit] = (hit for hit in newest if hit[1].is_live)
        if op.query:
            hits = self._ranked(op.query, hits)
        if not op.filter:  # Then the items before the page need not be read.
            hits, page = islice(hits, page.start, None), slice(0, op.limit)
        values = ((hit, loaded, self._value(loaded)) for hit, loaded in _load(hits, op.limit, Memories.load))
        found = list(islice((each for each in values if is_wanted(each[2])), page.start, page.stop))
        for memories in {hit[0] for hit, _, _ in found}:
            self._hand_over(memories, [each for hit, each, _ in found if hit[0] is memories], op.refresh_ttl)
        return [SearchItem(value=value, score=hit[2], **_facts(loaded)) for hit, loaded, value in found]

    def _ranked(self, query: str, hits: Iterator[_Hit]) -> Iterator[_Hit]:
        """By their redacted text, so that no query finds a secret."""
        texts = [(hit, self._text(item)) for hit, item in _load(hits, _ITEMS_PER_READ, Memories.redacted)]
        ranks = casstore.rank(query, [text for _, text in texts])
        return ((*texts[at][0][:2], score) for at, score in ranks)

    def _list(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        prefix = next((tuple(each.path) for each in conditions if each.match_type == "prefix"), ())
        found = {
            namespace[: op.max_depth]
            for memories in self._under(prefix[: (*prefix, "*").index("*")])
            for namespace in memories.namespaces()
            if all(_fits(namespace, condition) for condition in conditions)
            and any(stamp.is_live for stamp in memories.stamps(namespace))
        }
        return sorted(found)[_page(op)]

    def _item(self, op: PutOp) -> StoredItem | None:
        if op.value is None:
            return None
        if not isinstance(op.value, Mapping):
            raise casstore.ValidationError("value", f"must be a mapping, not {type(op.value).__name__}")
        if not (op.ttl is None or (isinstance(op.ttl, int | float) and math.isfinite(op.ttl))):
            raise casstore.ValidationError("ttl", "must be a number of minutes, or None")
        try:
            plain, shape = flatten(self._serde, dict(op.value))
        except TypeError:
            raise casstore.ValidationError(
                "value", "holds something that LangGraph cannot serialise"
            ) from None
        return StoredItem(plain, shape, [] if op.index is False else _paths("index", op.index), op.ttl)

    def _value(self, loaded: Loaded) -> Any:
        """None if it has expired, or a revoke has put its marker in the place of all of it."""
        plain, shape, *_ = loaded.item
        is_there = loaded.stamp.is_live and not isinstance(plain, str)
        return revive(self._serde, [(plain, shape)])[0] if is_there else None

    def _text(self, item: StoredItem) -> str:
        paths = self._fields if item.fields is None else item.fields
        if paths is None:
            return "\n".join(_words(item.plain))
        return "\n".join(text for path in paths for text in get_text_at_path(item.plain, path))

    def _hand_over(self, memories: Memories, items: list[Loaded], refreshes: bool) -> None:
        """Check the items that a read is about to give, and renew them if it `refreshes`.

        Only a missing vault key is refused. A marker that an erasure or `restore=False` left is intended.
        """
        marked = [] if self._allows_markers else [each.unrestored for each in items if each.unrestored]
        if self._restores and any(each.needs_key for each in marked):
            otherwise = "put or delete the item, or use a store with allow_markers=True"
            raise casstore.NotRestored(memories.session.id, "a memory", True, otherwise)
        if self._restores and marked:
            _log.warning("a memory of session %r has a marker where text was erased", memories.session.id)
        if refreshes:
            memories.refresh(items)

    def _of(self, subject: str) -> Memories:
        session = self.store.session(memory_session_id(subject), workspace=self._workspace, subject=subject)
        return Memories(session, self._restores)

    def _subject_of(self, namespace: Namespace) -> str | None:
        with suppress(LookupError):
            if (subject := self._subject(tuple(namespace))) is not None:
                return casstore.contract.check_identifier("subject", subject)
        return None

    def _under(self, prefix: Namespace) -> list[Memories]:
        """One subject's if the prefix settles whose, and otherwise everyone's.

        The function's answer for the prefix alone proves nothing, since a longer namespace may be another's.
        So it is also asked about longer ones, whose further labels cannot be looked at.
        """
        with suppress(Exception):
            labels: list[Any] = [_Unknown()]
            subject, *others = {self._subject((*prefix, *labels * depth)) for depth in range(_DEEPEST_PROBE)}
            if isinstance(subject, str) and not others:
                return [self._of(subject)]
        listed = self.store.sessions(workspace=self._workspace, prefix=MEMORY_PREFIX)
        return [self._of(info.subject) for info in listed if info.id == memory_session_id(info.subject)]


class _Unknown:
    """A label that raises when it is compared, hashed or shown."""

    def _refuse(self, *other: object) -> NoReturn:
        raise LookupError

    __bool__ = __eq__ = __format__ = __hash__ = __ne__ = __repr__ = _refuse


def _check_namespaces(op: Op) -> None:
    """A string, such as `("alice")` without its comma, would pass for a label and a subject per letter."""
    paths = [getattr(op, name, ()) for name in ("namespace", "namespace_prefix")]
    paths += [condition.path for condition in getattr(op, "match_conditions", None) or ()]
    if any(isinstance(path, str) for path in paths):
        raise casstore.ValidationError("namespace", "must be a tuple of labels, not one string")
    validate_op_namespace(op)


def _load(
    hits: Iterator[_Hit], first: int, read: Callable[[Memories, Sequence[Name]], list[T | None]]
) -> Iterator[tuple[_Hit, T]]:
    """Those that are still there, read in batches that start at the size `first`."""
    size = min(max(first, 1), _ITEMS_PER_READ)
    while batch := list(islice(hits, size)):
        names: dict[Memories, list[Name]] = defaultdict(list)
        for memories, stamp, _ in batch:
            names[memories].append((stamp.namespace, stamp.key))
        loaded = {memories: iter(read(memories, wanted)) for memories, wanted in names.items()}
        yield from ((hit, each) for hit in batch if (each := next(loaded[hit[0]])))
        size = min(2 * size, _ITEMS_PER_READ)


def _facts(loaded: Loaded) -> dict[str, Any]:
    return {
        "namespace": loaded.stamp.namespace,
        "key": loaded.stamp.key,
        "created_at": datetime.fromisoformat(loaded.item.created),
        "updated_at": datetime.fromisoformat(loaded.item.updated),
    }


def _words(plain: Any) -> Iterator[str]:
    """The names of a value's fields, and what they hold."""
    waiting = [plain]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += reversed([part for pair in item.items() for part in pair])
        elif isinstance(item, list):
            waiting += reversed(item)
        elif item is not None:
            yield str(item)


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    path = condition.path
    start = 0 if condition.match_type == "prefix" else len(namespace) - len(path)
    pairs = zip(path, namespace[start:], strict=False)
    return len(namespace) >= len(path) and all(wanted in ("*", label) for wanted, label in pairs)


def _page(op: SearchOp | ListNamespacesOp) -> slice:
    for field, count in ("limit", op.limit), ("offset", op.offset):
        if not isinstance(count, int) or count < 0:
            raise casstore.ValidationError(field, "must be a whole number, and not negative")
    return slice(op.offset, op.offset + op.limit)


def _paths(field: str, paths: Sequence[str] | None) -> list[str] | None:
    if paths is None:
        return None
    if not (isinstance(paths, list | tuple) and all(isinstance(path, str) for path in paths)):
        raise casstore.ValidationError(field, "must be a list of paths")
    return list(paths)
