"""Redaction beside SHA-256, which the store must also run over every byte.

`python -m bench.redaction FOLDER...` lists what the default policy would remove from the files there.
With `--tables` before the folders, it measures the tables of `casstore_redaction.rules.surprise` on them.
"""

import hashlib
import json
import math
import random
import re
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics

from casstore import Policy
from casstore_redaction.rules import surprise

from . import corpus
from .harness import KIB, MIB, Figure, Run, seconds

_WORDS = " ".join(topics.values()).split()
"""Python's language reference, as prose about programs."""
_NEAR_MATCHES = (
    b"password = get_password()\n",
    b"Authorization: Bearer $TOKEN\n",
    b"API_KEY=your-key-here\n",
    b"ghp_" + b"x" * 36 + b"\n",
    b"sk-ant-api03-...\n",
    b"-----BEGIN " + b"PRIVATE KEY-----\n",
    b"postgres://user:password@localhost/db\n",
)


def _files(folder: Path, pattern: str, size: int) -> bytes:
    """A sample from all over a folder."""
    data, paths = bytearray(), sorted(folder.rglob(pattern))
    random.Random(0).shuffle(paths)
    for path in paths:
        if path.is_file():
            data += path.read_bytes()
        if len(data) >= size:
            break
    return bytes(data[:size])


def _repeated(data: bytes, size: int) -> bytes:
    return (data * (size // len(data) + 1))[:size]


def _prose(rng: random.Random, words: int) -> str:
    start = rng.randrange(len(_WORDS) - words)
    return " ".join(_WORDS[start : start + words])


def _message(rng: random.Random, number: int) -> dict[str, object]:
    usage = {"input_tokens": number, "output_tokens": number % 700}
    return {
        "id": f"msg_{rng.getrandbits(96):024x}",
        "role": "tool",
        "content": _prose(rng, 60),
        "usage": usage,
    }


def _race(run: Run, work: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> Figure:
    ours()  # the rules are compiled once in a process
    times = run.race({"ours": partial(seconds, ours), "theirs": partial(seconds, theirs)})
    return Figure(work, times["ours"], peer, times["theirs"])


def figures(run: Run) -> Iterator[Figure]:
    policy, size = Policy(), run.scaled(24 * MIB, 2 * MIB)
    source, installed = corpus.of_kind("source", size), Path(sysconfig.get_path("purelib"))
    authentication = _files(installed, "*auth*.py", size) + _files(installed, "*auth*/*.py", size)
    messages = [_message(random.Random(number), number) for number in range(1000)]
    corpora = {
        "source": source,
        "authentication code": _repeated(authentication, size),
        "logs": corpus.of_kind("logs", size),
        "JSON": _repeated("".join(f"{json.dumps(message)}\n" for message in messages).encode(), size),
    }
    if run.corpus:
        corpora["your files"] = run.text(size)
    for name, data in corpora.items():
        work = f"redact {len(data) // MIB} MiB of {name}"
        figure = _race(run, work, partial(policy.sanitize, data), "SHA-256", partial(hashlib.sha256, data))
        yield replace(figure, target=0.15 if name == "authentication code" else 0.4)

    unit = b"".join(_NEAR_MATCHES)
    tenth = unit * (run.scaled(100 * KIB, 4 * KIB) // len(unit))
    at_once, in_parts = partial(policy.sanitize, tenth * 10), partial(policy.sanitize_many, [tenth] * 10)
    yield replace(_race(run, "redact only near-matches", at_once, "in ten parts", in_parts), target=0.8)

    items = [source[at : at + 400] for at in range(0, 1000 * KIB, KIB)]
    yield _race(
        run,
        "redact 1,000 texts of 400 bytes, one by one",
        lambda: list(map(policy.sanitize, items)),
        "SHA-256",
        lambda: [hashlib.sha256(item).digest() for item in items],
    )
    yield _race(
        run,
        "redact 1,000 messages as values, one by one",
        lambda: list(map(policy.sanitize_value, messages)),
        "json.dumps",
        lambda: list(map(json.dumps, messages)),
    )


def list_matches(folders: list[str]) -> None:
    policy, size, matches = Policy(), 0, 0
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*"))):
        if path.is_file() and not path.is_symlink() and path.suffix != ".pyc":
            data = path.read_bytes()
            size += len(data)
            for finding in policy.findings(data):
                matches += 1
                print(f"{str(path)!r}:{finding.line}: {finding.rule}")
    print(f"{matches} matches in {size / 1e6:.0f} MB")


def measure_tables(folders: list[str]) -> None:
    """Count the pairs in each distinct run of code between spaces and quotes, but for the random ones."""
    runs: set[bytes] = set()
    for path in (path for folder in folders for path in Path(folder).rglob("*")):
        if path.is_file() and re.fullmatch(r"\.(py|js|ts|go|rb|php|rs|h|pm|ya?ml|conf)", path.suffix):
            runs.update(re.findall(rb"[!#-&(-_a-~]+(?: [a-z]+\b)?", path.read_bytes()))
    plain = [run for run in runs if 4 <= len(run) <= 96 and not re.search(rb"(?:[A-Za-z]+\d+){3}", run)]
    for symbols, read in ((surprise.LETTERS, surprise.spelling), (surprise.SHAPES, surprise.outline)):
        pairs = Counter(pair for run in plain for pair in pairwise(read(run)))
        for first in symbols:
            counts = [pairs[first, second] + 1 for second in symbols]
            print("".join(f"{min(15, round(math.log2(sum(counts) / count))):x}" for count in counts), end=" ")
        print()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--tables"]:
        measure_tables(sys.argv[2:])
    else:
        list_matches(sys.argv[1:])
