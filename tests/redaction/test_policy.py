import base64
import collections
import json
import pickle
import random
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from casstore_redaction import Finding, Policy, ValidationError, read_settings
from casstore_redaction.rules import builtin_names, personal
from casstore_redaction.stream import WINDOW

from .cases import fill
from .support import MARKED_TOKEN, PASSWORD, TOKEN, redacted, streamed


def test_findings_give_rule_and_position_and_nothing_shows_the_secret():
    policy, data = Policy(secrets=[PASSWORD]), f"one\nuse {TOKEN}\n{PASSWORD}".encode()
    assert policy.findings(data) == [Finding("github", 8, 48, 2), Finding("known-secret", 49, 67, 3)]
    shown = repr([policy, policy.findings(data), policy.snapshot(), Policy.off().sanitize(data)])
    assert TOKEN not in shown
    assert PASSWORD not in shown


def test_off_and_metadata_only():
    data = TOKEN.encode()
    assert Policy.off().redact(data) == data
    result = Policy.metadata_only().sanitize(data)
    assert (result.data, result.withheld) == (MARKED_TOKEN.encode(), True)
    assert streamed(Policy.metadata_only(), data, [3]) == result


def test_text_in_place_of_bytes_is_refused():
    with pytest.raises(ValidationError, match="must be bytes, not str"):
        Policy().redact("text")


@pytest.mark.parametrize(
    ("patterns", "text", "expected"),
    [
        ([r"EMP-\d+"], "by EMP-42.", "by [redacted:pattern]."),
        ({"badge": r"badge (?P<secret>\d+)"}, "badge 77 in", "badge [redacted:badge] in"),
        ([r"pin \S+"], '{"a":"pin 12","b":1}', '{"a":"[redacted:pattern]","b":1}'),
        ([r"\d{6}"], '{"n": 1234567}', '{"n": "[redacted:pattern]"}'),
        (["café"], '"caf\\u00e9"', '"[redacted:pattern]"'),
        ([r"(?s)<a>.*</a>"], "<a>1\n2</a>", "[redacted:pattern]\n[redacted:pattern]"),
        ([r"x*"], "abc", "abc"),
        ([r"[a-z]{7,}"], "password", "[redacted:pattern]"),
    ],
)
def test_patterns(patterns, text, expected):
    policy = Policy(patterns=patterns)
    assert redacted(policy, text) == expected
    assert redacted(policy, expected) == expected


def test_a_pattern_runs_over_invalid_utf8():
    assert Policy(patterns=[r"pin=\S+"]).redact(b"pin=1\xff2 ok") == b"******* ok"


@pytest.mark.parametrize(
    "template",
    [
        "user_pin=«=1234» next=1",
        '{"userPin": "«=a b»", "n": 1}',
        "USER-PIN: «=two words»\nnext: 1",
        "<old_user_pin>«=1»</old_user_pin>",
        "run --user-pin «=1234» -v",
        '{"user_pin": {"a": ["«=x»", "«=y»"]}, "n": "z"}',
        "the user_pin is not here, nor in superuser_pins=3 or user_pin=${PIN}",
    ],
)
def test_key_names(template):
    for case in fill(template), fill(template).in_json():
        assert case.is_clean(Policy(key_names=["user_pin"], builtin=False).redact(case.text.encode()))


SECRET = 'my "secret"/é+1'


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
        quote(SECRET),
        quote(quote(SECRET, safe="")),
        SECRET.encode().hex(),
        base64.b64encode(SECRET.encode()).decode(),
        base64.urlsafe_b64encode(SECRET.encode()).decode(),
        SECRET.replace('"', "&quot;"),
    ],
)
def test_an_exact_secret_goes_in_each_spelling(spelling):
    assert redacted(Policy(secrets=[SECRET]), f"a {spelling} z") == "a [redacted:known-secret] z"


def test_an_exact_secret_goes_when_wrapped_coloured_wide_or_within_base64():
    policy = Policy(secrets=[PASSWORD], builtin=False)
    for gap in "\r\n", "\x1b[0m":
        assert PASSWORD[:6] not in redacted(policy, PASSWORD[:9] + gap + PASSWORD[9:])
    assert policy.redact(f"a {PASSWORD}".encode("utf-16")).decode("utf-16") == "a " + "*" * len(PASSWORD)
    for before in b"", b"u", b"u:":
        assert policy.findings(base64.b64encode(before + PASSWORD.encode() + b"!"))


def test_the_allow_list_spares_whole_values_but_no_exact_secret():
    assert redacted(Policy(allow=[TOKEN]), TOKEN) == TOKEN
    assert redacted(Policy(allow=[TOKEN[:8] + ".*"]), TOKEN) == TOKEN
    assert redacted(Policy(allow=[TOKEN[:8]]), TOKEN) == MARKED_TOKEN
    assert redacted(Policy(allow=[TOKEN], secrets=[TOKEN]), TOKEN) == "[redacted:known-secret]"


@pytest.mark.parametrize(
    ("kind", "personal_data", "lookalikes"),
    [
        ("email", ["dev+ci@acme.example", "o'neil@mail.acme.example"], ["git@github.com", "icon@2x.png"]),
        ("phone", ["+44 20 7946 0958", "(415) 555-0132", "415.555.0132"], ["2026-03-01", "+1 2", "10.0.0.1"]),
        ("card", ["4111 1111 1111 1111", "378282246310005"], ["4111 1111 1111 1112", "0.4111111111111111"]),
        ("iban", ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000"], ["GB82WEST12345698765433"]),
        ("ssn", ["078-05-1120"], ["000-05-1120", "1078-05-1120", "078-05-1120-4"]),
    ],
)
def test_personal_data_goes_only_on_request(kind, personal_data, lookalikes):
    others = [other for other in personal.KINDS if other != kind]
    for value in personal_data:
        assert redacted(Policy(pii=[kind]), f"is {value}, yes") == f"is [redacted:{kind}], yes"
        assert redacted(Policy(pii=others), value) == redacted(Policy(), value) == value
    assert [redacted(Policy(pii=True), value) for value in lookalikes] == lookalikes


def flags_mood(data):
    return b"angry" in data


def fails(_data):
    raise RuntimeError("the host's model is down")


@pytest.mark.parametrize(
    ("classifier", "redactor", "text", "stored"),
    [
        (flags_mood, None, b"calm", b"calm"),
        (flags_mood, None, b"angry", None),
        (flags_mood, lambda data: data.replace(b"angry", b"-"), b"so angry", b"so -"),
        (flags_mood, lambda data: data, b"angry", None),
        (flags_mood, fails, b"calm", b"calm"),
        (flags_mood, fails, b"angry", None),
        (fails, None, b"calm", None),
        (None, bytes.upper, b"calm", b"CALM"),
        (None, lambda data: "text", b"calm", None),
    ],
)
def test_the_hosts_callbacks(classifier, redactor, text, stored):
    policy = Policy(classifier=classifier, redactor=redactor)
    result = policy.sanitize(text)
    assert (None if result.withheld else result.data) == stored
    assert policy.sanitize_many([text]) == [result] == [streamed(policy, text, [2])]
    assert policy.redact(text) == (stored or b"[redacted:withheld]")


def test_callbacks_see_redacted_content_in_bounded_windows_of_whole_lines():
    seen = []
    data = f"{TOKEN}\n".encode() + b"a line\n" * (WINDOW // 5)
    Policy(classifier=seen.append).sanitize(data)
    assert b"".join(seen) == Policy().redact(data)
    assert [(len(window) <= WINDOW, window[-1:]) for window in seen] == [(True, b"\n")] * 2


def test_a_redactor_that_breaks_json_costs_the_value():
    assert Policy(redactor=lambda data: data[1:]).sanitize_value({"a": 1}).withheld


def test_classify():
    policy = Policy(classifier=flags_mood)
    assert [policy.classify(data) for data in (b"calm", b"angry", TOKEN.encode())] == [False, True, True]


def test_redact_value_rebuilds_only_what_changes():
    point = collections.namedtuple("point", "x y")
    clean = {"role": "user", "at": object(), "n": float("nan")}
    value = [clean, point(TOKEN, 1), {"password": PASSWORD, 3: b"\0" + TOKEN.encode(), TOKEN: None}]
    result = Policy().redact_value(value)
    assert result[0] is clean
    assert result[1:] == [
        point(MARKED_TOKEN, 1),
        {"password": "[redacted:password]", 3: b"\0" + b"*" * len(TOKEN), MARKED_TOKEN: None},
    ]
    assert value[1].x == TOKEN


def test_redact_value_reads_names_pairs_and_arguments():
    value = {"env": [{"name": "DB_PASSWORD", "value": PASSWORD}], "argv": ["--token", PASSWORD], "pin": 1234}
    assert Policy(key_names=["pin"]).redact_value(value) == {
        "env": [{"name": "DB_PASSWORD", "value": "[redacted:password]"}],
        "argv": ["--token", "[redacted:named-secret]"],
        "pin": "[redacted:key-name]",
    }


def test_keys_that_redaction_makes_equal_both_stay():
    value = {TOKEN: 1, fill("«=ghp_»«an:36»", 1).text: 2}
    assert list(Policy().redact_value(value).values()) == [1, 2]
    assert list(json.loads(Policy().sanitize_value(value).data).values()) == [1, 2]


def test_a_batch_of_values_is_each_on_its_own():
    values = [{"a": "\ud800"}, {"password": PASSWORD}, "password:", PASSWORD, ["x" * 70_000, TOKEN], None]
    for policy in Policy(), Policy.metadata_only(), Policy(patterns=["x{3}"]):
        assert policy.sanitize_values(values) == [policy.sanitize_value(value) for value in values]
    assert [bool(result.counts) for result in Policy().sanitize_values(values)] == [0, 1, 0, 0, 1, 0]


def test_what_json_cannot_hold_is_refused():
    cycle = []
    cycle.append(cycle)
    for value in float("inf"), {1: 2}, {"a": {1}}, b"bytes", cycle, 10**5000:
        with pytest.raises(ValidationError, match="invalid value"):
            Policy().sanitize_value(value)
    with pytest.raises(ValidationError, match="holds itself"):
        Policy().redact_value(cycle)


def test_the_digest_follows_the_rules_and_not_the_secrets():
    policies = [Policy(), Policy.off(), Policy.metadata_only(), Policy(pii=True), Policy(secrets=["one"])]
    digests = [policy.snapshot().policy_digest for policy in policies]
    assert len(set(digests)) == len(policies)
    assert Policy(secrets=["another"]).snapshot().policy_digest == digests[-1]
    assert [policy.snapshot().redaction_configured for policy in policies[:3]] == [True, False, False]


def test_a_policy_survives_pickling_and_replace():
    policy = pickle.loads(pickle.dumps(Policy(patterns={"id": r"#\d"}))).replace(secrets=["plum"])
    assert redacted(policy, "#1 plum") == "[redacted:id] [redacted:known-secret]"


@pytest.mark.parametrize(
    ("table", "field"),
    [
        ({"patterns": ["ok", "(?=x)"]}, "patterns[1]"),
        ({"patterns": "one"}, "patterns"),
        ({"patterns": {"a b": "x"}}, "patterns"),
        ({"allow": ["("]}, "allow[0]"),
        ({"secrets": [" "]}, "secrets[0]"),
        ({"key_names": [3]}, "key_names[0]"),
        ({"pii": ["dna"]}, "pii"),
        ({"builtin": "no"}, "builtin"),
        ({"mode": "loud"}, "mode"),
        ({"mode": "off", "pii": True}, "pii"),
        ({"pattern": []}, "pattern"),
    ],
)
def test_a_bad_setting_is_named_when_it_is_loaded(table, field):
    with pytest.raises(ValidationError) as error:
        Policy.from_settings(table)
    assert error.value.field == f"redaction.{field}"


def test_a_settings_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "casstore.toml"
    path.write_bytes(b'\xef\xbb\xbf[redaction]\r\n\r\npii = ["ssn"]\r\n')
    assert redacted(Policy.from_settings(read_settings(path)["redaction"]), "078-05-1120") == "[redacted:ssn]"


@pytest.mark.parametrize("line", [f'secrets = ["{PASSWORD}]'.encode(), b'secrets = ["\xe9"]'])
def test_a_broken_settings_file_is_located_and_not_quoted(tmp_path, line):
    path = tmp_path / "casstore.toml"
    path.write_bytes(b"[redaction]\n" + line + b"\n")
    with pytest.raises(ValidationError, match="line 2") as error:
        read_settings(path)
    assert PASSWORD not in str(error.value)
    assert error.value.__context__ is None


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs" / "redaction.md").read_text(encoding="utf-8")
    section = page.partition("## Rules")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"(?m)^\| (`[^|]*)\|", section))
    assert set(re.findall(r"`([\w-]+)`", first_cells)) == builtin_names()


def test_a_long_value_goes_whole():
    assertion = base64.b64encode(random.Random(0).randbytes(20_000)).decode()
    value = {"notes": "a few words " * 2000, "access_token": assertion}
    assert Policy(key_names=["notes"]).redact_value(value) == {
        "notes": "[redacted:key-name]",
        "access_token": "[redacted:named-secret]",
    }
