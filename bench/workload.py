"""Generated Pakts, accounts and orders."""

import random
from decimal import Decimal
from itertools import count
from typing import Any

from pakt import drafting
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.hyperliquid import Venue

LIFETIME_MS = 15_000
DEPOSIT_USD = 1_000_000
# Name, mark and size decimals by asset, as the simulated venue lists them.
BALANCED_MARKETS = {0: ("BTC", 60_000, 5), 1: ("ETH", 3_000, 4), 187: ("PAXG", 4_470, 3)}
LARGE_MARKETS = {asset: (f"SIM{asset}", 100, 2) for asset in range(10, 60)}
Markets = dict[int, tuple[str, int, int]]
_RAISED = {"trade_size_cap": {"max_usd_micro": 10**11}, "rate_limit": {"max_actions": 10**6}}


def balanced() -> dict[str, Any]:
    """The balanced Pakt, with the bounds raised that would stop a stream of orders."""
    draft = drafting.load_draft("balanced")
    draft["constraints"] = [each | _RAISED.get(each["kind"], {}) for each in draft["constraints"]]
    return draft


def every_constraint(*, require_stop_loss: bool) -> dict[str, Any]:
    draft = balanced()
    [allowed] = [each for each in draft["constraints"] if each["kind"] == "allowed_assets"]
    pattern = allowed["assets"][0]
    allowed["assets"] = [
        pattern | {"asset": {"kind": "venue_index", "index": index}} for index in LARGE_MARKETS
    ]
    draft["constraints"] += [
        {"kind": "exit_allowance", "max_slippage_bps": 200, "max_actions": 20},
        {"kind": "allowed_sides", "sides": ["long", "short"]},
        {"kind": "open_size_cap", "max_usd_micro": 10**11},
        {"kind": "total_exposure_cap", "max_usd_micro": 10**13},
        {"kind": "daily_open_volume_cap", "max_usd_micro": 10**14},
        {"kind": "leverage_setting_cap", "max_x": 10},
        {"kind": "protective_orders", "max_slippage_bps": 1000},
        {"kind": "liquidation_distance", "min_bps": 500},
        {"kind": "funding_rate_cap", "max_micro_per_hour": 1000},
        {"kind": "builder_fee", "address": "0x" + "33" * 20, "max_fee_tenths_bp": 10},
        *[{"kind": "require_stop_loss"}] * require_stop_loss,
    ]
    return draft


class Orders:
    """Immediate-or-cancel opens of $20 to $90, within 0.3% of the mark."""

    def __init__(self, markets: Markets, seed: int) -> None:
        self._markets, self.random, self._nonces = markets, random.Random(seed), count()

    def size(self, asset: int) -> Decimal:
        _, mark, decimals = self._markets[asset]
        return round(Decimal(self.random.uniform(20, 90) / mark), decimals)

    def leg(self, asset: int | None = None) -> dict[str, Any]:
        """In the venue's own JSON."""
        asset = self.random.choice(list(self._markets)) if asset is None else asset
        price = Decimal(f"{self._markets[asset][1] * self.random.uniform(0.997, 1.003):.5g}")
        return {
            "a": asset,
            "b": self.random.random() < 0.5,
            "p": f"{price.normalize():f}",
            "s": f"{self.size(asset).normalize():f}",
            "r": False,
            "t": {"limit": {"tif": "Ioc"}},
        }

    def nonce(self, now_ms: int) -> int:
        # In the past, so that many can be made within one millisecond.
        return now_ms - 80_000_000 + next(self._nonces)

    def intent(self, now_ms: int, legs: list[dict[str, Any]], lifetime_ms: int = LIFETIME_MS) -> Intent:
        intent = Intent()
        order = intent.prepared_hyperliquid_order
        order.nonce, order.expires_after_ms = self.nonce(now_ms), now_ms + lifetime_ms
        for leg in legs:
            order.legs.add(asset=leg["a"], is_buy=leg["b"], limit_px=leg["p"], sz=leg["s"])
        return intent

    def hold_positions(self, venue: Venue, user: str, assets: list[int]) -> None:
        for asset in assets:
            size = self.size(asset) * self.random.choice((-10, 10))
            venue.set_position(user, self._markets[asset][0], size)

    def hold_some_positions(self, venue: Venue, user: str) -> None:
        """From none to one in each market."""
        held = self.random.sample(list(self._markets), self.random.randint(0, len(self._markets)))
        self.hold_positions(venue, user, held)
