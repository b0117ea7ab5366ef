"""Opening a store. Each method hands over to the module that owns the logic.

Features that payloads and turns do not need are imported where they are called, to keep start-up short.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NoReturn, Self

from casstore_index.errors import StoreCorrupt, StoreFull, StoreUnavailable, ValidationError
from casstore_index.index import Index
from casstore_index.lazy import lazy
from casstore_index.types import BindingRevision, Limits, Principal, WorktreeInstance
from casstore_redaction import Policy

from .contract import check_identifier
from .conversation import listing
from .conversation.listing import SessionInfo
from .core.actors import actor_name, check_actor
from .core.custody import abandoned_erasures
from .core.locations import open_index, settings_at
from .core.outputs import Location
from .core.owner import Owner, host_principal
from .core.services import Services
from .core.settings import Lifetimes, checked_clock
from .core.vault import Vault, given_vault_key
from .payloads import access
from .session import Reader, Session
from .turns import leases

if TYPE_CHECKING:
    from .admin import Admin
    from .catalog.catalog import Catalog
    from .journal.state import HostState
    from .maintenance.backup import RestoreReport
    from .maintenance.scrubs import Secrets
    from .search.matches import Match


class Store:
    """Made by `casstore.open`. Threads may share it, and a forked child may go on using it."""

    def __init__(self, services: Services, host_name: str | None) -> None:
        self._services = services
        self._host_name = host_name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store at {self.location}>"

    def __reduce__(self) -> NoReturn:
        raise ValidationError("store", "cannot be pickled; open it again in the other process")

    @property
    def location(self) -> str:
        return self._services.index.location

    @property
    def policy(self) -> Policy:
        return self._services.policy

    @property
    def limits(self) -> Limits:
        return self._services.limits

    @lazy
    def admin(self) -> Admin:
        from .admin import Admin

        return Admin(self._services)

    @lazy
    def state(self) -> HostState:
        from .journal.state import HostState

        return HostState(self._services, self._host_name)

    def session(self, id: str, *, workspace: str = "default", subject: str = "default") -> Session:
        """A session that every process of the host shares. Its first write creates it."""
        return Session(Owner(self._services, host_principal(self._services.index, workspace, id, subject)))

    def claim(
        self,
        principal: Principal,
        *,
        binding: BindingRevision | None = None,
        dir: str = "",
        worktree: WorktreeInstance | str | None = None,
    ) -> Session:
        """Create or reopen a session that only this principal's capability can use."""
        return Session(leases.claim(self._services, principal, binding, dir, worktree))

    def reclaim(self, principal: Principal) -> Session:
        """Take a session over, and fence its old holder. Raises `SessionLiveElsewhere` during a lease."""
        return Session(leases.reclaim(self._services, principal))

    def sessions(
        self,
        *,
        workspace: str | None = None,
        subject: str | None = None,
        id: str | None = None,
        prefix: str | None = None,
        after: SessionInfo | str | None = None,
        limit: int | None = None,
    ) -> list[SessionInfo]:
        """Most recently written first, from beyond `after`: the last of the page before, or its `cursor`."""
        return listing.list_sessions(self._services, workspace, subject, after, limit, id, prefix)

    def search(
        self,
        query: str,
        *,
        workspace: str | None = None,
        subject: str | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        limit: int = 10,
    ) -> list[Match]:
        """The passages that best answer the query, from the sessions that no principal has claimed."""
        from .search.searches import search_store

        return search_store(self._services, query, workspace, subject, since, before, limit)

    def reader(self, token: str) -> Reader:
        """The view that `Session.reader` made."""
        return Reader(*access.open_token(self._services, token), token)

    def catalog(self, *, workspace: str = "default", subject: str = "default") -> Catalog:
        """The subject's named snapshots, admissions and routes, and the workspace's worktrees."""
        from .catalog.catalog import Catalog

        return Catalog(self._services, workspace, subject)

    def acting_as(self, actor: str) -> Store:
        """This same store, with audit records that name `actor`. Closing either closes both."""
        return Store(self._services.acting_as(check_actor("actor", actor)), self._host_name)

    def close(self) -> None:
        """Release the store's files or connections. Every write is durable already."""
        self._services.index.close()


def open(
    location: Location,
    *,
    key: bytes | str | None = None,
    vault_key: bytes | str | None = None,
    policy: Policy | None = None,
    limits: Limits | None = None,
    lifetimes: Lifetimes | None = None,
    create: bool = True,
    objects: str | None = None,
    host_name: str | None = None,
    actor: str | None = None,
    clock: Callable[[], float] | None = None,
) -> Store:
    """Open the store in a folder or at a `postgresql://` URL. Unless `create` is false, make a missing one.

    The master key is `key`, or else `CASSTORE_KEY`, or the file that `CASSTORE_KEY_FILE` names, or the
    folder's own `master.key`. The folder's `casstore.toml`, or else the file that `CASSTORE_SETTINGS`
    names, gives the defaults of `policy`, `limits` and `lifetimes`. `objects` is the `s3://` URL under which
    a store in PostgreSQL keeps its large payloads. `clock` returns Unix seconds. Audit records name `actor`,
    or else `CASSTORE_ACTOR`, or else the operating system's user.

    The vault key lets the adapters load back the secrets in their state. It is `vault_key`, or else
    `CASSTORE_VAULT_KEY`, or the file that `CASSTORE_VAULT_KEY_FILE` names, or one that is made in the user's
    data folder when it is first needed. Hosts on several machines, or in containers, must give one.
    """
    for field, value, kind in (
        ("policy", policy, Policy),
        ("limits", limits, Limits),
        ("lifetimes", lifetimes, Lifetimes),
    ):
        if not isinstance(value, kind | None):
            raise ValidationError(field, f"must be a {kind.__name__}, not {type(value).__name__}")
    if not isinstance(create, bool):
        raise ValidationError("create", "must be True or False")
    clock = time.time if clock is None else checked_clock(clock)
    if host_name is not None:
        check_identifier("host_name", host_name)
    given, actor = given_vault_key(vault_key), actor_name(actor)
    defaults = settings_at(location)
    policy, limits, lifetimes = (
        policy or defaults.policy,
        limits or defaults.limits,
        lifetimes or defaults.lifetimes,
    )
    index = open_index(location, key, create, objects)
    try:
        services = Services(index, policy, limits, lifetimes, clock, Vault(index, given), actor=actor)
        _resume_erasures(services)
        _upgrade(index)
        with suppress(StoreCorrupt):  # It can still be read. Each write reports the damage.
            services.blocklist.refresh()
    except BaseException:
        index.close()
        raise
    return Store(services, host_name)


def _resume_erasures(services: Services) -> None:
    """A store that is full, read-only or damaged must still open. A sweep reports what stays undone."""
    with suppress(StoreCorrupt, StoreFull, StoreUnavailable):
        if abandoned_erasures(services.index):
            from .erasure.subjects import resume_erasures

            resume_erasures(services)


def _upgrade(index: Index) -> None:
    """If the store is full, read-only or damaged, what stays undone waits for the next opening."""
    if index.was_behind:
        from .maintenance.upgrade import upgrade

        with suppress(StoreCorrupt, StoreFull, StoreUnavailable):
            upgrade(index)


def restore(
    backup: Location,
    to: Location,
    *,
    erasures: Location | None,
    key: bytes | str | None = None,
    vault_key: bytes | str | None = None,
    secrets: Secrets = (),
    policy: Policy | None = None,
    actor: str | None = None,
) -> RestoreReport:
    """Make a new store from a backup, and repeat on it the erasures and holds that came later.

    `erasures` is a file that `Admin.erasure_log` wrote after the backup, or None to replay nothing. A scrub
    is repeated from the fingerprints in that file. `secrets` must give each text that has none, or this
    raises `SecretsNeeded`; None in place of a text skips it, and a wrong one is refused. A rescan is repeated
    with `policy`, by default that of the backup's settings.
    """
    from .maintenance.backup import restore

    return restore(backup, to, erasures, key, given_vault_key(vault_key), secrets, policy, actor_name(actor))
