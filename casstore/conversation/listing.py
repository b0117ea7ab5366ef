"""Sessions as a list shows them, and their titles."""

from collections.abc import Iterator
from datetime import datetime

from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Record, Revision

from ..blobs.read import read_many
from ..blobs.tree import draft_document
from ..blobs.write import save
from ..contract import check_identifier, normalize_title
from ..core.owner import OpenSession, Owner
from ..core.services import Kind, Services, to_datetime
from ..core.tables import HEAD

_SESSIONS_PER_READ = 2048


class SessionInfo(Record, frozen=True):
    _content = ("title",)

    id: str
    workspace: str
    subject: str
    title: str
    created_at: datetime
    updated_at: datetime
    revision: Revision
    payloads: int
    """How many were stored, the revoked included."""
    size: int
    """The bytes of its payloads, before compression."""


def list_sessions(services: Services, workspace: str | None, subject: str | None) -> list[SessionInfo]:
    for field, value in ("workspace", workspace), ("subject", subject):
        if value is not None:
            check_identifier(field, value)
    listed = services.index.read(
        lambda txn: [session_info(session) for session in live_sessions(services, txn, workspace, subject)]
    )
    return sorted(listed, key=lambda info: (-info.updated_at.timestamp(), info.workspace, info.id))


def live_sessions(
    services: Services, txn: Transaction, workspace: str | None, subject: str | None
) -> Iterator[OpenSession]:
    """For listings. A damaged session is passed over, so as not to hide the rest; `verify` reports it."""
    index = services.index
    addresses = txn.directory.addresses(Kind.SESSION, None if subject is None else index.group(subject))
    for start in range(0, len(addresses), _SESSIONS_PER_READ):
        scopes = txn.view_intact(addresses[start : start + _SESSIONS_PER_READ])
        for scope, head in zip(scopes, Scope.get_across(scopes, HEAD, ()), strict=True):
            if head and head.ended is None and workspace in (None, head.workspace):
                yield OpenSession(index, txn, scope, head)


def session_info(session: OpenSession) -> SessionInfo:
    session.require()
    head = session.head
    times = to_datetime(head.created), to_datetime(head.updated)
    names = head.session, head.workspace, head.subject
    return SessionInfo(*names, title_of(session), *times, head.revision, head.payloads, head.size)


def title_of(session: OpenSession) -> str:
    title = session.head.title
    return (read_many(session.scope, [title])[0] or b"").decode(errors="replace") if title else ""


def set_title(owner: Owner, text: str) -> None:
    title = normalize_title(text).encode()
    draft = draft_document(owner.services.policy.sanitize(title)) if title else None

    def retitle(session: OpenSession) -> None:
        if session.head.title:
            session.custody.retire("title", {}, session.head.title)
        session.head.title = None if draft is None else save(session.scope, draft)

    # A title needs no capability, unless it is the write that creates the session.
    by_subject = owner.by_subject()
    (by_subject if by_subject.read(lambda session: session.scope.exists) else owner).write(retitle)
