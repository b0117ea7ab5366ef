"""Exporting a session or a subject as a bag."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.errors import SubjectNotFound, ValidationError
from casstore_index.records import ExportResult, Principal
from casstore_index.transaction import Transaction

from ..compliance.outputs import Location, Progress, new_output, to_path
from ..compliance.scopes import OpenScope
from ..compliance.subjects import check_subject, scopes_about
from ..contract import new_id
from ..erasure import auditing, signing
from ..owners.owner import Owner
from ..owners.services import Services, to_datetime
from .captures import until_undisturbed
from .envelopes import export_json
from .meters import Meter
from .packing import check_size, new_bag
from .parts import Part
from .reports import SUMMARY, VERSION, ExportReport, Summary, report_of
from .transcripts import write_transcript


def export_session(
    owner: Owner, to: Location | None, format: str, progress: Progress | None
) -> ExportReport | ExportResult:
    if format == "json":
        return export_json(owner, to)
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
    services: Services, subject: str, to: Location, workspace: str | None, progress: Progress | None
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
    to: Location | None,
    progress: Progress | None,
    check_access: Callable[[Transaction], object] = lambda txn: None,
) -> ExportReport:
    index, path = services.index, to_path("to", to)

    def take(txn: Transaction) -> list[Part]:
        return [Part(index, opened, number) for number, opened in enumerate(find(txn), 1)]

    def attempt() -> ExportReport:
        time, parts = to_datetime(services.clock()), index.read(take)
        facts = tuple(part.facts for part in parts)
        summary = Summary(version=VERSION, id=new_id(), time=time, subject_id=about.subject_id, parts=facts)
        check_size(services, sum(part.payload_bytes for part in parts))
        meter = Meter(progress, sum(part.payload_bytes + part.document_bytes for part in parts))
        with new_output(path, is_folder=path.suffix.lower() != ".zip") as draft:
            with new_bag(services, draft) as bag:
                for part in parts:
                    part.write(bag, meter)
                write_transcript(bag, summary, parts, signing.public_key(index))
                bag.add(SUMMARY, [msgspec.json.format(msgspec.json.encode(summary)), b"\n"])
                bag.seal(time)
            meter.finish()
            index.read(check_access)  # The session may have been reclaimed meanwhile.
            audit_id = _audit(services, about, summary, parts, bag.size)
        return replace(
            report_of(summary, path, signing.public_key(index), bag.files, bag.size), audit_id=audit_id
        )

    return until_undisturbed(index, attempt)


def _audit(services: Services, about: Principal, summary: Summary, parts: list[Part], size: int) -> str:
    """An erasure that commits before this record is seen here, and the export starts again."""
    now, revision = services.clock(), parts[0].revision if about.session_id else 0
    detail: Detail = {"format": "bag", "export": summary.id, "parts": len(parts)}

    def record(txn: Transaction) -> str:
        for part in parts:
            part.capture.unchanged(txn)
        return auditing.record(services, txn, now, "export", about, detail, revision=revision, size=size).id

    return services.index.write(record, [part.capture.address for part in parts], urgent=True)
