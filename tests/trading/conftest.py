import pytest

from tests.local_sandbox import LocalSandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Rules and arithmetic need no processes. tests/test_promises.py and test_commands.py have real ones."""
    with LocalSandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running
