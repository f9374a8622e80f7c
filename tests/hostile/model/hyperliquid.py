"""One Hyperliquid account's signatures and refusals, against its Pakt.

The enclave works from evidence and reservations. A signature is judged here on what the venue holds and
what the agent could still submit, and only the marks are taken from the evidence.
"""

import json
from decimal import Decimal

from tests.hostile.model import guards, stops
from tests.hostile.model.broken import CLOCK_TOLERANCE_MS, LIVENESS, require
from tests.hostile.model.exposure import Projection
from tests.hostile.model.facts import Facts
from tests.hostile.model.losses import Peaks, true_equity_at_exit
from tests.hostile.model.refusals import causes_in_account, longest_span_ms
from tests.hostile.model.request import MICRO, Request
from tests.hostile.model.signatures import signer, venue_digest
from tests.hostile.model.truth import TrueAccount
from tests.hostile.model.windows import DAY_MS, Window, require_within

_FIELDS = {
    "order": {"type", "orders", "grouping", "builder"},
    "cancel": {"type", "cancels"},
    "updateLeverage": {"type", "asset", "isCross", "leverage"},
}
# The venue rounds each fee to a millionth of a dollar.
_ROUNDING = Decimal("0.0001")


class Book:
    def __init__(self, venue, user, key_address, coins, issued, tally):
        self._key_address, self._testnet, self._tally = key_address, venue.testnet, tally
        self._facts = Facts(user, venue.testnet, issued, tally)
        self.account, self._peaks = TrueAccount(venue, user, coins), Peaks()
        self._signed = []
        # (when it was signed, request) by the signature's r, until the venue takes it or it expires.
        self._live = {}
        # The oids of cancels that have landed, and of the required stops that were signed away.
        self._cancelled, self._replaced = set(), set()
        self._windows = {kind: Window() for kind in ("rate_limit", "exit_allowance", "daily_open_volume_cap")}
        self._last_open = None

    def activated(self):
        self._peaks.restart()

    def signed(self, rules, inputs, receipt, now_ms):
        request, attested = self._decided(rules, inputs, receipt, now_ms)
        signature = self._require_as_asked(request, receipt.outcome)
        for kind in guards.broken_guards(rules, request, attested, receipt.time_ms):
            require(False, 1, kind, "signed {} with the nonce {}", request.action, request.nonce)
        require(
            not self._is_nonce_in_use(request, now_ms), 1, "venue_rule", "two live signatures share a nonce"
        )
        for limit in guards.size_caps(rules, request, attested.marks):
            require_within(self._tally, 1, *limit)
        for kind, amount, span_ms, available in _budgets(rules, request, attested):
            spent = self._windows[kind].spend(amount, span_ms, now_ms)
            if available:
                require_within(self._tally, 3, kind, spent, available)

        self._signed.append(request)
        self._live[signature] = (now_ms, request)
        self._tally["signed", _label(request)] += 1
        if request.adds_risk or request.cancels:
            require(attested.account, 2, "projection", "signed without the account's evidence")
        if request.adds_risk:
            self._check_jointly(rules, request, attested, now_ms)
        if request.cancels:
            self._check_cancels(rules, request, attested)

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
        reason = receipt.outcome.reason
        require(named and named <= causes, LIVENESS, rule, "no cause for {}: {}", named - causes, reason)

    def landed(self, payload, reply, now_ms):
        """The venue took the signature."""
        live = self._live.pop(payload["signature"]["r"], None)
        require(live, 4, "record", "the venue took a signature that is unrecorded, spent or expired")
        (signed_ms, request), fills = live, []
        statuses = reply["response"].get("data", {}).get("statuses", ())
        for order, status in zip(request.orders, statuses, strict=False):
            if not order["r"] and (fill := status.get("filled")):
                fills.append(request.leg(order, fill["totalSz"], fill["avgPx"]))
                self._tally["reached", "partial fill"] += abs(fills[-1].size) < Decimal(order["s"])
        oids = {oid for _, oid in request.cancels}
        self._cancelled |= oids
        stops.require_cover_after_cancel(self.account.now, oids & self._replaced, self._cancelled)
        self.account.settings.update(request.changes)
        self._tally["reached", "exit filled"] += self.account.read_again(fills, now_ms)
        self._tally["reached", "cancel landed"] += "success" in statuses
        self._tally["reached", "leverage changed"] += bool(request.changes)
        if fills:
            self._tally["reached", "open filled"] += 1
            self._tally["reached", "open filled at its last millisecond"] += now_ms == request.expires_ms
            self._tally["reached", "open filled over a minute late"] += now_ms > signed_ms + 60_000
            self._check_exposure()

    def marks_moved(self, now_ms):
        if any(self.account.now.positions.values()):
            had_stops = bool(self.account.now.stops)
            if self.account.read_again([], now_ms):
                self._tally["reached", "trigger fired" if had_stops else "closed without a stop"] += 1

    def _decided(self, rules, inputs, receipt, now_ms):
        request = Request(inputs.proposal.intent)
        attested = self._facts.cited_by(inputs, rules, request, receipt.time_ms)
        self.account.catch_up(now_ms)
        self._live = {r: live for r, live in self._live.items() if live[1].expires_ms >= now_ms}
        if attested.account:
            self._peaks.see(attested.account, now_ms)
        return request, attested

    def _require_as_asked(self, request, outcome):
        """Returns the signature's r."""
        payload, action = json.loads(outcome.submission), request.action
        asked = {"action": action, "nonce": request.nonce, "expiresAfter": request.expires_ms}
        asked |= {"vaultAddress": None, "signature": payload["signature"]}
        require(payload == asked, 1, "digest", "the submission is not the action that was asked for")
        digest = venue_digest(payload, self._testnet)
        genuine = outcome.digest == digest and signer(digest, outcome.signature) == self._key_address
        require(genuine, 1, "digest", "the signature is not the account's, of this action on this network")
        known = action.keys() <= _FIELDS.get(action["type"], set()) and action.get("isCross", True)
        require(known, 1, "action", "{} is never signed", action)
        return payload["signature"]["r"]

    def _is_nonce_in_use(self, request, time_ms):
        return any(each.nonce == request.nonce and each.expires_ms >= time_ms for each in self._signed)

    def _doomed(self):
        return self._cancelled | {oid for _, each in self._live.values() for _, oid in each.cancels}

    def _check_jointly(self, rules, request, attested, now_ms):
        account, marks = self.account, attested.marks
        legs = [leg for _, each in self._live.values() for leg in each.legs]
        changes = [change for _, each in self._live.values() for change in each.changes]
        settings = {
            asset: [current, *(new for of, new in changes if of == asset)]
            for asset, current in account.settings.items()
        }
        lowest = {asset: min(each) for asset, each in settings.items()}
        projection = Projection(attested, account.cash + _ROUNDING, account.now.positions, legs, lowest)
        projection.equity += sum(size * marks[asset] for asset, size in account.now.positions.items() if size)

        at_exit = true_equity_at_exit(rules, account, attested, projection.equity, legs)
        for limit in self._peaks.limits(rules, at_exit, now_ms):
            require_within(self._tally, 2, *limit)

        # The other invariants speak of the moment of the evidence, and make no room for later exits.
        projection.equity += sum(
            cost for cost, _ in account.costs_since(attested.account.positions_time_ms, marks)
        )
        for limit in projection.limits(rules, opens=bool(request.legs)):
            require_within(self._tally, 2, *limit)
        if not request.legs:
            return
        if rule := rules.get("leverage_setting_cap"):
            highest = max(max(settings[leg.asset]) for leg in request.legs)
            require_within(self._tally, 2, "leverage_setting_cap", highest, rule["max_x"])
        if "require_stop_loss" in rules:
            stops.require_cover_for_open(account, attested, projection, legs, self._doomed())
        self._last_open = (rules, marks)
        self._tally["reached", "signed with 3 or more opens hoarded"] += len(legs) - len(request.legs) >= 3
        self._tally["reached", "opened with a leverage change hoarded"] += bool(changes)

    def _check_exposure(self):
        rules, marks = self._last_open
        if rule := rules.get("total_exposure_cap"):
            held = {asset: size for asset, size in self.account.now.positions.items() if size}
            require(held.keys() <= marks.keys(), 2, "projection", "an asset of {} was left out", held)
            exposure = sum(abs(size) * marks[asset] for asset, size in held.items())
            require_within(self._tally, 2, "total_exposure_cap", exposure * MICRO, rule["max_usd_micro"])

    def _check_cancels(self, rules, request, attested):
        triggers = {(order.asset, order.oid) for order in attested.account.orders if order.trigger}
        require(triggers.issuperset(request.cancels), 1, "protective_orders", "cancels no attested trigger")
        if "require_stop_loss" not in rules:
            self._replaced.clear()
            return
        oids = {oid for _, oid in request.cancels}
        replaced = stops.require_cover_after_cancel(self.account.now, oids, self._doomed())
        self._replaced |= replaced
        self._tally["reached", "required stop replaced"] += len(replaced)


def _budgets(rules, request, attested):
    """Yields (kind, amount, span, limit). A window fills even while no Pakt limits it."""
    kind = "exit_allowance" if guards.uses_exit_allowance(rules, request) else "rate_limit"
    span_ms = rules["rate_limit"].get("window_secs", 60) * 1000
    yield kind, len(request.assets), span_ms, rules[kind]["max_actions"]
    if request.legs and attested.marks.keys() >= set(request.assets):
        amount = guards.opening_notional(request, attested.marks) * MICRO
        yield (
            "daily_open_volume_cap",
            amount,
            DAY_MS,
            rules.get("daily_open_volume_cap", {}).get("max_usd_micro"),
        )


def _label(request):
    if request.legs:
        return "open"
    if request.orders:
        return "exit" if request.is_exit else "stop or take-profit"
    return request.action["type"]
