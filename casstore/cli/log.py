"""`log`."""

from textwrap import indent

import click

import casstore

from ..display import inert_line, inert_text
from . import wording
from .command import SharedOptions, command, json_option
from .output import say, show_json, styled, write
from .targets import find_session, short

_MAX_LINES, _MAX_CHARACTERS = 20, 2000

_COLORS = {"user": "green", "assistant": "cyan", "tool": "yellow"}


@command(
    examples="""
    casstore log chat-1
    casstore log chat-1 --last 20 --full | less
    """
)
@click.argument("id", metavar="[SESSION]", required=False)
@click.option("-n", "--last", type=click.IntRange(0), metavar="N", help="Only the newest N messages.")
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="Only those after message #N.")
@click.option("--full", is_flag=True, help="Do not shorten long messages.")
@json_option
def log(
    options: SharedOptions, id: str | None, last: int | None, after: int, full: bool, as_json: bool
) -> None:
    """Show a session's conversation, oldest message first."""
    options.take("session", id)
    session = find_session(options.open_store(), options)
    messages = session.conversation(after=after, last=last)
    if as_json:
        write(b"[")  # One at a time, so that memory does not grow with the conversation.
        for count, each in enumerate(messages):
            write(b"," if count else b"")
            show_json(each)
        write(b"]\n")
        return
    message = None
    for message in messages:
        label = message.role if message.kind == "message" else f"{message.role} ({message.kind})"
        facts = (
            f"#{message.sequence}",
            wording.minute(message.time) if message.time else "",
            short(message.ref) if message.ref else "",
            inert_line(" ".join(filter(None, (part.tool_call_id for part in message.parts)))),
        )
        heading = styled(inert_line(label), color=_COLORS.get(message.role), bold=True)
        # The indent keeps content from passing for another message's heading.
        body = "".join(f"    {line}".rstrip() + "\n" for line in _body(session, message, full).splitlines())
        write(f"{heading}  {'  '.join(filter(None, facts))}\n{body}\n".encode())
    if message is None and last != 0 and not after:
        say(f"session {session.id!r} has no messages; casstore ls lists its payloads")


def _body(session: casstore.Session, message: casstore.ConversationMessage, full: bool) -> str:
    if not message.parts:
        return f"[{wording.state(message) or 'no content'}]"
    if message.ref and message.content == message.ref and (message.truncated or message.role == "tool"):
        return inert_text(session.preview(message.ref))
    text = "\n".join(_words(part, message.kind) for part in message.parts).strip("\n")
    shown = text if full else "\n".join(text[:_MAX_CHARACTERS].split("\n")[:_MAX_LINES])
    if len(shown) < len(text) and message.ref:
        shown += f"\n[... {wording.size(message.ref.size)} in all: casstore get {short(message.ref)}]"
    elif len(shown) < len(text):
        shown += f"\n[... {len(text):,} characters in all: add --full]"
    return inert_text(shown)


def _words(part: casstore.Part, kind: str) -> str:
    if part.tool and part.kind == "tool_call":
        return f"name: {part.tool}\ninput:\n{indent(part.text, '  ')}"
    if part.text and (part.kind in ("message", "data") or kind.endswith(part.kind)):
        return part.text
    return f"[{part.kind}] {part.text}"
