"""One network's markets, which all accounts share."""

from functools import partial

from pakt_attestor.evidence import unavailable
from pakt_attestor.hyperliquid.reading import Fact, Lifetimes, Reading, SharedFact
from pakt_proto.v1.hyperliquid_pb2 import Market
from pakt_service.caches import Recent
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.ids import dex_of
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, DexList, Listing, absent_market

_MAX_DEXES = 1_000


class Markets:
    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._dexes = SharedFact({"type": "perpDexs"}, DexList)
        self._listings = Recent(_MAX_DEXES, _shared_listing)

    def dexes(self, reading: Reading) -> DexList:
        return self._dexes.get(reading, self._lifetimes.listings_ms).value

    def listing(self, reading: Reading, dex: Dex, after: int = 0) -> Listing:
        """For its names and lots, which outlive its marks."""
        shared = self._listings[dex.number, dex.name]
        return shared.get(reading, self._lifetimes.listings_ms, after=after).value

    def market(
        self, reading: Reading, asset: int, not_before_ms: int, after: int, *, cached_only: bool
    ) -> Market | None:
        fetch = SharedFact.peek if cached_only else SharedFact.get
        try:
            dex, number = MAIN_DEX, dex_of(asset)
            if number:
                dexes: Fact[DexList] | None = fetch(self._dexes, reading, self._lifetimes.listings_ms)
                if dexes and number >= dexes.value.count:
                    dexes = fetch(self._dexes, reading, self._lifetimes.listings_ms, not_before_ms, after)
                if dexes is None:
                    return None
                if number >= dexes.value.count:
                    return absent_market(asset, dexes.time_ms)
                dex = dexes.value[number]
            shared = self._listings[dex.number, dex.name]
            listing = fetch(shared, reading, self._lifetimes.marks_ms, not_before_ms, after)
            return None if listing is None else listing.value.market(asset, dex, listing.time_ms)
        except BadReply as error:
            raise unavailable(f"Hyperliquid's listing of asset {asset} is unusable: {error}") from None


def _shared_listing(dex: tuple[int, str]) -> SharedFact[Listing]:
    number, name = dex
    return SharedFact({"type": "metaAndAssetCtxs", "dex": name}, partial(Listing, number))
