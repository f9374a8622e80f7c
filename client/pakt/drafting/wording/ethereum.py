"""Limits on approvals and Gateway orders."""

from pakt.drafting.wording.reader import WHEN_ABSENT, Lines, Reader, review
from pakt_enclave.constraints import ethereum
from pakt_enclave.units import (
    dollars,
    duration,
    usdt,
)
from pakt_enclave.wallet.facts import feed_name


@review.register
def _(rule: ethereum.TokenSpender, reader: Reader) -> Lines:
    return Lines(
        f"Approvals to, and Gateway orders through, AllowanceHolder (0x{rule.spender.hex()})"
        f" on chain {rule.chain_id}",
        "Any other spender or chain, sending ether, or an order that pays an affiliate",
    )


@review.register
def _(rule: ethereum.AllowanceCap, reader: Reader) -> Lines:
    size = usdt(rule.max_tokens_micro)
    return Lines(f"An allowance of up to {size}, or resetting it to 0", f"An allowance of more than {size}")


@review.register
def _(rule: ethereum.BitcoinRecipients, reader: Reader) -> Lines:
    return Lines(
        f"Orders that pay BTC to {', '.join(rule.addresses)}. The enclave cannot read the recipient from"
        " the transaction: it rests on the attestor and on Gateway's API",
        "An order that the attestor did not create, or that it says pays any other Bitcoin address",
    )


@review.register
def _(rule: ethereum.GasCostCap, reader: Reader) -> Lines:
    cost = dollars(rule.max_usd_micro)
    return Lines(
        f"Gas of up to {cost} a transaction, at the price of ETH when it is signed",
        f"A transaction whose gas could cost more than {cost}",
    )


@review.register
def _(rule: ethereum.DailyGasCostCap, reader: Reader) -> Lines:
    cost = f"{dollars(rule.max_usd_micro)} in any 24 hours"
    return Lines(f"Gas of up to {cost}, counting each transaction at its most", f"Gas of more than {cost}")


@review.register
def _(rule: ethereum.DailyTokensOutCap, reader: Reader) -> Lines:
    total = f"{usdt(rule.max_tokens_micro)} in any 24 hours"
    return Lines(f"Orders of up to {total}", f"Sending out more than {total}")


@review.register
def _(rule: ethereum.PriceFeedAges, reader: Reader) -> Lines:
    ages = (f"{duration(ms // 1000)} for {feed_name(feed)}" for feed, ms in rule.limits_ms().items())
    return Lines(not_allowed=f"Acting on a Chainlink price older than {', '.join(ages)}")


WHEN_ABSENT[ethereum.DailyTokensOutCap] = lambda _: Lines(
    "Orders with no daily cap, until the wallet is empty"
)
