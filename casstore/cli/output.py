"""Writing results to stdout, and messages and progress to stderr.

Everything is made *inert*, so that it cannot steer a terminal, except content that goes to a pipe or file.
"""

import codecs
import os
import re
import sys
import time
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TextIO

import click
import msgspec

from ..display import inert_json, inert_line, inert_text

_MIN_LAST_COLUMN = 12


Report = Callable[[int, int | None], object]
"""Takes how much is done, and how much there is if that is known."""

QUIET_SECONDS = 0.5


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^\s:/]*:).+(?=@)|(password=)[^\s&]+", r"\1\2***", text)


def say(message: str, end: str = "\n") -> None:
    """One line of stderr."""
    _send(sys.stderr, f"{inert_line(message)}{end}".encode())


def write(data: bytes) -> None:
    """Bytes that are already fit for wherever stdout goes."""
    _send(sys.stdout, data)


def show(*lines: str) -> None:
    write("".join(f"{inert_line(line)}\n" for line in lines).encode())


def show_content(pieces: Iterable[bytes]) -> None:
    """Write content exactly to a pipe or a file. A terminal gets inert text, ending in a newline."""
    if not sys.stdout.isatty():
        for piece in pieces:
            write(piece)
        return
    text = "\n"
    for text in codecs.iterdecode(pieces, "utf-8", "backslashreplace"):
        write(inert_text(text).encode())
    if not text.endswith("\n"):
        write(b"\n")


def json_line(value: object) -> bytes:
    """A value as one line of JSON, with bytes in base64."""
    return inert_json(_encode(value)).encode() + b"\n"


def show_json(value: object) -> None:
    write(inert_json(_encode(value, indent=2)).encode() + b"\n")


def show_result(as_json: bool, facts: object, *lines: str) -> None:
    if as_json:
        show_json(facts)
    else:
        show(*lines)


def show_json_content(pieces: Iterable[bytes], facts: Callable[[], dict[str, object]]) -> None:
    """One object: `content` in base64, which is streamed, and then the facts that are known by its end."""
    write(b'{"content": "')
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % 3
        write(b2a_base64(data[:whole], newline=False))
        rest = data[whole:]
    write(b2a_base64(rest, newline=False) + b'", ' + json_line(facts()).removeprefix(b"{"))


def show_fields(fields: dict[str, object]) -> None:
    """One fact a line. Those that are empty are left out."""
    width = max(map(len, fields))
    show(*(f"{name:{width}}  {value}" for name, value in fields.items() if value not in ("", None)))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """A heading that starts with `>` aligns right. A terminal's edge cuts the last column, and no other."""
    from rich.cells import cell_len, set_cell_size

    cells = [[inert_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    cells.insert(0, [heading.lstrip(">").upper() for heading in headings])
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = _columns() - sum(widths[:-1]) - 2 * len(widths[:-1])
    lines = []
    for row in cells:
        if cell_len(row[-1]) > room >= _MIN_LAST_COLUMN:
            row[-1] = set_cell_size(row[-1], room - 1) + "…"
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        aligned = zip(headings, row, gaps, strict=True)
        lines.append("  ".join(gap + c if h[0] == ">" else c + gap for h, c, gap in aligned).rstrip())
    write("\n".join([styled(lines[0], bold=True), *lines[1:], ""]).encode())


def styled(text: str, *, color: str | None = None, bold: bool | None = None) -> str:
    """For text that is inert already."""
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return click.style(text, fg=color, bold=bold) if is_wanted else text


def _encode(value: object, indent: int | None = None) -> str:
    import json  # Unlike msgspec's, its encoder takes the lone surrogates that stored text may hold.

    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)


def _columns() -> int:
    import shutil

    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _send(stream: TextIO, data: bytes) -> None:
    """Write unbuffered. Python's buffer would retry at exit whatever a closed pipe or full disk refused."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(stream.fileno(), rest) :]


@contextmanager
def progress(label: str, *, in_bytes: bool = False) -> Iterator[Report]:
    with ExitStack() as stack:
        due = time.monotonic() + QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        draw: Report | None = None

        def report(done: int, total: int | None) -> None:
            nonlocal draw
            if draw is None and time.monotonic() >= due:
                draw = stack.enter_context(_bar(label, in_bytes))
            if draw:
                draw(done, total)

        yield report


@contextmanager
def busy(label: str) -> Iterator[None]:
    """For work that cannot tell how far it is."""
    with _bar(label, in_bytes=False) if sys.stderr.isatty() else nullcontext():
        yield


def counted(pieces: Iterable[bytes], total: int | None, report: Report) -> Iterator[bytes]:
    """Report progress from the second piece on, so that a slow command with little output shows no bar."""
    done = 0
    for piece in pieces:
        if done:
            report(done, total)
        done += len(piece)
        yield piece


@contextmanager
def _bar(label: str, in_bytes: bool) -> Iterator[Report]:
    from rich import progress as bars
    from rich.console import Console

    amounts = [bars.DownloadColumn(binary_units=True)] if in_bytes else [bars.TaskProgressColumn()]
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), *amounts
    console = Console(stderr=True)
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(inert_line(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
