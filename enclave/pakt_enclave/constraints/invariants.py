"""Invariants: limits on each margin pool that an action touches, as projected at its worst."""

from typing import Annotated

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.bounds import Bound
from pakt_enclave.fields import HYPERLIQUID, Uint, Uint64
from pakt_enclave.perps.projection import Pool
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, CENT, ceil_div, decimal, dollars, micro_down, percent

# Stands for a ratio over equity when there is none.
_UNBOUNDED = 2**63 - 1


class Invariant(Bound[ProposedPerps]):
    chains = HYPERLIQUID
    is_floor = True

    def judged(self, proposed: ProposedPerps) -> list[Pool]:
        return proposed.funds

    def of_pool(self, pool: Pool) -> int | None:
        raise NotImplementedError

    def finding(self, actual: int) -> str:
        raise NotImplementedError

    def measure(self, proposed: ProposedPerps, policy: Policy) -> int | None:
        worse = min if self.is_floor else max
        worst = None
        for pool in self.judged(proposed):
            value = self.of_pool(pool)
            if value is not None:
                worst = value if worst is None else worse(worst, value)
        return worst

    def describe(self, actual: int, proposed: ProposedPerps) -> str:
        worst_pool = next(pool for pool in self.judged(proposed) if self.of_pool(pool) == actual)
        return proposed.about_pool(worst_pool, self.finding(actual))


class OfLiquidation(Invariant):
    """Judges each isolated position apart from the funds that it is part of."""

    def judged(self, proposed: ProposedPerps) -> list[Pool]:
        return proposed.pools


class LeverageCap(Invariant, number=20, kind="leverage_cap"):
    is_floor = False

    max_centi_x: Annotated[int, Uint(32, 1)]

    def of_pool(self, pool: Pool) -> int:
        if pool.equity_e16 <= 0:
            return _UNBOUNDED if pool.exposure_e16 else 0
        return ceil_div(pool.exposure_e16 * 100, pool.equity_e16)

    def finding(self, actual: int) -> str:
        leverage = "unbounded" if actual == _UNBOUNDED else f"{decimal(actual, 2)}×"
        return f"leverage comes to {leverage}, and the cap is {decimal(self.max_centi_x, 2)}×"


class LiquidityReserve(Invariant, number=21, kind="liquidity_reserve"):
    min_bps: Annotated[int, Uint(16, 0, BPS - 1)]

    def of_pool(self, pool: Pool) -> int:
        if pool.equity_e16 <= 0:
            return -_UNBOUNDED
        return (pool.equity_e16 - pool.initial_e16) * BPS // pool.equity_e16

    def finding(self, actual: int) -> str:
        free = "nothing" if actual == -_UNBOUNDED else f"{percent(actual)} of equity"
        return f"free margin comes to {free}, and the floor is {percent(self.min_bps)}"


class HealthFloor(OfLiquidation, number=22, kind="health_floor"):
    min_bps: Annotated[int, Uint(32, BPS)]

    def of_pool(self, pool: Pool) -> int | None:
        return pool.equity_e16 * BPS // pool.maintenance_e16 if pool.maintenance_e16 else None

    def finding(self, actual: int) -> str:
        return f"equity comes to {percent(actual)} of maintenance margin, and the floor is {percent(self.min_bps)}"


class EquityFloor(Invariant, number=23, kind="equity_floor"):
    floor_usd_micro: Uint64

    def of_pool(self, pool: Pool) -> int:
        return micro_down(pool.equity_e16)

    def finding(self, actual: int) -> str:
        whole_cents = actual // CENT * CENT
        # Rounded down, unless that would show a breach where there is none.
        shown = actual if whole_cents < self.floor_usd_micro <= actual else whole_cents
        return (
            f"equity after fees comes to {dollars(shown)}, and the floor is {dollars(self.floor_usd_micro)}"
        )


class LiquidationDistance(OfLiquidation, number=37, kind="liquidation_distance"):
    """Covers every position in the pool, since under cross margin one open moves them all."""

    min_bps: Annotated[int, Uint(16, 1, BPS - 1)]

    def of_pool(self, pool: Pool) -> int | None:
        distances_bps = []
        for holding in pool.holdings.values():
            mark_e8 = holding.market.mark_e8
            if holding.longest_e8:
                distances_bps.append((mark_e8 - pool.liquidation_e8(holding, long=True)) * BPS // mark_e8)
            if holding.shortest_e8:
                distances_bps.append((pool.liquidation_e8(holding, long=False) - mark_e8) * BPS // mark_e8)
        return min(distances_bps, default=None)

    def finding(self, actual: int) -> str:
        return f"liquidation comes within {percent(actual)} of the mark, and the floor is {percent(self.min_bps)}"
