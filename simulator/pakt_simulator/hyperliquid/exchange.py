"""`/exchange`: who may act, with which nonce, and what each action goes to."""

import re
from decimal import Decimal

from pakt_simulator.hyperliquid import collateral, scheduled_cancels, wire
from pakt_simulator.hyperliquid.conditions import Conditions
from pakt_simulator.hyperliquid.errors import ActionRejected, require_volume
from pakt_simulator.hyperliquid.ledger import Agent
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.orders import cancel_orders, modify_orders, place_orders
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import DAY_MS, ZERO_ADDRESS, Json

NONCES_REMEMBERED = 100
NAMED_AGENTS = 3
NAMED_AGENTS_PER_SUB_ACCOUNT = 2
SUB_ACCOUNTS = 10
SUB_ACCOUNT_VOLUME_USD = 100_000


def weight(request: wire.Request) -> int:
    match request.action:
        case wire.PlaceOrders(orders=legs):
            return 1 + len(legs) // 40
        case wire.BatchModify(modifies=modifies):
            return 1 + len(modifies) // 40
        case wire.Cancel() | wire.CancelByCloid() as action:
            return 1 + len(action.cancels) // 40
    return 1


def execute(state: State, conditions: Conditions, request: wire.Request) -> Json:
    try:
        signer = wire.recover_signer(request, state.testnet)
        user = _acting_for(state, request, signer)
        if request.vaultAddress:
            user = _sub_account(state, request, user)
        _spend_nonce(state, signer, request.nonce)
        return {"status": "ok", "response": _apply(Matcher(state, conditions, user), request.action)}
    except ActionRejected as error:
        return {"status": "err", "response": str(error)}


def _acting_for(state: State, request: wire.Request, signer: str) -> str:
    action = request.action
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
    user = (state.master_of(signer) if _open_to_agents(state, action) else None) or signer
    if not state.exists(user):
        raise ActionRejected(f"User or API Wallet {signer} does not exist.")
    if request.expiresAfter is not None:
        _check_expiry(state, request.expiresAfter)
    return user


def _open_to_agents(state: State, action: wire.L1Action) -> bool:
    match action:
        case wire.SubAccountTransfer():
            return state.unconfirmed.agent_funds_sub_accounts
        case wire.ReserveRequestWeight():
            return state.unconfirmed.agent_buys_request_weight
    return True


def _sub_account(state: State, request: wire.Request, master: str) -> str:
    sub_account = str(request.vaultAddress)
    # An owner's signature over a transfer or an approval does not cover `vaultAddress`.
    if isinstance(request.action, wire.UserSigned) or state.account(sub_account).master != master:
        raise ActionRejected(f"Vault not registered: {sub_account}")
    return sub_account


def _check_expiry(state: State, expiry: int) -> None:
    if state.now > expiry or (state.now == expiry and not state.unconfirmed.valid_at_expiry):
        raise ActionRejected("Action already expired.")
    if state.unconfirmed.far_expiry_rejected and expiry > state.now + DAY_MS:
        raise ActionRejected("Action expires too far in the future.")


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
        case wire.BatchModify():
            return {"type": "order", "data": {"statuses": modify_orders(matcher, action)}}
        case wire.Modify():
            [status] = modify_orders(matcher, action)
            if isinstance(status, dict) and "error" in status:
                raise ActionRejected(status["error"])
        case wire.ScheduleCancel():
            scheduled_cancels.schedule(state, user, action.time)
        case wire.UpdateLeverage():
            collateral.update_leverage(state, user, action)
        case wire.UpdateIsolatedMargin():
            collateral.update_isolated_margin(state, user, action)
        case wire.CreateSubAccount():
            return {"type": "createSubAccount", "data": _create_sub_account(state, user, action.name)}
        case wire.SubAccountTransfer():
            collateral.transfer_with_sub_account(state, user, action)
        case wire.ReserveRequestWeight():
            collateral.buy_request_weight(state, user, action)
        case wire.SetReferrer():
            raise ActionRejected("Referral code not registered")
        case wire.ApproveAgent():
            _approve_agent(state, user, action)
        case wire.ApproveBuilderFee():
            state.edit(user).builders[action.builder] = int(Decimal(action.maxFeeRate[:-1]) * 1_000)
        case wire.UsdSend() | wire.Withdraw():
            collateral.transfer(state, user, action)
        case wire.SendAsset():
            collateral.send_asset(state, user, action)
    return {"type": "default"}


def _create_sub_account(state: State, master: str, name: str) -> str:
    account = state.account(master)
    require_volume(account.volume, SUB_ACCOUNT_VOLUME_USD, "create sub-accounts")
    if not 1 <= len(name) <= 16 or name in account.sub_accounts:
        raise ActionRejected("Invalid sub-account name.")
    if account.master or len(account.sub_accounts) >= SUB_ACCOUNTS:
        raise ActionRejected("Too many sub-accounts.")
    return state.add_sub_account(master, name)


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
    slots = NAMED_AGENTS + NAMED_AGENTS_PER_SUB_ACCOUNT * len(state.account(user).sub_accounts)
    if name and len(live.keys() - {"", name}) >= slots:
        raise ActionRejected(f"Too many extra agents. Current limit is {slots}.")
    state.set_agent(user, name, Agent(action.agentAddress, valid_until))
