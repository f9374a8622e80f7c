"""Limits for an agent that runs leveraged positions."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.bounds import Bound, Budget
from pakt_enclave.constraints.guards import SizeCap
from pakt_enclave.constraints.permissions import IsolatedMargin
from pakt_enclave.fields import HYPERLIQUID, Address, Choice, SetOf, Uint, Uint32
from pakt_enclave.model.proposed import Basis, Breach, Proposed
from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.perps.actions import SetLeverage
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, MICRO, ceil_div, dollars, micro_up, percent


class MarginMode(Constraint[ProposedPerps], number=6, kind="margin_mode"):
    chains = HYPERLIQUID
    checked_when_absent = True

    required_mode: Annotated[str, Choice(("cross",))]

    def contradiction(self, policy: Policy) -> str:
        return "it forbids what isolated_margin allows" if policy.find(IsolatedMargin) else ""

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        return self._refuse(proposed, {*_isolated_opens(proposed), *proposed.projection.isolated})

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        return [] if policy.find(IsolatedMargin) else cls._refuse(proposed, _isolated_opens(proposed))

    @classmethod
    def _refuse(cls, proposed: ProposedPerps, isolated: set[int]) -> Breaches:
        for asset in sorted(isolated):
            message = f"{proposed.markets[asset].name} is on isolated margin, not cross"
            yield Breach(cls.kind, "cross", "isolated", message)


def _isolated_opens(proposed: ProposedPerps) -> set[int]:
    """An earlier Pakt may have signed a change of mode that is still live."""
    changing = {change.asset for change in proposed.reserved.leverages if change.isolated}
    opened = {leg.asset for leg in proposed.own.opens}
    return {asset for asset in opened if proposed.account.settings[asset].isolated or asset in changing}


class AllowedSides(Constraint[Proposed], number=30, kind="allowed_sides"):
    chains = HYPERLIQUID
    scopable = True

    sides: Annotated[tuple[str, ...], SetOf(Choice(("long", "short")), 2)]

    def contradiction(self, policy: Policy) -> str:
        everywhere = policy.find(AllowedSides)
        if everywhere and not set(self.sides) & set(everywhere.sides):
            return "the scoped and unscoped sides have nothing in common"
        return ""

    def check(self, proposed: Proposed, policy: Policy) -> Breaches:
        for trade in proposed.trades:
            side = "long" if trade.is_buy else "short"
            if trade.opens and side not in self.sides and self.covers(trade.asset):
                message = f"opening {side} in {trade.name} is not allowed"
                yield Breach(self.kind, ", ".join(self.sides), side, message, Basis.REQUEST)


class OpenSizeCap(SizeCap, number=31, kind="open_size_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def measure(self, proposed: Proposed, policy: Policy) -> int:
        return self.notional_usd_micro([trade for trade in proposed.trades if trade.opens])

    def describe(self, actual: int, proposed: Proposed) -> str:
        return f"the open is worth {dollars(actual)}{self.within()}, and the cap is {dollars(self.max_usd_micro)}"


class TotalExposureCap(Bound[ProposedPerps], number=32, kind="total_exposure_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def measure(self, proposed: ProposedPerps, policy: Policy) -> int | None:
        pools = proposed.projection.parts
        return micro_up(sum([pool.exposure_e16 for pool in pools])) if pools else None

    def describe(self, actual: int, proposed: ProposedPerps) -> str:
        return f"total exposure comes to {dollars(actual)}, and the cap is {dollars(self.max_usd_micro)}"


class DailyOpenVolumeCap(Budget[ProposedPerps], number=33, kind="daily_open_volume_cap"):
    chains = HYPERLIQUID

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def window(self, proposed: ProposedPerps, policy: Policy) -> tuple[Window, int]:
        return proposed.facts.ledger.open_volume_usd_micro, DAY_MS

    def amount(self, proposed: ProposedPerps) -> int:
        return proposed.opening_usd_micro()

    def describe(self, total: int, policy: Policy) -> str:
        return f"opens come to {dollars(total)} in 24 hours, and the cap is {dollars(self.max_usd_micro)}"


class LeverageSettingCap(Constraint[ProposedPerps], number=34, kind="leverage_setting_cap"):
    chains = HYPERLIQUID
    scopable = True
    checked_when_absent = True

    max_x: Annotated[int, Uint(8, 1, 50)]

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action = proposed.action
        if isinstance(action, SetLeverage):
            settings, basis = {action.asset: action.leverage}, Basis.REQUEST
        else:
            settings, basis = _highest_settings(proposed), Basis.ACCOUNT
        for asset, leverage in settings.items():
            if leverage > self.max_x and self.covers(asset):
                name = proposed.markets[asset].name
                message = f"the leverage setting of {name} is {leverage}×, and the cap is {self.max_x}×"
                yield Breach(self.kind, self.max_x, leverage, message, basis)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action = proposed.action
        if isinstance(action, SetLeverage) and not policy.applying_to(cls, action.asset):
            message = "the Pakt does not let the agent change this leverage setting"
            yield Breach(cls.kind, "absent", "updateLeverage", message, Basis.REQUEST)


def _highest_settings(proposed: ProposedPerps) -> dict[int, int]:
    """The highest that each opened asset's leverage could be when it fills."""
    highest = {leg.asset: proposed.account.settings[leg.asset].leverage for leg in proposed.own.opens}
    for change in proposed.reserved.leverages:
        if change.asset in highest:
            highest[change.asset] = max(highest[change.asset], change.leverage)
    return highest


class FundingRateCap(Bound[ProposedPerps], number=38, kind="funding_rate_cap"):
    chains = HYPERLIQUID
    basis = Basis.MARKS

    max_micro_per_hour: Uint32

    def measure(self, proposed: ProposedPerps, policy: Policy) -> int | None:
        against_nano = []
        for leg in proposed.own.opens:
            paid_by_longs = proposed.markets[leg.asset].funding_nano_per_hour
            against_nano.append(paid_by_longs if leg.is_buy else -paid_by_longs)
        return ceil_div(max(against_nano), 1000) if against_nano else None

    def describe(self, actual: int, proposed: ProposedPerps) -> str:
        return (
            f"funding costs this side {percent(actual, of=MICRO)} an hour,"
            f" and the cap is {percent(self.max_micro_per_hour, of=MICRO)}"
        )


class BuilderFee(Constraint[ProposedPerps], number=39, kind="builder_fee"):
    chains = HYPERLIQUID
    checked_when_absent = True

    address: Address
    max_fee_tenths_bp: Annotated[int, Uint(16, 0, 100)]

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        if proposed.order is None or proposed.order.builder is None:
            return
        address, fee = proposed.order.builder
        if address != self.address:
            message = f"the builder 0x{address.hex()} is not the one that the Pakt names"
            yield Breach(self.kind, f"0x{self.address.hex()}", f"0x{address.hex()}", message, Basis.REQUEST)
        if fee > self.max_fee_tenths_bp:
            asked, cap = percent(fee, of=10 * BPS), percent(self.max_fee_tenths_bp, of=10 * BPS)
            message = f"the builder fee is {asked}, and the cap is {cap}"
            yield Breach(self.kind, self.max_fee_tenths_bp, fee, message, Basis.REQUEST)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        if proposed.order and (builder := proposed.order.builder):
            yield Breach(
                cls.kind, "absent", f"0x{builder.address.hex()}", "the Pakt allows no builder", Basis.REQUEST
            )
