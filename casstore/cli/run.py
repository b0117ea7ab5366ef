"""`run`: running a command and storing its output."""

import os
import select
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

import casstore

from .command import SharedOptions, command, json_option
from .exits import SIGNALLED, Failure, explain
from .inputs import PIECE_BYTES
from .output import show_content, show_json
from .payloads import report_changes, retention_option

# As with env and timeout, since every lower status is the command's own.
_NOT_STORED, _NOT_RUNNABLE, _NOT_FOUND = 125, 126, 127

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_STOPPING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.1
_MAX_NAME_CHARACTERS = 1000


@command(
    examples="""
    casstore run -- pytest -x
    casstore run --session chat-1 -- sh -c 'make && make test'
    """,
    allow_interspersed_args=False,
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--name", metavar="TEXT", help="A label for listings. By default, the command.")
@click.option("--max-bytes", type=click.IntRange(128), default=2048, metavar="N", help="The preview's size.")
@retention_option
@json_option
def run(
    options: SharedOptions,
    words: tuple[str, ...],
    name: str | None,
    max_bytes: int,
    retention: str,
    as_json: bool,
) -> int:
    """Run a command, store its output, and print a preview.

    Its stdout and stderr become one payload, even if it is interrupted. The exit status is the command's,
    or 128 plus the signal that ended it; 125 means that the output could not be stored.
    """
    child = _Child()
    try:
        store = options.open_store(create=True)
        session = options.session_in(store)
        writer = session.writer(name=_name(store, words) if name is None else name, retention=retention)
        with child.sharing_signals():
            status = child.run(words, writer)
        assert writer.ref
        info = session.stat(writer.ref)
        shown = f"{info.ref}\n" if info.hash_only else session.preview(info.ref, max_bytes)
    except (casstore.CasstoreError, OSError) as error:
        raise Failure(explain(error), _NOT_STORED) from None
    with suppress(BrokenPipeError):
        if as_json:
            show_json({"status": status, "payload": info, "preview": shown})
        else:
            show_content([shown.encode()])
        report_changes(info)
    return status


def _name(store: casstore.Store, words: tuple[str, ...]) -> str:
    """The command line as a name. Redaction comes before cutting, since half a secret would be missed."""
    return store.policy.redact(os.fsencode(shlex.join(words))).decode(errors="replace")[:_MAX_NAME_CHARACTERS]


class _Child:
    """The running command. Signals are passed on to it, while this process stays to store its output."""

    def __init__(self) -> None:
        # Listed before the store is open, because LMDB leaves its own file inheritable.
        self._files = list(_inherited_files())
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped_by: int | None = None

    @contextmanager
    def sharing_signals(self) -> Iterator[None]:
        # An ignored signal, as under nohup, must stay ignored so that the command inherits that.
        heeded = [number for number in _STOPPING if signal.getsignal(number) is not signal.SIG_IGN]
        before = {number: signal.signal(number, self._pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run(self, words: tuple[str, ...], writer: casstore.PayloadWriter) -> int:
        try:
            process = subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, pass_fds=self._files
            )
        except OSError as error:
            writer.abort()
            status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
            raise Failure(f"cannot run {words[0]}: {error.strerror}", status) from None
        self._process = process
        if self._stopped_by:  # A signal arrived while the command was starting.
            process.send_signal(self._stopped_by)
        with process, writer:
            writer.writelines(self._output(process))
        return process.returncode if process.returncode >= 0 else SIGNALLED - process.returncode

    def _output(self, process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
        """Read the output to its end, or until a stopped command exits, as its children may hold the pipe."""
        assert process.stdout
        pipe, is_last = process.stdout.fileno(), False
        while not is_last:
            is_last = self._stopped_by is not None and process.poll() is not None
            if select.select([pipe], [], [], _POLL_SECONDS)[0]:
                if not (piece := os.read(pipe, PIECE_BYTES)):
                    return
                yield piece

    def _pass_on(self, number: int, frame: object) -> None:
        self._stopped_by = number
        # A terminal signals the command itself, and many take a second Ctrl-C to mean "skip the clean-up".
        if self._process and not (number in _FROM_KEYBOARD and _has_keyboard()):
            self._process.send_signal(number)


def _inherited_files() -> Iterator[int]:
    """What the shell opened for the command, such as `<(...)`."""
    for path in list(Path("/dev/fd").iterdir()):
        with suppress(OSError):  # One descriptor was the listing's own, and is closed by now.
            if os.get_inheritable(int(path.name)):
                yield int(path.name)


def _has_keyboard() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
