"""`CasstoreSaver`. Each method hands over to the module that owns the logic."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

import casstore
from casstore import aio

from ..decoders import graph_layout as layout
from . import checkpoints, guard, upkeep, values
from .checkpoints import CheckpointDecoder
from .eras import Eras
from .filters import look_up
from .owners import Owner, Threads, listed_ids
from .thread import KnownMessages, Stakes, Thread, ThreadChange
from .values import ChannelEncoder


class CasstoreSaver(BaseCheckpointSaver[int]):
    """Keeps each thread in the session of the same id, redacted, and each message in it once.

    `workspace` and `subject` are names, or functions of a run's config. Where a config does not tell, and
    in the calls that take only a thread id, the thread is looked up by its id.

    State loads back exactly, with its secrets from the vault, unless `restore` is false. A load that would
    leave a marker where a run acts on it raises `NotRestored`, unless `allow_markers` is true.
    """

    def __init__(
        self,
        store: casstore.Store | aio.Store,
        *,
        workspace: Owner = "default",
        subject: Owner = "default",
        serde: SerializerProtocol | None = None,
        restore: bool = True,
        allow_markers: bool = False,
    ) -> None:
        super().__init__(serde=serde)
        if isinstance(self.serde, EncryptedSerializer):
            raise casstore.ValidationError("serde", "would hide secrets from redaction; the store encrypts")
        self.store = aio.blocking(store)
        self.workspace, self.subject = workspace, subject
        self._threads = Threads(self.store, workspace, subject, restore)
        self._eras = Eras()
        self._allows_markers = allow_markers

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if (thread := self._threads.of(config)) is None:
            return None
        era = thread.records.era()  # Read first, so that an erasure during the load ends it.
        saved = thread.read(partial(self._load, thread, _ns(config), get_checkpoint_id(config), None))
        if saved or not _ns(config):
            self._eras.note(thread, saved.checkpoint["id"] if saved else None, era)
        return saved

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first. Without a thread id it covers every thread of the saver's owners."""
        given = (config or {}).get("configurable", {})
        threads = [self._threads.of(config)] if config and "thread_id" in given else self._threads.all(config)
        ns, only = given.get("checkpoint_ns"), given.get("checkpoint_id")
        below = get_checkpoint_id(before) if before else None
        places = [
            (str(id), group[2], thread)
            for thread in threads
            if thread
            for group in (thread.groups(layout.ORDER) if ns is None else [layout.order(ns)])
            for id in ([only] if only else thread.records.keys(group))
            if not below or str(id) < below
        ]
        places.sort(key=lambda place: place[0], reverse=True)
        loaded = (thread.read(partial(self._load, thread, ns, id, filter or {})) for id, ns, thread in places)
        yield from islice((each for each in loaded if each), None if limit is None else max(limit, 0))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        if (thread := self._threads.of(config)) is None:
            return {channel: {"writes": []} for channel in channels}
        place, stakes = (_ns(config), get_checkpoint_id(config)), self._stakes(thread, config)
        return thread.read(
            lambda seen: CheckpointDecoder(self.serde, thread, seen, stakes).histories(*place, channels)
        )

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        thread = self._threads.require(config)
        stakes = self._stakes(thread, config)
        return thread.read(lambda seen: values.read(self.serde, thread, seen, _ns(config), ref, stakes))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        metadata = get_checkpoint_metadata(config, metadata)
        thread, id = self._threads.require(config), checkpoint["id"]
        era = self._eras.of(thread, config["configurable"])
        self._eras.note(thread, id, era)  # If this write is refused, so are those that follow from it.
        era = self._write(
            thread, era, config, (), checkpoints.put_checkpoint, checkpoint, metadata, new_versions
        )
        self._eras.note(thread, id, era)
        return self._threads.config(thread, _ns(config), id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread = self._threads.require(config)
        era = self._eras.of(thread, config["configurable"])
        self._write(thread, era, config, (task_id,), checkpoints.put_writes, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        """Erase the thread's session, and leave its id usable. Under a legal hold, the thread only goes."""
        if thread := self._threads.named(thread_id):
            upkeep.erase(thread)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Keep each namespace's latest checkpoint, whole, or with `delete`, delete the threads."""
        if strategy not in ("keep_latest", "delete"):
            raise casstore.ValidationError("strategy", "must be keep_latest or delete")
        for thread in [self._threads.named(id) for id in listed_ids("thread_ids", thread_ids)]:
            if thread and strategy == "delete":
                upkeep.erase(thread)
            elif thread:
                thread.write(partial(upkeep.keep_latest, thread))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete these runs' checkpoints, and keep the others whole. It reads every thread."""
        doomed = set(listed_ids("run_ids", run_ids))
        for thread in self._threads.all() if doomed else ():
            thread.write(partial(upkeep.remove_runs, thread, run_ids=doomed))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Fork the thread's session. Raises `CheckpointConflict` if the target has checkpoints."""
        if (source := self._threads.named(source_thread_id)) and source.groups(layout.ORDER):
            session = source.session
            upkeep.copy(source, self._threads.open(str(target_thread_id), session.workspace, session.subject))

    def get_next_version(self, current: Any, channel: None) -> Any:
        """A number, except in a thread from a saver whose versions are text, and sort as text."""
        if not isinstance(current, str):
            return super().get_next_version(current, channel)
        count = current.partition(".")[0]
        return str(int(count) + 1).zfill(len(count))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await aio.run(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        listing = self.list(config, filter=filter, before=before, limit=limit)
        while saved := await aio.run(lambda: next(listing, None)):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await aio.run(self.get_delta_channel_history, config=config, channels=channels)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return await aio.run(self.get_transcript, config=config, ref=ref)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await aio.run(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await aio.run(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await aio.run(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await aio.run(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await aio.run(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await aio.run(self.copy_thread, source_thread_id, target_thread_id)

    def _write(
        self,
        thread: Thread,
        era: bytes,
        config: RunnableConfig,
        topic: layout.Key,
        plan: Callable[..., None],
        *args: object,
    ) -> bytes:
        def encode(change: ThreadChange) -> None:
            encoder = ChannelEncoder(self.serde, self.store.policy, thread, change)
            plan(encoder, _ns(config), get_checkpoint_id(config), *args)

        return thread.write(encode, (_ns(config), *topic), era)

    def _stakes(self, thread: Thread, config: RunnableConfig) -> Stakes:
        return (
            Stakes.NONE if self._allows_markers else thread.stakes.get(get_checkpoint_id(config), Stakes.IDLE)
        )

    def _load(
        self, thread: Thread, ns: str, id: str | None, filter: dict[str, Any] | None, seen: KnownMessages
    ) -> CheckpointTuple | None:
        """A listing has a `filter`. Nothing acts on what it loads, so that may have markers."""
        if not (stored := thread.checkpoint(ns, id)):
            return None
        is_harmless = filter is not None or self._allows_markers
        stakes = thread.stakes[stored.id] = Stakes.NONE if is_harmless else guard.stakes_of(stored)
        decoder = CheckpointDecoder(self.serde, thread, seen, stakes)
        checkpoint, metadata = decoder.fields(stored)
        if any(look_up(metadata, name) != value for name, value in (filter or {}).items()):
            return None
        checkpoint["channel_values"], writes = decoder.values(stored.outline.sources, stored.writes)
        parent = stored.outline.parent
        return CheckpointTuple(
            self._threads.config(thread, ns, stored.id),
            cast(Checkpoint, checkpoint),
            cast(CheckpointMetadata, metadata),
            self._threads.config(thread, ns, parent) if parent else None,
            writes,
        )


def _ns(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""
