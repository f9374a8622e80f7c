"""Limits for an agent that runs leveraged positions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import HYPERLIQUID, Address, Choice, SetOf, Uint, Uint32
from pakt_enclave.case import Action, Basis, Case
from pakt_enclave.constraints.base import Bound, Budget, Constraint, Lines, Reader
from pakt_enclave.constraints.guards import SizeCap
from pakt_enclave.constraints.invariants import Invariant, equity_examples
from pakt_enclave.constraints.samples import Example, Sample, whole_cents
from pakt_enclave.hyperliquid.case import PerpCase
from pakt_enclave.hyperliquid.projection import Pool
from pakt_enclave.units import BPS, CENT, MICRO, VALUE_PER_MICRO, ceil_div, dollars, percent
from pakt_enclave.windows import DAY_MS
from pakt_proto.v1.context_pb2 import Headroom

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

_TENTHS_BP = 10 * BPS


class AllowedSides(Constraint[Case], number=30, kind="allowed_sides"):
    chains = HYPERLIQUID
    scopable = True

    sides: Annotated[tuple[str, ...], SetOf(Choice(("long", "short")), 2)]

    def contradiction(self, policy: "Policy") -> str:
        everywhere = policy.find(AllowedSides)
        if everywhere and not set(self.sides) & set(everywhere.sides):
            return "the scoped and unscoped sides have nothing in common"
        return ""

    def check(self, case: Case) -> None:
        for trade in case.trades:
            side = "long" if trade.is_buy else "short"
            if trade.opens and side not in self.sides and self.covers(trade.asset):
                message = f"opening {side} in {trade.name} is not allowed"
                case.refuse(self.kind, ", ".join(self.sides), side, message, basis=Basis.REQUEST)

    def review(self, reader: Reader) -> Lines:
        forbidden = {"long", "short"}.difference(self.sides)
        where = self.where(reader)
        return Lines(
            f"Opening {' or '.join(self.sides)}{where}",
            "".join(f"Opening {side}{where}" for side in forbidden),
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(f"Opening long or short{cls.elsewhere(reader)}")

    def examples(self, base: Sample) -> Iterable[Example]:
        for side in ("long", "short"):
            example = base.at_limit if side in self.sides else base.past_limit
            yield example(f"Opening {side}", is_buy=side == "long")


class OpenSizeCap(SizeCap, number=31, kind="open_size_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def measure(self, case: Case) -> int:
        return self.notional(case, opens_only=True)

    def describe(self, actual: int) -> str:
        return f"the open is worth {dollars(actual)}{self.within()}, and the cap is {dollars(self.max_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        size, where = dollars(self.max_usd_micro), self.where(reader)
        return Lines(f"Opens of up to {size} each{where}", f"An open of more than {size}{where}")


class TotalExposureCap(Bound[PerpCase], number=32, kind="total_exposure_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def measure(self, case: PerpCase) -> int | None:
        return (
            ceil_div(sum(pool.exposure for pool in case.pools.values()), VALUE_PER_MICRO)
            if case.pools
            else None
        )

    def describe(self, actual: int) -> str:
        return f"total exposure comes to {dollars(actual)}, and the cap is {dollars(self.max_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        size = dollars(self.max_usd_micro)
        return Lines(f"Positions worth up to {size} in all", f"Opening past {size} of exposure")

    def examples(self, base: Sample) -> Iterable[Example]:
        total = whole_cents(self.max_usd_micro)
        position = total - base.notional
        yield base.at_limit(f"Opening up to {dollars(total)} of exposure", position=position)
        yield base.past_limit(f"Opening up to {dollars(total + CENT)}", position=position + CENT)


class DailyOpenVolumeCap(Constraint[PerpCase], number=33, kind="daily_open_volume_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def _budget(self, case: PerpCase) -> Budget:
        return Budget(
            self.kind, self.max_usd_micro, case.ledger.open_volume_usd_micro, DAY_MS, self._describe
        )

    def _describe(self, total: int) -> str:
        return f"opens come to {dollars(total)} in 24 hours, and the cap is {dollars(self.max_usd_micro)}"

    def check(self, case: PerpCase) -> None:
        self._budget(case).check(case, case.opening_usd_micro)

    def headroom(self, case: PerpCase) -> Headroom:
        return self._budget(case).headroom(case)

    def review(self, reader: Reader) -> Lines:
        size = dollars(self.max_usd_micro)
        return Lines(
            f"Up to {size} of opens in any 24 hours, filled or not; closes do not count",
            f"More than {size} of opens in any 24 hours",
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        earlier = self.max_usd_micro - base.notional
        total = earlier + base.notional
        yield base.at_limit(f"Opens of {dollars(total)} in 24 hours", recent_open_volume=earlier)
        yield base.past_limit(
            f"Opens of {dollars(total + CENT)} in 24 hours", recent_open_volume=earlier + CENT
        )


class LeverageSettingCap(Constraint[PerpCase], number=34, kind="leverage_setting_cap"):
    chains = HYPERLIQUID
    scopable = True
    grants_permission = True

    max_x: Annotated[int, Uint(8, 1, 50)]

    def check(self, case: PerpCase) -> None:
        for asset, leverage in case.highest_leverage_settings().items():
            if leverage > self.max_x and self.covers(asset):
                message = f"the leverage setting of {case.markets[asset].name} is {leverage}×, and the cap is {self.max_x}×"
                basis = Basis.ACCOUNT if case.action is Action.OPEN else Basis.REQUEST
                case.refuse(self.kind, self.max_x, leverage, message, basis=basis)

    @classmethod
    def check_absent(cls, case: PerpCase) -> None:
        if case.action is Action.LEVERAGE and not case.policy.applying_to(cls, case.assets[0]):
            message = "the Pakt does not let the agent change this leverage setting"
            case.refuse(cls.kind, "absent", "updateLeverage", message, basis=Basis.REQUEST)

    def review(self, reader: Reader) -> Lines:
        where = self.where(reader)
        return Lines(
            f"Changing the venue's cross leverage setting{where}, up to {self.max_x}×",
            f"Setting the venue's leverage above {self.max_x}×{where}, or opening while it is",
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(not_allowed=f"Changing the venue's leverage setting{cls.elsewhere(reader)}")

    def examples(self, base: Sample) -> Iterable[Example]:
        yield base.at_limit(f"Setting leverage to {self.max_x}×", action=Action.LEVERAGE, leverage=self.max_x)
        yield base.past_limit(
            f"Setting it to {self.max_x + 1}×", action=Action.LEVERAGE, leverage=self.max_x + 1
        )


class LiquidationDistance(Invariant, number=37, kind="liquidation_distance"):
    """Covers every position in the pool, since under cross margin one open moves them all."""

    min_bps: Annotated[int, Uint(16, 1, BPS - 1)]

    def limit(self) -> int:
        return self.min_bps

    def of_pool(self, pool: Pool) -> int | None:
        distances = []
        for holding in pool.holdings.values():
            mark = holding.market.mark
            if holding.longest:
                distances.append((mark - pool.liquidation_price(holding, holding.longest)) * BPS // mark)
            if holding.shortest:
                distances.append((pool.liquidation_price(holding, holding.shortest) - mark) * BPS // mark)
        return min(distances, default=None)

    def describe(self, actual: int) -> str:
        return f"liquidation comes within {percent(actual)} of the mark, and the floor is {percent(self.min_bps)}"

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"An open that brings a liquidation price within {percent(self.min_bps)} of its mark"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        # Equity must cover the move, and maintenance margin at the price that it reaches.
        moved = BPS - self.min_bps if base.is_buy else BPS + self.min_bps
        needed = self.min_bps * BPS + moved * base.maintenance_bps
        return equity_examples(base, ceil_div(base.exposure * needed, BPS * BPS))


class FundingRateCap(Bound[PerpCase], number=38, kind="funding_rate_cap"):
    chains = HYPERLIQUID
    basis = Basis.MARKS

    max_micro_per_hour: Uint32

    def limit(self) -> int:
        return self.max_micro_per_hour

    def measure(self, case: PerpCase) -> int | None:
        against = [
            case.markets[leg.asset].funding_nano * (1 if leg.is_buy else -1)
            for leg in case.request.opening_legs
        ]
        return ceil_div(max(against), 1000) if against else None

    def describe(self, actual: int) -> str:
        return (
            f"funding costs this side {percent(actual, of=MICRO)} an hour,"
            f" and the cap is {percent(self.max_micro_per_hour, of=MICRO)}"
        )

    def review(self, reader: Reader) -> Lines:
        rate = percent(self.max_micro_per_hour, of=MICRO)
        return Lines(not_allowed=f"Opening while funding costs that side more than {rate} an hour")

    def examples(self, base: Sample) -> Iterable[Example]:
        rate = self.max_micro_per_hour
        yield base.at_limit(
            f"Opening against {percent(rate, of=MICRO)} hourly funding", funding_micro_per_hour=rate
        )
        yield base.past_limit(
            f"Opening against {percent(rate + 1, of=MICRO)}", funding_micro_per_hour=rate + 1
        )


class BuilderFee(Constraint[PerpCase], number=39, kind="builder_fee"):
    chains = HYPERLIQUID
    grants_permission = True

    address: Address
    max_fee_tenths_bp: Annotated[int, Uint(16, 0, 100)]

    def check(self, case: PerpCase) -> None:
        builder, fee = case.request.builder, case.request.builder_fee
        if builder and builder != self.address:
            message = f"the builder 0x{builder.hex()} is not the one that the Pakt names"
            case.refuse(
                self.kind, f"0x{self.address.hex()}", f"0x{builder.hex()}", message, basis=Basis.REQUEST
            )
        if fee > self.max_fee_tenths_bp:
            message = f"the builder fee is {percent(fee, of=_TENTHS_BP)}, and the cap is {self._cap()}"
            case.refuse(self.kind, self.max_fee_tenths_bp, fee, message, basis=Basis.REQUEST)

    @classmethod
    def check_absent(cls, case: PerpCase) -> None:
        if builder := case.request.builder:
            case.refuse(
                cls.kind, "absent", f"0x{builder.hex()}", "the Pakt allows no builder", basis=Basis.REQUEST
            )

    def _cap(self) -> str:
        return percent(self.max_fee_tenths_bp, of=_TENTHS_BP)

    def review(self, reader: Reader) -> Lines:
        return Lines(
            f"Paying the builder 0x{self.address.hex()} up to {self._cap()} of each order",
            "Paying any other builder, or a higher fee",
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(not_allowed="Paying a builder fee")

    def examples(self, base: Sample) -> Iterable[Example]:
        fee = self.max_fee_tenths_bp
        yield base.at_limit(f"A builder fee of {self._cap()}", builder=(self.address, fee))
        yield base.past_limit(
            f"A builder fee of {percent(fee + 1, of=_TENTHS_BP)}", builder=(self.address, fee + 1)
        )
