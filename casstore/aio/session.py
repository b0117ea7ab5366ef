"""A session, its parts and its read-only view. Small puts from a loop's tasks are made together.

With a thread for each, handing the GIL around would cost more than the puts do.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial, wraps
from inspect import iscoroutinefunction
from itertools import islice
from typing import Any, Literal, Protocol, TypeVar, overload

import casstore
from casstore_index.errors import StoreUnavailable
from casstore_index.types import ContentRef

from ..core.outputs import Destination, Location, Progress
from ..core.owner import Owner
from ..payloads import puts
from ..payloads.puts import SmallPut, put_together
from ..session import SessionView
from .files import PayloadFile, PayloadWriter
from .journal import Commands, Journal
from .twins import Twin, direct_to, iterated, opening, threaded, threaded_to
from .workers import WORKERS, Callbacks

T = TypeVar("T")
View = TypeVar("View", bound=SessionView, covariant=True)

_READ_BYTES = 1 << 20
# The longest data that may share a transaction, and the most puts in one.
_MAX_LENGTH = 1 << 16
_MAX_PUTS = 64

_Answer = asyncio.Future[ContentRef | None]
_queues: dict[object, "_Queue"] = {}


class AsyncReadable(Protocol):
    async def read(self, size: int, /) -> bytes | str: ...


Data = puts.Data | AsyncReadable | AsyncIterable[puts.Whole]


class History(Twin[casstore.History]):
    list = threaded(casstore.History.list)
    get = threaded(casstore.History.get)
    switch = threaded(casstore.History.switch)
    clear = threaded(casstore.History.clear)
    rebind = threaded(casstore.History.rebind)
    summary = threaded(casstore.History.summary)


class Lease(Twin[casstore.Lease]):
    renew = threaded(casstore.Lease.renew)
    release = threaded(casstore.Lease.release)

    @asynccontextmanager
    async def keep_alive(self) -> AsyncIterator[None]:
        """Renew from a thread, so also while the loop is busy, and release at the end."""
        stack = ExitStack()
        entered = WORKERS.submit(lambda: stack.enter_context(self.sync.keep_alive()))

        async def leave() -> None:
            await asyncio.wait([entered])
            await WORKERS.submit(stack.close)

        try:  # Whenever the task is cancelled, no thread may be left to renew for ever.
            await asyncio.shield(entered)
            yield
        finally:
            await asyncio.shield(leave())


class Records(Twin[casstore.Records]):
    get = threaded(casstore.Records.get)
    get_many = threaded(casstore.Records.get_many)
    scan = threaded(casstore.Records.scan)
    keys = threaded(casstore.Records.keys)
    groups = threaded(casstore.Records.groups)
    era = threaded(casstore.Records.era)
    generation = threaded(casstore.Records.generation)
    write = threaded(casstore.Records.write)

    @wraps(casstore.Records.exact)
    def exact(self, *, vault: bool = True, strict: bool = True) -> "Records":
        return Records(self._sync.exact(vault=vault, strict=strict))


class _View(Twin[View]):
    get = threaded(SessionView.get)
    open = opening(threaded_to(PayloadFile, SessionView.open))
    stat = threaded(SessionView.stat)
    payloads = threaded(SessionView.payloads)
    page = threaded(SessionView.page)
    grep = iterated(SessionView.grep)
    preview = threaded(SessionView.preview)
    context = threaded(SessionView.context)
    messages = threaded(SessionView.messages)
    conversation = iterated(SessionView.conversation)
    search = threaded(SessionView.search)
    events = threaded(SessionView.events)
    load = threaded(SessionView.load)
    imports = threaded(SessionView.imports)
    imported_records = iterated(SessionView.imported_records)

    @property
    def id(self) -> str:
        return self.sync.id

    @property
    def workspace(self) -> str:
        return self.sync.workspace

    @property
    def subject(self) -> str:
        return self.sync.subject


class Reader(_View[casstore.Reader]):
    @property
    def token(self) -> str:
        return self.sync.token


def _session(sync: casstore.Session) -> "Session":
    return Session(sync)


class Session(_View[casstore.Session]):
    """Data may also be an async iterable of pieces, or have an async `read`, as a subprocess's output has."""

    writer = opening(threaded_to(PayloadWriter, casstore.Session.writer))
    commit = threaded(casstore.Session.commit)
    apply = threaded(casstore.Session.apply)
    fork = threaded_to(_session, casstore.Session.fork)
    reader = threaded_to(Reader, casstore.Session.reader)
    info = threaded(casstore.Session.info)
    set_title = threaded(casstore.Session.set_title)
    first_user_message = threaded(casstore.Session.first_user_message)
    import_records = threaded(casstore.Session.import_records)
    import_stamps = threaded(casstore.Session.import_stamps)
    import_was_erased = threaded(casstore.Session.import_was_erased)
    rollback_import = threaded(casstore.Session.rollback_import)
    journal = direct_to(Journal, casstore.Session.journal)
    streams = threaded(casstore.Session.streams)
    commands = direct_to(Commands, casstore.Session.commands)
    revoke = threaded(casstore.Session.revoke)
    scrub = threaded(casstore.Session.scrub)
    erase = threaded(casstore.Session.erase)
    delete = threaded(casstore.Session.delete)

    @property
    def principal(self) -> casstore.Principal:
        return self.sync.principal

    @property
    def history(self) -> History:
        return History(self.sync.history)

    @property
    def lease(self) -> Lease:
        return Lease(self.sync.lease)

    @property
    def records(self) -> Records:
        return Records(self.sync.records)

    async def inherit(self, parent: "Session") -> None:
        await WORKERS.submit(self.sync.inherit, parent.sync if isinstance(parent, Session) else parent)

    async def put(self, data: Data, *, name: str = "", retention: str = "session") -> casstore.ContentRef:
        """If the task is cancelled before an async source has ended, nothing is stored."""
        ref = await _put_together(self.sync._owner, data, name, retention)
        return ref or await _feed(partial(self.sync.put, name=name, retention=retention), data)

    async def put_many(
        self,
        items: Iterable[puts.Data] | AsyncIterable[puts.Data] | Mapping[str, puts.Data],
        *,
        retention: str = "session",
    ) -> list[casstore.ContentRef]:
        return await _feed(partial(self.sync.put_many, retention=retention), items)

    async def offload(self, data: Data, max_bytes: int = 16384, *, name: str = "") -> casstore.Offloaded:
        return await _feed(partial(self.sync.offload, max_bytes=max_bytes, name=name), data)

    async def current_policy(self, base: casstore.Policy | None = None) -> casstore.Policy:
        return await WORKERS.submit(self.sync.current_policy, base)

    @overload
    async def export(
        self, to: Destination, format: Literal["bag"] = "bag", *, progress: Progress | None = None
    ) -> casstore.ExportReport: ...

    @overload
    async def export(self, to: Location | None, format: Literal["json"]) -> casstore.ExportResult: ...

    async def export(self, to: Any, format: Any = "bag", *, progress: Progress | None = None) -> Any:
        return await WORKERS.submit(lambda: self.sync.export(to, format, progress=progress))


async def _feed(call: Callable[[Any], T], data: Any) -> T:
    if not isinstance(data, bytes | str):
        # Prefer `read` to iteration, whose lines may be of any length.
        if iscoroutinefunction(getattr(data, "read", None)):
            data = _pieces(data)
        if isinstance(data, AsyncIterable):
            callbacks = Callbacks()
            return await callbacks.serve(lambda: call(callbacks.pull(data)))
    return await WORKERS.submit(call, data)


async def _pieces(file: AsyncReadable) -> AsyncIterator[bytes | str]:
    while piece := await file.read(_READ_BYTES):
        yield piece


async def _put_together(owner: Owner, data: object, name: str, retention: str) -> ContentRef | None:
    """Make a small put in one transaction with other tasks' puts.

    None means that the caller must make the put alone. That is safe even if the put has already landed.
    """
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
    """The puts that wait to share a transaction. A queue removes itself when it runs empty."""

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
                # An error may be one put's fault, so each put is then retried alone. An outage goes to all of
                # them, because it says whether they may have landed.
                if len(batch) == 1 or isinstance(error, StoreUnavailable):
                    for answer in batch:
                        if not answer.done():
                            answer.set_exception(error)
            for answer in batch:
                self._reply(answer, refs.get(answer))
            await asyncio.sleep(0)  # Let the tasks that were just answered queue their next puts.
        del _queues[self._key]  # Now, since a put that came before `_end` runs would be made alone.

    def _end(self, task: object) -> None:
        if _queues.get(self._key) is self:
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
