"""Small puts from a loop's tasks are queued, and made together.

With a thread for each, handing the GIL around would cost more than the puts do.
"""

import asyncio
from itertools import islice

from casstore_index.errors import StoreUnavailable
from casstore_index.records import ContentRef

from ..owners.owner import Owner
from ..sessions.putting import SmallPut, put_together
from .workers import WORKERS

_MAX_LENGTH = 1 << 16
_MAX_PUTS = 64

_Answer = asyncio.Future[ContentRef | None]

_queues: dict[object, "_Queue"] = {}


async def put_in_company(owner: Owner, data: object, name: str, retention: str) -> ContentRef | None:
    """None means that the caller must make this put alone, which is safe even if it has landed."""
    # The host's callbacks may be slow, and expect their caller's context.
    if not isinstance(data, bytes | str) or len(data) > _MAX_LENGTH or owner.services.policy.calls_host:
        return None
    loop = asyncio.get_running_loop()
    # Where each session has a lock of its own, one session must not wait for another's.
    key = loop, owner.index, owner.index.engine.is_embedded or owner.address
    answer: _Answer = loop.create_future()
    (_queues.get(key) or _Queue(key)).puts[answer] = SmallPut(owner, data, name, retention)
    return await answer


class _Queue:
    """It lasts for as long as it has work."""

    def __init__(self, key: object) -> None:
        self.puts: dict[_Answer, SmallPut] = {}
        self._key = key
        self._task = asyncio.create_task(self._serve())
        self._task.add_done_callback(self._end)
        _queues[key] = self

    async def _serve(self) -> None:
        while batch := dict(islice(self.puts.items(), _MAX_PUTS)):
            refs: dict[_Answer, ContentRef] = {}
            try:
                refs = await WORKERS.submit(_put, batch)
            except Exception as error:
                # One put's error is no answer for the others. An outage is, and says if they may have landed.
                if len(batch) == 1 or isinstance(error, StoreUnavailable):
                    for answer in batch:
                        if not answer.done():
                            answer.set_exception(error)
            for answer in batch:
                self._reply(answer, refs.get(answer))
            await asyncio.sleep(0)  # Those who were answered may have more.

    def _end(self, task: object) -> None:
        del _queues[self._key]
        for answer in list(self.puts):
            self._reply(answer, None)

    def _reply(self, answer: _Answer, ref: ContentRef | None) -> None:
        del self.puts[answer]
        if not answer.done():
            answer.set_result(ref)


def _put(batch: dict[_Answer, SmallPut]) -> dict[_Answer, ContentRef]:
    wanted = {answer: put for answer, put in batch.items() if not answer.cancelled()}
    return dict(zip(wanted, put_together(list(wanted.values())), strict=False)) if wanted else {}
