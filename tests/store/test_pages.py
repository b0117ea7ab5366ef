"""Pages of sessions, payloads and audit records, and the size of a session."""

import random
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

import casstore
from casstore import JournalEvent, Message, ValidationError
from casstore.core import census, owner
from casstore.maintenance import upgrade
from casstore_index.buffer import Buffer
from casstore_index.errors import StoreFull
from casstore_index.keys import Sealer
from tests.formats.build import KEY, NOW


def in_pages(read, limit, place=lambda item: item):
    items, after = [], None
    while page := read(after=after, limit=limit):
        assert len(page) <= limit
        items += page
        after = place(page[-1])
    return items


def assert_pages_agree(read, place):
    whole = read()
    assert whole and read(limit=0) == [] and read(after=whole[0]) == whole[1:]
    assert in_pages(read, 1) == in_pages(read, 7, place) == in_pages(read, 10**9) == whole


def rows_opened(work):
    with mock.patch.object(Sealer, "unseal", autospec=True, side_effect=Sealer.unseal) as unseal:
        work()
    return unseal.call_count


@pytest.mark.parametrize("few", [0, 256])
def test_pages_of_sessions_follow_every_write(store, clock, monkeypatch, few):
    monkeypatch.setattr("casstore.conversation.listing._FEW_SESSIONS", few)
    monkeypatch.setattr("casstore.conversation.listing._SPARE_SESSIONS", 1)
    rng = random.Random(0)
    sessions = [store.session(f"s{n}", workspace=f"w{n % 2}", subject=f"u{n % 3}") for n in range(24)]
    for number in range(200):
        clock.now += rng.choice(
            [0, 1e-7, 0.003, 0.003, 0.02, 0.02, 0.3, 0.3, -0.1] + [20] * (number % 9 == 0)
        )
        rng.choice(sessions).put(str(number))
    sessions[0].erase()
    sessions[1].delete()
    sessions[2].put("kept", retention="compliance")
    sessions[2].erase()
    sessions[3].fork("fork")
    assert len(store.sessions()) == 22
    for filters in {}, {"workspace": "w1"}, {"subject": "u2"}, {"workspace": "w0", "subject": "u1"}:
        assert_pages_agree(partial(store.sessions, **filters), lambda info: info.cursor)


def test_a_cursor_outlives_its_session(store, clock):
    for id in "abc":
        clock.now += 1
        store.session(id).put(id)
    (newest,) = store.sessions(limit=1)
    store.session("c").erase()
    assert [info.id for info in store.sessions(after=newest.cursor, limit=5)] == ["b", "a"]


def test_pages_of_payloads_survive_scrubs_forks_and_bags(store, chat, new_location, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, "BLOCKS_PER_COMMIT", 1)
    refs = chat.put_many([f"payload {n} {'hunter2-password' * (n % 5 == 0)}" for n in range(47)])
    early = chat.commit([Message("user", "early")], b"context")
    chat.commit([Message("user", f"later {n}") for n in range(20)], b"context, later")
    chat.put("last")
    chat.revoke(refs[3])
    store.admin.scrub("hunter2-password")
    chat.export(tmp_path / "bag")
    forks = chat.fork("whole"), chat.fork("early", at=early)
    with casstore.open(new_location(), key=KEY) as other:
        other.admin.import_bag(tmp_path / "bag")
        imported = other.session(chat.id, workspace=chat.workspace, subject=chat.subject)
        assert imported.info().size == forks[0].info().size == chat.info().size > forks[1].info().size
        for session in chat, *forks, imported:
            session.put_many([f"more {n}" for n in range(17)])
            assert_pages_agree(session.payloads, lambda info: info.ref.ref)
        assert other.admin.verify().problems == []


def test_pages_of_a_reader_and_of_archives(store, chat, clock):
    for _ in range(2):
        chat.put_many(["a", "b"], retention="compliance")
        chat.erase()
        clock.now += 1
    refs = chat.put_many(["b", "c", "d"])
    every = store.admin.session(chat.id, chat.workspace).payloads
    assert len(every()) == 7 and in_pages(every, 1) == in_pages(every, 3) == every()
    reader = chat.reader(refs[1:])
    assert_pages_agree(reader.payloads, lambda info: info.ref)
    with pytest.raises(casstore.PrincipalMismatch):
        reader.payloads(after=refs[0])


def test_pages_of_the_audit_log(store, chat):
    for ref in chat.put_many(list("abcdefghi")):
        chat.revoke(ref)
    assert_pages_agree(store.admin.audit, lambda entry: entry.sequence)


@pytest.mark.parametrize(
    "bad", [{"limit": -1}, {"limit": "3"}, {"limit": True}, {"after": "zz"}, {"after": 1.5}]
)
def test_bad_pages_are_refused(store, chat, bad):
    for read in store.sessions, chat.payloads, store.admin.audit:
        with pytest.raises(ValidationError):
            read(**bad)


def test_a_page_reads_few_rows(folder, clock):
    with casstore.open(folder, clock=clock) as store:
        for number in range(300):
            clock.now += 0.005
            store.session(f"s{number}").put("x")
        chat = store.session("s0")
        refs, middle = chat.put_many(list(map(str, range(2000)))), store.sessions()[150]
        assert rows_opened(lambda: store.sessions(after=middle, limit=5)) < 100
        assert rows_opened(lambda: chat.payloads(after=refs[1000], limit=5)) < 20


def test_a_busy_session_writes_little_but_its_payload_and_head(folder, clock):
    counts, flush = [], Buffer.flush
    counting = mock.patch.object(
        Buffer, "flush", lambda self: (counts.append(len(self.changes)), flush(self))
    )
    with casstore.open(folder, clock=clock) as store, counting:
        for number in range(320):
            clock.now += 0.005
            store.session("chat").put(str(number))
    assert 2 <= sum(counts) / 320 < 2.15


def test_size_counts_all_content_and_falls_with_it(store, chat):
    sizes = [0]

    def growth():
        sizes.append(chat.info().size)
        assert store.admin.stats().content_bytes == sizes[-1]
        return sizes[-1] - sizes[-2]

    ref = chat.put("p" * 100, name="a name")
    chat.set_title("A title")
    assert growth() == 100
    revision = chat.commit([Message("user", "hello")], b"c" * 5000)
    assert growth() == 5005
    chat.records.write(put=[("notes", "a", "r" * 3000), ("notes", "b", "r" * 30)])
    assert growth() == 3030
    chat.records.write(put=[("notes", "a", "r" * 1000)], delete=[("notes", "b")])
    assert growth() == -2030
    chat.journal("run").append([JournalEvent("tick", "j" * 500)])
    assert 500 < growth() < 510
    chat.commands("run").run("command", "fingerprint", lambda: "r" * 200)
    assert 200 <= growth() <= 202
    catalog = store.catalog(workspace=chat.workspace, subject=chat.subject)
    catalog.save(chat.id, b"s" * 70, session_id=chat.id, session_revision=revision)
    assert growth() == 70
    catalog.save(chat.id, b"a copy, in the projection's place")
    assert growth() == -70
    chat.revoke(ref)
    assert growth() == -100
    store.admin.sweep()
    assert (growth(), store.admin.stats().payload_bytes) == (0, 5)


@pytest.mark.parametrize("field", ["documents", "newest", "updated"])
def test_verify_checks_what_a_head_sums_up(folder, field):
    def spoil(txn):
        session = chat._owner.open(txn)
        setattr(session.head, field, getattr(session.head, field) * 2)
        session.scope.put(census.HEAD, (), session.head)

    with casstore.open(folder) as store:
        chat = store.session("chat")
        chat.commit([Message("user", "hello")], b"context")
        chat._owner.index.write(spoil, None)
        assert [problem.session for problem in store.admin.verify().problems] == ["chat"]


@pytest.mark.parametrize("commits", [0, 2])
def test_an_upgrade_that_is_cut_short_gives_the_same_answers(folder, monkeypatch, commits):
    def answers(store):
        assert_pages_agree(store.sessions, lambda info: info.cursor)
        chat = store.session("chat", workspace="acme", subject="alice")
        assert_pages_agree(chat.payloads, lambda info: info.ref)
        assert store.admin.verify().problems == []
        assert chat.info().size > 70_000 + sum(info.size for info in chat.payloads() if not info.revoked)
        return store.sessions()

    def stopping(index, addresses, turns=iter(range(commits)), real=upgrade._upgrade):  # noqa: B008
        if next(turns, None) is None:
            raise StoreFull("here")
        return real(index, addresses)

    shutil.copytree(Path(__file__).parent.parent / "formats/1", folder)
    opened = partial(casstore.open, folder, key=KEY, clock=lambda: NOW + 60)
    monkeypatch.setattr(upgrade, "_SESSIONS_PER_COMMIT", 2)
    monkeypatch.setattr(upgrade, "BLOCKS_PER_COMMIT", 1)
    with mock.patch.object(upgrade, "_upgrade", stopping), opened() as store:
        store.session("chat", workspace="acme", subject="alice").put_many(list(map(str, range(50))))
        before = answers(store)
    with opened() as store:
        assert answers(store) == before
    with mock.patch.object(upgrade, "upgrade", pytest.fail), opened() as store:
        assert rows_opened(lambda: store.sessions(limit=1)) < 40


@pytest.mark.parametrize("prefix", ["a", "a:", "a:b", "a:b:", ":", "b:", "ab:"])
def test_a_prefix_lists_the_ids_that_start_with_it(store, prefix):
    for id in "a", "a:", "a:b", "a:b:c", "a:c", "ab:c", ":a", "a:gone":
        for workspace in "one", "two":
            store.session(id, workspace=workspace, subject=id[-1]).set_title("A chat")
    store.session("a:gone", workspace="one", subject="e").erase()
    for only in {}, {"workspace": "two"}, {"subject": "c"}, {"id": "a:b"}:
        wanted = [info for info in store.sessions(**only) if info.id.startswith(prefix)]
        assert store.sessions(prefix=prefix, **only) == wanted
        if wanted:
            assert store.sessions(prefix=prefix, after=wanted[0], limit=2, **only) == wanted[1:3]
