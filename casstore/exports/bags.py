"""The BagIt layout (RFC 8493) and its chain of trust, and writing a signed bag as a folder or zip archive.

The signature covers the tag manifest, which lists the manifest, which lists every file under `data/`.
"""

import hashlib
import re
import stat
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from io import BufferedIOBase, BufferedWriter
from pathlib import Path
from typing import IO, cast

import msgspec

from casstore_index.errors import BadSignature, ExportTooLarge
from casstore_index.local import files

from ..blobs.read import BLOCK_BYTES
from ..contract import exceeds
from ..core import audit
from ..core.services import Services

PURPOSE = "export"

DATA = "data/"
DECLARATION = "bagit.txt"
INFO = "bag-info.txt"
MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"
SIGNATURE = "signature.json"

# An export makes up all its file names, so none needs the RFC's escapes.
_MANIFEST_LINE = re.compile(rb"([0-9a-f]{64})  ([a-z0-9./-]{1,200})\n")


Write = Callable[[bytes], object]
Create = Callable[[str], AbstractContextManager[Write]]
"""Starts the file of this name, and gives the function that writes to it."""

_ZIP_FOLDER = "export/"
_SYNC_BEHIND_BYTES = 32 * BLOCK_BYTES
# Exports have their own threads to wait for the disk. In the shared pool they would hold up every reader.
_THREADS = 8


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    algorithm: str
    public_key: str
    signature: str

    @classmethod
    def of(cls, public_key: str, signature: str) -> "Signature":
        return cls("Ed25519", public_key, signature)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def parse_signature(document: bytes) -> Signature:
    """Nothing signs this file, so it is accepted in one spelling only."""
    values = re.findall(rb'"([0-9a-f]{64,128})"', document)
    if len(values) == 2:
        signature = Signature.of(values[0].decode(), values[1].decode())
        if signature.to_json() == document:
            return signature
    raise BadSignature(PURPOSE, f"{SIGNATURE} was changed")


def _format_manifest(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def parse_manifest(document: bytes) -> dict[str, str]:
    """Each file's SHA-256, by name."""
    digests = {}
    for line in document.splitlines(keepends=True):
        if not (match := _MANIFEST_LINE.fullmatch(line)):
            raise BadSignature(PURPOSE, "a manifest is malformed")
        digests[match[2].decode()] = match[1].decode()
    return digests


class BagWriter:
    """Writes a bag's files and signs it. Names are relative to `data/`, and never come from a user's text."""

    def __init__(self, services: Services, create: Create) -> None:
        self._services = services
        self._create = create
        self._digests: dict[str, str] = {}
        self._written = 0
        self.size = 0
        """The bytes under `data/`."""

    @property
    def files(self) -> int:
        return len(self._digests)

    def add(self, name: str, pieces: Iterable[bytes], sha256: str | None = None) -> None:
        """Write one file. Pass `sha256` if it is known, to avoid computing it again."""
        self._digests[DATA + name] = self._write(DATA + name, pieces, sha256)
        self.size = self._written

    def seal(self, time: datetime) -> None:
        info = (
            "Bag-Software-Agent: casstore\n"
            f"Bagging-Date: {time.date()}\n"
            f"Payload-Oxum: {self.size}.{self.files}\n"
        )
        tags = {
            DECLARATION: b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
            INFO: info.encode(),
            MANIFEST: _format_manifest(self._digests),
        }
        manifest = _format_manifest({name: self._write(name, [data]) for name, data in tags.items()})
        self._write(TAG_MANIFEST, [manifest])
        index = self._services.index
        signature = Signature.of(audit.public_key(index), audit.sign(index, PURPOSE, manifest))
        self._write(SIGNATURE, [signature.to_json()])

    def _write(self, name: str, pieces: Iterable[bytes], sha256: str | None = None) -> str:
        digest = hashlib.sha256()
        with self._create(name) as write:
            for piece in pieces:
                self._written += len(piece)
                check_size(self._services, self._written)
                write(piece)
                if sha256 is None:
                    digest.update(piece)
        return sha256 or digest.hexdigest()


def check_size(services: Services, size: int) -> None:
    if exceeds(size, services.limits.export_bytes):
        raise ExportTooLarge(size, services.limits.export_bytes)


@contextmanager
def new_bag(services: Services, to: Path | BufferedIOBase) -> Iterator[BagWriter]:
    """Fill an empty folder, or an empty file with an archive. What a path names is durable at the end."""
    with ThreadPoolExecutor(_THREADS) as threads:
        if isinstance(to, BufferedIOBase):
            opening = _archive(cast(IO[bytes], to), lambda entry: nullcontext(entry.write))
        else:
            opening = (_folder if to.is_dir() else _zip)(to, threads)
        with opening as create:
            yield BagWriter(services, create)


@contextmanager
def _folder(root: Path, threads: ThreadPoolExecutor) -> Iterator[Create]:
    folders, names = {root}, []

    def make(folder: Path) -> None:
        if folder not in folders:
            make(folder.parent)
            folder.mkdir(0o700)
            folders.add(folder)

    @contextmanager
    def create(name: str) -> Iterator[Write]:
        path = root / name
        make(path.parent)
        names.append(name)
        with BufferedWriter(files.open_private(path, "x")) as file, _behind(file, file, threads) as write:
            yield write

    def sync_share(first: int) -> None:
        for name in names[first::_THREADS]:
            files.sync_folder(root / name)

    yield create
    # Syncing them together lets the file system cover many with one commit of its journal.
    list(threads.map(sync_share, range(_THREADS)))
    list(threads.map(files.sync_folder, folders))


@contextmanager
def _zip(path: Path, threads: ThreadPoolExecutor) -> Iterator[Create]:
    with path.open("wb") as file:
        with _archive(file, lambda entry: _behind(entry, file, threads)) as create:
            yield create
        file.flush()
        files.sync(file.fileno())


@contextmanager
def _archive(
    file: IO[bytes], writing: Callable[[IO[bytes]], AbstractContextManager[Write]]
) -> Iterator[Create]:
    """Write an uncompressed archive: deflate is slow, and what compresses well looks like a zip bomb."""
    with zipfile.ZipFile(file, "w") as archive:

        @contextmanager
        def create(name: str) -> Iterator[Write]:
            info = zipfile.ZipInfo(_ZIP_FOLDER + name, datetime.now().timetuple()[:6])
            info.external_attr = (stat.S_IFREG | 0o600) << 16
            with archive.open(info, "w", force_zip64=True) as entry, writing(entry) as write:
                yield write

        yield create


@contextmanager
def _behind(target: IO[bytes], file: IO[bytes], threads: ThreadPoolExecutor) -> Iterator[Write]:
    """Write a large block while the next is read, and sync as the file grows, to keep the disk busy."""
    running: dict[str, Future[object]] = {}
    unsynced = 0

    def finish(job: str) -> None:
        if job in running:
            running.pop(job).result()

    def write(data: bytes) -> None:
        nonlocal unsynced
        finish("write")
        if len(data) < BLOCK_BYTES:
            target.write(data)
        else:
            running["write"] = threads.submit(target.write, data)
        unsynced += len(data)
        if unsynced >= _SYNC_BEHIND_BYTES and ("sync" not in running or running["sync"].done()):
            finish("sync")  # The kernel reports a failed write only once.
            running["sync"], unsynced = threads.submit(files.sync, file.fileno()), 0

    try:
        yield write
    finally:
        wait(running.values())
    finish("write")
    finish("sync")
