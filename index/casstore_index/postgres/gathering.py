"""Sharing round trips among jobs that each read as if they were alone.

Each job runs as a greenlet, on the caller's thread, until it needs the server. Once all of them wait, their
questions are asked together. So the trips are those of the longest job, however many jobs there are.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

E = TypeVar("E")
T = TypeVar("T")

Ask = Callable[[list[E]], list[T]]
"""Answers many questions in one trip."""


class _Job(greenlet):  # type: ignore[misc]
    def __init__(self, work: Callable[..., Any]) -> None:
        super().__init__(work)
        self.gr_context = getcurrent().gr_context  # As in a plain call, context variables carry over.


def together(work: Callable[[E], T], items: Sequence[E]) -> list[T]:
    results: list[Any] = [None] * len(items)
    ready: list[tuple[int, _Job, Any]] = [(at, _Job(work), item) for at, item in enumerate(items)]
    while ready:
        waiting = defaultdict[Ask[Any, Any], list[tuple[int, _Job, Any]]](list)
        for at, job, given in ready:
            outcome = job.switch(given)
            if job.dead:
                results[at] = outcome
            else:
                ask, question = outcome
                waiting[ask].append((at, job, question))
        ready = [
            (at, job, answer)
            for ask, jobs in waiting.items()
            for (at, job, _), answer in zip(jobs, ask([question for _, _, question in jobs]), strict=True)
        ]
    return results


def gathered(ask: Ask[E, T], question: E) -> T:
    """Ask now, or if this is one of several jobs, along with the others."""
    job = getcurrent()
    if isinstance(job, _Job) and job.parent is not None:
        answer: T = job.parent.switch((ask, question))
        return answer
    return ask([question])[0]
