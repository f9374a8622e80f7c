"""A Hyperliquid action beside the facts that it is judged on."""

from typing import Self

from pakt_enclave.case import Action, Case, Situation, Trade
from pakt_enclave.hyperliquid import rules
from pakt_enclave.hyperliquid.account import NO_ACCOUNT, Account, PendingLeg
from pakt_enclave.hyperliquid.actions import Request
from pakt_enclave.hyperliquid.facts import Facts
from pakt_enclave.hyperliquid.ledger import NOTHING_RESERVED, PendingLeverage, Reservations
from pakt_enclave.hyperliquid.projection import Holding, Pool, cross_pool, isolated_pool_id, project
from pakt_enclave.units import VALUE_PER_MICRO, ceil_div
from pakt_proto.v1.evidence_pb2 import EvidenceNeed


class PerpCase(Case):
    request: Request
    assets: tuple[int, ...]

    def __init__(
        self,
        situation: Situation,
        request: Request,
        facts: Facts,
        account: Account = NO_ACCOUNT,
        reserved: Reservations = NOTHING_RESERVED,
    ) -> None:
        Case.__init__(self, situation)
        self.request, self.facts, self.ledger = request, facts, facts.ledger
        self.account, self.reserved, self.markets = account, reserved, facts.markets
        self.action, self.assets, self.expires_ms = request.action, request.assets, request.expires_ms
        self.legs = len(request.legs) + len(request.triggers) + len(request.cancels) + (request.leverage > 0)

        self.trades = []
        pending, opening = account.resting + reserved.legs, 0
        for leg in request.legs:
            market, opens = facts.markets[leg.asset], not leg.reduce_only
            # A sell's limit is only a floor, so the mark counts when it is higher.
            notional = leg.size * max(leg.price, market.mark)
            self.trades.append(
                Trade(leg.asset, market.name, leg.is_buy, opens, notional, leg.price, market.mark)
            )
            if opens:
                opening += notional
                pending.append(PendingLeg(leg.asset, leg.is_buy, leg.size, leg.price, request.builder_fee))
        self.opening_usd_micro = ceil_div(opening, VALUE_PER_MICRO)

        self.pools: dict[int, Pool] = {}
        self.touched: list[Pool] = []
        if account is not NO_ACCOUNT:
            leverages = reserved.leverages
            if request.leverage:
                leverages = [*leverages, PendingLeverage(request.assets[0], request.leverage, 0)]
            self.pools = project(account, facts.markets, pending, leverages)
            for asset in request.assets:
                pool = cross_pool(self.pools, account, asset)
                if pool not in self.touched:
                    self.touched.append(pool)

    def isolated_opens(self) -> list[int]:
        settings = self.account.settings
        return [leg.asset for leg in self.request.opening_legs if settings[leg.asset].isolated]

    def highest_leverage_settings(self) -> dict[int, int]:
        """The new setting of a change; for an open, the highest that each asset could have when it fills."""
        if self.request.leverage:
            return {self.assets[0]: self.request.leverage}
        highest = {leg.asset: self.account.settings[leg.asset].leverage for leg in self.request.opening_legs}
        for change in self.reserved.leverages:
            if change.asset in highest:
                highest[change.asset] = max(highest[change.asset], change.leverage)
        return highest

    def is_cancelled(self, oid: int) -> bool:
        earlier = [cancel.oid for cancel in self.reserved.cancels]
        return oid in earlier or any(oid == named for _, named in self.request.cancels)

    def _holdings(self, asset: int) -> list[tuple[Pool, Holding]]:
        """The isolated position first, if there is one: pending legs are always projected as cross."""
        pools = (self.pools.get(isolated_pool_id(asset)), cross_pool(self.pools, self.account, asset))
        return [(pool, pool.holdings[asset]) for pool in pools if pool and asset in pool.holdings]

    def worst_size(self, asset: int, *, long: bool) -> int:
        return sum(holding.longest if long else holding.shortest for _, holding in self._holdings(asset))

    def liquidation_price(self, asset: int, *, long: bool) -> int:
        """Of the worst size on that side, which must not be zero."""
        sizes = [
            (pool, each, each.longest if long else each.shortest) for pool, each in self._holdings(asset)
        ]
        return next(pool.liquidation_price(holding, size) for pool, holding, size in sizes if size)

    def check_venue_rules(self) -> None:
        rules.check_nonce(self)
        if self.action is not Action.UNPRICED:
            rules.check_amounts(self)
            rules.check_capacity(self)

    def reserved_until_ms(self) -> int:
        return max((entry.settled_ms for entry in self.reserved.entries()), default=0)

    def without_reservations(self) -> Self:
        return type(self)(self.situation, self.request, self.facts, self.account)

    def refresh_needs(self) -> list[EvidenceNeed]:
        return self.facts.refresh_needs()

    def record(self) -> None:
        Case.record(self)
        self.ledger.record(self.request, self.opening_usd_micro, self.now_ms)
