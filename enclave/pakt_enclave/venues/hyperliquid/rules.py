"""Rules that hold under every Pakt: the venue's own, and those that keep state bounded and meaningful."""

from msgspec.structs import replace

from pakt_enclave.constraints.base import Breaches
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.model.windows import DAY_MS
from pakt_enclave.perps.actions import Leg, MoveMargin, Open, ScheduleCancel, SetLeverage, Trigger
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import Market
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.perps.reservations import MAX_RESERVATIONS
from pakt_enclave.units import E8, decimal, dollars, micro_down
from pakt_enclave.venues.hyperliquid.ids import tick_e8
from pakt_proto.limits import MAX_NONCE_LEAD_MS, WINDOW_GRACE_MS

# Far above what the venue takes, and low enough that sizes, prices and their sums fit 64 bits.
_MAX_AMOUNT_E8 = 90_000_000_000 * E8
_MAX_NOTIONAL_E16 = 10_000_000_000 * E8 * E8
# Past this the oldest is forgotten. That risks only a duplicate, which the venue rejects.
_MAX_NONCES = 512


def _venue_rule(limit: object, actual: object, message: str) -> Breach:
    return Breach("venue_rule", limit, actual, message, Basis.REQUEST)


def check_nonce(nonce: int, proposed: ProposedPerps) -> Breaches:
    now_ms = proposed.now_ms
    if nonce <= now_ms - 2 * DAY_MS:
        message = "the nonce is 2 days old or more; use the time in milliseconds"
        yield _venue_rule(now_ms - 2 * DAY_MS + 1, nonce, message)
    elif nonce > now_ms + MAX_NONCE_LEAD_MS:
        # The venue keeps the 100 highest nonces, so future ones would lock the key out.
        message = f"the nonce is more than {MAX_NONCE_LEAD_MS // 1000} s ahead; use the time in milliseconds"
        yield _venue_rule(now_ms + MAX_NONCE_LEAD_MS, nonce, message)
    elif nonce > proposed.expires_ms:
        yield _venue_rule(proposed.expires_ms, nonce, "the nonce is later than the action's expiry")
    elif _is_live(nonce, proposed.facts.ledger, now_ms):
        yield _venue_rule("an unused nonce", nonce, f"a live signature already uses the nonce {nonce}")


def _is_live(nonce: int, ledger: Ledger, now_ms: int) -> bool:
    return nonce in ledger.nonces and any(
        used == nonce and expires_ms + WINDOW_GRACE_MS >= now_ms
        for used, expires_ms in zip(ledger.nonces, ledger.nonce_expiries_ms, strict=True)
    )


def with_nonce(ledger: Ledger, nonce: int, expires_ms: int, now_ms: int) -> Ledger:
    expiries_ms = ledger.nonce_expiries_ms
    first = max(0, len(expiries_ms) - _MAX_NONCES + 1)
    while first < len(expiries_ms) and expiries_ms[first] + WINDOW_GRACE_MS < now_ms:
        first += 1
    return replace(
        ledger, nonces=[*ledger.nonces[first:], nonce], nonce_expiries_ms=[*expiries_ms[first:], expires_ms]
    )


def check_amounts(proposed: ProposedPerps) -> Breaches:
    action, order = proposed.action, proposed.order
    if order:
        for leg in order.legs:
            yield from _check_order(leg, proposed.markets[leg.asset])
        for trigger in order.triggers:
            yield from _check_order(trigger, proposed.markets[trigger.asset])
            yield from _check_price(trigger.trigger_e8, proposed.markets[trigger.asset])
    elif isinstance(action, SetLeverage):
        market = proposed.markets[action.asset]
        if action.leverage > market.max_leverage:
            message = f"{market.name} allows at most {market.max_leverage}×"
            yield _venue_rule(market.max_leverage, action.leverage, message)
        if market.isolated_only and not action.isolated:
            yield _venue_rule("isolated", "cross", f"{market.name} allows only isolated margin")
    elif isinstance(action, ScheduleCancel) and action.at_ms and action.at_ms > proposed.now_ms + DAY_MS:
        # A later Pakt that requires stops has to wait it out.
        yield _venue_rule(
            proposed.now_ms + DAY_MS, action.at_ms, "the cancel is scheduled more than a day ahead"
        )


def _check_order(order: Leg | Trigger, market: Market) -> Breaches:
    yield from _check_price(order.price_e8, market)
    if order.size_e8 % market.lot_e8:
        lot, size = decimal(market.lot_e8, 8), decimal(order.size_e8, 8)
        yield _venue_rule(lot, size, f"the size {size} is not a multiple of {market.name}'s lot of {lot}")
    notional_e16 = order.size_e8 * order.price_e8
    if order.size_e8 > _MAX_AMOUNT_E8 or order.price_e8 > _MAX_AMOUNT_E8 or notional_e16 > _MAX_NOTIONAL_E16:
        message = "the size or price is beyond what the venue takes"
        yield _venue_rule(micro_down(_MAX_NOTIONAL_E16), micro_down(notional_e16), message)


def _check_price(price_e8: int, market: Market) -> Breaches:
    step_e8 = tick_e8(price_e8, market.lot_e8)
    if price_e8 % step_e8:
        step, actual = decimal(step_e8, 8), decimal(price_e8, 8)
        yield _venue_rule(
            step, actual, f"the price {actual} is not a multiple of {market.name}'s tick of {step}"
        )


def check_capacity(proposed: ProposedPerps) -> Breaches:
    total = len(proposed.reserved.all())
    # A stop is never refused for room. Rate limit and expiry bound how many can be reserved.
    if total > MAX_RESERVATIONS and proposed.own.all() and not proposed.own.stops:
        message = f"{total} signed actions would be awaiting expiry, and the limit is {MAX_RESERVATIONS}"
        yield Breach("reservation_limit", MAX_RESERVATIONS, total, message)
    for pool in (
        proposed.pools if isinstance(proposed.order, Open) or isinstance(proposed.action, MoveMargin) else ()
    ):
        if pool.equity_e16 <= 0:
            equity_usd_micro = micro_down(pool.equity_e16)
            message = proposed.about_pool(pool, f"equity after fees comes to {dollars(equity_usd_micro)}")
            yield Breach("positive_equity", 1, equity_usd_micro, message)
