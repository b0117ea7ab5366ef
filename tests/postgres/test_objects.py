import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import casstore
from casstore import Message
from tests.relay import Relay
from tests.servers import Postgres, free_ports
from tests.support import KEY, MIB, Child, noise, prose, until

pytestmark = pytest.mark.engine("postgres")

ENDLESS_UPLOAD = """
import os, sys, casstore
store = casstore.open(sys.argv[1], objects=sys.argv[2], key=sys.argv[3])
store.session("chat-1", workspace="acme", subject="alice").put(iter(lambda: os.urandom(1 << 20), None))
"""


@pytest.fixture
def store(location, objects):
    with casstore.open(location, key=KEY, objects=objects) as store:
        yield store
        assert store.admin.verify().problems == []


@pytest.fixture
def refusals(seaweed, objects, monkeypatch):
    """Puts a gateway before the bucket. It answers the methods listed here with their (status, code)."""
    refusals, behind = {}, urlsplit(seaweed.environment["AWS_ENDPOINT_URL"]).netloc

    class Gateway(BaseHTTPRequestHandler):
        def answer(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command in refusals:
                status, code = refusals[self.command]
                body = f"<Error><Code>{code}</Code></Error>".encode()
                headers = [("Content-Length", len(body))]
            else:
                with closing(HTTPConnection(behind)) as server:
                    server.request(self.command, self.path, sent, dict(self.headers))
                    response = server.getresponse()
                    status, headers, body = response.status, response.getheaders(), response.read()
            self.send_response_only(status)
            for name, value in headers:
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{gateway.server_port}")
        yield refusals
        gateway.shutdown()


def test_a_bucket_that_is_gone_is_not_damage(refusals, chat):
    ref = chat.put(noise(MIB))
    refusals["GET"] = refusals["PUT"] = 404, "NoSuchBucket"
    for call in lambda: chat.get(ref), lambda: chat.put(noise(MIB, 1)):
        with pytest.raises(casstore.StoreUnavailable, match="NoSuchBucket"):
            call()
    refusals.clear()


def test_a_sweep_needs_no_bulk_delete(seaweed, objects, refusals, store, chat):
    refusals["POST"] = 501, "NotImplemented"
    chat.revoke(chat.put(noise(8 * MIB)))
    assert seaweed.objects(objects)
    store.admin.sweep()
    assert seaweed.objects(objects) == {}


def test_a_sweep_may_be_told_that_an_object_is_gone_already(postgres, location, refusals, store, chat):
    chat.revoke(chat.put(noise(MIB)))
    refusals["DELETE"] = 404, "NoSuchKey"
    store.admin.sweep()
    assert not postgres.sql(f"SELECT 1 FROM {location.rpartition('=')[2]}.packs")


def test_a_silent_bucket_is_given_up_at_the_timeout(location, objects, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        started = time.monotonic()
        with pytest.raises(casstore.StoreUnavailable, match="waited for the bucket's answer"):
            casstore.open(location + "&connect_timeout=1", key=KEY, objects=objects)
        assert time.monotonic() - started < 10


@pytest.mark.parametrize("size", [0, 1, MIB // 2])
def test_an_object_that_is_cut_short_is_damage(seaweed, location, objects, size):
    with casstore.open(location, key=KEY, objects=objects) as store:
        ref = store.session("s").put(noise(MIB))
        (name,), client = seaweed.objects(objects), seaweed.client(objects)
        client.put(name, bytes(client.get(name).bytes())[:size])
        with pytest.raises(casstore.StoreCorrupt):
            store.session("s").get(ref)


def test_large_payloads_go_to_the_bucket_in_packs(postgres, seaweed, location, objects, chat):
    small = chat.put(prose(100_000))
    assert seaweed.objects(objects) == {}
    data = noise(20 * MIB)
    ref = chat.put(data)
    sizes = seaweed.objects(objects).values()
    assert 19 * MIB < sum(sizes) < 21 * MIB and max(sizes) >= 4 * MIB
    ((in_rows,),) = postgres.sql(f"SELECT sum(length(value)) FROM {location.rpartition('=')[2]}.rows")
    assert in_rows < MIB
    assert (chat.get(ref), chat.get(small)) == (data, prose(100_000))
    with chat.open(ref) as file:
        file.seek(13 * MIB + 5)
        assert file.read(4096) == data[13 * MIB + 5 :][:4096]


def test_a_sweep_deletes_the_packs_that_were_erased_and_no_others(seaweed, objects, store, chat):
    kept = chat.put(noise(MIB, 1))
    before = seaweed.objects(objects)
    chat.put(noise(9000))
    chat.revoke(chat.put(noise(MIB, 2)))
    other = store.session("other")
    other.put(noise(MIB, 3))
    other.delete()
    store.admin.sweep(dry_run=True)
    assert len(seaweed.objects(objects)) == 3
    store.admin.sweep()
    assert seaweed.objects(objects) == before
    assert chat.get(kept) == noise(MIB, 1)


def test_killed_uploads_leave_no_object_after_a_sweep(seaweed, location, objects, store, chat):
    chat.put(b"first")
    for pause in 0, 0.2:
        count = len(seaweed.objects(objects))
        with subprocess.Popen([sys.executable, "-c", ENDLESS_UPLOAD, location, objects, KEY.hex()]) as child:
            while len(seaweed.objects(objects)) == count:
                assert child.poll() is None
                time.sleep(0.01)
            time.sleep(pause)
            child.kill()
    # The servers take a moment to notice a death.
    until(lambda: store.admin.sweep().complete and not seaweed.objects(objects))
    assert len(chat.payloads()) == 1


def test_a_sweep_spares_a_live_upload(store, chat):
    stop = threading.Event()

    def sweep():
        while not stop.is_set():
            store.admin.sweep()

    sweeper = threading.Thread(target=sweep)
    sweeper.start()
    try:
        assert chat.get(chat.put(noise(24 * MIB))) == noise(24 * MIB)
    finally:
        stop.set()
        sweeper.join()


def test_a_lost_object_is_damage_to_its_payload_alone(seaweed, location, objects):
    with casstore.open(location, key=KEY, objects=objects) as store:
        chat = store.session("s")
        lost = chat.put(noise(MIB))
        seaweed.client(objects).delete(list(seaweed.objects(objects)))
        kept = chat.put(noise(MIB, 1))
        with pytest.raises(casstore.StoreCorrupt, match="missing from the bucket"):
            chat.get(lost)
        assert chat.get(kept) == noise(MIB, 1)
        assert [problem.what for problem in store.admin.verify().problems] == [lost.ref]


def test_a_forked_child_is_refused_rather_than_left_hanging(chat):
    def in_child():
        with pytest.raises(casstore.StoreUnavailable, match="fork before opening"):
            chat.put(noise(MIB))

    Child(in_child).result()


def test_a_store_keeps_its_bucket(location, objects, store):
    for other in None, objects + "-other":
        with pytest.raises(casstore.ValidationError, match=objects):
            casstore.open(location, key=KEY, objects=other)


@pytest.mark.parametrize(
    ("url", "variables", "cause"),
    [
        ("s3://no-such-bucket", {}, "NoSuchBucket"),
        ("s3://casstore", {"AWS_SECRET_ACCESS_KEY": "hunter2hunter2"}, "SignatureDoesNotMatch"),
        ("s3://casstore", {"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}"}, "s3://casstore"),
        ("s3://id:hunter2hunter2@casstore", {}, "no credentials"),
    ],
)
def test_an_unusable_bucket_is_named_at_once(location, objects, monkeypatch, url, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(port=free_ports(1)[0]))
    with pytest.raises(casstore.CasstoreError, match=cause) as caught:
        casstore.open(location + "&connect_timeout=2", key=KEY, objects=url)
    assert "hunter2" not in str(caught.value)
    with pytest.raises(casstore.StoreNotFound):
        casstore.open(location, key=KEY, create=False)


def test_a_store_moves_to_postgresql_and_back_whole(seaweed, location, objects, tmp_path):
    def everything(store):
        chat = store.session("s")
        payloads = [(each, each.revoked or chat.get(each.ref)) for each in chat.payloads()]
        history = chat.load(), chat.history.list()
        return payloads, history, store.admin.holds(), store.admin.audit()[:3], store.admin.public_key

    with casstore.open(tmp_path / "first", key=KEY) as first:
        chat = first.session("s")
        chat.commit([Message("user", noise(3 * MIB))], prose(50_000))
        chat.revoke(chat.put(b"revoked"))
        first.admin.hold(session="s", reason="a dispute")
        first.admin.copy(location, objects=objects)
        expected = everything(first)
        with pytest.raises(casstore.ValidationError, match="a store already"):
            first.admin.copy(location, objects=objects)
    assert seaweed.objects(objects)
    with casstore.open(location, key=KEY, objects=objects) as second:
        assert everything(second) == expected
        second.session("new").put(b"it goes on working")
        second.admin.backup(tmp_path / "third")
    assert not (tmp_path / "third/master.key").exists()
    with casstore.open(tmp_path / "third", key=KEY) as third:
        assert everything(third) == expected
        assert third.admin.verify().ok


def test_a_copy_does_not_lose_the_folders_policy(location, folder):
    folder.mkdir()
    (folder / "casstore.toml").write_text('[redaction]\npii = ["email"]\n')
    with casstore.open(folder) as store, pytest.raises(casstore.ValidationError, match="CASSTORE_SETTINGS"):
        store.admin.copy(location)


def test_a_read_only_database_is_read_and_refuses_writes(location, objects, store):
    ref = store.session("s").put(noise(MIB))
    url = f"{location}&options=-cdefault_transaction_read_only%3Don"
    with casstore.open(url, key=KEY, objects=objects) as replica:
        assert replica.session("s").get(ref) == noise(MIB)
        with pytest.raises(casstore.StoreUnavailable, match="read-only"):
            replica.session("s").put(b"more")


def test_a_server_crash_in_mid_upload_leaves_no_orphan(seaweed, objects):
    def pieces():
        for number in range(24):
            if number == 16:
                server.kill()
                server.start()
            yield noise(MIB, number)

    with Postgres() as server, casstore.open(server.url, key=KEY, objects=objects) as store:
        chat = store.session("s")
        assert chat.get(chat.put(pieces())) == b"".join(noise(MIB, number) for number in range(24))
        chat.erase()
        store.admin.sweep()
        assert seaweed.objects(objects) == {}


def test_a_bucket_that_is_down_stops_only_what_needs_it(seaweed, location, objects, chat, monkeypatch):
    large = chat.put(noise(MIB))
    with Relay(urlsplit(seaweed.environment["AWS_ENDPOINT_URL"]).port) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.port}")
        store = casstore.open(location + "&connect_timeout=2", key=KEY, objects=objects)
    with store:
        cut_off = store.session("chat-1", workspace="acme", subject="alice")
        for call in lambda: cut_off.get(large), lambda: cut_off.put(noise(MIB, 1)):
            with pytest.raises(casstore.StoreUnavailable, match=objects):
                call()
        assert cut_off.get(cut_off.put(b"small")) == b"small"
    assert len(chat.payloads()) == 2
