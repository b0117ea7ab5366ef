"""`grep`: searching one payload, or the whole store."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby

import click

import casstore

from ..display import inert_text
from .command import SharedOptions, command
from .exits import NO
from .output import json_line, show, styled, write
from .search import found_nothing, mention_line
from .targets import find_payload

_TERMINAL_LINE_BYTES = 1024
_PIPE_LINE_BYTES = 16 << 20
_BATCH_BYTES = 1 << 16

_COUNT = click.IntRange(0)


@command(
    examples="""
    casstore grep -i error 3fa9
    casstore grep -C 3 'FAILED|Traceback' 3fa9
    casstore grep -F -- '--force' 3fa9
    casstore grep -iF 'Ada Lovelace'
    """
)
@click.argument("pattern")
@click.argument("ref", required=False)
@click.option("-i", "--ignore-case", is_flag=True, help="Match either letter case.")
@click.option("-F", "--literal", is_flag=True, help="The pattern is plain text.")
@click.option("-E", is_flag=True, expose_value=False, help="No effect: patterns are always extended.")
@click.option("-C", "--context", type=_COUNT, default=0, metavar="N", help="Lines to show around a match.")
@click.option("-B", "--before", type=_COUNT, metavar="N", help="Lines to show before a match.")
@click.option("-A", "--after", type=_COUNT, metavar="N", help="Lines to show after a match.")
@click.option("-m", "--limit", type=_COUNT, metavar="N", help="Stop after this many hits.")
@click.option("--start-line", default=1, metavar="N", help="Search from this line on.")
@click.option("--max-line-bytes", type=int, metavar="N", help="Of a longer line, show the parts that match.")
@click.option("-n/-N", "--numbers/--no-numbers", default=True, help="Show line numbers, as by default.")
@click.option("-c", "--count", is_flag=True, help="Print only the number of matching lines.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each matching line.")
def grep(
    options: SharedOptions,
    pattern: str,
    ref: str | None,
    ignore_case: bool,
    literal: bool,
    context: int,
    before: int | None,
    after: int | None,
    limit: int | None,
    start_line: int,
    max_line_bytes: int | None,
    numbers: bool,
    count: bool,
    quiet: bool,
    as_json: bool,
) -> int:
    """Print the lines of a payload, or of the whole store, that match a pattern.

    Without REF it reads every kind of content that the shared options admit, and is audited.

    The syntax is RE2's, which is close to that of grep -E. The exit status is 0 if a line matched, 1 if none
    did, and 2 for an error. A terminal shows a long line in parts of 1,024 bytes, around its matches.
    """
    if ref is None:
        if context or before or after or start_line != 1 or max_line_bytes or not numbers:
            raise click.UsageError("an option for context, line numbers or line length needs a REF")
        store = options.open_store()
        mentions = store.admin.grep(
            os.fsencode(pattern),
            literal=literal,
            ignore_case=ignore_case,
            workspace=options.workspace,
            subject=options.subject,
            session=options.session,
            limit=1 if quiet else limit,
        )
        if not (quiet or count):
            lines = map(json_line if as_json else mention_line, mentions)
            return 0 if _write_all(lines) else found_nothing(store, options)
        matched = sum(1 for _ in mentions)
        if not quiet:
            show(str(matched))
        return 0 if matched else found_nothing(store, options)
    session, info = find_payload(options.open_store(), options, ref)
    before, after = (context if lines is None else lines for lines in (before, after))
    if max_line_bytes is None:
        max_line_bytes = _TERMINAL_LINE_BYTES if sys.stdout.isatty() else _PIPE_LINE_BYTES
    hits = session.grep(
        info.ref,
        os.fsencode(pattern),
        literal=literal,
        ignore_case=ignore_case,
        context=max(before, after),
        start_line=start_line,
        limit=limit,
        max_line_bytes=max_line_bytes,
    )
    if quiet:
        return 0 if next(hits, None) else NO
    if count:
        matched = sum(1 for _ in groupby(hit.line for hit in hits))
        show(str(matched))  # Which is JSON too.
    elif as_json:
        matched = _write_all(map(json_line, hits))
    else:
        matched = _write_all(_layout(_lines(hits, before, after), numbers, bool(before or after)))
    return 0 if matched else NO


def _lines(hits: Iterable[casstore.Hit], before: int, after: int) -> Iterator[tuple[int, str, str]]:
    """Each line or part of one, with its number and grep's mark: `:` for a match and `-` for context."""
    last = 0
    owed: tuple[str, ...] = ()  # The lines after the last match, of which some may match too.
    for hit in hits:
        if hit.line > last and (before or owed):
            owed = owed[: hit.line - last - 1]
            yield from ((number, "-", text) for number, text in enumerate(owed, last + 1))
            wanted = min(before, hit.line - last - len(owed) - 1)
            leading = hit.before[len(hit.before) - wanted :]
            yield from ((number, "-", text) for number, text in enumerate(leading, hit.line - wanted))
        yield hit.line, ":", hit.text
        last, owed = hit.line, hit.after[:after]
    yield from ((number, "-", text) for number, text in enumerate(owed, last + 1))


def _layout(lines: Iterable[tuple[int, str, str]], numbers: bool, marks_gaps: bool) -> Iterator[bytes]:
    is_terminal, last = sys.stdout.isatty(), 0
    for number, mark, text in lines:
        gap = "--\n" if marks_gaps and 0 < last < number - 1 else ""
        label = f"{number}{mark}" if numbers else ""
        if is_terminal:
            label, text = styled(label, color="green" if mark == ":" else None), inert_text(text)
        yield f"{gap}{label}{text}\n".encode()
        last = number


def _write_all(lines: Iterable[bytes]) -> int:
    """A terminal gets each line at once, and anything else gets them in batches. Gives their number."""
    batch, batch_bytes, written = bytearray(), 0 if sys.stdout.isatty() else _BATCH_BYTES, 0
    for line in lines:
        batch += line
        written += 1
        if len(batch) > batch_bytes:
            write(bytes(batch))
            batch.clear()
    write(bytes(batch))
    return written
