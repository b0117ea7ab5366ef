"""An agent's memory, as the SDK's `Session`."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec
from agents import AgentSpanData, TResponseInputItem, get_current_span
from agents.memory import (
    SessionABC,
    SessionSettings,
    await_session_mutation,
    coerce_session_settings,
    resolve_session_limit,
)

import casstore
from casstore import aio

from .. import session_id_for
from ..decoders.items import ITEMS
from ..intake import ITEMS_SOURCE, mark_group

_OWN_GROUPS = {ITEMS, mark_group(ITEMS_SOURCE)}

_IsExpired = Callable[[TResponseInputItem], bool]

_last_load: ContextVar[tuple[object, bytes]] = ContextVar("casstore's last load of items")
"""Which session this task last loaded, and in what era.

It is kept for each task, or another task's read after an erasure would let an older run write its items back.
"""


class _Entry(msgspec.Struct, gc=False):
    """A record of the conversation."""

    name: tuple[Any, Any]
    value: Any
    unrestored: casstore.Unrestored | None

    @property
    def is_item(self) -> bool:
        """A revoke puts its marker in the place of an item that was the payload, and no model takes that."""
        return isinstance(self.value, dict)


class _Snapshot(NamedTuple):
    """The newest items, in the form that the SDK's compaction takes. The tails are for branching sessions."""

    items: list[TResponseInputItem]
    complete: bool
    replace_suffix: Callable[[int, list[TResponseInputItem]], Awaitable[bool]]
    replacement_tail: None = None
    tail_id: None = None


class CasstoreSession(SessionABC):
    """The SDK's `Session`, whose items are exact records of the casstore session of the same id.

    With `restore=False` nothing is kept in the vault, and items load with markers. Loading a pending call
    that has a marker in place of a value raises `NotRestored`, unless `allow_markers` is true.

    As with the SDK's own sessions, a write that is cancelled is waited for.
    """

    def __init__(
        self,
        session_id: str,
        store: casstore.Store | aio.Store,
        *,
        workspace: str = "default",
        subject: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
        restore: bool = True,
        allow_markers: bool = False,
    ) -> None:
        store = aio.blocking(store)
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.session = store.session(session_id_for(str(session_id)), workspace=workspace, subject=subject)
        """Where the host may also keep the conversation's payloads."""
        self._records = self.session.records.exact(vault=restore, strict=False)
        self._restores = restore
        self._identity = object()
        """Replaced when this object erases its session, which is then free to begin again."""
        self._allows_markers = allow_markers

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. A negative limit is none, as in `SQLiteSession`."""
        is_a_load = not _is_a_check_of_the_tail(limit)
        is_guarded = is_a_load and not self._allows_markers
        limit = resolve_session_limit(limit, self.session_settings)
        if window := self._take_history_window():
            window.limit = limit
        era, entries = await aio.run(lambda: (self._records.era(), self._newest(limit)))
        if is_a_load:
            _last_load.set((self._identity, era))
        for call in _pending_calls(entries) if is_guarded else ():
            if call.unrestored:
                needs_key = self._restores and call.unrestored.needs_key
                otherwise = "drop the call with pop_item(), or pass allow_markers=True to go on regardless"
                raise casstore.NotRestored(self.session.id, "a pending call", needs_key, otherwise)
        return _items(entries)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await await_session_mutation(aio.run(self._write, list(items), since=self._era_loaded()))

    async def pop_item(self) -> TResponseInputItem | None:
        return await self._pop_item_with_validation()

    async def clear_session(self) -> None:
        """Erase the session. If it is held, or the host keeps anything else in it, delete only the items."""
        await await_session_mutation(aio.run(self._clear))

    # The SDK's private hooks, which its wrappers look for by name

    # The runner learns the limit through a wrapper, and so drops an output whose call was cut off.
    _windowed_get_items = get_items
    # `EncryptedSession` leaves an item in place if its key does not open it.
    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None] = lambda item: None
    ) -> TResponseInputItem | None:
        return await await_session_mutation(aio.run(self._pop, validate))

    async def _read_compaction_items(self, limit: int | None) -> tuple[list[TResponseInputItem], bool]:
        """The newest items, and whether they are all.

        Without this, compaction waits to read back just what it appended, which a marker prevents for good.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        items = _items(await aio.run(self._newest, limit))
        return items, limit is None or not 0 <= limit <= len(items)

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: _IsExpired | None = None
    ) -> _Snapshot:
        """For automatic compaction, which replaces the items from some point on."""
        entries = await aio.run(self._newest, limit + 1)
        places = [at for at, entry in enumerate(entries) if entry.is_item]
        shown = places[-limit:]

        async def replace_suffix(start: int, items: list[TResponseInputItem]) -> bool:
            return start < len(shown) and await await_session_mutation(
                aio.run(self._replace, entries[shown[start] :], list(items), prune_prefix)
            )

        return _Snapshot([entries[at].value for at in shown], shown == places, replace_suffix)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """For manual compaction, which would otherwise clear the session and then add to it."""
        await await_session_mutation(
            aio.run(self._write, list(items), clear=[ITEMS], since=self._era_loaded())
        )
        return True

    def _era_loaded(self) -> bytes | None:
        identity, era = _last_load.get((None, b""))
        return era if era and identity is self._identity else None

    # What runs on a worker thread

    def _scan(self, limit: int | None) -> list[_Entry]:
        """The newest records, oldest first."""
        return [
            _Entry((ITEMS, key), value.value, value)
            if isinstance(value, casstore.Unrestored)
            else _Entry((ITEMS, key), value, None)
            for key, value in reversed(self._records.scan(ITEMS, reverse=True, limit=limit))
        ]

    def _newest(self, limit: int | None) -> list[_Entry]:
        """The newest records that hold `limit` items, oldest first, and all from one moment."""
        if limit is None or limit < 0:
            return self._scan(None)
        count = limit
        while len(entries := self._scan(count)) == count and len(_items(entries)) < limit:
            count *= 2
        places = [at for at, entry in enumerate(entries) if entry.is_item]
        return entries[places[-limit] :] if len(places) > limit else entries

    def _write(self, items: list[TResponseInputItem], **changes: Any) -> None:
        batch, now = secrets.token_urlsafe(12), int(time.time())
        self._records.write(put=[(ITEMS, (batch, at, now), item) for at, item in enumerate(items)], **changes)

    def _replace(
        self, suffix: list[_Entry], items: list[TResponseInputItem], is_expired: _IsExpired | None
    ) -> bool:
        """Refuses if the suffix has changed, since the new items could undo an append or an erasure."""
        entries = self._scan(None if is_expired else len(suffix))
        earlier, current = entries[: -len(suffix)], entries[-len(suffix) :]
        if [(each.name, each.value) for each in current] != [(each.name, each.value) for each in suffix]:
            return False
        expired = takewhile(lambda each: is_expired and each.is_item and is_expired(each.value), earlier)
        names = [each.name for each in suffix]
        with suppress(casstore.RecordConflict):
            self._write(items, delete=[each.name for each in expired] + names, present=names, last=names[-1:])
            return True
        return False

    def _pop(self, validate: Callable[[TResponseInputItem], None]) -> TResponseInputItem | None:
        while items := _items(entries := self._newest(1)):
            validate(items[0])
            names = [entry.name for entry in entries]
            with suppress(casstore.RecordConflict):  # Another caller took it.
                self._records.write(delete=names, present=names)
                return items[0]
        return None

    def _clear(self) -> None:
        # A host may clear a session and write a summary, which may still name payloads.
        with suppress(casstore.LegalHold, casstore.SessionNotFound):
            if self._has_only_items():
                self.session.erase()
                self._identity = object()
                return
        self._records.write(clear=[ITEMS])

    def _has_only_items(self) -> bool:
        info = self.session.info()
        has_more = info.payloads or info.revision.session or self.session.streams()
        return not has_more and set(self._records.groups()) <= _OWN_GROUPS


def _items(entries: Sequence[_Entry]) -> list[TResponseInputItem]:
    return [entry.value for entry in entries if entry.is_item]


def _is_a_check_of_the_tail(limit: int | None) -> bool:
    """Whether the runner is reading in mid-run, as it does before it appends an approved call's output.

    It only compares what it reads. The call has run by then, from the `RunState`, so an error would lose the
    output. A tool has a span of its own, and there are spans even when tracing is off.
    """
    span = get_current_span()
    return limit is not None and span is not None and isinstance(span.span_data, AgentSpanData)


def _pending_calls(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """The calls since the user's last message that have no output, and such requests for approval."""
    answered = set()
    for entry in (entry for entry in reversed(entries) if entry.is_item):
        item, kind = entry.value, str(entry.value.get("type"))
        if item.get("role") == "user":
            return
        id = item.get("call_id") or item.get("approval_request_id") or item.get("id")
        if kind.endswith("_output") or kind == "mcp_approval_response":
            answered.add(str(id))
        elif (item.get("call_id") or kind == "mcp_approval_request") and str(id) not in answered:
            yield entry
