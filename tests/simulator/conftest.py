import pytest

from pakt_simulator.hyperliquid import Venue
from tests.simulator.hyperliquid_trader import Clock, Trader


@pytest.fixture
def venue():
    return Venue(Clock())


@pytest.fixture
def trader(venue):
    return Trader(venue)
