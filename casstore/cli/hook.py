"""`hook`: offloading for Claude Code."""

import json
import shlex
import sys
from pathlib import Path

import click

import casstore

from ..adapters import session_id_for
from ..adapters.claude_code import EVENTS, respond
from ..adapters.offloader import MAX_BYTES, Offloader
from ..adapters.tools import MIN_BYTES
from .command import SharedOptions, command
from .exits import NO, Failure, explain
from .inputs import expanded
from .output import show_json, without_passwords, write

_TIMEOUT_SECONDS = 600
"""A hook that times out leaves the raw result, so this must outlast the waits for a locked store."""


@command(
    examples="""
    casstore hook --settings                   # prints what to add to .claude/settings.json
    casstore hook --settings --subject alice
    """
)
@click.option("--settings", is_flag=True, help="Print the settings that install it, as on a terminal.")
@click.option(
    "--max-bytes",
    type=click.IntRange(MIN_BYTES),
    default=MAX_BYTES,
    metavar="N",
    help=f"The most text in one result. By default {MAX_BYTES}.",
)
@click.option("--json", is_flag=True, expose_value=False, help="No effect: it speaks JSON already.")
def hook(options: SharedOptions, settings: bool, max_bytes: int) -> None:
    """Redact and offload the results of Claude Code's tools, as its hook.

    It reads one event from stdin. After a tool runs, the result loses its secrets, and a large one is stored
    and replaced with a preview. Before one runs, a call that would write a marker back is refused. Results go
    to the session that has Claude Code's id, unless --session names one.
    """
    if settings or sys.stdin.isatty() or not (data := sys.stdin.buffer.read()).strip():
        show_json(_settings(options, max_bytes))
        return
    try:
        answer = _answer(options, json.loads(data.decode(errors="replace")), max_bytes)
    except Exception as error:  # Claude Code takes the usual status of an error, 2, as an order to block.
        is_garbled = isinstance(error, json.JSONDecodeError)
        raise Failure("stdin is not a hook's event in JSON" if is_garbled else explain(error), NO) from None
    if answer:
        write(json.dumps(answer).encode() + b"\n")


def _answer(options: SharedOptions, event: object, max_bytes: int) -> object:
    if not isinstance(event, dict) or not (id := options.session or event.get("session_id")):
        raise Failure("stdin is not a hook's event: it has no session_id")
    options.session = session_id_for(str(id))
    reader = _command_line(options, "store", "objects", "key_file", "workspace", "session", "subject")
    advice = (
        "\n[This is a preview. For the rest, put `grep -m 20 PATTERN REF` or "
        f"`page REF --line N --max-bytes {max_bytes // 2}`, with the ref above, after this command: "
        f"{without_passwords(reader)}]"
    )
    # A call with no marker needs no store, and a result is redacted even if the store cannot be opened.
    try:
        policy = casstore.settings_at(options.location).policy
    except casstore.CasstoreError:  # Opening the store meets the same error, and the answer reports it.
        policy = casstore.Policy()
    return respond(
        event,
        Offloader(lambda: options.session_in(options.open_store(create=True)), policy, max_bytes, advice),
    )


def _settings(options: SharedOptions, max_bytes: int) -> object:
    line = _command_line(options, "store", "objects", "key_file", "actor", "workspace", "session", "subject")
    if without_passwords(line) != line:
        raise Failure("a password must not go in the settings; give that URL in CASSTORE_STORE instead")
    line += " hook" + f" --max-bytes {max_bytes}" * (max_bytes != MAX_BYTES)
    entry = {"matcher": "*", "hooks": [{"type": "command", "command": line, "timeout": _TIMEOUT_SECONDS}]}
    return {"hooks": {event: [entry] for event in EVENTS}}


def _command_line(options: SharedOptions, *parts: str) -> str:
    """This program with those of these options that were given, in a form that works from any folder."""
    script = Path(sys.argv[0])
    words = [str(script.absolute())] if script.name == "casstore" else [sys.executable, "-Pm", "casstore"]
    for part in parts:
        if value := getattr(options, part):
            is_path = part in ("store", "key_file") and "://" not in value
            words += ["--" + part.replace("_", "-"), str(expanded(value).absolute()) if is_path else value]
    return shlex.join(words)
