"""A wallet at one block, as the attestor saw it."""

from msgspec import Struct

from pakt_proto.v1.ethereum_pb2 import GatewayPlan, PriceFeed


class Wallet(Struct, kw_only=True, gc=False):
    time_ms: int
    has_code: bool
    nonce: int
    finalized_nonce: int
    # Its nonce at a block of about a day ago, and that block's time.
    day_old_nonce: int
    day_old_time_ms: int
    base_fee_wei: int
    balance_wei: int
    tokens_micro: int
    allowance_micro: int
    # Chainlink's, by name.
    feeds: dict[str, PriceFeed]
    # Empty unless the query named an order.
    plan: GatewayPlan

    def price_e8(self, feed: str) -> int:
        return self.feeds[feed].answer_e8


def feed_name(feed: str) -> str:
    return feed.upper().replace("_", "/")
