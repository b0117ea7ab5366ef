"""`ls` and `sessions`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import takewhile

import click
from msgspec.structs import replace

import casstore

from . import wording
from .command import SharedOptions, command, json_option, limit_option
from .output import show, show_json, show_table
from .pages import first_page, paged
from .targets import enter, find_payload, find_session, short
from .wording import before_option, is_between, since_option

_MAX_LABELS = 1000
_LABEL_CHARACTERS = 80


@command(
    examples="""
    casstore ls
    casstore ls --session chat-1 --since yesterday
    casstore ls --subject alice --json
    """
)
@since_option
@before_option
@limit_option
@click.option("--after", metavar="REF", help="Go on from beyond this payload.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the refs.")
@json_option
def ls(
    options: SharedOptions,
    since: datetime | None,
    before: datetime | None,
    limit: int | None,
    after: str | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """List payloads, oldest first.

    It covers every session, unless the shared options name fewer.
    With --session, a page is quick however many there are.
    """
    store = options.open_store()
    last = None if after is None else find_payload(store, options, after)[1]
    if options.session:
        listed = paged(find_session(store, options).payloads, last, limit)
    else:
        every = sorted(_payloads(store, options, since), key=_order)
        listed = (info for info in every if last is None or _order(info) > _order(last))
    found = (info for info in listed if is_between(info.time, since, before))
    payloads = first_page(found, limit, lambda info: info.ref.ref)
    if as_json:
        show_json(payloads)
    elif quiet:
        show(*(info.ref.ref for info in payloads))
    else:
        spell = short if sys.stdout.isatty() else str
        show_table(
            ["ref", "stored", ">size", ">lines", "session", "name"],
            (
                (
                    spell(info.ref),
                    wording.minute(info.time),
                    "replaced" if info.replacement else wording.state(info) or wording.size(info.size),
                    f"{info.lines:,}",
                    info.ref.session_id,
                    info.name,
                )
                for info in payloads
            ),
            "no payloads",
        )


def _order(info: casstore.PayloadInfo) -> tuple[datetime, str, str, int, bool, str]:
    return info.time, info.ref.workspace_id, info.ref.session_id, info.serial, not info.revoked, info.ref.ref


def _payloads(
    store: casstore.Store, options: SharedOptions, since: datetime | None
) -> Iterator[casstore.PayloadInfo]:
    for info in store.sessions(workspace=options.workspace, subject=options.subject):
        if info.payloads and is_between(info.updated_at, since, None):
            # The session was erased since it was listed.
            with suppress(casstore.SessionNotFound, casstore.SessionTombstoned):
                yield from enter(store, info.workspace, info.id, info.subject).payloads()


@command(
    examples="""
    casstore sessions --subject alice
    casstore sessions --before '90 days ago' --json
    """
)
@since_option
@before_option
@limit_option
@click.option("--after", metavar="CURSOR", help="Go on from where an earlier page said.")
@json_option
def sessions(
    options: SharedOptions,
    since: datetime | None,
    before: datetime | None,
    limit: int | None,
    after: str | None,
    as_json: bool,
) -> None:
    """List sessions, most recently written first."""
    store = options.open_store()
    read = partial(store.sessions, workspace=options.workspace, subject=options.subject, id=options.session)
    recent = takewhile(lambda info: is_between(info.updated_at, since, None), paged(read, after, limit))
    found = (info for info in recent if is_between(info.updated_at, None, before))
    listed = first_page(found, limit, lambda info: info.cursor)
    listed = list(_labelled(store, listed))
    if as_json:
        show_json(listed)
        return
    show_table(
        ["session", "workspace", "subject", "written", ">payloads", ">size", "title"],
        (
            (
                info.id,
                info.workspace,
                info.subject,
                wording.minute(info.updated_at),
                f"{info.payloads:,}",
                wording.size(info.size),
                info.title,
            )
            for info in listed
        ),
        "no sessions",
    )


def _labelled(store: casstore.Store, listed: list[casstore.SessionInfo]) -> Iterator[casstore.SessionInfo]:
    """The user's first words stand in for a title. Each costs a read, so only the top of a list gets them."""
    for row, info in enumerate(listed):
        label = info.title
        if not label and row < _MAX_LABELS:
            with suppress(casstore.CasstoreError):  # One that is damaged, fenced or gone is still listed.
                session = store.session(info.id, workspace=info.workspace, subject=info.subject)
                label = " ".join(session.first_user_message()[:1000].split())
            if len(label) > _LABEL_CHARACTERS:
                label = label[: _LABEL_CHARACTERS - 3] + "..."
        yield replace(info, title=label)
