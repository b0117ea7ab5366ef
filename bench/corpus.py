"""The benchmark's inputs: seeded, and different for each seed."""

import json
import math
import random
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count, cycle
from pathlib import Path

_WORDS = [
    "account",
    "adapter",
    "batch",
    "buffer",
    "build",
    "cache",
    "client",
    "cluster",
    "commit",
    "config",
    "context",
    "cursor",
    "deploy",
    "driver",
    "event",
    "export",
    "filter",
    "graph",
    "handler",
    "index",
    "invoice",
    "ledger",
    "loader",
    "metric",
    "module",
    "network",
    "order",
    "parser",
    "payment",
    "queue",
    "record",
    "region",
    "report",
    "request",
    "router",
    "schema",
    "search",
    "server",
    "service",
    "socket",
    "stream",
    "task",
    "tenant",
    "upload",
    "worker",
]


def _log_lines(rng: random.Random) -> Iterator[bytes]:
    for number in count():
        one, two, three = rng.choices(_WORDS, k=3)
        level = rng.choices(["INFO", "DEBUG", "WARN", "ERROR"], [70, 24, 5, 1])[0]
        message = rng.choice(
            [
                f"GET /api/v1/{one}s/{rng.randrange(10**5)}/{two} 200 {rng.randrange(900)}ms",
                f"compiling src/{one}/{two}_{three}.c ({number % 997}/997)",
                f"tests/{one}/test_{two}.py::test_{three}_is_kept PASSED",
                f"{one} {two} finished, trace={rng.getrandbits(64):016x} attempts={rng.randrange(4)}",
            ]
        )
        time = (
            f"{number // 360_000 % 24:02}:{number // 6000 % 60:02}:{number // 100 % 60:02}.{number % 100:02}"
        )
        yield f"2026-03-14T{time}Z {level:5} [{one}.{two}] {message}\n".encode()


def _json_lines(rng: random.Random) -> Iterator[bytes]:
    for number in count(rng.randrange(10**6)):
        record = {
            "id": number,
            "name": "-".join(rng.choices(_WORDS, k=2)),
            "status": rng.choice(["open", "closed", "pending"]),
            "url": f"https://example.com/{rng.choice(_WORDS)}/{number}",
            "labels": rng.choices(_WORDS, k=rng.randrange(4)),
            "totals": {"count": rng.randrange(500), "amount": rng.randrange(10**5) / 100, "currency": "EUR"},
            "description": " ".join(rng.choices(_WORDS, k=rng.randrange(12))),
        }
        yield json.dumps(record).encode() + b"\n"


def _source_files(rng: random.Random) -> Iterator[bytes]:
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    rng.shuffle(paths)
    return (path.read_bytes() for path in cycle(paths))


KINDS: dict[str, Callable[[random.Random], Iterator[bytes]]] = {
    "logs": _log_lines,
    "JSON": _json_lines,
    "source": _source_files,
}


def _take(pieces: Iterable[bytes], size: int) -> bytes:
    taken = bytearray()
    for piece in pieces:
        taken += piece
        if len(taken) >= size:
            break
    return bytes(taken[:size])


@lru_cache(maxsize=2)
def text(size: int, seed: int = 0) -> bytes:
    """Equal parts of generated logs, generated JSON, and this Python's standard library."""
    return b"".join(_take(kind(random.Random(seed)), size // len(KINDS) + 1) for kind in KINDS.values())[
        :size
    ]


def source(size: int) -> bytes:
    """This Python's standard library alone."""
    return _take(_source_files(random.Random(0)), size)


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
