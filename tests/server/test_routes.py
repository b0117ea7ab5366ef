"""A host's work, over HTTP."""

import base64
import json
from urllib.parse import quote

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

import casstore
from casstore.server.paths import segment
from tests.server.support import CHAT, all_pages, events_of, problem, serving
from tests.support import MIB, github_token, noise, prose

SECRET = github_token()


def test_a_payload_is_redacted_and_read_in_every_way(served, chat):
    writer, reader = served.client("writer", subject="alice"), served.client("reader")
    text = f"first\nkey {SECRET}\nerror: the disk is full\n"
    ref = writer.post(f"{CHAT}/payloads", content=text, params={"name": "build"}).json()["ref"]
    at = f"{CHAT}/payloads/{ref}"
    whole = reader.get(at)
    assert whole.content == chat.get(ref)
    assert SECRET not in whole.text
    assert (whole.headers["content-disposition"], whole.headers["x-content-type-options"]) == (
        "attachment",
        "nosniff",
    )
    assert reader.get(f"{at}/stat").json()["name"] == "build"
    assert reader.get(f"{at}/preview").json()["text"] == chat.preview(ref)
    assert reader.get(f"{at}/page?line=3").json()["text"] == "error: the disk is full\n"
    assert [
        hit["line"] for hit in reader.get(f"{at}/grep?pattern=DISK&ignore_case=true").json()["items"]
    ] == [3]
    for path in "/v1/search", f"{CHAT}/search":
        assert [match["ref"]["ref"] for match in reader.get(f"{path}?q=disk").json()["items"]] == [ref]
    assert writer.post(f"{CHAT}/offload", content="short").json() == {"text": "short", "ref": None}
    offloaded = writer.post(f"{CHAT}/offload?max_bytes=300", content=prose(5000)).json()
    assert len(offloaded["text"].encode()) <= 300
    assert chat.get(offloaded["ref"]["ref"]) == prose(5000)


def test_large_payloads_stream_both_ways_and_by_range(served, chat):
    client, data = served.client("writer", subject="alice"), noise(5 * MIB + 3)
    pieces = (data[start : start + 70_000] for start in range(0, len(data), 70_000))
    at = f"{CHAT}/payloads/" + client.post(f"{CHAT}/payloads", content=pieces).json()["ref"]
    whole, size = client.get(at), len(data)
    assert whole.content == data
    for asked, start, stop in [
        ("0-0", 0, 1),
        ("7-", 7, size),
        ("-5", size - 5, size),
        (f"-{2 * size}", 0, size),
        (f"{2 * MIB - 1}-{10**20}", 2 * MIB - 1, size),
    ]:
        part = client.get(at, headers={"range": f"bytes={asked}", "if-range": whole.headers["etag"]})
        assert (part.status_code, part.headers["content-range"]) == (206, f"bytes {start}-{stop - 1}/{size}")
        assert part.content == data[start:stop]
    for asked in f"{size}-", "-0":
        beyond = client.get(at, headers={"range": f"bytes={asked}"})
        assert (beyond.status_code, beyond.headers["content-range"]) == (416, f"bytes */{size}")
    small = f"{CHAT}/payloads/{chat.put('0123456789')}"
    for ignored in (
        {"range": "bytes=5-2"},
        {"range": "bytes=0-1,4-5"},
        {"range": "bytes=0-1", "if-range": '"x"'},
    ):
        assert client.get(small, headers=ignored).text == "0123456789"
    for exact in b"", noise(MIB):
        ref = client.post(f"{CHAT}/payloads", content=exact).json()["ref"]
        assert client.get(f"{CHAT}/payloads/{ref}").content == exact


def test_any_id_fits_in_a_path(served, store):
    client = served.client("writer")
    ids = [
        "a/b",
        "/a//b/",
        ".",
        "..",
        "...",
        "../x",
        "a%2Fb",
        "50%",
        "é 日本 🙂",
        "a?b#c+d;e",
        "payloads",
        "null",
        "a\\b",
    ]
    for id in ids:
        at = f"/v1/workspaces/{segment(id)}/sessions/{segment(id)}"
        client.post(
            f"{at}/records", params={"subject": id}, json={"put": [{"group": id, "key": id, "value": id}]}
        )
        assert store.session(id, workspace=id, subject=id).records.get(id, id) == id
        assert client.get(f"{at}/records/{segment(id)}/{segment(id)}").json()["value"] == id
        assert [
            each["id"] for each in client.get("/v1/sessions", params={"subject": id}).json()["items"]
        ] == [id]
    assert problem(client.get("/v1/workspaces/%FF/sessions/s")) == (400, "BadRequest")
    assert problem(client.get("/v1/sessions?subject=%FF")) == (400, "ValidationError")
    assert problem(client.get(f"{CHAT}/payloads/")) == (404, "NotFound")
    assert problem(client.get(f"/v1/workspaces/w/sessions/{quote('é' * 65)}")) == (422, "ValidationError")


def test_turns_move_the_context_only_from_the_one_that_was_read(served, chat):
    client = served.client("writer", subject="alice")
    start = client.get(f"{CHAT}/context").json()
    assert start["content"] is None
    ref, raw = chat.put("a tool's output"), base64.b64encode(b"\xff\x00").decode()
    messages = [
        {"role": "user", "content": f"use {SECRET}"},
        {"role": "assistant", "content": {"text": "done"}},
        {"role": "tool", "content": str(ref), "encoding": "ref", "tool_call_id": "call-1"},
        {"role": "tool", "content": raw, "encoding": "base64"},
    ]
    turn = {
        "messages": messages,
        "context": {"content": raw, "encoding": "base64"},
        "expected": start["revision"],
    }
    revision = client.post(f"{CHAT}/turns", json=turn).json()
    assert [message.content for message in chat.messages()][1:] == [{"text": "done"}, ref, b"\xff\x00"]
    stale = client.post(f"{CHAT}/turns", json=turn)
    assert (*problem(stale), stale.json()["fields"]["actual"]) == (409, "StaleRevision", revision)
    context = client.get(f"{CHAT}/context").json()
    assert (context["content"], context["encoding"], context["revision"]) == (raw, "base64", revision)
    read = client.get(f"{CHAT}/conversation")
    assert SECRET not in read.text
    assert [(each["content"], each["encoding"]) for each in read.json()["items"]][1::2] == [
        ({"text": "done"}, "json"),
        (raw, "base64"),
    ]
    assert client.put(f"{CHAT}/title", json={"title": "A title"}).status_code == 204
    assert client.get(CHAT).json()["title"] == "A title"


def test_state_that_was_read_before_an_erasure_cannot_be_written_after_it(served, chat):
    client, text = served.client("writer", subject="alice"), prose(400).decode()
    ref = chat.put(text)
    chat.commit([], text)
    era = client.get(f"{CHAT}/context").json()["era"]
    writes = {
        "turns": {"messages": [], "context": {"content": text}},
        "records": {"put": [{"group": "g", "key": "k", "value": text}]},
        "streams/s/events": {"events": [{"type": "t"}], "checkpoint": text},
    }
    for path, body in writes.items():
        assert client.post(f"{CHAT}/{path}", json=body | {"era": era}).is_success
    chat.revoke(ref)
    for path, body in writes.items():
        assert problem(client.post(f"{CHAT}/{path}", json=body | {"era": era})) == (409, "StaleState")
    assert problem(client.get(f"{CHAT}/payloads/{ref}")) == (404, "PayloadRevoked")
    assert problem(client.post(f"{CHAT}/payloads", content=text)) == (409, "PayloadRevoked")


def test_a_first_turn_that_is_retried_after_an_erasure_is_refused_by_its_era(served, store, chat):
    client = served.client("writer", subject="alice")

    def begin():
        client.put(f"{CHAT}/title", json={"title": ""}).raise_for_status()
        return client.get(f"{CHAT}/context").json()["era"]

    def send(era):
        turn = {"messages": [{"role": "user", "content": "hello"}], "era": era}
        return client.post(f"{CHAT}/turns", json=turn, headers={"idempotency-key": "turn-1"})

    assert send(era := begin()).is_success
    chat.erase()
    assert problem(send(era)) == (409, "StaleState") and store.sessions() == []
    assert send(begin()).is_success  # A new conversation may use the same id, key and words.
    assert problem(send(era)) == (409, "StaleState") and len(chat.messages()) == 1


def test_records_keep_their_types_and_conditions(served, chat):
    client = served.client("writer", subject="alice")
    values = {"text": "AP8=", "json": {"a": [1, None]}, "null": None}
    put = [{"group": "g", "key": key, "value": value} for key, value in values.items()]
    put.append({"group": "g", "key": "bytes", "value": "AP8=", "encoding": "base64"})
    client.post(f"{CHAT}/records", json={"put": put})
    assert dict(chat.records.scan("g")) == values | {"bytes": b"\0\xff"}
    assert client.get(f"{CHAT}/records/g/null").json()["value"] is None
    assert client.get(f"{CHAT}/records/g/bytes").json()["encoding"] == "base64"
    assert problem(client.get(f"{CHAT}/records/g/other")) == (404, "NotFound")
    change = {"absent": [{"group": "g", "key": "text"}], "clear": ["g"]}
    assert problem(client.post(f"{CHAT}/records", json=change)) == (409, "RecordConflict")
    cursor = client.get(f"{CHAT}/records/g?limit=1").json()["next"]
    client.post(f"{CHAT}/records", json={"delete": [{"group": "g", "key": "text"}]})
    assert problem(client.get(f"{CHAT}/records/g?after={cursor}")) == (409, "RecordConflict")


def test_every_list_is_whole_at_any_page_size(served, store, chat):
    client, numbers = served.client(), range(7)
    long_line = chat.put("needle\n" + ("needle" + "." * 2000) * 3 + "\nneedle\n")
    chat.put_many([f"haystack {number}" for number in numbers])
    chat.commit([casstore.Message("user", f"message {number}") for number in numbers])
    chat.records.write(put=[(group, (str(key), key), key) for group in "abc" for key in numbers])
    for number in numbers:
        chat.journal(f"stream-{number}").append([casstore.JournalEvent("t", each) for each in numbers])
        store.session(f"s-{number}", subject=f"p-{number}").put("x")
        store.admin.hold(subject=f"p-{number}")
        store.admin.erase_subject(f"p-{number}")
    chat.journal("stream-1").trim(3)
    counts = {
        "/v1/sessions": 8,
        "/v1/holds": 7,
        "/v1/queued-erasures": 7,
        "/v1/audit": len(store.admin.audit()),
        "/v1/search?q=haystack": 7,
        f"{CHAT}/search?q=haystack": 7,
        f"{CHAT}/payloads": 15,
        f"{CHAT}/payloads/{long_line}/grep?pattern=needle": 5,
        f"{CHAT}/conversation": 7,
        f"{CHAT}/conversation?last=5": 5,
        f"{CHAT}/records": 3,
        f"{CHAT}/records/b?reverse=true": 7,
        f"{CHAT}/streams": 7,
        f"{CHAT}/streams/stream-0/events": 7,
        f"{CHAT}/streams/stream-1/events": 5,
    }
    for path, count in counts.items():
        whole = all_pages(client, path, 1000)
        assert len(whole) == count, path
        assert all_pages(client, path, 1) == all_pages(client, path, 3) == whole, path


def test_a_retried_write_is_applied_once_even_by_another_server(open_store):
    store = open_store()
    secret, chat = (
        store.admin.create_token("operator")[1],
        store.session("chat-1", workspace="acme", subject="alice"),
    )
    doomed, ref = store.session("doomed", subject="bob"), chat.put("to be revoked")
    doomed.put("old")
    chat.put("my password is hunter2-hunter2")
    store.session("held", subject="carol").put("x")
    writes = [
        (
            f"{CHAT}/turns",
            {"messages": [{"role": "user", "content": "once"}], "context": {"content": "first"}},
        ),
        (f"{CHAT}/records", {"put": [{"group": "g", "key": "k", "value": "first"}]}),
        (f"{CHAT}/streams/s/events", {"events": [{"type": "t"}, {"type": "t"}]}),
        ("/v1/subjects/carol/holds", {"reason": "a dispute"}),
        ("/v1/subjects/bob/erase", None),
        (f"{CHAT}/revoke", {"refs": [str(ref)]}),
        ("/v1/scrub", {"texts": ["hunter2-hunter2"]}),
    ]

    def attempt(served, writes):
        client = served.client(None)
        return [
            client.post(
                path, json=body, headers={"authorization": f"Bearer {secret}", "idempotency-key": path}
            )
            for path, body in writes
        ]

    with serving(store) as served:
        first = [response.raise_for_status().json() for response in attempt(served, writes)]
    store.close()
    store = open_store()
    chat, doomed = (
        store.session("chat-1", workspace="acme", subject="alice"),
        store.session("doomed", subject="bob"),
    )
    chat.records.write(put=[("g", "k", "later")])
    doomed.put("new")
    with serving(store) as served:
        again = [response.raise_for_status().json() for response in attempt(served, writes)]
        assert again[:1] + again[2:] == first[:1] + first[2:]
        others = [
            (f"{CHAT}/turns", {"messages": []}),
            (f"{CHAT}/records", {"clear": ["g"]}),
            (f"{CHAT}/streams/s/events", {"events": [{"type": "other"}]}),
            (f"{CHAT}/revoke", {"refs": [str(chat.put("another secret text"))]}),
            ("/v1/scrub", {"texts": ["another secret"]}),
        ]
        assert [response.status_code for response in attempt(served, others)] == [409] * 5
    assert (len(chat.messages()), chat.records.get("g", "k"), len(doomed.payloads())) == (1, "later", 1)
    assert (chat.journal("s").execution().head_sequence, len(store.admin.holds())) == (2, 1)


def test_following_resumes_and_ends_with_its_token(served, chat):
    token, secret = served.store.admin.create_token("reader")
    client, journal = served.client(None), chat.journal("run")
    client.headers["authorization"] = f"Bearer {secret}"
    journal.append([casstore.JournalEvent("t", f"line\n{number}") for number in (1, 2)])
    with client.stream(
        "GET", f"{CHAT}/streams/run/follow?after=0", headers={"last-event-id": "1"}
    ) as response:
        events = events_of(response)
        assert json.loads(next(events)["data"])["payload"] == "line\n2"
        journal.append([casstore.JournalEvent("t")])
        assert next(events)["id"] == "3"
        served.store.admin.revoke_token(token)
        journal.append([casstore.JournalEvent("t")])
        assert [(each["event"], json.loads(each["data"])["status"]) for each in events] == [("problem", 401)]
    reader = served.client("reader")
    with reader.stream("GET", f"{CHAT}/streams/run/follow?timeout=0") as response:
        assert [event["id"] for event in events_of(response)] == ["1", "2", "3", "4"]
    journal.trim(3)
    assert problem(reader.get(f"{CHAT}/streams/run/follow?after=1")) == (409, "HistoryBoundary")


def test_an_erasure_request_from_start_to_finish(served, store, chat, tmp_path):
    client = served.client(name="officer")
    chat.put("about alice")
    key = client.get("/v1/public-key").json()["public_key"]
    for path in CHAT, "/v1/subjects/alice":
        (tmp_path / "bag.zip").write_bytes(client.post(f"{path}/export").content)
        assert casstore.verify_export(tmp_path / "bag.zip", key).payloads == 1
    hold = client.post(f"{CHAT}/holds", json={"reason": "a dispute"}).json()
    assert problem(client.post(f"{CHAT}/erase")) == (409, "LegalHold")
    assert client.delete(f"/v1/holds/{hold['id']}").status_code == 204
    assert problem(client.post("/v1/subjects/alice/erase?dryrun=true")) == (400, "ValidationError")
    assert len(client.post("/v1/subjects/alice/erase?dry_run=true").json()["erased"]) == 1
    assert len(chat.payloads()) == 1
    assert casstore.verify_receipt(client.post("/v1/subjects/alice/erase").content, key).complete
    assert store.sessions() == []
    _, *entries = client.get("/v1/audit").json()["items"]
    assert {entry["actor"] for entry in entries} == {"officer"}
    assert {"export", "hold", "release-hold", "erase-subject"} <= {entry["action"] for entry in entries}


@pytest.mark.engine("lmdb")
def test_a_model_reads_one_session_over_mcp(served, store, chat):
    ref, other = chat.put("one\nneedle\n"), store.session("chat-2", workspace="acme").put("another's needle")

    async def talk():
        headers = {"authorization": f"Bearer {served.token('reader', workspace='acme')}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            Client(streamable_http_client(f"{served.url}{CHAT}/mcp", http_client=http)) as client,
        ):
            return [
                await client.call_tool("casstore_grep", {"ref": str(each), "pattern": "needle"})
                for each in (ref, other)
            ]

    found, refused = anyio.run(talk)
    assert "needle" in found.content[0].text
    assert refused.is_error
    assert "needle" not in refused.content[0].text


def test_a_mistaken_request_stores_and_erases_nothing(served, chat):
    client, ref = served.client(), chat.put("kept")
    for path in f"{CHAT}/erase", f"{CHAT}/delete", "/v1/subjects/alice/erase":
        for body in '{"dry_run": true}', "dry_run=true", iter([b"workspace=other"]):
            assert problem(client.post(path, content=body)) == (400, "ValidationError")
        assert client.post(f"{path}?dry_run=true", json={}).json()["dry_run"]
    assert problem(client.post(f"{CHAT}-misspelt/erase")) == (404, "SessionNotFound")
    assert problem(client.post(f"{CHAT}/payloads", files={"file": b"x"})) == (415, "UnsupportedEncoding")
    assert [info.ref for info in chat.payloads()] == [ref]
    assert client.post(f"{CHAT}/erase").json()["erased"]


def test_gos_zero_values_are_taken(served, chat):
    client = served.client("writer", subject="alice")
    event = {
        "type": "t",
        "payload": "",
        "event_id": "",
        "turn_id": "",
        "origin": {"kind": "", "confidence": 0},
    }
    for path, body in [
        ("turns", {"messages": None, "context": {"content": "c"}}),
        ("turns", {"messages": [{"role": "user", "content": "hi", "tool_call_id": ""}]}),
        (
            "records",
            {"put": [{"group": "g", "key": "k", "value": 1}], "add": None, "clear": None, "last": None},
        ),
        ("streams/s/events", {"events": [event, event]}),
    ]:
        client.post(f"{CHAT}/{path}", json=body).raise_for_status()
    assert (chat.context(), len(chat.messages()), chat.records.get("g", "k")) == (b"c", 1, 1)
    assert [each.payload for each in chat.journal("s").query().events] == ["", ""]


def test_an_operator_greps_and_manages_the_queue_within_a_scope(served, store, chat):
    chat.put("Ann 1\nAnn 2\nAnn 3")
    store.session("other", subject="bob").put("Ann 4")
    alices, bobs = served.client(subject="alice"), served.client(subject="bob")
    found = all_pages(alices, "/v1/grep?pattern=ann&ignore_case=true", 2)
    assert [each["text"] for each in found] == ["Ann 1", "Ann 2", "Ann 3"]

    holds = [store.admin.hold(subject=subject) for subject in ("alice", "bob")]
    for client, subject in (alices, "alice"), (bobs, "bob"):
        assert not client.post(f"/v1/subjects/{subject}/erase").json()["complete"]
    hers, his = (
        f"/v1/queued-erasures/{all_pages(c, '/v1/queued-erasures', 9)[0]['id']}" for c in (alices, bobs)
    )
    assert problem(bobs.delete(hers)) == (404, "NotFound")
    assert [bobs.delete(his, headers={"idempotency-key": "k"}).status_code for _ in range(2)] == [204, 204]
    for hold in holds:
        store.admin.release_hold(hold)
    store.admin.sweep()
    assert [each.subject for each in store.sessions()] == ["bob"]
    (receipt,) = all_pages(alices, f"{hers}/receipts", 9)
    assert casstore.verify_receipt(json.dumps(receipt), store.admin.public_key).complete
    assert all_pages(bobs, f"{hers}/receipts", 9) == []
