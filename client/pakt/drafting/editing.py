"""Fitting a draft to one owner: their keys, and the size of their deposit."""

import math
from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from pakt.advice import onboard_command
from pakt.drafting.drafts import parse_draft
from pakt.drafting.templates import TEMPLATE_DEPOSIT_USD
from pakt.drafting.values import Json, json_integer
from pakt_enclave.units import CENT
from pakt_proto.faults import invalid

if TYPE_CHECKING:
    from pakt.profile import Profile

Number = int | float | str | Decimal


def with_keys(
    draft: Json, *, agent_key: bytes, master_key: bytes | None, attestor_key: bytes, state_source_id: int
) -> Json:
    """A copy that names this account and this attestor."""
    pubkey = f"0x{attestor_key.hex()}"
    keys: dict[str, Json] = {
        "identity_config": {
            "agent_key": f"0x{agent_key.hex()}",
            "master_key": None if master_key is None else f"0x{master_key.hex()}",
        },
        "oracle_config": {"pubkey": pubkey},
        "state_source_config": {"pubkey": pubkey, "state_source_id": json_integer(state_source_id)},
    }
    parse_draft(draft)
    return draft | {
        "constraints": [entry | keys.get(entry["kind"], {}) for entry in deepcopy(draft["constraints"])]
    }


def with_keys_of(draft: Json, profile: "Profile") -> Json:
    """A copy that names the profile's account and its pinned attestor."""
    if profile.key_address is None:
        raise invalid(f"the profile has no key_address: run {onboard_command()}")
    return with_keys(
        draft,
        agent_key=profile.key_address,
        master_key=profile.owner if profile.kind == "delegated" else None,
        attestor_key=profile.attestor_key,
        state_source_id=profile.state_source_id,
    )


def scaled(draft: Json, *, factor: Number | None = None, deposit_usd: Number | None = None) -> Json:
    """A copy with each dollar and token limit but gas multiplied, to whole cents: caps down and floors up."""
    if factor is not None and deposit_usd is None:
        ratio = exact(factor, "factor")
    elif deposit_usd is not None and factor is None:
        ratio = exact(deposit_usd, "deposit") / TEMPLATE_DEPOSIT_USD
    else:
        raise TypeError("scaled() takes either factor or deposit_usd")
    if not ratio:
        raise invalid("limits cannot be scaled to a deposit or factor of 0")
    parse_draft(draft)
    copy = deepcopy(draft)
    for entry in copy["constraints"]:
        for name in entry:
            # Gas costs the same whatever the size of an order.
            if name.endswith(("_usd_micro", "_tokens_micro")) and not entry["kind"].endswith("gas_cost_cap"):
                rounded = math.floor if name.startswith("max_") else math.ceil
                entry[name] = json_integer(rounded(int(entry[name]) * ratio / CENT) * CENT)
    return copy


def exact(number: Number, name: str) -> Fraction:
    try:
        value = Decimal(str(number))
        if 0 <= value <= 10**12:
            return Fraction(round(value, 12))
    except ArithmeticError:
        pass
    raise invalid(f"{name}: must be a number from 0 to 1000000000000")
