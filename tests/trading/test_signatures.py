"""Digests and signatures against the official SDK, and against orders recorded from the venue."""

import json
import random

import pytest
from eth_account import Account
from eth_account.messages import _hash_eip191_message, encode_typed_data
from hyperliquid.utils import signing as sdk

from pakt import Fault, owner
from pakt.intents import parse_intent
from pakt_enclave.keys import Keys
from pakt_enclave.venues.hyperliquid.encoding import action_digest
from pakt_proto.signing import recover_address
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET
from pakt_proto.v1.pakt_service_pb2 import SignDigestRequest
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.inprocess import Agent, Stack
from pakt_simulator.trader import leg
from tests.kit import SHARED, minimal, needs_shared
from tests.trading.actions import (
    cancel,
    execute,
    ioc,
    on_position,
    open_with_stop,
    order,
    set_leverage,
    signed,
    trigger,
)

BUILDER = "0x" + "ab" * 20


def sdk_digest(action, nonce, expires_ms, mainnet=True):
    agent = sdk.construct_phantom_agent(sdk.action_hash(action, None, nonce, expires_ms), mainnet)
    return _hash_eip191_message(encode_typed_data(full_message=sdk.l1_payload(agent)))


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(("network", "count"), [("mainnet", 1000), ("testnet", 100)])
def test_generated_orders_match_the_sdk(tmp_path, network, count):
    rng, stack = random.Random(network), Stack(tmp_path, testnet=network == "testnet")
    draft = minimal(
        allowed_assets={"assets": "any", "chain": {"kind": f"hyperliquid_{network}"}},
        effective_rate_collar={"min_rate_micro": 1, "max_rate_micro": 10**12},
        expiry_config={"delta_secs": 60},
    )
    agent = Agent(stack, draft, deposit=10**10)
    stack.venue.set_account_mode(agent.user, "unifiedAccount")
    wallet = Account.from_key(
        Keys.unseal(stack.platform, stack.opened.sealed_seed).account_key(agent.id).secret
    )
    decimals = {"BTC": 5, "ETH": 4, "PAXG": 3, "xyz:TSLA": 3}

    for _ in range(count):
        stack.now_ms += 30_000
        nonce, expires_ms = stack.now_ms - rng.randrange(10**4), stack.now_ms + rng.randrange(1, 20_000)
        legs, wires = [], []
        for _ in range(rng.randint(1, 10)):
            coin = rng.choice(list(decimals))
            asset, places = stack.venue.asset_id(coin), rng.randint(0, 6 - decimals[coin])
            request = {
                "is_buy": rng.random() < 0.5,
                "sz": rng.randrange(1, 10 ** rng.randint(1, 5)) / 10 ** decimals[coin],
                "limit_px": rng.randrange(10**4, 10**5) / 10**places,
                "reduce_only": rng.random() < 0.3,
                "order_type": {"limit": {"tif": "Ioc"}},
            }
            wire = sdk.order_request_to_order_wire(request, asset)
            wires.append(wire)
            legs.append(leg(asset, wire["s"], wire["p"], is_buy=wire["b"], reduce_only=wire["r"]))
        action = sdk.order_wires_to_order_action(wires)
        timing = {"nonce": nonce, "expires_after_ms": expires_ms}
        prepared = {
            "kind": "prepared_hyperliquid_order",
            "order": {"legs": legs, "grouping": "na", "vault_address": None, **timing},
        }
        intent = parse_intent(prepared)
        if rng.random() < 0.5:
            intent = Intent(hyperliquid_action={"action_json": json.dumps(shuffled(action, rng)), **timing})

        outcome = agent.propose(intent)
        signature = sdk.sign_l1_action(wallet, action, None, nonce, expires_ms, network == "mainnet")
        assert outcome.digest == sdk_digest(action, nonce, expires_ms, network == "mainnet"), outcome.reason
        assert outcome.signature == b"".join(int(signature[part], 16).to_bytes(32) for part in "rs") + bytes(
            [signature["v"]]
        )
        payload = {
            "action": action,
            "nonce": nonce,
            "signature": signature,
            "vaultAddress": None,
            "expiresAfter": expires_ms,
        }
        assert outcome.submission == json.dumps(payload, separators=(",", ":"))


def test_every_other_action_matches_the_sdk_through_sign_digest(sandbox):
    trader = sandbox.add_trader(
        minimal(
            protective_orders={"max_slippage_bps": 500},
            leverage_setting_cap={"max_x": 20},
            builder_fee={"address": BUILDER, "max_fee_tenths_bp": 10},
        )
    )
    wallet, rng = Account.from_key(owner.export_key(trader.account, trader.sign).secret), random.Random(0)
    execute(trader, open_with_stop())
    [stop] = sandbox.venue.open_orders(trader.user)
    for action in [
        order({**ioc(), "c": "0x" + "0f" * 16}, builder={"b": BUILDER, "f": 10}),
        order(
            ioc(),
            trigger("62000", kind="tp", size="0.001"),
            trigger("58000", size="0.001"),
            grouping="normalTpsl",
        ),
        on_position(trigger("58000"), trigger("62000", kind="tp")),
        cancel(stop["oid"]),
        set_leverage(7),
    ]:
        intent = trader.action(shuffled(action, rng))
        timing = intent["nonce"], intent["expires_after_ms"]
        result = signed(trader.account.sign_digest(trader.root, sdk_digest(action, *timing), intent))
        assert result.submission["signature"] == sdk.sign_l1_action(wallet, action, None, *timing, True)


def test_sign_digest_returns_the_raw_signature_only_for_the_same_digest(sandbox):
    trader = sandbox.add_trader("balanced")
    intent = parse_intent(trader.action(order(ioc())))
    timing = intent.hyperliquid_action.nonce, intent.hyperliquid_action.expires_after_ms

    def sign_digest(message):
        return sandbox.connection.host.SignDigest(
            SignDigestRequest(proposal=trader.account.proposal(trader.root, message))
        )

    with pytest.raises(Fault, match=r"invalid_request: intent\.digest must be 32 bytes"):
        sign_digest(intent)
    intent.digest = sdk_digest(order(ioc(size="1")), *timing)
    with pytest.raises(Fault, match=r"invalid_request: digest .* is not that of the action"):
        sign_digest(intent)
    intent.digest = sdk_digest(order(ioc()), *timing)
    with pytest.raises(Fault, match="invalid_request: a bare digest cannot be checked"):
        sign_digest(Intent(digest=intent.digest))
    assert recover_address(intent.digest, sign_digest(intent).signature) == trader.profile.key_address


@needs_shared
@pytest.mark.parametrize("side", ["long", "short"])
def test_recorded_orders_recover_their_signer(side):
    recorded = json.loads((SHARED / f"data/hyperliquid/signed_order_{side}_2025-07.json").read_text())
    orders = [{key: each[key] for key in "abpsrt"} for each in recorded["action"]["orders"]]
    action = {"type": "order", "orders": orders, "grouping": recorded["action"]["grouping"]}
    r, s, v = (recorded["signature"][part] for part in "rsv")
    signature = int(r, 16).to_bytes(32) + int(s, 16).to_bytes(32) + bytes([v])
    digest = action_digest(CHAIN_HYPERLIQUID_MAINNET, action, recorded["nonce"], None)
    assert recover_address(digest, signature).hex() == "bbb0187503c3b5f08b03d674b9ac86ec30d790d2"
