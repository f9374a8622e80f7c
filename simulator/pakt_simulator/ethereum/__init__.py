"""A real EVM with USDT, AllowanceHolder and Chainlink stand-ins, its JSON-RPC node, and Gateway's API."""

from pakt_simulator.ethereum.chain import ChainError
from pakt_simulator.ethereum.server import Ethereum

__all__ = ["ChainError", "Ethereum"]
