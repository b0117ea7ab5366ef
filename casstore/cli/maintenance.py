"""`stats`, `verify`, `compact`, `rotate-key`, `backup`, `erasure-log`, `restore` and `copy`."""

import sys
from functools import partial

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .exits import NO, Failure
from .inputs import ask_unseen, expanded, read_text
from .output import (
    busy,
    progress,
    say,
    show,
    show_fields,
    show_json,
    show_result,
    show_table,
    without_passwords,
)

key_to_option = click.option("--key-to", metavar="FILE", help="Keep the folder's master key in this file.")
include_key_option = click.option(
    "--include-key", is_flag=True, help="Put the folder's master key in the copy, which anyone can then read."
)


@command(owner=(), examples="casstore stats --json")
@json_option
def stats(options: SharedOptions, as_json: bool) -> None:
    """Print where the store is, and how much it holds."""
    store = options.open_store()
    found = store.admin.stats()
    if as_json:
        show_json(found)
        return
    show_fields(
        {
            "store": store.location,
            "format": found.format,
            "sessions": f"{found.sessions:,}",
            "subjects": f"{found.subjects:,}",
            "events": f"{found.events:,}",
            "payloads": f"{found.payloads:,}",
            "content": wording.size(found.content_bytes),
            "on disk": wording.size(found.disk_bytes),
            "holds": f"{found.holds:,}",
            "audit records": f"{found.audit_records:,}",
            "sweep due": "yes, something deleted is not yet erased" if found.unswept else "",
        }
    )


@command(owner=(), examples="casstore verify --store /backups/monday")
@json_option
def verify(options: SharedOptions, as_json: bool) -> int:
    """Read and authenticate everything in the store.

    The exit status is 1 if anything is damaged.
    """
    admin = options.open_store().admin
    with progress("verifying") as report:
        found = admin.verify(progress=report)
    amounts = wording.count(found.sessions, "session"), wording.count(found.payloads, "payload")
    if as_json:
        show_json(found)
    elif found.ok:
        show(f"ok: {', '.join(amounts)}, {wording.size(found.size)}")
    else:
        rows = (
            (each.workspace or "-", each.session or "-", each.what, each.reason) for each in found.problems
        )
        show_table(["workspace", "session", "damaged", "reason"], rows, "")
        say(f"{wording.count(len(found.problems), 'problem')}; restore what is named from a backup")
    return 0 if found.ok else NO


@command(owner=(), examples="casstore sweep --yes && casstore compact")
@json_option
def compact(options: SharedOptions, as_json: bool) -> None:
    """Give the space of erased data back to the disk.

    No other process may have the store open.
    """
    admin = options.open_store().admin
    with busy("compacting"):
        saved = admin.compact()
    left = admin.stats().disk_bytes
    line = f"freed {wording.size(saved)}; the store now takes {wording.size(left)}"
    show_result(as_json, {"freed_bytes": saved, "disk_bytes": left}, line)


@command(
    owner=(),
    examples="""
    casstore rotate-key                  # a store that keeps its key in its folder
    openssl rand -hex 32 > new.key && casstore rotate-key --key-file old.key --new-key-file new.key
    """,
    takes_secret=True,
)
@click.option("--new-key-file", metavar="FILE|-", help="The new key, as 64 hex digits. Else a random one.")
@json_option
def rotate_key(options: SharedOptions, new_key_file: str | None, as_json: bool) -> None:
    """Change the master key.

    A folder that holds the old key gets the new one. Any other store needs --new-key-file.
    """
    admin = options.open_store().admin
    new = None if new_key_file is None else read_text(new_key_file, "the new key")
    try:
        if new and _opens(options, new):
            raise click.UsageError("--new-key-file holds the key that the store has already")
        admin.rotate_key(new)
    except casstore.ValidationError as error:
        raise click.UsageError(f"--new-key-file {error.reason}") from None
    show_result(as_json, {"rotated": True}, "the master key is changed")
    if not _opens(options, options.key):
        say("the store now opens only with the new key; put it where each host and job reads the old one")
    say("older backups still need the old key; if that leaked, run casstore sweep to re-key every session")


def _opens(options: SharedOptions, key: str | None) -> bool:
    try:
        casstore.open(options.location, key=key, objects=options.objects_url, create=False).close()
    except casstore.WrongKey:
        return False
    return True


@command(
    owner=(),
    examples="""
    casstore backup "/backups/$(date +%FT%H%M%S)" --key-to /elsewhere/store.key
    casstore backup /backups/monday --key-file store.key     # a key that is kept elsewhere already
    """,
)
@click.argument("to", metavar="FOLDER")
@key_to_option
@include_key_option
@json_option
def backup(options: SharedOptions, to: str, key_to: str | None, include_key: bool, as_json: bool) -> None:
    """Copy the store, while it is in use, into a new folder.

    If the store's folder holds the master key, say where that goes, with --key-to or --include-key.
    """
    admin = options.open_store().admin
    with busy("backing up"):
        admin.backup(to, key_to=key_to, include_key=include_key)
    _report_copy("backed up", to, key_to, include_key, as_json)


def _report_copy(verb: str, to: str, key_to: str | None, include_key: bool, as_json: bool) -> None:
    to = without_passwords(to)
    show_result(as_json, {"to": to, "key_to": key_to, "includes_key": include_key}, f"{verb} to {to}")
    if key_to:
        say(f"it opens only with --key-file {key_to}; keep the two apart")


@command(owner=(), examples="casstore erasure-log /elsewhere/erasures.jsonl")
@click.argument("to", metavar="FILE")
@json_option
def erasure_log(options: SharedOptions, to: str, as_json: bool) -> None:
    """Write the signed log that keeps erased data erased after a restore.

    Write it after each erasure, and keep it apart from the backups. It replaces an older log.
    """
    records = options.open_store().admin.erasure_log(to)
    show_result(as_json, {"to": to, "records": records}, f"wrote {wording.count(records, 'record')} to {to}")


@command(
    owner=(),
    examples="""
    casstore restore /backups/monday ./store --erasures /elsewhere/erasures.jsonl
    casstore restore /backups/monday ./store --erasures erasures.jsonl --secret-file leaked-key.txt
    """,
)
@click.argument("source", metavar="BACKUP")
@click.argument("to", metavar="FOLDER")
@click.option("--erasures", metavar="FILE", help="The newest log that erasure-log wrote.")
@click.option("--no-erasures", is_flag=True, help="Replay nothing, so that data erased since comes back.")
@click.option(
    "--secret-file", "paths", metavar="FILE", multiple=True, help="A scrubbed text that it asks for."
)
@click.option(
    "--policy", "settings", metavar="FILE", help="The casstore.toml whose rules a later rescan had."
)
@click.option("--skip-scrubs", is_flag=True, help="Do not repeat the scrubs whose text is not given.")
@json_option
def restore(
    options: SharedOptions,
    source: str,
    to: str,
    erasures: str | None,
    no_erasures: bool,
    paths: tuple[str, ...],
    settings: str | None,
    skip_scrubs: bool,
    as_json: bool,
) -> None:
    """Make a new store from a backup, and repeat the erasures and holds that came later.

    A scrub is repeated from its fingerprints. Give any text that was too short for one with --secret-file,
    or a terminal asks for it.
    """
    if no_erasures == (erasures is not None):
        raise click.UsageError(
            "give --erasures, or else --no-erasures to let what was erased since come back"
        )
    if options.store not in (None, to):
        raise click.UsageError("restore makes its store in FOLDER, and takes no other --store")
    policy = casstore.load_settings(expanded(settings)).policy if settings else None
    attempt = partial(
        casstore.restore, source, to, erasures=erasures, key=options.key, actor=options.actor, policy=policy
    )
    secrets: list[str | None] = [read_text(path, "the secret") for path in paths]
    while True:
        try:
            with busy("restoring"):
                report = attempt(secrets=secrets)
            break
        except casstore.SecretsNeeded as needed:
            if not (skip_scrubs or sys.stdin.isatty()):
                raise Failure(f"{needed}, with --secret-file; or pass --skip-scrubs") from None
            secrets += [None if skip_scrubs else _ask(scrub) for scrub in needed.scrubs]
    for warning in report.warnings:
        say(f"warning: {warning}")
    if written := report.log_written_at:
        say(f"the erasure log is from {written:%Y-%m-%d %H:%M} UTC; repeat any erasure that came after that")
    show_result(
        as_json,
        report,
        f"restored to {without_passwords(to)}, and replayed {wording.count(report.replayed, 'later record')}",
    )


def _ask(scrub: str) -> str | None:
    return ask_unseen(f"the text of scrub {scrub}, or nothing to skip it") or None


@command(
    owner=(),
    examples="""
    casstore copy ./store postgresql://app@db/agents --to-objects s3://bucket/chunks
    casstore copy postgresql://app@db/agents ./store --objects s3://bucket/chunks
    """,
)
@click.argument("source", metavar="SRC")
@click.argument("to", metavar="DST")
@click.option("--to-objects", metavar="URL", help="The s3:// URL for the new store's chunks.")
@key_to_option
@include_key_option
@json_option
def copy(
    options: SharedOptions,
    source: str,
    to: str,
    to_objects: str | None,
    key_to: str | None,
    include_key: bool,
    as_json: bool,
) -> None:
    """Copy a store to another folder or engine.

    The copy has the same master key, refs, history, holds and audit log. --objects belongs to SRC. A
    copy into a folder treats the key as backup does.
    """
    options.take("store", source)
    admin = options.open_store().admin
    with busy("copying"):
        admin.copy(to, objects=to_objects, key_to=key_to, include_key=include_key)
    _report_copy("copied", to, key_to, include_key, as_json)
