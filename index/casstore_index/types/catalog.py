"""Saved sessions, admissions and managed worktrees."""

from enum import StrEnum

from .base import Record, Uint64


class WorktreeInstanceState(StrEnum):
    """The stages of an instance's life, in order."""

    CREATING = "creating"
    ACTIVE = "active"
    DELETING = "deleting"
    DELETED = "deleted"


class WorktreeInstance(Record, frozen=True):
    """One life of a managed worktree. The id tells it from a later worktree of the same name."""

    worktree: str = ""
    id: str = ""

    @property
    def is_zero(self) -> bool:
        """Whether this names no worktree at all."""
        return self.worktree == "" and self.id == ""


class WorktreeInstanceInfo(Record, frozen=True):
    """Where an instance is, and its `WorktreeInstanceState`."""

    instance: WorktreeInstance = WorktreeInstance()
    canonical_path: str = ""
    state: str = ""


class SessionAdmission(Record, frozen=True):
    """The tools admitted to a session, with the agent and the digest of the tool set they were chosen for."""

    agent: str = ""
    digest: str = ""
    names: list[str] | None = None


class SessionCatalogInfo(Record, frozen=True):
    """One line of a session picker: a saved snapshot, a live session or a worktree route."""

    _content = ("title",)

    session_id: str = ""
    title: str = ""
    name: str = ""
    model: str = ""
    provider: str = ""
    created_at: str = ""
    updated_at: str = ""
    turn_count: int = 0
    token_count: int = 0
    message_count: int = 0
    dir: str = ""
    worktree: str = ""
    worktree_route: bool = False
    worktree_instance: WorktreeInstance = WorktreeInstance()


class SessionSaveOptions(Record, frozen=True):
    """What is saved beside a named snapshot.

    A `session_id` equal to the name makes the snapshot a projection of that live session, and
    `session_revision` then records where the session's head was.
    """

    dir: str = ""
    worktree: str = ""
    worktree_instance: WorktreeInstance = WorktreeInstance()
    session_id: str = ""
    session_revision: Uint64 | None = None
