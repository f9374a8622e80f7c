"""Hourly funding payments."""

from dataclasses import replace
from decimal import Decimal

from pakt_simulator.hyperliquid.ledger import FundingPayment
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import HOUR_MS, ZERO


def take_hours_due(state: State) -> int:
    """How many full hours have struck since the last call."""
    ledger, hour = state.ledger, state.now // HOUR_MS
    last = hour if ledger.funded_hour is None else ledger.funded_hour
    ledger.funded_hour = max(last, hour)
    return ledger.funded_hour - last


def charge(state: State, user: str, hours: int) -> None:
    """Every call settles funding first, so sizes, marks and rates were the same in all of these hours."""
    for coin in list(state.account(user).positions):
        asset = state.markets.by_name[coin]
        if rate := state.funding(asset, state.now):
            _pay(state, user, asset, rate, hours)


def _pay(state: State, user: str, asset: Asset, rate: Decimal, hours: int) -> None:
    account = state.edit(user)
    position = account.positions[asset.name]
    paid = round(position.size * state.mark(asset) * rate, 6) * hours
    isolated_raw_usd = position.isolated_raw_usd
    if isolated_raw_usd is None:
        account.credit(asset.dex, -paid)
    else:
        isolated_raw_usd -= paid
    account.positions[asset.name] = replace(
        position,
        isolated_raw_usd=isolated_raw_usd,
        funding_since_open=position.funding_since_open + paid,
        funding_since_change=position.funding_since_change + paid,
    )
    account.funding_paid[asset.name] = account.funding_paid.get(asset.name, ZERO) + paid
    time = state.now - state.now % HOUR_MS
    state.add_payment(
        user, FundingPayment(state.next_id(), asset.name, position.size, rate, paid, hours, time)
    )
