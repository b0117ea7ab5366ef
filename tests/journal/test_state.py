import os
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import casstore
from casstore import Policy, ValidationError
from tests.support import Child, github_token, in_processes


def increment(document):
    document["count"] = document.get("count", 0) + 1


def test_the_state_starts_with_the_hosts_lasting_id_and_name(open_store):
    document, revision = open_store(host_name="builder").state.get()
    assert (document["host"]["name"], uuid.UUID(document["host"]["id"]).version, revision) == (
        "builder",
        4,
        0,
    )
    assert open_store(host_name="renamed").state.get() == (document, 0)


def test_processes_agree_on_the_hosts_id(store):
    hosts = in_processes(4, lambda _: store.state.get()[0]["host"])
    assert hosts == [{"id": hosts[0]["id"], "name": socket.gethostname()}] * 4


def test_an_update_changes_its_argument_or_returns_a_document(store):
    assert store.state.update(increment) == store.state.get()
    assert store.state.update(lambda document: {"was": document["count"]}) == ({"was": 1}, 2)
    store.state.get()[0].clear()
    assert store.state.get() == ({"was": 1}, 2)


def test_an_update_that_raises_is_dropped(store):
    before = store.state.update(increment)
    with pytest.raises(ZeroDivisionError):
        store.state.update(lambda document: increment(document) or 1 / 0)
    assert store.state.get() == before


@pytest.mark.parametrize(
    ("field", "update"),
    [
        ("fn", lambda state: state.update({})),
        ("fn", lambda state: state.update(lambda document: 5)),
        ("fn", lambda state: state.update(lambda document: state.update(increment)[0])),
        ("state", lambda state: state.update(lambda document: {"set": {1}})),
    ],
)
def test_a_bad_update_is_named_and_dropped(store, field, update):
    with pytest.raises(ValidationError) as caught:
        update(store.state)
    assert caught.value.field == field
    assert store.state.update(increment)[1] == 1


def test_an_update_may_use_the_store(store, chat):
    store.state.update(lambda document: {"ref": str(chat.put("notes")), "seen": store.state.get()[1]})
    assert chat.get(store.state.get()[0]["ref"]) == b"notes"


def test_the_state_is_redacted(store):
    document, _ = store.state.update(lambda document: {"remote": github_token()})
    assert document["remote"].startswith("[redacted")
    assert store.state.get()[0] == document


def test_a_document_that_would_be_withheld_does_not_replace_the_state(open_store):
    state = open_store(policy=Policy.metadata_only()).state
    before = state.get()
    with pytest.raises(casstore.PayloadHashOnly):
        state.update(increment)
    assert state.get() == before


def test_no_update_is_lost_between_processes(store):
    revisions = in_processes(6, lambda _: [store.state.update(increment)[1] for _ in range(30)])
    assert sorted(revision for own in revisions for revision in own) == [*range(1, 181)]
    assert store.state.get()[0]["count"] == 180


def test_a_slow_update_is_not_starved_by_quick_ones(store):
    done, calls = threading.Event(), []

    def hurry():
        while not done.is_set():
            store.state.update(increment)

    def dawdle(document):
        # It loses whenever another may update, and the first time however slowly the other starts.
        calls.append(store.state.wait(store.state.get()[1], 0.2 if calls else 60))
        assert len(calls) < 10
        document["slow"] = True

    with ThreadPoolExecutor() as pool:
        hurrying = pool.submit(hurry)
        try:
            store.state.update(dawdle)
        finally:
            done.set()
        hurrying.result()
    document, revision = store.state.get()
    assert (document["slow"], document["count"]) == (True, revision - 1)


def test_a_process_that_dies_in_its_turn_holds_nobody_up(store, open_store):
    rival, calls = open_store().state, []

    def lose_then_die(document):
        calls.append(None)
        if len(calls) > 3:
            os._exit(0)
        rival.update(increment)

    Child(store.state.update, lose_then_die).process.join()
    assert store.state.update(increment)[0]["count"] == 4


def test_an_update_does_not_bring_back_what_was_scrubbed_meanwhile(store):
    store.state.update(lambda document: {"note": "the pin is tangerine-walrus"})
    store.state.update(lambda document: store.admin.scrub("tangerine-walrus") and increment(document))
    document, _ = store.state.get()
    assert "walrus" not in document["note"]
    assert document["count"] == 1


def test_wait_gives_the_next_change_by_any_process(store):
    assert store.state.wait(0, 0.02) is None
    # Either order is right. The pause only makes it usual that the wait begins first.
    writer = Child(lambda: time.sleep(0.05) or store.state.update(increment))
    assert store.state.wait(0, 60) == writer.result() == store.state.wait(0, 0)
    assert store.state.wait(1, 0) is None
