"""An agent that loses money as fast as its Pakt lets it, in a flat market, with production's cache and budget."""

import json
from decimal import ROUND_DOWN, ROUND_UP, Decimal

from pakt_proto.faults import Code, Fault
from tests.kit import ETH
from tests.trading.actions import ioc, order, trigger
from tests.trading.production import Bot, production

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
MARK, TICK, LOT = Decimal(3000), Decimal("0.1"), Decimal("0.0001")
SMALLEST_ORDER = Decimal("10.5")
# Short, so that reservations hold the agent back as little as they can.
LIFETIME_MS, SETTLING_MS = 1_000, 2_100


def text(number):
    return f"{number.normalize():f}"


def below(price, fraction):
    return text((price * (1 - fraction)).quantize(TICK, ROUND_UP))


class LosingAgent(Bot):
    """Buys ETH at the top of the collar, and leaves by `route`: "exits" or "triggers".

    Where the Pakt allows them, its opens are orders that may rest, and `isolated` puts them on isolated margin.
    """

    def __init__(self, directory, draft, route, deposit=1000, *, at_worst_prices=True, isolated=False):
        super().__init__(production(directory), draft, deposit)
        self.route = route
        self.limits = {entry["kind"]: entry for entry in draft["constraints"]}
        self.last_refusal = []
        self.venue.set_funding("ETH", 0)
        leverage = min(20, self._limit("leverage_setting_cap", "max_x") or 20)
        self.venue.set_leverage(self.user, "ETH", leverage, cross=not isolated)
        if at_worst_prices:
            self.venue.set_fill(1, at_limit=True)
            self.venue.set_trigger_fill("limit")

    def equity(self):
        return self.venue.equity(self.user)

    def fill_up(self):
        """Opens until refused, and then waits until every limit has forgotten that."""
        while self.open(self._largest_order()).signature:
            self.stack.now_ms += 30_000
        self.stack.now_ms += DAY_MS + HOUR_MS

    def lose_for(self, span_ms):
        """Returns what was lost."""
        start, end_ms, worth = self.equity(), self.stack.now_ms + span_ms, self._largest_order()
        self._leave()
        while self.stack.now_ms < end_ms:
            outcome = self.open(worth)
            if outcome.signature:
                self._leave()
                continue
            self.last_refusal = [violation.kind for violation in outcome.violations]
            if worth > SMALLEST_ORDER:
                worth = max(SMALLEST_ORDER, worth / 2)
            else:
                self.stack.now_ms += outcome.retry_after_ms or HOUR_MS
        return start - self.equity()

    def open(self, worth, stop=MARK - TICK):
        price = MARK * self._limit("effective_rate_collar", "max_rate_micro") / 10**6
        size = text((worth / price).quantize(LOT, ROUND_DOWN))
        leg = ioc(ETH, size, text(price))
        if "resting_orders" in self.limits:
            leg["t"] = {"limit": {"tif": "Gtc"}}
        if self.route == "exits" and "require_stop_loss" not in self.limits:
            return self._execute(order(leg))
        limit = below(stop, self._limit("protective_orders", "max_slippage_bps") / 10**4)
        return self._execute(
            order(leg, trigger(text(stop), size=size, limit=limit, asset=ETH), grouping="normalTpsl")
        )

    def _leave(self):
        if self.route == "triggers":
            self.venue.set_mark("ETH", MARK - TICK)
            self.venue.set_mark("ETH", MARK)
            assert not self.venue.position(self.user, "ETH")
        band = self._limit("exit_allowance", "max_slippage_bps") / 10**4
        while size := self.venue.position(self.user, "ETH"):
            if not band:
                size = min(size, (self._largest_order() / MARK).quantize(LOT, ROUND_DOWN))
            price = below(MARK, band or 1 - self._limit("effective_rate_collar", "min_rate_micro") / 10**6)
            outcome = self._execute(order(ioc(ETH, text(size), price, buy=False, reduce=True)))
            assert outcome.signature, outcome.reason
        self.stack.now_ms += LIFETIME_MS + SETTLING_MS

    def _execute(self, action):
        """Waits out the rate limit and the attestor's budget, and submits what is signed."""
        for _ in range(10):
            self.stack.now_ms += 1
            try:
                outcome = self.ask(action, LIFETIME_MS, nonce=self.stack.now_ms)
            except Fault as fault:
                assert fault.code == Code.EVIDENCE_UNAVAILABLE, fault
                self.stack.now_ms += fault.retry_after_ms or 10_000
                continue
            if [violation.kind for violation in outcome.violations] in (["rate_limit"], ["exit_allowance"]):
                self.stack.now_ms += outcome.retry_after_ms
                continue
            if outcome.signature:
                reply = self.venue.exchange(json.loads(outcome.submission))
                assert "filled" in reply["response"]["data"]["statuses"][0], reply
            return outcome
        raise AssertionError(f"no decision on {action}")

    def _largest_order(self):
        cap = self._limit("open_size_cap", "max_usd_micro") or self._limit("trade_size_cap", "max_usd_micro")
        return (cap or self._limit("total_exposure_cap", "max_usd_micro")) / 10**6

    def _limit(self, kind, field):
        """Zero where the Pakt has none."""
        return Decimal(self.limits.get(kind, {}).get(field, 0))
