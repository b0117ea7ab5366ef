"""Exit statuses, and the one line that each failure becomes."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

import casstore

from .output import say, without_passwords

NO = 1
"""Nothing matched, a check failed, or the user declined."""
ERROR = 2
INCOMPLETE = 3
"""An erasure left something, under a legal hold or a retention class."""
SIGNALLED = 128
"""The signal's number is added to this, as shells do."""

# The library's arguments whose names mean nothing on a command line.
_FIELDS = {
    "to": "destination",
    "erasures": "erasure log",
    "public_key": "public key",
    "key_to": "--key-to",
    "include_key": "--include-key",
}


class Failure(Exception):
    """Ends the command with this message."""

    def __init__(self, message: str, status: int = ERROR) -> None:
        super().__init__(message)
        self.status = status


def status_of(work: Callable[[], int | None]) -> int:
    try:
        return work() or 0
    except (click.Abort, KeyboardInterrupt):
        return SIGNALLED + signal.SIGINT
    except Exception as error:
        complain(explain(error))
        return error.status if isinstance(error, Failure) else ERROR


def complain(message: str) -> None:
    with suppress(OSError):  # There is nowhere else to report it.
        say(f"casstore: {without_passwords(message)}")  # The message may quote a misplaced URL.


def explain(error: Exception) -> str:
    match error:
        case click.UsageError(ctx=click.Context() as ctx):
            return f"{_sentence(error)} (see {ctx.command_path} --help)"
        case click.ClickException():
            return _sentence(error)
        case casstore.WrongKey(reason=reason):
            return f"{reason}; give the store's key with --key-file, CASSTORE_KEY or CASSTORE_KEY_FILE"
        case casstore.PrincipalMismatch(reason="it belongs to another subject"):
            return f"{error}; check --subject, or choose another --session or --workspace"
        case casstore.ValidationError(field="master key"):
            return (
                "the store's folder holds its master key, so say where that goes: --key-to FILE keeps it "
                "apart from the copy, and --include-key puts it in, so anyone with the copy can read it"
            )
        case casstore.ValidationError(field=field, reason=reason) if field in _FIELDS:
            return f"invalid {_FIELDS[field]}: {reason}"
        case Failure() | casstore.CasstoreError():
            return str(error)
        case OSError():
            return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    if sys.flags.dev_mode:
        raise error
    # The error's own text could hold content, so only its type is shown.
    return f"unexpected {type(error).__name__}; set PYTHONDEVMODE=1 to see where, and please report it"


@contextmanager
def passing_closed_pipe() -> Iterator[None]:
    """Exit quietly when stdout's reader has closed the pipe, with the status that `cat` would have."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(SIGNALLED + signal.SIGPIPE) from None


def _sentence(error: click.ClickException) -> str:
    message = " ".join(error.format_message().split()).removesuffix(".")
    return message[:1].lower() + message[1:]
