import pytest

from pakt_simulator.sandbox import Sandbox


@pytest.fixture(scope="module")
def _production(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("production"), metered=True, fact_lifetime_ms=None) as running:
        yield running


@pytest.fixture
def production(_production):
    """With production's cache and weight budget, of which the last minute has used none."""
    _production.venue.reset()
    _production.venue.reset_meter()
    return _production
