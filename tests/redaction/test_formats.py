"""Secrets known by a telling prefix, by their type, or as a JSON document."""

import json
import pickle

import msgspec
import pytest
from pydantic import SecretBytes, SecretStr

from casstore_redaction import Policy

from .cases import SETTINGS, fill

UNLISTED = ["«=acme_sk_»«an:32»", "«=sk_acme_»«hex:40»", "«=ak_live_»«an:40»", "«=my_app_pat_»«an:24»«=-x»"]
LOOKALIKES = [
    "pk_live_⟨an:40⟩ cs_live_⟨an:58⟩ phc_⟨an:43⟩",
    "cache_key_⟨an:32⟩ row_key_⟨hex:40⟩ task_⟨an:32⟩ disk_image_⟨an:32⟩",
    "test_api_returnsTheSameResponseWhenCalledTwice",
    "patchApplication.⟨hex:40⟩ fc-⟨hex:12⟩0⟨hex:19⟩ 4b1d⟨hex:38⟩",
    "pa-international-transport-and-logistics-group",
    "aio_readvWithTimeoutAndCallback2 ico-⟨hex:32⟩ v1.0-⟨hex:40⟩",
]


@pytest.mark.parametrize("template", UNLISTED + LOOKALIKES)
def test_a_token_goes_for_a_telling_prefix_and_a_random_body(template):
    cases = [
        setting(fill(f"got {template} back", seed)) for seed in range(5) for setting in SETTINGS.values()
    ]
    assert [case.text for case in cases if not case.is_clean(Policy().redact(case.text.encode()))] == []


@pytest.mark.parametrize("held", ["plum", "two words", 'a"b\\', "${x}", "é\nz"])
def test_a_secret_type_goes_under_any_name(held):
    value = {"note": [SecretStr(held), SecretBytes(held.encode())], "empty": SecretStr("")}
    marker = "[redacted:secret-type]"
    redacted = Policy().redact_value(value)
    assert [set(each.get_secret_value().split()) for each in redacted["note"]] == [
        {marker},
        {marker.encode()},
    ]
    assert redacted["empty"] is value["empty"]
    assert Policy().redact_value(redacted) is redacted
    assert Policy.off().redact_value(value) is value


def test_a_secret_type_goes_in_source_and_when_serialised():
    case = fill("""Db(a=SecretStr('«=plum»'), b=SecretBytes(b"«=it's ripe»"), c=SecretStr('**********'))""")
    for shown in (setting(case) for setting in SETTINGS.values()):
        assert shown.is_clean(Policy().redact(shown.text.encode()))
    assert pickle.loads(Policy().redact(pickle.dumps([SecretStr("plum"), 1]))) == [SecretStr("****"), 1]
    packed = msgspec.msgpack.encode(["pydantic.types", "SecretStr", "plum", 1])
    assert Policy().redact(packed) == packed.replace(b"plum", b"****")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_known_json_secret_goes_however_it_is_printed(indent):
    value = {"user": "zoë", "phrase": "ripe plum\n", "ports": [1, 2]}
    given = json.dumps(value, indent=indent, ensure_ascii=False) + "\n"
    compact = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    for form in compact, json.dumps(value), json.dumps(value, indent=4), str(value), " ".join(given.split()):
        for text in form, json.dumps({"out": form}):
            assert b"plum" not in Policy(secrets=[given]).redact(text.encode()), text
