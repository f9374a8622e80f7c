"""Guards: limits on the action itself, which need no account state and apply on every venue."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import (
    ETHEREUM,
    HYPERLIQUID,
    AssetField,
    AssetId,
    SetOf,
    Uint,
    Uint64,
    asset_label,
    chain_name,
)
from pakt_enclave.case import Action, Basis, Case
from pakt_enclave.constraints.base import Bound, Budget, Constraint, Lines, Reader
from pakt_enclave.constraints.samples import Example, Sample, whole_cents
from pakt_enclave.units import (
    BPS,
    CENT,
    MICRO,
    VALUE_PER_MICRO,
    ceil_div,
    counted,
    dollars,
    duration,
    percent,
)
from pakt_proto.faults import invalid
from pakt_proto.v1.context_pb2 import Headroom

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

DEFAULT_WINDOW_SECS = 60
_MICRO_PER_BP = MICRO // BPS


class AllowedAssets(Constraint[Case], number=10, kind="allowed_assets"):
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

    def check(self, case: Case) -> None:
        for asset in case.assets:
            if not case.policy.allows(asset):
                allowed = ", ".join(asset_label(each) for _, each in self.assets[:20])
                allowed += ", …" * (len(self.assets) > 20)
                message = f"{asset_label(asset)} is not among the allowed assets"
                case.refuse(self.kind, allowed, asset_label(asset), message, basis=Basis.REQUEST)

    def review(self, reader: Reader) -> Lines:
        chain = chain_name(self.only_chain())
        if self.any_on_chain:
            return Lines(f"Trading any cross-margined USDC perpetual on {chain}, present or future")
        names = ", ".join(reader.name_of(asset) for _, asset in self.assets)
        return Lines(f"Trading {names} on {chain}", "Any other asset or network")

    def examples(self, base: Sample) -> Iterable[Example]:
        if not self.any_on_chain:
            listed = {asset for _, asset in self.assets}
            candidates: Iterable[AssetId] = (
                range(len(listed) + 1)
                if isinstance(base.asset, int)
                else (number.to_bytes(20, "big") for number in range(1, len(listed) + 2))
            )
            other = next(asset for asset in candidates if asset not in listed)
            yield base.at_limit(f"An order in {asset_label(base.asset)}")
            yield base.past_limit(f"An order in {asset_label(other)}", asset=other)


class SizeCap(Bound[Case]):
    """The notional of one action's legs."""

    scopable = True
    basis = Basis.MARKS

    def notional(self, case: Case, *, opens_only: bool) -> int:
        total, scope = 0, self.scope
        for trade in case.trades:
            if (trade.opens or not opens_only) and (scope is None or scope.id == trade.asset):
                total += trade.notional
        return ceil_div(total, VALUE_PER_MICRO)

    def within(self) -> str:
        return f" in {asset_label(self.scope.id)}" if self.scope else ""

    def examples(self, base: Sample) -> Iterable[Example]:
        size = whole_cents(self.limit())
        yield base.at_limit(f"An order of {dollars(size)}", notional=size, position=0)
        yield base.past_limit(f"An order of {dollars(size + CENT)}", notional=size + CENT, position=0)


class TradeSizeCap(SizeCap, number=11, kind="trade_size_cap"):
    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def measure(self, case: Case) -> int:
        return self.notional(case, opens_only=False)

    def describe(self, actual: int) -> str:
        return f"the order is worth {dollars(actual)}{self.within()}, and the cap is {dollars(self.max_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        size, where = dollars(self.max_usd_micro), self.where(reader)
        return Lines(
            f"Orders of up to {size} each{where}", f"An order of more than {size}{where}{reader.but_exits()}"
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        caps = [c for c in reader.policy.constraints if isinstance(c, SizeCap)]
        if reader.policy.chain in HYPERLIQUID:
            caps = [cap for cap in caps if not isinstance(cap, CollateralMovement)]
        if any(cap.scope is None for cap in caps):
            return Lines()
        return Lines("Orders with no size cap" + ", in assets without one of their own" * bool(caps))


class RateLimit(Constraint[Case], number=12, kind="rate_limit"):
    max_actions: Annotated[int, Uint(32, 1)]
    window_secs: Annotated[int, Uint(32, 1, 30 * 86_400)] = DEFAULT_WINDOW_SECS

    def _budget(self, case: Case) -> Budget:
        window = case.situation.usage.actions
        return Budget(self.kind, self.max_actions, window, self.window_secs * 1000, self._describe)

    def _describe(self, count: int) -> str:
        return f"{counted(count, 'action')} in {duration(self.window_secs)}, and the limit is {self.max_actions:,}"

    def check(self, case: Case) -> None:
        self._budget(case).check(case, case.legs)

    def headroom(self, case: Case) -> Headroom:
        return self._budget(case).headroom(case)

    def review(self, reader: Reader) -> Lines:
        rate = f"{counted(self.max_actions, 'action')} in any {duration(self.window_secs)}"
        return Lines(f"Up to {rate}, counting each leg", f"More than {rate}{reader.but_exits()}")

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines("Actions with no rate limit")

    def examples(self, base: Sample) -> Iterable[Example]:
        earlier = self.max_actions - (1 if base.stop_distance_bps is None else 2)
        window = duration(self.window_secs)
        yield base.at_limit(
            f"Action number {self.max_actions:,} within {window}", recent_actions=max(0, earlier)
        )
        yield base.past_limit(
            f"Action number {self.max_actions + 1:,} within {window}", recent_actions=earlier + 1
        )


def _check_collar(constraint: Constraint[Case], case: Case, low: int, high: int) -> None:
    for trade in case.trades:
        offered = trade.offered * MICRO
        if low * trade.fair <= offered <= high * trade.fair or not constraint.covers(trade.asset):
            continue
        too_high = offered > high * trade.fair
        limit, rate = (high, ceil_div(offered, trade.fair)) if too_high else (low, offered // trade.fair)
        side = "above" if too_high else "below"
        message = (
            f"the price of {trade.name} is {percent(abs(rate - MICRO), of=MICRO)} {side} the attested price,"
            f" and the limit is {percent(abs(limit - MICRO), of=MICRO)}"
        )
        case.refuse(constraint.kind, limit, rate, message, basis=Basis.MARKS)


class EffectiveRateCollar(Constraint[Case], number=13, kind="effective_rate_collar"):
    required = True
    scopable = True

    min_rate_micro: Annotated[int, Uint(64, 1)]
    max_rate_micro: Annotated[int, Uint(64, 1)]

    def contradiction(self, policy: "Policy") -> str:
        if self.min_rate_micro > self.max_rate_micro:
            return "min_rate_micro is above max_rate_micro"
        if not self.min_rate_micro <= MICRO <= self.max_rate_micro:
            return f"the band must include the attested price, which is {MICRO}"
        return ""

    def check(self, case: Case) -> None:
        _check_collar(self, case, self.min_rate_micro, self.max_rate_micro)

    def review(self, reader: Reader) -> Lines:
        below, above = (
            percent(MICRO - self.min_rate_micro, of=MICRO),
            percent(self.max_rate_micro - MICRO, of=MICRO),
        )
        where = self.where(reader)
        return Lines(
            f"Prices from {below} below to {above} above the attested price{where}",
            f"A price more than {below} below or {above} above the attested one{where}{reader.but_exits()}",
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        high, low = self.max_rate_micro // _MICRO_PER_BP, ceil_div(self.min_rate_micro, _MICRO_PER_BP)
        yield base.at_limit(f"A price {percent(high - BPS)} above the attested one", rate_bps=high)
        yield base.past_limit(f"A price {percent(high + 1 - BPS)} above it", rate_bps=high + 1)
        yield base.at_limit(f"A price {percent(BPS - low)} below the attested one", rate_bps=low)
        if low > 1:
            yield base.past_limit(f"A price {percent(BPS + 1 - low)} below it", rate_bps=low - 1)


class CollateralMovement(SizeCap, number=14, kind="collateral_movement"):
    """Inert on Hyperliquid, where no action that the enclave signs moves collateral."""

    scopable = False

    max_out_usd_micro: Uint64

    def limit(self) -> int:
        return self.max_out_usd_micro

    def measure(self, case: Case) -> int | None:
        return self.notional(case, opens_only=False) if case.policy.chain in ETHEREUM else None

    def describe(self, actual: int) -> str:
        return f"the order sends out {dollars(actual)}, and the cap is {dollars(self.max_out_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        size = dollars(self.max_out_usd_micro)
        if reader.policy.chain in ETHEREUM:
            return Lines(not_allowed=f"An order that sends out more than {size} of tokens")
        return Lines(f"The collateral_movement limit of {size} has no effect on Hyperliquid")

    def examples(self, base: Sample) -> Iterable[Example]:
        return super().examples(base) if base.action is Action.SWAP else ()


def _but_triggers(reader: Reader) -> str:
    if any(constraint.kind == "protective_orders" for constraint in reader.policy.constraints):
        return ". A stop or take-profit is not held to that price, and may slip further"
    return ""


class ExitAllowance(Constraint[Case], number=15, kind="exit_allowance"):
    chains = HYPERLIQUID

    max_slippage_bps: Annotated[int, Uint(16, 1, BPS - 1)]
    max_actions: Annotated[int, Uint(32, 1)]

    def band(self) -> tuple[int, int]:
        return MICRO - self.max_slippage_bps * _MICRO_PER_BP, MICRO + self.max_slippage_bps * _MICRO_PER_BP

    def _budget(self, case: Case) -> Budget:
        span_ms = case.policy.rate_window_ms

        def describe(count: int) -> str:
            return f"{counted(count, 'exit')} in {duration(span_ms // 1000)}, and the limit is {self.max_actions:,}"

        return Budget(self.kind, self.max_actions, case.situation.usage.exits, span_ms, describe)

    def check(self, case: Case) -> None:
        _check_collar(self, case, *self.band())
        self._budget(case).check(case, case.legs)

    def headroom(self, case: Case) -> Headroom:
        return self._budget(case).headroom(case)

    def review(self, reader: Reader) -> Lines:
        slippage = percent(self.max_slippage_bps)
        rate = f"{counted(self.max_actions, 'exit')} in any {duration(reader.policy.rate_window_ms // 1000)}"
        return Lines(
            f"Exits of any size within {slippage} of the attested price, up to {rate}, even when opens are refused"
            + _but_triggers(reader),
            f"An exit more than {slippage} from the attested price, or more than {rate}",
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(
            "Exits even when opens are refused, within the same size, price and rate limits as any order"
            + _but_triggers(reader)
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        base = replace(base, is_buy=True)
        exit_, bps, count = Action.EXIT, self.max_slippage_bps, self.max_actions
        yield base.at_limit(
            f"An exit {percent(bps)} above the attested price", action=exit_, rate_bps=BPS + bps
        )
        yield base.past_limit(f"An exit {percent(bps + 1)} above it", action=exit_, rate_bps=BPS + bps + 1)
        yield base.at_limit(f"Exit number {count:,} in one window", action=exit_, recent_exits=count - 1)
        yield base.past_limit(f"Exit number {count + 1:,} in one window", action=exit_, recent_exits=count)


def collar_band(policy: "Policy", asset: AssetId) -> tuple[int, int]:
    """The lowest and highest price ÷ mark that an order may carry, in millionths."""
    collars = policy.applying_to(EffectiveRateCollar, asset)
    return max(each.min_rate_micro for each in collars), min(each.max_rate_micro for each in collars)


def exit_band(policy: "Policy", asset: AssetId) -> tuple[int, int]:
    allowance = policy.find(ExitAllowance)
    return allowance.band() if allowance else collar_band(policy, asset)
