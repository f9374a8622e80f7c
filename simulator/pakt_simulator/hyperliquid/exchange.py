"""`/exchange`: who may act, with which nonce, and the actions other than orders."""

import re
from decimal import Decimal

from pakt_simulator.hyperliquid import wire
from pakt_simulator.hyperliquid.conditions import Conditions
from pakt_simulator.hyperliquid.errors import ActionRejected
from pakt_simulator.hyperliquid.ledger import Agent, Leverage
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.orders import cancel_orders, place_orders
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import DAY_MS, ZERO_ADDRESS, Json

NONCES_REMEMBERED = 100
NAMED_AGENTS = 3
WITHDRAWAL_FEE = 1


def weight(request: wire.Request) -> int:
    match request.action:
        case wire.PlaceOrders(orders=legs):
            return 1 + len(legs) // 40
        case wire.Cancel() | wire.CancelByCloid() as action:
            return 1 + len(action.cancels) // 40
    return 1


def execute(state: State, conditions: Conditions, request: wire.Request) -> Json:
    try:
        signer = wire.recover_signer(request, state.testnet)
        user = _acting_for(state, request, signer)
        _spend_nonce(state, signer, request.nonce)
        return {"status": "ok", "response": _apply(Matcher(state, conditions, user), request.action)}
    except ActionRejected as error:
        return {"status": "err", "response": str(error)}


def _acting_for(state: State, request: wire.Request, signer: str) -> str:
    action = request.action
    if request.vaultAddress:
        raise ActionRejected(f"Vault not registered: {request.vaultAddress}")
    if isinstance(action, wire.UserSigned):
        if (action.hyperliquidChain == "Testnet") != state.testnet:
            raise ActionRejected("Mainnet and testnet require different signature.")
        if action.nonce != request.nonce:
            raise ActionRejected("Nonce mismatch.")
        if request.expiresAfter is not None:
            raise ActionRejected("User-signed actions do not support expiresAfter.")
        if not state.exists(signer):
            raise ActionRejected(f"Must deposit before performing actions. User: {signer}")
        return signer
    user = state.master_of(signer) or signer
    if not state.exists(user):
        raise ActionRejected(f"User or API Wallet {signer} does not exist.")
    if request.expiresAfter is not None and state.now > request.expiresAfter:
        raise ActionRejected("Action already expired.")
    return user


def _spend_nonce(state: State, signer: str, nonce: int) -> None:
    used = state.ledger.nonces.get(signer, ())
    if nonce in used:
        raise ActionRejected(f"Invalid nonce: duplicate nonce {nonce}")
    if nonce <= state.now - 2 * DAY_MS or (len(used) == NONCES_REMEMBERED and nonce < used[0]):
        raise ActionRejected(f"Invalid nonce: nonce too low {nonce}")
    if nonce >= state.now + DAY_MS:
        raise ActionRejected(f"Invalid nonce: nonce too high {nonce}")
    state.set_nonces(signer, tuple(sorted((*used, nonce))[-NONCES_REMEMBERED:]))


def _apply(matcher: Matcher, action: wire.L1Action | wire.UserAction) -> Json:
    state, user = matcher.state, matcher.user
    match action:
        case wire.PlaceOrders():
            return {"type": "order", "data": {"statuses": place_orders(matcher, action)}}
        case wire.Cancel() | wire.CancelByCloid():
            return {"type": "cancel", "data": {"statuses": cancel_orders(matcher, action)}}
        case wire.UpdateLeverage():
            _update_leverage(state, user, action)
        case wire.ApproveAgent():
            _approve_agent(state, user, action)
        case wire.ApproveBuilderFee():
            state.edit(user).builders[action.builder] = int(Decimal(action.maxFeeRate[:-1]) * 1_000)
        case wire.UsdSend() | wire.Withdraw():
            _transfer(state, user, action)
    return {"type": "default"}


def _update_leverage(state: State, user: str, action: wire.UpdateLeverage) -> None:
    asset = state.markets.by_id.get(action.asset)
    if asset is None:
        raise ActionRejected("Invalid asset.")
    account = state.account(user)
    notional = abs(account.size(asset.name)) * state.mark(asset)
    if not 1 <= action.leverage <= min(asset.max_leverage, asset.tier(notional).max_leverage):
        raise ActionRejected("Invalid leverage value")
    if action.isCross and asset.isolated_only:
        raise ActionRejected("Cross margin is not allowed for this asset.")
    current = account.leverage(asset)
    if notional and action.isCross != current.cross:
        raise ActionRejected("Cannot switch leverage type with open position.")
    if notional and action.leverage < current.value:
        pool = Pool(state, account, asset.dex)
        held = next(holding.margin for holding in pool.holdings if holding.asset is asset)
        if notional / action.leverage > held + (pool.free_margin if current.cross else 0):
            kind = "Cross" if current.cross else "Isolated"
            raise ActionRejected(
                f"{kind} position does not have sufficient margin available to decrease leverage."
            )
    state.edit(user).leverages[asset.name] = Leverage(action.leverage, action.isCross)


def _approve_agent(state: State, user: str, action: wire.ApproveAgent) -> None:
    name, valid_until = action.agentName or "", None
    if suffixed := re.fullmatch(r"(.*) valid_until ([0-9]{1,20})", name):
        name, valid_until = suffixed[1], int(suffixed[2])
        if not state.now < valid_until <= state.now + 180 * DAY_MS:
            raise ActionRejected("Extra agent expiration must be within the next 180 days.")
    if len(name) > 16:
        raise ActionRejected("Extra agent name must be between 1 and 16 characters long.")
    if action.agentAddress == ZERO_ADDRESS:
        state.set_agent(user, name, None)
        return
    live = state.live_agents(user)
    if state.exists(action.agentAddress):
        raise ActionRejected("Cannot use existing user address as agent.")
    if state.master_of(action.agentAddress):
        raise ActionRejected("Extra agent already used.")
    if name and len(live.keys() - {"", name}) >= NAMED_AGENTS:
        raise ActionRejected(f"Too many extra agents. Current limit is {NAMED_AGENTS}.")
    state.set_agent(user, name, Agent(action.agentAddress, valid_until))


def _transfer(state: State, user: str, action: wire.UsdSend | wire.Withdraw) -> None:
    amount = Decimal(action.amount)
    if amount <= (WITHDRAWAL_FEE if isinstance(action, wire.Withdraw) else 0):
        raise ActionRejected("Amount is too small.")
    if amount > Pool(state, state.account(user), "").withdrawable:
        raise ActionRejected("Insufficient balance for withdrawal.")
    state.edit(user).credit("", -amount)
    if isinstance(action, wire.UsdSend):
        state.edit(action.destination.lower()).credit("", amount)
