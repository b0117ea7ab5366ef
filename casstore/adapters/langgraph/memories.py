"""One subject's items of long-term memory, in the records of a session of their own.

    group                    key                 value
    (ITEMS, *namespace)      the item's key      the item, as a `StoredItem`
    (STAMPS, *namespace)     (key, updated)      when it expires, or ""

Each version of an item has one *stamp*. The stamps list a namespace without reading its items, a read can
extend a life without rewriting the item, and a write can depend on the version that it saw.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import casstore

from ..decoders.graph_layout import Key
from .plain import Shape

Namespace = tuple[str, ...]
Name = tuple[Namespace, str]

_ITEMS, _STAMPS = "memory", "memory stamps"
_FIRST_PAGE = 32
_RETRIES = 1000
"""A conflict that outlasts these is no race: other code has deleted a stamp."""
_LONGEST_MINUTES = 1e9


class StoredItem(NamedTuple):
    """Times are ISO text, which sorts, and which no built-in rule takes for a card or a phone number."""

    plain: Any
    shape: Shape
    fields: list[str] | None
    """What a query searches. None is the store's choice."""
    minutes: float | None
    created: str = ""
    updated: str = ""


class Stamp(NamedTuple):
    updated: str
    namespace: Namespace
    key: str
    expires: str

    @property
    def name(self) -> tuple[Key, Key]:
        return (_STAMPS, *self.namespace), (self.key, self.updated)

    @property
    def item_name(self) -> tuple[Key, str]:
        return (_ITEMS, *self.namespace), self.key

    @property
    def is_live(self) -> bool:
        return not self.expires or self.expires > _text(now())


class Loaded(NamedTuple):
    stamp: Stamp
    item: StoredItem
    unrestored: casstore.Unrestored | None


def now() -> datetime:
    return datetime.now(UTC)


class Memories:
    def __init__(self, session: casstore.Session, restores: bool) -> None:
        self.session = session
        self._exact = session.records.exact(vault=restores, strict=False)

    def namespaces(self) -> list[Namespace]:
        groups: list[Any] = self.session.records.groups()
        return [group[1:] for group in groups if isinstance(group, tuple) and group[:1] == (_STAMPS,)]

    def stamps(self, namespace: Namespace) -> Iterator[Stamp]:
        """The last written first. Each page starts over, since the stamp that ended one may have gone."""
        seen: set[str] = set()
        limit, is_more = _FIRST_PAGE, True
        while is_more:
            page: list[Any] = self._exact.scan((_STAMPS, *namespace), reverse=True, limit=limit)
            for (key, updated), expires in page:
                if key not in seen:
                    seen.add(key)
                    yield Stamp(updated, namespace, key, _known(expires))
            limit, is_more = 8 * limit, len(page) == limit

    def load(self, names: Sequence[Name]) -> list[Loaded | None]:
        """The items as they are now, the expired ones too."""
        documents = self._exact.get_many(_item_names(names))
        found = [
            document and self._loaded(name, document) for name, document in zip(names, documents, strict=True)
        ]
        mortal = {at: each for at, each in enumerate(found) if each and each.item.minutes is not None}
        expiries = self._exact.get_many([each.stamp.name for each in mortal.values()]) if mortal else []
        for (at, each), expires in zip(mortal.items(), expiries, strict=True):
            if expires is not None:
                found[at] = each._replace(stamp=each.stamp._replace(expires=_known(expires)))
            else:  # It was written again between the two reads, or deleted.
                is_newer = self._last_written(names[at]) not in (None, each.stamp.updated)
                found[at] = self.load([names[at]])[0] if is_newer else None
        return found

    def redacted(self, names: Sequence[Name]) -> list[StoredItem | None]:
        return [each and StoredItem(*each) for each in self.session.records.get_many(_item_names(names))]

    def write(self, changes: dict[Name, StoredItem | None]) -> None:
        """Put or delete them in one commit."""
        for _ in range(_RETRIES):
            with suppress(casstore.RecordConflict, casstore.StaleState):  # A put writes back no old state.
                return self._write(changes)
        return self._write(changes)

    def refresh(self, items: Sequence[Loaded]) -> None:
        stamps = {each.stamp.name: _expiry(each.item) for each in items if each.item.minutes is not None}
        try:
            if stamps:
                self._exact.write(put=stamps, present=list(stamps), since=b"")
        except casstore.RecordConflict:  # One was written again or deleted, and needs no longer life.
            for each in items if len(items) > 1 else ():
                self.refresh([each])

    def delete_expired(self) -> int:
        while True:
            stamps = [each for space in self.namespaces() for each in self.stamps(space) if not each.is_live]
            names = [stamp.name for stamp in stamps]
            with suppress(casstore.RecordConflict):
                if stamps:
                    self.session.records.write(
                        delete=[*names, *(each.item_name for each in stamps)], present=names
                    )
                return len(stamps)

    def _loaded(self, name: Name, document: Any) -> Loaded | None:
        unrestored = document if isinstance(document, casstore.Unrestored) else None
        item = StoredItem(*(unrestored.value if unrestored else document))
        # A host's rule or a scrub may have taken the times, but the stamp's key still has the last one.
        if unrestored and casstore.find_markers([item.created, item.updated]):
            if (updated := self._last_written(name)) is None:
                return None
            item = item._replace(created=updated, updated=updated)
        return Loaded(Stamp(item.updated, *name, ""), item, unrestored)

    def _last_written(self, name: Name) -> str | None:
        keys: list[Any] = self.session.records.keys((_STAMPS, *name[0]))
        return next((updated for key, updated in keys if key == name[1]), None)

    def _write(self, changes: dict[Name, StoredItem | None]) -> None:
        names = list(changes)
        earlier = self.load(names)
        put: list[tuple[Key, Any, Any]] = []
        delete: list[tuple[Key, Any]] = [old.stamp.name for old in earlier if old]
        present = list(delete)
        for (name, item), old in zip(changes.items(), earlier, strict=True):
            if item:
                after = datetime.fromisoformat(old.item.updated) + timedelta.resolution if old else now()
                stamp = Stamp(_text(max(now(), after)), *name, _expiry(item))
                created = old.item.created if old and old.stamp.is_live else stamp.updated
                document = list(item._replace(created=created, updated=stamp.updated))
                put += [(*stamp.item_name, document), (*stamp.name, stamp.expires)]
            elif old:
                delete.append(old.stamp.item_name)
        absent = _item_names([name for name, old in zip(names, earlier, strict=True) if not old])
        if put or delete:
            self._exact.write(put=put, delete=delete, present=present, absent=absent)


def _item_names(names: Sequence[Name]) -> list[tuple[Key, str]]:
    return [((_ITEMS, *namespace), key) for namespace, key in names]


def _known(expires: str | casstore.Unrestored) -> str:
    """An item whose time was erased is kept."""
    return expires if isinstance(expires, str) else ""


def _expiry(item: StoredItem) -> str:
    if item.minutes is None:
        return ""
    return _text(now() + timedelta(minutes=min(max(item.minutes, 0), _LONGEST_MINUTES)))


def _text(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")
