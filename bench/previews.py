"""A preview, beside the searches that a model would make without one."""

import json
import tracemalloc
from collections.abc import Iterator
from functools import partial

import casstore
from casstore.payloads.logs import SEARCHED_BYTES

from . import corpus
from .harness import MIB, Figure, Run, seconds

_TARGET = 1 / 2


def figures(run: Run) -> Iterator[Figure]:
    with casstore.open(run.path()) as store:
        session = store.session("bench")
        text = run.text(run.scaled(SEARCHED_BYTES, MIB))
        items = [{"id": n, "line": line} for n, line in enumerate(corpus.text(MIB // 2).decode().split("\n"))]
        small, large, document = session.put_many([text[: MIB // 2], text, json.dumps(items)])

        def grep(ref: casstore.ContentRef, pattern: str, ignore_case: bool) -> None:
            for _ in session.grep(ref, pattern, ignore_case=ignore_case):
                pass

        for ref, kind in (small, "text"), (large, "text"), (document, "JSON"):
            calls = {
                "preview": partial(session.preview, ref),
                "grep -i 'error|fail'": partial(grep, ref, "error|fail", True),
                "grep for an absent word": partial(grep, ref, "zebra", False),
            }
            took = run.race({name: partial(seconds, call) for name, call in calls.items()})
            work, ours = f"preview of {ref.size / MIB:.2g} MiB of {kind}", took.pop("preview")
            yield from (Figure(work, ours, peer, theirs, target=_TARGET) for peer, theirs in took.items())

        huge = session.put([text] * run.scaled(8, 2))
        previews = {ref.ref: partial(session.preview, ref) for ref in (huge, large)}
        work, peer = f"preview of {huge.size // MIB} MiB", f"the same of {large.size // MIB} MiB"
        took = run.race({name: partial(seconds, call) for name, call in previews.items()})
        yield Figure(work, took[huge.ref], peer, took[large.ref], target=0.8)
        peaks = []
        for call in previews.values():
            tracemalloc.start()
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        yield Figure(f"memory for a {work}", peaks[0], peer, peaks[1], "bytes", 0.8)
