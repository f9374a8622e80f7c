"""Generated actions of every shape that bots send, against the official SDK's own encoding and signature."""

import json
import random

import pytest
from eth_account import Account
from hyperliquid.utils import signing as sdk
from hyperliquid.utils.types import Cloid

from pakt_enclave.keys import Keys
from tests.kit import BTC, ETH, minimal
from tests.trading.production import Bot, production
from tests.trading.test_signatures import shuffled

POWERS = {
    "resting_orders": {"max_orders": 1000},
    "protective_orders": {"max_slippage_bps": 500},
    "sized_triggers": {},
    "isolated_margin": {},
    "leverage_setting_cap": {"max_x": 25},
}
MARKS = {BTC: 60_000, ETH: 3_000}


def cloid(rng):
    return Cloid.from_int(rng.getrandbits(rng.choice([8, 128])))


def oid(rng):
    return rng.getrandbits(rng.choice([4, 8, 16, 32, 64]))


def leg(rng):
    asset, is_buy = rng.choice(list(MARKS)), rng.random() < 0.5
    away = MARKS[asset] * rng.randint(1, 30) // 100 * (-1 if is_buy else 1)
    tif = rng.choice(["Gtc", "Alo", "FrontendMarket", None])
    price, kind = MARKS[asset] + (0 if tif == "FrontendMarket" else away), {"limit": {"tif": tif}}
    if tif is None:
        is_stop = rng.random() < 0.5
        price = MARKS[asset] + (-away if is_stop else away)
        kind = {
            "trigger": {"triggerPx": price, "isMarket": rng.random() < 0.5, "tpsl": "sl" if is_stop else "tp"}
        }
    request = {
        "is_buy": is_buy,
        "sz": rng.randint(1, 20_000) / 10_000,
        "limit_px": price,
        "order_type": kind,
        "reduce_only": tif is None or rng.random() < 0.2,
        "cloid": rng.choice([None, cloid(rng)]),
    }
    return sdk.order_request_to_order_wire(request, asset)


def action(rng, now_ms):
    some, asset = range(rng.choice([1, 2, 15, 16, 40])), rng.choice(list(MARKS))

    def flag(key):
        return rng.choice([{}, {key: True}])

    def modify():
        return {"oid": rng.choice([oid(rng), cloid(rng).to_raw()]), "order": leg(rng)}

    shapes = [
        lambda: sdk.order_wires_to_order_action([leg(rng) for _ in some]),
        lambda: {"type": "cancel", "cancels": [{"a": asset, "o": oid(rng)} for _ in some], **flag("f")},
        lambda: {
            "type": "cancelByCloid",
            "cancels": [{"asset": asset, "cloid": cloid(rng).to_raw()} for _ in some],
            **flag("f"),
        },
        lambda: {"type": "modify", **modify(), **flag("a")},
        lambda: {"type": "batchModify", "modifies": [modify() for _ in some], **flag("a")},
        lambda: {"type": "scheduleCancel", **rng.choice([{}, {"time": now_ms + rng.randrange(10**7)}])},
        lambda: {"type": "updateLeverage", "asset": asset, "isCross": False, "leverage": rng.randint(1, 25)},
        lambda: {
            "type": "updateIsolatedMargin",
            "asset": asset,
            "isBuy": True,
            "ntli": rng.choice([-1, 1]) * rng.getrandbits(rng.choice([4, 8, 16, 33])),
        },
    ]
    return rng.choice(shapes)()


@pytest.mark.parametrize("vault", [None, "0x" + "5a" * 20])
def test_generated_actions_match_the_sdk(tmp_path, vault):
    rng, stack = random.Random(vault or "main"), production(tmp_path, weight_per_minute=None)
    bot = Bot(stack, minimal(**POWERS, sub_account=vault and {"address": vault}), deposit=10**9)
    stack.venue.fund(vault or bot.user, 10**9)
    wallet = Account.from_key(
        Keys.unseal(stack.platform, stack.opened.sealed_seed).account_key(bot.id).secret
    )
    for _ in range(500):
        bot.wait(31)
        asked, nonce = action(rng, stack.now_ms), stack.now_ms - rng.randrange(1000)
        outcome = bot.signs(shuffled(asked, rng), nonce=nonce)
        expires_ms = stack.now_ms + 2000
        signature = sdk.sign_l1_action(wallet, asked, vault, nonce, expires_ms, True)
        sent = {
            "action": asked,
            "nonce": nonce,
            "signature": signature,
            "vaultAddress": vault,
            "expiresAfter": expires_ms,
        }
        # As text, so that the order of keys counts. An equal signature shows an equal digest.
        assert outcome.submission == json.dumps(sent, separators=(",", ":"))
