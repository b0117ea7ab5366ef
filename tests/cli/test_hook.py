"""`casstore hook`, on events as Claude Code sends them. An example runs it under Claude Code itself."""

import json
import os
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import casstore
from casstore_index import patience
from tests.support import MIB, Child, github_token

TOKEN, MARKER = github_token(), "[redacted:github]"
LOG = "".join(f"step {n} {TOKEN if n == 7000 else 'went well'}\n" for n in range(9000))
IMAGE = {"type": "image", "source": {"type": "base64", "data": f"{TOKEN} " * 1000}}

pytestmark = pytest.mark.engine("lmdb")


@pytest.fixture
def send(cli, tmp_path):
    def send(kind, tool, *options, **fields):
        log = str(tmp_path / "chat-1.jsonl")
        event = {"session_id": "chat-1", "transcript_path": log, "hook_event_name": kind, "tool_name": tool}
        result = cli(
            "hook", "--workspace", "acme", "--subject", "alice", *options, stdin=json.dumps(event | fields)
        )
        return result.json if result.stdout else None

    return send


@pytest.fixture
def after(send):
    def after(tool, response, *options):
        answer = send("PostToolUse", tool, *options, tool_response=response)
        assert not answer or answer["hookSpecificOutput"]["hookEventName"] == "PostToolUse"
        return answer and answer["hookSpecificOutput"]["updatedToolOutput"]

    return after


def bash(text, **more):
    return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False, **more}


SHAPES = {
    "Bash": bash,
    "Read": lambda text: {"type": "text", "file": {"filePath": "/a", "content": text, "numLines": 9}},
    "Grep": lambda text: {"mode": "content", "numFiles": 0, "filenames": [], "content": text},
    "WebFetch": lambda text: {"bytes": 9, "code": 200, "result": text, "url": "https://example.com"},
    "mcp__blocks__get": lambda text: [IMAGE, {"type": "text", "text": text}],
    "mcp__plain__get": lambda text: text,
    "Unknown": lambda text: {"type": "document", "body": text},
}


@pytest.mark.parametrize("tool", SHAPES)
def test_a_result_keeps_its_shape(tool, after, chat):
    shape, exact = SHAPES[tool], "\x1b[31mred\r\n\ud800 "
    assert after(tool, shape(exact)) is None
    assert after(tool, shape(exact + TOKEN)) == shape(exact + MARKER) and chat.payloads() == []
    shown = after(tool, shape(LOG))
    preview = json.loads(re.search(r'"\[ctxp_(\\.|[^"])*"', json.dumps(shown))[0])
    assert shown == shape(preview) and len(preview) < 3000
    assert chat.get(preview[1:70]).decode() == LOG.replace(TOKEN, MARKER)


def test_one_preview_stands_for_many_texts_and_says_how_to_read_them(after, cli):
    (block, image) = after(
        "mcp__a__b", [*({"type": "text", "text": line} for line in LOG.splitlines()), IMAGE]
    )
    ref, reader = re.search(r"(?s)(ctxp_\w+).*this command: (.*)\]", block["text"]).groups()
    words = shlex.split(reader)
    hit = cli(*words[words.index("--workspace") :], "grep", "^step 7000", ref).out
    assert hit == f"7001:step 7000 {MARKER}\n" and image == IMAGE
    assert after("Bash", bash(LOG, stderr="oh"))["stderr"] == ""


def test_what_no_model_reads_as_text_is_left(after, chat):
    assert after("Bash", bash(LOG, isImage=True)) is None
    assert after("Read", {"type": "image", "file": {"base64": LOG}}) is None
    assert after("Edit", {"originalFile": LOG}) is None
    assert after("mcp__casstore__casstore_page", LOG) is None
    assert after("Bash", None) is None and chat.payloads() == []


def test_a_spilled_output_is_stored_whole_but_only_from_the_sessions_folder(after, chat, tmp_path):
    own, other = tmp_path / "chat-1" / "tool-results" / "a.txt", tmp_path / "private.txt"
    own.parent.mkdir(parents=True)
    own.write_text(LOG)
    other.write_text(LOG + "private")
    (link := own.with_name("link.txt")).symlink_to(other)
    for file in other, link, own.with_name("missing.txt"):
        assert after("Bash", bash("step 0", persistedOutputPath=str(file))) is None
    shown = after("Bash", bash("step 0", persistedOutputPath=str(own), persistedOutputSize=len(LOG)))
    assert shown == bash(shown["stdout"]) and chat.stat(shown["stdout"][1:70]).lines == 9000


def test_a_marker_that_was_shown_is_denied(send, after, store):
    write = {"file_path": ".env", "content": f"KEY={MARKER}"}
    assert send("PreToolUse", "Write", tool_input=write) is None
    after("Bash", bash(TOKEN))
    answer = send("PreToolUse", "Write", tool_input=write)["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny" and "Edit around" in answer["permissionDecisionReason"]
    assert send("PreToolUse", "Write", tool_input={"content": "KEY=1"}) is None
    assert send("PreToolUse", "Write", "--session", "other", tool_input=write) is None


def test_a_scrubbed_secret_is_not_shown_even_in_a_result_that_cannot_be_stored(after, store, chat):
    leaked, known = "q7Zp0vXk3LmN9bTr5YhW2cJd", "[redacted:known-secret]"
    store.admin.scrub(leaked)
    assert after("Bash", bash(leaked)) == bash(known)
    chat.revoke(chat.put(LOG + leaked))
    assert after("Bash", bash(LOG + leaked))["stdout"].endswith(f"step 8999 went well\n{known}")


def test_a_store_that_fails_loses_no_result_and_shows_no_secret(send, store, monkeypatch):
    monkeypatch.setenv("CASSTORE_KEY", "00" * 32)
    for text in LOG, TOKEN:
        answer = send("PostToolUse", "Bash", tool_response=bash(text))
        assert answer["hookSpecificOutput"]["updatedToolOutput"] == bash(text.replace(TOKEN, MARKER))
        assert "key" in answer["systemMessage"]
    answer = send("PreToolUse", "Write", tool_input={"content": MARKER})
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"


def assert_given_whole_without_secrets(send, store, fail, reason):
    leaked = "q7Zp0vXk3LmN9bTr5YhW2cJd"
    store.admin.scrub(leaked)
    fail()
    answer = send("PostToolUse", "Bash", tool_response=bash(LOG + leaked))
    shown = LOG.replace(TOKEN, MARKER) + "[redacted:known-secret]"
    assert answer["hookSpecificOutput"]["updatedToolOutput"] == bash(shown)
    assert reason in answer["systemMessage"]


def test_a_locked_store_loses_no_result_and_shows_no_secret(send, store, cli, monkeypatch):
    (entry,) = cli("hook", "--settings").json["hooks"]["PostToolUse"]
    assert entry["hooks"][0]["timeout"] > 2 * patience.LIMIT_SECONDS
    program = (
        "import fcntl, sys; input(); fcntl.lockf(f := open(sys.argv[1], 'r+'), 2); print(); sys.stdin.read()"
    )
    command = [sys.executable, "-uc", program, Path(store.location, "write.lock")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:

        def lock():
            holder.stdin.write(b"\n")
            assert holder.stdout.readline()
            patch.setattr(patience, "LIMIT_SECONDS", 0.05)

        with monkeypatch.context() as patch:
            assert_given_whole_without_secrets(send, store, lock, "the write lock")


def test_a_full_store_loses_no_result_and_shows_no_secret(send, store):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
        with pytest.raises(casstore.StoreFull):
            for _ in range(1000):
                store.session("filler").put(os.urandom(4000))

    Child(lambda: assert_given_whole_without_secrets(send, store, fill, "no space left")).result()


def test_settings_that_cannot_be_read_leave_the_built_in_rules(send, store):
    (settings := Path(store.location, "casstore.toml")).write_text("[[[")
    answer = send("PostToolUse", "Bash", tool_response=bash(LOG))
    assert answer["hookSpecificOutput"]["updatedToolOutput"] == bash(LOG.replace(TOKEN, MARKER))
    assert "casstore.toml" in answer["systemMessage"] and store.sessions() == []
    answer = send("PreToolUse", "Write", tool_input={"content": MARKER})
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    settings.unlink()


@pytest.mark.parametrize("stdin", [f"{{{TOKEN}", "[]", "{}"])
def test_bad_input_does_not_block_the_tool(stdin, refused):
    assert "not a hook's event" in refused("hook", stdin=stdin, status=1)


def test_it_prints_its_settings(cli, refused, tmp_path):
    hooks = cli("hook", "--settings", "--store", "a b", "--max-bytes", 4096).json["hooks"]
    assert hooks["PreToolUse"] == hooks["PostToolUse"]
    words = shlex.split(hooks["PreToolUse"][0]["hooks"][0]["command"])
    assert words[-5:] == ["--store", str(tmp_path / "a b"), "hook", "--max-bytes", "4096"]
    assert cli("hook", terminal=True).json == cli("hook", "--settings").json
    assert "CASSTORE_STORE" in refused("hook", "--settings", "--store", "postgresql://a:hunter2@127.0.0.1/b")
