"""`casstore serve` on loopback: small puts from many clients, and one large payload in and out."""

import asyncio
import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import uvloop

import casstore

from .harness import GIB, MIB, Figure, Run, durable_sqlite, seconds

_CLIENTS = 64
_MEMORY_LIMIT = 512 * MIB


class Served(NamedTuple):
    pid: int
    port: int
    token: str = ""


def figures(run: Run) -> Iterator[Figure]:
    yield from small_puts(run)
    yield from large_payload(run)


def small_puts(run: Run) -> Iterator[Figure]:
    """Each client has a session and a connection of its own, and waits for each answer."""
    count, text, size = _CLIENTS * run.scaled(60, 1), run.text(run.scaled(8 * MIB, MIB)), 2048
    bodies = [text[start : start + size] for start in range(0, count * size, size)]

    def put_all(start: partial) -> float:
        with start(run.path()) as served:
            uvloop.run(_put_from_clients(served, [b"warm"] * _CLIENTS))
            return uvloop.run(_put_from_clients(served, bodies)) / count

    peers = ["loop"] if run.quick else ["loop", "thread"]
    rivals = {"casstore": partial(_casstore), **{where: partial(_bare, where) for where in peers}}
    took = run.race({name: partial(put_all, start) for name, start in rivals.items()}, 3)
    work, peer = f"put over HTTP, 2 KiB, {_CLIENTS} clients", "a bare Litestar handler on SQLite"
    yield Figure(work, took["casstore"], peer, min(took[where] for where in peers), target=1)


async def _put_from_clients(served: Served, bodies: list[bytes]) -> float:
    """A client of a few lines, since a library's would take more of the processor than the server does."""

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
        head = f"POST {_payloads(number)} HTTP/1.1\r\nhost: localhost\r\n"
        head += f"authorization: Bearer {served.token}\r\n"
        for body in bodies[number::_CLIENTS]:
            writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 201"), answer
            await reader.readexactly(int(answer.partition(b"content-length: ")[2].partition(b"\r")[0]))
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*map(client, range(_CLIENTS)))
    return time.perf_counter() - start


def large_payload(run: Run) -> Iterator[Figure]:
    size, text = run.scaled(GIB, 4 * MIB), run.text(run.scaled(64 * MIB, 2 * MIB))

    def pieces() -> Iterator[memoryview]:
        """Each pass over the text is shifted, so that no chunk repeats."""
        starts = (number * (MIB + 1) % (len(text) - MIB) for number in range(size // MIB))
        return (memoryview(text)[start : start + MIB] for start in starts)

    def by_library(folder: Path) -> dict[str, float]:
        with casstore.open(folder) as store:
            session = store.session("bench")
            put = seconds(lambda: session.put(pieces()))
            with session.open(session.payloads()[0].ref) as file:
                return {"put": put, "get": seconds(lambda: all(iter(partial(file.read, MIB), b"")))}

    def by_server(folder: Path) -> dict[str, float]:
        with (
            _casstore(folder) as served,
            closing(http.client.HTTPConnection("127.0.0.1", served.port)) as client,
        ):
            headers, stored, buffer = {"authorization": f"Bearer {served.token}"}, {}, bytearray(MIB)

            def put() -> None:
                client.request("POST", _payloads(0), pieces(), headers | {"content-length": str(size)})
                stored.update(json.load(client.getresponse()))

            def get() -> None:
                client.request("GET", f"{_payloads(0)}/{stored['ref']}", headers=headers)
                assert sum(iter(partial(client.getresponse().readinto, buffer), 0)) == stored["size"]

            with _watching_memory(served.pid) as samples:
                return {"put": seconds(put), "get": seconds(get), "memory": max(samples)}

    costs: dict[object, list[dict[str, float]]] = {by_library: [], by_server: []}
    for _ in range(run.scaled(2, 1)):
        for way, found in costs.items():
            found.append(way(folder := run.path()))
            shutil.rmtree(folder)
    for work in "put", "get":
        ours, theirs = (min(each[work] for each in costs[way]) for way in (by_server, by_library))
        yield Figure(f"{work} over HTTP, {size // MIB:,} MiB", ours, "the library", theirs, target=0.6)
    peak = max(each["memory"] for each in costs[by_server])
    yield Figure("the server's private memory for that", peak, "a limit", _MEMORY_LIMIT, "bytes", 1)


@contextmanager
def _watching_memory(pid: int) -> Iterator[list[int]]:
    """Samples of the resident memory that no file backs, which leaves out LMDB's map."""

    def sample() -> int:
        return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) << 10

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(sample())

    samples, done = [sample()], threading.Event()
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def _payloads(session: int) -> str:
    return f"/v1/workspaces/bench/sessions/{session}/payloads"


@contextmanager
def _casstore(folder: Path) -> Iterator[Served]:
    with casstore.open(folder) as store:
        token = store.admin.create_token("writer")[1]
    with _started("casstore", "--store", folder, "serve", "--port", "0") as served:
        yield served._replace(token=token)


@contextmanager
def _bare(where: str, file: Path) -> Iterator[Served]:
    with _started(__name__, where, file) as served:
        yield served


@contextmanager
def _started(*words: str | Path) -> Iterator[Served]:
    """A server whose first line ends with its port. Its log is written, and thrown away."""
    with subprocess.Popen(
        [sys.executable, "-m", *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        try:
            assert child.stdout
            yield Served(child.pid, int(child.stdout.readline().rpartition(b":")[2]))
        finally:
            child.terminate()


def _serve_bare(where: str, file: Path) -> None:
    """The peer: no token, redaction, encryption or log. It commits on the loop, or on a thread."""
    import uvicorn
    from litestar import Litestar, Request, post

    db, lock = durable_sqlite(file), threading.Lock()
    db.execute("CREATE TABLE blobs (key BLOB PRIMARY KEY, value BLOB)")

    def store(body: bytes) -> str:
        with lock:
            db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (key := sha256(body).digest(), body))
        return key.hex()

    @post("/v1/workspaces/{workspace:str}/sessions/{session:str}/payloads")
    async def put(request: Request) -> dict[str, str]:
        body = await request.body()
        return {"ref": store(body) if where == "loop" else await asyncio.to_thread(store, body)}

    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"port:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(Litestar([put]), loop="uvloop", http="httptools", access_log=False)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    _serve_bare(sys.argv[1], Path(sys.argv[2]))
