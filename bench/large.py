"""One large payload: in, out, on disk, a range from its middle, and memory."""

import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import casstore

from . import corpus
from .harness import GIB, KIB, MIB, Figure, Run, disk_bytes, seconds
from .peers import Casstore, Diskcache, DiskObjectstore, Peer, Restic, Sqlite, opened

_MEMORY_LIMIT = 512 * MIB


def figures(run: Run) -> Iterator[Figure]:
    size = run.scaled(64 * MIB, 3 * MIB)
    sqlite: dict[type[Peer], dict[str, float]] = {Sqlite: {"put": 2, "get": 2, "disk": 3}}
    others: dict[type[Peer], dict[str, float]] = {DiskObjectstore: {"put": 2}, Diskcache: {}}
    if Restic.program and not run.quick:
        others[Restic] = {"put": 2}
    if run.corpus:
        text = run.text(size)
        yield from in_and_out(run, f"{len(text) / MIB:.0f} MiB of your files", text, sqlite | others)
    else:
        for kind in corpus.KINDS:
            text, peers = corpus.of_kind(kind, size), sqlite | others if kind == "source" else sqlite
            yield from in_and_out(run, f"{size // MIB} MiB of {kind}", text, peers)
    yield from in_and_out(
        run, f"{size // MIB} MiB incompressible", corpus.noise(size), {Sqlite: {"put": 1.5}}
    )
    yield from stream(run, text)


def in_and_out(
    run: Run, what: str, data: bytes, peers: Mapping[type[Peer], Mapping[str, float]]
) -> Iterator[Figure]:
    def once(kind: type[Peer]) -> dict[str, float]:
        path, keys = run.path(), []
        with opened(kind, path) as peer:
            put = seconds(lambda: keys.append(peer.put(data))) - peer.overhead
            get = seconds(partial(peer.get, *keys)) - peer.overhead
        disk = disk_bytes(path)
        shutil.rmtree(path)
        return {"put": put, "get": get, "disk": disk}

    # After a pause, a virtual machine can take four times as long over fresh memory. So each runs twice in a
    # row, and its best time counts.
    costs: dict[type[Peer], list[dict[str, float]]] = {kind: [] for kind in (Casstore, *peers)}
    for _ in range(run.scaled(4, 1)):
        for kind, found in costs.items():
            found += [once(kind) for _ in range(run.scaled(2, 1))]
    for work in "put", "get", "disk":
        cost = {kind: min(each[work] for each in found) for kind, found in costs.items()}
        for kind, targets in peers.items():
            unit = "bytes" if work == "disk" else "seconds"
            yield Figure(f"{work}, {what}", cost[Casstore], kind.name, cost[kind], unit, targets.get(work))


def stream(run: Run, text: bytes) -> Iterator[Figure]:
    source, folder, size = run.path(), run.path(), run.scaled(2 * GIB, 6 * MIB)
    source.write_bytes(text)
    child = [sys.executable, "-m", __name__, source, folder, str(size)]
    peak = int(subprocess.run(child, check=True, stdout=subprocess.PIPE).stdout)
    work = f"private memory to stream {size // MIB:,} MiB in and out"
    yield Figure(work, peak, "the limit it ran under (RLIMIT_DATA)", _MEMORY_LIMIT, "bytes", 1)

    with casstore.open(folder) as store:
        session = store.session("bench")
        large, small = session.payloads()[0].ref, session.put(text[:MIB])

        def read_middle(ref: casstore.ContentRef) -> None:
            for step in range(100):
                with session.open(ref) as file:
                    file.seek(ref.size // 4 + step * (ref.size // 200))
                    file.read(4 * KIB)

        took = run.race({ref.ref: partial(seconds, partial(read_middle, ref)) for ref in (large, small)}, 11)
    work = f"4 KiB from the middle of {size // MIB:,} MiB"
    yield Figure(work, took[large.ref] / 100, "the same from 1 MiB", took[small.ref] / 100, target=0.67)


def _stream_under_limit(source: Path, folder: Path, size: int) -> int:
    """Gives the most private memory that was in use, which Linux reports as VmData."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT, _MEMORY_LIMIT))
    peak = 0

    def blocks(file: casstore.PayloadFile) -> Iterator[bytes]:
        nonlocal peak
        while block := file.read(MIB):
            status = Path("/proc/self/status").read_text()
            peak = max(peak, int(status.partition("VmData:")[2].split()[0]) * KIB)
            yield block

    with casstore.open(folder) as store:
        session = store.session("bench")
        with session.writer() as writer:
            for _ in range(size // source.stat().st_size):
                with source.open("rb") as file:
                    writer.writelines(blocks(file))
                writer.write(b"\n")  # The next copy falls differently into chunks, so it is stored too.
        with session.open(writer.ref) as file:
            assert sum(map(len, blocks(file))) == writer.ref.size
    return peak


if __name__ == "__main__":
    print(_stream_under_limit(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])))
