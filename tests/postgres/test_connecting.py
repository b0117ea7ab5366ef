import os
import socket
import sys
import traceback

import pytest

import casstore
from tests.servers import free_ports
from tests.support import KEY, Child, in_processes

pytestmark = pytest.mark.engine("postgres")

PASSWORD = "hunter2hunter2"


def refusal(kind, url, **options):
    with pytest.raises(kind) as caught:
        casstore.open(url, **{"key": KEY, **options})
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_concurrent_first_opens_make_one_store(location, open_store):
    def put(number):
        with casstore.open(location, key=KEY) as store:
            store.session(f"s{number}").put(b"hello")
            return store.admin.public_key

    assert len(set(in_processes(8, put))) == 1
    assert len(open_store().sessions()) == 8


def test_the_key_must_be_given_and_be_right(location, store):
    assert "never keeps one" in refusal(casstore.WrongKey, location, key=None)
    assert "not the master key" in refusal(casstore.WrongKey, location, key=os.urandom(32))


def test_nothing_is_created_unless_asked(postgres, location):
    refusal(casstore.StoreNotFound, location, create=False)
    assert not postgres.sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", location.rpartition("=")[2])


def test_another_programs_schema_is_left_alone(postgres, location):
    schema = location.rpartition("=")[2]
    postgres.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.rows (n int)")
    refusal(casstore.NotAStore, location)
    assert postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema) == [("rows",)]


def test_a_role_needs_only_its_own_schema(postgres, location):
    role = location.rpartition("=")[2]
    postgres.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    url = location.replace("casstore@", f"{role}:{PASSWORD}@")
    assert "permission denied" in refusal(casstore.StoreUnavailable, url)
    postgres.sql(f"CREATE SCHEMA AUTHORIZATION {role}")
    with casstore.open(url, key=KEY) as store:
        assert store.session("s").get(store.session("s").put(b"\0 with NUL")) == b"\0 with NUL"
        assert PASSWORD not in repr(store) + store.location


def test_a_refused_login_is_named(location):
    url = location.replace("casstore@", f"stranger:{PASSWORD}@")
    assert "password authentication failed" in refusal(casstore.StoreUnavailable, url)


def test_a_closed_port_is_named():
    url = f"postgresql://u:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}/db"
    assert "refused" in refusal(casstore.StoreUnavailable, url)


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2&password={PASSWORD}"
        assert "timeout" in refusal(casstore.StoreUnavailable, url)


@pytest.mark.parametrize(
    "rest",
    [
        f"u:a@{PASSWORD}@127.0.0.1/db",
        f"u:{PASSWORD}/b@127.0.0.1/db",
        f"u:5/{PASSWORD}@127.0.0.1/db",
        f"u:{PASSWORD}%zz@127.0.0.1/db",
        f"u:{PASSWORD}@127.0.0.1/db?no_such_option=1",
        f"u:{PASSWORD}@127.0.0.1/db?schema=a%22b",
        f"u:{PASSWORD}@127.0.0.1/db?max_connections=0",
        f"u:{PASSWORD}@127.0.0.1/db?wait_timeout=soon",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(rest):
    refusal(casstore.ValidationError, f"postgresql://{rest}")


def test_a_missing_extra_names_itself(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("casstore_index.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "psycopg[binary]" in refusal(casstore.MissingExtra, "postgresql://127.0.0.1/db")


def test_both_sides_of_a_fork_go_on(store, chat):
    before = chat.put(b"before")

    def in_child():
        ref = chat.put(chat.get(before) + b" and after")
        store.close()
        return ref.ref

    assert chat.get(Child(in_child).result()) == b"before and after"


def test_the_tables_hold_nothing_readable(postgres, location, chat):
    ref = chat.put(b"marker-text " * 1000, name="marker-name")
    schema = location.rpartition("=")[2]
    found = postgres.sql(f"SELECT key || value FROM {schema}.rows UNION SELECT value FROM {schema}.keyring")
    stored = b"".join(value for (value,) in found)
    assert len(found) > 4
    for secret in (
        b"marker",
        b"chat-1",
        b"alice",
        b"acme",
        KEY,
        bytes.fromhex(ref.sha256),
        ref.ref[5:].encode(),
    ):
        assert secret not in stored


def test_an_erasure_replaces_the_wrapped_key_in_its_own_commit(postgres, location, chat):
    select = f"SELECT value FROM {location.rpartition('=')[2]}.keyring WHERE slot > 1"
    ref = chat.put(b"to be revoked")
    (old_key,) = postgres.sql(select)
    chat.revoke(ref)
    assert old_key not in postgres.sql(select)


def test_settings_come_from_the_file_that_the_environment_names(open_store, tmp_path, monkeypatch):
    monkeypatch.setenv("CASSTORE_SETTINGS", str(tmp_path / "settings.toml"))
    with pytest.raises(casstore.CasstoreError, match=r"settings\.toml"):
        open_store()
    (tmp_path / "settings.toml").write_text('[redaction]\nsecrets = ["swordfish-1234"]\n')
    chat = open_store().session("s")
    assert b"swordfish" not in chat.get(chat.put("it is swordfish-1234"))


def test_the_planners_statistics_keep_no_key(postgres, location, chat):
    chat.put(b"to be erased")
    schema = location.rpartition("=")[2]
    postgres.sql(f"ANALYZE {schema}.keyring, {schema}.rows")
    sampled = postgres.sql("SELECT attname FROM pg_stats WHERE schemaname = %s", schema)
    assert ("slot",) in sampled and ("value",) not in sampled


def test_a_database_without_an_encoding_opens_again(postgres, location):
    name = location.rpartition("=")[2]
    postgres.sql(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")
    for count in 1, 2:
        with casstore.open(location.replace("/postgres?", f"/{name}?"), key=KEY) as store:
            store.session(f"s{count}").put(b"hello")
            assert len(store.sessions()) == count


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgres://casstore:{password}?a&b@{server}/postgres?", "postgres://casstore@{server}/postgres?"),
        ("postgres://casstore:{password}#%40@{server}/postgres?", "postgres://casstore@{server}/postgres?"),
        (
            "postgresql:///postgres?host=127.0.0.1&port={port}&user=casstore&password={password}&",
            "postgresql:///postgres?host=127.0.0.1&port={port}&user=casstore&",
        ),
    ],
)
def test_a_location_names_the_same_store_without_the_password(postgres, location, given, shown):
    parts = {"password": PASSWORD, "port": postgres.port, "server": f"127.0.0.1:{postgres.port}"}
    schema = location.partition("?")[2]
    with casstore.open(given.format(**parts) + schema, key=KEY) as store:
        assert store.location == shown.format(**parts) + schema


@pytest.mark.parametrize(
    "text", [f"host=127.0.0.1 dbname=db password={PASSWORD}", f"postgresql:/u:{PASSWORD}@127.0.0.1"]
)
def test_what_was_meant_for_a_database_makes_no_folder(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "postgresql://" in refusal(casstore.ValidationError, text)
    assert not list(tmp_path.iterdir())
