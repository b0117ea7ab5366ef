"""The files in `logs/` are what real tools printed about a small, broken project, less its folder's path."""

import difflib
import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casstore.payloads import logs
from tests.support import MIB, noise

pytestmark = pytest.mark.engine("lmdb")  # Nothing here depends on the engine.

LOGS = Path(__file__).with_name("logs")
FACTS = {
    "pytest": ["test_cart.py::test_discount_applies_once", "assert 20 == 25", "KeyError: 'EUR'", "2 failed"],
    "make": ["price.c:2:39: error:", "return c->totl;", "price.o] Error 1"],
    "cargo": ["error[E0308]: mismatched types", "src/lib.rs:1:34", "expected `String`, found `u32`"],
    "cargo-test": ["total_adds_tax ... FAILED", "src/lib.rs:3:31", "left: 20", "right: 12", "1 failed"],
    "mypy": ["cart.py:2: error:", "Found 1 error"],
    "ruff": ["`os` imported but unused", "cart.py:3:8"],
    "node": ["not ok 5 - rounds the total", "0.30000000000000004", "cart.test.js:3"],
    "javac": ["Cart.java:2: error: cannot find symbol", "variable prices"],
    "tsc": ["cart.ts:1:7 - error TS2322"],
    "maven": ["'dependencies.dependency.version' for shop:prices:jar is missing"],
}
ROW = re.compile(r"(\d+)(?: \(offset (\d+)\): \[\.\.\.\]|: )(.*?)(\[\.\.\.\])?(?: \[\+\d+[^]]*\])?")


def printed(tool):
    return (LOGS / f"{tool}.txt").read_text()


def chatter(seed, lines):
    rng = random.Random(seed)
    words = ["fetch", "cache", "unpack", "link", "index", "wheel", "layer", "remote", "object", "config"]
    return "".join(" ".join(rng.choices(words, k=6)) + "\n" for _ in range(lines))


def job(output, status):
    """A step among others, as GitHub Actions logs it. Its set-up and clean-up print harmless errors."""
    steps = [
        "##[group]Run ./prepare\n##[endgroup]\n" + chatter(1, 900),
        "fatal: no tag here\nError: the cache is cold\n" + chatter(2, 300),
        '##[group]Run ./check\n\x1b[36;1m./check || echo "error: unused"\x1b[0m\nshell: bash\n##[endgroup]\n',
        chatter(3, 400) + output.rstrip("\n") + "\n",
        f"##[error]Process completed with exit code {status}.\n" if status else "",
        "Post job cleanup.\n" + chatter(4, 100) + "error: could not save the cache\n" + chatter(5, 100),
    ]
    lines = "".join(steps).splitlines()
    return "".join(f"2026-03-01T10:00:{n % 60:02}.{n:07}Z {line}\n" for n, line in enumerate(lines))


def body(chat, data, max_bytes=2048):
    preview = chat.preview(chat.put(data), max_bytes)
    assert len(preview.encode()) <= max_bytes
    return preview.partition("\n")[2]


def check_rows(shown, data):
    """Each excerpt is where it says that it is, and each gap is marked."""
    lines, last, has_gap = data.removesuffix(b"\n").split(b"\n"), 0, False
    for row in shown.splitlines():
        if not (match := ROW.fullmatch(row)):
            has_gap = row == "[...]"
            assert has_gap or not last
            continue
        number, offset, text, cut = int(match[1]), match[2], match[3].encode(), match[4]
        assert has_gap == (number > last + 1)
        source = data[int(offset) :].partition(b"\n")[0] if offset else lines[number - 1]
        assert source.startswith(text) if cut else source == text
        assert not offset or data.count(b"\n", 0, int(offset)) + 1 == number
        last, has_gap = number, False
    assert has_gap == (last < len(lines))


@pytest.mark.parametrize("tool", FACTS)
def test_a_preview_shows_why_a_tool_failed(chat, tool):
    in_a_job = body(chat, job(printed(tool), 1))
    for shown in in_a_job, body(chat, chatter(1, 2000) + printed(tool) + chatter(2, 2000)):
        assert [fact for fact in FACTS[tool] if fact not in shown] == []
    assert "Run ./check" in in_a_job and "exit code 1" in in_a_job
    assert not re.search("2026-|\x1b|no tag|cache is cold|could not save", in_a_job)


def test_a_build_that_passed_does_not_look_like_a_failure(chat):
    output = "ValueError: as this test expects\n" + printed("pytest-passed")
    for log in job(output, 0), chatter(1, 500) + output + chatter(2, 500):
        shown = body(chat, log)
        assert "32 passed" in shown and not re.search("(?i)error|fatal", shown)


def test_a_failure_in_no_known_words_is_shown_by_what_came_last(chat):
    assert "src/cart.js" in body(chat, job("Format these:\nsrc/cart.js\n\nThank you.", 1))


def test_a_step_that_fails_for_an_earlier_one_does_not_hide_it(chat):
    output = printed("pytest") + chatter(6, 300) + "##[group]Run exit 1\n##[endgroup]"
    assert "test_cart.py::test_discount_applies_once" in body(chat, job(output, 1))


def test_the_first_cause_and_the_summary_survive_a_flood_of_errors(chat):
    flood = "".join(
        f"use.c:{n}:1: error: {line}" + "\n" for n, line in enumerate(chatter(1, 9000).splitlines())
    )
    shown = body(chat, f"{chatter(2, 99)}a.h:1:1: error: unknown type\n{flood}9001 errors.\n{chatter(3, 99)}")
    assert "100: a.h:1:1: error: unknown type" in shown and "9001 errors." in shown


def test_of_totals_that_differ_only_in_digits_the_last_that_failed_is_shown(chat):
    totals = "4 passed, 0 failed", "5 passed, 1 failed", "9 passed, 2 failed", "3 passed, 0 failed"
    assert "9 passed, 2 failed" in body(chat, "".join(f"{total}\n{chatter(1, 300)}" for total in totals))


def test_chatter_that_looks_like_errors_leaves_room_for_the_failed_test(chat):
    chatty = [f"ERROR could not reach {line}\n{chatter(1, 30)}" for line in chatter(2, 200).splitlines()]
    shown = body(chat, job("".join([*chatty[:100], printed("cargo-test"), *chatty[100:]]), 101))
    assert [fact for fact in FACTS["cargo-test"] if fact not in shown] == []


def test_lines_that_differ_only_in_digits_are_folded_and_counted(chat):
    units = "".join(f"compiling unit {n}\n" for n in range(5000))
    retries = "".join(f"error: try {n} timed out\n{chatter(n, 9)}" for n in range(70))
    assert "1: compiling unit 0 [+4999 like it]\n[...]\n5001: linking\n" in body(
        chat, f"{units}linking\n{chatter(1, 500)}"
    )
    assert "error: try 0 timed out [+69 like it]" in body(chat, units + retries)
    assert body(chat, "same\n" * 50_000) == "1: same\n[...]\n50000: same [+49998 like it]\n"
    assert "or more like it]" in body(chat, "same\n" * 500_000)


def test_a_label_that_every_line_has_is_given_once(chat):
    lines = (chatter(1, 500) + "panic: no route\n" + chatter(2, 500)).splitlines()
    shown = body(chat, "".join(f"web-1  | 2026-03-01 10:00:00,123 {line}\n" for line in lines))
    assert shown.count("web-1") == 1 and "\n501: panic: no route\n" in shown


def test_only_the_ends_of_a_huge_log_are_searched_and_the_preview_says_so(chat, monkeypatch):
    monkeypatch.setattr(logs, "SEARCHED_BYTES", 4 * MIB)
    filler = chatter(1, 1000) * 60
    data = f"{chatter(2, 99)}error: early\n{filler}error: midway\n{filler * 2}error: late\n{chatter(3, 99)}"
    shown = body(chat, data)
    assert "error: early" in shown and "error: late" in shown and "midway" not in shown
    assert "only the first 1 and last 3 MiB" in shown
    check_rows(shown, data.encode())


@pytest.mark.parametrize("form", ["one line", "indented", "lines"])
def test_json_shows_its_shape_a_typical_item_and_those_that_stand_out(chat, form):
    items = [{"id": n, "state": "ok", "note": f"note {n}", "owner": {"team": "a"}} for n in range(3000)]
    items[700]["owner"] = {"team": "zebra"}
    items[1500]["note"] = "the upload failed"
    items[2111] |= {"state": "lost", "reason": "disk is full"}
    data = json.dumps({"total": 3000, "jobs": items}, indent=2 if form == "indented" else None)
    if form == "lines":
        data = "".join(json.dumps(item) + "\n" for item in items)
    shown = body(chat, data)
    assert ("3000 items" if form == "lines" else ".jobs: an array of 3000") in shown
    for fact in (
        '.state: "ok" in 2999, "lost" in 1',
        '"id": 0',
        '"id": 2111',
        "zebra",
        "disk is",
        "upload failed",
    ):
        assert fact in shown
    check_rows(shown, data.encode())


def test_an_error_within_a_long_string_of_json_is_shown(chat):
    data = json.dumps({"status": 2, "stdout": chatter(1, 500) + "error: no such target\n" + chatter(2, 500)})
    shown = body(chat, data)
    assert ".status: 2" in shown and "error: no such target" in shown
    check_rows(shown, data.encode())


@pytest.mark.parametrize(
    "data",
    [
        '{"a": ' + "[" * 9000 + "]" * 9000 + "}",
        '{"a": 1, "b": "' + "x" * 9000,
        '{"a": 1e999}\n' * 900,
        "[1," * 9000,
    ],
    ids=["deep", "cut short", "out of range", "never closed"],
)
def test_what_only_looks_like_json_is_shown_as_text(chat, data):
    check_rows(body(chat, data), data.encode())


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_table_shows_its_header_some_rows_and_their_count(chat, delimiter):
    rows = [("id", "time", "city"), *((str(n), "2026-03-01 10:00:00", "Lyon") for n in range(900))]
    data = "".join(delimiter.join(row) + "\n" for row in rows)
    shown = body(chat, data)
    assert shown.startswith(f"[a table of 3 columns, with 900 lines below its header]\n1: id{delimiter}")
    assert f"\n3: 1{delimiter}2026" in shown and "\n901: 899" in shown
    check_rows(shown, data.encode())


@pytest.mark.parametrize("heading", ["", "diff --git a/{0} b/{0}\nindex 1a..2b 100644\n"])
def test_a_diff_shows_how_much_changed_in_each_file(chat, heading):
    def diff(name, added, removed):
        old, new = [f"old {n}\n" for n in range(removed)], [f"error: {n}\n" for n in range(added)]
        return heading.format(name) + "".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"))

    data = diff("cart.py", 400, 3) + diff("tax.py", 1, 2) + diff("user.py", 0, 500)
    shown = body(chat, data)
    for fact in "3 files, +401 -505", "cart.py [+400 -3]", "tax.py [+1 -2]", "user.py [+0 -500]":
        assert fact in shown
    check_rows(shown, data.encode())


def test_binary_data_is_only_named(chat):
    assert body(chat, noise(50_000)) == body(chat, b"\x7fELF" + bytes(60)) == "[binary data]\n"
    assert "caf\ufffd" in body(chat, b"caf\xe9\n" * 900)


def test_every_excerpt_is_verbatim_and_every_gap_is_marked(chat):
    pieces = [
        "a",
        "\n",
        "\n\n",
        "error: x\n",
        "FAILED b\n",
        "é😀",
        "y" * 700,
        "w " * 3000,
        "unit 1\n" * 150,
        "3",
    ]

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(pieces), max_size=30).map("".join), st.integers(128, 3000))
    def check(text, max_bytes):
        if (shown := body(chat, text, max_bytes)) != text:
            check_rows(shown, text.encode())

    check()


def test_a_preview_fits_and_cannot_drive_a_terminal_whatever_the_bytes(chat):
    starts = [
        b"",
        b'{"a":"',
        b'[{"\\u001b":1},',
        b"\xff\xfe",
        b"a,b\n1,2\n1,2\n1,2\n",
        b"--- a\n+++ b\n@@ -1\n",
    ]
    pieces = [
        b"\x1b[31m",
        b"\x1b",
        b"\x1b]0;t\x07",
        b"\r",
        b"\n",
        b"\xc2\x9b",
        "\u202e".encode(),
        b"\xff" * 99,
    ]
    pieces += [b"error: x", b"text " * 90, b'"}', b'{"\\u009b":"\\u202e"}]', b"\x07"]

    @settings(max_examples=200)
    @given(st.sampled_from(starts), st.lists(st.sampled_from(pieces), max_size=40), st.integers(128, 900))
    def check(start, rest, max_bytes):
        assert not re.search("[\0-\b\v-\x1f\x7f-\x9f\u202e]", body(chat, start + b"".join(rest), max_bytes))

    check()


def test_the_guide_shows_what_a_preview_gives(chat):
    guide = (Path(__file__).parents[2] / "docs" / "guide.md").read_text()
    assert body(chat, printed("make"), 520) in guide


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "done\n"), ("", '{"id": 900, "no'), ("starting\n", ""), ("", "Traceback:\n  f()\nKeyError: 'a'\n")],
)
def test_json_lines_may_have_other_lines_among_them(chat, before, after):
    items = [{"id": n, "error" if n == 300 else "note": "boom" if n == 300 else "ok"} for n in range(900)]
    data = before + "".join(json.dumps(item) + "\n" for item in items) + after
    shown = body(chat, data)
    assert "900 items" in shown and '301: {"id": 300' in shown.replace("302:", "301:")
    assert (before + after).splitlines()[-1] in shown
    check_rows(shown, data.encode())


def test_a_diff_hides_neither_a_failed_build_nor_a_binary_file(chat):
    diff = "".join(
        f"diff --git a/{n} b/{n}\n--- a/{n}\n+++ b/{n}\n@@ -1 +1 @@\n+error: x\n" for n in range(200)
    )
    shown = body(chat, diff + chatter(1, 99) + printed("make") + chatter(2, 99))
    assert "200 files" in shown and FACTS["make"][0] in shown and "error: x" not in shown
    binary = "diff --git a/p b/p\nindex 1..2\nBinary files a/p and b/p differ\n"
    assert "a/p b/p [binary]" in body(chat, binary + "--- a\n+++ b\n@@ -1 +1 @@\n" + "+x\n" * 900)


@pytest.mark.parametrize("state", ["FAILED", "failed", "error"])
def test_a_table_shows_its_one_failed_row(chat, state):
    rows = "".join(f"{n},{state if n == 400 else 'ok'},not found\n" for n in range(900))
    assert f"402: 400,{state}," in body(chat, "id,state,cache\n" + rows)


@pytest.mark.parametrize("odd", [0, 2, 250, 460, 499])
def test_folding_keeps_a_rare_status_and_counts_each_line_once(chat, odd):
    shown = body(chat, "".join(f"GET /x HTTP/1.1 {500 if n == odd else 200} {n}\n" for n in range(500)))
    assert f"{odd + 1}: GET /x HTTP/1.1 500 {odd}\n" in shown
    assert shown.count("GET") + sum(map(int, re.findall(r"\+(\d+) like", shown))) == 500


def test_a_failure_that_is_counted_is_not_shown_again(chat):
    shown = body(chat, "".join(f"error: try {n} timed out\n" for n in range(500)))
    assert shown.count("timed out") + sum(map(int, re.findall(r"\+(\d+) like", shown))) == 500


def test_a_line_without_the_common_label_is_marked(chat):
    web = "".join(f"web-1 | {line}\n" for line in chatter(1, 500).splitlines())
    assert "501: [no label] db-1 | panic: no disk\n" in body(chat, f"{web}db-1 | panic: no disk\n{web}")


def test_records_that_end_in_carriage_returns_get_a_row_each(chat):
    shown = body(chat, "".join(f"copying {n} {'FAILED' if n == 400 else 'ok'}\r" for n in range(900)))
    assert "\n1: copying 1 ok\n" in shown and "\n1: copying 400 FAILED\n" in shown


def test_a_large_budget_holds_any_number_of_long_runs(chat):
    data = "".join(f"GET {200 if n % 102 else 404}\n" for n in range(61_000))
    assert body(chat, data, 100_000).count("GET 404") == 599
