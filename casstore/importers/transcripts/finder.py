"""Finding transcripts: which files in a folder to look at, and which format each is in."""

import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from . import chat, claude_code, codex, gemini, mivia
from .parser import Reading, TranscriptError, explained
from .stamps import sight
from .transcript import SUFFIXES, Sighting, Transcript

# How many records of unknown types may come before one that shows the format.
_HEAD_RECORDS = 100
_NONE = "holds no Claude Code, Codex, Gemini CLI, OpenAI chat or mivia transcript"

_Opener = Callable[[Path, Any], Iterable[Transcript]]
"""Takes a file, and the record by which it was recognised."""

_FORMATS: list[tuple[str, Callable[[Any], bool], _Opener]] = [
    (codex.FORMAT, codex.recognises, lambda path, first: [codex.transcript(path)]),
    (gemini.FORMAT, gemini.recognises, lambda path, first: [gemini.transcript(path, first)]),
    (claude_code.FORMAT, claude_code.recognises, lambda path, first: [claude_code.transcript(path)]),
    (chat.FORMAT, chat.recognises, lambda path, first: [chat.transcript(path)]),
    (mivia.FORMAT, mivia.recognises, lambda path, first: [mivia.transcript(path, first)]),
    (chat.FORMAT, chat.holds_conversation, lambda path, first: chat.collection(path)),
]


class _HasFormat(Protocol):
    @property
    def format(self) -> str: ...


Known = TypeVar("Known", bound=_HasFormat)
Recall = Callable[[Path, Sighting], list[Known]]
"""Gives what stands for a file that need not be read, and otherwise nothing."""


class PassedOver(NamedTuple):
    path: Path
    reason: str


def search(path: Path, recall: Recall[Known]) -> Iterator[Transcript | Known | PassedOver | TranscriptError]:
    """All that lies at a path. One that holds no transcript ends with an error."""
    is_empty = True
    for found in _in_folder(path, recall) if _is_folder(path) else in_file(path, recall, must_be_one=True):
        is_empty = is_empty and isinstance(found, PassedOver)
        yield found
    if is_empty:
        yield TranscriptError(path, _NONE)


def search_changed(
    path: Path, top: Path, recall: Recall[Known]
) -> Iterator[Transcript | Known | PassedOver | TranscriptError]:
    """The same, for a path below `top` that `owner_of` gave."""
    if _is_folder(path):
        yield from _in_folder(path, recall)
    elif path == top or path.suffix.lower() in SUFFIXES:
        yield from in_file(path, recall, must_be_one=False)


def owner_of(path: Path, top: Path) -> Path | None:
    """What to search once `path` has changed, at or below `top`. None if there is nothing."""
    for folder in path, *path.parents:
        if top in folder.parent.parents and (main := claude_code.main_file(folder)):
            return main
    if path != top and path.is_dir() and (main := claude_code.owner(path)):
        return main
    if path != top and _is_mivia(path.parent):
        return path.parent / mivia.META
    return path if path.is_file() or (path.is_dir() and not path.is_symlink()) else None


def format_of(record: Any) -> str:
    return next((format for format, recognises, _ in _FORMATS if recognises(record)), "")


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # Opening it as a file will say why.
        return False


def _is_mivia(folder: Path) -> bool:
    return mivia.chunk(folder, 0).is_file() and (folder / mivia.META).is_file()


def _in_folder(
    top: Path, recall: Recall[Known]
) -> Iterator[Transcript | Known | PassedOver | TranscriptError]:
    """Only files named like JSON are opened. Reading a store's own files would drop its locks."""
    claimed: set[Path] = set()
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            with explained(folder):
                entries = sorted(folder.iterdir())
                below = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
                is_mivia = _is_mivia(folder)
                others = sorted(set(entries) - set(below))
                files = {each for each in others if each.suffix.lower() in SUFFIXES and each.is_file()}
                orphans = [main for each in below if (main := claude_code.missing_main(each))]
                chunks = set(mivia.side_files(folder / mivia.META) if is_mivia else ())
        except TranscriptError as error:
            yield error
            continue
        for entry in [*others, *orphans]:
            if entry in chunks:
                continue
            if entry not in files and entry not in orphans:
                is_link = _is_folder(entry)
                yield PassedOver(
                    entry, "is a link to a folder" if is_link else "is not a file named like JSON"
                )
                continue
            for found in in_file(entry, recall, must_be_one=is_mivia and entry.name == mivia.META):
                if getattr(found, "format", "") == claude_code.FORMAT or claude_code.is_named_by_host(entry):
                    claimed.update(claude_code.side_folders(entry))
                yield found
        folders += [entry for entry in reversed(below) if entry not in claimed]


def in_file(
    path: Path, recall: Recall[Known], must_be_one: bool
) -> Iterator[Transcript | Known | PassedOver | TranscriptError]:
    try:
        with explained(path):
            sighting = sight(path)
        if known := recall(path, sighting):
            yield from known
            return
        with explained(path):
            for found in _opened(path, must_be_one):
                yield replace(found, sighting=sighting) if isinstance(found, Transcript) else found
    except TranscriptError as error:
        yield error


def _opened(path: Path, must_be_one: bool) -> Iterable[Transcript | PassedOver]:
    if not must_be_one and not path.exists() and claude_code.side_files(path):
        return [claude_code.transcript(path, has_main=False)]
    if not stat.S_ISREG(path.stat().st_mode):
        raise TranscriptError(path, "is not a regular file; save the transcript in one")
    reading = Reading()
    try:
        for record in islice(reading.values(path, lambda each: bool(format_of(each))), _HEAD_RECORDS):
            # The first record that belongs to a format decides.
            for _, recognises, open_format in _FORMATS:
                if recognises(record):
                    return open_format(path, record)
        if reading.damage:
            raise reading.damage
    except TranscriptError as error:
        # A `.json` that does not parse is often some tool's settings, with comments. A broken file of JSON
        # lines is more likely a transcript, so it is a failure.
        if must_be_one or error.line is None or path.suffix.lower() != ".json":
            raise
        return [PassedOver(path, f"is not valid JSON, from line {error.line}")]
    if must_be_one:
        raise TranscriptError(path, _NONE)
    return [PassedOver(path, "holds no transcript")]
