"""A transcript that was recognised, and marking the conversation in its records with `Message`s.

What a record holds is never trusted to have the usual shape. A part that is not understood stays as it is.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import casstore
from casstore import ImportRecord, Message

from .parser import Reading

_MAX_NAME_BYTES = 100

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
SUFFIXES = (".json", ".jsonl", ".ndjson", ".zst")


def mark_content(
    holder: dict[str, Any], field: str, role: str, kind: str = "message", call: str = ""
) -> None:
    """Mark a field that holds text, or a list of parts of which some are text."""
    content = holder.get(field)
    if isinstance(content, list) and content:
        holder[field] = [mark_part(part, role, kind, call) for part in content]
    elif content not in (None, []):
        holder[field] = mark_part(content, role, kind, call)


def mark_part(part: Any, role: str, kind: str, call: str = "") -> Any:
    """Mark one part of some content. A text part's message is its text; any other part's is the whole."""
    if not isinstance(part, dict):
        return Message(role, part, kind, call)
    if isinstance(part.get("text"), str):
        return part | {"text": Message(role, part["text"], kind, call)}
    return Message(role, part, "image" if "image" in type_of(part) else kind, call)


def text_at(record: Any, field: str) -> str:
    value = record.get(field) if isinstance(record, dict) else None
    return value if isinstance(value, str) else ""


def type_of(record: Any) -> str:
    value = record.get("type") if isinstance(record, dict) else None
    return value.strip().lower() if isinstance(value, str) else ""


def role_of(message: Any, default: str = "unknown") -> str:
    """`default` is for a message that states none. One that is no word is not guessed at."""
    role = text_at(message, "role").strip().lower() or default
    return role if re.fullmatch(r"[\w-]{1,24}", role) else "unknown"


def call_id(record: Any, field: str) -> str:
    """A tool call's id, or "" if it is not a valid identifier. The record keeps the original."""
    try:
        return casstore.contract.check_identifier(field, text_at(record, field))
    except casstore.ValidationError:
        return ""


def time_of(record: Any, field: str) -> datetime | None:
    """An ISO 8601 time, which is in UTC unless it says otherwise."""
    try:
        time = datetime.fromisoformat(text_at(record, field).strip().upper())
    except ValueError:
        return None
    if not 1970 <= time.year < 9999:  # Go writes year 1 for no time at all.
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def to_name(text: str) -> str:
    """Make an identifier, with room for a suffix. Text that must be changed gets a digest to stay unique."""
    data = text.encode(errors="surrogatepass")
    if text.strip() and text.isprintable() and len(data) <= _MAX_NAME_BYTES:
        return text
    start = "".join(filter(str.isprintable, text)).encode()[: _MAX_NAME_BYTES - 9].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(data).hexdigest()[:8]}"


class Sighting(NamedTuple):
    """Digests of how a file looked from outside, just before it was read."""

    file: bytes
    place: bytes
    """Its path, which compressing it does not change."""
    inode: bytes
    state: bytes
    """Its size and time, and those of the files that belong to it."""


@dataclass(frozen=True)
class Transcript:
    path: Path
    format: str
    """One of claude-code, codex, gemini-cli, openai-chat and mivia."""
    name: str
    """The host's name for it, or else its file's. This is always a valid session id."""
    size: int
    """The bytes of its files."""
    records: Callable[[Reading], Iterator[ImportRecord]] = field(repr=False)
    is_id: bool = False
    """Whether `name` is an id that its host gives to nothing else."""
    origin: Callable[[], str] = field(default=str, repr=False)
    """Gives what tells it from all other transcripts, wherever it is moved, or "" if nothing does."""
    other_names: Callable[[], Iterable[str]] = field(default=tuple, repr=False)
    """Gives the names that it would have if its file had not been renamed."""
    former_names: tuple[str, ...] = ()
    """Those that it shares with its parent, under which it may have been given a session with a suffix."""
    part: int = 0
    parts: int = 1
    """Its place among the transcripts in its file, and their number."""
    sighting: Sighting | None = field(default=None, repr=False)


def stem(path: Path) -> str:
    """The file's name, without what says how it is encoded."""
    while path.suffix.lower() in SUFFIXES:
        path = Path(path.stem)
    return path.name


def name_after(path: Path) -> str:
    return to_name(stem(path))
