"""Which stops and take-profits may be placed, and which orders a cancel may name."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Policy
from pakt_enclave.constraints.permissions import Permission, RestingOrders
from pakt_enclave.fields import Uint
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.perps.actions import Cancel, Grouping, Modify, Order, Target, Trigger
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, ceil_div, decimal, percent, price

_HOW_TO_CANCEL = '; a cancel with "f": true needs no evidence, and removes only resting orders'


class SizedTriggers(Permission, number=41, kind="sized_triggers"):
    """With it, protective_orders no longer holds a trigger to the whole of an order or position."""

    def contradiction(self, policy: Policy) -> str:
        return (
            "" if policy.find(ProtectiveOrders) else "it needs protective_orders, or no trigger can be placed"
        )

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        order = proposed.order
        if order and order.triggers and order.grouping is Grouping.INDEPENDENT:
            yield cls.denied(
                "na",
                'place a trigger that is tied neither to an open ("normalTpsl") nor to the position ("positionTpsl")',
            )


class ProtectiveOrders(Permission, number=35, kind="protective_orders"):
    max_slippage_bps: Annotated[int, Uint(16, 1, BPS - 1)]

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        order = proposed.order
        for trigger in order.triggers if order else ():
            assert order
            if order.grouping is not Grouping.INDEPENDENT:
                yield from self._check_shape(
                    order, trigger, may_be_sized=policy.find(SizedTriggers) is not None
                )
            yield from self._check_prices(order, trigger, proposed.markets[trigger.asset].mark_e8)
        for target in _unexplained_targets(proposed, policy):
            if proposed.placed_trigger(target) is None:
                what = (
                    "stop, take-profit or resting order"
                    if policy.find(RestingOrders)
                    else "stop or take-profit"
                )
                message = (
                    f"order {target.oid} is not an attested {what} in {proposed.markets[target.asset].name}"
                )
                advice = _HOW_TO_CANCEL if policy.find(RestingOrders) else ""
                yield Breach(self.kind, "an attested trigger", target.oid, message + advice)

    def _check_shape(self, order: Order, trigger: Trigger, *, may_be_sized: bool) -> Breaches:
        # One trigger filling cancels its sibling, so a small or unfillable one could remove a stop.
        if not trigger.is_market and not may_be_sized:
            yield Breach(
                self.kind, "market", "limit", f"the {trigger.name} must be a market trigger", Basis.REQUEST
            )
        full_size_e8 = order.legs[0].size_e8 if order.legs else 0
        if trigger.size_e8 != full_size_e8 and not (may_be_sized and trigger.size_e8):
            wanted = decimal(full_size_e8, 8)
            message = f'the {trigger.name} must be for the whole {"order" if order.legs else "position"}: size "{wanted}"'
            yield Breach(self.kind, wanted, decimal(trigger.size_e8, 8), message, Basis.REQUEST)

    def _check_prices(self, order: Order, trigger: Trigger, mark_e8: int) -> Breaches:
        at_e8 = trigger.trigger_e8
        # A resting order's triggers start where it fills.
        from_e8, name = mark_e8, "the mark"
        if order.grouping is Grouping.ATTACHED and (parent := order.legs[0]).rests:
            from_e8 = min(mark_e8, parent.price_e8) if parent.is_buy else max(mark_e8, parent.price_e8)
            name = "the mark" if from_e8 == mark_e8 else "its order's price"
        side = "above" if trigger.is_buy == trigger.is_stop else "below"
        if at_e8 <= from_e8 if side == "above" else at_e8 >= from_e8:
            message = f"the {trigger.name} at {price(at_e8)} must be {side} {name} of {price(from_e8)}"
            yield Breach(self.kind, decimal(from_e8, 8), decimal(at_e8, 8), message, Basis.MARKS)
        adverse_e8 = trigger.price_e8 - at_e8 if trigger.is_buy else at_e8 - trigger.price_e8
        slippage_bps = ceil_div(adverse_e8 * BPS, at_e8)
        if slippage_bps > self.max_slippage_bps:
            message = (
                f"the {trigger.name}'s limit is {percent(slippage_bps)} from its trigger,"
                f" and the cap is {percent(self.max_slippage_bps)}"
            )
            yield Breach(self.kind, self.max_slippage_bps, slippage_bps, message, Basis.REQUEST)
        if adverse_e8 < 0 and trigger.is_market:
            message = f"the {trigger.name}'s limit is better than its trigger, so it could not fill"
            yield Breach(self.kind, decimal(at_e8, 8), decimal(trigger.price_e8, 8), message, Basis.REQUEST)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        message = "the Pakt does not let the agent place or cancel stops and take-profits"
        if proposed.order and proposed.order.triggers:
            yield Breach(cls.kind, "absent", "trigger", message, Basis.REQUEST)
        if targets := _unexplained_targets(proposed, policy):
            if policy.find(RestingOrders):
                message += f", and order {targets[0].oid} is not an attested resting order{_HOW_TO_CANCEL}"
            yield Breach(
                cls.kind,
                "absent",
                "cancel",
                message,
                Basis.ACCOUNT if policy.find(RestingOrders) else Basis.REQUEST,
            )


def _unexplained_targets(proposed: ProposedPerps, policy: Policy) -> list[Target]:
    """Those that may be triggers. A stop newer than the evidence looks like an order that is gone."""
    if not isinstance(proposed.action, Cancel | Modify) or proposed.facts.scope.may_cancel_anything:
        return []
    may_cancel_resting = policy.find(RestingOrders) is not None
    return [
        each
        for each in proposed.action.targets
        if not (may_cancel_resting and proposed.account.has_resting(each))
    ]
