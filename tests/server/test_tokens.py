"""Tokens, and what else the library has for a server."""

import pytest

import casstore
from casstore.core import answers
from tests.support import DAY, KEY, until


def test_a_token_is_known_by_its_secret_until_it_expires_or_is_revoked(store, clock):
    admin = store.admin
    token, secret = admin.create_token("writer", workspace="acme", name="ci", expires_in=DAY)
    other, others_secret = admin.create_token("reader")
    assert admin.authenticate(secret) == token
    assert (token.name, other.name) == ("ci", other.id)
    assert [admin.authenticate(each) for each in (secret[:-1], token.id, "", "é", None)] == [None] * 5
    clock.now += DAY
    admin.revoke_token(other)
    assert [admin.authenticate(secret), admin.authenticate(others_secret)] == [None, None]
    assert admin.tokens() == [token]
    assert [entry.action for entry in admin.audit()] == ["create-token", "create-token", "revoke-token"]
    with pytest.raises(casstore.ValidationError) as refusal:
        admin.revoke_token(secret)
    assert secret not in f"{refusal.value} {admin.audit()}"
    for wrong in {"role": "admin"}, {"role": "reader", "subject": ""}, {"role": "reader", "name": "n" * 49}:
        with pytest.raises(casstore.ValidationError):
            admin.create_token(**wrong)


def test_a_token_is_redacted_like_any_other(store, chat):
    secret = store.admin.create_token("reader")[1]
    assert secret.encode() not in chat.get(chat.put(f"it printed {secret} and left"))


def test_erasing_a_subject_revokes_its_own_tokens(store, chat):
    admin = store.admin
    for name, role, scope in [
        ("acme", "writer", {"workspace": "acme", "subject": "alice"}),
        ("everywhere", "reader", {"subject": "alice"}),
        ("officer", "operator", {"subject": "alice"}),
        ("bob", "reader", {"subject": "bob"}),
        ("host", "writer", {"workspace": "acme"}),
    ]:
        admin.create_token(role, name=name, **scope)
    for options, left in [
        ({"dry_run": True}, {"acme", "everywhere"}),
        ({"workspace": "acme"}, {"everywhere"}),
        ({}, set()),
    ]:
        chat.put("x")
        admin.erase_subject("alice", **options)
        assert {token.name for token in admin.tokens()} == left | {"officer", "bob", "host"}


def test_a_restore_brings_no_revoked_token_back(store, tmp_path):
    kept, revoked = (store.admin.create_token("reader")[0] for _ in range(2))
    store.admin.backup(tmp_path / "backup")
    store.admin.revoke_token(revoked)
    store.admin.erasure_log(tmp_path / "log")
    for name, log, left in ("with", tmp_path / "log", [kept]), ("without", None, []):
        report = casstore.restore(tmp_path / "backup", tmp_path / name, erasures=log, key=KEY)
        assert bool(report.warnings) == (log is None)
        with casstore.open(tmp_path / name, key=KEY) as restored:
            assert restored.admin.tokens() == left
            assert restored.admin.verify().ok


def test_a_call_is_made_once_for_a_week(store, clock):
    once = store.admin.once

    def refused():
        with pytest.raises(casstore.CommandPending):
            once("id", "asked", bytes)
        raise casstore.LegalHold([])

    with pytest.raises(casstore.LegalHold):
        once("id", "asked", refused)
    assert once("id", "asked", lambda: b"first") == b"first"
    clock.now += 7 * DAY
    assert once("id", "asked", lambda: b"second") == b"first"
    with pytest.raises(casstore.CommandConflict):
        once("id", "asked otherwise", bytes)
    clock.now += DAY
    assert once("id", "asked", lambda: b"third") == b"third"


def test_a_call_whose_process_died_is_made_again_and_a_long_one_is_not(store, clock, monkeypatch):
    once, placed = store.admin.once, []

    def hold():
        placed.append(store.admin.hold(subject="alice", operation_id="id"))
        if len(placed) == 1:
            raise SystemExit  # As at a kill, nothing more is recorded.
        return b"second"

    with pytest.raises(SystemExit):
        once("id", "asked", hold)
    with pytest.raises(casstore.CommandPending):
        once("id", "asked", hold)
    clock.now += DAY
    with pytest.raises(casstore.CommandConflict):
        once("id", "asked otherwise", hold)
    assert once("id", "asked", hold) == once("id", "asked", hold) == b"second"
    assert store.admin.holds() * 2 == placed
    assert store.admin.hold(subject="bob", operation_id="id").subject == "bob"

    beats, beating = [], answers._beating
    monkeypatch.setattr(answers, "_BEAT_SECONDS", 0.01)
    monkeypatch.setattr(answers, "_beating", lambda beat: beating(lambda: beats.append(beat())))

    def long():
        clock.now += 60
        seen = len(beats)
        until(lambda: len(beats) > seen + 1)
        with pytest.raises(casstore.CommandPending):
            once("long", "asked", bytes)
        return b"done"

    assert once("long", "asked", long) == b"done"
