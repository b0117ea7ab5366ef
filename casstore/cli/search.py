"""`search`, and `grep` without a ref: looking through many sessions."""

import sys
from collections.abc import Iterator
from datetime import datetime

import click

import casstore

from ..display import inert_line
from . import wording
from .command import SharedOptions, command, json_option
from .exits import NO
from .output import busy, say, show_json, styled, write
from .targets import find_payload, find_session, short
from .wording import before_option, since_option


@command(
    examples="""
    casstore search why did the deploy fail
    casstore search --subject alice --since 30d '"refund policy"'
    casstore search --ref 3fa9 timeout
    """
)
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--ref", metavar="REF", help="Rank the passages of this payload alone.")
@since_option
@before_option
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=10, metavar="N", help="The best N, and not 10."
)
@json_option
def search(
    options: SharedOptions,
    words: tuple[str, ...],
    ref: str | None,
    since: datetime | None,
    before: datetime | None,
    limit: int,
    as_json: bool,
) -> int:
    """Find the passages that best answer some words or a question.

    It covers the messages, payloads and titles of every session, unless the shared options name fewer. The
    exit status is 1 if nothing matched.
    """
    if (ref or options.session) and (since or before):
        raise click.UsageError("--since and --before cannot be given with --session or --ref")
    store, query = options.open_store(), " ".join(words)
    with busy("searching"):
        if ref:
            session, info = find_payload(store, options, ref)
            matches = session.search(query, limit=limit, ref=info.ref)
        elif options.session:
            matches = find_session(store, options).search(query, limit=limit)
        else:
            matches = store.admin.search(
                query,
                workspace=options.workspace,
                subject=options.subject,
                since=since,
                before=before,
                limit=limit,
            )
    if as_json:
        show_json(matches)
    elif matches:
        write("\n".join(map(_described, matches)).encode())
    else:
        say("no matches")
    return 0 if matches else found_nothing(store, options)


def found_nothing(store: casstore.Store, options: SharedOptions) -> int:
    """A misspelt name must not pass for a person of whom nothing is said."""
    named = {"workspace": options.workspace, "subject": options.subject, "session": options.session}
    given = " ".join(f"--{option} {name!r}" for option, name in named.items() if name)
    if given and not store.sessions(
        workspace=options.workspace, subject=options.subject, id=options.session, limit=1
    ):
        say(f"no session fits {given}; casstore sessions lists them")
    return NO


def mention_line(mention: "casstore.Mention") -> bytes:
    """Fields are parted by tabs, and no field has one."""
    place = mention.place if mention.ref is None else _spelt(mention.ref)
    place += " (name)" * (mention.place == "payload names")
    fields = mention.workspace, mention.subject, mention.session, f"{place}:{mention.line}"
    where = "\t".join(inert_line(field) or "-" for field in fields)
    return f"{styled(where, color='green')}\t{inert_line(mention.text)}\n".encode()


def _described(match: "casstore.Match") -> str:
    places = [wording.owner(match.workspace, match.session, match.subject)]
    if match.sequence is not None:
        places.append(f"message {match.sequence} ({match.role})")
    if match.ref:
        places.append(f"{_spelt(match.ref)} line {match.line}")
    places += ["title"] * (match.kind == "title")
    heading = inert_line(", ".join([*places, wording.minute(match.time)]))
    return f"{styled(heading, color='green')}\n    {''.join(_highlighted(match))}\n"


def _highlighted(match: "casstore.Match") -> Iterator[str]:
    text, done = match.text.replace("\n", " ").replace("\t", " "), 0
    for start, end in match.highlights:
        yield inert_line(text[done:start]) + styled(inert_line(text[start:end]), bold=True)
        done = end
    yield inert_line(text[done:])


def _spelt(ref: casstore.ContentRef) -> str:
    return short(ref) if sys.stdout.isatty() else ref.ref
