"""What holds for every command."""

import base64
import re
import shlex
from itertools import groupby
from pathlib import Path

import click
import pytest

import casstore
from casstore.cli import output
from casstore.cli.command import SHARED_OPTIONS
from casstore.cli.root import root
from tests.support import MIB, prose

pytestmark = pytest.mark.engine("lmdb")

REFERENCE = Path(__file__).parents[2] / "docs" / "cli.md"
NAMES = root.list_commands(click.Context(root))


def command_named(name):
    return root.get_command(click.Context(root), name)


def params_of(name):
    command = command_named(name)
    return [param for each in (command, *getattr(command, "commands", {}).values()) for param in each.params]


def flags(params):
    options = (param for param in params if isinstance(param, click.Option))
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def command_lines(text):
    for line in text.splitlines():
        words = shlex.split(line, comments=True)
        parts = [list(part) for _, part in groupby(words, lambda word: word in ("|", "&&", ">"))]
        yield from (part[1:] for part in parts if part[0] == "casstore")


def check_spelling(words):
    name = next(word for word in words if word in NAMES)
    own = words[: words.index("--")] if "--" in words else words
    assert {word for word in own if word.startswith("--")} <= flags(params_of(name)) | {"--help"}


def test_the_help_lists_every_command_with_a_whole_summary(cli):
    shown = cli("--help").out
    assert cli().out == shown
    assert "\nOptions:\n" in shown
    for name in NAMES:
        assert re.search(rf"\n  {name} +[A-Z]", shown)
        assert not command_named(name).get_short_help_str(90).endswith("...")


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_examples_that_use_real_options(cli, name):
    examples = list(command_lines(cli(name, "-h").out.partition("Examples:")[2]))
    assert any(name in words for words in examples)
    for words in examples:
        check_spelling(words)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_gives_exactly_each_commands_options(name):
    (row,) = re.findall(rf"(?m)^\| `{name}[ `].*", REFERENCE.read_text())
    options = row.rpartition(" | ")[2]
    own = flags(params_of(name)) - flags(SHARED_OPTIONS.values())
    assert set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", options)) == own


def test_the_reference_names_no_other_command_and_its_examples_use_real_options():
    text = REFERENCE.read_text()
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)[ `]", text.partition("## Commands")[2])) == sorted(NAMES)
    assert all(f"`{flag}" in text for flag in flags(SHARED_OPTIONS.values()))
    for words in command_lines("\n".join(re.findall(r"(?s)```sh\n(.*?)```", text))):
        check_spelling(words)


@pytest.mark.parametrize(
    "line",
    [
        *["get 3fa9", "page 3fa9", "grep x 3fa9", "preview 3fa9", "stat 3fa9", "ls", "sessions", "log"],
        *["revoke 3fa9 -y", "scrub -y", "delete x -y", "erase-subject x -y", "sweep -y", "hold --subject x"],
        *["retention", "export x --subject x", "public-key", "audit", "stats", "verify", "compact"],
        *["rotate-key", "backup x", "erasure-log x"],
    ],
)
def test_only_a_command_that_writes_creates_a_store(refused, folder, line):
    assert f"no store at {folder}" in refused("--store", folder, *line.split())
    assert not folder.exists()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["put", "missing.log"], "missing.log: No such file"),
        (["put", "."], "Is a directory"),
        (["put", "--session", ""], "invalid session"),
        (["put", "--subject", "a\x1b[2J"], "invalid subject"),
        (["-s", "a", "put", "-s", "b"], "--session was given twice"),
        (["put", "--nmae", "x"], "--name"),
        (["import-bag", "missing.zip"], "missing.zip"),
        (["retention", "6m"], "minutes or months"),
        (["gerp"], "did you mean grep"),
        (["get"], "casstore get --help"),
    ],
)
def test_bad_input_names_its_cause_and_creates_nothing(refused, folder, arguments, cause):
    assert cause in refused("--store", folder, *arguments)
    assert not folder.exists()


@pytest.mark.parametrize("name", NAMES)
def test_no_option_drops_one_of_two_values(refused, folder, name):
    for option in command_named(name).params:
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
            first, last = option.opts[0], option.opts[-1]
            assert "given twice" in refused(name, "--store", folder, first, "1", last, "2")


def test_an_option_may_repeat_itself_but_not_contradict_itself(cli, refused):
    ref = cli("put", "--name", "a", "--name=a", stdin="line").out.strip()
    assert "--numbers was given twice" in refused("grep", "-nN", "line", ref)


@pytest.mark.engine("lmdb", "postgres")
def test_every_command_prints_json(cli, tmp_path):
    Path("chat.json").write_text('[{"role": "user", "content": "hello"}]')
    Path("secret").write_text("swordfish")
    Path("key").write_text("ab" * 32)
    Path("log").write_bytes(content := prose(MIB + 1) + b" swordfish")
    ref, hold = cli("put", "log").out.strip(), cli("hold", "--subject", "other").out.strip()
    lines = [
        *["put secret", "run -- true", "import chat.json", "redact log", f"get {ref}", f"page {ref}"],
        *[f"grep swordfish {ref}", f"preview {ref}", f"stat {ref}", "ls", "sessions", "log chat"],
        *["export bag --subject default", "verify-export bag", "import-bag bag --store other"],
        *[f"revoke {ref} -y --receipt receipt", "verify-receipt receipt", "public-key", "audit"],
        *[
            "scrub -f secret -y",
            "delete chat -y",
            "erase-subject default -y",
            "sweep -y",
            "retention",
            "queue",
        ],
        *[f"hold --release {hold}", "stats", "verify", "compact", "backup backup", "erasure-log erasures"],
        *[
            "restore backup new --erasures erasures",
            "copy new newer",
            "rotate-key --store new --new-key-file key",
        ],
    ]
    results = {name: cli(name, "--json", *rest).json for name, *rest in map(str.split, lines)}
    assert {base64.b64decode(results[name]["content"]) for name in ("get", "redact")} == {content}
    assert all("--json" in flags(params_of(name)) for name in NAMES)


def test_a_backup_that_would_carry_the_key_shows_both_ways_on(refused, monkeypatch, folder):
    monkeypatch.delenv("CASSTORE_KEY")
    casstore.open(folder).close()
    for line in ["backup", "--store", folder, "backup"], ["copy", folder, "copy"]:
        assert re.search("--key-to FILE.*--include-key", refused(*line))


def test_a_long_erasure_ends_with_totals(cli, store):
    for number in range(30):
        store.session(f"chat-{number}", subject="alice").put("ten bytes.")
    store.admin.hold(session="chat-0")
    result = cli("erase-subject", "alice", "--actor", "desk", stdin="y\n", terminal=True, status=3)
    assert "and 10 more, which --dry-run lists\nin all: would erase 29 sessions" in result.err
    assert result.out.endswith(
        "in all: erased 29 sessions, with 29 payloads (290 B); kept 1 session (10 B)\n"
    )
    assert " desk " in cli("audit").out


def test_a_folder_of_other_files_is_left_alone(refused, folder):
    folder.mkdir()
    (folder / "notes.txt").touch()
    assert "is not a casstore store" in refused("put", "--store", folder)


def test_the_default_store_is_in_the_users_data_folder(cli, refused, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("CASSTORE_STORE", "")
    assert "CASSTORE_STORE is empty" in refused("put")
    monkeypatch.delenv("CASSTORE_STORE")
    cli("put")
    assert [path.parent.name for path in tmp_path.rglob("data.mdb")] == ["casstore"]


@pytest.mark.parametrize("url", ["postgresql://app:p@ss-word@db/x", "postgresql://db/x?password=ss-word"])
def test_a_url_in_the_wrong_place_is_repeated_without_its_password(refused, url):
    for arguments in ["stats", url], [url]:
        assert "ss-word" not in refused(*arguments)


def test_a_bug_is_one_line_without_its_text(cli, chat, monkeypatch):
    ref = chat.put("x")
    monkeypatch.setattr(casstore.Session, "preview", lambda *arguments: {}["some content"])
    complaint = cli("preview", ref, status=2).err
    assert "unexpected KeyError" in complaint and "some content" not in complaint


def test_progress_is_drawn_only_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(output, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    Path("log").write_bytes(prose(3 * MIB))
    assert "storing" in cli("put", "log", terminal=True).err
    assert cli("put", "log").err == ""
