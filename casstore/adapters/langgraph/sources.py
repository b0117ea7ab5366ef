"""What threads are imported from: any saver, or the tables of a `SqliteSaver`'s file."""

import copy
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _TranscriptRef

import casstore

from .packed import PackedSerializer

_PAGE = 256


class Place(NamedTuple):
    """Where a checkpoint is in its thread. These sort oldest first."""

    id: str
    ns: str
    parent: str | None


class SourceWrite(NamedTuple):
    task: str
    number: int
    channel: str
    path: str
    value: Any


class SourceCheckpoint(NamedTuple):
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    writes: list[SourceWrite]


class ThreadSource(Protocol):
    serde: PackedSerializer

    def threads(self) -> list[str]: ...

    def places(self, thread: str) -> list[Place]:
        """Oldest first. The thread is one that `threads` gave."""

    def load(self, thread: str, place: Place) -> SourceCheckpoint: ...

    def metadata(self, thread: str, place: Place) -> dict[str, Any]: ...

    def writes(self, thread: str, place: Place) -> list[SourceWrite]: ...

    def check(self, thread: str, places: Iterable[Place]) -> None:
        """Raise now if any of these will not load."""

    def transcript(self, thread: str, place: Place, ref: _TranscriptRef) -> list[Any]: ...


class SaverSource:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread_ids: list[str] | None) -> None:
        self._saver, self._ids = copy.copy(saver), thread_ids
        self._places: dict[str, set[Place]] = {}
        given = saver.serde
        inner = given.serde if isinstance(given, EncryptedSerializer) else given
        is_usual = type(inner) is JsonPlusSerializer  # A saver may rely on the ways of any other.
        self._trusted = inner if is_usual else JsonPlusSerializer()
        self.serde = PackedSerializer(self._trusted)
        if is_usual:
            is_encrypted = isinstance(given, EncryptedSerializer)
            self._saver.serde = EncryptedSerializer(given.cipher, self.serde) if is_encrypted else self.serde  # type: ignore[attr-defined]

    def threads(self) -> list[str]:
        ids = self._ids or []
        self._places = defaultdict(set, {id: set() for id in ids})
        configs: list[Any] = (
            [None] if self._ids is None else [{"configurable": {"thread_id": id}} for id in ids]
        )
        for config in configs:
            for saved in self._listed(config):
                at, parent = saved.config["configurable"], (saved.parent_config or {}).get("configurable", {})
                place = Place(at["checkpoint_id"], at.get("checkpoint_ns") or "", parent.get("checkpoint_id"))
                self._places[str(at["thread_id"])].add(place)
        return sorted(self._places)

    def places(self, thread: str) -> list[Place]:
        return sorted(self._places[thread])

    def load(self, thread: str, place: Place) -> SourceCheckpoint:
        if (saved := self._saver.get_tuple(_config(thread, place))) is None:
            raise _gone()
        # A saver gives writes in the order in which they apply, and not their paths. These keep that order.
        paths: dict[str, str] = {}
        counts: dict[str, int] = defaultdict(int)
        writes = []
        for task, channel, value in saved.pending_writes or ():
            path = paths.setdefault(task, f"{len(paths):06}")
            writes.append(SourceWrite(task, WRITES_IDX_MAP.get(channel, counts[task]), channel, path, value))
            counts[task] += channel not in WRITES_IDX_MAP
        metadata = self._trusted.loads_typed(self.serde.dumps_typed(saved.metadata))
        return SourceCheckpoint(dict(saved.checkpoint), metadata, writes)

    def metadata(self, thread: str, place: Place) -> dict[str, Any]:
        return self.load(thread, place).metadata

    def writes(self, thread: str, place: Place) -> list[SourceWrite]:
        return self.load(thread, place).writes

    def check(self, thread: str, places: Iterable[Place]) -> None:
        """Listing has loaded them all."""

    def transcript(self, thread: str, place: Place, ref: _TranscriptRef) -> list[Any]:
        entries = self._saver.get_transcript(config=_config(thread, place), ref=ref).entries
        return [entry.value for entry in entries]

    def _listed(self, config: RunnableConfig | None) -> Iterator[CheckpointTuple]:
        """PostgreSQL's saver fetches a whole listing at once, so it is asked for pages, which overlap.

        Not every saver sorts across threads, as pages need. Copies of a thread share checkpoint ids.
        """
        if not any(kind.__name__ == "BasePostgresSaver" for kind in type(self._saver).__mro__):
            yield from self._saver.list(config)
            return
        before, limit = None, _PAGE
        while page := list(self._saver.list(config, before=before, limit=limit)):
            yield from page
            if len(page) < limit:
                return
            whole = [saved for saved in page if saved.checkpoint["id"] != page[-1].checkpoint["id"]]
            before, limit = (whole[-1].config, _PAGE) if whole else (before, 2 * limit)


class SqliteSource:
    """`SqliteSaver` itself is of no use here: it writes to a database before it reads."""

    def __init__(self, rows: Callable[..., list[Any]], has_paths: bool) -> None:
        self.serde = PackedSerializer()
        self._rows = rows
        self._path = "task_path" if has_paths else "''"

    def threads(self) -> list[str]:
        """It reads only the index, so that a damaged page of the table costs only the threads on it."""
        return [str(id) for (id,) in self._rows("SELECT DISTINCT thread_id FROM checkpoints ORDER BY 1")]

    def places(self, thread: str) -> list[Place]:
        columns = "checkpoint_id, checkpoint_ns, parent_checkpoint_id"
        rows = self._rows(f"SELECT {columns} FROM checkpoints WHERE thread_id = ?", thread)
        return sorted(Place(str(at), str(ns), parent and str(parent)) for at, ns, parent in rows)

    def load(self, thread: str, place: Place) -> SourceCheckpoint:
        checkpoint = self.serde.loads_typed(self._row("type, CAST(checkpoint AS BLOB)", thread, place))
        if not all(isinstance(checkpoint[name], dict) for name in ("channel_values", "channel_versions")):
            raise TypeError
        return SourceCheckpoint(checkpoint, self.metadata(thread, place), self.writes(thread, place))

    def metadata(self, thread: str, place: Place) -> dict[str, Any]:
        return {**json.loads(self._row("CAST(metadata AS BLOB)", thread, place)[0] or "{}")}

    def writes(self, thread: str, place: Place) -> list[SourceWrite]:
        columns = f"task_id, idx, channel, {self._path}, type, CAST(value AS BLOB)"
        return [
            SourceWrite(task, index, channel, path, self.serde.loads_typed((type, value)))
            for task, index, channel, path, type, value in self._select(columns, "writes", thread, place)
        ]

    def check(self, thread: str, places: Iterable[Place]) -> None:
        for place in places:
            self.load(thread, place)

    def transcript(self, thread: str, place: Place, ref: _TranscriptRef) -> list[Any]:
        raise casstore.ValidationError("thread", "it names a transcript, which such a database does not hold")

    def _row(self, columns: str, thread: str, place: Place) -> Any:
        if not (rows := self._select(columns, "checkpoints", thread, place)):
            raise _gone()
        return rows[0]

    def _select(self, columns: str, table: str, thread: str, place: Place) -> list[Any]:
        where = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
        return self._rows(f"SELECT {columns} FROM {table} WHERE {where}", thread, place.ns, place.id)


def _config(thread: str, place: Place) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": place.ns, "checkpoint_id": place.id}}


def _gone() -> casstore.ValidationError:
    return casstore.ValidationError("thread", "the source lost a checkpoint during the import; run it again")
