"""The calls that every rig makes. What a call writes follows from its id, so the oracle keeps no content."""

import random
from collections.abc import Mapping
from contextlib import closing, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import casstore
from casstore import ImportRecord, JournalEvent, Message
from casstore.blobs import write
from casstore.contract import digest, format_ref, ref_id
from tests.support import VAULT_KEY, github_token, short_steps

from . import requests
from .harness import scratch
from .ledger import Call, Ending, Ledger

SESSIONS = "ada", "bob", "cyd"
RECORDS = ("pair", "left"), ("pair", "right")
EXACT_RECORDS = ("exact", "left"), ("exact", "right")
STREAM = "run"
IMPORTED_ROLE = "tool"

PAYLOAD_WRITES = {"put": 12, "put_many": 4, "import": 3, "stream": 1.5}
WRITES = PAYLOAD_WRITES | {"commit": 8, "record": 4, "exact": 4, "append": 3}
ERASURES = {"revoke": 5, "scrub": 1, "scrub_secret": 1, "sweep": 3, "erase": 0.7, "delete": 0.3}
EVERYDAY = WRITES | ERASURES
"""Kinds of call, and how often each is made."""
EVERYTHING = EVERYDAY | {"backup": 1, "rotate": 1.5, "compact": 1, "open": 1}

# With stages this short, a small upload commits two parts of itself before it is published.
_STREAM_BYTES = 3_300_000
_STAGE_LEAVES = 8
_STEP_ROWS = 16
_PIECE_BYTES = 1 << 18
_REFUSALS = (
    casstore.PayloadNotFound,
    casstore.SessionNotFound,
    casstore.SessionTombstoned,
    casstore.StaleRevision,
)


def mark(id: str) -> str:
    """It is in all that the call writes, and in nothing else."""
    return f"<<written by {id}>>"


def secret(id: str) -> str:
    """What an exact write puts in the vault."""
    return str(github_token(id))  # type: ignore[no-untyped-call]


def trace(call: Call) -> str:
    """What a scrub of the call's content looks for, and what must then be gone."""
    return secret(call.id) if call.kind == "exact" else mark(call.id)


def open_store(location: str | Path, **options: Any) -> casstore.Store:
    """With a vault key of the rigs' own, so that none is read or made in the user's data folder."""
    return casstore.open(location, vault_key=VAULT_KEY, **options)


@lru_cache(maxsize=128)
def payloads(kind: str, id: str) -> tuple[bytes, ...]:
    """Some fit in a row, some take a chunk, and some a tree of them."""
    rng = random.Random(id)
    if kind == "stream":
        line = f"{mark(id)} {'.' * 1000}\n".encode()
        return (line * (_STREAM_BYTES // len(line)),)
    count = {"put": 1, "put_many": 3, "import": 3, "commit": 2}.get(kind, 0)
    sizes = rng.choices([20, 300, 3_000, 70_000], [8, 8, 4, 1], k=count)
    return tuple(mark(id).encode() + rng.randbytes(size) for size in sizes)


def context(id: str) -> bytes:
    """Mostly the same from turn to turn, as a real one is."""
    return random.Random(0).randbytes(6_000) + mark(id).encode()


def refs(session: casstore.Session, call: Call) -> list[str]:
    return [format_ref(ref_id(session.principal, digest(data))) for data in payloads(call.kind, call.id)]


def backup_folder(root: Path, call: Call) -> Path:
    return root / f"backup-{call.id}"


def warm_up() -> None:
    """Import all that the calls use. A child that is forked later starts at once, and imports nothing."""
    with scratch() as root, Ledger(root / "ledger") as ledger, closing(Host("warm", ledger, root)) as host:
        for kind in *EVERYTHING, requests.KIND:
            host.call(kind, SESSIONS[0])


class Host:
    """One user of a store, who notes each call in the ledger. Backups go in `root`."""

    sessions: tuple[str, ...] = SESSIONS

    def __init__(self, name: str, ledger: Ledger, root: Path, location: str = "", **options: Any) -> None:
        self.store: casstore.Store | None = None
        self.receipt: casstore.Receipt | None = None
        """Of the last erasure."""
        self._name = name
        self._ledger = ledger
        self._root = root
        self._location = location or root / "store"
        self._options = options
        self._rng = random.Random(name)
        self._count = 0

    def work(self, count: int, kinds: Mapping[str, float]) -> None:
        for kind in self._rng.choices(list(kinds), list(kinds.values()), k=count):
            self.call(kind)

    def call(self, kind: str, session: str = "") -> None:
        """Make one call. Any error but a refusal is raised, and leaves its ending unknown."""
        self._count += 1
        call = Call(f"{self._name}-{self._count}", kind, session or self._rng.choice(self.sessions))
        target = None
        if kind in ("revoke", "scrub", "scrub_secret"):
            if (target := self._choose_target(kind)) is None:
                return
            call.session, call.target = target.session, target.id
        elif kind == "delete":  # Its tombstone refuses all later work, so the others are spared.
            call.session = SESSIONS[-1]
        ending = Ending.UNKNOWN
        self._ledger.begin(call)
        try:
            self._perform(call, target)
            ending = Ending.ACKNOWLEDGED
        except _REFUSALS:
            ending = Ending.REFUSED
        finally:
            self._ledger.end(call, ending)

    def close(self) -> None:
        store, self.store = self.store, None
        if store:
            store.close()

    def _choose_target(self, kind: str) -> Call | None:
        calls = [call for call in self._ledger.calls() if call.session in self.sessions]
        taken = {call.target for call in calls if call.is_acknowledged}
        kinds = {"exact"} if kind == "scrub_secret" else PAYLOAD_WRITES
        stored = [call for call in calls if call.is_acknowledged and call.kind in kinds]
        return self._rng.choice([call for call in stored if call.id not in taken] or [None])

    def _perform(self, call: Call, target: Call | None) -> None:
        if call.kind == "open":
            self.close()
        store = self.store = self.store or open_store(self._location, **self._options)
        session, data = store.session(call.session), payloads(call.kind, call.id)
        match call.kind:
            case "put":
                session.put(data[0])
            case "put_many":
                session.put_many(data)
            case "import":
                session.import_records([ImportRecord(call.id, Message(IMPORTED_ROLE, each)) for each in data])
            case "stream":
                with patch.object(write, "_STAGE_LEAVES", _STAGE_LEAVES):
                    session.put(
                        data[0][at : at + _PIECE_BYTES] for at in range(0, len(data[0]), _PIECE_BYTES)
                    )
            case "commit":
                session.context()
                session.commit([Message("user", data[0]), Message("assistant", data[1])], context(call.id))
            case "record":
                session.records.write(put=[(*name, mark(call.id)) for name in RECORDS])
            case "exact":
                value = f"{call.id} {secret(call.id)}"
                session.records.exact().write(put=[(*name, value) for name in EXACT_RECORDS])
            case "append":
                session.journal(STREAM).append([JournalEvent(type="step", payload=mark(call.id))] * 2)
            case "revoke" if target:
                self.receipt = session.revoke(*refs(session, target))
            case "scrub" | "scrub_secret" if target:
                self.receipt = session.scrub(trace(target))
            case "erase":
                self.receipt = session.erase()
            case "delete":
                self.receipt = session.delete()
            case "late":  # If the copy lands, the search of the files finds an erased write's mark in it.
                loaded = session.records.get(*RECORDS[0])
                self.call("erase", call.session)
                session.records.write(put=[("late", "copy", loaded)] if loaded else [])
            case "sweep":
                self.receipt = store.admin.sweep()
            case requests.KIND:
                requests.perform(store, call)
            case "backup":
                store.admin.backup(backup_folder(self._root, call), include_key="key" not in self._options)
            case "rotate":
                store.admin.rotate_key()
            case "compact":
                store.admin.compact()


class SteppingHost(Host):
    """Every other call erases in many steps, as one in a large session does. For one thread only."""

    def _perform(self, call: Call, target: Call | None) -> None:
        with short_steps(_STEP_ROWS) if self._count % 2 else nullcontext():
            super()._perform(call, target)
