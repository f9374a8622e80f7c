"""Sample actions at and just past each limit. Every verdict is the enclave's evaluator's."""

from dataclasses import replace
from itertools import count
from typing import Any

from coincurve import PrivateKey

from pakt.drafting.examples import at_guards, at_permissions, at_perpetuals, ethereum, hyperliquid  # noqa: F401  They register examples.
from pakt.drafting.examples.samples import examples_of
from pakt.drafting.examples.scene import KEY_ADDRESS, NOW_MS, VENUE_ACCOUNT, Builder, Scene
from pakt.drafting.values import Json, asset_ref
from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.config import HeartbeatConfig
from pakt_enclave.constraints.coverage import checks_of
from pakt_enclave.constraints.ethereum import PriceFeedAges
from pakt_enclave.constraints.policy import policy_of
from pakt_enclave.decide import Refresh, dry_run
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID, AssetId, PublicKeyField
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import EvidenceNeeded, EvidenceReader
from pakt_enclave.venues.registry import VENUES, parse_intent
from pakt_proto import domains
from pakt_proto.faults import Code
from pakt_proto.signing import sign_statement

SIGNED, REFUSED, FAULT = "SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED", "FAULT"
_BUILDERS: dict[int, Builder] = {
    **dict.fromkeys(HYPERLIQUID, hyperliquid),
    **dict.fromkeys(ETHEREUM, ethereum),
}


def examples(real_policy: Policy) -> list[Json]:
    builder, key = _BUILDERS[real_policy.chain], PrivateKey()
    policy = _trusting(real_policy, key.public_key.format())
    usual_asset, rows = _least_scoped_asset(policy), []
    for constraint in policy.constraints:
        scope = constraint.scope
        base = builder.base(policy, scope.id if scope else usual_asset)
        for description, within_limit, sample in examples_of(constraint, base):
            if scene := builder.scene(policy, sample):
                row = {
                    "constraint": constraint.kind,
                    "scope": asset_ref(*scope) if scope else None,
                    "description": description,
                    "within_limit": within_limit,
                    "action": scene.action,
                }
                rows.append(row | _outcome(constraint, policy, scene, key))
    return rows


def _trusting(policy: Policy, pubkey: bytes) -> Policy:
    """The same limits, on evidence that we can sign."""
    constraints = []
    for constraint in policy.constraints:
        keys: Json = {
            n: pubkey for n, field in constraint.layout.items() if isinstance(field, PublicKeyField)
        }
        constraints.append(replace(constraint, **keys))  # type: ignore[type-var,unused-ignore]
    return policy_of(policy.valid_until, constraints)


def _least_scoped_asset(policy: Policy) -> AssetId:
    """Where the unscoped limits are most likely to be the ones that bind."""
    scopes = [constraint.scope.id for constraint in policy.constraints if constraint.scope]
    if policy.assets is None:
        return next(asset for asset in count() if asset not in scopes)
    return min(policy.assets, key=lambda asset: (scopes.count(asset), asset))


def _outcome(constraint: Constraint[Any], policy: Policy, scene: Scene, key: PrivateKey) -> Json:
    signed = {}
    for evidence in scene.evidence:
        evidence.state_source_id = policy.state_source_id
        signed[evidence.query] = sign_statement(key, domains.EVIDENCE, evidence).SerializeToString()
    intent = scene.intent.SerializeToString()
    inputs = Inputs(
        policy=policy,
        key_address=KEY_ADDRESS,
        venue_account=VENUE_ACCOUNT,
        usage=scene.usage,
        evidence=EvidenceReader(signed, NOW_MS),
        now_ms=NOW_MS,
    )
    outcome: Json = {
        "verdict": SIGNED,
        "fault": None,
        "reason": "",
        "violations": [],
        "stopped_by_own_limit": False,
        "binds_first": [],
    }
    try:
        verdict = dry_run(intent, inputs, Refresh())
    except EvidenceNeeded as needed:
        problem = needed.needs[0].problem
        if not problem:
            raise
        return outcome | {
            "verdict": FAULT,
            "fault": Code.EVIDENCE_UNAVAILABLE.value,
            "reason": f"{problem[0].upper()}{problem[1:]}.",
            "stopped_by_own_limit": isinstance(constraint, HeartbeatConfig | PriceFeedAges),
        }
    if not verdict.violations:
        return outcome
    violations = list(dict.fromkeys(violation.kind for violation in verdict.violations))
    own = _breaks(constraint, intent, inputs)
    return outcome | {
        "verdict": REFUSED,
        "reason": verdict.reason,
        "violations": violations,
        "stopped_by_own_limit": own,
        "binds_first": [] if own else violations,
    }


def _breaks(constraint: Constraint[Any], intent: bytes, inputs: Inputs) -> bool:
    """A violation names only a kind, which a scoped constraint shares with the unscoped one."""
    policy = inputs.policy
    venue, request = VENUES[policy.chain], parse_intent(intent, policy)
    proposed = venue.project(request, venue.read_facts(request, inputs), inputs)
    return constraint.check in checks_of(proposed.action.rows, policy) and any(
        constraint.check(proposed, policy)
    )
