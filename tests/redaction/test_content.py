"""What stays true of content of any kind and size, however it arrives."""

import io
import json
import random
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casstore_redaction import Policy, ValidationError
from casstore_redaction.blocks import BLOCK, MARGIN
from casstore_redaction.finder import RuleSet
from casstore_redaction.rules import builtin_rules
from casstore_redaction.scanner import LazyScanner, Scanner
from fuzz import redaction as target

from .cases import SETTINGS, fill, private_key, templates
from .support import MARKED_TOKEN, PASSWORD, TOKEN, redacted, streamed

POLICY = Policy()
LINES = [fill(template).text.encode() for name in ("secrets", "harmless") for template in templates(name)]
CONTENT = st.lists(
    st.sampled_from(LINES) | st.sampled_from([*target.TOKENS, b"\n", b" "]) | st.binary(max_size=6),
    max_size=6,
).map(b"".join)


def padding(size):
    return (b"an ordinary line of output\n" * (size // 27 + 1))[-size:]


@settings(max_examples=400)
@given(choice=st.integers(0, 29), content=CONTENT)
def test_the_fuzzers_properties_hold_for_spliced_cases(choice, content):
    target.check(bytes([choice]) + content)


@settings(max_examples=25)
@given(content=CONTENT, shift=st.integers(0, 200), sizes=st.lists(st.integers(0, BLOCK), max_size=5))
def test_a_split_never_changes_the_result(content, shift, sizes):
    data = padding(BLOCK - shift) + content + padding(2 * MARGIN)
    assert streamed(POLICY, data, sizes) == POLICY.sanitize(data)


def test_a_secret_split_between_writes_gets_the_same_ref(store):
    session, data = store.session("s"), f"deploying with {TOKEN} now\n".encode()
    whole = session.put(data)
    assert {session.put(iter([data[:cut], data[cut:]])) for cut in range(len(data))} == {whole}
    assert session.get(whole) == f"deploying with {MARKED_TOKEN} now\n".encode()


@pytest.mark.parametrize("secret", [TOKEN, f"DB_PASSWORD={PASSWORD}", private_key("PRIVATE KEY", 50).text])
@pytest.mark.parametrize("edge", [BLOCK, BLOCK + MARGIN, 2 * BLOCK])
def test_a_secret_on_the_edge_of_a_block_goes_once(secret, edge):
    alone = POLICY.sanitize(secret.encode())
    for shift in (0, 2, len(secret) // 2, len(secret) - 1):
        before, after = padding(edge - shift), b"\n" + padding(2 * MARGIN)
        result = POLICY.sanitize(before + secret.encode() + after)
        assert result.counts == alone.counts
        assert result.data == before + alone.data + after


def test_a_stream_holds_back_a_bounded_amount():
    stream, piece = POLICY.stream(), padding(1 << 20)
    given_back = sum(len(part.data) for _ in range(12) for part in stream.feed(piece))
    assert 12 * len(piece) - given_back <= BLOCK + 2 * MARGIN


def test_a_stream_copies_a_buffer_that_its_owner_reuses():
    stream, buffer = POLICY.stream(), bytearray(b"a" * 5000)
    stream.feed(buffer)
    buffer[:] = b"b" * 5000
    assert stream.finish()[0].data == b"a" * 5000
    with pytest.raises(ValidationError, match="finished"):
        stream.feed(b"more")


@pytest.mark.parametrize("depth", range(1, 5))
def test_json_parses_at_every_depth(depth):
    value = f'export DB_PASSWORD="{PASSWORD}"\n{TOKEN}'
    for _ in range(depth):
        value = json.dumps({"output": value})
    value = redacted(POLICY, value)
    for _ in range(depth):
        value = json.loads(value)["output"]
    assert value == f'export DB_PASSWORD="[redacted:password]"\n{MARKED_TOKEN}'


def test_large_json_lines_parse():
    rng = random.Random(1)
    lines = [json.dumps({"n": n, "text": "x " * 900 + rng.choice(LINES).decode()}) for n in range(1500)]
    output = redacted(POLICY, "\n".join(lines))
    assert [json.loads(line)["n"] for line in output.split("\n")] == list(range(1500))
    assert output.count("[redacted:") > 700


@pytest.mark.parametrize("copies", [1, 3000])
def test_messagepack_keeps_its_shape(copies):
    entry = {"password": PASSWORD, "n": 97, "log": "y " * 400 + TOKEN, "flags": [65, 66, None]}
    masked = entry | {"password": "*" * len(PASSWORD), "log": "y " * 400 + "*" * len(TOKEN)}
    assert POLICY.redact(msgspec.msgpack.encode([entry] * copies)) == msgspec.msgpack.encode(
        [masked] * copies
    )


def test_a_tar_file_stays_readable():
    files = {".env": f"DB_PASSWORD={PASSWORD}", "notes": f"{TOKEN}\n", "last": "kept"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    with tarfile.open(fileobj=io.BytesIO(POLICY.redact(packed.getvalue()))) as archive:
        contents = [archive.extractfile(name).read() for name in files]
    assert contents == [b"DB_PASSWORD=" + b"*" * len(PASSWORD), b"*" * len(TOKEN) + b"\n", b"kept"]


@pytest.mark.parametrize(
    "data", [b"", b"\0", b"\xff\xfe\r\n", random.Random(1).randbytes(3 * BLOCK)], ids=len
)
def test_clean_content_comes_back_as_it_is(data):
    assert POLICY.redact(data) is data


def test_large_base64_media_is_untouched():
    image = msgspec.json.encode({"type": "image", "data": random.Random(2).randbytes(12 << 20)})
    assert POLICY.findings(image) == []


@pytest.mark.parametrize(
    ("opening", "unit", "size"),
    [
        (b"-----BEGIN " + b"PRIVATE KEY-----\n", b"and then some prose\n", 1 << 20),
        (b"", b"A", 10 << 20),
        (b"", b"7", 1 << 20),
        (b"", b"\\", 1 << 18),
        (b"", b"-----BEGIN " + b"PRIVATE KEY-----\n", 1 << 16),
        (b"", b"API_KEY=", 1 << 14),
        (b"", b"glpat-", 1 << 16),
        (b"", b"://a:b", 1 << 18),
        (b"", b"password: |\n ", 1 << 15),
    ],
)
def test_near_matches_cost_no_more_than_their_length_and_later_text_survives(opening, unit, size):
    def cost(size):
        data = opening + unit * (size // len(unit)) + f"\nlater text {TOKEN}".encode()
        start = time.process_time()
        assert policy.redact(data).endswith(f"\nlater text {MARKED_TOKEN}".encode())
        return time.process_time() - start

    policy = Policy(pii=True)
    cost(size // 8)
    # A quadratic cost would be 64 times as much. Processor time, and the allowance, keep load out of it.
    # One try may also pay for compiling the rules, or for a collection of garbage.
    assert any(cost(size) < 24 * cost(size // 8) + 0.25 for _ in range(3))


@pytest.mark.parametrize("unit", ["\n", "\r\n", "\\n", "\\", " ", "\n+", "\n1\t", "\\\n", '"', "@"])
def test_a_run_of_separators_after_a_name_causes_no_backtracking(unit):
    start = time.process_time()
    for template in templates("secrets")[::3]:
        case = fill(template)
        POLICY.redact((case.parts[0] + unit * 70 + "".join(case.parts[1:])).encode())
    assert time.process_time() - start < 5  # it takes a hundredth of that, and backtracking would take years


def test_a_young_process_sees_the_hits_that_an_old_one_does(monkeypatch):
    monkeypatch.setattr(LazyScanner, "_PATIENCE", 1 << 60)
    monkeypatch.setattr(LazyScanner, "_LEAST_CHARGE", 0)
    young, old = (RuleSet(builtin_rules(), scanner) for scanner in (LazyScanner, Scanner))
    cases = [setting(fill(template)) for template in templates("secrets") for setting in SETTINGS.values()]
    texts = [case.text.encode() for case in cases]
    for text in [*texts, *(text.replace(b" ", b"\v") for text in LINES), TOKEN.encode("utf-16"), b""]:
        assert sorted(young.scan(text)) == sorted(old.scan(text))


def test_a_short_process_needs_no_store_and_compiles_no_database():
    program = f"""
import sys
from casstore_redaction import Policy, scanner
del scanner.Scanner
print(Policy().redact(b"password: {PASSWORD}").decode(), "casstore_index" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "password: [redacted:password] False\n"


def test_threads_that_start_together_compile_the_rules_once():
    program = """
from concurrent.futures import ThreadPoolExecutor
from casstore_redaction import Policy, scanner
compiled, compile = [], scanner.Scanner
scanner.Scanner = lambda *given: compiled.append(given) or compile(*given)
with ThreadPoolExecutor(16) as pool:
    list(pool.map(lambda number: Policy().redact(b"result %d" % number), range(200)))
print(len(compiled))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1\n"


def test_threads_share_a_policy():
    data = padding(100_000) + TOKEN.encode()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(POLICY.redact, [data] * 64)) == {padding(100_000) + MARKED_TOKEN.encode()}
