"""The Pakt that an account has, and the one that its owner is about to sign."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from coincurve import PrivateKey

from pakt import drafting, owner
from pakt.account import Account
from pakt.attestor_check import require_attestor
from pakt.drafting.editing import Number
from pakt.drafting.registry import Registry, registry_of
from pakt.drafting.values import Json
from pakt.onboarding.reviewing import review_for_account, sections_of
from pakt.onboarding.signing import Card, Section, Signable, Step
from pakt.onboarding.steps import NO_PROPOSER, account_facts, upgrade_warnings, who_may_propose
from pakt.onboarding.venue import Venue
from pakt.onboarding.venue_steps import spot_advice
from pakt.profile import Profile
from pakt.signed_pakt import decoded
from pakt_attestation.enclave import attest
from pakt_enclave.artifact import ssz
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.artifact.text import limits_text
from pakt_enclave.constraints.perpetuals import BuilderFee
from pakt_enclave.fields import HYPERLIQUID, chain_name
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import address_of
from pakt_proto.v1.context_pb2 import ExecutionContext

_REKEYED = (
    "The draft named other keys. It now names this account's and the pinned attestor's, so its root differs."
)


class Active(NamedTuple):
    pakt: Pakt
    root: bytes
    proposer: bytes | None
    context: ExecutionContext


class Candidate(NamedTuple):
    pakt: Pakt
    root: bytes
    step: Step


def active_pakt(account: Account, *, marks_only: bool = True) -> Active | None:
    """The owner signed it, and the witness says that it is in force."""
    try:
        response = account.context(marks_only=marks_only)
    except Fault as fault:
        if fault.code == Code.PAKT_NOT_ACTIVE:
            return None
        raise
    activation = response.activation
    pakt, root, _ = decoded(activation.canonical_ssz)
    proposer = activation.proposer if any(activation.proposer) else None
    return Active(pakt, root, proposer, response.context)


def active_if_readable(connect: Callable[[], Account]) -> Active | None:
    """For a review. Drafting needs no host, and tightening limits must not wait for the venue's marks."""
    try:
        return active_pakt(connect())
    except Fault as fault:
        if fault.code == Code.VERIFICATION_FAILED:
            raise
        return None


def proposer_of(profile: Profile) -> bytes | None:
    return address_of(PrivateKey(profile.proposer_key).public_key) if profile.proposer_key else None


def is_on_hyperliquid(pakt: Pakt) -> bool:
    return pakt.policy().chain in HYPERLIQUID


def scope_of(pakt: Pakt) -> dict[str, Any]:
    """What a profile notes of its latest Pakt."""
    policy = pakt.policy()
    if not is_on_hyperliquid(pakt):
        return {"markets": [], "sub_account": None}
    markets = "any" if policy.assets is None else sorted(policy.assets)
    return {"markets": markets, "sub_account": policy.sub_account or None}


def builder_of(pakt: Pakt) -> tuple[bytes, int] | None:
    """The builder that the Pakt lets orders pay, and the highest fee in tenths of a basis point."""
    fees = [each for each in pakt.constraints if isinstance(each, BuilderFee) and each.max_fee_tenths_bp]
    return (fees[0].address, fees[0].max_fee_tenths_bp) if fees else None


def require_suitable(profile: Profile, pakt: Pakt) -> None:
    chain = chain_name(pakt.policy().chain)
    if is_on_hyperliquid(pakt) and chain != f"hyperliquid_{profile.network}":
        raise invalid(f"the Pakt is for {chain}, and the profile's network is {profile.network}")
    if not is_on_hyperliquid(pakt) and profile.kind != "wallet":
        raise invalid(f"a Pakt for {chain} needs a wallet account")


def candidate(
    profile: Profile,
    account: Account,
    source: drafting.Source,
    proposer: bytes | None,
    deposit_usd: Number | None,
) -> Candidate:
    """The source with this account's keys and the pinned attestor's. A template is scaled to the deposit."""
    draft, clock = source.draft, account.connection.clock
    # The funds at stake are in the new Pakt's sub-account, whatever the last one's was.
    profile = profile.changed(**scope_of(drafting.compile_draft(draft)[0]))
    if source.origin == "template":
        if deposit_usd is None:
            deposit_usd = _equity(profile, draft)
        draft = drafting.scaled(draft, deposit_usd=deposit_usd)
    pakt, artifact = drafting.compile_draft(drafting.with_keys_of(draft, profile))
    require_suitable(profile, pakt)
    require_attestor(account.connection, {profile.attestor_key}, profile.state_source_id)
    rekeyed = source.origin == "draft" and drafting.compile_draft(draft)[1].root != artifact.root
    step = _activation(
        profile,
        account,
        artifact.canonical_ssz,
        proposer,
        deposit_usd=deposit_usd,
        registry=registry_of(profile, clock),
        warnings=[_REKEYED] * rekeyed,
    )
    # A whole draft may be meant to open nothing, and leave the agent only its exits.
    if step.card.review and (reason := step.card.review["opens_nothing"]) and source.origin != "draft":
        remedy = (
            "change the config" if source.origin == "config" else "state no deposit, which scales it to fit"
        )
        raise invalid(f"{reason} Fund the account first, or {remedy}")
    return Candidate(pakt, artifact.root, step)


def _activation(
    profile: Profile,
    account: Account,
    canonical_ssz: bytes,
    proposer: bytes | None,
    deposit_usd: Number | None,
    registry: Registry | None,
    warnings: list[str],
) -> Step:
    """The review is made from the bytes that get signed, never from the draft that they came from."""
    pakt, root = ssz.decode(canonical_ssz)
    connection = account.connection
    # A connection may be days old, and an upgrade announced since.
    enclave = attest(connection.host.GetAttestation, profile.pins, connection.clock())
    enclave.require_activatable()
    facts = {
        "Pakt root": root.hex(),
        "Who may propose": who_may_propose(proposer),
        **account_facts(profile),
        "Enclave code": enclave.quote.mrenclave.hex(),
    }
    if current := active_if_readable(lambda: account):
        facts["Replaces"] = current.root.hex()
    replaced = current.pakt if current else None
    summary = review_for_account(profile, drafting.to_draft(pakt), replaced, deposit_usd, registry)["summary"]
    unmanaged = summary["change"]["unmanaged"] if replaced else []
    card = Card(
        "Activate this Pakt",
        "The enclave will sign your agent's actions only within these limits. It replaces any earlier Pakt.",
        facts,
        [
            *([] if proposer else [NO_PROPOSER]),
            *upgrade_warnings(enclave),
            *warnings,
            *unmanaged,
            *summary["warnings"],
        ],
        [
            *sections_of(summary),
            Section(
                "Your wallet will show these limits", "plain", limits_text(pakt, proposer or b""), folded=True
            ),
        ],
        summary,
    )

    def prepare(_chain_id: int) -> Signable:
        request, message = owner.prepare_activation(account, canonical_ssz, proposer)

        def submit(signature: bytes) -> str:
            request.owner_signature = signature
            owner.submit_activation(account, request)
            return f"Activated the Pakt {root.hex()}."

        return Signable.of(message, submit)

    return Step("activate", profile.account.owner, card, prepare)


def _equity(profile: Profile, template: Json) -> Decimal:
    if not is_on_hyperliquid(drafting.compile_draft(template)[0]):
        raise invalid("equity is read only from Hyperliquid: state the deposit to scale this template to")
    equity = round(Venue(profile).equity(), 2)
    if equity <= 0:
        remedy = spot_advice(profile) or "Fund it, or state the deposit."
        raise invalid(f"the account holds nothing to scale the template to. {remedy}")
    return equity
