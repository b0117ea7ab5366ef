"""Previews: telling what kind of content a payload holds, and showing what matters in that kind."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise

from casstore_index.blob import Blob, Withheld
from casstore_index.scope import Scope

from ..blobs.text import ALARM, Screen, Utf16Text, text_in
from ..display import inert_text
from .excerpts import Line, Sheet, counted
from .logs import hinted_lines, show_failures, show_log
from .outlines import PARSED_BYTES, show_json

_START_BYTES = 1 << 16
_SAMPLE_BYTES = 4096
_SAMPLE_ROWS = 20
# The controls that text has no use for. They are a tenth of random bytes.
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_DIFF_START = rb"diff |--- |Index: |commit [0-9a-f]{7}|From [0-9a-f]{40}"
_DIFF_FILE = (
    rb"\n(?:(diff .*)(?:\n(?!diff |--- |@@).*){0,8}(?:\n--- .*\n\+\+\+ .*)?"
    rb"|--- .*\n(\+\+\+ .*)|(Binary files .* differ))"
)
_DIFF_LINE = rb"[-+ @\\]|diff |index |Binary files |Subject: "
_BINARY_CHANGE = rb"\n(Binary files |GIT binary patch)"
_MOST_ALARMS = 100
_ROWS_OF_AN_ALARM = 3


def preview(scope: Scope, blob: Blob, ref: str, lines: int, max_bytes: int) -> str:
    """A heading, then the whole text if it fits, or else the excerpts that say most."""
    if isinstance(blob, Withheld):
        return f"[{ref}: {counted(blob.size, 'byte')}, withheld]\n"
    text = text_in(scope, blob)
    if isinstance(text, Utf16Text):
        last, newlines = text.read(text.size - 1, text.size)
        lines = newlines + len(last)
    heading = f"[{ref}: {counted(blob.size, 'byte')}, {counted(lines, 'line')}]\n"
    budget = max_bytes - len(heading)
    start = text.read(0, max(_START_BYTES, budget))[0]
    sample = start[:_SAMPLE_BYTES]
    if len(sample) - len(sample.translate(None, _CONTROLS)) > max(len(sample) // 20, 2):
        return heading + "[binary data]\n"[:budget]
    if len(start) == text.size:
        whole = as_shown(start)
        if len(whole.encode()) <= budget:
            return heading + whole
    sheet = Sheet(text, lines, budget, start)
    if not (show_json(sheet) or _show_diff(sheet) or _show_table(sheet)):
        show_log(sheet)
    return heading + str(sheet)


def as_shown(data: bytes) -> str:
    """What a preview gives of a text that fits. A carriage return that overwrites nothing ends a line."""
    return inert_text(re.sub("\r+\n?", "\n", Screen(data).data.decode("utf-8-sig", "replace")))


def _show_diff(sheet: Sheet) -> bool:
    """Any failure that was printed with it, the files with their counts, largest first, and both ends."""
    start = Screen(sheet.start).data
    if not (re.match(_DIFF_START, start) and re.search(rb"\n\+\+\+ .*\n@@ -\d", start)):
        return False
    screen = Screen(b"\n" + sheet.read(0, PARSED_BYTES))
    data, number, counted_to, files = screen.data, 0, 0, []
    for heading, following in pairwise([*re.finditer(_DIFF_FILE, data), None]):
        assert heading
        group, stop = heading.lastindex or 0, following.start() if following else len(data)
        number += data.count(b"\n", counted_to, heading.start(group))
        counted_to = heading.start(group)
        added, removed = (data.count(sign, heading.end(), stop) for sign in (b"\n+", b"\n-"))
        position = screen.source(counted_to - 1)
        note = "binary" if re.search(_BINARY_CHANGE, heading[0]) else f"+{added} -{removed}"
        files.append((added, removed, note, Line(number, position, heading[group])))
    part = f" in its first {PARSED_BYTES >> 20} MiB" * (sheet.text.size > PARSED_BYTES)
    total = f"+{sum(file[0] for file in files)} -{sum(file[1] for file in files)}"
    sheet.remark(f"a diff of {counted(len(files), 'file')}{part}, {total}")
    show_failures(sheet, lambda line: line.has_start and not re.match(_DIFF_LINE, sheet.visible(line)))
    for _, _, note, line in sorted(files, key=lambda file: -file[0] - file[1]):
        if not sheet.add(line, note=note):
            return True
    sheet.add_ends(folds=False)
    return True


def _show_table(sheet: Sheet) -> bool:
    """A table has a header of names, and as many cells in each of its first rows."""
    lines = [
        line.data.decode(errors="replace") + "\n" for line in islice(sheet.from_start(), 5 * _SAMPLE_ROWS)
    ]
    for delimiter in ",\t;|":
        if delimiter not in lines[0] or len(lines) < 4:
            continue
        try:
            header, *rows = islice(csv.reader(lines[:-1], delimiter=delimiter), _SAMPLE_ROWS)
        except csv.Error:
            continue
        are_names = not any(
            len(name) > 64 or re.search(r'^\{"|\d:\d|^\s*[\d.]+\s*$', name) for name in header
        )
        # A label that begins every line, such as `web-1 | `, is no column's name.
        is_header = are_names and rows and list(filter(None, header))[:1] != list(filter(None, rows[0]))[:1]
        if is_header and {len(row) for row in rows} == {len(header)}:
            columns = counted(len(header) - 2 * (delimiter == "|" and not header[0]), "column")
            sheet.remark(f"a table of {columns}, with {counted(sheet.lines - 1, 'line')} below its header")
            sheet.add(next(sheet.from_start()), sheet.room // 2)
            _show_alarming_rows(sheet)
            sheet.add_ends(folds=False)
            return True
    return False


def _show_alarming_rows(sheet: Sheet) -> None:
    """The first few rows for each set of words of failure, the rarest first, in up to half of the room."""
    rows: dict[frozenset[bytes], list[Line]] = {}
    counts, alarm = Counter[frozenset[bytes]](), re.compile(ALARM)
    for line in hinted_lines(sheet):
        words = frozenset(alarm.findall(line.data))
        if words and line.number > 1 and (words in rows or len(rows) < _MOST_ALARMS):
            counts[words] += 1
            if counts[words] <= _ROWS_OF_AN_ALARM:
                rows.setdefault(words, []).append(line)
    with sheet.within(sheet.room // 2):
        for words in sorted(rows, key=counts.__getitem__):
            for line in rows[words]:
                sheet.add(line)
