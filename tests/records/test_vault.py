"""Exact records come back as they went in, and their secrets die with them."""

import json
import logging
import os
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import casstore
from casstore import NotRestored, Policy, Unrestored
from casstore.core.markers import edits, follow
from casstore.core.vault import default_key_path
from tests.forensics import recover, seize
from tests.support import KEY, VAULT_KEY, Child, github_token

TOKEN, OTHER_TOKEN = github_token(1), github_token(2)
PASSWORD = "Qm7xT2vLp9"
OWNER = {"workspace": "acme", "subject": "alice"}
OTHER_KEY = bytes(32)
ENV = f"# settings of the shop's staging server\nGITHUB_TOKEN={TOKEN}\nDEBUG=true\n"

VALUES = {
    "text": f"ALTER USER app PASSWORD '{PASSWORD}'",
    "bytes": b"\0\xff" + TOKEN.encode() + b"\0",
    "nested": {"args": {"password": PASSWORD, "files": [ENV, json.dumps({"env": ENV})]}},
    "keys": {TOKEN: 1, OTHER_TOKEN: 2},
    "beside a marker": ["[redacted:github-token]", TOKEN, "[revoked]", OTHER_TOKEN + "\ud83d"],
    "large": "".join(f"line {n}: {TOKEN if n % 9000 == 0 else n}\n" for n in range(150_000)),
}


@pytest.fixture
def store(open_store):
    return open_store(vault_key=VAULT_KEY)


def chat_in(store):
    return store.session("chat-1", **OWNER)


def save(chat, value, **options):
    chat.records.exact(**options).write(put=[("state", "run", value)])


def load(chat, **options):
    return chat.records.exact(**options).get("state", "run")


@pytest.mark.parametrize("name", VALUES)
def test_only_an_exact_read_with_the_vault_key_has_the_secret(open_store, store, chat, tmp_path, name):
    save(chat, VALUES[name])
    assert load(chat_in(open_store(vault_key=VAULT_KEY.hex()))) == VALUES[name]
    assert chat.records.exact().scan("state") == [("run", VALUES[name])]
    chat.records.write(put=[("state", "plain", VALUES[name])])
    assert chat.records.get("state", "run") == chat.records.get("state", "plain") != VALUES[name]
    chat.export(tmp_path / "bag")
    exported = b"".join(path.read_bytes() for path in (tmp_path / "bag").rglob("*") if path.is_file())
    for secret in TOKEN, PASSWORD:
        assert secret not in recover(store.location) and secret.encode() not in exported
    found = recover(store.location, vault_key=VAULT_KEY)
    assert TOKEN[4:] in found or PASSWORD in found


def test_a_number_under_a_secret_name_and_a_redactors_rewriting_come_back(open_store):
    value = {"pin": 4321, "note": "Alice lives here", "token": TOKEN}
    for policy in Policy(key_names=["pin"]), Policy(redactor=lambda data: data.replace(b"Alice", b"A.")):
        save(chat := chat_in(open_store(vault_key=VAULT_KEY, policy=policy)), value)
        assert load(chat) == value != chat.records.get("state", "run")


def test_what_a_classifier_withheld_is_not_in_the_vault(open_store):
    store = open_store(vault_key=VAULT_KEY, policy=Policy(classifier=lambda data: b"diagnosis" in data))
    save(chat := chat_in(store), {"note": f"a diagnosis, with {OTHER_TOKEN}", "token": TOKEN})
    loaded = load(chat, strict=False)
    assert loaded.value == {"note": "[redacted:withheld]", "token": TOKEN} and not loaded.needs_key
    found = recover(store.location, vault_key=VAULT_KEY)
    assert "diagnosis" not in found and OTHER_TOKEN not in found


@pytest.mark.parametrize("key", [None, OTHER_KEY])
def test_without_the_key_a_load_says_so(open_store, chat, caplog, key):
    save(chat, ENV)
    elsewhere = chat_in(open_store(vault_key=key))
    with pytest.raises(NotRestored, match="CASSTORE_VAULT_KEY") as caught:
        load(elsewhere)
    assert caught.value.needs_key and TOKEN not in repr(caught.value)
    with caplog.at_level(logging.WARNING, "casstore"):
        loaded = [load(elsewhere, strict=False) for _ in range(3)]
    assert loaded[0].value == chat.records.get("state", "run") and len(caplog.records) == 1
    assert not default_key_path().exists()
    elsewhere.records.exact().write(put=[("state", "copy", loaded[0])])
    assert chat.records.exact().get("state", "copy") == ENV


def test_one_way_redaction_keeps_nothing_but_still_tells(store, chat):
    save(chat, ENV, vault=False)
    assert isinstance(load(chat, strict=False), Unrestored)
    assert TOKEN not in recover(store.location, vault_key=VAULT_KEY)


def test_a_value_with_no_secret_needs_no_key_and_no_room(open_store):
    save(chat := chat_in(open_store()), "a marker, as typed: [redacted:password]")
    assert load(chat) == "a marker, as typed: [redacted:password]" and not default_key_path().exists()


def test_forks_and_backups_carry_the_secrets_and_exports_do_not(
    open_store, new_location, store, chat, tmp_path
):
    save(chat, ENV)
    assert load(chat.fork("fork")) == ENV
    store.admin.backup(tmp_path / "backup")
    with casstore.open(tmp_path / "backup", key=KEY, vault_key=VAULT_KEY) as backup:
        assert load(chat_in(backup)) == ENV
    chat.export(tmp_path / "bag")
    other = open_store(new_location(), vault_key=VAULT_KEY)
    other.admin.import_bag(tmp_path / "bag")
    with pytest.raises(NotRestored):
        load(chat_in(other))


class TestTheDefaultKey:
    def test_it_is_made_once_privately_by_processes_that_race(self, folder):
        casstore.open(folder, key=KEY).close()

        def write(number):
            with casstore.open(folder, key=KEY) as store:
                save(store.session(f"chat-{number}"), ENV)

        for child in [Child(write, number) for number in range(6)]:
            child.result()
        with casstore.open(folder, key=KEY) as store:
            assert [load(store.session(f"chat-{number}")) for number in range(6)] == [ENV] * 6
        path = default_key_path()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600 and list(path.parent.iterdir()) == [path]
        assert path.is_relative_to(os.environ["XDG_DATA_HOME"])

    @pytest.mark.parametrize("place", ["file", "folder"])
    def test_where_it_cannot_be_made_the_write_still_succeeds(self, folder, tmp_path, monkeypatch, place):
        (tmp_path / "file").touch()
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / place))
        with casstore.open(folder) as store:
            save(chat := store.session("chat"), ENV)
            with pytest.raises(NotRestored):
                load(chat)
        assert not list(tmp_path.rglob("vault.key"))


def test_the_environment_gives_the_key(open_store, chat, tmp_path, monkeypatch):
    save(chat, ENV)
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + VAULT_KEY.hex().upper().encode() + b"\r\n")
    monkeypatch.setenv("CASSTORE_VAULT_KEY_FILE", str(tmp_path / "key"))
    assert load(chat_in(open_store())) == ENV
    monkeypatch.setenv("CASSTORE_VAULT_KEY_FILE", str(tmp_path / "missing"))
    with pytest.raises(casstore.ValidationError, match="CASSTORE_VAULT_KEY_FILE"):
        open_store()
    monkeypatch.setenv("CASSTORE_VAULT_KEY", VAULT_KEY.hex())
    assert load(chat_in(open_store())) == ENV
    monkeypatch.delenv("CASSTORE_VAULT_KEY_FILE")


def test_a_key_that_the_store_would_reveal_is_refused(folder, monkeypatch):
    casstore.open(folder, key=KEY).close()
    with pytest.raises(casstore.ValidationError, match="differ from the master key"):
        casstore.open(folder, key=KEY, vault_key=KEY)
    Path(folder, ".vault").write_text(VAULT_KEY.hex())
    monkeypatch.setenv("CASSTORE_VAULT_KEY_FILE", str(folder / ".vault"))
    with pytest.raises(casstore.ValidationError, match="outside the store's folder"):
        casstore.open(folder, key=KEY)


ERASURES = {
    "overwrite": lambda store, chat: (save(chat, {"file": "", "token": OTHER_TOKEN}), store.admin.sweep())[1],
    "revoke": lambda store, chat: chat.revoke(chat.put(ENV)),
    "scrub": lambda store, chat: chat.scrub(TOKEN),
    "scrub a part": lambda store, chat: store.admin.scrub(TOKEN[10:30]),
    "scrub across the edge": lambda store, chat: store.admin.scrub(f"TOKEN={TOKEN[:12]}"),
}


@pytest.mark.parametrize("erase", ERASURES.values(), ids=ERASURES)
def test_an_erasure_takes_its_secret_and_leaves_the_others(store, chat, erase):
    save(chat, {"file": ENV, "token": OTHER_TOKEN})
    before = seize(store.location)
    assert erase(store, chat).complete
    assert TOKEN[4:] not in recover(store.location, before, vault_key=VAULT_KEY)
    loaded = load(chat, strict=False)
    assert getattr(loaded, "value", loaded)["token"] == OTHER_TOKEN and not getattr(
        loaded, "needs_key", False
    )


def test_an_erasure_right_beside_a_secret_leaves_it(chat):
    note = "the quarterly figures are in the blue folder"
    save(chat, f"{TOKEN} {note} {OTHER_TOKEN}")
    chat.revoke(chat.put(note))
    assert load(chat, strict=False).value == f"{TOKEN} [revoked] {OTHER_TOKEN}"


def test_an_operator_without_the_key_is_told_what_was_not_searched(open_store, store, chat):
    save(chat, {"note": "call Mallory Quist", "file": ENV, "token": OTHER_TOKEN})
    ref, before, operator = chat.put(ENV), seize(store.location), chat_in(open_store())
    for erase in (lambda **o: operator.scrub("Mallory Quist", **o)), (lambda **o: operator.revoke(ref, **o)):
        plan, receipt = erase(dry_run=True), erase()
        assert [(item.kind, item.places) for item in receipt.retained] == [("vault", {"records": 1})]
        assert not receipt.complete and (plan.erased, plan.retained) == (receipt.erased, receipt.retained)
    assert TOKEN not in recover(store.location, before, vault_key=VAULT_KEY)
    loaded = load(chat, strict=False).value
    assert loaded == {"note": "call [redacted:known-secret]", "file": "[revoked]\n", "token": OTHER_TOKEN}


def test_a_restore_repeats_a_scrub_in_the_vault_or_warns(store, chat, tmp_path):
    save(chat, ENV)
    store.admin.backup(tmp_path / "backup")
    store.admin.scrub(TOKEN)
    store.admin.erasure_log(tmp_path / "log")
    options = {"erasures": tmp_path / "log", "key": KEY, "secrets": [TOKEN]}
    assert "vault key" in str(casstore.restore(tmp_path / "backup", tmp_path / "blind", **options).warnings)
    assert (
        casstore.restore(tmp_path / "backup", tmp_path / "new", vault_key=VAULT_KEY, **options).warnings == []
    )
    assert TOKEN not in recover(tmp_path / "new", vault_key=VAULT_KEY)


PIECES = st.lists(st.sampled_from([b"a", b'"', b",", b"[redacted:x]", b"[revoked]", b"bc"]), max_size=10).map(
    b"".join
)


@given(PIECES, PIECES, st.booleans())
def test_undoing_the_edits_gives_the_earlier_text(before, after, backwards):
    text = bytearray(after)
    for old, new in reversed(edits(before, after, backwards)):
        text[slice(*new)] = before[slice(*old)]
    assert text == before
    spans = [(at, at + 1) for at in range(len(before))]
    for old, new in zip(spans, follow(spans, before, after), strict=True):
        assert new is None or before[slice(*old)] == after[slice(*new)]


def test_a_secret_whose_place_is_in_doubt_is_dropped():
    line = b"KEY=[redacted:x]\n"
    assert follow([(4, 16), (21, 33)], line * 2, b"[revoked]" + line + b"[revoked]") == [None, None]


def test_markers_are_found_at_any_depth():
    value = {"a": ["x [redacted:password] y", (b"[revoked]",)], "[redacted:key]": "[redacted] [redacted: no]"}
    assert set(casstore.find_markers(value)) == {"[redacted:password]", "[revoked]", "[redacted:key]"}
