"""A session's event journal and commands, and the host's state."""

from ..core.tables import CommandStatus, EventBlock, Origin
from .commands import CommandRecord, Commands, reconcile_commands
from .events import Execution, JournalCheckpoint, JournalEvent, JournalPage
from .journal import Journal
from .state import HostState
from .streams import OpenStream, list_streams
from .transfer import restore_commands, restore_stream

__all__ = [
    "CommandRecord",
    "CommandStatus",
    "Commands",
    "EventBlock",
    "Execution",
    "HostState",
    "Journal",
    "JournalCheckpoint",
    "JournalEvent",
    "JournalPage",
    "OpenStream",
    "Origin",
    "list_streams",
    "reconcile_commands",
    "restore_commands",
    "restore_stream",
]
