import pytest

from tests.postgres.support import schema_of
from tests.relay import Relay


@pytest.fixture
def relay(postgres):
    with Relay(postgres.port) as relay:
        yield relay


@pytest.fixture
def named(location):
    """The location, with a name by which the server lists its connections."""
    return f"{location}&application_name={schema_of(location)}"


@pytest.fixture
def objects(seaweed, monkeypatch):
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    return seaweed.new_url()
