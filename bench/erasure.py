"""An erasure should cost what its session holds, and should not hold up the store's other writers."""

import itertools
import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection

import casstore

from .harness import Figure, Run, seconds

FEW = 10
TURNS = 20
LONGEST_FAIR_WAIT_SECONDS = 0.1

Erase = Callable[[casstore.Session], object]

ERASURES: dict[str, Erase] = {
    "erase a session": lambda session: session.erase(),
    "revoke a quoted payload": lambda session: session.revoke(session.events(1, 1)[0].payload_ref),
}


def figures(run: Run) -> Iterator[Figure]:
    yield from _among_many(run)
    yield from _beside_a_writer(run)


def _among_many(run: Run) -> Iterator[Figure]:
    many = run.scaled(10_000, 100)
    with ExitStack() as stack:
        stores = {count: stack.enter_context(casstore.open(run.path())) for count in (many, FEW)}
        with ThreadPoolExecutor(16) as threads:
            for count, store in stores.items():
                list(threads.map(partial(_add_bystander, store), range(count - 1)))
        for work, erase in ERASURES.items():
            times = run.race(
                {str(count): partial(_time, store, erase) for count, store in stores.items()}, 25
            )
            peer = f"a store of {FEW} sessions"
            yield Figure(f"{work} among {many:,}", times[str(many)], peer, times[str(FEW)], target=0.67)


def _add_bystander(store: casstore.Store, number: int) -> None:
    store.session(f"chat-{number}", subject=f"user-{number}").put(_output(number))


def _output(number: int) -> str:
    return "".join(f"build {number}, step {step}: {hash((number, step))}\n" for step in range(30))


def _time(store: casstore.Store, erase: Erase) -> float:
    session, outputs = store.session("doomed"), [_output(turn) for turn in range(TURNS)]
    for turn, output in enumerate(outputs, 1):
        session.commit([casstore.Message("tool", output)], json.dumps(outputs[:turn]))
    elapsed = seconds(partial(erase, session))
    session.erase()
    return elapsed


def _beside_a_writer(run: Run) -> Iterator[Figure]:
    messages, sessions = run.scaled(100_000, 1000), run.scaled(25_000, 200)
    with casstore.open(run.path()) as store:
        session = store.session("long")
        for start in range(0, messages, 100):
            turn = [casstore.Message("user", _output(start + number)[:150]) for number in range(100)]
            session.commit(turn, f"context {start}")
        revoke = partial(session.revoke, session.events(1, 1)[0].payload_ref)
        yield _worst_put(store, f"a revocation among {messages:,} messages", revoke)
    with casstore.open(run.path()) as store:
        with ThreadPoolExecutor(16) as threads:
            list(
                threads.map(
                    lambda n: store.session(f"chat-{n}", subject="a").put(_output(n)), range(sessions)
                )
            )
        yield _worst_put(
            store, f"the erasure of {sessions:,} sessions", partial(store.admin.erase_subject, "a")
        )


def _worst_put(store: casstore.Store, what: str, erase: Callable[[], object]) -> Figure:
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    writer = processes.Process(target=_put_until_told, args=[store.location, theirs])
    writer.start()
    ours.recv()
    elapsed = seconds(erase)
    ours.send(None)
    worst = ours.recv()
    writer.join()
    peer = f"a twentieth of its {elapsed:.1f} s, or 100 ms"
    allowed = max(elapsed / 20, LONGEST_FAIR_WAIT_SECONDS)
    return Figure(f"another process's worst put during {what}", worst, peer, allowed, target=1)


def _put_until_told(location: str, pipe: Connection) -> None:
    with casstore.open(location) as store:
        session, worst = store.session("bystander", subject="b"), 0.0
        for number in range(100):  # A process compiles the redaction rules once it has had some use.
            session.put(f"warm-up {number}")
        pipe.send(None)
        for number in itertools.count():
            worst = max(worst, seconds(partial(session.put, f"result {number}")))
            if pipe.poll(0.002):
                break
        pipe.send(worst)
