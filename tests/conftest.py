import pytest

from pakt_simulator.sandbox import Sandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Real processes, shared by one module's tests. Give each test its own trader."""
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running
