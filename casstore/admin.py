"""What an operator or privacy officer does. Each method hands over to the module that owns the logic.

Exports are imported where they are called, to keep start-up short.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from casstore_index.audit import AuditEntry
from casstore_index.types import ContentRef

from .core import answers, audit, tokens
from .core.outputs import Destination, Location, Progress
from .core.services import Services
from .core.settings import to_seconds
from .core.tokens import Role, Token
from .erasure import blocking, holds, log, queue, retention, scrub, subjects
from .erasure.blocking import Fingerprint
from .erasure.holds import Hold
from .erasure.queue import QueuedErasure
from .erasure.receipts import Receipt
from .erasure.retention import RetentionRule
from .erasure.steps import Erasure
from .exports.reports import ExportReport
from .journal.commands import reconcile_commands
from .maintenance import backup, keys, queued, stats, verify
from .maintenance.stats import Stats
from .maintenance.usage import Tally, Usage
from .maintenance.verify import VerifyReport
from .payloads import access
from .search import searches, summaries
from .search.matches import Match
from .search.mentions import Mention, grep_store
from .session import Session


class Admin:
    """Whoever has the master key has all of this. It needs no session's capability."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._tally = Tally(services)

    @property
    def public_key(self) -> str:
        """The Ed25519 key, in hex, that checks this store's receipts, exports and erasure logs."""
        return audit.public_key(self._services.index)

    def session(self, id: str, workspace: str = "default") -> Session:
        """Any session, and the `compliance` payloads that outlive it. Opening it is audited as a read."""
        return Session(access.admin_owner(self._services, workspace, id))

    def subject_of(self, id: str, workspace: str = "default") -> str | None:
        """Whose session this is, even if it was deleted. None if the id is free."""
        return access.subject_of(self._services, workspace, id)

    def find(self, prefix: str) -> list[ContentRef]:
        """The refs, in any session, that start this way. Anything short of a whole ref reads every row."""
        return access.find_refs(self._services, prefix)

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
        """As `Store.search`, with claimed sessions and archives too. It is audited, without the query."""
        return searches.search_store(
            self._services, query, workspace, subject, since, before, limit, is_admin=True
        )

    def grep(
        self,
        pattern: str | bytes,
        *,
        literal: bool = False,
        ignore_case: bool = False,
        workspace: str | None = None,
        subject: str | None = None,
        session: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Mention]:
        """Every line, in any kind of content, that matches an RE2 pattern. It is audited, without that."""
        return grep_store(self._services, pattern, literal, ignore_case, workspace, session, subject, limit)

    # Export

    def export_subject(
        self, subject: str, to: Destination, *, workspace: str | None = None, progress: Progress | None = None
    ) -> ExportReport:
        """Write everything about a subject as one signed bag. Raises `SubjectNotFound`."""
        from .exports.export import export_subject

        return export_subject(self._services, subject, to, workspace, progress)

    def import_bag(
        self, path: Location, *, public_key: str | bytes | None = None, progress: Progress | None = None
    ) -> ExportReport:
        """Check a bag, and store its sessions and catalogs here under the same refs."""
        from .exports.intake import import_bag

        return import_bag(self._services, path, public_key, progress)

    # Erasure

    def erase_subject(self, subject: str, *, workspace: str | None = None, dry_run: bool = False) -> Receipt:
        """Erase the subject's sessions and catalogs, and queue what is held. Raises `SubjectNotFound`."""
        return subjects.erase_subject(self._services, subject, workspace, dry_run)

    def scrub(self, text: str | bytes | Iterable[str | bytes], *, dry_run: bool = False) -> Receipt:
        """Erase one secret or several from the whole store, skipping what is held, and block them."""
        return scrub.scrub_store(self._services, text, dry_run)

    def rescan(self, *, dry_run: bool = False) -> Receipt:
        """Apply the policy's rules and the fingerprints to what is already stored, skipping what is held."""
        return scrub.rescan(Erasure(self._services, "rescan", dry_run))

    def sweep(self, *, dry_run: bool = False, progress: Progress | None = None) -> Receipt:
        """Apply the retention rules, and erase what has expired or was deleted, overwritten or abandoned."""
        receipt = retention.sweep(self._services, dry_run, progress, queued.due_erasures)
        if not dry_run:
            self.summarise()
        return receipt

    def summarise(self, *, workspace: str | None = None, subject: str | None = None) -> None:
        """Make later searches fast, as a sweep also does. It is worth calling after a large import."""
        searches.check_owner(workspace, None, subject)
        summaries.summarise_store(self._services, workspace, subject)

    def queued_erasures(self) -> list[QueuedErasure]:
        """The erasures that holds blocked, oldest first. The first sweep after a release carries them out."""
        return queue.queued_erasures(self._services)

    def queued_receipts(self, id: QueuedErasure | str | None = None) -> list[Receipt]:
        """The receipts of the queued erasures that sweeps carried out, or of that one, oldest first."""
        return queue.queued_receipts(self._services, None if id is None else queue.id_of(id))

    def cancel_erasure(self, id: QueuedErasure | str) -> None:
        """Take an erasure off the queue, so that what holds kept from it stays."""
        queued.cancel(self._services, queue.id_of(id))

    # Rules

    def hold(
        self,
        *,
        session: str | None = None,
        subject: str | None = None,
        workspace: str = "default",
        reason: str = "",
        operation_id: str | None = None,
    ) -> Hold:
        """Put one session, or a subject in every workspace, under a legal hold.

        A repeat with the same target and `operation_id` gives the first hold, while that is in force.
        """
        return holds.place(self._services, workspace, session, subject, reason, operation_id)

    def holds(self) -> list[Hold]:
        return holds.all_holds(self._services)

    def release_hold(self, id: Hold | str) -> None:
        """The next sweep erases whatever was retained or queued only for this hold."""
        holds.release(self._services, id)

    def fingerprints(self) -> list[Fingerprint]:
        """One for each secret that a scrub has blocked, oldest first."""
        return blocking.all_fingerprints(self._services)

    def remove_fingerprint(self, id: Fingerprint | str) -> None:
        """Erase a fingerprint, so that its text can be stored again."""
        blocking.unblock(self._services, id)

    def set_retention(self, idle: float | timedelta | None, workspace: str | None = None) -> None:
        """Have sweeps erase sessions that were not written for `idle` seconds. None removes the rule.

        A workspace's own rule takes the place of the one for all workspaces.
        """
        retention.set_retention(self._services, idle, workspace)

    def retention(self) -> list[RetentionRule]:
        return retention.rules(self._services)

    # Serving

    def create_token(
        self,
        role: Role,
        *,
        workspace: str | None = None,
        subject: str | None = None,
        name: str | None = None,
        expires_in: float | timedelta | None = None,
    ) -> tuple[Token, str]:
        """A new token for the server, and its secret, which cannot be had again."""
        return tokens.create(self._services, role, workspace, subject, name, expires_in)

    def tokens(self) -> list[Token]:
        """Those that are not revoked, oldest first. The expired are among them."""
        index = self._services.index
        return index.read(lambda txn: tokens.all_tokens(index, txn))

    def revoke_token(self, id: Token | str) -> None:
        tokens.revoke(self._services, id)

    def authenticate(self, secret: str) -> Token | None:
        """The token that has this secret, unless it has expired or was revoked."""
        return tokens.authenticate(self._services, secret)

    def once(self, id: str, fingerprint: str, call: Callable[[], bytes]) -> bytes:
        """Make the call, unless it was made under this id in the last week, and give what it first gave.

        That is kept as it is, out of any erasure's reach, so it must hold no content. Raises
        `CommandConflict` for another `fingerprint`, and `CommandPending` while the first call runs. If
        its process dies, a call that comes 30 s later is made afresh, so it must be safe to repeat.
        """
        return answers.once(self._services, id, fingerprint, call)

    # Evidence

    def audit(
        self,
        after: AuditEntry | int | None = 0,
        *,
        before: int | None = None,
        last: int | None = None,
        limit: int | None = None,
    ) -> list[AuditEntry]:
        """The audit log, oldest first, from beyond `after`: the last of the page before, or its sequence.

        Of the records whose sequence is below `before`, it gives the newest `last`, and of these the
        oldest `limit`.
        """
        return audit.entries(self._services.index, after, before, last, limit)

    def erasure_log(self, to: Location) -> int:
        """Write the signed log that `restore` replays, and give its number of records."""
        return log.write_erasure_log(self._services, to)

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Read and authenticate everything."""
        return verify.verify(self._services.index, progress)

    def stats(self) -> Stats:
        return stats.stats(self._services)

    def usage(
        self,
        *,
        workspace: str | None = None,
        subject: str | None = None,
        timeout: float | timedelta | None = None,
    ) -> Usage:
        """Sizes and redactions, summed. The first call reads every session, and later ones what has changed.

        After `timeout` it gives what it has so far, and the next call goes on from there.
        """
        seconds = math.inf if timeout is None else to_seconds("timeout", timeout)
        return self._tally.usage(workspace, subject, seconds)

    # Upkeep

    def reconcile_commands(self, max_age: float | timedelta) -> int:
        """Mark commands that have been pending for longer than `max_age` as unknown, and count them."""
        return reconcile_commands(self._services, max_age)

    def backup(self, to: Location, *, key_to: Location | None = None, include_key: bool = False) -> None:
        """Copy the store, while it is in use, into a new folder.

        If the store's folder holds the master key, give `key_to`, a file for it, or else `include_key`.
        """
        backup.copy(self._services, "backup", to, None, key_to, include_key)

    def copy(
        self,
        to: Location,
        *,
        objects: str | None = None,
        key_to: Location | None = None,
        include_key: bool = False,
    ) -> None:
        """Copy the store as of one moment, under the same master key, to a new folder or PostgreSQL URL.

        A copy into a folder treats the key as `backup` does.
        """
        backup.copy(self._services, "copy", to, objects, key_to, include_key)

    def compact(self) -> int:
        """Rewrite the data file without its free pages, and give the bytes saved.

        A folder raises `StoreUnavailable` while another process has it open. PostgreSQL makes others wait.
        """
        return keys.compact(self._services)

    def rotate_key(self, new: bytes | str | None = None) -> None:
        """Change the master key. A folder that holds the key gets the new one, by default a random one."""
        keys.rotate_key(self._services, new)
