"""The benchmark's inputs: real text from this Python environment, and transcripts made of it."""

import math
import random
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from pydoc_data.topics import topics

from .transcripts import transcripts

_INSTALLED = Path(sysconfig.get_path("purelib"))
_LINT = sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=ALL"
# So that no one tool or package makes up the corpus.
_MOST_OF_A_RUN = 256 << 10


def _modules(rng: random.Random) -> Iterator[Path]:
    paths = sorted(_INSTALLED.rglob("*.py"))
    rng.shuffle(paths)
    return cycle(paths)


def _output(*command: str | Path) -> list[bytes]:
    """The first lines that a command prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        lines = process.stdout.readlines(_MOST_OF_A_RUN)
        process.kill()
    return lines


def _source(rng: random.Random) -> Iterator[bytes]:
    return (path.read_bytes() for path in _modules(rng))


def _logs(rng: random.Random) -> Iterator[bytes]:
    """Real tools, run on the installed packages, with the timestamps that a hosted runner adds."""
    time = datetime(2026, 3, 14)
    for path in _modules(rng):
        beside = sorted(path.parent.glob("*.py"))[:50]
        command = rng.choice(
            [
                (*_LINT, *beside),
                (*_LINT, "--output-format=concise", *beside),
                (*_LINT, "--diff", "--unsafe-fixes", *beside),
                ("ls", "-lR", _INSTALLED / path.relative_to(_INSTALLED).parts[0]),
                ("grep", "-rnE", "error|raise|import", "--include=*.py", path.parent),
                (sys.executable, "-BvS", "-m", "dis", path),
            ]
        )
        for line in _output(*command):
            time += timedelta(microseconds=rng.expovariate(1 / 2000))
            yield time.isoformat(timespec="microseconds").encode() + b"Z " + line


def _transcripts(rng: random.Random) -> Iterator[bytes]:
    code = _take(_source(rng), 2 << 20).decode(errors="replace").splitlines()
    return transcripts(rng, code, " ".join(topics.values()).split())


KINDS: dict[str, Callable[[random.Random], Iterator[bytes]]] = {
    "logs": _logs,
    "source": _source,
    "transcripts": _transcripts,
}


def _take(pieces: Iterable[bytes], size: int) -> bytes:
    taken = bytearray()
    for piece in pieces:
        taken += piece
        if len(taken) >= size:
            break
    return bytes(taken[:size])


def of_kind(kind: str, size: int, seed: int = 0) -> bytes:
    return _take(KINDS[kind](random.Random(seed)), size)


@lru_cache(maxsize=2)
def text(size: int, seed: int = 0) -> bytes:
    """Equal parts of each kind."""
    return b"".join(of_kind(kind, size // len(KINDS) + 1, seed) for kind in KINDS)[:size]


def source(size: int) -> bytes:
    return of_kind("source", size)


def of_folder(folder: Path, size: int) -> bytes:
    """The start of the folder's files, joined."""
    return _take((path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()), size)


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


def results(source: bytes, number: int, seed: int = 0) -> list[bytes]:
    """Distinct tool results cut from `source`. Sizes are log-normal: median 400 bytes, 99% under 33 KB."""
    rng = random.Random(seed)
    sizes = (min(int(rng.lognormvariate(math.log(400), 1.9)), 1 << 20) for _ in range(number))
    starts = ((rng.randrange(max(len(source) - size, 1)), size) for size in sizes)
    return [b"%d.%d " % (seed, n) + source[start : start + size] for n, (start, size) in enumerate(starts)]
