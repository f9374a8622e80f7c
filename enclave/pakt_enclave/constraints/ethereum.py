"""Limits on USDT approvals and Gateway orders."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.bounds import Bound, Budget
from pakt_enclave.fields import ETHEREUM, Address, SetOf, Text, Uint, Uint64
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.units import dollars, usdt
from pakt_enclave.wallet.actions import GatewayOrder
from pakt_enclave.wallet.proposed import ProposedTransaction
from pakt_proto.ethereum import ALLOWANCE_HOLDER, CHAIN_ID, CHAIN_LABEL, USDT

_FeedAge = Annotated[int, Uint(32, 1, 2 * 86_400)]


class TokenSpender(Constraint[ProposedTransaction], number=50, kind="token_spender"):
    """The token itself is checked by allowed_assets, which must agree."""

    chains = ETHEREUM
    required = True

    chain_id: Uint64
    token: Address
    spender: Address

    def contradiction(self, policy: Policy) -> str:
        if self.chain_id != CHAIN_ID:
            return f"chain_id must be {CHAIN_ID}, which is ethereum_mainnet's"
        if self.token != USDT:
            return f"token must be USDT, 0x{USDT.hex()}: no other has an attested price"
        if self.spender != ALLOWANCE_HOLDER:
            return (
                f"spender must be AllowanceHolder, 0x{ALLOWANCE_HOLDER.hex()}:"
                " another could take an allowance without an order"
            )
        if policy.assets != frozenset({self.token}):
            return "allowed_assets must list this token and no other"
        return ""

    def check(self, proposed: ProposedTransaction, policy: Policy) -> Breaches:
        order = proposed.action
        assert isinstance(order, GatewayOrder)
        if order.chain != CHAIN_LABEL:
            message = f"the order is for the chain {order.chain}, and the Pakt is for {CHAIN_LABEL}"
            yield Breach(self.kind, CHAIN_LABEL, order.chain, message, Basis.REQUEST)
        if order.to != self.spender:
            allowed, called = "0x" + self.spender.hex(), "0x" + order.to.hex()
            message = f"the order calls {called}, and the Pakt's spender is {allowed}"
            yield Breach(self.kind, allowed, called, message, Basis.REQUEST)


class AllowanceCap(Bound[ProposedTransaction], number=51, kind="allowance_cap"):
    chains = ETHEREUM
    required = True

    max_tokens_micro: Uint64

    def measure(self, proposed: ProposedTransaction, policy: Policy) -> int:
        return proposed.action.tokens_micro

    def describe(self, actual: int, proposed: ProposedTransaction) -> str:
        return f"the approval is for {usdt(actual)}, and the cap is {usdt(self.max_tokens_micro)}"


class BitcoinRecipients(Constraint[ProposedTransaction], number=52, kind="bitcoin_recipients"):
    chains = ETHEREUM
    required = True

    addresses: Annotated[tuple[str, ...], SetOf(Text(90), 64)]

    def check(self, proposed: ProposedTransaction, policy: Policy) -> Breaches:
        recipient = proposed.wallet.plan.recipient
        if recipient not in self.addresses:
            message = f"the order pays {recipient}, which is not among the allowed Bitcoin recipients"
            yield Breach(self.kind, ", ".join(self.addresses), recipient, message, Basis.REQUEST)


class GasCostCap(Bound[ProposedTransaction], number=53, kind="gas_cost_cap"):
    chains = ETHEREUM
    required = True

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def measure(self, proposed: ProposedTransaction, policy: Policy) -> int:
        return proposed.gas_usd_micro

    def describe(self, actual: int, proposed: ProposedTransaction) -> str:
        return f"gas could cost {dollars(actual)}, and the cap is {dollars(self.max_usd_micro)}"


class DailyGasCostCap(Budget[ProposedTransaction], number=54, kind="daily_gas_cost_cap"):
    chains = ETHEREUM
    required = True

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def window(self, proposed: ProposedTransaction, policy: Policy) -> tuple[Window, int]:
        return proposed.ledger.gas_usd_micro, DAY_MS

    def amount(self, proposed: ProposedTransaction) -> int:
        return sum(proposed.ledger_if_signed.nonce_gas_usd_micro)

    def describe(self, total: int, policy: Policy) -> str:
        return f"gas could come to {dollars(total)} in 24 hours, and the cap is {dollars(self.max_usd_micro)}"


class DailyTokensOutCap(Budget[ProposedTransaction], number=55, kind="daily_tokens_out_cap"):
    chains = ETHEREUM

    max_tokens_micro: Annotated[int, Uint(64, 1)]

    def window(self, proposed: ProposedTransaction, policy: Policy) -> tuple[Window, int]:
        return proposed.ledger.tokens_micro, DAY_MS

    def amount(self, proposed: ProposedTransaction) -> int:
        return sum(proposed.ledger_if_signed.nonce_tokens_micro)

    def describe(self, total: int, policy: Policy) -> str:
        return f"orders come to {usdt(total)} in 24 hours, and the cap is {usdt(self.max_tokens_micro)}"


class PriceFeedAges(Constraint[ProposedTransaction], number=56, kind="price_feed_ages"):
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

    def contradiction(self, policy: Policy) -> str:
        if policy.oracle_key != policy.state_source_key:
            return "prices and the wallet are one statement, so oracle_config and state_source_config need one key"
        return ""
