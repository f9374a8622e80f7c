"""Reading and trading perpetuals."""

from typing import Annotated

from pydantic import Field

from pakt.mcp.session import Session
from pakt.mcp.tools import READS, TRADES, Failure, Json, ToolServer, hints
from pakt.perps import Report, to_json
from pakt.perps.records import Side
from pakt.perps.tools import MAX_FUNDING_HOURS

MarketName = Annotated[str, Field(max_length=64, description='"BTC", "BTC-USD" or, for HIP-3, "xyz:TSLA"')]
# Results give amounts as decimal strings, so those may be passed straight back.
Amount = float | str
Reason = Annotated[str, Field(description="Why, for the owner's audit trail")]


def register(server: ToolServer, session: Session) -> None:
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

    @server.tool(TRADES)
    def perps_open_position(
        *,
        market: MarketName,
        side: Side,
        size_usd: Annotated[Amount, Field(description="The notional, not the margin")],
        leverage: Annotated[int, Field(ge=1, description="The market's cross leverage setting")],
        stop_loss_price: Amount | None = None,
        take_profit_price: Amount | None = None,
        reason: Reason,
    ) -> Json:
        """Opens or adds to a position with an immediate-or-cancel order, which may fill in part.

        Close an opposite position first. Most Pakts require stop_loss_price. If that stop cannot be
        put in place after a fill, the whole position is closed. A farther stop uses more of `loss_caps`.
        """
        return _answer(
            session.perps.open_position(
                market, side, size_usd, leverage, stop_loss_price, take_profit_price, reason=reason
            )
        )

    @server.tool(TRADES)
    def perps_close_position(*, market: MarketName, size_usd: Amount | None = None, reason: Reason) -> Json:
        """Closes a position, or size_usd of it. Works under the equity floor and while account reads are down."""
        return _answer(session.perps.close_position(market, size_usd, reason=reason))

    @server.tool(hints(destructive=True, idempotent=True))
    def perps_adjust_stop_loss(
        market: MarketName, new_stop_loss_price: Amount, reason: Reason = "tighten the stop"
    ) -> Json:
        """Tightens a position's stop, or gives it one: places the new stop, then cancels the old. Never loosens."""
        return _answer(session.perps.adjust_stop_loss(market, new_stop_loss_price, reason=reason))

    @server.tool(hints(destructive=True, idempotent=True))
    def perps_cancel_stop_loss(market: MarketName, reason: Reason = "cancel the stop") -> Json:
        """Cancels a market's stops. Refused while a position is open, if the Pakt requires a stop."""
        return _answer(session.perps.cancel_stop_loss(market, reason=reason))


def _answer(report: Report) -> Json:
    body: Json = to_json(report)
    if not report.ok:
        raise Failure(body)
    return body
