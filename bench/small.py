"""Tool results of real sizes, each durable when its call returns."""

import asyncio
import random
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import casstore

from . import corpus
from .harness import MIB, Figure, Run, disk_bytes, seconds
from .peers import Casstore, Diskcache, DiskObjectstore, Peer, Sqlite, opened

Way = Callable[[Path, Sequence[bytes]], float]


def one_by_one(kind: type[Peer], path: Path, items: Sequence[bytes]) -> float:
    with opened(kind, path) as peer:
        return seconds(lambda: list(map(peer.put, items)))


def in_threads(kind: type[Peer], path: Path, items: Sequence[bytes], count: int = 16) -> float:
    def work() -> None:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    with opened(kind, path) as peer:
        shares = (map(peer.put, items[number::count]) for number in range(count))
        threads = [threading.Thread(target=list, args=(share,)) for share in shares]
        return seconds(work)


def in_tasks(path: Path, items: Sequence[bytes], count: int = 64, sessions: int = 1) -> float:
    async def main() -> float:
        async def put_all(number: int) -> None:
            session = store.session(f"s{number % sessions}")
            for item in items[number::count]:
                await session.put(item)

        async with await casstore.aio.open(path) as store:
            clock = asyncio.get_running_loop().time
            start = clock()
            await asyncio.gather(*map(put_all, range(count)))
            return clock() - start

    return asyncio.run(main())


def in_batches(path: Path, items: Sequence[bytes]) -> float:
    with opened(Casstore, path) as ours:
        return seconds(lambda: [ours.session.put_many(items[n : n + 100]) for n in range(0, len(items), 100)])


def read_back(kind: type[Peer], path: Path, items: Sequence[bytes]) -> float:
    with opened(kind, path) as peer:
        keys = list(map(peer.put, items))
        random.Random(0).shuffle(keys)
        return seconds(lambda: list(map(peer.get, keys)))


def on_disk(kind: type[Peer], path: Path, items: Sequence[bytes]) -> float:
    one_by_one(kind, path, items)
    return disk_bytes(path)


def figures(run: Run) -> Iterator[Figure]:
    items = corpus.results(run.text(run.scaled(64 * MIB, 3 * MIB)), run.scaled(4000, 100))

    def race(ways: dict[str, Way], items: Sequence[bytes] = items, rounds: int = 5) -> dict[str, float]:
        def per_item(way: Way) -> float:
            cost = way(path := run.path(), items)
            shutil.rmtree(path)
            return cost / len(items)

        return run.race({name: partial(per_item, way) for name, way in ways.items()}, rounds)

    def each(way: Callable[..., float], *kinds: type[Peer]) -> dict[str, Way]:
        return {kind.name: partial(way, kind) for kind in kinds}

    took = race(each(one_by_one, Casstore, Sqlite) | {"batches": in_batches})
    yield Figure("put, tool results, one thread", took["casstore"], "SQLite", took["SQLite"], target=0.45)
    yield Figure(
        "put_many, 100 at a time", took["batches"], "SQLite, a commit each", took["SQLite"], target=3
    )
    took = race(each(one_by_one, Casstore, DiskObjectstore, Diskcache), items[:500], 3)
    for peer in DiskObjectstore.name, Diskcache.name:
        yield Figure("put, tool results, one thread", took["casstore"], peer, took[peer])
    ours: dict[str, Way] = {
        "16 threads": partial(in_threads, Casstore),
        "64 asyncio tasks": in_tasks,
        "64 asyncio tasks, a new session each": partial(in_tasks, sessions=64),
    }
    took = race(ours | each(in_threads, Sqlite))
    for how in ours:
        yield Figure(f"put, tool results, {how}", took[how], "SQLite, 16 threads", took["SQLite"], target=2)
    took = race(each(read_back, Casstore, Sqlite), rounds=3)
    yield Figure("get, tool results", took["casstore"], "SQLite", took["SQLite"], target=0.6)
    size = race(each(on_disk, Casstore, Sqlite), rounds=1)
    yield Figure("disk, per tool result", size["casstore"], "SQLite", size["SQLite"], "bytes", 1 / 0.65)
