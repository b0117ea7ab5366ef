import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore import Policy, RecordConflict, ValidationError
from tests.support import KEY, MIB, disk_bytes, github_token, in_processes, noise, prose

VALUES = [
    "",
    b"",
    "nul \0, CRLF \r\n and a lone \ud800",
    b"\xff\xfe\0 not UTF-8",
    None,
    0,
    False,
    2**80,
    -0.5,
    {"nul \0 key": ["\ud800", 1.0, {}], "b": None, "a": 1},
    prose(50_000).decode(),
    noise(3 * MIB),
]


@pytest.fixture
def records(chat):
    return chat.records


def test_values_come_back_as_they_went_in(records, open_store):
    records.write(put=[("g", ("n", n), value) for n, value in enumerate(VALUES)])
    again = open_store().session("chat-1", workspace="acme", subject="alice").records
    scanned = [value for _, value in again.scan("g")]
    assert scanned == VALUES
    assert list(map(type, scanned)) == list(map(type, VALUES))
    assert list(scanned[9]) == list(VALUES[9])
    assert again.get_many([("g", ("n", n)) for n in range(len(VALUES))]) == VALUES


def test_a_session_that_was_never_written_has_none(store, records):
    assert (records.get("g", "k"), records.scan("g"), records.keys("g"), records.groups()) == (
        None,
        [],
        [],
        [],
    )
    records.write()
    records.write(absent=[("g", "k")], delete=[("g", "k")], clear=["g"])
    assert store.sessions() == []


def test_a_replaced_value_keeps_its_place_and_a_deleted_one_loses_it(records):
    records.write(put={("g", "a"): 1, ("g", "b"): 2, ("g", "c"): 3})
    records.write(put=[("g", "a", 4), ("g", "b", 5)], delete=[("g", "b")])
    assert records.scan("g") == [("a", 4), ("c", 3), ("b", 5)]


def test_scan_pages_in_both_directions(records):
    records.write(put=[("g", f"k{n}", n) for n in range(300)] + [("other", "k1", -1)])

    def scan(**options):
        return [value for _, value in records.scan("g", **options)]

    assert scan(reverse=True) == list(range(299, -1, -1))
    assert scan(limit=2) == [0, 1]
    assert scan(limit=0) == []
    assert scan(after="k254", limit=3) == [255, 256, 257]
    assert scan(after="k2", reverse=True) == [1, 0]
    assert scan(after="unknown") == []


def test_names_that_look_alike_are_distinct(records):
    keys = ["a", ("a",), ("a", ""), ("", "a"), "", (), ("1",), (1,), (-1,), "a\0", "x" * 4096]
    names = [(group, key) for group in keys for key in keys]
    records.write(put={name: n for n, name in enumerate(names)})
    assert records.get_many(names) == list(range(len(names)))
    assert records.groups() == records.keys(()) == keys


@pytest.mark.parametrize(("condition", "holds", "fails"), [("present", "a", "z"), ("absent", "z", "a")])
def test_a_failed_condition_changes_nothing(records, condition, holds, fails):
    records.write(put=[("g", "a", 1)])
    with pytest.raises(RecordConflict) as caught:
        records.write(put=[("g", "b", 2)], delete=[("g", "a")], **{condition: [("g", holds), ("g", fails)]})
    assert (caught.value.condition, caught.value.index) == (condition, 1)
    assert records.scan("g") == [("a", 1)]


def test_last_holds_only_for_the_record_that_ends_its_group(records):
    with pytest.raises(RecordConflict, match="last="):
        records.write(last=[("g", "a")])
    records.write(put=[("g", key, 1) for key in "abc"] + [("other", "d", 1)])
    records.write(put=[("g", "a", 2)], delete=[("g", "c")], last=[("g", "c")])
    for name in ("g", "a"), ("g", "c"), ("empty", "b"):
        with pytest.raises(RecordConflict, match="entry 1 of last="):
            records.write(clear=["g"], last=[("g", "b"), name])
    assert records.scan("g") == [("a", 2), ("b", 1)]


def test_of_racing_processes_one_takes_each_key(open_store):
    def race(number):
        records, won = open_store().session("s").records, []
        for n in range(20):
            try:
                records.write(put=[("g", (n,), number)], absent=[("g", (n,))])
                won.append(((n,), number))
            except RecordConflict:
                pass
        return won

    records = open_store().session("s").records
    assert sorted(entry for won in in_processes(3, race) for entry in won) == sorted(records.scan("g"))
    assert len(records.keys("g")) == 20


def test_values_are_redacted(records):
    token = github_token()
    values = [f"use {token} now", f"use {token} now".encode(), {"note": [f"use {token} now"]}]
    records.write(put=[("g", (n,), value) for n, value in enumerate(values)])
    text, data, value = (value for _, value in records.scan("g"))
    assert text.startswith("use [redacted:")
    assert (data, value) == (text.encode(), {"note": [text]})


def test_a_withheld_value_is_an_error_and_not_a_missing_one(open_store):
    records = open_store(policy=Policy.metadata_only()).session("s").records
    records.write(put=[("g", "k", "words")])
    assert records.keys("g") == ["k"]
    with pytest.raises(casstore.PayloadHashOnly):
        records.get("g", "k")


def test_sessions_do_not_see_each_others(store, records):
    records.write(put=[("g", "k", 1)])
    assert store.session("chat-2", workspace="acme", subject="alice").records.groups() == []
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("chat-1", workspace="acme", subject="bob").records.get("g", "k")


def test_records_survive_rekeying_and_lose_what_was_revoked(chat, records):
    output = "a tool's output, long enough to be recognised in a quotation"
    records.write(put=[("g", "a", {"tool": output}), ("g", "b", prose(9000))])
    chat.revoke(chat.put(output))
    assert records.scan("g") == [("a", {"tool": "[revoked]"}), ("b", prose(9000))]


def test_the_generation_changes_with_each_erasure_and_with_no_write(chat, records):
    ref = chat.put("scrap")
    seen = [records.generation()]
    records.write(put=[("g", "k", "opensesame")])
    assert records.generation() == seen[0]
    for erase in lambda: chat.revoke(ref), lambda: chat.scrub("opensesame"), chat.erase:
        erase()
        seen.append(records.generation())
    assert len(set(seen)) == 4


def test_versions_of_a_growing_value_share_their_storage(folder):
    messages = prose(MIB // 2).decode().splitlines()
    with casstore.open(folder, key=KEY) as store:
        records = store.session("s").records
        for step in range(1, 101):
            value = messages[: len(messages) * step // 100]
            records.write(put=[("versions", (step,), value)])
        assert records.get("versions", (100,)) == messages
    assert disk_bytes(folder) < 2 * len(json.dumps(messages))


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("put", {"put": "abc"}),
        ("put", {"put": 7}),
        ("put", {"put": [("g", "k")]}),
        ("add", {"add": {"k": 1}}),
        ("delete", {"delete": ("ab", "cd")}),
        ("present", {"present": None}),
        ("clear", {"clear": "g"}),
        ("clear", {"clear": 7}),
        ("group", {"put": [(1, "k", 1)]}),
        ("key", {"put": [("g", b"k", 1)]}),
        ("key", {"put": [("g", ["k"], 1)]}),
        ("key", {"put": [("g", object(), 1)]}),
        ("key", {"put": [("g", (1.0,), 1)]}),
        ("key", {"put": [("g", ("a", ("b",)), 1)]}),
        ("key", {"put": [("g", (True,), 1)]}),
        ("key", {"put": [("g", (2**64,), 1)]}),
        ("key", {"put": [("g", "\ud800", 1)]}),
        ("key", {"put": [("g", "é" * 2049, 1)]}),
        ("key", {"put": [("g", ("",) * 5000, 1)]}),
        ("value", {"put": [("g", "a", 1), ("g", "b", float("nan"))]}),
        ("value", {"put": [("g", "k", object())]}),
    ],
)
def test_bad_input_names_its_field_and_writes_nothing(records, field, change):
    with pytest.raises(ValidationError) as caught:
        records.write(**change)
    assert caught.value.field == field
    assert records.groups() == []


_groups = st.sampled_from(["g", ("g", 1)])
_names = st.lists(st.tuples(_groups, st.sampled_from("abcd")), max_size=3)
_changes = st.fixed_dictionaries(
    {"put": _names, "add": _names, "delete": _names, "clear": st.lists(_groups, max_size=1)}
)


@settings(max_examples=40)
@given(st.lists(_changes, max_size=6))
def test_records_behave_as_dictionaries_do(store, changes):
    chat, model = store.session(casstore.contract.new_id()), {"g": {}, ("g", 1): {}}
    values = iter(range(1000))
    for change in changes:
        put, add = ([(*name, next(values)) for name in change[part]] for part in ("put", "add"))
        chat.records.write(put=put, add=add, delete=change["delete"], clear=change["clear"])
        for group in change["clear"]:
            model[group].clear()
        for group, key in change["delete"]:
            model[group].pop(key, None)
        for group, key, value in put:
            model[group][key] = value
        for group, key, value in add:
            model[group].setdefault(key, value)
        for group, entries in model.items():
            assert chat.records.scan(group) == list(entries.items())
        assert set(chat.records.groups()) == {group for group, entries in model.items() if entries}
