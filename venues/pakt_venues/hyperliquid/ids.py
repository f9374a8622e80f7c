"""Hyperliquid's asset ids and price ticks. The enclave keeps its own, which are measured."""

ASSETS_PER_DEX = 10_000
SPOT_ASSETS = range(10_000, 100_000)
HIP3_ASSETS = range(110_000, 100_000_000)  # Outcomes follow.


def dex_of(asset: int) -> int:
    """Ids that belong to no HIP-3 dex count as the main one's."""
    return (asset - HIP3_ASSETS.start) // ASSETS_PER_DEX + 1 if asset in HIP3_ASSETS else 0


def first_asset(dex: int) -> int:
    return HIP3_ASSETS.start + ASSETS_PER_DEX * (dex - 1) if dex else 0


def why_absent(asset: int) -> str:
    """For an id that no dex lists."""
    if asset in SPOT_ASSETS:
        return "is a spot market"
    return "is an outcome market" if asset >= HIP3_ASSETS.stop else "does not exist"


def is_perp(coin: str) -> bool:
    """Spot pairs are named @107 or PURR/USDC, and outcomes #10."""
    return ":" in coin or not (coin.startswith(("@", "#")) or "/" in coin)


def price_tick_e8(price_e8: int, size_decimals: int) -> int:
    """Prices have at most five significant figures and 6 − szDecimals places, or are whole."""
    return int(10 ** min(8, max(len(str(price_e8)) - 5, 2 + size_decimals)))
