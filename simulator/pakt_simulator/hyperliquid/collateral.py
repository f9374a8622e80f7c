"""The actions that change leverage or move collateral."""

from dataclasses import replace
from decimal import Decimal

from pakt_simulator.hyperliquid import wire
from pakt_simulator.hyperliquid.errors import ActionRejected
from pakt_simulator.hyperliquid.ledger import Leverage
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.state import State

WITHDRAWAL_FEE = 1
REQUEST_PRICE = Decimal("0.0005")


def update_leverage(state: State, user: str, action: wire.UpdateLeverage) -> None:
    asset, account = _asset(state, action.asset), state.account(user)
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
        if notional / action.leverage > pool.holding(asset).margin + (
            pool.free_margin if current.cross else 0
        ):
            kind = "Cross" if current.cross else "Isolated"
            remedy = "deposit more collateral" if current.cross else "add margin to the position"
            raise ActionRejected(
                f"{kind} position does not have sufficient margin available to decrease leverage. "
                f"To decrease leverage, {remedy}."
            )
    state.edit(user).leverages[asset.name] = Leverage(action.leverage, action.isCross)


def update_isolated_margin(state: State, user: str, action: wire.UpdateIsolatedMargin) -> None:
    asset, account = _asset(state, action.asset), state.account(user)
    amount = Decimal(action.ntli).scaleb(-6)
    if not amount:
        raise ActionRejected("Update to isolated margin cannot be zero.")
    position = account.positions.get(asset.name)
    if position is None:
        raise ActionRejected("Cannot update margin for empty position.")
    if position.isolated_raw_usd is None:
        raise ActionRejected("Position does not use isolated margin.")
    pool = Pool(state, account, asset.dex)
    if amount > pool.withdrawable:
        raise ActionRejected("Account does not have sufficient margin available for increase.")
    if amount < 0:
        if asset.margin_locked:
            raise ActionRejected(
                "Cannot remove isolated margin for this asset. To remove margin, reduce the position."
            )
        holding = pool.holding(asset)
        if holding.margin + amount < abs(holding.value) / min(holding.leverage, 10):
            raise ActionRejected("Position does not have sufficient margin for reduction.")
    account = state.edit(user)
    account.credit(asset.dex, -amount)
    account.positions[asset.name] = replace(position, isolated_raw_usd=position.isolated_raw_usd + amount)


def transfer(state: State, user: str, action: wire.UsdSend | wire.Withdraw) -> None:
    amount = Decimal(action.amount)
    if amount <= (WITHDRAWAL_FEE if isinstance(action, wire.Withdraw) else 0):
        raise ActionRejected("Amount is too small.")
    if isinstance(action, wire.UsdSend):
        _refuse_unified(state, user)
    _debit(state, user, amount)
    if isinstance(action, wire.UsdSend):
        state.edit(action.destination.lower()).credit("", amount)


def send_asset(state: State, user: str, action: wire.SendAsset) -> None:
    """A unified account's spot balance is its collateral. A standard account's backs nothing."""
    amount, sender = Decimal(action.amount), state.account(user)
    if action.token != f"USDC:0x{0:032x}":
        raise ActionRejected("Invalid token.")
    if action.sourceDex != "spot":
        _refuse_unified(state, user)
    if sender.unified or action.sourceDex != "spot":
        _debit(state, user, amount)
    elif amount > sender.spot_usdc:
        raise ActionRejected("Insufficient balance for token transfer.")
    else:
        state.edit(user).spot_usdc -= amount
    recipient = state.edit(action.destination.lower())
    if action.destinationDex == "spot" and not recipient.unified:
        recipient.spot_usdc += amount
    else:
        recipient.credit("", amount)


def transfer_with_sub_account(state: State, master: str, action: wire.SubAccountTransfer) -> None:
    _refuse_unified(state, master)
    sub_account, amount = action.subAccountUser, Decimal(action.usd).scaleb(-6)
    if state.account(sub_account).master != master:
        raise ActionRejected(f"Invalid sub-account transfer from {master} to {sub_account}")
    _debit(state, master if action.isDeposit else sub_account, amount)
    state.edit(sub_account if action.isDeposit else master).credit("", amount)


def buy_request_weight(state: State, user: str, action: wire.ReserveRequestWeight) -> None:
    _debit(state, user, action.weight * REQUEST_PRICE)


def _debit(state: State, user: str, amount: Decimal) -> None:
    if amount > Pool(state, state.account(user), "").withdrawable:
        raise ActionRejected("Insufficient balance for withdrawal.")
    state.edit(user).credit("", -amount)


def _refuse_unified(state: State, user: str) -> None:
    if state.account(user).unified:
        raise ActionRejected("Action disabled when unified account is active")


def _asset(state: State, asset_id: int) -> Asset:
    if asset_id not in state.markets.by_id:
        raise ActionRejected("Invalid asset.")
    return state.markets.by_id[asset_id]
