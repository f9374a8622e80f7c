"""Samples as Ethereum evidence, usage and transactions, at prices that let one land exactly on a limit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pakt.drafting.examples.samples import Example, Sample, examples_of, whole_cents
from pakt.drafting.examples.scene import KEY_ADDRESS, NOW_MS, Scene, just_spent
from pakt.drafting.values import Json, json_integer
from pakt_enclave.constraints import ethereum, guards
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import AssetId
from pakt_enclave.units import (
    BPS,
    CENT,
    E8,
    MICRO,
    dollars,
    duration,
    usdt,
)
from pakt_enclave.venues.ethereum.encoding import EXEC_SELECTOR
from pakt_enclave.venues.ethereum.facts import wallet_query
from pakt_enclave.venues.usage import Usage
from pakt_enclave.wallet.actions import Approval, GatewayOrder
from pakt_enclave.wallet.facts import feed_name
from pakt_enclave.wallet.ledger import WalletLedger
from pakt_proto.ethereum import ALLOWANCE_HOLDER, CHAIN_LABEL, ORDER_LIFETIME_MS, USDT
from pakt_proto.signing import keccak
from pakt_proto.v1 import ethereum_pb2 as pb
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Intent

# A satoshi and a token's base unit are each worth a micro-dollar, and so is a wei of maxFeePerGas.
_PRICES_USD = {"btc_usd": 100, "eth_usd": 10**6, "usdt_usd": 1}
_GAS_LIMIT = 10**6
_PLENTY = b"\xff" * 32
_ORDER = 20 * MICRO
_ORDER_ID = "00000000-0000-4000-8000-000000000000"
_ROUTER = b"\xcc" * 20


@dataclass(frozen=True, kw_only=True)
class _Transaction(Sample):
    """`notional` is the amount of tokens."""

    recipient: str
    gas_cost: int
    spender: bytes = ALLOWANCE_HOLDER
    chain: str = CHAIN_LABEL
    # With this transaction's.
    day_gas_cost: int = 0
    day_tokens_out: int = 0
    feed_age_ms: tuple[str, int] = ("", 0)


def base(policy: Policy, asset: AssetId) -> Sample:
    caps = [cap.limit() for cap in policy.applying_to(guards.SizeCap, asset)]
    caps += [cap.max_tokens_micro for cap in policy.applying_to(ethereum.DailyTokensOutCap, asset)]
    gas_caps = (
        policy.require(ethereum.GasCostCap).max_usd_micro,
        policy.require(ethereum.DailyGasCostCap).max_usd_micro,
    )
    return _Transaction(
        asset=asset,
        action=GatewayOrder,
        is_buy=False,
        notional=max(CENT, whole_cents(min([_ORDER, *caps]))),
        rate_bps=BPS,
        lifetime_ms=0,
        equity=0,
        position=0,
        leverage=1,
        stop_distance_bps=None,
        recipient=policy.require(ethereum.BitcoinRecipients).addresses[0],
        gas_cost=min(MICRO, *gas_caps),
    )


def scene(policy: Policy, sample: Sample) -> Scene | None:
    assert isinstance(sample, _Transaction)
    amount, sats = sample.notional, sample.notional * sample.rate_bps // BPS
    is_order = sample.action is GatewayOrder
    largest = max(amount, sats, sample.gas_cost, sample.day_gas_cost, sample.day_tokens_out)
    if largest >= 2**64 or (is_order and not amount):
        return None
    terms = pb.TransactionTerms(gas_limit=_GAS_LIMIT, max_fee_per_gas=sample.gas_cost)
    action: Json = {
        "type": "order" if is_order else "approval",
        "amount": json_integer(amount),
        "gas_usd_micro": json_integer(sample.gas_cost),
    }
    plan = None
    if is_order:
        order, plan = _order(sample, sats, terms)
        intent = Intent(prepared_gateway_order=order)
        action |= {"sats_out": json_integer(sats), "recipient": sample.recipient}
    else:
        intent = Intent(prepared_erc20_approval=pb.PreparedErc20Approval(amount=amount, terms=terms))
    query = wallet_query(KEY_ADDRESS, USDT, ALLOWANCE_HOLDER, _ORDER_ID if is_order else "")
    evidence = Evidence(query=query, ethereum=pb.EthereumFacts(wallet=_wallet(sample), plan=plan))
    return Scene(intent, [evidence], _usage(sample), action)


def _wallet(sample: _Transaction) -> pb.EthereumWallet:
    wallet = pb.EthereumWallet(
        time_ms=NOW_MS - sample.evidence_age_ms,
        ether_balance=_PLENTY,
        token_balance=_PLENTY,
        allowance=_PLENTY if sample.action is GatewayOrder else b"",
    )
    old_feed, age_ms = sample.feed_age_ms
    for name, usd in _PRICES_USD.items():
        feed = getattr(wallet, name)
        feed.answer_e8, feed.updated_ms = usd * E8, NOW_MS - age_ms * (name == old_feed)
    return wallet


def _order(
    sample: _Transaction, sats: int, terms: pb.TransactionTerms
) -> tuple[pb.PreparedGatewayOrder, pb.GatewayPlan]:
    token = sample.asset
    assert isinstance(token, bytes)
    # exec, with an empty inner call.
    words = (_ROUTER, token, sample.notional.to_bytes(8), _ROUTER, b"\xa0", b"")
    data = EXEC_SELECTOR + b"".join(word.rjust(32, b"\0") for word in words)
    order = pb.PreparedGatewayOrder(
        order_id=_ORDER_ID,
        to="0x" + sample.spender.hex(),
        data="0x" + data.hex(),
        value="0",
        chain=sample.chain,
        terms=terms,
    )
    plan = pb.GatewayPlan(
        order_id=_ORDER_ID,
        to=sample.spender,
        calldata_hash=keccak(data),
        sender=KEY_ADDRESS,
        refund_address=KEY_ADDRESS,
        recipient=sample.recipient,
        token=token,
        amount=sample.notional,
        output_sats=sats,
        time_ms=NOW_MS,
        deadline_ms=NOW_MS + ORDER_LIFETIME_MS,
    )
    return order, plan


def _usage(sample: _Transaction) -> Usage:
    ledger = WalletLedger(
        gas_usd_micro=just_spent(max(0, sample.day_gas_cost - sample.gas_cost)),
        tokens_micro=just_spent(max(0, sample.day_tokens_out - sample.notional)),
    )
    return Usage(just_spent(sample.recent_actions), ethereum=ledger)


@examples_of.register
def _(rule: ethereum.TokenSpender, base: Sample) -> Iterable[Example]:
    yield base.at_limit("An order through AllowanceHolder")
    yield base.past_limit("The same through another contract", spender=b"\x33" * 20)
    yield base.past_limit("The same on Base", chain="base")


@examples_of.register
def _(rule: ethereum.AllowanceCap, base: Sample) -> Iterable[Example]:
    size, approval = rule.max_tokens_micro, Approval
    yield base.at_limit(f"An approval of {usdt(size)}", action=approval, notional=size)
    yield base.past_limit(f"An approval of {usdt(size + 1)}", action=approval, notional=size + 1)


@examples_of.register
def _(rule: ethereum.BitcoinRecipients, base: Sample) -> Iterable[Example]:
    yield base.at_limit(f"An order that pays {rule.addresses[0]}")
    yield base.past_limit("An order that pays another address", recipient="(another address)")


@examples_of.register
def _(rule: ethereum.GasCostCap, base: Sample) -> Iterable[Example]:
    cost = rule.max_usd_micro
    yield base.at_limit(f"An order whose gas could cost {dollars(cost)}", gas_cost=cost)
    yield base.past_limit(f"An order whose gas could cost {dollars(cost + 1)}", gas_cost=cost + 1)


@examples_of.register
def _(rule: ethereum.DailyGasCostCap, base: Sample) -> Iterable[Example]:
    cost = rule.max_usd_micro
    yield base.at_limit(f"An order that brings a day's gas to {dollars(cost)}", day_gas_cost=cost)
    yield base.past_limit(f"The same, to {dollars(cost + 1)}", day_gas_cost=cost + 1)


@examples_of.register
def _(rule: ethereum.DailyTokensOutCap, base: Sample) -> Iterable[Example]:
    total = rule.max_tokens_micro
    base = replace(base, notional=min(base.notional, total))
    yield base.at_limit(f"An order that brings a day's orders to {usdt(total)}", day_tokens_out=total)
    yield base.past_limit(f"The same, to {usdt(total + 1)}", day_tokens_out=total + 1)


@examples_of.register
def _(rule: ethereum.PriceFeedAges, base: Sample) -> Iterable[Example]:
    for feed, age_ms in rule.limits_ms().items():
        description = f"An order on a price of {feed_name(feed)} that is {duration(age_ms // 1000)} old"
        yield base.at_limit(description, feed_age_ms=(feed, age_ms))
        yield base.past_limit("The same on a price 1 ms older", feed_age_ms=(feed, age_ms + 1))
