"""`import` and `transcript`: storing other hosts' transcripts, giving them back, and undoing an import."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec

import casstore

from ..adapters.intake import IMPORT_PREFIX
from ..importers import Archiver, Outcome, find_transcripts, write_transcripts
from . import databases, wording
from .command import DEFAULT, SharedOptions, command, json_option
from .exits import ERROR, Failure, complain
from .inputs import expanded
from .output import busy, json_line, progress, say, show, show_fields, show_json, show_result, write
from .receipts import Consent, consent_options, status
from .targets import find_session

_STATES = ("imported", "unchanged", "diverged", "erased", "deleted", "failed")
_PASSED_OVER = "passed over"


class PassedOver(msgspec.Struct):
    path: str
    reason: str


class ImportSummary(msgspec.Struct):
    dry_run: bool
    transcripts: list[Outcome] = msgspec.field(default_factory=list)
    passed_over: list[PassedOver] = msgspec.field(default_factory=list)
    sessions: int = 0
    """How many sessions gained something."""
    messages: int = 0
    bytes_before: int = 0
    """The size of the files that had something new."""
    bytes_after: int = 0
    """How much the store grew."""
    redactions: Counter[str] = msgspec.field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        if outcome.state == _PASSED_OVER:
            self.passed_over.append(PassedOver(outcome.path, outcome.error))
            return
        self.transcripts.append(outcome)
        self.messages += outcome.messages
        self.bytes_before += outcome.size
        self.redactions.update(outcome.redactions)


@command(
    examples="""
    casstore import ~/.claude/projects ~/.codex/sessions ~/.gemini/tmp
    casstore import --watch ~/.claude/projects
    casstore import chat.json --session chat-1 --subject alice
    casstore import checkpoints.db --subject-from user_id
    casstore import --rollback --session chat-1
    """
)
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--watch", is_flag=True, help="Go on importing each change, until interrupted.")
@click.option("--passed-over", is_flag=True, help="List the files that are no transcripts, and say why.")
@click.option("--again", is_flag=True, help="Import even what was erased or has expired.")
@click.option(
    "--subjects",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="For a database: a JSON object that gives each thread's subject by its id.",
)
@click.option(
    "--subject-from", metavar="KEY", help="For a database: the metadata that has a thread's subject."
)
@click.option("--rollback", is_flag=True, help="Erase the latest import into --session instead.")
@consent_options
def import_(
    options: SharedOptions,
    paths: tuple[Path, ...],
    watch: bool,
    passed_over: bool,
    again: bool,
    subjects: Path | None,
    subject_from: str | None,
    rollback: bool,
    consent: Consent,
) -> int:
    """Import Claude Code, Codex, Gemini CLI, OpenAI chat and mivia transcripts.

    Each transcript becomes a session of its own name, unless --session is given. Running it again adds only
    what is new, and leaves out what was erased. A damaged line is a warning. A file that cannot be read is
    named and left out, and makes the exit status 2. --dry-run shows what would be imported. --yes and
    --receipt are for --rollback.

    A PATH may also be the database of LangGraph's SqliteSaver or the Agents SDK's SQLiteSession. Each thread
    becomes a session, which casstore's adapter resumes.
    """
    if rollback:
        if paths or again or watch or passed_over or options.session is None:
            raise click.UsageError(
                "--rollback takes --session, and no PATH, --again, --watch or --passed-over"
            )
        return _roll_back(options, consent)
    if not paths:
        raise click.UsageError("name a transcript, or a folder to search")
    if consent.receipt:
        raise click.UsageError("--receipt is for --rollback")
    if watch and (again or consent.dry_run):  # With --again, it would undo every later erasure.
        raise click.UsageError("--watch takes neither --again nor --dry-run")
    paths = tuple(map(expanded, paths))
    files = list(filter(databases.is_database, paths))
    if files and (watch or options.session):
        raise click.UsageError("a database takes neither --watch nor --session")
    if (subjects or subject_from) and (
        others := [each for each in paths if each not in files and each.exists()]
    ):
        raise click.UsageError(
            f"--subjects and --subject-from are for databases only, and {others[0]} is none"
        )
    subject = databases.subject_rule(options, subjects and expanded(subjects), subject_from)
    store = _store_for(options, paths, watch, consent.dry_run)
    summary, done = ImportSummary(consent.dry_run), 0
    with progress("importing", in_bytes=True) as report:

        def on_read(size: int) -> None:
            nonlocal done
            report(done := done + size, None)

        archiver = Archiver(
            store,
            workspace=options.workspace or DEFAULT,
            subject=options.subject or DEFAULT,
            session=options.session,
            again=again,
            dry_run=consent.dry_run,
            on_read=int if watch else on_read,
        )
        if watch:
            return _follow(archiver.watch(*paths), consent.as_json, passed_over)
        disk_bytes = store.admin.stats().disk_bytes
        runs = (
            databases.outcomes(store, path, options.workspace or DEFAULT, subject, again, consent.dry_run)
            if path in files
            else archiver.run(path)
            for path in paths
        )
        for outcome in _reported(chain.from_iterable(runs)):
            summary.add(outcome)
    states = Counter(outcome.state for outcome in summary.transcripts)
    summary.sessions = len({each.session for each in summary.transcripts if each.state == "imported"})
    if summary.sessions and not consent.dry_run:
        with busy("summarising for search"):
            store.admin.summarise(workspace=options.workspace or DEFAULT)
        summary.bytes_after = max(store.admin.stats().disk_bytes - disk_bytes, 0)
    if consent.as_json:
        show_json(summary)
    elif passed_over or states.total() > states["failed"]:
        _show(summary, states, passed_over)
    return ERROR if states["failed"] else 0


@command(examples="casstore transcript --session 36d9e1bc-63bf-4e97-8a3e-2b20ba8583f2 ~/.claude/projects/app")
@click.argument("folder", type=click.Path(path_type=Path, readable=False))
@json_option
def transcript(options: SharedOptions, folder: Path, as_json: bool) -> int:
    """Write an imported session into a folder, as its host's own files.

    They are redacted as the session is. No file is overwritten.
    """
    session = find_session(options.open_store(), options)
    if not (paths := list(map(str, write_transcripts(session, expanded(folder))))):
        raise Failure(
            f"session {session.id!r} holds no imported transcript; casstore export writes any session"
        )
    show_result(as_json, {"files": paths}, *paths)
    return 0


def _store_for(options: SharedOptions, paths: tuple[Path, ...], watch: bool, dry_run: bool) -> casstore.Store:
    """Neither a dry run nor a mistyped path creates a store. They get an empty one, which is thrown away."""
    with suppress(casstore.StoreNotFound):
        return options.open_store()
    if not dry_run and (all(map(Path.exists, paths)) if watch else any(map(_has_something, paths))):
        return options.open_store(create=True)
    context = click.get_current_context()
    return context.with_resource(casstore.open(context.with_resource(TemporaryDirectory()), key=options.key))


def _has_something(path: Path) -> bool:
    return databases.is_database(path) or any(find_transcripts(path, lambda error: None))


def _reported(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Say each failure and warning as it comes, and only once."""
    said: set[str] = set()
    for outcome in outcomes:
        if outcome.state == "failed" and outcome.error not in said:
            hint = "; check --subject, or choose another --session or --workspace"
            complain(outcome.error + hint * outcome.error.endswith("another subject"))
            said.add(outcome.error)
        for warning in outcome.warnings:
            if warning not in said:
                say(f"warning: {warning}")
                said.add(warning)
        yield outcome


def _follow(outcomes: Iterable[Outcome], as_json: bool, passed_over: bool) -> int:
    has_met_erased = False
    for outcome in _reported(outcomes):
        if outcome.state == "erased" and not has_met_erased:  # Only once, since thousands may have expired.
            say(f"{outcome.path} was erased or has expired, and stays out, as will any other such file")
            has_met_erased = True
        if outcome.state == "imported" or (passed_over and outcome.state == _PASSED_OVER):
            if as_json:
                write(json_line(outcome))
            else:
                show(_added(outcome) if outcome.session else f"passed over {outcome.path}: {outcome.error}")
    return 0


def _roll_back(options: SharedOptions, consent: Consent) -> int:
    session = find_session(options.open_store(), options, anywhere=False)
    if not (imports := session.imports()):
        raise Failure(f"session {session.id!r} holds no import")
    last = imports[-1]
    if last.cutover.legacy_session_id.startswith(IMPORT_PREFIX):
        raise Failure(f"session {session.id!r} is a thread from a database; to undo that, erase the session")
    question = f"roll back the import of {wording.count(last.imported, 'message')} into {session.id!r}"
    return status(
        consent.erase(question, lambda dry_run: session.rollback_import(last.rollback, dry_run=dry_run))
    )


def _added(outcome: Outcome) -> str:
    thread = "" if outcome.thread in (None, outcome.session) else f", thread {outcome.thread!r}"
    return f"{outcome.session}: {wording.count(outcome.messages, 'message')} from {outcome.path}{thread}"


def _show(summary: ImportSummary, states: Counter[str], lists_passed_over: bool) -> None:
    show(*(_added(each) for each in summary.transcripts if each.state == "imported"))
    passed = wording.count(len(summary.passed_over), "file")
    if lists_passed_over:
        show(*(f"passed over {each.path}: {each.reason}" for each in summary.passed_over))
    else:
        passed += " (--passed-over lists them)"
    secrets = f"{summary.redactions.total():,}"
    if states["erased"]:
        say("what was erased or has expired stays out; --json names it, and --again imports it")
    show_fields(
        {
            "transcripts": ", ".join(f"{states[state]:,} {state}" for state in _STATES if states[state]),
            "sessions": f"{summary.sessions:,}",
            "messages": f"{summary.messages:,}",
            "passed over": passed if summary.passed_over else "",
            "before": wording.size(summary.bytes_before),
            "after": ""
            if summary.dry_run
            else f"{wording.size(summary.bytes_after)} (how much the store grew)",
            "secrets removed": f"{secrets} ({wording.by_rule(summary.redactions)})"
            if summary.redactions
            else 0,
        }
    )
    if summary.dry_run:
        say("this was a dry run, and nothing was imported")
