"""The Pakts that owners choose among. Each lets another limit bind first on a $1,000 account."""

from pakt import drafting
from tests.kit import USD, asset, minimal

BUILDER = "0x" + "b1" * 20
COINS = ("BTC", "ETH", "PAXG")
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
_VARIANTS = {
    "leverage": _SLOW | {"leverage_cap": {"max_centi_x": 150}},
    "exposure": {"total_exposure_cap": {"max_usd_micro": 1_200 * USD}, "builder_fee": None},
    "margin": {"liquidity_reserve": {"min_bps": 8_000}},
    "floors": _SLOW | {"health_floor": {"min_bps": 250_000}, "equity_floor": {"floor_usd_micro": 975 * USD}},
    "budgets": {
        "rate_limit": {"max_actions": 5, "window_secs": WINDOW_SECS},
        "daily_open_volume_cap": {"max_usd_micro": 4_000 * USD},
        "allowed_sides": {"sides": ["long"]},
        "exit_allowance": None,
        "protective_orders": None,
        "leverage_setting_cap": None,
    },
    "stops": {"require_stop_loss": {}, "total_exposure_cap": {"max_usd_micro": 2_000 * USD}},
}
NAMES = tuple(_VARIANTS)


RECIPIENT = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"
_WALLET = {
    "bitcoin_recipients": {"addresses": [RECIPIENT]},
    "allowance_cap": {"max_tokens_micro": 400 * USD},
    "daily_gas_cost_cap": {"max_usd_micro": 30 * USD},
    "daily_tokens_out_cap": {"max_tokens_micro": 200 * USD},
}


def draft(name, chain, assets):
    """Ethereum has one Pakt, whatever the name."""
    if chain == "ethereum_mainnet":
        template = drafting.load_draft("usdt-gateway")
        return template | {
            "constraints": [each | _WALLET.get(each["kind"], {}) for each in template["constraints"]]
        }
    allowed = {"assets": [asset(index, chain) for index in assets]}
    return minimal(allowed_assets=allowed, **_COMMON | _VARIANTS[name])
