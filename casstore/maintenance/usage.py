"""`Admin.usage`: sums over all sessions, at a cost that follows what has changed since the last call.

Totals that were stored would cost every put a write to a shared row, and would have to be erased too. So
they are kept in memory. The timeline shows which sessions were written, and the audit log which were erased.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from casstore_index.audit import AuditEntry, AuditLog
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt
from casstore_index.transaction import Transaction
from casstore_index.types import Record

from ..contract import check_identifier
from ..conversation.listing import open_live, size_of
from ..core import timeline
from ..core.audit import audit_address
from ..core.owner import OpenSession, session_address
from ..core.services import Services, to_datetime
from ..payloads.rows import START, Place, following

_HOUR = 3600
_SESSIONS_PER_READ = 64
_PAYLOADS_PER_READ = 4096
_FEW_SESSIONS = 256
_MAX_REPORTS = 16
_MAX_RECORDS = 16_384
"""With more new audit records than this, it starts afresh, which it can do a little at a time."""
# A write bears the time at which it began, by its own host's clock, so each look overlaps the last. Now and
# then one goes back further, for the writes that waited long.
_OVERLAP_SECONDS, _SETTLED_SECONDS = 2, 120
_CHANGE_NO_SESSION = {"read", "export", "search", "grep", "hold", "release-hold", "backup", "copy"}
_CHANGE_NO_SESSION |= {"create-token", "revoke-token"}

_Sums = Counter[str | int | tuple[str]]
"""By a figure's name; bytes by the number of an hour; and secrets by `(rule,)`."""


class Usage(Record, frozen=True, kw_only=True):
    """What the live sessions hold now. Sizes are those of `SessionInfo.size`."""

    sessions: int
    payloads: int
    size: int
    by_hour: dict[datetime, int]
    """Bytes by when they were stored. What is not a payload counts at its session's start."""
    by_workspace: dict[str, int]
    redactions: dict[str, int]
    """How many secrets were removed from payloads and messages, by rule."""
    disk_bytes: int
    """Of the whole store, whatever the filters."""
    uncounted: int
    """How many sessions, of any owner, there was no time to read. With none, the figures are exact."""


class _Counted(NamedTuple):
    """One session's share. It names no subject and no session."""

    workspace: str
    group: bytes
    key_id: bytes
    """Every erasure changes it. Until one does, the payloads up to `place` need no second look."""
    place: Place
    documents: int
    sums: _Sums


class Tally:
    def __init__(self, services: Services) -> None:
        self._services, self._index = services, services.index
        self._lock = threading.Lock()
        self._audited: int | None = None
        self._looked = self._settled = 0.0
        self._reset()

    def _reset(self) -> None:
        self._due: dict[Address, None] = {}
        self._counted: dict[Address, _Counted] = {}
        self._all: _Sums = Counter()
        self._reports: dict[tuple[str | None, bytes | None], Usage] = {}
        """By their filters, until anything changes."""
        self._by_group: defaultdict[bytes | None, dict[str, _Sums]] = defaultdict(dict)
        """Each subject's sums by workspace, and under None, everyone's."""

    def usage(self, workspace: str | None, subject: str | None, timeout: float) -> Usage:
        for field, value in ("workspace", workspace), ("subject", subject):
            if value is not None:
                check_identifier(field, value)
        index, deadline = self._index, time.monotonic() + timeout
        group = None if subject is None else index.group(subject)
        with self._lock:
            self._notice_changes()
            due = self._due
            if group is not None:  # A subject with few sessions need not wait for everyone's.
                own = index.read(lambda txn: txn.directory.addresses(Kind.SESSION, group, _FEW_SESSIONS))
                due = dict.fromkeys(filter(due.__contains__, own)) if len(own) < _FEW_SESSIONS else due
            while batch := list(islice(reversed(due), _SESSIONS_PER_READ)):
                counts, unfinished = index.read(partial(self._count, batch))
                for address in batch:
                    self._replace(address, counts.get(address))
                    if address not in unfinished:
                        due.pop(address)
                        self._due.pop(address, None)
                if time.monotonic() >= deadline:
                    break
            if not self._due:
                self._due = {}  # An emptied dict is as slow to walk as it was when full.
            if len(self._reports) > _MAX_REPORTS:
                self._reports.clear()
            report = self._reports.get((workspace, group)) or self._report(workspace, group)
            self._reports[workspace, group] = report
        tables = {name: getattr(report, name).copy() for name in ("by_hour", "by_workspace", "redactions")}
        return replace(report, disk_bytes=index.engine.size(), uncounted=len(due), **tables)

    def _notice_changes(self) -> None:
        index, now, audited = self._index, self._services.clock(), self._audited
        is_deep = now - self._settled > 2 * _SETTLED_SECONDS
        since = min(self._settled if is_deep else self._looked, now) - _OVERLAP_SECONDS

        def look(txn: Transaction) -> tuple[int, list[AuditEntry] | None, list[Address]]:
            """The log's end; its new records, or None to start afresh; and the sessions to count."""
            log = AuditLog(txn.view(audit_address(index)))
            if audited is not None and max(log.ends.first - 1, log.ends.last - _MAX_RECORDS) <= audited:
                entries = [each for each in log.entries(audited) if each.action not in _CHANGE_NO_SESSION]
                if all(each.session_id or each.subject_id for each in entries):
                    filed = timeline.newest_first(index, txn, None, None, None)
                    found = [each.address for each in takewhile(lambda each: each.latest > since, filed)]
                    for subject in {each.subject_id for each in entries if not each.session_id}:
                        found += txn.directory.addresses(Kind.SESSION, index.group(subject))
                    return log.ends.last, entries, found
            return log.ends.last, None, txn.directory.addresses(Kind.SESSION)

        self._audited, entries, addresses = index.read(look)
        if entries is None:
            self._reset()
        else:
            self._forget(entries)
        self._due.update(dict.fromkeys(addresses))
        self._looked = now
        if is_deep or entries is None:
            self._settled = now - _SETTLED_SECONDS

    def _forget(self, entries: Iterable[AuditEntry]) -> None:
        """Drop at once all that an erasure may have reached, even if there is no time to count it again."""
        index, addresses, groups = self._index, [], set()
        for entry in entries:
            if entry.session_id:
                addresses.append(session_address(index, entry.workspace_id, entry.session_id))
            else:
                groups.add(index.group(entry.subject_id))
        if not groups.isdisjoint(self._by_group):
            addresses += [address for address, each in self._counted.items() if each.group in groups]
        for address in addresses:
            self._replace(address, None)
            self._due[address] = None

    def _count(self, batch: list[Address], txn: Transaction) -> tuple[dict[Address, _Counted], set[Address]]:
        """The live sessions' shares, and those of the batch that must be read again."""
        counts, unfinished, room = {}, set(), _PAYLOADS_PER_READ
        for session in open_live(self._index, txn, batch, None, None):
            address = Address(session.scope.address)
            with suppress(StoreCorrupt):  # As in a listing. `verify` reports it.
                counts[address], read = self._share(session, self._counted.get(address), room)
                room -= read
                if not room:
                    unfinished.add(address)
        return counts, unfinished

    def _share(self, session: OpenSession, old: _Counted | None, limit: int) -> tuple[_Counted, int]:
        head, key_id = session.head, session.scope.key_id
        if old is None or old.key_id != key_id:
            old = _Counted(head.workspace, self._index.group(head.subject), key_id, START, 0, Counter())
        sums, place, documents = old.sums.copy(), old.place, size_of(session) - head.size
        sums["sessions"], sums["payloads"], sums["size"] = 1, head.payloads, head.size + documents
        sums[int(head.created // _HOUR)] += documents - old.documents
        payloads = following(session, place, limit) if limit and place[0] < head.payloads > 0 else []
        for found in payloads:
            row, place = found.row, found.place
            sums[int(row.created // _HOUR)] += row.size if row.is_readable else 0
            for rule, count in (row.redactions or {}).items():
                sums[rule,] += count
        return old._replace(place=place, documents=documents, sums=sums), len(payloads)

    def _replace(self, address: Address, new: _Counted | None) -> None:
        old = self._counted.pop(address, None)
        if new:
            self._counted[address] = new
        if old != new:
            self._reports.clear()
            for share, sign in (old, -1), (new, 1):
                if share:
                    self._apply(share, sign)

    def _apply(self, share: _Counted, sign: int) -> None:
        _add(self._all, share.sums, sign)
        for group in None, share.group:
            workspaces = self._by_group[group]
            if not _add(workspaces.setdefault(share.workspace, Counter()), share.sums, sign):
                del workspaces[share.workspace]
                if not workspaces:
                    del self._by_group[group]

    def _report(self, workspace: str | None, group: bytes | None) -> Usage:
        workspaces, sums = self._by_group.get(group, {}), self._all
        if workspace is not None:
            workspaces = {workspace: workspaces[workspace]} if workspace in workspaces else {}
        if (workspace, group) != (None, None):
            sums = Counter()
            for each in workspaces.values():
                sums.update(each)
        hours = sorted(key for key in sums if isinstance(key, int))
        return Usage(
            sessions=sums["sessions"],
            payloads=sums["payloads"],
            size=sums["size"],
            by_hour={to_datetime(hour * _HOUR): sums[hour] for hour in hours},
            by_workspace={name: each["size"] for name, each in workspaces.items()},
            redactions={key[0]: count for key, count in sums.items() if isinstance(key, tuple)},
            disk_bytes=0,
            uncounted=0,
        )


def _add(total: _Sums, sums: _Sums, sign: int) -> _Sums:
    """What comes to nothing leaves no key behind."""
    for key, count in sums.items():
        total[key] += sign * count
        if not total[key]:
            del total[key]
    return total
