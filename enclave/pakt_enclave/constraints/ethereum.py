"""Limits on USDT approvals and Gateway orders."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import ETHEREUM, Address, SetOf, Text, Uint, Uint64
from pakt_enclave.case import Action, Basis
from pakt_enclave.constraints.base import Bound, Budget, Constraint, Lines, Reader
from pakt_enclave.constraints.samples import Example, Sample
from pakt_enclave.ethereum.case import TransactionCase
from pakt_enclave.ethereum.facts import feed_name
from pakt_enclave.ethereum.rules import usdt
from pakt_enclave.units import dollars, duration
from pakt_enclave.windows import DAY_MS
from pakt_proto.ethereum import ALLOWANCE_HOLDER, CHAIN_ID, CHAIN_LABEL, USDT
from pakt_proto.v1.context_pb2 import Headroom

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

_FeedAge = Annotated[int, Uint(32, 1, 2 * 86_400)]


class TokenSpender(Constraint[TransactionCase], number=50, kind="token_spender"):
    """The token itself is checked by allowed_assets, which must agree."""

    chains = ETHEREUM
    required = True

    chain_id: Uint64
    token: Address
    spender: Address

    def contradiction(self, policy: "Policy") -> str:
        if self.chain_id != CHAIN_ID:
            return f"chain_id must be {CHAIN_ID}, which is ethereum_mainnet's"
        if self.token != USDT:
            return f"token must be USDT, 0x{USDT.hex()}: no other has an attested price"
        if self.spender != ALLOWANCE_HOLDER:
            return (
                f"spender must be AllowanceHolder, 0x{ALLOWANCE_HOLDER.hex()}:"
                " another could take an allowance without an order"
            )
        return (
            ""
            if policy.assets == frozenset({self.token})
            else "allowed_assets must list this token and no other"
        )

    def check(self, case: TransactionCase) -> None:
        request = case.request
        if request.chain != CHAIN_LABEL:
            message = f"the order is for the chain {request.chain}, and the Pakt is for {CHAIN_LABEL}"
            case.refuse(self.kind, CHAIN_LABEL, request.chain, message, basis=Basis.REQUEST)
        if request.spender != self.spender:
            allowed, called = "0x" + self.spender.hex(), "0x" + request.spender.hex()
            message = f"the order calls {called}, and the Pakt's spender is {allowed}"
            case.refuse(self.kind, allowed, called, message, basis=Basis.REQUEST)

    def review(self, reader: Reader) -> Lines:
        return Lines(
            f"Approvals to, and Gateway orders through, AllowanceHolder (0x{self.spender.hex()})"
            f" on chain {self.chain_id}",
            "Any other spender or chain, sending ether, or an order that pays an affiliate",
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        yield base.at_limit("An order through AllowanceHolder")
        yield base.past_limit("The same through another contract", spender=b"\x33" * 20)
        yield base.past_limit("The same on Base", chain="base")


class AllowanceCap(Bound[TransactionCase], number=51, kind="allowance_cap"):
    chains = ETHEREUM
    required = True

    max_tokens_micro: Uint64

    def limit(self) -> int:
        return self.max_tokens_micro

    def measure(self, case: TransactionCase) -> int:
        return case.request.amount

    def describe(self, actual: int) -> str:
        return f"the approval is for {usdt(actual)}, and the cap is {usdt(self.max_tokens_micro)}"

    def review(self, reader: Reader) -> Lines:
        size = usdt(self.max_tokens_micro)
        return Lines(
            f"An allowance of up to {size}, or resetting it to 0", f"An allowance of more than {size}"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        size, approval = self.max_tokens_micro, Action.APPROVAL
        yield base.at_limit(f"An approval of {usdt(size)}", action=approval, notional=size)
        yield base.past_limit(f"An approval of {usdt(size + 1)}", action=approval, notional=size + 1)


class BitcoinRecipients(Constraint[TransactionCase], number=52, kind="bitcoin_recipients"):
    chains = ETHEREUM
    required = True

    addresses: Annotated[tuple[str, ...], SetOf(Text(90), 64)]

    def check(self, case: TransactionCase) -> None:
        recipient = case.plan.recipient
        if recipient not in self.addresses:
            message = f"the order pays {recipient}, which is not among the allowed Bitcoin recipients"
            case.refuse(self.kind, ", ".join(self.addresses), recipient, message, basis=Basis.REQUEST)

    def review(self, reader: Reader) -> Lines:
        return Lines(
            f"Orders that pay BTC to {', '.join(self.addresses)}. The enclave cannot read the recipient from"
            " the transaction: it rests on the attestor and on Gateway's API",
            "An order that the attestor did not create, or that it says pays any other Bitcoin address",
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        yield base.at_limit(f"An order that pays {self.addresses[0]}")
        yield base.past_limit("An order that pays another address", recipient="(another address)")


class GasCostCap(Bound[TransactionCase], number=53, kind="gas_cost_cap"):
    chains = ETHEREUM
    required = True

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def measure(self, case: TransactionCase) -> int:
        return case.gas_usd_micro

    def describe(self, actual: int) -> str:
        return f"gas could cost {dollars(actual)}, and the cap is {dollars(self.max_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        cost = dollars(self.max_usd_micro)
        return Lines(
            f"Gas of up to {cost} a transaction, at the price of ETH when it is signed",
            f"A transaction whose gas could cost more than {cost}",
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        cost = self.max_usd_micro
        yield base.at_limit(f"An order whose gas could cost {dollars(cost)}", gas_cost=cost)
        yield base.past_limit(f"An order whose gas could cost {dollars(cost + 1)}", gas_cost=cost + 1)


class DailyCap(Constraint[TransactionCase]):
    """What was spent in the last day, and all that is reserved."""

    chains = ETHEREUM

    def budget(self, case: TransactionCase) -> tuple[Budget, int]:
        """With the amount reserved."""
        raise NotImplementedError

    def check(self, case: TransactionCase) -> None:
        budget, reserved = self.budget(case)
        budget.check(case, reserved)

    def headroom(self, case: TransactionCase) -> Headroom:
        budget, reserved = self.budget(case)
        return budget.headroom(case, reserved)


class DailyGasCostCap(DailyCap, number=54, kind="daily_gas_cost_cap"):
    required = True

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def budget(self, case: TransactionCase) -> tuple[Budget, int]:
        budget = Budget(
            self.kind, self.max_usd_micro, case.ledger.usage.gas_usd_micro, DAY_MS, self._describe
        )
        return budget, case.reserved_gas_usd_micro

    def _describe(self, total: int) -> str:
        return f"gas could come to {dollars(total)} in 24 hours, and the cap is {dollars(self.max_usd_micro)}"

    def review(self, reader: Reader) -> Lines:
        cost = f"{dollars(self.max_usd_micro)} in any 24 hours"
        return Lines(
            f"Gas of up to {cost}, counting each transaction at its most", f"Gas of more than {cost}"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        cost = self.max_usd_micro
        yield base.at_limit(f"An order that brings a day's gas to {dollars(cost)}", day_gas_cost=cost)
        yield base.past_limit(f"The same, to {dollars(cost + 1)}", day_gas_cost=cost + 1)


class DailyTokensOutCap(DailyCap, number=55, kind="daily_tokens_out_cap"):
    max_tokens_micro: Annotated[int, Uint(64, 1)]

    def budget(self, case: TransactionCase) -> tuple[Budget, int]:
        budget = Budget(
            self.kind, self.max_tokens_micro, case.ledger.usage.tokens_out, DAY_MS, self._describe
        )
        return budget, case.reserved_tokens_out

    def _describe(self, total: int) -> str:
        return f"orders come to {usdt(total)} in 24 hours, and the cap is {usdt(self.max_tokens_micro)}"

    def review(self, reader: Reader) -> Lines:
        total = f"{usdt(self.max_tokens_micro)} in any 24 hours"
        return Lines(f"Orders of up to {total}", f"Sending out more than {total}")

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines("Orders with no daily cap, until the wallet is empty")

    def examples(self, base: Sample) -> Iterable[Example]:
        total = self.max_tokens_micro
        base = replace(base, notional=min(base.notional, total))
        yield base.at_limit(f"An order that brings a day's orders to {usdt(total)}", day_tokens_out=total)
        yield base.past_limit(f"The same, to {usdt(total + 1)}", day_tokens_out=total + 1)


class PriceFeedAges(Constraint[TransactionCase], number=56, kind="price_feed_ages"):
    """Enforced where evidence is read, like the heartbeat. A healthy feed can be a day old."""

    chains = ETHEREUM
    required = True

    btc_usd_secs: _FeedAge
    eth_usd_secs: _FeedAge
    usdt_usd_secs: _FeedAge

    def limits_ms(self) -> dict[str, int]:
        return {
            "btc_usd": self.btc_usd_secs * 1000,
            "eth_usd": self.eth_usd_secs * 1000,
            "usdt_usd": self.usdt_usd_secs * 1000,
        }

    def contradiction(self, policy: "Policy") -> str:
        if policy.oracle_key != policy.state_source.pubkey:
            return "prices and the wallet are one statement, so oracle_config and state_source_config need one key"
        return ""

    def review(self, reader: Reader) -> Lines:
        ages = (f"{duration(ms // 1000)} for {feed_name(feed)}" for feed, ms in self.limits_ms().items())
        return Lines(not_allowed=f"Acting on a Chainlink price older than {', '.join(ages)}")

    def examples(self, base: Sample) -> Iterable[Example]:
        for feed, age_ms in self.limits_ms().items():
            description = f"An order on a price of {feed_name(feed)} that is {duration(age_ms // 1000)} old"
            yield base.at_limit(description, feed_age_ms=(feed, age_ms))
            yield base.past_limit("The same on a price 1 ms older", feed_age_ms=(feed, age_ms + 1))
