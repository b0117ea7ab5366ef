import re
from datetime import UTC, datetime, timedelta

import click
import pytest

import casstore
from casstore import Message
from casstore.cli.wording import parse_lifetime, parse_moment
from tests.support import DAY


def test_ls_covers_every_session_unless_the_options_name_fewer(cli, store, chat, clock):
    first = chat.put("a\nb\n", name="first").ref
    clock.now += DAY
    second = store.claim(casstore.Principal.mint("acme", "mine", "bob")).put("c").ref
    between = datetime.fromtimestamp(clock.now - 1, UTC).isoformat()
    assert cli("ls", "-q").out.split() == [first, second]
    for options in ["--subject", "alice"], ["--session", "chat-1"], ["--before", between]:
        assert cli("ls", "-q", *options).out.split() == [first]
    assert cli("ls", "-q", "--since", between).out.split() == [second]
    assert re.search(rf"{first}  \S+ \S+ +4 B +2  chat-1 +first\n", cli("ls").out)


def test_an_empty_listing_says_so_on_stderr(cli, chat):
    chat.put("x")
    listed = cli("ls", "--workspace", "other")
    assert (listed.out, listed.err) == ("", "no payloads\n")
    assert cli("sessions", "--subject", "bob", "--json").json == []


def test_a_table_fits_a_terminal_and_is_whole_in_a_pipe(cli, chat, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    chat.put("x", name="n" * 300)
    assert len(cli("ls", terminal=True).out.splitlines()[1]) == 80
    assert "n" * 300 in cli("ls").out


def test_sessions_lists_owners_and_inert_titles(cli, store, chat):
    chat.set_title("[red]Refund\u202e")
    store.session("other").put("x")
    heading, row = cli("sessions", "--workspace", "acme").out.splitlines()
    assert row.split()[:3] == ["chat-1", "acme", "alice"]
    assert row[heading.index("TITLE") :] == r"[red]Refund\u202e"


def test_sessions_and_log_read_a_frameworks_thread(cli, store):
    items = [
        {"role": "user", "content": "Where is\nmy order? " + "x" * 200},
        {"type": "function_call", "call_id": "c1", "name": "track", "arguments": '{"order":7}'},
    ]
    store.session("thread").records.write(
        put=[(("agents", "items"), ("b", at), each) for at, each in enumerate(items)]
    )
    assert re.search(r"  Where is my order\? x{58}\.\.\.\n", cli("sessions").out)
    assert cli("log", "thread", "--after", 1).out == (
        "assistant (tool_call)  #2  c1\n    name: track\n    input:\n      order: 7\n\n"
    )
    assert [each["kind"] for each in cli("log", "thread", "--json").json] == ["message", "tool_call"]
    assert cli("log", "thread", "--after", 2, "--json").json == []


def test_a_session_id_in_two_workspaces_needs_one_named(cli, refused, store):
    for workspace in "a", "b":
        store.session("chat", workspace=workspace).commit([Message("user", f"in {workspace}")])
    assert "workspace 'a' and 'b'" in refused("log", "chat")
    assert "in b" in cli("log", "chat", "--workspace", "b").out
    assert "no session 'chta'" in refused("log", "chta")


def bodies(result):
    return [re.sub("(?m)^    ", "", part) for part in re.split(r"(?m)^\S.*\n", result.out)[1:]]


def test_log_shows_each_kind_of_content_readably(cli, chat):
    gone = chat.put("to be revoked")
    call = {"name": "write", "input": {"path": "a.py", "text": "x = 1\ny = 2", "tags": ["a", 2]}}
    contents = [
        "Hello\nthere",
        {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "refusal": None},
        call,
        b"\xff\x00",
        gone,
    ]
    chat.commit([Message("user", content) for content in contents])
    chat.revoke(gone)
    assert bodies(cli("log", "chat-1")) == [
        "Hello\nthere\n\n",
        "Hi\n\n",
        "name: write\ninput:\n  path: a.py\n  text:\n    x = 1\n    y = 2\n  tags:\n    - a\n    - 2\n\n",
        "[2 bytes of binary data]\n\n",
        "[revoked]\n\n",
    ]
    assert cli("log", "chat-1", "-n", 3, "--json").json[0]["content"] == call


def test_log_shows_a_tool_call_without_its_apis_ids(cli, chat):
    call = {"type": "function_call", "call_id": "call_1", "name": "open", "input": {"id": 7}}
    chat.commit([Message("assistant", call, kind="tool_call")])
    assert bodies(cli("log", "chat-1")) == ["name: open\ninput:\n  id: 7\n\n"]


def test_log_shortens_a_long_message_and_says_how_to_get_it(cli, chat):
    text = "\n".join(map(str, range(100)))
    chat.commit([Message("tool", text, kind="tool_result"), Message("tool", chat.put("big\n" * 9999))])
    shown = cli("log", "chat-1")
    assert shown.out.startswith("tool (tool_result)  #1") and "\n    20\n" not in shown.out
    assert cli("get", re.search(r"casstore get (\w+)", shown.out)[1]).out == text
    assert "9999 lines" in bodies(shown)[1]
    assert bodies(cli("log", "chat-1", "--full"))[0] == text + "\n\n"


def test_content_cannot_drive_the_terminal_or_pass_for_a_heading_in_log(cli, chat):
    text = "a\x1b[2J\u2028\ud800\rb\nassistant  #2"
    chat.commit([Message("user\u202e", text)])
    shown = cli("log", "chat-1")
    assert shown.out.startswith(r"user\u202e  #1")
    assert bodies(shown) == [r"a\x1b[2J\u2028\ud800\rb" + "\nassistant  #2\n\n"]
    assert cli("log", "chat-1", "--json").json[0]["content"] == text


def test_log_shows_the_deepest_value_that_can_be_stored(cli, chat):
    value = "core"
    for _ in range(500):
        value = {"a": value}
    chat.commit([Message("tool", value)])
    assert "a: core" in cli("log", "chat-1", "--full").out
    assert '"a": "core"' in cli("log", "chat-1", "--json").out


@pytest.mark.parametrize(
    "text, days",
    [
        *[(text, 90) for text in ("90d", "90 days", " 90 DAYS ", "3 months", "3mo", "12w 6d", "12w6d")],
        *[(text, 1.5) for text in ("1.5d", "36h", "36 hrs", "1 day and 12 hours", "1d, 11h, 60m")],
        ("2 Years", 730),
    ],
)
def test_lifetimes_are_read_as_people_type_them(text, days):
    assert parse_lifetime(text) == days * DAY


@pytest.mark.parametrize(
    "text", ["", "90", "6m", "6 M", "-3d", "1,5d", "1,000 days", "3 ms", "d", "3d later"]
)
def test_an_unclear_lifetime_is_refused(text):
    with pytest.raises(click.UsageError):
        parse_lifetime(text)


@pytest.mark.parametrize(
    "text", ["2026-03-01", "2026/3/1", "20260301", "1 March 2026", "Mar 1st, 2026", "01-MAR-2026", "2026-03"]
)
def test_a_date_is_local_midnight(text):
    assert parse_moment(text) == datetime(2026, 3, 1).astimezone()


def test_a_time_may_have_a_clock_and_a_zone_or_be_relative():
    for text in "2026-03-01T14:30Z", "2026-03-01 14:30 UTC", "2026-03-01 16:30:00 +0200":
        assert parse_moment(text) == datetime(2026, 3, 1, 14, 30, tzinfo=UTC)
    assert parse_moment("March 1, 2026 2:30 pm") == datetime(2026, 3, 1, 14, 30).astimezone()
    start = datetime.now(UTC)
    assert start <= parse_moment("30m") + timedelta(minutes=30) <= datetime.now(UTC)
    assert start <= parse_moment("3 days ago") + timedelta(3) <= datetime.now(UTC)
    assert parse_moment("Yesterday") < parse_moment("today") <= parse_moment("now")


def test_an_unclear_date_is_refused_with_its_cause(refused):
    assert "the day or the month first" in refused("ls", "--since", "01/02/2026")
    for text in "2026-02-30", "soon", "999999999999 years":
        assert "is not a time" in refused("ls", "--since", text)


@pytest.mark.parametrize("command", ["sessions", "ls", "ls --session s1", "audit", "audit --session s1"])
def test_a_listing_says_how_to_go_on(cli, store, clock, command):
    for number in range(5):
        clock.now += 1
        session = store.session(f"s{number}")
        for ref in session.put_many(["a", "b", "c", "d"])[:3]:
            session.revoke(ref)
    asked, pages, rest = [*command.split(), "--json"], [], []
    while not pages or rest:
        result = cli(*asked, "--limit", 2, *rest)
        pages.append(result.json)
        rest = result.err.split()[-2:]
    assert len(pages[0]) == 2 and len(pages) > 1
    assert [item for page in pages for item in page] == cli(*asked).json
