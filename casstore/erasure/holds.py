"""Placing and releasing legal holds. `casstore.core.custody` applies them to writes."""

import os
from datetime import datetime

from blake3 import blake3

from casstore_index.engine import Tier
from casstore_index.errors import SessionNotFound, ValidationError
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Record

from ..blobs.read import read_many
from ..blobs.tree import draft_document
from ..blobs.write import save
from ..contract import check_identifier, check_string
from ..core import audit
from ..core.custody import governance
from ..core.owner import archive_prefix, session_address
from ..core.services import Services, to_datetime
from ..core.tables import HELD, HOLDS, HoldRow

_MAX_REASON_BYTES = 4096


class Hold(Record, frozen=True):
    """A hold on one session, or on everything about a subject, now and later."""

    _content = ("reason",)

    id: str
    workspace: str | None
    session: str | None
    subject: str | None
    reason: str
    created_at: datetime


def place(
    services: Services,
    workspace: str,
    session: str | None,
    subject: str | None,
    reason: str,
    operation_id: str | None,
) -> Hold:
    if (session is None) == (subject is None):
        raise ValidationError("hold", "must name either a session or a subject")
    if session is None:
        about = Principal(subject_id=check_identifier("subject", subject))
    else:
        about = Principal(check_identifier("workspace", workspace), check_identifier("session", session))
    text = check_string("reason", reason, _MAX_REASON_BYTES).encode()
    services.blocklist.refresh()
    draft = draft_document(services.blocklist.policy().sanitize(text))
    index, now, name = services.index, services.clock(), os.urandom(8)
    if operation_id is not None:
        asked = (
            about.workspace_id,
            about.session_id,
            about.subject_id,
            check_identifier("operation_id", operation_id),
        )
        name = blake3("\0".join(asked).encode(), key=index.secret("answers")).digest(8)
    id = f"hold_{name.hex()}"

    def work(txn: Transaction) -> Hold:
        if placed := (known := txn.view(governance(index))).get(HOLDS, id.encode()):
            return _describe(known, id, placed)
        if session is not None:  # A hold on a misspelt id would protect nothing.
            address = session_address(index, workspace, session)
            if not (txn.directory.get(address) or txn.directory.addresses(archive_prefix(address))):
                raise SessionNotFound(session)
        scope = txn.ensure(governance(index))
        row = HoldRow(about.workspace_id, about.session_id, about.subject_id, now, save(scope, draft))
        add_hold(scope, id, row)
        audit.record(services, txn, now, "hold", row.about, {"hold": id})
        return _describe(scope, id, row)

    return index.write(work, None, urgent=True)


def release(services: Services, hold: Hold | str) -> None:
    id = check_identifier("hold", hold.id if isinstance(hold, Hold) else hold)
    now = services.clock()

    def work(txn: Transaction) -> None:
        scope = txn.open(governance(services.index))
        row = remove_hold(scope, id) if scope else None
        if row is None:
            raise ValidationError("hold", f"{id!r} is not in force; list those that are with holds")
        txn.buffer.update.set_tier(Tier.RELIEF)  # What is held may be all that there is to erase.
        audit.record(services, txn, now, "release-hold", row.about, {"hold": id})

    services.index.write(work, None, urgent=True)


def all_holds(services: Services) -> list[Hold]:
    def listing(txn: Transaction) -> list[Hold]:
        scope = txn.view(governance(services.index))
        return [_describe(scope, id.decode(), row) for id, row in scope.rows(HOLDS)]

    return sorted(services.index.read(listing), key=lambda hold: (hold.created_at, hold.id))


class HoldsByAddress:
    """Finds the holds on sessions, archives and catalogs without reading them."""

    def __init__(self, index: Index, txn: Transaction) -> None:
        self._name_end = len(governance(index))
        self._holds: dict[bytes | str, list[str]] = {}
        for id, row in txn.view(governance(index)).rows(HOLDS):
            held = session_address(index, row.workspace, row.session)[1:] if row.session else row.subject
            self._holds.setdefault(held, []).append(id.decode())

    def on(self, address: bytes, subject: str) -> list[str]:
        """An archive's address has its session's name too."""
        return self._holds.get(address[1 : self._name_end], []) + self._holds.get(subject, [])


def add_hold(scope: Scope, id: str, row: HoldRow) -> None:
    scope.put(HOLDS, id.encode(), row)
    scope.put(HELD, row.target, [*(scope.get(HELD, row.target) or ()), id])


def remove_hold(scope: Scope, id: str) -> HoldRow | None:
    row = scope.get(HOLDS, id.encode())
    if row:
        scope.delete(HOLDS, id.encode())
        if others := [other for other in scope.get(HELD, row.target) or () if other != id]:
            scope.put(HELD, row.target, others)
        else:
            scope.delete(HELD, row.target)
        scope.mark()
    return row


def _describe(scope: Scope, id: str, row: HoldRow) -> Hold:
    reason = (read_many(scope, [row.reason])[0] or b"").decode(errors="replace") if row.reason else ""
    return Hold(
        id, row.workspace or None, row.session or None, row.subject or None, reason, to_datetime(row.created)
    )
