"""Stops and take-profits: which may be placed, when one is required, and when it may be cancelled."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import HYPERLIQUID, Uint
from pakt_enclave.case import Action, Basis
from pakt_enclave.constraints.base import Constraint, Lines, Reader
from pakt_enclave.constraints.guards import RateLimit
from pakt_enclave.constraints.samples import Example, Sample
from pakt_enclave.hyperliquid.account import TriggerOrder
from pakt_enclave.hyperliquid.actions import Leg, Trigger
from pakt_enclave.hyperliquid.case import PerpCase
from pakt_enclave.units import BPS, ceil_div, decimal, percent, price

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy


class ProtectiveOrders(Constraint[PerpCase], number=35, kind="protective_orders"):
    chains = HYPERLIQUID
    grants_permission = True

    max_slippage_bps: Annotated[int, Uint(16, 1, BPS - 1)]

    def check(self, case: PerpCase) -> None:
        for leg, trigger in case.request.triggers:
            self._check_shape(case, leg, trigger)
            self._check_prices(case, leg, trigger)
        for asset, oid in case.request.cancels:
            order = case.account.triggers.get(oid)
            if order is None or order.asset != asset:
                message = f"order {oid} is not an attested stop or take-profit in {case.markets[asset].name}"
                case.refuse(self.kind, "an attested trigger", oid, message)

    def _check_shape(self, case: PerpCase, leg: Leg, trigger: Trigger) -> None:
        # One trigger filling cancels its sibling, so a small or unfillable one could remove a stop.
        parent = case.request.legs[0] if case.request.legs else None
        full_size = parent.size if parent else 0
        if not trigger.is_market:
            case.refuse(
                self.kind,
                "market",
                "limit",
                f"the {trigger.name} must be a market trigger",
                basis=Basis.REQUEST,
            )
        if leg.size != full_size:
            wanted, actual = decimal(full_size, 8), decimal(leg.size, 8)
            message = f'the {trigger.name} must be for the whole {"order" if parent else "position"}: size "{wanted}"'
            case.refuse(self.kind, wanted, actual, message, basis=Basis.REQUEST)

    def _check_prices(self, case: PerpCase, leg: Leg, trigger: Trigger) -> None:
        mark = case.markets[leg.asset].mark
        above = leg.is_buy == trigger.is_stop
        if not (trigger.price > mark if above else trigger.price < mark):
            side = "above" if above else "below"
            message = f"the {trigger.name} at {price(trigger.price)} must be {side} the mark of {price(mark)}"
            case.refuse(self.kind, decimal(mark, 8), decimal(trigger.price, 8), message, basis=Basis.MARKS)
        adverse = leg.price - trigger.price if leg.is_buy else trigger.price - leg.price
        slippage = ceil_div(abs(adverse) * BPS, trigger.price)
        if slippage > self.max_slippage_bps:
            message = (
                f"the {trigger.name}'s limit is {percent(slippage)} from its trigger,"
                f" and the cap is {percent(self.max_slippage_bps)}"
            )
            case.refuse(self.kind, self.max_slippage_bps, slippage, message, basis=Basis.REQUEST)
        if adverse < 0:
            message = f"the {trigger.name}'s limit is better than its trigger, so it could not fill"
            case.refuse(
                self.kind, decimal(trigger.price, 8), decimal(leg.price, 8), message, basis=Basis.REQUEST
            )

    @classmethod
    def check_absent(cls, case: PerpCase) -> None:
        if case.request.triggers or case.request.cancels:
            message = "the Pakt does not let the agent place or cancel stops and take-profits"
            case.refuse(
                cls.kind,
                "absent",
                "cancel" if case.request.cancels else "trigger",
                message,
                basis=Basis.REQUEST,
            )

    def review(self, reader: Reader) -> Lines:
        slippage = percent(self.max_slippage_bps)
        return Lines(
            f"Placing and cancelling stops and take-profits, yours included, for a whole order or position,"
            f" at any trigger price and with a limit within {slippage} of it",
            "A stop or take-profit that could add to a position, or any other resting order",
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines(not_allowed="Stops, take-profits, resting orders and cancels")

    def examples(self, base: Sample) -> Iterable[Example]:
        bps = self.max_slippage_bps
        stop = {"action": Action.PROTECT, "stop_distance_bps": 1}
        yield base.at_limit(f"A stop that may slip by {percent(bps)}", stop_slippage_bps=bps, **stop)
        yield base.past_limit(
            f"A stop that may slip by {percent(bps + 1)}", stop_slippage_bps=bps + 1, **stop
        )


class RequireStopLoss(Constraint[PerpCase], number=36, kind="require_stop_loss"):
    chains = HYPERLIQUID

    def contradiction(self, policy: "Policy") -> str:
        rate_limit = policy.find(RateLimit)
        if rate_limit and rate_limit.max_actions < 2:
            return "an open and its stop are two actions, but rate_limit allows one"
        return "" if policy.find(ProtectiveOrders) else "it needs protective_orders, or no stop can be placed"

    def check(self, case: PerpCase) -> None:
        if case.action is Action.CANCEL:
            self._check_cancels(case)
        else:
            self._check_attached_stops(case)
            self._check_positions(case)

    def _check_attached_stops(self, case: PerpCase) -> None:
        """An open brings liquidation nearer, which may pass the stop of an earlier one that is still live."""
        parent, stop_price = case.request.legs[0], case.request.stop_price()
        if not stop_price:
            case.refuse(self.kind, "a stop", "none", "the open carries no stop-loss", basis=Basis.REQUEST)
            return
        stops = {(parent.asset, parent.is_buy, stop_price): "the stop"}
        for leg in case.reserved.legs:
            if leg.stop_price:
                stops.setdefault((leg.asset, leg.is_buy, leg.stop_price), "an earlier open's stop")
        for (asset, long, stop), name in stops.items():
            liquidation = case.liquidation_price(asset, long=long)
            if stop <= liquidation if long else stop >= liquidation:
                message = f"{name} at {price(stop)} is beyond liquidation, at {price(liquidation)}"
                case.refuse(self.kind, decimal(liquidation, 8), decimal(stop, 8), message)

    def _check_positions(self, case: PerpCase) -> None:
        for asset, position in case.account.positions.items():
            if case.policy.allows(asset):
                size = abs(position.size)
                stops = _covering(case, asset, long=position.size > 0) if size else []
                covered = sum(stop.size or size for stop in stops)
                if covered < size:
                    message = f"the {case.markets[asset].name} position lacks a live stop between mark and liquidation"
                    case.refuse(self.kind, decimal(size, 8), decimal(covered, 8), message)

    def _check_cancels(self, case: PerpCase) -> None:
        for asset, oid in case.request.cancels:
            order = case.account.triggers.get(oid)
            if order is None or order.asset != asset:
                continue
            long = not order.is_buy
            size = abs(case.worst_size(asset, long=long))
            if size and not _is_replaced(case, order):
                message = (
                    f"cancelling order {oid} would leave the {case.markets[asset].name} position"
                    " without a whole-position stop that is at least as tight"
                )
                case.refuse(self.kind, decimal(size, 8), 0, message)

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed="An open without a full-size stop before liquidation, opening while a position lacks one,"
            " or removing or loosening one. A stop can still fail to fill"
        )

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines("Opening without a stop")

    def examples(self, base: Sample) -> Iterable[Example]:
        yield base.at_limit("An open with a stop")
        yield base.past_limit("An open without one", stop_distance_bps=None)


def stops_of_position(case: PerpCase, asset: int, *, long: bool) -> list[TriggerOrder]:
    """Its attested market stops that have yet to fire, and that no live or proposed cancel names."""
    position = case.account.positions.get(asset)
    # The venue drops the stops of a position that closes, so any that are still listed are dead.
    if position is None or (position.size > 0) != long:
        return []
    mark = case.markets[asset].mark
    return [
        stop
        for stop in case.account.live_stops.get(asset, ())
        if stop.is_buy != long
        and _is_tighter(mark, stop.trigger_price, long=long)
        and not case.is_cancelled(stop.oid)
    ]


def _covering(case: PerpCase, asset: int, *, long: bool) -> list[TriggerOrder]:
    """Those of them that fire before liquidation."""
    liquidation = case.liquidation_price(asset, long=long)
    stops = stops_of_position(case, asset, long=long)
    return [stop for stop in stops if _is_tighter(stop.trigger_price, liquidation, long=long)]


def _is_replaced(case: PerpCase, order: TriggerOrder) -> bool:
    """A sized stop can vanish with its take-profit, so only a whole-position stop replaces another."""
    long = not order.is_buy
    for stop in _covering(case, order.asset, long=long):
        is_looser = order.is_stop and _is_tighter(order.trigger_price, stop.trigger_price, long=long)
        if not stop.size and not is_looser:
            return True
    return False


def _is_tighter(price: int, than: int, *, long: bool) -> bool:
    """Whether a market that moves against the position reaches `price` first."""
    return price > than if long else price < than
