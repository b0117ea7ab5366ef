"""The erasure log: the audit chain as a signed file, to be kept apart from the backups that it corrects.

It is JSON Lines: the audit entries, oldest first, and then one line that signs the last entry's hash.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from casstore_index.audit import AuditEntry, AuditLog, first_break
from casstore_index.errors import BadSignature, ValidationError
from casstore_index.index import Index
from casstore_index.local import files
from casstore_index.transaction import Transaction

from ..core import audit
from ..core.audit import audit_address
from ..core.outputs import Location, new_output, to_path

T = TypeVar("T")

_PURPOSE = "erasure log"
_ENTRIES_PER_READ = 4096
# Far more than any entry takes, so that a file of another kind is refused without being read whole.
_MAX_LINE = 1 << 16


class Seal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    last_sequence: int
    last_hash: str
    public_key: str
    signature: str = ""

    @property
    def message(self) -> bytes:
        return f"{self.last_sequence} {self.last_hash}".encode()


def write_erasure_log(index: Index, to: Location) -> int:
    public_key, count, after = audit.public_key(index), 0, 0

    def next_page(txn: Transaction) -> tuple[list[AuditEntry], Seal]:
        log = AuditLog(txn.view(audit_address(index)))
        page = list(islice(log.entries(after), _ENTRIES_PER_READ))
        return page, Seal(log.ends.last, log.ends.last_hash, public_key)

    with (
        new_output(to, is_folder=False, replaces=partial(_is_log_by, public_key)) as path,
        path.open("wb") as file,
    ):
        while True:
            page, seal = index.read(next_page)
            if page and page[0].sequence != after + 1:
                # A sweep has trimmed the log, so the chain now starts here.
                count = file.seek(0)
                file.truncate()
            file.writelines(entry.to_json() + b"\n" for entry in page)
            count += len(page)
            if len(page) < _ENTRIES_PER_READ:
                break
            after = page[-1].sequence
        seal = msgspec.structs.replace(seal, signature=audit.sign(index, _PURPOSE, seal.message))
        file.write(msgspec.json.encode(seal) + b"\n")
        file.flush()
        files.sync(file.fileno())
    return count


def read_erasure_log(location: Location, public_key: str, after: float) -> tuple[list[AuditEntry], Seal]:
    """Check the whole log, and give its seal and its entries beyond the sequence `after`."""
    path = to_path("erasures", location)
    later: list[AuditEntry] = []
    previous: list[AuditEntry] = []
    last_line = 1, ""
    for index, line in enumerate(_lines(path)):
        if index:
            entry = _parse(path, *last_line, AuditEntry)
            if first_break([*previous, entry]) is not None:
                raise BadSignature(_PURPOSE, f"line {last_line[0]} was changed after it was signed")
            previous = [entry]
            later += previous if entry.sequence > after else ()
        last_line = line
    seal = _parse(path, *last_line, Seal)
    audit.check_signature(_PURPOSE, seal.message, seal.signature, seal.public_key, public_key)
    if previous and previous[0].hash != seal.last_hash:
        raise BadSignature(_PURPOSE, "its last entries were removed after it was signed")
    return later, seal


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The file's lines that are not blank, with their numbers."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = enumerate(iter(partial(file.readline, _MAX_LINE), ""), 1)
            yield from ((number, line) for number, line in lines if line.strip())
    except OSError as error:
        raise ValidationError("erasures", f"cannot read {path} ({error.strerror})") from None


def _parse(path: Path, number: int, line: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(line, type=kind)
    except (ValueError, RecursionError):
        raise ValidationError(
            "erasures", f"{path} is not a whole erasure log in UTF-8; see line {number}"
        ) from None


def _is_log_by(public_key: str, path: Path) -> bool:
    """Whether `path` is this store's own erasure log, which a scheduled job may overwrite."""
    try:
        read_erasure_log(path, public_key, after=float("inf"))
    except (ValidationError, BadSignature):
        return False
    return True
