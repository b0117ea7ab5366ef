"""The searches of one session and of a store: what each may read."""

from collections.abc import Callable
from datetime import datetime

from casstore_index.errors import ValidationError
from casstore_index.transaction import Transaction
from casstore_index.types import Principal

from ..contract import check_identifier
from ..conversation.listing import live_sessions
from ..core import audit
from ..core.owner import OpenSession, Owner, host_principal, open_session
from ..core.services import Kind, Services
from ..core.values import check_count
from ..payloads.rows import Found
from .matches import Match
from .passages import Contents, Unit, payload_units
from .query import Query
from .ranking import Period, best_matches


def search_session(
    owner: Owner, text: str, limit: int, only: Callable[[OpenSession], list[Found]] | None
) -> list[Match]:
    """`only` picks the payloads to search, and leaves all else out."""
    query, limit = Query(text), check_count("limit", limit)

    def sources(txn: Transaction) -> list[tuple[Contents, list[Unit] | None]]:
        session = owner.open(txn)
        if only:
            return [(Contents(found.session), payload_units([found])) for found in only(session)]
        return [(Contents(each), None) for each in (session, *owner.archives(session))]

    return _search(owner.services, query, sources, limit, Period())


def search_store(
    services: Services,
    text: str,
    workspace: str | None,
    subject: str | None,
    since: datetime | None,
    before: datetime | None,
    limit: int,
    *,
    is_admin: bool = False,
) -> list[Match]:
    query, limit, index = Query(text), check_count("limit", limit), services.index
    about = check_owner(workspace, None, subject)
    period = Period(_seconds("since", since, "-inf"), _seconds("before", before, "inf"))

    def is_the_hosts(session: OpenSession) -> bool:
        head = session.head
        host = host_principal(index, head.workspace, head.session, head.subject)
        return not head.worktree_id and head.capability_digest == host.capability_digest

    def sources(txn: Transaction) -> list[tuple[Contents, list[Unit] | None]]:
        sessions = list(live_sessions(services, txn, workspace, subject))
        if is_admin:
            addresses = txn.directory.addresses(
                Kind.ARCHIVE, None if subject is None else index.group(subject)
            )
            archives = filter(None, (open_session(index, txn, address) for address in addresses))
            sessions += (each for each in archives if workspace in (None, each.head.workspace))
        return [(Contents(each), None) for each in sessions if is_admin or is_the_hosts(each)]

    if is_admin:
        record(services, "search", about)
    return _search(services, query, sources, limit, period)


def check_owner(workspace: str | None, session: str | None, subject: str | None) -> Principal:
    named = ("workspace", workspace), ("session", session), ("subject", subject)
    return Principal(*("" if value is None else check_identifier(field, value) for field, value in named))


def record(services: Services, action: str, about: Principal) -> None:
    """The record never has the query, which may be the very name that is to be erased."""
    now, index = services.clock(), services.index
    audit.record_copy(
        index, lambda txn: audit.record(services, txn, now, action, about), [audit.audit_address(index)]
    )


def _search(
    services: Services,
    query: Query,
    sources: Callable[[Transaction], list[tuple[Contents, list[Unit] | None]]],
    limit: int,
    period: Period,
) -> list[Match]:
    matches = services.index.read(lambda txn: best_matches(query, sources(txn), limit, period))
    if not matches and (looser := query.fallback()):
        return _search(services, looser, sources, limit, period)
    return matches


def _seconds(field: str, time: datetime | None, default: str) -> float:
    if time is None:
        return float(default)
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ValidationError(field, "must be a datetime with a time zone")
    return time.timestamp()
