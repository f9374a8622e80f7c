"""The markets and the starting account that a directory of recordings implies."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, get_args

from pakt_simulator.hyperliquid import defaults
from pakt_simulator.hyperliquid.errors import skipping_unknown
from pakt_simulator.hyperliquid.ledger import AccountMode, Leverage, Order, Position, Trigger
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Dex, Markets, context_at, dex_of, prices
from pakt_simulator.hyperliquid.recordings import Recordings
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import ZERO, Json, decimal_places, number, positive

_PERPS, _SPOT, _ORDERS = "clearinghouseState", "spotClearinghouseState", "frontendOpenOrders"
_METAS = ("metaAndAssetCtxs", "meta")
_TRIGGER_TYPES = ("Stop Market", "Stop Limit", "Take Profit Market", "Take Profit Limit")


def recorded_state(files: Recordings, testnet: bool) -> State:
    state = State(Markets(_dexes(files, testnet)), testnet)
    state.starting_account.mode = _mode(files)
    for dex in files.dexes("activeAssetData"):
        with files.blame("activeAssetData", dex):
            _load_leverage(state, files.get("activeAssetData", dex))
    for dex in files.dexes(_PERPS):
        with files.blame(_PERPS, dex):
            _load_positions(state, dex, files.get(_PERPS, dex))
    if files.has(_SPOT):
        with files.blame(_SPOT):
            _load_spot(state, files.get(_SPOT))
    for dex in files.dexes(_ORDERS):
        with files.blame(_ORDERS, dex):
            _load_orders(state, files.get(_ORDERS, dex))
    if files.has("userFees"):
        with files.blame("userFees"):
            state.set_fees(files.get("userFees"))
    return state


def _dexes(files: Recordings, testnet: bool) -> list[Dex]:
    dexes = {dex.name: dex for dex in defaults.default_dexes(testnet)}
    default_marks = {
        asset.name: asset.listed_mark for asset in defaults.default_markets(testnet).by_id.values()
    }
    if files.has("perpDexs"):
        with files.blame("perpDexs"):
            _, *entries = files.get("perpDexs")
            dexes = {"": dexes[""]} | {entry["name"]: defaults.empty_dex(entry) for entry in entries}
    for name in files.dexes(*_METAS, _PERPS, "allMids"):
        dex = dexes.setdefault(name, defaults.empty_dex(defaults.dex_entry(name)))
        source = next((kind for kind in _METAS if files.has(kind, name)), None)
        if source:
            with files.blame(source, name):
                _load_meta(dex, files.get(source, name), source == "metaAndAssetCtxs", default_marks)
        if files.has(_PERPS, name):
            with files.blame(_PERPS, name):
                for position in _open_positions(files.get(_PERPS, name)):
                    with skipping_unknown(position):
                        _list_held_coin(dex, position, source)
                dex.assets(0)
        if files.has("allMids", name) and source != "metaAndAssetCtxs":
            with files.blame("allMids", name):
                mids = dict(files.get("allMids", name))
                for listing, context in zip(dex.meta["universe"], dex.contexts, strict=True):
                    with skipping_unknown(listing):
                        context.update(prices(positive(mids[listing["name"]]), "isDelisted" in listing))
    return list(dexes.values())


def _load_meta(dex: Dex, reply: Any, with_contexts: bool, marks: dict[str, Decimal]) -> None:
    if with_contexts:
        dex.meta, dex.contexts = reply
    else:
        dex.meta = reply
        dex.contexts = [
            context_at(marks.get(listing.get("name"), Decimal(100)), "isDelisted" in listing)
            for listing in reply["universe"]
        ]
    dex.assets(0)  # fails here, where the file can be named, if a field is missing


def _list_held_coin(dex: Dex, position: Json, meta_source: str | None) -> None:
    coin, size, universe = position["coin"], _size(position), dex.meta["universe"]
    if dex_of(coin) != dex.name:
        raise ValueError(f"{coin} belongs to another dex")
    context = context_at(positive(position["positionValue"]) / abs(size))
    chosen_leverage = position["leverage"]["value"]
    slot = next((slot for slot, listing in enumerate(universe) if listing.get("name") == coin), len(universe))
    appended = slot == len(universe)
    if appended:
        universe.append({"szDecimals": 0, "name": coin, "maxLeverage": 0})
        dex.contexts.append(context)
    elif meta_source != "metaAndAssetCtxs":
        dex.contexts[slot] = context
    if appended or meta_source is None:
        listing = universe[slot]
        listing["szDecimals"] = max(listing["szDecimals"], decimal_places(size))
        leverage = position.get("maxLeverage") or max(listing["maxLeverage"], chosen_leverage)
        if leverage != listing["maxLeverage"]:
            listing.update(maxLeverage=leverage, marginTableId=_single_tier_table(dex, leverage))


def _single_tier_table(dex: Dex, leverage: int) -> int:
    if leverage < 50:
        return leverage
    tables = dex.meta.setdefault("marginTables", [])
    table_id = 50 if leverage == 50 else 1_000 + leverage
    if table_id not in dict(tables):
        tables.append([table_id, defaults.margin_table("", (0, leverage))])
    return table_id


def _size(position: Json) -> Decimal:
    # Sizes carry the noise of a printed double, which the shortest form of that double drops.
    return number(float(position["szi"]))


def _open_positions(reply: Json) -> list[Json]:
    positions = []
    for held in reply["assetPositions"]:
        with skipping_unknown(held):
            if _size(held["position"]):
                positions.append(held["position"])
    return positions


def _mode(files: Recordings) -> AccountMode:
    if files.has("userAbstraction"):
        with files.blame("userAbstraction"):
            mode: AccountMode = files.get("userAbstraction")
            if not isinstance(mode, str):
                raise TypeError("expected a JSON string")
            # A mode that is unknown here is still reported as recorded.
            return mode if mode in get_args(AccountMode) else "default"
    if files.has(_SPOT):
        with files.blame(_SPOT):
            if "tokenToAvailableAfterMaintenance" in files.get(_SPOT):
                return "unifiedAccount"
    return "default"


def _load_leverage(state: State, record: Json) -> None:
    leverage = record["leverage"]
    setting = Leverage(int(positive(leverage["value"])), leverage["type"] == "cross")
    state.starting_account.leverages[record["coin"]] = setting


def _load_positions(state: State, dex: str, reply: Json) -> None:
    """Keeps the recorded equity and isolated margins, even where the marks are from another day."""
    account = state.starting_account
    account.credit(dex, number(reply["crossMarginSummary"]["accountValue"]))
    for position in _open_positions(reply):
        with skipping_unknown(position):
            _load_position(state, dex, position)


def _load_position(state: State, dex: str, position: Json) -> None:
    account = state.starting_account
    coin, size, entry_price = position["coin"], _size(position), positive(position["entryPx"])
    value = size * state.mark(state.markets.asset(coin))
    _load_leverage(state, position)
    raw_usd = None
    if account.leverages[coin].cross:
        account.credit(dex, -value)
    else:
        raw_usd = number(position["marginUsed"]) - value
    account.positions[coin] = Position(size, entry_price, raw_usd)


def _load_spot(state: State, reply: Json) -> None:
    account = state.starting_account
    totals = {}
    for balance in reply["balances"]:
        with skipping_unknown(balance):  # outcome shares have no token
            totals[balance["token"]] = number(balance["total"])
    if account.unified:
        for token, dex in {dex.token: dex.name for dex in reversed(state.markets.dexes.values())}.items():
            if shortfall := totals.get(token, ZERO) - Pool(state, account, dex).equity:
                account.credit(dex, shortfall)


def _load_orders(state: State, reply: list[Json]) -> None:
    if not isinstance(reply, list):
        raise TypeError("expected a JSON list")
    orders = state.starting_account.orders
    for row in reversed(reply):
        with skipping_unknown(row):  # such as spot, or a market that was not recorded
            order = _order(state, row)
            orders[order.oid] = order
    for row in reply:
        with skipping_unknown(row):
            family = [child["oid"] for child in row.get("children", ()) if child["oid"] in orders]
            for oid in family:
                siblings = tuple(other for other in family if other != oid)
                orders[oid] = replace(orders[oid], waiting_for=row["oid"], siblings=siblings)
    state.ledger.last_id = max([state.ledger.last_id, *orders])


def _order(state: State, row: Json) -> Order:
    kind = row.get("orderType", "Limit")
    trigger = unknown_type = None
    if kind in _TRIGGER_TYPES:
        trigger = Trigger(positive(row["triggerPx"]), "Market" in kind, "sl" if "Stop" in kind else "tp")
    elif kind != "Limit":
        unknown_type = str(kind)
    return Order(
        oid=int(row["oid"]),
        coin=state.markets.asset(row["coin"]).name,
        is_buy=row["side"] == "B",
        price=number(row["limitPx"]),
        size=number(row["sz"]),
        original_size=number(row.get("origSz") or row["sz"]),
        time=row.get("timestamp", 0),
        reduce_only=row["reduceOnly"],
        tif=row.get("tif"),
        cloid=row.get("cloid"),
        trigger=trigger,
        position_tpsl=row.get("isPositionTpsl", False),
        unknown_type=unknown_type,
    )
