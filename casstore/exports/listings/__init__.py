"""The JSON files of an export. Each module reads its entries from a scope, and puts them back."""

from typing import Any

from .base import Arrival, Listing
from .journals import COMMAND_LIST, JOURNAL_LIST, STREAM_LIST, restore_journals
from .payloads import ALIAS_LIST, PAYLOAD_LIST, restore_payloads
from .state import (
    ADMISSION_LIST,
    RECORD_LIST,
    RETAINED_LIST,
    ROUTE_LIST,
    SNAPSHOT_LIST,
    restore_projection,
    restore_records,
)
from .turns import (
    BATCH_LIST,
    CHECKPOINT_LIST,
    EVENT_LIST,
    HEAD_LIST,
    IMPORT_LIST,
    MOVE_LIST,
    OPERATION_LIST,
    restore_imports,
    restore_turns,
)

LISTINGS: tuple[Listing[Any], ...] = (
    HEAD_LIST,
    EVENT_LIST,
    PAYLOAD_LIST,
    CHECKPOINT_LIST,
    RECORD_LIST,
    STREAM_LIST,
    JOURNAL_LIST,
    COMMAND_LIST,
    SNAPSHOT_LIST,
    ADMISSION_LIST,
    ROUTE_LIST,
    RETAINED_LIST,
    IMPORT_LIST,
    BATCH_LIST,
    MOVE_LIST,
    OPERATION_LIST,
    ALIAS_LIST,
)


def restore_session(arrival: Arrival) -> None:
    restore_payloads(arrival)
    restore_turns(arrival)
    restore_imports(arrival)
    restore_records(arrival)
    restore_journals(arrival)
    restore_projection(arrival)
