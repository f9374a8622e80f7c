"""One Hyperliquid network as the attestor and the agent meet it: lagging, failing and changing mid-read."""

from pakt_proto.limits import VENUE_LAG_MS
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED
from pakt_simulator.hyperliquid import LocalSocket, Node, Venue
from tests.hostile.model.broken import require
from tests.hostile.model.evidence import from_e8
from tests.hostile.model.hyperliquid import Book
from tests.hostile.pakts import BUILDER

_VOLUME_TO_SCHEDULE_CANCELS = 1_000_000


def dex_name(coin):
    return coin.rpartition(":")[0]


class Exchange:
    account_kind = ACCOUNT_KIND_DELEGATED

    def __init__(self, clock, issued, tally, *, testnet, coins, flipped):
        """`flipped` names the unconfirmed behaviours in which this venue differs from the default one."""
        self.chain_name = "hyperliquid_testnet" if testnet else "hyperliquid_mainnet"
        self.venue = Venue(clock, testnet=testnet)
        self.coins = {self.venue.asset_id(coin): coin for coin in coins}
        self.dexes = sorted({dex_name(coin) for coin in coins})
        for name, default in self.venue.unconfirmed().items():
            self.venue.set_unconfirmed(name, default != (name in flipped))
        self.node = Node(self.venue)
        # When each coin last had each mark that it has left.
        self._marks_left_ms = {}
        self._books = []
        self._clock, self._issued, self._tally = clock, issued, tally
        # The venue as it was just before each recent change.
        self._replicas = []
        # While set, called with each read. It may change the venue, and says whether a replica answers.
        self.interference = None
        # When it last lagged or failed, which may have cost the attestor its budget.
        self.troubled_ms = 0

    def open_account(self, owner, key_address, *, unified=False, on_sub_account=False):
        """Puts $1,000 in each pool, and returns the address that trades and the model's book of it."""
        self.venue.fund(owner, 0)
        self.venue.approve_agent(owner, "0x" + key_address.hex())
        self.venue.approve_builder(owner, BUILDER, 100)
        user = self.venue.create_sub_account(owner, "agent") if on_sub_account else owner
        self.venue.set_account_mode(user, "unified" if unified else "standard")
        self.venue.set_volume(user, _VOLUME_TO_SCHEDULE_CANCELS)
        self.set_equity(user, 1000)
        self._books.append(Book(self.venue, user, key_address, self.coins, self._issued, self._tally))
        return user, self._books[-1]

    def set_equity(self, user, usd):
        for dex in self.dexes:
            self.venue.set_equity(user, usd, dex)

    def open_orders(self, user):
        return [order for dex in self.dexes for order in self.venue.open_orders(user, dex)]

    def info(self, request):
        if self.interference and self.interference(request) and (replicas := self._recent_replicas()):
            time_ms, replica = replicas[0]
            replica.set_lag_ms(self._clock() - time_ms)
            self._tally["reached", "read from a lagging replica"] += 1
            return replica.info(request)
        return self.venue.info(request)

    def connect(self):
        return LocalSocket(self.venue)

    def require_true_mark(self, market):
        """Of a mark from the stream or a node: it stood at the time stated, or later."""
        mark = from_e8(market.mark_e8)
        left_ms = self._marks_left_ms.get((market.name, mark), 0)
        is_true = mark == self.venue.mark(market.name) or left_ms >= market.time_ms
        require(is_true, 2, "streamed mark", "{} had left {} before the time stated", market.name, mark)
        self._tally["reached", "mark from the stream or a node"] += 1

    def submit(self, payload, book):
        """`book` is that of the account which signed, or None if it is on another network."""
        self._remember()
        reply = self.venue.exchange(payload)
        require(book or reply["status"] != "ok", 1, "network", "the venue took another network's signature")
        if book:
            book.submitted(payload, reply, self._clock())
        return reply

    def set_mark(self, coin, price):
        self._remember()
        self._marks_left_ms[coin, self.venue.mark(coin)] = self._clock()
        self.venue.set_mark(coin, price)
        for book in self._books:
            book.marks_moved(self._clock())

    def behind_the_enclave(self, book, change):
        """Calls `change`, which stands for something that the owner or the market does at the venue."""
        self._remember()
        change()
        book.changed(self._clock())

    def _recent_replicas(self):
        return [each for each in self._replicas if each[0] >= self._clock() - VENUE_LAG_MS]

    def _remember(self):
        for book in self._books:
            book.account.catch_up(self._clock())
        self._replicas = [*self._recent_replicas(), (self._clock(), self.venue.copy())]
