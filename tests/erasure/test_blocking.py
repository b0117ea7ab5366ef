"""A scrubbed secret stays out: fingerprints, what they catch, and how a restore uses them."""

import asyncio
import base64
import gc
import json
import random
import re
import sys
import textwrap
from itertools import product
from urllib.parse import quote_plus

import pytest

import casstore
import casstore.aio
from casstore import ImportRecord, JournalEvent, Message
from tests.erasure.support import MARKER, catalog_of, chat_of, quote_everywhere, read_everywhere, replaced
from tests.erasure.test_scrubbing import MARK, SECRET, SPELLINGS
from tests.forensics import recover, seize
from tests.support import KEY, MIB, github_token, noise, prose

LEAKED = "q7Zp0vXk3LmN9bTr5YhW2cJd8FsA4gUe6iOo1xVz"
ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


def stored(chat, data):
    return chat.get(chat.put(data))


def test_a_changed_list_leaves_nothing_of_the_last_one_in_memory(store, chat):
    rng, blocks = random.Random(1), []
    store.admin.scrub(["".join(rng.choices(ALPHABET, k=40)) for _ in range(300)])
    text = "".join(rng.choices(ALPHABET, k=MIB // 2))
    for fingerprint in store.admin.fingerprints()[:8]:
        store.admin.remove_fingerprint(fingerprint)
        chat.put(text)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[-1] - blocks[2] < 5_000  # The list has about so many probes.


@pytest.mark.parametrize("size", [100, MIB // 2], ids=["small", "large"])
def test_a_later_write_loses_it_in_every_encoding(store, chat, size):
    assert store.admin.scrub(SECRET).blocked == (True,)
    spellings = [
        *SPELLINGS.values(),
        quote_plus(SECRET).encode(),
        base64.urlsafe_b64encode(json.dumps({"k": SECRET}).encode()),
        base64.b64encode(SECRET.encode("utf-16-le")),
    ]
    left = stored(chat, b"".join(prose(size // 17 + n, n) + b" <<%b>> " % s for n, s in enumerate(spellings)))
    for spelling in spellings:
        half = len(spelling) // 2
        assert spelling[half - 6 : half + 6] not in left
    assert left.count(b" <<") == left.count(b">> ") == len(spellings)


@pytest.mark.engine("lmdb")
@pytest.mark.parametrize("length", [16, 17, 20, 24, 31, 32, 39, 64, 700])
def test_it_is_found_at_any_offset_and_wherever_a_line_breaks(store, chat, length):
    secret = "".join(random.Random(length).choices(ALPHABET, k=length))
    store.admin.scrub(secret)
    encoded = base64.b64encode(secret.encode()).decode()
    texts = ["x" * offset + f"{secret}y" for offset in range(33)]
    assert list(map(chat.get, chat.put_many(texts))) == [
        text.replace(secret, MARK).encode() for text in texts
    ]
    for spelling in secret, encoded, secret.encode().hex():
        for cut in range(1, len(spelling) - 2, 1 + length // 20):
            broken = f"{'. ' * 300}({spelling[:cut]}\n    {spelling[cut:]}){' .' * 300}"
            for text in broken, json.dumps(broken):
                assert chat.offload(text, max_bytes=MIB).text.count(MARK) == 2
    near_miss = secret[:-1] + "-"
    assert stored(chat, near_miss) == near_miss.encode()


@pytest.mark.engine("lmdb")
def test_a_token_is_found_in_a_large_text_however_it_is_broken_up(store, chat):
    store.admin.scrub(LEAKED)
    encoded, colour = base64.b64encode(LEAKED.encode()).decode(), "\x1b[1;31m"
    broken = [
        textwrap.fill(each, width, subsequent_indent=" ") for each in (LEAKED, encoded) for width in (9, 21)
    ]
    broken += [
        LEAKED[:14] + one + LEAKED[14:27] + two + LEAKED[27:]
        for one, two in product([colour, "\r\n"], repeat=2)
    ]
    spellings = [LEAKED, encoded, LEAKED.encode().hex(), *broken, *map(json.dumps, broken)]
    for spelling in *map(str.encode, spellings), LEAKED.encode("utf-16-le"):
        left = chat.offload(b". " * 140_000 + b"(%b)" % spelling, max_bytes=MIB).text
        assert not re.search(r"\w{4}", re.sub(rf"{re.escape(MARK)}|\\u001b", "", left[-300:])), spelling


def test_every_kind_of_write_by_a_store_that_was_already_open_loses_it(store, open_store):
    text = f"it was {LEAKED} all along"
    writes = [
        lambda: chat_of(store).put(text, name=text),
        lambda: chat_of(store).put_many(iter([text, text + "!"])),
        lambda: chat_of(store).commit(iter([Message("user", text), Message("tool", {"a": text})]), text),
        lambda: chat_of(store).set_title(text),
        lambda: chat_of(store).records.write(put=iter([("notes", "a", text)])),
        lambda: chat_of(store).journal("run").append(iter([JournalEvent("note", text)]), checkpoint=text),
        lambda: chat_of(store).commands("run").run("one", "f", lambda: text),
        lambda: chat_of(store).import_records(iter([ImportRecord("log", {"note": text})])),
        lambda: catalog_of(store).save("copy", [text]),
        lambda: store.state.update(lambda state: state | {"note": text}),
        lambda: store.admin.release_hold(store.admin.hold(subject="bob", reason=text)),
    ]
    operator = open_store().admin
    for write in writes:
        chat_of(store).put("this reads the list while it is empty")
        operator.scrub(LEAKED)
        write()
        assert LEAKED not in recover(store.location)
        operator.remove_fingerprint(*operator.fingerprints())
    assert [each.content for each in chat_of(store).messages()] == replaced([text, {"a": text}], LEAKED, MARK)
    assert stored(chat_of(store), LEAKED) == LEAKED.encode()


def test_a_sessions_scrub_blocks_all_its_writes_and_nobody_elses(store, chat):
    chat.put("hello")
    chat.scrub(LEAKED)
    quote_everywhere(store, chat, f"see {LEAKED}")
    assert LEAKED not in repr(read_everywhere(chat)) and LEAKED not in recover(store.location)
    assert stored(chat_of(store, "other"), LEAKED) == LEAKED.encode()
    chat.erase()
    assert stored(store.session("chat-1", workspace="acme", subject="bob"), LEAKED) == LEAKED.encode()
    assert [(each.session, each.subject) for each in store.admin.fingerprints()] == [("chat-1", "alice")]


def test_puts_that_share_a_commit_keep_their_own_sessions_lists(store, chat, location):
    async def main():
        async with casstore.aio.open(location, key=KEY) as opened:
            chats = [opened.session(id, workspace="acme", subject="alice") for id in ["other", "chat-1"] * 8]
            chat.scrub(LEAKED)
            for _ in range(2):
                refs = await asyncio.gather(*(each.put(LEAKED) for each in chats))
                assert [ref.size for ref in refs] == [len(LEAKED), len(MARK)] * 8

    asyncio.run(main())


@pytest.mark.parametrize("size", [10, 100_000, 9 * MIB])
def test_a_stream_that_a_scrub_overtakes_loses_it(store, chat, open_store, size):
    with chat.writer(name=f"cat {LEAKED}") as writer:
        writer.write(f"{LEAKED} ")
        writer.write(filling := noise(size // 2).hex())
        open_store().admin.scrub(LEAKED)
        writer.write(f" {LEAKED}")
    assert chat.get(writer.ref).decode() == f"{MARK} {filling} {MARK}"
    assert chat.stat(writer.ref).name == f"cat {MARK}" and LEAKED not in recover(store.location)


@pytest.mark.parametrize("is_written_again", [False, True])
def test_a_stream_that_a_scrub_and_an_erasure_overtake_reports_no_damage(store, chat, is_written_again):
    refs = []

    def overtaken():
        yield noise(8 * MIB)
        store.admin.scrub(LEAKED)
        chat.erase()
        if is_written_again:
            refs.append(chat.put(noise(8 * MIB, 2)))

    with pytest.raises(casstore.StoreUnavailable, match="was erased while"):
        chat.put_many(overtaken())
    assert [info.ref for info in chat.payloads()] == refs


def test_an_import_goes_on_after_a_scrub_and_fails_if_one_overtakes_it(store, chat, open_store):
    records = [ImportRecord("log", {"body": Message("user", f"{number} {LEAKED}")}) for number in range(3)]
    chat.import_records(records[:1])

    def overtaken():
        yield from records
        open_store().admin.scrub(LEAKED)

    with pytest.raises(casstore.StoreUnavailable, match="run it again"):
        chat.import_records(overtaken())
    chat.import_records(records)
    assert [each.content for each in chat.messages()] == [f"{number} {MARK}" for number in range(3)]


def test_an_import_of_a_list_starts_over_if_a_scrub_overtakes_it(chat, open_store):
    class Overtaken(list):
        def __iter__(self):
            yield from super().__iter__()
            if not (admin := open_store().admin).fingerprints():
                admin.scrub(LEAKED)

    chat.import_records(Overtaken([ImportRecord("log", Message("user", f"use {LEAKED}"))]))
    assert [each.content for each in chat.messages()] == [f"use {MARK}"]


def test_it_does_not_get_back_in_through_the_vault(open_store):
    store, leaked, other = open_store(vault_key=b"v" * 32), github_token(1), github_token(2)
    chat_of(store).records.exact().write(put=[("state", "old", [leaked, LEAKED, other])])
    carried = chat_of(open_store(vault_key=b"w" * 32)).records.exact(strict=False).get("state", "old")
    store.admin.scrub([leaked, LEAKED])
    exact = chat_of(store).records.exact(strict=False)
    exact.write(put=[("state", "new", [leaked, LEAKED, other]), ("state", "carried", carried)])
    for key in "new", "carried":
        assert exact.get("state", key).value[1:] == [MARK, other]
    found = recover(store.location, vault_key=b"v" * 32)
    assert other in found and leaked not in found and LEAKED not in found


def test_the_receipt_says_what_is_not_blocked_and_no_piece_of_a_text_is_kept(store, chat, tmp_path):
    texts = [LEAKED, MARKER, "ab" * 20, "some words that are long", "a b c d e f g h i j k"]
    assert store.admin.scrub(texts, dry_run=True).blocked == (True, False, False, True, False)
    assert store.admin.fingerprints() == []
    receipt = casstore.verify_receipt(store.admin.scrub(texts).to_json())
    assert receipt.complete and receipt.blocked == (True, False, False, True, False)
    store.admin.scrub(LEAKED)
    assert len(store.admin.fingerprints()) == 2
    store.admin.erasure_log(tmp_path / "log")
    for kept in recover(store.location), (tmp_path / "log").read_text():
        assert not any(LEAKED[at : at + 5] in kept for at in range(len(LEAKED) - 4))
    with pytest.raises(casstore.ValidationError, match="no fingerprint"):
        store.admin.remove_fingerprint("fp_0")


@pytest.mark.parametrize("secret", ["ab12\n  cd34", textwrap.fill(LEAKED, 15)], ids=["short", "blocked"])
def test_line_numbers_do_not_hide_it(store, chat, secret):
    gutters = ["{:6}\t", "{:6}→", "{}: ", "{}-", "{:3} | ", "{:3} │ ", "{} ", "src/a-b.py:{}:", "a.env:", "+"]
    lines = ["before", *secret.split("\n"), "after"]
    texts = ["\n".join(each.format(n) + line for n, line in enumerate(lines, 9)) for each in gutters]
    texts += [json.dumps({"out": text}) for text in texts]
    refs = chat.put_many(texts)
    (is_blocked,) = chat.scrub(secret).blocked
    cleaned = [chat.get(chat.stat(ref).replacement).decode() for ref in refs]
    for text in cleaned:
        assert "before" in text and "after" in text and not any(line.strip() in text for line in lines[1:-1])
    assert [stored(chat, text + " ").decode() for text in texts] == [
        text + " " for text in (cleaned if is_blocked else texts)
    ]


@pytest.mark.parametrize("together", [True, False])
def test_keys_that_become_equal_keep_their_values(store, chat, together):
    token, keys = github_token(), ["a@example.org", "b@example.org"]
    value = {f"to {keys[0]}, cc": 1, "x": {keys[0]: token}, f"to {keys[1]}, cc": 2}
    chat.commit([Message("tool", value)], json.dumps(value, indent=2))
    chat.records.exact().write(put=[("state", "a", value)])
    chat.journal("run").append([JournalEvent("note", value)] * 2)
    for texts in [keys] if together else keys:
        chat.scrub(texts)
    exact = chat.records.exact(strict=False).get("state", "a").value
    events = [event.payload for event in chat.journal("run").query().events]
    for left in chat.messages()[0].content, json.loads(chat.context()), exact, *events:
        assert "example" not in repr(left) and list(left.values())[::2] == [1, 2]
    assert exact["x"] == {MARK: token} and chat.context().startswith(b'{\n  "to ')


class TestRestore:
    @pytest.fixture(autouse=True)
    def ref(self, store, chat, tmp_path):
        ref = chat.put(f"{LEAKED} and {MARKER} and some other text")
        store.admin.backup(tmp_path / "backup")
        return ref

    @pytest.fixture
    def restore(self, store, open_store, tmp_path):
        def restore(edit=lambda lines: lines, **options):
            log = tmp_path / "log"
            log.unlink(missing_ok=True)
            store.admin.erasure_log(log)
            log.write_text("\n".join(edit(log.read_text().splitlines())))
            report = casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=log, key=KEY, **options)
            return report, open_store(tmp_path / "new")

        return restore

    @pytest.mark.parametrize("given", [0, 1])
    def test_a_name_stays_out_however_its_accents_are_written(self, store, restore, given):
        forms = ["Zo\u00eb Quillfeather-Moreau", "Zoe\u0308 Quillfeather-Moreau"]
        assert store.admin.scrub(forms[given]).blocked == (True,)
        for chat in store.session("later"), restore()[1].session("later"):
            assert [chat.get(chat.put(form)) for form in forms] == [MARK.encode()] * 2

    def test_it_needs_no_text_and_says_how_recent_its_log_is(
        self, store, chat, ref, clock, restore, tmp_path
    ):
        store.admin.scrub([f"{LEAKED[::-1]}{number}" for number in range(9)] + [LEAKED])
        report, restored = restore()
        assert report.warnings == [] and report.log_written_at.timestamp() == pytest.approx(clock())
        assert chat_of(restored).stat(ref).replacement == chat.stat(ref).replacement
        assert LEAKED not in recover(tmp_path / "new", seize(tmp_path / "backup"))
        assert restored.admin.fingerprints() == store.admin.fingerprints()
        assert stored(chat_of(restored), LEAKED) == MARK.encode()

    def test_a_wrong_text_is_refused_even_if_the_backup_holds_it(self, store, restore, tmp_path):
        store.admin.scrub([LEAKED, MARKER])
        for secrets in ["other text"], [MARKER, "other text"]:
            with pytest.raises(casstore.ValidationError, match=f"text {len(secrets)} is not"):
                restore(secrets=secrets)
        with pytest.raises(casstore.SecretsNeeded):
            restore(secrets=[LEAKED])
        restore(secrets=[MARKER, LEAKED])
        found = recover(tmp_path / "new")
        assert "other text" in found and LEAKED not in found and MARKER not in found

    def test_a_removed_fingerprint_stays_removed(self, store, restore, tmp_path):
        store.admin.scrub(LEAKED)
        store.admin.remove_fingerprint(store.admin.fingerprints()[0].id)
        with pytest.raises(casstore.SecretsNeeded):
            restore()
        assert restore(secrets=[LEAKED])[1].admin.fingerprints() == []
        assert LEAKED not in recover(tmp_path / "new")

    def test_a_log_that_lost_a_fingerprint_is_refused(self, store, restore):
        store.admin.scrub(LEAKED)
        with pytest.raises(casstore.BadSignature, match="fingerprints"):
            restore(edit=lambda lines: [*lines[:-2], lines[-1]])

    @pytest.mark.parametrize("is_given", [True, False])
    def test_it_repeats_a_rescan(self, open_store, restore, tmp_path, is_given):
        policy = casstore.Policy(patterns=[r"zq-\w+-\d+"])
        open_store(policy=policy).admin.rescan()
        report, _ = restore(policy=policy if is_given else None)
        assert (MARKER in recover(tmp_path / "new")) == bool(report.warnings) == (not is_given)
