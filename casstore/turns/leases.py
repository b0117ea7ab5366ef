"""Claiming a session, proving that its holder is alive, and taking over from one that is not."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy

from casstore_index.errors import (
    CasstoreError,
    PrincipalMismatch,
    SessionLiveElsewhere,
    SessionNotFound,
    SessionTombstoned,
    StaleBinding,
    ValidationError,
    WorktreeDeleted,
)
from casstore_index.types import BindingRevision, Principal, WorktreeInstance

from ..contract import check_dir, check_name
from ..core.owner import NO_WORKTREE, OpenSession, Owner
from ..core.services import Services
from ..core.tables import Binding
from ..core.values import check_record

_NO_LONGER_OURS = (PrincipalMismatch, SessionTombstoned, WorktreeDeleted)


def claim(
    services: Services,
    principal: Principal,
    binding: BindingRevision | None,
    dir: str,
    worktree: WorktreeInstance | str | None,
) -> Owner:
    """Open or create a session. A `worktree` given only by name is recorded, and never refuses a call."""
    _check_bound(principal)
    check_dir("dir", dir)
    if binding is not None:
        check_record("binding", binding, BindingRevision)
    if isinstance(worktree, str):
        name, instance = worktree and check_name("worktree", worktree), NO_WORKTREE
    else:
        instance = NO_WORKTREE if worktree is None else check_record("worktree", worktree, WorktreeInstance)
        name = instance.worktree
    owner = Owner(services, principal, instance)

    def ensure(session: OpenSession) -> bool:
        """Fill in what the head lacks, and return whether it needs saving."""
        head, before = session.head, copy(session.head)
        if binding is not None:
            if head.bound and binding != head.binding:
                raise StaleBinding(binding, head.binding)
            head.bound = Binding.of(binding)
        head.dir, head.worktree = head.dir or dir, head.worktree or name
        return head != before or not session.scope.exists

    if owner.read(ensure):
        owner.write(ensure)
    return owner


def reclaim(services: Services, principal: Principal) -> Owner:
    _check_bound(principal)
    owner = Owner(services, principal)

    def take_over(session: OpenSession) -> None:
        head, lifetime = session.head, services.lifetimes.lease_seconds
        if head.capability_digest == owner.capability_digest:
            return
        if head.leased is not None and (age := max(session.now - head.leased, 0)) < lifetime:
            raise SessionLiveElsewhere(head.session, age, lifetime - age)
        head.capability_digest, head.leased = owner.capability_digest, None

    owner.by_subject().write(take_over)
    return owner


class Lease:
    """Shows that a session's holder is alive: `Store.reclaim` refuses while the last renewal is fresh."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner

    def renew(self) -> None:
        """Raises `PrincipalMismatch` once the session has been reclaimed."""
        self._owner.write(_renew)

    def release(self) -> None:
        """Let the next holder take over at once."""
        if self._owner.read(lambda session: session.head.leased is not None):
            with suppress(SessionNotFound):
                self._owner.write(_release, creates=False)

    @contextmanager
    def keep_alive(self) -> Iterator[None]:
        """Renew from a thread, three times in each lifetime, and release at the end."""
        self.renew()
        stop = threading.Event()
        thread = threading.Thread(target=self._renew_until, args=[stop], name="casstore-lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            with suppress(*_NO_LONGER_OURS):
                self.release()

    def _renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(self._owner.services.lifetimes.lease_seconds / 3):
            try:
                self._owner.write(_renew, creates=False)
            except SessionNotFound:
                continue  # It was erased, and its holder may begin it again.
            except _NO_LONGER_OURS:
                return  # The holder's own next call will raise the same error.
            except CasstoreError as error:
                import logging  # Only here, since it would slow every start of the command line.

                logging.getLogger("casstore").warning("could not renew a lease: %s", error)


def _renew(session: OpenSession) -> None:
    session.head.leased = session.now


def _release(session: OpenSession) -> None:
    session.head.leased = None


def _check_bound(principal: Principal) -> None:
    if not check_record("principal", principal, Principal).is_bound:
        raise ValidationError("principal", "has no capability; make one with Principal.mint")
