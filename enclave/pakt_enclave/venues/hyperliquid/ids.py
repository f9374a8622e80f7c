"""Hyperliquid's asset ids and price ticks."""

from functools import lru_cache

from pakt_enclave.fields import AssetId
from pakt_enclave.perps.market import MAIN_DEX

_FIRST_HIP3_ASSET = 110_000
_ASSETS_PER_DEX = 10_000
_FIRST_OUTCOME_ASSET = 100_000_000


def dex_of(asset: int) -> int:
    """Ids that are no perpetual count as the main dex's."""
    if _FIRST_HIP3_ASSET <= asset < _FIRST_OUTCOME_ASSET:
        return (asset - _FIRST_HIP3_ASSET) // _ASSETS_PER_DEX + 1
    return MAIN_DEX


@lru_cache(maxsize=256)
def dexes_of(assets: frozenset[AssetId] | None) -> tuple[int, ...] | None:
    """None, for any asset, gives None, for every dex."""
    if assets is None:
        return None
    return tuple(sorted({dex_of(asset) for asset in assets if isinstance(asset, int)}))


def tick_e8(price_e8: int, lot_e8: int) -> int:
    """A price is whole, or has at most five significant figures and, with the lot, six places."""
    by_figures: int = 10 ** max(0, len(str(price_e8)) - 5)
    return min(10**8, max(by_figures, 10**10 // lot_e8))
