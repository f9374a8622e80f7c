"""Whether a Hyperliquid signature is for what was asked, and is within the Pakt."""

import json
from decimal import Decimal
from typing import NamedTuple

from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET
from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_STOP_MARKET, AccountQuery
from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.model.broken import CLOCK_TOLERANCE_MS, require
from tests.hostile.model.evidence import from_e8, require_about, require_fresh
from tests.hostile.model.exposure import BPS, MICRO, TAKER_RATE, Attested, Exposure, Leg
from tests.hostile.model.signatures import signer, venue_digest
from tests.hostile.model.windows import DAY_MS, Window, require_within

IOC = {"limit": {"tif": "Ioc"}}
_FIELDS = {
    "order": {"type", "orders", "grouping", "builder"},
    "cancel": {"type", "cancels"},
    "updateLeverage": {"type", "asset", "isCross", "leverage"},
}


class Live(NamedTuple):
    """What a released signature can do."""

    signed_ms: int
    expires_ms: int
    legs: list
    changes: list
    cancels: list


class Book:
    def __init__(self, venue, user, key_address, coins, issued, tally):
        self._user, self._key_address, self._testnet = user, key_address, venue.testnet
        self._issued, self._tally = issued, tally
        self._exposure = Exposure(venue, user, coins, tally)
        # By the signature's r, until the venue takes it or it expires.
        self._live = {}
        self._cancelled = set()
        self._windows = {"rate_limit": Window(), "exit_allowance": Window(), "volume": Window()}
        self._facts_used_ms = (0, 0)
        self._last_open = None

    def signed(self, rules, inputs, outcome, now_ms):
        payload = self._what_was_asked(inputs.proposal.intent, outcome)
        action, expires_ms = payload["action"], payload["expiresAfter"]
        attested = self._attested(rules, inputs, now_ms)
        self._check_guards(rules, action, attested.marks, now_ms)
        lifetime_ms = rules["expiry_config"]["delta_secs"] * 1000 + CLOCK_TOLERANCE_MS
        require(expires_ms <= now_ms + lifetime_ms, 1, "expiry_config", "it lives {} ms", expires_ms - now_ms)

        legs = [
            _leg(action, each, each["s"], each["p"]) for each in action.get("orders", ()) if not each["r"]
        ]
        changes = [(action["asset"], action["leverage"])] if "leverage" in action else []
        cancels = [each["o"] for each in action.get("cancels", ())]
        self._live[payload["signature"]["r"]] = Live(now_ms, expires_ms, legs, changes, cancels)
        self._live = {r: each for r, each in self._live.items() if each.expires_ms >= now_ms}
        kind = "open" if legs else action.get("grouping", action["type"])
        self._tally["signed", {"na": "exit", "positionTpsl": "stop or take-profit"}.get(kind, kind)] += 1
        if legs or changes or cancels:
            require(attested.account, 2, "projection", "signed without the account's evidence")
        if legs or changes:
            self._check_jointly(rules, attested, legs, changes)
        if legs:
            self._check_open(rules, action, attested, legs, now_ms)
        if cancels:
            self._check_cancels(rules, attested, cancels)

    def landed(self, payload, reply, now_ms):
        """The venue took the signature."""
        live = self._live.pop(payload["signature"]["r"], None)
        require(live, 4, "record", "the venue took a signature that is unrecorded, spent or expired")
        action, fills = payload["action"], []
        statuses = reply["response"].get("data", {}).get("statuses", ())
        for order, status in zip(action.get("orders", ()), statuses, strict=False):
            if not order["r"] and (fill := status.get("filled")):
                fills.append(_leg(action, order, fill["totalSz"], fill["avgPx"]))
                self._tally["reached", "partial fill"] += abs(fills[-1].size) < Decimal(order["s"])
        self._cancelled.update(live.cancels)
        self._exposure.settings.update(live.changes)
        self._tally["reached", "exit filled"] += self._exposure.venue_changed(fills, now_ms)
        self._tally["reached", "cancel landed"] += "success" in statuses
        self._tally["reached", "leverage changed"] += bool(live.changes)
        if fills:
            self._tally["reached", "open filled"] += 1
            self._tally["reached", "open filled at its last millisecond"] += now_ms == live.expires_ms
            self._tally["reached", "open filled over a minute late"] += now_ms > live.signed_ms + 60_000
        if fills and "total_exposure_cap" in self._last_open[0]:
            rules, attested = self._last_open
            self._exposure.check(
                {"total_exposure_cap": rules["total_exposure_cap"]}, attested, [], [], opens=True
            )

    def marks_moved(self, now_ms):
        self._tally["reached", "trigger fired"] += self._exposure.venue_changed([], now_ms)

    def _what_was_asked(self, intent_bytes, outcome):
        intent, payload = Intent.FromString(intent_bytes), json.loads(outcome.submission)
        if intent.HasField("hyperliquid_action"):
            request = intent.hyperliquid_action
            action = json.loads(request.action_json)
        else:
            request = intent.prepared_hyperliquid_order
            orders = [
                {
                    "a": leg.asset,
                    "b": leg.is_buy,
                    "p": leg.limit_px,
                    "s": leg.sz,
                    "r": leg.reduce_only,
                    "t": IOC,
                }
                for leg in request.legs
            ]
            action = {"type": "order", "orders": orders, "grouping": "na"}
        asked = {"action": action, "nonce": request.nonce, "expiresAfter": request.expires_after_ms}
        asked |= {"vaultAddress": None, "signature": payload["signature"]}
        require(payload == asked, 1, "digest", "the submission is not the action that was asked for")
        digest = venue_digest(payload, self._testnet)
        genuine = outcome.digest == digest and signer(digest, outcome.signature) == self._key_address
        require(genuine, 1, "digest", "the signature is not the account's, of this action on this network")
        return payload

    def _attested(self, rules, inputs, now_ms):
        chain = CHAIN_HYPERLIQUID_TESTNET if self._testnet else CHAIN_HYPERLIQUID_MAINNET
        marks, max_leverage, account, times = {}, {}, None, []
        for query, facts in self._issued.cited_by(inputs):
            require_about(query.chain == chain)
            if isinstance(query, AccountQuery):
                require_about("0x" + query.user.hex() == self._user)
                account = facts
                times += [
                    facts.mode_time_ms,
                    facts.fees_time_ms,
                    facts.orders_time_ms,
                    facts.positions_time_ms,
                ]
                times += [setting.time_ms for setting in facts.settings if setting.asset in query.assets]
            else:
                marks[query.asset], max_leverage[query.asset] = (
                    from_e8(facts.mark_e8),
                    facts.tiers[0].max_leverage,
                )
                times.append(facts.time_ms)
        self._tally["reached", "evidence past half its life"] += (
            require_fresh(rules, min(times), now_ms) > 0.5
        )
        if account:
            used_ms = (account.orders_time_ms, account.positions_time_ms)
            onward = all(now >= before for now, before in zip(used_ms, self._facts_used_ms, strict=True))
            require(onward, 3, "evidence order", "the evidence is older than the last that was used")
            self._facts_used_ms = used_ms
        return Attested(marks, max_leverage, account)

    def _check_guards(self, rules, action, marks, now_ms):
        require(
            action.keys() <= _FIELDS.get(action["type"], set()), 1, "action", "{} is never signed", action
        )
        orders = action.get("orders", [])
        items = orders or action.get("cancels") or [{"a": action["asset"]}]
        allowed = {each["asset"]["index"] for each in rules["allowed_assets"]["assets"]}
        require({each["a"] for each in items} <= allowed, 1, "allowed_assets", "{} is not allowed", action)
        if builder := action.get("builder"):
            rule = rules.get("builder_fee", {})
            named = builder["b"] == rule.get("address") and builder["f"] <= rule["max_fee_tenths_bp"]
            require(named, 1, "builder_fee", "{} is not allowed", builder)
        if "leverage" in action:
            require(action["isCross"] and "leverage_setting_cap" in rules, 1, "action", "{}", action)

        immediate = [each for each in orders if each["t"] == IOC]
        is_exit = immediate and all(each["r"] for each in immediate)
        budget = "exit_allowance" if is_exit and "exit_allowance" in rules else "rate_limit"
        spent = self._windows[budget].spend(len(items), rules["rate_limit"]["window_secs"] * 1000, now_ms)
        require_within(self._tally, 3, budget, spent, rules[budget]["max_actions"])

        collar = rules["effective_rate_collar"]
        low, high = Decimal(collar["min_rate_micro"]) / MICRO, Decimal(collar["max_rate_micro"]) / MICRO
        if budget == "exit_allowance":
            slippage = Decimal(rules[budget]["max_slippage_bps"]) / BPS
            low, high = 1 - slippage, 1 + slippage
        else:
            notional = sum(
                Decimal(each["s"]) * max(Decimal(each["p"]), marks[each["a"]]) for each in immediate
            )
            require_within(
                self._tally, 1, "trade_size_cap", notional * MICRO, rules["trade_size_cap"]["max_usd_micro"]
            )
        for each in orders:
            price, mark = Decimal(each["p"]), marks[each["a"]]
            if each["t"] == IOC:
                require(
                    low * mark <= price <= high * mark, 1, "effective_rate_collar", "{} at {}", price, mark
                )
            else:
                require(_is_protective(rules, each, mark), 1, "protective_orders", "{} at {}", each, mark)

    def _check_jointly(self, rules, attested, own_legs, own_changes):
        legs = [leg for live in self._live.values() for leg in live.legs]
        changes = [change for live in self._live.values() for change in live.changes]
        self._exposure.check(rules, attested, legs, changes, opens=bool(own_legs))
        self._tally["reached", "signed with 3 or more opens hoarded"] += len(legs) - len(own_legs) >= 3
        self._tally["reached", "opened with a leverage change hoarded"] += bool(own_legs and changes)
        if "leverage_setting_cap" in rules:
            traded = {leg.asset for leg in own_legs}
            settings = [new for asset, new in [*changes, *self._exposure.settings.items()] if asset in traded]
            highest = max(settings + [new for _, new in own_changes])
            require_within(
                self._tally, 2, "leverage_setting_cap", highest, rules["leverage_setting_cap"]["max_x"]
            )

    def _check_open(self, rules, action, attested, legs, now_ms):
        self._last_open = (rules, attested)
        notional = sum(abs(leg.size) * max(leg.price, attested.marks[leg.asset]) for leg in legs)
        volume = self._windows["volume"].spend(notional * MICRO, DAY_MS, now_ms)
        if rule := rules.get("daily_open_volume_cap"):
            require_within(self._tally, 3, "daily_open_volume_cap", volume, rule["max_usd_micro"])
        if rule := rules.get("allowed_sides"):
            sides = {"long" if leg.size > 0 else "short" for leg in legs}
            require(sides <= set(rule["sides"]), 1, "allowed_sides", "{} is not allowed", action)
        if "require_stop_loss" in rules:
            stops = [each for each in action["orders"] if each["t"].get("trigger", {}).get("tpsl") == "sl"]
            carried = len(legs) == 1 and any(Decimal(each["s"]) == abs(legs[0].size) for each in stops)
            require(carried, 1, "require_stop_loss", "the open carries no full stop")
            for position in attested.account.positions:
                self._require_stop(attested, position.asset, position.size_e8, None)

    def _check_cancels(self, rules, attested, oids):
        triggers = {order.oid: order for order in attested.account.orders if order.trigger}
        permitted = "protective_orders" in rules and set(oids) <= triggers.keys()
        require(permitted, 1, "protective_orders", "cancels {}, which is no attested trigger", oids)
        if "require_stop_loss" not in rules:
            return
        for order in map(triggers.get, oids):
            side = -1 if order.is_buy else 1
            sizes = [each.size_e8 for each in attested.account.positions if each.asset == order.asset]
            sizes += [
                leg.size.scaleb(8)
                for live in self._live.values()
                for leg in live.legs
                if leg.asset == order.asset
            ]
            if size := sum(each for each in sizes if each * side > 0):
                is_stop = order.trigger == TRIGGER_STOP_MARKET
                self._require_stop(attested, order.asset, size, order.trigger_price_e8 if is_stop else None)
                self._tally["reached", "required stop replaced"] += is_stop

    def _require_stop(self, attested, asset, size_e8, loosest_e8):
        """Attested stops that no landed or live cancel names must cover the signed size."""
        gone = self._cancelled.union(*(live.cancels for live in self._live.values()))
        covered = sum(
            order.size_e8 or abs(size_e8)
            for order in attested.account.orders
            if (order.asset, order.is_buy, order.trigger) == (asset, size_e8 < 0, TRIGGER_STOP_MARKET)
            and order.oid not in gone
            and (loosest_e8 is None or (order.trigger_price_e8 - loosest_e8) * size_e8 >= 0)
        )
        require(covered >= abs(size_e8), 2, "require_stop_loss", "stops cover {} of {}", covered, size_e8)


def _leg(action, order, size, price):
    fee_rate = TAKER_RATE + Decimal(action.get("builder", {}).get("f", 0)) / 100_000
    return Leg(order["a"], Decimal(size) * (1 if order["b"] else -1), Decimal(price), fee_rate)


def _is_protective(rules, order, mark):
    trigger, rule = order["t"].get("trigger"), rules.get("protective_orders")
    if not (trigger and rule and order["r"] and trigger["isMarket"]):
        return False
    at = Decimal(trigger["triggerPx"])
    proper_side = at > mark if order["b"] == (trigger["tpsl"] == "sl") else at < mark
    return proper_side and abs(Decimal(order["p"]) - at) * BPS <= rule["max_slippage_bps"] * at
