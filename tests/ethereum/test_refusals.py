"""Each way in which a transaction is refused or rejected, by the enclave itself."""

from uuid import uuid4

import pytest

from pakt.drafting import load_draft
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.inprocess import Agent, Stack
from tests.drafting.draft_kit import BITCOIN_ADDRESSES
from tests.ethereum.wallet_kit import GWEI, Wallet

OTHER = "33" * 20


@pytest.fixture(scope="module")
def wallet(tmp_path_factory):
    """For tests that sign nothing and change nothing."""
    return Wallet(Stack(tmp_path_factory.mktemp("stack")), allowance=100)


def fault(wallet, intent, code, message):
    with pytest.raises(Fault, match=message) as raised:
        wallet.propose(intent)
    assert raised.value.code is code


def patched(data, at, new):
    """Hex text, with the bytes from `at` replaced."""
    return data[: 2 + 2 * at] + new + data[2 + 2 * at + len(new) :]


MALFORMED = {
    "offset of the inner call is shifted": lambda d: patched(d, 163, "c0")[:330] + "00" * 32 + d[330:],
    "trailing bytes: 20": lambda d: d + OTHER,
    "odd number of hex digits": lambda d: "0x0" + d[2:],
    "must be 0x and hex digits": lambda d: d[:10] + "  " + d[10:],
    "not AllowanceHolder.exec": lambda d: patched(d, 0, "a9059cbb"),
    "bits set above its 20 bytes": lambda d: patched(d, 36, "01"),
    "padding is not zero": lambda d: d[:-1] + "1",
    "ends before the inner call": lambda d: d[:-64],
    "lacks some of exec's arguments": lambda d: d[:10],
    "an order for no tokens": lambda d: patched(d, 68, "00" * 32),
    "over the limit of 12288": lambda d: d + "00" * 12_288,
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_calldata(wallet, message):
    plan = wallet.plan()
    intent = wallet.order(plan, {"data": MALFORMED[message]("0x" + plan.calldata.hex())})
    fault(wallet, intent, Code.INVALID_REQUEST, message)


@pytest.mark.parametrize(
    ("tx", "message"),
    [
        ({"value": "1"}, "never signs a transaction that sends ether"),
        ({"to": "0x"}, "tx.to must be 0x and 40"),
        ({"order_id": "../x"}, "order_id must be a lower-case UUID"),
        ({"chain": "a\nb"}, "tx.chain must be"),
        ({"order_id": str(uuid4())}, "created elsewhere.*create one with `pakt gateway order`"),
    ],
)
def test_malformed_fields(wallet, tx, message):
    fault(wallet, wallet.order(tx=tx), Code.INVALID_REQUEST, message)


@pytest.mark.parametrize(
    ("at", "new", "kinds", "message"),
    [
        (48, OTHER, ["allowed_assets"], f"oken 0x{OTHER} is not among the allowed assets"),
        (16, OTHER, [], "calldata was altered"),
        (99, "81", [], "calldata takes 50.000001 USDT, and the plan is for 50 USDT"),
        (425, "78", [], "calldata was altered"),
    ],
    ids=["token", "operator", "amount", "recipient"],
)
def test_altered_calldata(wallet, at, new, kinds, message):
    plan = wallet.plan()
    intent = wallet.order(plan, {"data": patched("0x" + plan.calldata.hex(), at, new)})
    assert message in wallet.refusal(intent, "gateway_plan", *kinds).reason


def test_other_spender_chain_or_recipient(wallet):
    spender = wallet.refusal(wallet.order(tx={"to": "0x" + OTHER}), "token_spender", "gateway_plan")
    assert spender.reason.startswith(
        f"The order calls 0x{OTHER}, and the Pakt's spender is 0x0000000000001ff3"
    )
    chain = wallet.refusal(wallet.order(tx={"chain": "base"}), "token_spender")
    assert chain.reason == "The order is for the chain base, and the Pakt is for ethereum."
    recipient = wallet.refusal(
        wallet.order(wallet.plan(recipient=BITCOIN_ADDRESSES[2])), "bitcoin_recipients"
    )
    assert f"pays {BITCOIN_ADDRESSES[2]}, which is not among" in recipient.reason


def test_a_gas_drain(wallet):
    drain = wallet.order(gas_limit=1_000_000, max_fee_per_gas=300 * GWEI, max_priority_fee_per_gas=300 * GWEI)
    outcome = wallet.refusal(drain, "gas_cost_cap", "daily_gas_cost_cap")
    assert outcome.reason.startswith("Gas could cost $900, and the cap is $15;")
    assert not outcome.retry_after_ms
    largest = wallet.approval(0, gas_limit=2**64 - 1, max_fee_per_gas=2**64 - 1)
    assert "holds 0.99" in wallet.refusal(largest, "gas_cost_cap", "daily_gas_cost_cap", "venue_rule").reason


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"nonce": 2}, "Nonce 2 is in the future: only the wallet's next, 1, is signed."),
        ({"nonce": 0}, "Nonce 0 is already spent: only the wallet's next, 1, is signed."),
        ({"gas_limit": 21_000}, "The gasLimit is 21,000, and the chain takes no less than 22,220."),
        ({"max_fee_per_gas": GWEI // 10}, "The maxFeePerGas is 0.1 gwei, under the base fee of 0.5 gwei."),
    ],
)
def test_terms_that_the_chain_would_not_take_now(wallet, terms, reason):
    assert wallet.refusal(wallet.approval(0, **terms), "venue_rule").reason == reason


def test_a_tip_above_the_fee(wallet):
    fault(wallet, wallet.approval(0, max_priority_fee_per_gas=GWEI + 1), Code.INVALID_REQUEST, "is above")


def test_a_rate_outside_the_collar_counts_fees_and_slippage(wallet):
    # 50 USDT less 0.1% and 300 sats is 82,950 sats, and 3% less is 80,461: $48.2766.
    outcome = wallet.refusal(wallet.order(wallet.plan(slippage_bps=300)), "effective_rate_collar")
    assert outcome.violations[0].actual == "965532"
    assert (
        "after fees and slippage, is 3.4468% below the attested price, and the limit is 3%" in outcome.reason
    )
    wallet.refusal(wallet.order(wallet.plan(5)), "effective_rate_collar")


def test_size_is_valued_at_the_attested_price(stack):
    wallet = Wallet(stack, allowance=100)
    plan = wallet.plan(100)
    wallet.chain.set_price("USDT", "1.0001")
    outcome = wallet.refusal(wallet.order(plan), "trade_size_cap", "collateral_movement")
    assert outcome.reason.startswith("The order is worth $100.01, and the cap is $100")


def test_allowances(stack):
    wallet = Wallet(stack)
    assert "wallet's allowance is 0 USDT" in wallet.refusal(wallet.order(), "venue_rule").reason
    wallet.refusal(wallet.approval(101), "allowance_cap")
    wallet.mine(wallet.approval(1))
    assert "allowance of 1 USDT remains" in wallet.refusal(wallet.approval(100), "venue_rule").reason
    wallet.mine(wallet.approval(0))
    wallet.mine(wallet.approval(100))


def test_the_rate_limit_counts_approvals_and_orders(stack):
    wallet = Wallet(stack, allowance=100, rate_limit={"max_actions": 2})
    wallet.sign(wallet.order())
    assert wallet.refusal(wallet.approval(0), "rate_limit").retry_after_ms == 70_000


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda quote: quote.update(sender="0x" + OTHER), f"plan's sender is 0x{OTHER}, not the wallet"),
        (
            lambda quote: quote.update(refundAddress="0x" + OTHER),
            f"refund address is 0x{OTHER}, not the wallet",
        ),
        (lambda quote: quote["affiliates"].append({"address": "0x" + OTHER}), "pays an affiliate"),
        (lambda quote: quote["feeBreakdown"]["affiliateFee"].update(amount="1"), "pays an affiliate"),
    ],
)
def test_a_plan_that_pays_someone_else(wallet, monkeypatch, edit, message):
    monkeypatch.setattr(wallet.chain.gateway, "edit_quote", edit)
    assert message in wallet.refusal(wallet.order(), "gateway_plan").reason


def test_another_wallets_plan(wallet):
    fault(wallet, wallet.order(Wallet(wallet.stack).plan()), Code.INVALID_REQUEST, "no plan for order")


def test_a_stale_plan(stack):
    wallet, strict = (
        Wallet(stack, allowance=100),
        Wallet(stack, 100, heartbeat_config={"max_staleness_secs": 60}),
    )
    plan, strict_plan = wallet.plan(), strict.plan()
    wallet.wait(299)
    wallet.sign(wallet.order(plan))
    fault(strict, strict.order(strict_plan), Code.INVALID_REQUEST, "plan is stale: 299 s old, limit 60 s")
    wallet.wait(1)
    fault(wallet, wallet.order(plan), Code.INVALID_REQUEST, "deadline passed 0 s ago; create one with")


def test_each_feed_has_its_own_age_limit_and_revoking_needs_only_ethers(stack):
    wallet = Wallet(stack, allowance=100)
    chain, plan, unavailable = wallet.chain, wallet.plan(), Code.EVIDENCE_UNAVAILABLE
    chain.set_price("USDT", 1, age_secs=86_400)
    wallet.sign(wallet.order(plan))
    chain.set_price("BTC", 60_000, age_secs=3_901)
    fault(wallet, wallet.order(plan), unavailable, "BTC/USD feed is stale: 3901.*limit 3900 s")
    assert "is stale" in wallet.context().facts["btc_usd"]
    chain.set_price("BTC", -1)
    fault(wallet, wallet.order(plan), unavailable, "BTC/USD feed gave no positive price")
    wallet.sign(wallet.approval(0))
    chain.set_price("ETH", 0)
    fault(wallet, wallet.approval(0), unavailable, "ETH/USD feed gave no positive price")


def test_a_delegated_wallet(stack):
    wallet = Wallet(stack)
    delegation = bytes.fromhex("ef0100" + OTHER)
    wallet.chain.chain.change(
        stack.now_ms // 1000, lambda state: state.set_code(wallet.key_address, delegation)
    )
    fault(wallet, wallet.approval(1), Code.UNSUPPORTED_ACCOUNT_MODE, "EIP-7702")


def test_an_intent_for_the_other_venue(wallet):
    action = Intent(hyperliquid_action=HyperliquidAction(action_json="{}", nonce=1, expires_after_ms=1))
    fault(wallet, action, Code.INVALID_REQUEST, "not an Ethereum intent.*is for ethereum_mainnet")
    trader = Agent(wallet.stack, load_draft("balanced"))
    for intent in (wallet.approval(0), wallet.order()):
        fault(trader, intent, Code.INVALID_REQUEST, "not a Hyperliquid intent.*is for hyperliquid_mainnet")


def test_a_pakt_that_has_ended(stack):
    draft = load_draft("usdt-gateway") | {"valid_until": stack.now_ms // 1000 + 10}
    wallet, intent = Agent(stack, draft), Wallet(stack).approval(1)
    stack.now_ms += 10_000
    assert wallet.propose(intent).reason.startswith("The Pakt ended on")
