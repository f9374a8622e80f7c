"""From a Hyperliquid intent, or a request for context, to a case."""

from operator import attrgetter

from pakt_enclave.artifact.fields import chain_name
from pakt_enclave.case import Action, Situation
from pakt_enclave.constraints.guards import collar_band, exit_band
from pakt_enclave.constraints.protection import RequireStopLoss
from pakt_enclave.hyperliquid import actions
from pakt_enclave.hyperliquid.actions import Request
from pakt_enclave.hyperliquid.case import PerpCase
from pakt_enclave.hyperliquid.encoding import action_digest
from pakt_enclave.hyperliquid.facts import Facts, unsupported
from pakt_enclave.hyperliquid.market import Market, price_tick
from pakt_enclave.policy import Policy
from pakt_enclave.units import MICRO, ceil_div, decimal
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext, MarketContext
from pakt_proto.v1.proposal_pb2 import Intent

MAX_CONTEXT_ASSETS = 100
# The way out of a position must not depend on reading the account.
_ON_MARKS_ALONE = (Action.EXIT, Action.PROTECT, Action.UNPRICED)
_NEED_A_TRADABLE_MARKET = (Action.OPEN, Action.LEVERAGE)
_asset_of = attrgetter("asset")


def parse(intent: Intent, policy: Policy) -> Request:
    chain, kind = policy.chain, intent.WhichOneof("kind")
    if kind == "prepared_hyperliquid_order":
        request = actions.from_prepared(intent.prepared_hyperliquid_order)
    elif kind == "hyperliquid_action":
        request = actions.from_json(intent.hyperliquid_action)
    else:
        raise invalid(f"{kind} is not a Hyperliquid intent, and the active Pakt is for {chain_name(chain)}")
    request.digest = action_digest(chain, request.wire, request.nonce, request.expires_ms)
    return request


def prepare(request: Request, situation: Situation) -> PerpCase:
    facts = Facts(situation)
    facts.read_markets(request.assets)
    for asset, market in facts.markets.items():
        if market.unsupported and (request.action in _NEED_A_TRADABLE_MARKET or not market.mark):
            if situation.policy.allows(asset):
                raise unsupported(market, asset)
            request.action = Action.UNPRICED
    if request.action in _ON_MARKS_ALONE:
        situation.evidence.require_all()
        facts.remember_marks()
        return PerpCase(situation, request, facts)
    judges_stops = (
        request.action is not Action.LEVERAGE and situation.policy.find(RequireStopLoss) is not None
    )
    return _case_with_account(request, situation, facts, request.assets, judges_stops=judges_stops)


def _case_with_account(
    request: Request, situation: Situation, facts: Facts, traded: tuple[int, ...], *, judges_stops: bool
) -> PerpCase:
    reserved, markets = facts.ledger.reserved, facts.markets
    account = facts.read_account(traded, judges_stops=judges_stops)
    situation.evidence.require_all()
    assert account is not None
    account.require_supported()
    facts.ledger.release(account)

    at_stake = sorted(account.assets.union(map(_asset_of, reserved.legs)))
    facts.read_markets(at_stake)
    situation.evidence.require_all()
    for asset in at_stake:
        if not markets[asset].has_margin():
            raise unsupported(markets[asset], asset)
    for asset in traded:
        if asset not in account.settings and request.action in _NEED_A_TRADABLE_MARKET:
            raise Fault(
                Code.EVIDENCE_UNAVAILABLE,
                f"the account's evidence lacks the leverage setting of asset {asset}",
            )

    facts.remember_marks()
    case = PerpCase(situation, request, facts, account, reserved)
    case.note_equity()
    return case


def describe(selection: ContextSelection, situation: Situation, context: ExecutionContext) -> PerpCase:
    policy = situation.policy
    if len(selection.assets) > MAX_CONTEXT_ASSETS:
        raise invalid(f"selection.assets holds at most {MAX_CONTEXT_ASSETS} assets")
    allowed = sorted(asset for asset in policy.assets or () if isinstance(asset, int))
    assets = list(dict.fromkeys(selection.assets)) or allowed[:MAX_CONTEXT_ASSETS]
    facts = Facts(situation)
    facts.read_markets(assets)
    situation.evidence.require_all()
    context.markets.extend(_describe_market(policy, asset, facts.markets[asset]) for asset in assets)

    nothing = Request(Action.OPEN, {})
    if selection.marks_only:
        return PerpCase(situation, nothing, facts)
    nothing.assets = tuple(asset for asset in assets if not facts.markets[asset].unsupported) or (0,)
    case = _case_with_account(nothing, situation, facts, (), judges_stops=False)
    context.live_reservations = len(case.reserved.entries())
    return case


def _describe_market(policy: Policy, asset: int, market: Market) -> MarketContext:
    described = MarketContext(
        asset=asset, name=market.name, mark_time_ms=market.time_ms, unsupported=market.unsupported
    )
    if not market.mark:
        return described
    described.mark = decimal(market.mark, 8)
    described.size_decimals, described.max_leverage = market.size_decimals, market.max_leverage
    described.exit_min_price, described.exit_max_price = _valid_prices(market, *exit_band(policy, asset))
    if not market.unsupported:
        described.min_price, described.max_price = _valid_prices(market, *collar_band(policy, asset))
    return described


def _valid_prices(market: Market, low_micro: int, high_micro: int) -> tuple[str, str]:
    low, high = ceil_div(market.mark * low_micro, MICRO), market.mark * high_micro // MICRO
    low += -low % price_tick(low, market.size_decimals)
    high -= high % price_tick(high, market.size_decimals)
    return decimal(low, 8), decimal(high, 8)
