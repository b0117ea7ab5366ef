"""What importing, exporting and deleting a session report."""

from datetime import UTC, datetime
from enum import StrEnum

from .base import Record, Uint64
from .sessions import ContentRef, Revision, SourceID, SourceRange

ZERO_TIME = datetime(1, 1, 1, tzinfo=UTC)


class AuditAction(StrEnum):
    """The actions that the contract requires to be audited."""

    DELETE = "delete"
    EXPORT = "export"
    IMPORT = "import"


class AuditRecord(Record, frozen=True):
    """A record that an action was taken on a session. It holds no content."""

    id: str = ""
    action: str = ""
    workspace_id: str = ""
    session_id: str = ""
    subject_id: str = ""
    revision: Uint64 = 0
    size: int = 0
    retention: str = ""
    created_at: datetime = ZERO_TIME
    expires_at: datetime = ZERO_TIME


class DeleteResult(Record, frozen=True):
    """The tombstone that a deletion left, and how many payloads went."""

    session_id: str = ""
    tombstone_revision: Revision = Revision()
    revoked_refs: int = 0
    audit_id: str = ""


class ExportResult(Record, frozen=True):
    """An export envelope, and the number of events and payloads in it."""

    _content = ("records",)

    session_id: str = ""
    revision: Revision = Revision()
    records: bytes | None = None
    count: int = 0
    audit_id: str = ""


class SourceMapping(Record, frozen=True):
    """The events that one imported item became."""

    legacy_id: str = ""
    session_id: str = ""
    source_start: SourceID = SourceID()
    source_end: SourceID = SourceID()


class CutoverState(Record, frozen=True):
    """Which session takes the place of an imported one."""

    mode: str = ""
    legacy_session_id: str = ""
    session_id: str = ""


class RollbackToken(Record, frozen=True):
    """Names an import so that it can be undone."""

    session_id: str = ""
    idempotency_key: str = ""
    digest: str = ""


class ImportResult(Record, frozen=True):
    """What an import added, and how to undo it."""

    session_id: str = ""
    source_range: SourceRange = SourceRange()
    revision: Revision = Revision()
    imported: int = 0
    idempotency_key: str = ""
    status: str = ""
    source_map: list[SourceMapping] | None = None
    cutover: CutoverState = CutoverState()
    rollback: RollbackToken = RollbackToken()
    partial_artifacts: list[ContentRef] | None = None
    warnings: list[str] | None = None
