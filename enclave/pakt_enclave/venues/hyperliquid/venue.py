"""Hyperliquid's part of each step of a decision."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from pakt_enclave.constraints.base import Breaches, Policy
from pakt_enclave.constraints.guards import Band, ExitAllowance, collar_band, exit_band
from pakt_enclave.constraints.protection import RequireStopLoss
from pakt_enclave.fields import chain_name
from pakt_enclave.perps.account import UNREAD, VenueAccount
from pakt_enclave.perps.actions import Cancel, Exit, Idle, Open, PerpsAction, Protect, SetLeverage, Unpriced
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import Market
from pakt_enclave.perps.proposed import Facts, ProposedPerps
from pakt_enclave.units import MICRO, ceil_div, decimal
from pakt_enclave.venues.base import Inputs, Venue
from pakt_enclave.venues.hyperliquid import parsing, rules
from pakt_enclave.venues.hyperliquid.encoding import HyperliquidRequest, action_digest
from pakt_enclave.venues.hyperliquid.evidence import market_query
from pakt_enclave.venues.hyperliquid.facts import AccountReading, after_marks, read_markets
from pakt_enclave.venues.hyperliquid.ids import dexes_of, tick_e8
from pakt_enclave.venues.usage import Usage
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext, MarketContext
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.proposal_pb2 import Intent

MAX_CONTEXT_ASSETS = 100
# The way out of a position must not depend on reading the account.
_ON_MARKS_ALONE = (Exit, Protect, Unpriced)
_NEED_A_TRADABLE_MARKET = (Open, SetLeverage)
_JUDGE_STOPS = (Open, Cancel)


class Checked(Struct, gc=False):
    """An action, the facts to judge it on, and how its account was read, if it was."""

    action: PerpsAction
    facts: Facts
    reading: AccountReading | None


class Hyperliquid(Venue[HyperliquidRequest, Checked, ProposedPerps]):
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
        digest = action_digest(policy.chain, parsed.wire, parsed.nonce, parsed.expires_ms)
        return HyperliquidRequest(parsed=parsed, digest=digest)

    def read_facts(self, request: HyperliquidRequest, inputs: Inputs) -> Checked:
        action = request.parsed.action
        assets = action.assets
        markets = read_markets(assets, _ledger(inputs), inputs)
        needs_tradable = isinstance(action, _NEED_A_TRADABLE_MARKET)
        for asset, market in markets.items():
            if market.unsupported and (needs_tradable or not market.mark_e8):
                if inputs.policy.allows(asset):
                    raise _unsupported(asset, market)
                action = Unpriced(request.parsed.action)
        if isinstance(action, _ON_MARKS_ALONE):
            inputs.evidence.require_all()
            return Checked(action, _facts(markets, UNREAD, _ledger(inputs), inputs), None)
        checked = _with_account(action, assets, markets, inputs)
        for asset in assets if needs_tradable else ():
            if asset not in checked.facts.account.settings:
                message = f"the account's evidence lacks the leverage setting of asset {asset}"
                raise Fault(Code.EVIDENCE_UNAVAILABLE, message)
        return checked

    def project(self, request: HyperliquidRequest, facts: Checked, inputs: Inputs) -> ProposedPerps:
        return ProposedPerps(facts.action, request.parsed.expires_ms, facts.facts)

    def check_rules(self, request: HyperliquidRequest, proposed: ProposedPerps, inputs: Inputs) -> Breaches:
        nonce_breaches = rules.check_nonce(request.parsed.nonce, proposed)
        return [*nonce_breaches, *rules.check_amounts(proposed), *rules.check_capacity(proposed)]

    def refresh_needs(
        self, request: HyperliquidRequest, facts: Checked, inputs: Inputs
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
        usage, policy, now_ms = inputs.usage, inputs.policy, inputs.now_ms
        ledger = rules.with_nonce(
            proposed.ledger_if_signed(), request.parsed.nonce, proposed.expires_ms, now_ms
        )
        ledgers = usage.hyperliquid | {policy.chain: ledger}
        if isinstance(proposed.action, Exit) and policy.find(ExitAllowance):
            exits = usage.exits.after_spending(proposed.action.count, policy.rate_window_ms, now_ms)
            return replace(usage, exits=exits, hyperliquid=ledgers)
        actions = usage.actions.after_spending(proposed.action.count, policy.rate_window_ms, now_ms)
        return replace(usage, actions=actions, hyperliquid=ledgers)

    def describe(
        self, selection: ContextSelection, inputs: Inputs, context: ExecutionContext
    ) -> ProposedPerps:
        if len(selection.assets) > MAX_CONTEXT_ASSETS:
            raise invalid(f"selection.assets holds at most {MAX_CONTEXT_ASSETS} assets")
        allowed = sorted(asset for asset in inputs.policy.assets or () if isinstance(asset, int))
        assets = list(dict.fromkeys(selection.assets)) or allowed[:MAX_CONTEXT_ASSETS]
        markets = read_markets(assets, _ledger(inputs), inputs)
        inputs.evidence.require_all()
        context.markets.extend(_describe_market(inputs.policy, asset, markets[asset]) for asset in assets)

        idle = Idle([asset for asset in assets if not markets[asset].unsupported])
        if selection.marks_only:
            return ProposedPerps(idle, 0, _facts(markets, UNREAD, _ledger(inputs), inputs))
        proposed = ProposedPerps(idle, 0, _with_account(idle, (), markets, inputs).facts)
        context.live_reservations = len(proposed.reserved.all())
        return proposed


def _ledger(inputs: Inputs) -> Ledger:
    return inputs.usage.hyperliquid.get(inputs.policy.chain) or Ledger()


def _with_account(
    action: PerpsAction, traded: Sequence[int], markets: dict[int, Market], inputs: Inputs
) -> Checked:
    judges_stops = isinstance(action, _JUDGE_STOPS) and inputs.policy.find(RequireStopLoss) is not None
    reading = AccountReading(traded, _ledger(inputs), inputs, judges_stops=judges_stops)
    attested = reading.read()
    inputs.evidence.require_all()
    assert attested is not None
    if attested.unsupported_mode:
        message = (
            f"the account is in {attested.unsupported_mode} mode; only standard and unified accounts can open"
        )
        raise Fault(Code.UNSUPPORTED_ACCOUNT_MODE, message)
    account, ledger = attested.account, reading.ledger_after(attested)

    # Whatever the account holds or may come to hold needs a price too.
    at_stake = {*account.positions, *[leg.asset for leg in account.resting_opens + ledger.reserved.opens]}
    markets = markets | read_markets(sorted(at_stake - markets.keys()), ledger, inputs)
    inputs.evidence.require_all()
    for asset in sorted(at_stake):
        if not (markets[asset].mark_e8 and markets[asset].tiers):
            raise _unsupported(asset, markets[asset])
    return Checked(action, _facts(markets, account, ledger, inputs), reading)


def _facts(markets: dict[int, Market], account: VenueAccount, ledger: Ledger, inputs: Inputs) -> Facts:
    return Facts(
        now_ms=inputs.now_ms,
        markets=markets,
        account=account,
        dexes=dexes_of(inputs.policy.assets),
        ledger=after_marks(ledger, markets),
        recent_actions=inputs.usage.actions,
        recent_exits=inputs.usage.exits,
    )


def _unsupported(asset: int, market: Market) -> Fault:
    return Fault(Code.UNSUPPORTED_MARKET_METADATA, f"{market.name} ({asset}) {market.unsupported}")


def _describe_market(policy: Policy, asset: int, market: Market) -> MarketContext:
    described = MarketContext(
        asset=asset, name=market.name, mark_time_ms=market.time_ms, unsupported=market.unsupported
    )
    if market.mark_e8:
        described.mark = decimal(market.mark_e8, 8)
        described.size_decimals = 9 - len(str(market.lot_e8))
        described.max_leverage = market.max_leverage
        described.exit_min_price, described.exit_max_price = _valid_prices(market, exit_band(policy, asset))
    if not market.unsupported:
        described.min_price, described.max_price = _valid_prices(market, collar_band(policy, asset))
    return described


def _valid_prices(market: Market, band: Band) -> tuple[str, str]:
    low_e8 = ceil_div(market.mark_e8 * band.low_micro, MICRO)
    low_e8 += -low_e8 % tick_e8(low_e8, market.lot_e8)
    high_e8 = market.mark_e8 * band.high_micro // MICRO
    high_e8 -= high_e8 % tick_e8(high_e8, market.lot_e8)
    return decimal(low_e8, 8), decimal(high_e8, 8)
