"""Claude Code: `<session>.jsonl`, with its subagents and spilled tool results in the folder `<session>`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from casstore import ImportRecord, Message

from .parser import Reading, explained
from .transcript import (
    SUFFIXES,
    UUID,
    Transcript,
    call_id,
    mark_content,
    mark_part,
    name_after,
    stem,
    text_at,
    time_of,
    to_name,
    type_of,
)

FORMAT = "claude-code"

_SUBAGENT = "subagent_"
_SUBAGENTS, _RESULTS = "subagents", "tool-results"
_OWN_FIELDS = {"sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate"}
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_STUB = re.compile(r"\s*<persisted-output>.{0,4096}?[/\\]tool-results[/\\]([^\r\n<]+)", re.DOTALL)


def recognises(record: Any) -> bool:
    kind = type_of(record)
    if kind in ("user", "assistant"):  # Gemini CLI's list of prompts has text there.
        return isinstance(record.get("message"), dict)
    return bool(kind and _OWN_FIELDS & record.keys())


def is_named_by_host(path: Path) -> bool:
    return bool(UUID.fullmatch(stem(path)))


def side_folders(path: Path) -> list[Path]:
    return [path.parent / stem(path) / name for name in (_SUBAGENTS, _RESULTS)]


def side_files(path: Path) -> list[Path]:
    return [file for files in _side_files(path) for file in files.values()]


def main_file(folder: Path) -> Path | None:
    """The transcript that a folder of subagents or results belongs to, if it is such a folder."""
    if folder.name not in (_SUBAGENTS, _RESULTS):
        return None
    return _beside(folder.parent) or missing_main(folder.parent)


def owner(folder: Path) -> Path | None:
    """The transcript whose own folder this is, if it is one's."""
    main = _beside(folder) or missing_main(folder)
    return main if main and (is_named_by_host(main) or side_files(main)) else None


def missing_main(folder: Path) -> Path | None:
    """The transcript that a session's folder has outlived, if it has."""
    main = Path(f"{folder}.jsonl")
    return main if UUID.fullmatch(folder.name) and not _beside(folder) and side_files(main) else None


def _beside(folder: Path) -> Path | None:
    names = [f"{folder}{suffix}{packed}" for suffix in SUFFIXES for packed in ("", ".zst")]
    return next(filter(Path.is_file, map(Path, names)), None)


def transcript(path: Path, has_main: bool = True) -> Transcript:
    name, main = name_after(path), [path] * has_main
    with explained(path):
        subagents, results = _side_files(path)
        size = sum(file.stat().st_size for file in [*main, *subagents.values(), *results.values()])

    def records(reading: Reading) -> Iterator[ImportRecord]:
        return _SessionParser(reading, name, subagents, results).records(main)

    @cache
    def origin() -> str:
        """A fork starts with its parent's records, so the last id counts. A subagent has no id there."""
        if is_named_by_host(path):
            return name
        id = ""
        for record in Reading().values(path, recognises):
            if UUID.fullmatch(session := text_at(record, "sessionId")) and not record.get("isSidechain"):
                id = session
        return id

    return Transcript(
        path, FORMAT, name, size, records, is_named_by_host(path), origin, lambda: filter(None, [origin()])
    )


def _side_files(path: Path) -> list[dict[str, Path]]:
    return list(map(_files_in, side_folders(path))) if (path.parent / stem(path)).is_dir() else [{}, {}]


def _files_in(folder: Path) -> dict[str, Path]:
    """A folder's files by relative path. Links are skipped, since they could lead to any of the user's."""
    if not folder.is_dir() or folder.is_symlink() or folder.parent.is_symlink():
        return {}
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not file.is_symlink())
    return {file.relative_to(folder).as_posix(): file for file in files}


class _SessionParser:
    def __init__(
        self, reading: Reading, name: str, subagents: dict[str, Path], results: dict[str, Path]
    ) -> None:
        self._subagents = subagents
        self._relayed: set[str] = set()
        self._reading = reading
        self._name = name
        self._results = results
        self._unread = dict(results)
        self._is_named_by_user = False

    def records(self, main: list[Path]) -> Iterator[ImportRecord]:
        for path in main:
            yield from self._log(path, self._name, "")
        for name, file in self._subagents.items():
            source = self._source(_SUBAGENTS, name)
            if file.suffix.lower() == ".jsonl":
                yield from self._log(file, source, _SUBAGENT)
            else:
                yield ImportRecord(source, _content(file, "backslashreplace"), rewritten=True)
        for name in list(self._unread):
            yield self._spilled(name, Message("tool", None, "tool_result"), None)

    def _log(self, path: Path, source: str, prefix: str) -> Iterator[ImportRecord]:
        for record in self._reading.values(path, recognises):
            kind = type_of(record)
            title = self._title(record, kind) if kind in _TITLES and not prefix else ""
            stubs = list(self._mark_relayed(record) if kind == "progress" else _mark(record, kind, prefix))
            yield ImportRecord(source, record, time_of(record, "timestamp"), title)
            for name, stub in stubs:
                if name in self._unread:
                    yield self._spilled(name, stub, record)
                elif name not in self._results:
                    self._reading.warn(f"a spilled tool result is not in {self._name}/{_RESULTS}")

    def _mark_relayed(self, record: dict[str, Any]) -> Iterator[tuple[str, Message]]:
        """Mark what a subagent said, unless its own file or an earlier record has it."""
        progress = record.get("data")
        if (
            type_of(progress) != "agent_progress"
            or f"agent-{text_at(progress, 'agentId')}.jsonl" in self._subagents
        ):
            return
        said = record["data"].get("message")
        if (id := text_at(said, "uuid")) not in self._relayed:
            self._relayed.update(filter(None, [id]))
            yield from _mark(said, type_of(said), _SUBAGENT)

    def _spilled(self, name: str, stub: Message, record: Any) -> ImportRecord:
        """The whole of an output, as a second result of the same call."""
        message = Message(stub.role, _content(self._unread.pop(name)), stub.kind, stub.tool_call_id)
        return ImportRecord(
            self._source(_RESULTS, name), message, time_of(record, "timestamp"), rewritten=True
        )

    def _source(self, folder: str, name: str) -> str:
        return f"{self._name}/{folder}/{to_name(name)}"

    def _title(self, record: Any, kind: str) -> str:
        self._is_named_by_user |= kind == "custom-title"
        if self._is_named_by_user and kind != "custom-title":
            return ""
        return text_at(record, _TITLES[kind])


def _content(file: Path, errors: str = "strict") -> str | bytes:
    with explained(file):
        data = file.read_bytes()
    try:
        return data.decode(errors=errors)
    except UnicodeDecodeError:
        return data


def _mark(record: Any, role: str, prefix: str) -> Iterator[tuple[str, Message]]:
    """Mark a record's messages, and yield each result that is a stub for a spilled file, with its name."""
    if role not in ("user", "assistant") or not isinstance(message := record.get("message"), dict):
        return
    kind = prefix + ("context" if record.get("isMeta") or record.get("isCompactSummary") else "message")
    blocks = message.get("content")
    if not isinstance(blocks, list):
        mark_content(message, "content", role, kind)
        return
    for index, block in enumerate(blocks):
        type_ = type_of(block)
        if type_.endswith("tool_use"):
            blocks[index] = Message(role, block, prefix + "tool_call", call_id(block, "id"))
        elif type_.endswith("tool_result"):
            result = Message("tool", block, prefix + "tool_result", call_id(block, "tool_use_id"))
            if name := _spilled_name(block.get("content")):
                yield name, result
            if block.get("content") in (None, []):
                blocks[index] = result
            else:
                mark_content(block, "content", result.role, result.kind, result.tool_call_id)
        elif type_.endswith("thinking"):
            if text_at(block, "thinking"):
                mark_content(block, "thinking", role, prefix + "reasoning")
        else:
            blocks[index] = mark_part(block, role, kind)


def _spilled_name(content: Any) -> str:
    text = text_at(content[0], "text") if isinstance(content, list) and content else content
    stub = _STUB.match(text) if isinstance(text, str) else None
    return stub[1].strip().replace("\\", "/") if stub else ""
