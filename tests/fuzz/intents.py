"""Requests, as `pakt propose` reads them."""

import json

from pakt.inputs import parse_json
from pakt.intents import parse_request
from pakt_enclave.venues.hyperliquid import parsing
from tests.fuzz.perpetuals import as_order, require_same_action
from tests.fuzz.target import Target
from tests.fuzz.world import encoded, ethereum_intents, intents


def _terms(message):
    terms = message.terms
    return {
        "nonce": terms.nonce,
        "gasLimit": terms.gas_limit,
        "maxFeePerGas": terms.max_fee_per_gas,
        "maxPriorityFeePerGas": terms.max_priority_fee_per_gas,
    }


class Intents(Target):
    def __init__(self, _):
        self.seeds = [
            encoded({"pakt_root": "ab" * 32, "intent": each}) for each in intents() + ethereum_intents()
        ]

    def parse(self, data):
        return parse_request(parse_json(data, "the request"))

    def check(self, data, parsed):
        (root, intent), document = parsed, json.loads(data)
        written, kind = document["intent"], intent.WhichOneof("kind")
        assert (root, kind) == (bytes.fromhex(document["pakt_root"].removeprefix("0x")), written["kind"])
        message = getattr(intent, kind)
        if kind == "hyperliquid_action":
            request = parsing.from_json(message)
            require_same_action(request, written["action"], written["nonce"], written["expires_after_ms"])
        elif kind == "prepared_hyperliquid_order":
            request, order = parsing.from_prepared(message), written["order"]
            require_same_action(request, as_order(order["legs"]), order["nonce"], order["expires_after_ms"])
        elif kind == "prepared_erc20_approval":
            assert written["approval"] == _terms(message) | {"amount": message.amount}
        else:
            call = {name: getattr(message, name) for name in ("to", "data", "value", "chain")}
            assert written["order"] == {
                "order_id": message.order_id,
                "transaction": _terms(message) | {"tx": call},
            }
