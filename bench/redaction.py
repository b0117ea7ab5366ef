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
        if path.is_file() and "site-packages" not in path.relative_to(folder).parts:
            data += path.read_bytes()
        if len(data) >= size:
            break
    return bytes(data[:size])


def _lines(line: Callable[[random.Random, int], str], size: int) -> bytes:
    rng = random.Random(0)
    sample = "".join(line(rng, number) + "\n" for number in range(5000)).encode()
    return (sample * (size // len(sample) + 1))[:size]


def _prose(rng: random.Random, words: int) -> str:
    start = rng.randrange(len(_WORDS) - words)
    return " ".join(_WORDS[start : start + words])


def _log_line(rng: random.Random, number: int) -> str:
    request = f"request_id={rng.getrandbits(128):032x} GET https://api.internal/v1/items/{number}?page=2"
    outcome = rng.choice([f"status=200 took={number % 300}ms", f"cache_key=items:{number}", _prose(rng, 8)])
    return f"2026-03-01T12:{number % 60:02}:07Z {rng.choice(['INFO', 'WARN', 'DEBUG'])} {request} {outcome}"


def _ci_line(rng: random.Random, number: int) -> str:
    """A line as a hosted runner logs it: a timestamp, and a test runner's or a package manager's output."""
    name = "_".join(re.findall("[a-z]+", _prose(rng, 5)))
    common = [
        f"tests/unit/test_{name[:12]}.py::test_{name} PASSED [{number % 100:3}%]",
        f"\x1b[32;1m        PASS\x1b[0m [   0.{number % 999:03}s] \x1b[35;1mcore\x1b[0m {name}",
        "." * 72 + f" [{number % 100:3}%]",
        f"#{number % 40} sha256:{rng.getrandbits(256):064x} 3.1MB / 29.1MB",
        f"  Downloading https://files.example.org/packages/{name}-1.{number % 30}.0-py3-none-any.whl",
        _prose(rng, 12),
    ]
    rare = ["  token: ***", f"Cache restored from key: Linux-deps-{rng.getrandbits(256):064x}"]
    line = rng.choice(rare if number % 200 == 0 else common)
    return f"2026-03-01T12:{number % 60:02}:07.{rng.randrange(10**7):07}Z {line}"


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
    source = _files(Path(sysconfig.get_path("stdlib")), "*.py", size)
    installed = Path(sysconfig.get_path("purelib"))
    authentication = _files(installed, "*auth*.py", size) + _files(installed, "*auth*/*.py", size)
    corpora = {
        "source": source,
        "installed packages": _files(installed, "*.py", size),
        "authentication code": (authentication * (size // len(authentication) + 1))[:size],
        "logs": _lines(_log_line, size),
        "CI logs": _lines(_ci_line, size),
        "JSON": _lines(lambda rng, number: json.dumps(_message(rng, number)), size),
    }
    if run.corpus:
        corpora["your files"] = _files(run.corpus, "*", size)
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
    messages = [_message(random.Random(number), number) for number in range(1000)]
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
