"""Listening, the limits, the log and the metrics, and the command's life."""

import asyncio
import datetime
import http.client
import io
import json
import logging
import signal
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import casstore
from casstore.aio.workers import WORKERS
from casstore.server import Server, ServerConfig, spool
from tests.server.support import CHAT, events_of, problem, serving
from tests.support import DAY, MIB, noise, until

pytestmark = pytest.mark.engine("lmdb")


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def begin_put(url, token, size):
    """A put whose head the server has accepted, and whose body is yet to be sent."""
    connection = connect(url)
    head = f"POST {CHAT}/payloads HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n"
    connection.sendall(f"{head}content-length: {size}\r\nexpect: 100-continue\r\n\r\n".encode())
    if connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100":
        connection.recv(len(b"HTTP/1.1 100 Continue\r\n\r\n"))
    return connection


def answer(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.loads(response.read()).get("title")


def test_only_the_servers_own_names_are_answered(store):
    with serving(store, allowed_hosts=("Store.example",)) as served:
        client = served.client(None)
        for host in "localhost:1", "[::1]:80", "127.0.0.1", "store.example:443":
            assert client.get("/health", headers={"host": host}).json() == {"status": "ok"}
        for host in "other.example", "localhost.other.example", "192.0.2.1", "":
            assert problem(client.get("/health", headers={"host": host})) == (400, "BadRequest")
        assert problem(client.get("/v1/nothing")) == (404, "NotFound")


def test_beyond_loopback_it_needs_tls():
    for host in "0.0.0.0", "::", "store.example", "":
        with pytest.raises(casstore.ValidationError, match="--behind-tls-proxy"):
            ServerConfig(host=host)
        assert ServerConfig(host=host, behind_tls_proxy=True).is_secure


def test_it_speaks_tls(store, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, cert_file, key_file = serialization.Encoding.PEM, tmp_path / "cert.pem", tmp_path / "key.pem"
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with serving(store, tls_cert=str(cert_file), tls_key=str(key_file)) as served:
        trust = ssl.create_default_context(cafile=cert_file)
        assert served.url.startswith("https://")
        assert httpx.get(f"{served.url}/health", verify=trust, trust_env=False, timeout=60).is_success
    with pytest.raises(casstore.ValidationError, match="cannot be loaded"):
        Server(store, ServerConfig(port=0, tls_cert=str(cert_file)))


def test_size_and_nesting_are_refused_without_storing_anything(store):
    with serving(store, max_payload_bytes=2 * MIB, max_json_bytes=1000, max_json_depth=10) as served:
        client = served.client("writer")
        with begin_put(served.url, served.token(), 10**12) as unsent:
            assert answer(unsent) == (413, "TooLarge")
        pieces = (noise(MIB, seed) for seed in range(3))
        assert problem(client.post(f"{CHAT}/payloads", content=pieces)) == (413, "TooLarge")
        zipped = client.post(f"{CHAT}/payloads", content="x", headers={"content-encoding": "gzip"})
        assert problem(zipped) == (415, "UnsupportedEncoding")

        def put(value):
            return client.post(
                f"{CHAT}/records", content=f'{{"put":[{{"group":"g","key":"k","value":{value}}}]}}'
            )

        assert problem(put(json.dumps("x" * 1000))) == (413, "TooLarge")
        for value in "[" * 8 + "]" * 8, r'["\\",' + "[" * 7 + "]" * 8, "nul", r'"\ud800"':
            assert problem(put(value)) == (400, "ValidationError")
        assert all(session.payloads == session.size == 0 for session in store.sessions())
        for value in "[" * 7 + "]" * 7, json.dumps('"' + "[" * 99), json.dumps([[]] * 99):
            assert put(value).is_success
        assert problem(client.get("/health", headers={"padding": "x" * 40_000})) == (431, "HeadTooLarge")


def test_an_upload_that_is_cut_short_stores_nothing(served, store):
    with begin_put(served.url, served.token(), 4 * MIB) as connection:
        connection.sendall(noise(3 * MIB))
    until(lambda: served.server.site.large_bodies == 0)
    assert store.admin.stats().payloads == 0


def test_clients_that_stall_are_dropped(store, chat):
    ref = chat.put(bytes(48 * MIB))
    with (
        serving(store, head_seconds=0.2) as served,
        connect(served.url) as silent,
        connect(served.url) as slow,
    ):
        slow.sendall(b"GET /health HTT")
        assert silent.recv(1) == b""
        with suppress(ConnectionResetError):  # It may have been dropped before its bytes came.
            assert slow.recv(12) in (b"HTTP/1.1 408", b"")
    with serving(store, stall_seconds=0.2) as served:
        with begin_put(served.url, served.token(), 10) as upload:
            assert answer(upload) == (408, "TimedOut")
        with served.client().stream("GET", f"{CHAT}/payloads/{ref}") as download:
            until(lambda: served.server.site.large_bodies == 0)
            with pytest.raises(httpx.TransportError):
                download.read()


def test_a_crowd_is_refused_at_once(store):
    with serving(store, max_connections=2, max_large_bodies=1) as served, ExitStack() as stack:
        first, second = (
            stack.enter_context(begin_put(served.url, served.token(), 2 * MIB)) for _ in range(2)
        )
        assert answer(second) == (503, "Busy")
        assert answer(stack.enter_context(connect(served.url))) == (503, "Busy")
        first.sendall(bytes(2 * MIB))
        assert answer(first) == (201, None)


def test_slow_calls_are_few_and_leave_room_for_the_rest(store, chat, monkeypatch):
    ref, began, may_end = chat.put("words"), threading.Event(), threading.Event()
    monkeypatch.setattr(casstore.Session, "search", lambda *_, **__: [began.set(), may_end.wait()][:0])
    with serving(store, max_slow_calls=1, queue_seconds=0) as served, ThreadPoolExecutor() as threads:
        client = served.client()
        try:
            slow = threads.submit(served.client().get, f"{CHAT}/search?q=words")
            until(began.is_set)
            for path in f"{CHAT}/payloads/{ref}/grep?pattern=w", "/v1/search?q=w", "/v1/grep?pattern=w":
                assert problem(client.get(path)) == (503, "Busy")
            for path in "export", "erase", "mcp":
                assert problem(client.post(f"{CHAT}/{path}", json={})) == (503, "Busy")
            assert client.post(f"{CHAT}/payloads", content="more").is_success
        finally:
            may_end.set()
        assert slow.result().is_success
        assert client.get("/v1/search?q=w").is_success


def test_health_and_tokens_need_no_worker(served):
    async def with_every_worker_taken(client):
        may_end = threading.Event()
        taken = [WORKERS.submit(may_end.wait) for _ in range(64)]
        try:
            return client.get("/health"), client.head("/health"), client.get("/v1/token")
        finally:
            may_end.set()
            await asyncio.gather(*taken)

    assert all(each.is_success for each in asyncio.run(with_every_worker_taken(served.client())))


def test_a_grep_or_search_runs_out_of_time_and_an_erasure_does_not(store, chat):
    ref = chat.put("some words")
    with serving(store, search_seconds=0) as served:
        client = served.client()
        for path in f"{CHAT}/payloads/{ref}/grep", "/v1/grep":
            assert problem(client.get(f"{path}?pattern=words")) == (422, "OutOfTime")
        for path in f"{CHAT}/search?q=words", f"{CHAT}/search?q=words&ref={ref}", "/v1/search?q=words":
            assert problem(client.get(path)) == (422, "OutOfTime")
        tool = {"name": "casstore_grep", "arguments": {"ref": str(ref), "pattern": "words"}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
        assert "took over 0 s" in client.post(f"{CHAT}/mcp", json=call).text
        assert len(list(chat.grep(ref, "words"))) == 1
        assert client.post(f"{CHAT}/revoke", json={"refs": [str(ref)]}).json()["complete"]


def test_an_export_is_never_readable_on_disk(served, store, chat, tmp_path, monkeypatch):
    chat.put(b"private words\n" * 200_000)
    with (tmp_path / "spool").open("w+b") as kept:
        monkeypatch.setattr(spool, "TemporaryFile", lambda: kept)
        (tmp_path / "sent.zip").write_bytes(sent := served.client().post(f"{CHAT}/export").content)
        until(lambda: kept.closed)
    assert casstore.verify_export(tmp_path / "sent.zip", store.admin.public_key).payloads == 1
    left = (tmp_path / "spool").read_bytes()
    assert (len(left), b"private" in sent, b"private" in left) == (len(sent), True, False)


def test_an_export_to_an_open_file_is_whole_or_absent(chat):
    chat.put("words")
    with pytest.raises(ZeroDivisionError):
        chat.export(file := io.BytesIO(), progress=lambda done, total: 1 / (total - done))
    assert file.getvalue() == b""
    chat.export(file)
    with pytest.raises(casstore.ValidationError, match="empty file"):
        chat.export(file)
    assert b"words" in file.getvalue()


def test_the_log_and_the_metrics_hold_no_content_query_id_or_token(store, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    with serving(store) as served:
        client = served.client(name="ci")
        ref = client.post(f"{CHAT}/payloads?name=private-name", content="private-content").json()["ref"]
        client.get(f"{CHAT}/payloads/{ref}/grep?pattern=private-(")
        client.get("/v1/private-path?private-query")
        monkeypatch.setattr(casstore.aio.Records, "groups", lambda self: int("private-failure"))
        failed = client.get(f"{CHAT}/records")
        assert problem(failed) == (500, "InternalError")
        metrics = client.get("/metrics").text
    ours = [each for each in caplog.records if not each.name.startswith("http")]
    shown = "\n".join(map(logging.Formatter().format, ours)) + metrics + failed.text
    assert [
        text
        for text in ("private", "chat-1", "acme", ref, client.headers["authorization"][7:])
        if text in shown
    ] == []
    first = json.loads(ours[0].message)
    route = "/v1/workspaces/{workspace}/sessions/{session}/payloads"
    assert (first["route"], first["status"], first["actor"], first["received"]) == (route, 201, "ci", 15)
    assert f'casstore_request_seconds_count{{method="POST",route="{route}",status="201"}} 1.0' in metrics
    assert '"event":"failure","error":"ValueError"' in shown


def test_it_sweeps_on_its_schedule(store, chat, clock):
    chat.put("idle")
    store.admin.set_retention(DAY)
    with serving(store, sweep_seconds=0.02) as served:
        client = served.client()
        until(lambda: 'casstore_sweeps_total{outcome="done"}' in client.get("/metrics").text)
        assert len(store.sessions()) == 1
        clock.now += 2 * DAY
        until(lambda: store.sessions() == [])


def test_health_fails_with_the_store(served, store):
    store.close()
    response = served.client(None).get("/health")
    assert problem(response) == (503, "StoreUnavailable")
    assert store.location not in response.text


def test_the_command_logs_only_its_own_lines_and_drains_on_sigterm(folder, engine):
    with casstore.open(folder) as store:
        token = store.admin.create_token("writer")[1]
    command = [sys.executable, "-m", "casstore", "--store", folder, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert httpx.get(server.stdout.readline().split()[-1], trust_env=False).status_code == 303
            with (
                httpx.Client(
                    headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60
                ) as client,
                client.stream("GET", f"{url}{CHAT}/streams/run/follow") as following,
                begin_put(url, token, 4) as upload,
            ):
                call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "private"}}
                client.post(f"{url}{CHAT}/mcp", json=call)
                server.send_signal(signal.SIGTERM)
                assert list(events_of(following)) == []
                upload.sendall(b"late")
                assert answer(upload) == (201, None)
            lines = [json.loads(line) for line in server.stderr]
            assert server.wait() == 0
        finally:
            server.kill()
    assert sorted(line["status"] for line in lines if line["event"] == "request") == [200, 200, 201, 303]
    with casstore.open(folder) as store:
        assert store.admin.stats().payloads == 1
