"""Every error that casstore raises, grouped by what the caller can do about it.

Each carries its facts as fields. Messages may name identifiers and refs, but never content, a key or a
capability.
"""

from casstore_redaction.errors import CasstoreError as CasstoreError
from casstore_redaction.errors import ValidationError as ValidationError

from .types import BindingRevision, Revision

# The store itself cannot be used.


class StoreNotFound(CasstoreError):
    """There is no store at this location, and none was to be created."""

    def __init__(self, path: str) -> None:
        super().__init__(f"no store at {path}; check the location")
        self.path = path


class StateResetError(CasstoreError):
    """The store has a format that this release does not know. It was left untouched."""

    def __init__(self, path: str, found_schema: int, required_schema: int) -> None:
        super().__init__(
            f"the store at {path} has format {found_schema}, and this release reads format "
            f"{required_schema}; upgrade casstore to open it"
        )
        self.path = path
        self.found_schema = found_schema
        self.required_schema = required_schema


class NotAStore(StateResetError):
    """The location holds something else. It was left untouched."""

    def __init__(self, path: str, required_schema: int) -> None:
        super().__init__(path, 0, required_schema)
        self.args = (f"{path} is not a casstore store; name a store, or a new or empty place",)


class WrongKey(CasstoreError):
    """The master key is missing or is not this store's."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}; give the store's key as key=, CASSTORE_KEY or CASSTORE_KEY_FILE")
        self.reason = reason


class StoreCorrupt(CasstoreError):
    """Stored bytes are missing or fail authentication."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the store is damaged: {reason}; run verify, and restore what it names from a backup"
        )
        self.reason = reason


class StoreFull(CasstoreError):
    """There was no room for a write. Nothing acknowledged is lost."""

    def __init__(self, path: str, partly_erased: bool = False) -> None:
        advice = (
            "part of the erasure is committed, but what it erased may still be recoverable; "
            "free some space or erase a whole session, then repeat the call and run a sweep"
            if partly_erased
            else "free some and try again"
        )
        super().__init__(f"no space left for {path}; {advice}")
        self.path = path
        self.partly_erased = partly_erased


class StoreUnavailable(CasstoreError):
    """The store is closed, read-only, busy or unreachable, or its device reported an error."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"cannot use {path}: {reason}")
        self.path = path
        self.reason = reason


class OutOfTime(CasstoreError):
    """A grep or search passed its `time_limit`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the grep or search took over {seconds:g} s; narrow it, or allow more time")
        self.seconds = seconds


class MissingExtra(CasstoreError, ImportError):
    """A feature needs an optional dependency that is not installed, or is too old."""

    def __init__(self, extra: str, feature: str, remedy: str) -> None:
        super().__init__(f"{feature} needs the {extra} extra; {remedy}")
        self.extra = extra


# The session is not this caller's to use.


class PrincipalMismatch(CasstoreError):
    """The session or payload belongs to another subject or capability."""

    def __init__(self, session_id: str, reason: str) -> None:
        super().__init__(f"access to session {session_id!r} is refused: {reason}")
        self.session_id = session_id
        self.reason = reason


class SessionNotFound(CasstoreError, LookupError):
    """Nothing was ever written under this name."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"no session {session_id!r}; check the id and the workspace")
        self.session_id = session_id


class SubjectNotFound(CasstoreError, LookupError):
    """The store holds nothing about this subject."""

    def __init__(self, subject_id: str, workspace_id: str | None = None) -> None:
        where = "" if workspace_id is None else f" in workspace {workspace_id!r}"
        super().__init__(
            f"nothing is stored for subject {subject_id!r}{where}; check spelling and letter case"
        )
        self.workspace_id = workspace_id
        self.subject_id = subject_id


class SessionTombstoned(CasstoreError):
    """The session was deleted."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"session {session_id!r} was deleted; start one under a new id")
        self.session_id = session_id


class SessionLiveElsewhere(CasstoreError):
    """Another holder's lease is still fresh. Both durations are in seconds."""

    def __init__(self, session_id: str, lease_age: float, retry_after: float) -> None:
        super().__init__(
            f"session {session_id!r} is live in another process, which renewed its lease "
            f"{lease_age:.0f} s ago; try again in {retry_after:.0f} s"
        )
        self.session_id = session_id
        self.lease_age = lease_age
        self.retry_after = retry_after


class WorktreeDeleted(CasstoreError):
    """The worktree instance is not the active one, or not the one that the session is bound to."""

    def __init__(self, worktree: str, instance_id: str, reason: str) -> None:
        super().__init__(f"instance {instance_id!r} of worktree {worktree!r} cannot be used: {reason}")
        self.worktree = worktree
        self.instance_id = instance_id
        self.reason = reason


# The content is not there.


class PayloadNotFound(CasstoreError, LookupError):
    """The session holds no payload under this ref."""

    def __init__(self, ref: str) -> None:
        super().__init__(f"no payload {ref}; a ref resolves only in the session that stored it")
        self.ref = ref


class PayloadRevoked(CasstoreError):
    """The payload was erased. After a scrub, `replacement` is the ref of its cleaned copy."""

    def __init__(self, ref: str, replacement: str | None = None) -> None:
        advice = f"its cleaned copy is {replacement}" if replacement else "this session cannot hold it again"
        super().__init__(f"payload {ref} was revoked; {advice}")
        self.ref = ref
        self.replacement = replacement


class PayloadHashOnly(CasstoreError):
    """The redaction policy kept only the content's size and digest."""

    def __init__(self, size: int) -> None:
        super().__init__(f"the redaction policy withheld these {size:,} bytes; only their metadata is stored")
        self.size = size


VAULT_KEY_REMEDY = (
    "if it was saved with a vault key, give that as vault_key=, CASSTORE_VAULT_KEY or CASSTORE_VAULT_KEY_FILE"
    " (a host that cannot make one in its user's data folder keeps no secrets until it is given one)"
)


class NotRestored(CasstoreError):
    """A load would hand over a marker in place of a value that something may act on.

    `needs_key` is false if no key can help, since the value was erased, withheld or never kept.
    """

    def __init__(self, session_id: str, what: str, needs_key: bool, otherwise: str) -> None:
        remedy = f"{VAULT_KEY_REMEDY}; or {otherwise}" if needs_key else f"the value is gone, so {otherwise}"
        super().__init__(f"{what} of session {session_id!r} has a marker in place of a value; {remedy}")
        self.session_id = session_id
        self.needs_key = needs_key


class MarkerRefused(CasstoreError):
    """A call's arguments hold a marker in place of a value. The message is written for the model."""

    def __init__(self, markers: list[str]) -> None:
        super().__init__(
            f"This call was refused, and nothing was changed: its arguments hold {', '.join(markers[:5])}. "
            "That is a marker for a value that was hidden from you, and sending it would replace the real "
            "value. Edit around that value: change only the lines or fields that you need to, and leave the "
            "marker out of the call. If that cannot be done, ask the user to make the change."
        )
        self.markers = markers


class SummaryUnavailable(CasstoreError, LookupError):
    """The checkpoint has no summary."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"session {session_id!r} has no summary here; commit one with summary=")
        self.session_id = session_id


class HistoryBoundary(CasstoreError):
    """The cursor is before the first event that the journal retains."""

    def __init__(
        self,
        stream_id: str,
        retained_from_sequence: int,
        head_sequence: int,
        checkpoint_sequence: int,
        checkpoint: object,
    ) -> None:
        super().__init__(
            f"stream {stream_id!r} retains only events {retained_from_sequence} to {head_sequence}; "
            "resume from this error's checkpoint"
        )
        self.stream_id = stream_id
        self.retained_from_sequence = retained_from_sequence
        self.head_sequence = head_sequence
        self.checkpoint_sequence = checkpoint_sequence
        self.checkpoint = checkpoint


# The write disagrees with what is stored. Nothing was written.


class StaleRevision(CasstoreError):
    """The session has moved since the caller read it."""

    def __init__(self, expected: Revision, actual: Revision) -> None:
        super().__init__(f"the session is at {actual}, not {expected}; read its context again, then retry")
        self.expected = expected
        self.actual = actual


class StaleState(StaleRevision):
    """The caller read its state before an erasure, and writing it would bring the erased data back."""

    def __init__(self, name: str, actual: Revision | None = None) -> None:
        CasstoreError.__init__(
            self,
            f"{name!r} was erased, in whole or in part, after this caller read it, so nothing was written; "
            "discard what was read, and read it again",
        )
        self.expected = self.actual = actual or Revision()


class StaleBinding(CasstoreError):
    """The session is bound to another provider, model or generation."""

    def __init__(self, expected: BindingRevision, actual: BindingRevision) -> None:
        super().__init__(f"the session is bound to {actual}, not {expected}; use history.rebind to change it")
        self.expected = expected
        self.actual = actual


class CheckpointConflict(CasstoreError):
    """An operation id was reused for other content, or a checkpoint is unknown."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"{key!r} {reason}")
        self.key = key
        self.reason = reason


class RecordConflict(CasstoreError):
    """A record was not present, absent or last in its group, as a write required."""

    def __init__(self, condition: str, index: int) -> None:
        # Record keys may be built from content, so the message gives the place in the argument.
        super().__init__(f"entry {index} of {condition}= does not hold; read the records again, then retry")
        self.condition = condition
        self.index = index


class SequenceConflict(CasstoreError):
    """An event's explicit sequence does not name the same stored event."""

    def __init__(self, stream_id: str, sequence: int) -> None:
        super().__init__(
            f"sequence {sequence} of stream {stream_id!r} is not this event; "
            "leave the sequence out to have one assigned"
        )
        self.stream_id = stream_id
        self.sequence = sequence


class EventConflict(CasstoreError):
    """An event id was reused for other content."""

    def __init__(self, stream_id: str, event_id: str) -> None:
        super().__init__(f"stream {stream_id!r} holds another event as {event_id!r}; give this one a new id")
        self.stream_id = stream_id
        self.event_id = event_id


class _CommandError(CasstoreError):
    problem = ""

    def __init__(self, execution_id: str, command_id: str) -> None:
        super().__init__(f"command {command_id!r} of execution {execution_id!r} {self.problem}")
        self.execution_id = execution_id
        self.command_id = command_id


class CommandConflict(_CommandError):
    """A command id was reused under another fingerprint."""

    problem = "was admitted under another fingerprint; give this one a new id"


class CommandPending(_CommandError):
    """Another attempt may still be running the command."""

    problem = "is still pending; wait for its result"


class CommandFailed(_CommandError):
    """An earlier run of the command failed. `error` is what it recorded."""

    problem = "failed when it ran; see this error's .error, and use a new id to run it again"

    def __init__(self, execution_id: str, command_id: str, error: str) -> None:
        super().__init__(execution_id, command_id)
        self.error = error


class CommandUnknown(_CommandError):
    """The command was admitted, and its result was never recorded."""

    problem = "may or may not have run; check its effects, and use a new id to run it again"


# A document from outside cannot be trusted, or is not enough.


class BadSignature(CasstoreError):
    """A receipt, export or erasure log is not what its signer signed."""

    def __init__(self, document: str, reason: str) -> None:
        super().__init__(f"this {document} cannot be trusted: {reason}")
        self.document = document
        self.reason = reason


class SecretsNeeded(CasstoreError):
    """A restore must repeat scrubs, of texts that have no fingerprint. Nothing was restored."""

    def __init__(self, scrubs: list[str]) -> None:
        super().__init__(
            f"{len(scrubs)} text(s) scrubbed after the backup have no fingerprint ({'; '.join(scrubs)}); "
            "give each, in this order"
        )
        self.scrubs = scrubs


# A rule forbids it.


class LegalHold(CasstoreError):
    """A legal hold covers the data, so nothing was erased."""

    def __init__(self, holds: list[str]) -> None:
        super().__init__(f"under legal hold ({', '.join(holds)}); nothing is erased until that is released")
        self.holds = holds


class _OverLimit(CasstoreError):
    problem = ""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__(self.problem.format(size=size, limit=limit))
        self.size = size
        self.limit = limit


class ExportTooLarge(_OverLimit):
    """The export would pass `Limits.export_bytes`. No output was left."""

    problem = "the export takes at least {size:,} bytes, over the limit of {limit:,}; raise export_bytes"


class PromptBudgetExceeded(_OverLimit):
    """The context is larger than the caller allowed."""

    problem = "the context is {size:,} bytes, over the budget of {limit:,}; commit a shorter one"
