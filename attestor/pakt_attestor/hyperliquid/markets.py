"""Evidence of markets. A mark comes from the stream if it can, else from a node, else from a poll."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pakt_attestor.evidence import Answer, Call, unavailable
from pakt_attestor.hyperliquid.budget import Purpose, weight_of
from pakt_attestor.hyperliquid.facts import Fact, Lifetimes, VenueFault
from pakt_attestor.hyperliquid.listings import Listings
from pakt_attestor.hyperliquid.mark_stream import Marks
from pakt_attestor.hyperliquid.reading import NOBODY, Reading, SharedFact
from pakt_attestor.hyperliquid.routes import STATE, Link
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import Market
from pakt_service.caches import Cache, Recent
from pakt_venues.hyperliquid.fields import BadReply, field, scaled
from pakt_venues.hyperliquid.ids import dex_of
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, Listing, absent_market

POLL_WEIGHT = weight_of(STATE) + weight_of("metaAndAssetCtxs")
# While the budget is low, a poll lasts this long for needs that allow it. The enclave's limit is 10 s.
_PACED_MS = 8_000
# It is low if a poll would leave less than this share.
_LOW_BUDGET = {Purpose.MAIN_MARKS: 0.6, Purpose.EXIT_MARKS: 0.7, Purpose.SIDE_MARKS: 0.7}
_MAX_COINS = 10_000

# SharedFact's `peek` or `get`.
_Fetch = Callable[..., Any]


class Markets:
    def __init__(self, link: Link, listings: Listings, lifetimes: Lifetimes) -> None:
        self._link = link
        self._listings = listings
        self._lifetimes = lifetimes
        self._node_marks = Recent(_MAX_COINS, _node_mark)
        self._asked_ms = 0
        self._streamed: Fact[Marks] | None = None
        # The last made for each asset, so that equal facts are signed once.
        self._made: Cache[int, Market] = Cache(_MAX_COINS)

    def were_asked_within(self, span_ms: int) -> bool:
        return self._link.clock() - self._asked_ms < span_ms

    def cached(self, asset: int, need: EvidenceNeed, call: Call) -> Answer | None:
        self._asked_ms = self._link.clock()
        after = call.ticket if self._will_refresh(need, call) else 0
        return self._answer(self._reading(asset, need, call), asset, need, after, SharedFact.peek)

    def read(self, asset: int, need: EvidenceNeed, call: Call) -> Answer:
        reading = self._reading(asset, need, call)
        reading.wait_until(need.hyperliquid.marks_ms)
        after = call.ticket if self._will_refresh(need, call) else 0
        # A refresh of marks that would still do has no claim on their reserve.
        if after and self._answer(self._reading(asset, need, call), asset, need, 0, SharedFact.peek):
            reading.purpose = Purpose.ACCOUNT
        # Everyone needs the main dex's marks once they lapse, so no one pays for that read.
        if not dex_of(asset) and not self._listings.shared(MAIN_DEX).peek(reading, self._lifetimes.marks_ms):
            reading.payers = call.payers if after else ()
        answer = self._answer(reading, asset, need, after, SharedFact.get)
        assert answer is not None
        return answer

    def _will_refresh(self, need: EvidenceNeed, call: Call) -> bool:
        return need.refresh and not self._link.refresh_wait_ms(POLL_WEIGHT, call)

    def _reading(self, asset: int, need: EvidenceNeed, call: Call) -> Reading:
        reading = Reading(self._link, call)
        if not dex_of(asset):
            reading.purpose = Purpose.MAIN_MARKS
        else:
            reading.purpose = Purpose.EXIT_MARKS if need.for_exit else Purpose.SIDE_MARKS
        return reading

    def _answer(
        self, reading: Reading, asset: int, need: EvidenceNeed, after: int, fetch: _Fetch
    ) -> Answer | None:
        try:
            market = self._market(reading, asset, need, after, fetch)
        except BadReply as error:
            raise unavailable(f"Hyperliquid's listing of asset {asset} is unusable: {error}") from None
        return None if market is None else Answer(market, reading.lapses_ms - self._link.clock())

    def _market(
        self, reading: Reading, asset: int, need: EvidenceNeed, after: int, fetch: _Fetch
    ) -> Market | None:
        lifetimes, not_before_ms = self._lifetimes, need.hyperliquid.marks_ms
        dex, number = MAIN_DEX, dex_of(asset)
        if number:
            lifetime_ms = max(lifetimes.listings_ms, lifetimes.extended_ms if need.for_exit else 0)
            dexes = fetch(self._listings.dexes, reading, lifetime_ms)
            if dexes and number >= dexes.value.count:
                newer = max(after, self._listings.new_dex_ticket(reading))
                dexes = fetch(self._listings.dexes, reading, lifetime_ms, not_before_ms, newer)
            if dexes is None:
                return None
            reading.use(dexes, lifetime_ms)
            if number >= dexes.value.count:
                return absent_market(asset, dexes.time_ms)
            dex = dexes.value[number]

        shared, lifetime_ms = self._listings.shared(dex), lifetimes.marks_ms
        polled = shared.peek(reading, lifetime_ms, not_before_ms, after)
        if not (polled or after):
            if market := self._unpolled(reading, asset, dex, need, fetch):
                return market
            if not_before_ms and not reading.would_leave(_LOW_BUDGET[reading.purpose], POLL_WEIGHT):
                paced_ms = max(lifetime_ms, min(_PACED_MS, lifetimes.extended_ms))
                if polled := shared.peek(reading, paced_ms, not_before_ms):
                    lifetime_ms = paced_ms
        polled = polled or fetch(shared, reading, lifetime_ms, not_before_ms, after)
        if polled is None:
            return None
        listing: Listing = reading.use(polled, lifetime_ms).value
        return listing.market(asset, dex, polled.time_ms)

    def _unpolled(
        self, reading: Reading, asset: int, dex: Dex, need: EvidenceNeed, fetch: _Fetch
    ) -> Market | None:
        """The terms of an earlier poll, with a mark that costs no weight."""
        lifetimes = self._lifetimes
        # An exit is judged by the mark and the lot, and a lot does not change.
        terms_ms = max(lifetimes.terms_ms, lifetimes.extended_ms if need.for_exit else 0)
        terms = self._listings.shared(dex).peek(reading, terms_ms, need.hyperliquid.terms_ms)
        if terms is None or (coin := terms.value.live_coin(asset)) is None:
            return None
        mark = self._streamed_mark(reading, coin, need) or self._node_mark(reading, coin, need, fetch)
        if mark is None:
            return None
        market = Market()
        market.CopyFrom(terms.value.market(asset, dex, terms.time_ms))
        market.mark_e8 = reading.use(mark, lifetimes.marks_ms).value
        market.time_ms = mark.time_ms
        market.terms_time_ms = reading.use(terms, terms_ms).time_ms
        if (made := self._made.get(asset)) == market:
            return made
        self._made.put(asset, market)
        return market

    def _streamed_mark(self, reading: Reading, coin: str, need: EvidenceNeed) -> Fact[int] | None:
        # One message serves until it lapses: the enclave wants a dex's marks no older than any that it has used.
        latest = self._link.marks.latest if self._link.marks else None
        for marks in (latest,) if need.refresh else (self._streamed, latest):
            if marks and reading.can_use(marks, self._lifetimes.marks_ms, need.hyperliquid.marks_ms):
                self._streamed = marks
                with suppress(BadReply):
                    mark_e8 = scaled(marks.value.get(coin), "markPx", 8, low=1)
                    return Fact(mark_e8, marks.time_ms, marks.started_ms, marks.ticket)
        return None

    def _node_mark(self, reading: Reading, coin: str, need: EvidenceNeed, fetch: _Fetch) -> Fact[int] | None:
        if self._link.node:
            with suppress(VenueFault):
                shared = self._node_marks[coin]
                mark: Fact[int] | None = fetch(
                    shared, reading, self._lifetimes.marks_ms, need.hyperliquid.marks_ms
                )
                return mark
        return None


def _node_mark(coin: str) -> SharedFact[int]:
    request = {"type": "activeAssetData", "user": NOBODY, "coin": coin}
    return SharedFact(
        request, lambda reply: scaled(field(reply, "markPx", str), "markPx", 8, low=1), free=True
    )
