from collections import Counter

import pytest

from casstore import Message, ValidationError
from casstore.maintenance import usage

SECRET = "password=Tr0ub4dor-and-3"
FILTERS = (
    {},
    {"workspace": "w0"},
    {"subject": "p1"},
    {"workspace": "w1", "subject": "p1"},
    {"subject": "none"},
)


def check(store):
    """Against the listings, which read everything afresh."""
    for filters in FILTERS:
        infos, found = store.sessions(**filters), store.admin.usage(**filters)
        sizes, rules = Counter(), Counter()
        for info in infos:
            sizes[info.workspace] += info.size
            for payload in store.session(info.id, workspace=info.workspace, subject=info.subject).payloads():
                rules.update(payload.redactions)
        assert (found.sessions, found.payloads) == (len(infos), sum(info.payloads for info in infos))
        assert (found.by_workspace, found.redactions, found.uncounted) == (dict(sizes), dict(rules), 0)
        assert found.size == sum(found.by_hour.values()) == sizes.total()


def fill(store, clock, count=6):
    sessions = [store.session(f"s{n}", workspace=f"w{n % 2}", subject=f"p{n % 3}") for n in range(count)]
    for session in sessions:
        session.commit([Message("user", f"{SECRET} for {session.id}, of Lilliput")], "a context")
        clock.now += 3600
    return sessions


def test_it_follows_every_write_and_erasure(store, clock, open_store):
    check(store)
    other = open_store()
    sessions = fill(other, clock)
    ref = sessions[1].put(f"more {SECRET}")
    assert len(store.admin.usage().by_hour) == 7 and store.admin.usage().redactions == {"password": 7}
    for change in (
        lambda: sessions[4].records.write(put=[("group", "key", "value")]),
        lambda: sessions[1].fork("fork"),
        lambda: sessions[1].revoke(ref),
        lambda: other.admin.scrub("Lilliput"),
        sessions[0].delete,
        lambda: other.admin.erase_subject("p1"),
        lambda: other.admin.set_retention(1),
        other.admin.sweep,
    ):
        change()
        clock.now += 600
        check(store)
    assert store.admin.usage().by_workspace == store.admin.usage().by_hour == {}


def test_a_call_that_runs_out_of_time_is_continued_by_the_next(store, clock, monkeypatch):
    monkeypatch.setattr(usage, "_SESSIONS_PER_READ", 2)
    monkeypatch.setattr(usage, "_PAYLOADS_PER_READ", 3)
    fill(store, clock)[0].put_many([f"{n} {SECRET}" for n in range(10)])
    clock.now += 600
    assert store.admin.usage(timeout=0).uncounted >= 4
    assert min(store.admin.usage(timeout=0).uncounted for _ in range(10)) == 0
    check(store)


def test_an_erased_subject_leaves_the_figures_even_with_no_time_to_count(store, clock, monkeypatch):
    fill(store, clock)
    store.session("s", workspace="theirs", subject="p1").put("text")
    assert "theirs" in store.admin.usage().by_workspace
    monkeypatch.setattr(usage, "_SESSIONS_PER_READ", 1)
    store.admin.erase_subject("p1")
    assert "theirs" not in store.admin.usage(timeout=0).by_workspace


def test_the_audit_log_pages_from_its_end(store):
    for _ in range(5):
        store.admin.hold(subject="alice")
    pages = (
        {"last": 2},
        {"before": 4, "last": 2},
        {"before": 2, "last": 2},
        {"last": 3, "limit": 1},
        {"last": 0},
    )
    found = [[entry.sequence for entry in store.admin.audit(**page)] for page in pages]
    assert found == [[4, 5], [2, 3], [1], [3], []]
    with pytest.raises(ValidationError, match="before"):
        store.admin.audit(before=-1)
