"""The calls that store payloads."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

from casstore_index.errors import ValidationError
from casstore_index.records import ContentRef, Record
from casstore_index.transaction import Claimed, Transaction

from ..blobs import pages
from ..blobs.drafts import Draft
from ..blobs.reading import BLOCK_BYTES
from ..blobs.uploads import Content, content_of
from ..contract import ref_id
from ..owners.arguments import check_count
from ..owners.owner import OpenSession, Owner
from .intake import Data, Intake, Whole, draft_name, pieces, start_upload, to_buffer
from .payloads import NewPayload, check_retention, find, publish

PREVIEW_BYTES = 2048


class Offloaded(Record, frozen=True):
    """What to show a model, and the ref under which the rest is, if it did not all fit."""

    _content = ("text",)

    text: str
    ref: ContentRef | None = None


class SmallPut(NamedTuple):
    """The arguments of a `put` whose data is at most one block."""

    owner: Owner
    data: bytes | str
    name: str
    retention: str

    def __repr__(self) -> str:
        return "<SmallPut>"


def put(owner: Owner, data: Data, name: str, retention: str) -> ContentRef:
    retention, name_draft = check_retention(retention), draft_name(owner, name)
    with Intake(owner) as intake:
        return _store(owner, [new_payload(owner, intake.take(data), retention, name_draft)])[0]


def put_many(owner: Owner, items: Iterable[Data] | Mapping[str, Data], retention: str) -> list[ContentRef]:
    retention = check_retention(retention)
    if isinstance(items, Whole | io.IOBase) or not isinstance(items, Iterable):
        raise ValidationError("items", "must be an iterable of payloads, or a mapping from names to them")
    names = [draft_name(owner, name) for name in items] if isinstance(items, Mapping) else None
    with Intake(owner) as intake:
        contents = intake.take_many(items.values() if isinstance(items, Mapping) else map(_not_a_pair, items))
        named = zip(contents, names or [None] * len(contents), strict=True)
        payloads = [new_payload(owner, content, retention, name) for content, name in named]
        return _store(owner, payloads) if payloads else []


def put_together(puts: Sequence[SmallPut]) -> list[ContentRef]:
    """Puts to any sessions of one store, in one transaction. None is made if any would have to wait."""
    first, payloads = puts[0].owner, defaultdict[Owner, list[NewPayload]](list)
    contents = Intake(first).take_many([put.data for put in puts])
    for (owner, _, name, retention), content in zip(puts, contents, strict=True):
        payloads[owner].append(
            new_payload(owner, content, check_retention(retention), draft_name(owner, name))
        )
    writes = {owner: owner.writing(partial(_publish, each)) for owner, each in payloads.items()}

    def write(txn: Transaction) -> list[ContentRef]:
        refs = {owner: iter(run(txn)) for owner, run in writes.items()}
        return [next(refs[put.owner]) for put in puts]

    try:
        return first.index.try_write(write, [owner.address for owner in writes])
    except Claimed:
        return []


def offload(owner: Owner, data: Data, max_bytes: int, name: str) -> Offloaded:
    """Bytes that are not UTF-8 are stored however few they are, because text could not carry them."""
    check_count("max_bytes", max_bytes)
    name_draft = draft_name(owner, name)
    start, rest = bytearray(), pieces(data)
    for piece in rest:
        if len(start) + len(piece) > max(max_bytes, BLOCK_BYTES):
            ref = put(owner, chain([start, piece], rest), name, "session")
            break
        start += piece
    else:
        redacted = owner.services.policy.sanitize(bytes(start))
        if len(redacted.data) <= max_bytes and not redacted.withheld:
            with suppress(UnicodeDecodeError):
                return Offloaded(redacted.data.decode())
        content = content_of(redacted, owner.services.limits.chunk_bytes)
        ref = _store(owner, [new_payload(owner, content, "session", name_draft)])[0]

    def preview(session: OpenSession) -> str:
        found = find(owner, session, ref)
        budget = max(min(max_bytes, PREVIEW_BYTES), pages.MIN_PREVIEW_BYTES)
        return pages.preview(session.scope, found.content(), ref.ref, found.row.lines, budget)

    return Offloaded(owner.read(preview), ref)


class PayloadWriter(io.BufferedIOBase):
    """Closing it stores what was written and sets `ref`. One that is aborted or dropped stores nothing."""

    def __init__(self, owner: Owner, name: str, retention: str) -> None:
        self._owner = owner
        self._retention = check_retention(retention)
        self._name = draft_name(owner, name)
        owner.read(lambda session: None)  # A caller that may not write should learn so before it starts.
        self._upload = start_upload(owner)
        self.ref: ContentRef | None = None

    def __enter__(self) -> Self:
        return self

    def __del__(self) -> None:
        """The inherited one closes, and would start a transaction in the middle of whatever was running."""

    def writable(self) -> bool:
        return True

    def write(self, data: Whole, /) -> int:  # type: ignore[override]
        if self.closed:
            raise ValueError("I/O operation on closed file")
        buffer = to_buffer(data)
        try:
            self._upload.write(buffer)
        except BaseException:
            self.abort()  # Part of this piece may be missing, and a payload with a hole would be a lie.
            raise
        return len(data if isinstance(data, str) else buffer)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with closing(self._upload):
                payload = new_payload(self._owner, self._upload.finish(), self._retention, self._name)
                self.ref = _store(self._owner, [payload])[0]

    def abort(self) -> None:
        """Close without storing anything."""
        super().close()
        self._upload.close()


def new_payload(owner: Owner, content: Content, retention: str, name: Draft | None = None) -> NewPayload:
    return NewPayload(ref_id(owner.principal, content.sha256.hex()), content, retention, name)


def _not_a_pair(item: Data) -> Data:
    """A pair would pass for a payload in two pieces, and be stored with its name in front."""
    if isinstance(item, tuple) and len(item) == 2:
        raise ValidationError("items", "must not be pairs; give names as a mapping, or pieces as a list")
    return item


def _store(owner: Owner, payloads: list[NewPayload]) -> list[ContentRef]:
    return owner.write(partial(_publish, payloads))


def _publish(payloads: list[NewPayload], session: OpenSession) -> list[ContentRef]:
    published = publish(session, payloads)
    for found in published:
        found.content()  # Raises if it was revoked.
    return [found.ref for found in published]
