"""Rules that hold under every Pakt: the venue's own, and those that keep state bounded and meaningful."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pakt_enclave.case import Action, Basis
from pakt_enclave.hyperliquid.actions import Leg
from pakt_enclave.hyperliquid.ledger import MAX_RESERVATIONS
from pakt_enclave.hyperliquid.market import Market, price_tick
from pakt_enclave.units import E8, VALUE_PER_MICRO, decimal, dollars
from pakt_enclave.windows import DAY_MS
from pakt_proto.limits import MAX_NONCE_LEAD_MS

if TYPE_CHECKING:
    from pakt_enclave.hyperliquid.case import PerpCase

# Far above what the venue takes, and low enough that sizes, prices and their sums fit 64 bits.
_MAX_AMOUNT = 90_000_000_000 * E8
_MAX_NOTIONAL = 10_000_000_000 * E8 * E8


def _refuse(case: PerpCase, limit: object, actual: object, message: str) -> None:
    case.refuse("venue_rule", limit, actual, message, basis=Basis.REQUEST)


def check_nonce(case: PerpCase) -> None:
    nonce, now_ms = case.request.nonce, case.now_ms
    if nonce <= now_ms - 2 * DAY_MS:
        _refuse(
            case,
            now_ms - 2 * DAY_MS + 1,
            nonce,
            "the nonce is 2 days old or more; use the time in milliseconds",
        )
    elif nonce > now_ms + MAX_NONCE_LEAD_MS:
        # The venue keeps the 100 highest nonces, so future ones would lock the key out.
        message = f"the nonce is more than {MAX_NONCE_LEAD_MS // 1000} s ahead; use the time in milliseconds"
        _refuse(case, now_ms + MAX_NONCE_LEAD_MS, nonce, message)
    elif nonce > case.expires_ms:
        _refuse(case, case.expires_ms, nonce, "the nonce is later than the action's expiry")
    elif case.ledger.nonce_is_live(nonce, now_ms):
        _refuse(case, "an unused nonce", nonce, f"a live signature already uses the nonce {nonce}")


def check_amounts(case: PerpCase) -> None:
    request = case.request
    for leg in request.legs:
        _check_leg(case, leg)
    for leg, trigger in request.triggers:
        _check_leg(case, leg)
        _check_price(case, case.markets[leg.asset], trigger.price)
    if request.leverage:
        market = case.markets[request.assets[0]]
        if request.leverage > market.max_leverage:
            _refuse(
                case,
                market.max_leverage,
                request.leverage,
                f"{market.name} allows at most {market.max_leverage}×",
            )


def _check_leg(case: PerpCase, leg: Leg) -> None:
    market = case.markets[leg.asset]
    _check_price(case, market, leg.price)
    if leg.size % market.lot:
        lot, size = decimal(market.lot, 8), decimal(leg.size, 8)
        _refuse(case, lot, size, f"the size {size} is not a multiple of {market.name}'s lot of {lot}")
    if leg.size > _MAX_AMOUNT or leg.price > _MAX_AMOUNT or leg.size * leg.price > _MAX_NOTIONAL:
        limit, actual = _MAX_NOTIONAL // VALUE_PER_MICRO, leg.size * leg.price // VALUE_PER_MICRO
        _refuse(case, limit, actual, "the size or price is beyond what the venue takes")


def _check_price(case: PerpCase, market: Market, price: int) -> None:
    tick = price_tick(price, market.size_decimals)
    if price % tick:
        step, actual = decimal(tick, 8), decimal(price, 8)
        _refuse(case, step, actual, f"the price {actual} is not a multiple of {market.name}'s tick of {step}")


def check_capacity(case: PerpCase) -> None:
    request = case.request
    added = len(request.opening_legs) + len(request.cancels) + bool(request.leverage)
    total = len(case.reserved.entries()) + added
    if added and total > MAX_RESERVATIONS:
        message = f"{total} signed actions would be awaiting expiry, and the limit is {MAX_RESERVATIONS}"
        case.refuse("reservation_limit", MAX_RESERVATIONS, total, message)
    if case.action is Action.OPEN:
        for pool in case.touched:
            if pool.equity <= 0:
                equity = pool.equity // VALUE_PER_MICRO
                message = case.about_pool(pool, f"equity after fees comes to {dollars(equity)}")
                case.refuse("positive_equity", 1, equity, message)
