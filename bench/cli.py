"""The command line, as whole processes: start-up, large payloads, and grep."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import casstore

from . import corpus
from .harness import GIB, MIB, Figure, Run, seconds

CASSTORE = sys.executable, "-m", "casstore"
DEPENDENCIES = (
    "import blake3, hyperscan, lmdb, msgspec, pyfastcdc, re2, zstandard\n"
    "from cryptography.hazmat.primitives.ciphers.aead import AESGCM"
)
NEEDLE = "error: the one line that is wanted"


def figures(run: Run) -> Iterator[Figure]:
    yield start_up(run)
    text = run.text(run.scaled(64 * MIB, MIB))
    yield from put_and_get(run, text)
    if shutil.which("zstd") and shutil.which("grep"):
        yield grep(run, text)


def environment(run: Run) -> dict[str, str]:
    """With cached bytecode, as an installed package has, whatever the environment says."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPYCACHEPREFIX": str(run.scratch / "bytecode")}


def process(run: Run, *command: object, stdin: bytes = b"", output: Path = Path(os.devnull)) -> float:
    with output.open("wb") as file:
        streams = {"input": stdin, "stdout": file, "stderr": subprocess.DEVNULL}
        return seconds(
            lambda: subprocess.run(list(map(str, command)), env=environment(run), check=True, **streams)
        )


def start_up(run: Run) -> Figure:
    store = run.path()

    def put() -> float:
        file = run.path()
        file.write_bytes(file.name.encode() + corpus.text(400))
        return process(run, *CASSTORE, "--store", store, "put", file)

    rivals = {"ours": put, "theirs": partial(process, run, sys.executable, "-c", DEPENDENCIES)}
    run.race(rivals, rounds=1)  # This makes the store and the bytecode.
    took = run.race(rivals, rounds=21)
    peer = "Python importing the core dependencies"
    return Figure("casstore put of a small file", took["ours"], peer, took["theirs"], target=0.5)


def put_and_get(run: Run, text: bytes) -> Iterator[Figure]:
    source, copy, folder = run.path(), run.path(), run.path()
    source.write_bytes(text)

    def put(folder: Path) -> casstore.ContentRef:
        with casstore.open(folder) as store, source.open("rb") as file:
            return store.session("default").put(file)

    def get() -> None:
        with casstore.open(folder) as store, copy.open("wb") as file:
            shutil.copyfileobj(store.session("default").open(ref), file, MIB)

    ref = put(folder)
    took = run.race(
        {
            "put": lambda: process(run, *CASSTORE, "--store", run.path(), "put", source),
            "library put": lambda: seconds(partial(put, run.path())),
            "get": lambda: process(run, *CASSTORE, "--store", folder, "get", ref, output=copy),
            "library get": lambda: seconds(get),
        }
    )
    for name in "put", "get":
        work = f"casstore {name} of {len(text) // MIB} MiB of text"
        yield Figure(work, took[name], "the library, already imported", took[f"library {name}"])


def grep(run: Run, text: bytes) -> Figure:
    folder, archive, size = run.path(), run.path(), run.scaled(GIB, MIB)
    with (
        casstore.open(folder) as store,
        store.session("default").writer() as writer,
        subprocess.Popen(["zstd", "-1", "-qo", archive], stdin=subprocess.PIPE) as compressor,
    ):
        assert compressor.stdin
        for file in writer, compressor.stdin:
            # Each copy starts one byte further into its chunk, so that the store keeps them all.
            file.writelines(b"\n" + text for _ in range(size // len(text)))
            file.write(f"\n{NEEDLE}\n".encode())
    # Into a file, because grep stops at the first match when its output is discarded.
    timed = partial(process, run, output=run.path())
    pipeline = f"zstd -dc {shlex.quote(str(archive))} | grep -anF {shlex.quote(NEEDLE)}"
    took = run.race(
        {
            "ours": lambda: timed(*CASSTORE, "--store", folder, "grep", "-F", NEEDLE, writer.ref),
            "theirs": lambda: timed("sh", "-c", pipeline),
        },
        rounds=3,
    )
    work = f"casstore grep for a literal in {size // MIB:,} MiB"
    return Figure(work, took["ours"], "zstd -dc | grep", took["theirs"], target=1.25)
