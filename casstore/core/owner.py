"""The one way to a session's rows: a transaction in which the caller's right to them has been checked."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from blake3 import blake3

from casstore_index.directory import Address, Kind
from casstore_index.errors import (
    CasstoreError,
    CheckpointConflict,
    PrincipalMismatch,
    SessionNotFound,
    SessionTombstoned,
    StaleState,
    StoreCorrupt,
)
from casstore_index.index import Index
from casstore_index.lazy import lazy
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, WorktreeInstance
from casstore_redaction import Policy

from ..contract import check_identifier
from . import timeline
from .census import BLOCKS_PER_COMMIT, Census, put_blocks
from .custody import Custody
from .services import Services
from .tables import AT_START, HEAD, Head, session_target, subject_target
from .workspaces import require_active, require_bound_to

T = TypeVar("T")

INCARNATION_BYTES = 8

NO_WORKTREE = WorktreeInstance()


class OpenSession:
    """A session within one transaction. `now` is set only in a write."""

    def __init__(self, index: Index, txn: Transaction, scope: Scope, head: Head, now: float = 0) -> None:
        self.index = index
        self.txn = txn
        self.scope = scope
        self.head = head
        self.now = now

    @lazy
    def custody(self) -> Custody:
        head = self.head
        targets = session_target(head.workspace, head.session), subject_target(head.subject)
        return Custody(self.index, self.txn, self.scope, self.now, *targets)

    @property
    def era(self) -> bytes:
        return self.head.era if self.scope.exists else b""

    def require_era(self, era: bytes | None) -> None:
        """Check that nothing was erased since this era, or this incarnation, if one is given."""
        if era and not self.era.startswith(era):
            raise StaleState(self.head.session, self.head.revision)

    def require(self) -> None:
        """Raise `SessionNotFound` if the session was never written. Most reads treat that as empty."""
        if not self.scope.exists:
            raise SessionNotFound(self.head.session)

    def save_head(self) -> None:
        """Call this after changing the session's rows, so that its size and its place in listings follow."""
        scope, head = self.scope, self.head
        if head.is_counted:
            head.documents += scope.take_growth()
        if head.ended is None and scope.address[:1] == Kind.SESSION:
            timeline.file(self.index, self.txn, scope, head)
        scope.put(HEAD, (), head)


def open_session(index: Index, txn: Transaction, address: Address, now: float = 0) -> OpenSession | None:
    """Open a session, tombstone or archive without checking any caller's right, for the store's own work."""
    scope = txn.open(address)
    if scope is None:
        return None
    head = scope.get(HEAD, ())
    if head is None:
        raise StoreCorrupt("a session has lost its head")
    return OpenSession(index, txn, scope, head, now)


def open_intact(index: Index, txn: Transaction, addresses: Sequence[Address]) -> list[OpenSession]:
    """As `open_session`, for many in a few reads, and for reading only. It leaves out any that is damaged."""
    scopes = txn.view_intact(addresses)
    heads = zip(scopes, Scope.get_across(scopes, HEAD, ()), strict=True)
    return [OpenSession(index, txn, scope, head) for scope, head in heads if head]


def session_address(index: Index, workspace: str, session: str) -> Address:
    return index.address(Kind.SESSION, workspace, session)


def archive_prefix(session: Address) -> bytes:
    """The prefix of a session's archives' addresses. Each erasure that must keep something leaves one."""
    return Kind.ARCHIVE + session[1:]


def host_principal(index: Index, workspace: str, session: str, subject: str) -> Principal:
    """The principal that every process with the master key can derive."""
    for field, value in ("workspace", workspace), ("session", session), ("subject", subject):
        check_identifier(field, value)
    return Principal.bind(workspace, session, subject, _host_capability(index, workspace, session, subject))


def is_the_hosts(index: Index, head: Head) -> bool:
    """Whether `Store.session` opens it, as it does unless a principal has claimed it."""
    capability = _host_capability(index, head.workspace, head.session, head.subject)
    return not head.worktree_id and head.capability_digest == hashlib.sha256(capability).hexdigest()


def _host_capability(index: Index, workspace: str, session: str, subject: str) -> bytes:
    return blake3(name_of(workspace, session, subject), key=index.secret("capabilities")).digest()


class Owner:
    """A caller's access to one session, checked in every transaction.

    A principal without a capability is matched on its subject alone. A `worktree` of None stands for
    whichever instance the session is bound to. An `is_admin` owner is not fenced by worktrees, and sees the
    session's archives.
    """

    def __init__(
        self,
        services: Services,
        principal: Principal,
        worktree: WorktreeInstance | None = NO_WORKTREE,
        *,
        is_admin: bool = False,
    ) -> None:
        self.services = services
        self.index = services.index
        self.principal = principal
        self.worktree = worktree
        self.is_admin = is_admin
        self.address = session_address(self.index, principal.workspace_id, principal.session_id)
        self.capability_digest = principal.capability_digest
        self.incarnation: bytes | None = None
        """If set, only that incarnation of the session is this owner's."""
        self.era: bytes | None = None
        """The era of the caller's last `load`: empty if there was no session, and None before the first."""

    @property
    def policy(self) -> Policy:
        """What this session's content is redacted by. Store that content within `Blocklist.enforce`."""
        return self.services.blocklist.policy(self.principal)

    def by_subject(self) -> "Owner":
        """The same owner without the capability, for the few calls that need none."""
        owner = self.principal
        unbound = Principal(owner.workspace_id, owner.session_id, owner.subject_id)
        return Owner(self.services, unbound, self.worktree, is_admin=self.is_admin)

    def read(self, work: Callable[[OpenSession], T]) -> T:
        """A session that was never written reads as empty."""
        return self.index.read(lambda txn: work(self.open(txn)))

    def load(self, work: Callable[[OpenSession], T]) -> T:
        """A read of state that the caller may later write back, with `save`."""
        self.era, result = self.read(lambda session: (session.era, work(session)))
        return result

    def save(
        self, work: Callable[[OpenSession], T], since: bytes | None = None, *, creates: bool = True
    ) -> tuple[bytes, T]:
        """A write of state, which raises `StaleState` if an erasure has ended the era that it was loaded in.

        That is the last `load`'s era, unless `since` gives one. Gives the current era.
        """
        loaded_in = self.era if since is None else since

        def run(session: OpenSession) -> tuple[bytes, T]:
            session.require_era(loaded_in)
            return session.era, work(session)

        era, result = self.write(run, creates=creates)
        if self.era == b"":
            self.era = era
        return era, result

    def write(self, work: Callable[[OpenSession], T], *, alone: bool = False, creates: bool = True) -> T:
        return self.index.write(self.writing(work, creates=creates), [self.address], alone=alone)

    def writing(
        self, work: Callable[[OpenSession], T], *, creates: bool = True
    ) -> Callable[[Transaction], T]:
        """`work` as part of a write, which creates the session if need be, and saves its head afterwards.

        Unless it `creates`, a missing session is `SessionNotFound`. That is for a write with nothing new to
        store, which must not bring back a session that was erased a moment ago.
        """
        now, guard = self.services.clock(), self.services.blocklist.guard()

        def run(txn: Transaction) -> T:
            guard(txn)
            session = self.open(txn, now)
            if session.head.ended is not None:
                raise SessionTombstoned(session.head.session)
            if not session.scope.exists:
                if not (creates and self.capability_digest):
                    raise SessionNotFound(session.head.session)
                session.scope = txn.ensure(self.address, self.index.group(session.head.subject))
            result = work(session)
            session.head.updated = now
            session.save_head()
            return result

        return run

    def open(self, txn: Transaction, now: float = 0, *, tombstone: bool = False) -> OpenSession:
        """Open the session after checking the worktree and the caller's right to it.

        A tombstone raises `SessionTombstoned`, unless `tombstone` is set or an admin can read its archives.
        """
        session = open_session(self.index, txn, self.address, now)
        if session is None:
            session = OpenSession(self.index, txn, txn.view(self.address), self.new_head(now), now)
        head = session.head
        if not self.is_admin:
            self._check_worktree(txn, head)
        if head.subject != self.principal.subject_id:
            raise PrincipalMismatch(head.session, "it belongs to another subject")
        if self.capability_digest and head.capability_digest != self.capability_digest:
            raise PrincipalMismatch(head.session, "it is held under another capability")
        if self.incarnation not in (None, head.incarnation):
            raise PrincipalMismatch(head.session, "it was erased in the meantime")
        if head.ended is not None and not tombstone:
            if not self.archives(session):
                raise SessionTombstoned(head.session)
            head.counters = AT_START  # Its archives can be read, and it has no turns.
        return session

    def archives(self, session: OpenSession) -> list[OpenSession]:
        if not self.is_admin:
            return []
        addresses = session.txn.directory.addresses(archive_prefix(self.address))
        found = (open_session(self.index, session.txn, address, session.now) for address in addresses)
        return [archive for archive in found if archive]

    def new_head(self, now: float) -> Head:
        owner, worktree = self.principal, self.worktree or NO_WORKTREE
        head = Head(
            workspace=owner.workspace_id,
            session=owner.session_id,
            subject=owner.subject_id,
            capability_digest=self.capability_digest,
            incarnation=os.urandom(INCARNATION_BYTES),
            created=now,
            updated=now,
        )
        head.worktree, head.worktree_id = worktree.worktree, worktree.id
        head.is_counted = self.address[:1] == Kind.SESSION
        return head

    def stage(self, work: Callable[[Scope], T]) -> T:
        return self.write(lambda session: work(session.scope))

    def _check_worktree(self, txn: Transaction, head: Head) -> None:
        if not head.worktree_id and self.worktree is NO_WORKTREE:
            return
        if head.ended is not None:  # A tombstone keeps no instance.
            if self.worktree and not self.worktree.is_zero:
                require_active(self.index, txn, head.workspace, self.worktree)
            return
        if self.worktree is not None:
            require_bound_to(head, self.worktree)
        if head.worktree_id:
            require_active(self.index, txn, head.workspace, head.worktree_instance)


class HiddenSession:
    """Write through `owner`, then `publish`. Leaving erases it if it is still hidden; so does a sweep."""

    def __init__(self, final: Owner) -> None:
        self._final = final
        self._index = final.index
        self._index.read(self._require_vacant)
        self._beacon = self._index.engine.light_beacon()
        self.owner = Owner(final.services, final.principal, final.worktree)
        self.owner.address = Address(Kind.HIDDEN + self._beacon.id)
        # Pin the incarnation: if the subject is erased meanwhile, later writes must fail rather than create
        # the hidden session again.
        try:
            self.owner.incarnation = self.owner.write(lambda session: session.head.incarnation)
        except BaseException:
            self._beacon.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._beacon.close()
        address = self.owner.address
        with suppress(CasstoreError):
            if self._index.read(lambda txn: txn.directory.get(address)):
                self._index.erase(lambda _: partial(Shredder.drop, address=address), [address])

    def publish(self, last_step: Callable[[Transaction], object]) -> None:
        """A hidden session's rows may be written in any order, so they are counted only now."""

        def count(session: OpenSession) -> tuple[bytes, Census, list[tuple[int, bytes]]]:
            census = Census.of(session.scope)
            return session.scope.key_id, census, list(census.wrong_blocks(session.head).items())

        def rename(txn: Transaction) -> None:
            guard(txn)
            self._require_vacant(txn)
            session = self.owner.open(txn)
            # An erasure may have reached the session since it was counted.
            _, counted, rest = (key_id, census, blocks) if session.scope.key_id == key_id else count(session)
            put_blocks(session.scope, dict(rest))
            counted.fill_in(session.head)
            session.save_head()
            last_step(txn)
            session = self.owner.open(txn)
            txn.rename(session.scope, self._final.address)
            session.save_head()

        guard = self.owner.services.blocklist.guard()
        key_id, census, blocks = self.owner.read(count)
        while len(blocks) > BLOCKS_PER_COMMIT:
            self.owner.stage(partial(put_blocks, blocks=dict(blocks[:BLOCKS_PER_COMMIT])))
            del blocks[:BLOCKS_PER_COMMIT]
        self._index.write(rename, [self.owner.address, self._final.address])

    def _require_vacant(self, txn: Transaction) -> None:
        if session := open_session(self._index, txn, self._final.address):
            if session.head.ended is not None:
                raise SessionTombstoned(session.head.session)
            raise CheckpointConflict(session.head.session, "is already a session; choose a new id")
