"""Searching imported transcripts, beside ripgrep on the files that they came from."""

import os
import random
import shutil
import subprocess
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import casstore
from casstore.core.locations import open_index
from casstore.core.tables import DERIVED
from casstore_index.directory import Kind

from . import corpus
from .harness import KIB, MIB, Figure, Run, seconds
from .transcripts import write_transcript

_RARE, _COMMON = "quillfeather", "error"
_QUESTION = "Why did the worker raise a timeout when it was closing the socket?"


def figures(run: Run) -> Iterator[Figure]:
    sessions = int(os.environ.get("BENCH_SESSIONS", run.scaled(400, 3)))
    files, folder = run.path(), run.path()
    casstore.open(folder).close()
    with ProcessPoolExecutor(run.scaled(2, 1)) as workers:
        fill = partial(_fill, folder, files, run.scaled(24 * MIB, MIB), run.scaled(858 * KIB, 200 * KIB))
        text_bytes = sum(workers.map(fill, [range(start, sessions, 2) for start in range(2)]))
    about = f"{sessions:,} sessions"
    peer, command = ("ripgrep", ["rg", "-c"]) if shutil.which("rg") else ("grep", ["grep", "-rcE"])
    with casstore.open(folder) as store:

        def scan(pattern: str) -> float:
            return seconds(
                lambda: subprocess.run([*command, pattern, files], capture_output=True, check=True)
            )

        def search(query: str) -> float:
            return seconds(lambda: store.search(query)[0])

        yield Figure(f"first search of {about}, with no summaries", search(_RARE), peer, scan(_RARE))
        yield Figure(f"summarising the rest of {about}", seconds(store.admin.summarise), peer, scan(_RARE))
        for work, query, pattern, target in (
            ("a rare word", _RARE, _RARE, 2),
            ("the top ten for a common word", _COMMON, _COMMON, 0.1),
            ("the top ten for a question", _QUESTION, "worker|timeout|socket", None),
        ):
            times = run.race({"ours": partial(search, query), "theirs": partial(scan, pattern)})
            yield Figure(f"{work} in {about}", times["ours"], peer, times["theirs"], target=target)
        tracemalloc.start()
        store.search(_COMMON)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    yield Figure("memory for the common word", peak, "the searchable text", text_bytes, "bytes")
    yield Figure("search summaries", derived_bytes(folder), "the searchable text", text_bytes, "bytes", 20)


def _fill(folder: Path, files: Path, code_bytes: int, size: int, numbers: range) -> int:
    """Write and import some transcripts, and give the bytes of their messages' text."""
    code, words = (
        corpus.source(code_bytes).decode(errors="replace").splitlines(),
        " ".join(topics.values()).split(),
    )
    total = 0
    with casstore.open(folder) as store:
        for number in numbers:
            file = write_transcript(files, size, random.Random(number), code, words)
            if number == 1:
                file.write_bytes(file.read_bytes().replace(b'"text":"', b'"text":"%b ' % _RARE.encode(), 1))
            session = store.session(file.stem)
            casstore.import_transcript(session, file)
            total += sum(len(part.text.encode()) for each in session.conversation() for part in each.parts)
    return total


def derived_bytes(location: Path) -> int:
    """The sealed rows of all summaries, with their keys."""
    index = open_index(location, None, False, None)

    def measure(txn):
        scopes = txn.view_intact(txn.directory.addresses(Kind.SESSION))
        starts = [scope.range[0] + table.prefix for scope in scopes for table in DERIVED]
        return sum(len(key + row) for start in starts for key, row in txn.buffer.scan(start, start + b"\xff"))

    try:
        return index.read(measure)
    finally:
        index.close()
