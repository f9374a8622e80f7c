"""One network's dexes and what they list, which all accounts share."""

from functools import partial

from pakt_attestor.evidence import next_ticket
from pakt_attestor.hyperliquid.facts import Lifetimes
from pakt_attestor.hyperliquid.reading import Reading, SharedFact
from pakt_service.caches import Recent
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.listings import MAIN_DEX, AllListings, Dex, DexList, Listing

# Up to this many, each dex is read on its own.
FEW_DEXES = 3
_MAX_DEXES = 1_000


class Listings:
    def __init__(self, lifetimes: Lifetimes) -> None:
        self.dexes = SharedFact({"type": "perpDexs"}, DexList)
        self._lifetimes = lifetimes
        self._all = SharedFact({"type": "allPerpMetas"}, AllListings)
        self._by_dex = Recent(_MAX_DEXES, _shared_listing)
        self._new_dex_ticket = 0

    def shared(self, dex: Dex) -> SharedFact[Listing]:
        return self._by_dex[dex.number, dex.name]

    def names(self, reading: Reading, dex: Dex, after: int = 0) -> Listing:
        """For its names and lots, which outlive its marks."""
        lifetime_ms = self._lifetimes.listings_ms
        return reading.use(self.shared(dex).get(reading, lifetime_ms, after=after), lifetime_ms).value

    def note_new_dex(self) -> None:
        self._new_dex_ticket = next_ticket()

    def new_dex_ticket(self, reading: Reading) -> int:
        """A list of dexes from before this ticket may lack one."""
        stream = reading.link.marks
        return max(self._new_dex_ticket, stream.new_dex_ticket if stream else 0)

    def of_dexes(self, reading: Reading, numbers: set[int] | None) -> list[tuple[Dex, Listing]]:
        """For those of the dexes that exist, or for all."""
        dexes = [MAIN_DEX]
        if numbers != {0}:
            listed = self._dex_list(reading, is_complete=numbers is None)
            dexes = [listed[number] for number in range(listed.count) if numbers is None or number in numbers]
        if len(dexes) <= FEW_DEXES:
            listings = reading.link.together([partial(self.names, reading, dex) for dex in dexes])
            return list(zip(dexes, listings, strict=True))
        lifetime_ms = self._lifetimes.listings_ms
        fact = self._all.get(reading, lifetime_ms)
        if fact.value.count <= dexes[-1].number:
            fact = self._all.get(reading, lifetime_ms, after=reading.call.ticket)
        if fact.value.count <= dexes[-1].number:
            raise BadReply("allPerpMetas lacks a dex that perpDexs has")
        reading.use(fact, lifetime_ms)
        return [(dex, fact.value[dex]) for dex in dexes]

    def _dex_list(self, reading: Reading, *, is_complete: bool) -> DexList:
        lifetime_ms, stream = self._lifetimes.listings_ms, reading.link.marks
        if is_complete and not (stream and stream.is_live()):
            # Nothing would tell of a new dex, on which the account may have a position.
            lifetime_ms = min(lifetime_ms, self._lifetimes.terms_ms)
        fact = self.dexes.get(reading, lifetime_ms, after=self.new_dex_ticket(reading))
        return reading.use(fact, lifetime_ms).value


def _shared_listing(dex: tuple[int, str]) -> SharedFact[Listing]:
    number, name = dex
    return SharedFact({"type": "metaAndAssetCtxs", "dex": name}, partial(Listing, number))
