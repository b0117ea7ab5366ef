"""Memory for the OpenAI Agents SDK."""

import secrets
import time
from contextlib import suppress
from typing import Any, cast

import casstore
from casstore import aio

from . import session_id_for
from .decoders.items import ITEMS

with casstore.needs_extra("openai-agents", "CasstoreSession"):
    from agents import TResponseInputItem
    from agents.memory import (
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )

__all__ = ["CasstoreSession"]


class CasstoreSession:
    """The SDK's `Session`, whose items are records of the casstore session of the same id.

    As with the SDK's own sessions, a write that is cancelled is waited for.
    """

    session_settings: SessionSettings | None

    def __init__(
        self,
        session_id: str,
        store: casstore.Store | aio.Store,
        *,
        workspace: str = "default",
        subject: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        store = aio.blocking(store)
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.session = store.session(session_id_for(str(session_id)), workspace=workspace, subject=subject)
        """Where the host may also keep the conversation's payloads."""
        self._policy = store.policy

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. A negative limit is none, as in `SQLiteSession`."""
        limit = resolve_session_limit(limit, self.session_settings)
        limit = None if limit is None or limit < 0 else limit
        newest = await aio.run(self.session.records.scan, ITEMS, reverse=True, limit=limit)
        # A revoke puts its marker in the place of an item that was the payload, and no model takes that.
        return [item for _, item in reversed(newest) if not isinstance(item, str)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await await_session_mutation(aio.run(self._add, list(items)))

    async def pop_item(self) -> TResponseInputItem | None:
        return await await_session_mutation(aio.run(self._pop))

    async def clear_session(self) -> None:
        """Erase the session. If it is held, or has the host's payloads or records, delete only the items."""
        await await_session_mutation(aio.run(self._clear))

    def _add(self, items: list[TResponseInputItem]) -> None:
        batch, now = secrets.token_urlsafe(12), int(time.time())
        # A classifier then withholds only the string that it flags, and the conversation still loads.
        redacted = map(self._policy.redact_value, items)
        self.session.records.write(put=[(ITEMS, (batch, at, now), item) for at, item in enumerate(redacted)])

    def _pop(self) -> TResponseInputItem | None:
        while newest := self.session.records.scan(ITEMS, reverse=True, limit=1):
            ((key, item),) = newest
            with suppress(casstore.RecordConflict):  # Another caller took it.
                self.session.records.write(delete=[(ITEMS, key)], present=[(ITEMS, key)])
                return cast(TResponseInputItem, item)
        return None

    def _clear(self) -> None:
        # The SDK's compaction clears a session and writes a summary, which may still name payloads.
        with suppress(casstore.LegalHold, casstore.SessionNotFound):
            if not self.session.info().payloads and self.session.records.groups() in ([], [ITEMS]):
                self.session.erase()
                return
        self.session.records.write(clear=[ITEMS])
