import pytest

from tests.server.support import serving


@pytest.fixture
def served(store):
    with serving(store) as served:
        yield served
