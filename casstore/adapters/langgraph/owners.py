"""Finding the session of a thread, whose workspace and subject may depend on a run's config."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig

import casstore

from .. import DOES_NOT_TELL, session_id_for
from ..decoders.graph_layout import TICKS, order
from .thread import Thread, thread_id_of

Owner = str | Callable[[RunnableConfig], str | None]
"""A name, or a function that returns None, or trips over a missing key, if a config does not tell."""

_HINT = "__casstore_owner"
_REMEMBERED_THREADS = 256
_REMEMBERED_BYTES = 64 << 20


class Threads:
    def __init__(self, store: casstore.Store, workspace: Owner, subject: Owner, restores: bool) -> None:
        for field, owner in ("workspace", workspace), ("subject", subject):
            if not callable(owner):
                casstore.contract.check_identifier(field, owner)
        self._store = store
        self._restores = restores
        self._workspace = workspace
        self._subject = subject
        self._fixed = {
            field: owner
            for field, owner in (("workspace", workspace), ("subject", subject))
            if isinstance(owner, str)
        }
        self._recent: dict[tuple[str, str, str], Thread] = {}
        self._lock = threading.Lock()

    def config(self, thread: Thread, ns: str, id: str) -> RunnableConfig:
        """A checkpoint's config. It leads back to the thread without the keys that the functions read."""
        configurable: dict[str, Any] = {"thread_id": thread.id, "checkpoint_ns": ns, "checkpoint_id": id}
        if len(self._fixed) < 2:
            configurable[_HINT] = thread.session.workspace, thread.session.subject
        return {"configurable": configurable}

    def of(self, config: RunnableConfig) -> Thread | None:
        """None if there is no such thread, and the config does not say whose it would be."""
        if (given := config.get("configurable", {}).get("thread_id")) is None:
            raise casstore.ValidationError("config", "must have a thread_id in its configurable")
        id = str(given)
        hinted_workspace, hinted_subject = config["configurable"].get(_HINT) or (None, None)
        workspace, default_workspace = _ask(self._workspace, config, id)
        subject, default_subject = _ask(self._subject, config, id)
        if not (workspace or hinted_workspace) and (ns := _queried_task(config)):
            candidates = self._listed(id, None, subject)
            found = next((thread for thread in candidates if thread.last_key(order(ns))), None)
            if found or (len(candidates) > 1 and not default_workspace):
                return found
        workspace = workspace or hinted_workspace or default_workspace
        if found := self._find(id, workspace, subject, hinted_subject or default_subject):
            return found
        subject = subject or default_subject
        return self.open(id, workspace, subject) if workspace and subject else None

    def require(self, config: RunnableConfig) -> Thread:
        if thread := self.of(config):
            return thread
        raise casstore.ValidationError("config", "must give the workspace and subject of a new thread")

    def named(self, id: object) -> Thread | None:
        return self._find(str(id), self._fixed.get("workspace"), self._fixed.get("subject"), None)

    def all(self, config: RunnableConfig | None = None) -> Iterable[Thread]:
        """Every thread of the owners that are fixed, or that the config names."""
        workspace, subject = (
            _ask(owner, config or {}, None)[0] for owner in (self._workspace, self._subject)
        )
        for info in self._store.sessions(workspace=workspace, subject=subject):
            session = self._store.session(info.id, workspace=info.workspace, subject=info.subject)
            # A claimed session is no thread, and any other may be deleted meanwhile.
            with suppress(casstore.PrincipalMismatch, casstore.SessionTombstoned):
                if session.records.scan(TICKS, limit=1):
                    yield self.open(thread_id_of(session), info.workspace, info.subject)

    def open(self, id: str, workspace: str, subject: str) -> Thread:
        """The threads used last are kept, with what they remember."""
        with self._lock:
            recent = self._recent
            thread = recent.pop((id, workspace, subject), None) or Thread(
                self._store.session(session_id_for(id), workspace=workspace, subject=subject),
                id,
                self._restores,
            )
            size = sum([other.known.seen.size for other in recent.values()])
            while recent and (len(recent) >= _REMEMBERED_THREADS or size > _REMEMBERED_BYTES):
                size -= recent.pop(next(iter(recent))).known.seen.size
            recent[id, workspace, subject] = thread
            return thread

    def _find(self, id: str, workspace: str | None, subject: str | None, guess: str | None) -> Thread | None:
        if workspace and subject:
            return self.open(id, workspace, subject)
        if workspace:
            thread = self.open(id, workspace, guess or "default")
            try:
                thread.session.info()
                return thread
            except casstore.SessionNotFound:
                return None
            except casstore.PrincipalMismatch:
                pass
        found = self._listed(id, workspace, subject)
        if len(found) > 1:
            reason = "is used in several workspaces; name one in the config, or use a saver with a fixed one"
            raise casstore.ValidationError("thread_id", reason)
        return found[0] if found else None

    def _listed(self, id: str, workspace: str | None, subject: str | None) -> list[Thread]:
        listed = self._store.sessions(workspace=workspace, subject=subject, id=session_id_for(id))
        return [self.open(id, info.workspace, info.subject) for info in listed]


def listed_ids(field: str, ids: Iterable[object]) -> list[str]:
    """Each once, and as text."""
    if isinstance(ids, str):
        raise casstore.ValidationError(field, "must be a list of ids, not one id")
    return list(dict.fromkeys(map(str, ids)))


def _queried_task(config: RunnableConfig) -> str | None:
    """Outside a run, LangGraph asks for a subgraph's state by its namespace, whose task id is unique."""
    ns: str = config["configurable"].get("checkpoint_ns") or ""
    return ns if ":" in ns and "checkpoint_map" not in config["configurable"] else None


def _ask(owner: Owner, config: RunnableConfig, id: str | None) -> tuple[str | None, str | None]:
    """The name that the config gives, and the one that a thread id alone gives. They are never both set."""
    if isinstance(owner, str):
        return owner, None

    def answer(config: RunnableConfig, *does_not_tell: type[Exception]) -> str | None:
        name = None
        with suppress(*does_not_tell):
            name = owner(config)
        return None if name is None else str(name)

    given = answer(config, *DOES_NOT_TELL)
    default = answer({"configurable": {} if id is None else {"thread_id": id}, "metadata": {}}, Exception)
    if given == "":
        raise casstore.ValidationError("config", "gives an empty workspace or subject")
    return (None, default) if given in (None, default) else (given, None)
