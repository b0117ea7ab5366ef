"""`import`: storing other hosts' transcripts, and rolling an import back."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import click
import msgspec

import casstore

from ..importers import Transcript, TranscriptError, find_transcripts, import_found
from . import wording
from .command import DEFAULT, SharedOptions, command
from .exits import ERROR, Failure, complain, explain
from .inputs import expanded
from .output import progress, say, show, show_fields, show_json
from .receipts import Consent, consent_options, status
from .targets import find_session

_STATES = ("imported", "unchanged", "erased", "deleted", "failed")


class TranscriptOutcome(msgspec.Struct, omit_defaults=True):
    """What became of one transcript."""

    path: str
    state: str
    session: str = ""
    format: str = ""
    messages: int = 0
    key: str = ""
    warnings: list[str] = msgspec.field(default_factory=list)
    error: str = ""


class ImportSummary(msgspec.Struct):
    transcripts: list[TranscriptOutcome] = msgspec.field(default_factory=list)
    sessions: int = 0
    """How many sessions gained something."""
    messages: int = 0
    bytes_before: int = 0
    """The size of the files that had something new."""
    bytes_after: int = 0
    """How much the store grew."""
    redactions: Counter[str] = msgspec.field(default_factory=Counter)


@command(
    examples="""
    casstore import ~/.claude/projects ~/.codex/sessions
    casstore import chat.json --session chat-1 --subject alice
    casstore import --rollback --session chat-1
    """
)
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--rollback", is_flag=True, help="Erase the latest import into --session instead.")
@click.option("--again", is_flag=True, help="Import even what was erased or has expired.")
@consent_options
def import_(
    options: SharedOptions, paths: tuple[Path, ...], rollback: bool, again: bool, consent: Consent
) -> int:
    """Import Claude Code, Codex, OpenAI chat and mivia transcripts.

    Each transcript becomes a session of its own name, unless --session is given. Running it again adds only
    what is new, and leaves out what was erased. A damaged file is named and left out, and makes the exit
    status 2. --yes, --dry-run and --receipt are for --rollback.
    """
    if rollback:
        if paths or again or options.session is None:
            raise click.UsageError("--rollback takes --session, and no PATH or --again")
        return _roll_back(options, consent)
    if not paths:
        raise click.UsageError("name a transcript, or a folder to search")
    if consent.dry_run or consent.receipt:
        raise click.UsageError("--dry-run and --receipt are for --rollback")
    with progress("importing", in_bytes=True) as report:
        run = _ImportCommand(options, again, lambda done: report(done, None))
        for path in paths:
            for transcript in find_transcripts(expanded(path), run.fail):
                run.add(transcript)
    summary = run.finish()
    if consent.as_json:
        show_json(summary)
    elif any(outcome.state != "failed" for outcome in summary.transcripts):
        _show(summary)
    return ERROR if any(outcome.state == "failed" for outcome in summary.transcripts) else 0


def _roll_back(options: SharedOptions, consent: Consent) -> int:
    session = find_session(options.open_store(), options, anywhere=False)
    if not (imports := session.imports()):
        raise Failure(f"session {session.id!r} holds no import")
    last = imports[-1]
    question = f"roll back the import of {wording.count(last.imported, 'message')} into {session.id!r}"
    return status(
        consent.erase(question, lambda dry_run: session.rollback_import(last.rollback, dry_run=dry_run))
    )


class _ImportCommand:
    def __init__(self, options: SharedOptions, again: bool, report: Callable[[int], object]) -> None:
        self._again = again
        self._options = options
        self._report = report
        self._summary = ImportSummary()
        self._bytes_read = 0
        self._disk_bytes: int | None = None

    @cached_property
    def _store(self) -> casstore.Store:
        """Opened late, so that a mistyped path creates no store."""
        store = self._options.open_store(create=True)
        self._disk_bytes = store.admin.stats().disk_bytes
        return store

    def fail(self, error: TranscriptError) -> None:
        self._failed(error.path, error.reason)

    def add(self, transcript: Transcript) -> None:
        store = self._store
        try:
            self._summary.transcripts.append(outcome := self._place(store, transcript))
        except TranscriptError as error:
            self.fail(error)
        except (casstore.CheckpointConflict, casstore.PrincipalMismatch, casstore.SessionTombstoned) as error:
            self._failed(transcript.path, f"{transcript.path}: {explain(error)}")
        else:
            for warning in outcome.warnings:
                say(f"warning: {warning}")

    def finish(self) -> ImportSummary:
        summary = self._summary
        summary.sessions = len({each.session for each in summary.transcripts if each.state == "imported"})
        if self._disk_bytes is not None:
            summary.bytes_after = max(self._store.admin.stats().disk_bytes - self._disk_bytes, 0)
        return summary

    def _place(self, store: casstore.Store, transcript: Transcript) -> TranscriptOutcome:
        """Import into the session of the transcript's name, or into another if that name is taken."""
        if self._options.session:
            return self._import(self._options.session_in(store), transcript)
        owner = {"workspace": self._options.workspace or DEFAULT, "subject": self._options.subject or DEFAULT}
        path = str(transcript.path.resolve()).encode(errors="surrogatepass")
        other = store.session(f"{transcript.name}-{hashlib.sha256(path).hexdigest()[:8]}", **owner)
        session = store.session(transcript.name, **owner)
        try:
            is_others = other.imports() or other.import_was_erased(transcript.name)
            if not is_others and (outcome := self._import_if_same(session, transcript)):
                return outcome
            outcome = self._import(other, transcript)
        except casstore.SessionTombstoned as error:  # Running this again must not bring it back, or fail.
            outcome = TranscriptOutcome(str(transcript.path), "deleted", error.session_id, transcript.format)
            outcome.warnings.append(
                f"{outcome.path}: left out, since session {outcome.session!r} was deleted"
            )
        if outcome.state == "imported" and len(other.imports()) == 1:
            outcome.warnings.append(
                f"{outcome.path}: session {session.id!r} holds something else, so this is in {other.id!r}"
            )
        return outcome

    def _import_if_same(self, session: casstore.Session, transcript: Transcript) -> TranscriptOutcome | None:
        """Import into `session`, or return None if it holds something else. A lost race is retried."""
        if not self._again and session.import_was_erased(transcript.name):  # Its id may be in use again.
            return self._import(session, transcript)
        tried = None
        while (imports := session.imports()) != tried and (imports or not session.messages(last=1)):
            with suppress(casstore.CheckpointConflict):
                return self._import(session, transcript)
            tried = imports
        return None

    def _import(self, session: casstore.Session, transcript: Transcript) -> TranscriptOutcome:
        earlier = {report.idempotency_key for report in session.imports()}
        report = import_found(session, [transcript], again=self._again, on_read=self._on_read)
        outcome = TranscriptOutcome(str(transcript.path), "unchanged", session.id, transcript.format)
        if report.status == "erased":
            outcome.state = "erased"
            return outcome
        outcome.key, outcome.warnings = report.idempotency_key, report.warnings or []
        if report.idempotency_key not in earlier:
            outcome.state, outcome.messages = "imported", report.imported
            self._summary.messages += report.imported
            self._summary.bytes_before += transcript.size
            self._summary.redactions.update(report.redactions)
        return outcome

    def _on_read(self, size: int) -> None:
        self._bytes_read += size
        self._report(self._bytes_read)

    def _failed(self, path: Path, message: str) -> None:
        complain(message)
        self._summary.transcripts.append(TranscriptOutcome(str(path), "failed", error=message))


def _show(summary: ImportSummary) -> None:
    added = [each for each in summary.transcripts if each.state == "imported"]
    show(*(f"{each.session}: {wording.count(each.messages, 'message')} from {each.path}" for each in added))
    states = Counter(outcome.state for outcome in summary.transcripts)
    secrets = f"{summary.redactions.total():,}"
    if states["erased"]:
        say("what was erased or has expired stays out; --json names it, and --again imports it")
    show_fields(
        {
            "transcripts": ", ".join(f"{states[state]:,} {state}" for state in _STATES if states[state]),
            "sessions": f"{summary.sessions:,}",
            "messages": f"{summary.messages:,}",
            "before": wording.size(summary.bytes_before),
            "after": f"{wording.size(summary.bytes_after)} (how much the store grew)",
            "secrets removed": f"{secrets} ({wording.by_rule(summary.redactions)})"
            if summary.redactions
            else 0,
        }
    )
