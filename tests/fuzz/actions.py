"""Venue actions as the enclave reads them, and requests as `pakt propose` does."""

import json
from decimal import Decimal
from fractions import Fraction

from eth_account.messages import encode_typed_data
from eth_utils import keccak
from hyperliquid.utils import signing

from pakt.inputs import parse_json
from pakt.intents import parse_request
from pakt_enclave.hyperliquid import actions
from pakt_enclave.hyperliquid.encoding import action_digest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from tests.fuzz.target import Target
from tests.fuzz.world import ACTIONS, NOW_MS, encoded, intents

# The order in which the venue hashes keys, whichever object they stand in.
_KEY_ORDER = "type orders cancels grouping builder asset isCross leverage a b p s r t c o f"
_KEY_ORDER = [*_KEY_ORDER.split(), "limit", "tif", "trigger", "isMarket", "triggerPx", "tpsl"]


def _in_venue_order(value):
    if isinstance(value, dict):
        return {key: _in_venue_order(value[key]) for key in sorted(value, key=_KEY_ORDER.index)}
    return [_in_venue_order(each) for each in value] if isinstance(value, list) else value


def sdk_digest(action, nonce, expires_ms):
    """By Hyperliquid's own SDK."""
    hashed = signing.action_hash(_in_venue_order(action), None, nonce, expires_ms)
    message = encode_typed_data(
        full_message=signing.l1_payload(signing.construct_phantom_agent(hashed, True))
    )
    return keccak(b"\x19" + message.version + message.header + message.body)


def _e8(text):
    assert text == f"{Decimal(text):f}" and not ("." in text and text.endswith("0")), text
    return Fraction(text) * 10**8


def require_same_action(request, action, nonce, expires_ms):
    """What gets signed is what was asked for, and what gets judged is what gets signed."""
    digest = action_digest(CHAIN_HYPERLIQUID_MAINNET, request.wire, request.nonce, request.expires_ms)
    assert digest == sdk_digest(action, nonce, expires_ms)
    assert action["type"] in ("order", "cancel", "updateLeverage")
    legs, triggers = [], []
    for order in action.get("orders", ()):
        leg = actions.Leg(order["a"], order["b"], _e8(order["p"]), _e8(order["s"]), order["r"])
        if trigger := order["t"].get("trigger"):
            assert leg.reduce_only
            triggers.append((leg, (_e8(trigger["triggerPx"]), trigger["tpsl"] == "sl", trigger["isMarket"])))
        else:
            assert order["t"] == {"limit": {"tif": "Ioc"}}
            legs.append(leg)
    assert (list(request.legs), list(request.triggers)) == (legs, triggers)
    assert list(request.opening_legs) == [leg for leg in legs if not leg.reduce_only]
    assert list(request.cancels) == [(each["a"], each["o"]) for each in action.get("cancels", ())]
    assert request.leverage == action.get("leverage", 0) and action.get("isCross", True) is True
    builder = action.get("builder", {"b": "0x", "f": 0})
    assert ("0x" + request.builder.hex(), request.builder_fee) == (builder["b"], builder["f"])
    named = [each["a"] for each in action.get("orders") or action.get("cancels") or [{"a": action["asset"]}]]
    assert set(request.assets) == set(named) and len(named) <= 10


class Actions(Target):
    def __init__(self, _):
        self.seeds = [encoded(action) for action in ACTIONS]

    def parse(self, data):
        text = data.decode(errors="replace")
        return actions.from_json(
            HyperliquidAction(action_json=text, nonce=NOW_MS, expires_after_ms=NOW_MS + 1)
        )

    def check(self, data, request):
        require_same_action(request, json.loads(data), NOW_MS, NOW_MS + 1)


class Intents(Target):
    def __init__(self, _):
        self.seeds = [encoded({"pakt_root": "ab" * 32, "intent": intent}) for intent in intents()]

    def parse(self, data):
        return parse_request(parse_json(data, "the request"))

    def check(self, data, parsed):
        (root, message), document = parsed, json.loads(data)
        assert root.hex() == document["pakt_root"]
        intent = document["intent"]
        if intent["kind"] == "hyperliquid_action":
            request, action = actions.from_json(message.hyperliquid_action), intent["action"]
        elif intent["kind"] == "prepared_hyperliquid_order":
            request, intent = actions.from_prepared(message.prepared_hyperliquid_order), intent["order"]
            names = {"a": "asset", "b": "is_buy", "p": "limit_px", "s": "sz", "r": "reduce_only"}
            orders = [
                {short: leg[name] for short, name in names.items()} | {"t": {"limit": {"tif": "Ioc"}}}
                for leg in intent["legs"]
            ]
            action = {"type": "order", "orders": orders, "grouping": intent["grouping"]}
        require_same_action(request, action, intent["nonce"], intent["expires_after_ms"])
