"""One Hyperliquid network as the attestor and the agent meet it: lagging, failing and changing mid-read."""

from pakt_proto.limits import VENUE_LAG_MS
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED
from pakt_simulator.hyperliquid import Venue
from tests.hostile.model.broken import require
from tests.hostile.model.hyperliquid import Book
from tests.hostile.pakts import BUILDER, COINS


class Exchange:
    account_kind = ACCOUNT_KIND_DELEGATED

    def __init__(self, clock, issued, tally, *, testnet):
        self.chain_name = "hyperliquid_testnet" if testnet else "hyperliquid_mainnet"
        self.venue = Venue(clock, testnet=testnet)
        self.coins = {self.venue.asset_id(coin): coin for coin in COINS}
        self._books = []
        self._clock, self._issued, self._tally = clock, issued, tally
        # The venue as it was just before each recent change.
        self._replicas = []
        # While set, called with each read. It may change the venue, and says whether a replica answers.
        self.interference = None
        # When it last lagged or failed, which may have cost the attestor its budget.
        self.troubled_ms = 0

    def open_account(self, user, key_address):
        """Funds it, and returns the model's book of it."""
        self.venue.fund(user, 1000)
        self.venue.approve_agent(user, "0x" + key_address.hex())
        self.venue.approve_builder(user, BUILDER, 100)
        self._books.append(Book(self.venue, user, key_address, self.coins, self._issued, self._tally))
        return self._books[-1]

    def info(self, request):
        if self.interference and self.interference(request) and (replicas := self._recent_replicas()):
            time_ms, replica = replicas[0]
            replica.set_lag_ms(self._clock() - time_ms)
            self._tally["reached", "read from a lagging replica"] += 1
            return replica.info(request)
        return self.venue.info(request)

    def submit(self, payload, book):
        """`book` is that of the account which signed, or None if it is on another network."""
        self._remember()
        reply = self.venue.exchange(payload)
        if reply["status"] == "ok":
            require(book, 1, "network", "the venue took a signature made for another network")
            book.landed(payload, reply, self._clock())
        return reply

    def set_mark(self, coin, price):
        self._remember()
        self.venue.set_mark(coin, price)
        for book in self._books:
            book.marks_moved(self._clock())

    def as_owner(self, book, change):
        """Calls `change`, which stands for something that the owner does at the venue."""
        self._remember()
        change()
        book.account.read_again([], self._clock())

    def _recent_replicas(self):
        return [each for each in self._replicas if each[0] >= self._clock() - VENUE_LAG_MS]

    def _remember(self):
        for book in self._books:
            book.account.catch_up(self._clock())
        self._replicas = [*self._recent_replicas(), (self._clock(), self.venue.copy())]
