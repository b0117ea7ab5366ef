"""The searches of one session and of a store: what each may read, and when it summarises first."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from casstore_index.directory import Kind
from casstore_index.errors import ValidationError
from casstore_index.index import Index
from casstore_index.transaction import Transaction
from casstore_index.types import Principal

from ..contract import check_identifier
from ..conversation.listing import live_sessions
from ..core import audit
from ..core.owner import OpenSession, Owner, is_the_hosts, open_intact
from ..core.services import Services
from ..core.values import check_count
from ..payloads.rows import Found
from . import summaries
from .matches import Match
from .query import Query
from .ranking import Period, Ranking


def search_payloads(
    owner: Owner, text: str, limit: int, payloads: Callable[[OpenSession], list[Found]]
) -> list[Match]:
    query, limit = Query(text), check_count("limit", limit)

    def rank(session: OpenSession, query: Query) -> list[Match]:
        ranking = Ranking(owner.index.engine, query, Period(), passes_damage=False)
        ranking.add_payloads(payloads(session))
        return ranking.best(limit)

    return owner.read(lambda session: query.answered_by(partial(rank, session)))


def search_session(owner: Owner, text: str, limit: int, *, may_write: bool) -> list[Match]:
    """A session that is being written is searched often, so a little that is new is only scanned."""

    def sessions(txn: Transaction) -> list[OpenSession]:
        session = owner.open(txn)
        return [session, *owner.archives(session)]

    query, limit = Query(text), check_count("limit", limit)
    least_bytes = summaries.MIN_BLOCK_BYTES if may_write else None
    return _search(owner.index, query, sessions, limit, Period(), least_bytes, passes_damage=False)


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

    def sessions(txn: Transaction) -> list[OpenSession]:
        live = live_sessions(services, txn, workspace, subject)
        if not is_admin:
            return [session for session in live if is_the_hosts(index, session.head)]
        addresses = txn.directory.addresses(Kind.ARCHIVE, None if subject is None else index.group(subject))
        archives = open_intact(index, txn, addresses)
        return [*live, *(archive for archive in archives if workspace in (None, archive.head.workspace))]

    if is_admin:  # The record never has the query, which may be the very name that is to be erased.
        audit.record_disclosure(services, "search", about)
    return _search(index, query, sessions, limit, period, 0, passes_damage=True)


def check_owner(workspace: str | None, session: str | None, subject: str | None) -> Principal:
    named = ("workspace", workspace), ("session", session), ("subject", subject)
    return Principal(*("" if value is None else check_identifier(field, value) for field, value in named))


def _search(
    index: Index,
    query: Query,
    sessions: Callable[[Transaction], list[OpenSession]],
    limit: int,
    period: Period,
    least_bytes: int | None,
    *,
    passes_damage: bool,
) -> list[Match]:
    """It first summarises some of the sessions that have changed by `least_bytes`, unless that is None."""

    def attempt(least_bytes: int | None, txn: Transaction) -> tuple[list[summaries.Due], list[Match]]:
        def rank(query: Query) -> list[Match]:
            ranking = Ranking(index.engine, query, period, passes_damage=passes_damage)
            ranking.add_sessions(listed)
            return ranking.best(limit)

        opened = sessions(txn)
        listed = summaries.with_summaries(opened if query.terms and limit else [])
        due = [] if least_bytes is None else summaries.due_among(listed, least_bytes)
        return due, [] if due else query.answered_by(rank)

    due, matches = index.read(partial(attempt, least_bytes))
    if not due:
        return matches
    summaries.summarise(index, due, is_brief=True)
    return index.read(partial(attempt, None))[1]


def _seconds(field: str, time: datetime | None, default: str) -> float:
    if time is None:
        return float(default)
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ValidationError(field, "must be a datetime with a time zone")
    return time.timestamp()
