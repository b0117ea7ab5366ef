"""What someone with a store's whole folder, its master key included, could recover."""

from contextlib import suppress
from pathlib import Path

from casstore import ValidationError
from casstore_index.keys import read_key_file
from tests import forensics
from tests.support import VAULT_KEY

from .ledger import Call
from .oracle import Fault, Finding, is_erased
from .workload import WRITES, trace


def erased_remains(folder: Path, calls: list[Call]) -> list[Finding]:
    """Erased writes that the vault key helps to find, and secrets that are found without it.

    Temporary files count, as do free pages.
    """
    erased = [call for call in calls if call.kind in WRITES and is_erased(call, calls)]
    vaulted = [call for call in calls if call.kind == "exact"]
    if not (erased or vaulted):
        return []
    keys = set()
    for path in folder.glob("master.key*"):
        with suppress(ValidationError):
            keys |= forensics.scope_keys(folder, read_key_file(path))  # type: ignore[no-untyped-call]
    images = [image for path in folder.glob("data.mdb*") if (image := path.read_bytes())]
    rows = set().union(*map(forensics.carve, images))
    searches = (Fault.RETURNED, erased, VAULT_KEY), (Fault.EXPOSED, vaulted, None)
    texts = [sought and forensics.decrypt(rows, keys, key) for _, sought, key in searches]  # type: ignore[no-untyped-call]
    return [
        Finding(fault, call.session, f"{call}, in the files")
        for (fault, sought, _), text in zip(searches, texts, strict=True)
        for call in sought
        if trace(call) in text
    ]
