"""Generated Claude Code transcripts, in the proportions of a real run that builds and edits a few files.

Each record repeats its envelope, thinking has a signature that does not compress, and each result has a
second copy: an edit's has the whole file as it was.
"""

import base64
import json
import random
import string
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_STEPS = {"edit": 22, "plan": 10, "write": 3, "read": 3}


def write_transcript(folder: Path, size: int, rng: random.Random, code: list[str], words: list[str]) -> Path:
    """`code` has the lines that files are cut from, and `words` the prose."""
    agent = _Agent(rng, code, words)
    folder.mkdir(exist_ok=True)
    with (path := folder / f"{agent.session}.jsonl").open("wb") as file:
        while file.tell() < size:
            file.write(_lines(agent))
    return path


def transcripts(rng: random.Random, code: list[str], words: list[str]) -> Iterator[bytes]:
    """One run after another, of a hundred steps each."""
    while True:
        agent = _Agent(rng, code, words)
        yield from (_lines(agent) for _ in range(100))


def _lines(agent: "_Agent") -> bytes:
    return "".join(
        json.dumps(each, ensure_ascii=False, separators=(",", ":")) + "\n" for each in agent.step()
    ).encode()


class _Agent:
    def __init__(self, rng: random.Random, code: list[str], words: list[str]) -> None:
        self._rng, self._code, self._words = rng, code, words
        self.session, self._last = self._uuid(), ""
        self._time = datetime(2025, 10, 21, tzinfo=UTC)
        self._files: dict[str, list[str]] = {}
        self._todos: list[Json] = []

    def step(self) -> Iterator[Json]:
        rng = self._rng
        if not self._last or rng.random() < 0.1:
            yield self._record("user", {"role": "user", "content": self._prose(300)})
        kind = rng.choices(list(_STEPS), list(_STEPS.values()))[0] if self._files else "write"
        tool, arguments, output, copy = getattr(self, f"_{kind}")()
        blocks: list[Json] = []
        if rng.random() < 0.8:
            thought = self._prose(130)
            signature = base64.b64encode(rng.randbytes(len(thought) + 180)).decode()
            blocks.append({"type": "thinking", "thinking": thought, "signature": signature})
        if rng.random() < 0.2:
            blocks.append({"type": "text", "text": self._prose(150)})
        blocks.append(
            {"type": "tool_use", "id": (call := self._id("toolu")), "name": tool, "input": arguments}
        )
        cached = rng.randrange(2000)
        usage = {
            "input_tokens": rng.randrange(12),
            "cache_creation_input_tokens": cached,
            "cache_read_input_tokens": rng.randrange(20_000, 90_000),
            "cache_creation": {"ephemeral_5m_input_tokens": cached, "ephemeral_1h_input_tokens": 0},
            "output_tokens": rng.randrange(500),
            "service_tier": "standard",
        }
        reply = {
            "model": "claude-sonnet-4-5-20250929",
            "id": self._id("msg"),
            "type": "message",
            "role": "assistant",
        }
        request = self._id("req")
        for block in blocks:
            message = reply | {"content": [block], "stop_reason": None, "stop_sequence": None, "usage": usage}
            yield self._record("assistant", message, requestId=request)
        result = {"tool_use_id": call, "type": "tool_result", "content": output}
        yield self._record("user", {"role": "user", "content": [result]}, toolUseResult=copy)

    def _write(self) -> tuple[str, Json, str, Json]:
        path = f"/home/dev/app/module_{self._rng.randrange(1000)}.py"
        self._files = dict([*self._files.items()][-2:]) | {path: self._lines(100)}
        text = "\n".join(self._files[path])
        copy = {"type": "create", "filePath": path, "content": text, "structuredPatch": []}
        return "Write", {"file_path": path, "content": text}, f"File created successfully at: {path}", copy

    def _read(self) -> tuple[str, Json, str, Json]:
        path, lines = self._rng.choice(list(self._files.items()))
        file = {"filePath": path, "content": "\n".join(lines), "numLines": len(lines), "startLine": 1}
        return "Read", {"file_path": path}, _numbered(lines, 0, len(lines)), {"type": "text", "file": file}

    def _edit(self) -> tuple[str, Json, str, Json]:
        path, lines = self._rng.choice(list(self._files.items()))
        original, start, added = "\n".join(lines), self._rng.randrange(len(lines)), self._lines(4)
        old = lines[start : start + 7]
        new = lines[start : start + 7] = [*old[:3], *added, *old[5:]]
        patch = (
            [f" {line}" for line in old[:3]]
            + [f"-{line}" for line in old[3:5]]
            + [f"+{line}" for line in new[3:]]
        )
        before, after = "\n".join(old), "\n".join(new)
        snippet = _numbered(lines, max(start - 4, 0), start + len(new) + 4)
        output = f"The file {path} has been updated. Here is a snippet of the edited file:\n{snippet}"
        hunk = {
            "oldStart": start,
            "oldLines": len(old),
            "newStart": start,
            "newLines": len(new),
            "lines": patch,
        }
        copy = {"filePath": path, "oldString": before, "newString": after, "originalFile": original}
        copy |= {"structuredPatch": [hunk], "userModified": False, "replaceAll": False}
        return "Edit", {"file_path": path, "old_string": before, "new_string": after}, output, copy

    def _plan(self) -> tuple[str, Json, str, Json]:
        old = self._todos
        tasks = [each["content"] for each in old] if self._rng.random() < 0.8 else []
        tasks, done = tasks or [self._prose(50) for _ in range(5)], self._rng.randrange(5)
        self._todos = [
            {
                "content": task,
                "status": "completed" if at < done else "pending",
                "activeForm": f"Doing {task}",
            }
            for at, task in enumerate(tasks)
        ]
        output = "Todos have been modified. Go on with the current tasks, and keep it up to date."
        return "TodoWrite", {"todos": self._todos}, output, {"oldTodos": old, "newTodos": self._todos}

    def _record(self, type_: str, message: Json, **more: Any) -> Json:
        parent, self._last = self._last, self._uuid()
        self._time += timedelta(milliseconds=self._rng.randrange(8000))
        return {
            "parentUuid": parent or None,
            "isSidechain": False,
            "userType": "external",
            "cwd": "/home/dev/app",
            "sessionId": self.session,
            "version": "2.0.24",
            "gitBranch": "main",
            "type": type_,
            "message": message,
            "uuid": self._last,
            "timestamp": self._time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            **more,
        }

    def _lines(self, typical: int) -> list[str]:
        start = self._rng.randrange(len(self._code))
        return self._code[start : start + 1 + self._around(typical)]

    def _prose(self, typical: int) -> str:
        start = self._rng.randrange(len(self._words))
        return " ".join(self._words[start : start + 1 + self._around(typical // 6)])

    def _around(self, typical: int) -> int:
        return int(typical * self._rng.lognormvariate(0, 0.5))

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128), version=4))

    def _id(self, prefix: str) -> str:
        return f"{prefix}_01" + "".join(self._rng.choices(string.ascii_letters + string.digits, k=22))


def _numbered(lines: list[str], start: int, stop: int) -> str:
    return "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines[start:stop], start + 1))
