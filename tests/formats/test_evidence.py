"""What release 0.1 wrote outside a store still verifies, imports and restores.

It made `1-evidence/` from a copy of the store in `1/`, which is thereby a backup. It exported the subject,
revoked the payload "leaf", erased the session "fork", scrubbed "a summary" from "chat", and wrote its log.
"""

import lzma
import shutil
from pathlib import Path

import pytest

import casstore
from tests.formats.build import KEY, LOG, NOW, OWNER

BACKUP = Path(__file__).parent / "1"
EVIDENCE = Path(__file__).parent / "1-evidence"
PUBLIC_KEY = "de0292c3cdc7046d9365a3d87ca8955034cae2d03e41e6668c89f125b1368615"


def named(session):
    return {info.name: session.get(info.ref) for info in session.payloads() if info.name and not info.revoked}


def test_a_receipt_verifies():
    receipt = casstore.verify_receipt((EVIDENCE / "receipt.json").read_bytes(), PUBLIC_KEY)
    assert (receipt.action, receipt.erased[0].size) == ("revoke", 3000)


def test_an_export_verifies_and_imports(store, tmp_path):
    (export := tmp_path / "export.zip").write_bytes(
        lzma.decompress((EVIDENCE / "export.zip.xz").read_bytes())
    )
    assert casstore.verify_export(export, PUBLIC_KEY).subject_id == "alice"
    store.admin.import_bag(export, public_key=PUBLIC_KEY)
    chat = store.session("chat", **OWNER)
    assert (named(chat)["tree"], chat.context(), chat.info().title) == (LOG, LOG[:40_000], "A title")
    assert [message.content for message in chat.messages()] == ["Hello.", {"ok": True}, b"Hi."]
    assert chat.records.scan("notes") == [("text", "one"), (("json", 2), {"two": 2})]
    assert [event.payload for event in chat.journal("run").follow(after=2, timeout=0)] == list(range(2, 4101))
    assert store.catalog(**OWNER).load("copy")[0] == LOG[:5000]
    imported = store.session("imported", **OWNER).imported_records()
    assert [record.value for record in imported] == [{"body": "Old."}]


def test_a_backup_restores_with_its_later_erasures_and_is_not_changed(folder, tmp_path):
    backup = shutil.copytree(BACKUP, tmp_path / "backup")
    options = {"erasures": EVIDENCE / "erasures.jsonl", "key": KEY}
    with pytest.raises(casstore.SecretsNeeded):
        casstore.restore(backup, folder, **options)
    casstore.restore(backup, folder, secrets=["a summary"], **options)
    assert [
        file.name for file in BACKUP.iterdir() if file.read_bytes() != (backup / file.name).read_bytes()
    ] == []
    with casstore.open(folder, key=KEY, clock=lambda: NOW + 60, create=False) as store:
        chat = store.session("chat", **OWNER)
        assert named(chat).keys() == {"inline", "tree", "secret"}
        assert b"a summary" not in chat.history.summary()
        assert store.sessions(id="fork") == []
        assert store.admin.verify().problems == []
