"""Reading and trading perpetuals."""

from typing import Annotated

from pydantic import Field

from pakt.mcp.session import Session
from pakt.mcp.tools import READS, TRADES, Failure, Json, ToolServer, hints
from pakt.perps import Report, to_json
from pakt.perps.journal import MAX_KEY_CHARACTERS
from pakt.perps.records import Interval, MarginMode, Side, TimeInForce
from pakt.perps.tools import MAX_BOOK_DEPTH, MAX_CANDLES, MAX_FILLS, MAX_FUNDING_HOURS

MarketName = Annotated[str, Field(max_length=64, description='"BTC", "BTC-USD" or, for HIP-3, "xyz:TSLA"')]
# Results give amounts as decimal strings, so those may be passed straight back.
Amount = float | str
Reason = Annotated[str, Field(description="Why, for the owner's audit trail")]
Key = Annotated[
    str | None,
    Field(
        max_length=MAX_KEY_CHARACTERS, description="New for each decision. A repeat with it is not done again"
    ),
]
LimitPrice = Annotated[Amount | None, Field(description="The worst price to trade at; default: at market")]
Lasting = Annotated[
    TimeInForce | None, Field(description="With limit_price. Default: gtc if the Pakt allows, else ioc")
]
_SETS = hints(destructive=True, idempotent=True)


def register(server: ToolServer, session: Session) -> None:
    _register_reads(server, session)
    _register_trades(server, session)
    _register_triggers(server, session)


def _register_reads(server: ToolServer, session: Session) -> None:
    @server.tool(READS)
    def perps_get_market(market: MarketName) -> Json:
        """Live mid, mark, hourly funding in bps (positive: longs pay), open interest and maximum leverage."""
        return {**to_json(session.perps.get_market(market))}

    @server.tool(READS)
    def perps_get_position(market: MarketName | None = None) -> Json:
        """Live positions, all or in one market: size, entry, PnL, margin, leverage, liquidation price and stops.

        An empty list without notes means flat. `triggers` and `covered_by_stop` are null if open orders could not be read.
        """
        positions = session.perps.get_position(market)
        notes = {"notes": list(positions.notes)} if positions.notes else {}
        return {"positions": to_json(positions), **notes}

    @server.tool(READS)
    def perps_get_account() -> Json:
        """Live equity, available margin and exposure, in all and for each margin pool, and each loss cap's headroom."""
        return {**to_json(session.perps.get_account())}

    @server.tool(READS)
    def perps_get_funding_history(
        market: MarketName, hours: Annotated[int, Field(ge=1, le=MAX_FUNDING_HOURS)] = 24
    ) -> Json:
        """Hourly funding rates in bps (positive: longs pay), oldest first."""
        return {"rates": to_json(session.perps.get_funding_history(market, hours))}

    @server.tool(READS)
    def perps_get_orders(market: MarketName | None = None) -> Json:
        """Open limit orders, stops and take-profits. One with `waits_for` is not live until that order fills."""
        return {"orders": to_json(session.perps.get_orders(market))}

    @server.tool(READS)
    def perps_get_fills(
        market: MarketName | None = None, limit: Annotated[int, Field(ge=1, le=MAX_FILLS)] = 20
    ) -> Json:
        """The latest trades, newest first, with realised profit before fees. `cause` shows a stop or a liquidation."""
        return {"fills": to_json(session.perps.get_fills(market, limit))}

    @server.tool(READS)
    def perps_get_candles(
        market: MarketName, interval: Interval = "1h", count: Annotated[int, Field(ge=1, le=MAX_CANDLES)] = 24
    ) -> Json:
        """Open, high, low, close and volume, oldest first. The last is still forming."""
        return {"candles": to_json(session.perps.get_candles(market, interval, count))}

    @server.tool(READS)
    def perps_get_order_book(
        market: MarketName, depth: Annotated[int, Field(ge=1, le=MAX_BOOK_DEPTH)] = 10
    ) -> Json:
        """Live bids and asks, best first."""
        return {**to_json(session.perps.get_order_book(market, depth))}


def _register_trades(server: ToolServer, session: Session) -> None:
    @server.tool(TRADES)
    def perps_open_position(
        *,
        market: MarketName,
        side: Side,
        size_usd: Annotated[Amount, Field(description="The notional, not the margin")],
        leverage: Annotated[int, Field(ge=1, description="The market's leverage setting")],
        stop_loss_price: Amount | None = None,
        take_profit_price: Amount | None = None,
        limit_price: LimitPrice = None,
        time_in_force: Lasting = None,
        margin_mode: Annotated[MarginMode | None, Field(description="Default: the market's own")] = None,
        reason: Reason,
        idempotency_key: Key = None,
    ) -> Json:
        """Opens or adds to a position, at market or at limit_price. It may fill in part, or rest.

        Close an opposite position first. Most Pakts require stop_loss_price. If that stop cannot be
        put in place after a fill, the whole position is closed. A farther stop uses more of `loss_caps`.
        Without an idempotency_key, calling it again opens again.
        """
        report = session.perps.open_position(
            market,
            side,
            size_usd,
            leverage,
            stop_loss_price,
            take_profit_price,
            reason=reason,
            limit_price=limit_price,
            time_in_force=time_in_force,
            margin_mode=margin_mode,
            idempotency_key=idempotency_key,
        )
        return _answer(report)

    @server.tool(TRADES)
    def perps_close_position(
        *,
        market: MarketName,
        size_usd: Amount | None = None,
        limit_price: LimitPrice = None,
        time_in_force: Lasting = None,
        reason: Reason,
        idempotency_key: Key = None,
    ) -> Json:
        """Closes a position, or size_usd of it. At market, it works under the equity floor and while reads are down.

        Where stops are required a close cannot rest: use perps_set_take_profit.
        """
        report = session.perps.close_position(
            market,
            size_usd,
            reason=reason,
            limit_price=limit_price,
            time_in_force=time_in_force,
            idempotency_key=idempotency_key,
        )
        return _answer(report)

    @server.tool(_SETS)
    def perps_cancel_orders(
        market: MarketName,
        order_ids: Annotated[
            list[int] | None, Field(description="From perps_get_orders; default: every limit order")
        ] = None,
        reason: Reason = "cancel orders",
        idempotency_key: Key = None,
    ) -> Json:
        """Cancels orders in one market. One that is already gone spoils no other."""
        return _answer(
            session.perps.cancel_orders(market, order_ids, reason=reason, idempotency_key=idempotency_key)
        )

    @server.tool(TRADES)
    def perps_adjust_isolated_margin(
        *,
        market: MarketName,
        add_usd: Amount | None = None,
        remove_usd: Amount | None = None,
        reason: Reason,
        idempotency_key: Key = None,
    ) -> Json:
        """Adds margin to an isolated position, or removes some, which brings its liquidation nearer."""
        report = session.perps.adjust_isolated_margin(
            market, add_usd, remove_usd, reason=reason, idempotency_key=idempotency_key
        )
        return _answer(report)


def _register_triggers(server: ToolServer, session: Session) -> None:
    @server.tool(_SETS)
    def perps_adjust_stop_loss(
        market: MarketName,
        new_stop_loss_price: Amount,
        reason: Reason = "tighten the stop",
        idempotency_key: Key = None,
    ) -> Json:
        """Tightens a position's stop, or gives it one: places the new stop, then cancels the old. Never loosens."""
        report = session.perps.adjust_stop_loss(
            market, new_stop_loss_price, reason=reason, idempotency_key=idempotency_key
        )
        return _answer(report)

    @server.tool(_SETS)
    def perps_cancel_stop_loss(
        market: MarketName, reason: Reason = "cancel the stop", idempotency_key: Key = None
    ) -> Json:
        """Cancels a market's stops. Refused while a position is open, if the Pakt requires a stop."""
        return _answer(session.perps.cancel_stop_loss(market, reason=reason, idempotency_key=idempotency_key))

    @server.tool(_SETS)
    def perps_set_take_profit(
        market: MarketName,
        take_profit_price: Amount,
        reason: Reason = "set the take-profit",
        idempotency_key: Key = None,
    ) -> Json:
        """Gives the whole position a take-profit, or moves the one that it has. Its stop stays."""
        report = session.perps.set_take_profit(
            market, take_profit_price, reason=reason, idempotency_key=idempotency_key
        )
        return _answer(report)

    @server.tool(_SETS)
    def perps_cancel_take_profit(
        market: MarketName, reason: Reason = "cancel the take-profit", idempotency_key: Key = None
    ) -> Json:
        """Removes a position's take-profits. Its stop stays."""
        return _answer(
            session.perps.cancel_take_profit(market, reason=reason, idempotency_key=idempotency_key)
        )


def _answer(report: Report) -> Json:
    body: Json = to_json(report)
    if not report.ok:
        raise Failure(body)
    return body
