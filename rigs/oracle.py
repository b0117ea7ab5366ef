"""Whether a store holds what its ledger says that it must, may and must not."""

import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import casstore

from . import requests
from .ledger import Call, Ending, Ledger
from .workload import (
    EXACT_RECORDS,
    IMPORTED_ROLE,
    RECORDS,
    SESSIONS,
    STREAM,
    WRITES,
    backup_folder,
    context,
    mark,
    open_store,
    payloads,
    refs,
    secret,
)


class Fault(enum.StrEnum):
    LOST = "acknowledged and missing"
    RETURNED = "erased or refused, and still there"
    HALF_DONE = "half done"
    WRONG = "wrong bytes"
    CORRUPT = "StoreCorrupt"
    UNOPENED = "does not open"
    EXPOSED = "a secret that needs no vault key"
    UNVERIFIED = "named by verify"


class Finding(NamedTuple):
    fault: Fault
    session: str
    what: str

    def __str__(self) -> str:
        return f"{self.fault}: {self.session} {self.what}"


def erases(erasure: Call, write: Call) -> bool:
    """Whether it does, if it takes effect after the write."""
    is_total = erasure.kind in ("erase", "delete") and erasure.session == write.session
    return erasure.ending is not Ending.REFUSED and (is_total or erasure.target == write.id)


def must_hold(write: Call, calls: list[Call]) -> bool:
    return write.is_acknowledged and all(call.precedes(write) for call in calls if erases(call, write))


def is_erased(write: Call, calls: list[Call]) -> bool:
    return any(call.is_acknowledged and write.precedes(call) for call in calls if erases(call, write))


def read_back(store: casstore.Store, calls: list[Call]) -> list[Finding]:
    """Read everything that the workload may have written. Nobody else may be writing."""
    names = sorted({*SESSIONS, *(call.session for call in calls)})
    return [finding for name in names for finding in _Reading(store.session(name), calls).findings]


def verify(store: casstore.Store) -> list[Finding]:
    problems = store.admin.verify().problems
    return [Finding(Fault.UNVERIFIED, each.session, f"{each.what} ({each.reason})") for each in problems]


def examine(location: str | Path, calls: list[Call], **options: Any) -> list[Finding]:
    """Open a store afresh, read it back, and see that it still takes a write and passes `verify`."""
    is_made = any(call.is_acknowledged for call in calls)
    try:
        with open_store(location, create=not is_made, **options) as store:
            findings = read_back(store, calls)
            findings += [Finding(Fault.RETURNED, "", str(call)) for call in requests.unmet(store, calls)]
            store.session("afterwards").put("It still works.")
            return findings + verify(store)
    except casstore.CasstoreError as error:
        return [Finding(Fault.UNOPENED, "", repr(error))]


def examine_backup(root: Path, ledger: Ledger, backup: Call, **options: Any) -> list[Finding]:
    """It must be the store as of some moment during its call. One that was cut short may be absent."""
    folder = backup_folder(root, backup)
    if not (backup.is_acknowledged or any(folder.glob("*"))):
        return []
    findings = examine(folder, ledger.calls(backup.began, backup.ended), **options)
    return [finding._replace(what=f"{finding.what} in {folder.name}") for finding in findings]


class _Reading:
    """Reads one session back."""

    def __init__(self, session: casstore.Session, calls: list[Call]) -> None:
        self.findings: list[Finding] = []
        self._session = session
        self._erasures = [call for call in calls if call.session == session.id and call.kind not in WRITES]
        self._writes = [call for call in calls if call.session == session.id and call.kind in WRITES]
        for write in self._writes:
            self._payloads(write)
        for read in self._listing, self._turns, self._records, self._exact_records, self._journal:
            with self._reading(read.__name__):
                read()

    def _report(self, fault: Fault, what: object) -> None:
        self.findings.append(Finding(fault, self._session.id, str(what)))

    @contextmanager
    def _reading(self, what: object) -> Iterator[None]:
        try:
            with suppress(casstore.SessionTombstoned):  # Whether that is right shows in the payloads.
                yield
        except casstore.StoreCorrupt:
            self._report(Fault.CORRUPT, what)

    def _of_kind(self, kind: str) -> list[Call]:
        return [write for write in self._writes if write.kind == kind]

    def _judge(self, write: Call, found: int, whole: int) -> None:
        if found and (write.ending is Ending.REFUSED or is_erased(write, self._erasures)):
            self._report(Fault.RETURNED, write)
        elif found < whole and must_hold(write, self._erasures):
            self._report(Fault.LOST, write)
        elif found not in (0, whole):
            self._report(Fault.HALF_DONE, write)

    def _payloads(self, write: Call) -> None:
        found, expected = 0, payloads(write.kind, write.id)
        with self._reading(write):
            for ref, data in zip(refs(self._session, write), expected, strict=True):
                with suppress(casstore.PayloadNotFound, casstore.PayloadRevoked, casstore.SessionTombstoned):
                    if self._session.get(ref) != data:
                        self._report(Fault.WRONG, write)
                    found += 1
            self._judge(write, found, len(expected))

    def _listing(self) -> None:
        listed = self._session.payloads()
        known = {ref for write in self._writes for ref in refs(self._session, write)}
        known.update(info.replacement for info in listed if info.replacement)
        if strangers := {str(info.ref) for info in listed} - known:
            self._report(Fault.HALF_DONE, f"payloads that no call wrote: {strangers}")

    def _turns(self) -> None:
        contents = [each.content for each in self._session.messages() if each.role != IMPORTED_ROLE]
        turns = self._sequence("commit", contents, lambda id: payloads("commit", id))
        if self._session.context() != (context(turns[-1].id) if turns else None):
            self._report(Fault.HALF_DONE, "the context is not that of the last turn")

    def _journal(self) -> None:
        events = self._session.journal(STREAM).follow(timeout=0)
        self._sequence("append", [event.payload for event in events], lambda id: (mark(id), mark(id)))

    def _sequence(self, kind: str, entries: list[Any], pair_of: Callable[[str], Any]) -> list[Call]:
        """Check a log to which each call adds two entries, and give the calls in its order."""
        writes = {pair_of(write.id): write for write in self._of_kind(kind)}
        pairs = [tuple(entries[start : start + 2]) for start in range(0, len(entries), 2)]
        for pair, write in writes.items():
            self._judge(write, pairs.count(pair), 1)
        found = [writes[pair] for pair in pairs if pair in writes]
        is_ordered = not any(b.precedes(a) for index, a in enumerate(found) for b in found[index:])
        if len(found) < len(pairs) or not is_ordered:
            self._report(Fault.WRONG, f"the entries of {kind} are not the ones written, in their order")
        return found

    def _records(self) -> None:
        left, right = self._session.records.get_many(RECORDS)
        writes = {mark(write.id): write for write in self._of_kind("record")}
        for value in {left, right}:
            current = writes.get(value)
            if current:
                self._judge(current, 1 + (left == right), 2)
            elif value is not None:
                self._report(Fault.WRONG, "a record")
            self._judge_later("record", current)

    def _exact_records(self) -> None:
        """Each is its call's id and secret. A scrub leaves the id, and the record must say what it lost."""
        found = self._session.records.exact(strict=False).get_many(EXACT_RECORDS)
        texts = [each.value if isinstance(each, casstore.Unrestored) else each for each in found]
        writes = {write.id: write for write in self._of_kind("exact")}
        for each, text in zip(found, texts, strict=True):
            current = writes.get(text and text.split()[0])
            if text is not None and current is None:
                self._report(Fault.WRONG, "an exact record")
            elif current:
                exact = f"{current.id} {secret(current.id)}"
                if isinstance(each, casstore.Unrestored) == (text == exact):
                    self._report(Fault.WRONG, current)
                self._judge(current, texts.count(exact), 2)
            self._judge_later("exact", current)

    def _judge_later(self, kind: str, current: Call | None) -> None:
        """The writes that came after the one whose value a record has are missing."""
        for write in self._of_kind(kind):
            if current is None or current.precedes(write):
                self._judge(write, 0, 1)
