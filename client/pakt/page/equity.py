"""The equity that the loss caps measure, over time. Each receipt records what the enclave last saw."""

from typing import NamedTuple

from pakt.account import Account
from pakt.timeline import inputs_of
from pakt_enclave.constraints.base import Policy
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.units import MICRO
from pakt_enclave.venues.hyperliquid.ids import dexes_of
from pakt_enclave.venues.usage import decode_usage
from pakt_proto.v1.receipt_pb2 import ChainHead

_SAMPLES_PER_STRIDE = 16


class Point(NamedTuple):
    time_ms: int
    usd: float


def samples(first: int, last: int) -> set[int]:
    """Sequence numbers: each recent one, and ever fewer further back, so that a million need about 100.

    They are multiples of their stride, so most are asked for again as the chain grows, and can be kept.
    """
    chosen: set[int] = set()
    stride = 1
    while stride <= last:
        newest = last - last % stride
        chosen.update(range(newest, first - 1, -stride)[:_SAMPLES_PER_STRIDE])
        stride *= 4
    return chosen


class EquityPoints:
    def __init__(self) -> None:
        self._ledgers: dict[int, dict[int, Ledger]] = {}

    def read(self, account: Account, head: ChainHead, policy: Policy) -> list[Point]:
        """Oldest first. Equity under a Pakt for other dexes or another sub-account is of other money."""
        wanted = samples(head.archived_through + 1, head.sequence)
        for sequence in wanted - self._ledgers.keys():
            self._ledgers[sequence] = _ledgers_before(account, sequence)
        self._ledgers = {sequence: self._ledgers[sequence] for sequence in wanted}
        scope = dexes_of(policy.assets), policy.sub_account
        points = set()
        for by_chain in self._ledgers.values():
            ledger = by_chain.get(policy.chain)
            if ledger and (ledger.equity.dexes, ledger.equity.sub_account) == scope:
                points.add(Point(ledger.account_read_at.positions_ms, ledger.equity.last_usd_micro / MICRO))
        return sorted(point for point in points if point.time_ms)


def _ledgers_before(account: Account, sequence: int) -> dict[int, Ledger]:
    entry, _ = account.receipt_at(sequence)
    return decode_usage(inputs_of(entry).usage).hyperliquid
