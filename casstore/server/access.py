"""Who is calling, and what their token lets them reach. Every request reaches the store by a `Caller`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, TypeVar

import casstore
from casstore import aio

from .problems import Forbidden, Unauthorized

T = TypeVar("T")
Role = Literal["reader", "writer", "operator"]

_Question = tuple[Callable[..., Any], tuple[str, ...]]
_Recent = dict[tuple[str, str, str | None], aio.Session]
"""Session objects for puts, by workspace, id and subject. A put is not audited, so all callers share them."""
_RECENT_SESSIONS = 4096


class Lookups:
    """Makes the small reads of all the requests that are waiting in one hop to a thread.

    Nothing is cached: each answer is read after its question was asked, so a revocation counts at once.
    The thread is not one of the store's workers, so tokens and `/health` never wait behind other calls.
    """

    def __init__(self) -> None:
        self._waiting: dict[_Question, list[asyncio.Future[Any]]] = {}
        self._task: asyncio.Task[None] | None = None

    async def ask(self, read: Callable[..., T], *arguments: str) -> T:
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault((read, arguments), []).append(answer)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve())
        return await answer

    async def _serve(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            outcomes = await asyncio.to_thread(_read_all, list(batch))
            for answers, outcome in zip(batch.values(), outcomes, strict=True):
                for answer in answers:
                    if answer.done():
                        continue
                    if isinstance(outcome, Exception):
                        answer.set_exception(outcome)
                    else:
                        answer.set_result(outcome)


def _read_all(questions: list[_Question]) -> list[Any]:
    outcomes: list[Any] = []
    for read, arguments in questions:
        try:
            outcomes.append(read(*arguments))
        except casstore.StoreUnavailable as outage:  # Each of the rest would wait as long again.
            return outcomes + [outage] * (len(questions) - len(outcomes))
        except Exception as error:
            outcomes.append(error)
    return outcomes


class Access:
    """Turns secrets into callers."""

    def __init__(self, store: casstore.Store) -> None:
        self._store = store
        self._lookups = Lookups()
        self._recent: _Recent = {}
        self.caller = lru_cache(1024)(self._caller)
        """Gives a token's caller, without checking that the token is in force."""

    async def authenticate(self, secret: str) -> "Caller":
        token = await self._lookups.ask(self._store.admin.authenticate, secret)
        if token is None:
            raise Unauthorized("the token is unknown, expired or revoked")
        return self.caller(token)

    async def probe(self) -> None:
        """Raise if the store cannot be read."""
        await self._lookups.ask(self._store.admin.authenticate, "")

    def _caller(self, token: casstore.Token) -> "Caller":
        return Caller(token, aio.Store(self._store.acting_as(token.name)), self._lookups, self._recent)


class Caller:
    def __init__(self, token: casstore.Token, store: aio.Store, lookups: Lookups, recent: _Recent) -> None:
        self.token = token
        self.store = store
        """It names the token in the audit log, and checks no scope: `confine` or `require_reach` first."""
        self._lookups = lookups
        self._recent = recent

    def require_role(self, role: Role) -> None:
        if not self.token.has_role(role):
            raise Forbidden(f"this takes the role {role}, and the token's is {self.token.role}")

    def require_reach(self, workspace: str | None, subject: str | None) -> None:
        """None stands for every workspace, or every subject."""
        if not self.token.reaches(workspace, subject):
            raise Forbidden("this reaches beyond the token's workspace or subject")

    def confine(self, workspace: str | None, subject: str | None) -> tuple[str | None, str | None]:
        """A listing's or a search's filters, with the token's own in place of those that are not given."""
        workspace = self.token.workspace if workspace is None else workspace
        subject = self.token.subject if subject is None else subject
        self.require_reach(workspace, subject)
        return workspace, subject

    async def session(self, workspace: str, id: str, subject: str | None = None) -> aio.Session:
        """The session as its host has it. Every call on it is refused if it is not this subject's.

        The subject is the one given, or else the token's, the session's own, or `default`.
        """
        _, subject = self.confine(workspace, subject)
        if subject is None:
            subject = await self._lookups.ask(self.store.sync.admin.subject_of, id, workspace) or "default"
        return self.store.session(id, workspace=workspace, subject=subject)

    async def put(
        self, workspace: str, id: str, subject: str | None, data: bytes, name: str, retention: str
    ) -> casstore.ContentRef:
        """`session(...).put(...)`, without the reads that come before it, for the most common request."""
        names = workspace, id, self.confine(workspace, subject)[1]
        if known := self._recent.get(names):
            with suppress(casstore.PrincipalMismatch):
                return await known.put(data, name=name, retention=retention)
        self._recent.pop(names, None)
        session = await self.session(*names)
        # A subject that was looked up is not remembered, since after an erasure the id may be another's.
        if session.subject == (names[2] or "default"):
            if len(self._recent) >= _RECENT_SESSIONS:
                self._recent.clear()
            self._recent[names] = session
        return await session.put(data, name=name, retention=retention)

    async def inspect(self, workspace: str, id: str, subject: str | None = None) -> aio.Session:
        """The session, to read, export or erase. An operator opens even a claimed one, which is audited.

        If that would reach beyond the token's subject, the operator gets the session as its host has it.
        """
        if not self.token.has_role("operator"):
            return await self.session(workspace, id, subject)
        _, subject = self.confine(workspace, subject)
        owner = await self._lookups.ask(self.store.sync.admin.subject_of, id, workspace)
        if subject is None or subject == owner or owner is None:
            try:
                session = await self.store.admin.session(id, workspace)
            except casstore.SessionNotFound:
                return await self.session(workspace, id, subject)
            if subject in (None, session.subject):  # It may have changed hands since the look above.
                is_confined = self.token.subject is not None
                if is_confined and await aio.run(_reaches_another_subject, session.sync):
                    return await self.session(workspace, id, subject)
                return session
        raise casstore.PrincipalMismatch(id, "it belongs to another subject")


def _reaches_another_subject(session: casstore.Session) -> bool:
    """An operator's session object also reaches the archives of all who had its id before.

    Their payloads are listed first and are all of the class `compliance`, so any other ends the search.
    """
    limit = 1
    with suppress(casstore.SessionTombstoned):  # Only a tombstone without archives raises this.
        while True:
            infos = session.payloads(limit=limit)
            if any(info.ref.subject_id != session.subject for info in infos):
                return True
            if len(infos) < limit or infos[-1].retention != "compliance":
                break
            limit *= 8
    return False
