"""Keeping folders of transcripts in a store, each transcript in a session of its own."""

import hashlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, count
from pathlib import Path

import msgspec

import casstore

from .finder import PassedOver, owner_of, search, search_changed
from .parser import Reading, TranscriptError, explained
from .sessions import import_read, records_of, to_path
from .stamps import (
    Claim,
    Stamp,
    claim_by_name,
    claims,
    content_names,
    is_whole,
    origin_of,
    stamped,
    stamps_in,
)
from .transcript import Sighting, Transcript, name_after

# A changed transcript is read whole, so changes are gathered until they pause, for up to the longer time.
_PAUSE_MILLISECONDS = 300
_GATHER_MILLISECONDS = 5000
# A watcher can miss changes, such as when the kernel's queue overflows.
_FULL_RUN_SECONDS = 600

# Unrelated chats may open alike, so a shorter one that was erased keeps out only its exact copies.
_TELLING_RECORDS = 6

_NOT_OURS = casstore.PrincipalMismatch, casstore.SessionTombstoned, casstore.WorktreeDeleted


class Outcome(msgspec.Struct, omit_defaults=True):
    """What became of one transcript, or of a file that is none."""

    path: str
    state: str
    """One of imported, unchanged, erased, deleted, failed and passed over."""
    session: str = ""
    format: str = ""
    messages: int = 0
    size: int = 0
    """The bytes of its files, if they had something new."""
    redactions: dict[str, int] = msgspec.field(default_factory=dict)
    key: str = ""
    warnings: list[str] = msgspec.field(default_factory=list)
    error: str = ""
    """Why it failed, or was passed over."""
    thread: str | None = None
    """Its id in a database, which its session may have only as a hash."""


class _Erased(Exception):
    """The transcript was erased under another name."""


_Found = Transcript | Outcome | PassedOver | TranscriptError


class Archiver:
    """Imports each transcript into the session that holds it already, or else into a new one of its name.

    With `session`, all go into that one. `on_read` gets the size of each block that is read.
    """

    def __init__(
        self,
        store: casstore.Store,
        *,
        workspace: str = "default",
        subject: str = "default",
        session: str | None = None,
        again: bool = False,
        dry_run: bool = False,
        on_read: Callable[[int], object] = int,
    ) -> None:
        self._store = store
        self._workspace = workspace
        self._subject = subject
        self._only = session
        self._again = again
        self._dry_run = dry_run
        self._on_read = on_read
        self._is_watching = False

    def run(self, path: str | os.PathLike[str]) -> Iterator[Outcome]:
        """Import what is new in a file or folder, as the outcomes are asked for. A failure is an outcome."""
        return map(self._outcome, search(to_path("path", path), self._recall))

    def watch(self, *paths: str | os.PathLike[str], stop: threading.Event | None = None) -> Iterator[Outcome]:
        """Import all that is there, and then each change, until `stop` is set."""
        import watchfiles

        tops = [to_path("path", path).resolve() for path in paths]
        for top in tops:
            with explained(top):
                top.stat()
        self._is_watching, due = True, 0.0
        # The first run waits for the watcher's first word, so that no change can fall between the two.
        for changes in watchfiles.watch(
            *{top if top.is_dir() else top.parent for top in tops},  # A host may replace a file with another.
            watch_filter=None,
            step=_PAUSE_MILLISECONDS,
            debounce=_GATHER_MILLISECONDS,
            rust_timeout=_PAUSE_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
            stop_event=stop,
        ):
            changed = {Path(path) for _, path in changes}
            if time.monotonic() >= due:
                changed, due = set(tops), time.monotonic() + _FULL_RUN_SECONDS
            for top in tops:
                for path in sorted(_owners(changed, top)):
                    yield from map(self._outcome, search_changed(path, top, self._recall))

    def _outcome(self, found: _Found) -> Outcome:
        if isinstance(found, Transcript):
            try:
                return self._place(found)
            except TranscriptError as error:
                found = error
            except _Erased:
                return Outcome(str(found.path), "erased", format=found.format)
            except casstore.SessionTombstoned as error:  # Running again must not bring it back, or fail.
                outcome = Outcome(str(found.path), "deleted", error.session_id, found.format)
                outcome.warnings.append(
                    f"{found.path}: left out, since session {error.session_id!r} was deleted"
                )
                return outcome
            except (casstore.CheckpointConflict, *_NOT_OURS) as error:
                return Outcome(str(found.path), "failed", error=f"{found.path}: {error}")
        if isinstance(found, TranscriptError):
            return Outcome(str(found.path), "failed", error=found.reason)
        if isinstance(found, PassedOver):
            return Outcome(str(found.path), "passed over", error=found.reason)
        return found

    def _session(self, id: str) -> casstore.Session:
        return self._store.session(id, workspace=self._workspace, subject=self._subject)

    def _stamps(self, id: str) -> list[Stamp]:
        with suppress(*_NOT_OURS):
            return stamps_in(self._session(id))
        return []

    @cached_property
    def _sessions_by_clue(self) -> defaultdict[bytes, dict[str, None]]:
        """Where to look for a transcript. It is gathered here, so that nothing of it outlives a session."""
        sessions: defaultdict[bytes, dict[str, None]] = defaultdict(dict)
        for info in self._store.sessions(workspace=self._workspace, subject=self._subject):
            with suppress(casstore.StoreCorrupt):
                for stamp in self._stamps(info.id):
                    for clue in stamp.sighting.place, stamp.sighting.inode, stamp.origin:
                        sessions[_clue(clue, stamp.part)][info.id] = None
        return sessions

    def _suspects(self, name: str, part: int, *clues: bytes) -> Iterator[tuple[str, list[Stamp]]]:
        """Sessions that may hold a transcript, with their stamps. The one of its name needs no search."""
        yield (first := self._only or name), self._stamps(first)
        if not self._only:
            ids = (self._sessions_by_clue.get(_clue(clue, part), ()) for clue in clues if clue)
            yield from ((id, self._stamps(id)) for id in dict.fromkeys(chain(*ids)) if id != first)

    def _recall(self, path: Path, sighting: Sighting) -> list[Outcome]:
        """The outcomes for a file that is as it was when it was last imported."""
        found: dict[Stamp, str] = {}
        for part in count():
            suspects = self._suspects(name_after(path), part, sighting.place)
            same = ([(each, id) for each in stamps if each.sighting == sighting] for id, stamps in suspects)
            found.update(next((each for each in same if any(stamp.part == part for stamp, _ in each)), ()))
            if is_whole(found):
                break
            if len(found) <= part:
                return []
        shown = path.parent if next(iter(found)).format == "mivia" else path
        return [Outcome(str(shown), "unchanged", id, stamp.format) for stamp, id in found.items()]

    def _place(self, transcript: Transcript) -> Outcome:
        """Import into the first home that does not hold something else. A lost race is run again."""
        conflict = None
        for session, claim in self._homes(transcript):
            tried = None
            while (imports := session.imports()) != tried:
                try:
                    return self._import(session, transcript, claim, tried := imports)
                except casstore.CheckpointConflict as error:
                    conflict = error
        assert conflict
        raise conflict

    def _homes(self, transcript: Transcript) -> Iterator[tuple[casstore.Session, Claim]]:
        name, sighting = transcript.name, transcript.sighting
        assert sighting
        clues = sighting.place, sighting.inode, origin_of(transcript)
        for id, stamps in self._suspects(name, transcript.part, *clues):
            found = sorted(set(claims(transcript, stamps)), key=lambda claim: not claim.may_be_rewritten)
            yield from ((self._session(id), claim) for claim in found)
        if self._only:
            yield self._session(self._only), claim_by_name(transcript, self._stamps(self._only))
            return
        # A session has no stamps once it is erased, rolled back or restored from an export.
        real = str(transcript.path.resolve())
        for source in dict.fromkeys([name, *transcript.former_names]):
            for path in dict.fromkeys([real, real.removesuffix(".zst")]):
                session = self._session(_with_suffix(source, path))
                if session.imports() or session.import_was_erased(source):
                    yield session, Claim(source, transcript.parts == 1 and not session.import_stamps())
        own = self._session(name)
        if is_used := own.imports() or (not self._again and own.import_was_erased(name)):
            yield own, claim_by_name(transcript, stamps_in(own))
        for source in set(transcript.other_names()) - {name}:
            session = self._session(source)
            if session.imports() or (not self._again and session.import_was_erased(source)):
                yield session, Claim(source, False)
        if not is_used and not own.messages(last=1):
            yield own, claim_by_name(transcript, [])
        for number in count(1):
            yield self._session(_with_suffix(name, real) + f"-{number}" * (number > 1)), Claim(name, False)

    def _import(
        self,
        session: casstore.Session,
        transcript: Transcript,
        claim: Claim,
        earlier: list[casstore.ImportReport],
    ) -> Outcome:
        reading = Reading(self._on_read, waits=self._is_watching)
        records, stamps = records_of(transcript, claim, reading), stamped(transcript, claim.source)
        if not (transcript.is_id or transcript.origin()):
            records = self._named_by_content(records, stamps, is_new=not (earlier or self._again))
        report = import_read(session, records, reading, stamps, again=self._again, dry_run=self._dry_run)
        outcome = Outcome(str(transcript.path), "unchanged", session.id, transcript.format)
        if report.status == "erased":
            outcome.state = "erased"
            return outcome
        outcome.key, outcome.warnings = report.idempotency_key, report.warnings or []
        if all(report.idempotency_key != each.idempotency_key for each in earlier):
            outcome.state, outcome.messages = "imported", report.imported
            outcome.size, outcome.redactions = transcript.size, report.redactions
            if not earlier and session.id not in (transcript.name, self._only):
                taken = f"session {transcript.name!r} holds something else"
                outcome.warnings.append(f"{outcome.path}: {taken}, so this is in {session.id!r}")
        if (sighting := transcript.sighting) and "_sessions_by_clue" in vars(self):
            for clue in sighting.place, sighting.inode, origin_of(transcript):
                self._sessions_by_clue[_clue(clue, transcript.part)][session.id] = None
        return outcome

    def _named_by_content(
        self, records: Iterable[casstore.ImportRecord], stamps: dict[str, bytes], is_new: bool
    ) -> Iterator[casstore.ImportRecord]:
        """Add the content name to `stamps`. A new transcript must not be, or continue, an erased one."""

        def check(name: str) -> None:
            if is_new and self._session(name).import_was_erased(name):
                raise _Erased

        name = ""
        for number, (record, whole) in enumerate(content_names(records, self._store.policy, self._subject)):
            if number >= _TELLING_RECORDS:
                check(name)
            name = whole
            yield record
        if name:
            check(name)
            stamps[name] = b""


def _clue(digest: bytes, part: int) -> bytes:
    return digest + part.to_bytes(4)


def _with_suffix(name: str, path: str) -> str:
    return f"{name}-{hashlib.sha256(path.encode(errors='surrogatepass')).hexdigest()[:8]}"


def _owners(changed: Iterable[Path], top: Path) -> set[Path]:
    """What to search again, of all that is watched as `top`."""
    owners = set()
    for path in changed:
        with suppress(OSError):
            if top.is_dir():
                owners.add(owner_of(path, top) if path.is_relative_to(top) else None)
            elif top.exists() and top in (path, owner_of(path, top.parent)):
                owners.add(top)
    return {owner for owner in owners if owner}
