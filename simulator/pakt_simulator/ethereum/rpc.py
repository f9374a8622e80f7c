"""The part of Ethereum's JSON-RPC that an attestor and a submitting agent use."""

from typing import Any

from eth_utils.exceptions import ValidationError

from pakt_simulator.ethereum.chain import CHAIN_ID, FINALITY_BLOCKS, GAS_LIMIT, Block, ChainError, Mined
from pakt_simulator.ethereum.network import Network

_TIP_WEI = 100_000_000


class _UnknownMethod(Exception):
    pass


class Node:
    def __init__(self, network: Network) -> None:
        self._network = network
        # Set it to 128 to be a node without an archive.
        self.history_blocks: int | None = None
        # Geth's default, and below, its refusal.
        self.max_batch = 1000

    def answer(self, document: Any) -> Any:
        if isinstance(document, list) and len(document) > self.max_batch:
            error = {"code": -32600, "message": "batch too large"}
            return [{"jsonrpc": "2.0", "id": document[0]["id"], "error": error}]
        with self._network.lock:
            return list(map(self._reply, document)) if isinstance(document, list) else self._reply(document)

    def _reply(self, request: Any) -> dict[str, Any]:
        envelope = {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request, dict) else None}
        try:
            return envelope | {"result": self._result(request["method"], request.get("params", []))}
        except ChainError as error:
            code, message = -32000, str(error)
        except _UnknownMethod:
            code, message = -32601, "the simulator has no such method, or not with these parameters"
        except (AttributeError, KeyError, TypeError, ValidationError, ValueError):
            code, message = -32602, "invalid request or parameters"
        return envelope | {"error": {"code": code, "message": message}}

    def _result(self, method: Any, params: list[Any]) -> Any:
        network, chain = self._network, self._network.chain
        match [method, *params]:
            case ["eth_chainId"]:
                return hex(CHAIN_ID)
            case ["eth_blockNumber"]:
                return hex(network.latest.number)
            case ["eth_maxPriorityFeePerGas"]:
                return hex(_TIP_WEI)
            case ["eth_gasPrice"]:
                return hex(network.latest.base_fee + _TIP_WEI)
            case ["eth_getBlockByNumber", tag, _]:
                block = self._block(tag)
                return block and _describe_block(block)
            case ["eth_getTransactionCount", address, tag]:
                return hex(chain.state(self._kept(tag)).get_nonce(_bytes(address)))
            case ["eth_getBalance", address, tag]:
                return hex(chain.state(self._kept(tag)).get_balance(_bytes(address)))
            case ["eth_getCode", address, tag]:
                return _hex(chain.state(self._kept(tag)).get_code(_bytes(address)))
            case ["eth_call", call, *tags]:
                data, sender = call.get("input") or call.get("data", ""), call.get("from", "00" * 20)
                block = self._kept(tags[0] if tags else "latest")
                return _hex(chain.call(block, _bytes(call["to"]), _bytes(data), _bytes(sender)))
            case ["eth_estimateGas", call, *tags]:
                data = _bytes(call.get("input") or call.get("data", ""))
                block = self._kept(tags[0] if tags else "latest")
                return hex(chain.estimate_gas(block, _bytes(call["from"]), _bytes(call["to"]), data))
            case ["eth_sendRawTransaction", raw]:
                return _hex(network.send(raw).hash)
            case ["eth_getTransactionReceipt", hashed]:
                mined = chain.mined.get(_bytes(hashed))
                return mined and _describe_receipt(mined)
        raise _UnknownMethod

    def _block(self, tag: Any) -> Block | None:
        latest = self._network.latest
        hashed = _bytes(tag["blockHash"]) if isinstance(tag, dict) else b""
        if hashed:
            number = int.from_bytes(hashed[-8:])
        elif tag in ("latest", "pending"):
            number = latest.number
        elif tag in ("safe", "finalized"):
            number = max(0, latest.number - FINALITY_BLOCKS)
        else:
            number = int(tag, 16)
        if not 0 <= number <= latest.number:
            return None
        block = self._network.chain.block(number)
        return block if hashed in (b"", block.hash) else None

    def _kept(self, tag: Any) -> Block:
        block = self._block(tag)
        if block is None:
            raise ChainError("header not found")
        if (
            self.history_blocks is not None
            and block.number < self._network.latest.number - self.history_blocks
        ):
            raise ChainError("historical state is not available")
        return block


def _describe_block(block: Block) -> dict[str, str]:
    return {
        "number": hex(block.number),
        "hash": _hex(block.hash),
        "timestamp": hex(block.timestamp),
        "stateRoot": _hex(block.state_root),
        "gasLimit": hex(GAS_LIMIT),
        "baseFeePerGas": hex(block.base_fee),
    }


def _describe_receipt(mined: Mined) -> dict[str, Any]:
    return {
        "transactionHash": _hex(mined.hash),
        "transactionIndex": "0x0",
        "blockHash": _hex(mined.block.hash),
        "blockNumber": hex(mined.block.number),
        "from": _hex(mined.sender),
        "to": _hex(mined.to),
        "status": hex(mined.succeeded),
        "gasUsed": hex(mined.gas_used),
        "effectiveGasPrice": hex(mined.gas_price),
        "logs": [
            {"address": _hex(address), "topics": [f"0x{topic:064x}" for topic in topics], "data": _hex(data)}
            for address, topics, data in mined.logs
        ],
    }


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def _hex(data: bytes) -> str:
    return "0x" + data.hex()
