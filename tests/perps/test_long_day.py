"""Reservations rarely stand in an honest agent's way."""

import random
from collections import Counter
from decimal import Decimal

from tests.perps.perps_kit import Desk, production_stack

EXPOSURE_CAP = 1000


def test_a_thousand_actions_at_one_a_minute(tmp_path):
    """The agent keeps near its exposure cap, so an open that was counted twice would be refused."""
    stack, rng = production_stack(tmp_path), random.Random(4)
    # The fees of so much trading would reach the default loss cap.
    desk = Desk(
        stack, max_total_exposure_usd=EXPOSURE_CAP, max_open_volume_per_day_usd=10**6, max_daily_loss_usd=500
    )
    perps, venue, coins = desk.perps, stack.venue, ("BTC", "ETH")
    outcomes, near_cap = Counter(), 0
    for _ in range(1000):
        desk.wait(60)
        for coin in coins:
            venue.set_mark(coin, round(venue.mark(coin) * Decimal(rng.gauss(1, 0.001)), 1))
        room = EXPOSURE_CAP - float(sum(abs(venue.position(desk.user, c)) * venue.mark(c) for c in coins))
        coin, choice = rng.choice(coins), rng.random()
        held, mark = venue.position(desk.user, coin), float(venue.mark(coin))
        sign = (1 if held > 0 else -1) if held else rng.choice([1, -1])
        venue.queue_fills(["0.6"] * (rng.random() < 0.1))
        if room > 50 and (not held or choice < 0.7):
            size_usd = min(rng.uniform(100, 250), room)
            near_cap += room < 2 * size_usd
            side = "long" if sign > 0 else "short"
            report = perps.open_position(
                coin, side, size_usd, rng.choice([2, 3, 3]), mark * (1 - sign * 0.03), reason="r"
            )
        elif held and choice > 0.85:
            stops = [o for o in venue.open_orders(desk.user) if o["coin"] == coin]
            tightest = sign * max(sign * float(o["triggerPx"]) for o in stops)
            report = perps.adjust_stop_loss(coin, tightest + (mark - tightest) / 10)
        else:
            coin = max(coins, key=lambda c: abs(venue.position(desk.user, c)) * venue.mark(c))
            report = perps.close_position(coin, rng.choice([None, 150, 150, 250]), reason="r")
        refused = any(step.status == "refused" for step in report.steps)
        outcomes["refused" if refused else report.steps[-1].event if report.steps else "nothing"] += 1
        assert refused or (report.ok and report.protection in ("covered", "flat")), report

    assert near_cap > 100 and min(outcomes[event] for event in ("open", "close", "stop_replaced")) > 50
    # Refusals of every kind, so those for reservations alone are no more.
    assert outcomes["refused"] <= 20
