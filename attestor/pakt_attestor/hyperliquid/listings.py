"""What the venue lists: asset ids, dexes, and the replies perpDexs and metaAndAssetCtxs."""

from functools import cached_property
from typing import Any, NamedTuple

from pakt_attestor.hyperliquid.fields import (
    BadReply,
    away_from_zero,
    bad,
    decimal,
    expect,
    field,
    flag,
    integer,
    signed_decimal,
    up,
)
from pakt_proto.v1.hyperliquid_pb2 import MarginTier, Market

USDC_TOKEN = 0
MAX_LEVERAGE = 1_000

_ASSETS_PER_DEX = 10_000
_FIRST_SPOT = 10_000
_HIP3_BASE = 100_000
_FIRST_OUTCOME = 100_000_000
_FIRST_TIERED_TABLE = 50
_MICRO = 1_000_000
_WORST_FEE_SCALE = 6 * _MICRO


def dex_of(asset: int) -> int:
    """Ids that belong to no HIP-3 dex count as the main one's."""
    return (asset - _HIP3_BASE) // _ASSETS_PER_DEX if _HIP3_BASE <= asset < _FIRST_OUTCOME else 0


def absent_market(asset: int, time_ms: int) -> Market:
    if _FIRST_SPOT <= asset < _HIP3_BASE:
        why = "is a spot market"
    else:
        why = "is an outcome market" if asset >= _FIRST_OUTCOME else "does not exist"
    return Market(time_ms=time_ms, name=f"asset {asset}", unsupported=why)


class Dex(NamedTuple):
    number: int
    name: str
    # Its entry in perpDexs.
    details: dict[str, Any]


MAIN_DEX = Dex(0, "", {})


class DexList:
    """perpDexs. An entry is checked when it is used, so that an odd one spoils no other."""

    def __init__(self, reply: Any) -> None:
        self._entries = expect(reply, list, "the reply")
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
        return Dex(number, name, entry)


class UnknownCoin(BadReply):
    pass


class Listing:
    """One dex's metaAndAssetCtxs. A market is checked when it is used, so that an odd one spoils no other."""

    def __init__(self, dex: int, reply: Any) -> None:
        if type(reply) is not list or len(reply) < 2:
            raise bad("the reply", reply, "a pair of meta and contexts")
        self._meta = reply[0]
        self._universe = field(self._meta, "universe", list)
        self._contexts = expect(reply[1], list, "the list of contexts")
        if not len(self._contexts) == len(self._universe) <= _ASSETS_PER_DEX:
            raise BadReply(f"it has {len(self._universe)} assets and {len(self._contexts)} contexts")
        self._first_asset = _HIP3_BASE + _ASSETS_PER_DEX * dex if dex else 0
        # Metas from before HIP-3 do not name the main dex's collateral.
        self.is_usdc = (dex == 0 and "collateralToken" not in self._meta) or (
            integer(self._meta, "collateralToken", 0) == USDC_TOKEN
        )
        self._markets: dict[int, tuple[Dex, Market]] = {}

    def find(self, coin: str) -> tuple[int, int]:
        """The coin's asset id and size decimals."""
        slots = self._slots.get(coin)
        if slots is None:
            raise UnknownCoin(f"the coin {coin!r:.60} is not in the dex's meta")
        if len(slots) > 1:
            raise BadReply(f"the coin {coin!r:.60} is in the dex's meta twice")
        return self._first_asset + slots[0], integer(self._universe[slots[0]], "szDecimals", 0, 8)

    def has(self, asset: int) -> bool:
        return 0 <= asset - self._first_asset < len(self._universe)

    def live_coin(self, asset: int) -> str | None:
        """The asset's name, unless it is absent or delisted."""
        if not self.has(asset):
            return None
        entry = self._universe[asset - self._first_asset]
        name = _name(entry)
        return None if flag(entry, "isDelisted") else name

    def market(self, asset: int, dex: Dex, time_ms: int) -> Market:
        if not self.has(asset):
            return absent_market(asset, time_ms)
        known = self._markets.get(asset)
        if known is None or known[0] != dex:
            known = self._markets[asset] = dex, self._parse_market(asset - self._first_asset, dex, time_ms)
        return known[1]

    @cached_property
    def _slots(self) -> dict[str, list[int]]:
        slots: dict[str, list[int]] = {}
        for slot, entry in enumerate(self._universe):
            if type(entry) is dict and type(entry.get("name")) is str:
                slots.setdefault(entry["name"], []).append(slot)
        return slots

    def _parse_market(self, slot: int, dex: Dex, time_ms: int) -> Market:
        entry, context = self._universe[slot], expect(self._contexts[slot], dict, "its context")
        market = Market(time_ms=time_ms, name=_name(entry), size_decimals=integer(entry, "szDecimals", 0, 8))
        try:
            market.unsupported = self._why_unsupported(entry)
            market.fee_scale_micro = _fee_scale_micro(entry, dex)
            if not market.unsupported or context.get("funding") is not None:
                market.funding_nano_per_hour = _funding_nano_per_hour(context)
            market.tiers.extend(self._tiers(entry))
        except BadReply as error:
            # An exit needs none of these, only the mark.
            market.unsupported = f"has a listing that cannot be read: {error}"
        # The venue may have no prices for a market that cannot be traded.
        if not market.unsupported or context.get("markPx") is not None:
            market.mark_e8 = decimal(context, "markPx", 8, low=0 if market.unsupported else 1)
        return market

    def _why_unsupported(self, entry: dict[str, Any]) -> str:
        if flag(entry, "isDelisted"):
            return "is delisted"
        if not self.is_usdc:
            return "has non-USDC collateral"
        # Every margin mode that the venue has named so far forbids cross.
        if flag(entry, "onlyIsolated") or entry.get("marginMode") not in (None, "normal"):
            return "is isolated-only"
        return ""

    def _tiers(self, entry: dict[str, Any]) -> list[MarginTier]:
        if "marginTableId" not in entry or "marginTables" not in self._meta:
            return [MarginTier(max_leverage=integer(entry, "maxLeverage", 1, MAX_LEVERAGE))]
        table_id = integer(entry, "marginTableId", 1)
        for table in field(self._meta, "marginTables", list):
            if type(table) is list and len(table) > 1 and table[0] == table_id:
                return _parse_tiers(table[1])
        if table_id >= _FIRST_TIERED_TABLE:
            raise BadReply(f"margin table {table_id} is missing")
        return [MarginTier(max_leverage=table_id)]


def _name(entry: Any) -> str:
    name = field(entry, "name", str)
    if not 0 < len(name) <= 64 or not name.isprintable():
        raise bad("name", name, "a short printable name")
    return name


def _funding_nano_per_hour(context: dict[str, Any]) -> int:
    funding = signed_decimal(context, "funding", 9, away_from_zero)
    if abs(funding) > 10**9:
        raise BadReply(f"funding is out of range: {context['funding']}")
    return funding


def _parse_tiers(table: Any) -> list[MarginTier]:
    tiers = [
        MarginTier(
            lower_bound_usd_micro=decimal(tier, "lowerBound", 6),
            max_leverage=integer(tier, "maxLeverage", 1, MAX_LEVERAGE),
        )
        for tier in field(table, "marginTiers", list)
    ]
    bounds = [tier.lower_bound_usd_micro for tier in tiers]
    if bounds[:1] != [0] or bounds != sorted(set(bounds)):
        raise BadReply("marginTiers do not ascend from zero")
    return tiers


def _fee_scale_micro(entry: dict[str, Any], dex: Dex) -> int:
    if dex.number == 0:
        return _MICRO
    holder = dex.details if entry.get("deployerFeeScale") is None else entry
    if holder.get("deployerFeeScale") is None:
        return _WORST_FEE_SCALE
    deployer = decimal(holder, "deployerFeeScale", 6, up, high=100 * _MICRO)
    scale = _MICRO + deployer if deployer < _MICRO else 2 * deployer
    return up(scale, 10) if entry.get("growthMode") == "enabled" else scale
