"""Gateway's V4 API for USDT to BTC, in its documented shapes. No bitcoin moves."""

from collections.abc import Callable
from typing import Any
from uuid import UUID, uuid4

from eth_utils.address import to_checksum_address

from pakt_simulator.ethereum.contracts import ALLOWANCE_HOLDER, ROUTER, USDT, calldata
from pakt_simulator.ethereum.network import Network

Json = dict[str, Any]
_BTC = "0x" + "00" * 20
_ROUTE = {"srcChain": "ethereum", "dstChain": "bitcoin", "srcToken": "0x" + USDT.hex(), "dstToken": _BTC}
_ORDER_LIFETIME_SECS = 300


class Refusal(ValueError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Gateway:
    """Raises ValueError, KeyError or TypeError for a bad request. Orders do not outlive it; their effects do."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.solver_fee_bps, self.inclusion_fee_sats = 10, 300
        self.has_route = True
        self.blocks_country = False
        # Tests play a faulty Gateway by editing the `offramp` of a reply in place.
        self.edit_quote: Callable[[Json], object] = lambda quote: None
        self.edit_order: Callable[[Json], object] = lambda order: None
        self._orders: dict[str, tuple[Json, int]] = {}

    @property
    def order_count(self) -> int:
        return len(self._orders)

    def get_quote(self, asked: dict[str, str]) -> Json:
        if not self.has_route or any(asked[name].lower() != value for name, value in _ROUTE.items()):
            raise Refusal(404, "NO_ROUTE", "No route found")
        amount, price = int(asked["amount"]), self._network.price_e8
        solver_fee = amount * self.solver_fee_bps // 10_000
        sats = (amount - solver_fee) * 100 * price("USDT") // max(1, price("BTC")) - self.inclusion_fee_sats
        if sats <= 0:
            raise Refusal(400, "QUOTE_AMOUNT_TOO_LOW", "the amount is too low")
        tokens_in, bitcoin_out = self._tokens(amount), self._bitcoin(sats)
        quote = {
            "srcChain": "ethereum",
            "tokenAddress": to_checksum_address(USDT),
            "inputAmount": tokens_in,
            "outputAmount": bitcoin_out,
            "totalFeeUsd": f"{float(tokens_in['usd']) - float(bitcoin_out['usd']):.2f}",
            "feeBreakdown": {
                "solverFee": self._tokens(solver_fee),
                "inclusionFee": self._bitcoin(self.inclusion_fee_sats),
                "protocolFee": self._tokens(0),
                "affiliateFee": self._tokens(0),
                "fastestFeeRate": "2",
            },
            "sender": to_checksum_address(asked["sender"]),
            "recipient": asked["recipient"],
            "slippage": int(asked.get("slippage", 300)),
            "affiliates": [],
            "txTo": to_checksum_address(ALLOWANCE_HOLDER),
            "estimatedTimeInSecs": 600,
            "priceImpact": "0",
            "refundAddress": to_checksum_address(asked.get("refundAddress", asked["sender"])),
        }
        self.edit_quote(quote)
        return {"offramp": quote}

    def create_order(self, quoted: Json) -> Json:
        quote, identifier, now_secs = quoted["offramp"], uuid4(), self._network.clock() // 1000
        amount = int(quote["inputAmount"]["amount"])
        least_sats = int(quote["outputAmount"]["amount"]) * (10_000 - quote["slippage"]) // 10_000
        inner = calldata(
            "lock(bytes32,address,uint256,uint256,uint256,string)",
            identifier.int.to_bytes(32),
            USDT,
            amount,
            least_sats,
            now_secs + _ORDER_LIFETIME_SECS,
            quote["recipient"],
        )
        data = calldata("exec(address,address,uint256,address,bytes)", ROUTER, USDT, amount, ROUTER, inner)
        tx = {
            "type": "evm",
            "to": quote["txTo"],
            "data": "0x" + data.hex(),
            "value": "0",
            "chain": "ethereum",
        }
        order = {"order_id": str(identifier), "tx": tx}
        self._orders[str(identifier)] = quote, now_secs
        self.edit_order(order)
        return {"offramp": order}

    def get_order(self, identifier: str) -> Json:
        quote, created_secs = self._orders[identifier]
        with self._network.lock:
            hashes = [
                "0x" + mined.hash.hex()
                for mined in self._network.chain.mined.values()
                for address, topics, _ in mined.logs
                if address == ROUTER and topics[1] == UUID(identifier).int
            ]
        source, destination = (
            {"chain": side["chain"], "token": side["address"], "amount": side["amount"], "usd": side["usd"]}
            for side in (quote["inputAmount"], quote["outputAmount"])
        )
        return {
            "id": identifier,
            "timestamp": created_secs,
            "srcInfo": source | {"txHash": hashes[0] if hashes else None},
            "dstInfo": destination,
            "status": {"success" if hashes else "inProgress": {}},
        }

    def _tokens(self, amount: int) -> dict[str, str]:
        usd = amount * self._network.price_e8("USDT") / 10**14
        return {
            "amount": str(amount),
            "address": to_checksum_address(USDT),
            "chain": "ethereum",
            "usd": f"{usd:.2f}",
        }

    def _bitcoin(self, sats: int) -> dict[str, str]:
        usd = sats * self._network.price_e8("BTC") / 10**16
        return {"amount": str(sats), "address": _BTC, "chain": "bitcoin", "usd": f"{usd:.2f}"}
