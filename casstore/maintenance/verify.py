"""`Admin.verify`: reading and authenticating everything, and naming what is damaged."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from casstore_index.audit import AuditLog, first_break
from casstore_index.blob import Blob, Chunk, Inline
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt
from casstore_index.index import Index
from casstore_index.local.pages import is_safe_to_read
from casstore_index.local.upkeep import page_faults
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Record

from ..blobs.collect import reach
from ..blobs.read import BLOCK_BYTES, batches, read_from, read_many
from ..contract import format_ref, ref_id
from ..core import timeline
from ..core.census import Census
from ..core.outputs import Progress
from ..core.owner import OpenSession, open_session
from ..core.tables import PAYLOADS, Payload
from ..turns.checkpoints import head_checkpoint
from ..turns.events import read_events

_KINDS = {value: name.lower().replace("_", " ") for name, value in vars(Kind).items() if name.isupper()}


class Problem(Record, frozen=True):
    """Something that cannot be read. `workspace` and `session` are empty if the session's head is lost."""

    what: str
    """A payload's ref, a kind of row or scope, or the data file."""
    reason: str
    workspace: str = ""
    session: str = ""


class VerifyReport(Record, frozen=True):
    ok: bool
    problems: list[Problem]
    sessions: int
    payloads: int
    size: int
    """The bytes of the payloads that were read."""


def verify(index: Index, progress: Progress | None) -> VerifyReport:
    problems: list[Problem] = []
    addresses: list[Address] = []
    try:
        faults = page_faults(index)
        problems += [Problem("data file", reason) for reason in faults]
        if not is_safe_to_read(faults):  # Reading on could kill the process, and this report with it.
            return VerifyReport(False, problems, 0, 0, 0)
        addresses = index.read(lambda txn: txn.directory.addresses())
        problems += [Problem("directory", reason) for reason in index.read(Transaction.faults)]
    except StoreCorrupt as error:
        problems.append(Problem("directory", error.reason))
    sessions = payloads = size = 0
    for done, address in enumerate(addresses, 1):
        try:
            check = index.read(partial(_Check, index, address))
        except StoreCorrupt as error:
            problems.append(Problem(_KINDS.get(address[:1], "scope"), error.reason))
        else:
            problems += check.problems
            sessions, payloads, size = sessions + check.is_live, payloads + check.payloads, size + check.size
        if progress:
            progress(done, len(addresses))
    return VerifyReport(not problems, problems, sessions, payloads, size)


class _Check:
    """Checks one scope, in one snapshot."""

    def __init__(self, index: Index, address: Address, txn: Transaction) -> None:
        self.problems: list[Problem] = []
        self.is_live = False
        self.payloads = self.size = 0
        self._names = "", ""
        self._sound: set[int] = set()
        scope = txn.open(address)
        if scope is None:  # It was erased since it was listed.
            return
        txn.require_key(scope)
        kind, session = address[:1], None
        if kind in (Kind.SESSION, Kind.ARCHIVE, Kind.HIDDEN):
            with self._reporting("session"):
                session = open_session(index, txn, address)
        if session:
            self._names = session.head.workspace, session.head.session
            self.is_live = kind == Kind.SESSION and session.head.ended is None
        self._rows(scope, session)
        if session and self.is_live:
            self._turns(session)
        if kind == Kind.AUDIT:
            with self._reporting("audit log"):
                if sequence := first_break(AuditLog(scope).entries()):
                    raise StoreCorrupt(f"the hash chain breaks at entry {sequence}")

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        try:
            yield
        except StoreCorrupt as error:
            self._report(what, error.reason)

    def _report(self, what: str, reason: str) -> None:
        if (problem := Problem(what, reason, *self._names)) not in self.problems[-1:]:
            self.problems.append(problem)

    def _rows(self, scope: Scope, session: OpenSession | None) -> None:
        size, census = 0, Census()
        for table, key, row in scope.all_rows(partial(self._report, "rows", "a row fails authentication")):
            census.note(table, key, row)
            for field, blob in table.blobs(row):
                if table is not PAYLOADS or field != "content":
                    with self._reporting(table.name):
                        self._document(scope, blob)
            if table is PAYLOADS:
                size += row.size if row.is_readable else 0
                with self._reporting(format_ref(key)):
                    self._payload(scope, session, key, row)
        if session and not self.problems and scope.address[:1] != Kind.HIDDEN and size != session.head.size:
            self._report("payloads", "some are missing")
        if session and session.head.is_counted and not self.problems:
            for fault in census.faults(session.head):
                self._report("session", fault)
            with self._reporting("directory"):
                if not timeline.is_filed(session.index, session.txn, scope, session.head):
                    raise StoreCorrupt("the session is not filed under the time of its last write")

    def _document(self, scope: Scope, blob: Blob) -> None:
        chunks = reach(scope, [blob], skip=self._sound).chunks
        for leaves in batches([chunk for chunk in chunks.values() if not chunk.is_node], BLOCK_BYTES):
            read_many(scope, leaves)
        self._sound.update(chunks)

    def _payload(self, scope: Scope, session: OpenSession | None, id: bytes, row: Payload) -> None:
        self.payloads += 1
        if session and id != ref_id(session.head.principal, row.sha256.hex()):
            raise StoreCorrupt("its ref is not that of its owner and digest")
        if isinstance(row.content, Inline | Chunk):
            digest = hashlib.sha256()
            for start in range(0, row.size, 16 * BLOCK_BYTES):
                digest.update(read_from(scope, row.content, start, start + 16 * BLOCK_BYTES)[0])
            if digest.digest() != row.sha256:
                raise StoreCorrupt("its content does not match its digest")
            self.size += row.size

    def _turns(self, session: OpenSession) -> None:
        with self._reporting("checkpoints"):
            for key in session.head.active, session.head.oldest:
                head_checkpoint(session, key)
        with self._reporting("events"):
            ids = list({event.payload for _, event in read_events(session) if event.payload})
            if None in session.scope.get_many(PAYLOADS, ids):
                raise StoreCorrupt("an event's payload is missing")
