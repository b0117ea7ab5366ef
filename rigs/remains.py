"""What someone with a store's whole folder, its master key included, could recover of erased writes."""

from contextlib import suppress
from pathlib import Path

from casstore import ValidationError
from casstore_index.keys import read_key_file
from tests import forensics

from .ledger import Call
from .oracle import Fault, Finding, is_erased
from .workload import WRITES, mark


def erased_remains(folder: Path, calls: list[Call]) -> list[Finding]:
    """Temporary files count, as do free pages."""
    erased = [call for call in calls if call.kind in WRITES and is_erased(call, calls)]
    if not erased:
        return []
    keys = set()
    for path in folder.glob("master.key*"):
        with suppress(ValidationError):
            keys |= forensics.scope_keys(folder, read_key_file(path))  # type: ignore[no-untyped-call]
    images = [image for path in folder.glob("data.mdb*") if (image := path.read_bytes())]
    text = forensics.decrypt(set().union(*map(forensics.carve, images)), keys)  # type: ignore[no-untyped-call]
    return [
        Finding(Fault.RETURNED, call.session, f"{call}, in the files")
        for call in erased
        if mark(call.id) in text
    ]
