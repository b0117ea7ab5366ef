"""Where the master key comes from, the keys below it, and the one way in which rows are sealed."""

import os
import re
from pathlib import Path

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .errors import StoreCorrupt, ValidationError, WrongKey

KEY_BYTES = 32
KEY_ID_BYTES = 16
HASH_BYTES = 16

_NONCE_BYTES = 12
_TAG_BYTES = 16
SEAL_BYTES = _NONCE_BYTES + _TAG_BYTES


_HEX_KEY = re.compile(f"[0-9a-fA-F]{{{2 * KEY_BYTES}}}")


def derive(secret: bytes, purpose: str) -> bytes:
    """An independent key for one purpose. The purposes' wording is part of the format."""
    return blake3(secret, derive_key_context=f"casstore 1 {purpose}").digest()


class Sealer:
    """Seals values and hashes names under one secret."""

    __slots__ = ("_cipher", "_naming_key")

    def __init__(self, secret: bytes) -> None:
        self._cipher = AESGCM(derive(secret, "sealing"))
        self._naming_key = derive(secret, "naming")

    def seal(self, plain: bytes, position: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, position)

    def unseal(self, sealed: bytes, position: bytes) -> bytes:
        """Raises `StoreCorrupt` unless this is what `seal` made for this same position."""
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], position)
        except (InvalidTag, ValueError):
            raise StoreCorrupt("a row fails authentication") from None

    def hash(self, name: bytes) -> bytes:
        return blake3(name, key=self._naming_key).digest(HASH_BYTES)


def parse_key(key: bytes | str, source: str = "key") -> bytes:
    """A key given as its 32 bytes or as 64 hex digits."""
    if isinstance(key, bytes | bytearray) and len(key) == KEY_BYTES:
        return bytes(key)
    if isinstance(key, str) and _HEX_KEY.fullmatch(key.strip()):
        return bytes.fromhex(key.strip())
    raise ValidationError(source, f"must be {KEY_BYTES} bytes, or as text {2 * KEY_BYTES} hex digits")


def key_file_content(key: bytes) -> bytes:
    return key.hex().encode() + b"\n"


def read_key_file(path: Path, name: str = "") -> bytes:
    """Read a key. If the user gave the path, pass a `name` for messages: the path may be the key itself."""
    source = f"key file {name or path}"
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(4096)
    except OSError as error:
        raise WrongKey(f"cannot read the {source} ({error.strerror})") from None
    return parse_key(text, source)


def given_key(key: bytes | str | None, argument: str = "key", variable: str = "CASSTORE_KEY") -> bytes | None:
    """The key that the caller or the environment names, if any.

    A variable that is set but empty is refused. It is what a missing secret looks like, and carrying on
    would put a new store's key beside its data.
    """
    if key is not None:
        return parse_key(key, argument)
    if (text := os.environ.get(variable)) is not None:
        return parse_key(text, variable)
    path = key_file_named_by(variable)
    return read_key_file(path, f"in {variable}_FILE") if path else None


def key_file_named_by(variable: str) -> Path | None:
    path = os.environ.get(f"{variable}_FILE")
    if path == "":
        raise ValidationError(f"{variable}_FILE", "is set, but empty")
    return Path(os.path.expanduser(path)) if path else None  # noqa: PTH111 (pathlib's raises for an unknown user)
