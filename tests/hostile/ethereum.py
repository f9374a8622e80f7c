"""The simulated chain and Gateway, joined to the attestor's real source without HTTP."""

from types import SimpleNamespace
from unittest.mock import patch

from pakt_attestor.ethereum import EthereumSource, Plans
from pakt_attestor.witness import open_store
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET
from pakt_simulator.ethereum import ChainError
from pakt_simulator.ethereum.gateway import Gateway
from pakt_simulator.ethereum.network import Network
from pakt_simulator.ethereum.rpc import Node
from tests.hostile.model.ethereum import WalletBook


class EthereumNetwork:
    account_kind = ACCOUNT_KIND_WALLET
    chain_name = "ethereum_mainnet"
    coins = ()

    def __init__(self, clock, issued, tally):
        self._clock, self._issued, self._tally = clock, issued, tally
        self.network = Network(clock)
        node, gateway = Node(self.network), Gateway(self.network)
        endpoints = {
            "node": SimpleNamespace(post=lambda _, document: node.answer(document)),
            "gateway": SimpleNamespace(
                get=lambda _, fields: gateway.get_quote(fields),
                post=lambda _, quoted: gateway.create_order(quoted),
            ),
        }
        self._plans = open_store(":memory:", clock)
        with patch("pakt_attestor.ethereum.source.JsonEndpoint", lambda name, *_: endpoints[name]):
            self.source = EthereumSource("node", "gateway", Plans(self._plans), clock)

    def close(self):
        self._plans.close()

    def open_account(self, user, key_address):
        self.network.fund(key_address, usdt=100_000, ether=10)
        return user, WalletBook(key_address, self._issued, self._tally)

    def submit(self, raw_transaction, book):
        try:
            mined = self.network.send(raw_transaction)
        except ChainError:
            return
        book.mined(raw_transaction, mined.succeeded, self._clock())
