"""Importing Claude Code transcripts, beside parsing the same lines into a durable SQLite table."""

import json
import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from pydoc_data.topics import topics

import zstandard

import casstore
from casstore.importers import Archiver

from . import corpus
from .harness import KIB, MIB, Figure, Run, disk_bytes, durable_sqlite, seconds
from .transcripts import write_transcript

_PEER = "SQLite rows of parsed lines, neither redacted nor encrypted"


def figures(run: Run) -> Iterator[Figure]:
    large, some, many = run.scaled(100, 1), run.scaled(100, 2), run.scaled(1000, 10)
    yield from compare(run, f"one transcript of {large} MiB", 1, large * MIB)
    yield from compare(run, f"{some} transcripts of 1 MiB", some, MIB)
    yield from compare(run, f"{many:,} transcripts of 20 KiB", many, 20 * KIB)


def compare(run: Run, work: str, count: int, size: int) -> Iterator[Figure]:
    rng, originals, folder = random.Random(0), run.path(), run.path()
    code = corpus.source(run.scaled(8 * MIB, MIB)).decode(errors="replace").splitlines()
    words = " ".join(topics.values()).split()
    files = [write_transcript(originals, size, rng, code, words) for _ in range(count)]
    with casstore.open(folder) as store:
        store.policy.redact(files[0].read_bytes()[:MIB])  # The rules are compiled on first use.
        first = seconds(lambda: _import(store, originals, "imported"))
        again = seconds(lambda: _import(store, originals, "unchanged"))
        summarising = seconds(store.admin.summarise)  # The command does this too, so its bytes count.
    theirs = seconds(lambda: load_into_sqlite(run.path(), files))
    packed = sum(len(zstandard.compress(file.read_bytes())) for file in files)
    yield Figure(f"import {work}", first, _PEER, theirs, target=0.5)
    yield Figure(f"import {work} again, unchanged", again, "the first import", first)
    yield Figure(f"summarise {work} for search", summarising, "the first import", first)
    yield Figure(f"disk for {work}", disk_bytes(folder), "the files", disk_bytes(originals), "bytes", 4.55)
    yield Figure(f"disk for {work}", disk_bytes(folder), "each file under zstd", packed, "bytes")


def _import(store: casstore.Store, folder: Path, expected: str) -> None:
    assert {outcome.state for outcome in Archiver(store).run(folder)} == {expected}


def load_into_sqlite(database: Path, files: list[Path]) -> None:
    with closing(durable_sqlite(database)) as db:
        db.execute("CREATE TABLE records (session TEXT, type TEXT, line TEXT)")
        for file in files:
            with file.open(encoding="utf-8") as lines:
                db.execute("BEGIN")
                rows = ((file.name, json.loads(line)["type"], line) for line in lines)
                db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
                db.execute("COMMIT")
