"""Payloads as async files."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Self, TypeVar

import casstore

from ..payloads.puts import Whole
from .twins import Twin, iterate, threaded
from .workers import WORKERS

T = TypeVar("T")


class PayloadFile(Twin[casstore.PayloadFile]):
    """A payload as an async file, for one task at a time. `async for` gives its lines."""

    read = threaded(casstore.PayloadFile.read)
    read1 = threaded(casstore.PayloadFile.read1)
    readline = threaded(casstore.PayloadFile.readline)
    seek = threaded(casstore.PayloadFile.seek)
    tell = threaded(casstore.PayloadFile.tell)
    close = threaded(casstore.PayloadFile.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __aiter__(self) -> AsyncIterator[bytes]:
        """Iteration reads ahead, so after leaving the loop early, seek before reading again."""
        return iterate(iter(self.sync))

    @property
    def closed(self) -> bool:
        return self.sync.closed


class PayloadWriter(Twin[casstore.PayloadWriter]):
    """A file to write a payload to. `close` stores it and sets `ref`; aborting or dropping stores nothing.

    Its calls take effect whole and in the order in which they began, even if their callers are cancelled.
    """

    def __init__(self, sync: casstore.PayloadWriter) -> None:
        super().__init__(sync)
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def ref(self) -> casstore.ContentRef | None:
        return self.sync.ref

    @property
    def closed(self) -> bool:
        return self.sync.closed

    async def write(self, data: Whole, /) -> int:
        return await self._in_turn(lambda: self.sync.write(data))

    async def close(self) -> None:
        await self._in_turn(self.sync.close)

    async def abort(self) -> None:
        """Close without storing anything."""
        await self._in_turn(self.sync.abort)

    async def _in_turn(self, call: Callable[[], T]) -> T:
        await self._turn.acquire()
        done = WORKERS.submit(call)
        done.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(done)
