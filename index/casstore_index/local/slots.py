"""The keyring's file. LMDB leaves deleted values in its pages, so keys that must be destroyed live here."""

import os
from collections.abc import Mapping, Sequence
from io import FileIO
from pathlib import Path

from ..engine import SLOT_BYTES
from ..errors import StoreCorrupt
from . import files


class SlotFile:
    """Opens the file for each access, so that every process sees a replacement at once."""

    is_transactional = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._durable_header = b""

    def read(self, number: int) -> bytes:
        return self.read_many([number])[0]

    def read_many(self, numbers: Sequence[int]) -> list[bytes]:
        while True:
            with files.explained(self._path), self._open("r") as file:
                values = [os.pread(file.fileno(), SLOT_BYTES, number * SLOT_BYTES) for number in numbers]
                # A rotation blanks the file that it replaces, and waits for no reader.
                if os.path.samestat(os.fstat(file.fileno()), self._path.stat()):
                    return values

    def write(self, values: Mapping[int, bytes]) -> None:
        with files.explained(self._path), self._open("r+") as file:
            self._settle_rotation(os.pread(file.fileno(), SLOT_BYTES, 0))
            for number, value in values.items():
                files.write_at(file, value, number * SLOT_BYTES)
            files.sync(file.fileno())

    def read_all(self) -> list[bytes]:
        with files.explained(self._path), self._open("r") as file:
            data = file.readall()
        return [data[start : start + SLOT_BYTES] for start in range(0, len(data), SLOT_BYTES)]

    def replace_all(self, values: Sequence[bytes]) -> None:
        with files.explained(self._path):
            files.write_temporary(self._path, b"".join(values))
            files.publish_over(self._path)

    def create(self, values: Sequence[bytes]) -> None:
        files.write_temporary(self._path, b"".join(values))
        files.publish(self._path)

    def _settle_rotation(self, header: bytes) -> None:
        """Clean up after a rotation that stopped midway, in any process, before writing a slot.

        A power cut could bring back the file that it replaced, and its temporary file holds every key.
        """
        if header != self._durable_header:
            files.sync_folder(self._path.parent)
            self._durable_header = header
        files.destroy_temporary(self._path)

    def _open(self, mode: str) -> FileIO:
        try:
            return FileIO(self._path, mode)
        except FileNotFoundError:
            raise StoreCorrupt(f"{self._path} is missing") from None
