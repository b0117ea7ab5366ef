import array
import hashlib
import io
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import casstore
from casstore import Limits, PayloadNotFound, PayloadRevoked, Policy, PrincipalMismatch, ValidationError
from tests.support import KEY, MIB, STAGED_BYTES, Child, github_token, noise, prose, until

SIZES = [0, 1, 256, 257, 4000, 65535, 65536, 65537, MIB, MIB + 1, 3 * MIB + 5]
REFS = (Path(__file__).parents[1] / "vectors" / "refs.jsonl").read_text().splitlines()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("make", [prose, noise])
def test_bytes_come_back_exactly(chat, make, size):
    data = make(size)
    ref = chat.put(data)
    assert chat.get(ref) == chat.get(str(ref)) == data
    assert (ref.size, ref.sha256) == (size, hashlib.sha256(data).hexdigest())
    assert chat.stat(ref).lines == len(io.BytesIO(data).readlines())


@pytest.mark.parametrize("size", SIZES)
def test_every_kind_of_input_gives_the_same_payload(store, size):
    data = prose(size)
    pieces = [data[start : start + 70_001] for start in range(0, size, 70_001)]
    inputs = (
        bytearray(data),
        memoryview(data),
        data.decode(),
        io.BytesIO(data),
        io.StringIO(data.decode()),
        pieces,
    )
    for number, given in enumerate(inputs):
        session = store.session(str(number))
        ref = session.put(given)
        assert session.get(ref) == data
        assert session.stat(ref).lines == len(io.BytesIO(data).readlines())


def test_a_buffer_of_wider_items_is_stored_as_its_bytes(chat):
    for count in 10, 2 * MIB:
        numbers = array.array("I", range(count))
        assert chat.get(chat.put(memoryview(numbers))) == numbers.tobytes()


def test_refs_match_the_vectors(store):
    for vector in map(json.loads, REFS):
        owner = {
            "id": vector["session_id"],
            "workspace": vector["workspace_id"],
            "subject": vector["subject_id"],
        }
        if vector["expect"] is None:
            with pytest.raises(ValidationError):
                store.session(**owner)
            continue
        session = store.session(**owner)
        ref = session.put(vector["text"])
        assert json.loads(casstore.contract.marshal_canonical(ref)) == vector["expect"]
        session.erase()


@pytest.mark.parametrize(
    "data", [b"a\0b", b"\xff\xfe\x80", b"a\r\nb\r\n", b"\xef\xbb\xbfa", b'{"a\\u0000": 1}']
)
def test_awkward_bytes_are_kept(chat, data):
    assert chat.get(chat.put(data)) == data


def test_text_with_a_lone_surrogate_is_stored(chat):
    ref = chat.put("a\ud83db")
    assert chat.get(ref).decode(errors="surrogatepass") == "a\ud83db"
    chat.page(ref).text.encode()


def test_secrets_are_removed_from_content_and_name(chat):
    token = github_token()
    ref = chat.put(f"pushing with {token}\n", name=f"git push {token}")
    info = chat.stat(ref)
    assert token.encode() not in chat.get(ref)
    assert info.name.startswith("git push [redacted:")
    assert list(info.redactions.values()) == [1]


def test_a_secret_split_across_writes_gives_the_same_ref(chat):
    data = f"before {github_token()} after".encode()
    whole = chat.put(data)
    assert {chat.put([data[:cut], data[cut:]]) for cut in range(len(data))} == {whole}


def test_a_secret_across_a_block_boundary_is_removed(chat):
    token = github_token().encode()
    assert token[4:] not in chat.get(chat.put(prose(MIB - 20) + b" " + token + b" " + prose(MIB)))


def test_putting_again_adds_nothing_and_the_longer_class_wins(chat, clock):
    first = chat.put("same", name="first")
    clock.now += 10
    assert chat.put("same", name="second", retention="compliance") == chat.put("same") == first
    (info,) = chat.payloads()
    assert (info.name, info.retention, info.time.timestamp()) == ("first", "compliance", clock.now - 10)


def test_equal_chunks_are_stored_once_also_after_rekeying(folder):
    data = noise(4 * MIB)
    with casstore.open(folder) as store:
        chat = store.session("chat")
        chat.put(data + data)
        chat.revoke(chat.put("anything"))
        ref = chat.put(data + b"more")
        assert chat.get(ref) == data + b"more"
        assert store.admin.stats().disk_bytes < 4.6 * MIB
        assert store.admin.verify().ok


def test_put_many_keeps_order_and_names(chat):
    items = [b"one", "two", b"one", io.BytesIO(prose(2 * MIB)), prose(5000)]
    refs = chat.put_many(items)
    assert [chat.get(ref) for ref in refs] == [b"one", b"two", b"one", prose(2 * MIB), prose(5000)]
    assert [info.serial for info in chat.payloads()] == [1, 2, 3, 4]
    assert chat.stat(chat.put_many({"a.txt": "named"})[0]).name == "a.txt"
    assert chat.put_many([]) == []


def test_put_many_is_all_or_nothing(chat):
    chat.revoke(chat.put("revoked"))
    with pytest.raises(PayloadRevoked):
        chat.put_many([b"new", prose(10 * MIB), b"revoked"])
    assert [info.revoked for info in chat.payloads()] == [True]


def test_a_writer_keeps_what_came_before_an_exception(chat):
    with pytest.raises(ZeroDivisionError), chat.writer(name="log") as writer:
        writer.write(b"partial ")
        writer.write("output")
        raise ZeroDivisionError
    assert chat.get(writer.ref) == b"partial output"


def test_an_aborted_writer_stores_nothing(chat, store):
    with chat.writer() as writer:
        writer.write(noise(20 * MIB))
        writer.abort()
    assert writer.ref is None
    assert chat.payloads() == []
    assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"more")


def test_a_writer_can_be_wrapped_for_text(chat):
    writer = chat.writer()
    with io.TextIOWrapper(writer, encoding="utf-8") as text:
        print("héllo", file=text)
    assert chat.get(writer.ref) == "héllo\n".encode()


def test_an_upload_survives_a_sweep_and_the_revocation_of_what_it_shares(chat, store):
    shared = noise(20 * MIB)
    other = chat.put(shared)
    with chat.writer() as writer:
        writer.write(shared)
        chat.revoke(other)
        store.admin.sweep()
        writer.write(b"tail")
    assert chat.get(writer.ref) == shared + b"tail"


def test_an_upload_of_content_revoked_meanwhile_is_refused(chat):
    data = prose(20 * MIB)
    ref = chat.put(data)
    writer = chat.writer()
    writer.write(data)
    chat.revoke(ref)
    with pytest.raises(PayloadRevoked):
        writer.close()


def test_an_upload_into_a_session_erased_meanwhile_fails_whole(chat):
    writer = chat.writer()
    writer.write(noise(STAGED_BYTES))
    chat.erase()
    with pytest.raises(casstore.StoreUnavailable, match="erased"):
        writer.close()
    assert chat.payloads() == []


def test_a_sweep_removes_a_dead_writers_upload(chat, store):
    def die_in_mid_upload():
        writer = chat.writer()
        writer.write(noise(STAGED_BYTES))
        return "written"

    assert Child(die_in_mid_upload).result() == "written"
    assert [item.kind for item in until(lambda: store.admin.sweep().erased)] == ["leftovers"]
    assert store.admin.sweep().erased == ()


def test_a_failing_iterator_stores_nothing_and_holds_no_lock(chat):
    def pieces():
        yield noise(20 * MIB)
        chat.put("from inside the iterator")
        raise OSError("the tool died")

    with pytest.raises(OSError, match="the tool died"):
        chat.put(pieces())
    assert [info.size for info in chat.payloads()] == [24]


def test_threads_that_share_commits_do_not_share_failures(chat):
    chat.revoke(chat.put("revoked"))
    refs, refusals = {}, []

    def work(number):
        for step in range(40):
            try:
                chat.put("revoked")
            except PayloadRevoked as error:
                refusals.append(error)
            refs[f"{number} {step}"] = chat.put(f"{number} {step}")

    threads = [threading.Thread(target=work, args=[number]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(refusals) == len(refs) == 320
    assert all(chat.get(ref) == text.encode() for text, ref in refs.items())
    assert [info.serial for info in chat.payloads()] == list(range(1, 322))


def test_a_large_put_works_while_the_interpreter_exits(location, open_store):
    program = (
        "import atexit, sys, casstore\n"
        f"chat = casstore.open(sys.argv[1], key={KEY!r}).session('chat')\n"
        "atexit.register(lambda: print(chat.put(bytes(5 << 20))))"
    )
    ref = subprocess.check_output([sys.executable, "-c", program, location], text=True).strip()
    assert open_store().session("chat").get(ref) == bytes(5 << 20)


def test_offload_returns_what_fits_and_stores_the_rest(chat):
    small = chat.offload(f"ok {github_token()}")
    assert small.ref is None
    assert small.text.startswith("ok [redacted:")
    assert chat.payloads() == []
    for data in prose(20_000), [prose(MIB)] * 3, b"\xff is not text":
        large = chat.offload(data)
        assert chat.get(large.ref) == (b"".join(data) if isinstance(data, list) else data)
        assert large.text == chat.preview(large.ref)


def test_metadata_only_keeps_digests_and_no_content(open_store):
    chat = open_store(policy=Policy.metadata_only()).session("chat")
    for data in b"private", prose(12 * MIB):
        ref = chat.put(data)
        assert (ref.size, chat.stat(ref).hash_only) == (len(data), True)
        with pytest.raises(casstore.PayloadHashOnly):
            chat.get(ref)
    assert "private" not in chat.offload("private").text
    storing = open_store().session("chat")
    assert storing.get(storing.put(b"private")) == b"private"


@pytest.mark.parametrize("chunk_bytes", [7, 1000, 3 * MIB])
def test_the_chunk_size_can_be_set(open_store, chunk_bytes):
    chat = open_store(limits=Limits(source_event_bytes=chunk_bytes)).session("chat")
    data = prose(min(chunk_bytes * 2000, 7 * MIB))
    assert chat.get(chat.put(data)) == chat.get(chat.put([data, b"."]))[:-1] == data


def test_an_owner_sees_only_its_own(store, chat):
    ref = chat.put("mine")
    other = store.session("chat-2", workspace="acme", subject="alice")
    with pytest.raises(PrincipalMismatch):
        other.get(ref)
    with pytest.raises(PayloadNotFound):
        other.get(str(ref))
    with pytest.raises(PrincipalMismatch):
        store.session("chat-1", workspace="acme", subject="bob").get(str(ref))
    assert store.session("chat-1", workspace="other", subject="bob").put("mine") != ref


@pytest.mark.parametrize("data", [None, 7, {"a": "b"}, [1, 2], Path("file"), {b"a"}])
def test_data_of_the_wrong_type_is_refused(chat, store, data):
    with pytest.raises(ValidationError) as caught:
        chat.put(data)
    assert caught.value.field == "data"
    assert store.sessions() == []


@pytest.mark.parametrize("id", ["", "  ", "a\0b", "a\nb", "é" * 65, "\ud800", 7, None])
def test_an_invalid_identifier_is_refused(store, id):
    for field in "workspace", "subject":
        with pytest.raises(ValidationError, match=field):
            store.session("chat", **{field: id})
    with pytest.raises(ValidationError, match="session"):
        store.session(id)


def test_no_repr_shows_content(chat):
    chat.commit([casstore.Message("user", "marker")], b"marker")
    ref = chat.put("marker", name="marker")
    shown = chat.stat(ref), chat.page(ref), next(chat.grep(ref, "m")), chat.offload("marker"), chat.messages()
    assert "marker" not in repr((shown, chat.load(), chat, chat.reader()))


@pytest.mark.parametrize("items", [{"name": "data"}.items(), [("name", "data")], io.BytesIO(b"a\nb\n")])
def test_put_many_does_not_guess_at_pairs_or_a_files_lines(chat, items):
    with pytest.raises(casstore.ValidationError, match="items"):
        chat.put_many(items)
    assert chat.payloads() == []


def test_a_file_that_cannot_be_read_is_named_without_its_content(chat, tmp_path):
    path = tmp_path / "latin-1"
    path.write_bytes(b"marker caf\xe9")
    with path.open(encoding="utf-8") as text, path.open("ab") as unreadable:
        for file, cause in (text, "binary mode"), (unreadable, "not open for reading"):
            with pytest.raises(casstore.ValidationError, match=cause) as caught:
                chat.put(file)
            assert caught.value.__context__ is None
    with pytest.raises(casstore.ValidationError, match="closed"):
        chat.put(text)
