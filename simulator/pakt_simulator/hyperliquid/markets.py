"""What is listed: dexes, assets and margin tiers, read from the venue's own `meta` shape."""

from copy import copy
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from pakt_simulator.hyperliquid.errors import skipping_unknown
from pakt_simulator.hyperliquid.values import ZERO, Json, number, positive, text

NO_CROSS = {"onlyIsolated": True, "marginMode": "noCross"}


class Tier(NamedTuple):
    lower_bound: Decimal
    max_leverage: int
    rate: Decimal
    deduction: Decimal


@dataclass(frozen=True, slots=True)
class Asset:
    id: int
    slot: int
    name: str
    dex: str
    size_decimals: int
    max_leverage: int
    tiers: tuple[Tier, ...]
    isolated_only: bool
    margin_locked: bool  # isolated margin leaves only as the position closes
    delisted: bool
    fee_multiplier: Decimal
    listed_mark: Decimal
    listed_funding: Decimal
    day_volume: Decimal

    def tier(self, notional: Decimal) -> Tier:
        return next((tier for tier in reversed(self.tiers) if tier.lower_bound <= notional), self.tiers[0])

    def tick(self, price: Decimal) -> Decimal:
        """A price has five figures and 6 − szDecimals decimals at most, but any integer is valid."""
        return Decimal(1).scaleb(min(0, max(price.adjusted() - 4, self.size_decimals - 6)))

    def on_tick(self, price: Decimal) -> bool:
        return price > 0 and not price % self.tick(price)

    def whole_lots(self, size: Decimal) -> Decimal:
        return Decimal(int(size.scaleb(self.size_decimals))).scaleb(-self.size_decimals)


@dataclass
class Dex:
    """One dex as `/info` shows it. The main dex has no `perpDexs` entry."""

    entry: Json | None
    meta: Json
    contexts: list[Json]

    @property
    def name(self) -> str:
        return str(self.entry["name"]) if self.entry else ""

    @property
    def token(self) -> int:
        return int(self.meta.get("collateralToken", 0))

    def assets(self, index: int) -> list[Asset]:
        tables = dict(self.meta.get("marginTables", []))
        first_id = 100_000 + 10_000 * index if index else 0
        assets = []
        for slot, (listing, context) in enumerate(zip(self.meta["universe"], self.contexts, strict=True)):
            with skipping_unknown(listing):
                assets.append(
                    Asset(
                        id=first_id + slot,
                        slot=slot,
                        name=listing["name"],
                        dex=self.name,
                        size_decimals=int(listing["szDecimals"]),
                        max_leverage=int(listing["maxLeverage"]),
                        tiers=_tiers(listing, tables),
                        isolated_only=bool(listing.get("onlyIsolated") or listing.get("marginMode")),
                        margin_locked=_margin_locked(listing),
                        delisted=bool(listing.get("isDelisted")),
                        fee_multiplier=self._fee_multiplier(listing),
                        listed_mark=positive(context["markPx"]),
                        listed_funding=number(context["funding"]),
                        day_volume=number(context.get("dayBaseVlm", 0)),
                    )
                )
        if self.contexts and not assets:
            raise ValueError("none of its markets can be read")
        return assets

    def _fee_multiplier(self, listing: Json) -> Decimal:
        if self.entry is None:
            return Decimal(1)
        scale = number((self.entry | listing).get("deployerFeeScale", 1))
        multiplier = 1 + scale if scale < 1 else 2 * scale
        return multiplier / 10 if listing.get("growthMode") == "enabled" else multiplier


class Markets:
    """Fixed once built, so that copies of a venue share it."""

    def __init__(self, dexes: list[Dex]) -> None:
        self.dexes = {dex.name: dex for dex in dexes}
        self.by_id = {asset.id: asset for index, dex in enumerate(dexes) for asset in dex.assets(index)}
        self.by_name = {asset.name: asset for asset in self.by_id.values()}
        self.sharing_collateral = {
            dex.name: tuple(other.name for other in dexes if other.token == dex.token) for dex in dexes
        }

    def with_isolated_only(self, coin: str, isolated_only: bool) -> "Markets":
        asset = replace(self.asset(coin), isolated_only=isolated_only, margin_locked=False)
        dex = self.dexes[asset.dex]
        universe = list(dex.meta["universe"])
        listing = {key: value for key, value in universe[asset.slot].items() if key not in NO_CROSS}
        universe[asset.slot] = listing | NO_CROSS if isolated_only else listing
        changed = copy(self)
        changed.dexes = self.dexes | {dex.name: replace(dex, meta=dex.meta | {"universe": universe})}
        changed.by_id = self.by_id | {asset.id: asset}
        changed.by_name = self.by_name | {coin: asset}
        return changed

    def asset(self, coin: str) -> Asset:
        if coin not in self.by_name:
            raise ValueError(f"unknown coin {coin!r}")
        return self.by_name[coin]

    def dex(self, name: str) -> Dex:
        if name not in self.dexes:
            raise ValueError(f"unknown dex {name!r}")
        return self.dexes[name]


def dex_of(coin: str) -> str:
    return coin.rpartition(":")[0]


def prices(mark: Decimal, delisted: bool) -> Json:
    """The price fields of an asset context. Any size trades at the mark."""
    price = text(mark)
    return {
        "premium": None if delisted else "0.0",
        "oraclePx": price,
        "markPx": price,
        "midPx": None if delisted else price,
        "impactPxs": None if delisted else [price, price],
    }


def context_at(mark: Decimal, delisted: bool = False) -> Json:
    open_interest = ZERO if delisted else Decimal(50_000_000) / mark
    return {
        "funding": "0.0" if delisted else "0.0000125",
        "openInterest": text(open_interest, 2),
        "prevDayPx": text(mark),
        "dayNtlVlm": "0.0" if delisted else "50000000.0",
        **prices(mark, delisted),
        "dayBaseVlm": text(open_interest, 2),
    }


def _margin_locked(listing: Json) -> bool:
    if "marginMode" in listing:
        return bool(listing["marginMode"] == "strictIsolated")
    return bool(listing.get("onlyIsolated"))


def _tiers(listing: Json, tables: dict[int, Json]) -> tuple[Tier, ...]:
    table_id: int = listing.get("marginTableId") or listing["maxLeverage"]
    if table_id in tables:
        rows = tables[table_id]["marginTiers"]
    else:
        rows = [{"lowerBound": 0, "maxLeverage": table_id if table_id < 50 else listing["maxLeverage"]}]
    tiers: list[Tier] = []
    for row in rows:
        bound, rate = number(row["lowerBound"]), 1 / (2 * positive(row["maxLeverage"]))
        deduction = tiers[-1].deduction + bound * (rate - tiers[-1].rate) if tiers else ZERO
        tiers.append(Tier(bound, int(row["maxLeverage"]), rate, deduction))
    return tuple(tiers)
