"""What is not known of the venue. Each probe has the name of the simulated venue's switch for it."""

import json
import time
from contextlib import closing
from decimal import Decimal

import websocket

from conformance.account import Inconclusive, Json, ProbeAccount, accepted
from conformance.assumptions import NOOP

MAX_ORDER_USD = 200
SETTLE_SECONDS = 2.0  # for what the venue does in a later block
_YEAR_MS = 365 * 86_400_000
_HEAVY_READS = 21  # at a weight of 60, just past a minute's 1,200


def partial_ioc_keeps_children(account: ProbeAccount) -> bool:
    """Needs a best ask that holds less than the order."""
    size = account.size_worth(MAX_ORDER_USD)
    asks = account.info("l2Book", coin=account.coin)["levels"][1]
    if not asks:
        raise Inconclusive("nobody sells")
    parent = account.market(size) | {"p": f"{Decimal(asks[0]['px']).normalize():f}"}
    account.place(parent, account.exit_trigger(size, 0.9), grouping="normalTpsl")
    if account.position() == size:
        raise Inconclusive(f"the best ask held more than ${MAX_ORDER_USD}: try a thinner market")
    return bool(account.stops())


def position_tpsl_scales(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    account.place(account.exit_trigger(account.unit, 0.9), grouping="positionTpsl")
    account.trade(account.unit)
    return Decimal(account.stops()[0]["sz"]) != account.unit


def position_tpsl_replaces(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    for of_mid in (0.9, 0.8):
        account.place(account.exit_trigger(Decimal(0), of_mid), grouping="positionTpsl")
    return len(account.stops()) == 1


def cancel_takes_siblings(account: ProbeAccount) -> bool:
    unit = account.unit
    exits = account.exit_trigger(unit, 0.9), account.exit_trigger(unit, 1.1, "tp")
    account.place(account.market(unit), *exits, grouping="normalTpsl")
    account.cancel(next(row["oid"] for row in account.orders() if row["orderType"].startswith("Take")))
    return not account.stops()


def reduce_only_displaces_triggers(account: ProbeAccount) -> bool:
    account.trade(account.unit)
    account.place(account.exit_trigger(account.unit, 0.9))
    account.place(account.limit(-account.unit, 1.1, reduce_only=True))
    return not account.stops()


def limit_binds_market_trigger(account: ProbeAccount) -> bool:
    """A stop above the mark fires at once, and can fill only below its limit."""
    account.trade(account.unit)
    account.place(account.exit_trigger(account.unit, 1.03))
    time.sleep(SETTLE_SECONDS)
    if account.stops():
        raise Inconclusive("the stop did not fire")
    return account.position() > 0


def full_close_escapes_minimum(account: ProbeAccount) -> bool:
    dust = account.size_worth(5)
    account.trade(account.unit + dust)
    account.trade(-account.unit)
    return not _rejected_for(account, account.market(-dust, reduce_only=True), "minimum value")


def minimum_valued_at_mark(account: ProbeAccount) -> bool:
    return not _rejected_for(account, account.limit(account.unit, 0.5), "minimum value")


def far_prices_rejected(account: ProbeAccount) -> bool:
    return _rejected_for(account, account.limit(10 * account.unit, 0.1), "reference price", "oracle")


def orders_reduce_withdrawable(account: ProbeAccount) -> bool:
    before = account.state()
    if before["assetPositions"] or not Decimal(before["withdrawable"]):
        raise Inconclusive("it needs a standard account with no position")
    account.rest_bid()
    return Decimal(account.state()["withdrawable"]) < Decimal(before["withdrawable"])


def valid_at_expiry(account: ProbeAccount) -> bool:
    """Tells only if the action lands in the very millisecond that it names."""
    expiry = account.info("exchangeStatus")["time"]
    if account.send(NOOP, expires_after=expiry)["status"] == "ok":
        return True
    if account.info("exchangeStatus")["time"] != expiry:
        raise Inconclusive("the venue's time moved on")
    return False


def far_expiry_rejected(account: ProbeAccount) -> bool:
    return bool(account.send(NOOP, expires_after=account.clock_ms() + _YEAR_MS)["status"] == "err")


def agent_funds_sub_accounts(account: ProbeAccount) -> bool:
    sub_accounts = account.info("subAccounts", user=account.address)
    if not sub_accounts:
        raise Inconclusive("it needs a sub-account")
    transfer = {"type": "subAccountTransfer", "subAccountUser": sub_accounts[0]["subAccountUser"]}
    return _open_to_agents(account, transfer | {"isDeposit": True, "usd": 1_000_000})


def agent_buys_request_weight(account: ProbeAccount) -> bool:
    return _open_to_agents(account, {"type": "reserveRequestWeight", "weight": 1})


def all_perp_metas_has_contexts(account: ProbeAccount) -> bool:
    return isinstance(account.info("allPerpMetas")[0], list)


def post_costs_weight(account: ProbeAccount) -> bool:
    """If so, this uses up the minute's weight."""
    read = {"type": "userRole", "user": account.address}
    account.post("/info", read)
    url = account.url.replace("http", "ws", 1) + "/ws"
    with closing(websocket.create_connection(url, timeout=30)) as socket:
        for number in range(_HEAVY_READS):
            socket.send(
                json.dumps({"method": "post", "id": number, "request": {"type": "info", "payload": read}})
            )
            socket.recv()
    return account.post_once("/info", read).status == 429


def _rejected_for(account: ProbeAccount, leg: Json, *reasons: str) -> bool:
    error = account.attempt(leg)[0].get("error")
    if error and not any(reason in error for reason in reasons):
        raise Inconclusive(error)
    return bool(error)


def _open_to_agents(account: ProbeAccount, action: Json) -> bool:
    agent = account.new_agent()
    time.sleep(SETTLE_SECONDS)
    accepted(account.send(NOOP, key=agent))
    if account.send(action, key=agent)["status"] == "ok":
        return True
    accepted(account.send(action))  # so it was the signer that the venue refused
    return False


QUESTIONS = (
    partial_ioc_keeps_children,
    position_tpsl_scales,
    position_tpsl_replaces,
    cancel_takes_siblings,
    reduce_only_displaces_triggers,
    limit_binds_market_trigger,
    full_close_escapes_minimum,
    minimum_valued_at_mark,
    far_prices_rejected,
    orders_reduce_withdrawable,
    valid_at_expiry,
    far_expiry_rejected,
    agent_funds_sub_accounts,
    agent_buys_request_weight,
    all_perp_metas_has_contexts,
    post_costs_weight,
)
