"""Answers market and account queries for each configured Hyperliquid network."""

import logging
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event, Thread

from pakt_attestor.evidence import Answer, Call
from pakt_attestor.hyperliquid.budget import Budget
from pakt_attestor.hyperliquid.facts import Lifetimes
from pakt_attestor.hyperliquid.mark_stream import MarkStream
from pakt_attestor.hyperliquid.network import Network
from pakt_attestor.hyperliquid.own_node import CheckedNode
from pakt_attestor.hyperliquid.routes import Link, Shortcut, Sleep
from pakt_attestor.hyperliquid.user_stream import UserStream
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Chain
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import AccountQuery, MarketQuery
from pakt_venues.hyperliquid.api import Transport
from pakt_venues.hyperliquid.sockets import Connect

_log = logging.getLogger(__name__)
_NETWORKS = {CHAIN_HYPERLIQUID_MAINNET: "mainnet", CHAIN_HYPERLIQUID_TESTNET: "testnet"}
_DEFAULT_LIFETIMES = Lifetimes()
_NODE_REST_MS = 5_000
_TICK_SECS = 0.2
_AHEAD_WORKERS = 16


class HyperliquidSource:
    """`transports` reach the public API, `nodes` your own nodes, and `streams` open the public websocket.

    `sleep` waits for the venue's time to catch up. Without it, only the wall clock is waited for.
    `workers` threads make independent requests together; with 0, they are made in turn.
    Streams and reading ahead need `start`, or on a simulated clock regular calls of `tick`.
    """

    kinds = ("hyperliquid_market", "hyperliquid_account")

    def __init__(
        self,
        transports: Mapping[Chain.ValueType, Transport],
        *,
        nodes: Mapping[Chain.ValueType, Transport] = {},
        streams: Mapping[Chain.ValueType, Connect] = {},
        clock: Clock = wall_clock_ms,
        weight_per_minute: int | None = 1200,
        lifetimes: Lifetimes = _DEFAULT_LIFETIMES,
        sleep: Sleep | None = None,
        workers: int = 0,
    ) -> None:
        if sleep is None and clock is wall_clock_ms:
            sleep = time.sleep
        self._requests = ThreadPoolExecutor(workers, "venue") if workers else None
        self._ahead = ThreadPoolExecutor(_AHEAD_WORKERS, "ahead") if workers else None
        self._stopping = Event()
        self._threads: list[Thread] = []
        budgets: dict[Hashable, Budget] = {}
        self._networks: dict[int, Network] = {}
        # By network, for metrics.
        self.links: dict[str, Link] = {}
        for chain, transport in transports.items():
            node, connect = nodes.get(chain), streams.get(chain)
            node = node and CheckedNode(node, clock, is_mainnet=chain == CHAIN_HYPERLIQUID_MAINNET)
            link = Link(
                transport=transport,
                clock=clock,
                sleep=sleep,
                pool=self._requests,
                node=Shortcut(transport=node, clock=clock, rest_ms=_NODE_REST_MS) if node else None,
                marks=MarkStream(connect, clock) if connect else None,
                users=UserStream(connect, clock) if connect else None,
            )
            if weight_per_minute is not None:
                url = getattr(transport, "url", id(transport))
                link.budget = budgets.setdefault(
                    url, Budget(weight_per_minute, clock, link.free_sources_of_marks)
                )
            self.links[_NETWORKS[chain]] = link
            self._networks[chain] = Network(link, lifetimes)

    def cached(self, query: MarketQuery | AccountQuery, need: EvidenceNeed, call: Call) -> Answer | None:
        network = self._network(query.chain)
        if isinstance(query, MarketQuery):
            return network.markets.cached(query.asset, need, call)
        return network.cached_account(query, need, call)

    def read(self, query: MarketQuery | AccountQuery, need: EvidenceNeed, call: Call) -> Answer:
        network = self._network(query.chain)
        if isinstance(query, MarketQuery):
            return network.markets.read(query.asset, need, call)
        return network.read_account(query, need, call)

    def tick(self) -> None:
        """Takes what the streams have sent, and reads ahead."""
        for network in self._networks.values():
            while network.link.marks and network.link.marks.listen(0):
                pass
            self._keep_up(network)

    def start(self) -> None:
        for network in self._networks.values():
            self._repeat(partial(self._keep_up, network))
            if network.link.marks:
                self._repeat(partial(network.link.marks.listen, _TICK_SECS))

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(2 * _TICK_SECS)
        for pool in filter(None, (self._ahead, self._requests)):
            pool.shutdown(wait=False)
        for link in self.links.values():
            if link.marks and link.users:
                link.marks.close()
                link.users.close()

    def _keep_up(self, network: Network) -> None:
        if network.link.users:
            network.link.users.keep_up()
        network.read_terms_ahead()
        run = self._ahead.map if self._ahead else map
        list(run(network.read_ahead, network.due_accounts()))

    def _repeat(self, step: Callable[[], bool | None]) -> None:
        """On a thread of its own, with a pause unless the step returns True."""

        def run() -> None:
            while not self._stopping.is_set():
                try:
                    if step():
                        continue
                except Exception:
                    if not self._stopping.is_set():
                        _log.exception("reading ahead failed")
                self._stopping.wait(_TICK_SECS / 2)

        self._threads.append(Thread(target=run, name="hyperliquid", daemon=True))
        self._threads[-1].start()

    def _network(self, chain: Chain.ValueType) -> Network:
        if chain in self._networks:
            return self._networks[chain]
        if chain not in _NETWORKS:
            raise invalid("query.chain must be a Hyperliquid network")
        raise Fault(
            Code.EXECUTION_NOT_INTEGRATED, f"this attestor does not read Hyperliquid {_NETWORKS[chain]}"
        )
