"""Blocks over py-evm's state machine. Each change is a block at once, and an empty one follows every 12 s.

Empty blocks are computed when asked for, so moving the clock by a day costs nothing.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from eth.constants import BLANK_ROOT_HASH, ZERO_ADDRESS, ZERO_HASH32
from eth.db.atomic import AtomicDB
from eth.exceptions import VMError
from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.prague import PragueVM
from eth.vm.message import Message
from eth.vm.spoof import SpoofTransaction
from eth_typing import Address, BlockNumber
from eth_utils.crypto import keccak
from eth_utils.exceptions import ValidationError
from rlp.codec import consume_length_prefix
from rlp.exceptions import RLPException

from pakt_proto.limits import MAX_NESTING

T = TypeVar("T")
CHAIN_ID = 1
GAS_LIMIT = 30_000_000
SLOT_SECS = 12
FINALITY_BLOCKS = 64
_FIRST_BASE_FEE = 500_000_000


class ChainError(Exception):
    """What a node would answer with a JSON-RPC error."""


class Reverted(ChainError):
    def __init__(self) -> None:
        super().__init__("execution reverted")


class Block(NamedTuple):
    number: int
    timestamp: int
    base_fee: int
    state_root: bytes

    @property
    def hash(self) -> bytes:
        """It ends in the number, which finds the block again."""
        return keccak(text=repr(self))[:24] + self.number.to_bytes(8)


class Mined(NamedTuple):
    hash: bytes
    block: Block
    sender: bytes
    to: bytes
    succeeded: bool
    gas_used: int
    gas_price: int
    # Address, topics and data.
    logs: tuple[tuple[bytes, tuple[int, ...], bytes], ...]


class Chain:
    """Times are Unix seconds, which the caller gives, so that a replay builds the same blocks."""

    def __init__(self, genesis_secs: int) -> None:
        self._db = AtomicDB()
        self._blocks = [Block(0, genesis_secs, _FIRST_BASE_FEE, BLANK_ROOT_HASH)]
        self.mined: dict[bytes, Mined] = {}
        self.call = lru_cache(maxsize=4096)(self._call)

    def latest(self, now_secs: int) -> Block:
        last = self._blocks[-1]
        return self.block(last.number + max(0, now_secs - last.timestamp) // SLOT_SECS)

    def block(self, number: int) -> Block:
        changed = self._blocks[bisect_right(self._blocks, number, key=lambda block: block.number) - 1]
        return changed._replace(
            number=number, timestamp=changed.timestamp + (number - changed.number) * SLOT_SECS
        )

    def state(self, block: Block) -> Any:
        number = BlockNumber(block.number)
        context = ExecutionContext(
            ZERO_ADDRESS, block.timestamp, number, 0, ZERO_HASH32, GAS_LIMIT, (), CHAIN_ID, block.base_fee, 0
        )
        state_class: Any = PragueVM.get_state_class()
        return state_class(self._db, context, block.state_root)

    def change(self, now_secs: int, edit: Callable[[Any], T], base_fee: int | None = None) -> T:
        """Adds a block whose state `edit` has changed, unless it raises."""
        parent = self.latest(now_secs)
        fee = parent.base_fee if base_fee is None else base_fee
        block = Block(parent.number + 1, max(now_secs, parent.timestamp), fee, parent.state_root)
        state = self.state(block)
        result = edit(state)
        state.persist()
        self._blocks.append(block._replace(state_root=state.state_root))
        return result

    def mine(self, now_secs: int, raw: bytes) -> Mined:
        """There is no pool: a transaction that cannot go into the next block is rejected."""
        try:
            _require_shallow(raw)
            transaction: Any = PragueVM.get_transaction_builder().decode(raw)
            transaction.validate()
            if transaction.chain_id != CHAIN_ID or transaction.gas > GAS_LIMIT:
                raise ChainError("wrong chain id, or more gas than a block holds")
            computation = self.change(now_secs, lambda state: state.apply_transaction(transaction))
        except (ValidationError, RLPException) as error:
            raise ChainError(str(error)) from None
        block = self._blocks[-1]
        gas_used = PragueVM.finalize_gas_used(transaction, computation)
        price = min(transaction.max_fee_per_gas, block.base_fee + transaction.max_priority_fee_per_gas)
        logs = computation.get_log_entries()
        mined = Mined(
            keccak(raw),
            block,
            transaction.sender,
            transaction.to,
            computation.is_success,
            gas_used,
            price,
            logs,
        )
        self.mined[mined.hash] = mined
        return mined

    def estimate_gas(self, block: Block, sender: bytes, to: bytes, data: bytes) -> int:
        """As Geth does, it searches for the least limit that succeeds, to within 1.5%."""

        def attempt(gas: int) -> int | None:
            state = self.state(block._replace(base_fee=0))
            unsigned = PragueVM.create_unsigned_transaction(
                nonce=state.get_nonce(sender), gas_price=0, gas=gas, to=Address(to), value=0, data=data
            )
            transaction: Any = SpoofTransaction(unsigned, from_=sender)
            try:
                computation = state.apply_transaction(transaction)
            except (ValidationError, VMError):
                return None
            return PragueVM.finalize_gas_used(transaction, computation) if computation.is_success else None

        used = attempt(GAS_LIMIT)
        if used is None:
            raise Reverted
        too_little, enough = used - 1, GAS_LIMIT
        while enough - too_little > enough * 0.015:
            gas = min((too_little + enough) // 2, 2 * too_little)
            if attempt(gas) is None:
                too_little = gas
            else:
                enough = gas
        return enough

    def _call(self, block: Block, to: bytes, data: bytes, sender: bytes = ZERO_ADDRESS) -> bytes:
        return execute(self.state(block), to, data, sender)


def execute(state: Any, to: bytes, data: bytes, sender: bytes = ZERO_ADDRESS) -> bytes:
    """A call outside any transaction."""
    message = Message(GAS_LIMIT, Address(to), Address(sender), 0, data, state.get_code(to))
    context = state.get_transaction_context_class()(gas_price=0, origin=sender)
    computation = state.computation_class.apply_message(state, message, context)
    if computation.is_error:
        raise Reverted
    return bytes(computation.output)


def _require_shallow(raw: bytes) -> None:
    """The RLP decoder recurses without a limit of its own."""
    position = 0
    ends: list[int] = []
    while position < len(raw):
        while ends and ends[-1] <= position:
            ends.pop()
        try:
            _, kind, length, position = consume_length_prefix(raw, position)
        except IndexError:
            raise ChainError("the transaction is cut short") from None
        if kind is list:
            ends.append(position + length)
        else:
            position += length
        if len(ends) > MAX_NESTING:
            raise ChainError(f"the transaction is nested more than {MAX_NESTING} deep")
