"""What the fingerprints of scrubbed secrets add to a put."""

import random
import string
from collections.abc import Iterator
from functools import partial

import casstore

from . import corpus
from .harness import MIB, Figure, Run, seconds


def figures(run: Run) -> Iterator[Figure]:
    rng, number, size = random.Random(0), run.scaled(1000, 10), run.scaled(64 * MIB, 3 * MIB)
    tokens = ["".join(rng.choices(string.ascii_letters + string.digits, k=40)) for _ in range(number)]
    with casstore.open(run.path()) as plain, casstore.open(run.path()) as blocking:
        blocking.admin.scrub(tokens)
        for kind, data in ("of text", run.text(size)), ("incompressible", corpus.noise(size)):
            rounds = [
                [seconds(partial(store.session(f"{kind} {round}").put, data)) for store in (blocking, plain)]
                for round in range(run.scaled(4, 1))
            ]
            ours, theirs = map(min, zip(*rounds, strict=True))
            work = f"put, {len(data) / MIB:.0f} MiB {kind}, {number:,} fingerprints"
            yield Figure(work, ours, "no fingerprints", theirs, target=1 / 1.1)
