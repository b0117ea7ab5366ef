"""Stamps: what a session remembers of the files that it was imported from.

A stamp lies among its session's rows, and goes with them. It has digests of a path. Of content there is
only the *content name* of a transcript that has no id, which is a digest of its redacted records.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from blake3 import blake3

import casstore

from . import claude_code, mivia
from .transcript import Sighting, Transcript

# A file's time moves in ticks, so a write just after it was looked at could leave it looking the same.
_TICK_NANOSECONDS = 10_000_000


class Stamp(msgspec.Struct, frozen=True, array_like=True):
    source: str
    format: str
    sighting: Sighting
    origin: bytes
    part: int
    parts: int


class Claim(NamedTuple):
    """How a transcript may continue what a session holds."""

    source: str
    may_be_rewritten: bool
    """If not, it must still have all that was imported. Otherwise it is known to be the same transcript."""


_decode = msgspec.msgpack.Decoder(Stamp).decode


def sight(path: Path) -> Sighting:
    """Look at a file, and at those that may belong to it, without opening any. Read them only afterwards."""
    files = [path, *(mivia.side_files(path) if path.name == mivia.META else claude_code.side_files(path))]
    states = [file.stat() for file in files if file.exists()]
    newest = max((state.st_mtime_ns for state in states), default=0)
    if 0 <= (age := time.time_ns() - newest) < _TICK_NANOSECONDS:
        time.sleep((_TICK_NANOSECONDS - age) / 1e9)
    real = os.path.realpath(path)
    return Sighting(
        file=_digest(real),
        place=_digest(real.removesuffix(".zst")),
        inode=_digest([(state.st_dev, state.st_ino) for state in states[:1]]),
        state=_digest([(state.st_size, state.st_mtime_ns, state.st_ino) for state in states]),
    )


def origin_of(transcript: Transcript) -> bytes:
    return _digest((transcript.format, origin)) if (origin := transcript.origin()) else b""


def stamped(transcript: Transcript, source: str) -> dict[str, bytes]:
    """What to keep with its import. Each name in a key is one that its session's erasure will keep out."""
    if (sighting := transcript.sighting) is None:
        return {}
    stamp = Stamp(
        source, transcript.format, sighting, origin_of(transcript), transcript.part, transcript.parts
    )
    stamps = {f"{transcript.name}/{sighting.file.hex()}/{transcript.part}": msgspec.msgpack.encode(stamp)}
    return stamps | dict.fromkeys(set(transcript.other_names()) - {transcript.name}, b"")


def content_names(
    records: Iterable[casstore.ImportRecord], policy: casstore.Policy, subject: str
) -> Iterator[tuple[casstore.ImportRecord, str]]:
    """Each record, with the content name of a transcript that ends there.

    It depends on the subject, since two people may have the same conversation.
    """
    digest = blake3(ascii(subject).encode())
    for record in records:
        text = json.dumps(record.value, ensure_ascii=False, skipkeys=True, default=_content)
        digest.update(policy.redact(text.encode(errors="surrogatepass")))
        yield record, f"content-{digest.hexdigest(16)}"


def _content(value: object) -> object:
    return value.content if isinstance(value, casstore.Message) else repr(value)


def stamps_in(session: casstore.Session) -> list[Stamp]:
    stamps = []
    for data in session.import_stamps().values():
        with suppress(msgspec.DecodeError):  # Other importers keep stamps of their own.
            stamps.append(_decode(data))
    return stamps


def is_whole(stamps: Iterable[Stamp]) -> bool:
    """Whether these, of one state of a file, cover every transcript in it."""
    parts = {stamp.part: stamp.parts for stamp in stamps}
    return bool(parts) and len(parts) == max(parts.values())


def claims(transcript: Transcript, stamps: Iterable[Stamp]) -> Iterator[Claim]:
    """A claim for each stamp that may be of this transcript, as it was before."""
    now, origin = transcript.sighting, origin_of(transcript)
    for stamp in stamps:
        if now is None or (stamp.format, stamp.part) != (transcript.format, transcript.part):
            continue
        has_same_id = bool(origin) and origin == stamp.origin
        if stamp.sighting.place == now.place:
            # In a file of many conversations, another may have taken this one's place.
            yield Claim(stamp.source, origin == stamp.origin and max(stamp.parts, transcript.parts) == 1)
        elif stamp.sighting.state == now.state:
            yield Claim(stamp.source, True)
        elif stamp.sighting.inode == now.inode and (has_same_id or not origin):
            yield Claim(stamp.source, has_same_id or (transcript.is_id and stamp.source == transcript.name))
        elif has_same_id:
            yield Claim(stamp.source, transcript.is_id)


def claim_by_name(transcript: Transcript, stamps: Iterable[Stamp]) -> Claim:
    """A host's id is proof enough, unless the source of that name is known to be another file of that id."""
    origin = origin_of(transcript)
    others = {stamp.origin for stamp in stamps if stamp.source == transcript.name} - {origin, b""}
    return Claim(transcript.name, transcript.is_id and not (origin and others))


def _digest(value: object) -> bytes:
    return blake3(ascii(value).encode()).digest(12)
