"""Text that is nothing but candidates gives what judging each would, with far less judging."""

import json
import random
import string

import pytest

from casstore_redaction import Policy, blocks
from casstore_redaction.blocks import BLOCK

from .support import MARKED_TOKEN, TOKEN, streamed

POLICY = Policy()


def lines(form, count, prefix=""):
    rng = random.Random(form)
    values = ("".join(rng.choices(string.ascii_letters + string.digits, k=36)) for _ in range(count))
    return "".join(form % {"n": n, "value": prefix + value} for n, value in enumerate(values))


@pytest.fixture
def flooded(monkeypatch):
    """The sizes of the floods that were found."""
    sizes, find = [], blocks.floods

    def watched(*arguments):
        for flood in find(*arguments):
            sizes.append(flood.end - flood.start)
            yield flood

    monkeypatch.setattr(blocks, "floods", watched)
    return sizes


FLOODS = {
    "settings": lambda: lines("password=%(value)s\n", 3000),
    "numbered": lambda: lines('{"id": %(n)d, "api_key": "%(value)s"}\n', 3000),
    "tokens": lambda: lines("%(value)s\n", 3000, "ghp_") + lines("%(value)s\n", 50, "rev-"),
    "in JSON": lambda: json.dumps([lines("DB_PASSWORD=%(value)s\n", 3000)]),
    "binary": lambda: lines("DB_PASSWORD=%(value)s\0", 3000),
    "harmless": lambda: "password=" * 15000,
    "URLs": lambda: lines("postgres://app:%(value)s@db/shop\n", 3000),
}


@pytest.mark.parametrize("flood", FLOODS.values(), ids=FLOODS)
def test_a_flood_gives_what_judging_each_line_would(flood, flooded, monkeypatch):
    data = (flood() + f"\nlater {TOKEN}\n").encode()
    result, findings = POLICY.sanitize(data), POLICY.findings(data)
    assert flooded[0] > len(data) * 0.7
    monkeypatch.setattr(blocks, "floods", lambda *_: ())
    assert (result, findings) == (POLICY.sanitize(data), POLICY.findings(data))


def test_a_flood_over_several_blocks_keeps_what_interrupts_it(flooded):
    count = BLOCK // 40
    half, marked = lines("password=%(value)s\n", count), "password=[redacted:password]\n" * count
    data = f"{half}note {TOKEN}\n{half}".encode()
    result = streamed(POLICY, data, [BLOCK - 1, 5])
    assert result.data == f"{marked}note {MARKED_TOKEN}\n{marked}".encode()
    assert result.counts == {"password": 2 * count, "github": 1}
    assert sum(flooded) > len(data) * 0.9


def test_an_allow_list_sees_every_value():
    data = lines("password=%(value)s\n", 3000).encode()
    allowed = data.splitlines()[2000].removeprefix(b"password=")
    assert allowed in Policy(allow=[allowed.decode()]).redact(data)
