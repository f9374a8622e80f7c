"""Prices and sizes that fit the venue's steps and the Pakt's bands.

Orders are priced from the venue's mark and the owner's signed Pakt, so the host's word cannot worsen one.
"""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cached_property, partial

from pakt.account import DEFAULT_LIFETIME_MS, Account
from pakt.perps import marks
from pakt.perps.records import Instrument, Side, text
from pakt.perps.stops import direction
from pakt.perps.together import together
from pakt.perps.venue import PerpVenue, TriggerOrder
from pakt.signed_pakt import decoded
from pakt_enclave.constraints.guards import ExitAllowance, TradeSizeCap, collar_band, exit_band
from pakt_enclave.constraints.permissions import IsolatedMargin, RestingOrders
from pakt_enclave.constraints.perpetuals import BuilderFee, TotalExposureCap
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import ProtectiveOrders, SizedTriggers
from pakt_enclave.units import BPS, MICRO
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.context_pb2 import ExecutionContext

# The rest of a band is left for the mark to move before the enclave decides.
_SHARE_OF_BAND = Decimal("0.8")
# The least share of its slippage that an order keeps when it is narrowed to fit the host's older mark.
_LEAST_SHARE_OF_SLIP = Decimal("0.25")
# However wide the Pakt's bands are.
_OPEN_SLIPPAGE, _EXIT_SLIPPAGE, _TRIGGER_SLIPPAGE_BPS = Decimal("0.01"), Decimal("0.05"), 1000
_MID_LASTS_MS = 500
_HUGE_USD = Decimal(1_000_000)
_PRICE = re.compile(r"[0-9]{1,20}(\.[0-9]{1,8})?")


def signature_lifetime_ms(context: ExecutionContext) -> int:
    """Short of the longest allowed, since this clock may be ahead of the enclave's."""
    return min(DEFAULT_LIFETIME_MS, (context.max_expires_after_ms - context.time_ms) * 3 // 4)


class Terms:
    """One market under the active Pakt, at one moment. Reading them needs no account state."""

    def __init__(
        self, account: Account, venue: PerpVenue, instrument: Instrument, *, prices_an_open: bool = False
    ) -> None:
        """An open will need the mid, so that is then read while the host answers."""
        ask_host = partial(account.context, [instrument.asset], marks_only=True)
        self._mid: Decimal | None = None
        if prices_an_open:
            asked_ms = account.connection.clock()
            response, mid = together(ask_host, partial(marks.mid_if_readable, venue, instrument))
            # A host that stalled could pass off the mark that was true when the mid was read.
            if account.connection.clock() - asked_ms <= _MID_LASTS_MS:
                self._mid = mid
        else:
            response = ask_host()
        context = response.context
        if not context.markets:
            raise invalid("the active Pakt is not for perpetuals")
        self._venue, self._instrument, self._market = venue, instrument, context.markets[0]
        # Exits and stops need only a mark.
        if not self._market.mark:
            self.require_tradable()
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
        self.funds_address = context.venue_account
        venue.use_account(self.funds_address)
        _, self.root, self.policy = decoded(response.activation.canonical_ssz)
        if not _PRICE.fullmatch(self._market.mark) or not Decimal(self._market.mark):
            raise Fault(Code.VERIFICATION_FAILED, f"the host's mark of {instrument.name} is not a price")
        self.host_mark = Decimal(self._market.mark)
        self.lot = Decimal(1).scaleb(-instrument.size_decimals)
        self.allows_stops = self.policy.find(ProtectiveOrders) is not None
        self.allows_sized_triggers = self.policy.find(SizedTriggers) is not None
        self.allows_resting = self.policy.find(RestingOrders) is not None
        self.allows_isolated = self.policy.find(IsolatedMargin) is not None
        self.is_isolated_only = self._market.isolated_only
        self.requires_stop = self.policy.find(RequireStopLoss) is not None
        self.lifetime_ms = signature_lifetime_ms(context)

    @property
    def builder(self) -> tuple[bytes, int] | None:
        fee = self.policy.find(BuilderFee)
        return (fee.address, fee.max_fee_tenths_bp) if fee else None

    @cached_property
    def _venue_mark(self) -> Decimal | Fault:
        tolerance = min(abs(rate - 1) for rate in self._band(is_exit=False)) * (1 - _SHARE_OF_BAND)
        try:
            return marks.read_mark(
                self._venue, self._instrument, self.host_mark, min(tolerance, marks.MAX_GAP), self._mid
            )
        except Fault as fault:
            return fault

    @property
    def mark(self) -> Decimal:
        """The host's only if the venue's cannot be read, which must not stop an exit."""
        return self.host_mark if isinstance(self._venue_mark, Fault) else self._venue_mark

    def disagreement(self) -> Fault | None:
        return marks.disagreement(self._instrument.name, self.host_mark, self.mark)

    def mark_fault(self) -> Fault | None:
        """Unless the venue confirms the host's mark."""
        return self._venue_mark if isinstance(self._venue_mark, Fault) else self.disagreement()

    def require_tradable(self) -> None:
        if why := self._market.unsupported:
            raise Fault(Code.UNSUPPORTED_MARKET_METADATA, f"{self._instrument.name} {why}")

    def limit_price(self, *, is_buy: bool, is_exit: bool) -> Decimal:
        rate, sign, tighter = self._band(is_exit=is_exit)[is_buy], 1 if is_buy else -1, min if is_buy else max
        slip = self.mark * min(abs(rate - 1) * _SHARE_OF_BAND, _EXIT_SLIPPAGE if is_exit else _OPEN_SLIPPAGE)
        edge = self.on_tick(self.mark * rate, up=not is_buy)
        price = tighter(edge, self.on_tick(self.mark + sign * slip, up=is_buy))
        # A price that fits the host's mark is signed at once. Any other makes the enclave ask for a newer one.
        host_edge = self.on_tick(self.host_mark * rate, up=not is_buy)
        if sign * (host_edge - self.mark) >= slip * _LEAST_SHARE_OF_SLIP:
            return tighter(price, host_edge)
        return price

    def coarse_ticks(self, *, is_exit: bool) -> str:
        """Why an order may be unable to cross the book at any allowed price; empty if it can."""
        tick = self._venue.tick(self.mark, self._instrument.size_decimals)
        band = min(abs(rate - 1) for rate in self._band(is_exit=is_exit))
        if tick <= self.mark * band:
            return ""
        return (
            f"{self._instrument.name}'s prices move in ticks of {text(tick)}, which is {tick / self.mark:.2%} of"
            f" the mark and wider than the Pakt's band of {band:.2%}, so no allowed price may reach the book."
            " The owner can widen the band, or trade at the venue."
        )

    def size_at(self, usd: Decimal, price: Decimal) -> Decimal:
        return usd / price // self.lot * self.lot

    def size_within(self, usd: Decimal, *, is_exit: bool = False) -> Decimal:
        """The most whose notional stays within `usd`, on either side, though the mark moves a little."""
        return self.size_at(
            usd, max(self.mark, self.host_mark, self.limit_price(is_buy=True, is_exit=is_exit))
        )

    def is_far_above(self, mark: Decimal) -> bool:
        return self.mark > mark * (1 + _EXIT_SLIPPAGE)

    def exit_size(self, wanted: Decimal) -> Decimal:
        """As much of it as one order may close."""
        caps = (
            []
            if self.policy.find(ExitAllowance)
            else self.policy.applying_to(TradeSizeCap, self._market.asset)
        )
        sizes = [self.size_within(Decimal(cap.max_usd_micro) / MICRO, is_exit=True) for cap in caps]
        return min([wanted, *filter(None, sizes)])

    def beyond_any_position(self) -> Decimal:
        """A size for a reduce-only order that should close whatever is held."""
        cap = self.policy.find(TotalExposureCap)
        usd = min(10 * Decimal(cap.max_usd_micro) / MICRO, _HUGE_USD) if cap else _HUGE_USD
        return self.size_at(usd, self.mark) + self.lot

    def trigger(self, side: Side, price: Decimal, *, is_stop: bool) -> TriggerOrder:
        """Rounded towards the mark, so that a stop is never looser than was asked."""
        price = self.on_tick(price, up=is_stop == (side == "long"))
        allowed = self.policy.find(ProtectiveOrders)
        bps = min(allowed.max_slippage_bps if allowed else BPS, _TRIGGER_SLIPPAGE_BPS)
        limit = price * (BPS - direction(side) * bps) / BPS
        return TriggerOrder(is_stop, price, self.on_tick(limit, up=side == "long"))

    def _band(self, *, is_exit: bool) -> tuple[Decimal, Decimal]:
        """The lowest and the highest limit price, as multiples of the mark."""
        low, high = (exit_band if is_exit else collar_band)(self.policy, self._market.asset)
        return Decimal(low) / MICRO, Decimal(high) / MICRO

    def on_tick(self, price: Decimal, *, up: bool) -> Decimal:
        tick = self._venue.tick(price, self._market.size_decimals)
        return (price / tick).to_integral_value(ROUND_CEILING if up else ROUND_FLOOR) * tick
