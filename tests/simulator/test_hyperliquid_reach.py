"""How the simulated venue is reached: from afar, through a node, and with many dexes."""

import asyncio

import pytest

from pakt_simulator.hyperliquid import Node, Venue, VenueHttpError, VenueServer
from pakt_venues.hyperliquid.api import Api, Declined

USER = "0x" + "11" * 20
STATE = {"type": "clearinghouseState", "user": USER}


def test_latency_is_half_before_the_answer_and_half_after(monkeypatch):
    venue, waits, sleep = Venue(), [], asyncio.sleep

    async def note(seconds):
        waits.append((seconds, venue.weight_used()))
        await sleep(0)

    venue.set_latency_ms(100)
    with VenueServer(venue) as server:
        monkeypatch.setattr(asyncio, "sleep", note)
        Api(server.url, 5).info(STATE)
        assert waits == [(0.05, 0), (0.05, 2)]


def test_a_node_serves_only_its_list_and_has_no_limit():
    venue = Venue(metered=True)
    with VenueServer(venue) as server:
        node = Api(server.node_url, 5)
        for _ in range(70):
            assert node.info({"type": "meta"})["universe"][0]["name"] == "BTC"
        with pytest.raises(Declined):
            node.info({"type": "userAbstraction", "user": USER})
        server.node.serves.add("userAbstraction")
        assert node.info({"type": "userAbstraction", "user": USER}) == "default"
    assert venue.weight_used() == 0


def test_a_stalled_node_keeps_its_state_and_its_time():
    now = [1_800_000_000_000]
    venue = Venue(lambda: now[0])
    node = Node(venue)
    node.stall()
    now[0] += 5000
    venue.fund(USER, 7)
    assert (node.info(STATE)["time"], node.info(STATE)["withdrawable"]) == (now[0] - 5000, "0.0")
    node.catch_up()
    assert (node.info(STATE)["time"], node.info(STATE)["withdrawable"]) == (now[0], "7.0")
    node.is_down = True
    with pytest.raises(VenueHttpError):
        node.info(STATE)


def test_any_number_of_dexes_and_a_new_one():
    venue = Venue(dexes=209)
    venue.add_dex("late")
    venue.set_position(USER, "late:SIM0", 2)
    assert len(venue.info({"type": "perpDexs"})) == 210
    assert (venue.asset_id("d208:SIM0"), venue.asset_id("late:SIM0")) == (2_180_000, 2_190_000)
    assert venue.info(STATE | {"dex": "late"})["assetPositions"][0]["position"]["szi"] == "2.0"
