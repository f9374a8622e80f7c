"""A draft's review for one account: on the money that it holds, and against the Pakt that it has."""

from decimal import Decimal

from pakt import drafting
from pakt.drafting.editing import Number, exact
from pakt.drafting.holdings import Holding
from pakt.drafting.registry import Registry
from pakt.drafting.values import Json
from pakt.onboarding.holdings import Reader
from pakt.onboarding.signing import Section
from pakt.onboarding.venue import Venue
from pakt.profile import Profile
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import HYPERLIQUID
from pakt_proto.faults import Fault


def review_for_account(
    profile: Profile, draft: Json, active: Pakt | None, deposit_usd: Number | None, registry: Registry | None
) -> Json:
    """The figures never rest on `deposit_usd`: an agent may have stated it, and the money may not be there."""
    stated = exact(deposit_usd or 0, "deposit_usd")
    equity = equity_at_stake(profile, drafting.compile_draft(draft)[0].policy())
    holdings, unread = _holdings(profile, active.policy()) if active else ([], [])
    bundle = drafting.review(
        draft,
        equity_usd=equity,
        registry=registry,
        replaces=drafting.to_draft(active) if active else None,
        holdings=holdings,
    )
    warnings = bundle["summary"]["warnings"]
    if equity and stated > equity + 1:
        warnings.append(
            f"The account holds ${equity:,}, not the ${float(stated):,.2f} that was stated. The loss figures"
            " are for what it holds, and a further deposit can raise them."
        )
    if unread:
        warnings.append(f"This change was not checked against all that is open. {unread[0]}")
    return bundle


def equity_at_stake(profile: Profile, policy: Policy) -> Decimal | None:
    """None if the funds cannot be read or have yet to arrive: the review then holds for any amount."""
    if policy.chain not in HYPERLIQUID:
        return None
    try:
        equity = round(_venue(profile, policy).equity(), 2)
    except Fault:
        return None
    return equity if equity > 0 else None


def sections_of(summary: Json) -> list[Section]:
    change = summary["change"] or {}
    sections = [
        Section("In short", "plain", [f"{row['label']}: {row['text']}" for row in summary["headline"]]),
        Section("Looser than before", "allowed", change.get("looser", [])),
        Section("Tighter than before", "forbidden", change.get("tighter", [])),
        Section("Also changes", "plain", change.get("other", [])),
        Section("Most you can lose", "plain", summary["max_loss"].splitlines(), folded=True),
        Section("Allowed", "allowed", summary["allowed"], folded=True),
        Section("Not allowed", "forbidden", summary["not_allowed"], folded=True),
    ]
    return [section for section in sections if section.lines]


def _venue(profile: Profile, policy: Policy) -> Venue:
    return Venue(profile.changed(sub_account=policy.sub_account or None))


def _holdings(profile: Profile, policy: Policy) -> tuple[list[Holding], list[str]]:
    """What is open in the Pakt's markets, and what could not be read."""
    if policy.chain not in HYPERLIQUID or not profile.hyperliquid_url:
        return [], []
    assets = None if policy.assets is None else [asset for asset in policy.assets if isinstance(asset, int)]
    found = Reader(_venue(profile, policy), assets).read()
    positions = {held.instrument: held.position for held in found.positions}
    resting = {each.instrument for each in found.orders if not each.order.is_trigger}
    holdings = [
        Holding(
            market.asset,
            market.name,
            has_position=market in positions,
            is_isolated=market in positions and positions[market].margin_mode == "isolated",
            has_resting_orders=market in resting,
        )
        for market in sorted({*positions, *resting}, key=lambda market: market.asset)
    ]
    return holdings, found.unread
