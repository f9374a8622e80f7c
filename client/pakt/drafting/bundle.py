"""The review bundle: a draft, its bytes and root, what it allows in words, and examples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pakt.drafting.bitcoin import PLACEHOLDER_RECIPIENT
from pakt.drafting.changes import changes
from pakt.drafting.drafts import compile_draft, parse_draft
from pakt.drafting.editing import Number, exact
from pakt.drafting.examples import examples
from pakt.drafting.holdings import SMALLEST_ORDER, VENUE_MINIMUM_ORDER, Holding, unmanaged, why_nothing_opens
from pakt.drafting.loss import loss_summary, worst_loss
from pakt.drafting.loss.costs import worst_costs
from pakt.drafting.names import WELL_KNOWN, hinted
from pakt.drafting.templates import template
from pakt.drafting.values import Json
from pakt.drafting.wording.headline import headline
from pakt.drafting.wording.reader import Lines, Reader
from pakt.drafting.wording.summary import lines_of
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.ethereum import BitcoinRecipients
from pakt_enclave.constraints.guards import exit_band
from pakt_enclave.constraints.invariants import Invariant
from pakt_enclave.constraints.losses import LossCap
from pakt_enclave.constraints.permissions import IsolatedMargin
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID, AssetId, asset_label, chain_name
from pakt_enclave.units import MICRO, percent
from pakt_proto.clock import wall_clock_ms
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import NEVER

if TYPE_CHECKING:
    from pakt.drafting.registry import Perp, Registry

_NEVER_SIGNED: dict[int, str] = {
    **dict.fromkeys(
        HYPERLIQUID,
        "Transfers, withdrawals and every other type of action: the enclave signs only orders, cancels,"
        " leverage settings and moves of isolated margin, under any Pakt",
    ),
    **dict.fromkeys(
        ETHEREUM,
        "Transfers, withdrawals and every other type of action: the enclave signs only token approvals"
        " and Gateway orders, under any Pakt",
    ),
}
_EACH_POOL = Lines(
    not_allowed="Opening in one margin pool on the strength of another: floors and ratios apply to each pool,"
    " and a standard account has one for each dex"
)
_LOOKS_LIKE_MILLISECONDS = range(10**12, 10**14)


def review(
    draft: Json,
    *,
    names: Mapping[Any, str] | None = None,
    equity_usd: Number | None = None,
    registry: "Registry | None" = None,
    replaces: Json | None = None,
    holdings: Sequence[Holding] = (),
) -> Json:
    """`names` maps asset ids to hints. A registry gives those, and warns of assets that cannot be traded.

    `replaces` is the draft of the Pakt in force, and `holdings` what its account has open.
    """
    pakt, artifact = compile_draft(draft)
    now_ms = wall_clock_ms()
    if pakt.valid_until * 1000 <= now_ms:
        raise invalid(
            f"valid_until: {pakt.valid_until} (Unix seconds) is in the past, so nothing could be signed"
        )
    policy = pakt.policy()
    old = None if replaces is None else parse_draft(replaces).policy()
    warnings = [*_key_warnings(pakt), *_limit_warnings(policy)]
    hints: Mapping[AssetId, str] = WELL_KNOWN.get(policy.chain, {})
    if registry and registry.chain != policy.chain and policy.chain in HYPERLIQUID:
        warnings.append(f"This Pakt is for {chain_name(policy.chain)}, not {chain_name(registry.chain)}")
    elif registry and registry.chain == policy.chain:
        try:
            hints, problems = _look_up(policy, old, registry)
        except Fault as fault:
            problems = [f"The assets were not checked: {fault.message}"]
        warnings += problems
    reader = Reader(policy, hints if names is None else names)
    lines = lines_of(pakt, reader)
    if any(isinstance(constraint, Invariant) for constraint in pakt.constraints):
        lines.append(_EACH_POOL)
    equity = None if equity_usd is None else math.floor(exact(equity_usd, "equity_usd") * MICRO)
    loss = worst_loss(policy, equity, now_ms)
    opens_nothing = "" if equity is None else why_nothing_opens(policy, equity)
    if opens_nothing:
        warnings.append(opens_nothing)
    return {
        "summary": {
            "headline": [row._asdict() for row in headline(reader, loss)],
            "change": _change(old, reader, holdings) if old else None,
            "warnings": [f"{warning}." for warning in warnings],
            "opens_nothing": f"{opens_nothing}." if opens_nothing else None,
            **loss_summary(loss, equity),
            "allowed": [f"{line.allowed}." for line in lines if line.allowed],
            "not_allowed": [
                f"{_NEVER_SIGNED[policy.chain]}.",
                *(f"{line.not_allowed}." for line in lines if line.not_allowed),
            ],
        },
        "pakt_root": artifact.root.hex(),
        "draft": draft,
        "canonical_ssz": artifact.canonical_ssz.hex(),
        "examples": examples(policy),
    }


def _change(old: Policy, reader: Reader, holdings: Sequence[Holding]) -> Json:
    change: Json = {
        "unmanaged": [f"{line}." for line in unmanaged(old, reader.policy, holdings)],
        "looser": [],
        "tighter": [],
        "other": [],
    }
    for direction, text in changes(old, reader):
        change[direction].append(f"{text}.")
    if not any(change.values()):
        change["other"].append("The limits stay the same.")
    return change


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
        yield from dict.fromkeys(_small_cap_warnings(policy))


def _small_cap_warnings(policy: Policy) -> Iterator[str]:
    unit = "its unit is a millionth of a dollar"
    for constraint in policy.constraints:
        if isinstance(constraint, LossCap):
            if constraint.limit() < VENUE_MINIMUM_ORDER * worst_costs(policy).leaving:
                yield f"{constraint.kind} is under what it could cost to leave a position of {SMALLEST_ORDER}; {unit}"
        elif getattr(constraint, "max_usd_micro", NEVER) < VENUE_MINIMUM_ORDER:
            yield f"{constraint.kind} is under {SMALLEST_ORDER}; {unit}"


def _look_up(
    policy: Policy, old: Policy | None, registry: "Registry"
) -> tuple[dict[AssetId, str], list[str]]:
    markets = _named_markets(policy, registry)
    earlier = _named_markets(old, registry) if old and old.chain == policy.chain else []
    names: dict[AssetId, str] = {m.asset: m.name for m in markets + earlier if m.name != asset_label(m.asset)}
    allows_isolated = policy.find(IsolatedMargin) is not None
    problems = [
        f"No open can be signed in {hinted(names, market.asset)}: it {market.unsupported}"
        for market in markets
        if not market.takes_opens(allows_isolated=allows_isolated)
    ]
    if policy.assets is None:
        # Every other dex would cost the request budget that trading needs.
        markets = sorted({*markets, *registry.main_markets()})
    tradable = [market for market in markets if market.takes_opens(allows_isolated=allows_isolated)]
    return names, [*problems, *_tick_warnings(policy, tradable)]


def _named_markets(policy: Policy, registry: "Registry") -> list["Perp"]:
    named = policy.assets or {c.scope.id for c in policy.constraints if c.scope}
    return [registry.market(asset) for asset in sorted(a for a in named if isinstance(a, int))]


def _tick_warnings(policy: Policy, markets: list["Perp"]) -> Iterator[str]:
    for market in markets:
        lowest, highest = exit_band(policy, market.asset)
        band = min(MICRO - lowest, highest - MICRO)
        if market.relative_tick_micro > band:
            yield (
                f"The agent may be unable to close {hinted({market.asset: market.name}, market.asset)}: one tick"
                f" is {percent(market.relative_tick_micro, of=MICRO)} of its price, and an exit must stay within"
                f" {percent(band, of=MICRO)}. Widen the exit_allowance, or leave that market out"
            )
