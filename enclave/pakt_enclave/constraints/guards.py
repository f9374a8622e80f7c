"""Guards: limits on the action itself, which need no account state."""

from typing import Annotated, NamedTuple

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.bounds import Bound, Budget
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID, AssetField, AssetId, SetOf, Uint, Uint64, asset_label
from pakt_enclave.model.proposed import Basis, Breach, Proposed, Trade
from pakt_enclave.model.windows import Window
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, MICRO, ceil_div, counted, dollars, duration, micro_up, percent
from pakt_proto.faults import invalid

DEFAULT_WINDOW_SECS = 60
_LISTED_IN_A_REFUSAL = 20


class AllowedAssets(Constraint[Proposed], number=10, kind="allowed_assets"):
    required = True

    # The chain on which any asset is allowed; zero when they are listed.
    any_on_chain: Annotated[int, Uint(8)]
    assets: Annotated[tuple[tuple[int, AssetId], ...], SetOf(AssetField(), 1024, may_be_empty=True)]

    def only_chain(self) -> int:
        """An intent does not name its network, so a Pakt has just one."""
        chains = {chain for chain, _ in self.assets}
        if self.any_on_chain and (chains or self.any_on_chain not in HYPERLIQUID):
            raise invalid('allowed_assets: "any" stands alone, and only on Hyperliquid')
        if not self.any_on_chain and len(chains) != 1:
            raise invalid("allowed_assets must list at least one asset, and all on one chain")
        return self.any_on_chain or chains.pop()

    def check(self, proposed: Proposed, policy: Policy) -> Breaches:
        for asset in proposed.assets:
            if not policy.allows(asset):
                allowed = ", ".join(asset_label(each) for _, each in self.assets[:_LISTED_IN_A_REFUSAL])
                if len(self.assets) > _LISTED_IN_A_REFUSAL:
                    allowed += ", …"
                message = f"{asset_label(asset)} is not among the allowed assets{proposed.about_asset(asset)}"
                yield Breach(self.kind, allowed, asset_label(asset), message, Basis.REQUEST)


class SizeCap(Bound[Proposed]):
    """The notional of one action's legs."""

    scopable = True
    basis = Basis.MARKS

    def notional_usd_micro(self, trades: list[Trade]) -> int:
        total_e16 = 0
        for trade in trades:
            if self.covers(trade.asset):
                total_e16 += trade.notional_e16
        return micro_up(total_e16)

    def within(self) -> str:
        return f" in {asset_label(self.scope.id)}" if self.scope else ""


class TradeSizeCap(SizeCap, number=11, kind="trade_size_cap"):
    max_usd_micro: Annotated[int, Uint(64, 1)]

    def measure(self, proposed: Proposed, policy: Policy) -> int:
        return self.notional_usd_micro(proposed.trades)

    def describe(self, actual: int, proposed: Proposed) -> str:
        return f"the order is worth {dollars(actual)}{self.within()}, and the cap is {dollars(self.max_usd_micro)}"


class RateLimit(Budget[Proposed], number=12, kind="rate_limit"):
    max_actions: Annotated[int, Uint(32, 1)]
    window_secs: Annotated[int, Uint(32, 1, 30 * 86_400)] = DEFAULT_WINDOW_SECS

    def window(self, proposed: Proposed, policy: Policy) -> tuple[Window, int]:
        return proposed.recent_actions, policy.rate_window_ms

    def amount(self, proposed: Proposed) -> int:
        return proposed.rate_count()

    def describe(self, total: int, policy: Policy) -> str:
        return f"{counted(total, 'action')} in {duration(self.window_secs)}, and the limit is {self.max_actions:,}"


class Band(NamedTuple):
    """The lowest and highest price ÷ attested price that an order may carry."""

    low_micro: int
    high_micro: int

    def check(self, kind: str, trade: Trade) -> Breaches:
        offered_micro = trade.offered * MICRO
        may_be_high = trade.rests and not trade.is_buy
        may_be_low = trade.rests and trade.is_buy
        if offered_micro > self.high_micro * trade.fair and not may_be_high:
            limit, rate, side = self.high_micro, ceil_div(offered_micro, trade.fair), "above"
        elif offered_micro < self.low_micro * trade.fair and not may_be_low:
            limit, rate, side = self.low_micro, offered_micro // trade.fair, "below"
        else:
            return []
        message = (
            f"the price of {trade.name} is {percent(abs(rate - MICRO), of=MICRO)} {side} the attested price,"
            f" and the limit is {percent(abs(limit - MICRO), of=MICRO)}"
        )
        return [Breach(kind, limit, rate, message, Basis.MARKS)]


class EffectiveRateCollar(Constraint[Proposed], number=13, kind="effective_rate_collar"):
    required = True
    scopable = True

    min_rate_micro: Annotated[int, Uint(64, 1)]
    max_rate_micro: Annotated[int, Uint(64, 1)]

    def contradiction(self, policy: Policy) -> str:
        if self.min_rate_micro > self.max_rate_micro:
            return "min_rate_micro is above max_rate_micro"
        if not self.min_rate_micro <= MICRO <= self.max_rate_micro:
            return f"the band must include the attested price, which is {MICRO}"
        return ""

    def check(self, proposed: Proposed, policy: Policy) -> Breaches:
        band = Band(self.min_rate_micro, self.max_rate_micro)
        for trade in proposed.trades:
            if self.covers(trade.asset):
                yield from band.check(self.kind, trade)


class CollateralMovement(SizeCap, number=14, kind="collateral_movement"):
    """Inert on Hyperliquid, where no action that the enclave signs takes collateral out of the account."""

    scopable = False

    max_out_usd_micro: Uint64

    def measure(self, proposed: Proposed, policy: Policy) -> int | None:
        return self.notional_usd_micro(proposed.trades) if policy.chain in ETHEREUM else None

    def describe(self, actual: int, proposed: Proposed) -> str:
        return f"the order sends out {dollars(actual)}, and the cap is {dollars(self.max_out_usd_micro)}"


class ExitAllowance(Budget[ProposedPerps], number=15, kind="exit_allowance"):
    chains = HYPERLIQUID

    max_slippage_bps: Annotated[int, Uint(16, 1, BPS - 1)]
    max_actions: Annotated[int, Uint(32, 1)]

    def band(self) -> Band:
        slippage_micro = self.max_slippage_bps * MICRO // BPS
        return Band(MICRO - slippage_micro, MICRO + slippage_micro)

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        for trade in proposed.trades:
            yield from self.band().check(self.kind, trade)
        yield from super().check(proposed, policy)

    def limit(self) -> int:
        return self.max_actions

    def window(self, proposed: ProposedPerps, policy: Policy) -> tuple[Window, int]:
        return proposed.facts.recent_exits, policy.rate_window_ms

    def amount(self, proposed: ProposedPerps) -> int:
        return proposed.action.count

    def describe(self, total: int, policy: Policy) -> str:
        span = duration(policy.rate_window_ms // 1000)
        return f"{counted(total, 'exit')} in {span}, and the limit is {self.max_actions:,}"


def collar_band(policy: Policy, asset: AssetId) -> Band:
    collars = policy.applying_to(EffectiveRateCollar, asset)
    return Band(max(each.min_rate_micro for each in collars), min(each.max_rate_micro for each in collars))


def exit_band(policy: Policy, asset: AssetId) -> Band:
    allowance = policy.find(ExitAllowance)
    return allowance.band() if allowance else collar_band(policy, asset)
