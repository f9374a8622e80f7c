"""What neither Hyperliquid's documentation nor a recording settles. `make conformance` probes each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unconfirmed:
    # Stops and take-profits
    partial_ioc_keeps_children: bool = False
    position_tpsl_scales: bool = False
    position_tpsl_replaces: bool = False
    cancel_takes_siblings: bool = False
    reduce_only_displaces_triggers: bool = False
    limit_binds_market_trigger: bool = False
    # Sizes and prices
    full_close_escapes_minimum: bool = True
    minimum_valued_at_mark: bool = False
    far_prices_rejected: bool = False
    orders_reduce_withdrawable: bool = True
    # Signers
    valid_at_expiry: bool = True
    far_expiry_rejected: bool = False
    agent_funds_sub_accounts: bool = True
    agent_buys_request_weight: bool = True
    # Reads
    all_perp_metas_has_contexts: bool = False
    post_costs_weight: bool = True
