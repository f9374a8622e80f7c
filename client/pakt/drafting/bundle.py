"""The review bundle: a draft, its bytes and root, what it allows in words, and examples."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from pakt.drafting.bitcoin import PLACEHOLDER_RECIPIENT
from pakt.drafting.drafts import compile_draft
from pakt.drafting.editing import Number, exact
from pakt.drafting.examples import examples
from pakt.drafting.names import WELL_KNOWN, hinted
from pakt.drafting.templates import template
from pakt.drafting.values import Json, json_integer
from pakt_enclave.artifact.fields import ETHEREUM, HYPERLIQUID, AssetId, asset_label, chain_name
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Reader
from pakt_enclave.constraints.ethereum import BitcoinRecipients, DailyGasCostCap, DailyTokensOutCap
from pakt_enclave.constraints.invariants import EquityFloor
from pakt_enclave.ethereum.rules import usdt
from pakt_enclave.policy import Policy
from pakt_enclave.units import MICRO, dollars
from pakt_proto.clock import wall_clock_ms
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import NEVER

if TYPE_CHECKING:
    from pakt.drafting.registry import Registry

_NEVER_SIGNED: dict[int, str] = {
    **dict.fromkeys(
        HYPERLIQUID,
        "Transfers, withdrawals and every other type of action: the enclave signs only orders, cancels"
        " and leverage changes, under any Pakt",
    ),
    **dict.fromkeys(
        ETHEREUM,
        "Transfers, withdrawals and every other type of action: the enclave signs only token approvals"
        " and Gateway orders, under any Pakt",
    ),
}
_VENUE_MINIMUM_ORDER = 10 * MICRO
_LOOKS_LIKE_MILLISECONDS = range(10**12, 10**14)


def review(
    draft: Json,
    *,
    names: Mapping[Any, str] | None = None,
    equity_usd: Number | None = None,
    registry: "Registry | None" = None,
) -> Json:
    """`names` maps asset ids to hints. A registry gives those, and warns of assets that cannot be traded."""
    pakt, artifact = compile_draft(draft)
    if pakt.valid_until * 1000 <= wall_clock_ms():
        raise invalid(
            f"valid_until: {pakt.valid_until} (Unix seconds) is in the past, so nothing could be signed"
        )
    policy = pakt.policy()
    warnings = [*_key_warnings(pakt), *_limit_warnings(policy)]
    hints: Mapping[AssetId, str] = WELL_KNOWN.get(policy.chain, {})
    if registry and registry.chain != policy.chain and policy.chain in HYPERLIQUID:
        warnings.append(f"This Pakt is for {chain_name(policy.chain)}, not {chain_name(registry.chain)}")
    elif registry and registry.chain == policy.chain:
        try:
            hints, problems = _look_up(pakt, registry)
        except Fault as fault:
            problems = [f"The assets were not checked: {fault.message}"]
        warnings += problems
    reader = Reader(policy, partial(hinted, hints if names is None else names))
    lines = [constraint.review(reader) for constraint in pakt.constraints]
    lines += [kind.review_absent(reader) for kind in policy.absent_kinds()]
    equity = None if equity_usd is None else math.floor(exact(equity_usd, "equity_usd") * MICRO)
    return {
        "draft": draft,
        "canonical_ssz": artifact.canonical_ssz.hex(),
        "pakt_root": artifact.root.hex(),
        "summary": {
            "allowed": [f"{line.allowed}." for line in lines if line.allowed],
            "not_allowed": [
                f"{_NEVER_SIGNED[policy.chain]}.",
                *(f"{line.not_allowed}." for line in lines if line.not_allowed),
            ],
            **_max_loss(policy, equity),
            "warnings": [f"{warning}." for warning in warnings],
        },
        "examples": examples(policy),
    }


def _max_loss(policy: Policy, equity: int | None) -> Json:
    constraint = policy.find(EquityFloor)
    floor = constraint.floor_usd_micro if constraint else 0
    loss = None if equity is None else max(0, equity - floor)
    if policy.chain in ETHEREUM:
        daily, gas = policy.find(DailyTokensOutCap), dollars(policy.require(DailyGasCostCap).max_usd_micro)
        pace = f"at up to {usdt(daily.max_tokens_micro)} a day" if daily else "with no daily cap"
        sentence = (
            f"The agent can sell all of the wallet's USDT {pace}, and spend its ether on up to {gas} of gas a day."
            " If the attestor or Gateway lies or fails, what was sold is lost: Pakt guarantees neither the BTC"
            " nor a refund."
        )
    elif floor:
        figure = "" if equity is None or loss is None else f" ({dollars(loss)} of {dollars(equity)})"
        sentence = (
            f"You can lose everything above the equity floor of {dollars(floor)}{figure} before opens stop."
            " The floor closes nothing: positions that are already open can lose more, up to the whole account."
        )
    else:
        figure = "" if equity is None else f" ({dollars(equity)})"
        sentence = (
            f"You can lose everything in the account{figure}: there is no equity floor, so losses alone"
            " never stop the agent."
        )
    return {"max_loss": sentence, "max_loss_usd_micro": None if loss is None else json_integer(loss)}


def _key_warnings(pakt: Pakt) -> Iterator[str]:
    placeholders = {
        value for entry in template("balanced")["constraints"] for value in map(str, entry.values())
    }
    fields = [
        f"{constraint.kind}.{name}"
        for constraint in pakt.constraints
        for name in constraint.layout
        if isinstance(value := getattr(constraint, name), bytes) and f"0x{value.hex()}" in placeholders
    ]
    if fields:
        yield (
            f"Do not approve this root: it holds a template's placeholder keys ({', '.join(fields)})."
            " Draft with an onboarded account's --profile, or write in your own"
        )


def _limit_warnings(policy: Policy) -> Iterator[str]:
    if policy.valid_until in _LOOKS_LIKE_MILLISECONDS:
        yield f"valid_until is in seconds, and {policy.valid_until} looks like milliseconds: the Pakt never ends"
    if policy.chain in ETHEREUM:
        if PLACEHOLDER_RECIPIENT in policy.require(BitcoinRecipients).addresses:
            yield "bitcoin_recipients holds the template's placeholder, which mainnet cannot pay: write in your own"
        yield "Approvals and orders have run only on a simulator, never against Ethereum or the live Gateway service"
    if policy.chain in HYPERLIQUID:
        for kind in dict.fromkeys(
            c.kind for c in policy.constraints if getattr(c, "max_usd_micro", NEVER) < _VENUE_MINIMUM_ORDER
        ):
            yield (
                f"{kind} is under {dollars(_VENUE_MINIMUM_ORDER)}, the smallest order that Hyperliquid takes;"
                " its unit is a millionth of a dollar"
            )


def _look_up(pakt: Pakt, registry: "Registry") -> tuple[dict[AssetId, str], list[str]]:
    named = pakt.policy().assets or {c.scope.id for c in pakt.constraints if c.scope}
    names: dict[AssetId, str] = {}
    problems = []
    for asset in sorted(asset for asset in named if isinstance(asset, int)):
        market = registry.market(asset)
        if market.name != asset_label(asset):
            names[asset] = market.name
        if market.unsupported:
            problems.append(f"No order can be signed in {hinted(names, asset)}: it {market.unsupported}")
    return names, problems
