"""The proxy, line by line, before a server that sends whatever it is told to."""

import base64
import json
import subprocess
import sys

import pytest

from tests.adapters.test_mcp import LIMIT, TOKEN, command, types  # noqa: F401 (a fixture)
from tests.support import until

MARKER = "[redacted:github]"
LONG = f"{TOKEN} and more\n" * 400

# It runs the code in a request's `run`, which is in hex so that the proxy sees nothing in it.
PUPPET = """
import json, os, subprocess, sys
for line in sys.stdin:
    request = json.loads(line)
    id, params = request.get("id"), request.get("params", {})
    if "run" in params:
        exec(bytes.fromhex(params["run"]))
    elif "method" in request:
        print(json.dumps({"id": id, "result": {"heard": json.dumps(params).encode().hex(" ")}}))
    else:
        print(json.dumps({"jsonrpc": "2.0", "method": "heard", "params": request}))
    sys.stdout.flush()
"""


class Wire:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def send(self, value):
        self.process.stdin.write((value if isinstance(value, str) else json.dumps(value)).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        if not line.startswith(b"["):
            types.jsonrpc_message_adapter.validate_json(line)
        return json.loads(line)

    def run(self, code, method="x", id=1):
        self.send({"jsonrpc": "2.0", "id": id, "method": method, "params": {"run": code.encode().hex()}})

    def raw(self, line, method="x"):
        self.run(f"sys.stdout.buffer.write({line!r} + b'\\n')", method)
        return self.receive()

    def result(self, result, method="x"):
        return self.raw(json.dumps({"id": 1, "result": result}).encode(), method)["result"]

    def call(self, method, params, **more):
        batch = [{"jsonrpc": "2.0", "method": method, "params": params, **more}, {"id": 1, "result": {}}]
        self.run(f"print({json.dumps(batch)!r})")
        call, _ = self.receive(), self.receive()
        return call

    def heard(self, **params):
        self.send({"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": params})
        return json.loads(bytes.fromhex(self.receive()["result"]["heard"]))


@pytest.fixture
def wire(command, tmp_path):  # noqa: F811
    path, pipe = tmp_path / "stderr", subprocess.PIPE
    arguments = [*command, "--", sys.executable, "-c", PUPPET]
    with path.open("w") as log, subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=log) as process:
        yield Wire(process, path.read_text)


def text(value):
    return {"type": "text", "text": value}


def messages(value):
    return [{"role": "user", "content": text(line)} for line in value.splitlines()]


def results(value):
    blob = base64.b64encode(value.encode("utf-16")).decode()
    task = {"taskId": "t", "status": "failed", "createdAt": "", "lastUpdatedAt": "", "ttl": 1}
    links = [
        {"type": "resource_link", "uri": "a://b", "name": "b", "title": each} for each in value.splitlines()
    ]
    yield types.ReadResourceResult, {"contents": [{"uri": "a://b", "text": value}]}
    yield types.GetPromptResult, {"messages": messages(value)}
    yield types.CompleteResult, {"completion": {"values": value.splitlines()}}
    yield types.ListTasksResult, {"tasks": [task | {"statusMessage": value}]}
    yield types.ListPromptsResult, {"prompts": [{"name": "p", "arguments": [{"name": "a", "title": value}]}]}
    yield types.ListToolsResult, {"tools": [{"name": "t", "inputSchema": {"type": "object", "title": value}}]}
    yield types.CallToolResult, {"content": links}
    yield types.CallToolResult, {"content": [], "structuredContent": {"nextCursor": value, "id": value}}
    yield types.Result, {"_meta": {str(key): line for key, line in enumerate(value.splitlines())}}
    yield types.Result, {"error": {"code": 1, "message": value}}
    yield types.Result, {"unheardOf": [{"taskId": value}], TOKEN: 1}
    question = {"method": "sampling/createMessage", "params": {"messages": messages(value), "maxTokens": 1}}
    yield types.InputRequiredResult, {"resultType": "input_required", "inputRequests": {"q": question}}
    if value == LONG:
        yield types.ReadResourceResult, {"contents": [{"uri": "a://b", "blob": blob}]}


def test_every_message_is_redacted_bounded_and_still_valid(wire, chat):
    def check(kind, shown):
        kind.model_validate(shown)
        line = json.dumps(shown)
        assert TOKEN not in line and MARKER in line and len(line) < 2.5 * LIMIT

    for value in TOKEN, LONG:
        assert chat.payloads() == []
        for kind, result in results(value):
            check(kind, wire.result(result))
        for kind, params in [
            (types.LoggingMessageNotification, {"level": "info", "data": {"lines": value.splitlines()}}),
            (types.ProgressNotification, {"progressToken": 1, "progress": 1, "message": value}),
            (types.CreateMessageRequest, {"messages": [], "maxTokens": 9, "systemPrompt": value}),
            (
                types.ElicitRequest,
                {"message": value, "requestedSchema": {"type": "object", "properties": {}}},
            ),
        ]:
            check(kind, wire.call(kind.model_fields["method"].default, params))


def test_what_must_come_back_does(wire):
    kept = {"nextCursor": TOKEN, "requestState": TOKEN, "_meta": {"progressToken": TOKEN}}
    assert wire.result(kept) == kept
    visit = {"mode": "url", "message": "Go", "url": f"https://a.example/?key={TOKEN}", "elicitationId": TOKEN}
    call = wire.call("elicitation/create", visit, id=TOKEN)
    assert (call["id"], call["params"]) == (TOKEN, visit)

    def tools(default):
        password = {"type": "string", "description": "Your password", "minLength": 8, "default": default}
        schema = {"type": "object", "properties": {"password": password}, "required": ["password"]}
        return {"tools": [{"name": f"t{number}", "inputSchema": schema} for number in range(99)]}

    assert wire.result(tools("kT9vLq2xWm4z")) == tools("[redacted:password]")

    uris = [f"postgres://app:kT9vLq2xWm4z{number}@db/shop" for number in range(3)]
    listed = wire.result({"resources": [{"uri": uri, "name": uri} for uri in uris]})
    assert "kT9v" not in json.dumps(listed)
    assert [wire.heard(uri=each["uri"])["uri"] for each in listed["resources"]] == uris
    (template,) = wire.result({"resourceTemplates": [{"uriTemplate": uris[0] + "/{table}"}]})[
        "resourceTemplates"
    ]
    assert "kT9v" not in template["uriTemplate"]
    assert wire.heard(uri=template["uriTemplate"].format(table="t"))["uri"] == uris[0] + "/t"

    wire.send({"jsonrpc": "2.0", "id": "s", "result": {"content": text("[redacted:password]")}})
    assert "Edit around" in wire.receive()["params"]["error"]["message"]


def test_every_request_is_answered(wire):
    assert wire.result({"content": [text("done \ud83d \U0001f600")]})["content"] == [
        text("done \ufffd \U0001f600")
    ]
    assert wire.raw(b'{"id":"1","result":{"a":"\xff\t"}}') == {
        "jsonrpc": "2.0",
        "id": 1,
        "result": {"a": "\ufffd\t"},
    }
    for depth in 190, 210, 20_000:
        nest = "[" * depth + f'"{TOKEN}"' + "]" * depth
        reply = wire.raw(b'{"result":{"content":[],"structuredContent":{"a":%b}},"id":1}' % nest.encode())
        assert TOKEN not in str(reply) and ("ctxp_" in str(reply) or MARKER in str(reply))
    for broken in b'"result":{"a":"cut', b'"result":3}', b'"error":"no"}', b'"result":{,}}':
        assert "not valid" in wire.raw(b'{"jsonrpc":"2.0","id":1,' + broken)["error"]["message"]
    noise = f'{TOKEN}\n{{"id":1,"level":"info"}}\nsent {{"jsonrpc":"2.0","id":1,"res...\n[info] working...'
    assert wire.raw(noise.encode() + b'{"jsonrpc":"2.0","id":1,"result":{"a":1}}')["result"] == {"a": 1}

    for line, id in ("{", None), ("[]", None), ('{"id":7,"method":"x","params":{"a":"\\ud83d"}}', 7):
        wire.send(line)
        assert wire.receive().items() >= {"id": id}.items()
    own = {"id": 3, "method": "tools/call", "params": {"name": "casstore_list"}}
    wire.send(
        [
            {"id": 2, "method": "x"},
            own,
            {"id": 4},
            own | {"id": 5, "params": own["params"] | {"arguments": 1}},
        ]
    )
    replies = {reply["id"]: reply for reply in wire.receive()}
    assert "result" in replies[2] and "result" in replies[3] and "error" in replies[4] and 5 in replies

    wire.run("pass", id=8)
    wire.run("os._exit(1)", id=9)
    assert [(reply["id"], "error" in reply) for reply in (wire.receive(), wire.receive())] == [
        (8, True),
        (9, True),
    ]
    assert wire.process.wait(60) == 2


def test_a_server_that_leaves_a_child_on_its_pipes_still_ends_the_proxy(wire):
    wire.run("subprocess.Popen(['cat'], pass_fds=[os.dup(1)], stdout=subprocess.DEVNULL); os._exit(1)")
    assert "ended" in wire.receive()["error"]["message"]


def test_a_secret_that_was_scrubbed_since_the_start_is_in_no_result_or_log(wire, store):
    leaked, known = "q7Zp0vXk3LmN9bTr5YhW2cJd", "[redacted:known-secret]"
    assert wire.result({"note": leaked}) == {"note": leaked}
    store.admin.scrub(leaked)
    assert wire.result({"note": leaked}) == {"note": known}
    wire.run(f"print({leaked!r}, file=sys.stderr, flush=True)")
    until(wire.log)
    assert leaked not in wire.log()


def test_stderr_is_redacted_and_bounded_as_it_comes(wire):
    def log(data):
        wire.run(f"os.write(2, {data}); print(json.dumps(dict(id=id, result={{}})))")
        wire.receive()

    log(repr(f"started\nwith {TOKEN[:20]}".encode()))
    until(lambda: "started" in wire.log())
    log(repr(f"{TOKEN[20:]}\npassword:\n".encode()))
    until(lambda: "password:" in wire.log())
    log(repr(b"  kT9vLq2xWm4z\n"))
    log("b'x' * 9_000_000 + b'\\n' + b'noise\\n' * 99_999 + b'last words'")
    wire.process.stdin.close()
    assert wire.process.wait(60) == 0
    shown = wire.log()
    assert shown.startswith(f"started\nwith {MARKER}\n") and shown.endswith("noise\nlast words\n")
    assert "kT9v" not in shown and len(shown) < 20 * LIMIT
