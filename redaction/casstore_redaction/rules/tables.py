"""Columns whose heading names a secret: in CSV, in a database client's output, in an INSERT statement."""

from collections.abc import Iterator

from ..spans import BY_NAME, REACH, Find, Search, Span, regex
from .literals import LINE_BREAK
from .names import classify_name
from .values import Syntax, is_secret

_LONGEST_ROW = 1024
_HEADING_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_ .,|\t-"
_HEADINGS = rb"[\w .,|\t-]+"
_ROW = rb"(?:[^\r\n\\\"]|\\*+\"(?![,}] ?(?:\\*+\"|\Z|\n)))*+"
_INSERT = rb"(?i)\(([\w ,`]+)\)\s*values\s*(?=\()"
_TUPLE = rb"\(((?:'[^'\n]*+'|\(\)|[^()'\n])*+)\)(?:,(?:\s|\\++[nr])*+)?"

Cells = list[tuple[int, int]]


def _search(text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    searched = 0
    for hit in hits:
        if hit <= searched:
            continue
        rows = _inserted(text, hit) or _printed(text, hit)
        searched = rows[-1][-1][1] if rows else hit
        for column, heading in enumerate(rows[0] if rows else ()):
            if name := classify_name(text[slice(*heading)]):
                for start, end in (row[column] for row in rows[1:]):
                    if is_secret(text[start:end], name, Syntax.LOOSE):
                        yield Span(start, end, name.rule, BY_NAME)


def _inserted(text: bytes, hit: int) -> list[Cells]:
    opening = text.rfind(b"(", max(0, hit - _LONGEST_ROW), hit)
    if opening < 0 or not (columns := regex(_INSERT).match(text, opening, hit + _LONGEST_ROW)):
        return []
    rows, at = [_cells(text, *columns.span(1), b",")], columns.end()
    while values := regex(_TUPLE).match(text, at, hit + REACH):
        if len(cells := _cells(text, *values.span(1), b",")) == len(rows[0]):
            rows.append(cells)
        at = values.end()
    return rows


def _printed(text: bytes, hit: int) -> list[Cells]:
    low = max(0, hit - _LONGEST_ROW)
    before = text[low : hit - 1]
    start = low + len(before.rstrip(_HEADING_BYTES))
    start += text[start - 1 : start] == b"\\"  # the letter of an escape
    if not (headings := regex(_HEADINGS).match(text, start, hit + _LONGEST_ROW)):
        return []
    separator = b"|" if b"|" in headings[0] else b"," if b"," in headings[0] else b"\t"
    rows, at = [_cells(text, start, headings.end(), separator)], headings.end()
    while row := regex(rb"%b(%b)" % (LINE_BREAK, _ROW)).match(text, at, hit + REACH):
        cells, at = _cells(text, *row.span(1), separator), row.end()
        if len(cells) == len(rows[0]) > 1:
            rows.append(cells)
        elif not row[1] or row[1].strip(b"-+=| "):  # a rule may lie between the rows
            break
    return rows


def _cells(text: bytes, start: int, end: int, separator: bytes) -> Cells:
    """The range of each cell, without its padding and quotes."""
    cells = []
    # A quoted cell may hold the separator, and its own quote doubled.
    quoted = rb" *+(\\*+[\"'])(?:\1\1|(?!\1).)*+\1 *+(?=[%b]|\Z)" % separator
    next_cell = regex(rb"%b|[^%b]*+" % (quoted, separator))
    while start <= end and (found := next_cell.match(text, start, end)):
        cell = found[0]
        content = cell.lstrip(b" '`\\\"")
        low = start + len(cell) - len(content)
        cells.append((low, low + len(content.rstrip(b" '`\\\""))))
        start += len(cell) + 1
    return cells


_NAME = rb"(?i:password|passwd|(?:client_)?secret|(?:access_|api_)?token|api_?key)"
SEARCH = Search(
    (
        rb"\w[,\t]%b[,\t\r\n\\]" % _NAME,
        rb"\| %b" % _NAME,
        rb"  %b  " % _NAME,
        rb"(?i:insert into) [^\s(]+ ?\([\w ,`]*%b" % _NAME,
    ),
    _search,
)
