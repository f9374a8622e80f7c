"""A grid and a market maker under `bot`, with production's cache. QUOTING_MINUTES=30 is the whole run."""

import json
import os
import random
from collections import Counter
from decimal import Decimal

from pakt import drafting
from pakt_proto.faults import Fault
from tests.kit import USD
from tests.trading.actions import cancel, limit, order
from tests.trading.production import Bot, production

SECONDS = int(60 * float(os.environ.get("QUOTING_MINUTES", "3")))
LOTS = {"BTC": "0.00001", "ETH": "0.0001", "SOL": "0.01"}


class Quoter:
    def __init__(self, directory):
        draft = drafting.load_draft("bot")
        [cap] = [each for each in draft["constraints"] if each["kind"] == "total_exposure_cap"]
        cap["max_usd_micro"] = 1200 * USD
        self.bot = Bot(production(directory, weight_per_minute=None), draft)
        self.venue, self.rng = self.bot.venue, random.Random(5)
        self.asked, self.failed = Counter(), Counter()

    def leg(self, coin, price, *, buy):
        price = Decimal(f"{price:.5g}")
        size = (20 / price).quantize(Decimal(LOTS[coin]))
        return limit(self.venue.asset_id(coin), f"{size.normalize():f}", f"{price.normalize():f}", buy=buy)

    def send(self, action):
        self.asked[action["type"]] += 1
        try:
            outcome = self.bot.ask(action, lifetime_ms=3000)
        except Fault:
            outcome = None
        if outcome and outcome.signature:
            assert self.venue.exchange(json.loads(outcome.submission))["status"] == "ok"
        else:
            self.failed[action["type"]] += 1

    def drift(self, coin, bps):
        self.venue.set_mark(
            coin, f"{self.venue.mark(coin) * Decimal(1 + self.rng.gauss(0, bps / 10_000)):.5g}"
        )

    def orders(self, coin):
        return [each for each in self.venue.open_orders(self.bot.user) if each["coin"] == coin]

    def check(self):
        fills = len(self.venue.info({"type": "userFills", "user": self.bot.user}))
        print(f"asked {dict(self.asked)}, failed {dict(self.failed)}, fills {fills}")
        assert fills > 10 and not self.failed["cancel"]
        assert self.failed.total() <= self.asked.total() / 100


def test_a_market_maker_requotes_three_markets_each_second(tmp_path):
    maker = Quoter(tmp_path)
    for _ in range(SECONDS):
        for coin in LOTS:
            maker.drift(coin, 4)
            if oids := [each["oid"] for each in maker.orders(coin)]:
                maker.send(cancel(*oids, asset=maker.venue.asset_id(coin)))
            mark = maker.venue.mark(coin)
            inventory = maker.venue.position(maker.bot.user, coin) * mark
            if inventory <= 80:
                maker.send(order(maker.leg(coin, mark * Decimal("0.9995"), buy=True)))
            if inventory >= -80:
                maker.send(order(maker.leg(coin, mark * Decimal("1.0005"), buy=False)))
        maker.bot.wait(1)
    maker.check()


def test_a_grid_of_forty_orders_replaces_each_that_fills(tmp_path):
    grid = Quoter(tmp_path)
    centre, step = grid.venue.mark("BTC"), 60
    grid.send(order(*[grid.leg("BTC", centre + step * n, buy=n < 0) for n in range(-20, 21) if n]))
    placed = {each["oid"]: each for each in grid.orders("BTC")}
    assert len(placed) == 40
    for _ in range(SECONDS):
        grid.bot.wait(1)
        pull = (centre - grid.venue.mark("BTC")) / 20
        grid.venue.set_mark("BTC", round(grid.venue.mark("BTC") + pull + Decimal(grid.rng.gauss(0, 60))))
        resting = {each["oid"] for each in grid.orders("BTC")}
        for filled in [each for oid, each in placed.items() if oid not in resting]:
            was_buy = filled["side"] == "B"
            price = Decimal(filled["limitPx"]) + (step if was_buy else -step)
            grid.send(order(grid.leg("BTC", price, buy=not was_buy)))
        placed = {each["oid"]: each for each in grid.orders("BTC")}
    grid.send(cancel(*placed))
    grid.check()
