import base64
import hashlib
import json
import re
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest

from casstore import ImportRecord, Message, Policy
from tests.exports.support import fill
from tests.support import MIB, noise, prose

TAGS = re.compile(
    "html|head|meta|title|style|body|main|nav|h[123]|p|table|thead|tbody|t[rhd]|d[ltd]|"
    "article|header|details|summary|div|span|strong|time|bdi|pre|code|a|b|em|s|[uo]l|li|h[45r]|blockquote"
)
ATTRIBUTES = {
    "lang",
    "charset",
    "http-equiv",
    "content",
    "name",
    "class",
    "id",
    "dir",
    "open",
    "href",
    "start",
}


class Page(HTMLParser):
    """Reading one checks that it has only harmless markup, and that each link leads to a file beside it."""

    def __init__(self, path):
        super().__init__()
        self.path, self.links, self.ids, self.policy, self.style, self.text = path, [], set(), "", "", ""
        self.feed(path.read_text())
        self.text = re.sub(" +", " ", self.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert TAGS.fullmatch(tag) and attributes.keys() <= ATTRIBUTES
        if "http-equiv" in attributes:
            assert attributes["http-equiv"] == "Content-Security-Policy"
            self.policy = attributes["content"]
        if "href" in attributes:
            file = attributes["href"].partition("#")[0] or self.path.name
            assert ".." not in file and not file.startswith("/") and (self.path.parent / file).is_file()
            self.links.append(attributes["href"])
        self.ids.add(attributes.get("id"))

    def handle_data(self, data):
        if self.cdata_elem == "style":
            self.style += data
        else:
            self.text += data + " "


@pytest.fixture
def page_of(out):
    def page_of(chat):
        chat.export(out / "bag")
        return Page(out / "bag/data/transcript.html")

    return page_of


def test_it_tells_the_conversation_in_order(chat, clock, page_of):
    fill(chat, clock)
    text = page_of(chat).text
    marks = [
        "15 January 2027",
        "Trip to Zürich",
        "question 0",
        "answer 0",
        "was erased",
        "question 2",
        "regulator",
    ]
    assert [text.index(mark) for mark in marks] == sorted(text.index(mark) for mark in marks)


def test_a_scrubbed_item_is_shown_once_and_not_as_erased(chat, page_of):
    chat.put("swordfish and marmalade for lunch")
    chat.commit([Message("user", "Is there swordfish?")])
    chat.scrub("swordfish")
    chat.scrub("marmalade")
    text = page_of(chat).text
    assert "1 message, 1 stored item " in text and "for lunch" in text and "was erased" not in text


def test_its_policy_allows_only_its_own_style(chat, page_of):
    chat.put("text")
    page = page_of(chat)
    digest = base64.b64encode(hashlib.sha256(page.style.encode()).digest()).decode()
    assert (
        page.policy == f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    )
    assert "url(" not in page.style and "@import" not in page.style


def test_hostile_names_and_content_are_inert(store, page_of):
    attack = "</title></pre>\"'><script>x</script><img src=x onerror=x><!--\u202e&lt;"
    chat = store.session(attack, workspace=attack, subject=attack)
    chat.set_title(attack)
    call = {"type": "tool_use", "name": attack, "input": {attack: attack}}
    messages = [
        Message(attack, attack, attack, attack),
        Message("assistant", [call]),
        Message("user", attack),
    ]
    chat.commit([*messages, Message("tool", "\x1b[31mred\x1b[0m \x1b]0;x\x07 \ud800" * 50)], attack)
    chat.put(attack + " again", name=attack)
    text = page_of(chat).text
    assert text.count(attack.replace("\u202e", "\ufffd")) >= 14
    assert not set(text) & set("\u202e\x1b\x07") and "[31m" not in text


def test_huge_and_binary_payloads_are_cut_and_linked(chat, page_of):
    huge = [prose(MIB) + b"THE END", {"role": "user", "content": "x" * 100_000}, [{"text": "a"}] * 10_000]
    chat.commit([Message("user", each) for each in (*huge, noise(5000), ["y" * MIB])])
    page = page_of(chat)
    assert page.path.stat().st_size < 100_000 and "THE END" not in page.text
    assert page.text.count("Only the start is shown") == 4 and "This is not text" in page.text
    files = [link.rpartition("/")[2] for link in dict.fromkeys(page.links) if "/payloads/" in link]
    assert files == ["000001.txt", "000002.json", "000003.json", "000004.bin", "000005.json"]


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ({"role": "user", "content": [{"type": "text", "text": "two\nlines"}]}, "UTC #1 two\nlines"),
        (
            {
                "role": "assistant",
                "tool_calls": [{"function": {"name": "find", "arguments": '{"city":"Oslo"}'}}],
            },
            "Used the tool find city: Oslo city: Oslo",
        ),
        ([{"type": "tool_result", "content": [{"type": "text", "text": "found"}]}], "Result found"),
        ({"type": "function_call_output", "output": '{"seats":2}'}, "Result seats: 2"),
        ({"type": "assistant", "message": {"role": "assistant", "content": "wrapped"}}, "UTC #1 wrapped"),
        ([{"type": "thinking", "thinking": "hmm"}], "Reasoning hmm hmm"),
        ({"text": "a note", "phone": "555"}, "phone: 555"),
        ([1, 2], "[1, 2]"),
        (None, "null"),
    ],
)
def test_json_messages_are_shown_as_words(chat, page_of, content, shown):
    chat.commit([Message("assistant", content)])
    assert shown in page_of(chat).text


def test_messages_in_records_snapshots_and_contexts_are_shown(store, out):
    def said(text):
        return {"role": "user", "content": text}

    values = [
        said("first"),
        {"counter": "INTERNAL"},
        [{"messages": {"type": "ai", "content": "second"}}, [4]],
    ]
    store.session("framework").records.write(put=[("items", str(n), each) for n, each in enumerate(values)])
    store.session("context").commit([], json.dumps({"messages": [said("third"), said("fourth")]}))
    store.catalog().save("chat", [said("fifth")])
    store.catalog().save("other", b"no JSON")
    store.admin.export_subject("default", out / "bag")
    text = Page(out / "bag/data/transcript.html").text
    text = re.sub(r"As stored #\d ", "", text)
    for shown in "User first", "Assistant second", "User third", "User fourth", "User fifth", "no JSON":
        assert shown in text
    assert "INTERNAL" not in text


def test_deep_json_is_still_shown(chat, page_of):
    content = "the core"
    for _ in range(400):
        content = {"content": content}
    chat.commit([Message("user", content)])
    assert "the core" in page_of(chat).text


def test_withheld_content_is_explained(open_store, page_of):
    store = open_store(policy=Policy.metadata_only())
    chat = store.session("s")
    chat.set_title("title")
    chat.commit([Message("user", "hello")], "context")
    store.catalog().save("s", b"[]", session_id="s")
    assert page_of(chat).text.count("never stored") == 2


def test_a_long_export_is_split_into_linked_pages(store, clock, out):
    text = prose(15_000).decode()
    store.session("long").commit(
        [Message("user", f"{text[:100]} <{number}> {text}") for number in range(320)]
    )
    clock.now += 1
    store.session("short").put("text")
    store.admin.export_subject("default", out / "bag")
    first, second = (Page(out / "bag/data" / name) for name in ("transcript.html", "transcript-2.html"))
    assert all((first.text + second.text).count(f"<{number}>") == 1 for number in range(320))
    assert "transcript-2.html#part-0002-session" in first.links and "part-0002-session" in second.ids
    assert "transcript.html" in second.links


def test_the_index_is_in_order_of_date_with_first_words_for_titles(store, out):
    for id, year in ("a", 2025), ("b", 2021), ("c", 2023):
        said = {"role": "user", "content": f"Asked in {year}"}
        time = datetime(year, 1, 1, tzinfo=UTC)
        store.session(id).import_records([ImportRecord(id, {"message": Message("user", said)}, time)])
    store.admin.export_subject("default", out / "bag")
    index = Page(out / "bag/data/transcript.html").text.partition("How to check")[0]
    assert re.findall(r"Asked in (\d+)", index) == ["2021", "2023", "2025"]


def test_the_heading_claims_no_more_than_was_exported(store, chat, out):
    chat.put("text")
    chat.export(out / "one")
    store.admin.export_subject("alice", out / "some", workspace="acme")
    store.admin.export_subject("alice", out / "all")
    one, some, whole = (Page(out / name / "data/transcript.html").text for name in ("one", "some", "all"))
    assert "One session of alice: chat-1" in one and "Data held for" not in one
    assert "Data held for alice in acme" in some and "one workspace only" in some
    assert "Data held for alice" in whole and "Other data may be held" not in whole


def test_markdown_is_rendered_and_injected_text_is_not_the_users(chat, page_of):
    blocks = [
        {"type": "text", "text": text} for text in ("<system-reminder>Hush</system-reminder>", "**Hi**")
    ]
    chat.commit([Message("user", blocks)])
    page = page_of(chat)
    assert "<strong>Hi</strong>" in page.path.read_text()
    assert "Added by the application <system-reminder>Hush" in page.text
