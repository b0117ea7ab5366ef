"""`put`, `get`, `page`, `preview` and `stat`."""

import sys
from pathlib import Path

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .inputs import input_argument, open_input, pieces, size_of
from .output import counted, progress, say, show, show_content, show_fields, show_json, show_json_content
from .targets import find_payload

retention_option = click.option(
    "--retention",
    type=click.Choice(["session", "compliance"], case_sensitive=False),
    default="session",
    help="With compliance, it outlives its session's erasure.",
)


@command(
    examples="""
    make 2>&1 | casstore put - --name build
    casstore put report.json --session chat-1 --subject alice
    """
)
@input_argument
@click.option("--name", metavar="TEXT", help="A label for listings. By default, the file's name.")
@retention_option
@json_option
def put(options: SharedOptions, path: str, name: str | None, retention: str, as_json: bool) -> None:
    """Store a file or standard input, and print its ref.

    Secrets are removed first, and counted on stderr. The ref is printed once the content is durable.
    """
    if name is None:
        name = "" if path == "-" else Path(path).name
    with open_input(path) as file, progress("storing", in_bytes=True) as report:
        session = options.session_in(options.open_store(create=True))
        ref = session.put(counted(pieces(file), size_of(file), report), name=name, retention=retention)
    info = session.stat(ref)
    report_changes(info)
    if as_json:
        show_json(info)
    else:
        show(ref.ref)


def report_changes(info: casstore.PayloadInfo) -> None:
    """Say how what was stored differs from what was given."""
    if info.redactions:
        say(wording.redactions(info.redactions))
    if info.hash_only:
        say("the store's policy keeps only the size and digest, not the content")


@command(
    examples="""
    casstore get ctxp_3fa9 > build.log
    casstore get 3fa9 | tail
    """
)
@click.argument("ref")
@json_option
def get(options: SharedOptions, ref: str, as_json: bool) -> None:
    """Print a payload.

    A pipe or a file gets its exact bytes. On a terminal, control characters are shown as escapes.
    """
    session, info = find_payload(options.open_store(), options, ref)
    is_to_file = size_of(sys.stdout.buffer) is not None  # What reads a pipe may be using the terminal.
    with session.open(info.ref) as file, progress("reading", in_bytes=True) as report:
        content = counted(pieces(file), info.size, report) if is_to_file else pieces(file)
        if as_json:
            show_json_content(content, lambda: {"payload": info})
        else:
            show_content(content)


@command(
    examples="""
    casstore page 3fa9
    casstore page 3fa9 --line 1200 --max-bytes 4000
    """
)
@click.argument("ref")
@click.option("-l", "--line", type=click.IntRange(1), metavar="N", help="Start at this line.")
@click.option("--offset", type=click.IntRange(0), metavar="N", help="Start at this byte.")
@click.option("--max-bytes", default=16384, metavar="N", show_default=True, help="The most to print.")
@json_option
def page(
    options: SharedOptions, ref: str, line: int | None, offset: int | None, max_bytes: int, as_json: bool
) -> None:
    """Print one page of a payload.

    Stderr says how to get the next.
    """
    session, info = find_payload(options.open_store(), options, ref)
    found = session.page(info.ref, line=line, offset=offset, max_bytes=max_bytes)
    if as_json:
        show_json(found)
        return
    show_content([found.text.encode()])
    if found.next_offset is not None:
        last = found.line + found.text.count("\n", 0, -1)
        follow = f"casstore page {ref} --offset {found.next_offset}"
        say(f"lines {found.line:,} to {last:,} of {info.lines:,}; next: {follow}")
    elif not found.text:
        say(f"nothing there: it has {wording.count(info.lines, 'line')}, {wording.count(info.size, 'byte')}")


@command(examples="casstore preview 3fa9")
@click.argument("ref")
@click.option("--max-bytes", default=2048, metavar="N", show_default=True, help="The most to print.")
@json_option
def preview(options: SharedOptions, ref: str, max_bytes: int, as_json: bool) -> None:
    """Print a payload's size, and the excerpts that say most."""
    session, info = find_payload(options.open_store(), options, ref)
    text = session.preview(info.ref, max_bytes)
    if as_json:
        show_json({"payload": info, "preview": text})
    else:
        show_content([text.encode()])


@command(examples="casstore stat 3fa9 --json")
@click.argument("ref")
@json_option
def stat(options: SharedOptions, ref: str, as_json: bool) -> None:
    """Print what is known about a payload, even a revoked one."""
    _, info = find_payload(options.open_store(), options, ref)
    if as_json:
        show_json(info)
        return
    show_fields(
        {
            "ref": info.ref,
            "name": info.name,
            "state": wording.state(info),
            "replaced by": info.replacement,
            "size": f"{wording.count(info.size, 'byte')}, {wording.count(info.lines, 'line')}",
            "sha256": info.sha256,
            "redacted": wording.by_rule(info.redactions),
            "stored": wording.instant(info.time),
            "retention": info.retention,
            "workspace": info.ref.workspace_id,
            "session": info.ref.session_id,
            "subject": info.ref.subject_id,
            "serial": info.serial,
        }
    )
