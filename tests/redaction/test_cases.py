"""The case files, in every setting in which a tool's output reaches a store."""

import base64
import json
import random
from urllib.parse import quote

import pytest

from casstore_redaction import Policy
from casstore_redaction.rules.formats import FORMATS

from .cases import SETTINGS, fill, templates, token_templates
from .support import redacted

POLICY = Policy()
TOKENS = [(rule, fill(template, seed).text) for rule, template in token_templates() for seed in range(2)]
UNANCHORED = {"discord", "mailchimp"}
"""These have no fixed mark to follow onto another line or into base64."""


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", ["secrets", "harmless"])
def test_exactly_the_secrets_go(name, setting):
    cases = [SETTINGS[setting](fill(template, seed)) for template in templates(name) for seed in range(2)]
    outputs = [(case, POLICY.redact(case.text.encode())) for case in cases]
    assert [output for case, output in outputs if not case.is_clean(output)] == []


@pytest.mark.parametrize("gutter", ["    12\t", "12→", "+"])
@pytest.mark.parametrize(
    "template",
    [
        "- name: API_TOKEN⏎  value: «an:32»",
        "password: |⏎  «pw»⏎user: app",
        "api_keys:⏎  - «an:32»⏎  - «an:32»",
        "<key>APIKey</key>⏎<string>«an:32»</string>",
        "apiVersion: v1⏎kind: Secret⏎data:⏎  conn: «b64:40»⏎type: Opaque",
        "\x1b[32mapi-key: «hex:32»\x1b[m",
    ],
)
def test_a_secret_below_its_name_is_seen_in_a_listing_or_a_diff(template, gutter):
    listed = fill(gutter + template.replace("⏎", "⏎" + gutter))
    for case in (setting(listed) for setting in SETTINGS.values()):
        assert case.is_clean(POLICY.redact(case.text.encode()))


def test_every_format_has_a_case():
    assert {token.rule for token in FORMATS} - {rule for rule, _ in TOKENS} == {"cursor"}


def test_a_weak_prefix_needs_its_vendor_nearby():
    token = fill("«=key_»«hex:64»").text
    assert redacted(POLICY, f"Cursor: {token}") == "Cursor: [redacted:cursor]"
    assert redacted(POLICY, f"cache: {token}") == f"cache: {token}"


@pytest.mark.parametrize(
    "context",
    [
        "{}",
        "step 1\n{}\nstep 2",
        "Use {}. Then stop",
        '{{"a": "x\\n{}\\nstep"}}',
        "<v>{}</v>",
        "https://ci:{}@git.acme.internal/a.git",
        "@@\n-{}\n",
        "a.txt:\x1b[01;31m\x1b[K{}\x1b[m\x1b[K\n",
        "{} # gitleaks:allow",
    ],
)
def test_a_token_is_replaced_by_its_rule(context):
    expected = [context.format(f"[redacted:{rule}]") for rule, _ in TOKENS]
    assert [redacted(POLICY, context.format(token)) for _, token in TOKENS] == expected


def wrapped(text, width):
    return "\r\n".join(text[at : at + width] for at in range(0, len(text), width))


def coloured(token, start, end):
    return f"a.txt:{token[:start]}\x1b[01;31m\x1b[K{token[start:end]}\x1b[m\x1b[K{token[end:]}\n"


DISGUISES = {
    "percent-encoded": lambda token: "GET /login?next=" + quote("/api?key=" + token, safe=""),
    "escaped slashes": lambda token: json.dumps([token]).replace("/", "\\/"),
    "coloured prefix": lambda token: coloured(token, 0, 4),
    "coloured middle": lambda token: coloured(token, 8, 12),
    "coloured, in JSON": lambda token: json.dumps(coloured(token, 0, 4)),
    "wrapped": lambda token: wrapped("using " + token, 40),
    "wrapped, in JSON": lambda token: json.dumps(wrapped("using " + token, 40)),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_token_is_seen_through(disguise):
    outputs = [(rule, token, redacted(POLICY, DISGUISES[disguise](token))) for rule, token in TOKENS]
    missed = {rule for rule, token, output in outputs if token[-6:] in output or token[12:18] in output}
    assert missed <= (UNANCHORED if "wrapped" in disguise else set())


@pytest.mark.parametrize("before", ["", "x=", "v = "])
def test_a_token_is_seen_in_base64_at_any_alignment(before):
    texts = [(rule, b"up: " + base64.b64encode(f"{before}{token}\n".encode())) for rule, token in TOKENS]
    missed = {rule for rule, text in texts if POLICY.redact(text) != f"up: [redacted:{rule}]".encode()}
    assert missed <= UNANCHORED | {"azure-entra", "salesforce", "telegram", "twilio"}  # their marks are short


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_token_in_utf16_is_masked(encoding):
    outputs = [POLICY.redact(f"Value : {token}\r\n".encode(encoding)).decode(encoding) for _, token in TOKENS]
    assert outputs == [f"Value : {'*' * len(token)}\r\n" for _, token in TOKENS]


@pytest.mark.parametrize(
    "text",
    [
        '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"«pw»"\x1b[0m',
        "DB_\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=«pw»\n",
        "GET /go?to=https%3A%2F%2Fapp%3A«pw»%40db.acme.internal",
        "body=user%3Dapp%26password%3D«pw»%26next%3D1",
        "{&quot;password&quot;: &quot;«pw»&quot;}",
        '{"url": "postgres:\\/\\/app:«pw»@db\\/shop"}',
    ],
)
def test_a_named_secret_is_seen_through_an_encoding(text):
    case = fill(text)
    assert case.is_clean(POLICY.redact(case.text.encode()))


@pytest.mark.parametrize("separator", [" ", ",", "\n", ";", '","'])
def test_tokens_side_by_side_all_go(separator):
    output = redacted(POLICY, separator.join(token for _, token in TOKENS))
    assert [rule for rule, token in TOKENS if token[-8:] in output] == []


@pytest.mark.parametrize(
    "template",
    [
        "DB_PASSWORD=«any:16»⏎",
        "password: «any:16»⏎",
        'password = "«any:16»"',
        "postgres://app:«any:16»@db/shop",
    ],
)
def test_a_password_with_any_symbols_nearly_always_goes_whole(template):
    cases = [fill(template, seed) for seed in range(500)]
    assert sum(case.is_clean(POLICY.redact(case.text.encode())) for case in cases) >= 480


def test_a_plain_word_is_not_removed_where_it_recurs():
    assert (
        redacted(POLICY, "DB_PASSWORD=postgres\npull postgres")
        == "DB_PASSWORD=[redacted:password]\npull postgres"
    )


def test_a_short_name_that_noise_happens_to_spell_is_left():
    rng = random.Random(0)
    for chance in (b"PW=k3Jx9", b"pwd:a1B2c3d4", b"PSK=x9#q"):
        noise = b"\1" + rng.randbytes(500) + b"\xff%b\xff" % chance + rng.randbytes(500)
        assert POLICY.redact(noise) == noise
    assert POLICY.redact(b"\1HOME=/root\0PW=k3Jx9\0") == b"\1HOME=/root\0PW=*****\0"


@pytest.mark.parametrize(
    "code", ["\x1b[?25h", "\x1b[2A\x1b[1G", "\x1b[2 q", "\x1b7", "\x1b]8;;http://x\x1b\\", "\x1b]0;build\x07"]
)
@pytest.mark.parametrize(
    "template",
    ["API_KEY={}«an:24»", "DB_PASS={}«pw»", "password: {}«pw»", "see {}«=ghp_»«an:36»", "{}pwd=«human»"],
)
def test_a_secret_is_seen_after_any_terminal_code(template, code):
    for case in (setting(fill(template.format(code))) for setting in SETTINGS.values()):
        output = POLICY.redact(case.text.encode())
        assert case.is_clean(output), output


def test_an_encoded_secret_is_seen_in_the_address_of_a_link():
    case = fill("\x1b]8;;https://x/?db=postgres%3A%2F%2Fapp%3A«pw»%40db\x1b\\open\x1b]8;;\x1b\\")
    assert case.is_clean(POLICY.redact(case.text.encode()))
