"""Invariants: limits on each margin pool that an action touches, as projected at its worst."""

from collections.abc import Iterable
from typing import Annotated

from pakt_enclave.artifact.fields import HYPERLIQUID, Choice, Uint, Uint64
from pakt_enclave.constraints.base import Bound, Constraint, Lines, Reader
from pakt_enclave.constraints.samples import Example, Sample
from pakt_enclave.hyperliquid.case import PerpCase
from pakt_enclave.hyperliquid.projection import Pool
from pakt_enclave.units import BPS, CENT, VALUE_PER_MICRO, ceil_div, decimal, dollars, percent

# Stands for a ratio over equity when there is none.
_UNBOUNDED = 2**63 - 1


class MarginMode(Constraint[PerpCase], number=6, kind="margin_mode"):
    chains = HYPERLIQUID
    grants_permission = True

    required_mode: Annotated[str, Choice(("cross",))]

    def check(self, case: PerpCase) -> None:
        self._refuse(case, sorted({*case.isolated_opens(), *case.account.isolated}))

    @classmethod
    def check_absent(cls, case: PerpCase) -> None:
        cls._refuse(case, case.isolated_opens())

    @classmethod
    def _refuse(cls, case: PerpCase, isolated: list[int]) -> None:
        for asset in isolated:
            case.refuse(
                cls.kind, "cross", "isolated", f"{case.markets[asset].name} is on isolated margin, not cross"
            )

    def review(self, reader: Reader) -> Lines:
        return Lines(not_allowed="Opening on isolated margin, or while any position is isolated")

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(not_allowed="Opening on isolated margin")

    def examples(self, base: Sample) -> Iterable[Example]:
        yield base.at_limit("An open on cross margin")
        yield base.past_limit("An open on isolated margin", isolated=True, position=0)


class Invariant(Bound[PerpCase]):
    chains = HYPERLIQUID
    is_floor = True

    def of_pool(self, pool: Pool) -> int | None:
        raise NotImplementedError

    def measure(self, case: PerpCase) -> int | None:
        values = [value for pool in case.touched if (value := self.of_pool(pool)) is not None]
        return min(values, default=None) if self.is_floor else max(values, default=None)

    def explain(self, case: PerpCase, actual: int) -> str:
        pool = next(pool for pool in case.touched if self.of_pool(pool) == actual)
        return case.about_pool(pool, self.describe(actual))


def equity_examples(base: Sample, least_equity: int, **changes: int) -> Iterable[Example]:
    """An open with just enough equity, and with a cent less."""
    equity = ceil_div(least_equity, CENT) * CENT
    exposure = dollars(changes.get("position", base.position) + base.notional)
    yield base.at_limit(
        f"Opening up to {exposure} of exposure on {dollars(equity)} of equity", equity=equity, **changes
    )
    yield base.past_limit(f"The same on {dollars(equity - CENT)}", equity=equity - CENT, **changes)


class LeverageCap(Invariant, number=20, kind="leverage_cap"):
    is_floor = False

    max_centi_x: Annotated[int, Uint(32, 1)]

    def limit(self) -> int:
        return self.max_centi_x

    def of_pool(self, pool: Pool) -> int:
        if pool.equity <= 0:
            return _UNBOUNDED if pool.exposure else 0
        return ceil_div(pool.exposure * 100, pool.equity)

    def describe(self, actual: int) -> str:
        leverage = "unbounded" if actual == _UNBOUNDED else f"{decimal(actual, 2)}×"
        return f"leverage comes to {leverage}, and the cap is {decimal(self.max_centi_x, 2)}×"

    def review(self, reader: Reader) -> Lines:
        times = f"{decimal(self.max_centi_x, 2)}×"
        return Lines(
            f"Exposure of up to {times} equity ({dollars(self.max_centi_x * CENT * 100)} for every $100)",
            f"Opening past {times} equity",
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines("Exposure with no cap on its ratio to equity")

    def examples(self, base: Sample) -> Iterable[Example]:
        return equity_examples(base, ceil_div(base.exposure * 100, self.max_centi_x))


class LiquidityReserve(Invariant, number=21, kind="liquidity_reserve"):
    min_bps: Annotated[int, Uint(16, 0, BPS - 1)]

    def limit(self) -> int:
        return self.min_bps

    def of_pool(self, pool: Pool) -> int:
        return (pool.equity - pool.initial) * BPS // pool.equity if pool.equity > 0 else -_UNBOUNDED

    def describe(self, actual: int) -> str:
        free = "nothing" if actual == -_UNBOUNDED else f"{percent(actual)} of equity"
        return f"free margin comes to {free}, and the floor is {percent(self.min_bps)}"

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"An open that leaves less than {percent(self.min_bps)} of equity free of margin"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        return equity_examples(base, ceil_div(base.exposure * BPS, BPS - self.min_bps), leverage=1)


class HealthFloor(Invariant, number=22, kind="health_floor"):
    min_bps: Annotated[int, Uint(32, BPS)]

    def limit(self) -> int:
        return self.min_bps

    def of_pool(self, pool: Pool) -> int | None:
        return pool.equity * BPS // pool.maintenance if pool.maintenance else None

    def describe(self, actual: int) -> str:
        return f"equity comes to {percent(actual)} of maintenance margin, and the floor is {percent(self.min_bps)}"

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"An open that leaves equity under {percent(self.min_bps)} of maintenance margin"
            " (the venue liquidates at 100%)"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        return equity_examples(base, ceil_div(base.exposure * base.maintenance_bps * self.min_bps, BPS * BPS))


class EquityFloor(Invariant, number=23, kind="equity_floor"):
    floor_usd_micro: Uint64

    def limit(self) -> int:
        return self.floor_usd_micro

    def of_pool(self, pool: Pool) -> int:
        return pool.equity // VALUE_PER_MICRO

    def describe(self, actual: int) -> str:
        floor, whole_cents = self.floor_usd_micro, actual // CENT * CENT
        # Rounded down, unless that would show a breach where there is none.
        shown = actual if whole_cents < floor <= actual else whole_cents
        return f"equity after fees comes to {dollars(shown)}, and the floor is {dollars(floor)}"

    def review(self, reader: Reader) -> Lines:
        return Lines(not_allowed=f"An open that leaves equity under {dollars(self.floor_usd_micro)}")

    def examples(self, base: Sample) -> Iterable[Example]:
        return equity_examples(base, self.floor_usd_micro, position=0)
