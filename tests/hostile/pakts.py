"""The Pakts that owners choose among. Each lets another limit bind first on a $1,000 account.

The shipped templates are among them, changed only to name the run's network, markets and sub-account.
"""

from tests.drafting.draft_kit import edited
from tests.kit import USD, asset, minimal

BUILDER = "0x" + "b1" * 20
# A run trades one of these sets. xyz is a HIP-3 dex, and its HOOD allows only isolated margin.
MAIN_COINS, HIP3_COINS = ("BTC", "ETH", "PAXG"), ("BTC", "ETH", "xyz:GOLD")
ISOLATED_ONLY_COINS = ("BTC", "xyz:GOLD", "xyz:HOOD")
WINDOW_SECS = 60

_COMMON = {
    "heartbeat_config": {"max_staleness_secs": 30},
    "expiry_config": {"delta_secs": 90},
    "effective_rate_collar": {"min_rate_micro": 990_000, "max_rate_micro": 1_010_000},
    "trade_size_cap": {"max_usd_micro": 600 * USD},
    "rate_limit": {"max_actions": 30, "window_secs": WINDOW_SECS},
    "exit_allowance": {"max_slippage_bps": 300, "max_actions": 6},
    "leverage_setting_cap": {"max_x": 10},
    "protective_orders": {"max_slippage_bps": 300},
    "builder_fee": {"address": BUILDER, "max_fee_tenths_bp": 50},
}
_SLOW = {"heartbeat_config": {"max_staleness_secs": 900}, "expiry_config": {"delta_secs": 1200}}
_QUOTING = {"resting_orders": {"max_orders": 20}, "sized_triggers": {}}
_VARIANTS = {
    "leverage": _SLOW | {"leverage_cap": {"max_centi_x": 150}},
    "exposure": {"total_exposure_cap": {"max_usd_micro": 1_200 * USD}, "builder_fee": None},
    "margin": {"liquidity_reserve": {"min_bps": 8_000}},
    "floors": _SLOW | {"health_floor": {"min_bps": 400_000}, "equity_floor": {"floor_usd_micro": 960 * USD}},
    "budgets": {
        "rate_limit": {"max_actions": 5, "window_secs": WINDOW_SECS},
        "daily_open_volume_cap": {"max_usd_micro": 4_000 * USD},
        "allowed_sides": {"sides": ["long"]},
        "exit_allowance": None,
        "protective_orders": None,
        "leverage_setting_cap": None,
    },
    "stops": {"require_stop_loss": {}, "total_exposure_cap": {"max_usd_micro": 2_000 * USD}},
    "opens": {
        "open_size_cap": {"max_usd_micro": 400 * USD},
        "liquidation_distance": {"min_bps": 6_000},
        "funding_rate_cap": {"max_micro_per_hour": 50},
    },
    "total loss": {"total_loss_cap": {"max_usd_micro": 75 * USD}},
    "stopped losses": _SLOW | {"require_stop_loss": {}, "daily_loss_cap": {"max_usd_micro": 120 * USD}},
    "daily loss": _SLOW | {"daily_loss_cap": {"max_usd_micro": 60 * USD}},
    "quotes": {
        "resting_orders": {"max_orders": 5},
        "total_exposure_cap": {"max_usd_micro": 1_500 * USD},
        "rate_limit": {"max_actions": 12, "window_secs": WINDOW_SECS},
        "protective_orders": None,
    },
    "resting stops": _SLOW
    | _QUOTING
    | {"require_stop_loss": {}, "daily_loss_cap": {"max_usd_micro": 150 * USD}},
    "isolated": _SLOW
    | _QUOTING
    | {
        "isolated_margin": {},
        "leverage_cap": {"max_centi_x": 200},
        "health_floor": {"min_bps": 50_000},
        "liquidation_distance": {"min_bps": 1_500},
    },
    "isolated stops": _QUOTING
    | {
        "isolated_margin": {},
        "require_stop_loss": {},
        "total_loss_cap": {"max_usd_micro": 200 * USD},
    },
}
_TEMPLATES = ("balanced", "cautious", "aggressive", "perps-agent", "bot")
NAMES = (*_VARIANTS, *_TEMPLATES)
# The one Pakt that ends, and how long after its activation.
ENDING, LIFE_SECS = "opens", 600

RECIPIENT = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"
_WALLET = {
    "bitcoin_recipients": {"addresses": [RECIPIENT]},
    "allowance_cap": {"max_tokens_micro": 400 * USD},
    "daily_gas_cost_cap": {"max_usd_micro": 30 * USD},
    "daily_tokens_out_cap": {"max_tokens_micro": 200 * USD},
}


def draft(name, chain, assets, sub_account=None):
    """Ethereum has one Pakt, whatever the name."""
    if chain == "ethereum_mainnet":
        return edited("usdt-gateway", **_WALLET)
    own = {"allowed_assets": {"assets": [asset(index, chain) for index in assets]}}
    if sub_account:
        own["sub_account"] = {"address": sub_account}
    if name in _TEMPLATES:
        return edited(name, **own)
    return minimal(**own | _COMMON | _VARIANTS[name])


def is_isolated(name):
    return name == "bot" or "isolated_margin" in own_kinds(name)


def own_kinds(name):
    """Those that this Pakt is there to try."""
    return {kind for kind, fields in _VARIANTS.get(name, {}).items() if fields is not None}


def all_kinds():
    return {kind for variant in (_COMMON, *_VARIANTS.values()) for kind in variant} | {"sub_account"}
