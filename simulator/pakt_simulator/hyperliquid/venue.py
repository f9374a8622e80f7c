"""The simulated venue in process, with the controls and readers that tests use."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from itertools import takewhile
from typing import Any, get_args

from pakt_simulator.hyperliquid import defaults, positions
from pakt_simulator.hyperliquid.conditions import Conditions, Meter, OutageMode, TriggerFill
from pakt_simulator.hyperliquid.endpoints import Endpoints
from pakt_simulator.hyperliquid.info import ANSWERS, Query
from pakt_simulator.hyperliquid.ledger import Account, AccountMode, Agent, Fill, Leverage, Order
from pakt_simulator.hyperliquid.liquidation import liquidate
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Markets
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.unconfirmed import Unconfirmed
from pakt_simulator.hyperliquid.values import ZERO, Amount, Json, address, number, positive


class Venue(Endpoints):
    """Control methods raise ValueError on bad input."""

    # Accounts and markets

    def fund(self, user: str, usd: Amount, dex: str = "") -> None:
        """Creates the account and adds to its balance. A recorded balance stays as recorded."""
        amount = number(usd)
        with self._current() as state:
            state.markets.dex(dex)
            account = state.edit(address(user))
            if dex not in state.starting_account.raw_usd:
                account.credit(dex, amount)

    def approve_agent(self, user: str, agent: str, name: str | None = None) -> None:
        """Without a name, the agent gets a slot of its own, however many the user has."""
        approved = Agent(address(agent))
        with self._current() as state:
            slot = approved.address[-16:] if name is None else name
            if state.account(address(user)).agents.get(slot) != approved:
                state.set_agent(address(user), slot, approved)

    def approve_builder(self, user: str, builder: str, max_fee_tenths_bp: int) -> None:
        builder, fee = address(builder), int(max_fee_tenths_bp)
        with self._current() as state:
            state.edit(address(user)).builders[builder] = fee

    def create_sub_account(self, master: str, name: str) -> str:
        """Returns its address, which the master and the name decide. Unlike the action, needs no volume."""
        with self._current() as state:
            return state.add_sub_account(address(master), name)

    def set_volume(self, user: str, usd: Amount) -> None:
        """What the account has ever traded, on which `scheduleCancel` and `createSubAccount` depend."""
        user, volume = address(user), number(usd)
        with self._current() as state:
            state.edit(user).volume = volume

    def set_mark(self, coin: str, price: Amount) -> None:
        """Moves the mark, fills the resting orders that it reaches, fires triggers, and then liquidates."""
        with self._current() as state:
            asset = state.markets.asset(coin)
            state.set_mark(asset, positive(price))
            held_before = state.holders(coin)
            for user in list(state.users_with_orders):
                matcher = Matcher(state, self._conditions, user)
                matcher.fill_resting(coin)
                matcher.fire_triggers(coin)
            for user in dict.fromkeys(held_before + state.holders(coin)):
                liquidate(Matcher(state, self._conditions, user), asset.dex)

    def set_isolated_only(self, coin: str, isolated_only: bool = True) -> None:
        """Changes the market's listing. A cross position in it stays cross, and can only be reduced."""
        with self._current() as state:
            state.markets = state.markets.with_isolated_only(coin, bool(isolated_only))

    def add_dex(self, name: str) -> None:
        """Lists a USDC dex with the one market NAME:SIM0. A state file does not keep the listing."""
        with self._current() as state:
            if name in state.markets.dexes or not name.isalnum():
                raise ValueError(f"a new dex needs a new name of letters and digits, not {name!r}")
            dex = defaults.invented_dex(name)
            state.markets = Markets([*state.markets.dexes.values(), dex])
            self._listed_markets = Markets([*self._listed_markets.dexes.values(), dex])

    def set_funding(self, coin: str, hourly_rate: Amount) -> None:
        with self._current() as state:
            state.set_funding(state.markets.asset(coin), number(hourly_rate))

    def set_position(
        self, user: str, coin: str, size: Amount, entry_price: Amount | None = None, isolated: bool = False
    ) -> None:
        """Replaces the position with one of this signed size. Equity stays as it is, whatever the entry."""
        user, signed_size = address(user), number(size)
        with self._current() as state:
            asset = state.markets.asset(coin)
            entry = state.mark(asset) if entry_price is None else positive(entry_price)
            cross = not (isolated or asset.isolated_only)
            positions.place(state, state.edit(user), asset, signed_size, entry, cross)
            Matcher(state, self._conditions, user).cancel_useless_exits(coin)

    def set_equity(self, user: str, usd: Amount, dex: str = "") -> None:
        with self._current() as state:
            change = number(usd) - self.equity(user, dex)
            state.edit(address(user)).credit(dex, change)

    def set_leverage(self, user: str, coin: str, value: int, cross: bool = True) -> None:
        """Unlike `updateLeverage`, needs no margin, and moves an open position between cross and isolated."""
        with self._current() as state:
            asset = state.markets.asset(coin)
            if not 1 <= int(value) <= asset.max_leverage:
                raise ValueError(f"leverage on {coin} must be from 1 to {asset.max_leverage}, not {value}")
            account = state.edit(address(user))
            cross = cross and not asset.isolated_only
            account.leverages[coin] = Leverage(int(value), cross)
            if held := account.positions.get(coin):
                positions.place(state, account, asset, held.size, held.entry_price, cross)

    def set_account_mode(self, user: str, mode: str) -> None:
        """Takes a `userAbstraction` value, or "standard" or "unified"."""
        chosen: Any = {"standard": "default", "unified": "unifiedAccount"}.get(mode, mode)
        _check_choice("account mode", chosen, get_args(AccountMode))
        with self._current() as state:
            state.edit(address(user)).mode = chosen

    def rest_order(self, user: str, coin: str, is_buy: bool, size: Amount, price: Amount) -> int:
        """Rests a Gtc order, unchecked, as another key might have. Returns its oid."""
        user, amount, limit = address(user), positive(size), positive(price)
        with self._current() as state:
            state.markets.asset(coin)
            order = Order(state.next_id(), coin, bool(is_buy), limit, amount, amount, state.now, tif="Gtc")
            state.rest(user, order)
            return order.oid

    def fill_order(self, user: str, oid: int, size: Amount | None = None) -> None:
        """Fills a resting order, or this much of it, at its own price. The mark stays where it is."""
        with self._current() as state:
            matcher = Matcher(state, self._conditions, address(user))
            order = matcher.account.orders.get(oid)
            if order is None or not order.in_book:
                raise ValueError(f"{user} has no order {oid} in the book")
            at_most = None if size is None else positive(size)
            if at_most and at_most != matcher.asset(order).whole_lots(at_most):
                raise ValueError(f"{size} is not a whole number of lots of {order.coin}")
            matcher.execute(order, order.price, crossed=False, at_most=at_most)
            matcher.fire_triggers(order.coin)

    def rest_unknown_order(
        self,
        user: str,
        coin: str,
        is_buy: bool,
        size: Amount,
        reduce_only: bool = False,
        order_type: str = "Trailing Stop Market",
    ) -> int:
        """Lists an owner's trigger of this type, with `triggerPx` "0.0". It never fires. Returns its oid."""
        user, amount = address(user), positive(size)
        with self._current() as state:
            mark = state.mark(state.markets.asset(coin))
            order = Order(state.next_id(), coin, bool(is_buy), mark, amount, amount, state.now)
            state.rest(user, replace(order, reduce_only=bool(reduce_only), unknown_type=order_type))
            return order.oid

    # Conditions

    def set_fill(self, fraction: Amount, at_limit: bool = False) -> None:
        """How much of each submitted limit leg fills, and whether at its limit instead of the mark."""
        with self._lock:
            self._conditions.fill_fraction, self._conditions.fill_at_limit = _fraction(fraction), at_limit

    def set_trigger_fill(self, at: TriggerFill) -> None:
        """Fills a fired trigger at the "mark", or at its worst allowed price.

        That is its own "limit", or with "tolerance" the venue's 10% past a market trigger, if that is worse.
        """
        _check_choice("trigger fill", at, get_args(TriggerFill))
        with self._lock:
            self._conditions.trigger_fill = at

    def set_funding_charged(self, charged: bool) -> None:
        with self._current():
            self._conditions.charges_funding = bool(charged)

    def set_liquidations(self, enabled: bool) -> None:
        with self._current():
            self._conditions.liquidates = bool(enabled)

    def set_unconfirmed(self, name: str, value: bool) -> None:
        """Chooses a behaviour that is not known of the real venue. `unconfirmed()` lists them."""
        _check_choice("unconfirmed behaviour", name, tuple(self.unconfirmed()))
        with self._lock:
            self._state.unconfirmed = replace(self._state.unconfirmed, **{name: bool(value)})

    def queue_fills(self, fractions: Sequence[Amount]) -> None:
        """Replaces the queue: a fraction for each of the next limit legs. Then `set_fill` applies again."""
        with self._lock:
            self._conditions.queued_fills = tuple(map(_fraction, fractions))

    def fail_next_triggers(self, n: int) -> None:
        with self._lock:
            self._conditions.failing_triggers = max(0, int(n))

    def set_outage(self, types: Sequence[str] | str | None, mode: OutageMode = "error") -> None:
        """Fails these `/info` types or action types, or "info", "exchange", "ws" or "all". None ends it."""
        _check_choice("outage mode", mode, get_args(OutageMode))
        with self._lock:
            self._conditions.outage_types = frozenset([types] if isinstance(types, str) else types or ())
            self._conditions.outage_mode = mode

    def set_lag_ms(self, ms: int) -> None:
        """Makes the reported `time` this much older. The state reported is still the latest."""
        with self._lock:
            self._conditions.lag_ms = int(ms)

    def set_latency_ms(self, ms: int) -> None:
        """The round trip over HTTP and the websocket: half on the way there, and half on the way back."""
        with self._lock:
            self._conditions.latency_ms = _duration(ms)

    def set_stream(self, delay_ms: int = 0, silent: bool = False) -> None:
        """Holds back every websocket message for that long, or sends none. Connections stay open."""
        with self._lock:
            self._conditions.stream_delay_ms = _duration(delay_ms)
            self._conditions.stream_silent = bool(silent)

    def reset(self) -> None:
        """Puts back marks, funding, listings, conditions and the meter. Accounts and their orders stay."""
        with self._current() as state:
            self._conditions = Conditions()
            self.reset_meter()
            state.unconfirmed = Unconfirmed()
            state.markets = self._listed_markets
            for asset in map(state.markets.asset, list(state.ledger.marks)):
                state.set_mark(asset, asset.listed_mark)
            state.minutes.clear()
            for asset in map(state.markets.asset, list(state.ledger.funding)):
                state.set_funding(asset, asset.listed_funding)

    def reset_meter(self) -> None:
        with self._lock:
            self._meter = Meter(self._meter.enforced)

    # Readers, which cost no weight and ignore outages

    def equity(self, user: str, dex: str = "") -> Decimal:
        """Isolated margin included. For a unified account, the spot balance of the dex's collateral."""
        with self._current():
            return self._pool(user, dex).equity

    def margin_used(self, user: str, dex: str = "") -> Decimal:
        with self._current():
            pool = self._pool(user, dex)
            return pool.cross_margin + pool.isolated_margin

    def position(self, user: str, coin: str) -> Decimal:
        """The signed size; zero when flat."""
        with self._current():
            return self._state.account(address(user)).size(self._state.markets.asset(coin).name)

    def leverage(self, user: str, coin: str) -> Leverage:
        with self._current() as state:
            return state.account(address(user)).leverage(state.markets.asset(coin))

    def account(self, user: str) -> Account:
        """A copy of all that the ledger holds of it."""
        with self._current() as state:
            return state.account(address(user)).copy()

    def fills(self, user: str, after_id: int = 0) -> list[Fill]:
        """Oldest first."""
        with self._current() as state:
            newest_first = reversed(state.ledger.fills.get(address(user), ()))
            return list(takewhile(lambda fill: fill.id > after_id, newest_first))[::-1]

    def liquidation_price(self, user: str, coin: str) -> Decimal | None:
        with self._current():
            asset = self._state.markets.asset(coin)
            pool = self._pool(user, asset.dex)
            return next((pool.liquidation_price(h) for h in pool.holdings if h.asset is asset), None)

    def funding_paid(self, user: str) -> Decimal:
        """In all markets, ever. Negative if the account has received more than it has paid."""
        with self._current() as state:
            return sum(state.account(address(user)).funding_paid.values(), ZERO)

    def mark(self, coin: str) -> Decimal:
        with self._lock:
            return self._state.mark(self._state.markets.asset(coin))

    def asset_id(self, coin: str) -> int:
        return self._state.markets.asset(coin).id

    def open_orders(self, user: str, dex: str = "") -> list[Json]:
        """In the shape of `frontendOpenOrders`."""
        with self._current():
            return list(ANSWERS["frontendOpenOrders"](Query(self._state, {"user": user, "dex": dex}, 0)))

    def unconfirmed(self) -> dict[str, bool]:
        return asdict(self._state.unconfirmed)

    def weight_used(self, kind: str | None = None) -> int:
        """Since the start or `reset_meter`: in all, or for one `/info` type or "exchange"."""
        with self._lock:
            return self._meter.weights.total() if kind is None else self._meter.weights[kind]

    def request_counts(self) -> dict[str, int]:
        """By `/info` type or "exchange", rate-limited requests included."""
        with self._lock:
            return dict(self._meter.requests)

    def _pool(self, user: str, dex: str) -> Pool:
        return Pool(self._state, self._state.account(address(user)), self._state.markets.dex(dex).name)


def _fraction(amount: Amount) -> Decimal:
    if not 0 <= (fraction := number(amount)) <= 1:
        raise ValueError(f"a fill fraction must be from 0 to 1, not {amount}")
    return fraction


def _duration(ms: int) -> int:
    if int(ms) < 0:
        raise ValueError(f"a delay cannot be negative, as {ms} is")
    return int(ms)


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {what} {value!r}: use one of {', '.join(choices)}")
