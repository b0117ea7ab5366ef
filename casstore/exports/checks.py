"""Reading a bag from outside, so that only what was signed gets through. No link is followed."""

import hashlib
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from casstore_index.errors import BadSignature, ValidationError

from ..blobs.read import BLOCK_BYTES
from ..core import audit
from ..core.outputs import Location, to_path
from . import bags
from .captures import Meter

# Exports are not compressed, but someone may zip a folder. Text shrinks tenfold, and a bomb a thousandfold.
_MAX_EXPANSION = 100
_FREE_EXPANSION_BYTES = 16 << 20

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


_SMALL_BYTES = 4096
_MANIFEST_LINE_BYTES = 300


class BagFiles(NamedTuple):
    path: Path
    sizes: dict[str, int]
    """The size of every file, by its name within the bag."""
    opener: Callable[[str], IO[bytes]]

    def read(self, name: str, block_bytes: int) -> Iterator[bytes]:
        """Yield a file's blocks, and refuse it if its size has changed since it was listed."""
        left = self.sizes[name]
        with _explained(self.path), self.opener(name) as file:
            while (block := file.read(block_bytes)) and (left := left - len(block)) >= 0:
                yield block
        if left:
            raise refusal(name, "was changed")


def refusal(name: str, problem: str) -> BadSignature:
    """An error about one file. The name is quoted in ASCII, so that it cannot steer a terminal."""
    return BadSignature(bags.PURPOSE, f"{name[:200]!a} {problem}")


@contextmanager
def _open_container(path: Path) -> Iterator[BagFiles]:
    with _explained(path):
        mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        with _explained(path):
            sizes = dict(_walk(path))
        yield BagFiles(path, sizes, lambda name: open(path / name, "rb", opener=_open_plain))  # noqa: SIM115
        return
    with _explained(path):
        if not stat.S_ISREG(mode) or not zipfile.is_zipfile(path):
            raise ValidationError("path", f"{path} is neither an export's folder nor a whole zip archive")
        archive = zipfile.ZipFile(path)
    with archive:
        entries = _entries(archive, path.stat().st_size)
        sizes = {name: entry.file_size for name, entry in entries.items()}
        yield BagFiles(path, sizes, lambda name: archive.open(entries[name]))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError:
        raise
    except OSError as error:
        raise ValidationError("path", f"cannot read {path} ({error.strerror})") from None
    except _ZIP_ERRORS:
        raise BadSignature(bags.PURPOSE, "its zip archive is damaged") from None


def _open_plain(name: str, flags: int) -> int:
    """A file may have been swapped for a link or a pipe since it was listed."""
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _walk(root: Path) -> Iterator[tuple[str, int]]:
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(root / folder) as entries:
            for entry in entries:
                name, facts = folder + entry.name, entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(facts.st_mode):
                    folders.append(name + "/")
                elif stat.S_ISREG(facts.st_mode):
                    yield name, facts.st_size
                else:
                    raise refusal(name, "is a link or a special file")


def _entries(archive: zipfile.ZipFile, archive_bytes: int) -> dict[str, zipfile.ZipInfo]:
    """Check an archive's entries, and return its files by their names within the bag.

    The bag is at the top of the archive, or in its only folder.
    """
    entries = {}
    for entry in archive.infolist():
        name = entry.orig_filename
        if {"", ".", ".."} & set(name.removesuffix("/").split("/")) or {"\\", "\0"} & set(name):
            raise refusal(name, "is not a plain path within the archive")
        if stat.S_IFMT(entry.external_attr >> 16) not in (
            0,
            stat.S_IFDIR if entry.is_dir() else stat.S_IFREG,
        ):
            raise refusal(name, "is a link or a special file")
        if name in entries:
            raise refusal(name, "is in the archive twice")
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise refusal(name, "is encrypted, or compressed with something other than deflate")
        if not entry.is_dir():
            entries[name] = entry
    # zipfile gives no more of an entry than its declared size.
    expanded = sum(entry.file_size for entry in entries.values())
    if expanded > _FREE_EXPANSION_BYTES + _MAX_EXPANSION * archive_bytes:
        raise BadSignature(
            bags.PURPOSE, f"its {archive_bytes:,} bytes expand to {expanded:,}, like a zip bomb"
        )
    declarations = [name for name in entries if name.rpartition("/")[2] == bags.DECLARATION]
    top = min(declarations, key=len, default="").removesuffix(bags.DECLARATION)
    for name in entries:
        if not name.startswith(top):
            raise refusal(name, "was added beside the bag")
    return {name.removeprefix(top): entry for name, entry in entries.items()}


class Bag:
    """A bag whose signature and list of files have been checked. Each file is checked when it is read."""

    def __init__(self, container: BagFiles, public_key: str | bytes | None) -> None:
        self._container = container
        sizes = container.sizes
        if not sizes.keys() & {bags.DECLARATION, bags.SIGNATURE}:
            raise ValidationError("path", f"{container.path} is not an export: it has no {bags.DECLARATION}")
        signature = bags.parse_signature(self._unchecked(bags.SIGNATURE, _SMALL_BYTES))
        tags = self._unchecked(bags.TAG_MANIFEST, _SMALL_BYTES)
        audit.check_signature(bags.PURPOSE, tags, signature.signature, signature.public_key, public_key)
        self.signer = signature.public_key
        self._digests = bags.parse_manifest(tags)
        manifest = self._unchecked(bags.MANIFEST, BLOCK_BYTES * 64 + _MANIFEST_LINE_BYTES * len(sizes))
        self._compare(bags.MANIFEST, hashlib.sha256(manifest).hexdigest())
        self._digests = bags.parse_manifest(manifest) | self._digests
        present = sizes.keys() - {bags.SIGNATURE, bags.TAG_MANIFEST}
        for names, problem in (
            (self._digests.keys() - present, "is missing"),
            (present - self._digests.keys(), "was added"),
        ):
            if names:
                raise refusal(min(names), problem)
        self.sizes = {
            name.removeprefix(bags.DATA): size for name, size in sizes.items() if name.startswith(bags.DATA)
        }
        """The size of each file under `data/`."""

    def check_all(self, meter: Meter) -> None:
        for name in self._digests:
            for block in self._blocks(name):
                meter.advance(len(block) if name.startswith(bags.DATA) else 0)

    def digest(self, name: str) -> str | None:
        return self._digests.get(bags.DATA + name)

    def blocks(self, name: str) -> Iterator[bytes]:
        """A change is found only at the end, so nothing may be published until the iterator is exhausted."""
        if name not in self.sizes:
            raise refusal(bags.DATA + name, "is missing")
        return self._blocks(bags.DATA + name)

    def _blocks(self, name: str) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for block in self._container.read(name, BLOCK_BYTES):
            digest.update(block)
            yield block
        self._compare(name, digest.hexdigest())

    def _compare(self, name: str, digest: str) -> None:
        if digest != self._digests.get(name):
            raise refusal(name, "was changed")

    def _unchecked(self, name: str, max_bytes: int) -> bytes:
        if name not in self._container.sizes:
            raise refusal(name, "is missing")
        if self._container.sizes[name] > max_bytes:
            raise refusal(name, "was changed")
        return b"".join(self._container.read(name, BLOCK_BYTES))


@contextmanager
def open_bag(path: Location, public_key: str | bytes | None) -> Iterator[Bag]:
    """Raises `BadSignature`, or `ValidationError` for what is no export at all."""
    with _open_container(to_path("path", path)) as container:
        yield Bag(container, public_key)
