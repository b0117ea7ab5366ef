"""A store for everything that an AI agent's host must keep. Start with `casstore.open`."""

from typing import TYPE_CHECKING

from casstore_index.audit import AuditEntry
from casstore_index.errors import (
    BadSignature,
    CasstoreError,
    CheckpointConflict,
    CommandConflict,
    CommandFailed,
    CommandPending,
    CommandUnknown,
    EventConflict,
    ExportTooLarge,
    HistoryBoundary,
    LegalHold,
    MarkerRefused,
    MissingExtra,
    NotAStore,
    NotRestored,
    OutOfTime,
    PayloadHashOnly,
    PayloadNotFound,
    PayloadRevoked,
    PrincipalMismatch,
    PromptBudgetExceeded,
    RecordConflict,
    SecretsNeeded,
    SequenceConflict,
    SessionLiveElsewhere,
    SessionNotFound,
    SessionTombstoned,
    StaleBinding,
    StaleRevision,
    StaleState,
    StateResetError,
    StoreCorrupt,
    StoreFull,
    StoreNotFound,
    StoreUnavailable,
    SubjectNotFound,
    SummaryUnavailable,
    ValidationError,
    WorktreeDeleted,
    WrongKey,
)
from casstore_index.extras import needs_extra
from casstore_index.lazy import lazy_names
from casstore_index.types import (
    AdvanceRequest,
    AuditRecord,
    BindingRevision,
    CheckpointID,
    CheckpointRecord,
    CommitRequest,
    ContentRef,
    DeleteResult,
    ExportResult,
    ImportResult,
    Limits,
    PayloadRecord,
    Principal,
    RetentionClass,
    Revision,
    RollbackToken,
    SessionAdmission,
    SessionCatalogInfo,
    SessionSaveOptions,
    Snapshot,
    SourceEvent,
    SourceID,
    SourceRange,
    WorktreeInstance,
    WorktreeInstanceInfo,
    WorktreeInstanceState,
)
from casstore_redaction import Finding, Policy, PolicySnapshot

from . import contract

if TYPE_CHECKING:
    from . import aio, markup
    from .admin import Admin
    from .blobs.deadlines import time_limit
    from .blobs.grep import Hit
    from .blobs.read import PayloadFile
    from .catalog.catalog import Catalog, Worktrees
    from .catalog.entries import Admissions, Routes
    from .conversation.listing import SessionInfo
    from .conversation.messages import ConversationMessage
    from .conversation.parts import Part
    from .core.exact import Masked, Unrestored
    from .core.locations import settings_at
    from .core.settings import Lifetimes, Settings, load_settings
    from .core.tables import CommandStatus, Origin
    from .core.tokens import Token
    from .erasure.blocking import Fingerprint
    from .erasure.holds import Hold
    from .erasure.queue import QueuedErasure
    from .erasure.receipts import Item, Receipt, verify_receipt
    from .erasure.retention import RetentionRule
    from .exports import verify_export
    from .exports.reports import ExportPart, ExportReport
    from .guard import check_markers, find_markers, note_markers
    from .importers import TranscriptError, import_transcript, rollback_import
    from .importers.outlines import ImportRecord, ImportReport
    from .journal.commands import CommandRecord, Commands
    from .journal.events import Execution, JournalCheckpoint, JournalEvent, JournalPage
    from .journal.journal import Journal
    from .journal.state import HostState
    from .maintenance.backup import RestoreReport
    from .maintenance.stats import Stats
    from .maintenance.usage import Usage
    from .maintenance.verify import Problem, VerifyReport
    from .payloads.puts import Offloaded, PayloadWriter
    from .payloads.rows import PayloadInfo
    from .payloads.views import Page
    from .records import Records
    from .search.matches import Match
    from .search.mentions import Mention
    from .search.query import rank
    from .session import Reader, Session
    from .store import Store, open, restore
    from .turns.checkpoints import CheckpointInfo, History
    from .turns.commits import Applied
    from .turns.events import Message, StoredMessage
    from .turns.leases import Lease
else:
    # Loading these on first use keeps short commands quick. Some, such as a hook's, never open a store.
    __getattr__ = lazy_names(
        __name__,
        {
            "admin": ["Admin"],
            "aio": ["aio"],
            "blobs.grep": ["Hit"],
            "blobs.read": ["PayloadFile"],
            "catalog.catalog": ["Catalog", "Worktrees"],
            "catalog.entries": ["Admissions", "Routes"],
            "conversation.listing": ["SessionInfo"],
            "conversation.messages": ["ConversationMessage"],
            "conversation.parts": ["Part"],
            "core.exact": ["Masked", "Unrestored"],
            "core.locations": ["settings_at"],
            "core.settings": ["Lifetimes", "Settings", "load_settings"],
            "core.tables": ["CommandStatus", "Origin"],
            "core.tokens": ["Token"],
            "erasure.blocking": ["Fingerprint"],
            "erasure.holds": ["Hold"],
            "erasure.queue": ["QueuedErasure"],
            "erasure.receipts": ["Item", "Receipt", "verify_receipt"],
            "erasure.retention": ["RetentionRule"],
            "exports": ["verify_export"],
            "exports.reports": ["ExportPart", "ExportReport"],
            "blobs.deadlines": ["time_limit"],
            "guard": ["check_markers", "find_markers", "note_markers"],
            "importers": ["TranscriptError", "import_transcript", "rollback_import"],
            "importers.outlines": ["ImportRecord", "ImportReport"],
            "journal.commands": ["CommandRecord", "Commands"],
            "journal.events": ["Execution", "JournalCheckpoint", "JournalEvent", "JournalPage"],
            "journal.journal": ["Journal"],
            "journal.state": ["HostState"],
            "maintenance.backup": ["RestoreReport"],
            "maintenance.stats": ["Stats"],
            "maintenance.usage": ["Usage"],
            "maintenance.verify": ["Problem", "VerifyReport"],
            "markup": ["markup"],
            "payloads.puts": ["Offloaded", "PayloadWriter"],
            "payloads.rows": ["PayloadInfo"],
            "payloads.views": ["Page"],
            "records": ["Records"],
            "search.matches": ["Match"],
            "search.mentions": ["Mention"],
            "search.query": ["rank"],
            "session": ["Reader", "Session"],
            "store": ["Store", "open", "restore"],
            "turns.checkpoints": ["CheckpointInfo", "History"],
            "turns.commits": ["Applied"],
            "turns.events": ["Message", "StoredMessage"],
            "turns.leases": ["Lease"],
        },
    )

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Admin",
    "Admissions",
    "AdvanceRequest",
    "Applied",
    "AuditEntry",
    "AuditRecord",
    "BadSignature",
    "BindingRevision",
    "CasstoreError",
    "Catalog",
    "CheckpointConflict",
    "CheckpointID",
    "CheckpointInfo",
    "CheckpointRecord",
    "CommandConflict",
    "CommandFailed",
    "CommandPending",
    "CommandRecord",
    "CommandStatus",
    "CommandUnknown",
    "Commands",
    "CommitRequest",
    "ContentRef",
    "ConversationMessage",
    "DeleteResult",
    "EventConflict",
    "Execution",
    "ExportPart",
    "ExportReport",
    "ExportResult",
    "ExportTooLarge",
    "Finding",
    "Fingerprint",
    "History",
    "HistoryBoundary",
    "Hit",
    "Hold",
    "HostState",
    "ImportRecord",
    "ImportReport",
    "ImportResult",
    "Item",
    "Journal",
    "JournalCheckpoint",
    "JournalEvent",
    "JournalPage",
    "Lease",
    "LegalHold",
    "Lifetimes",
    "Limits",
    "MarkerRefused",
    "Masked",
    "Match",
    "Mention",
    "Message",
    "MissingExtra",
    "NotAStore",
    "NotRestored",
    "Offloaded",
    "Origin",
    "OutOfTime",
    "Page",
    "Part",
    "PayloadFile",
    "PayloadHashOnly",
    "PayloadInfo",
    "PayloadNotFound",
    "PayloadRecord",
    "PayloadRevoked",
    "PayloadWriter",
    "Policy",
    "PolicySnapshot",
    "Principal",
    "PrincipalMismatch",
    "Problem",
    "PromptBudgetExceeded",
    "QueuedErasure",
    "Reader",
    "Receipt",
    "RecordConflict",
    "Records",
    "RestoreReport",
    "RetentionClass",
    "RetentionRule",
    "Revision",
    "RollbackToken",
    "Routes",
    "SecretsNeeded",
    "SequenceConflict",
    "Session",
    "SessionAdmission",
    "SessionCatalogInfo",
    "SessionInfo",
    "SessionLiveElsewhere",
    "SessionNotFound",
    "SessionSaveOptions",
    "SessionTombstoned",
    "Settings",
    "Snapshot",
    "SourceEvent",
    "SourceID",
    "SourceRange",
    "StaleBinding",
    "StaleRevision",
    "StaleState",
    "StateResetError",
    "Stats",
    "Store",
    "StoreCorrupt",
    "StoreFull",
    "StoreNotFound",
    "StoreUnavailable",
    "StoredMessage",
    "SubjectNotFound",
    "SummaryUnavailable",
    "Token",
    "TranscriptError",
    "Unrestored",
    "Usage",
    "ValidationError",
    "VerifyReport",
    "WorktreeDeleted",
    "WorktreeInstance",
    "WorktreeInstanceInfo",
    "WorktreeInstanceState",
    "Worktrees",
    "WrongKey",
    "aio",
    "check_markers",
    "contract",
    "find_markers",
    "import_transcript",
    "load_settings",
    "markup",
    "needs_extra",
    "note_markers",
    "open",
    "rank",
    "restore",
    "rollback_import",
    "settings_at",
    "time_limit",
    "verify_export",
    "verify_receipt",
]
