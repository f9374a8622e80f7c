"""A real EVM with USDT, AllowanceHolder and Chainlink stand-ins, its JSON-RPC node, and Gateway's API."""

from pakt_proto.faults import Code, Fault

try:
    from pakt_simulator.ethereum.chain import ChainError
    from pakt_simulator.ethereum.server import Ethereum
except ModuleNotFoundError as error:
    message = f"simulating Ethereum needs the extra pakt[ethereum-simulator]: {error}"
    raise Fault(Code.EXECUTION_NOT_INTEGRATED, message) from None

__all__ = ["ChainError", "Ethereum"]
