"""Finding the transcripts that other hosts wrote, and importing them through casstore's public API."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

import casstore

from . import chat, claude_code, codex, mivia
from .parser import Reading, TranscriptError, explained
from .transcript import SUFFIXES, Transcript

# How many records of unknown types may come before one that shows the format.
_HEAD_RECORDS = 100

OnError = Callable[[TranscriptError], object]
_Format = Callable[[Path, Any], Iterable[Transcript]]
"""Takes a file, and the record by which it was recognised."""

_FORMATS: list[tuple[Callable[[Any], bool], _Format]] = [
    (codex.recognises, lambda path, first: [codex.transcript(path, first)]),
    (claude_code.recognises, lambda path, first: [claude_code.transcript(path)]),
    (chat.recognises, lambda path, first: [chat.transcript(path)]),
    (mivia.recognises, lambda path, first: [mivia.transcript(path, first)]),
    (chat.holds_conversation, lambda path, first: chat.collection(path)),
]


__all__ = [
    "Transcript",
    "TranscriptError",
    "find_transcripts",
    "import_found",
    "import_transcript",
    "rollback_import",
]


class NotATranscript(TranscriptError):
    """A file or folder holds nothing in a known format."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "holds no Claude Code, Codex, OpenAI chat or mivia transcript")


def find_transcripts(path: Path, on_error: OnError) -> Iterator[Transcript]:
    """Each failure goes to `on_error`, and the search goes on. In a folder, other files are passed over."""
    is_empty = True

    def report(error: TranscriptError) -> None:
        nonlocal is_empty
        is_empty = False
        on_error(error)

    try:
        with explained(path):
            for transcript in _in_folder(path, report) if path.is_dir() else _in_file(path, True):
                is_empty = False
                yield transcript
    except TranscriptError as error:
        report(error)
    if is_empty:
        on_error(NotATranscript(path))


def _in_folder(top: Path, on_error: OnError) -> Iterator[Transcript]:
    """Only files named like JSON are opened. Reading a store's own files would drop its locks."""
    claimed: set[Path] = set()
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            with explained(folder):
                # mivia's description comes first, since it says what the other files are.
                entries = sorted(folder.iterdir(), key=lambda entry: (entry.name != mivia.META, entry.name))
                files = [entry for entry in entries if entry.suffix.lower() in SUFFIXES and entry.is_file()]
                below = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
        except TranscriptError as error:
            on_error(error)
            continue
        is_mivia = folder / mivia.META in files and mivia.chunk(folder, 0) in files
        for file in files[:1] if is_mivia else files:
            try:
                for transcript in _in_file(file, must_be_one=is_mivia):
                    if transcript.format == "claude-code":
                        claimed.update(claude_code.side_folders(file))
                    yield transcript
            except TranscriptError as error:
                on_error(error)
        folders += [entry for entry in reversed(below) if entry not in claimed]


def _in_file(path: Path, must_be_one: bool) -> Iterator[Transcript]:
    with explained(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise TranscriptError(path, "is not a regular file; save the transcript in one")
        try:
            # The first record that belongs to a format decides.
            first = next(filter(_format_of, islice(Reading().values(path), _HEAD_RECORDS)), None)
        except TranscriptError as error:
            # A `.json` that does not parse is often some tool's settings, with comments, so it is skipped. A
            # broken file of JSON lines is more likely a transcript, so it is reported.
            if must_be_one or error.line is None or path.suffix.lower() != ".json":
                raise
            return
        if open_format := _format_of(first):
            yield from open_format(path, first)
        elif must_be_one:
            raise NotATranscript(path)


def _format_of(record: Any) -> _Format | None:
    return next((open_format for recognises, open_format in _FORMATS if recognises(record)), None)


def import_transcript(
    session: casstore.Session, path: str | os.PathLike[str], *, key: str | None = None, again: bool = False
) -> casstore.ImportReport:
    """Import a Claude Code, Codex, OpenAI chat or mivia file or folder into one session, whole or not at all.

    A repeat does nothing. Without a `key`, a transcript that has grown adds only what is new; with one,
    other content is `CheckpointConflict`. Damage is a `TranscriptError`, which names the file and line.
    One that was erased with this session is left out, with the status `erased`, unless `again` is set.
    """
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise casstore.ValidationError("path", "must be the path of a file or folder")
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    return import_found(session, find_transcripts(Path(name), _fail), key=key, again=again)


def import_found(
    session: casstore.Session,
    transcripts: Iterable[Transcript],
    *,
    key: str | None = None,
    again: bool = False,
    on_read: Callable[[int], object] = int,
) -> casstore.ImportReport:
    """Import what `find_transcripts` gave, as one import. `on_read` gets the size of each block read."""
    _check_session(session)
    reading = Reading(on_read)
    try:
        report = session.import_records(_records(transcripts, reading), key=key, again=again)
    except casstore.ValidationError as error:
        if error.field != "value":
            raise
        raise TranscriptError(
            reading.path, f"the record cannot be kept: {error.reason}", reading.line
        ) from None
    return replace(report, warnings=[*(report.warnings or ()), *reading.warnings])


def rollback_import(
    session: casstore.Session, token: casstore.RollbackToken, *, dry_run: bool = False
) -> casstore.Receipt:
    """Erase what an import added. `token` is its report's `rollback`. Raises `LegalHold`."""
    _check_session(session)
    return session.rollback_import(token, dry_run=dry_run)


def _records(transcripts: Iterable[Transcript], reading: Reading) -> Iterator[casstore.ImportRecord]:
    """Transcripts of one name, from different folders, are told apart by their order."""
    seen: Counter[str] = Counter()
    for transcript in transcripts:
        earlier = seen[transcript.name]
        seen[transcript.name] += 1
        for record in transcript.records(reading):
            yield replace(record, source=f"{record.source} ({earlier + 1})") if earlier else record


def _check_session(session: object) -> None:
    if not isinstance(session, casstore.Session):
        raise casstore.ValidationError("session", f"must be a Session, not {type(session).__name__}")


def _fail(error: TranscriptError) -> NoReturn:
    raise error
