"""The venue's records in the JSON shapes of `/info`."""

from decimal import Decimal

from pakt_simulator.hyperliquid.ledger import Account, Fill, FundingPayment, Order
from pakt_simulator.hyperliquid.margin import Holding, Pool
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.values import ZERO, ZERO_ADDRESS, Json, text, usd


def clearinghouse(pool: Pool, account: Account, dex: str, time: int) -> Json:
    holdings = sorted((h for h in pool.holdings if h.asset.dex == dex), key=lambda h: h.asset.id)
    cross = [holding for holding in holdings if holding.cross]
    isolated_margin = sum(holding.margin for holding in holdings if not holding.cross)
    # A unified account's collateral is its spot balance: the dex shows only the part in use.
    cross_value = sum((holding.margin for holding in cross), ZERO) if account.unified else pool.cross_equity
    return {
        "marginSummary": _summary(cross_value + isolated_margin, holdings),
        "crossMarginSummary": _summary(cross_value, cross),
        "crossMaintenanceMarginUsed": usd(sum((holding.maintenance for holding in cross), ZERO)),
        "withdrawable": usd(ZERO if account.unified else pool.withdrawable),
        "assetPositions": [{"type": "oneWay", "position": _position(pool, account, h)} for h in holdings],
        "time": time,
    }


def leverage(account: Account, asset: Asset) -> Json:
    setting = account.leverage(asset)
    if setting.cross:
        return {"type": "cross", "value": setting.value}
    position = account.positions.get(asset.name)
    raw_usd = position.isolated_raw_usd if position else None
    return {"type": "isolated", "value": setting.value, "rawUsd": usd(raw_usd or ZERO)}


def ids(order: Order) -> Json:
    return {"oid": order.oid} | ({"cloid": order.cloid} if order.cloid else {})


def order_status(order: Json, status: str, time: int) -> Json:
    return {"order": order, "status": status, "statusTimestamp": time}


def basic_order(order: Order) -> Json:
    shape = _order_core(order) | {"origSz": text(order.original_size)}
    if order.reduce_only:
        shape["reduceOnly"] = True
    if order.cloid:
        shape["cloid"] = order.cloid
    return shape


def frontend_order(order: Order, account: Account) -> Json:
    trigger = order.trigger
    condition, kind = "N/A", "Market" if order.tif == "FrontendMarket" else "Limit"
    if trigger:
        condition = (
            f"Price {'above' if order.fires_above else 'below'} {text(trigger.price).removesuffix('.0')}"
        )
        kind = "Stop" if trigger.tpsl == "sl" else "Take Profit"
        kind += " Market" if trigger.is_market else " Limit"
    return _order_core(order) | {
        "triggerCondition": condition,
        "isTrigger": not order.in_book,
        "triggerPx": text(trigger.price if trigger else ZERO),
        "children": [
            frontend_order(o, account) for o in account.orders.values() if o.waiting_for == order.oid
        ],
        "isPositionTpsl": order.position_tpsl,
        "reduceOnly": order.reduce_only,
        "orderType": order.unknown_type or kind,
        "origSz": text(order.original_size),
        "tif": order.tif,
        "cloid": order.cloid,
    }


def fill(record: Fill, user: str, fee_token: str) -> Json:
    order = record.order
    side, other = ("Long", "Short") if order.is_buy else ("Short", "Long")
    if record.start_position * order.direction >= 0:
        direction = f"Open {side}"
    else:
        direction = f"Close {other}" if record.size <= abs(record.start_position) else f"{other} > {side}"
    shape = {
        "coin": order.coin,
        "px": text(record.price),
        "sz": text(record.size),
        "side": _side(order),
        "time": record.time,
        "startPosition": text(record.start_position),
        "dir": direction,
        "closedPnl": usd(record.closed_pnl),
        "hash": _hash(record),
        "oid": order.oid,
        "crossed": record.crossed,
        "fee": usd(record.fee),
        "tid": record.id,
        "feeToken": fee_token,
        "twapId": None,
    }
    if order.liquidation:
        shape["liquidation"] = {
            "liquidatedUser": user,
            "markPx": text(record.price),
            "method": order.liquidation,
        }
    if record.builder_fee:
        shape["builderFee"] = usd(record.builder_fee)
    if order.cloid:
        shape["cloid"] = order.cloid
    return shape


def trade(record: Fill, user: str) -> Json:
    """The other party is the simulated market, which has no address."""
    order = record.order
    taker_buys = order.is_buy if record.crossed else not order.is_buy
    return {
        "coin": order.coin,
        "side": "B" if taker_buys else "A",
        "px": text(record.price),
        "sz": text(record.size),
        "time": record.time,
        "hash": _hash(record),
        "tid": record.id,
        "users": [user, ZERO_ADDRESS] if order.is_buy else [ZERO_ADDRESS, user],
    }


def funding(payment: FundingPayment) -> Json:
    return {
        "coin": payment.coin,
        "usdc": usd(-payment.paid),
        "szi": text(payment.size),
        "fundingRate": text(payment.rate),
        "nSamples": payment.hours if payment.hours > 1 else None,
    }


def _hash(record: Fill) -> str:
    return f"0x{record.id:064x}"


def _side(order: Order) -> str:
    return "B" if order.is_buy else "A"


def _order_core(order: Order) -> Json:
    return {
        "coin": order.coin,
        "side": _side(order),
        "limitPx": text(order.price),
        "sz": text(order.size),
        "oid": order.oid,
        "timestamp": order.time,
    }


def _summary(account_value: Decimal, holdings: list[Holding]) -> Json:
    return {
        "accountValue": usd(account_value),
        "totalNtlPos": usd(sum((abs(holding.value) for holding in holdings), ZERO)),
        "totalRawUsd": usd(account_value - sum(holding.value for holding in holdings)),
        "totalMarginUsed": usd(sum((holding.margin for holding in holdings), ZERO)),
    }


def _position(pool: Pool, account: Account, holding: Holding) -> Json:
    cost = holding.position.size * holding.position.entry_price
    liquidation_price = pool.liquidation_price(holding)
    return {
        "coin": holding.asset.name,
        "szi": text(holding.position.size),
        "leverage": leverage(account, holding.asset),
        "entryPx": text(holding.position.entry_price),
        "positionValue": usd(abs(holding.value)),
        "unrealizedPnl": usd(holding.value - cost),
        "returnOnEquity": text((holding.value - cost) * holding.leverage / abs(cost)),
        "liquidationPx": None if liquidation_price is None else text(liquidation_price),
        "marginUsed": usd(holding.margin),
        "maxLeverage": holding.asset.max_leverage,
        "cumFunding": {
            "allTime": usd(account.funding_paid.get(holding.asset.name, ZERO)),
            "sinceOpen": usd(holding.position.funding_since_open),
            "sinceChange": usd(holding.position.funding_since_change),
        },
    }
