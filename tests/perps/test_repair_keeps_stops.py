"""A repair loosens no stop, even under a Pakt that would let it."""

from pakt.drafting.templates import template
from pakt.perps.hyperliquid import wire
from tests.perps.perps_kit import Desk, production_stack
from tests.proxy.proxy_kit import order, trigger


def test_a_repair_keeps_the_tighter_stop_that_it_could_replace(tmp_path):
    desk = Desk(production_stack(tmp_path), template("bot"))
    desk.venue.set_unconfirmed("position_tpsl_replaces", True)
    desk.venue.set_position(desk.user, "BTC", "0.001")
    # Of a fixed size, so that it does not cover the addition.
    stop = order(trigger("sl", 59_000, 58_000, "0.001"), grouping="positionTpsl")
    intent = wire.intent(stop, desk.account.next_nonce(), desk.stack.now_ms + 5_000)
    desk.api.exchange(desk.account.propose(desk.agent.root, intent).submission)
    desk.venue.queue_fills(["0.5"])
    assert desk.open(stop=58_000).protection == "covered"
    assert desk.triggers() == [("Stop Market", 59_000)]
