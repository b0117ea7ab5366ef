"""`Session.export(to, "json")`: the contract's envelope. It is one value, and so is built in memory."""

from contextlib import nullcontext
from functools import partial

from casstore_index.errors import SessionTombstoned
from casstore_index.local import files
from casstore_index.records import ExportResult, SanitizedPayload, SourceEvent
from casstore_index.transaction import Transaction

from ..blobs.reading import read_many
from ..compliance.outputs import Location, new_output
from ..contract import export_envelope
from ..erasure import auditing
from ..owners.head import Head
from ..owners.owner import OpenSession, Owner
from ..sessions.events import source_events
from ..sessions.payloads import all_of
from .captures import Pin, until_undisturbed
from .packing import check_size


def export_json(owner: Owner, to: Location | None) -> ExportResult:
    return until_undisturbed(owner.index, partial(_attempt, owner, to))


def _attempt(owner: Owner, to: Location | None) -> ExportResult:
    services = owner.services
    with nullcontext() if to is None else new_output(to, is_folder=False) as path:
        pin, head, events, payloads = owner.read(partial(_read, owner))
        records = export_envelope(head.session, head.revision, events, payloads)
        check_size(services, len(records))
        if path:
            with files.open_private(path, "w") as file:
                files.write_durably(file, records)
        now = services.clock()

        def audit(txn: Transaction) -> str:
            pin.unchanged(txn)
            facts = {"revision": head.revision.session, "size": len(records)}
            return auditing.record(
                services, txn, now, "export", head.principal, {"format": "json"}, **facts
            ).id

        audit_id = owner.index.write(audit, [owner.address], urgent=True)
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
