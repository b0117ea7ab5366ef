import base64
import html
import json
import tracemalloc
import unicodedata
from urllib.parse import quote

import pytest

import casstore
from casstore import Message
from casstore.erasure import scrub
from tests.erasure.support import (
    MARKER,
    TEXT,
    catalog_of,
    chat_of,
    in_the_whole_store,
    quote_everywhere,
    read_everywhere,
    replaced,
)
from tests.support import MIB, noise, prose

SECRET = 'hunter/zoë "x9" <k7>&qq'
MARK = casstore.Policy(secrets=[MARKER], builtin=False).redact(MARKER.encode()).decode()

SPELLINGS = {
    "raw": SECRET.encode(),
    "json": json.dumps(SECRET)[1:-1].encode(),
    "nested json": json.dumps(json.dumps(SECRET))[3:-3].encode(),
    "url": quote(SECRET).encode(),
    "html": html.escape(SECRET).encode(),
    "repr": repr(SECRET.encode())[2:-1].encode(),
    "hex": SECRET.encode().hex().encode(),
    "utf-16-le": SECRET.encode("utf-16-le"),
    "utf-16-be": SECRET.encode("utf-16-be"),
    "accents apart": unicodedata.normalize("NFD", SECRET).encode(),
    "coloured": SECRET.replace("zo", "\x1b[1mzo").encode(),
    "wrapped": SECRET.replace("zo", "z\n  o").encode(),
    **{f"base64+{shift}": base64.b64encode(b"u" * shift + SECRET.encode()) for shift in range(3)},
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_every_encoding_goes_even_across_a_chunks_end(store, chat, spelling):
    half = len(spelling) // 2
    data = prose(store.limits.chunk_bytes - half - 1) + b" " + spelling + b" the end"
    ref = chat.put(data)
    chat.commit([], data)
    (item,) = chat.scrub(SECRET).erased
    assert (item.serials, item.places) == ((1,), {"checkpoints": 1})
    for left in chat.get(chat.stat(ref).replacement), chat.context():
        assert left.startswith(data[:60_000]) and left.endswith(b" the end")
        assert spelling[4:half] not in left[-200:] and spelling[half:-2] not in left[-200:]


def test_a_secret_goes_wherever_a_large_payload_is_cut(chat):
    data = bytearray(prose(13 * MIB))
    for edge in range(MIB, 13 * MIB, MIB):
        data[edge - 7 : edge + 7] = MARKER.encode()
    ref = chat.put(data)
    chat.scrub(MARKER)
    assert chat.get(chat.stat(ref).replacement) == data.replace(MARKER.encode(), MARK.encode())


def test_a_payload_gives_way_to_its_cleaned_copy_and_events_follow(chat):
    ref = chat.put(TEXT, name="visit", retention="compliance")
    chat.commit([Message("user", TEXT), Message("tool", {"text": TEXT}), Message("tool", ref)])
    chat.scrub(f" {MARKER}\n")
    with pytest.raises(casstore.PayloadRevoked) as caught:
        chat.get(ref)
    cleaned, info = TEXT.replace(MARKER, MARK), chat.stat(caught.value.replacement)
    assert caught.value.replacement in str(caught.value) and chat.get(info.ref) == cleaned.encode()
    assert (info.name, info.serial, info.retention) == ("visit", 1, "compliance")
    chat.commit([Message("user", TEXT)])
    assert [each.content for each in chat.messages()] == [cleaned, {"text": cleaned}, info.ref, cleaned]
    assert chat.scrub(MARKER).erased == ()


def test_a_ref_that_was_scrubbed_twice_names_the_copy_that_can_be_read(chat):
    ref = chat.put("swordfish and marmalade")
    chat.scrub("swordfish")
    chat.scrub("marmalade")
    with pytest.raises(casstore.PayloadRevoked) as caught:
        chat.get(ref)
    assert caught.value.replacement == chat.stat(ref).replacement
    assert chat.get(caught.value.replacement) == f"{MARK} and {MARK}".encode()


def test_revoking_a_scrubbed_ref_erases_its_cleaned_copy(chat):
    ref = chat.put(TEXT)
    chat.scrub(MARKER)
    assert chat.revoke(ref).erased[0].serials == (1,)
    assert all(info.revoked for info in chat.payloads())


def test_payloads_that_differ_only_in_the_secret_become_one(chat):
    refs = chat.put_many([f"key {text}" for text in (MARKER, MARKER.encode().hex(), MARK)])
    chat.scrub(MARKER)
    assert [chat.stat(ref).replacement for ref in refs] == [refs[2].ref, refs[2].ref, None]


def test_every_kind_of_content_loses_the_secret_and_nothing_else(store, chat):
    quote_everywhere(store, chat, TEXT)
    other = chat_of(store, "other")
    ref, before = other.put(TEXT), read_everywhere(chat)
    chat.scrub(MARKER)
    assert read_everywhere(chat) == replaced(before, MARKER, MARK)
    assert other.get(ref) == TEXT.encode()


def test_a_dry_run_over_the_store_says_where_the_secret_is(store, clock):
    in_the_whole_store(store, clock)
    hold = store.admin.hold(subject="bob", reason=f"about {MARKER}")
    store.session("bobs", subject="bob").records.write(put=[("notes", "a", TEXT)])
    store.session("bobs", subject="bob").records.write(clear=["notes"])
    audit, plan = store.admin.audit(), store.admin.scrub(MARKER, dry_run=True)
    where = {(item.session_id, item.subject_id, *list(item.places)[:1]): item.serials for item in plan.erased}
    assert where == {
        ("chat-1", "alice", "head"): (1, 4),
        ("ended", "alice"): (1,),
        ("", "alice", "snapshots"): (),
        ("", "", "host state"): (),
        ("", "", "holds"): (),
    }
    assert [(item.session_id, item.places) for item in plan.held] == [("bobs", {"retained": 1})]
    assert store.admin.audit() == audit and MARKER in store.state.get()[0]["note"]

    receipt = store.admin.scrub(MARKER)
    assert (receipt.erased, receipt.held, receipt.complete) == (plan.erased, plan.held, False)
    assert store.state.get()[0] == {"note": TEXT.replace(MARKER, MARK)}
    assert MARK.encode() in catalog_of(store).load("copy")[0]
    assert [hold.reason for hold in store.admin.holds()] == [f"about {MARK}"]
    archive = store.admin.session("ended", "acme")
    (left,) = [archive.get(info.ref) for info in archive.payloads() if not info.revoked]
    assert left.decode() == TEXT.replace(MARKER, MARK)
    store.admin.release_hold(hold)
    assert [item.places for item in store.admin.scrub(MARKER).erased] == [{"retained": 1}]


def test_only_an_operator_reaches_what_an_earlier_owner_of_the_id_left(store, chat):
    chat.put(TEXT, retention="compliance")
    chat.erase()
    successor = store.session("chat-1", workspace="acme", subject="bob")
    successor.put("hello")
    assert successor.scrub(MARKER).erased == ()
    assert [item.subject_id for item in store.admin.session("chat-1", "acme").scrub(MARKER).erased] == [
        "alice"
    ]


def test_a_fork_made_during_a_scrub_is_scrubbed_too(store, chat, monkeypatch):
    ref, upload, forks = chat.put(TEXT), scrub.upload_cleaned, []

    def fork_first(*arguments):
        forks[:] = forks or [chat.fork("fork")]
        return upload(*arguments)

    monkeypatch.setattr(scrub, "upload_cleaned", fork_first)
    store.admin.scrub(MARKER)
    assert forks[0].stat(ref).revoked


@pytest.mark.parametrize("text", ["short", "   a    ", None, 123456789])
def test_text_that_would_do_harm_is_refused(store, chat, text):
    ref = chat.put("a short text")
    with pytest.raises(casstore.ValidationError, match="text"):
        store.admin.scrub(text)
    assert not chat.stat(ref).revoked


@pytest.mark.parametrize("text", [MARK, MARK[1:9], MARK[5:]])
def test_scrubbing_the_marker_itself_loses_no_payload(chat, text):
    chat.commit([Message("user", f"with {MARK} in it")])
    chat.scrub(text)
    assert chat.messages()[0].content == f"with {MARK} in it"


@pytest.mark.parametrize("window", [60, 9])
def test_each_checkpoint_is_left_as_redacting_it_alone_would_leave_it(chat, window):
    policy, spellings = casstore.Policy(secrets=[SECRET], builtin=False), list(SPELLINGS.values())[:7]
    turns = [prose(1500, turn).decode() for turn in range(60)]
    for turn, spelling in zip([0, 7, 8, 25, 26, 40, 59], spellings, strict=True):
        turns[turn] += f" {spelling.decode()} "
    contexts = [json.dumps(turns[:count][-window:]).encode() for count in range(1, 61)]
    contexts += [b"\0" + contexts[-1], contexts[-1] * 2, contexts[20], contexts[-1][:-1000]]
    for context in contexts:
        chat.commit([], context)
    chat.scrub(SECRET)
    stored = sorted(chat.history.list(), key=lambda each: each.turn_id)
    assert [chat.history.get(each.key).active_context for each in stored] == list(
        map(policy.redact, contexts)
    )


@pytest.mark.engine("lmdb")
def test_memory_follows_neither_the_number_nor_the_size_of_payloads(store, chat, monkeypatch):
    monkeypatch.setattr(scrub, "_STEP_BYTES", 4 * MIB)
    for seed in range(40):
        chat.put(noise(MIB, seed) + MARKER.encode())
    tracemalloc.start()
    try:
        receipt = store.admin.scrub(MARKER)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(item.payloads for item in receipt.erased) == 40 and peak < 30 * MIB
