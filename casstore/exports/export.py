"""Exporting a session or a subject: as a bag, or as the contract's envelope, which is built in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from io import SEEK_END, BufferedIOBase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.errors import SessionTombstoned, SubjectNotFound, ValidationError
from casstore_index.local import files
from casstore_index.transaction import Transaction
from casstore_index.types import ExportResult, Principal, SanitizedPayload, SourceEvent

from ..blobs.read import read_many
from ..contract import export_envelope, new_id
from ..core import audit
from ..core.outputs import Destination, Progress, new_output, to_path
from ..core.owner import OpenSession, Owner
from ..core.pins import Pin, until_undisturbed
from ..core.scopes import OpenScope
from ..core.services import Services, to_datetime
from ..core.tables import Head
from ..erasure.subjects import check_subject, scopes_about
from ..payloads.rows import all_of
from ..turns.events import source_events
from .bags import check_size, new_bag
from .captures import Meter
from .parts import BagPart
from .reports import SUMMARY, VERSION, ExportReport, Summary, report_of
from .transcript import write_transcript


def _export_json(owner: Owner, to: Destination | None) -> ExportResult:
    services = owner.services
    with nullcontext() if to is None else new_output(to_path("to", to), is_folder=False) as path:
        pin, head, events, payloads = owner.read(partial(_read, owner))
        records = export_envelope(head.session, head.revision, events, payloads)
        check_size(services, len(records))
        if path:
            with files.open_private(path, "w") as file:
                files.write_durably(file, records)
        audit_id = audit.record_disclosure(
            services,
            "export",
            head.principal,
            {"format": "json"},
            pins=[pin],
            revision=head.counters.session,
            size=len(records),
        )
    return ExportResult(head.session, head.revision, records, len(events) + len(payloads), audit_id)


def _read(owner: Owner, session: OpenSession) -> tuple[Pin, Head, list[SourceEvent], list[SanitizedPayload]]:
    session.require()
    if session.head.ended is not None:
        raise SessionTombstoned(session.head.session)
    check_size(owner.services, session.head.size)
    kept = [found for found in all_of(session) if found.row.content is not None]
    contents = read_many(session.scope, [found.content() for found in kept])
    payloads = [
        SanitizedPayload(found.ref, data, data is None, data is not None, retention=found.row.retention)
        for found, data in zip(kept, contents, strict=True)
    ]
    return Pin(session.scope), session.head, source_events(session), payloads


def export_session(
    owner: Owner, to: Destination | None, format: str, progress: Progress | None
) -> ExportReport | ExportResult:
    if format == "json":
        return until_undisturbed(owner.index, "export", partial(_export_json, owner, to))
    if format != "bag":
        raise ValidationError("format", 'must be "bag" or "json"')

    def find(txn: Transaction) -> list[OpenScope]:
        session = owner.open(txn)
        live = [session] if session.scope.exists and session.head.ended is None else []
        # An erased session's id may since have gone to someone else.
        archives = [each for each in owner.archives(session) if each.head.subject == session.head.subject]
        if not archives:
            session.require()
        archives.sort(key=lambda archive: archive.head.updated)
        return [OpenScope(each.scope, each.head.principal, [], each) for each in live + archives]

    return _export(owner.services, owner.principal, find, to, progress, owner.open)


def export_subject(
    services: Services, subject: str, to: Destination, workspace: str | None, progress: Progress | None
) -> ExportReport:
    check_subject(subject, workspace)

    def find(txn: Transaction) -> list[OpenScope]:
        if not (found := scopes_about(services.index, txn, subject, workspace, 0)):
            raise SubjectNotFound(subject, workspace)
        return sorted(found, key=lambda each: (0, each.session.head.created) if each.session else (1, 0))

    return _export(services, Principal(workspace or "", "", subject), find, to, progress)


def _export(
    services: Services,
    about: Principal,
    find: Callable[[Transaction], list[OpenScope]],
    to: Destination | None,
    progress: Progress | None,
    check_access: Callable[[Transaction], object] = lambda txn: None,
) -> ExportReport:
    index, target = services.index, to if isinstance(to, BufferedIOBase) else to_path("to", to)
    path = target if isinstance(target, Path) else ""

    def take(txn: Transaction) -> list[BagPart]:
        return [BagPart(index, opened, number) for number, opened in enumerate(find(txn), 1)]

    def attempt() -> ExportReport:
        time, parts = to_datetime(services.clock()), index.read(take)
        facts = tuple(part.facts for part in parts)
        summary = Summary(version=VERSION, id=new_id(), time=time, subject_id=about.subject_id, parts=facts)
        check_size(services, sum(part.payload_bytes for part in parts))
        meter = Meter(progress, sum(part.payload_bytes + part.document_bytes for part in parts))
        with _whole_or_nothing(target) as temporary:
            with new_bag(services, temporary) as bag:
                for part in parts:
                    part.write(bag, meter)
                write_transcript(bag, summary, about, parts, audit.public_key(index))
                bag.add(SUMMARY, [msgspec.json.format(msgspec.json.encode(summary)), b"\n"])
                bag.seal(time)
            meter.finish()
            index.read(check_access)  # The session may have been reclaimed meanwhile.
            audit_id = _audit(services, about, summary, parts, bag.size)
        return replace(
            report_of(summary, path, audit.public_key(index), bag.files, bag.size), audit_id=audit_id
        )

    return until_undisturbed(index, "export", attempt)


@contextmanager
def _whole_or_nothing(to: Path | BufferedIOBase) -> Iterator[Path | BufferedIOBase]:
    if isinstance(to, Path):
        with new_output(to, is_folder=to.suffix.lower() != ".zip") as temporary:
            yield temporary
        return
    if to.closed or not (to.writable() and to.seekable()) or to.seek(0, SEEK_END):
        raise ValidationError("to", "must be an empty file that is open for writing and can seek")
    try:
        with files.explained("the export's file"):
            yield to
    except BaseException:
        to.seek(0)
        to.truncate()
        raise


def _audit(services: Services, about: Principal, summary: Summary, parts: list[BagPart], size: int) -> str:
    """Audit the export. If an erasure committed first, this raises and the export starts again."""
    revision, pins = parts[0].revision if about.session_id else 0, [part.capture for part in parts]
    detail: Detail = {"format": "bag", "export": summary.id, "parts": len(parts)}
    return audit.record_disclosure(services, "export", about, detail, pins=pins, revision=revision, size=size)
