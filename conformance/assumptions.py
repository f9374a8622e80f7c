"""What the venue documents or others have observed, and Pakt relies on. Each probe should return True."""

from decimal import Decimal

from conformance.account import ProbeAccount, accepted

NOOP = {"type": "noop"}


def a_nonce_works_once(account: ProbeAccount) -> bool:
    request = account.signed(NOOP)
    accepted(account.post("/exchange", request))
    return bool(account.post("/exchange", request)["status"] == "err")


def an_expired_action_is_rejected(account: ProbeAccount) -> bool:
    return bool(account.send(NOOP, expires_after=account.clock_ms() - 60_000)["status"] == "err")


def an_ioc_never_rests(account: ProbeAccount) -> bool:
    account.attempt(account.limit(account.unit, 0.9, "Ioc"))
    return not account.orders()


def a_frontend_market_order_never_rests(account: ProbeAccount) -> bool:
    account.attempt(account.limit(account.unit, 0.9, "FrontendMarket"))
    return not account.orders()


def reduce_only_never_opens(account: ProbeAccount) -> bool:
    account.attempt(account.market(account.unit, reduce_only=True))
    return account.position() == 0


def an_oversize_close_is_clipped(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    account.attempt(account.market(-2 * account.unit, reduce_only=True))
    return account.position() == 0


def a_position_stop_is_listed_with_size_zero(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    account.place(account.exit_trigger(Decimal(0), 0.9), grouping="positionTpsl")
    return [(Decimal(row["sz"]), row["isPositionTpsl"]) for row in account.stops()] == [(Decimal(0), True)]


def a_waiting_stop_is_listed_under_its_parent_and_goes_with_it(account: ProbeAccount) -> bool:
    account.place(
        account.limit(account.unit, 0.9), account.exit_trigger(account.unit, 0.8), grouping="normalTpsl"
    )
    parent = next(row for row in account.orders() if not row["isTrigger"])
    account.cancel(parent["oid"])
    return len(parent["children"]) == 1 and not account.orders()


def a_fast_cancel_spares_a_stop(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    account.place(account.exit_trigger(account.unit, 0.9))
    account.cancel(account.stops()[0]["oid"], f=True)
    return bool(account.stops())


def a_missing_order_spoils_no_other_cancel(account: ProbeAccount) -> bool:
    gone = account.rest_bid()
    account.cancel(gone)
    account.cancel(gone, account.rest_bid())
    return not account.orders()


def a_modify_gives_a_new_oid(account: ProbeAccount) -> bool:
    oid = account.rest_bid()
    accepted(account.send({"type": "modify", "oid": oid, "order": account.limit(account.unit, 0.85)}))
    return [row["oid"] != oid for row in account.orders()] == [True]


def a_modify_of_a_missing_order_places_nothing(account: ProbeAccount) -> bool:
    gone = account.rest_bid()
    account.cancel(gone)
    account.send({"type": "modify", "oid": gone, "order": account.limit(account.unit, 0.85)})
    return not account.orders()


def a_modify_never_trades_at_once(account: ProbeAccount) -> bool:
    account.send({"type": "modify", "oid": account.rest_bid(), "order": account.limit(account.unit, 1.03)})
    return account.position() == 0


ASSUMPTIONS = (
    a_nonce_works_once,
    an_expired_action_is_rejected,
    an_ioc_never_rests,
    a_frontend_market_order_never_rests,
    reduce_only_never_opens,
    an_oversize_close_is_clipped,
    a_position_stop_is_listed_with_size_zero,
    a_waiting_stop_is_listed_under_its_parent_and_goes_with_it,
    a_fast_cancel_spares_a_stop,
    a_missing_order_spoils_no_other_cancel,
    a_modify_gives_a_new_oid,
    a_modify_of_a_missing_order_places_nothing,
    a_modify_never_trades_at_once,
)
