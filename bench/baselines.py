"""What Pakt is measured against: signers that check nothing about the order."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ows
from eth_account import Account
from eth_keys.backends import get_backend
from hyperliquid.utils.signing import action_hash, construct_phantom_agent, l1_payload, sign_l1_action

from bench.timing import Call
from bench.workload import BALANCED_MARKETS, LIFETIME_MS, Orders
from pakt_proto.clock import wall_clock_ms

assert type(get_backend()).__name__ == "CoinCurveECCBackend", "the SDK would be timed on its slow backend"


def actions(seed: int, count: int) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Each with its nonce and expiry."""
    orders, now_ms = Orders(BALANCED_MARKETS, seed), wall_clock_ms()
    for _ in range(count):
        action = {"type": "order", "orders": [orders.leg()], "grouping": "na"}
        yield action, orders.nonce(now_ms), now_ms + LIFETIME_MS


def sdk_signatures(seed: int, count: int) -> Iterator[Call]:
    wallet = Account.create()
    for action, nonce, expires_ms in actions(seed, count):
        yield partial(sign_l1_action, wallet, action, None, nonce, expires_ms, True)


def ows_signatures(directory: Path, seed: int, count: int) -> Iterator[Call]:
    """As an agent calls it: with an API token, under a policy of two rules. Hashing the order is not timed."""
    vault = str(directory / "ows")
    wallet = ows.import_wallet_private_key(
        "bench", Account.create().key.hex(), "ethereum", "passphrase", vault
    )
    rules = [
        {"type": "allowed_chains", "chain_ids": ["eip155:1337"]},
        {"type": "expires_at", "timestamp": "2999-01-01T00:00:00Z"},
    ]
    policy = {"id": "bench", "name": "bench", "version": 1, "created_at": "2000-01-01T00:00:00Z"}
    ows.create_policy(json.dumps(policy | {"rules": rules, "action": "deny"}), vault)
    token = ows.create_api_key("bench", [wallet["id"]], ["bench"], "passphrase", None, vault)["token"]
    for action, nonce, expires_ms in actions(seed, count):
        agent = construct_phantom_agent(action_hash(action, None, nonce, expires_ms), True)
        typed_data = json.dumps(l1_payload(agent), default=lambda raw: "0x" + raw.hex())
        yield partial(ows.sign_typed_data, "bench", "eip155:1337", typed_data, token, None, vault)
