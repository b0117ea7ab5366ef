import getpass
import json
import re
from pathlib import Path

import pytest

from casstore import Message
from tests.support import MIB, noise

SECRET = "correct-horse-battery"


def test_an_access_request_is_one_command_and_its_bag_moves_to_another_store(cli, chat, new_location):
    ref, other = chat.put("about alice"), new_location()
    key = cli("public-key").out.strip()
    assert (
        "1 session and 1 payload of subject 'alice'" in cli("export", "alice.zip", "--subject", "alice").out
    )
    assert f"signed by {key}" in cli("verify-export", "alice.zip", "--public-key", key).out
    cli("import-bag", "alice.zip", "--store", other)
    assert cli("get", ref, "--store", other).out == "about alice"


def test_an_export_that_was_changed_or_is_anothers_fails(cli, refused, chat):
    chat.put("about alice")
    assert cli("export", "bag", "--session", "chat-1", "--json").json["subject_id"] == "alice"
    assert "another key" in refused("verify-export", "bag", "--public-key", "ab" * 32, status=1)
    Path("bag/data/added.txt").write_text("x")
    refused("verify-export", "bag", status=1)
    refused("verify-export", "missing")


def test_export_needs_a_target_and_overwrites_nothing(cli, refused, chat):
    chat.commit([Message("user", "hi")])
    assert "--session or --subject" in refused("export", "out.zip")
    cli("export", "chat.json", "--session", "chat-1", "--format", "json")
    assert "exists" in refused("export", "chat.json", "--session", "chat-1", "--format", "json")
    assert "chat-1" in json.dumps(json.loads(Path("chat.json").read_text()))


def test_stats_and_verify_count_what_is_there(cli, chat):
    chat.put_many(["a" * 1024, "b" * 1024])
    assert re.search(r"payloads +2\ncontent +2\.0 KiB\n", cli("stats").out)
    assert cli("stats", "--json").json["payload_bytes"] == 2048
    assert cli("verify").out == "ok: 1 session, 2 payloads, 2.0 KiB\n"


def test_verify_names_a_damaged_payload(cli, refused, folder):
    ref = cli("put", "--store", folder, stdin=noise(MIB)).out.strip()
    with (folder / "data.mdb").open("r+b") as file:
        file.seek(MIB // 2 + 2000)
        file.write(bytes(16))
    assert ref in cli("verify", "--store", folder, status=1).out
    assert "damaged" in refused("get", ref, "--store", folder)


def test_compact_frees_what_was_erased(cli, folder):
    cli("put", "--store", folder, stdin=noise(2 * MIB))
    cli("delete", "default", "--yes", "--store", folder)
    assert re.match(r"freed 2\.\d MiB", cli("compact", "--store", folder).out)


def test_rotate_key_takes_the_new_key_from_stdin(cli, refused, folder, monkeypatch):
    monkeypatch.setenv("CASSTORE_STORE", str(folder))
    ref, new = cli("put", stdin="x").out.strip(), "AB" * 32
    assert "--new-key-file" in refused("rotate-key")
    assert "64 hex digits" in refused("rotate-key", "--new-key-file", "-", stdin="too short")
    done = cli("rotate-key", "--new-key-file", "-", stdin=f"{new}\n")
    assert new.lower() not in (done.out + done.err).lower() and "only with the new key" in done.err
    assert "--key-file" in refused("get", ref)
    Path("new.key").write_bytes(f"\ufeff{new}\r\n".encode())
    assert cli("get", ref, "--key-file", "new.key").out == "x"


def test_rotate_key_replaces_a_key_that_the_folder_holds(cli, folder, monkeypatch):
    monkeypatch.delenv("CASSTORE_KEY")
    ref = cli("put", "--store", folder, stdin="x").out.strip()
    before = (folder / "master.key").read_text()
    assert "only with the new key" not in cli("rotate-key", "--store", folder).err
    assert (folder / "master.key").read_text() != before and cli("get", ref, "--store", folder).out == "x"


def test_a_restore_does_not_bring_erased_data_back_unless_told_to(cli, refused, chat):
    kept, revoked = chat.put_many(["kept", "revoked"])
    cli("backup", "backup")
    cli("revoke", revoked, "--yes")
    cli("erasure-log", "erasures.jsonl")
    assert "--no-erasures" in refused("restore", "backup", "new")
    cli("restore", "backup", "new", "--erasures", "erasures.jsonl")
    assert cli("get", kept, "--store", "new").out == "kept"
    assert "was revoked" in refused("get", revoked, "--store", "new")
    cli("restore", "backup", "old", "--no-erasures")
    assert cli("get", revoked, "--store", "old").out == "revoked"


@pytest.mark.parametrize("way", ["file", "terminal", "skip"])
def test_a_restore_asks_for_a_scrubbed_text_without_a_fingerprint(cli, refused, chat, monkeypatch, way):
    ref = chat.put(short := SECRET[:10])
    cli("backup", "backup")
    assert "has no fingerprint" in cli("scrub", "--yes", stdin=short).err
    cli("erasure-log", "erasures.jsonl")
    restore = "restore", "backup", "new", "--erasures", "erasures.jsonl"
    assert "--secret-file" in refused(*restore)
    monkeypatch.setattr(getpass, "getpass", lambda *prompt: short)
    options = {"file": ["--secret-file", "-"], "terminal": [], "skip": ["--skip-scrubs"]}[way]
    done = cli(*restore, *options, stdin=short, terminal=way == "terminal")
    assert ("was skipped" in done.err) == (way == "skip") and "the erasure log is from" in done.err
    assert cli("stat", ref, "--store", "new", "--json").json["revoked"] == (way != "skip")


def test_copy_keeps_refs_and_holds(cli, chat, location, new_location):
    ref, other = chat.put("x"), new_location()
    hold = cli("hold", "--subject", "alice").out.strip()
    cli("copy", location, other)
    assert cli("get", ref, "--store", other).out == "x" and hold in cli("hold", "--store", other).out
