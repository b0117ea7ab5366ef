"""Claude Code, run by the Claude Agent SDK: the hook offloads 20 MB, and the session store keeps the rest.

The model is a script behind a server on loopback. Claude Code gets a home folder and an environment of its
own, with that server as its proxy too, so it uses no account and reaches nothing else.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, query

import casstore
from casstore.adapters.claude import CasstoreSessionStore

RUN_TESTS = """seq 0 479999 | awk '{ print "tests/test_orders.py::test_" $1 " took " $1 % 997 " ms" }'"""
results = []


def model(messages):
    blocks = [block for message in messages for block in message["content"] if isinstance(block, dict)]
    results[:] = [block["content"] for block in blocks if block["type"] == "tool_result"]
    if len(results) == 2:
        return {"type": "text", "text": results[1].split("::")[1].splitlines()[0]}
    command = RUN_TESTS
    if results:  # The preview says how to read the rest.
        ref, reader = re.search(r"(?s)(ctxp_\w+).*this command: (.*)\]", results[0]).groups()
        command = f"{reader} grep 'test_31337 ' {ref}"
    return {"type": "tool_use", "id": f"toolu_{len(results)}", "name": "Bash", "input": {"command": command}}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        block = model(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"])
        usage = {"input_tokens": 1, "output_tokens": 1}
        start = {"id": f"msg_{len(results)}", "role": "assistant", "model": "scripted", "content": []}
        if block["type"] == "text":
            delta, stop = {"type": "text_delta", "text": block["text"]}, "end_turn"
        else:
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}, "tool_use"
        events = {
            "message_start": {"message": {**start, "type": "message", "usage": usage}},
            "content_block_start": {
                "index": 0,
                "content_block": block | {"text": ""} if "text" in block else block,
            },
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, event in events.items():
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name, **event})}\n\n".encode())

    def log_message(self, *arguments):
        pass


def isolate(home, url):
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HOME=home, TMPDIR=home, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="unused")
    os.environ.update(HTTP_PROXY=url, HTTPS_PROXY=url, NO_PROXY="127.0.0.1")


async def main(store, home):
    hook = [sys.executable, "-m", "casstore", "hook", "--store", store.location, "--subject", "alice"]
    options = ClaudeAgentOptions(
        settings=subprocess.check_output([*hook, "--settings"], text=True),
        session_store=CasstoreSessionStore(store, subject="alice"),
        tools=["Bash"],
        allowed_tools=["Bash"],
        permission_mode="default",
        cwd=home,
    )
    *_, result = [message async for message in query(prompt="How long did test 31337 take?", options=options)]

    session = store.session(result.session_id, subject="alice")
    (stored,) = session.payloads()
    print(f"stored {stored.size // 10**6} MB; the model saw under 3 KB: {len(''.join(results)) < 3000}")
    print("answer:", result.result)
    print("kept:", *(message.kind for message in session.conversation()))
    store.admin.erase_subject("alice")
    print("after erasure:", store.sessions())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        isolate(home, f"http://127.0.0.1:{server.server_port}")
        with casstore.open(Path(home, "store")) as store:
            asyncio.run(main(store, home))
        server.shutdown()
