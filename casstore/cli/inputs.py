"""What the user hands in: files, standard input, secrets and answers. A path of `-` is standard input."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

import click

from .exits import Failure
from .output import say

PIECE_BYTES = 1 << 20
_MAX_SECRET_BYTES = 1 << 20

input_argument = click.argument("path", metavar="[FILE|-]", default="-", type=click.Path(readable=False))


def expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def open_input(path: str) -> AbstractContextManager[BinaryIO]:
    if path != "-":
        return expanded(path).open("rb")
    if sys.stdin.isatty():
        say("reading from the terminal; end with Ctrl-D")
    os.set_blocking(sys.stdin.fileno(), True)  # Some parents leave it otherwise, and a pause is not the end.
    return nullcontext(sys.stdin.buffer)


def pieces(file: BinaryIO | BufferedIOBase) -> Iterator[bytes]:
    """Read in pieces, and stop at a short one. Reading on would make a terminal wait for a second Ctrl-D."""
    for piece in iter(partial(file.read, PIECE_BYTES), b""):
        yield piece
        if len(piece) < PIECE_BYTES:
            return


def size_of(file: BinaryIO) -> int | None:
    facts = os.fstat(file.fileno())
    return facts.st_size if stat.S_ISREG(facts.st_mode) else None


def read_text(path: str, what: str) -> str:
    """A secret or key, without the BOM, CRLF and outer white space that editors and `echo` add."""
    if path == "-" and sys.stdin.isatty():
        return ask_unseen(what)
    try:
        with open_input(path) as file:
            data = file.read(_MAX_SECRET_BYTES + 1)
    except OSError as error:  # The path is left out: it may be the secret, given in its place.
        raise Failure(f"cannot read the file that should hold {what}: {error.strerror}") from None
    source = "standard input" if path == "-" else path
    if len(data) > _MAX_SECRET_BYTES:
        raise Failure(f"{source} is over 1 MiB; it should hold only {what}")
    text = data.decode("utf-8-sig", "replace")
    if "\ufffd" in text or "\0" in text:
        raise Failure(f"{source} is not UTF-8 text; save {what} as UTF-8")
    if not text.strip():
        raise Failure(f"{source} is empty; it should hold {what}")
    return text.replace("\r\n", "\n").strip()


def ask_unseen(what: str) -> str:
    from getpass import getpass

    return getpass(f"Paste {what} (it will not be shown): ", sys.stderr).strip()
