"""One Hyperliquid account: its live state, and submitting what the enclave has signed."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pakt.drafting.registry import MAX_PAGE, Registry
from pakt.perps.hyperliquid import all_dexes, history, replies, wire
from pakt.perps.records import (
    AccountSummary,
    Candle,
    Execution,
    Fill,
    FillCause,
    FundingRate,
    Instrument,
    Interval,
    Leverage,
    MarginPool,
    Market,
    OpenOrder,
    OrderBook,
    Position,
    Positions,
    Trigger,
)
from pakt.perps.together import together
from pakt.perps.venue import Action, Cancel, MoveMargin, PositionTriggers, SetLeverage
from pakt_enclave.venues.hyperliquid.parsing import MAX_LEGS
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, printable
from pakt_venues.http import NotSent, TransportError
from pakt_venues.hyperliquid.api import Api, Declined, read
from pakt_venues.hyperliquid.fields import BadReply, integer, parse
from pakt_venues.hyperliquid.ids import dex_of, price_tick_e8
from pakt_venues.hyperliquid.listings import Dex, DexList
from pakt_venues.hyperliquid.models import USDC_TOKEN

T = TypeVar("T")
_MODES = {"default": "standard", "disabled": "standard", "unifiedAccount": "unified"}
_KEEP_DEXES_MS = 60_000
_READERS = 16
# Reading a dex costs 2 of the venue's 1,200 weight a minute. Mainnet has fewer than this, and testnet over 200.
_FEW_DEXES = 16
# Each costs 2 as well.
_MAX_CAUSES = 20


class _States(NamedTuple):
    by_dex: dict[str, replies.DexState]
    # What may be missing.
    notes: tuple[str, ...] = ()

    def in_use(self) -> dict[str, replies.DexState]:
        return {dex: s for dex, s in self.by_dex.items() if not dex or s.account_value or s.positions}


class HyperliquidVenue:
    """`api` is usually a URL, and `user` is the account's own address. Threads may share it."""

    minimum_order_usd = Decimal(10)
    max_cancels = MAX_LEGS

    def __init__(
        self,
        api: str | Api,
        user: bytes,
        *,
        testnet: bool = False,
        clock: Clock = wall_clock_ms,
        timeout_secs: float = 5,
    ) -> None:
        self._api = Api(api, timeout_secs) if isinstance(api, str) else api
        self.address, self._master = user, "0x" + user.hex()
        self._timeout_secs = timeout_secs
        self._clock = clock
        self.registry = Registry(self._api.info, testnet=testnet, clock=clock)
        self._readers = ThreadPoolExecutor(_READERS, "pakt-venue")
        # A market keeps its id and lot, and a dex its collateral, for good.
        self._instruments: dict[str, Instrument] = {}
        self._is_usdc = {"": True}
        self._dexes: tuple[int, list[Dex]] | None = None
        self._used_dexes = {""}

    def use_account(self, address: bytes) -> None:
        self.address = address

    @property
    def _user(self) -> str:
        return "0x" + self.address.hex()

    def instrument(self, market: str) -> Instrument:
        if market not in self._instruments:
            perp = self.registry.resolve(market)
            instrument = Instrument(perp.asset, perp.name, perp.size_decimals)
            self._instruments[market] = self._instruments[perp.name] = instrument
        return self._instruments[market]

    def market(self, instrument: Instrument) -> Market:
        parse = partial(replies.market, instrument.asset, instrument.name)
        return self._read("metaAndAssetCtxs", parse, dex=_dex(instrument.name))

    def mid(self, instrument: Instrument) -> Decimal:
        return self._read("allMids", partial(replies.mid, instrument.name), dex=_dex(instrument.name))

    def positions(self, instrument: Instrument | None = None) -> Positions:
        if instrument is None:
            states = self._states()
            return _positions(states.by_dex.values(), states.notes)
        name = instrument.name
        state = self._state(_dex(name))
        if name in state.unreadable:
            raise Fault(Code.UNAVAILABLE, f"cannot read the {name} position: {state.unreadable[name]}")
        return Positions(each for each in state.positions if each.market == name)

    def triggers(self, markets: Sequence[str]) -> list[Trigger]:
        return [
            trigger
            for dex in dict.fromkeys(map(_dex, markets))
            for trigger in self._read("frontendOpenOrders", replies.triggers, user=self._user, dex=dex)
            if trigger.market in markets
        ]

    def open_orders(self, instrument: Instrument) -> list[OpenOrder]:
        return [order for order in self._orders(_dex(instrument.name)) if order.market == instrument.name]

    def all_open_orders(self, assets: Collection[int]) -> list[OpenOrder]:
        # A unified account shows nothing on a dex where it has only orders.
        numbers = set(map(dex_of, assets))
        named = [dex.name for dex in self._dex_list() if dex.number in numbers]
        dexes = dict.fromkeys([*self._states().in_use(), *named])
        return [order for orders in self._readers.map(self._orders, dexes) for order in orders]

    def fills(self, instrument: Instrument | None, limit: int) -> list[Fill]:
        fills = self._read("userFills", history.fills, user=self._user)
        fills = [each for each in fills if instrument is None or each.market == instrument.name][:limit]
        # Only its order says whether a fill was a stop's, and no stop opens a position.
        exits = [each for each in fills if not each.cause and not each.direction.startswith("Open")]
        oids = list(dict.fromkeys(each.order_id for each in exits))[:_MAX_CAUSES]
        causes = dict(zip(oids, self._readers.map(self._cause, oids), strict=True))
        return [
            replace(each, cause=causes.get(each.order_id) if each in exits else each.cause or "order")
            for each in fills
        ]

    def candles(self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int) -> list[Candle]:
        request = {"coin": instrument.name, "interval": interval, "startTime": start_ms, "endTime": end_ms}
        return self._read("candleSnapshot", history.candles, req=request)

    def order_book(self, instrument: Instrument, depth: int) -> OrderBook:
        return self._read("l2Book", partial(history.order_book, instrument.name, depth), coin=instrument.name)

    def account(self) -> AccountSummary:
        found, abstraction = together(
            self._states, lambda: self._read("userAbstraction", partial(parse, model=str), user=self._user)
        )
        if abstraction not in _MODES:
            raise Fault(
                Code.UNSUPPORTED_ACCOUNT_MODE,
                f"the account is in {abstraction[:40]} mode: only standard and unified accounts are supported",
            )
        used = found.in_use()
        states = {dex: state for dex, state in used.items() if self._takes_usdc(dex)}
        if _MODES[abstraction] == "unified":
            # Each dex's accountValue is then a part of the spot balance, not an addition to it.
            equity = self._read("spotClearinghouseState", replies.spot_usdc, user=self._user)
            pools = [self._pool("unified", "", equity, _positions(states.values()))]
        else:
            reads = [
                self._readers.submit(self._pool, dex or "main", dex, state.account_value, state.positions)
                for dex, state in states.items()
            ]
            pools = [each.result() for each in reads]
        other_collateral = [
            f"The dex {dex} is left out: its collateral is not USDC." for dex in used if dex not in states
        ]
        return AccountSummary(
            address=self._user,
            mode=_MODES[abstraction],
            equity_usd=sum((pool.equity_usd for pool in pools), Decimal(0)),
            available_margin_usd=sum((pool.available_margin_usd for pool in pools), Decimal(0)),
            margin_used_usd=sum((pool.margin_used_usd for pool in pools), Decimal(0)),
            exposure_usd=sum((pool.exposure_usd for pool in pools), Decimal(0)),
            pools=tuple(pools),
            notes=(*other_collateral, *_positions(states.values(), found.notes).notes),
        )

    def funding_history(self, instrument: Instrument, start_ms: int) -> list[FundingRate]:
        return self._read("fundingHistory", replies.funding_history, coin=instrument.name, startTime=start_ms)

    def leverage(self, instrument: Instrument) -> Leverage:
        return self._read("activeAssetData", replies.leverage, user=self._user, coin=instrument.name)

    def cross_leverage(self, instrument: Instrument) -> int | None:
        """None if the setting is isolated."""
        setting = self.leverage(instrument)
        return setting.value if setting.mode == "cross" else None

    def accepts_builder(self, address: bytes, fee_tenths_bp: int) -> bool:
        approved = self._read(
            "maxBuilderFee", partial(parse, model=int), user=self._master, builder="0x" + address.hex()
        )
        return approved >= fee_tenths_bp

    def tick(self, price: Decimal, size_decimals: int) -> Decimal:
        return Decimal(price_tick_e8(int(price.scaleb(8)), size_decimals)).scaleb(-8).normalize()

    def intent(self, action: Action, nonce: int, expires_ms: int) -> dict[str, Any]:
        return wire.intent(wire.action_json(action), nonce, expires_ms)

    def submit(self, action: Action, submission: Any) -> Execution:
        try:
            return replies.execution(action, self._api.exchange(submission))
        except (NotSent, Declined) as error:
            return Execution("not_executed", detail=f"Hyperliquid did not take the request: {error}")
        except (TransportError, BadReply) as error:
            return Execution("unknown", detail=f"Hyperliquid gave no usable answer: {error}")

    def look_up(self, action: Action) -> Execution | None:
        if isinstance(action, SetLeverage):
            return Execution("accepted") if self.leverage(action.instrument) == action.leverage else None
        if isinstance(action, MoveMargin):
            raise Fault(Code.UNAVAILABLE, "the venue shows no trace of a move of margin")
        if isinstance(action, Cancel):
            live = {order.order_id for order in self.open_orders(action.instrument)}
            return Execution("accepted") if live.isdisjoint(action.order_ids) else None
        found = self._read("orderStatus", replies.order_status, user=self._user, oid=wire.cloid(action))
        if found is None:
            return None
        if isinstance(action, PositionTriggers):
            placed = found.status in ("open", "triggered", "filled")
            return Execution("accepted") if placed else Execution("rejected", detail=found.status)
        if found.status == "open":
            return Execution("resting", found.traded, order_id=found.oid)
        if found.status.endswith("Rejected"):
            return Execution(
                "not_filled" if found.status.startswith("ioc") else "rejected", detail=found.status
            )
        try:
            return self._read(
                "userFills", partial(replies.execution_from_fills, action, found), user=self._user
            )
        except Fault:
            return replies.execution_from_fills(action, found, [])

    def close(self) -> None:
        self._readers.shutdown()
        self._api.close()

    def _state(self, dex: str) -> replies.DexState:
        return self._read("clearinghouseState", replies.dex_state, user=self._user, dex=dex)

    def _orders(self, dex: str) -> list[OpenOrder]:
        return self._read("frontendOpenOrders", replies.open_orders, user=self._user, dex=dex)

    def _cause(self, oid: int) -> FillCause | None:
        try:
            return self._read("orderStatus", history.cause, user=self._user, oid=oid)
        except Fault:
            return None

    def _dex_list(self) -> list[Dex]:
        now_ms = self._clock()
        if self._dexes is None or now_ms - self._dexes[0] >= _KEEP_DEXES_MS:
            self._dexes = now_ms, self._read("perpDexs", DexList).readable()
        return self._dexes[1]

    def _states(self) -> _States:
        names = [dex.name for dex in self._dex_list()]
        if len(names) <= _FEW_DEXES:
            return _States(self._read_states(names))
        try:
            states = self._streamed_states()
        except (TransportError, BadReply) as error:
            states = self._traded_states(names, error)
        self._used_dexes.update(states.in_use())
        return states

    def _read_states(self, dexes: Sequence[str]) -> dict[str, replies.DexState]:
        return dict(zip(dexes, self._readers.map(self._state, dexes), strict=True))

    def _streamed_states(self) -> _States:
        snapshot = self._readers.submit(all_dexes.snapshot, self._api.url, self._user, self._timeout_secs)
        states = {dex: replies.dex_state(reply) for dex, reply in snapshot.result().items()}
        return _States(states if "" in states else self._read_states([""]) | states)

    def _traded_states(self, names: Sequence[str], why: Exception) -> _States:
        """A position on a new dex begins with a fill there."""
        fills = self._read("userFills", history.fills, user=self._user)
        known = self._used_dexes | {_dex(each.market) for each in fills}
        dexes = [name for name in names if name in known]
        note = (
            f"Only {len(dexes)} of {len(names)} dexes were read, since {why}: those seen in use before, and"
            " those in the account's latest fills. Funds or an older position on another are left out."
        )
        return _States(self._read_states(dexes), (note,))

    def _pool(self, name: str, dex: str, equity: Decimal, positions: list[Position]) -> MarginPool:
        margin = sum((position.margin_used_usd for position in positions), Decimal(0))
        exposure = sum((position.size_usd for position in positions), Decimal(0))
        available = max(equity - margin, Decimal(0))
        # Resting orders hold margin too, which only the venue's figure for a market shows.
        if available and (coin := self._any_market(dex)):
            free = self._read("activeAssetData", replies.free_margin, user=self._user, coin=coin)
            available = min(available, free)
        return MarginPool(name, equity, available, margin, exposure)

    def _any_market(self, dex: str) -> str | None:
        """One that is still traded, if the dex has any."""
        if not dex:
            return "BTC"
        listed = self.registry.list_markets(f"{dex}:", limit=MAX_PAGE)["markets"]
        live = [
            each for each in listed if each["dex"] == dex and "delisted" not in (each["unsupported"] or "")
        ]
        return str(live[0]["name"]) if live else None

    def _takes_usdc(self, dex: str) -> bool:
        if dex not in self._is_usdc:
            token = self._read("meta", lambda reply: integer(reply, "collateralToken"), dex=dex)
            self._is_usdc[dex] = token == USDC_TOKEN
        return self._is_usdc[dex]

    def _read(self, kind: str, parser: Callable[[Any], T], **fields: Any) -> T:
        return read(self._api.info, {"type": kind, **fields}, parser)


def _dex(market: str) -> str:
    return market.rpartition(":")[0]


def _positions(states: Collection[replies.DexState], missing: Sequence[str] = ()) -> Positions:
    notes = [
        printable(f"A position in {market[:64]} is left out, since it cannot be read: {problem}.")
        for state in states
        for market, problem in state.unreadable.items()
    ]
    return Positions((position for state in states for position in state.positions), [*missing, *notes])
