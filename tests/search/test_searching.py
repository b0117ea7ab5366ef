"""What each search covers, and what a match says."""

import json
from datetime import UTC, datetime

import pytest

import casstore
from casstore import JournalEvent, Message, Principal, SessionSaveOptions
from tests.search.support import places, texts
from tests.support import DAY, VAULT_KEY, github_token, noise


def marked(match):
    return [match.text[start:end] for start, end in match.highlights]


def test_messages_payloads_and_titles_are_each_found_once(chat):
    call = {"type": "tool_use", "id": "1", "name": "grep", "input": {"pattern": "walrus"}}
    chat.commit([Message("user", "Where is the walrus?"), Message("assistant", {"content": [call]})])
    ref = chat.put("one\ntwo\nwalruses swim\n")
    chat.set_title("Walrus")
    matches = chat.search("walrus")
    assert sorted(places(matches), key=str) == [
        ("chat-1", "message", 1, None),
        ("chat-1", "message", 2, None),
        ("chat-1", "payload", None, 3),
        ("chat-1", "title", None, None),
    ]
    assert {(each.workspace, each.subject) for each in matches} == {("acme", "alice")}
    assert [(each.ref, each.text) for each in matches if each.ref] == [(ref, "walruses swim")]
    assert sorted(word for each in matches for word in marked(each)) == [
        "Walrus",
        "walrus",
        "walrus",
        "walruses",
    ]
    assert [each.role for each in chat.search("grep")] == ["assistant"]
    assert "alrus" not in repr(matches)
    assert chat.search("tool_use") == chat.search("") == chat.search("walrus", limit=0) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_line_of_a_large_output_is_found_under_its_number(chat, encoding):
    lines = [f"\x1b[32mstep\x1b[0m é n{number}x " + "ok " * 30 for number in range(1, 1501)]
    ref = chat.put("\r\n".join(lines).encode(encoding))
    chat.commit([Message("tool", ref)])
    for number in 1, 285, 286, 287, 570, 571, 572, 1500:
        (match,) = chat.search(f"n{number}x")
        assert (match.sequence, match.ref, match.line) == (1, ref, number)
        assert match.text.startswith(f"step é n{number}x ok") and len(match.text) <= 320
    assert chat.search("32mstep") == []


def test_no_word_is_lost_where_one_long_line_is_cut(chat):
    words = [f"w{number}x" for number in range(20_000)]
    ref = chat.put(",".join(words))
    for word in words[9505:9530]:
        assert list(map(marked, chat.search(word, ref=ref))) == [[word]]


def test_text_is_searched_as_a_person_would_read_it(chat):
    chat.put(json.dumps({"note": "first\nsecond café"}))
    chat.put("10% olderframe\r100% done\n")
    chat.put(noise(3000) + b" binaryword ")
    chat.commit(
        [Message("user", "ring\x07 \u202ebell 東京都"), Message("tool", "naïve latin".encode("latin-1"))]
    )
    assert [len(chat.search(word)) for word in ("second", "cafe", "olderframe", "binaryword", "latin")] == [
        1,
        1,
        0,
        0,
        1,
    ]
    (match,) = chat.search("bell 京都")
    assert (match.text, marked(match)) == ("ring\ufffd \ufffdbell 東京都", ["bell", "京都"])


def test_a_match_shows_where_the_words_come_together(chat):
    chat.commit([Message("user", "apple " + "filler " * 300 + "an apple pie" + " filler" * 300)])
    (match,) = chat.search("apple pie")
    assert marked(match) == ["apple", "pie"] and match.text.startswith("filler ")


def test_a_context_or_a_projection_is_a_conversation_too(store, chat):
    chat.commit(
        [], json.dumps([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "otter"}])
    )
    assert places(store.search("otter")) == [("chat-1", "message", 2, None)]


def test_a_ref_or_a_reader_narrows_the_search(store, chat):
    first, second = chat.put("a heron\n"), chat.put("the other heron\n")
    chat.commit([Message("user", "heron talk")])
    assert texts(chat.search("heron", ref=second)) == ["the other heron"]
    reader = store.reader(chat.reader([first]).token)
    assert texts(reader.search("heron")) == ["a heron"]
    assert len(chat.reader().search("heron")) == 3
    with pytest.raises(casstore.PrincipalMismatch):
        reader.search("heron", ref=second)
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("chat-1", workspace="acme", subject="bob").search("heron")
    chat.revoke(first)
    assert reader.search("heron") == []
    with pytest.raises(casstore.PayloadRevoked):
        chat.search("heron", ref=first)
    assert store.session("never").search("heron") == [] and len(store.sessions()) == 1


def test_only_an_admin_searches_claimed_sessions_and_archives(store, chat):
    chat.put("lynx one")
    store.claim(Principal.mint("acme", "claimed", "bob")).put("lynx two")
    ended = store.session("ended", subject="carol")
    ended.put("lynx three", retention="compliance")
    ended.put("lynx four")
    ended.delete()
    before = store.admin.audit()
    assert texts(store.search("lynx")) == ["lynx one"]
    assert sorted(texts(store.admin.search("lynx"))) == ["lynx one", "lynx three", "lynx two"]
    assert texts(store.admin.search("lynx", subject="carol")) == ["lynx three"]
    assert texts(store.admin.search("lynx", workspace="acme", subject="bob")) == ["lynx two"]
    assert len(list(store.admin.grep("lynx"))) == 3
    records = store.admin.audit(before[-1])
    assert [(each.action, each.subject_id) for each in records] == [
        ("search", ""),
        ("search", "carol"),
        ("search", "bob"),
        ("grep", ""),
    ]
    assert not any(each.detail for each in records)
    assert texts(store.admin.session("ended").search("lynx")) == ["lynx three"]


def test_a_period_picks_passages_by_their_own_time(store, chat, clock):
    chat.commit([Message("user", "stoat early")])
    clock.now += DAY
    chat.put("stoat late")
    noon = datetime.fromtimestamp(clock.now, UTC)
    assert texts(store.search("stoat", since=noon)) == ["stoat late"]
    assert texts(store.search("stoat", before=noon)) == ["stoat early"]
    for wrong in {"since": datetime(2020, 1, 1)}, {"before": 3}, {"limit": -1}, {"workspace": ""}:
        with pytest.raises(casstore.ValidationError):
            store.search("stoat", **wrong)


def test_what_redaction_removed_or_withheld_is_never_found(open_store):
    store = open_store(
        vault_key=VAULT_KEY, policy=casstore.Policy(classifier=lambda data: b"diagnosis" in data)
    )
    chat, token = store.session("chat"), github_token()
    chat.put("a diagnosis")
    chat.commit([Message("user", "the diagnosis")])
    chat.records.exact().write(
        put=[(("agents", "items"), (0, 0, 1), {"role": "user", "content": f"use {token}"})]
    )
    assert texts(store.admin.search(f"use {token}")) == ["use [redacted:github]"]
    assert store.admin.search(token) == store.admin.search("diagnosis") == []
    assert list(store.admin.grep(f"{token}|diagnosis")) == []


def test_a_long_message_gives_only_its_best_passage_but_a_log_gives_all(chat):
    long = ("a line of advice about tulips\n" + "and other things\n" * 100) * 12 + "tulips, tulips, tulips"
    chat.commit([Message("assistant", long), Message("user", "word " * 900 + "tulips")])
    first, second = chat.search("tulips")
    assert (first.sequence, second.sequence) == (1, 2) and "tulips, tulips" in first.text
    chat.commit([Message("tool", chat.put(long.replace("tulips", "roses")))])
    assert len(chat.search("roses")) == 10


def test_grep_finds_a_name_whose_accents_are_loose(store, chat):
    chat.put("one\n/Users/Zoe\u0308/notes")
    for pattern in "Zo\u00eb", "Zoe\u0308":
        assert [each.line for each in store.admin.grep(pattern)] == [2]


def test_grep_reaches_every_kind_of_content(store, chat):
    name = "Zoë Quill"
    ref = chat.put(f"one\nfor {name}\n", name=f"{name}.txt")
    chat.commit([Message("tool", json.dumps({"who": name}))], f"about {name}", summary=name)
    chat.set_title(name)
    chat.records.write(put=[("g", "k", {"who": name})])
    chat.journal("j").append([JournalEvent(type="t", payload={"who": name})])
    chat.commands("run").run("c", "f", lambda: name)
    store.catalog(workspace="acme", subject="alice").save("copy", name, options=SessionSaveOptions())
    store.admin.hold(subject="bob", reason=f"{name} v. Acme")
    store.state.update(lambda _: {"who": name})
    mentions = list(store.admin.grep("zoË quill", literal=True, ignore_case=True))
    assert sorted((each.session, each.place) for each in mentions) == [
        ("", "holds"),
        ("", "host state"),
        ("", "snapshots"),
        *[("chat-1", place) for place in ("checkpoints", "checkpoints", "commands", "journal events")],
        *[("chat-1", place) for place in ("payload names", "payloads", "payloads", "records", "title")],
    ]
    assert (ref, 2, f"for {name}") in [(each.ref, each.line, each.text) for each in mentions]
    assert len(list(store.admin.grep(name, subject="alice"))) == 10
    assert len(list(store.admin.grep(name, session="chat-1"))) == 9
    assert len(list(store.admin.grep(name, limit=2))) == 2
    assert list(store.admin.grep(name, workspace="other")) == []
    with pytest.raises(casstore.ValidationError):
        store.admin.grep("(")
