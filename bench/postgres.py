"""The PostgreSQL engine, on a throwaway server on loopback that syncs its commits."""

import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from unittest import mock

from langgraph.checkpoint.postgres import PostgresSaver

import casstore
from casstore.adapters.langgraph import CasstoreSaver
from tests.relay import Relay
from tests.servers import NotInstalled, Postgres, Seaweed

from . import corpus, pages
from .harness import KIB, MIB, Figure, Run, seconds
from .langgraph_saver import converse

KEY = bytes(32)
_WRITERS = 8
_SCHEMA_BYTES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relkind = 'r' AND relnamespace = %s::regnamespace
"""


def figures(run: Run) -> Iterator[Figure]:
    try:
        with Postgres(fsync=True) as server:
            yield from round_trips(run, server)
            yield writers(run, server)
            yield from beside_plain_rows(run, server)
            yield from saver(run, server)
            yield from pages.compare(run, lambda: casstore.open(server.new_url(), key=KEY), ", on PostgreSQL")
            if not run.quick:
                yield from with_bucket(run, server)
    except NotInstalled as missing:
        print(missing, file=sys.stderr)


def round_trips(run: Run, server: Postgres) -> Iterator[Figure]:
    """Counted on the wire. Another process writes to the session before each call."""
    url, text, count = server.new_url(), run.text(3 * MIB), run.scaled(10, 1)
    items = iter(corpus.results(text[: 32 * KIB], 10 * count))
    with (
        Relay(server.port) as relay,
        casstore.open(url, key=KEY) as elsewhere,
        casstore.open(relay.in_front_of(url), key=KEY) as store,
    ):
        session, trips = store.session("bench"), {"put": [], "commit": [], "get": []}
        session.commit([casstore.Message("user", next(items))], text[: 100 * KIB])
        for turn in range(count):
            turn = [casstore.Message("user", next(items))], text[: (104 + 4 * turn) * KIB]
            for name, call in (
                ("put", partial(session.put, next(items))),
                ("commit", partial(session.commit, *turn)),
            ):
                elsewhere.session("bench").put(next(items))
                trips[name].append(relay.count(call))
            ref = elsewhere.session("bench").put(corpus.noise(5 * KIB, len(trips["get"])))
            trips["get"].append(relay.count(partial(session.get, ref)))
    for name, budget in ("put", 3), ("commit", 3), ("get", 2):
        yield Figure(
            f"PostgreSQL, a small {name}, at most", max(trips[name]), "budget", budget, "round trips", 1
        )


def writers(run: Run, server: Postgres) -> Figure:
    """With 20 ms of delay on the wire, so that a wait for a lock shows and a lack of cores does not."""
    url, items = server.new_url(), corpus.results(run.text(MIB)[: 32 * KIB], run.scaled(60, 3))
    casstore.open(url, key=KEY).close()
    with Relay(server.port) as relay, get_context("spawn").Pool(_WRITERS) as pool:
        relay.delay = 0.02
        write = partial(_write, relay.in_front_of(url), items)
        alone = pool.apply(write, ["alone"])
        together = statistics.mean(pool.map(write, [f"s{number}" for number in range(_WRITERS)], 1))
    work = f"PostgreSQL, put while {_WRITERS} processes write to their own sessions"
    return Figure(work, together, "one process alone", alone, target=0.8)


def _write(url: str, items: list[bytes], id: str) -> float:
    with casstore.open(url, key=KEY) as store:
        session = store.session(id)
        session.put(b"first")
        return seconds(lambda: list(map(session.put, items))) / len(items)


def beside_plain_rows(run: Run, server: Postgres) -> Iterator[Figure]:
    text = run.text(run.scaled(64 * MIB, 3 * MIB))
    server.sql("CREATE TABLE blobs (id serial PRIMARY KEY, value bytea)")
    with casstore.open(server.new_url(), key=KEY) as store, server.connect() as db:
        session = store.session("bench")
        insert = "INSERT INTO blobs (value) VALUES (%b) RETURNING id"
        plain = (
            lambda data: db.execute(insert, [data]).fetchone(),
            lambda key: db.execute("SELECT value FROM blobs WHERE id = %s", key, binary=True).fetchone(),
        )
        small = corpus.results(text, run.scaled(2000, 20))
        for what, items in ("tool results", small), (f"{len(text) // MIB} MiB of text", [text]):
            costs = [_put_and_get(*calls, items) for calls in ((session.put, session.get), plain)]
            for work, ours, theirs in zip(("put", "get"), *costs, strict=True):
                target = 0.5 if work == "put" and items is small else None
                yield Figure(f"PostgreSQL, {work}, {what}", ours, "a bytea column", theirs, target=target)


def _put_and_get(put, get, items: list[bytes]) -> tuple[float, float]:
    keys = []
    putting = seconds(lambda: keys.extend(map(put, items)))
    return putting / len(items), seconds(lambda: list(map(get, keys))) / len(items)


def saver(run: Run, server: Postgres) -> Iterator[Figure]:
    turns = run.scaled(300, 5)
    with casstore.open(server.new_url(), key=KEY) as store:
        ours = converse(CasstoreSaver(store), delta=False, turns=turns), store.admin.stats().disk_bytes
    for schema, name in ("plain", "PostgresSaver"), ("delta", "PostgresSaver with DeltaChannel"):
        server.sql(f"CREATE SCHEMA {schema}")
        with PostgresSaver.from_conn_string(f"{server.url}?options=-csearch_path%3D{schema}") as peer:
            peer.setup()
            took = converse(peer, delta=schema == "delta", turns=turns)
        work = f"PostgreSQL, LangGraph thread of {turns} turns"
        yield Figure(f"{work}, end to end", ours[0], name, took)
        yield Figure(f"{work}, on disk", ours[1], name, server.sql(_SCHEMA_BYTES, schema)[0][0], "bytes")


def with_bucket(run: Run, server: Postgres) -> Iterator[Figure]:
    text = run.text(64 * MIB)
    with ExitStack() as stack:
        seaweed = stack.enter_context(Seaweed())
        stack.enter_context(mock.patch.dict("os.environ", seaweed.environment))
        store = stack.enter_context(casstore.open(server.new_url(), key=KEY, objects=seaweed.new_url()))
        session, bucket = store.session("bench"), seaweed.client(seaweed.new_url())
        bucket.put("first", text[:MIB])  # A new SeaweedFS stalls writes for some seconds.
        plain = lambda data: bucket.put("plain", data), lambda _: bucket.get("plain").bytes()
        costs = [_put_and_get(*calls, [text]) for calls in ((session.put, session.get), plain)]
    for work, target, ours, theirs in zip(("put", "get"), (None, 1.5), *costs, strict=True):
        what = f"PostgreSQL and S3, {work}, {len(text) // MIB} MiB of text"
        yield Figure(what, ours, "one raw object", theirs, target=target)
