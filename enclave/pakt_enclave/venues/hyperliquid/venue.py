"""Hyperliquid's part of each step of a decision."""

from msgspec.structs import replace

from pakt_enclave.constraints.base import Breaches, Policy
from pakt_enclave.constraints.guards import ExitAllowance
from pakt_enclave.fields import chain_name
from pakt_enclave.perps.actions import Exit, FreeCancel, Idle
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.venues.base import Inputs, Venue
from pakt_enclave.venues.hyperliquid import parsing, rules
from pakt_enclave.venues.hyperliquid.context import describe_market
from pakt_enclave.venues.hyperliquid.encoding import HyperliquidRequest, action_digest
from pakt_enclave.venues.hyperliquid.evidence import market_query
from pakt_enclave.venues.hyperliquid.gathering import Gathered, Gathering
from pakt_enclave.venues.usage import Usage
from pakt_proto.faults import invalid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.proposal_pb2 import Intent

MAX_CONTEXT_ASSETS = 100


class Hyperliquid(Venue[HyperliquidRequest, Gathered, ProposedPerps]):
    def parse(self, intent: Intent, policy: Policy) -> HyperliquidRequest:
        kind = intent.WhichOneof("kind")
        if kind == "prepared_hyperliquid_order":
            parsed = parsing.from_prepared(intent.prepared_hyperliquid_order)
        elif kind == "hyperliquid_action":
            parsed = parsing.from_json(intent.hyperliquid_action)
        else:
            raise invalid(
                f"{kind} is not a Hyperliquid intent, and the active Pakt is for {chain_name(policy.chain)}"
            )
        # An intent need not repeat the Pakt's sub-account. If it names another, sub_account refuses it.
        parsed.vault = parsed.vault or policy.sub_account
        digest = action_digest(policy.chain, parsed.wire, parsed.nonce, parsed.expires_ms, parsed.vault)
        return HyperliquidRequest(parsed=parsed, digest=digest)

    def read_facts(self, request: HyperliquidRequest, inputs: Inputs) -> Gathered:
        return Gathering(inputs, request.parsed.vault).for_action(request.parsed.action)

    def project(self, request: HyperliquidRequest, facts: Gathered, inputs: Inputs) -> ProposedPerps:
        return ProposedPerps(facts.action, request.parsed.expires_ms, facts.facts)

    def check_rules(self, request: HyperliquidRequest, proposed: ProposedPerps, inputs: Inputs) -> Breaches:
        nonce_breaches = rules.check_nonce(request.parsed.nonce, proposed)
        return [*nonce_breaches, *rules.check_amounts(proposed), *rules.check_capacity(proposed)]

    def refresh_needs(
        self, request: HyperliquidRequest, facts: Gathered, inputs: Inputs
    ) -> list[EvidenceNeed]:
        chain = inputs.policy.chain
        needs = [
            EvidenceNeed(query=market_query(chain, asset), refresh=True) for asset in facts.facts.markets
        ]
        return [*needs, facts.reading.refresh_need()] if facts.reading else needs

    def usage_if_refused(self, proposed: ProposedPerps, inputs: Inputs) -> Usage:
        ledgers = inputs.usage.hyperliquid | {inputs.policy.chain: proposed.ledger_if_refused()}
        return replace(inputs.usage, hyperliquid=ledgers)

    def usage_if_signed(self, request: HyperliquidRequest, proposed: ProposedPerps, inputs: Inputs) -> Usage:
        usage, policy, action = inputs.usage, inputs.policy, proposed.action
        ledger = rules.with_nonce(
            proposed.ledger_if_signed(), request.parsed.nonce, proposed.expires_ms, inputs.now_ms
        )
        ledgers = usage.hyperliquid | {policy.chain: ledger}
        spending = proposed.rate_count(), policy.rate_window_ms, inputs.now_ms
        if isinstance(action, FreeCancel):
            return replace(usage, cancels=usage.cancels.after_spending(*spending), hyperliquid=ledgers)
        if isinstance(proposed.order, Exit) and policy.find(ExitAllowance):
            return replace(usage, exits=usage.exits.after_spending(*spending), hyperliquid=ledgers)
        return replace(usage, actions=usage.actions.after_spending(*spending), hyperliquid=ledgers)

    def describe(
        self, selection: ContextSelection, inputs: Inputs, context: ExecutionContext
    ) -> ProposedPerps:
        if len(selection.assets) > MAX_CONTEXT_ASSETS:
            raise invalid(f"selection.assets holds at most {MAX_CONTEXT_ASSETS} assets")
        allowed = sorted(asset for asset in inputs.policy.assets or () if isinstance(asset, int))
        assets = list(dict.fromkeys(selection.assets)) or allowed[:MAX_CONTEXT_ASSETS]
        gathering = Gathering(inputs, inputs.policy.sub_account)
        # A client asks for marks alone to price its exit. Browsing other markets earns no precedence.
        for_exit = selection.marks_only and all(map(inputs.policy.allows, assets))
        markets = gathering.markets(assets, for_exit=for_exit)
        inputs.evidence.require_all()
        context.markets.extend(describe_market(inputs.policy, asset, markets[asset]) for asset in assets)

        idle = Idle([asset for asset in assets if not markets[asset].unsupported])
        if selection.marks_only:
            return ProposedPerps(idle, 0, gathering.on_marks_alone(idle, markets).facts)
        proposed = ProposedPerps(idle, 0, gathering.with_account(idle, (), markets, judges_stops=False).facts)
        context.live_reservations = len(proposed.reserved.all())
        return proposed
