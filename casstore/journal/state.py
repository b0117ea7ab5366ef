"""`Store.state`: one JSON document for the whole host."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from casstore_index.directory import Kind
from casstore_index.errors import PayloadHashOnly, ValidationError
from casstore_index.patience import Patience
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_redaction import Redacted

from ..blobs.tree import Draft, draft_document
from ..blobs.write import save
from ..contract import new_id
from ..core.services import Services
from ..core.settings import to_seconds
from ..core.tables import STATE, StateRow
from ..core.values import check_count, parse_json, redact_json
from .events import load

Document = dict[str, Any]

# An updater that has lost this many races claims the next turn, so that a slow one cannot starve.
_RACES = 3
# A claimant that dies commits nothing to wake its waiters, so they check this often.
_CLAIM_CHECK_SECONDS = 0.1


class _LastRead(NamedTuple):
    document: Document
    revision: int
    key_id: bytes
    """A scrub changes the document and the scope's key, but not the revision."""


class HostState:
    """The document starts as `{"host": {"id": ..., "name": ...}}`, at revision 0. It is redacted."""

    def __init__(self, services: Services, host_name: str | None) -> None:
        self._index = services.index
        self._blocklist = services.blocklist
        self._host_name = host_name
        self._address = self._index.address(Kind.HOST_STATE)
        self._thread = threading.local()

    def get(self) -> tuple[Document, int]:
        """A copy of the document, and its revision."""
        return self._look()[:2]

    def update(self, fn: Callable[[Document], Document | None]) -> tuple[Document, int]:
        """Change the document atomically, and give it as stored, with its new revision.

        `fn` changes its argument or returns a new document. It is called again if another update came
        first, so it should have no other effect. If it raises, nothing changes.
        """
        if not callable(fn):
            raise ValidationError("fn", "must be a function of the document")
        with ExitStack() as stack:
            beacon_id = b""
            for race in count(1):
                if race == _RACES:
                    beacon_id = stack.enter_context(closing(self._index.engine.light_beacon())).id
                seen = self._look_in_turn(beacon_id)
                stamp = self._blocklist.stamp
                content = self._edit(fn, seen.document)
                swap = partial(self._swap, seen, stamp, draft_document(content), beacon_id)
                if self._index.write(swap, [self._address]):
                    break
                self._blocklist.refresh()
        return parse_json(content.data), seen.revision + 1

    def wait(self, revision: int, timeout: float | timedelta | None = None) -> tuple[Document, int] | None:
        """Wait until the revision differs from `revision`, and return as `get` does, or None on timeout."""
        check_count("revision", revision)
        seconds = None if timeout is None else to_seconds("timeout", timeout)

        def has_moved(txn: Transaction) -> bool | None:
            state = txn.view(self._address).get(STATE, ())
            return (state.revision if state else 0) != revision or None

        return self.get() if self._index.wait_for(has_moved, self._address, seconds) else None

    def _look(self) -> _LastRead:
        def look(txn: Transaction) -> _LastRead | None:
            scope = txn.view(self._address)
            state = scope.get(STATE, ())
            return _seen(scope, state) if state else None

        def create(txn: Transaction) -> _LastRead:
            scope = txn.ensure(self._address)
            state = scope.get(STATE, ()) or StateRow(new_id(), self._host_name or os.uname().nodename)
            scope.put(STATE, (), state)
            return _seen(scope, state)

        return self._index.read(look) or self._index.write(create, [self._address])

    def _look_in_turn(self, beacon_id: bytes) -> _LastRead:
        def is_free(txn: Transaction) -> bool | None:
            state = txn.view(self._address).get(STATE, ())
            return not (state and self._is_claimed_against(state, beacon_id)) or None

        if getattr(self._thread, "is_editing", False):
            raise ValidationError("fn", "must not update the state itself")
        patience = Patience(self._index.location, "another update of the host's state to end")
        patience.until(lambda: self._index.wait_for(is_free, self._address, _CLAIM_CHECK_SECONDS))
        return self._look()

    def _edit(self, fn: Callable[[Document], Document | None], document: Document) -> Redacted:
        self._thread.is_editing = True
        try:
            returned = fn(document)
        finally:
            self._thread.is_editing = False
        if not isinstance(returned, dict | None):
            raise ValidationError("fn", f"must return a dict or None, not {type(returned).__name__}")
        (content,) = redact_json(
            self._blocklist.policy(), "state", [document if returned is None else returned]
        )
        if content.withheld:  # Storing that would lose the whole document, and bar every later update.
            raise PayloadHashOnly(len(content.data))
        return content

    def _swap(self, seen: _LastRead, stamp: bytes, draft: Draft, beacon_id: bytes, txn: Transaction) -> bool:
        """Store the draft if nothing has changed since `seen`. Otherwise a beacon claims the next turn."""
        scope = txn.ensure(self._address)
        state = scope.get(STATE, ())
        if state is None or self._is_claimed_against(state, beacon_id):
            return False
        is_current = (state.revision, scope.key_id, txn.directory.stamp()) == (
            seen.revision,
            seen.key_id,
            stamp,
        )
        if is_current:
            if state.document is not None:
                scope.mark()
            state.revision, state.document = state.revision + 1, save(scope, draft)
        if is_current or beacon_id:
            state.claimant = b"" if is_current else beacon_id
            scope.put(STATE, (), state)
        return is_current

    def _is_claimed_against(self, state: StateRow, beacon_id: bytes) -> bool:
        return state.claimant not in (b"", beacon_id) and self._index.engine.is_lit(state.claimant)


def _seen(scope: Scope, state: StateRow) -> _LastRead:
    if state.document is None:
        document = {"host": {"id": state.host_id, "name": state.host_name}}
    else:
        document = load(scope, state.document)
    return _LastRead(document, state.revision, scope.key_id)
