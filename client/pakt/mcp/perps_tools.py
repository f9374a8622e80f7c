"""Reading and trading perpetuals."""

from typing import Annotated

from pydantic import Field

from pakt.mcp.session import Session
from pakt.mcp.tools import READS, Json, ToolServer
from pakt.perps import to_json

MarketName = Annotated[str, Field(max_length=64, description='"BTC", "BTC-USD" or, for HIP-3, "xyz:TSLA"')]


def register(server: ToolServer, session: Session) -> None:
    @server.tool(READS)
    def perps_get_market(market: MarketName) -> Json:
        """Live mid, mark, hourly funding in bps (positive: longs pay), open interest and maximum leverage."""
        return {**to_json(session.perps.get_market(market))}
