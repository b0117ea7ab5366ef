"""The console's pages among 50,000 sessions beside the same among 50, and its viewer on a gigabyte."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import casstore
from casstore import Message
from casstore.server import Server, ServerConfig

from .harness import GIB, MIB, Figure, Run, seconds

_FEW = 50
_TARGET = 1 / 1.5
_PAGES = {
    "overview": "/",
    "sessions": "/sessions",
    "a conversation": "/sessions/w0/s0",
    "a subject with 5 sessions": "/subjects/p0",
    "a subject with half of them": "/subjects/half",
    "holds and pending erasures": "/privacy",
    "audit log": "/audit",
}


def figures(run: Run) -> Iterator[Figure]:
    many, among = run.scaled(50_000, 2 * _FEW), f"among {_FEW}"
    with _console(run.path(), many) as (store, large), _console(run.path(), _FEW) as (_, small):
        for get in large, small:  # The first request compiles the templates.
            get("/sessions")
        first = [seconds(partial(get, "/")) for get in (large, small)]
        yield Figure(f"console among {many:,} sessions: the first overview", first[0], among, first[1])
        counting = first[0] + seconds(store.admin.usage)
        yield Figure(
            f"console among {many:,} sessions: until its figures are whole", counting, among, first[1]
        )
        for name, address in _PAGES.items():
            took = run.race({"large": _timed(large, address), "small": _timed(small, address)}, 15)
            work = f"console among {many:,} sessions: {name}"
            yield Figure(work, took["large"], among, took["small"], target=_TARGET)
        yield from _viewer(run, store.session("logs"), large)


def _viewer(run: Run, session: casstore.Session, get: Callable[[str], None]) -> Iterator[Figure]:
    size, text = run.scaled(GIB, 2 * MIB), run.text(run.scaled(8 * MIB, 2 * MIB))
    large, small = session.put(text[at : at + MIB] for at in range(size // MIB)), session.put(text[:MIB])
    at = {ref: f"/sessions/default/logs/payloads/{ref.ref}" for ref in (large, small)}
    took = run.race(
        {ref.ref: _timed(get, f"{at[ref]}?line={session.stat(ref).lines // 2}") for ref in at}, 15
    )
    yield Figure(
        f"console, a page of {size // MIB:,} MiB",
        took[large.ref],
        "of 1 MiB",
        took[small.ref],
        target=_TARGET,
    )
    absent = "no-line-has-this"
    rivals = {
        "page": _timed(get, f"{at[large]}?case=on&grep={absent}"),
        "library": lambda: seconds(lambda: list(session.grep(large, absent, literal=True))),
    }
    took = run.race(rivals, 1)
    yield Figure(f"console, grep of {size // MIB:,} MiB", took["page"], "the library", took["library"])


def _timed(get: Callable[[str], None], address: str) -> Callable[[], float]:
    return partial(seconds, partial(get, address))


@contextmanager
def _console(folder: Path, count: int) -> Iterator[tuple[casstore.Store, Callable[[str], None]]]:
    _fill(folder, count)
    with casstore.open(folder) as store:
        server = Server(store, ServerConfig(port=0, sweep_seconds=None))
        (thread := threading.Thread(target=server.run)).start()
        try:
            with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as client:
                client.request("GET", str(server.sign_in_link()).removeprefix(server.url))
                (answer := client.getresponse()).read()
                cookie = answer.headers["set-cookie"].partition(";")[0]

                def get(address: str) -> None:
                    client.request("GET", address, headers={"cookie": cookie})
                    answer = client.getresponse()
                    assert answer.read() and answer.status == 200

                yield store, get
        finally:
            server.stop()
            thread.join()


def _fill(folder: Path, count: int) -> None:
    """Sessions of one turn, over the 90 days before yesterday, and enough audit records to fill a page."""
    start = time.time() - 91 * 86_400
    times = threading.local()

    def write(number: int) -> None:
        times.now = start + 90 * 86_400 * number / count
        subject = "half" if number % 2 else f"p{number // 10}"
        session = store.session(f"s{number}", workspace=f"w{number % 5}", subject=subject)
        session.commit([Message("user", f"Why does build {number} fail? password=Tr0ub4dor-{number}")])

    with casstore.open(folder, clock=lambda: getattr(times, "now", start)) as store:
        with ThreadPoolExecutor(256) as writers:  # Many share each commit.
            list(writers.map(write, range(count)))
        for _ in range(_FEW):
            store.admin.session("s0", "w0")
