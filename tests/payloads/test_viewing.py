import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casstore import PayloadRevoked, ValidationError
from casstore.blobs import grep
from tests.support import MIB, Child, noise, prose

PIECES = [b"a", b"err", b"\n", b"\r\n", "é".encode(), "😀".encode(), b"\xff", b"\xe2\x82", b"x" * 300, b" "]
awkward = st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join)


def pages_of(session, ref, max_bytes):
    offset = 0
    while offset is not None:
        page = session.page(ref, offset=offset, max_bytes=max_bytes)
        assert len(page.text.encode()) <= max_bytes
        yield page
        offset = page.next_offset


def lines_of(data):
    return [
        line.removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace") for line in io.BytesIO(data)
    ]


def test_a_file_reads_and_seeks_like_bytes_in_memory(chat):
    data = prose(5 * MIB)
    moves = [
        (0, 0, 10),
        (65530, 0, 20),
        (-5, 1, 3 * MIB),
        (-100, 2, 500),
        (9 * MIB, 0, 5),
        (MIB, 0, -1),
        (5, 0, 0),
    ]
    with chat.open(chat.put(data)) as file, io.BytesIO(data) as model:
        for offset, whence, size in moves:
            assert file.seek(offset, whence) == model.seek(offset, whence)
            assert file.read(size) == model.read(size)
            assert (file.readline(), file.readline(3), file.tell()) == (
                model.readline(),
                model.readline(3),
                model.tell(),
            )
        file.seek(0)
        assert list(file) == io.BytesIO(data).readlines()
        file.seek(0)
        assert io.TextIOWrapper(file).read() == data.decode()
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_open_files_and_searches_stop_when_another_process_revokes(chat):
    ref = chat.put(prose(100_000))
    file, hits = chat.open(ref), chat.grep(ref, "e")
    assert file.read(10) and next(hits)
    Child(chat.revoke, ref).result()
    for read in lambda: file.read(10), file.readline, lambda: next(hits):
        with pytest.raises(PayloadRevoked):
            read()


def test_pages_of_one_huge_line_join_to_it(chat):
    text = "é😀abc" * 550_000
    assert "".join(page.text for page in pages_of(chat, chat.put(text), 16384)) == text


def test_pages_join_and_count_lines_whatever_the_bytes(chat):
    @settings(max_examples=150)
    @given(awkward, st.integers(4, 40))
    def check(data, max_bytes):
        pages = list(pages_of(chat, chat.put(data), max_bytes))
        assert "".join(page.text for page in pages) == data.decode(errors="replace")
        assert [page.line for page in pages] == [data.count(b"\n", 0, page.offset) + 1 for page in pages]

    check()


def test_a_page_can_start_at_any_line(chat):
    lines = [b"line %d\n" % number for number in range(1, 700_001)]
    ref = chat.put(lines)
    for number in 1, 2, 6665, 6666, 333_333, 700_000:
        page = chat.page(ref, line=number, max_bytes=len(lines[number - 1]) + 1)
        assert (page.text.encode(), page.line) == (lines[number - 1], number)
    past = chat.page(ref, line=700_002)
    assert (past.text, past.next_offset) == ("", None)


@pytest.mark.parametrize(
    "options", [{"line": 0}, {"offset": -1}, {"line": 1, "offset": 0}, {"max_bytes": 3}, {"line": "1"}]
)
def test_a_bad_page_request_is_refused(chat, options):
    with pytest.raises(ValidationError):
        chat.page(chat.put("text"), **options)


def test_a_preview_fits_and_never_splits_a_character(chat):
    ref = chat.put("😀" * 5000)
    for max_bytes in range(128, 200):
        text = chat.preview(ref, max_bytes)
        assert len(text.encode()) <= max_bytes
        assert "😀" in text and "\ufffd" not in text
    assert len(chat.preview(chat.put(noise(5000)), 300).encode()) <= 300


def test_a_preview_shows_both_ends_and_the_true_size(chat):
    data = b"first\n" + prose(MIB) + b"\nlast\n"
    ref = chat.put(data)
    heading, *lines = chat.preview(ref).splitlines()
    assert heading == f"[{ref}: {len(data)} bytes, {len(data.splitlines())} lines]"
    assert (lines[0], lines[-1]) == ("1: first", f"{len(data.splitlines())}: last")
    assert chat.preview(chat.put("short")).endswith("1 line]\nshort")


def test_grep_finds_the_one_error_deep_in_a_log(chat):
    before = prose(15 * MIB) + b"\n"
    ref = chat.put(before + b"FATAL: disk 7\n" + prose(5 * MIB))
    for pattern in "FATAL", r"^FATAL.*\d$":
        (hit,) = chat.grep(ref, pattern)
        assert (hit.line, hit.offset, hit.text) == (before.count(b"\n") + 1, len(before), "FATAL: disk 7")


@pytest.mark.parametrize("pattern", ["err", "", "^$", "^a", "r$", "a.*err", "^[^x]+$", "é ?a", "^.a", "$"])
def test_grep_agrees_with_a_search_of_each_line(chat, monkeypatch, pattern):
    monkeypatch.setattr(grep, "BLOCK_BYTES", 16)
    monkeypatch.setattr(grep, "_WORTH_SCANNING_BYTES", 8)

    @settings(max_examples=40)
    @given(awkward.filter(lambda data: b"\xe2" not in data), st.integers(0, 2), st.integers(1, 3))
    def check(data, context, start_line):
        lines = lines_of(data)
        expected = [
            (n + 1, line, tuple(lines[max(n - context, 0) : n]), tuple(lines[n + 1 : n + 1 + context]))
            for n, line in enumerate(lines)
            if n + 1 >= start_line and re.search(pattern, line)
        ]
        hits = chat.grep(
            chat.put(data), pattern, context=context, start_line=start_line, max_line_bytes=99_999
        )
        assert [(hit.line, hit.text, hit.before, hit.after) for hit in hits] == expected

    check()


@pytest.mark.parametrize("wanted", [b"q", b"a.c(\0\xff", b"ab" * 50 + b"!"])
def test_grep_finds_a_literal_wherever_it_lies_in_a_large_payload(chat, wanted):
    data = bytearray((wanted[:-1].ljust(127) + b"\n") * (4 * MIB // 128))
    places = [0, 5 * 128, MIB + 128, 2 * MIB - len(wanted) // 2, len(data) - len(wanted)]
    for place in places:
        data[place : place + len(wanted)] = wanted
    hits = chat.grep(chat.put(data), wanted, literal=True)
    assert [hit.line for hit in hits] == [data.count(b"\n", 0, place) + 1 for place in places]


def test_grep_anchors_the_text_to_each_line(chat):
    ref = chat.put("a\r\nba\nab\n\\Aa\n")
    for pattern, lines in (r"\Aa", [1, 3]), (r"a\z", [1, 2, 4]), (r"\\Aa", [4]), (r"\Q\A\Ea", [4]):
        assert [hit.line for hit in chat.grep(ref, pattern)] == lines


def test_grep_options(chat):
    ref = chat.put("a.c\nabc\nÉCOLE\nA.C\n")

    def lines(pattern, **options):
        return [hit.line for hit in chat.grep(ref, pattern, **options)]

    assert lines("a.c") == [1, 2]
    assert lines("a.c", literal=True) == [1]
    assert lines("a.c", literal=True, ignore_case=True) == [1, 4]
    assert lines("école", ignore_case=True) == [3]
    assert lines(".", limit=2) == [1, 2]
    assert lines(r"c\sa") == []


def test_grep_shows_the_match_within_a_line_of_any_length(chat):
    data = b"x" * (16 * MIB - 3) + b"needle" + b"x" * (20 * MIB) + b"needle" + b"y\nlast needle"
    ref = chat.put(data)
    first, again, second = chat.grep(ref, "needle", max_line_bytes=100)
    assert "needle" in first.text and data[first.offset :][:100].decode() == first.text
    assert (again.line, again.text) == (1, "x" * 25 + "needley")
    assert (first.line, second.line, second.text) == (1, 2, "last needle")
    assert list(chat.grep(ref, "x$")) == list(chat.grep(ref, "^xn")) == []


def test_grep_takes_linear_time_on_a_pattern_that_backtracks_elsewhere(chat):
    assert list(chat.grep(chat.put("a" * 100_000), "(a+)+b")) == []


@pytest.mark.parametrize("pattern", ["(secret", "secret(?=a)", "secret\nb", 7])
def test_an_invalid_pattern_is_refused_at_once_and_not_repeated(chat, pattern, capfd):
    with pytest.raises(ValidationError) as caught:
        chat.grep(chat.put("text"), pattern)
    assert caught.value.field == "pattern"
    assert "secret" not in str(caught.value) + capfd.readouterr().err


def test_grep_gives_context_from_far_beyond_its_window(chat):
    lines = [f"line {number} " + "x" * (90_000 if number % 9000 == 0 else 30) for number in range(100_000)]
    (hit,) = chat.grep(chat.put("\n".join(lines)), "line 60001 ", context=45_000, max_line_bytes=50)
    shown = [line[:50] for line in lines]
    assert (list(hit.before), list(hit.after)) == (shown[15_001:60_001], shown[60_002:])


def test_every_match_on_a_long_line_is_in_some_hit(chat):
    @settings(max_examples=60)
    @given(st.lists(st.integers(0, 300), min_size=1, max_size=20), st.sampled_from(["failed", r"failed\d+;"]))
    def check(gaps, pattern):
        data = "".join(f"{'é' * gap}failed{number};" for number, gap in enumerate(gaps)).encode()
        hits = list(chat.grep(chat.put(data), pattern, max_line_bytes=100))
        assert all(data.startswith(hit.text.encode(), hit.offset) for hit in hits)
        spans = [(hit.offset, hit.offset + len(hit.text.encode())) for hit in hits]
        for match in re.finditer(pattern.encode(), data):
            assert any(start <= match.start() and match.end() <= stop for start, stop in spans)
        assert len(hits) <= len(gaps)

    check()


def test_colours_are_neither_shown_nor_in_a_patterns_way(chat):
    lines = [b"\x1b[1;31merror\x1b[0m\x1b[K: unit \x1b[1m%d\x1b[0m\n" % n for n in range(50_000)]
    ref = chat.put(lines)
    for pattern in "error: unit 40000", r"^error: unit 40{4}$":
        (hit,) = chat.grep(ref, pattern, context=1)
        assert (hit.line, hit.offset) == (40_001, len(b"".join(lines[:40_000])))
        assert (hit.before, hit.text) == (("error: unit 39999",), "error: unit 40000")
    assert list(chat.grep(ref, "31m")) == []
    for max_bytes in 5, 100:
        pages = pages_of(chat, chat.put(lines[:200]), max_bytes)
        assert "".join(page.text for page in pages) == "".join(f"error: unit {n}\n" for n in range(200))
    data = b"\x1b[2mx\x1b[0m" * 900 + b"needle"
    (hit,) = chat.grep(chat.put(data), "needle", max_line_bytes=40)
    assert chat.page(chat.put(data), offset=hit.offset).text == hit.text == "x" * 10 + "needle"


def test_a_progress_bar_leaves_its_last_frame_and_any_message_among_the_frames(chat):
    frames = [f"Receiving objects: {n // 4}% ({n}/400)" for n in range(1, 401)]
    data = "\r".join([*frames[:200], "fatal: early EOF", *frames[200:]]) + "\r\n"
    ref, left = chat.put(data), f"fatal: early EOF\r{frames[-1]}"
    assert chat.page(ref).text == left + "\r\n"
    assert [hit.text for hit in chat.grep(ref, "fatal|50%")] == [left]
    assert chat.preview(ref).endswith(f"]\nfatal: early EOF\n{frames[-1]}\n")
    assert chat.get(ref) == data.encode()
    assert chat.page(chat.put("one\rtwo\r1,2\r3,4\r")).text == "one\rtwo\r1,2\r3,4\r"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_a_mark_reads_as_text(chat, encoding):
    before = "上😀 a line\r\n" * 50_000  # The first character holds a newline's byte.
    text = before + "Error: no drive\r\nthe end\r\n"
    data = f"\ufeff{text}".encode(encoding)
    ref = chat.put(data)
    (hit,) = chat.grep(ref, "^Error", context=1)
    assert (hit.line, hit.offset) == (50_001, 2 + len(before.encode(encoding)))
    assert (hit.before, hit.text, hit.after) == (("上😀 a line",), "Error: no drive", ("the end",))
    assert chat.page(ref, offset=hit.offset) == chat.page(ref, line=hit.line)
    assert chat.page(ref, line=hit.line).text == text[len(before) :]
    assert "".join(page.text for page in pages_of(chat, ref, 200_000)) == text
    assert "50002 lines]" in chat.preview(ref) and "\n50001: Error: no drive\n" in chat.preview(ref)
    assert chat.get(ref) == data


@pytest.mark.parametrize("row", ["{0},item,{0}", "item,{0}%", "item\t1/{0}", "on 1/2/{0}", "part{0} is 5 MB"])
def test_records_that_end_in_carriage_returns_are_all_kept(chat, row):
    data = "".join(row.format(n) + "\r" for n in range(60))
    ref = chat.put(data)
    assert chat.page(ref).text == data
    assert len(list(chat.grep(ref, row.format(30), literal=True))) == 1
    assert chat.preview(ref).endswith(data.replace("\r", "\n"))


def test_a_frame_that_speaks_of_failure_is_kept(chat):
    frames = [f"{n}/99 part{n}.bin {'FAILED' if n in (20, 30) else 'ok'}" for n in range(100)]
    assert chat.page(chat.put("\r".join(frames))).text.split("\r") == [frames[20], frames[30], frames[99]]


def test_a_small_result_is_offloaded_as_a_person_would_see_it(chat):
    assert chat.offload("\x1b[31mred\x1b[0m\r\n1%\r100%\n").text == "red\r\n100%\n"
