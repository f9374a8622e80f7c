import pytest

from pakt_simulator.sandbox import Sandbox


@pytest.fixture(scope="module", autouse=True)
def private_state(tmp_path_factory):
    """A disable's marks go here, and not to the home of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Real processes, shared by one module's tests. Give each test its own trader."""
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running
