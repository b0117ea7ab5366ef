"""Importing a thread that another store holds, as state that its framework can resume.

The thread's records are written as its adapter writes them. Beside them lies a *mark* of how far the source
has been copied, which changes in the same commits. The session also gets an import with no messages, so that
the audit log has it, and so that an erasure keeps the thread from coming back.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

import casstore

from . import DOES_NOT_TELL, session_id_for
from .decoders.graph_layout import Key, from_pieces, to_pieces

GRAPH_SOURCE, ITEMS_SOURCE = "langgraph", "openai-agents"
IMPORT_PREFIX = "database:"
"""Starts the source of a thread's import, which has no records to give back or to roll back."""

NO_OWNER = "none is given for this thread"

Owner = str | Callable[[Any], str | None]
"""A name, or a function of a config. That has the thread's id and metadata in its `configurable`."""


class ThreadOutcome(msgspec.Struct):
    """What an import did with one thread, or in a dry run would do."""

    thread: str
    format: str
    session: str
    state: Literal["imported", "unchanged", "diverged", "erased", "deleted", "failed"] = "unchanged"
    subject: str = ""
    messages: int = 0
    checkpoints: int = 0
    redactions: Counter[str] = msgspec.field(default_factory=Counter)
    """How many secrets went to the vault, by rule."""
    warnings: list[str] = msgspec.field(default_factory=list)
    error: str = ""


class Mark(msgspec.Struct, array_like=True):
    """It is stored in keys, so it holds only identifiers."""

    era: str


M = TypeVar("M", bound=Mark)


class Diverged(Exception):
    """The source has grown, and so has the session in another way. To add to it would undo that."""


def mark_group(source: str) -> Key:
    return "imported", source


class Intake(ABC, Generic[M]):
    """One thread on its way in."""

    source: ClassVar[str]
    mark_type: type[M]

    def __init__(self, store: casstore.Store, id: str) -> None:
        self.store = store
        self.outcome = ThreadOutcome(id, self.source, session_id_for(id))

    def run(self, workspace: Owner, subject: Owner, again: bool, dry_run: bool) -> ThreadOutcome:
        """What is wrong with this thread is in the outcome. What is wrong with the store is raised."""
        outcome = self.outcome
        try:
            outcome.subject = self._ask("subject", subject)
            owner = {"workspace": self._ask("workspace", workspace), "subject": outcome.subject}
            self._import(self.store.session(outcome.session, **owner), again, dry_run)
        except Diverged:
            outcome.state = "diverged"
            outcome.warnings.append(
                "it has changed both here and in the source, so what is new there stays out"
            )
        except casstore.SessionTombstoned:
            outcome.state = "deleted"
        except casstore.RecordConflict:
            outcome.state, outcome.error = "failed", "its session changed during the import; run it again"
        except (
            casstore.CheckpointConflict,
            casstore.PrincipalMismatch,
            casstore.StaleState,
            casstore.ValidationError,
        ) as error:
            outcome.state, outcome.error = "failed", str(error)
        return outcome

    def metadata(self) -> Mapping[str, Any]:
        return {}

    @abstractmethod
    def compare(self, session: casstore.Session, mark: M | None) -> bool:
        """Whether the source has anything new, all of it readable. Raises `Diverged`, or else `other()`."""

    @abstractmethod
    def copy(self, era: bytes | None) -> None:
        """Store what `compare` found, and count it. Without an era, only count it."""

    def other(self) -> casstore.CheckpointConflict:
        return casstore.CheckpointConflict(
            self.outcome.session, "is another thread already; import this one into another workspace"
        )

    def mark_in(self, session: casstore.Session) -> M | None:
        keys: list[Any] = session.records.keys(mark_group(self.source))
        return msgspec.convert(from_pieces(keys), self.mark_type) if keys else None

    def records_of(self, mark: M) -> list[tuple[Key, Key, str]]:
        return [(mark_group(self.source), piece, "") for piece in to_pieces(msgspec.to_builtins(mark))]

    def count_secrets(self, values: Iterable[object]) -> None:
        shown = [value.masked if isinstance(value, casstore.Masked) else value for value in values]
        policy = self.store.policy
        for value in filter(None, shown):
            redacted = policy.sanitize(value) if isinstance(value, bytes) else policy.sanitize_value(value)
            self.outcome.redactions.update(redacted.counts)

    def _import(self, session: casstore.Session, again: bool, dry_run: bool) -> None:
        era, mark, source = session.records.era(), self.mark_in(session), IMPORT_PREFIX + self.source
        if not again and session.import_was_erased(source):
            self.outcome.state = "erased"
            return
        if not self.compare(session, mark):
            return
        if mark and mark.era != era.hex():  # The source still has the text that a revoke took out.
            raise Diverged
        if not (mark or dry_run):
            record = casstore.ImportRecord(source, {"format": self.source})
            status = session.import_records([record], again=again).status
            era = session.records.era()
            if status == "erased" or not era or session.import_was_erased(source):
                self.outcome.state = "erased"
                return
        self.copy(None if dry_run else era)
        self.outcome.state = "imported"

    def _ask(self, field: str, owner: Owner) -> str:
        if isinstance(owner, str):
            return owner
        metadata, name = self.metadata(), None
        with suppress(*DOES_NOT_TELL):
            name = owner(
                {"configurable": {**metadata, "thread_id": self.outcome.thread}, "metadata": metadata}
            )
        if name is None:
            raise casstore.ValidationError(field, NO_OWNER)
        return str(name)
