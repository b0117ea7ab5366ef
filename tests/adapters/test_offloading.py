"""What every in-process host promises, and then what is each one's own."""

import asyncio
import base64
import json
import re
from dataclasses import dataclass
from typing import Annotated

import agents
import pydantic_ai
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command

import casstore
from casstore.adapters.langchain import OffloadMiddleware
from casstore.adapters.langgraph import CasstoreSaver
from casstore.adapters.openai_agents import offload_tools
from tests.adapters import hosts
from tests.adapters.hosts import CONFIG, OWNER, ChatModel, Script
from tests.forensics import recover
from tests.support import github_token

TOKEN, MARKER = github_token(), "[redacted:github]"
LOG = "".join(f"step {n} {TOKEN if n == 7000 else 'quokka went well'}\n" for n in range(9000))
LEAKED, KNOWN = "q7Zp0vXk3LmN9bTr5YhW2cJd", "[redacted:known-secret]"
EXACT = "\x1b[31mred\x1b[0m\r\n 10%\r100%\r\n\tend "

every_host = pytest.mark.parametrize(
    "host", [hosts.langchain, hosts.langchain_async, hosts.openai_agents, hosts.pydantic]
)
one_engine = pytest.mark.engine("lmdb")


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2":
        monkeypatch.setenv(name, "false")


def build() -> str:
    """Build."""
    return LOG


def echo(text: str) -> str:
    """Echo."""
    return text


def about(name, at=0, **arguments):
    return lambda seen: (name, {"ref": seen[at].ref[:20], **arguments})


@every_host
def test_a_large_result_is_stored_read_and_erased(host, store, chat, location):
    steps = [("build", {}), about("casstore_grep", pattern="^step 7000", context=None), ("casstore_list", {})]
    steps += [about("casstore_page", line="9000"), about("casstore_preview")]
    preview, hit, listing, page, again = host(store, [build], steps)
    (stored,) = chat.payloads()
    assert chat.get(preview.ref).decode() == LOG.replace(TOKEN, MARKER) and stored.name == "build"
    assert len(preview.text) < 3000 and preview.text.startswith(again.text) and not preview.is_error
    assert hit.text.endswith(f": step 7000 {MARKER}\n") and preview.ref in listing.text
    assert page.text.startswith("step 8999 ") and page.text.endswith("this is the end]")
    store.admin.erase_subject("alice")
    assert b"quokka" not in recover(location)


@one_engine
@every_host
def test_a_small_result_is_exact_and_is_not_stored(host, store):
    assert host(store, [echo], [("echo", {"text": EXACT})])[0].text == EXACT and not store.sessions()


@every_host
def test_a_secret_that_is_scrubbed_during_a_run_is_not_shown_again(host, store, open_store):
    def scrub(scope: str) -> str:
        """Scrub."""
        other = open_store()
        (other.admin if scope == "store" else other.session(scope, **OWNER)).scrub(LEAKED + scope)
        return f"{EXACT}{LEAKED}{scope}"

    scopes = "chat-1", "other", "store"
    for id in scopes[:2]:
        store.session(id, **OWNER).put("Hello.")
    seen = host(store, [scrub], [("scrub", {"scope": scope}) for scope in scopes])
    assert [each.text.removeprefix(EXACT) for each in seen] == [KNOWN, LEAKED + "other", KNOWN]


@one_engine
@every_host
def test_a_text_file_is_text_however_it_is_sent(host, store, chat):
    def files(text: str):
        """Files."""
        data = base64.b64encode(text.encode()).decode()
        url = f"data:text/csv;base64,{data}"
        if host is hosts.pydantic:
            return [pydantic_ai.BinaryContent(text.encode(), media_type="application/json")]
        if host is hosts.openai_agents:
            file = agents.ToolOutputFileContent
            return [file(file_data=url), file(file_data=data, filename="a.txt")]
        return [
            {"type": "file", "base64": data, "mime_type": "text/plain"},
            {"type": "file", "file": {"file_data": url}},
            {"type": "document", "source": {"type": "base64", "data": data, "media_type": "text/plain"}},
        ]

    small, large = host(store, [files], [("files", {"text": text}) for text in (TOKEN, LOG)])
    assert set(re.findall(r"\[redacted:\w+\]", small.text)) == {MARKER} and "Z2hwX" not in str(small.whole)
    assert chat.get(large.ref).decode().startswith(LOG.replace(TOKEN, MARKER))


@one_engine
@every_host
def test_a_marker_that_was_shown_is_refused_in_a_later_run(host, store, chat):
    written = []

    def write(files: list[str]) -> str:
        """Write."""
        written.extend(files)
        return "written"

    steps = [("write", {"files": [MARKER]}), ("echo", {"text": f"{EXACT}{TOKEN}"})]
    assert [each.text for each in host(store, [write, echo], steps)] == ["written", EXACT + MARKER]
    ref = chat.put("postgres://app:kT9vLq2xWm4z@db/shop").ref
    steps = [
        ("write", {"files": ["%5Bredacted%3Agithub%5D"]}),
        ("casstore_grep", {"ref": ref, "pattern": "[redacted:url-password]", "literal": True}),
        lambda seen: ("write", {"files": [seen[1].text]}),
    ]
    first, hit, second = host(store, [write], steps)
    assert hit.text.startswith("1 ") and written == [MARKER]
    assert all("Edit around" in each.text and each.is_error is not False for each in (first, second))


@one_engine
@every_host
def test_a_bad_argument_is_an_answer(host, store, chat):
    ref, foreign = chat.put(LOG).ref, store.session("other").put("not yours").ref
    bad = {
        "missing required field `ref`": ("casstore_page", {}),
        "$.limit": ("casstore_list", {"limit": "many"}),
        "unknown field `lines`": ("casstore_page", {"ref": ref, "lines": 3}),
        "invalid line": ("casstore_page", {"ref": ref, "line": -1}),
        "pattern": ("casstore_grep", {"ref": ref, "pattern": "("}),
        "$.context": ("casstore_grep", {"ref": ref, "pattern": "a", "context": 10**30}),
        "no payload": ("casstore_preview", {"ref": foreign}),
        "invalid ref": ("casstore_preview", {"ref": "nonsense"}),
    }
    for words, seen in zip(bad, host(store, [], list(bad.values())), strict=True):
        assert words in seen.text and seen.is_error is not False


@one_engine
@every_host
@pytest.mark.parametrize("fault", ["revoked", "closed", "nobody's"])
def test_a_result_that_cannot_be_kept_is_an_error_without_its_secret(host, fault, store, chat):
    chat.revoke(chat.put(LOG)) if fault == "revoked" else store.close() if fault == "closed" else None
    options = {"subject": lambda context: None} if fault == "nobody's" else {}
    (seen,) = host(store, [build], [("build", {})], **options)
    assert seen.text.startswith("The tool ran, but casstore could not keep its result: ")
    assert seen.is_error is not False and TOKEN not in str(seen.whole) and len(seen.text) < 400


@one_engine
@every_host
def test_data_and_objects_are_redacted_and_offloaded_too(host, store, chat):
    @dataclass
    class Row:
        note: str

    def rows(count: int):
        """Rows."""
        return {"password": "kT9vLq2xWm4z", "rows": [Row(f"{n} {TOKEN} \ud7ff") for n in range(count)]}

    small, large = host(store, [rows], [("rows", {"count": 1}), ("rows", {"count": 2000})])
    for text in small.text, chat.get(large.ref).decode():
        assert MARKER in text and TOKEN not in text and "kT9vLq2xWm4z" not in text


@one_engine
@every_host
def test_text_that_is_not_unicode_is_still_kept(host, store, chat):
    def names(count: int):
        """Names."""
        return f"caf\udce9 {TOKEN}\n" * count

    small, large = host(store, [names], [("names", {"count": 1}), ("names", {"count": 2000})])
    assert small.text.endswith(f" {MARKER}\n") and chat.stat(large.ref).lines == 2000


@one_engine
@every_host
def test_a_classifier_is_asked(host, open_store):
    store = open_store(policy=casstore.Policy(classifier=lambda data: b"quokka" in data))
    (seen,) = host(store, [echo], [("echo", {"text": "a quokka"})])
    assert casstore.find_markers(seen.text) and "quokka" not in seen.text


@one_engine
@every_host
def test_options_are_checked_at_once(host, store):
    for options in {"max_bytes": 10}, {"subject": ""}:
        with pytest.raises(casstore.ValidationError, match=next(iter(options))):
            host(store, [], [], **options)


@one_engine
def test_search_ranks_a_payload_or_the_session_but_not_its_own_call(store, chat):
    notes = chat.put(LOG + "The warehouse migrations were failing.\n" + LOG).ref
    other = chat.put("A migration failed once, among many other things that took place in that year.").ref
    script = Script([("casstore_search", {"query": "warehouse migration failed", "limit": 3})])
    script.steps += [
        ("casstore_search", {"query": query, "ref": notes[:20]}) for query in ("migrate", '"( zebra')
    ]
    agent = create_agent(
        ChatModel(script=script),
        middleware=[OffloadMiddleware(store, **OWNER)],
        checkpointer=CasstoreSaver(store, **OWNER),
    )
    agent.invoke({"messages": [("user", "Look in the warehouse.")]}, CONFIG, durability="sync")
    everywhere, within, nothing = (each.text for each in script.seen)
    assert set(re.findall(r"(?m)^\[([\w ]+),", everywhere)) == {notes, other, "message 1"}
    line = int(re.match(r"\[line (\d+)\]\n", within)[1])
    assert chat.page(notes, line=line).text.splitlines()[0].endswith(within.splitlines()[1])
    assert "migrations were failing" in within and nothing == "[nothing matches]"


@one_engine
@pytest.mark.parametrize("host", [hosts.openai_agents, hosts.pydantic])
def test_an_owners_function_that_raises_is_named(host, store):
    (seen,) = host(store, [build], [("build", {})], subject=lambda context: {}[TOKEN])
    assert seen.text.endswith("invalid subject: the host's function raised KeyError")


# LangChain


@one_engine
@pytest.mark.parametrize("host", [hosts.langchain, hosts.langchain_async])
def test_langchain_keeps_media_artifacts_and_commands(host, store, chat):
    image = {"type": "image", "base64": TOKEN * 1000, "mime_type": "image/png"}

    @tool(response_format="content_and_artifact")
    def look(text: str):
        """Look."""
        return [{"type": "text", "text": text}, image, {"type": "json", "json": [TOKEN]}], {"raw": TOKEN}

    def steer(as_dict: bool, id: Annotated[str, InjectedToolCallId]):
        """Steer."""
        message = {"role": "tool", "content": LOG, "tool_call_id": id}
        update = {
            "messages": [message if as_dict else ToolMessage(LOG, tool_call_id=id), ("user", "Steered.")]
        }
        return Command(update=update) if as_dict else [Command(update=update)]

    steps = [("look", {"text": TOKEN}), ("look", {"text": LOG}), ("echo", {"text": TOKEN})]
    steps += [("steer", {"as_dict": each}) for each in (True, False)]
    small, large, excluded, *steered = host(store, [look, steer, echo], steps, exclude=["echo"])
    assert small.whole.content == [
        {"type": "text", "text": MARKER},
        image,
        {"type": "json", "json": [MARKER]},
    ]
    assert large.whole.content == [{"type": "text", "text": large.text}, image]
    assert large.whole.artifact == {"raw": TOKEN} and chat.get(large.ref).endswith(
        f'"{MARKER}"\n ]\n}}'.encode()
    )
    assert excluded.text == TOKEN and [len(chat.get(each.ref)) for each in steered] == [len(LOG) - 23] * 2


@one_engine
def test_langchain_does_not_take_rows_for_media(store):
    link = {"type": "image", "url": f"https://example.com/a.png?{TOKEN}"}

    def rows():
        """Rows."""
        return [
            link,
            {"type": "file", "url": "/a", "content": TOKEN},
            {"type": "json", "text": "", "a": TOKEN},
        ]

    (seen,) = hosts.langchain(store, [rows], [("rows", {})])
    assert seen.whole.content == [link, *json.loads(json.dumps(rows()[1:]).replace(TOKEN, MARKER))]


@one_engine
def test_langchain_gives_a_conversation_with_no_thread_a_session_of_its_own(store):
    script, opening = Script([("build", {})]), HumanMessage("Go.", id="1")
    middleware = [OffloadMiddleware(store, subject="alice")]
    agent = create_agent(ChatModel(script=script), [build, echo], middleware=middleware)
    messages = agent.invoke({"messages": [opening]})["messages"]
    grep = "casstore_grep", {"ref": script.seen[0].ref, "pattern": "^step 7000"}

    script.steps += [grep, ("echo", {"text": MARKER})]
    asyncio.run(agent.ainvoke({"messages": [*messages, ("user", "Again.")]}))
    assert script.seen[1].text.endswith(f"{MARKER}\n") and "refused" in script.seen[2].text

    script.steps = [grep]
    agent.invoke({"messages": [opening]})
    assert "no payload" in script.seen[0].text
    (session,) = store.sessions(subject="alice")
    assert messages[2].response_metadata == {"casstore_session": session.id}


@one_engine
def test_langchain_takes_its_owners_from_the_saver(store, chat):
    saver = CasstoreSaver(store, workspace="acme", subject=lambda config: config["configurable"]["user"])
    script = Script([("build", {}), ("casstore_list", {})])
    agent = create_agent(
        ChatModel(script=script), [build], middleware=[OffloadMiddleware(store)], checkpointer=saver
    )
    agent.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "chat-1", "user": "alice"}})
    assert str(chat.payloads()[0].ref) == script.seen[1].ref and len(store.sessions()) == 1


@pytest.mark.parametrize("subagent", ["reader", "general-purpose"])
def test_deepagents_subagents_and_copied_threads_read_their_parents_refs(subagent, store, chat):
    offload, saver = OffloadMiddleware(store, **OWNER), CasstoreSaver(store, **OWNER)
    ref = chat.put(LOG).ref
    grep = "casstore_grep", {"ref": ref, "pattern": "^step 7000"}

    class Model(ChatModel):
        def _generate(self, messages, *args, **options):
            is_subagent = any(each.text == "Read it." for each in messages)
            return ChatModel._generate(ChatModel(script=Script([grep])) if is_subagent else self, messages)

    script = Script([("build", {}), ("task", {"description": "Read it.", "subagent_type": subagent})])
    agent = create_deep_agent(
        Model(script=script),
        [build],
        middleware=[offload],
        subagents=[{"name": "reader", "description": "", "system_prompt": "", "tools": []}],
        checkpointer=saver,
    )
    state = agent.invoke({"messages": [("user", "Go.")]}, CONFIG)
    assert script.seen[0].ref == ref and script.seen[1].text.endswith(f"step 7000 {MARKER}")
    assert not state.get("files")  # Its own eviction found nothing to move.

    saver.copy_thread("chat-1", "chat-2")
    chat.erase()
    script.steps.append(grep)
    asyncio.run(agent.ainvoke({"messages": [("user", "Again.")]}, {"configurable": {"thread_id": "chat-2"}}))
    assert script.seen[2].text.endswith(f"step 7000 {MARKER}\n")


@one_engine
@pytest.mark.parametrize(
    ("subagent", "config", "is_async"), [("general-purpose", None, False), ("own", CONFIG, True)]
)
def test_deepagents_subagents_need_no_line_of_their_own(subagent, config, is_async, store):
    grep = about("casstore_grep", pattern="^step 7000")
    inner = Script([("build", {}), grep, ("echo", {"text": MARKER}), ("echo", {"text": TOKEN})])
    task = "task", {"description": "Build.", "subagent_type": subagent}
    outer = Script([task, lambda seen: grep(inner.seen)])

    class Model(ChatModel):
        def _generate(self, messages, *args, **options):
            is_subagent = any(each.text == "Build." for each in messages)
            return ChatModel._generate(ChatModel(script=inner) if is_subagent else self, messages)

    agent = create_deep_agent(
        Model(script=outer),
        [build, echo],
        middleware=[OffloadMiddleware(store, **OWNER)],
        subagents=[{"name": "own", "description": "", "system_prompt": ""}],
    )
    arguments = {"messages": [("user", "Go.")]}, config
    state = asyncio.run(agent.ainvoke(*arguments)) if is_async else agent.invoke(*arguments)
    _, hit, refused, small = (each.text for each in inner.seen)
    assert hit == outer.seen[1].text and hit.endswith(f"step 7000 {MARKER}\n")
    assert "refused" in refused and small == MARKER and not state.get("files")


@one_engine
def test_deepagents_subagent_that_cannot_be_reached_does_not_run_unasked(store):
    def task() -> str:
        """As another release might make it."""
        return "ran"

    task.__module__ = "deepagents.middleware.subagents"
    with pytest.raises(casstore.ValidationError, match="exclude 'task'"):
        hosts.langchain(store, [task], [("task", {})])
    assert hosts.langchain(store, [task], [("task", {})], exclude=["task"])[0].text == "ran"


# The OpenAI Agents SDK


@one_engine
def test_the_agents_sdk_keeps_media_schemas_and_errors(store, chat):
    image = agents.ToolOutputImage(image_url=f"data:image/png;base64,{TOKEN * 1000}")

    def look(text: str):
        return [image, {"type": "text", "text": text}, agents.ToolOutputText(text="end")]

    @dataclass
    class Report:
        text: str

    @agents.function_tool(output_type=Report, allowed_callers=["direct", "programmatic"])
    def report(text: str):
        return Report(text)

    @agents.function_tool(failure_error_function=lambda context, error: str(error))
    def fail():
        raise ValueError(TOKEN)

    steps = [(name, {"text": text}) for name in ("look", "report") for text in (TOKEN, LOG)]
    small, large, typed, cut, failed = hosts.openai_agents(
        store, [look, report, fail], [*steps, ("fail", {})]
    )
    assert [part.get("text") or part["image_url"] for part in small.whole] == [image.image_url, MARKER, "end"]
    assert large.whole == [small.whole[0], {"type": "input_text", "text": large.text}]
    assert chat.get(large.ref).endswith(b"\nend") and json.loads(chat.get(cut.ref))["text"].startswith(
        "step 0"
    )
    assert json.loads(typed.text) == {"text": MARKER} and failed.text == MARKER


@one_engine
def test_the_agents_sdks_tools_are_copied_and_keep_their_invokers(store):
    original, hosted = agents.function_tool(echo, needs_approval=True), agents.WebSearchTool()
    copied, same, *_ = offload_tools([original, hosted], store, session="chat-1")
    assert same is hosted and original.tool_output_guardrails is None
    assert copied.needs_approval is True and copied.__wrapped__ is echo


# Pydantic AI


@one_engine
def test_pydantic_ai_keeps_media_metadata_and_failures(store, chat):
    image = pydantic_ai.BinaryContent(TOKEN.encode() * 1000, media_type="image/png")

    def look(text: str):
        return pydantic_ai.ToolReturn([text, image], content=[image, TOKEN], metadata={"raw": TOKEN})

    def fail():
        raise pydantic_ai.ToolFailed(LOG)

    steps = [("look", {"text": TOKEN}), ("look", {"text": LOG}), ("fail", {})]
    small, large, failed = hosts.pydantic(store, [look, fail], steps)
    part, everything = small.whole
    assert part.content == [MARKER, image] and part.metadata == {"raw": TOKEN}
    assert [image, MARKER] in [each.content for each in everything if each.part_kind == "user-prompt"]
    assert large.whole[0].content == [large.text, image] and failed.is_error and failed.ref == large.ref
