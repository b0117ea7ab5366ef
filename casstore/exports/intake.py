"""Verifying a bag, and storing what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.errors import CheckpointConflict, SessionTombstoned, ValidationError
from casstore_index.transaction import Transaction
from casstore_index.types import Principal

from ..contract import check_identifier, format_ref
from ..core import audit
from ..core.outputs import Location, Progress, to_path
from ..core.owner import HiddenSession, Owner, host_principal, open_session, session_address
from ..core.services import Services
from ..core.tables import ORIGIN
from ..erasure.subjects import check_subject
from .captures import Meter
from .checks import Bag, open_bag
from .listings import restore_session
from .listings.base import Arrival, PartSource, require
from .listings.state import restore_catalog
from .reports import SUMMARY, VERSION, ExportPart, ExportReport, Summary, folder_name, report_of


class _Versioned(msgspec.Struct):
    version: int


def verify_export(path: Location, public_key: str | bytes | None, progress: Progress | None) -> ExportReport:
    with open_bag(path, public_key) as bag:
        meter = Meter(progress, sum(bag.sizes.values()))
        bag.check_all(meter)
        return _report(bag, path)


def import_bag(
    services: Services, path: Location, public_key: str | bytes | None, progress: Progress | None
) -> ExportReport:
    with open_bag(path, public_key) as bag:
        meter = Meter(progress, 2 * sum(bag.sizes.values()))
        bag.check_all(meter)
        report = _BagImporter(services, bag, _report(bag, path), meter).run()
        meter.finish()
        return report


class _BagImporter:
    def __init__(self, services: Services, bag: Bag, report: ExportReport, meter: Meter) -> None:
        self._services = services
        self._bag = bag
        self._report = report
        self._meter = meter
        self._changed_refs: dict[str, str] = {}
        self._warnings: list[str] = []

    def run(self) -> ExportReport:
        parts, audit_id = self._services.index.read(self._still_to_store), ""
        for part in self._report.parts:
            self._warnings += _left_out(part)
        for part in parts:
            source = PartSource(self._bag, part.folder, self._meter)
            with _malformed(part.folder), self._services.blocklist.unchanged():
                audit_id = (self._session if part.kind == "session" else self._catalog)(part, source)
        return replace(
            self._report,
            parts=tuple(parts),
            audit_id=audit_id,
            changed_refs=self._changed_refs,
            warnings=tuple(self._warnings),
        )

    def _still_to_store(self, txn: Transaction) -> list[ExportPart]:
        """The parts to store. If any session's id is taken, refuse the import before storing anything."""
        index, missing, done = self._services.index, [], []
        for part in self._report.parts:
            if part.kind != "session":
                continue
            session = open_session(index, txn, session_address(index, part.workspace_id, part.session_id))
            if session is None:
                missing.append(part)
            elif session.head.ended is not None:
                raise SessionTombstoned(part.session_id)
            elif session.scope.get(ORIGIN, ()) == self._report.id:
                done.append(part)
            else:
                raise CheckpointConflict(
                    part.session_id, "is already a session here, so nothing was imported"
                )
        if done and not missing:
            raise CheckpointConflict(done[0].session_id, "was imported from this export before")
        # Catalogs overwrite nothing, so repeating them is safe. They go first, so that an import is complete
        # once its last session exists.
        return [part for part in self._report.parts if part.kind == "catalog"] + missing

    def _session(self, part: ExportPart, source: PartSource) -> str:
        services, ids = self._services, []
        principal = host_principal(services.index, part.workspace_id, part.session_id, part.subject_id)
        with HiddenSession(Owner(services, principal)) as hidden:
            arrival = Arrival(source, hidden.owner)
            restore_session(arrival)
            hidden.owner.stage(lambda scope: scope.put(ORIGIN, (), self._report.id))
            head, now = hidden.owner.read(lambda session: session.head), services.clock()
            revision = head.counters.session

            def record(txn: Transaction) -> None:
                entry = audit.record(
                    services, txn, now, "import", principal, self._detail, revision=revision, size=head.size
                )
                ids.append(entry.id)

            hidden.publish(record)
        self._changed_refs |= {
            format_ref(old): format_ref(new) for old, new in arrival.ids.items() if old != new
        }
        return ids[-1]

    def _catalog(self, part: ExportPart, source: PartSource) -> str:
        """Import a catalog. The audit record comes first, since the entries appear one by one."""
        owner = Principal(part.workspace_id, "", part.subject_id)
        entry = audit.record_now(self._services, "import", owner, self._detail)
        self._warnings += restore_catalog(self._services, source, owner)
        return entry.id

    @property
    def _detail(self) -> Detail:
        return {"export": self._report.id, "signer": self._report.public_key}


def _report(bag: Bag, path: Location) -> ExportReport:
    document = b"".join(bag.blocks(SUMMARY))
    with _malformed(SUMMARY):
        if (version := msgspec.json.decode(document, type=_Versioned).version) != VERSION:
            raise ValueError(f"it has format {version}, and this release reads format {VERSION}")
        summary = msgspec.json.decode(document, type=Summary)
        check_identifier("id", summary.id)
        for number, part in enumerate(summary.parts, 1):
            require(part.folder == folder_name(number, part.kind), "a part's folder is misnamed")
            check_subject(part.subject_id, part.workspace_id)
            require(part.subject_id == summary.subject_id, "a part is about another subject")
            if part.kind != "catalog" or part.session_id:
                check_identifier("session_id", part.session_id)
    return report_of(summary, to_path("path", path), bag.signer, len(bag.sizes), sum(bag.sizes.values()))


def _left_out(part: ExportPart) -> Iterator[str]:
    """Warn of what is not imported, because it would bring back something that was erased or deleted."""
    name = f"session {part.session_id!r}" if part.session_id else f"the catalog of {part.workspace_id!r}"
    if part.kind == "archive":
        yield f"{name} was erased, so its {part.payloads} compliance payload(s) stay in the export only"
    if part.retained:
        yield f"{part.retained} value(s) that a legal hold retained in {name} stay in the export only"


@contextmanager
def _malformed(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise ValidationError("path", f"{name!a} in the export cannot be used: {problem[:300]!a}") from None
