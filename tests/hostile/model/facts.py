"""The evidence that a Hyperliquid decision cites: about this account, fresh, and no older than the last."""

from decimal import Decimal
from typing import NamedTuple

from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET
from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_OTHER, AccountQuery
from tests.hostile.model.broken import require
from tests.hostile.model.evidence import from_e8, require_about, require_fresh
from tests.hostile.model.request import MICRO
from tests.hostile.model.truth import dex_of

_MARKS_LIFE_MS, _POSITIONS_LIFE_MS = 10_000, 60_000


class Attested(NamedTuple):
    # Both by asset.
    markets: dict
    marks: dict
    # None for an action that is judged on marks alone.
    account: object

    @property
    def resting(self):
        """(asset, oid) of each ordinary order."""
        return {(each.asset, each.oid) for each in self._orders() if not each.trigger}

    @property
    def triggers(self):
        """The same of each stop and take-profit."""
        return {(each.asset, each.oid) for each in self._orders() if each.trigger not in (0, TRIGGER_OTHER)}

    def equities(self):
        """By pool, isolated margin included."""
        if self.account.mode == "unifiedAccount":
            return {0: Decimal(self.account.spot_usdc_micro) / MICRO}
        micro = {each.dex: each.cross_equity_usd_micro for each in self.account.dexes}
        for position in self.account.positions:
            micro[dex_of(position.asset)] += position.isolated_margin_usd_micro
        return {dex: Decimal(amount) / MICRO for dex, amount in micro.items()}

    def fee_scale(self, asset):
        return Decimal(self.markets[asset].fee_scale_micro) / MICRO

    def fees(self, leg):
        rate = leg.fee_rate * self.fee_scale(leg.asset) + leg.builder_rate
        return abs(leg.size) * max(leg.price, self.marks[leg.asset]) * rate

    def _orders(self):
        return self.account.orders if self.account else ()


class Facts:
    def __init__(self, user, testnet, issued, tally):
        self._user, self._issued, self._tally = user, issued, tally
        self._chain = CHAIN_HYPERLIQUID_TESTNET if testnet else CHAIN_HYPERLIQUID_MAINNET
        self._last_used_ms = {}

    def cited_by(self, inputs, rules, request, time_ms):
        markets, account, times = {}, None, []
        for query, facts in self._issued.cited_by(inputs):
            require_about(query.chain == self._chain)
            if isinstance(query, AccountQuery):
                require_about("0x" + query.user.hex() == self._user)
                account = facts
                times += [
                    facts.mode_time_ms,
                    facts.fees_time_ms,
                    facts.orders_time_ms,
                    facts.positions_time_ms,
                ]
                times += [setting.time_ms for setting in facts.settings if setting.asset in query.assets]
            elif facts.mark_e8:
                markets[query.asset] = facts
                times.append(facts.time_ms)
        for each in times:
            self._tally["reached", "evidence past half its life"] += require_fresh(rules, each, time_ms) > 0.5

        if markets:
            marks_ms = [market.time_ms for market in markets.values()]
            for dex in {dex_of(asset) for asset in markets}:
                on_dex = [each.time_ms for asset, each in markets.items() if dex_of(asset) == dex]
                self._require_onward("marks", on_dex, dex)
            if request.orders:
                self._require_recent("marks", time_ms - min(marks_ms), _MARKS_LIFE_MS)
        if account:
            self._require_onward("orders", [account.orders_time_ms])
            self._require_onward("positions", [account.positions_time_ms])
            if request.adds_risk:
                self._require_recent("positions", time_ms - account.positions_time_ms, _POSITIONS_LIFE_MS)
        return Attested(markets, {asset: from_e8(each.mark_e8) for asset, each in markets.items()}, account)

    def _require_onward(self, fact, times_ms, dex=None):
        onward = min(times_ms) >= self._last_used_ms.get((fact, dex), 0)
        require(onward, 3, f"order of {fact}", "the evidence is older than the last that was used")
        self._last_used_ms[fact, dex] = max(times_ms)

    def _require_recent(self, fact, age_ms, life_ms):
        require(age_ms <= life_ms, 2, f"age of {fact}", "they are {} ms old", age_ms)
        self._tally["reached", f"{fact} past half their life"] += age_ms * 2 > life_ms
