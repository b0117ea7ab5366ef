"""What every part of an open store works with."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime

from casstore_index.index import Index
from casstore_index.types import Limits
from casstore_redaction import Policy

from .actors import actor_name
from .blocklist import Blocklist
from .custody import governance
from .settings import Lifetimes
from .vault import Vault


@dataclass(frozen=True, slots=True, repr=False)
class Services:
    index: Index
    policy: Policy
    limits: Limits
    lifetimes: Lifetimes
    clock: Callable[[], float]
    """This may be the host's code, so call it before a transaction and not within one."""
    vault: Vault
    actor: str = field(default_factory=actor_name, kw_only=True)
    blocklist: Blocklist = field(init=False)
    """Writes redact by its `policy`, which adds the scrubbed secrets to the one above."""

    def __post_init__(self) -> None:
        blocklist = Blocklist(self.index, governance(self.index), self.policy)
        object.__setattr__(self, "blocklist", blocklist)

    def acting_as(self, actor: str) -> "Services":
        """The same services, caches and all, under another name in the audit log."""
        other = copy(self)
        object.__setattr__(other, "actor", actor)
        return other


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
