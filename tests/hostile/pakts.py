"""The Pakts that owners choose among. Each lets another limit bind first on a $1,000 account."""

from tests.kit import USD, asset, minimal

BUILDER = "0x" + "b1" * 20
COINS = ("BTC", "ETH", "PAXG")
WINDOW_SECS = 60

_COMMON = {
    "heartbeat_config": {"max_staleness_secs": 30},
    "expiry_config": {"delta_secs": 90},
    "effective_rate_collar": {"min_rate_micro": 990_000, "max_rate_micro": 1_010_000},
    "trade_size_cap": {"max_usd_micro": 600 * USD},
    "rate_limit": {"max_actions": 20, "window_secs": WINDOW_SECS},
    "exit_allowance": {"max_slippage_bps": 300, "max_actions": 4},
    "leverage_setting_cap": {"max_x": 10},
    "protective_orders": {"max_slippage_bps": 300},
    "builder_fee": {"address": BUILDER, "max_fee_tenths_bp": 50},
}
_SLOW = {"heartbeat_config": {"max_staleness_secs": 900}, "expiry_config": {"delta_secs": 1200}}
_VARIANTS = {
    "leverage": _SLOW | {"leverage_cap": {"max_centi_x": 150}},
    "exposure": {"total_exposure_cap": {"max_usd_micro": 1_200 * USD}, "builder_fee": None},
    "margin": {"liquidity_reserve": {"min_bps": 6_000}, "leverage_cap": {"max_centi_x": 400}},
    "floors": _SLOW | {"health_floor": {"min_bps": 250_000}, "equity_floor": {"floor_usd_micro": 960 * USD}},
    "budgets": {
        "rate_limit": {"max_actions": 5, "window_secs": WINDOW_SECS},
        "daily_open_volume_cap": {"max_usd_micro": 3_000 * USD},
        "allowed_sides": {"sides": ["long"]},
        "exit_allowance": None,
        "protective_orders": None,
        "leverage_setting_cap": None,
    },
    "stops": {"require_stop_loss": {}, "total_exposure_cap": {"max_usd_micro": 2_000 * USD}},
}
NAMES = tuple(_VARIANTS)


def draft(name, assets, testnet):
    chain = "hyperliquid_testnet" if testnet else "hyperliquid_mainnet"
    allowed = {"assets": [asset(index, chain) for index in assets]}
    return minimal(allowed_assets=allowed, **_COMMON | _VARIANTS[name])
