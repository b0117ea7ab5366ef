import random
import re

import pytest

import casstore
from tests.support import MIB, github_token, noise, prose

HOSTILE = "a\x1b]0;title\x07b\x1b[2Jc\x9b1md\u202ee\rf[bold]g"
ESCAPED = r"a\x1b]0;title\x07b\x1b[2Jc\x9b1md\u202ee\rf[bold]g"


@pytest.fixture
def put(cli):
    return lambda data, *options: cli("put", *options, stdin=data).out.strip()


@pytest.mark.parametrize(
    "data",
    [b"", b"\xef\xbb\xbfa\r\n\0\xff\x1b[31m", noise(MIB), prose(2 * MIB + 1)],
    ids=["empty", "odd bytes", "one piece", "three pieces"],
)
def test_get_gives_exactly_what_put_took(cli, data):
    stored = cli("put", "-", stdin=data)
    assert re.fullmatch("ctxp_[0-9a-f]{64}\n", stored.out) and stored.err == ""
    assert cli("get", stored.out.strip()).stdout == data


def test_put_reports_what_it_redacted_and_never_the_secret(cli):
    stored = cli("put", stdin=f"{github_token(1)} and {github_token(2)}\n")
    assert re.fullmatch(r"redacted 2 secrets: 2 github\S*\n", stored.err)
    assert "ghp_" not in cli("get", stored.out.strip()).out


def test_put_names_a_payload_after_its_file_and_the_library_sees_it(cli, tmp_path, chat):
    (tmp_path / "build.log").write_bytes(b"ok\n")
    ref = cli("--workspace", "acme", "put", "build.log", "-s", "chat-1", "--subject", "alice").out.strip()
    assert (chat.stat(ref).name, chat.get(ref)) == ("build.log", b"ok\n")


def test_put_as_json_is_what_stat_gives(cli):
    stored = cli("put", "--json", "--name", "x", "--retention", "Compliance", stdin="a\nb\n").json
    assert (stored["name"], stored["lines"], stored["retention"]) == ("x", 2, "compliance")
    assert cli("stat", stored["ref"]["ref"], "--json").json == stored


def test_a_ref_or_its_prefix_is_found_in_any_session(cli, chat):
    ref = chat.put("hello").ref
    for typed in ref, ref[:11], ref[5:11], ref[5:11].upper():
        assert cli("get", typed).out == "hello"


def test_a_prefix_of_two_refs_is_refused_until_a_session_settles_it(cli, refused, store):
    one, two = (store.session(id) for id in ("one", "two"))
    first = {ref.ref[5:9]: ref for ref in one.put_many(str(n) for n in range(900))}
    clash = next(ref for ref in two.put_many(str(n) for n in range(900)) if ref.ref[5:9] in first)
    assert "could be any of" in refused("get", clash.ref[5:9])
    assert cli("get", clash.ref[5:9], "--session", "two").stdout == two.get(clash)


def test_a_ref_outside_what_the_options_name_is_not_read(refused, chat):
    assert "session 'chat-1' of subject 'alice'" in refused("get", chat.put("x"), "--subject", "bob")


def test_only_reading_a_claimed_session_is_audited(cli, store, chat):
    cli("get", chat.put("the host's"))
    assert store.admin.audit() == []
    claimed = store.claim(casstore.Principal.mint("acme", "mine", "alice"))
    assert cli("get", claimed.put("fenced")).out == "fenced"
    assert [entry.action for entry in store.admin.audit()] == ["read"]


def test_a_compliance_payload_is_read_after_its_session_is_deleted(cli, chat):
    ref = chat.put("kept", retention="compliance")
    chat.delete()
    assert cli("get", ref).out == "kept"


def test_a_revoked_payload_has_facts_and_no_content(cli, refused, chat):
    ref = chat.put("gone")
    chat.revoke(ref)
    assert "was revoked" in refused("get", ref)
    assert re.search("state +revoked", cli("stat", ref).out)


def test_following_each_page_to_the_next_gives_the_payload(cli, put):
    data = prose(5000)
    command, joined = ["page", put(data)], b""
    while command:
        page = cli(*command, "--max-bytes", 1000)
        joined += page.stdout
        command = page.err.partition("next: casstore ")[2].split()
    assert joined == data


def test_page_says_which_lines_it_shows(cli, put):
    ref = put("a\nb\nc\nd\n")
    page = cli("page", ref, "--line", 2, "--max-bytes", 4)
    assert page.out == "b\nc\n" and page.err.startswith("lines 2 to 3 of 4;")
    assert "it has 4 lines" in cli("page", ref, "--line", 9).err
    assert cli("page", ref, "--line", 4, "--json").json["next_offset"] is None


def test_preview_is_the_librarys(cli, chat):
    ref = chat.put(prose(10_000))
    assert cli("preview", ref, "--max-bytes", 500).out == chat.preview(ref, 500)


def test_a_terminal_gets_inert_content_and_a_pipe_gets_it_as_it_is(cli, put):
    ref = put(f"\x1b[1;31m{HOSTILE}\x1b[0m\tend\r\n")
    assert cli("get", ref, terminal=True).out.endswith(f"{ESCAPED}\tend\n")
    assert HOSTILE in cli("get", ref).out


@pytest.mark.parametrize("command", [["page"], ["preview"], ["grep", "abc"]])
def test_a_view_drops_escape_sequences_and_a_terminal_gets_the_rest_inert(cli, put, command):
    ref = put(f"\x1b[1;31m{HOSTILE}\x1b[0m\tend\r\n")
    row_end = "\n" if command == ["preview"] else r"\r"
    assert cli(*command, ref, terminal=True).out.endswith(rf"abc\x9b1md\u202ee{row_end}f[bold]g" + "\tend\n")
    assert "\x1b" not in cli(*command, ref).out


def test_a_terminal_gets_whole_characters_and_escapes_for_other_bytes(cli, put):
    ref = put(b"." * (MIB - 1) + "é".encode() + b"\xff")
    assert cli("get", ref, terminal=True).out.endswith(".é\\xff\n")


def test_names_are_inert_in_listings_and_whole_in_json(cli, put):
    name = f"{HOSTILE}\nctxp_forged\U000e0041"
    ref = put("x", "--name", name)
    for command in ["ls"], ["stat", ref]:
        assert rf"{ESCAPED}\nctxp_forged\U000e0041" in cli(*command).out
    listed = cli("ls", "--json")
    assert listed.out.isascii() and "\x1b" not in listed.out and listed.json[0]["name"] == name


def test_grep_exits_as_grep_does(cli, refused, put):
    ref = put("ok\nError: no\nerror: a.b\n")
    assert cli("grep", "error", ref).out == "3:error: a.b\n"
    assert cli("grep", "-iN", "^error", ref).out == "Error: no\nerror: a.b\n"
    assert cli("grep", "-ic", "error", ref).out == "2\n"
    assert cli("grep", "-im1", "error", ref, "--json").json["line"] == 2
    assert cli("grep", "-q", "ok", ref).out == ""
    assert cli("grep", "-F", "o.", ref, status=1).out == ""
    assert cli("grep", "-c", "ok", ref, "--start-line", 2, status=1).out == "0\n"
    assert "invalid pattern" in refused("grep", "(", ref)
    assert "no payload" in refused("grep", "ok", "0000")


def test_grep_cuts_a_long_line_only_for_a_terminal_or_when_asked(cli, put):
    line = "a" * 5000 + "needle" + "b" * 5000
    ref = put(line)
    assert cli("grep", "needle", ref).out == f"1:{line}\n"
    assert len(cli("grep", "needle", ref, terminal=True).out) == len("1:\n") + 1024
    assert cli("grep", "needle", ref, "--max-line-bytes", 12).out == "1:aaaneedlebbb\n"


@pytest.mark.parametrize("seed", range(20))
def test_grep_shows_each_line_of_context_once(cli, chat, seed):
    rng = random.Random(seed)
    lines = [f"{'hit' if rng.random() < 0.2 or n == seed else 'line'} {n}" for n in range(1, 31)]
    before, after = rng.randrange(4), rng.randrange(1, 4)
    before, after = rng.sample([before, after], 2)
    hits = [n for n, line in enumerate(lines, 1) if "hit" in line]
    shown = [n for n in range(1, 31) if any(hit - before <= n <= hit + after for hit in hits)]
    expected = "".join(
        "--\n" * (n != shown[0] and n - 1 not in shown) + f"{n}{':' if n in hits else '-'}{lines[n - 1]}\n"
        for n in shown
    )
    assert cli("grep", "-B", before, "-A", after, "hit", chat.put("\n".join(lines))).out == expected


def test_redact_needs_no_store_and_makes_none(cli, folder):
    done = cli("redact", "--store", folder, stdin=f"a\r\n{github_token()}\r\n".encode() + b"\xe9")
    assert re.fullmatch(rb"a\r\n\[redacted:[^]]+]\r\n\xe9", done.stdout)
    warning, report = done.err.splitlines()
    assert "no policy is read" in warning and report.startswith("redacted 1 secret") and not folder.exists()


def test_redact_follows_the_stores_policy_or_a_named_one(cli, refused, folder):
    folder.mkdir()
    settings = folder / "casstore.toml"
    settings.write_text('[redaction]\npatterns = { ticket = "T-[0-9]+" }\n')
    for options in ["--store", folder], ["--policy", settings]:
        assert cli("redact", *options, stdin="see T-42").out == "see [redacted:ticket]"
    settings.write_text("[redact]\npii = true\n")
    assert "invalid redact:" in refused("redact", "--policy", settings)


def test_redact_check_gives_places_and_a_status(cli):
    found = cli("redact", "--check", "--json", stdin=f"a\n{github_token()}\n", status=1)
    assert [(each["line"], each["start"]) for each in found.json] == [(2, 2)]
    assert "ghp_" not in cli("redact", "--check", stdin=github_token(), status=1).out
    assert cli("redact", "--check", stdin="plain").out == ""


def test_put_says_when_the_policy_keeps_no_content(cli, folder):
    folder.mkdir()
    (folder / "casstore.toml").write_text('[redaction]\nmode = "metadata-only"\n')
    assert "only the size and digest" in cli("put", "--store", folder, stdin="x").err
    assert cli("run", "--store", folder, "echo", "x").out.startswith("ctxp_")
