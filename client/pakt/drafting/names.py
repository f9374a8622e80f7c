"""Names beside asset ids. They are hints: a Pakt holds only the id."""

from collections.abc import Mapping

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


def hinted(names: Mapping[AssetId, str], asset: AssetId) -> str:
    return f"{printable(names[asset])} ({asset_label(asset)})" if asset in names else asset_label(asset)
