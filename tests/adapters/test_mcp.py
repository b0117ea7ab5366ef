"""`casstore mcp`, through the SDK's own client and over stdio."""

import base64
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import KEY, github_token, noise, until

mcp = pytest.importorskip("mcp")
anyio = pytest.importorskip("anyio")
types = mcp.types

CASSTORE = [sys.executable, "-c", "import sys, casstore.cli; sys.exit(casstore.cli.main())"]
UPSTREAM = ["--", sys.executable, str(Path(__file__).with_name("mcp_upstream.py"))]
LIMIT = 2048
TOKEN = github_token()
OWN_TOOLS = {"casstore_list", "casstore_preview", "casstore_grep", "casstore_page", "casstore_search"}


@pytest.fixture
def command(store, location, monkeypatch):
    monkeypatch.setenv("CASSTORE_KEY", KEY.hex())
    owner = "--session", "chat-1", "--workspace", "acme", "--subject", "alice"
    return [*CASSTORE, "--store", location, "mcp", *owner, "--max-bytes", str(LIMIT)]


@pytest.fixture
def talk(command):
    """Starting the processes is most of the cost, so each test holds one long conversation."""

    def talk(conversation, upstream=(), **options):
        environment = {"CASSTORE_KEY": KEY.hex(), "SERVERS_OWN": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        server = mcp.StdioServerParameters(
            command=command[0], args=[*command[1:], *upstream], env=environment
        )

        async def run():
            async with mcp.Client(server, read_timeout_seconds=120, **options) as client:
                await conversation(client)

        anyio.run(run)

    return talk


async def texts(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    shown = [block.text for block in result.content if block.type == "text"]
    assert result.is_error == is_error, shown
    assert len("".join(shown).encode()) <= LIMIT and TOKEN not in result.model_dump_json()
    return shown


async def all_of(client, tool, cursor, **arguments):
    """Follows each footer, as a model would."""
    shown, position = "", {}
    while True:
        *body, footer = re.split(r"(?m)^(?=\[more)", (await texts(client, tool, **arguments, **position))[0])
        if not body:
            return shown + footer
        shown, position = shown + body[0], {cursor: int(re.search(rf"{cursor}=(\d+)", footer)[1])}


def test_reads_one_session_within_bounds(talk, store, chat):
    log = "".join(f"line {number} é{' error' * (number % 5 == 0)}\n" for number in range(1, 700))
    ref, long = chat.put(log, name="build\nlog").ref, chat.put(("x" * 9000 + "needle\n") * 50).ref
    others = chat.put_many([f"small {number}" for number in range(40)])
    chat.revoke(others[0])
    foreign = store.session("other").put("not yours").ref

    async def conversation(client):
        assert {tool.name for tool in (await client.list_tools()).tools} == OWN_TOOLS
        pages, offset = [], 0
        while offset is not None:
            text, footer = await texts(client, "casstore_page", ref=ref, offset=offset, max_bytes=10**9)
            pages.append(text)
            offset = int(found[1]) if (found := re.search(r"offset=(\d+)", footer)) else None
        assert "".join(pages) == log

        hits = await all_of(client, "casstore_grep", "start_line", ref=ref, pattern="ERROR", ignore_case=True)
        assert [int(hit.split()[0]) for hit in hits.splitlines()] == list(range(5, 700, 5))
        assert "needle" in (await texts(client, "casstore_grep", ref=long, pattern="needle", context=20))[0]
        listing = (await all_of(client, "casstore_list", "before")).splitlines()
        assert [int(line.split()[0]) for line in listing] == list(range(42, 0, -1))
        assert listing[-1].endswith("699 lines build log") and listing[-3].endswith("revoked")
        assert "line 699" in (await texts(client, "casstore_preview", ref=ref))[0]

        first = await client.read_resource(f"casstore://payloads/{ref}")
        text, uri = re.fullmatch(r"(?s)(.*)\n\[.* read (\S+)\]", first.contents[0].text).groups()
        assert (text, first.ttl_ms) == (pages[0], 0)
        assert (await client.read_resource(uri)).contents[0].text.startswith(pages[1])

        assert (await texts(client, "casstore_page", ref=ref[:17]))[0] == pages[0]
        assert ref in (await texts(client, "casstore_preview", ref=ref[5:17]))[0]
        shared = Counter(other.ref[:6] for other in others).most_common(1)[0][0]
        assert "give more" in (await texts(client, "casstore_preview", True, ref=shared))[0]
        assert "no payload" in (await texts(client, "casstore_preview", True, ref=foreign[:17]))[0]

        line, found, place = chat.put("".join(f"{'x' * 2000}failed{n};" for n in range(20))).ref, "", {}
        while place is not None:
            found += (text := (await texts(client, "casstore_grep", ref=line, pattern="failed", **place))[0])
            place = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", text)} or None
        assert re.findall(r"failed(\d+)", found) == [str(n) for n in range(20)]

        assert "revoked" in (await texts(client, "casstore_page", True, ref=others[0].ref))[0]
        assert "no payload" in (await texts(client, "casstore_page", True, ref=foreign))[0]
        assert "pattern" in (await texts(client, "casstore_grep", True, ref=ref, pattern="("))[0]

    talk(conversation)


def test_the_proxy_redacts_and_bounds_results(talk, store, chat):
    marker = store.policy.redact(TOKEN.encode()).decode()
    image = {"type": "image", "mimeType": "image/png", "data": encoded(noise(9000) + f" {TOKEN} ".encode())}

    async def conversation(client):
        async def answer(**result):
            answered = await client.call_tool("answer", {"result": result})
            return answered.model_dump(by_alias=True, exclude_none=True)

        assert {"repeat", *OWN_TOOLS} <= {tool.name for tool in (await client.list_tools()).tools}
        small = await client.call_tool("repeat", {"text": TOKEN})
        assert small.structured_content == {"result": small.content[0].text} == {"result": f"0 {marker}\n"}
        assert chat.payloads() == []

        # Files are edited from small results, so they keep what a preview would tidy away.
        exact = "\ufeff\x1b[31mred\x1b[0m\r\n 10%\r100%\r\n\tend \x07\u202e \r"
        for text in exact, f"{exact} {TOKEN}", exact + f" {TOKEN}" * (LIMIT // len(TOKEN)):
            (block,) = (await answer(content=[{"type": "text", "text": text}]))["content"]
            assert block["text"] == text.replace(TOKEN, marker)
        assert chat.payloads() == []

        large = await client.call_tool("repeat", {"text": TOKEN, "times": 3000})
        (stored,) = chat.payloads()
        preview, link = large.content
        assert stored.ref.ref in preview.text and len(preview.text) <= LIMIT and not large.structured_content
        assert (await client.read_resource(link.uri)).contents[0].text.startswith(f"0 {marker}\n1 ")
        assert marker in (await texts(client, "casstore_grep", ref=stored.ref.ref, pattern="^1500 "))[0]
        assert "ref" in (await texts(client, "casstore_page", True, ref="nonsense"))[0]

        def embedded(text):
            resources = [{"uri": "a://b", "text": text}, {"uri": "a://c", "blob": encoded(text.encode())}]
            return [image, *({"type": "resource", "resource": each} for each in resources)]

        assert (await answer(content=embedded(TOKEN)))["content"] == embedded(marker)

        many = [{"type": "text", "text": f"part {number}"} for number in range(900)]
        result = await answer(content=[*many, image], structuredContent={"rows": [TOKEN] * 900}, isError=True)
        assert [block["type"] for block in result["content"]].count("resource_link") == 2
        assert image in result["content"] and result["isError"] and "structuredContent" not in result
        assert json.loads(chat.get(chat.payloads()[-1].ref)) == {"rows": [marker] * 900}

        for message in TOKEN, f"{TOKEN}\n" * 900:
            with pytest.raises(mcp.MCPError) as caught:
                await client.call_tool("fail", {"message": message})
            shown = caught.value.error.model_dump_json()
            assert marker in shown and TOKEN not in shown and len(shown) < 3 * LIMIT

        chat.revoke(stored.ref)
        with pytest.raises(mcp.MCPError, match="revoked"):
            await client.call_tool("repeat", {"text": TOKEN, "times": 3000})

    talk(conversation, UPSTREAM)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_proxy_passes_everything_else_through(talk, mode):
    heard = []

    async def hear(*what):
        heard.append(what)

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def sample(context, params):
        text = types.TextContent(text=f"Hi, {params.messages[0].content.text}")
        return types.CreateMessageResult(role="assistant", content=text, model="scripted")

    async def conversation(client):
        assert client.instructions == "Be kind."
        assert (await client.get_prompt("greet", {"name": "Ada"})).messages[0].content.text == "Hello, Ada"
        listed = [resource.uri for resource in (await client.list_resources()).resources]
        assert listed == ["notes://today", "casstore://payloads"]
        assert (await client.read_resource("notes://today")).contents[0].text == "a note"
        assert (await client.read_resource("casstore://payloads")).contents[0].text == "[no payloads]"
        await client.call_tool("work", {}, progress_callback=hear)
        await anyio.to_thread.run_sync(until, lambda: (1, 2, None) in heard)  # A callback may run late.
        (names,) = await texts(client, "variables")
        assert "SERVERS_OWN" in names and "CASSTORE_KEY" not in names
        if mode == "legacy":  # Only there may a server send requests of its own.
            assert await texts(client, "ask") == ["Hi, Ada"]
            notice = types.ToolListChangedNotification
            await anyio.to_thread.run_sync(until, lambda: any(isinstance(what[0], notice) for what in heard))
        with pytest.raises(mcp.MCPError, match="closed"):
            await client.call_tool("crash", {})

    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample, "message_handler": hear}
    talk(conversation, UPSTREAM, mode=mode, **callbacks)


def test_the_proxy_refuses_to_write_back_a_marker_that_it_handed_out(talk, store, chat, tmp_path):
    env, notes, large = tmp_path / ".env", tmp_path / "notes", tmp_path / "large"
    original = "DB_PASSWORD=kT9vLq2xWm4z\nDEBUG=0\n"
    env.write_text(original)
    notes.write_text("It prints [redacted:password] or [redacted:jwt].\n")
    large.write_text("Not [redacted:jwt].\n" * 900 + f"{TOKEN}\n" + "more\n" * 900)
    stored = chat.put("postgres://app:kT9vLq2xWm4z@db/shop")

    async def write(client, text, is_error):
        before = env.read_text()
        shown = await texts(client, "write", is_error, path=str(env), text=text)
        assert env.read_text() == (before if is_error else text)
        assert not is_error or "Edit around that value" in shown[0]

    async def first(client):
        await write(client, *await texts(client, "read", path=str(notes)), False)
        await write(client, original, False)
        (shown,) = await texts(client, "read", path=str(env))
        await write(client, shown.replace("DEBUG=0", "DEBUG=1"), True)
        await texts(client, "read", path=str(large))
        ref = chat.payloads()[-1].ref.ref
        (hit,) = await texts(client, "casstore_grep", ref=ref, pattern="[redacted:github]", literal=True)
        assert hit.startswith("901 ")

    async def after_a_restart(client):
        await write(client, "DB_PASSWORD=[redacted:password]", True)
        await write(client, "[redacted:github]", True)
        await write(client, "[redacted:jwt] [redacted:url-password]", False)
        start, _ = await texts(client, "casstore_page", ref=stored.ref[:20], max_bytes=20)
        rest, _ = await texts(client, "casstore_page", ref=stored.ref, offset=20)
        await write(client, start + rest, True)
        with pytest.raises(mcp.MCPError, match="Edit around"):
            await client.get_prompt("greet", {"name": "[redacted:github]"})
        chat.erase()
        await write(client, start + rest, True)

    talk(first, UPSTREAM)
    talk(after_a_restart, UPSTREAM)


BARE_SERVER = """
import json, sys
print("starting with", sys.argv[1], flush=True)
for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] == "initialize":
        info = {"name": "bare", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def test_the_proxy_offers_its_own_beside_a_server_that_has_nothing(talk):
    async def conversation(client):
        assert client.server_capabilities.tools and client.server_capabilities.resources
        assert {tool.name for tool in (await client.list_tools()).tools} == OWN_TOOLS
        assert len((await client.list_resource_templates()).resource_templates) == 2

    talk(conversation, ["--", sys.executable, "-c", BARE_SERVER, "nothing"])


@pytest.mark.parametrize(
    ("upstream", "message"),
    [(["no-such-program"], "cannot start no-such-program"), (["echo", TOKEN], "echo has ended")],
    ids=["missing", "ended"],
)
def test_the_proxy_ends_with_its_server_and_says_only_why(command, upstream, message):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "--", *upstream], text=True, **pipes) as process:
        assert process.wait(120) == 2
        (line,) = process.stderr.readlines()
        assert message in line and process.stdout.read() == ""


def test_a_missing_extra_says_what_to_install(command):
    command[2] = "import sys; sys.modules['mcp'] = None; " + command[2]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 2 and "'mcp>=" in result.stderr


def encoded(data):
    return base64.b64encode(data).decode()
