"""The chain with its contracts, what a test may do to it, and the journal that rebuilds it."""

import json
import os
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from threading import RLock
from typing import Any

from pydantic_core import from_json

from pakt_proto.clock import Clock
from pakt_proto.faults import invalid
from pakt_simulator.ethereum import contracts
from pakt_simulator.ethereum.chain import Block, Chain, ChainError, Mined, execute
from pakt_simulator.ethereum.contracts import ALLOWANCE_HOLDER, FEEDS, USDT, calldata

Number = str | int | Decimal
_VERSION = 1
_FIRST_PRICES = {"BTC": 60_000, "ETH": 3_000, "USDT": 1}


class Network:
    """Each change is appended to `journal` before its call returns, and replayed at the next start."""

    def __init__(self, clock: Clock, journal: Path | None = None) -> None:
        self.clock, self._journal, self.lock = clock, journal, RLock()
        if not (journal and journal.exists() and self._replay(journal)):
            self._do("genesis")

    @property
    def latest(self) -> Block:
        return self.chain.latest(self.clock() // 1000)

    def fund(self, address: bytes, *, usdt: Number = 0, ether: Number = 1) -> None:
        self._do("fund", address.hex(), _scaled(usdt, 6), _scaled(ether, 18))

    def set_price(self, coin: str, usd: Number, *, age_secs: int = 0) -> None:
        """Of BTC, ETH or USDT. The feed stays that old."""
        self._do("price", coin, _scaled(usd, 8), age_secs)

    def set_base_fee(self, wei: int) -> None:
        self._do("base_fee", wei)

    def send(self, raw_transaction: str) -> Mined:
        """Mines it at once, or raises ChainError."""
        mined: Mined = self._do("transaction", raw_transaction)
        return mined

    def price_e8(self, coin: str) -> int:
        return int.from_bytes(self._read(FEEDS[coin], "latestRoundData()")[32:64], signed=True)

    def token_balance(self, address: bytes) -> int:
        return int.from_bytes(self._read(USDT, "balanceOf(address)", address))

    def allowance(self, address: bytes) -> int:
        return int.from_bytes(self._read(USDT, "allowance(address,address)", address, ALLOWANCE_HOLDER))

    def ether_balance(self, address: bytes) -> int:
        with self.lock:
            return int(self.chain.state(self.latest).get_balance(address))

    def nonce(self, address: bytes) -> int:
        with self.lock:
            return int(self.chain.state(self.latest).get_nonce(address))

    def _read(self, contract: bytes, signature: str, *arguments: object) -> bytes:
        with self.lock:
            return self.chain.call(self.latest, contract, calldata(signature, *arguments))

    def _do(self, *change: object) -> Any:
        with self.lock:
            now_secs = self.clock() // 1000
            result = self._apply(now_secs, list(change))
            if self._journal:
                with self._journal.open("a") as file:
                    print(json.dumps({"version": _VERSION, "time": now_secs, "change": change}), file=file)
            return result

    def _apply(self, now_secs: int, change: list[Any]) -> Mined | None:
        match change:
            case ["genesis"]:
                self.chain = Chain(now_secs)
                self.chain.change(now_secs, _deploy)
            case ["fund", address, tokens, wei]:
                self.chain.change(now_secs, _funding(bytes.fromhex(address), tokens, wei))
            case ["price", coin, answer, age_secs]:
                self.chain.change(now_secs, lambda state: _report(state, coin, answer, age_secs))
            case ["base_fee", wei]:
                self.chain.change(now_secs, lambda _: None, base_fee=wei)
            case ["transaction", raw]:
                return self.chain.mine(now_secs, bytes.fromhex(raw.removeprefix("0x")))
            case _:
                raise ValueError("the change is unknown")
        return None

    def _replay(self, journal: Path) -> bool:
        # What follows the last newline is an append that a kill cut short, and was never acknowledged.
        *lines, cut = journal.read_bytes().split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                entry = from_json(line)
                if entry["version"] != _VERSION:
                    raise ValueError(f"this release reads version {_VERSION}")
                self._apply(entry["time"], entry["change"])
            except (AttributeError, ChainError, KeyError, TypeError, ValueError) as error:
                raise invalid(
                    f"{journal}, line {number}: cannot resume the simulated chain: {error}"
                ) from None
        os.truncate(journal, journal.stat().st_size - len(cut))
        return bool(lines)


def _deploy(state: Any) -> None:
    for address, code in contracts.code_by_address().items():
        state.set_code(address, code)
    for coin, usd in _FIRST_PRICES.items():
        _report(state, coin, _scaled(usd, 8), 0)


def _report(state: Any, coin: str, answer: int, age_secs: int) -> None:
    execute(state, FEEDS[coin], calldata("report(int256,uint256)", answer, age_secs))


def _funding(address: bytes, tokens: int, wei: int) -> Callable[[Any], None]:
    def fund(state: Any) -> None:
        state.delta_balance(address, wei)
        execute(state, USDT, calldata("mint(address,uint256)", address, tokens))

    return fund


def _scaled(number: Number, decimals: int) -> int:
    return int(Decimal(number).scaleb(decimals))
