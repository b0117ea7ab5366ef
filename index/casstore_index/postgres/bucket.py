"""An S3-compatible bucket. Its endpoint and credentials come from the usual `AWS_*` variables."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any
from uuid import UUID

from obstore.exceptions import BaseError
from obstore.store import S3Store

from ..errors import StoreUnavailable

_BACKOFF = timedelta(seconds=0.1)
# Reading past this much costs about as much as another request.
_GAP_BYTES = 1 << 20
# obstore reads these from variables, but forgets them all once it is given any option.
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "http1_only", "http2_only", "user_agent"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "connect_timeout", "read_timeout", "timeout"),
    *("http2_keep_alive_interval", "http2_keep_alive_timeout", "http2_keep_alive_while_idle"),
    *("pool_idle_timeout", "pool_max_idle_per_host", "randomize_addresses", "default_content_type"),
)


@cache
def _first_user() -> int:
    """The first process to use obstore. A child forked after that would hang on obstore's threads."""
    return os.getpid()


def _client(url: str, timeout: int) -> S3Store:
    options: Any = {"read_timeout": f"{timeout}s", "timeout": f"{6 * timeout}s"}
    options |= {name: value for name in _CLIENT_OPTIONS if (value := os.getenv(f"AWS_{name.upper()}"))}
    return S3Store.from_url(
        url,
        client_options=options,
        disable_bulk_delete=True,  # Not every server has it.
        retry_config={
            "backoff": {"init_backoff": _BACKOFF, "max_backoff": 10 * _BACKOFF, "base": 2},
            "max_retries": 10,
            "retry_timeout": timedelta(seconds=timeout),
        },
    )


class Bucket:
    def __init__(self, url: str, timeout: int) -> None:
        self.url = url
        with self._explained():
            self._store = _client(url, timeout)
            # The time to the first byte of an answer includes that of sending the request.
            self._uploader = _client(url, 3 * timeout)

    def check(self) -> None:
        """Check that the bucket exists. Only a listing tells a missing bucket from a missing object."""
        with self._explained():
            self._store.list_with_delimiter("none")

    def put(self, name: UUID, data: bytes) -> None:
        with self._explained():
            # A multipart upload that is cut off would leave its parts behind.
            self._uploader.put(name.hex, data, use_multipart=False)

    def read(self, name: UUID, starts: Sequence[int], length: int) -> list[bytes] | None:
        """Ranges that lie close together share a request. None means that the object is gone or too short."""
        pieces: dict[int, bytes] = {}
        with self._explained():
            try:
                for run in _runs(starts):  # `get_ranges` would do this, but it panics at a short object.
                    data = memoryview(self._store.get_range(name.hex, start=run[0], end=run[-1] + length))
                    if len(data) < run[-1] + length - run[0]:
                        return None
                    pieces |= {start: bytes(data[start - run[0] :][:length]) for start in run}
            except FileNotFoundError:
                self.check()
                return None
            except BaseError as error:
                if _code(error) == "InvalidRange":
                    return None
                raise
        return [pieces[start] for start in starts]

    def delete(self, names: Sequence[UUID]) -> None:
        with self._explained():
            try:
                self._store.delete([name.hex for name in names])
            except FileNotFoundError:  # Some servers refuse to delete what is gone, which ends the batch.
                self.check()
                for name in names:
                    with suppress(FileNotFoundError):
                        self._store.delete(name.hex)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if _first_user() != os.getpid():
            raise StoreUnavailable(
                self.url, "its client does not survive a fork; fork before opening the store"
            )
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # The body of a refusal may quote the request, with its session token.
            if code := _code(error):
                reason = f"the server answers {code}"
            elif re.search("TimedOut|timed out", str(error)):
                reason = "waited for the bucket's answer until the timeout"
            else:
                reason = re.split("[\n<]", str(error))[0]
            raise StoreUnavailable(self.url, reason) from None


def _runs(starts: Sequence[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for start in sorted(starts):
        if not runs or start - runs[-1][-1] > _GAP_BYTES:
            runs.append([])
        runs[-1].append(start)
    return runs


def _code(error: Exception) -> str | None:
    found = re.search(r"<Code>(\w+)</Code>", str(error))
    return found[1] if found else None
