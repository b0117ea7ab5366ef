import json

import casstore
from tests.importers.transcripts import CHAT, CLAUDE, CODEX, turn, values, write_lines, write_mivia
from tests.support import github_token


def test_imports_a_folder_and_then_only_what_is_new(cli, store, tmp_path):
    home = tmp_path / "home"
    claude = write_lines(home / "project" / "abc.jsonl", [*CLAUDE, turn("user", github_token())])
    write_lines(home / "project" / "abc" / "subagents" / "agent-1.jsonl", CLAUDE)
    write_lines(home / "2025" / "rollout-1.jsonl", CODEX)
    write_mivia(home / "saved", [CHAT])
    (home / "runs.json").write_text(json.dumps([{"traj": CHAT}, {"traj": CHAT[:2]}]))
    size = sum(file.stat().st_size for file in home.rglob("*.json*"))
    (home / "settings.json").write_text("{}")

    first = cli("import", home, "--subject", "alice", "--json").json
    assert (first["sessions"], first["bytes_before"], sum(first["redactions"].values())) == (5, size, 1)
    assert first["bytes_after"] > 0
    assert {info.id for info in store.sessions(subject="alice")} == {
        "abc",
        "0199-codex",
        "work",
        "runs",
        "runs-2",
    }

    with claude.open("a") as file:
        file.write(json.dumps(turn("user", "more")) + '\n{"type": "us')
    again = cli("import", home, "--subject", "alice")
    assert again.out.splitlines()[:4] == [
        f"abc: 1 message from {claude}",
        "transcripts      1 imported, 4 unchanged",
        "sessions         1",
        "messages         1",
    ]
    assert again.out.endswith("secrets removed  0\n")
    assert again.err == f"warning: {claude}, line 10: the last line is cut short, and was left out\n"
    assert "run the tests, café" in cli("log", "--session", "abc").out


def test_a_damaged_file_does_not_stop_the_others(cli, store, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.jsonl").write_text("oops\n")
    (tmp_path / "in" / "b.json").write_text(json.dumps([{"traj": CHAT}] * 2)[:-9])
    write_lines(tmp_path / "in" / "c.jsonl", CHAT)
    result = cli("import", "in", status=2)
    assert "a.jsonl, line 1" in result.err and "b.json, line 1" in result.err
    assert "1 imported, 2 failed" in result.out
    assert [info.id for info in store.sessions()] == ["c"]


def test_what_is_passed_over_is_counted_and_listed(cli, tmp_path):
    write_lines(tmp_path / "in" / "chat.jsonl", CHAT)
    (tmp_path / "in" / "logs.json").write_text('[{"sessionId": "s", "type": "user", "message": "hi"}]')
    (tmp_path / "in" / "notes.md").write_text("notes")
    (tmp_path / "in" / "up").symlink_to(tmp_path)
    assert "3 files (--passed-over lists them)" in cli("import", "in").out
    assert "passed over in/logs.json: holds no transcript" in cli("import", "in", "--passed-over").out
    listed = cli("import", "in", "--json").json["passed_over"]
    assert [each["path"] for each in listed] == ["in/logs.json", "in/notes.md", "in/up"]


def test_a_transcript_comes_back(cli, refused, tmp_path):
    cli("import", write_lines(tmp_path / "abc.jsonl", CLAUDE))
    assert cli("transcript", "--session", "abc", "out").out == "out/abc.jsonl\n"
    assert list(map(json.loads, (tmp_path / "out" / "abc.jsonl").read_bytes().splitlines())) == CLAUDE
    assert "exists" in refused("transcript", "--session", "abc", "out")


def test_a_name_that_is_taken_gives_another_session_once(cli, store, tmp_path):
    store.session("live").commit([casstore.Message("user", "hello")])
    write_lines(tmp_path / "in" / "live.jsonl", CHAT)
    write_lines(tmp_path / "in" / "1" / "messages.jsonl", CHAT[:2])
    write_lines(tmp_path / "in" / "2" / "messages.jsonl", [CHAT[0], CHAT[4]])
    assert cli("import", "in").err.count("holds something else") == 2
    again = cli("import", "in", "--json")
    assert (again.err, again.json["sessions"]) == ("", 0)
    found = [values(store.session(each["session"])) for each in again.json["transcripts"]]
    assert found == [CHAT, CHAT[:2], [CHAT[0], CHAT[4]]]
    assert len(store.session("live").messages()) == 1


def test_a_deleted_session_does_not_come_back(cli, store, tmp_path):
    cli("import", write_lines(tmp_path / "chat.jsonl", CHAT))
    store.session("chat").delete()
    assert "1 deleted" in cli("import", "chat.jsonl").out
    assert store.sessions() == []


def test_rollback_asks_and_undoes_the_latest_import(cli, refused, store, tmp_path):
    for records in CHAT[:2], CHAT:
        cli("import", write_lines(tmp_path / "chat.jsonl", records), "--session", "mine")
    assert "--yes" in refused("import", "--rollback", "--session", "mine")
    cli("import", "--rollback", "--session", "mine", "--yes")
    assert values(store.session("mine")) == CHAT[:2]


def test_a_mistake_creates_no_store(cli, refused, tmp_path):
    (tmp_path / "empty").mkdir()
    write_lines(tmp_path / "chat.jsonl", CHAT)
    assert "missing: cannot be read" in refused("import", "missing")
    assert "holds no Claude Code" in refused("import", "empty")
    assert "1 imported" in cli("import", "chat.jsonl", "--dry-run").out
    assert "neither --again" in refused("import", "chat.jsonl", "--watch", "--again")
    assert "no store" in refused("sessions")


def test_a_file_name_that_is_no_identifier(cli, store, tmp_path):
    result = cli("import", write_lines(tmp_path / f"\x1b[2J{'é' * 100}.jsonl", CHAT))
    assert "\x1b" not in result.out
    assert values(store.session(store.sessions()[0].id)) == CHAT


def test_the_nightly_import_counts_what_was_erased_and_leaves_it_out(cli, store, tmp_path):
    for name in "a", "b":  # The second gets an id with a suffix.
        (tmp_path / name).mkdir()
        (tmp_path / name / "talk.jsonl").write_text(f'{{"role": "user", "content": "from {name}"}}\n')
    nightly = "import", "a", "b", "--subject", "alice"
    cli(*nightly)
    cli("erase-subject", "alice", "--yes")
    with (tmp_path / "a" / "talk.jsonl").open("a") as file:
        file.write('{"role": "user", "content": "more"}\n')
    assert "2 erased" in cli(*nightly).out and store.sessions() == []

    cli("import", "a", "--subject", "alice", "--again")
    assert [each["state"] for each in cli(*nightly, "--json").json["transcripts"]] == ["unchanged", "erased"]
    store.session("talk", subject="alice").erase()
    store.session("talk", subject="alice").commit([casstore.Message("user", "a new conversation")])
    assert "2 erased" in cli(*nightly).out and len(store.sessions()) == 1


def test_watching_says_once_that_erased_transcripts_stay_out(cli, store, tmp_path, monkeypatch):
    for name in "one", "two":
        write_lines(tmp_path / "home" / f"{name}.jsonl", CLAUDE)
    cli("import", tmp_path / "home", "--subject", "alice")
    store.admin.erase_subject("alice")
    monkeypatch.setattr("watchfiles.watch", lambda *paths, **options: [set()])
    done = cli("import", "--watch", tmp_path / "home", "--subject", "alice")
    assert (done.out, done.err.count("stays out"), store.sessions()) == ("", 1, [])
