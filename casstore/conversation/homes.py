"""The places in a session where messages lie: its events, an adapter's records, or one saved document."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from casstore_index.blob import Blob, Withheld
from casstore_index.errors import StoreCorrupt

from ..adapters.decoders import DECODERS
from ..adapters.decoders.source import Decoded, RecordSource
from ..blobs.read import read
from ..blobs.text import text_prefix
from ..core.owner import OpenSession
from ..core.services import to_datetime
from ..core.tables import LAST_GROUP, PAYLOADS, PROJECTION, Event, Form, RecordRow
from ..core.values import restore
from ..payloads.rows import Found
from ..turns.checkpoints import head_checkpoint
from ..turns.events import read_events
from .messages import ConversationMessage, read_message
from .parts import messages_in

MAX_MESSAGE_BYTES = 4 << 20
MAX_OFFLOADED_BYTES = 16 << 10
"""How much is read of a tool's output that was committed by its ref."""


class Unread(NamedTuple):
    """A message whose row has been read, and not yet its content."""

    blob: Blob | None
    size: int
    """How much of the blob to read."""
    finish: Callable[..., ConversationMessage]
    """Takes those bytes, or None if there are none, and the message's `sequence`."""
    role: str = ""
    """As its host spelled it, if the row tells."""
    time: float | None = None
    payload: Found | None = None
    form: Form | None = None
    """These three are an event's."""


class Home:
    """Messages numbered from 1 to `last`. It outlives a transaction, but not an erasure."""

    last: int

    def numbers(self, session: OpenSession, span: range) -> Iterator[int]:
        """Those of `span` that are in use, in its order."""
        return iter(span)

    def fetch(self, session: OpenSession, numbers: Sequence[int]) -> Sequence[Unread | None]:
        """`numbers` ascend, and skip none that is in use. None stands for a message that has gone."""
        raise NotImplementedError


def homes_of(session: OpenSession) -> list[Home]:
    """A context repeats what the others hold, so it counts only when they hold nothing."""
    homes = [home for home in (Events(session), *recorded(session)) if home.last]
    return homes or [DocumentHome(session, saved_conversation(session))]


def recorded(session: OpenSession, *, at_start: bool = False) -> list[Home]:
    if session.scope.get(LAST_GROUP, ()) is None:
        return []
    source = RecordSource(session.scope)
    return [Recorded(decoded) for decoder in DECODERS if (decoded := decoder(source, at_start))]


def recorded_messages(session: OpenSession) -> list[Unread]:
    """All that adapters keep, as of this transaction. They can be read until the next erasure."""
    return [
        unread
        for home in recorded(session)
        for unread in home.fetch(session, list(home.numbers(session, range(1, home.last + 1))))
        if unread
    ]


class Events(Home):
    def __init__(self, session: OpenSession) -> None:
        self.last = session.head.revision.source

    def fetch(self, session: OpenSession, numbers: Sequence[int]) -> list[Unread]:
        events = [event for _, event in read_events(session, numbers[0], numbers[-1])]
        ids = list({event.payload for event in events if event.payload})
        rows = zip(ids, session.scope.get_many(PAYLOADS, ids), strict=True)
        payloads = {id: Found(session, id, row) for id, row in rows if row}
        if len(payloads) < len(ids):
            raise StoreCorrupt("an event's payload is missing")
        return [_unread_event(event, payloads.get(event.payload)) for event in events]


def _unread_event(event: Event, found: Found | None) -> Unread:
    blob = found.row.content if found else None
    most = MAX_OFFLOADED_BYTES if event.form is None and event.role == "tool" else MAX_MESSAGE_BYTES
    size = 0 if blob is None else blob.size if isinstance(blob, Withheld) else min(blob.size, most)

    def finish(data: bytes | None, sequence: int) -> ConversationMessage:
        ref = found.ref if found else None
        is_cut = bool(blob and data is not None and size < blob.size)
        value = "" if data is None else text_prefix(data, size - 4)[0] if is_cut else _value(data, event.form)
        return read_message(
            value,
            event.role,
            event.kind,
            event.tool_call_id,
            content=ref if event.form is None or is_cut else None if data is None else value,
            retention=found.row.retention if found else "session",
            sequence=sequence,
            time=to_datetime(event.created),
            ref=ref,
            truncated=is_cut,
            revoked=found is not None and blob is None,
            hash_only=isinstance(blob, Withheld),
            provenance=event.provenance,
        )

    return Unread(blob, size, finish, event.role, event.created, found, event.form)


def _value(data: bytes, form: Form | None) -> Any:
    """A payload that was named by its ref has no form, and a host of the contract puts JSON there."""
    if form is not None:
        return restore(data, form)
    value = restore(data, Form.JSON) if data[:1] == b"{" else data
    return value if next(messages_in(value), None) is value else data


class Recorded(Home):
    def __init__(self, decoded: Decoded) -> None:
        self._decoded = decoded
        self.last = decoded.last

    def numbers(self, session: OpenSession, span: range) -> Iterator[int]:
        return self._decoded.numbers(RecordSource(session.scope), span)

    def fetch(self, session: OpenSession, numbers: Sequence[int]) -> list[Unread | None]:
        return [
            Unread(item.content, item.content.size, partial(self._finish, item))
            if isinstance(item, RecordRow)
            else None
            if item is None
            else _at_hand(item, None)
            for item in self._decoded.fetch(RecordSource(session.scope), numbers)
        ]

    def _finish(self, row: RecordRow, data: bytes | None, sequence: int) -> ConversationMessage:
        value, seconds = self._decoded.unwrap(row, None if data is None else restore(data, row.form))
        time = to_datetime(seconds) if isinstance(seconds, int) and 0 < seconds < 2**36 else None
        # A revoke puts its marker in the place of a message that was the payload.
        is_gone = not isinstance(value, dict)
        return read_message(
            None if is_gone else value,
            sequence=sequence,
            time=time,
            revoked=is_gone and data is not None,
            hash_only=data is None,
        )


class Saved(NamedTuple):
    content: Blob
    time: float


def saved_conversation(session: OpenSession) -> Saved | None:
    """The active context, or else the catalog's projection, unless the session has moved on from it."""
    if active := head_checkpoint(session, session.head.active):
        return Saved(active.context, active.created)
    row = session.scope.get(PROJECTION, ())
    if row is None or (
        row.session_revision is not None and session.head.revision.session > row.session_revision
    ):
        return None
    return Saved(row.content, row.updated)


class DocumentHome(Home):
    """A context or a snapshot that is JSON with messages in it. It is parsed whole."""

    def __init__(self, session: OpenSession, saved: Saved | None) -> None:
        self._messages: list[Any] = []
        self._time = to_datetime(saved.time) if saved else None
        if saved and not isinstance(saved.content, Withheld):
            self._messages = list(messages_in(restore(read(session.scope, saved.content), Form.JSON)))
        self.last = len(self._messages)

    def fetch(self, session: OpenSession, numbers: Sequence[int]) -> list[Unread]:
        return [_at_hand(self._messages[number - 1], self._time) for number in numbers]


def _at_hand(value: Any, time: datetime | None) -> Unread:
    return Unread(None, 0, lambda _, sequence: read_message(value, sequence=sequence, time=time))
