import asyncio
import itertools
import json
import tracemalloc

import pytest

import casstore
from casstore import Message, Part, Policy, aio
from tests.support import MIB, prose


def texts(view, **page):
    return [message.text for message in view.conversation(**page)]


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(params=["events", "context", "projection", "items", "events and items"])
def counted(request, store, chat):
    """A session whose messages say 1 to 30, in each home."""
    messages = [user(str(number)) for number in range(1, 31)]
    split = {"events": 30, "items": 0, "events and items": 12}.get(request.param)
    if request.param == "context":
        chat.commit([], json.dumps({"messages": messages}))
    elif request.param == "projection":
        chat.put("makes the session")
        catalog = store.catalog(workspace=chat.workspace, subject=chat.subject)
        catalog.save(chat.id, messages, session_id=chat.id)
    else:
        chat.commit([Message("user", each) for each in messages[:split]], json.dumps(messages))
        # Keys as release 0.1 wrote them, without a time.
        items = enumerate(messages[split:])
        chat.records.write(put=[(("agents", "items"), ("batch", at), each) for at, each in items])
    return chat


def test_every_page_is_a_slice_of_the_whole(counted):
    options = (0, 11, 30, 99), (None, 0, 14, 99), (None, 0, 5, 99), (None, 0, 3)
    for after, before, last, limit in itertools.product(*options):
        between = [n for n in range(1, 31) if after < n < (99 if before is None else before)]
        expected = (between if last is None else between[::-1][:last][::-1])[:limit]
        page = counted.conversation(after=after, before=before, last=last, limit=limit)
        assert [(each.sequence, each.text) for each in page] == [(n, str(n)) for n in expected]
    assert counted.first_user_message() == "1"


def test_readers_and_asyncio_read_it_too(chat):
    assert texts(chat) == []
    chat.commit([Message("user", "hi")])

    async def read():
        return [message.text async for message in aio.Session(chat).conversation(last=1)]

    assert texts(chat.reader()) == asyncio.run(read()) == ["hi"]
    with pytest.raises(casstore.PrincipalMismatch):
        chat.reader([chat.put("one")]).conversation()


@pytest.mark.parametrize("field", ["after", "before", "last", "limit"])
def test_a_bad_argument_is_refused_at_the_call(chat, field):
    with pytest.raises(casstore.ValidationError, match=field):
        chat.conversation(**{field: -1})


def test_an_erasure_reaches_the_pages_that_are_yet_to_be_read(chat):
    chat.commit([], json.dumps([user(f"{number} Quillfeather") for number in range(30)]))
    messages = chat.conversation()
    assert "Quillfeather" in next(messages).text
    chat.scrub("Quillfeather")
    rest = list(messages)
    assert len(rest) == 29 and "Quillfeather" not in rest[-1].text


def test_content_that_is_gone_keeps_its_place(chat, open_store):
    chat.commit([Message("user", "private words"), Message("user", "next")])
    chat.revoke(next(chat.conversation()).ref)
    gone, _ = chat.conversation()
    assert (gone.revoked, gone.text, gone.parts, gone.content) == (True, "", (), None)
    assert chat.first_user_message() == "next"
    bare = open_store(policy=Policy.metadata_only()).session("bare")
    bare.commit([Message("user", "hi")], "[]")
    bare.records.write(put=[(("agents", "items"), ("batch", 0), user("hi"))])
    assert [(each.hash_only, each.text) for each in bare.conversation()] == [(True, "")] * 2


def test_of_a_large_output_only_the_start_is_read(chat):
    ref = chat.put(prose(8 * MIB))
    chat.commit([Message("tool", ref, "tool_result", "call-1")] * 20)
    tracemalloc.start()
    messages = list(chat.conversation())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(messages) == 20 and peak < 4 * MIB
    assert messages[0].truncated and messages[0].content == messages[0].ref == ref
    assert len(messages[0].text) > 16_000 and chat.get(ref).decode().startswith(messages[0].text)


def test_no_repr_shows_the_words(chat):
    chat.commit([Message("user", "private words")])
    assert "private" not in repr(list(chat.conversation()))


CALL = Part("tool_call", "city: Oslo", "find", "c1")
REMINDER = "<system-reminder>Be brief</system-reminder>"


@pytest.mark.parametrize(
    ("message", "role", "kind", "parts"),
    [
        (Message("human", "hi"), "user", "message", [Part("message", "hi")]),
        (Message("user", REMINDER), "user", "context", [Part("context", REMINDER)]),
        (
            Message("user", [{"type": "text", "text": REMINDER}, {"type": "text", "text": "hi"}]),
            "user",
            "message",
            [Part("context", REMINDER), Part("message", "hi")],
        ),
        (
            Message(
                "assistant",
                {
                    "content": None,
                    "tool_calls": [
                        {"id": "c1", "function": {"name": "find", "arguments": '{"city":"Oslo"}'}}
                    ],
                },
            ),
            "assistant",
            "tool_call",
            [CALL],
        ),
        (
            Message(
                "assistant",
                [
                    {"type": "thinking", "thinking": "hmm", "signature": "x"},
                    {"type": "tool_use", "id": "c1", "name": "find", "input": {"city": "Oslo"}},
                ],
            ),
            "assistant",
            "tool_call",
            [Part("reasoning", "hmm"), CALL],
        ),
        (
            Message(
                "user", [{"type": "tool_result", "tool_use_id": id, "content": '{"a":1}'} for id in "xy"]
            ),
            "tool",
            "tool_result",
            [Part("tool_result", '{"a":1}', "", id) for id in "xy"],
        ),
        (
            Message("tool", "rain", "subagent_tool_result", "c1"),
            "tool",
            "subagent_tool_result",
            [Part("tool_result", "rain", "", "c1")],
        ),
        (
            Message("tool", {"type": "invoice", "text": "due", "total": 5}, "tool_result"),
            "tool",
            "tool_result",
            [Part("tool_result", "type: invoice\ntext: due\ntotal: 5")],
        ),
        (
            Message("tool", {"name": "job", "input": "a.txt", "state": "done"}),
            "tool",
            "tool_result",
            [Part("tool_result", "name: job\ninput: a.txt\nstate: done")],
        ),
        (
            Message("tool", [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]),
            "tool",
            "tool_result",
            [Part("tool_result", "one\ntwo")],
        ),
        (
            Message("user", [{"type": "image_url", "image_url": "data:"}]),
            "user",
            "image",
            [Part("image", "")],
        ),
        (
            Message("user", [{"type": "input_file", "filename": "a.pdf", "file_data": "QUJD"}]),
            "user",
            "file",
            [Part("file", "a.pdf")],
        ),
        (
            Message("tool", {"rows": [{"a": "x\ny", "b": [1, 2]}, "z"]}),
            "tool",
            "tool_result",
            [Part("tool_result", "rows:\n  - a:\n      x\n      y\n    b: [1, 2]\n  - z")],
        ),
        (Message("judge", {"score": 3}, "verdict"), "judge", "verdict", [Part("data", "score: 3")]),
    ],
)
def test_each_providers_shape_gives_the_same_parts(chat, message, role, kind, parts):
    chat.commit([message])
    (read,) = chat.conversation()
    assert (read.role, read.kind, list(read.parts), read.content) == (role, kind, parts, message.content)
