"""The vault: what redaction removes from a record, kept so that its writer can have the record back exactly.

Each secret is sealed under the vault key and lies in its record's row, which the session's key seals again.
So it goes wherever the row goes, and neither key alone opens it. The vault key is never kept with the store.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casstore_index.errors import VAULT_KEY_REMEDY, CasstoreError, StoreCorrupt, ValidationError
from casstore_index.index import Index
from casstore_index.keys import (
    KEY_BYTES,
    Sealer,
    derive,
    given_key,
    key_file_content,
    key_file_named_by,
    read_key_file,
)
from casstore_index.local import files
from casstore_index.local.folder import make_folder
from casstore_index.local.upkeep import folder_of

from .markers import Span, edits, follow
from .tables import Secret

_VARIABLE = "CASSTORE_VAULT_KEY"
_PLACE = b"vault"


class Restored(NamedTuple):
    data: bytes
    spans: list[Span | None]
    """Where each secret now lies, or None if this vault's key does not open it."""


class VaultKey(NamedTuple):
    """The key that the caller or the environment gives, if any, and the file that it came from."""

    key: bytes | None
    path: Path | None

    def __repr__(self) -> str:
        return "<VaultKey>"


def given_vault_key(key: bytes | str | None) -> VaultKey:
    is_in_a_file = key is None and _VARIABLE not in os.environ
    if is_in_a_file and (path := key_file_named_by(_VARIABLE)) and not os.access(path, os.R_OK):
        raise ValidationError(f"{_VARIABLE}_FILE", "names a file that is missing or cannot be read")
    return VaultKey(
        given_key(key, "vault_key", _VARIABLE), key_file_named_by(_VARIABLE) if is_in_a_file else None
    )


class Vault:
    """Without a given key, it uses the one in the user's data folder, which the first secret creates."""

    def __init__(self, index: Index, given: VaultKey) -> None:
        self._index = index
        self._sealer = _sealer_of(given.key) if given.key else None
        self._unwarned = threading.Lock()
        if given.key and index.keyring.is_master(given.key):
            raise ValidationError("vault_key", "must differ from the master key")
        if given.path and self._is_in_the_store(given.path):
            raise ValidationError(f"{_VARIABLE}_FILE", "must name a file outside the store's folder")

    def seal(self, exact: bytes, stored: bytes) -> tuple[Secret, ...] | None:
        """What turns `stored` back into `exact`, or None if there is no key and none can be made."""
        if (sealer := self._find_key(create=True)) is None:
            return None
        return tuple(
            Secret(*after, sealer.seal(exact[start:end], _PLACE))
            for (start, end), after in edits(exact, stored)
        )

    def restore(self, stored: bytes, secrets: Sequence[Secret]) -> Restored:
        sealer = self._find_key(create=False)
        data, position = bytearray(), 0
        spans: list[Span | None] = [None] * len(secrets)
        if sealer is None:
            return Restored(stored, spans)
        for number, secret in enumerate(secrets):
            with suppress(StoreCorrupt):  # Its row was authenticated, so another vault key sealed it.
                plain = sealer.unseal(secret.sealed, _PLACE)
                data += stored[position : secret.start]
                spans[number] = len(data), len(data) + len(plain)
                data += plain
                position = secret.end
        return Restored(bytes(data) + stored[position:], spans)

    def surviving(
        self, stored: bytes, secrets: Sequence[Secret], clean: Callable[[bytes], bytes]
    ) -> tuple[tuple[Secret, ...], bool]:
        """The secrets that `clean` leaves alone in the restored record, and whether it could see them all."""
        exact, spans = self.restore(stored, secrets)
        opened = [span for span in spans if span]
        fates = dict(zip(opened, follow(opened, exact, clean(exact)), strict=True))
        kept = (secret for secret, span in zip(secrets, spans, strict=True) if span is None or fates[span])
        return tuple(kept), None not in spans

    def warn(self) -> None:
        """Log, once for each open store, that state has loaded with markers."""
        if self._unwarned.acquire(blocking=False):
            import logging

            logging.getLogger("casstore").warning(
                "some saved state in %s loads with markers in place of its secrets; %s",
                self._index.location,
                VAULT_KEY_REMEDY,
            )

    def _find_key(self, create: bool) -> Sealer | None:
        if self._sealer is None:
            with suppress(OSError, RuntimeError, CasstoreError):  # There may be no home, or no room in it.
                path = default_key_path()
                if path.is_absolute() and not self._is_in_the_store(path):
                    if create and not path.exists():
                        _create_key(path)
                    self._sealer = _sealer_of(read_key_file(path))
        return self._sealer

    def _is_in_the_store(self, path: Path) -> bool:
        folder = folder_of(self._index)
        return folder is not None and path.resolve().is_relative_to(folder.resolve())


def followed(secrets: Sequence[Secret], before: bytes, after: bytes) -> tuple[Secret, ...]:
    """A secret goes with the text around its marker, which needs no vault key."""
    spans = follow([(secret.start, secret.end) for secret in secrets], before, after) if secrets else []
    return tuple(Secret(*span, old.sealed) for old, span in zip(secrets, spans, strict=True) if span)


def default_key_path() -> Path:
    """It is beside the command line's default store, and not within it."""
    from platformdirs import user_data_path

    return user_data_path("casstore-vault") / "vault.key"


def _create_key(path: Path) -> None:
    """The lock makes sure that processes which all find no key end up with the same one."""
    make_folder(path.parent)
    with files.locked(path.parent):
        if not path.exists():
            files.write_temporary(path, key_file_content(os.urandom(KEY_BYTES)))
            files.publish(path)


def _sealer_of(key: bytes) -> Sealer:
    return Sealer(derive(key, "vault"))
