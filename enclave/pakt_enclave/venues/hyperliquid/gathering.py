"""Which facts each action is judged on. The way out needs the fewest: a cancel none, and an exit only marks."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.permissions import IsolatedMargin, RestingOrders
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.perps.account import UNREAD, VenueAccount
from pakt_enclave.perps.actions import (
    Cancel,
    FreeCancel,
    Grouping,
    Modify,
    MoveMargin,
    Open,
    PerpsAction,
    ScheduleCancel,
    SetLeverage,
    SetMarginMode,
    Unpriced,
    order_of,
)
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import Market
from pakt_enclave.perps.proposed import Facts, Scope
from pakt_enclave.perps.reservations import MAX_RESERVATIONS, PendingStop, Reservation
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.hyperliquid.facts import AccountReading, after_marks, read_markets
from pakt_enclave.venues.hyperliquid.ids import dexes_of
from pakt_proto.faults import Code, Fault


class Gathered(Struct, gc=False):
    """An action as it will be judged, its facts, and how the account was read, if it was."""

    action: PerpsAction
    facts: Facts
    reading: AccountReading | None = None


@lru_cache(maxsize=256)
def scope_of(policy: Policy) -> Scope:
    requires_stops = policy.find(RequireStopLoss) is not None
    allows_resting = policy.find(RestingOrders) is not None
    may_cancel_both = allows_resting and policy.find(ProtectiveOrders) is not None
    return Scope(
        dexes=dexes_of(policy.assets),
        sub_account=policy.sub_account,
        allows_resting=allows_resting,
        allows_isolated=policy.find(IsolatedMargin) is not None,
        requires_stops=requires_stops,
        may_cancel_anything=may_cancel_both and not requires_stops,
    )


class Gathering:
    def __init__(self, inputs: Inputs, sub_account: bytes) -> None:
        self._inputs = inputs
        self._sub_account = sub_account
        self._scope = scope_of(inputs.policy)
        self._ledger = inputs.usage.hyperliquid.get(inputs.policy.chain) or Ledger()

    def for_action(self, asked: PerpsAction) -> Gathered:
        action = self._as_judged(asked)
        if isinstance(action, FreeCancel | ScheduleCancel):
            return self.on_marks_alone(action, {})
        assets = action.assets
        adds_risk = isinstance(order_of(action), Open) or isinstance(action, SetLeverage | MoveMargin)
        needs_account = adds_risk or self._could_remove_a_stop(action)
        markets = self.markets(assets, for_exit=not needs_account)
        for asset, market in markets.items():
            if market.unsupported and (adds_risk or not market.mark_e8):
                if self._inputs.policy.allows(asset):
                    raise _unsupported(asset, market)
                action = Unpriced(asked)
        if isinstance(action, Unpriced) or not needs_account:
            return self.on_marks_alone(action, markets)

        judges_stops = self._scope.requires_stops and type(action) is not SetLeverage
        gathered = self.with_account(action, assets, markets, judges_stops=judges_stops)
        account = gathered.facts.account
        for asset in assets if adds_risk else ():
            if asset not in account.settings:
                message = f"the account's evidence lacks the leverage setting of asset {asset}"
                raise Fault(Code.EVIDENCE_UNAVAILABLE, message)
        if (
            isinstance(action, Cancel)
            and self._scope.allows_resting
            and all(map(account.has_resting, action.targets))
        ):
            gathered.action = FreeCancel(action.targets, spares_triggers=True)
        return gathered

    def _as_judged(self, action: PerpsAction) -> PerpsAction:
        if type(action) is SetLeverage and self._scope.allows_isolated:
            return SetMarginMode(action.asset, action.leverage)
        if isinstance(action, Cancel) and self._scope.may_cancel_anything:
            return FreeCancel(action.targets, spares_triggers=False)
        return action

    def _could_remove_a_stop(self, action: PerpsAction) -> bool:
        if isinstance(action, Cancel | Modify):
            return not self._scope.may_cancel_anything
        order = order_of(action)
        if not (order and order.grouping is Grouping.POSITION and self._scope.requires_stops):
            return False
        ledger = self._ledger
        if ledger.position_stops is None or ledger.account_read_at.orders_ms < ledger.stops_unsure_until_ms:
            return True
        # A stop as tight as every position stop that was seen or signed needs no look at the account.
        first, reserved = order.triggers[0], ledger.reserved
        new = PendingStop(first.asset, first.is_buy, order.stop.trigger_e8 if order.stop else 0, 0)
        known = ledger.position_stops + reserved.stops
        is_looser = any(new.would_loosen(old.asset, old.is_buy, old.trigger_e8) for old in known)
        # Only reading the account releases reservations.
        return is_looser or len(reserved.stops) >= MAX_RESERVATIONS

    def markets(self, assets: Sequence[int], *, for_exit: bool = False) -> dict[int, Market]:
        return read_markets(
            assets, self._ledger, self._inputs, allows_isolated=self._scope.allows_isolated, for_exit=for_exit
        )

    def on_marks_alone(self, action: PerpsAction, markets: dict[int, Market]) -> Gathered:
        self._inputs.evidence.require_all()
        return Gathered(action, self._facts(markets, UNREAD, self._ledger))

    def with_account(
        self, action: PerpsAction, traded: Sequence[int], markets: dict[int, Market], *, judges_stops: bool
    ) -> Gathered:
        inputs = self._inputs
        has_resting = self._scope.allows_resting or any(leg.rests for leg in self._ledger.reserved.opens)
        reading = AccountReading(
            traded, self._ledger, inputs, judges_stops=judges_stops, has_resting=has_resting
        )
        attested = reading.read()
        inputs.evidence.require_all()
        assert attested is not None
        if attested.unsupported_mode:
            message = f"the account is in {attested.unsupported_mode} mode; only standard and unified accounts can open"
            raise Fault(Code.UNSUPPORTED_ACCOUNT_MODE, message)
        account, ledger = attested.account, reading.ledger_after(attested)

        # Whatever the account holds or may come to hold needs a price too.
        pending: list[Reservation] = [
            *account.resting_opens,
            *ledger.reserved.opens,
            *ledger.reserved.margins,
        ]
        at_stake = sorted({each.asset for each in pending}.union(account.positions))
        if unread := [asset for asset in at_stake if asset not in markets]:
            markets = markets | self.markets(unread)
            inputs.evidence.require_all()
        for asset in at_stake:
            if not (markets[asset].mark_e8 and markets[asset].tiers):
                raise _unsupported(asset, markets[asset])
        return Gathered(action, self._facts(markets, account, ledger), reading)

    def _facts(self, markets: dict[int, Market], account: VenueAccount, ledger: Ledger) -> Facts:
        usage = self._inputs.usage
        return Facts(
            now_ms=self._inputs.now_ms,
            scope=self._scope,
            asked_sub_account=self._sub_account,
            markets=markets,
            account=account,
            ledger=after_marks(ledger, markets),
            recent_actions=usage.actions,
            recent_exits=usage.exits,
            recent_cancels=usage.cancels,
        )


def _unsupported(asset: int, market: Market) -> Fault:
    return Fault(Code.UNSUPPORTED_MARKET_METADATA, f"{market.name} ({asset}) {market.unsupported}")
