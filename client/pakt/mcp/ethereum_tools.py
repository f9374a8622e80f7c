"""Preparing USDT approvals and Gateway orders, which `propose_execution` then has signed."""

from typing import Annotated

from pydantic import Field

from pakt import gateway
from pakt.intents import Natural, Positive
from pakt.mcp.session import Session
from pakt.mcp.tools import READS, Json, ToolServer, hints

_AMOUNT = "In millionths of a USDT: 100000000 is 100 USDT"
MaxFee = Annotated[Natural | None, Field(description="Wei; default: twice the base fee, plus the tip")]
PriorityFee = Annotated[Natural | None, Field(description="The tip, in wei; default: 0.1 gwei")]


def register(server: ToolServer, session: Session) -> None:
    @server.tool(READS)
    def prepare_erc20_approval(
        amount: Annotated[Natural, Field(description=_AMOUNT)],
        gas_limit: Positive | None = None,
        max_fee_per_gas: MaxFee = None,
        max_priority_fee_per_gas: PriorityFee = None,
    ) -> Json:
        """Under an Ethereum Pakt: the `request` for propose_execution that lets Gateway orders spend USDT.

        If an allowance remains (see get_execution_context), spend it or approve 0 first. Broadcast the
        signed transaction yourself, and wait until it is mined before you prepare the next. After a
        refusal, prepare it again: the same request always gets the same answer.
        """
        gas = gateway.Gas(gas_limit, max_fee_per_gas, max_priority_fee_per_gas)
        return {"request": gateway.prepare_approval(session.account, amount, gas).request()}

    @server.tool(hints())
    def prepare_gateway_order(
        amount: Annotated[Positive, Field(description=_AMOUNT)],
        recipient: Annotated[
            str | None, Field(description="On Bitcoin; default: the Pakt's only one")
        ] = None,
        slippage_bps: int = gateway.DEFAULT_SLIPPAGE_BPS,
        gas_limit: Positive | None = None,
        max_fee_per_gas: MaxFee = None,
        max_priority_fee_per_gas: PriorityFee = None,
    ) -> Json:
        """Under an Ethereum Pakt: has the attestor create a Gateway order of USDT for BTC. It signs nothing.

        Pass `request` to propose_execution, and broadcast the signed transaction yourself within five
        minutes. No order from elsewhere is signed. To raise the fee, propose it again with the same nonce.
        """
        gas = gateway.Gas(gas_limit, max_fee_per_gas, max_priority_fee_per_gas)
        prepared = gateway.prepare_order(session.account, amount, recipient, slippage_bps, gas)
        assert prepared.plan
        return {"request": prepared.request(), "quote": gateway.describe_plan(prepared.plan)}
