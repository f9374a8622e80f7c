"""Stops and take-profits: which may be placed, when one is required, and when it may be cancelled."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.guards import RateLimit
from pakt_enclave.fields import HYPERLIQUID, Uint
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.perps import stops
from pakt_enclave.perps.actions import Cancel, Open, Order, Trigger
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, ceil_div, decimal, percent, price


class ProtectiveOrders(Constraint[ProposedPerps], number=35, kind="protective_orders"):
    chains = HYPERLIQUID
    grants_permission = True

    max_slippage_bps: Annotated[int, Uint(16, 1, BPS - 1)]

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action = proposed.action
        if isinstance(action, Order):
            for trigger in action.triggers:
                yield from self._check_shape(action, trigger)
                yield from self._check_prices(trigger, proposed.markets[trigger.asset].mark_e8)
        if isinstance(action, Cancel):
            for asset, oid in action.targets:
                order = proposed.account.triggers.get(oid)
                if order is None or order.asset != asset:
                    message = f"order {oid} is not an attested stop or take-profit in {proposed.markets[asset].name}"
                    yield Breach(self.kind, "an attested trigger", oid, message)

    def _check_shape(self, order: Order, trigger: Trigger) -> Breaches:
        # One trigger filling cancels its sibling, so a small or unfillable one could remove a stop.
        if not trigger.is_market:
            yield Breach(
                self.kind, "market", "limit", f"the {trigger.name} must be a market trigger", Basis.REQUEST
            )
        full_size_e8 = order.legs[0].size_e8 if order.legs else 0
        if trigger.size_e8 != full_size_e8:
            wanted = decimal(full_size_e8, 8)
            message = f'the {trigger.name} must be for the whole {"order" if order.legs else "position"}: size "{wanted}"'
            yield Breach(self.kind, wanted, decimal(trigger.size_e8, 8), message, Basis.REQUEST)

    def _check_prices(self, trigger: Trigger, mark_e8: int) -> Breaches:
        at_e8 = trigger.trigger_e8
        side = "above" if trigger.is_buy == trigger.is_stop else "below"
        if at_e8 <= mark_e8 if side == "above" else at_e8 >= mark_e8:
            message = f"the {trigger.name} at {price(at_e8)} must be {side} the mark of {price(mark_e8)}"
            yield Breach(self.kind, decimal(mark_e8, 8), decimal(at_e8, 8), message, Basis.MARKS)
        adverse_e8 = trigger.price_e8 - at_e8 if trigger.is_buy else at_e8 - trigger.price_e8
        slippage_bps = ceil_div(abs(adverse_e8) * BPS, at_e8)
        if slippage_bps > self.max_slippage_bps:
            message = (
                f"the {trigger.name}'s limit is {percent(slippage_bps)} from its trigger,"
                f" and the cap is {percent(self.max_slippage_bps)}"
            )
            yield Breach(self.kind, self.max_slippage_bps, slippage_bps, message, Basis.REQUEST)
        if adverse_e8 < 0:
            message = f"the {trigger.name}'s limit is better than its trigger, so it could not fill"
            yield Breach(self.kind, decimal(at_e8, 8), decimal(trigger.price_e8, 8), message, Basis.REQUEST)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        message = "the Pakt does not let the agent place or cancel stops and take-profits"
        if isinstance(proposed.action, Cancel):
            yield Breach(cls.kind, "absent", "cancel", message, Basis.REQUEST)
        if isinstance(proposed.action, Order) and proposed.action.triggers:
            yield Breach(cls.kind, "absent", "trigger", message, Basis.REQUEST)


class RequireStopLoss(Constraint[ProposedPerps], number=36, kind="require_stop_loss"):
    chains = HYPERLIQUID

    def contradiction(self, policy: Policy) -> str:
        rate_limit = policy.find(RateLimit)
        if rate_limit and rate_limit.max_actions < 2:
            return "an open and its stop are two actions, but rate_limit allows one"
        return "" if policy.find(ProtectiveOrders) else "it needs protective_orders, or no stop can be placed"

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action = proposed.action
        if isinstance(action, Cancel):
            yield from self._check_cancels(proposed, action)
        if isinstance(action, Open):
            yield from self._check_attached_stops(proposed, action)
            yield from self._check_positions(proposed, policy)

    def _check_attached_stops(self, proposed: ProposedPerps, action: Open) -> Breaches:
        """An open brings liquidation nearer, which may pass the stop of an earlier one that is still live."""
        if action.stop is None:
            yield Breach(self.kind, "a stop", "none", "the open carries no stop-loss", Basis.REQUEST)
            return
        names = {(leg.asset, leg.is_buy, leg.stop_e8): "the stop" for leg in proposed.own.opens}
        for leg in proposed.earlier.opens:
            if leg.stop_e8:
                names.setdefault((leg.asset, leg.is_buy, leg.stop_e8), "an earlier open's stop")
        for (asset, long, stop_e8), name in names.items():
            liquidation_e8 = proposed.liquidation_e8(asset, long=long)
            if not stops.is_tighter(stop_e8, liquidation_e8, long=long):
                message = f"{name} at {price(stop_e8)} is beyond liquidation, at {price(liquidation_e8)}"
                yield Breach(self.kind, decimal(liquidation_e8, 8), decimal(stop_e8, 8), message)

    def _check_positions(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        for asset, position in proposed.account.positions.items():
            size_e8 = abs(position.size_e8)
            if size_e8 and policy.allows(asset):
                cover = stops.covering(proposed, asset, long=position.size_e8 > 0)
                covered_e8 = sum(stop.size_e8 or size_e8 for stop in cover)
                if covered_e8 < size_e8:
                    name = proposed.markets[asset].name
                    message = f"the {name} position lacks a live stop between mark and liquidation"
                    yield Breach(self.kind, decimal(size_e8, 8), decimal(covered_e8, 8), message)

    def _check_cancels(self, proposed: ProposedPerps, action: Cancel) -> Breaches:
        for asset, oid in action.targets:
            order = proposed.account.triggers.get(oid)
            if order is None or order.asset != asset:
                continue  # protective_orders refuses it.
            size_e8 = proposed.worst_size_e8(asset, long=not order.is_buy)
            if size_e8 and not stops.is_replaced(proposed, order):
                message = (
                    f"cancelling order {oid} would leave the {proposed.markets[asset].name} position"
                    " without a whole-position stop that is at least as tight"
                )
                yield Breach(self.kind, decimal(size_e8, 8), 0, message)
