"""Hyperliquid's live list of perpetuals: from names to asset ids, and back."""

import json
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pakt.drafting.names import same_coin
from pakt.drafting.values import Json, asset_ref
from pakt_enclave.units import MICRO, ceil_div
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Fault, invalid
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET
from pakt_venues.hyperliquid.api import HttpTransport, Transport, read
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.ids import dex_of, first_asset, price_tick_e8, why_absent
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, DexList, Listing

if TYPE_CHECKING:
    from pakt.profile import Profile

T = TypeVar("T")
MAX_PAGE = 500
_KEEP_MS = 60_000
# Each dex costs 20 of the venue's 1,200 weight a minute, which trading needs too.
_DEXES_PER_PAGE = 16
_DEXES_FOR_A_SUGGESTION = 8


class Perp(NamedTuple):
    asset: int
    name: str
    # Empty for the main dex.
    dex: str
    size_decimals: int
    max_leverage: int
    # Why the enclave signs nothing in it, such as "is delisted"; empty if it can be traded.
    unsupported: str
    # One price step ÷ the mark, in millionths; zero without a mark.
    relative_tick_micro: int = 0
    # That is the only reason why it is unsupported, so a Pakt with isolated_margin can trade it.
    isolated_only: bool = False

    def takes_opens(self, *, allows_isolated: bool) -> bool:
        return not self.unsupported or (self.isolated_only and allows_isolated)


class Registry:
    """Reads only the dexes that a question needs, and keeps each reply for a minute."""

    def __init__(
        self, source: str | Transport, *, testnet: bool = False, clock: Clock = wall_clock_ms
    ) -> None:
        self.chain: int = CHAIN_HYPERLIQUID_TESTNET if testnet else CHAIN_HYPERLIQUID_MAINNET
        self._transport = HttpTransport(source, timeout_secs=10) if isinstance(source, str) else source
        self._clock = clock
        self._replies: dict[str, tuple[int, Any]] = {}

    def resolve(self, market: str) -> Perp:
        """Takes "BTC", "BTC-USD" or "xyz:TSLA", in any case. The perpetual may be unsupported."""
        wanted = market[:-4] if market.upper().endswith("-USD") else market
        dex_name = wanted.partition(":")[0].lower() if ":" in wanted else ""
        dexes = [dex for dex in self._dexes() if dex.name.lower() == dex_name] if dex_name else [MAIN_DEX]
        perps = [perp for dex in dexes for perp in self._perps(dex)]
        matches = [perp for perp in perps if perp.name == wanted] or [
            perp for perp in perps if perp.name.lower() == wanted.lower()
        ]
        if len(matches) == 1:
            return matches[0]
        quoted = json.dumps(market[:64])
        if matches:
            raise invalid(f"{quoted} could be {' or '.join(f'{p.name} (asset {p.asset})' for p in matches)}")
        near = self._suggestions(wanted, perps)
        guess = f"; did you mean {' or '.join(near)}?" if near else ""
        raise invalid(f"{quoted} is not a Hyperliquid perpetual{guess}")

    def _suggestions(self, wanted: str, searched: list[Perp]) -> list[str]:
        """The same coin under the venue's name for it, on whichever dex, or else the nearest spelling."""
        names = _tradable_names(searched)
        # An outage must not hide that the name is wrong.
        with suppress(Fault):
            if not same_coin(wanted, names):
                names += _tradable_names(self.main_markets())
            if not same_coin(wanted, names):
                for dex in self._dexes()[1 : 1 + _DEXES_FOR_A_SUGGESTION]:
                    names += _tradable_names(self._perps(dex))
        names = list(dict.fromkeys(names))
        spellings = {name.upper(): name for name in names}
        nearest = [spellings[each] for each in get_close_matches(wanted[:64].upper(), spellings, n=1)]
        return same_coin(wanted, names) or nearest

    def market(self, asset: int) -> Perp:
        """An id that names no perpetual gives an unsupported one."""
        number = dex_of(asset)
        dexes = [dex for dex in self._dexes() if dex.number == number] if number else [MAIN_DEX]
        for dex in dexes:
            if asset in (listing := self._listing(dex)).assets:
                return _perp(listing, dex, asset)
        return Perp(asset, f"asset {asset}", "", 0, 0, why_absent(asset))

    def main_markets(self) -> list[Perp]:
        return self._perps(MAIN_DEX)

    def list_markets(self, query: str = "", *, cursor: int = 0, limit: int = 100) -> Json:
        """Perpetuals whose name holds `query`, by asset id. More may follow until `next_cursor` is null."""
        if not 1 <= limit <= MAX_PAGE:
            raise invalid(f"limit: must be from 1 to {MAX_PAGE}")
        wanted = query.strip().lower().removesuffix("-usd")
        dexes = [dex for dex in self._dexes() if dex.number >= dex_of(cursor)]
        if ":" in wanted:
            dexes = [dex for dex in dexes if dex.name and dex.name.lower().endswith(wanted.partition(":")[0])]
        markets: list[Json] = []
        for dex in dexes[:_DEXES_PER_PAGE]:
            for perp in self._perps(dex):
                if perp.asset >= cursor and wanted in perp.name.lower():
                    if len(markets) == limit:
                        return {"markets": markets, "next_cursor": perp.asset}
                    markets.append(self._describe(perp))
        unread = dexes[_DEXES_PER_PAGE:]
        return {"markets": markets, "next_cursor": first_asset(unread[0].number) if unread else None}

    def _describe(self, perp: Perp) -> Json:
        return perp._asdict() | {
            "supported": not perp.unsupported,
            "unsupported": f"{perp.name} {perp.unsupported}" if perp.unsupported else None,
            "asset_ref": None if perp.unsupported else asset_ref(self.chain, perp.asset),
        }

    def _dexes(self) -> list[Dex]:
        return self._read({"type": "perpDexs"}, lambda reply: DexList(reply).readable())

    def _listing(self, dex: Dex) -> Listing:
        return self._read({"type": "metaAndAssetCtxs", "dex": dex.name}, partial(Listing, dex.number))

    def _perps(self, dex: Dex) -> list[Perp]:
        listing = self._listing(dex)
        return [_perp(listing, dex, asset) for asset in listing.assets]

    def _read(self, request: Json, parse: Callable[[Any], T]) -> T:
        key, now_ms = json.dumps(request), self._clock()
        kept = self._replies.get(key)
        if kept is None or not 0 <= now_ms - kept[0] < _KEEP_MS:
            kept = self._replies[key] = now_ms, read(self._transport, request, parse)
        value: T = kept[1]
        return value


def _perp(listing: Listing, dex: Dex, asset: int) -> Perp:
    try:
        market = listing.market(asset, dex, 0)
    except BadReply as error:
        return Perp(asset, f"asset {asset}", dex.name, 0, 0, f"has an unusable listing: {error}")
    leverage = market.tiers[0].max_leverage if market.tiers else 0
    mark = market.mark_e8
    tick = ceil_div(price_tick_e8(mark, market.size_decimals) * MICRO, mark) if mark else 0
    return Perp(
        asset,
        market.name,
        dex.name,
        market.size_decimals,
        leverage,
        market.unsupported,
        tick,
        market.isolated_only,
    )


def _tradable_names(perps: list[Perp]) -> list[str]:
    return [perp.name for perp in perps if perp.takes_opens(allows_isolated=True)]


def registry_of(profile: "Profile", clock: Clock) -> Registry | None:
    url = profile.hyperliquid_url
    return Registry(url, testnet=profile.network == "testnet", clock=clock) if url else None
