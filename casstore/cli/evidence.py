"""`export`, `verify-export`, `import-bag`, `verify-receipt`, `public-key` and `audit`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option, limit_option
from .exits import NO, Failure
from .inputs import input_argument, open_input, read_text
from .output import progress, say, show, show_json, show_result, show_table
from .pages import first_page, paged
from .receipts import describe
from .targets import find_session
from .wording import before_option, is_between, since_option

_OTHER_SUFFIXES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".zst", ".7z", ".html", ".pdf", ".csv", ".jsonl")


def _public_key(given: str) -> str:
    """A public key is no secret, so it may be an argument."""
    return given if re.fullmatch(r"[0-9a-fA-F]{32,}", given) else read_text(given, "the public key")


public_key_option = click.option(
    "--public-key", type=_public_key, metavar="HEX|FILE", help="The key that must have signed it."
)


@contextmanager
def untrusted_is_no() -> Iterator[None]:
    """To a command that checks a document, a bad signature is an answer rather than an error."""
    try:
        yield
    except casstore.BadSignature as error:
        raise Failure(str(error), NO) from None


def report_signer(signer: str, expected: str | None) -> None:
    show(f"signed by {signer}")
    if expected is None:
        say("anyone can sign; to show that your store did, pass its key as --public-key")


@command(owner=(), examples="casstore verify-receipt alice-erased.json --public-key store.pub")
@input_argument
@public_key_option
@json_option
def verify_receipt(options: SharedOptions, path: str, public_key: str | None, as_json: bool) -> None:
    """Check an erasure's signed receipt, without the store.

    The exit status is 1 if it was changed, or another key signed it.
    """
    with untrusted_is_no(), open_input(path) as file:
        receipt = casstore.verify_receipt(file.read(), public_key)
    if as_json:
        show_json(receipt)
    else:
        show(f"a valid receipt for {receipt.action} at {wording.instant(receipt.time)}", *describe(receipt))
        report_signer(receipt.public_key, public_key)


@command(owner=(), examples="casstore public-key > store.pub")
@json_option
def public_key(options: SharedOptions, as_json: bool) -> None:
    """Print the key that checks this store's receipts and exports."""
    key = options.open_store().admin.public_key
    show_result(as_json, {"public_key": key}, key)


@command(
    examples="""
    casstore audit --subject alice
    casstore audit --action scrub --since '1 March 2026' --json
    """
)
@click.option("--action", metavar="NAME", help="Only this action, such as export or revoke.")
@since_option
@before_option
@limit_option
@click.option("--after", type=click.IntRange(0), metavar="N", help="Go on from beyond this record's number.")
@json_option
def audit(
    options: SharedOptions,
    action: str | None,
    since: datetime | None,
    before: datetime | None,
    limit: int | None,
    after: int | None,
    as_json: bool,
) -> None:
    """List the erasures, exports, holds and other audited acts, oldest first."""
    actions: set[str] = set()

    def is_wanted(entry: casstore.AuditEntry) -> bool:
        actions.add(entry.action)
        return (
            options.admits(entry.workspace_id, entry.session_id, entry.subject_id)
            and (action is None or action.lower() == entry.action)
            and is_between(entry.created_at, since, before)
        )

    log = paged(options.open_store().admin.audit, after, limit)
    entries = first_page(filter(is_wanted, log), limit, lambda entry: entry.sequence)
    if action and actions and action.lower() not in actions and not after:
        say(f"the log has no action {action!r}, only {', '.join(sorted(actions))}")
    if as_json:
        show_json(entries)
        return
    show_table(
        [">#", "time", "action", "workspace", "session", "subject", "actor", "detail"],
        (
            (
                entry.sequence,
                wording.minute(entry.created_at),
                entry.action,
                entry.workspace_id or "-",
                entry.session_id or "-",
                entry.subject_id or "-",
                entry.actor or "-",
                " ".join(f"{name}={value}" for name, value in entry.detail.items()),
            )
            for entry in entries
        ),
        "no audit records",
    )


@command(
    examples="""
    casstore export alice.zip --subject alice        # the answer to an access request
    casstore export ./chat-1 --session chat-1
    casstore export chat-1.json --session chat-1 --format json
    """
)
@click.argument("to", metavar="PATH")
@click.option(
    "--format",
    type=click.Choice(["bag", "json"], case_sensitive=False),
    default="bag",
    help="A signed bag, as by default, or one session's JSON envelope.",
)
@json_option
def export(options: SharedOptions, to: str, format: str, as_json: bool) -> None:
    """Write everything about a subject or a session as a signed bag.

    PATH is a new folder, or an archive if it ends in .zip. The bag has a transcript that opens in a
    browser. It is not encrypted.
    """
    if not (options.session or (options.subject and format == "bag")):
        raise click.UsageError(f"name what to export, with --session{' or --subject' * (format == 'bag')}")
    _check_name(to, format)
    store = options.open_store()
    if format == "json":
        session = find_session(store, options)
        session.export(to, "json")
        if as_json:
            show_json({"path": to})
        else:
            show(f"exported session {session.id!r} to {to}")
        return
    with progress("exporting", in_bytes=True) as report:
        if options.subject and not options.session:
            done = store.admin.export_subject(
                options.subject, to, workspace=options.workspace, progress=report
            )
        else:
            done = find_session(store, options).export(to, progress=report)
    if as_json:
        show_json(done)
    else:
        show(f"exported {_contents(done)} to {to}", f"signed by {done.public_key}")


def _check_name(to: str, format: str) -> None:
    """A name that promises another kind of file would mislead whoever is sent it."""
    suffix = Path(to).suffix.lower()
    if format == "json" and suffix in (".zip", *_OTHER_SUFFIXES):
        raise click.UsageError(f"--format json writes JSON, not a {suffix} file")
    if format == "bag" and suffix in (".json", *_OTHER_SUFFIXES):
        raise click.UsageError(f"a bag is a folder or a .zip, not a {suffix} file; see also --format")


@command(owner=(), examples="casstore verify-export alice.zip --public-key store.pub")
@click.argument("path")
@public_key_option
@json_option
def verify_export(options: SharedOptions, path: str, public_key: str | None, as_json: bool) -> None:
    """Check an exported bag and show its signer, without the store.

    The exit status is 1 if any file was changed, added or removed, or another key signed it.
    """
    with untrusted_is_no(), progress("verifying", in_bytes=True) as report:
        found = casstore.verify_export(path, public_key, progress=report)
    if as_json:
        show_json(found)
    else:
        show(f"a valid export: {_contents(found)}, made at {wording.instant(found.time)}")
        report_signer(found.public_key, public_key)


@command(owner=(), examples="casstore import-bag alice.zip --public-key old-store.pub --store ./new-store")
@click.argument("path")
@public_key_option
@json_option
def import_bag(options: SharedOptions, path: str, public_key: str | None, as_json: bool) -> None:
    """Check an exported bag, and store what it holds under the same refs."""
    try:
        admin = options.open_store().admin
    except casstore.StoreNotFound:  # A bag that will be refused should leave no empty store behind.
        with progress("verifying", in_bytes=True) as report:
            casstore.verify_export(path, public_key, progress=report)
        admin = options.open_store(create=True).admin
    with progress("importing", in_bytes=True) as report:
        done = admin.import_bag(path, public_key=public_key, progress=report)
    for warning in done.warnings:
        say(f"warning: {warning}")
    for old, new in done.changed_refs.items():
        say(f"this store's redaction changed {old}, which is now {new}")
    if as_json:
        show_json(done)
    else:
        show(f"imported {_contents(done)}")
        report_signer(done.public_key, public_key)


def _contents(report: casstore.ExportReport) -> str:
    amounts = wording.count(report.sessions, "session"), wording.count(report.payloads, "payload")
    return f"{' and '.join(amounts)} of subject {report.subject_id!r} ({wording.size(report.size)})"
