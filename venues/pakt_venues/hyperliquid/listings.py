"""What the venue lists: the replies perpDexs, metaAndAssetCtxs and allPerpMetas."""

from typing import Any, NamedTuple

from msgspec import UNSET

from pakt_proto.v1.hyperliquid_pb2 import MarginTier, Market
from pakt_venues.hyperliquid import fields, ids
from pakt_venues.hyperliquid.fields import BadReply, bad, down, field, parse, scaled, short_name, up
from pakt_venues.hyperliquid.models import USDC_TOKEN, Asset, AssetTerms, DexMeta, MarginTable, Tier

_ISOLATED_ONLY = "is isolated-only"
_FIRST_TIERED_TABLE = 50
_MICRO = 1_000_000
_WORST_FEE_SCALE = 6 * _MICRO


def absent_market(asset: int, time_ms: int) -> Market:
    return Market(time_ms=time_ms, name=f"asset {asset}", unsupported=ids.why_absent(asset))


class Dex(NamedTuple):
    number: int
    name: str
    # For its markets that state none.
    deployer_fee_scale: Any = None


MAIN_DEX = Dex(0, "")


class DexList:
    """perpDexs. An entry is checked when it is used, so that an odd one spoils no other."""

    def __init__(self, reply: Any) -> None:
        self._entries = parse(reply, list)
        if self._entries[:1] != [None]:
            raise BadReply("it does not begin with null, for the main dex")
        self.count = len(self._entries)

    def __getitem__(self, number: int) -> Dex:
        if number == 0:
            return MAIN_DEX
        entry = self._entries[number]
        name = entry.get("name") if type(entry) is dict else None
        if type(name) is not str or not name:
            raise bad(f"the name of dex {number}", name, "a name")
        return Dex(number, name, entry.get("deployerFeeScale"))

    def readable(self) -> list[Dex]:
        return fields.readable(list(range(self.count)), lambda number: self[number])


class UnknownCoin(BadReply):
    pass


class Listing:
    """One dex's metaAndAssetCtxs. A market is checked when it is used, so that an odd one spoils no other."""

    def __init__(self, dex: int, reply: Any) -> None:
        if type(reply) is not list or len(reply) < 2:
            raise bad("the reply", reply, "a pair of meta and contexts")
        self._meta = meta = parse(reply[0], DexMeta, "meta")
        self._contexts = parse(reply[1], list, "the list of contexts")
        if not len(self._contexts) == len(meta.universe) <= ids.ASSETS_PER_DEX:
            raise BadReply(f"it has {len(meta.universe)} assets and {len(self._contexts)} contexts")
        self.assets = range(ids.first_asset(dex), ids.first_asset(dex) + len(meta.universe))
        # Metas from before HIP-3 do not name the main dex's collateral.
        if dex and meta.collateral_token is UNSET:
            raise BadReply("collateralToken is missing")
        self.is_usdc = meta.collateral_token in (UNSET, USDC_TOKEN)
        self._names = [entry.get("name") if type(entry) is dict else None for entry in meta.universe]
        self._found: dict[str, tuple[int, int]] = {}
        self._markets: dict[int, tuple[Dex, Market]] = {}

    def find(self, coin: str) -> tuple[int, int]:
        """The coin's asset id and size decimals."""
        if coin not in self._found:
            slots = [slot for slot, name in enumerate(self._names) if name == coin]
            if not slots:
                raise UnknownCoin(f"the coin {coin!r:.60} is not in the dex's meta")
            if len(slots) > 1:
                raise BadReply(f"the coin {coin!r:.60} is in the dex's meta twice")
            listed = parse(self._meta.universe[slots[0]], Asset, "its entry")
            self._found[coin] = self.assets[slots[0]], listed.sz_decimals
        return self._found[coin]

    def live_coin(self, asset: int) -> str | None:
        """The asset's name, unless it is absent or delisted."""
        if asset not in self.assets:
            return None
        entry = self._meta.universe[self.assets.index(asset)]
        name = short_name(field(entry, "name", str), "name")
        return None if entry.get("isDelisted") is not None and field(entry, "isDelisted", bool) else name

    def context(self, asset: int) -> dict[str, Any]:
        return parse(self._contexts[self.assets.index(asset)], dict, "its context")

    def market(self, asset: int, dex: Dex, time_ms: int) -> Market:
        if asset not in self.assets:
            return absent_market(asset, time_ms)
        known = self._markets.get(asset)
        if known is None or known[0] != dex:
            known = self._markets[asset] = dex, self._parse_market(asset, dex, time_ms)
        return known[1]

    def _parse_market(self, asset: int, dex: Dex, time_ms: int) -> Market:
        entry, context = self._meta.universe[self.assets.index(asset)], self.context(asset)
        listed = parse(entry, Asset, "its entry")
        name = short_name(listed.name, "name")
        market = Market(time_ms=time_ms, name=name, size_decimals=listed.sz_decimals)
        try:
            terms = parse(entry, AssetTerms, "its entry")
            market.unsupported = self._why_unsupported(terms)
            market.fee_scale_micro = _fee_scale_micro(terms, dex)
            if market.unsupported in ("", _ISOLATED_ONLY) or context.get("funding") is not None:
                market.funding_nano_per_hour = _funding_nano(context.get("funding"))
            market.tiers.extend(self._tiers(entry, terms))
            market.isolated_only = market.unsupported == _ISOLATED_ONLY
        except BadReply as error:
            # An exit needs none of these, only the mark.
            market.unsupported = f"has a listing that cannot be read: {error}"
        # The venue may have no prices for a market that cannot be traded.
        if not market.unsupported or context.get("markPx") is not None:
            market.mark_e8 = scaled(context.get("markPx"), "markPx", 8, low=0 if market.unsupported else 1)
        return market

    def _why_unsupported(self, terms: AssetTerms) -> str:
        if terms.is_delisted:
            return "is delisted"
        if not self.is_usdc:
            return "has non-USDC collateral"
        # Every margin mode that the venue has named so far forbids cross.
        if terms.only_isolated or terms.margin_mode not in (None, "normal"):
            return _ISOLATED_ONLY
        return ""

    def _tiers(self, entry: Any, terms: AssetTerms) -> list[MarginTier]:
        table_id = terms.margin_table_id
        if table_id is UNSET or self._meta.margin_tables is UNSET:
            return [MarginTier(max_leverage=parse(entry, Tier, "its entry").max_leverage)]
        for table in parse(self._meta.margin_tables, list, "marginTables"):
            if type(table) is list and len(table) > 1 and table[0] == table_id:
                return _parse_tiers(table[1])
        if table_id >= _FIRST_TIERED_TABLE:
            raise BadReply(f"margin table {table_id} is missing")
        return [MarginTier(max_leverage=table_id)]


class AllListings:
    """allPerpMetas: names, lots and collateral, but no prices. A dex is checked when it is used."""

    def __init__(self, reply: Any) -> None:
        self._entries = parse(reply, list)
        self._listings: dict[int, Listing] = {}
        self.count = len(self._entries)

    def __getitem__(self, dex: Dex) -> Listing:
        if dex.number not in self._listings:
            entry = self._entries[dex.number]
            # The venue's documentation pairs each meta with its contexts. Its clients find the meta alone.
            meta = entry[0] if type(entry) is list and entry else entry
            universe = field(meta, "universe", list)
            # Only its place in the list says which dex a meta is for.
            if universe and field(universe[0], "name", str).rpartition(":")[0] != dex.name:
                raise BadReply(f"allPerpMetas has another dex's markets in the place of dex {dex.number}")
            self._listings[dex.number] = Listing(dex.number, [meta, [None] * len(universe)])
        return self._listings[dex.number]


def _funding_nano(text: Any) -> int:
    """Rounded away from zero, which is against whichever side pays."""
    return scaled(text, "funding", 9, down if str(text).startswith("-") else up, low=-(10**9), high=10**9)


def _parse_tiers(table: Any) -> list[MarginTier]:
    tiers = parse(table, MarginTable, "its margin table").margin_tiers
    bounds = [scaled(tier.lower_bound, "lowerBound", 6) for tier in tiers]
    if bounds[:1] != [0] or bounds != sorted(set(bounds)):
        raise BadReply("marginTiers do not ascend from zero")
    return [
        MarginTier(lower_bound_usd_micro=bound, max_leverage=tier.max_leverage)
        for bound, tier in zip(bounds, tiers, strict=True)
    ]


def _fee_scale_micro(terms: AssetTerms, dex: Dex) -> int:
    if dex.number == 0:
        return _MICRO
    stated = dex.deployer_fee_scale if terms.deployer_fee_scale is None else terms.deployer_fee_scale
    if stated is None:
        return _WORST_FEE_SCALE
    deployer = scaled(stated, "deployerFeeScale", 6, up, high=100 * _MICRO)
    scale = _MICRO + deployer if deployer < _MICRO else 2 * deployer
    return up(scale, 10) if terms.growth_mode == "enabled" else scale
