"""A session and its read-only view. Each method hands over to the module that owns the logic.

Features that payloads and turns do not need are imported where they are called, to keep start-up short.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal, overload

from casstore_index.errors import PrincipalMismatch, ValidationError
from casstore_index.lazy import lazy
from casstore_index.types import (
    AdvanceRequest,
    BindingRevision,
    CommitRequest,
    ContentRef,
    ExportResult,
    Principal,
    Revision,
    RollbackToken,
    Snapshot,
    SourceEvent,
)

from .conversation import listing
from .core.outputs import Destination, Location, Progress
from .core.owner import Owner
from .importers import outlines
from .importers.outlines import ImportRecord, ImportReport
from .payloads import access, puts
from .payloads.puts import Data, Offloaded, PayloadWriter, Whole
from .payloads.rows import Ref
from .payloads.views import PayloadView
from .turns import commits, forks, reads
from .turns.checkpoints import History
from .turns.commits import Applied
from .turns.events import Message, StoredMessage
from .turns.leases import Lease
from .turns.moves import Handle

if TYPE_CHECKING:
    from casstore_redaction import Policy

    from .conversation.messages import ConversationMessage
    from .erasure.receipts import Receipt
    from .exports.reports import ExportReport
    from .journal.commands import Commands
    from .journal.events import Execution
    from .journal.journal import Journal
    from .records import Records
    from .search.matches import Match


class SessionView(PayloadView):
    """The reads that a session and its readers share. A session that was never written reads as empty."""

    def __init__(self, owner: Owner, allowed: frozenset[bytes] | None = None) -> None:
        super().__init__(owner, allowed)
        self._handle = Handle(owner)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} of {self.subject!r} in {self.workspace!r}>"

    @property
    def id(self) -> str:
        return self._owner.principal.session_id

    @property
    def workspace(self) -> str:
        return self._owner.principal.workspace_id

    @property
    def subject(self) -> str:
        return self._owner.principal.subject_id

    def context(self, max_bytes: int | None = None) -> bytes | None:
        """The active checkpoint's context, if any. One over `max_bytes` is `PromptBudgetExceeded`."""
        return reads.context(self._turns(), max_bytes)

    def messages(self, last: int | None = None) -> list[StoredMessage]:
        """All the messages, or the newest `last`, oldest first and with their content."""
        return reads.messages(self._turns(), last)

    def conversation(
        self, *, after: int = 0, before: int | None = None, last: int | None = None, limit: int | None = None
    ) -> Iterator[ConversationMessage]:
        """The messages in one form, whichever host stored them, oldest first and read a page at a time.

        Of those whose sequence lies between `after` and `before`, it gives the newest `last`, and of these
        the oldest `limit`.
        """
        from .conversation.reader import conversation

        return conversation(self._turns().owner, after, before, last, limit)

    def search(self, query: str, *, limit: int = 10, ref: Ref | None = None) -> list[Match]:
        """The passages of its messages, payloads and title that best answer the query, or one payload's."""
        from .search import searches

        if ref is None and self._allowed is None:
            return searches.search_session(self._owner, query, limit, may_write=isinstance(self, Session))
        return searches.search_payloads(self._owner, query, limit, partial(self._searchable, ref=ref))

    def events(self, start: int, end: int) -> list[SourceEvent]:
        """The events from sequence `start` to `end`, both included. The first is 1."""
        return reads.events(self._turns(), start, end)

    def load(self) -> Snapshot:
        """The revision, binding, active checkpoint and every event. Raises `SessionNotFound`."""
        return reads.load(self._turns())

    def imports(self) -> list[ImportReport]:
        """Every import that stands, oldest first."""
        return self._turns().owner.read(outlines.reports)

    def imported_records(self) -> Iterator[ImportRecord]:
        """The imported records, in order and whole but for redactions. Content that is gone reads as None."""
        return outlines.imported_records(self._turns().owner)

    def _turns(self) -> Handle:
        if self._allowed is not None:
            raise PrincipalMismatch(self.id, "this reader was given only some payloads")
        return self._handle


class Reader(SessionView):
    """A read-only view, which `Store.reader(token)` opens in any process."""

    def __init__(self, owner: Owner, allowed: frozenset[bytes] | None, token: str) -> None:
        super().__init__(owner, allowed)
        self.token = token
        """A secret. It works until the session is reclaimed or erased."""


class Session(SessionView):
    """One owner's payloads, turns, records and journals. It is thread-safe.

    Content is redacted before it is stored, and each write is durable, whole, when its call returns.
    """

    @property
    def principal(self) -> Principal:
        return self._owner.principal

    # Payloads

    def put(self, data: Data, *, name: str = "", retention: str = "session") -> ContentRef:
        """Store bytes, text, a file or an iterable of pieces. Revoked content is `PayloadRevoked`."""
        return puts.put(self._owner, data, name, retention)

    def put_many(
        self, items: Iterable[Data] | Mapping[str, Data], *, retention: str = "session"
    ) -> list[ContentRef]:
        """Store several payloads in one commit. A mapping's keys are their names."""
        return puts.put_many(self._owner, items, retention)

    def writer(self, *, name: str = "", retention: str = "session") -> PayloadWriter:
        """A file whose `ref` is set when it is closed, even by an exception, unless it was aborted."""
        return PayloadWriter(self._owner, name, retention)

    def offload(self, data: Data, max_bytes: int = 16384, *, name: str = "") -> Offloaded:
        """The redacted text if it fits in `max_bytes`. Otherwise store it, and give its preview and ref."""
        return puts.offload(self._owner, data, max_bytes, name)

    def current_policy(self, base: Policy | None = None) -> Policy:
        """The store's policy, or `base`, with the secrets that scrubs have so far blocked in this session."""
        blocklist = self._owner.services.blocklist
        blocklist.refresh()
        return blocklist.policy(self._owner.principal, base)

    # Turns

    def commit(
        self,
        messages: Iterable[Message],
        context: Whole | None = None,
        *,
        operation_id: str | None = None,
        expected: Revision | None = None,
        binding: BindingRevision | None = None,
        summary: object = None,
    ) -> Revision:
        """Store one turn's messages and, if given, make `context` the active checkpoint.

        Raises `StaleRevision` unless the session is at `expected`, which with a context defaults to the
        last revision that this object saw; and `StaleBinding` if it is bound to another `binding`. A retry
        under the same `operation_id` does nothing, or is `CheckpointConflict` if its content differs.
        """
        return commits.commit(self._handle, messages, context, operation_id, expected, binding, summary)

    def apply(self, request: CommitRequest | AdvanceRequest) -> Applied:
        """Carry out one of the contract's requests."""
        return commits.apply(self._handle, request)

    @lazy
    def history(self) -> History:
        return History(self._handle)

    @lazy
    def lease(self) -> Lease:
        return Lease(self._owner)

    def fork(self, id: str, at: str | Revision | None = None) -> Session:
        """An independent copy, in which this session's refs still resolve.

        With `at`, a checkpoint's key or a revision, it leaves out the later turns.
        """
        return Session(forks.fork(self._owner, id, at))

    def inherit(self, parent: Session) -> None:
        """Copy the payloads of another session of the same owner, so that its refs resolve here too."""
        if not isinstance(parent, Session):
            raise ValidationError("parent", f"must be a Session, not {type(parent).__name__}")
        puts.inherit(self._owner, parent._owner)

    def reader(self, refs: Iterable[Ref] | None = None) -> Reader:
        """A read-only view of the session, or of these payloads alone, whose token a subagent can use."""
        token = access.mint_token(self._owner, refs)
        return Reader(*access.open_token(self._owner.services, token), token)

    def info(self) -> listing.SessionInfo:
        """The session's line of `Store.sessions`. Raises `SessionNotFound`."""
        return self._owner.read(listing.session_info)

    def set_title(self, text: str) -> None:
        """One line of at most 256 bytes. An empty one removes the title."""
        listing.set_title(self._owner, text)

    def first_user_message(self) -> str:
        """For an untitled session's label. It is empty if there is none."""
        from .conversation.reader import first_user_message

        return self._owner.by_subject().read(first_user_message)

    # Imports

    def import_records(
        self,
        records: Iterable[ImportRecord],
        *,
        key: str | None = None,
        again: bool = False,
        stamps: Mapping[str, bytes] | None = None,
        dry_run: bool = False,
    ) -> ImportReport:
        """Add another system's records and their messages, all or none. Only `source` moves.

        A repeat gives the first report again. Under the same `key`, other content is `CheckpointConflict`.
        With no key, only new records are added, and a changed source conflicts unless it is `rewritten`.
        If a source was erased with this session, nothing is added and the status is `erased`, unless `again`.
        `stamps` are kept with the import, unredacted, for `import_stamps` to give back.
        """
        from .importers.records import import_records

        return import_records(self._handle, records, key, again, stamps, dry_run)

    def import_stamps(self) -> dict[str, bytes]:
        """What imports noted, such as the state of the files that they read. A rollback clears it."""
        from .importers.records import stamps_of

        return stamps_of(self._handle.owner)

    def import_was_erased(self, source: str) -> bool:
        """Whether an import of this source would be left out, because it was erased with the session."""
        from .importers.records import was_erased

        return was_erased(self._handle.owner, source)

    def rollback_import(self, token: RollbackToken, *, dry_run: bool = False) -> Receipt:
        """Erase what an import added, except payloads that are also in other use. Raises `LegalHold`."""
        from .importers import rollback

        return rollback.rollback(self._handle, token, dry_run)

    # State

    @lazy
    def records(self) -> Records:
        from .records import Records

        return Records(self._owner)

    def journal(self, stream: str) -> Journal:
        """One stream of the session's event journal."""
        from .journal.journal import Journal

        return Journal(self._owner, stream)

    def streams(self) -> list[Execution]:
        """Where each of the journal's streams stands, the oldest first."""
        from .journal.streams import list_streams

        return self._owner.read(lambda session: list_streams(session.scope))

    def commands(self, execution_id: str) -> Commands:
        """The commands of one execution, each admitted at most once."""
        from .journal.commands import Commands

        return Commands(self._owner, execution_id)

    @overload
    def export(
        self, to: Destination, format: Literal["bag"] = "bag", *, progress: Progress | None = None
    ) -> ExportReport: ...

    @overload
    def export(self, to: Location | None, format: Literal["json"]) -> ExportResult: ...

    def export(
        self, to: Destination | None, format: str = "bag", *, progress: Progress | None = None
    ) -> ExportReport | ExportResult:
        """Write a signed BagIt folder, or an archive if `to` ends in `.zip` or is an open file.

        The format `json` is the contract's envelope, which is also returned; then `to` may be None.
        """
        from .exports.export import export_session

        return export_session(self._owner, to, format, progress)

    # Erasure. Each call raises `LegalHold` if the session is held.

    def revoke(self, *refs: Ref, dry_run: bool = False) -> Receipt:
        """Erase payloads, and remove their text from whatever else in the session quotes them."""
        from .erasure import revoke

        return revoke.revoke(self._owner, refs, dry_run)

    def scrub(self, text: str | bytes | Iterable[str | bytes], *, dry_run: bool = False) -> Receipt:
        """Erase secrets from the session, and block them there. A payload gives way to a cleaned copy."""
        from .erasure import scrub

        return scrub.scrub_session(self._owner, text, dry_run)

    def erase(self, *, dry_run: bool = False) -> Receipt:
        """Erase the session, and leave its id free to use again."""
        from .erasure import endings

        receipt = endings.erase(self._owner, dry_run)
        if not dry_run:
            self._handle.forget()
        return receipt

    def delete(self, *, dry_run: bool = False) -> Receipt:
        """Erase the session, and leave a tombstone that refuses its id. A repeat gives the same receipt."""
        from .erasure import endings

        return endings.delete(self._owner, dry_run)
