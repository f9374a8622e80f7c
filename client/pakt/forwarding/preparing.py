"""The changes that fit a bot's order to the Pakt. Each lowers risk: none is to a size, trigger or resting price."""

from decimal import Decimal

from msgspec import json

from pakt.forwarding.allowance import ActivePakt, Allowance
from pakt.forwarding.requests import Json, Request, legs_of, trigger_of
from pakt.perps.records import text
from pakt_enclave.constraints.guards import collar_band, exit_band
from pakt_enclave.constraints.perpetuals import BuilderFee
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.perps.actions import Exit, Open
from pakt_enclave.units import BPS, MICRO

_MARKET_TIFS = ("Ioc", "FrontendMarket")
# A resting open is counted twice until its signature expires, which would crowd out a bot that requotes.
_RESTING_LIFETIME_MS = 5_000


def lifetime_ms(request: Request, pakt: ActivePakt) -> int:
    order = request.order
    rests = isinstance(order, Open) and any(leg.rests for leg in order.legs)
    return min(pakt.lifetime_ms, _RESTING_LIFETIME_MS) if rests else pakt.lifetime_ms


def market_orders(action: Json) -> list[Json]:
    """The legs of a new order that cannot rest. A modify's may, whatever it says."""
    return [leg for leg in action.get("orders", ()) if leg["t"].get("limit", {}).get("tif") in _MARKET_TIFS]


class Preparation:
    """`action` is the request's with the changes, and `changes` says each in words."""

    def __init__(self, request: Request, allowance: Allowance) -> None:
        self._request, self._allowance = request, allowance
        self.action: Json = json.decode(json.encode(request.action))  # Far quicker than deepcopy.
        self.changes: list[str] = []
        if isinstance(request.order, Open):
            for asset in request.assets:
                allowance.terms(asset)
        self._policy = allowance.pakt().policy
        self._drop_unnamed_builder()
        for leg in legs_of(self.action):
            if trigger_of(leg).get("isMarket"):
                self._narrow_market_trigger(leg)

    def narrow_market_orders(self, *, was_refused: bool) -> None:
        """A price inside the band stays, unless the enclave has just refused it on a newer mark."""
        is_exit = isinstance(self._request.order, Exit)
        for leg in market_orders(self.action):
            terms = self._allowance.recent_terms(leg["a"])
            band = (exit_band if is_exit else collar_band)(terms.policy, leg["a"])
            edge = terms.host_mark * (band.high_micro if leg["b"] else band.low_micro) / MICRO
            if was_refused or _is_beyond(leg, edge):
                self._narrow(leg, terms.limit_price(is_buy=leg["b"], is_exit=is_exit), "market order")

    def _drop_unnamed_builder(self) -> None:
        builder, named = self.action.get("builder"), self._policy.find(BuilderFee)
        if builder and not (named and builder["b"] == "0x" + named.address.hex()):
            del self.action["builder"]
            self.changes.append(f"dropped the builder {builder['b']}, which the Pakt does not name")

    def _narrow_market_trigger(self, leg: Json) -> None:
        allowed, price = self._policy.find(ProtectiveOrders), Decimal(trigger_of(leg)["triggerPx"])
        if allowed is None:
            return
        slip = price * allowed.max_slippage_bps / BPS
        if _is_beyond(leg, price + slip if leg["b"] else price - slip):
            is_stop = trigger_of(leg)["tpsl"] == "sl"
            fitted = self._allowance.terms(leg["a"]).trigger(
                "short" if leg["b"] else "long", price, is_stop=is_stop
            )
            self._narrow(leg, fitted.limit_price, "stop" if is_stop else "take-profit")

    def _narrow(self, leg: Json, price: Decimal, name: str) -> None:
        if _is_beyond(leg, price):
            self.changes.append(f"narrowed the {name}'s limit from {leg['p']} to {text(price)}")
            leg["p"] = text(price)


def _is_beyond(leg: Json, price: Decimal) -> bool:
    """Whether its limit is worse for the account."""
    return Decimal(leg["p"]) > price if leg["b"] else Decimal(leg["p"]) < price
