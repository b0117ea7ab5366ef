import json
from datetime import UTC, datetime

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore.importers import TranscriptError, import_transcript, rollback_import
from tests.importers.transcripts import (
    CHAT,
    CHAT_SAID,
    CLAUDE,
    CLAUDE_SAID,
    CODEX,
    CODEX_SAID,
    GEMINI,
    GEMINI_HEAD,
    GEMINI_SAID,
    OUTPUT,
    codex_text,
    said,
    stub,
    tool_result,
    turn,
    values,
    write_lines,
    write_mivia,
)
from tests.support import github_token

pytestmark = pytest.mark.engine("lmdb")  # Nothing here depends on the engine.

FORMATS = {
    "claude": (CLAUDE, CLAUDE_SAID),
    "codex": (CODEX, CODEX_SAID),
    "chat": (CHAT, CHAT_SAID),
    "gemini": (GEMINI, GEMINI_SAID),
}


def lines(records, end="\n"):
    return "".join(json.dumps(record) + end for record in records)


SPELLINGS = {
    "lines": lambda records: lines(records).encode(),
    "bom and crlf": lambda records: lines(records, "\r\n\r\n").encode("utf-8-sig"),
    "one line": lambda records: lines(records, "").encode(),
    "array": lambda records: json.dumps(records, indent=2).encode(),
    "utf-16": lambda records: lines(records).encode("utf-16"),
    "zstd frames": lambda records: b"".join(zstandard.compress(lines([each]).encode()) for each in records),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("format", FORMATS)
def test_gives_the_conversation_and_every_record(chat, tmp_path, format, spelling):
    records, conversation = FORMATS[format]
    path, data = tmp_path / "any name", SPELLINGS[spelling](records)
    path.write_bytes(data)
    before = path.stat().st_mtime_ns

    report = import_transcript(chat, path)

    assert values(chat) == records
    assert said(chat) == conversation
    assert chat.first_user_message() == "run the tests, café"
    assert (report.records, report.imported, report.warnings) == (len(records), len(conversation), [])
    assert {message.provenance for message in chat.messages()} == {"legacy"}
    assert chat.messages()[-1].time == datetime(2025, 3, 1, 10, tzinfo=UTC)
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (data, before)


def test_removes_secrets_from_messages_and_from_other_fields(chat, tmp_path):
    first, second = github_token(1), github_token(2)
    record = tool_result("t", f"use {first}", toolUseResult={"env": [second]})
    report = import_transcript(chat, write_lines(tmp_path / "s.jsonl", [record]))
    marker = casstore.Policy().redact(first.encode()).decode()
    assert values(chat) == [tool_result("t", f"use {marker}", toolUseResult={"env": [marker]})]
    assert sum(report.redactions.values()) == 2


def test_a_repeated_output_is_one_payload_that_one_revocation_erases(chat, tmp_path):
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", CLAUDE))
    receipt = chat.revoke(next(each.ref for each in chat.messages() if each.content == OUTPUT))
    assert receipt.erased[0].places == {}
    assert values(chat)[5] == tool_result("toolu_1", None, toolUseResult={"stdout": None, "stderr": ""})


def test_a_file_that_was_read_is_kept_once_for_both_its_copies(chat, tmp_path):
    numbered = "".join(f"{at:6}→{line}\n" for at, line in enumerate(OUTPUT.split("\n"), 1)) + "\n<a note>"
    record = tool_result("t", numbered, toolUseResult={"file": {"content": OUTPUT}})
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", [record]))
    assert values(chat) == [record]
    assert chat.revoke(chat.messages()[0].ref).erased[0].places == {}
    assert values(chat) == [tool_result("t", None, toolUseResult={"file": {"content": None}})]


def test_the_users_own_title_wins(chat, tmp_path):
    titles = [{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Its"}]
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", CLAUDE + titles))
    assert chat.info().title == "Mine"


def test_follows_subagents_and_spilled_results_only_inside_the_sessions_folder(chat, tmp_path):
    results, private = tmp_path / "s" / "tool-results", tmp_path / "private.txt"
    results.mkdir(parents=True)
    private.write_text("not for the store")
    (results / "big.txt").write_text(OUTPUT)
    (results / "stray.bin").write_bytes(b"\xff\0")
    (results / "link.txt").symlink_to(private)
    write_lines(tmp_path / "s" / "subagents" / "agent-1.jsonl", [turn("user", "look around")])
    main = [
        stub("t1", "/elsewhere/s/tool-results/big.txt"),
        stub("t2", results / "link.txt"),
        stub("t3", results / ".." / ".." / "private.txt"),
    ]
    write_lines(tmp_path / "s.jsonl", main)

    report = import_transcript(chat, tmp_path)

    assert [(record.source, record.value) for record in chat.imported_records()] == [
        ("s", main[0]),
        ("s/tool-results/big.txt", OUTPUT),
        ("s", main[1]),
        ("s", main[2]),
        ("s/subagents/agent-1.jsonl", turn("user", "look around")),
        ("s/tool-results/stray.bin", b"\xff\0"),
    ]
    assert said(chat)[1] == ("tool", "tool_result", "t1", OUTPUT)
    assert said(chat)[4] == ("user", "subagent_message", "", "look around")
    assert [warning.split(": ")[0][-6:] for warning in report.warnings] == ["line 2", "line 3"]


def test_mivia_reads_exactly_the_chunks_that_it_counts_and_follows_growth(chat, tmp_path):
    write_lines(tmp_path / "m" / "chunk_0002.jsonl", [{"role": "user", "content": "from a longer save"}])
    first = write_mivia(tmp_path / "m", [CHAT[:2]])
    import_transcript(chat, tmp_path / "m")
    second = write_mivia(tmp_path / "m", [CHAT[:3], CHAT[3:]])
    import_transcript(chat, tmp_path / "m" / "meta.json")
    assert values(chat) == [first, *CHAT[:2], second, *CHAT[2:]]
    assert said(chat) == CHAT_SAID


def test_mivia_with_a_missing_chunk_is_damaged(chat, tmp_path):
    write_mivia(tmp_path / "m", [CHAT[:2], CHAT[2:]])
    chunk = tmp_path / "m" / "chunk_0000.jsonl"
    chunk.unlink()
    with pytest.raises(TranscriptError, match=r"chunk_0000\.jsonl: is missing"):
        import_transcript(chat, tmp_path / "m")


def test_records_that_each_hold_a_conversation(chat, tmp_path):
    runs = [{"task": 1, "traj": CHAT, "reward": 0.5}, {"messages": CHAT[:2]}, CHAT[:1], {"error": "none"}]
    path = tmp_path / "runs.json"
    path.write_text(json.dumps(runs))
    report = import_transcript(chat, path)
    assert values(chat) == runs
    spans = [
        (each.legacy_id, each.source_start.sequence, each.source_end.sequence) for each in report.source_map
    ]
    assert spans == [("runs", 1, 6), ("runs-2", 7, 8), ("runs-3", 9, 9)]


def test_responses_items_among_chat_messages(chat, tmp_path):
    items = [CHAT[1], *(record["payload"] for record in CODEX[4:])]
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", items))
    assert (values(chat), said(chat)) == (items, CODEX_SAID[1:])


def test_a_last_line_torn_anywhere_is_a_warning_and_is_picked_up_later(chat, tmp_path):
    last = {"role": "user", "content": 'é\n"\x01😀', "n": -1.5e-7, "flags": [True, False, None]}
    path, whole = tmp_path / "s.jsonl", json.dumps(last, ensure_ascii=False).encode()
    for cut in range(1, len(whole)):
        for padding in b"", b"\n", b"\0" * 100:
            path.write_bytes(lines(CHAT[:2]).encode() + whole[:cut] + padding)
            (warning,) = import_transcript(chat, path).warnings
            assert warning.startswith(f"{path}, line 3: ")
    assert import_transcript(chat, write_lines(path, [*CHAT[:2], last])).imported == 1
    assert values(chat) == [*CHAT[:2], last]


GOOD = lines(CHAT[:1]).encode()


@pytest.mark.parametrize(
    "damage",
    [
        b"\0" * 5000 + b"\n",
        b"\0" * 5000,
        b'{"role": "user", "content": "cut\n',
        b'{"role":\n',
        b'{"role": "us\0\0\0er": {"type": "text"}}, "n": 1}\n',
        b'{"role": "user",}\n',
        b"oops\n",
        b'{"n": ' + b"9" * 5000 + b"}",
        b'{"n": ' + b"[" * 100_000 + b"\n",
    ],
    ids=lambda damage: repr(damage[:12]),
)
@pytest.mark.parametrize("before", [0, 2])
def test_damage_costs_only_its_own_bytes(chat, tmp_path, damage, before):
    path = tmp_path / "s.jsonl"
    path.write_bytes(lines(CHAT[:before]).encode() + damage + lines(CHAT[before:]).encode())
    lost = len(damage.rstrip(b"\n"))
    warning = f"{path}, line {before + 1}: {lost:,} damaged bytes were left out"
    assert (import_transcript(chat, path).warnings, values(chat)) == ([warning], CHAT)


def test_a_record_torn_anywhere_gives_up_the_next_one_and_nothing_of_its_own(chat, tmp_path):
    whole = json.dumps(
        tool_result("t", [{"type": "text", "text": 'é {"a": 1}\n'}], n=[1.5, True]), ensure_ascii=False
    )
    after = [turn("user", str(cut)) for cut in range(1, len(whole.encode()))]
    data = [whole.encode()[:cut] + lines([record]).encode() for cut, record in enumerate(after, 1)]
    (path := tmp_path / "s.jsonl").write_bytes(b"".join(data))
    assert import_transcript(chat, path).warnings[6] == f"{path}, line 7: 7 damaged bytes were left out"
    assert values(chat) == after


def test_a_byte_that_is_not_text_costs_that_byte(chat, tmp_path):
    (path := tmp_path / "s.jsonl").write_bytes(GOOD + b'{"role": "user", "content": "caf\xe9"}\n')
    assert "line 2: the text is not valid UTF-8" in import_transcript(chat, path).warnings[0]
    assert chat.first_user_message() == "caf\ufffd"


def test_a_number_that_json_cannot_hold_costs_that_number(chat, tmp_path):
    (path := tmp_path / "s.jsonl").write_bytes(b'{"role": "user", "content": "a", "n": [NaN, 1e999, 1.5]}\n')
    assert "line 1: null stands for NaN" in import_transcript(chat, path).warnings[0]
    assert values(chat) == [{"role": "user", "content": "a", "n": [None, None, 1.5]}]


def test_a_speaker_that_is_not_understood_is_neither_guessed_nor_dropped(chat, tmp_path):
    write_lines(tmp_path / "in" / "a.jsonl", [codex_text("user.", "one")])
    write_lines(tmp_path / "in" / "b.jsonl", [GEMINI_HEAD, {"id": "1", "type": "new", "content": "two"}])
    import_transcript(chat, tmp_path / "in")
    assert said(chat) == [("unknown", "message", "", "one"), ("unknown", "message", "", "two")]


def test_a_gemini_session_that_is_rewritten_whole_and_then_goes_on_in_lines(chat, tmp_path):
    for last in GEMINI[3], GEMINI[4]:
        (tmp_path / "s.json").write_text(json.dumps(GEMINI_HEAD | {"messages": [GEMINI[1], last]}, indent=2))
        import_transcript(chat, tmp_path / "s.json")
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", GEMINI))
    assert said(chat) == GEMINI_SAID
    assert list(chat.conversation())[2].parts[0].tool == "run_shell_command"


def test_a_subagents_progress_is_in_the_conversation_once(chat, tmp_path):
    def progress(agent, text):
        data = {"type": "agent_progress", "agentId": agent, "message": turn("assistant", text, uuid=text)}
        return {"type": "progress", "sessionId": "s", "data": data}

    write_lines(tmp_path / "s" / "subagents" / "agent-b.jsonl", [turn("assistant", "in a file")])
    relayed = [progress("a", "relayed"), progress("a", "relayed"), progress("b", "in a file")]
    import_transcript(chat, write_lines(tmp_path / "s.jsonl", relayed))
    assert said(chat) == [("assistant", "subagent_message", "", text) for text in ("relayed", "in a file")]
    assert values(chat)[:3] == relayed


def test_codex_speaks_in_the_users_name_and_lists_its_titles_apart(chat, tmp_path):
    tags = "skill", "recommended_plugins", "subagent_notification"
    records = [CODEX[0], *(codex_text("user", f"<{tag}>text</{tag}>") for tag in tags)]
    write_lines(tmp_path / "session_index.jsonl", [{"id": "0199-codex", "thread_name": "Listed"}])
    import_transcript(chat, write_lines(tmp_path / "sessions" / "2025" / "rollout-1.jsonl", records))
    assert ([each.kind for each in chat.messages()], chat.info().title) == (["context"] * 3, "Listed")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"oops\n" * 2, "line 1: the record is not valid JSON"),
        (b'{\n "role": "user",\n "content": "caf\xe9"}\n', "line 3: the text is not valid UTF-8"),
        (b'[{"n": NaN}]', "line 1: the record holds NaN"),
        (GOOD + b"[" * 600 + b"]" * 600, "line 2: the record cannot be kept"),
        (b"[" * 100_000 + b"]" * 100_000, "line 1: the record nests too deeply"),
        (b"[" + GOOD + b"," + GOOD, "line 3: the array is cut short"),
        (b"[" + GOOD + GOOD + b"]", "line 2: a comma or ] is missing"),
        (b"[" + GOOD + b"][]", "line 2: something follows the array"),
        (zstandard.compress(GOOD * 9)[:-3], "zstd data is cut short"),
        (b"", "holds no Claude Code"),
        (b'{"name": "package"}', "holds no Claude Code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_names_the_file_and_line_and_imports_nothing(store, chat, tmp_path, data, message):
    path = tmp_path / "bad.jsonl"
    path.write_bytes(data)
    with pytest.raises(TranscriptError) as caught:
        import_transcript(chat, path)
    assert str(path) in str(caught.value) and message in str(caught.value)
    assert store.sessions() == []


@pytest.mark.parametrize("path", ["missing.jsonl", "", None, "a\0b", b"bytes"])
def test_a_bad_path_is_refused(chat, path):
    with pytest.raises(casstore.ValidationError):
        import_transcript(chat, path)


def test_records_longer_than_a_read_and_files_of_one_name(chat, tmp_path):
    long = [{"role": "user", "content": "é" * 700_000}, 12345, {"role": "user", "content": "next"}]
    write_lines(tmp_path / "runs" / "a" / "chat.jsonl", long)
    write_lines(tmp_path / "runs" / "b" / "chat.jsonl", CHAT)
    (tmp_path / "runs" / "settings.json").write_text("// not JSON")
    import_transcript(chat, tmp_path / "runs")
    assert values(chat) == long + CHAT


FIELDS = "type role content text message payload output tool_calls id call_id thinking summary timestamp"
WORDS = "user assistant tool tool_use tool_result thinking response_item message function_call x_output"
SHAPES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([*WORDS.split(), "", "\0", "\0" + "1", "a\nb"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
    max_leaves=12,
)


@settings(max_examples=40)
@given(shapes=st.lists(SHAPES, min_size=1, max_size=4))
def test_records_of_any_shape_come_back(chat, tmp_path, shapes):
    for first, dress in [
        (CLAUDE[1], lambda shape: turn("user", shape)),
        (CLAUDE[1], lambda shape: tool_result(shape, shape)),
        (CODEX[0], lambda shape: {"type": "response_item", "payload": shape}),
        (CHAT[0], lambda shape: {"role": "tool", "content": shape, "tool_calls": shape}),
    ]:
        records = [first, *shapes, *map(dress, shapes)]
        report = import_transcript(chat, write_lines(tmp_path / "s.jsonl", records))
        assert values(chat) == records
        rollback_import(chat, report.rollback)
