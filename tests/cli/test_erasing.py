import getpass
import re
from pathlib import Path

import pytest

import casstore
from tests.support import DAY

SECRET = "correct-horse-battery"


@pytest.fixture
def ref(chat):
    return chat.put(f"the password is {SECRET}\n")


@pytest.fixture(params=["revoke", "scrub", "delete", "erase-subject", "sweep"])
def erasure(request, cli, store, clock):
    """A command line, how its question names the target, and a test of whether the payload is still there."""
    clock.now = 1_000_000_000
    ref = store.session("chat-1", workspace="acme", subject="alice").put(f"the password is {SECRET}\n")
    store.admin.set_retention(DAY)
    Path("secret").write_text(SECRET)
    arguments, target = {
        "revoke": ([ref.ref[:12]], "session 'chat-1'"),
        "scrub": (["--file", "secret"], store.location),
        "delete": (["chat-1", "--workspace", "acme"], "session 'chat-1'"),
        "erase-subject": (["alice"], "subject 'alice'"),
        "sweep": ([], store.location),
    }[request.param]

    def is_there():
        return any(info.ref == ref and not info.revoked for info in payloads(store))

    return [request.param, *arguments], target, is_there


def payloads(store):
    sessions = (store.session(s.id, workspace=s.workspace, subject=s.subject) for s in store.sessions())
    return [info for session in sessions for info in session.payloads()]


def test_nothing_is_erased_without_consent(cli, refused, erasure):
    command, target, is_there = erasure
    assert target in refused(*command, stdin="y\n")
    planned = cli(*command, "--dry-run", "--yes")
    assert planned.out.startswith("would erase") and "'chat-1'" in planned.out
    for answer in "\n", "n\n", "":
        assert "nothing was erased" in cli(*command, stdin=answer, terminal=True, status=1).err
    assert is_there()


def test_a_terminal_is_shown_the_plan_and_asked(cli, erasure):
    command, target, is_there = erasure
    done = cli(*command, stdin="Y\n", terminal=True)
    assert done.err.startswith("would erase") and target in done.err.partition("[y/N]")[0].splitlines()[-1]
    assert done.out.startswith("erased") and not is_there()


def test_the_saved_receipt_verifies_without_the_store(cli, erasure, folder):
    command, _, is_there = erasure
    Path("store.pub").write_text(cli("public-key").out)
    receipt = cli(*command, "--yes", "--json", "--receipt", "r.json").json
    checked = cli("verify-receipt", "r.json", "--public-key", "store.pub", "--store", folder)
    assert f"signed by {receipt['public_key']}" in checked.out and "'chat-1'" in checked.out
    assert not is_there()


def test_a_receipt_that_cannot_be_saved_stops_the_erasure(refused, erasure):
    command, _, is_there = erasure
    Path("earlier.json").write_text("earlier")
    assert "File exists" in refused(*command, "--yes", "--receipt", "earlier.json")
    assert "No such file" in refused(*command, "--yes", "--receipt", "missing/r.json")
    refused(*command, "--receipt", "r.json")
    assert is_there() and Path("earlier.json").read_text() == "earlier" and not Path("r.json").exists()


def test_a_receipt_that_was_changed_or_is_anothers_fails(cli, refused, ref):
    receipt = cli("revoke", ref, "--yes", "--json").out
    assert "--public-key" in cli("verify-receipt", stdin="\ufeff" + receipt.replace("\n", "\r\n")).err
    assert "was changed" in refused("verify-receipt", stdin=receipt.replace("alice", "bob"), status=1)
    assert "another key" in refused("verify-receipt", "--public-key", "ab" * 32, stdin=receipt, status=1)
    assert "not a casstore receipt" in refused("verify-receipt", stdin="{}")


@pytest.mark.parametrize("saved", ["{}", "{}\n", "\ufeff{}\r\n", "\n  {} \n\n"])
def test_scrub_takes_the_secret_however_it_was_saved(cli, refused, chat, ref, saved):
    done = cli("scrub", "--yes", stdin=saved.format(SECRET))
    assert SECRET not in done.out + done.err
    cleaned = re.search(r"its cleaned copy is (\w+)", refused("get", ref))[1]
    assert re.fullmatch(rb"the password is \[redacted:[^]]+]\n", chat.get(cleaned))


@pytest.mark.parametrize("saved_with", ["\n", "\r\n"])
def test_scrub_finds_a_secret_of_several_lines_under_either_line_ending(cli, store, chat, saved_with):
    lines = ["first-half-of-it", "second-half-of-it"]
    refs = chat.put_many(f"key {ending.join(lines)} end" for ending in ("\n", "\r\n"))
    cli("scrub", "--yes", stdin=saved_with.join(lines))
    assert [chat.stat(ref).revoked for ref in refs] == [True, True]


def test_scrub_takes_several_files_and_blocks_each_until_its_fingerprint_goes(cli, chat, ref, tmp_path):
    other = chat.put("a-second-leaked-text")
    (tmp_path / "a").write_text(SECRET)
    (tmp_path / "b").write_text("a-second-leaked-text")
    assert (
        cli("scrub", "-y", "-f", tmp_path / "a", "-f", tmp_path / "b", "--json").json["blocked"] == [True] * 2
    )
    assert chat.stat(ref).revoked and chat.stat(other).revoked
    assert SECRET.encode() not in chat.get(chat.put(SECRET))
    first, second = cli("fingerprints", "--json").json
    cli("fingerprints", "--remove", first["id"])
    assert second["id"] in cli("fingerprints").out and chat.get(chat.put(SECRET)) == SECRET.encode()


def test_rescan_applies_a_rule_that_was_added(cli, chat, ref, tmp_path, monkeypatch):
    (tmp_path / "rules.toml").write_text('[redaction]\npatterns = ["horse-[a-z]+"]')
    monkeypatch.setenv("CASSTORE_SETTINGS", str(tmp_path / "rules.toml"))
    assert "would erase" in cli("rescan", "--dry-run").out and not chat.stat(ref).revoked
    cli("rescan", "--yes")
    assert b"horse" not in chat.get(chat.stat(ref).replacement)


def test_scrub_asks_a_terminal_for_the_secret(cli, chat, ref, monkeypatch):
    monkeypatch.setattr(getpass, "getpass", lambda *prompt: SECRET)
    cli("scrub", stdin="y\n", terminal=True)
    assert chat.stat(ref).revoked


def test_scrub_says_that_a_name_may_be_left_in_another_case(cli, chat, ref):
    chat.put("Alice Moreau, ALICE MOREAU")
    assert "letter case counts" in cli("scrub", "--yes", stdin="Alice Moreau").err
    assert "ALICE MOREAU" in cli("grep", "-iF", "Alice Moreau").out
    assert "letter case" not in cli("scrub", "--yes", stdin=SECRET).err


def test_ls_tells_a_replaced_payload_from_a_revoked_one(cli, chat, ref):
    chat.scrub(SECRET)
    chat.revoke(gone := chat.put("something else"))
    states = {line.split()[0]: line.split()[3] for line in cli("ls").out.splitlines()}
    assert (states[str(ref)], states[str(gone)]) == ("replaced", "revoked")


def test_scrub_says_when_it_cannot_have_worked(cli, refused, ref):
    assert cli("scrub", "--yes", stdin="some-other-text", status=1).out == "nothing to erase\n"
    assert "not UTF-8" in refused("scrub", "--yes", stdin=SECRET.encode("utf-16"))
    assert "is empty" in refused("scrub", "--yes", stdin="\n")


@pytest.mark.parametrize(
    "arguments",
    [["scrub", SECRET], ["scrub", f"--{SECRET}"], ["scrub", "--file", SECRET], ["rotate-key", SECRET]],
)
def test_a_secret_given_as_an_argument_is_refused_and_not_repeated(refused, ref, arguments):
    assert SECRET not in refused(*arguments)


def test_scrub_keeps_to_a_named_session(cli, store, chat, ref):
    other = store.session("other").put(SECRET)
    cli("scrub", "--yes", "--session", "other", stdin=SECRET)
    assert store.session("other").stat(other).revoked and not chat.stat(ref).revoked


@pytest.mark.parametrize(
    "arguments",
    [
        ["--session", "chat-1", "erase-subject", "alice"],
        ["erase-subject", "alice", "--subject", "bob"],
        ["erase-subject", "Alice"],
        ["erase-subject"],
        ["--workspace", "acme", "sweep"],
        ["scrub", "--subject", "bob"],
        ["delete", "chat-1"],
        ["delete", "chat-1", "--workspace", "acme", "--subject", "bob"],
        ["delete"],
    ],
)
def test_an_unclear_target_is_refused(refused, chat, ref, arguments):
    refused(*arguments, "--yes", stdin=SECRET)
    assert SECRET.encode() in chat.get(ref)


def test_revoke_takes_one_session_at_a_time(cli, refused, store, chat, ref):
    assert "different sessions" in refused("revoke", ref, store.session("other").put("x"), "--yes")
    assert "2 payloads (serial 1, 2)" in cli("revoke", ref, chat.put("y"), "--yes").out


def test_delete_leaves_a_tombstone_unless_the_id_is_kept(cli, refused):
    cli("put", "-s", "scratch")
    cli("delete", "scratch", "--keep-id", "--yes")
    cli("put", "-s", "scratch")
    receipt = cli("delete", "scratch", "--yes", "--json").json
    assert "was deleted" in refused("put", "-s", "scratch")
    assert cli("delete", "scratch", "--yes", "--json").json == receipt


def test_a_claimed_session_can_be_deleted(cli, store):
    store.claim(casstore.Principal.mint("default", "mine", "alice")).put("x")
    cli("delete", "mine", "--yes")
    assert store.sessions() == []


def test_a_hold_keeps_data_until_it_is_released(cli, refused, store, ref):
    store.session("free", subject="alice").put("x")
    hold = cli("hold", "--session", "chat-1", "--reason", "case 114").out.strip()
    assert re.search(f"{hold} .* session 'chat-1' in workspace 'acme' +case 114", cli("hold").out)
    assert hold in refused("revoke", ref, "--yes")
    partly = cli("erase-subject", "alice", "--yes", status=3).out
    assert "erased session 'free'" in partly and re.search(f"kept session 'chat-1'.*{hold}", partly)
    cli("hold", "--release", hold)
    cli("erase-subject", "alice", "--yes")
    assert cli("hold", "--json").json == [] and store.sessions() == []


def test_a_hold_on_an_unknown_subject_is_placed_with_a_warning(cli, ref):
    placed = cli("hold", "--subject", "Alice", "--json")
    assert placed.json["subject"] == "Alice" and "letter case" in placed.err


def test_retention_rules_are_set_listed_and_removed(cli):
    cli("retention", "90d")
    assert re.search("acme +180 days", cli("retention", "6", "months", "--workspace", "acme").out)
    cli("retention", "OFF")
    assert cli("retention", "--json").json == [{"workspace": "acme", "idle_seconds": 180 * DAY}]


def test_audit_lists_what_was_done_and_filters_it(cli, ref):
    cli("revoke", ref, "--yes")
    cli("retention", "1y")
    assert [line.split()[3] for line in cli("audit").out.splitlines()[1:]] == ["revoke", "retention"]
    for options in ["--subject", "alice"], ["--action", "Revoke"]:
        assert [entry["sequence"] for entry in cli("audit", "--json", *options).json] == [1]
    assert cli("audit", "--json", "--before", "yesterday").json == []


def test_a_blocked_erasure_is_queued_until_the_sweep_after_the_release(cli, refused, store, ref):
    store.session("other", subject="bob").put("stays")
    holds = [cli("hold", "--subject", subject).out.strip() for subject in ("alice", "bob")]
    for subject in "alice", "bob":
        assert "casstore queue" in cli("erase-subject", subject, "--yes", status=3).err
    ids = {each["subject"]: each["id"] for each in cli("queue", "--json").json}
    assert holds[0] in cli("queue").out
    cli("queue", "--cancel", ids["bob"])
    for hold in holds:
        cli("hold", "--release", hold)
    assert "no sweep" in refused("queue", "--receipt-of", ids["alice"], status=1)
    record = cli("sweep", "--yes").err.split()[-1]
    assert [info.subject for info in store.sessions()] == ["bob"] and record in cli("queue", "--done").out
    for id in record, ids["alice"]:
        receipt = cli("queue", "--receipt-of", id).stdout
        assert "erase-subject" in cli("verify-receipt", stdin=receipt).out
