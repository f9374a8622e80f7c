"""`/info`: one method of `Query` for each request type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from pakt_simulator.hyperliquid import book, candles, defaults, shapes
from pakt_simulator.hyperliquid.ledger import HISTORY_LENGTH, Account, ClosedOrder, Order
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Asset, Dex, prices
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import HOUR_MS, Json, address, text, usd

_FUNDING_PAGE = 500
_RECENT_TRADES = 10


@dataclass
class Query:
    """A malformed request raises KeyError, TypeError or ValueError."""

    state: State
    request: Json
    time: int  # as reported, so with any lag
    recorded: Callable[[Json, int], Any] | None = None  # gives a recorded reply, or None

    def answer(self) -> Any:
        reply = self.recorded(self.request, self.time) if self.recorded else None
        if reply is not None:
            return reply
        if self.request["type"] not in ANSWERS:
            raise ValueError(f"type {self.request['type']!r} is not simulated")
        return ANSWERS[self.request["type"]](self)

    def ask(self, kind: str, **fields: Any) -> Any:
        """The answer to this request with another type and further fields."""
        return replace(self, request=self.request | fields | {"type": kind}).answer()

    @property
    def user(self) -> str:
        return address(self.request["user"])

    @property
    def account(self) -> Account:
        return self.state.account(self.user)

    @property
    def dex(self) -> Dex:
        return self.state.markets.dex(self.request.get("dex") or "")

    @property
    def asset(self) -> Asset:
        return self.state.markets.asset(self.request["coin"])

    @property
    def closed_orders(self) -> tuple[ClosedOrder, ...]:
        return self.state.ledger.closed_orders.get(self.user, ())

    def period(self, request: Json) -> range:
        now = self.state.now
        return range(int(request.get("startTime") or 0), min(now, int(request.get("endTime") or now)) + 1)

    def meta(self) -> Json:
        meta = self.dex.meta
        return meta | {"universe": [listing.copy() for listing in meta["universe"]]}

    def contexts(self) -> list[Json]:
        state, dex = self.state, self.dex
        contexts = [context.copy() for context in dex.contexts]
        for coin, mark in state.ledger.marks.items():
            if (asset := state.markets.by_name[coin]).dex == dex.name:
                contexts[asset.slot].update(prices(mark, asset.delisted))
        for coin, changes in state.ledger.funding.items():
            if (asset := state.markets.by_name[coin]).dex == dex.name:
                contexts[asset.slot]["funding"] = text(changes[-1][1])
        return contexts

    def all_mids(self) -> Json:
        contexts, dex = self.contexts(), self.dex.name
        return {
            asset.name: contexts[asset.slot].get("midPx") or contexts[asset.slot]["markPx"]
            for asset in self.state.markets.by_id.values()
            if asset.dex == dex
        }

    def all_perp_metas(self) -> list[Any]:
        kind = "metaAndAssetCtxs" if self.state.unconfirmed.all_perp_metas_has_contexts else "meta"
        return [self.ask(kind, dex=dex) for dex in self.state.markets.dexes]

    def l2_book(self) -> Json:
        return {"coin": self.asset.name, "time": self.time, "levels": book.levels(self.state, self.asset)}

    def candles(self, request: Json) -> list[Json]:
        asset, period = self.state.markets.asset(request["coin"]), self.period(request)
        minutes = self.state.minutes.get(asset.name, ())
        return candles.snapshot(asset, minutes, self.state.mark(asset), request["interval"], period)

    def trades(self, after_id: int) -> list[Json]:
        """Oldest first."""
        coin = self.asset.name
        trades = [
            shapes.trade(fill, user)
            for user, fills in self.state.ledger.fills.items()
            for fill in fills
            if fill.id > after_id and fill.order.coin == coin
        ]
        return sorted(trades, key=lambda trade: trade["tid"])

    def perp_dexs(self) -> list[Json | None]:
        return [dex.entry and dex.entry.copy() for dex in self.state.markets.dexes.values()]

    def clearinghouse(self) -> Json:
        account, dex = self.account, self.dex.name
        return shapes.clearinghouse(Pool(self.state, account, dex), account, dex, self.time)

    def spot_clearinghouse(self) -> Json:
        account = self.account
        if not account.unified:
            usdc = {
                "coin": "USDC",
                "token": 0,
                "total": text(account.spot_usdc, 8),
                "hold": "0.0",
                "entryNtl": "0.0",
            }
            return {"balances": [usdc] if account.spot_usdc else []}
        dexes = self.state.markets.dexes
        one_dex_per_token = {dexes[name].token: name for name in ("", *account.raw_usd)}
        pools = {token: Pool(self.state, account, name) for token, name in one_dex_per_token.items()}
        balances = [
            {
                "coin": _token_name(token),
                "token": token,
                "total": text(pool.equity, 8),
                "hold": text(pool.equity - pool.free_margin, 8),
                "entryNtl": "0.0",
            }
            for token, pool in pools.items()
        ]
        spare = [
            [token, text(pool.cross_equity - pool.cross_maintenance, 8)] for token, pool in pools.items()
        ]
        return {"balances": balances, "tokenToAvailableAfterMaintenance": spare}

    def active_asset_data(self) -> Json:
        account, asset = self.account, self.asset
        pool, mark = Pool(self.state, account, asset.dex), self.state.mark(asset)
        leverage = account.leverage(asset).value
        available = [
            pool.available_to_open(asset, is_buy) + account.reducible(asset.name, is_buy) * mark / leverage
            for is_buy in (True, False)
        ]
        return {
            "user": self.user,
            "coin": asset.name,
            "leverage": shapes.leverage(account, asset),
            "maxTradeSzs": [text(asset.whole_lots(margin * leverage / mark)) for margin in available],
            "availableToTrade": [usd(margin) for margin in available],
            "markPx": text(mark),
        }

    def orders(self) -> list[Order]:
        assets, dex = self.state.markets.by_name, self.dex.name
        newest_first = sorted(self.account.orders.values(), key=lambda order: -order.oid)
        return [order for order in newest_first if assets[order.coin].dex == dex]

    def order_history(self, wanted: int | str | None = None) -> Iterator[Json]:
        """Open orders and then closed ones, each newest first: all, or those with this oid or cloid."""
        account = self.account
        still_open = ((order, "open", order.time) for order in reversed(account.orders.values()))
        closed = ((each.order, each.status, each.time) for each in reversed(self.closed_orders))
        for order, status, time in chain(still_open, closed):
            if wanted is None or wanted in (order.oid, order.cloid):
                yield shapes.order_status(shapes.frontend_order(order, account), status, time)

    def order_status(self) -> Json:
        wanted = self.request["oid"]
        found = next(self.order_history(wanted.lower() if isinstance(wanted, str) else int(wanted)), None)
        return {"status": "order", "order": found} if found else {"status": "unknownOid"}

    def fills(self, after_id: int = 0) -> list[Json]:
        """Oldest first."""
        markets, user = self.state.markets, self.user
        return [
            shapes.fill(fill, user, _token_name(markets.dexes[markets.by_name[fill.order.coin].dex].token))
            for fill in self.state.ledger.fills.get(user, ())
            if fill.id > after_id
        ]

    def fills_by_time(self) -> list[Json]:
        period = self.period(self.request)
        return [fill for fill in self.fills() if fill["time"] in period]

    def user_funding(self) -> list[Json]:
        period = self.period(self.request)
        return [
            {
                "time": payment.time,
                "hash": "0x" + "0" * 64,
                "delta": {"type": "funding"} | shapes.funding(payment),
            }
            for payment in self.state.ledger.payments.get(self.user, ())
            if payment.time in period
        ][:_FUNDING_PAGE]

    def funding_history(self) -> list[Json]:
        asset, period = self.asset, self.period(self.request)
        hours = period[-period.start % HOUR_MS :: HOUR_MS][:_FUNDING_PAGE]
        rates = ((time, text(self.state.funding(asset, time))) for time in hours)
        return [
            {"coin": asset.name, "fundingRate": rate, "premium": "0.0", "time": time} for time, rate in rates
        ]

    def extra_agents(self) -> list[Json]:
        # Whether the venue lists the unnamed agent is unconfirmed, so nothing may rely on it.
        return [
            {"name": name, "address": agent.address, "validUntil": agent.valid_until}
            for name, agent in self.state.live_agents(self.user).items()
            if name
        ]

    def sub_accounts(self) -> list[Json] | None:
        rows = [
            {
                "name": name,
                "subAccountUser": sub_account,
                "master": self.user,
                "clearinghouseState": self.ask("clearinghouseState", user=sub_account),
                "spotState": self.ask("spotClearinghouseState", user=sub_account),
            }
            for name, sub_account in self.account.sub_accounts.items()
        ]
        return rows or None

    def user_role(self) -> Json:
        if master := self.account.master:
            return {"role": "subAccount", "data": {"master": master}}
        if master := self.state.master_of(self.user):
            return {"role": "agent", "data": {"user": master}}
        return {"role": "user" if self.state.exists(self.user) or self.account.raw_usd else "missing"}


def _token_name(token: int) -> str:
    return defaults.SPOT_TOKENS.get(token, f"TOKEN{token}")


ANSWERS: dict[str, Callable[[Query], Any]] = {
    "meta": Query.meta,
    "metaAndAssetCtxs": lambda query: [query.meta(), query.contexts()],
    "perpDexs": Query.perp_dexs,
    "allMids": Query.all_mids,
    "l2Book": Query.l2_book,
    "allPerpMetas": Query.all_perp_metas,
    "candleSnapshot": lambda query: query.candles(query.request["req"]),
    "recentTrades": lambda query: query.trades(0)[::-1][:_RECENT_TRADES],
    "exchangeStatus": lambda query: {"specialStatuses": None, "time": query.time},
    "spotMetaAndAssetCtxs": lambda _: [defaults.spot_meta(), defaults.spot_contexts()],
    "spotMeta": lambda _: defaults.spot_meta(),
    "clearinghouseState": Query.clearinghouse,
    "spotClearinghouseState": Query.spot_clearinghouse,
    "userAbstraction": lambda query: query.account.mode,
    "activeAssetData": Query.active_asset_data,
    "frontendOpenOrders": lambda query: [shapes.frontend_order(o, query.account) for o in query.orders()],
    "openOrders": lambda query: [shapes.basic_order(order) for order in query.orders()],
    "userFees": lambda _: defaults.user_fees(),
    "userFills": lambda query: query.fills()[::-1],
    "userFillsByTime": Query.fills_by_time,
    "userFunding": Query.user_funding,
    "historicalOrders": lambda query: list(islice(query.order_history(), HISTORY_LENGTH)),
    "subAccounts": Query.sub_accounts,
    "orderStatus": Query.order_status,
    "fundingHistory": Query.funding_history,
    "extraAgents": Query.extra_agents,
    "userRole": Query.user_role,
    "maxBuilderFee": lambda query: query.account.builders.get(address(query.request["builder"]), 0),
}
