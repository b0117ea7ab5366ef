"""Which era of its session each run began in, so that no run writes back what was erased under it.

A saver is not told which run a write is from. But a run's writes each name the checkpoint that they follow,
which this saver loaded or stored, so the era passes from one checkpoint to the next.
"""

import threading
from collections.abc import Mapping
from typing import Any

from .thread import Thread

_REMEMBERED_CHECKPOINTS = 1 << 16


class Eras:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_checkpoint: dict[tuple[str, str, str | None], bytes] = {}

    def note(self, thread: Thread, checkpoint_id: str | None, era: bytes) -> None:
        """The checkpoint None stands for whichever was noted last."""
        with self._lock:
            eras = self._by_checkpoint
            for id in checkpoint_id, None:
                eras.pop(key := (thread.session.workspace, thread.id, id), None)
                eras[key] = era
            if len(eras) > _REMEMBERED_CHECKPOINTS:
                self._by_checkpoint = dict(list(eras.items())[_REMEMBERED_CHECKPOINTS // 2 :])

    def of(self, thread: Thread, configurable: Mapping[str, Any]) -> bytes:
        """The era in which the writer read its state, or nothing if it read none."""
        # A subgraph's first checkpoint follows its parent graph's.
        ids = [configurable.get("checkpoint_id"), *(configurable.get("checkpoint_map") or {}).values()]
        ids = [id for id in ids if id]
        if ids and "__pregel_runtime" in configurable:  # A task's writes may arrive before their checkpoint.
            ids.append(None)
        eras = (self._by_checkpoint.get((thread.session.workspace, thread.id, id)) for id in ids)
        return next((era for era in eras if era is not None), b"")
