import pytest

from tests.cluster.services import loopback_only


@pytest.fixture(scope="module", autouse=True)
def private_network():
    with loopback_only():
        yield
