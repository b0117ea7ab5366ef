"""Keeping a commit's heap segments in the bucket as one object, a pack, to which their rows then point.

A pack is queued for deletion before it is uploaded, and the commit that names it takes it off the queue.
Deleting any of its rows puts it back. So whatever dies, and whenever, `collect` finds every orphan.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

from ..errors import StoreCorrupt, StoreUnavailable
from ..heap import SEGMENT_BYTES
from ..scope import HEAP
from .connection import UNHURRIED, Connection, Statement
from .presence import Presence
from .server import Again, Server

if TYPE_CHECKING:
    from .bucket import Bucket

# Below a quarter of a megabyte, a request to the bucket costs more than the rows that it saves.
_MIN_SEGMENTS = 64
_COLLECTED_AT_ONCE = 500

_POINT = """
    INSERT INTO rows (key, pack, start)
    SELECT key, %b, (place - 1) * %b FROM unnest(%b::bytea[]) WITH ORDINALITY AS segments (key, place)
    ON CONFLICT (key) DO UPDATE SET value = NULL, pack = excluded.pack, start = excluded.start
"""
# A pack that is being uploaded has its row locked.
_CLAIM = """
    SELECT name FROM packs WHERE suspect AND name > %s AND (SELECT pg_try_advisory_xact_lock(%s))
    ORDER BY name LIMIT %s FOR UPDATE SKIP LOCKED
"""
_RECHECK = """
    UPDATE packs SET suspect = NOT EXISTS (SELECT FROM rows WHERE pack = name) WHERE name = ANY(%s)
    RETURNING name, suspect
"""
# A dead client's upload may land after it was deleted, so it stays queued for a while and is deleted again.
_FORGET = "DELETE FROM packs WHERE name = ANY(%s) AND (size IS NOT NULL OR time < now() - interval '1 hour')"


class Packs:
    def __init__(self, server: Server, presence: Presence, bucket: "Bucket | None") -> None:
        self._server = server
        self._presence = presence
        self._bucket = bucket
        self.lock = server.lock_number(b"packs")
        """While a process holds it, no pack is deleted."""

    def choose(self, puts: Mapping[bytes, bytes]) -> list[bytes]:
        """The keys whose values belong in a pack. A heap segment is never written again once it is full."""
        if self._bucket is None or len(puts) < _MIN_SEGMENTS:
            return []
        keys = [key for key, value in puts.items() if len(value) == SEGMENT_BYTES and key.startswith(HEAP)]
        # The first segment also holds the end of an earlier write, which must not keep the whole pack alive.
        return sorted(keys)[1:] if len(keys) >= _MIN_SEGMENTS else []

    def upload(self, connection: Connection, keys: list[bytes], data: bytes) -> Statement:
        """Upload a pack during a write, and return the statement that points the keys at it."""
        name = uuid4()
        self._presence.trip(("INSERT INTO packs (name) VALUES (%s) ON CONFLICT DO NOTHING", (name,)))
        adopt = "UPDATE packs SET suspect = false, size = %s WHERE name = %s", (len(data), name)
        connection.trip(UNHURRIED, adopt)
        self._require_bucket().put(name, data)
        return _POINT, (name, SEGMENT_BYTES, keys)

    def resolve(self, rows: Sequence[tuple[Any, ...]]) -> dict[bytes, bytes]:
        """The values of rows that were selected as (key, value, pack, start), in their order."""
        values, packed = {}, defaultdict[UUID, dict[bytes, int]](dict)
        for key, value, pack, start in rows:
            values[key] = value or b""
            if pack:
                packed[pack][key] = start
        for pack, starts in packed.items():
            segments = self._require_bucket().read(pack, list(starts.values()), SEGMENT_BYTES)
            if segments is None:
                if self._presence.trip(("SELECT 1 FROM rows WHERE pack = %s LIMIT 1", (pack,))):
                    raise StoreCorrupt(f"the object {pack.hex} is missing from the bucket, or cut short")
                raise Again  # It was erased and collected since the snapshot began.
            values.update(zip(starts, segments, strict=True))
        return values

    def collect(self, connection: Connection) -> None:
        """Delete the queued packs that no row names."""
        last = UUID(int=0)
        begin = ("BEGIN", ()), UNHURRIED
        while found := connection.trip(*begin, (_CLAIM, (last, self.lock, _COLLECTED_AT_ONCE))):
            names = [name for (name,) in found]
            if orphans := [name for name, is_orphan in connection.trip((_RECHECK, (names,))) if is_orphan]:
                self._require_bucket().delete(orphans)
            connection.trip((_FORGET, (orphans,)), ("COMMIT", ()))
            last = names[-1]

    def _require_bucket(self) -> "Bucket":
        if self._bucket is None:
            raise StoreUnavailable(self._server.location, "it now has a bucket; open it again with objects=")
        return self._bucket
