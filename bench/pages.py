"""A page from the middle of a long list, beside one from a list of a hundred."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import casstore
from casstore.core import audit

from .harness import Figure, Run, seconds

_SHORT, _PAGE, _BATCH, _CALLS = 100, 40, 5000, 20
_TARGET = 1 / 2

Listing = Callable[..., Sequence[Any]]
Filler = Callable[[casstore.Store, int], tuple[Listing, object]]
"""Makes a list of that length, and gives it and the place of its middle."""


def figures(run: Run) -> Iterator[Figure]:
    yield from compare(run, lambda: casstore.open(run.path()), "")


def compare(run: Run, new_store: Callable[[], casstore.Store], where: str) -> Iterator[Figure]:
    lists: list[tuple[str, Filler, int]] = [
        ("sessions", _sessions, run.scaled(50_000, 120)),
        ("payloads", _payloads, run.scaled(1_000_000, 120)),
        ("audit records", _audit_records, run.scaled(1_000_000, 120)),
    ]
    for what, fill, count in lists:
        with new_store() as long, new_store() as short:
            pages = {"long": fill(long, count), "short": fill(short, _SHORT)}
            took = run.race({name: partial(_time, *page) for name, page in pages.items()})
        name = f"a page of {_PAGE} among {count:,} {what}{where}"
        yield Figure(name, took["long"], f"among {_SHORT}", took["short"], target=_TARGET)


def _time(listing: Listing, after: object) -> float:
    assert len(listing(after=after, limit=_PAGE)) == _PAGE
    return seconds(lambda: [listing(after=after, limit=_PAGE) for _ in range(_CALLS)]) / _CALLS


def _sessions(store: casstore.Store, count: int) -> tuple[Listing, object]:
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda number: store.session(f"s{number}").put("hello"), range(count)))
    return store.sessions, store.sessions()[count // 2]


def _payloads(store: casstore.Store, count: int) -> tuple[Listing, object]:
    session, numbers = store.session("chat"), range(count)
    for start in numbers[::_BATCH]:
        session.put_many([f"payload {number}" for number in numbers[start : start + _BATCH]])
    return session.payloads, session.put(f"payload {count // 2}")


def _audit_records(store: casstore.Store, count: int) -> tuple[Listing, object]:
    """Appended in batches, since a million audited calls would each wait for a sync."""
    services = store._services

    def append(batch: range, txn: Any) -> None:
        for _ in batch:
            audit.record(services, txn, 0, "export")

    for start in range(0, count, _BATCH):
        services.index.write(partial(append, range(count)[start : start + _BATCH]), None)
    return store.admin.audit, count // 2
