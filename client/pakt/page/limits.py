"""How much of each limit is in use, by the host's word, and what an Ethereum account holds."""

from collections.abc import Callable
from typing import Any

from pakt.page.wording import plain
from pakt_enclave.constraints import ethereum, guards, losses, perpetuals
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.bounds import Limited
from pakt_enclave.fields import ETHEREUM, asset_label
from pakt_enclave.units import MICRO, decimal, dollars, usdt
from pakt_proto.v1.context_pb2 import ExecutionContext, Headroom

# Each action is measured alone against these, so nothing adds up and a bar would always be empty.
_ON_EACH: dict[str, tuple[str, Callable[[int], str]]] = {
    guards.TradeSizeCap.kind: ("Each order", dollars),
    perpetuals.OpenSizeCap.kind: ("Each opening order", dollars),
    guards.CollateralMovement.kind: ("Sent out by each order", dollars),
    ethereum.AllowanceCap.kind: ("Each approval", usdt),
    ethereum.GasCostCap.kind: ("Gas for each transaction", dollars),
}
_LOSS_CAPS = (losses.DailyLossCap.kind, losses.TotalLossCap.kind)
_WEI_IN_MILLIONTH = 10**12


def limits_view(policy: Policy, context: ExecutionContext, name_of: Callable[[int], str]) -> dict[str, Any]:
    # Loss caps first, and then the fullest.
    rows = sorted(context.headroom, key=lambda row: (row.kind not in _LOSS_CAPS, -row.used_bps))
    return {
        "gauges": [_gauge(row, name_of) for row in rows if row.kind not in _ON_EACH],
        "caps": _caps(policy, {row.kind for row in rows}, name_of),
        "loss_caps": [_loss_cap(row) for row in rows if row.kind in _LOSS_CAPS],
        "has_pending": context.live_reservations > 0,
        "unreadable": plain(context.account_unavailable),
        "wallet": _wallet(policy, context) if policy.chain in ETHEREUM else None,
    }


def _name(kind: str) -> str:
    return kind.replace("_", " ").capitalize()


def _gauge(row: Headroom, name_of: Callable[[int], str]) -> dict[str, Any]:
    return {"name": _name(row.kind), "used_bps": row.used_bps, "message": plain(row.message, name_of)}


def _loss_cap(row: Headroom) -> dict[str, Any]:
    """`room_usd` is how much further equity can fall, and is negative past the cap."""
    return {"name": _name(row.kind), "room_usd": (int(row.limit) - int(row.actual)) / MICRO}


def _caps(policy: Policy, measured: set[str], name_of: Callable[[int], str]) -> list[dict[str, str]]:
    """From the signed Pakt. One that is not measured has no effect on this chain."""
    caps = []
    for constraint in policy.constraints:
        if isinstance(constraint, Limited) and constraint.kind in _ON_EACH and constraint.kind in measured:
            name, amount = _ON_EACH[constraint.kind]
            if constraint.scope:
                name += " in " + plain(asset_label(constraint.scope.id), name_of)
            caps.append({"name": name, "most": amount(constraint.limit())})
    return caps


def _wallet(policy: Policy, context: ExecutionContext) -> dict[str, Any]:
    facts, figures = context.facts, {}
    if "token_balance" in facts:
        figures = {
            "Balance": usdt(int(facts["token_balance"])),
            "For gas": f"{decimal(int(facts['ether_balance_wei']) // _WEI_IN_MILLIONTH, 6)} ETH",
            "Allowance": usdt(int(facts["allowance"])),
        }
    return {
        "figures": figures,
        "facts": {
            "Address": f"0x{context.key_address.hex()}",
            "Allowance is for": f"0x{policy.require(ethereum.TokenSpender).spender.hex()}",
            "May pay BTC to": ", ".join(policy.require(ethereum.BitcoinRecipients).addresses),
        },
    }
