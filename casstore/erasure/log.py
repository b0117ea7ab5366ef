"""The erasure log: the audit chain as a signed file, to be kept apart from the backups that it corrects.

It is JSON Lines: the audit entries, oldest first; the blocklist's fingerprints, each sealed under a key of
the store's; and one line that signs the last entry's hash, a digest of the fingerprints, and the time.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from casstore_index.audit import AuditEntry, AuditLog, first_break
from casstore_index.errors import BadSignature, ValidationError
from casstore_index.index import Index
from casstore_index.keys import Sealer
from casstore_index.local import files
from casstore_index.transaction import Transaction

from ..core import audit
from ..core.audit import audit_address
from ..core.outputs import Location, new_output, to_path
from ..core.services import Services, to_datetime
from ..core.tables import FingerprintRow
from .blocking import Rows, stored_rows

T = TypeVar("T")

_PURPOSE = "erasure log"
_PLACE = b"fingerprint"
_ENTRIES_PER_READ = 4096
# Far more than any entry takes, so that a file of another kind is refused without being read whole.
_MAX_LINE = 1 << 16
# The actions that a restore does not repeat, and so can do without.
_DISPENSABLE = {"backup", "copy", "create-token", "export", "grep", "import", "read", "restore", "search"}


class Seal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    last_sequence: int
    last_hash: str
    public_key: str
    signature: str = ""
    written_at: datetime | None = None
    fingerprints: str = ""
    """Their digest. Format 1 has neither this nor the time."""

    @property
    def message(self) -> bytes:
        more = f" {self.written_at.isoformat()} {self.fingerprints}" if self.written_at else ""
        return f"{self.last_sequence} {self.last_hash}{more}".encode()


class _FingerprintLine(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    fingerprint: bytes


class ErasureLog(NamedTuple):
    entries: list[AuditEntry]
    sealed_rows: list[bytes]
    seal: Seal

    def fingerprints(self, index: Index) -> Rows | None:
        """None for a log of format 1."""
        rows = (_sealer(index).unseal(sealed, _PLACE) for sealed in self.sealed_rows)
        decode = msgspec.msgpack.Decoder(tuple[bytes, FingerprintRow]).decode
        return dict(map(decode, rows)) if self.seal.written_at else None


def write_erasure_log(services: Services, to: Location) -> int:
    index, now = services.index, to_datetime(services.clock())
    public_key, count, after = audit.public_key(index), 0, 0

    def next_page(txn: Transaction) -> tuple[list[AuditEntry], Rows, Seal]:
        log = AuditLog(txn.view(audit_address(index)))
        page = list(islice(log.entries(after), _ENTRIES_PER_READ))
        rows = stored_rows(index, txn) if len(page) < _ENTRIES_PER_READ else {}
        return page, rows, Seal(log.ends.last, log.ends.last_hash, public_key, written_at=now)

    with (
        new_output(to, is_folder=False, replaces=partial(_may_replace, index, public_key)) as path,
        path.open("wb") as file,
    ):
        while True:
            page, rows, seal = index.read(next_page)
            if page and page[0].sequence != after + 1:
                # A sweep has trimmed the log, so the chain now starts here.
                count = file.seek(0)
                file.truncate()
            file.writelines(entry.to_json() + b"\n" for entry in page)
            count += len(page)
            if len(page) < _ENTRIES_PER_READ:
                break
            after = page[-1].sequence
        sealed = [_sealer(index).seal(msgspec.msgpack.encode(each), _PLACE) for each in rows.items()]
        file.writelines(msgspec.json.encode(_FingerprintLine(each)) + b"\n" for each in sealed)
        seal = msgspec.structs.replace(seal, fingerprints=_digest(sealed))
        seal = msgspec.structs.replace(seal, signature=audit.sign(index, _PURPOSE, seal.message))
        file.write(msgspec.json.encode(seal) + b"\n")
        file.flush()
        files.sync(file.fileno())
    return count


def read_erasure_log(location: Location, public_key: str, after: float) -> ErasureLog:
    """Check the whole log, and give it without its entries up to the sequence `after`."""
    path = to_path("erasures", location)
    later: list[AuditEntry] = []
    previous: list[AuditEntry] = []
    sealed: list[bytes] = []
    last_line = 1, ""
    for index, line in enumerate(_lines(path)):
        if last_line[1].startswith('{"fingerprint"'):
            sealed.append(_parse(path, *last_line, _FingerprintLine).fingerprint)
        elif index:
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
    if (sealed or seal.written_at) and not (seal.written_at and seal.fingerprints == _digest(sealed)):
        raise BadSignature(_PURPOSE, "its fingerprints were changed after it was signed")
    return ErasureLog(later, sealed, seal)


def _sealer(index: Index) -> Sealer:
    return Sealer(index.secret("logged fingerprints"))


def _digest(sealed: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in sealed)).hexdigest()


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


def _may_replace(index: Index, public_key: str, path: Path) -> bool:
    """Whether `path` is this store's own erasure log, which a scheduled job may overwrite.

    A backup signs with the same key, so the file may also be the only record of erasures that came later.
    """
    try:
        seal = read_erasure_log(path, public_key, after=float("inf")).seal
        if _has(index, seal.last_sequence, seal.last_hash):
            return True
        entries = read_erasure_log(path, public_key, after=0).entries
    except (ValidationError, BadSignature):
        return False
    # Each entry's hash covers those before it, so the last that matters speaks for them all.
    last = next((each for each in reversed(entries) if each.action not in _DISPENSABLE), None)
    if last and not _has(index, last.sequence, last.hash):
        raise ValidationError(
            "to",
            f"{path} has records that this store lacks, such as the {last.action} of "
            f"{last.created_at:%Y-%m-%d %H:%M} UTC; restore again with that log, or name a new file",
        )
    return True


def _has(index: Index, sequence: int, hash: str) -> bool:
    """Whether the store's audit log has that entry, or has outlived it."""

    def look(txn: Transaction) -> bool:
        log = AuditLog(txn.view(audit_address(index)))
        return sequence < log.ends.first or any(each.hash == hash for each in log.entries(sequence - 1, 1))

    return index.read(look)
