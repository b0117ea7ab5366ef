"""Made-up transcripts in the shapes that hosts write."""

import base64
import json

from tests.support import noise

SIGNATURE = base64.b64encode(noise(300, 1)).decode()
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + noise(3000, 2)).decode()
OUTPUT = "".join(f"test_{n} passed\n" for n in range(40))
TIME = "2025-03-01T10:00:00.000Z"


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def values(session):
    return [record.value for record in session.imported_records()]


def said(session):
    return [(each.role, each.kind, each.tool_call_id, each.content) for each in session.messages()]


def turn(role, content, **fields):
    message = {"role": role, "content": content}
    return {
        "parentUuid": None,
        "sessionId": "s",
        "type": role,
        "message": message,
        "timestamp": TIME,
        **fields,
    }


def tool_result(id, content, **fields):
    return turn("user", [{"type": "tool_result", "tool_use_id": id, "content": content}], **fields)


def stub(id, path):
    return tool_result(
        id, f"<persisted-output>\nToo large. Full output saved to: {path}\n</persisted-output>"
    )


CLAUDE_CALL = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "make"}}
CLAUDE_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
CLAUDE = [
    {"type": "of-the-future", "nested": [1.5, None, {"\0key": "\0" + "0"}]},
    {"type": "summary", "summary": "Running the tests", "leafUuid": "u"},
    turn("user", "Caveat: local commands follow", isMeta=True),
    turn("user", [{"type": "text", "text": "run the tests, café"}, CLAUDE_IMAGE]),
    turn("assistant", [{"type": "thinking", "thinking": "use make", "signature": SIGNATURE}, CLAUDE_CALL]),
    tool_result("toolu_1", OUTPUT, toolUseResult={"stdout": OUTPUT, "stderr": ""}),
    turn("assistant", [{"type": "text", "text": "all pass \ud83d\u2028"}]),
]
CLAUDE_SAID = [
    ("user", "context", "", "Caveat: local commands follow"),
    ("user", "message", "", "run the tests, café"),
    ("user", "image", "", CLAUDE_IMAGE),
    ("assistant", "reasoning", "", "use make"),
    ("assistant", "tool_call", "toolu_1", CLAUDE_CALL),
    ("tool", "tool_result", "toolu_1", OUTPUT),
    ("assistant", "message", "", "all pass \ud83d\u2028"),
]


def codex(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def codex_text(role, text):
    return codex("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


CODEX_CALL = {"type": "function_call", "name": "shell", "arguments": '{"command":["make"]}', "call_id": "c1"}
CODEX = [
    codex("session_meta", id="0199-codex", cwd="/src"),
    codex_text("user", "<environment_context>/src</environment_context>"),
    codex_text("user", "run the tests, café"),
    codex("event_msg", type="user_message", message="run the tests, café"),
    codex("response_item", type="reasoning", summary=[{"text": "use make"}], encrypted_content=SIGNATURE),
    codex("response_item", **CODEX_CALL),
    codex("response_item", type="function_call_output", call_id="c1", output=OUTPUT),
    codex_text("assistant", "all pass"),
]
CODEX_SAID = [
    ("user", "context", "", "<environment_context>/src</environment_context>"),
    ("user", "message", "", "run the tests, café"),
    ("assistant", "reasoning", "", "use make"),
    ("assistant", "tool_call", "c1", CODEX_CALL),
    ("tool", "tool_result", "c1", OUTPUT),
    ("assistant", "message", "", "all pass"),
]

CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "shell", "arguments": '{"cmd": "make"}'}}
CHAT = [
    {"role": "system", "content": "be brief"},
    {"role": "user", "content": [{"type": "text", "text": "run the tests, café"}]},
    {"tool_calls": [CHAT_CALL], "role": "assistant", "content": None, "reasoning_content": "use make"},
    {"role": "tool", "tool_call_id": "c1", "name": "shell", "content": OUTPUT},
    {"role": "assistant", "content": "all pass", "created_at": TIME},
]
CHAT_SAID = [
    ("system", "message", "", "be brief"),
    ("user", "message", "", "run the tests, café"),
    ("assistant", "reasoning", "", "use make"),
    ("assistant", "tool_call", "c1", CHAT_CALL),
    ("tool", "tool_result", "c1", OUTPUT),
    ("assistant", "message", "", "all pass"),
]


def write_mivia(folder, chunks):
    meta = {"name": "work", "message_count": sum(map(len, chunks)), "chunk_count": len(chunks)}
    for number, chunk in enumerate(chunks):
        write_lines(folder / f"chunk_{number:04}.jsonl", chunk)
    (folder / "meta.json").write_text(json.dumps(meta, indent=2))
    return meta


GEMINI_HEAD = {"sessionId": "gem-1", "projectHash": "0b7d", "startTime": TIME}
GEMINI_CALL = {"id": "c1", "name": "run_shell_command", "args": {"command": "make"}}
_ANSWER = {"functionResponse": {"id": "c1", "name": "run_shell_command", "response": {"output": OUTPUT}}}
_THINKING = {
    "id": "g1",
    "timestamp": TIME,
    "type": "gemini",
    "content": "",
    "thoughts": [{"description": "use make"}],
}
GEMINI = [
    GEMINI_HEAD,
    {"id": "u1", "timestamp": TIME, "type": "user", "content": [{"text": "run the tests, café"}]},
    {"$set": {"lastUpdated": TIME}},
    _THINKING | {"toolCalls": [GEMINI_CALL | {"status": "executing"}]},
    _THINKING | {"toolCalls": [GEMINI_CALL | {"result": [_ANSWER], "status": "success"}]},
    {"id": "u2", "timestamp": TIME, "type": "user", "content": [_ANSWER]},
    {"id": "g2", "timestamp": TIME, "type": "gemini", "content": "all pass"},
    {"$rewindTo": "g2"},
]
GEMINI_SAID = [
    ("user", "message", "", "run the tests, café"),
    ("assistant", "reasoning", "", "use make"),
    ("assistant", "tool_call", "c1", GEMINI_CALL),
    ("tool", "tool_result", "c1", OUTPUT),
    ("assistant", "message", "", "all pass"),
]
