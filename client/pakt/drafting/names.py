"""Names beside asset ids. They are hints: a Pakt holds only the id."""

import re
from collections.abc import Iterable, Mapping

from pakt_enclave.fields import AssetId, asset_label
from pakt_proto.ethereum import USDT
from pakt_proto.faults import printable
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET, CHAIN_HYPERLIQUID_MAINNET

WELL_KNOWN: dict[int, dict[AssetId, str]] = {
    CHAIN_HYPERLIQUID_MAINNET: {
        0: "BTC",
        1: "ETH",
        5: "SOL",
        12: "DOGE",
        25: "XRP",
        159: "HYPE",
        187: "PAXG",
    },
    CHAIN_ETHEREUM_MAINNET: {USDT: "USDT"},
}

# How other venues and libraries write a market: BTC-PERP, BTCUSDT, BTC/USDC:USDC, BTC-USDT-SWAP, BTCUSDT.P.
_DECORATION = re.compile(r"(?<=.)([-_/ .:]*(usd[ct]?|perp(etual)?|swap)|\.p)+$")


def same_coin(market: str, names: Iterable[str]) -> list[str]:
    """Those of the venue's names that are `market` but for a dex, a quote currency or a multiple of 1,000."""
    asked = _DECORATION.sub("", market[:64].strip().lower()).rpartition(":")[2].removeprefix("1000")
    coins = {name: name.rpartition(":")[2] for name in names}
    return [name for name, coin in coins.items() if asked in (coin.lower(), coin.removeprefix("k").lower())]


def hinted(names: Mapping[AssetId, str], asset: AssetId) -> str:
    return f"{printable(names[asset])} ({asset_label(asset)})" if asset in names else asset_label(asset)
