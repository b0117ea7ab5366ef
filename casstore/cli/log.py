"""`log`."""

from collections.abc import Iterator
from contextlib import suppress

import click
import msgspec

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .output import inert_line, inert_text, say, show_json, styled, write
from .targets import find_session, short

MAX_LINES, MAX_CHARACTERS = 20, 2000

_COLORS = {"user": "green", "assistant": "cyan", "tool": "yellow"}
# What a chat API wraps around the words, and the heading or the words themselves say already.
_WRAPPING = {"type", "role", "id", "call_id", "status", "annotations"}


@command(
    examples="""
    casstore log chat-1
    casstore log chat-1 --last 20 --full | less
    """
)
@click.argument("id", metavar="[SESSION]", required=False)
@click.option("-n", "--last", type=click.IntRange(0), metavar="N", help="Only the newest N messages.")
@click.option("--full", is_flag=True, help="Do not shorten long messages.")
@json_option
def log(options: SharedOptions, id: str | None, last: int | None, full: bool, as_json: bool) -> None:
    """Show a session's conversation, oldest message first."""
    options.take("session", id)
    session = find_session(options.open_store(), options)
    messages = session.messages(last)
    if as_json:
        show_json(messages)
        return
    for message in messages:
        label = message.role if message.kind == "message" else f"{message.role} ({message.kind})"
        facts = (
            f"#{message.sequence}",
            wording.minute(message.time),
            short(message.ref) if message.ref else "",
        )
        heading = styled(inert_line(label), color=_COLORS.get(message.role), bold=True)
        # The indent keeps content from passing for another message's heading.
        body = "".join(f"    {line}".rstrip() + "\n" for line in _body(session, message, full).splitlines())
        write(f"{heading}  {'  '.join(facts).rstrip()}\n{body}\n".encode())
    if not messages and last != 0:
        say(f"session {session.id!r} has no messages; casstore ls lists its payloads")


def _body(session: casstore.Session, message: casstore.StoredMessage, full: bool) -> str:
    content = message.content
    if message.ref is None or wording.state(message):
        return f"[{wording.state(message) or 'no content'}]"
    if isinstance(content, casstore.ContentRef):
        return inert_text(session.preview(content))
    if message.kind.endswith("tool_call") and isinstance(content, dict):
        content = {name: part for name, part in content.items() if name not in _WRAPPING}
    text = "\n".join(_outline(content, "")).strip("\n")
    shown = text if full else "\n".join(text[:MAX_CHARACTERS].split("\n")[:MAX_LINES])
    if len(shown) < len(text):
        shown += f"\n[... {wording.size(message.ref.size)} in all: casstore get {short(message.ref)}]"
    return inert_text(shown)


def _outline(value: object, indent: str) -> Iterator[str]:
    """A JSON value as indented text, in which strings have their line breaks and no quotes."""
    value = _unwrap(value)
    if isinstance(value, dict) and value:
        for name, part in value.items():
            if part is not None:
                lines = list(_outline(part, indent + "  "))
                is_brief = len(lines) == 1 and not isinstance(_unwrap(part), dict)
                yield f"{indent}{name}: {lines[0].lstrip()}" if is_brief else f"{indent}{name}:"
                yield from () if is_brief else lines
    elif isinstance(value, list) and value:
        for part in value:
            for number, line in enumerate(_outline(part, indent + "  ")):
                yield line if number else f"{indent}- {line[len(indent) + 2 :]}"
    else:
        yield from (indent + line for line in _text(value).split("\n"))


def _unwrap(value: object) -> object:
    """The words alone, of a message or part that holds nothing else."""
    while True:
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        elif isinstance(value, dict) and not {"type", "role"}.isdisjoint(value):
            rest = [name for name, part in value.items() if name not in _WRAPPING and part is not None]
            if rest not in (["content"], ["text"]):
                return value
            value = value[rest[0]]
        else:
            return value


def _text(value: object) -> str:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return f"[{wording.count(len(value), 'byte')} of binary data]"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
