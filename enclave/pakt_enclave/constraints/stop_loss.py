"""require_stop_loss: every open carries a stop, and nothing removes or loosens one."""

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.guards import RateLimit
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.fields import HYPERLIQUID
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.perps import stops
from pakt_enclave.perps.actions import (
    Cancel,
    Grouping,
    Modify,
    MoveMargin,
    Open,
    Order,
    ScheduleCancel,
    SetMarginMode,
)
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.perps.reservations import is_tighter, position_stops
from pakt_enclave.units import ceil_div, decimal, price

_INSTEAD_OF_MODIFYING = "place the new one, and cancel the old"


class RequireStopLoss(Constraint[ProposedPerps], number=36, kind="require_stop_loss"):
    chains = HYPERLIQUID

    def contradiction(self, policy: Policy) -> str:
        rate_limit = policy.find(RateLimit)
        if rate_limit and rate_limit.max_actions < 2:
            return "an open and its stop are two actions, but rate_limit allows one"
        return "" if policy.find(ProtectiveOrders) else "it needs protective_orders, or no stop can be placed"

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action, order = proposed.action, proposed.order
        if isinstance(action, ScheduleCancel):
            yield self._never("scheduleCancel", "a scheduled cancel would remove the required stops")
        if order:
            yield from self._check_what_could_displace_a_stop(order)
            yield from self._check_position_triggers(proposed)
        if isinstance(action, Cancel | Modify):
            yield from self._check_cancels(proposed, action)
        if isinstance(order, Open) and isinstance(action, Modify):
            yield self._never("modify", f"a modified open would carry no stop: {_INSTEAD_OF_MODIFYING}")
        elif isinstance(order, Open) and order.stop is None:
            yield self._never(
                "none", "the open carries no stop-loss: it needs a market stop for its whole size"
            )
        if isinstance(action, Open | SetMarginMode | MoveMargin):
            yield from self._check_earlier_cancels(proposed)
            yield from self._check_attached_stops(proposed)
            yield from self._check_positions(proposed, policy)

    def _never(self, asked: str, message: str) -> Breach:
        return Breach(self.kind, "a stop", asked, message, Basis.REQUEST)

    def _check_what_could_displace_a_stop(self, order: Order) -> Breaches:
        """These could do so at any later time, whatever the account holds now."""
        if any(leg.reduce_only and leg.rests for leg in order.legs):
            yield self._never(
                "resting", "a resting reduce-only order could displace a required stop: use a take-profit"
            )
        if not all(trigger.is_market for trigger in order.triggers):
            yield self._never(
                "limit", "a limit trigger rests once it fires, and could displace a required stop"
            )
        if order.grouping is not Grouping.INDEPENDENT and len(order.triggers) == 2:
            take_profit, stop = sorted(order.triggers, key=lambda trigger: trigger.is_stop)
            if take_profit.size_e8 and (not stop.size_e8 or take_profit.size_e8 < stop.size_e8):
                yield self._never(
                    "smaller", "a take-profit smaller than its stop would cancel that stop when it fills"
                )

    def _check_position_triggers(self, proposed: ProposedPerps) -> Breaches:
        """They may replace those that the position has, or is about to get."""
        for new in proposed.own.stops:
            long = not new.is_buy
            if new.asset not in proposed.account.positions:
                continue
            placed = position_stops(proposed.account)
            triggers_e8 = [
                old.trigger_e8
                for old in placed + proposed.earlier.stops
                if new.would_loosen(old.asset, old.is_buy, old.trigger_e8)
            ]
            if triggers_e8:
                tightest_e8 = max(triggers_e8) if long else min(triggers_e8)
                message = (
                    f"these triggers could replace the {proposed.markets[new.asset].name} position's stop at"
                    f" {price(tightest_e8)}, so they must include a whole-position stop that is at least as tight"
                )
                yield Breach(self.kind, decimal(tightest_e8, 8), decimal(new.trigger_e8, 8), message)

    def _check_cancels(self, proposed: ProposedPerps, action: Cancel | Modify) -> Breaches:
        is_modify = isinstance(action, Modify)
        for target in action.targets:
            named = proposed.placed_trigger(target)
            # Anything else is a resting order, or protective_orders refuses it.
            for stop in stops.with_siblings(named, proposed.account) if named else ():
                size_e8 = proposed.worst_size_e8(stop.asset, long=not stop.is_buy)
                doing = f"{'modifying' if is_modify else 'cancelling'} order {target.oid}"
                if stop.is_waiting:
                    problem = "would leave a resting open without its stop: cancel that open, which takes the stop along"
                elif is_modify and stop is not named:
                    problem = f"could remove the stop placed with it: {_INSTEAD_OF_MODIFYING}"
                elif size_e8 and not stops.is_replaced(proposed, stop):
                    name = proposed.markets[stop.asset].name
                    problem = f"would leave the {name} position without a whole-position stop that is at least as tight"
                    problem += f": {_INSTEAD_OF_MODIFYING}" if is_modify else ""
                else:
                    continue
                yield Breach(self.kind, decimal(size_e8, 8), 0, f"{doing} {problem}")
                break
            if is_modify and named and named.on_position:
                yield self._never(
                    "modify",
                    f"a modified position trigger could replace the position's stop: {_INSTEAD_OF_MODIFYING}",
                )
        if proposed.own.cancels:
            yield from self._check_earlier_cancels(proposed)

    def _check_earlier_cancels(self, proposed: ProposedPerps) -> Breaches:
        until_ms = proposed.facts.ledger.stops_unsure_until_ms
        if proposed.account.read_at.orders_ms < until_ms:
            wait_ms = max(0, until_ms - proposed.now_ms)
            message = f"an action signed under an earlier Pakt may remove stops for another {ceil_div(wait_ms, 1000):,} s"
            basis = Basis.REQUEST if wait_ms else Basis.ACCOUNT
            yield Breach(self.kind, until_ms, proposed.account.read_at.orders_ms, message, basis, wait_ms)

    def _check_attached_stops(self, proposed: ProposedPerps) -> Breaches:
        """New risk brings liquidation nearer, which may pass the stop of an earlier open that is still live."""
        names = {(leg.asset, leg.is_buy, leg.stop_e8): "the stop" for leg in proposed.own.opens}
        for leg in proposed.pending:
            names.setdefault((leg.asset, leg.is_buy, leg.stop_e8), "an earlier open's stop")
        for (asset, long, stop_e8), name in names.items():
            liquidation_e8 = proposed.liquidation_e8(asset, long=long) if stop_e8 else 0
            if stop_e8 and not is_tighter(stop_e8, liquidation_e8, long=long):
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
