"""A wallet's facts, read over JSON-RPC at one block, and estimates of gas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eth_abi import abi
from eth_abi.exceptions import DecodingError

from pakt_attestor.ethereum.batches import Batches, Request, error_of
from pakt_attestor.evidence import unavailable
from pakt_proto.ethereum import CHAIN_ID, FEEDS, USDT_DECIMALS
from pakt_proto.faults import printable
from pakt_proto.signing import keccak
from pakt_proto.v1.ethereum_pb2 import EthereumCall, EthereumWallet, GasEstimate, PriceFeed

_FEED_DECIMALS = 8
_MAX_REASON = 200
# A day of slots, and a little. Missed slots only make the block older.
_DAY_OLD_BLOCKS = 7_210


def read_wallet(node: Batches, wallet: bytes, token: bytes, spender: bytes, now_ms: int) -> EthereumWallet:
    with _well_formed():
        return _read_wallet(node, wallet, token, spender, now_ms)


def estimate_gas(node: Batches, wallet: bytes, call: EthereumCall) -> GasEstimate:
    # It names no fee, so that a wallet with no ether yet gets an estimate too.
    transaction = {"from": "0x" + wallet.hex(), "to": "0x" + call.to.hex(), "data": "0x" + call.data.hex()}
    with _well_formed():
        [reply] = node.ask([("eth_estimateGas", [transaction])])
        if "revert" in error_of(reply).lower():
            return GasEstimate(revert=printable(error_of(reply)[:_MAX_REASON]))
        if reply.get("result") is None:
            raise unavailable("the Ethereum node did not give an estimate of gas")
        return GasEstimate(gas=int(reply["result"], 16))


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, DecodingError, KeyError, OverflowError, TypeError, ValueError):
        raise unavailable("the Ethereum node's reply is not in the form that JSON-RPC specifies") from None


def _read_wallet(node: Batches, wallet: bytes, token: bytes, spender: bytes, now_ms: int) -> EthereumWallet:
    head = _batch(
        node,
        {
            "chain id": ("eth_chainId", []),
            "finalized block": ("eth_getBlockByNumber", ["finalized", False]),
            "latest block": ("eth_getBlockByNumber", ["latest", False]),
        },
    )
    if (chain_id := int(head["chain id"], 16)) != CHAIN_ID:
        raise unavailable(f"the Ethereum node is on chain {chain_id}, not on mainnet, which is {CHAIN_ID}")
    latest, address = head["latest block"], "0x" + wallet.hex()
    # By hash (EIP-1898), so that a reorganization between two reads fails them and cannot mix them.
    block = {"blockHash": latest["hash"], "requireCanonical": True}
    finalized = {"blockHash": head["finalized block"]["hash"], "requireCanonical": True}

    def call(contract: bytes, function: str, *addresses: bytes) -> Request:
        types = ["address"] * len(addresses)
        data = keccak(f"{function}({','.join(types)})".encode())[:4] + abi.encode(types, addresses)
        return "eth_call", [{"to": "0x" + contract.hex(), "data": "0x" + data.hex()}, block]

    requests: dict[str, Request] = {
        "nonce": ("eth_getTransactionCount", [address, block]),
        "finalized nonce": ("eth_getTransactionCount", [address, finalized]),
        "code": ("eth_getCode", [address, block]),
        "ether balance": ("eth_getBalance", [address, block]),
        "token decimals": call(token, "decimals"),
        "token balance": call(token, "balanceOf", wallet),
        "allowance": call(token, "allowance", wallet, spender),
    }
    feeds = {
        f"{name} {function}": call(proxy, function)
        for name, proxy in FEEDS.items()
        for function in ("decimals", "latestRoundData")
    }
    # Long final, so its number is enough. Only a node with an archive answers.
    day_old = hex(max(0, int(latest["number"], 16) - _DAY_OLD_BLOCKS))
    history: dict[str, Request] = {
        "day-old block": ("eth_getBlockByNumber", [day_old, False]),
        "day-old nonce": ("eth_getTransactionCount", [address, day_old]),
    }
    state = _batch(node, requests, optional=feeds | history)
    if _word(state["token decimals"]) != USDT_DECIMALS:
        raise unavailable(f"token 0x{token.hex()} does not have {USDT_DECIMALS} decimals")
    facts = EthereumWallet(
        block_number=int(latest["number"], 16),
        block_hash=_data(latest["hash"]),
        time_ms=min(int(latest["timestamp"], 16) * 1000, now_ms),
        nonce=int(state["nonce"], 16),
        finalized_nonce=int(state["finalized nonce"], 16),
        has_code=bool(_data(state["code"])),
        base_fee=int(latest["baseFeePerGas"], 16).to_bytes(32),
        ether_balance=int(state["ether balance"], 16).to_bytes(32),
        token_balance=_word(state["token balance"]).to_bytes(32),
        allowance=_word(state["allowance"]).to_bytes(32),
    )
    if state["day-old block"] and state["day-old nonce"]:
        facts.day_old_nonce = int(state["day-old nonce"], 16)
        facts.day_old_time_ms = int(state["day-old block"]["timestamp"], 16) * 1000
    for name in FEEDS:
        getattr(facts, name).CopyFrom(_feed(state[f"{name} decimals"], state[f"{name} latestRoundData"]))
    return facts


def _feed(decimals: Any, round_data: Any) -> PriceFeed:
    """A broken feed stops only the decisions that need it: revoking an allowance needs no BTC price."""
    try:
        _, answer, _, updated_secs, _ = abi.decode(
            ["uint80", "int256", "uint256", "uint256", "uint80"], _data(round_data)
        )
        usable = _word(decimals) == _FEED_DECIMALS
        return PriceFeed(answer_e8=answer if usable else 0, updated_ms=updated_secs * 1000)
    except (AttributeError, DecodingError, ValueError):
        return PriceFeed()


def _batch(
    node: Batches, required: dict[str, Request], optional: dict[str, Request] | None = None
) -> dict[str, Any]:
    requests = required | (optional or {})
    replies = node.ask(list(requests.values()))
    results = {name: reply.get("result") for name, reply in zip(requests, replies, strict=True)}
    for name in required:
        if results[name] is None:
            raise unavailable(f"the Ethereum node did not give the {name}")
    return results


def _data(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def _word(text: str) -> int:
    value: int = abi.decode(["uint256"], _data(text))[0]
    return value
