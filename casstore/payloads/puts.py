"""The calls that store payloads, from whatever a caller passes as data to a published ref."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self

from msgspec.structs import replace

from casstore_index.blob import Withheld
from casstore_index.errors import PayloadHashOnly, PayloadRevoked, PrincipalMismatch, ValidationError
from casstore_index.scope import Scope
from casstore_index.transaction import Embargoed, Transaction
from casstore_index.types import ContentRef, Record

from ..blobs.read import BLOCK_BYTES
from ..blobs.text import Screen
from ..blobs.tree import Draft, draft_document
from ..blobs.write import Content, Upload, content_of, read_draft
from ..contract import parse_ref, ref_id
from ..core.blocklist import Outdated
from ..core.owner import OpenSession, Owner
from ..core.tables import ALIASES, PAYLOADS
from ..core.values import check_count, to_bytes
from .rows import NewPayload, check_retention, find, publish
from .views import MIN_PREVIEW_BYTES, PREVIEW_BYTES, PayloadView, preview_of

_MAX_NAME_BYTES = 4096


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | str: ...


Whole = bytes | bytearray | memoryview | str
Data = Whole | Readable | Iterable[Whole]


class Intake:
    """Prepares one call's payloads, and closes their uploads when the `with` block ends."""

    __slots__ = ("_owner", "_uploads")

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._uploads: list[Upload] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for upload in self._uploads:
            upload.close()

    def take(self, data: Data) -> Content:
        services = self._owner.services
        if (small := _if_small(data)) is not None:
            return content_of(self._owner.policy.sanitize(small), services.limits.chunk_bytes)
        upload = _start_upload(self._owner)
        self._uploads.append(upload)
        for piece in pieces(data):
            upload.write(piece)
        return upload.finish()

    def take_many(self, items: Iterable[Data]) -> list[Content]:
        """Small items are scanned for secrets together, a block at a time, and only kept compressed."""
        services, contents = self._owner.services, list[Content]()
        waiting, size = list[bytes](), 0

        def take_waiting() -> None:
            redacted = self._owner.policy.sanitize_many(waiting)
            contents.extend([content_of(each, services.limits.chunk_bytes) for each in redacted])
            waiting.clear()

        for item in items:
            if (small := _if_small(item)) is not None:
                waiting.append(small)
                size += len(small)
            if small is None or size > BLOCK_BYTES:
                take_waiting()
                size = 0
            if small is None:
                contents.append(self.take(item))
        take_waiting()
        return contents


def _start_upload(owner: Owner) -> Upload:
    return Upload(owner, owner.policy, owner.services.limits.chunk_bytes)


def _draft_name(owner: Owner, name: object) -> Draft | None:
    """Redact and draft a payload's name, which counts as content because it is often a command line."""
    if not isinstance(name, str):
        raise ValidationError("name", f"must be a string, not {type(name).__name__}")
    if not name:
        return None
    data = to_bytes("name", name)
    if len(data) > _MAX_NAME_BYTES:
        raise ValidationError("name", f"must be at most {_MAX_NAME_BYTES} bytes of UTF-8")
    return draft_document(owner.policy.sanitize(data))


def pieces(data: Data) -> Iterator[bytes | memoryview]:
    if isinstance(data, Whole):
        yield _to_buffer(data)
    elif hasattr(data, "read"):
        while piece := _read_block(data):
            yield piece
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | Set):
        yield from map(_to_buffer, data)
    else:
        raise ValidationError(
            "data", f"must be bytes, text, a file or an iterable, not {type(data).__name__}"
        )


def _read_block(file: Any) -> bytes | memoryview:
    try:
        if (block := file.read(BLOCK_BYTES)) is not None:
            return _to_buffer(block)
        reason = "is a file in non-blocking mode"
    except UnicodeDecodeError:  # Raised outside this block: the cause holds content that was never redacted.
        reason = "is not valid in the encoding that it was opened with; open it in binary mode"
    except ValueError:
        if not isinstance(file, io.IOBase) or not (file.closed or not file.readable()):
            raise
        reason = "is a file that is closed, or not open for reading"
    raise ValidationError("data", reason)


def _to_buffer(data: object) -> bytes | memoryview:
    """Like `to_bytes`, without copying what may be large."""
    if isinstance(data, bytearray | memoryview) and len(data) > BLOCK_BYTES and memoryview(data).c_contiguous:
        return memoryview(data).cast("B")
    return to_bytes("data", data)


def _if_small(data: Data) -> bytes | None:
    if isinstance(data, Whole) and len(data) <= BLOCK_BYTES:
        return data if type(data) is bytes else to_bytes("data", data)
    return None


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
    if (small := _if_small(data)) is not None:
        return owner.services.blocklist.enforce(partial(_put_small, owner, small, name, retention))
    stamp = owner.services.blocklist.recent_stamp()
    retention, name_draft = check_retention(retention), _draft_name(owner, name)
    with Intake(owner) as intake:
        return _store(owner, stamp, [new_payload(owner, intake.take(data), retention, name_draft)])[0]


def _put_small(owner: Owner, data: bytes, name: str, retention: str) -> ContentRef:
    retention, name_draft = check_retention(retention), _draft_name(owner, name)
    content = content_of(owner.policy.sanitize(data), owner.services.limits.chunk_bytes)
    return owner.write(partial(_publish, [new_payload(owner, content, retention, name_draft)]))[0]


def put_many(owner: Owner, items: Iterable[Data] | Mapping[str, Data], retention: str) -> list[ContentRef]:
    retention, stamp = check_retention(retention), owner.services.blocklist.recent_stamp()
    if isinstance(items, Whole | io.IOBase) or not isinstance(items, Iterable):
        raise ValidationError("items", "must be an iterable of payloads, or a mapping from names to them")
    names = [_draft_name(owner, name) for name in items] if isinstance(items, Mapping) else None
    with Intake(owner) as intake:
        contents = intake.take_many(items.values() if isinstance(items, Mapping) else map(_not_a_pair, items))
        named = zip(contents, names or [None] * len(contents), strict=True)
        payloads = [new_payload(owner, content, retention, name) for content, name in named]
        return _store(owner, stamp, payloads) if payloads else []


def put_together(puts: Sequence[SmallPut]) -> list[ContentRef]:
    """Store puts to any sessions of one store in one transaction.

    If any would have to wait, or to be redacted otherwise, nothing is stored and the result is empty.
    """
    blocklist = puts[0].owner.services.blocklist
    try:
        return blocklist.as_of(blocklist.stamp, partial(_put_together, puts))
    except (Embargoed, Outdated):
        return []


def _put_together(puts: Sequence[SmallPut]) -> list[ContentRef]:
    first, payloads = puts[0].owner, defaultdict[Owner, list[NewPayload]](list)
    if any(put.owner.policy is not first.policy for put in puts):
        return []
    contents = Intake(first).take_many([put.data for put in puts])
    for (owner, _, name, retention), content in zip(puts, contents, strict=True):
        payloads[owner].append(
            new_payload(owner, content, check_retention(retention), _draft_name(owner, name))
        )
    writes = {owner: owner.writing(partial(_publish, each)) for owner, each in payloads.items()}

    def write(txn: Transaction) -> list[ContentRef]:
        refs = {owner: iter(run(txn)) for owner, run in writes.items()}
        return [next(refs[put.owner]) for put in puts]

    return first.index.try_write(write, [owner.address for owner in writes])


def offload(owner: Owner, data: Data, max_bytes: int, name: str) -> Offloaded:
    """Bytes that are not UTF-8 are stored however few they are, because text could not carry them."""
    check_count("max_bytes", max_bytes)
    stamp = owner.services.blocklist.refresh()  # A text that fits meets no transaction to check it.
    name_draft = _draft_name(owner, name)
    start, rest = bytearray(), pieces(data)
    for piece in rest:
        if len(start) + len(piece) > max(max_bytes, BLOCK_BYTES):
            ref = put(owner, chain([start, piece], rest), name, "session")
            break
        start += piece
    else:
        redacted = owner.policy.sanitize(bytes(start))
        if len(redacted.data) <= max_bytes and not redacted.withheld:
            with suppress(UnicodeDecodeError):
                return Offloaded(Screen(redacted.data).data.decode())
        content = content_of(redacted, owner.services.limits.chunk_bytes)
        ref = _store(owner, stamp, [new_payload(owner, content, "session", name_draft)])[0]

    budget = max(min(max_bytes, PREVIEW_BYTES), MIN_PREVIEW_BYTES)
    return Offloaded(owner.read(lambda session: preview_of(find(owner, session, ref), budget)), ref)


def inherit(heir: Owner, parent: Owner) -> None:
    """Put each of the parent's payloads afresh, so that the heir's revocations and blocked secrets apply."""
    whose = heir.principal.workspace_id, heir.principal.subject_id
    if (parent.principal.workspace_id, parent.principal.subject_id) != whose:
        raise PrincipalMismatch(parent.principal.session_id, "it has another workspace or subject")
    view, ids = PayloadView(parent), {}
    for info in view.payloads():
        with suppress(PayloadRevoked, PayloadHashOnly), view.open(info.ref) as file:
            ids[parse_ref(info.ref)] = parse_ref(put(heir, file, info.name, info.retention))
    inherited = parent.read(lambda session: list(session.scope.rows(ALIASES)))
    ids |= {alias: ids[id] for alias, id in inherited if id in ids}
    if aliases := {alias: id for alias, id in ids.items() if alias != id}:
        heir.write(partial(_put_aliases, aliases))


def _put_aliases(aliases: dict[bytes, bytes], session: OpenSession) -> None:
    for alias, id in aliases.items():
        if session.scope.get(PAYLOADS, id):  # The heir may have been erased meanwhile.
            session.scope.put(ALIASES, alias, id)


class PayloadWriter(io.BufferedIOBase):
    """A file to write a payload to. `close` stores it and sets `ref`; aborting or dropping stores nothing."""

    def __init__(self, owner: Owner, name: str, retention: str) -> None:
        self._owner = owner
        self._stamp = owner.services.blocklist.recent_stamp()
        self._retention = check_retention(retention)
        self._name = _draft_name(owner, name)
        owner.read(lambda session: None)  # A caller that may not write should learn so before it starts.
        self._upload = _start_upload(owner)
        self.ref: ContentRef | None = None

    def __enter__(self) -> Self:
        return self

    def __del__(self) -> None:
        """Do nothing. The inherited method calls `close`, which would write in the midst of other work."""

    def writable(self) -> bool:
        return True

    def write(self, data: Whole, /) -> int:  # type: ignore[override]
        if self.closed:
            raise ValueError("I/O operation on closed file")
        buffer = _to_buffer(data)
        try:
            self._upload.write(buffer)
        except BaseException:
            self.abort()  # Part of this piece may be missing, and a payload with a hole must not be stored.
            raise
        return len(data if isinstance(data, str) else buffer)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with closing(self._upload):
                payload = new_payload(self._owner, self._upload.finish(), self._retention, self._name)
                self.ref = _store(self._owner, self._stamp, [payload])[0]

    def abort(self) -> None:
        """Close without storing anything."""
        super().close()
        self._upload.close()


def new_payload(owner: Owner, content: Content, retention: str, name: Draft | None = None) -> NewPayload:
    return NewPayload(ref_id(owner.principal, content.sha256.hex()), content, retention, name)


def _not_a_pair(item: Data) -> Data:
    """Refuse `(name, data)`, which would be taken for one payload in two pieces."""
    if isinstance(item, tuple) and len(item) == 2:
        raise ValidationError("items", "must not be pairs; give names as a mapping, or pieces as a list")
    return item


def _store(owner: Owner, stamp: bytes, payloads: list[NewPayload]) -> list[ContentRef]:
    """`stamp` is the blocklist's, from before the payloads were redacted."""
    blocklist = owner.services.blocklist
    try:
        return blocklist.as_of(stamp, lambda: owner.write(partial(_publish, payloads)))
    except Outdated:
        stamp = blocklist.refresh()
    with Intake(owner) as intake:
        return _store(owner, stamp, [_redacted_again(owner, intake, payload) for payload in payloads])


def _redacted_again(owner: Owner, intake: Intake, payload: NewPayload) -> NewPayload:
    """A stream cannot be read twice, so what may hold a newly blocked secret is read back from its draft."""
    blocked, content, name = owner.services.blocklist.alone(owner.principal), payload.content, payload.name
    if blocked is None:
        return payload

    def staged(session: OpenSession) -> Scope:
        if content.upload:
            content.upload.require_pending(session.scope)
        return session.scope

    def read(draft: Draft) -> Iterator[bytes]:
        return read_draft(draft, lambda work: owner.read(lambda session: work(staged(session))))

    if name is not None and not isinstance(name, Withheld):
        name = draft_document(blocked.sanitize(b"".join(read(name))))
    if any(piece.counts for piece in blocked.stream().through(read(content.draft))):
        cleaned = intake.take(read(content.draft))
        content = replace(cleaned, redactions=Counter(content.redactions) + Counter(cleaned.redactions))
    return new_payload(owner, content, payload.retention, name)


def _publish(payloads: list[NewPayload], session: OpenSession) -> list[ContentRef]:
    published = publish(session, payloads)
    for found in published:
        found.content()  # Raises if it was revoked.
    return [found.ref for found in published]
