"""Giving imported transcripts back, as the files that their hosts wrote."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import casstore

from ...adapters.intake import IMPORT_PREFIX
from . import chat, codex, gemini, mivia
from .finder import format_of
from .sessions import check_session, to_path
from .transcript import text_at

_SURROGATE = re.compile("[\ud800-\udfff]")


def write_transcripts(session: casstore.Session, folder: str | os.PathLike[str]) -> list[Path]:
    """Write what was imported into a session below a folder, redacted, and give the files' paths.

    If one of them exists already, it raises `FileExistsError` and leaves none of the others.
    """
    check_session(session)
    top, written = to_path("folder", folder), []
    try:
        for name, pieces in _files(session):
            path = top.joinpath(*(part.lstrip(".") or "_" for part in name.split("/")))
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(path, "xb", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
                written.append(path)
                file.writelines(pieces)
    except BaseException:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise
    return written


def _latest_values(session: casstore.Session) -> dict[str, list[Any]]:
    """By source. A version that has all of an earlier one's messages takes its place."""
    sources: defaultdict[str, list[casstore.ImportRecord]] = defaultdict(list)
    places: dict[tuple[str, int], int] = {}
    for record in session.imported_records():
        # A record with no value was withheld, or is a whole file that was revoked.
        if record.value is None or record.source.startswith(IMPORT_PREFIX):
            continue
        records, keys = sources[record.source], [(record.source, each) for each in record.sequences]
        place = places.get(keys[0]) if keys else None
        if place is not None and set(records[place].sequences) <= set(record.sequences):
            records[place] = record
        else:
            place = len(records)
            records.append(record)
        places.update(dict.fromkeys(keys, place))
    return {source: [record.value for record in records] for source, records in sources.items()}


def _files(session: casstore.Session) -> Iterator[tuple[str, Iterable[bytes]]]:
    sources = _latest_values(session)
    for source, values in sources.items():
        name, _, below = source.partition("/")
        if below == mivia.META:
            yield source, [_json(values[-1] | {"chunk_count": 1}, indent=2)]
            yield f"{name}/{mivia.chunk(Path(), 0)}", map(_json, sources.get(name, []))
        elif below and isinstance(last := values[-1], str | bytes) and not below.endswith(".jsonl"):
            yield source, [last.encode(errors="surrogatepass") if isinstance(last, str) else last]
        elif below:
            yield source, map(_json, values)
        elif f"{name}/{mivia.META}" not in sources:
            yield _main_file(name, values)


def _main_file(name: str, values: list[Any]) -> tuple[str, Iterable[bytes]]:
    first = next(filter(format_of, values), None)
    if format_of(first) == codex.FORMAT:
        started = text_at(first["payload"], "timestamp") or text_at(first, "timestamp")  # type: ignore[index]
        return f"rollout-{_in_name(started[:19])}-{name}.jsonl", map(_json, values)
    if format_of(first) == gemini.FORMAT:
        name = f"session-{_in_name(text_at(first, 'startTime')[:16])}-{name[:8]}"
        heads = list(filter(gemini.recognises, values))
        if "messages" in heads[-1]:
            unnamed = count()
            latest = {
                text_at(each, "id") or next(unnamed): each for each in values if not gemini.recognises(each)
            }
            return f"{name}.json", [_json(heads[-1] | {"messages": list(latest.values())}, indent=2)]
    elif format_of(first) == chat.FORMAT and not chat.recognises(first):
        return f"{name}.json", [_json(values[-1] if isinstance(values[-1], dict) else values[-1:], indent=2)]
    return f"{name}.jsonl", map(_json, values)


def _in_name(time: str) -> str:
    return re.sub(r"[^0-9T]", "-", time)


def _json(value: Any, indent: int | None = None) -> bytes:
    separators = None if indent else (",", ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators, default=_as_text)
    return _SURROGATE.sub(lambda lone: f"\\u{ord(lone[0]):04x}", text).encode() + b"\n"


def _as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
