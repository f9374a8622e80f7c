import pytest

from pakt_simulator.inprocess import Stack


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)
