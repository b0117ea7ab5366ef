"""Room on disk for an export, until it is sent."""

import io
import os
from tempfile import TemporaryFile
from typing import Any

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_BLOCK_BYTES = 16


class Spool(io.BufferedIOBase):
    """A temporary file without a name, under a key that is only in memory, so a crash leaves nothing to read.

    Bytes that are overwritten in place reuse their key stream. An archive does so only with its headers.
    """

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._key = os.urandom(32)

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def read(self, size: int | None = -1, /) -> bytes:
        return self._apply_key(self._file.tell(), self._file.read(-1 if size is None else size))

    def write(self, data: Any, /) -> int:
        return self._file.write(self._apply_key(self._file.tell(), data))

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def truncate(self, size: int | None = None, /) -> int:
        if not (left := self._file.truncate(size)):  # An export that starts again has other content.
            self._key = os.urandom(32)
        return left

    def close(self) -> None:
        super().close()
        self._file.close()

    def _apply_key(self, offset: int, data: bytes) -> bytes:
        block, within = divmod(offset, _BLOCK_BYTES)
        stream = Cipher(algorithms.AES(self._key), modes.CTR(block.to_bytes(_BLOCK_BYTES))).encryptor()
        stream.update(bytes(within))
        return stream.update(data)
