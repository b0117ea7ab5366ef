"""Revoking reaches what the store or a host made of a payload, and nothing that merely resembles it."""

import base64
import json
import random
import re
import tracemalloc

import msgspec
import pytest

import casstore
from casstore import JournalEvent, Message
from casstore.erasure import shingles, traces
from tests.erasure.support import MARKER, TEXT, catalog_of, chat_of, damage
from tests.forensics import recover, seize
from tests.support import DAY, KEY, MIB, noise, prose

MARK = "[revoked]"
PRIVATE = re.compile(r"zq[a-z]{6}|[丁-丯]{3}")
"""Each line or record of the payloads below has such a word, and nothing else has."""


def private(rng):
    return "zq" + "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=6))


def words(rng, count):
    return " ".join(rng.choices(prose(3000).decode().split(), k=count))


def log(rng):
    levels = ["INFO"] * 30 + ["\x1b[31mERROR\x1b[0m"]
    return "".join(
        f"2026-03-01T10:{n // 60:02}:{n % 60:02}Z {rng.choice(levels)} {private(rng)} {words(rng, 9)}\r\n"
        for n in range(300)
    )


def code(rng):
    return "".join(
        f'def {private(rng)}(a):\n    """{words(rng, 3)} é"""\n    return a["{private(rng)}\\n"]\n\n'
        for _ in range(150)
    )


def rows(rng):
    return [
        {"id": n, "name": private(rng), "ward": "zqcommon" if n else "zqunique", "note": words(rng, 9)}
        for n in range(150)
    ]


def table(rng):
    lines = (f"{n},{private(rng)},{private(rng)},{rng.random()},{rng.random()}\n" for n in range(300))
    return "id,first,last,weight,height\n" + "".join(lines)


def chinese(rng):
    return "\n".join("".join(chr(rng.randrange(0x4E01, 0x4E30)) for _ in range(60)) for _ in range(100))


PAYLOADS = {
    "log": log,
    "code": code,
    "table": table,
    "chinese": chinese,
    "json": lambda rng: json.dumps({"owner": private(rng), "rows": rows(rng)}),
    "indented json": lambda rng: json.dumps(rows(rng), indent=2),
    "json lines": lambda rng: "".join(json.dumps(row) + "\n" for row in rows(rng)),
    "utf-16": lambda rng: log(rng).encode("utf-16"),
}


def lines_of(chat, ref):
    return chat.page(ref, line=1, max_bytes=3000).text.rstrip("\n").split("\n")


def hits(chat, ref):
    return list(chat.grep(ref, "zq|丁", context=3, limit=8))


VIEWS = {
    "preview": lambda chat, ref: chat.preview(ref),
    "small preview": lambda chat, ref: chat.preview(ref, 400),
    "page": lambda chat, ref: chat.page(ref, offset=4001, max_bytes=1500).text,
    "numbered": lambda chat, ref: "".join(f"{n:6}→{line}\n" for n, line in enumerate(lines_of(chat, ref), 1)),
    "quoted": lambda chat, ref: "".join(f"> \x1b[2m{line}\x1b[0m\n" for line in lines_of(chat, ref)),
    "located": lambda chat, ref: "\n".join(f"src/app.py:{hit.line}:{hit.text}" for hit in hits(chat, ref)),
    "hits": lambda chat, ref: json.dumps([{"line": hit.line, "text": hit.text} for hit in hits(chat, ref)]),
    "patch": lambda chat, ref: json.dumps({"lines": [f"+{line}" for line in lines_of(chat, ref)]}),
}


def exported(chat, path):
    chat.export(path)
    return "".join(each.read_bytes().decode(errors="replace") for each in path.rglob("*") if each.is_file())


def keep_everywhere(chat, text):
    """As a message, a stored payload, a record and a context, in a conversation that has more to it."""
    turn = [{"role": "user", "content": "What does it say?"}, {"role": "tool", "content": text, "id": "c1"}]
    chat.commit([Message("tool", f"Result:\n{text}\nThat is all."), Message("tool", turn)], json.dumps(turn))
    chat.records.write(put=[("notes", "text", text), ("notes", "nested", {"call": json.dumps(turn)})])
    chat.put(text)


@pytest.mark.parametrize("make", PAYLOADS.values(), ids=PAYLOADS)
def test_every_view_goes_from_every_place(chat, tmp_path, make):
    ref = chat.put(make(random.Random(1)))
    for view in VIEWS.values():
        keep_everywhere(chat, view(chat, ref))
    plan = chat.revoke(ref, dry_run=True)
    receipt = chat.revoke(ref)
    assert (receipt.erased, receipt.retained) == (plan.erased, ()) and receipt.complete
    assert not PRIVATE.findall(exported(chat, tmp_path / "bag"))
    for text, value in zip(chat.messages()[::2], chat.messages()[1::2], strict=True):
        assert text.content.startswith("Result:\n") and text.content.endswith("\nThat is all.")
        assert value.content[0] == {"role": "user", "content": "What does it say?"}
    for info in chat.history.list():
        question, answer = json.loads(chat.history.get(info.key).active_context)
        assert (question["content"], answer["role"], answer["id"]) == ("What does it say?", "tool", "c1")
    assert json.loads(json.loads(chat.records.get("notes", "nested")["call"])[1]["content"])["lines"]


def test_a_single_short_hit_goes_if_it_has_its_number(chat):
    ref = chat.put(f"{prose(999).decode()}\npin: 4711 9020\n")
    hit = {"line": 18, "text": "pin: 4711 9020"}
    chat.commit([], json.dumps(["One match:\n18:pin: 4711 9020", json.dumps([hit])]))
    chat.revoke(ref)
    assert json.loads(chat.context()) == [f"One match:\n18:{MARK}", json.dumps([hit | {"text": MARK}])]


def test_a_preview_goes_as_far_as_its_last_row(chat):
    refs = chat.put_many([log(random.Random(seed)) for seed in (1, 2)])
    first, second = map(chat.preview, refs)
    chat.commit([], f"{first}{second}{first}[user] Thanks\n3: a list")
    chat.revoke(refs[0])
    left = f"{first.splitlines()[0]}\n{MARK}\n"
    assert chat.context().decode() == f"{left}{second}{left}[user] Thanks\n3: a list"


BAR = "".join(f"\rget {n}% [###]" for n in range(100))


@pytest.mark.parametrize("encode", [str, json.dumps, lambda text: json.dumps([json.dumps({"a": text})])])
@pytest.mark.parametrize(
    "data",
    [
        f"{BAR}\rfatal: no Maria{BAR}\n",
        "Maria Keller: is unwell\n".encode("utf-16"),
        "\x1b[31mMaria\x1b[0m Keller: is unwell\n",
        "Maria\n",
        '[1]\nné "Maria"\x07\n' * 70,
    ],
    ids=["frames", "utf-16", "colours", "short", "like rows"],
)
def test_a_preview_of_a_whole_payload_goes_however_it_was_shown(chat, data, encode):
    ref = chat.put(data)
    preview = chat.preview(ref)
    chat.commit([Message("tool", preview)], encode(f"{preview}Thanks"))
    assert chat.revoke(ref).complete
    left = f"{preview.splitlines()[0]}\n{MARK}"
    assert re.sub(r"(\n|\\+n)?Thanks", "Thanks", chat.context().decode()) == encode(f"{left}Thanks")
    assert chat.messages()[0].content.rstrip() == left


def test_a_preview_goes_though_its_payload_was_scrubbed_since(chat):
    ref = chat.put(json.dumps({"key": MARKER, "rows": rows(random.Random(1))}))
    chat.commit([], chat.preview(ref))
    chat.scrub(MARKER)
    chat.revoke(ref)
    assert not PRIVATE.findall(chat.context().decode())


def test_a_page_of_base64_goes(chat):
    ref = chat.put(base64.b64encode(noise(9000)))
    chat.commit([], f"see {chat.page(ref, offset=1001, max_bytes=2000).text} there")
    chat.revoke(ref)
    assert re.fullmatch(rb"see .{0,40}\[revoked\].{0,40} there", chat.context())


def test_messagepack_loses_numbered_lines_and_still_parses(chat):
    ref = chat.put(log(random.Random(1)))
    views = [VIEWS[name](chat, ref) for name in ("preview", "numbered", "located")]
    chat.records.write(put=[("notes", "a", msgspec.msgpack.encode([[view, 65, "stays"] for view in views]))])
    chat.revoke(ref)
    left = msgspec.msgpack.decode(chat.records.get("notes", "a"))
    assert [each[1:] for each in left] == [[65, "stays"]] * 3 and not PRIVATE.findall(repr(left))


def test_a_message_that_quotes_gives_way_to_a_cleaned_copy(chat):
    ref = chat.put(f"{code(random.Random(1))}{TEXT}\n")
    chat.commit([Message("assistant", f"The notes say that {TEXT} I would ask a doctor who knows the case.")])
    old = chat.messages()[0].ref
    _, item = chat.revoke(ref).erased
    (message,) = chat.messages()
    assert message.content == f"The notes say that {MARK}. I would ask a doctor who knows the case."
    assert (item.kind, item.serials, chat.stat(old).replacement) == ("text", (2,), str(message.ref))


def test_what_is_shared_by_chance_stays(chat):
    common = ["from __future__ import annotations", "import os", "import sys", "}", "    return None", "user"]
    shared = "\n".join([*common, 'if __name__ == "__main__":', "    main()"])
    ref = chat.put(f"{shared}\n{code(random.Random(1))}")
    texts = [*common, "\n".join(common[:3]), f"import os\nimport sys\n{code(random.Random(2))}\n    main()"]
    texts.append("1→import os\n2→import sys\n3→\n4→print(sys.argv)")
    context = json.dumps([{"role": "user", "content": text} for text in texts])
    chat.commit([Message("user", text) for text in texts], context)
    receipt = chat.revoke(ref)
    assert receipt.complete and [item.places for item in receipt.erased] == [{}]
    assert [each.content for each in chat.messages()] == texts and chat.context().decode() == context


@pytest.mark.parametrize("indent", [None, 2])
def test_other_records_of_the_same_shape_stay(chat, indent):
    texts = [json.dumps(rows(random.Random(seed)), indent=indent) for seed in (1, 2, 3)]
    chat.commit([Message("tool", text) for text in texts], json.dumps([texts[1], json.loads(texts[2])]))
    receipt = chat.revoke(chat.messages()[0].ref)
    assert receipt.complete and [item.places for item in receipt.erased] == [{}]


def test_identifiers_that_link_messages_stay(chat):
    id = "call_9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
    ref = chat.put(f"{id}\n{log(random.Random(1))}")
    chat.commit([], json.dumps({"id": id, "content": chat.page(ref).text}))
    chat.revoke(ref)
    assert json.loads(chat.context())["id"] == id


@pytest.mark.parametrize("size", [0, 9 * MIB], ids=["small", "large"])
def test_a_payload_with_content_of_its_own_is_listed_and_left(chat, size):
    text = log(random.Random(1))
    own = code(random.Random(2)) + "-" * size
    ref, much, _ = chat.put_many([text, own + text[:3000], own + text[:200]])
    receipt = chat.revoke(ref)
    assert not receipt.complete and [(item.kind, item.serials) for item in receipt.retained] == [
        ("text", (2,))
    ]
    assert chat.get(much) == (own + text[:3000]).encode() and len(receipt.erased) == 1


def test_short_json_values_that_state_holds_as_its_own_structure_are_listed(chat):
    rng = random.Random(1)
    people = [{"first": private(rng), "last": private(rng), "born": 1900 + n} for n in range(100)]
    ref = chat.put(json.dumps(people))
    for turn in range(2):
        chat.commit([], json.dumps({"people": people[:60], "log": prose(9000).decode(), "turn": turn}))
    receipt = chat.revoke(ref)
    assert not receipt.complete and [item.places for item in receipt.retained] == [{"checkpoints": 2}]


def test_a_damaged_payload_is_listed_and_stops_nothing(open_store, tmp_path):
    with casstore.open(tmp_path / "damaged", key=KEY) as store:
        chat = chat_of(store)
        chat.put(noise(5000))
        chat.commit([Message("user", TEXT), Message("assistant", f"You said: {TEXT}")])
        damage(store, chat, "chunk")
        (item,) = chat.revoke(chat.messages()[0].ref).retained
        assert item.serials == (1,) and item.reason.startswith("damaged")
        assert chat.messages()[1].content == f"You said: {MARK}"


def test_memory_does_not_follow_the_size_of_the_payload(chat, monkeypatch):
    for module, name in (shingles, "_MOST_BYTES"), (traces, "_MOST_CLEANED_BYTES"), (traces, "BLOCK_BYTES"):
        monkeypatch.setattr(module, name, 16 << 10)
    text = prose(MIB).decode() + log(random.Random(1))
    ref = chat.put(text)
    chat.commit([Message("tool", chat.page(ref, offset=MIB + 2000, max_bytes=999).text)], chat.preview(ref))
    chat.revoke(ref, dry_run=True)  # Imports take memory too.
    tracemalloc.start()
    try:
        chat.revoke(ref)
        assert tracemalloc.get_traced_memory()[1] < 2 * MIB
    finally:
        tracemalloc.stop()
    assert not PRIVATE.findall(chat.context().decode() + chat.messages()[0].content)


def test_an_imported_read_goes_with_its_second_copy(chat, tmp_path):
    file = code(random.Random(1))
    numbered = "".join(f"{n:6}→{line}\n" for n, line in enumerate(file.split("\n"), 1))
    call = {"type": "tool_use", "id": "t1", "name": "Write", "input": {"file_path": "/a.py", "content": file}}
    result = {"type": "tool_result", "tool_use_id": "t2", "content": numbered}
    common = {"sessionId": "s", "parentUuid": None}
    records = [
        common | {"type": "assistant", "uuid": "1", "message": {"role": "assistant", "content": [call]}},
        common | {"type": "user", "uuid": "2", "message": {"role": "user", "content": [result]}},
    ]
    records[1]["toolUseResult"] = {"type": "text", "file": {"filePath": "/a.py", "content": file}}
    (tmp_path / "s.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    casstore.import_transcript(chat, tmp_path / "s.jsonl")
    assert chat.revoke(chat.messages()[1].ref).complete
    assert not PRIVATE.findall(exported(chat, tmp_path / "bag"))
    written, read = (record.value for record in chat.imported_records())
    assert written["message"]["content"][0]["input"]["file_path"] == "/a.py"
    assert read["toolUseResult"]["file"]["filePath"] == "/a.py"


@pytest.mark.parametrize("state", ["plain", "delta", "snapshots", "transcript"])
def test_a_graph_resumes_without_an_offloaded_preview(store, tmp_path, state):
    from casstore.adapters.langgraph import CasstoreSaver
    from tests.adapters.saver.graphs import STATES, echo, say, texts, thread

    graph, session = echo(CasstoreSaver(store), STATES[state]), store.session("t")
    offloaded = session.offload(log(random.Random(1)), 2000)
    say(graph, thread(), "hello", offloaded.text, "and?")
    assert session.revoke(offloaded.ref).complete
    say(graph, thread(), "again")
    left = texts(graph, thread())
    assert left[::2] == ["hello", f"{offloaded.text.splitlines()[0]}\n{MARK}\n", "and?", "again"]
    assert not PRIVATE.findall(exported(session, tmp_path / "bag"))


def test_a_restore_repeats_all_of_it(store, chat, open_store, tmp_path):
    ref = chat.put(log(random.Random(1)))
    for view in VIEWS.values():
        keep_everywhere(chat, view(chat, ref))
    store.admin.backup(tmp_path / "backup")
    chat.revoke(ref)
    store.admin.erasure_log(tmp_path / "log")
    casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=tmp_path / "log", key=KEY)
    restored = open_store(tmp_path / "new").admin.session(chat.id, chat.workspace)
    assert not PRIVATE.findall(exported(restored, tmp_path / "bag"))
    assert (restored.messages(), restored.payloads()) == (chat.messages(), chat.payloads())


ERASURES = {
    "revoke": lambda store, ref: chat_of(store).revoke(ref),
    "scrub": lambda store, ref: chat_of(store).scrub(MARKER),
    "scrub the store": lambda store, ref: store.admin.scrub(MARKER),
    "erase": lambda store, ref: chat_of(store).erase(),
    "delete": lambda store, ref: chat_of(store).delete(),
    "erase a subject": lambda store, ref: store.admin.erase_subject("alice"),
    "expire": lambda store, ref: store.admin.sweep(),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ERASURES)
def test_a_receipt_is_complete_only_if_no_form_of_the_text_is_left(store, chat, clock, tmp_path, name, seed):
    """The first seed keeps nothing that must stay, and the others may."""
    rng = random.Random(f"{name} {seed}")
    text = PAYLOADS[rng.choice(["log", "code", "table", "json", "indented json", "json lines"])](rng)
    is_scrub = name.startswith("scrub")
    text = PRIVATE.sub(MARKER, text) if is_scrub else text
    wanted = re.compile(MARKER) if is_scrub else PRIVATE
    ref = chat.put(text)
    for view in rng.sample(list(VIEWS.values()), 4):
        shown = view(chat, ref)
        keep_everywhere(chat, shown)
        chat.journal("run").append([JournalEvent("shown", {"text": shown})], checkpoint=[shown])
        catalog_of(store).save(chat.id, [shown], session_id=chat.id)
    if seed:
        chat.put(f"{prose(60_000).decode()}\n{text}", retention=rng.choice(["session", "compliance"]))
    store.admin.set_retention(DAY)
    clock.now += 2 * DAY
    before = seize(store.location)

    def is_left():
        pieces = [piece.decode(errors="replace") for piece in recover(store.location, before).pieces]
        return any(map(wanted.search, pieces))

    assert is_left()
    receipt = ERASURES[name](store, ref)
    assert receipt.complete == (not is_left()) and (seed or receipt.complete)
    if receipt.complete and store.sessions():
        assert not wanted.findall(exported(chat, tmp_path / "bag"))
