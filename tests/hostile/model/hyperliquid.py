"""One Hyperliquid account's signatures and refusals, against its Pakt.

The enclave works from evidence and reservations. A signature is judged here on what the venue holds and
what the agent could still submit, and only the marks are taken from the evidence.
"""

import json
from typing import NamedTuple

from tests.hostile.model import guards, stops
from tests.hostile.model.broken import CLOCK_TOLERANCE_MS, LIVENESS, require
from tests.hostile.model.exposure import may_move_liquidation
from tests.hostile.model.facts import Facts
from tests.hostile.model.losses import Peaks, true_equity_at_exit
from tests.hostile.model.refusals import causes_in_account, longest_span_ms
from tests.hostile.model.request import MICRO, Request
from tests.hostile.model.signatures import signer, venue_digest
from tests.hostile.model.truth import TrueAccount, dex_of
from tests.hostile.model.windows import DAY_MS, Window, require_within
from tests.hostile.model.worst_case import WorstCase

_FIELDS = {
    "order": {"type", "orders", "grouping", "builder"},
    "cancel": {"type", "cancels", "f"},
    "cancelByCloid": {"type", "cancels", "f"},
    "modify": {"type", "oid", "order", "a"},
    "batchModify": {"type", "modifies", "a"},
    "scheduleCancel": {"type", "time"},
    "updateLeverage": {"type", "asset", "isCross", "leverage"},
    "updateIsolatedMargin": {"type", "asset", "isBuy", "ntli"},
}
_WINDOWS = ("rate_limit", "exit_allowance", "resting_orders", "daily_open_volume_cap")


class Live(NamedTuple):
    """A signature that the venue would still take."""

    signed_ms: int
    request: Request
    # The oids of the required stops that the enclave had been shown, which it may not leave unreplaced.
    guarded: set


class Book:
    def __init__(self, venue, user, key_address, coins, issued, tally):
        self._key_address, self._testnet, self._tally = key_address, venue.testnet, tally
        self._facts = Facts(user, venue.testnet, issued, tally)
        self.account, self._peaks = TrueAccount(venue, user, coins), Peaks()
        # (rules, request)
        self._signed = []
        # By the signature's r.
        self._live = {}
        # The oids of the triggers in the last evidence, and of the stops that signatures have removed.
        self._shown, self._removed = set(), set()
        self._windows = {kind: Window() for kind in _WINDOWS}
        self._last_open = None

    def activated(self):
        self._peaks.restart()

    def signed(self, rules, inputs, receipt, now_ms):
        request, attested = self._decided(rules, inputs, receipt, now_ms)
        for kind in guards.broken_guards(rules, request, attested, receipt.time_ms):
            require(False, 1, kind, "signed {} with the nonce {}", request.action, request.nonce)
        signature = self._require_as_asked(rules, request, receipt.outcome)
        require(
            not self._is_nonce_in_use(request, now_ms), 1, "venue_rule", "two live signatures share a nonce"
        )
        for limit in guards.size_caps(rules, request, attested.marks):
            require_within(self._tally, 1, *limit)
        for kind, amount, span_ms, available in _budgets(rules, request, attested):
            spent = self._windows[kind].spend(amount, span_ms, now_ms)
            if available:
                require_within(self._tally, 3, kind, spent, available)

        self._signed.append((rules, request))
        self._live[signature] = Live(now_ms, request, set(self._shown))
        self._tally["signed", _label(request)] += 1
        if request.adds_risk:
            require(attested.account, 2, "projection", "signed without the account's evidence")
            self._check_jointly(rules, request, attested, now_ms)
        if "require_stop_loss" not in rules:
            # This Pakt may remove the stop that an earlier one took for a replacement.
            for live in self._live.values():
                live.guarded.clear()
        elif request.targets and not request.is_fast:
            replaced = stops.require_cover_for_removal(self.account, request, self._threats())
            self._tally["reached", "required stop replaced"] += replaced

    def refused(self, rules, inputs, receipt, now_ms):
        """Every violation must have a cause."""
        request, attested = self._decided(rules, inputs, receipt, now_ms)
        causes = set(guards.broken_guards(rules, request, attested, receipt.time_ms))
        if self._is_nonce_in_use(request, receipt.time_ms - 2 * CLOCK_TOLERANCE_MS):
            causes.add("venue_rule")
        for kind, amount, span_ms, available in _budgets(rules, request, attested):
            if available and self._windows[kind].total(longest_span_ms(span_ms), now_ms) + amount > available:
                causes.add(kind)
        named = {violation.kind for violation in receipt.outcome.violations}
        if attested.account and not named <= causes:
            causes.update(
                causes_in_account(rules, request, attested, self._signed, self._peaks, self.account, now_ms)
            )
        rule = "refused exit" if request.is_exit else "needless refusal"
        if guards.is_cancel_of_resting(rules, request, attested):
            rule = "refused cancel"
        reason = receipt.outcome.reason
        require(named and named <= causes, LIVENESS, rule, "no cause for {}: {}", named - causes, reason)

    def submitted(self, payload, reply, now_ms):
        """Even a rejection can change the account: a modify cancels before it places."""
        r, is_taken = payload["signature"]["r"], reply["status"] == "ok"
        live = self._live.pop(r, None) if is_taken else self._live.get(r)
        require(
            live or not is_taken,
            4,
            "record",
            "the venue took a signature that is unrecorded, spent or expired",
        )
        if not live:
            return
        before, request = self.account.now.stops, live.request
        opened = self.changed(now_ms)

        positions, remaining = self.account.now
        kept = {stop.oid for stop in remaining}
        gone = [stop for stop in before if stop.oid not in kept and positions[stop.asset] * stop.side > 0]
        if not opened:
            self._removed.update(stop.oid for stop in gone)
            stops.require_replaced([stop for stop in gone if stop.oid in live.guarded], remaining)
        self._tally["landed", _label(request)] += is_taken
        self._tally["reached", "stop displaced by an order"] += bool(gone) and request.kind == "order"
        self._tally["reached", "open filled at its last millisecond"] += (
            opened and now_ms == request.expires_ms
        )
        self._tally["reached", "open filled over a minute late"] += (
            opened and now_ms > live.signed_ms + 60_000
        )

    def changed(self, now_ms):
        """Something happened at the venue. Returns whether an open filled."""
        fills = self.account.read_again(now_ms)
        for fill in fills:
            self._tally["filled", _label_of_fill(fill)] += 1
        opened = any(not fill.order.reduce_only for fill in fills)
        if opened:
            self._check_exposure()
        return opened

    def marks_moved(self, now_ms):
        if self.account.orders or any(self.account.now.positions.values()):
            self.changed(now_ms)

    def _decided(self, rules, inputs, receipt, now_ms):
        request = Request(inputs.proposal.intent)
        attested = self._facts.cited_by(inputs, rules, request, receipt.time_ms)
        self.account.catch_up(now_ms)
        self._live = {r: live for r, live in self._live.items() if live.request.expires_ms >= now_ms}
        if attested.account:
            self._peaks.see(sum(attested.equities().values()), now_ms)
            self._shown = {oid for _, oid in attested.triggers}
        return request, attested

    def _require_as_asked(self, rules, request, outcome):
        """Returns the signature's r."""
        payload, action = json.loads(outcome.submission), request.action
        asked = {"action": action, "nonce": request.nonce, "expiresAfter": request.expires_ms}
        asked |= {"vaultAddress": guards.sub_account(rules), "signature": payload["signature"]}
        require(payload == asked, 1, "digest", "the submission is not the action that was asked for")
        digest = venue_digest(payload, self._testnet)
        genuine = outcome.digest == digest and signer(digest, outcome.signature) == self._key_address
        require(genuine, 1, "digest", "the signature is not the account's, of this action on this network")
        known = action.keys() <= _FIELDS.get(action["type"], set())
        require(known, 1, "action", "{} is never signed", action)
        return payload["signature"]["r"]

    def _is_nonce_in_use(self, request, time_ms):
        return any(each.nonce == request.nonce and each.expires_ms >= time_ms for _, each in self._signed)

    def _live_requests(self):
        return [live.request for live in self._live.values()]

    def _threats(self):
        return stops.Threats(self.account, self._live_requests())

    def _check_jointly(self, rules, request, attested, now_ms):
        account, live = self.account, self._live_requests()
        worst_case = WorstCase(account, attested, live)
        at_exit = true_equity_at_exit(rules, account, attested, worst_case)
        for limit in [*self._peaks.limits(rules, at_exit, now_ms), *worst_case.limits(rules, request)]:
            require_within(self._tally, 2, *limit)
        if "require_stop_loss" in rules and may_move_liquidation(rules, request):
            threats = self._threats()
            stops.require_cover_for_new_risk(account, attested, worst_case, request, threats, self._removed)
        if request.legs:
            self._check_open(rules, request, worst_case)
            self._last_open = (rules, attested.marks)
            hoarded = sum(len(each.legs) for each in live) - len(request.legs)
            self._tally["reached", "signed with 3 or more opens hoarded"] += hoarded >= 3
            self._tally["reached", "opened with a leverage change hoarded"] += any(e.settings for e in live)
            self._tally["reached", "opened with a move of margin hoarded"] += any(e.margins for e in live)

    def _check_open(self, rules, request, worst_case):
        if any(leg.rests for leg in request.legs):
            resting = sum(leg.rests for leg in worst_case.legs)
            require_within(self._tally, 2, "resting_orders", resting, rules["resting_orders"]["max_orders"])
        for leg in request.legs:
            if rule := rules.get("leverage_setting_cap"):
                highest = max(worst_case.settings[leg.asset]).leverage
                require_within(self._tally, 2, "leverage_setting_cap", highest, rule["max_x"])
            is_isolated = worst_case.may_be_isolated(leg.asset)
            require(
                "isolated_margin" in rules or not is_isolated, 2, "margin_mode", "the open may be isolated"
            )
            ways = {
                "on isolated margin": is_isolated,
                "on isolated margin with a required stop": is_isolated and "require_stop_loss" in rules,
                "to rest with a required stop": leg.rests and "require_stop_loss" in rules,
                "to rest on a unified account": leg.rests and self.account.is_unified,
                "to rest on a HIP-3 dex": leg.rests and dex_of(leg.asset) > 0,
                "to rest on a sub-account": leg.rests and "sub_account" in rules,
            }
            for way, holds in ways.items():
                self._tally["reached", f"opened {way}"] += holds

    def _check_exposure(self):
        rules, marks = self._last_open
        if rule := rules.get("total_exposure_cap"):
            held = {asset: size for asset, size in self.account.now.positions.items() if size}
            require(held.keys() <= marks.keys(), 2, "projection", "an asset of {} was left out", held)
            exposure = sum(abs(size) * marks[asset] for asset, size in held.items())
            require_within(self._tally, 2, "total_exposure_cap", exposure * MICRO, rule["max_usd_micro"])


def _budgets(rules, request, attested):
    """Yields (kind, amount, span, limit). A window fills even while no Pakt limits it."""
    span_ms = rules["rate_limit"].get("window_secs", 60) * 1000
    if guards.is_cancel_of_resting(rules, request, attested):
        yield "resting_orders", request.count, span_ms, _cancel_allowance(rules)
        return
    kind = "exit_allowance" if guards.uses_exit_allowance(rules, request) else "rate_limit"
    count = request.count
    if request.is_cancel and "resting_orders" in rules:
        count = sum(target in attested.triggers for target in request.targets)
    yield kind, count, span_ms, rules[kind]["max_actions"]
    if request.legs and attested.marks.keys() >= set(request.assets):
        amount = guards.opening_notional(request, attested.marks) * MICRO
        cap = rules.get("daily_open_volume_cap", {}).get("max_usd_micro")
        yield "daily_open_volume_cap", amount, DAY_MS, cap


def _cancel_allowance(rules):
    if "resting_orders" not in rules:
        return None
    placed = sum(rules[kind]["max_actions"] for kind in ("rate_limit", "exit_allowance") if kind in rules)
    return 2 * (rules["resting_orders"]["max_orders"] + placed)


def _label(request):
    if request.kind != "order":
        return f"fast {request.kind}" if request.is_fast else request.kind
    if not request.limit_orders:
        is_plain = all(each.is_market and not each.size for each in request.triggers)
        return "stop or take-profit" if is_plain else "sized or limit trigger"
    label = "exit" if request.is_exit else "open"
    return f"resting {label}" if any(each.rests for each in request.orders) else label


def _label_of_fill(fill):
    order = fill.order
    if order.liquidation or order.trigger:
        return "liquidation" if order.liquidation else "trigger"
    label = "exit" if order.reduce_only else "open"
    if not fill.crossed:
        label = f"resting {label}"
    return f"{label}, in part" if fill.size < order.size and not order.reduce_only else label
