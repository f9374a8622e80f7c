"""An execution context as JSON and as text."""

from typing import Any

from pakt_enclave.fields import HYPERLIQUID, chain_name
from pakt_proto.v1.context_pb2 import ExecutionContext


def context_to_json(context: ExecutionContext) -> dict[str, Any]:
    def fields(message: Any) -> dict[str, Any]:
        values = {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
        return {name: value for name, value in values.items() if value != ""}

    return {
        **fields(context),
        "pakt_root": context.pakt_root.hex(),
        "chain": chain_name(context.chain),
        "key_address": "0x" + context.key_address.hex(),
        "venue_account": "0x" + context.venue_account.hex(),
        "proposer": "0x" + context.proposer.hex() if context.proposer else None,
        "markets": [fields(market) for market in context.markets],
        "headroom": [fields(gauge) for gauge in context.headroom],
        "facts": dict(context.facts),
    }


def context_lines(context: ExecutionContext) -> list[str]:
    lines = [
        f"Pakt     {context.pakt_root.hex()}",
        f"Account  0x{context.venue_account.hex()} on {chain_name(context.chain)}, key 0x{context.key_address.hex()}",
        *(f"{name}: {value}" for name, value in sorted(context.facts.items())),
        "",
    ]
    for market in context.markets:
        prices = (
            f"mark {market.mark}, opens {market.min_price} to {market.max_price},"
            f" exits {market.exit_min_price} to {market.exit_max_price}"
        )
        lines.append(f"{market.name} ({market.asset}): {market.unsupported or prices}")
    lines += [""] * bool(context.markets)
    lines += [f"{gauge.used_bps / 100:5.1f}%  {gauge.kind}: {gauge.message}" for gauge in context.headroom]
    if context.account_unavailable:
        signable = "only exits" if context.chain in HYPERLIQUID else "nothing"
        lines.append(
            f"The account cannot be read, so {signable} can be signed: {context.account_unavailable}"
        )
    return lines
