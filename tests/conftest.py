import itertools
import secrets
import signal
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

import casstore
from tests.servers import NotInstalled, PgBouncer, Postgres, Seaweed
from tests.support import KEY, Child, Clock, until

ENGINES = "lmdb", "postgres"

settings.register_profile(
    "casstore", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("casstore")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that a test means to interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--engine", choices=ENGINES, help="run the behavioural tests on this engine alone")
    parser.addoption("--require-servers", action="store_true", help="fail, not skip, if a server is missing")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("engine")
        marks = metafunc.definition.iter_markers("engine")
        metafunc.parametrize("engine", next((mark.args for mark in marks), [chosen] if chosen else ENGINES))


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test reaches the real data folder, where the default store and the vault key are."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "data" / secrets.token_hex(8)))
    for name in (
        "CASSTORE_KEY",
        "CASSTORE_KEY_FILE",
        "CASSTORE_VAULT_KEY",
        "CASSTORE_VAULT_KEY_FILE",
        "CASSTORE_STORE",
        "CASSTORE_SETTINGS",
        "CASSTORE_OBJECTS",
        "CASSTORE_ACTOR",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def clock():
    return Clock()


def serve(request, kind):
    try:
        server = kind()
    except NotInstalled as missing:
        (pytest.fail if request.config.getoption("require_servers") else pytest.skip)(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres(request):
    yield from serve(request, Postgres)


@pytest.fixture(scope="session")
def seaweed(request):
    yield from serve(request, Seaweed)


@pytest.fixture
def pooler(request, postgres):
    """Starts a PgBouncer with the given settings."""
    with ExitStack() as stack:
        serving = contextmanager(serve)
        yield lambda **settings: stack.enter_context(
            serving(request, partial(PgBouncer, postgres, **settings))
        )


@pytest.fixture
def run_to_death(request, engine):
    """Runs a function that ends its process, and returns once the engine has noticed."""

    def run(function):
        holders = request.getfixturevalue("postgres").lock_holders if engine == "postgres" else set
        before = holders()
        Child(function).process.join()
        until(lambda: holders() <= before)

    return run


@pytest.fixture
def new_location(request, engine, tmp_path):
    """Gives places for new stores. A test that takes its store from here runs on every engine."""
    if engine == "postgres":
        return request.getfixturevalue("postgres").new_url
    numbers = itertools.count()
    return lambda: str(tmp_path / f"store-{next(numbers)}")


@pytest.fixture
def location(new_location):
    return new_location()


@pytest.fixture
def open_store(location, clock):
    """Opens the test's store, or the one `at` another location. Each must pass `verify` at the end."""
    stores = []

    def open_store(at=location, **options):
        stores.append(casstore.open(at, **{"key": KEY, "clock": clock, **options}))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()
    for at in {store.location for store in stores}:
        with casstore.open(at, key=KEY, create=False) as store:
            assert store.admin.verify().problems == []


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def chat(store):
    return store.session("chat-1", workspace="acme", subject="alice")


@pytest.fixture
def folder(tmp_path):
    """A place for a store that the test opens itself, because it is about files or damage."""
    return tmp_path / "folder"
