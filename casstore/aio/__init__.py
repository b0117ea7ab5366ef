"""casstore for asyncio. Start with `casstore.aio.open`.

Each class is the twin of the blocking class of its name, whose methods it runs on threads. Records, errors
and policies are those of `casstore`.
"""

from .files import PayloadFile, PayloadWriter
from .journal import Commands, HostState, Journal
from .session import History, Lease, Reader, Records, Session
from .store import (
    Admin,
    Admissions,
    Catalog,
    Routes,
    Store,
    Worktrees,
    blocking,
    check_markers,
    import_transcript,
    load_settings,
    note_markers,
    open,
    restore,
    rollback_import,
    settings_at,
    verify_export,
)
from .workers import run

__all__ = [
    "Admin",
    "Admissions",
    "Catalog",
    "Commands",
    "History",
    "HostState",
    "Journal",
    "Lease",
    "PayloadFile",
    "PayloadWriter",
    "Reader",
    "Records",
    "Routes",
    "Session",
    "Store",
    "Worktrees",
    "blocking",
    "check_markers",
    "import_transcript",
    "load_settings",
    "note_markers",
    "open",
    "restore",
    "rollback_import",
    "run",
    "settings_at",
    "verify_export",
]
