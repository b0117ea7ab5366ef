"""A transcript keeps its one session, whatever happens to its file, to the policy or to the session."""

import json
import os
import queue
import threading
import uuid
from pathlib import Path

import pytest
import zstandard

import casstore
from casstore.importers import Archiver, import_transcript, write_transcripts
from tests.forensics import recover
from tests.importers.transcripts import (
    CHAT,
    CLAUDE,
    CODEX,
    GEMINI,
    GEMINI_HEAD,
    OUTPUT,
    codex,
    codex_text,
    stub,
    turn,
    values,
    write_lines,
    write_mivia,
)
from tests.support import github_token

ID, OTHER, THIRD = (str(uuid.UUID(int=number)) for number in (1, 2, 3))


def at(text):
    return f"2025-03-01T10:00:{sum(text.encode()) % 60:02}.{len(text):03}Z"


def claude(texts, id=ID, **fields):
    return [turn("user", text, sessionId=id, timestamp=at(text), **fields) for text in texts]


def rollout(texts, **fields):
    said = [codex_text("user", text) | {"timestamp": at(text)} for text in texts]
    return [record | fields for record in [codex("session_meta", id=ID), *said]]


def gemini(texts, **fields):
    said = [
        {"id": f"m{number}", "type": "user", "content": text, "timestamp": at(text), **fields}
        for number, text in enumerate(texts)
    ]
    return [GEMINI_HEAD | {"sessionId": ID, "lastUpdated": at("".join(texts)[:900]), "messages": said}]


def messages(texts, **fields):
    return [{"role": "user", "content": text, **fields} for text in texts]


HOSTS = {
    f"{ID}.jsonl": claude,
    "saved.jsonl": claude,
    f"rollout-2025-03-01T10-00-00-{ID}.jsonl": rollout,
    "session-2025-03-01T10-00-00000000.json": gemini,
    "chat.jsonl": messages,
}
every_host = pytest.mark.parametrize("name", HOSTS)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def run(store, folder, **options):
    return [outcome.state for outcome in Archiver(store, **options).run(folder)]


def held(store):
    return {
        info.id: [each.content for each in store.session(info.id).messages()] for info in store.sessions()
    }


def only(store):
    (texts,) = held(store).values()
    return texts


def touch(path):
    os.utime(path, ns=(0, path.stat().st_mtime_ns - 10**9))


@every_host
def test_through_growth_rewriting_compression_and_renaming(store, folder, name):
    path, host = folder / name, HOSTS[name]
    for texts, fields in [
        (["one", "two"], {}),
        (["one", "two", "three", "two"], {}),
        (["three", "two", "four"], {"slug": "added"}),
        (["three", "between", "two", "four", "five"], {"slug": "changed"}),
    ]:
        write_lines(path, host(texts, **fields))
        assert run(store, folder) == ["imported"]
        touch(path)
        assert run(store, folder) == ["unchanged"]
    expected = ["one", "two", "three", "two", "four", "between", "five"]
    assert only(store) == expected

    (packed := Path(f"{path}.zst")).write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    assert run(store, folder) == ["unchanged"]
    packed.unlink()
    write_lines(path, host([*expected, "six"]))
    assert run(store, folder) == ["imported"]

    (folder / "moved").mkdir()
    path = path.rename(folder / "moved" / "renamed.jsonl")
    assert run(store, folder) == ["unchanged"]
    write_lines(path, host([*expected, "six", "seven"]))
    assert run(store, folder) == ["imported"]
    assert only(store) == [*expected, "six", "seven"]

    store.session(store.sessions()[0].id).erase()
    assert (run(store, folder), held(store)) == (["erased"], {})


@every_host
def test_through_changes_of_policy_and_erasures(open_store, folder, name):
    path, host = folder / name, HOSTS[name]
    texts = ["ticket ZQ-1234 is open", "the word is swordfish", OUTPUT, f"use {github_token()}", "ask XY-77"]
    policies = [
        casstore.Policy(),
        casstore.Policy(patterns=[r"ZQ-\d+"]),
        casstore.Policy(patterns=[r"XY-\d+"], builtin=False),
        casstore.Policy(redactor=lambda data: data.replace(b"swordfish", b"fish")),
        casstore.Policy.metadata_only(),
        casstore.Policy(),
    ]
    for number, policy in enumerate(policies):
        store = open_store(policy=policy)
        write_lines(path, host(texts := [*texts, f"{number} more of ZQ-9 and XY-9"], note="ZQ-5 XY-5"))
        assert [(each.state, each.messages) for each in Archiver(store).run(folder)] == [
            ("imported", 1 if number else 6)
        ]
        if number == 0:
            session = store.session(store.sessions()[0].id)
            session.scrub("swordfish")
            session.revoke(session.messages()[2].ref)
        store.close()
    store = open_store()
    assert len(only(store)) == len(texts)
    kept = json.dumps(values(store.session(store.sessions()[0].id)))
    assert "swordfish" not in kept and "test_7 passed" not in kept


def test_a_session_with_no_stamps_is_continued(store, folder, tmp_path, open_store):
    """As one that an earlier release imported is."""
    path = write_lines(folder / f"{ID}.jsonl", claude(["one", "two"]))
    run(store, folder)
    store.session(ID).export(tmp_path / "bag")
    other = open_store(tmp_path / "other")
    other.admin.import_bag(tmp_path / "bag")
    assert (other.session(ID).import_stamps(), other.session(ID).info().title) == ({}, "one")
    write_lines(path, claude(["two", "three"], slug="added"))
    assert (run(other, folder), held(other)) == (["imported"], {ID: ["one", "two", "three"]})


def test_forks_and_subagents_are_not_growth(store, folder):
    write_lines(folder / f"{ID}.jsonl", claude(["one"]))
    write_lines(folder / "chat.jsonl", messages(["one"]))
    run(store, folder)
    write_lines(folder / f"{OTHER}.jsonl", claude(["one"]) + claude(["fork"], OTHER))
    write_lines(folder / "agent-a1.jsonl", claude(["one", "agent"], isSidechain=True))
    write_lines(folder / "chat2.jsonl", messages(["one", "copy"]))
    run(store, folder)
    assert held(store) == {
        ID: ["one"],
        OTHER: ["one", "fork"],
        "agent-a1": ["one", "agent"],
        "chat": ["one"],
        "chat2": ["one", "copy"],
    }


@pytest.mark.parametrize(
    "name",
    [f"rollout-2025-03-02-{OTHER}", f"rollout-2025-03-02-{ID}_{OTHER}", f"rollout-2025-03-02-{ID}", "child"],
)
def test_a_codex_file_that_starts_as_its_parent_has_its_own_session_once(store, folder, name):
    write_lines(folder / f"rollout-2025-03-01-{ID}.jsonl", rollout(["one", "two"]))
    run(store, folder)
    own = [codex("session_meta", id=OTHER, forked_from_id=ID)] * (name == "child")
    path = write_lines(folder / f"{name}.jsonl", [*rollout(["one"]), *own, codex_text("user", "other")])
    run(store, folder)
    Path(f"{path}.zst").write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    assert run(store, folder) == ["unchanged"] * 2
    assert sorted(held(store).values()) == [["one", "other"], ["one", "two"]]


def test_any_number_of_strangers_can_share_a_name(store, folder):
    for text in "abc":
        (folder / "runs.json").write_text(json.dumps([{"messages": messages(each)} for each in ("x", text)]))
        assert "failed" not in run(store, folder)
    assert sorted(held(store).values()) == [["a"], ["b"], ["c"], ["x"]]


def test_a_record_that_gains_messages_adds_only_those(store, folder, tmp_path):
    for count in 2, 4, 5:
        (folder / "talk.json").write_text(json.dumps({"model": "m", "messages": CHAT[:count]}))
        assert run(store, folder) == ["imported"]
    session = store.session("talk")
    assert len(session.messages()) == 6
    assert values(session)[-1] == values(session.fork("copy"))[-1] == {"model": "m", "messages": CHAT}
    session.revoke(session.messages()[0].ref)
    assert "be brief" not in json.dumps(values(session))


def test_a_subagents_folder_that_outlives_its_transcript(store, folder):
    main = write_lines(folder / f"{ID}.jsonl", claude(["one"]))
    write_lines(folder / ID / "subagents" / "agent-1.jsonl", claude(["agent"]))
    run(store, folder)
    main.unlink()
    assert (run(store, folder), held(store)) == (["unchanged"], {ID: ["one", "agent"]})


def test_unchanged_files_are_not_opened(store, folder, location, monkeypatch):
    for number, (name, host) in enumerate(HOSTS.items()):
        records = json.dumps(host(["one"])).replace(ID, str(uuid.UUID(int=10 + number)))
        write_lines(
            folder / "zq-project" / name.replace(ID, str(uuid.UUID(int=10 + number))), json.loads(records)
        )
    write_mivia(folder / "mivia", [CHAT])
    (folder / "runs.json").write_text(json.dumps([{"traj": CHAT}] * 2))
    assert run(store, folder) == ["imported"] * 8
    report = import_transcript(store.session("mine"), folder)
    written = store.sessions()
    touch(folder / "runs.json")
    assert run(store, folder) == ["unchanged"] * 8
    assert store.sessions() == written and "zq-project" not in recover(location)
    import_transcript(store.session("mine"), folder)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: pytest.fail("a file was opened"))
        assert run(store, folder) == ["unchanged"] * 8
        assert import_transcript(store.session("mine"), folder) == report

    session = store.session("chat")
    assert session.fork("copy").import_stamps() == {}
    for holder in session, store.session("mine"):
        holder.rollback_import(holder.imports()[0].rollback)
    assert run(store, folder).count("imported") == 1


def test_a_dry_run_counts_and_writes_nothing(store, folder):
    path = write_lines(folder / f"{ID}.jsonl", claude(["one"]))
    run(store, folder)
    write_lines(path, claude(["one", github_token()]))
    write_lines(folder / "chat.jsonl", CHAT)
    foreseen = list(Archiver(store, dry_run=True).run(folder))
    assert held(store) == {ID: ["one"]}
    assert foreseen == list(Archiver(store).run(folder)) and [each.messages for each in foreseen] == [1, 6]


def test_the_first_words_are_the_title_until_the_host_gives_one_or_they_are_revoked(store, folder):
    records = claude(["<command-name>/clear</command-name>", "fix\nthe  build " + "now " * 30])
    path = write_lines(folder / f"{ID}.jsonl", records)
    run(store, folder)
    session = store.session(ID)
    assert session.info().title == ("fix the build " + "now " * 30)[:77] + "..."
    session.revoke(session.messages()[1].ref)
    assert session.info().title == ""
    write_lines(path, [*records, {"type": "ai-title", "aiTitle": "Its own"}])
    run(store, folder)
    assert session.info().title == "Its own"


def test_a_session_that_never_noted_its_first_words_is_not_named_by_later_ones(store, folder):
    store.session("chat").commit([casstore.Message("user", "first")])
    import_transcript(store.session("chat"), write_lines(folder / "chat.jsonl", messages(["later"])))
    assert store.session("chat").info().title == "first"


def test_watching_waits_out_a_half_written_line(store, folder):
    path, stop, outcomes = (
        write_lines(folder / f"{ID}.jsonl", claude(["one"])),
        threading.Event(),
        queue.Queue(),
    )
    watcher = threading.Thread(
        target=lambda: list(map(outcomes.put, Archiver(store).watch(folder, stop=stop)))
    )
    watcher.start()

    def next_import():
        while (outcome := outcomes.get(timeout=30)).state != "imported":
            assert (outcome.state, outcome.warnings) == ("unchanged", [])
        assert outcome.warnings == []

    try:
        next_import()
        with path.open("a", buffering=1) as file:
            two, three = map(json.dumps, claude(["two", "three"]))
            file.write(f"{two}\n{three[:40]}")
            file.flush()
            next_import()
            file.write(f"{three[40:]}\n")
        next_import()
        write_lines(folder / ID / "subagents" / "agent-1.jsonl", claude(["agent"]))
        next_import()
    finally:
        stop.set()
        watcher.join()
    assert held(store) == {ID: ["one", "two", "three", "agent"]}


def test_every_format_comes_back_as_its_hosts_files(store, folder, tmp_path):
    token = github_token()
    write_lines(folder / f"{ID}.jsonl", [*CLAUDE, stub("t", "/x/tool-results/big.txt"), turn("user", token)])
    write_lines(folder / ID / "subagents" / "agent-1.jsonl", CLAUDE)
    (folder / ID / "tool-results").mkdir()
    (folder / ID / "tool-results" / "big.txt").write_text(OUTPUT)
    write_lines(folder / "rollout-2025-03-01T10-00-00-0199-codex.jsonl", CODEX)
    write_lines(folder / "session-2025-03-01T10-00-gem-1.jsonl", GEMINI)
    whole = GEMINI_HEAD | {"sessionId": "gem-2", "messages": [GEMINI[1], GEMINI[4]]}
    write_lines(folder / "session-2025-03-01T10-00-gem-2.json", [whole])
    write_lines(folder / "chat.jsonl", CHAT)
    write_lines(folder / "talk.json", [{"messages": CHAT}])
    write_mivia(folder / "work", [CHAT])
    run(store, folder)

    def parsed(top):
        files = {str(file.relative_to(top)): file.read_text() for file in top.rglob("*") if file.is_file()}
        marker = casstore.Policy().redact(token.encode()).decode()
        parse = {
            "txt": str,
            "json": json.loads,
            "jsonl": lambda text: list(map(json.loads, text.split("\n")[:-1])),
        }
        clean = (lambda text: text.replace(token, marker)) if top == folder else str
        return {name: parse[name.rpartition(".")[2]](clean(text)) for name, text in files.items()}

    for info in store.sessions():
        write_transcripts(store.session(info.id), tmp_path / "out")
    assert parsed(tmp_path / "out") == parsed(folder)
    assert run(store, tmp_path / "out") == ["unchanged"] * 7
    (tmp_path / "out" / f"{ID}.jsonl").unlink()
    with pytest.raises(FileExistsError):
        write_transcripts(store.session(ID), tmp_path / "out")
    assert not (tmp_path / "out" / f"{ID}.jsonl").exists()


def test_a_sources_name_cannot_lead_out_of_the_folder(chat, tmp_path):
    chat.import_records([casstore.ImportRecord(name, "text") for name in ("../../up", "/root")])
    assert all(
        tmp_path / "out" in path.resolve().parents for path in write_transcripts(chat, tmp_path / "out")
    )


@every_host
def test_a_record_that_changed_outside_its_messages_gets_a_version(store, folder, name, tmp_path):
    path, host = folder / name, HOSTS[name]
    for slug in "first", "second", "third":
        write_lines(path, host(["one", "two"], slug=slug))
        assert run(store, folder) == ["imported"]
        touch(path)
        assert run(store, folder) == ["unchanged"]
    assert only(store) == ["one", "two"]
    (back,) = write_transcripts(store.session(store.sessions()[0].id), tmp_path / "back")
    said = [each for each in back.read_text().splitlines() if "session_meta" not in each]
    assert [" ".join(said).count(f'"{word}"') for word in ("one", "first", "second", "third")] == [1, 0, 0, 2]


def test_a_version_does_not_bring_back_what_was_erased(store, folder):
    path = write_lines(folder / f"{ID}.jsonl", claude(["one"], note="hunter2"))
    run(store, folder)
    store.session(ID).scrub("hunter2")
    write_lines(path, claude(["one"], moved="hunter2"))
    run(store, folder)
    assert "hunter2" not in json.dumps(values(store.session(ID)))


def test_a_gemini_patch_adds_only_what_is_new(store, folder):
    asked = {"id": "c1", "name": "shell", "args": {}}
    thought = {"subject": "Plan", "description": "Look."}
    said = {"id": "m1", "type": "gemini", "timestamp": at("m1"), "content": "Running."}
    result = [{"functionResponse": {"id": "c1", "response": {"output": "1 failing"}}}]
    again = [{"text": "**Plan** Look.", "thought": True}, {"text": "Running."}, {"functionCall": asked}]
    lines = [
        {"sessionId": ID, "projectHash": "p"},
        said | {"thoughts": [thought], "toolCalls": [asked]},
        {"$patch": {"id": "m1", "toolCalls": [{"id": "c1", "result": result}]}},
        {
            "$patch": {
                "updates": [{"id": "m1", "content": [*again, {"text": "Done."}]}, 7],
                "orderIds": ["m1"],
            }
        },
    ]
    for count in 3, 4:
        write_lines(folder / "session-1.jsonl", lines[:count])
        assert run(store, folder) == ["imported"]
    assert only(store) == ["Look.", "Running.", asked, "1 failing", "Done."]
    assert [each.role for each in store.session(ID).messages(last=2)] == ["tool", "assistant"]
    assert values(store.session(ID)) == lines


@pytest.mark.parametrize(("count", "grown"), [(2, "imported"), (6, "erased")])
def test_an_erased_chat_with_no_id_stays_out_under_any_name(store, folder, count, grown):
    texts = [f"{number} is hunter2" for number in range(count)]
    path = write_lines(folder / "chat.jsonl", messages(texts))
    run(store, folder)
    store.session("chat").scrub("hunter2")
    store.admin.erase_subject("default")
    path.rename(folder / "renamed.jsonl")
    copy = write_lines(folder / "copy.jsonl", messages(texts))
    assert (run(store, folder), held(store)) == (["erased", "erased"], {})
    assert run(store, write_lines(folder / "grown.jsonl", messages([*texts, "more"]))) == [grown]
    assert run(store, folder / "renamed.jsonl", subject="bob") == ["imported"]
    assert run(store, copy, again=True) == ["imported"]
    write_lines(copy, messages([*texts, "later"]))
    assert run(store, copy) == ["imported"]
