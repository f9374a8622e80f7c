"""`/info`: one method of `Query` for each request type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pakt_simulator.hyperliquid import defaults, shapes
from pakt_simulator.hyperliquid.ledger import Account, Order
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Asset, Dex, prices
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import HOUR_MS, Json, address, text, usd

_FUNDING_PAGE = 500


@dataclass
class Query:
    """A malformed request raises KeyError, TypeError or ValueError."""

    state: State
    request: Json
    time: int  # as reported, so with any lag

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

    def perp_dexs(self) -> list[Json | None]:
        return [dex.entry and dex.entry.copy() for dex in self.state.markets.dexes.values()]

    def clearinghouse(self) -> Json:
        account, dex = self.account, self.dex.name
        return shapes.clearinghouse(Pool(self.state, account, dex), account, dex, self.time)

    def spot_clearinghouse(self) -> Json:
        account = self.account
        if not account.unified:
            return {"balances": []}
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
        return [order for order in reversed(self.account.orders.values()) if assets[order.coin].dex == dex]

    def order_status(self) -> Json:
        account, wanted = self.account, self.request["oid"]
        wanted = wanted.lower() if isinstance(wanted, str) else int(wanted)

        def found(order: Order, status: str, time: int) -> Json:
            shape = {
                "order": shapes.frontend_order(order, account),
                "status": status,
                "statusTimestamp": time,
            }
            return {"status": "order", "order": shape}

        for order in account.orders.values():
            if wanted in (order.oid, order.cloid):
                return found(order, "open", order.time)
        for closed in reversed(self.state.ledger.closed_orders.get(self.user, ())):
            if wanted in (closed.order.oid, closed.order.cloid):
                return found(closed.order, closed.status, closed.time)
        return {"status": "unknownOid"}

    def user_fills(self) -> list[Json]:
        markets = self.state.markets
        return [
            shapes.fill(
                fill, self.user, _token_name(markets.dexes[markets.by_name[fill.order.coin].dex].token)
            )
            for fill in reversed(self.state.ledger.fills.get(self.user, ()))
        ]

    def funding_history(self) -> list[Json]:
        asset, now = self.asset, self.state.now
        start, end = int(self.request["startTime"]), min(now, int(self.request.get("endTime") or now))
        hours = range(start + -start % HOUR_MS, end + 1, HOUR_MS)[:_FUNDING_PAGE]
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

    def user_role(self) -> Json:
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
    "l2Book": lambda query: {"coin": query.asset.name, "time": query.time, "levels": [[], []]},  # no book
    "spotMeta": lambda _: defaults.spot_meta(),
    "clearinghouseState": Query.clearinghouse,
    "spotClearinghouseState": Query.spot_clearinghouse,
    "userAbstraction": lambda query: query.account.mode,
    "activeAssetData": Query.active_asset_data,
    "frontendOpenOrders": lambda query: [shapes.frontend_order(o, query.account) for o in query.orders()],
    "openOrders": lambda query: [shapes.basic_order(order) for order in query.orders()],
    "userFees": lambda _: defaults.user_fees(),
    "userFills": Query.user_fills,
    "orderStatus": Query.order_status,
    "fundingHistory": Query.funding_history,
    "extraAgents": Query.extra_agents,
    "userRole": Query.user_role,
    "maxBuilderFee": lambda query: query.account.builders.get(address(query.request["builder"]), 0),
}
