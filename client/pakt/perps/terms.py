"""Prices and sizes that fit the venue's steps and the Pakt's bands.

The mark is the host's word. Every limit price stays close to it, so the enclave's collar checks it too.
"""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from pakt.account import DEFAULT_LIFETIME_MS, Account
from pakt.perps.records import Instrument, Side
from pakt.perps.stops import direction
from pakt.perps.venue import PerpVenue, TriggerOrder
from pakt.signed_pakt import decoded
from pakt_enclave.constraints.guards import TradeSizeCap
from pakt_enclave.constraints.perpetuals import BuilderFee, TotalExposureCap
from pakt_enclave.constraints.protection import ProtectiveOrders, RequireStopLoss
from pakt_enclave.units import BPS, MICRO
from pakt_proto.faults import Code, Fault, invalid

# The rest of a band is left for the mark to move before the enclave decides.
_SHARE_OF_BAND = Decimal("0.8")
# However wide the Pakt's bands are.
_OPEN_SLIPPAGE, _EXIT_SLIPPAGE, _TRIGGER_SLIPPAGE_BPS = Decimal("0.01"), Decimal("0.05"), 1000
_HUGE_USD = Decimal(1_000_000)
_PRICE = re.compile(r"[0-9]{1,20}(\.[0-9]{1,8})?")


class Terms:
    """One market under the active Pakt, at the attested mark. Reading them needs no account state."""

    def __init__(self, account: Account, venue: PerpVenue, instrument: Instrument) -> None:
        response = account.context([instrument.asset], marks_only=True)
        context = response.context
        if not context.markets:
            raise invalid("the active Pakt is not for perpetuals")
        self._venue, self._market = venue, context.markets[0]
        if self._market.unsupported:
            raise Fault(Code.UNSUPPORTED_MARKET_METADATA, f"{instrument.name} {self._market.unsupported}")
        if (self._market.asset, self._market.name) != (instrument.asset, instrument.name):
            raise Fault(
                Code.VERIFICATION_FAILED,
                f"asset {instrument.asset} is {instrument.name} at the profile's venue but {self._market.name}"
                " to the enclave: check the profile's hyperliquid_url and network",
            )
        if self._market.size_decimals != instrument.size_decimals:
            raise Fault(
                Code.VERIFICATION_FAILED, f"the host gives {instrument.name} other lots than the venue"
            )
        _, self.root, self._policy = decoded(response.activation.canonical_ssz)
        self.mark, self.lot = self._checked_mark(), Decimal(1).scaleb(-instrument.size_decimals)
        self.allows_stops = self._policy.find(ProtectiveOrders) is not None
        self.requires_stop = self._policy.find(RequireStopLoss) is not None
        # Short of the longest allowed, since this clock may be ahead of the enclave's.
        self.lifetime_ms = min(DEFAULT_LIFETIME_MS, (context.max_expires_after_ms - context.time_ms) * 3 // 4)

    @property
    def builder(self) -> tuple[bytes, int] | None:
        fee = self._policy.find(BuilderFee)
        return (fee.address, fee.max_fee_tenths_bp) if fee else None

    def limit_price(self, *, is_buy: bool, is_exit: bool) -> Decimal:
        market = self._market
        band = (
            (market.exit_min_price, market.exit_max_price)
            if is_exit
            else (market.min_price, market.max_price)
        )
        edge = Decimal(band[is_buy])
        slip = min(
            abs(edge - self.mark) * _SHARE_OF_BAND,
            self.mark * (_EXIT_SLIPPAGE if is_exit else _OPEN_SLIPPAGE),
        )
        if is_buy:
            return min(edge, self._on_tick(self.mark + slip, up=True))
        return max(edge, self._on_tick(self.mark - slip, up=False))

    def size_at(self, usd: Decimal, price: Decimal) -> Decimal:
        return usd / price // self.lot * self.lot

    def size_within(self, usd: Decimal, *, is_exit: bool = False) -> Decimal:
        """The most whose notional stays within `usd`, on either side, though the mark moves a little."""
        return self.size_at(usd, max(self.mark, self.limit_price(is_buy=True, is_exit=is_exit)))

    def is_far_above(self, mark: Decimal) -> bool:
        return self.mark > mark * (1 + _EXIT_SLIPPAGE)

    def exit_size(self, wanted: Decimal) -> Decimal:
        """As much of it as one order may close."""
        caps = (
            []
            if self._policy.has_exit_allowance
            else self._policy.applying_to(TradeSizeCap, self._market.asset)
        )
        sizes = [self.size_within(Decimal(cap.max_usd_micro) / MICRO, is_exit=True) for cap in caps]
        return min([wanted, *filter(None, sizes)])

    def beyond_any_position(self) -> Decimal:
        """A size for a reduce-only order that should close whatever is held."""
        cap = self._policy.find(TotalExposureCap)
        usd = min(10 * Decimal(cap.max_usd_micro) / MICRO, _HUGE_USD) if cap else _HUGE_USD
        return self.size_at(usd, self.mark) + self.lot

    def trigger(self, side: Side, price: Decimal, *, is_stop: bool) -> TriggerOrder:
        """Rounded towards the mark, so that a stop is never looser than was asked."""
        price = self._on_tick(price, up=is_stop == (side == "long"))
        allowed = self._policy.find(ProtectiveOrders)
        bps = min(allowed.max_slippage_bps if allowed else BPS, _TRIGGER_SLIPPAGE_BPS)
        limit = price * (BPS - direction(side) * bps) / BPS
        return TriggerOrder(is_stop, price, self._on_tick(limit, up=side == "long"))

    def _checked_mark(self) -> Decimal:
        """A low mark beside a true band would give a sale a valid price and a far larger size."""
        market = self._market
        texts = market.mark, market.min_price, market.exit_min_price, market.max_price, market.exit_max_price
        if all(map(_PRICE.fullmatch, texts)):
            mark, *edges = map(Decimal, texts)
            # A band narrower than a tick may have both ends on the far side of the mark.
            if (
                mark
                and max(edges[:2]) <= self._on_tick(mark, up=True)
                and min(edges[2:]) >= self._on_tick(mark, up=False)
            ):
                return mark
        raise Fault(Code.VERIFICATION_FAILED, f"the host's mark of {market.name} is not within its own bands")

    def _on_tick(self, price: Decimal, *, up: bool) -> Decimal:
        tick = self._venue.tick(price, self._market.size_decimals)
        return (price / tick).to_integral_value(ROUND_CEILING if up else ROUND_FLOOR) * tick
