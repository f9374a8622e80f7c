"""The state file: JSON Lines, a whole ledger and then what each later call changed.

A change is appended before its call returns, so it survives SIGKILL, and its cost does not grow with the
number of accounts. Reads never touch the file. Appends are not synced: a power cut can lose the last ones.
"""

import os
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from pakt_simulator.hyperliquid.errors import one_line
from pakt_simulator.hyperliquid.ledger import HISTORY_LENGTH, ClosedOrder, Fill, FundingPayment, Ledger
from pakt_simulator.hyperliquid.state import State

_REWRITE_AFTER_BYTES = 1 << 20

_Value = TypeVar("_Value")
_Record = TypeVar("_Record", Fill, ClosedOrder, FundingPayment)


class _Line(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: Literal[1, 2]  # version 2 only adds fields, which have defaults
    testnet: bool
    ledger: Ledger


class Store:
    def __init__(self, path: Path, state: State) -> None:
        self._path, self._state = path, state
        if path.exists():
            try:
                state.restore(self._read())
            except ValueError as error:
                raise ValueError(f"{path}: cannot resume the simulated venue: {one_line(error)}") from None
        path.parent.mkdir(parents=True, exist_ok=True)
        self._rewrite()

    def save(self, changed: set[str]) -> None:
        ledger = self._state.ledger
        delta = Ledger(
            ledger.last_id,
            _only(ledger.accounts, changed),
            _only(ledger.nonces, changed),
            self._unsaved(_only(ledger.fills, changed)),
            self._unsaved(_only(ledger.closed_orders, changed)),
            _only(ledger.marks, changed),
            _only(ledger.funding, changed),
            self._unsaved(_only(ledger.payments, changed)),
            ledger.funded_hour,
        )
        with self._path.open("ab") as file:
            self._room -= file.write(self._encode(delta))
        self._saved_id = ledger.last_id
        if self._room < 0:
            self._rewrite()

    def _unsaved(self, histories: dict[str, tuple[_Record, ...]]) -> dict[str, tuple[_Record, ...]]:
        return {
            user: tuple(r for r in records if r.id > self._saved_id) for user, records in histories.items()
        }

    def _encode(self, ledger: Ledger) -> bytes:
        line = _Line.model_construct(version=2, testnet=self._state.testnet, ledger=ledger)
        return line.model_dump_json().encode() + b"\n"

    def _rewrite(self) -> None:
        temporary = self._path.with_name(self._path.name + ".new")
        with temporary.open("wb") as file:
            self._room = _REWRITE_AFTER_BYTES + file.write(self._encode(self._state.ledger))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(self._path)
        self._saved_id = self._state.ledger.last_id

    def _read(self) -> Ledger:
        # What follows the last newline is an append that a kill cut short, and was never acknowledged.
        first, *rest = self._path.read_text(encoding="utf-8-sig").split("\n")
        ledger = Ledger()
        for text in (first, *rest[:-1]):
            line = _Line.model_validate_json(text)
            if line.testnet != self._state.testnet:
                raise ValueError("it was saved for the other network")
            _merge(ledger, line.ledger)
        markets = self._state.markets
        for coin in (
            *ledger.marks,
            *ledger.funding,
            *(f.order.coin for fs in ledger.fills.values() for f in fs),
        ):
            markets.asset(coin)
        for account in ledger.accounts.values():
            for dex in account.raw_usd:
                markets.dex(dex)
            for coin in (*account.positions, *(order.coin for order in account.orders.values())):
                markets.asset(coin)
        return ledger


def _only(table: dict[str, _Value], keys: set[str]) -> dict[str, _Value]:
    return {key: table[key] for key in keys if key in table}


def _merge(ledger: Ledger, delta: Ledger) -> None:
    ledger.last_id = delta.last_id
    ledger.funded_hour = delta.funded_hour
    ledger.accounts |= delta.accounts
    ledger.nonces |= delta.nonces
    ledger.marks |= delta.marks
    ledger.funding |= delta.funding
    _extend(ledger.fills, delta.fills)
    _extend(ledger.payments, delta.payments)
    _extend(ledger.closed_orders, delta.closed_orders)


def _extend(histories: dict[str, tuple[_Record, ...]], additions: dict[str, tuple[_Record, ...]]) -> None:
    for user, records in additions.items():
        histories[user] = (histories.get(user, ()) + records)[-HISTORY_LENGTH:]
