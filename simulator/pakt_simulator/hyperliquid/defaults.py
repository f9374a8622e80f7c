"""The markets and fees of a venue without recordings. Coins named SIM<slot> are invented."""

from decimal import Decimal
from functools import cache

from pakt_simulator.hyperliquid.markets import NO_CROSS, Dex, Markets, context_at
from pakt_simulator.hyperliquid.values import Json

TAKER_RATE = "0.00045"
MAKER_RATE = "0.00015"
SPOT_TOKENS = {0: "USDC", 1: "PURR", 360: "USDH"}

_MAIN_SLOTS = 192
# Table id: leverage, the notional at which the upper tier starts, and the leverage there.
_TIERED = {
    51: (10, 3_000_000, 5),
    54: (20, 70_000_000, 10),
    55: (25, 100_000_000, 15),
    56: (40, 150_000_000, 20),
}

_Market = tuple[Json, Decimal]


@cache
def default_markets(testnet: bool, dex_count: int | None = None) -> Markets:
    """Dexes beyond the default three are named after their number, from `d3`."""
    dexes = default_dexes(testnet)
    if dex_count is not None and dex_count < 1:
        raise ValueError(f"a venue has at least one dex, not {dex_count}")
    dexes += [invented_dex(f"d{number}") for number in range(len(dexes), dex_count or 0)]
    return Markets(dexes[:dex_count])


def default_dexes(testnet: bool) -> list[Dex]:
    btc, eth, sol = (3, 4, 0) if testnet else (0, 1, 5)
    named = {
        btc: _market("BTC", 5, 40, 60_000, marginTableId=56),
        eth: _market("ETH", 4, 25, 3_000, marginTableId=55),
        sol: _market("SOL", 2, 20, 150, marginTableId=54),
        187: _market("PAXG", 3, 10, 4_470, marginTableId=51),
        188: _market("SIMISO", 1, 3, 20, onlyIsolated=True, marginMode="strictIsolated"),
    }
    main = _dex(None, [named.get(slot) or _filler(slot) for slot in range(_MAIN_SLOTS)])
    main.meta["marginTables"] += [
        [table_id, margin_table(f"tiered {low}x", (0, low), (bound, high))]
        for table_id, (low, bound, high) in _TIERED.items()
    ]
    xyz = [
        _market("xyz:XYZ100", 4, 30, 25_000, growthMode="enabled", deployerFeeScale="1.0"),
        _market("xyz:TSLA", 3, 20, 400, growthMode="enabled", deployerFeeScale="1.0"),
        _market("xyz:NVDA", 3, 20, 180, growthMode="enabled", deployerFeeScale="1.0"),
        _market("xyz:GOLD", 4, 25, 4_470, deployerFeeScale="1.0"),
        _market("xyz:HOOD", 3, 10, 100, growthMode="enabled", deployerFeeScale="1.0", **NO_CROSS),
    ]
    flx = [_market("flx:OIL", 2, 10, 70, deployerFeeScale="1.0")]
    return [main, _dex(dex_entry("xyz"), xyz), _dex(dex_entry("flx"), flx, token=360)]


def invented_dex(name: str) -> Dex:
    """Margined in USDC, with the one market NAME:SIM0."""
    return _dex(dex_entry(name), [_market(f"{name}:SIM0", 2, 10, 100, deployerFeeScale="1.0")])


def empty_dex(entry: Json) -> Dex:
    return _dex(entry, [])


def dex_entry(name: str) -> Json:
    return {
        "name": name,
        "fullName": name.upper(),
        "deployer": "0x" + name.encode().hex()[:40].rjust(40, "0"),
        "oracleUpdater": None,
        "feeRecipient": None,
        "assetToStreamingOiCap": [],
        "subDeployers": [],
        "deployerFeeScale": "1.0",
        "lastDeployerFeeScaleChangeTime": "1970-01-01T00:00:00",
        "assetToFundingMultiplier": [],
        "assetToFundingInterestRate": [],
    }


def margin_table(description: str, *tiers: tuple[int, int]) -> Json:
    rows = [{"lowerBound": f"{bound}.0", "maxLeverage": leverage} for bound, leverage in tiers]
    return {"description": description, "marginTiers": rows}


def spot_meta() -> Json:
    tokens = [
        {
            "name": name,
            "szDecimals": 2 if index else 8,
            "weiDecimals": 8,
            "index": index,
            "tokenId": f"0x{index:032x}",
            "isCanonical": index < 2,
            "evmContract": None,
            "fullName": None,
            "deployerTradingFeeShare": "0.0",
        }
        for index, name in SPOT_TOKENS.items()
    ]
    pair = {"tokens": [1, 0], "name": "PURR/USDC", "index": 0, "isCanonical": True}
    return {"universe": [pair], "tokens": tokens}


def spot_contexts() -> list[Json]:
    """Clients load the spot markets at their start. None can be traded here."""
    prices = dict.fromkeys(("prevDayPx", "markPx", "midPx"), "0.2")
    supply = dict.fromkeys(("circulatingSupply", "totalSupply"), "600000000.0")
    return [{"coin": "PURR/USDC", "dayNtlVlm": "0.0", "dayBaseVlm": "0.0"} | prices | supply]


def user_fees() -> Json:
    no_staking = {"bpsOfMaxSupply": "0.0", "discount": "0.0"}
    return {
        "dailyUserVlm": [],
        "feeSchedule": {
            "cross": TAKER_RATE,
            "add": MAKER_RATE,
            "spotCross": "0.0007",
            "spotAdd": "0.0004",
            "tiers": {"vip": [], "mm": []},
            "referralDiscount": "0.04",
            "stakingDiscountTiers": [no_staking],
        },
        "userCrossRate": TAKER_RATE,
        "userAddRate": MAKER_RATE,
        "userSpotCrossRate": "0.0007",
        "userSpotAddRate": "0.0004",
        "activeReferralDiscount": "0.0",
        "trial": None,
        "feeTrialEscrow": "0.0",
        "nextTrialAvailableTimestamp": None,
        "stakingLink": None,
        "activeStakingDiscount": no_staking,
    }


def _market(name: str, size_decimals: int, leverage: int, mark: int, **fields: object) -> _Market:
    listing = {"szDecimals": size_decimals, "name": name, "maxLeverage": leverage, "marginTableId": leverage}
    return listing | fields, Decimal(mark)


def _filler(slot: int) -> _Market:
    delisted = {"isDelisted": True} if slot == 3 or (slot > 100 and slot % 10 == 3) else {}
    return _market(f"SIM{slot}", 2, 10 if slot < 100 else 5, 100, **delisted)


def _dex(entry: Json | None, markets: list[_Market], token: int = 0) -> Dex:
    meta = {
        "universe": [listing for listing, _ in markets],
        "marginTables": [[50, margin_table("", (0, 50))]],
        "collateralToken": token,
    }
    return Dex(entry, meta, [context_at(mark, "isDelisted" in listing) for listing, mark in markets])
