"""A Hyperliquid action beside the facts that it is judged on."""

from typing import Self

from pakt_enclave.case import Action, Case, Situation, Trade
from pakt_enclave.hyperliquid import rules
from pakt_enclave.hyperliquid.account import NO_ACCOUNT, Account, PendingLeg
from pakt_enclave.hyperliquid.actions import Request
from pakt_enclave.hyperliquid.facts import Facts, dexes_of
from pakt_enclave.hyperliquid.ledger import NOTHING_RESERVED, PendingLeverage, Reservations
from pakt_enclave.hyperliquid.market import dex_of
from pakt_enclave.hyperliquid.projection import Holding, Pool, cross_pool, isolated_pool_id, project
from pakt_enclave.units import VALUE_PER_MICRO, ceil_div, counted, dollars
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
        # Every open that may yet fill.
        self.pending = pending = account.resting + reserved.legs
        opening = 0
        for leg in request.legs:
            market, opens = facts.markets[leg.asset], not leg.reduce_only
            # A sell's limit is only a floor, so the mark counts when it is higher.
            notional = leg.size * max(leg.price, market.mark)
            self.trades.append(
                Trade(leg.asset, market.name, leg.is_buy, opens, notional, leg.price, market.mark)
            )
            if opens:
                opening += notional
                pending.append(
                    PendingLeg(
                        leg.asset,
                        leg.is_buy,
                        leg.size,
                        leg.price,
                        request.builder_fee,
                        stop_price=request.stop_price(),
                    )
                )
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

    def tradable_pools(self) -> list[Pool]:
        """The account, as far as the Pakt can put it at risk."""
        dexes = dexes_of(self.policy.assets)
        if dexes is None or self.account.unified:
            return list(self.pools.values())
        return [pool for pool in self.pools.values() if pool.dex in dexes]

    def note_equity(self) -> None:
        """Kept even without a loss cap, so that a later Pakt with one starts from the truth."""
        dexes = dexes_of(self.policy.assets)
        equity = sum(pool.attested_equity for pool in self.tradable_pools())
        self.ledger.equity.see(
            None if dexes is None else tuple(sorted(dexes)), equity // VALUE_PER_MICRO, self.now_ms
        )

    def about_pool(self, pool: Pool, finding: str) -> str:
        """The finding with the dex that it is about, or the plainer cause if that dex is empty."""
        if self.account.unified:
            return finding
        # A HIP-3 market is named after its dex, as in xyz:TSLA.
        names = [
            market.name.partition(":")[0]
            for asset, market in self.markets.items()
            if dex_of(asset) == pool.dex
        ]
        dex = f"the {names[0]} dex" if pool.dex else "the main dex"
        if not pool.attested_equity:
            return f"{dex} holds no funds: a standard account's collateral is separate on each dex, so move USDC there"
        return f"on {dex}, {finding}" if pool.dex else finding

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

    def describe_reservations(self) -> str:
        reserved = sum(leg.size * self.markets[leg.asset].mark for leg in self.reserved.legs)
        held = sum(
            abs(position.size) * self.markets[asset].mark
            for asset, position in self.account.positions.items()
        )
        return (
            f"{counted(len(self.reserved.entries()), 'signed action')} may still take effect, with"
            f" {dollars(ceil_div(reserved, VALUE_PER_MICRO))} of opens that count even if they have filled."
            f" Apart from them, positions come to {dollars(ceil_div(held, VALUE_PER_MICRO))}"
        )

    def refresh_needs(self) -> list[EvidenceNeed]:
        return self.facts.refresh_needs()

    def record(self) -> None:
        Case.record(self)
        self.ledger.record(self.request, self.opening_usd_micro, self.now_ms)
