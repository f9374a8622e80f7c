"""Evidence from an Ethereum node, and plans from Gateway's API."""

from pakt_attestor.ethereum.plans import Plans
from pakt_attestor.ethereum.source import EthereumSource

__all__ = ["EthereumSource", "Plans"]
