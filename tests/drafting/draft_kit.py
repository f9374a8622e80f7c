"""Generated drafts, and docs/reference/pakt.md's layout written again on the independent `ssz` package."""

from copy import deepcopy
from functools import partial

import ssz
from coincurve import PrivateKey
from hypothesis import strategies as st
from ssz import sedes

from pakt.drafting import load_draft

CHAINS = {"hyperliquid_mainnet": 1, "hyperliquid_testnet": 2, "ethereum_mainnet": 3}
U64, U32 = 2**64 - 1, 2**32 - 1


def ref(identifier, chain="hyperliquid_mainnet"):
    if isinstance(identifier, int):
        asset, oracle = {"kind": "venue_index", "index": identifier}, "hyperliquid_mark"
    else:
        asset, oracle = {"kind": "erc20", "address": identifier}, "chainlink"
    return {"chain": {"kind": chain}, "asset": asset, "oracle": {"kind": oracle}}


def edited(name="balanced", /, **changes):
    """A template with each named kind's fields changed, the kind added, or (None) removed."""
    draft = load_draft(name)
    entries = {entry["kind"]: entry for entry in draft["constraints"]}
    for kind, fields in deepcopy(changes).items():
        if fields is None:
            del entries[kind]
        else:
            entries.setdefault(kind, {"kind": kind}).update(fields)
    return draft | {"constraints": list(entries.values())}


def _raw(text):
    return bytes.fromhex(text[2:])


def _asset(asset_ref):
    chain, asset = CHAINS[asset_ref["chain"]["kind"]], asset_ref["asset"]
    if asset["kind"] == "erc20":
        return chain, 2, _raw(asset["address"]), 2
    return chain, 1, asset["index"].to_bytes(4, "big"), 1


def _uint(bits, low=0, high=None):
    high = 2**bits - 1 if high is None else high
    usual = st.integers(low, max(low, min(high, 10 ** (bits // 6))))
    return sedes.UInt(bits), int, st.sampled_from([low, high]) | st.integers(low, high) | usual


def _only(address):
    return sedes.ByteVector(20), _raw, st.just(address)


USDT, _HOLDER = "0xdac17f958d2ee523a2206206994597c13d831ec7", "0x0000000000001ff3684f28c67538d4d072c22734"
# P2PKH, P2SH, P2WPKH, P2WSH and Taproot. The last three are BIP-173's and BIP-350's.
BITCOIN_ADDRESSES = [
    "1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa",
    "3J98t1WpEZ73CNmQviecrnyiWrnqRhWNLy",
    "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4",
    "bc1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3qccfmv3",
    "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0",
]
ADDRESSES = st.integers(1, 2**160 - 1).map(lambda number: f"0x{number:040x}")
_PUBKEYS = st.integers(1, 9).map(lambda n: "0x" + PrivateKey.from_int(n).public_key.format().hex())
_ADDRESS = sedes.ByteVector(20), _raw, ADDRESSES
_PUBKEY = sedes.ByteVector(33), _raw, _PUBKEYS
_ASSET = sedes.Container((sedes.uint8, sedes.uint8, sedes.ByteList(32), sedes.uint8))
_CONSTRAINT = sedes.Container((sedes.uint16, sedes.ByteList(128), sedes.ByteList(65536)))
PAKT = sedes.Container((sedes.uint16, sedes.uint64, sedes.List(_CONSTRAINT, 256)))

# kind: number, {field: (SSZ type, JSON value to SSZ value, valid JSON values)}
KINDS = {
    "identity_config": (
        1,
        {
            "agent_key": _ADDRESS,
            "master_key": (
                sedes.List(sedes.ByteVector(20), 1),
                lambda v: [_raw(v)] if v else [],
                st.none() | ADDRESSES,
            ),
        },
    ),
    "oracle_config": (2, {"pubkey": _PUBKEY}),
    "state_source_config": (3, {"pubkey": _PUBKEY, "state_source_id": _uint(64)}),
    "heartbeat_config": (4, {"max_staleness_secs": _uint(32, 1, 86_400)}),
    "expiry_config": (5, {"delta_secs": _uint(32, 1, 86_400)}),
    "margin_mode": (6, {"required_mode": (sedes.uint8, {"cross": 1}.get, st.just("cross"))}),
    "allowed_assets": (
        10,
        {
            "any_on_chain": _uint(8),
            "assets": (sedes.List(_ASSET, 1024), lambda v: sorted(map(_asset, v)), None),
        },
    ),
    "trade_size_cap": (11, {"max_usd_micro": _uint(64, 1)}),
    "rate_limit": (12, {"max_actions": _uint(32, 1), "window_secs": _uint(32, 1, 30 * 86_400)}),
    "effective_rate_collar": (
        13,
        {"min_rate_micro": _uint(64, 1, 10**6), "max_rate_micro": _uint(64, 10**6)},
    ),
    "collateral_movement": (14, {"max_out_usd_micro": _uint(64)}),
    "exit_allowance": (15, {"max_slippage_bps": _uint(16, 1, 9999), "max_actions": _uint(32, 1)}),
    "leverage_cap": (20, {"max_centi_x": _uint(32, 1)}),
    "liquidity_reserve": (21, {"min_bps": _uint(16, 0, 9999)}),
    "health_floor": (22, {"min_bps": _uint(32, 10_000)}),
    "equity_floor": (23, {"floor_usd_micro": _uint(64)}),
    "daily_loss_cap": (24, {"max_usd_micro": _uint(64, 1)}),
    "total_loss_cap": (25, {"max_usd_micro": _uint(64, 1)}),
    "allowed_sides": (
        30,
        {
            "sides": (
                sedes.List(sedes.uint8, 2),
                lambda v: sorted({"long": 1, "short": 2}[side] for side in v),
                st.sampled_from([["long"], ["short"], ["short", "long"]]),
            )
        },
    ),
    "open_size_cap": (31, {"max_usd_micro": _uint(64, 1)}),
    "total_exposure_cap": (32, {"max_usd_micro": _uint(64, 1)}),
    "daily_open_volume_cap": (33, {"max_usd_micro": _uint(64, 1)}),
    "leverage_setting_cap": (34, {"max_x": _uint(8, 1, 50)}),
    "protective_orders": (35, {"max_slippage_bps": _uint(16, 1, 9999)}),
    "require_stop_loss": (36, {}),
    "liquidation_distance": (37, {"min_bps": _uint(16, 1, 9999)}),
    "funding_rate_cap": (38, {"max_micro_per_hour": _uint(32)}),
    "builder_fee": (39, {"address": _ADDRESS, "max_fee_tenths_bp": _uint(16, 0, 100)}),
    "resting_orders": (40, {"max_orders": _uint(16, 1, 1000)}),
    "sized_triggers": (41, {}),
    "isolated_margin": (42, {}),
    "sub_account": (43, {"address": _ADDRESS}),
    "token_spender": (50, {"chain_id": _uint(64, 1, 1), "token": _only(USDT), "spender": _only(_HOLDER)}),
    "allowance_cap": (51, {"max_tokens_micro": _uint(64)}),
    "bitcoin_recipients": (
        52,
        {
            "addresses": (
                sedes.List(sedes.ByteList(90), 64),
                lambda v: sorted(address.encode() for address in v),
                st.lists(st.sampled_from(BITCOIN_ADDRESSES), min_size=1, unique=True),
            )
        },
    ),
    "gas_cost_cap": (53, {"max_usd_micro": _uint(64, 1)}),
    "daily_gas_cost_cap": (54, {"max_usd_micro": _uint(64, 1)}),
    "daily_tokens_out_cap": (55, {"max_tokens_micro": _uint(64, 1)}),
    "price_feed_ages": (56, {f"{coin}_usd_secs": _uint(32, 1, 172_800) for coin in ("btc", "eth", "usdt")}),
}
REQUIRED = {name for name, (number, _) in KINDS.items() if number <= 5} | {"effective_rate_collar"}
SCOPABLE = [
    "trade_size_cap",
    "effective_rate_collar",
    "allowed_sides",
    "open_size_cap",
    "leverage_setting_cap",
]


def reference_value(draft):
    """The draft as a value of PAKT."""
    rows = []
    for entry in draft["constraints"]:
        number, fields = KINDS[entry["kind"]]
        values = {"window_secs": 60, "any_on_chain": 0} | entry
        if entry.get("assets") == "any":
            chain = entry.get("chain", {"kind": "hyperliquid_mainnet"})["kind"]
            values |= {"any_on_chain": CHAINS[chain], "assets": []}
        params = b""
        if fields:
            container = sedes.Container([kind for kind, _, _ in fields.values()])
            params = ssz.encode(
                [convert(values[name]) for name, (_, convert, _) in fields.items()], container
            )
        rows.append((number, ssz.encode(_asset(entry["scope"]), _ASSET) if "scope" in entry else b"", params))
    return draft["version"], int(draft["valid_until"]), sorted(rows)


def reference_artifact(draft):
    value = reference_value(draft)
    return ssz.encode(value, PAKT), bytes(ssz.get_hash_tree_root(value, PAKT))


def _entry(draw, kind):
    return {"kind": kind} | {name: draw(values) for name, (_, _, values) in KINDS[kind][1].items()}


def drafts():
    """Valid drafts, in any order, with values up to each field's bounds."""
    return _hyperliquid_drafts() | _ethereum_drafts()


@st.composite
def _ethereum_drafts(draw):
    optional = ("trade_size_cap", "rate_limit", "collateral_movement", "daily_tokens_out_cap")
    entries = {
        kind: _entry(draw, kind)
        for kind, (number, _) in KINDS.items()
        if (draw(st.booleans()) if kind in optional else kind in REQUIRED or number >= 50)
    }
    entries["identity_config"]["master_key"] = None
    entries["oracle_config"]["pubkey"] = entries["state_source_config"]["pubkey"]
    constraints = [{"kind": "allowed_assets", "assets": [ref(USDT, "ethereum_mainnet")]}, *entries.values()]
    return {"version": 1, "valid_until": U64, "constraints": draw(st.permutations(constraints))}


@st.composite
def _hyperliquid_drafts(draw):
    entry = partial(_entry, draw)
    chain = draw(st.sampled_from(["hyperliquid_mainnet", "hyperliquid_testnet"]))
    ids = st.integers(0, 300) | st.integers(110_000, 130_000) | st.integers(0, U32)
    refs = [ref(index, chain) for index in draw(st.lists(ids, min_size=1, max_size=4, unique=True))]
    assets = draw(st.sampled_from([{"assets": refs}, {"assets": "any", "chain": {"kind": chain}}]))
    entries = {
        kind: entry(kind)
        for kind, (number, _) in KINDS.items()
        if kind != "allowed_assets" and number < 50 and (kind in REQUIRED or draw(st.booleans()))
    }
    identity = entries["identity_config"]
    if identity["agent_key"] == identity["master_key"]:
        identity["master_key"] = None
    if "protective_orders" not in entries or entries.get("rate_limit", {}).get("max_actions") == 1:
        entries.pop("require_stop_loss", None)
    if "protective_orders" not in entries:
        entries.pop("sized_triggers", None)
    if "isolated_margin" in entries:
        entries.pop("margin_mode", None)
    scoped = []
    for kind, index in draw(st.sets(st.tuples(st.sampled_from(SCOPABLE), st.sampled_from(range(len(refs)))))):
        scoped.append(entry(kind) | {"scope": refs[index]})
        if kind == "allowed_sides" and kind in entries:
            scoped[-1]["sides"] = entries[kind]["sides"][:1]
    constraints = [{"kind": "allowed_assets", **assets}, *entries.values(), *scoped]
    valid_until = draw(st.sampled_from([U64, str(U64)]) | st.integers(2**33, U64))
    return {"version": 1, "valid_until": valid_until, "constraints": draw(st.permutations(constraints))}
