"""mivia: a folder with `meta.json`, and chat messages in `chunk_0000.jsonl` onward."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from casstore import ImportRecord

from . import chat
from .parser import Reading, TranscriptError
from .transcript import Transcript, text_at, to_name

FORMAT = "mivia"
META = "meta.json"


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "chunk_count" in record


def chunk(folder: Path, number: int) -> Path:
    return folder / f"chunk_{number:04}.jsonl"


def side_files(meta: Path) -> list[Path]:
    return sorted(meta.parent.glob("chunk_*.jsonl"))


def transcript(path: Path, meta: dict[str, Any]) -> Transcript:
    """Chunks past `chunk_count` are left from a longer save, and are no part of the session."""
    folder, count = path.parent, meta["chunk_count"]
    if type(count) is not int or count < 0:
        raise TranscriptError(path, "chunk_count must be a whole number")
    chunks = []
    for number in range(count):
        chunks.append(chunk(folder, number))
        if not chunks[-1].is_file():
            raise TranscriptError(chunks[-1], f"is missing, though {META} counts {count:,} chunks")
    name = to_name(text_at(meta, "name") or folder.resolve().name)

    def records(reading: Reading) -> Iterator[ImportRecord]:
        reading.path, reading.line = path, 1
        yield ImportRecord(f"{name}/{META}", meta, rewritten=True)
        for file in chunks:
            for message in reading.values(file, chat.recognises):
                yield chat.to_record(name, message)

    return Transcript(folder, FORMAT, name, sum(file.stat().st_size for file in [path, *chunks]), records)
