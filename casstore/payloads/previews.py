"""Previews: telling what kind of content a payload holds, and showing what matters in that kind."""

import csv
import re
from itertools import islice, pairwise

from casstore_index.blob import Blob, Withheld
from casstore_index.scope import Scope

from ..blobs.text import Screen, Utf16Text, text_in
from ..display import inert_text
from .excerpts import Line, Sheet, counted
from .logs import show_log
from .outlines import PARSED_BYTES, show_json

_START_BYTES = 1 << 16
_SAMPLE_BYTES = 4096
_SAMPLE_ROWS = 20
# The controls that text has no use for. They are a tenth of random bytes.
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_DIFF_START = rb"diff |--- |Index: |commit [0-9a-f]{7}|From [0-9a-f]{40}"
_DIFF_FILE = rb"\n(?:(diff .*)(?:\n(?!diff |--- |@@).*){0,8}(?:\n--- .*\n\+\+\+ .*)?|--- .*\n(\+\+\+ .*))"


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
    """Each file's heading with its counts, those that changed most first, and then both ends."""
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
        files.append((added, removed, Line(number, position, heading[group])))
    part = f" in its first {PARSED_BYTES >> 20} MiB" * (sheet.text.size > PARSED_BYTES)
    total = f"+{sum(file[0] for file in files)} -{sum(file[1] for file in files)}"
    sheet.remark(f"a diff of {counted(len(files), 'file')}{part}, {total}")
    for added, removed, line in sorted(files, key=lambda file: -file[0] - file[1]):
        if not sheet.add(line, note=f"+{added} -{removed}"):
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
        are_names = not any(len(name) > 64 or re.search(r"\d:\d|^\s*[\d.]+\s*$", name) for name in header)
        if are_names and rows and header != rows[0] and {len(row) for row in rows} == {len(header)}:
            columns = counted(len(header) - 2 * (delimiter == "|" and not header[0]), "column")
            sheet.remark(f"a table of {columns}, with {counted(sheet.lines - 1, 'line')} below its header")
            sheet.add(next(sheet.from_start()), sheet.room // 2)
            sheet.add_ends(folds=False)
            return True
    return False
