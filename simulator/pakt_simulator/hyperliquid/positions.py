"""How fills and settings change a position and the collateral behind it."""

from dataclasses import replace
from decimal import Decimal

from pakt_simulator.hyperliquid.ledger import Account, Fill, Leverage, Order, Position
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import ZERO


def book_fill(state: State, user: str, order: Order, size: Decimal, price: Decimal, crossed: bool) -> None:
    account, asset = state.edit(user), state.markets.by_name[order.coin]
    start = account.size(asset.name)
    closing = min(size, account.reducible(asset.name, order.is_buy))
    builder_fee = round(size * price * order.builder_fee / 100_000, 6)
    rate = (state.taker_rate if crossed else state.maker_rate) * asset.fee_multiplier
    fee = ZERO if order.liquidation else round(size * price * rate, 6) + builder_fee
    closed_pnl = reduce(account, asset, closing, price) if closing else ZERO
    # Of an order that turns the position round, the new one's margin pays only for its own part.
    opening_fee = round(fee * (size - closing) / size, 6)
    account.credit(asset.dex, opening_fee - fee)
    if size > closing:
        increase(account, asset, (size - closing) * order.direction, price, opening_fee)
    account.volume += size * price
    fill = Fill(state.next_id(), order, price, size, start, closed_pnl, fee, builder_fee, crossed, state.now)
    state.add_fill(user, fill)


def reduce(account: Account, asset: Asset, size: Decimal, price: Decimal) -> Decimal:
    """Closes `size` of the position and returns the realised profit."""
    position = account.positions[asset.name]
    closed = size.copy_sign(position.size)
    raw_usd = position.isolated_raw_usd
    released = ZERO if raw_usd is None else raw_usd * (closed / position.size)
    account.credit(asset.dex, closed * price + released)
    if closed == position.size:
        del account.positions[asset.name]
    else:
        kept = None if raw_usd is None else raw_usd - released
        account.positions[asset.name] = Position(
            position.size - closed, position.entry_price, kept, position.funding_since_open
        )
    return closed * (price - position.entry_price)


def increase(account: Account, asset: Asset, size: Decimal, price: Decimal, fee: Decimal = ZERO) -> None:
    """Adds a signed `size` to a position that is flat or on the same side."""
    leverage = account.leverage(asset)
    held = account.positions.get(asset.name) or Position(ZERO, price)
    total, cost = held.size + size, size * price
    entry_price = (held.size * held.entry_price + cost) / total
    if leverage.cross:
        account.credit(asset.dex, -cost - fee)
        account.positions[asset.name] = Position(total, entry_price, None, held.funding_since_open)
    else:
        margin = abs(cost) / leverage.value
        account.credit(asset.dex, -margin)
        raw_usd = (held.isolated_raw_usd or ZERO) + margin - cost - fee
        account.positions[asset.name] = Position(total, entry_price, raw_usd, held.funding_since_open)


def place(state: State, account: Account, asset: Asset, size: Decimal, entry: Decimal, cross: bool) -> None:
    """Replaces a position, leaving equity at today's mark as it was."""
    mark = state.mark(asset)
    if held := account.size(asset.name):
        reduce(account, asset, abs(held), mark)
    if size:
        account.leverages[asset.name] = Leverage(account.leverage(asset).value, cross)
        increase(account, asset, size, mark)
        account.positions[asset.name] = replace(account.positions[asset.name], entry_price=entry)
