"""Hyperliquid's actions: alone, and through the evaluator."""

import json
from decimal import Decimal
from fractions import Fraction

from eth_account.messages import encode_typed_data
from eth_utils import keccak
from hyperliquid.utils import signing

from pakt_enclave.perps import actions
from pakt_enclave.venues.hyperliquid import parsing
from pakt_enclave.venues.hyperliquid.encoding import action_digest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from tests.fuzz.plans import Plans
from tests.fuzz.target import Target
from tests.fuzz.world import ACTIONS, NOW_MS, World, drafts, encoded, intents

# The order in which the venue hashes keys, whichever object they stand in.
_KEY_ORDER = """type orders cancels modifies oid order grouping builder asset cloid isCross leverage isBuy ntli
time a b p s r t c o f limit tif trigger isMarket triggerPx tpsl"""


def _in_venue_order(value):
    if isinstance(value, dict):
        return {key: _in_venue_order(value[key]) for key in sorted(value, key=_KEY_ORDER.split().index)}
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


def as_order(legs):
    """From the legs of a prepared order."""
    names = {"a": "asset", "b": "is_buy", "p": "limit_px", "s": "sz", "r": "reduce_only"}
    orders = [
        {short: leg[name] for short, name in names.items()} | {"t": {"limit": {"tif": "Ioc"}}} for leg in legs
    ]
    return {"type": "order", "orders": orders, "grouping": "na"}


def _as_judged(order, *, replaces):
    amounts = (order["a"], order["b"], _e8(order["p"]), _e8(order["s"]))
    if trigger := order["t"].get("trigger"):
        assert order["r"]
        at_e8 = _e8(trigger["triggerPx"])
        return actions.Trigger(*amounts, at_e8, trigger["tpsl"] == "sl", trigger["isMarket"])
    tif = order["t"]["limit"]["tif"]
    assert tif in ("Ioc", "FrontendMarket", "Gtc", "Alo")
    return actions.Leg(*amounts, order["r"], rests=replaces or tif in ("Gtc", "Alo"))


def _require_same_orders(judged, orders, *, replaces=False):
    asked = [_as_judged(order, replaces=replaces) for order in orders]
    legs = [each for each in asked if isinstance(each, actions.Leg)]
    triggers = [each for each in asked if isinstance(each, actions.Trigger)]
    assert (list(judged.legs), list(judged.triggers)) == (legs, triggers)
    assert isinstance(judged, actions.Open) == any(not leg.reduce_only for leg in legs)
    assert set(judged.assets) == {order["a"] for order in orders} and len(orders) <= 40


def require_same_action(request, action, nonce, expires_ms):
    """What gets signed is what was asked for, and what gets judged is what gets signed."""
    digest = action_digest(CHAIN_HYPERLIQUID_MAINNET, request.wire, request.nonce, request.expires_ms)
    assert digest == sdk_digest(action, nonce, expires_ms)
    judged = request.action
    match action["type"]:
        case "order":
            _require_same_orders(judged, action["orders"])
            builder = action.get("builder")
            assert judged.builder == (builder and (bytes.fromhex(builder["b"][2:]), builder["f"]))
        case "cancel" | "cancelByCloid":
            keys = ("a", "o") if action["type"] == "cancel" else ("asset", "cloid")
            targets = [(each[keys[0]], each[keys[1]]) for each in action["cancels"]]
            fast = actions.FreeCancel(targets, spares_triggers=True)
            assert judged == (fast if action.get("f") else actions.Cancel(targets)) and len(targets) <= 40
        case "modify" | "batchModify":
            modifies = action.get("modifies", [action])
            assert judged.targets == [(each["order"]["a"], each["oid"]) for each in modifies]
            _require_same_orders(judged.order, [each["order"] for each in modifies], replaces=True)
        case "scheduleCancel":
            assert judged == actions.ScheduleCancel(action.get("time"))
        case "updateLeverage":
            kind = actions.SetLeverage if action["isCross"] else actions.SetMarginMode
            assert judged == kind(action["asset"], action["leverage"], isolated=not action["isCross"])
        case kind:
            assert kind == "updateIsolatedMargin"
            assert judged == actions.MoveMargin(action["asset"], action["ntli"])


class Actions(Target):
    def __init__(self, _):
        self.seeds = [encoded(action) for action in ACTIONS]

    def parse(self, data):
        text = data.decode(errors="replace")
        return parsing.from_json(
            HyperliquidAction(action_json=text, nonce=NOW_MS, expires_after_ms=NOW_MS + 1)
        )

    def check(self, data, request):
        require_same_action(request, json.loads(data), NOW_MS, NOW_MS + 1)


class Decisions(Plans):
    def __init__(self, directory):
        super().__init__(world := World(directory))
        artifacts = [world.artifact(drafts()[name]) for name in ("balanced", "everything", "anywhere")]
        self.seeds, tried = [], intents()[0]
        for change_venue in (lambda: None, self._take_positions, self._unify):
            change_venue()
            evidence_for = world.evidence()
            self.seeds += [
                self.seed(each, intent, tried, evidence_for) for each in artifacts for intent in intents()
            ]

    def _take_positions(self):
        """A long with a stop, and a resting order."""
        world = self.world
        world.venue.set_position(world.user, "BTC", "0.002")
        world.venue.rest_order(world.user, "ETH", True, "0.01", "2500")
        stop = next(each for each in intents() if each.get("action", {}).get("grouping") == "positionTpsl")
        seed = self.seed(world.artifact(drafts()["everything"]), stop, stop, world.evidence())
        [(_, outcome)] = self.parse(seed)[1]
        assert world.venue.exchange(json.loads(outcome.submission))["status"] == "ok"

    def _unify(self):
        self.world.venue.set_account_mode(self.world.user, "unifiedAccount")

    def digest_asked_for(self, intent, submission):
        if intent.HasField("hyperliquid_action"):
            asked = intent.hyperliquid_action
            action = json.loads(asked.action_json)
        else:
            asked = intent.prepared_hyperliquid_order
            action = as_order(
                {name: getattr(leg, name) for name in leg.DESCRIPTOR.fields_by_name} for leg in asked.legs
            )
        body = json.loads(submission)
        assert (body["action"], body["nonce"], body["expiresAfter"]) == (
            action,
            asked.nonce,
            asked.expires_after_ms,
        )
        return sdk_digest(action, asked.nonce, asked.expires_after_ms)
