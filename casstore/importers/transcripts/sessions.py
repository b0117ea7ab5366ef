"""Importing transcripts into a session that the caller has chosen."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

import casstore

from .finder import PassedOver, search
from .parser import Reading, TranscriptError
from .stamps import Claim, Stamp, claim_by_name, claims, is_whole, stamped, stamps_in
from .transcript import Sighting, Transcript


def find_transcripts(path: Path, on_error: Callable[[TranscriptError], object]) -> Iterator[Transcript]:
    """Each failure goes to `on_error`, and the search goes on. In a folder, other files are passed over."""
    nothing: list[Stamp] = []
    for found in search(path, lambda file, sighting: nothing):
        if isinstance(found, TranscriptError):
            on_error(found)
        elif isinstance(found, Transcript):
            yield found


def import_transcript(
    session: casstore.Session, path: str | os.PathLike[str], *, key: str | None = None, again: bool = False
) -> casstore.ImportReport:
    """Import a host's transcript, or a folder of them, into one session, whole or not at all.

    A repeat does nothing. Without a `key`, a transcript that has changed adds only what is new; with one,
    other content is `CheckpointConflict`. A damaged line is a warning, and other damage a `TranscriptError`.
    One that was erased with this session is left out, with the status `erased`, unless `again` is set.
    """
    check_session(session)
    top, stamps = to_path("path", path), stamps_in(session) if key is None else []
    unchanged: list[Stamp] = []

    def recall(file: Path, sighting: Sighting) -> list[Stamp]:
        same = [stamp for stamp in stamps if stamp.sighting == sighting]
        return same if is_whole(same) else []

    def changed() -> Iterator[Transcript]:
        is_empty = True
        for found in search(top, recall):
            if isinstance(found, TranscriptError):
                raise found
            if isinstance(found, Stamp):
                unchanged.append(found)
            elif not isinstance(found, PassedOver):
                is_empty = False
                yield found
        if is_empty:
            raise _Unchanged

    try:
        return _import_all(session, changed(), stamps, unchanged, key, again, Reading())
    except _Unchanged:
        sources = {stamp.source for stamp in unchanged}
        for report in reversed(session.imports()):
            if sources & {each.legacy_id.partition("/")[0] for each in report.source_map or ()}:
                return report
    return import_found(session, find_transcripts(top, _fail), again=again)


def import_found(
    session: casstore.Session,
    transcripts: Iterable[Transcript],
    *,
    key: str | None = None,
    again: bool = False,
    on_read: Callable[[int], object] = int,
) -> casstore.ImportReport:
    """Import what `find_transcripts` gave, as one import. `on_read` gets the size of each block read."""
    check_session(session)
    stamps = stamps_in(session) if key is None else []
    return _import_all(session, transcripts, stamps, [], key, again, Reading(on_read))


def rollback_import(
    session: casstore.Session, token: casstore.RollbackToken, *, dry_run: bool = False
) -> casstore.Receipt:
    """Erase what an import added. `token` is its report's `rollback`. Raises `LegalHold`."""
    check_session(session)
    return session.rollback_import(token, dry_run=dry_run)


class _Unchanged(Exception):
    """No file needed reading."""


def _import_all(
    session: casstore.Session,
    transcripts: Iterable[Transcript],
    stamps: list[Stamp],
    unchanged: list[Stamp],
    key: str | None,
    again: bool,
    reading: Reading,
) -> casstore.ImportReport:
    new_stamps: dict[str, bytes] = {}

    def records() -> Iterator[casstore.ImportRecord]:
        """Transcripts of one name, from different folders, are told apart by their order."""
        taken: set[str] = set()
        for transcript in transcripts:
            taken.update(stamp.source for stamp in unchanged)
            known = (claim for claim in claims(transcript, stamps) if claim.source not in taken)
            claim, number = next(known, None) or claim_by_name(transcript, stamps), 1
            while claim.source in taken:
                claim = Claim(f"{transcript.name} ({(number := number + 1)})", False)
            taken.add(claim.source)
            new_stamps.update(stamped(transcript, claim.source))
            yield from records_of(transcript, claim, reading)

    return import_read(session, records(), reading, new_stamps, key=key, again=again)


def records_of(transcript: Transcript, claim: Claim, reading: Reading) -> Iterator[casstore.ImportRecord]:
    """The records, under the source that the transcript had when it was first imported."""
    for record in transcript.records(reading):
        if claim.source != transcript.name:
            record = replace(record, source=claim.source + record.source.removeprefix(transcript.name))
        yield replace(record, rewritten=True) if claim.may_be_rewritten else record


def import_read(
    session: casstore.Session,
    records: Iterable[casstore.ImportRecord],
    reading: Reading,
    stamps: Mapping[str, bytes],
    *,
    key: str | None = None,
    again: bool,
    dry_run: bool = False,
) -> casstore.ImportReport:
    """Import records as `reading` gives them, so that errors and warnings name their lines."""
    try:
        report = session.import_records(records, key=key, again=again, stamps=stamps, dry_run=dry_run)
    except casstore.ValidationError as error:
        if error.field == "records" and reading.path != Path():
            raise TranscriptError(reading.path, "was emptied while it was being read") from None
        if error.field != "value":
            raise
        reason = f"the record cannot be kept: {error.reason}"
        raise TranscriptError(reading.path, reason, reading.line) from None
    return replace(report, warnings=[*(report.warnings or ()), *reading.warnings])


def to_path(field: str, path: object) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise casstore.ValidationError(field, "must be the path of a file or folder")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)


def check_session(session: object) -> None:
    if not isinstance(session, casstore.Session):
        raise casstore.ValidationError("session", f"must be a Session, not {type(session).__name__}")


def _fail(error: TranscriptError) -> None:
    raise error
