"""Adapters for agent frameworks. Each uses only the public API, and needs the extra of its name."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

import casstore

C = TypeVar("C")

Name = str | Callable[[C], str]
"""A name, or a function that takes it from what a host says about a call."""

DOES_NOT_TELL = LookupError, AttributeError, TypeError
"""What a host's function raises when it trips over a config that lacks the name."""

_DERIVED = "sha256-"
MEMORY_PREFIX = "langgraph-store:"


def session_id_for(name: str) -> str:
    """The id of the session that holds a framework's thread: its own name, if that is a valid id."""
    return _id_for("", name)


def memory_session_id(subject: str) -> str:
    """The id of the session that holds a subject's long-term memory. No thread's id leads to it."""
    return _id_for(MEMORY_PREFIX, subject)


def _id_for(prefix: str, name: str) -> str:
    try:
        if not name.startswith((_DERIVED, MEMORY_PREFIX)):
            return casstore.contract.check_identifier("session", prefix + name)
    except casstore.ValidationError:
        pass
    return prefix + _DERIVED + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()


class Sessions(Generic[C]):
    """Finds the session for what a host says about a call."""

    def __init__(self, store: casstore.Store, workspace: Name[C], subject: Name[C]) -> None:
        self.store = store
        self._recent = lru_cache(256)(store.session)
        self._names = {"workspace": workspace, "subject": subject}
        for field, name in self._names.items():
            if not callable(name):
                casstore.contract.check_identifier(field, name)

    def owner(self, context: C) -> tuple[str, str]:
        """The workspace and the subject."""
        workspace, subject = (name_in(context, field, name) for field, name in self._names.items())
        return workspace, subject

    def open(self, context: C, id: Name[C], *, shared: bool = False) -> casstore.Session:
        """A `shared` object is quicker to get, and is for callers that load no state through it."""
        workspace, subject = self.owner(context)
        id = session_id_for(name_in(context, "session", id))
        return (self._recent if shared else self.store.session)(id, workspace=workspace, subject=subject)


def name_in(context: C, field: str, name: Name[C]) -> str:
    """A missing name is refused. As the text "None", it would be shared by all who lack one."""
    try:
        given = name(context) if callable(name) else name
    except Exception as error:  # Its text could hold content.
        raise casstore.ValidationError(field, f"the host's function raised {type(error).__name__}") from error
    if given in (None, ""):
        raise casstore.ValidationError(field, "was not given for this call")
    return str(given)
