"""`Session.records`: named, replaceable values. Each group is a numbered list, with an index by key."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3

from casstore_index.errors import (
    CheckpointConflict,
    PayloadHashOnly,
    RecordConflict,
    SessionNotFound,
    StoreCorrupt,
    ValidationError,
)
from casstore_index.scope import Scope
from casstore_redaction import Redacted

from .blobs.read import read_many
from .blobs.tree import Draft, Drafter, draft_payload
from .blobs.write import save_many
from .contract import check_identifier
from .core.exact import Exactness
from .core.owner import OpenSession, Owner
from .core.tables import (
    GROUPS,
    LAST_GROUP,
    PLACES,
    RECORD_OPERATIONS,
    RECORDS,
    Form,
    Loss,
    RecordGroup,
    RecordRow,
    Secret,
)
from .core.values import check_limit, form_of, redact_many, restore

Key = str | tuple[str | int, ...]

MAX_KEY_BYTES = 4096
_SAMPLE_BYTES = 32 << 10


Names = Iterable[tuple[Key, Key]]
Entries = Iterable[tuple[Key, Key, Any]] | Mapping[Any, Any]


class RecordName(NamedTuple):
    """A record's group and key, both packed."""

    group: bytes
    key: bytes


def _plain(part: object) -> str:
    """Turn a subclass of str, which msgspec refuses, into a str. Anything else raises TypeError."""
    return str.__str__(part)


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
unpack_key = msgspec.msgpack.Decoder(Key).decode


def pack_key(field: str, key: object) -> bytes:
    """Keys are identifiers, not content: they are neither redacted nor scrubbed."""
    try:
        packed = _encode(key)
        is_key = unpack_key(packed) == key
    except (TypeError, ValueError, OverflowError, RecursionError):
        is_key = False
    if not is_key:
        raise ValidationError(field, "must be a UTF-8 string, or a tuple of those and 64-bit integers")
    if len(packed) > MAX_KEY_BYTES and _size(unpack_key(packed)) > MAX_KEY_BYTES:
        raise ValidationError(field, f"must be at most {MAX_KEY_BYTES} bytes")
    return packed


def _size(key: Key) -> int:
    """A key's size in bytes, without the framing that packing adds."""
    parts = key if isinstance(key, tuple) else (key,)
    return sum(len(part.encode()) or 1 if isinstance(part, str) else 8 for part in parts)


def places_of(scope: Scope, names: Sequence[RecordName]) -> list[tuple[int, int] | None]:
    return scope.get_many(PLACES, [name.group + name.key for name in names])


def values_at(scope: Scope, places: Sequence[tuple[int, int]]) -> list[RecordRow]:
    values = [value for value in scope.get_many(RECORDS, places) if value]
    if len(values) < len(places):
        raise StoreCorrupt("a record is missing")
    return values


def values_of(
    scope: Scope, group: bytes, reverse: bool = False, after: int | None = None
) -> Iterator[RecordRow]:
    """A group's rows in the order of insertion or its reverse, starting beyond the place `after`."""
    if row := scope.get(GROUPS, group):
        low, high = 0, row.last + 1
        if after is not None:
            low, high = (low, after) if reverse else (after + 1, high)
        for _, value in scope.between(RECORDS, (row.number, low), (row.number, high), reverse):
            yield value


def all_groups(scope: Scope) -> list[bytes]:
    return [name for name, _ in sorted(scope.rows(GROUPS), key=lambda item: item[1].number)]


class NewValue(NamedTuple):
    name: RecordName
    draft: Draft
    form: Form
    loss: Loss = Loss.NONE
    secrets: tuple[Secret, ...] = ()
    is_plain: bool = False


class Change(msgspec.Struct, frozen=True):
    """One atomic write to records. The fields take effect in this order."""

    present: list[RecordName]
    absent: list[RecordName]
    last: list[RecordName]
    clear: list[bytes]
    delete: list[RecordName]
    put: list[NewValue]
    add: list[NewValue]


class _Editor:
    """Reads what a change touches in two batches, and keeps that up to date as the change is made."""

    def __init__(self, session: OpenSession, change: Change) -> None:
        self._session = session
        scope = self._scope = session.scope
        cleared = [
            RecordName(group, value.key) for group in change.clear for value in values_of(scope, group)
        ]
        self.doomed = list(dict.fromkeys(cleared + change.delete))
        written = [new.name for new in change.put + change.add]
        names = list(dict.fromkeys(change.present + change.absent + self.doomed + written))
        self.places = {
            name: place for name, place in zip(names, places_of(scope, names), strict=True) if place
        }
        groups = list({name.group: None for name in self.doomed + written})
        self._groups = dict(zip(groups, scope.get_many(GROUPS, groups), strict=True))

    def delete(self) -> None:
        names = [name for name in self.doomed if name in self.places]
        self._retire(names)
        for name in names:
            self._scope.delete(RECORDS, self.places.pop(name))
            self._scope.delete(PLACES, name.group + name.key)
            self._group(name.group).count -= 1

    def put(self, values: list[NewValue]) -> None:
        self._retire([new.name for new in values if new.name in self.places])
        for (name, _, form, loss, secrets, is_plain), blob in zip(
            values, save_many(self._scope, [new.draft for new in values]), strict=True
        ):
            if name not in self.places:
                group = self._group(name.group)
                group.last, group.count = group.last + 1, group.count + 1
                self.places[name] = group.number, group.last
                self._scope.put(PLACES, name.group + name.key, self.places[name])
            row = RecordRow(name.key, blob, form, loss, secrets, is_plain)
            self._scope.put(RECORDS, self.places[name], row)

    def finish(self) -> None:
        for name, group in self._groups.items():
            if group and group.count:
                self._scope.put(GROUPS, name, group)
            elif group:
                self._scope.delete(GROUPS, name)

    def _group(self, name: bytes) -> RecordGroup:
        group = self._groups[name]
        if group is None:
            group = self._groups[name] = RecordGroup((self._scope.get(LAST_GROUP, ()) or 0) + 1)
            self._scope.put(LAST_GROUP, (), group.number)
        return group

    def _retire(self, names: list[RecordName]) -> None:
        if names:
            for name, value in zip(
                names, values_at(self._scope, [self.places[name] for name in names]), strict=True
            ):
                about = {"group": unpack_key(name.group), "key": unpack_key(name.key)}
                self._session.custody.retire("record", about, value.content)


def apply(session: OpenSession, change: Change) -> None:
    editor = _Editor(session, change)
    for condition, names in ("present", change.present), ("absent", change.absent):
        for index, name in enumerate(names):
            if (name in editor.places) != (condition == "present"):
                raise RecordConflict(condition, index)
    for index, name in enumerate(change.last):
        newest = next(values_of(session.scope, name.group, reverse=True), None)
        if newest is None or newest.key != name.key:
            raise RecordConflict("last", index)
    editor.delete()
    values = {new.name: new for new in change.put}
    for new in change.add:
        if new.name not in editor.places:
            values.setdefault(new.name, new)
    editor.put(list(values.values()))
    editor.finish()


def _admit(scope: Scope, operation_id: str, change: Change) -> bool:
    """Note the operation, and say whether it is new."""
    names = [[new.name for new in values] for values in (change.put, change.add)]
    digest = blake3(_encode([change.clear, change.delete, *names])).digest(16)
    known = scope.get(RECORD_OPERATIONS, operation_id.encode())
    if known is None:
        scope.put(RECORD_OPERATIONS, operation_id.encode(), digest)
    elif known != digest:
        raise CheckpointConflict(operation_id, "was used for another write of records")
    return known is None


class Records:
    """Values by group and key. A value is text, bytes or JSON, and comes back redacted, as the same type.

    Values that are mostly alike share their storage. Reading one that the policy withheld raises
    `PayloadHashOnly`.
    """

    def __init__(self, owner: Owner, exactness: Exactness | None = None) -> None:
        self._owner = owner
        self._exactness = exactness
        self._drafter = Drafter()

    def get(self, group: Key, key: Key, default: Any = None) -> Any:
        """The value, or `default`."""
        return self.get_many([(group, key)], default)[0]

    def get_many(self, names: Names, default: Any = None) -> list[Any]:
        """The value, or `default`, for each `(group, key)`, all from one moment."""
        wanted = _names("names", names)

        def get(session: OpenSession) -> list[Any]:
            places = places_of(session.scope, wanted)
            found = iter(
                self._contents(session.scope, values_at(session.scope, [place for place in places if place]))
            )
            return [next(found) if place else default for place in places]

        return self._owner.load(get)

    def scan(
        self, group: Key, *, reverse: bool = False, limit: int | None = None, after: Key | None = None
    ) -> list[tuple[Key, Any]]:
        """The group's keys and values in the order of insertion, or its reverse, from beyond `after`.

        A value that was replaced keeps its place. An `after` that is not in the group gives nothing.
        """
        packed = pack_key("group", group)
        start = None if after is None else RecordName(packed, pack_key("after", after))
        limit = check_limit(limit)

        def scan(session: OpenSession) -> list[tuple[Key, Any]]:
            place = places_of(session.scope, [start])[0] if start else None
            if start and place is None:
                return []
            values = list(
                islice(values_of(session.scope, packed, reverse, place[1] if place else None), limit)
            )
            keys = [unpack_key(value.key) for value in values]
            return list(zip(keys, self._contents(session.scope, values), strict=True))

        return self._owner.load(scan)

    def keys(self, group: Key) -> list[Key]:
        """The group's keys in the order of insertion. It reads no values."""
        packed = pack_key("group", group)
        return self._owner.read(
            lambda session: [unpack_key(row.key) for row in values_of(session.scope, packed)]
        )

    def groups(self) -> list[Key]:
        """The groups that hold a record, oldest first."""
        return self._owner.read(lambda session: list(map(unpack_key, all_groups(session.scope))))

    def generation(self) -> bytes:
        """A value that changes whenever any process erases from the session. A cache must check it."""
        return self._owner.read(lambda session: session.scope.key_id)

    def era(self) -> bytes:
        """Changes when the session is erased, or a revoke changes its state. Empty if there is no session."""
        return self._owner.read(lambda session: session.era)

    def write(
        self,
        *,
        put: Entries = (),
        add: Entries = (),
        delete: Names = (),
        clear: Iterable[Key] = (),
        present: Names = (),
        absent: Names = (),
        last: Names = (),
        since: bytes | None = None,
        operation_id: str | None = None,
    ) -> bytes:
        """Make all of these changes or none, and give the session's `era`.

        First each `(group, key)` of `present` must exist, each of `absent` must not, and each of `last` must
        end its group, or this raises `RecordConflict`. Then the groups in `clear` and the records in `delete`
        go. Then each `(group, key, value)` of `put` is stored, and each of `add` whose key is still free.

        Storing raises `StaleState` if the era has changed since this session object last read a value, or
        is no longer `since`. An empty `since` is no condition.

        A retry under the same `operation_id` does nothing, or is `CheckpointConflict` if its names differ.
        """
        if isinstance(clear, str) or not isinstance(clear, Iterable):
            raise ValidationError("clear", "must be a list of groups")
        if operation_id is not None:
            check_identifier("operation_id", operation_id)
        entries = _entries("put", put)
        put_count, entries = len(entries), entries + _entries("add", add)
        change = Change(
            _names("present", present),
            _names("absent", absent),
            _names("last", last),
            [pack_key("clear", group) for group in clear],
            _names("delete", delete),
            [],
            [],
        )

        def perform(change: Change, session: OpenSession) -> None:
            if operation_id is None or _admit(session.scope, operation_id, change):
                apply(session, change)

        def store() -> bytes:
            values = self._prepare(entries)
            whole = msgspec.structs.replace(change, put=values[:put_count], add=values[put_count:])
            return self._owner.save(partial(perform, whole), since)[0]

        if entries:
            if not isinstance(since, bytes | None):
                raise ValidationError("since", "must be what era() or write() gave")
            return self._owner.services.blocklist.enforce(store)
        if self.era():
            with suppress(SessionNotFound):
                return self._owner.save(partial(perform, change), b"", creates=False)[0]
        if change.present or change.last:
            raise RecordConflict("present" if change.present else "last", 0)
        return b""

    def exact(self, *, vault: bool = True, strict: bool = True) -> "Records":
        """The same records, for state that will be acted on: what is written here is read back here exactly.

        What is stored is still redacted, and every other reader sees that. The secrets go in the vault,
        unless `vault` is false. Reading a value that cannot be restored raises `NotRestored`, or if `strict`
        is false gives an `Unrestored` in its place.
        """
        return Records(self._owner, Exactness(self._owner, vault, strict))

    def _contents(self, scope: Scope, rows: Sequence[RecordRow]) -> list[Any]:
        contents, exactness = [], self._exactness
        for row, data in zip(rows, read_many(scope, [row.content for row in rows]), strict=True):
            if data is None:
                raise PayloadHashOnly(row.content.size)
            is_altered = row.loss or row.secrets
            contents.append(
                exactness.restore(row, data) if exactness and is_altered else restore(data, row.form)
            )
        return contents

    def _prepare(self, entries: list[tuple[RecordName, Any]]) -> list[NewValue]:
        if self._exactness:
            kept = self._exactness.keep([value for _, value in entries])
            is_plain = not self._exactness.uses_vault
            return [
                NewValue(
                    name, self._draft(each.content, each.form), each.form, each.loss, each.secrets, is_plain
                )
                for (name, _), each in zip(entries, kept, strict=True)
            ]
        redacted = redact_many(self._owner.policy, [value for _, value in entries])
        return [
            NewValue(name, self._draft(content, form_of(value)), form_of(value), is_plain=True)
            for (name, value), content in zip(entries, redacted, strict=True)
        ]

    def _draft(self, content: Redacted, form: Form) -> Draft:
        """Long bytes that do not compress, such as media, share little, and small chunks cost them most."""
        if form is Form.BYTES and (middle := len(content.data) // 2) >= _SAMPLE_BYTES:
            sample = content.data[middle : middle + _SAMPLE_BYTES]
            if len(zlib.compress(sample, 1)) > 0.9 * len(sample):
                return draft_payload(content, self._owner.services.limits.chunk_bytes)
        return self._drafter.draft(content)


def _tuples(field: str, entries: object, *parts: str) -> list[Any]:
    listed = list(entries) if isinstance(entries, Iterable) else [None]
    for entry in listed:
        if not isinstance(entry, (tuple, list)) or len(entry) != len(parts):
            raise ValidationError(field, f"must be a list of ({', '.join(parts)})")
    return listed


def _name(group: object, key: object) -> RecordName:
    return RecordName(pack_key("group", group), pack_key("key", key))


def _names(field: str, names: object) -> list[RecordName]:
    return [_name(*pair) for pair in _tuples(field, names, "group", "key")] if names != () else []


def _entries(field: str, entries: Entries) -> list[tuple[RecordName, Any]]:
    if isinstance(entries, Mapping):
        return list(zip(_names(field, entries), entries.values(), strict=True))
    return [
        (_name(group, key), value) for group, key, value in _tuples(field, entries, "group", "key", "value")
    ]
