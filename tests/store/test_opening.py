import os
import pickle
import shutil
import stat
import tempfile
import time
from datetime import datetime
from pathlib import Path

import pytest

import casstore
from casstore import NotAStore, StateResetError, StoreCorrupt, StoreNotFound, ValidationError, WrongKey
from casstore_index import keyring, migrations
from casstore_index.keyring import FORMAT
from tests.support import KEY, Child, contents, in_processes, prose


def test_a_new_store_is_private_and_keeps_its_own_key(folder):
    with casstore.open(folder / "deep" / "er") as store:
        ref = store.session("chat").put("kept")
    path = folder / "deep" / "er"
    assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.iterdir()} == dict.fromkeys(
        ["ballast", "data.mdb", "lock.mdb", "write.lock", "keyring", "master.key"], 0o600
    )
    with casstore.open(path, create=False) as store:
        assert store.session("chat").get(ref) == b"kept"


def test_many_processes_create_one_store_at_once(folder):
    def put(number):
        with casstore.open(folder) as store:
            return store.session("chat").put(f"from {number}")

    refs = in_processes(16, put)
    with casstore.open(folder) as store:
        assert [store.session("chat").get(ref) for ref in refs] == [b"from %d" % n for n in range(16)]
        assert store.admin.verify().ok


@pytest.mark.parametrize("spelling", ["{}", "{}\n", "\ufeff{}\r\n", "\n  {} \n\n"])
def test_a_key_may_come_from_the_environment_or_a_file(folder, tmp_path, monkeypatch, spelling):
    casstore.open(folder, key=KEY).close()
    assert not (folder / "master.key").exists()
    (tmp_path / "key").write_text(spelling.format(KEY.hex().upper()), encoding="utf-8", newline="")
    monkeypatch.setenv("CASSTORE_KEY_FILE", str(tmp_path / "key"))
    casstore.open(folder).close()
    monkeypatch.setenv("CASSTORE_KEY_FILE", "nowhere")
    monkeypatch.setenv("CASSTORE_KEY", KEY.hex())
    casstore.open(folder).close()


def test_a_key_given_in_place_of_its_file_is_not_shown(folder, monkeypatch):
    monkeypatch.setenv("CASSTORE_KEY_FILE", KEY.hex())
    with pytest.raises(casstore.WrongKey, match="key file in CASSTORE_KEY_FILE") as raised:
        casstore.open(folder)
    assert KEY.hex() not in str(raised.value)


@pytest.mark.parametrize("key", [b"short", "not hex" * 9, 7, b"", KEY.hex().encode()])
def test_a_malformed_key_creates_nothing(folder, key):
    with pytest.raises(ValidationError, match="32 bytes"):
        casstore.open(folder, key=key)
    assert not folder.exists()


def test_an_empty_key_variable_is_not_taken_for_none(folder, monkeypatch):
    monkeypatch.setenv("CASSTORE_KEY", "")
    with pytest.raises(ValidationError, match="CASSTORE_KEY"):
        casstore.open(folder)


def test_a_wrong_or_missing_key_changes_nothing(folder):
    with casstore.open(folder) as still_open:
        still_open.session("chat").put("text")
        (folder / "master.key").unlink()
        before = contents(folder)
        for key in None, KEY:
            with pytest.raises(WrongKey):
                casstore.open(folder, key=key)
        assert contents(folder) == before


def test_a_missing_store_is_not_created_unasked(folder):
    for _ in range(2):
        with pytest.raises(StoreNotFound):
            casstore.open(folder, create=False)
        assert not folder.exists() or not any(folder.iterdir())
        folder.mkdir(exist_ok=True)


def test_a_folder_of_other_things_is_left_alone(folder):
    folder.mkdir(0o755)
    (folder / "notes.txt").write_text("mine")
    for path in folder, folder / "notes.txt":
        with pytest.raises(NotAStore):
            casstore.open(path)
    assert contents(folder) == {"notes.txt": b"mine"}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755


def test_a_newer_format_is_left_alone(folder, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(keyring, "FORMAT", FORMAT + 1)
        casstore.open(folder).close()
    before = contents(folder)
    with pytest.raises(StateResetError) as caught:
        casstore.open(folder)
    assert (caught.value.found_schema, caught.value.required_schema) == (FORMAT + 1, FORMAT)
    assert contents(folder) == before


def test_a_read_only_folder_is_a_clear_error():
    def as_a_user():
        if os.geteuid() == 0:
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as name:
            used, empty = Path(name, "used"), Path(name, "empty")
            casstore.open(used).close()
            empty.mkdir()
            for path in *used.iterdir(), used, empty:
                path.chmod(0o500)
            for path in used, empty, empty / "inside":
                with pytest.raises(casstore.StoreUnavailable, match="read-only"):
                    casstore.open(path)
            return list(empty.iterdir())

    with tempfile.TemporaryDirectory() as warm:  # Load what is loaded lazily while it can still be read.
        casstore.open(Path(warm, "store")).close()
    assert Child(as_a_user).result() == []


@pytest.mark.parametrize("name", ["data.mdb", "keyring"])
def test_a_store_that_lost_a_file_is_not_started_afresh(folder, name):
    with casstore.open(folder) as store:
        store.session("chat").put("text")
    (folder / name).unlink()
    before = contents(folder)
    with pytest.raises(StoreCorrupt, match=name):
        casstore.open(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("length", [0, 100, 8192, 300_000])
def test_a_truncated_data_file_is_caught_at_open(folder, length):
    with casstore.open(folder) as store:
        store.session("chat").put(prose(3_000_000))
    os.truncate(folder / "data.mdb", length)
    with pytest.raises(StoreCorrupt):
        casstore.open(folder)


def test_a_store_made_again_at_the_same_path_is_a_new_one(folder):
    with casstore.open(folder) as old:
        old.session("chat").put("old")
        shutil.rmtree(folder)
        with casstore.open(folder) as new:
            assert new.sessions() == []


def test_a_closed_store_says_so(folder):
    with casstore.open(folder) as store:
        chat = store.session("chat")
    store.close()
    with pytest.raises(casstore.StoreUnavailable, match="closed"):
        chat.put("late")


def test_the_settings_file_gives_the_defaults(folder):
    folder.mkdir()
    settings = '\ufeff[redaction]\r\npatterns = ["ACME-[0-9]+"]\r\n\r\n[limits]\r\ncommit_events = 3\r\n'
    (folder / "casstore.toml").write_text(settings, encoding="utf-8", newline="")
    with casstore.open(folder) as store:
        assert store.limits.commit_events == 3
        assert "123" not in store.session("chat").offload("see ACME-123").text
    with casstore.open(folder, policy=casstore.Policy.off(), limits=casstore.Limits()) as store:
        assert store.limits.commit_events == 0
        assert "123" in store.session("chat").offload("see ACME-123").text


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("[limts]", "limts"),
        ("[limits]\nexport = 1", "limits.export"),
        ("[limits]\nexport_bytes = '1'", "limits.export_bytes"),
        ("[limits]\nexport_bytes = -1", "limits.export_bytes"),
        ("[lifetimes]\nlease_seconds = 0", "lifetimes.lease_seconds"),
        ("[redaction]\npatterns = ['(']", "pattern"),
    ],
)
def test_a_bad_setting_is_named_and_creates_nothing(folder, settings, named):
    folder.mkdir()
    (folder / "casstore.toml").write_text(settings)
    with pytest.raises(ValidationError, match=named):
        casstore.open(folder)
    assert list(contents(folder)) == ["casstore.toml"]


def test_errors_cross_process_boundaries():
    error = pickle.loads(pickle.dumps(casstore.SessionLiveElsewhere("chat", 20, 100)))
    assert (error.retry_after, str(error)) == (100, str(casstore.SessionLiveElsewhere("chat", 20, 100)))


def test_an_earlier_format_is_migrated_once(monkeypatch, open_store):
    ref = open_store().session("s").put(b"written by an earlier release")
    runs = []
    monkeypatch.setattr(keyring, "FORMAT", FORMAT + 2)
    for number in FORMAT, FORMAT + 1:
        monkeypatch.setitem(migrations.STEPS, number, lambda txn, number=number: runs.append(number))
    for _ in range(2):
        assert open_store().session("s").get(ref) == b"written by an earlier release"
    assert runs == [FORMAT, FORMAT + 1]


@pytest.mark.parametrize("value", [-1, "365", None, True, float("nan"), 1e30])
@pytest.mark.parametrize("name", casstore.Lifetimes.__struct_fields__)
def test_a_senseless_lifetime_is_refused(name, value):
    with pytest.raises(casstore.ValidationError, match=name):
        casstore.Lifetimes(**{name: value})


@pytest.mark.parametrize("wrong", [time.time_ns, lambda: time.time() * 1000, datetime.now, 5])
def test_a_clock_in_the_wrong_unit_is_refused(folder, wrong):
    with pytest.raises(casstore.ValidationError, match="clock"):
        casstore.open(folder, clock=wrong)
    assert not folder.exists()


@pytest.mark.parametrize("where", [":memory:", "file:store", "sqlite:///store", "a\ud800", "", 7])
def test_a_location_that_is_no_folder_or_database_is_refused(tmp_path, monkeypatch, where):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(casstore.ValidationError, match="location"):
        casstore.open(where)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize(("target", "below"), [("unmounted", ""), ("unmounted", "store"), ("link", "")])
def test_a_broken_link_is_named_and_not_taken_for_a_new_store(tmp_path, target, below, create):
    (link := tmp_path / "link").symlink_to(target)
    with pytest.raises(casstore.StoreUnavailable, match=f"broken link to {target};") as raised:
        casstore.open(link / below, create=create)
    assert raised.value.path == str(link) and not (tmp_path / "unmounted").exists()


@pytest.mark.parametrize("name", ["casstore.toml", "data.mdb", "keyring", "master.key"])
def test_a_broken_link_in_the_folder_is_not_taken_for_an_absent_file(folder, name):
    casstore.open(folder).close()
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to("unmounted")
    with pytest.raises(casstore.StoreUnavailable, match=f"{name}: it is a broken link"):
        casstore.open(folder)


def test_a_backup_below_a_broken_link_names_the_link(store, tmp_path):
    (tmp_path / "backups").symlink_to("unmounted")
    with pytest.raises(casstore.StoreUnavailable, match="backups: it is a broken link"):
        store.admin.backup(tmp_path / "backups" / "monday")
