"""The audit log: a hash chain of what was done, by identifier and count, and never by content or digest."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import asdict, replace

from .log import Log
from .scope import Scope
from .tables import Ordered, Row
from .types import AuditRecord

Detail = dict[str, str | int | float | list[int] | None]

_encode = msgspec.json.Encoder(order="sorted").encode


class AuditEntry(AuditRecord, frozen=True, kw_only=True):
    """The contract's record, with its place in the chain.

    `hash` is the SHA-256 of `to_json()`, with `hash` empty.
    """

    actor: str = ""
    """Who acted. Release 0.1 did not record that."""
    detail: Detail = msgspec.field(default_factory=dict)
    sequence: int = 0
    previous: str = ""
    hash: str = ""

    def to_json(self) -> bytes:
        """Compact, with sorted keys. An empty `actor` is left out, so older records keep their hashes."""
        return _encode({name: value for name, value in asdict(self).items() if value or name != "actor"})

    def compute_hash(self) -> str:
        return hashlib.sha256(replace(self, hash="").to_json()).hexdigest()


class Ends(Row):
    first: int = 1
    last: int = 0
    last_hash: str = ""


ENDS = Ordered(17, "audit log ends", Ends)
ENTRIES = Ordered(18, "audit log", AuditEntry)


class AuditLog:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._log = Log(scope, ENTRIES)
        self.ends = scope.get(ENDS, ()) or Ends()

    def append(self, entry: AuditEntry) -> AuditEntry:
        ends = self.ends
        entry = replace(entry, sequence=ends.last + 1, previous=ends.last_hash)
        entry = replace(entry, hash=entry.compute_hash())
        ends.last, ends.last_hash = entry.sequence, entry.hash
        self._log.put(entry.sequence, [entry])
        self._scope.put(ENDS, (), ends)
        return entry

    def entries(
        self, after: int = 0, limit: int | None = None, before: int | None = None, last: int | None = None
    ) -> Iterator[AuditEntry]:
        stop = self.ends.last + 1 if before is None else min(before, self.ends.last + 1)
        start = max(self.ends.first, after + 1, 0 if last is None else stop - last)
        return (entry for _, entry in self._log.read(range(start, stop)[:limit]))

    def trim(self, count: int) -> None:
        """Delete the oldest entries. The first one left keeps the hash of the last one deleted."""
        self._log.delete(range(self.ends.first, self.ends.first + count))
        self.ends.first += count
        self._scope.put(ENDS, (), self.ends)


def first_break(entries: Iterable[AuditEntry]) -> int | None:
    """The sequence of the first entry that was altered, or does not follow the one before it."""
    before = None
    for entry in entries:
        follows = before is None or (entry.sequence, entry.previous) == (before.sequence + 1, before.hash)
        if not follows or entry.hash != entry.compute_hash():
            return entry.sequence
        before = entry
    return None
