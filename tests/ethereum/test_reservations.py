"""Signatures never expire, so limits hold whichever of them is mined, and whenever."""

import random

import pytest

from pakt_proto.faults import Fault
from pakt_simulator.ethereum import ChainError
from tests.ethereum.wallet_kit import FINALITY_SECS, GWEI, Wallet
from tests.kit import USD

DAY_SECS = 86_400
GAS, TOKENS = "daily_gas_cost_cap", "daily_tokens_out_cap"
CAP = {TOKENS: {"max_tokens_micro": 70 * USD}}


def test_a_nonce_counts_once_at_the_worst_of_each_measure(stack):
    wallet = Wallet(stack, allowance=100, **CAP)
    plan = wallet.plan(70)
    slow = wallet.sign(wallet.order(plan))
    bumped = wallet.sign(wallet.order(plan, max_fee_per_gas=2 * GWEI))
    wallet.sign(wallet.order(wallet.plan(20), max_fee_per_gas=3 * GWEI))
    wallet.sign(wallet.approval(0))
    assert (wallet.used(TOKENS), wallet.used(GAS)) == (70 * USD, 900_000 + 2_700_000)
    assert wallet.chain.send(bumped).succeeded
    with pytest.raises(ChainError, match="nonce"):
        wallet.chain.send(slow)


def test_an_order_is_signed_under_one_nonce(stack):
    wallet = Wallet(stack, allowance=100)
    plan = wallet.plan(50)
    wallet.mine(wallet.order(plan))
    assert "already signed at nonce 1" in wallet.refusal(wallet.order(plan), "gateway_plan").reason
    wallet.sign(wallet.order())


def test_a_withheld_signature_counts_for_ever(stack):
    wallet = Wallet(stack, allowance=100, **CAP)
    wallet.sign(wallet.order(wallet.plan(70)))
    wallet.wait(30 * DAY_SECS)
    assert wallet.used(TOKENS) == 70 * USD
    wallet.mine(wallet.order(wallet.plan(20)))
    outcome = wallet.refusal(wallet.order(wallet.plan(20)), TOKENS)
    assert outcome.reason == (
        "Orders come to 90 USDT in 24 hours, and the cap is 70 USDT. Reservations cause this: 1 signed"
        " transaction may still be mined or not be final, with 70 USDT of orders and $0.90 of gas."
    )
    assert outcome.retry_after_ms > DAY_SECS * 1000


def test_a_reservation_joins_the_day_at_finality_and_leaves_it_a_day_later(stack):
    wallet = Wallet(stack, allowance=100, **CAP)
    wallet.mine(wallet.order(wallet.plan(70)))
    wallet.wait(FINALITY_SECS - 60)
    assert wallet.context().live_reservations == 2
    wallet.wait(60)
    assert wallet.context().live_reservations == 0
    assert wallet.refusal(wallet.order(wallet.plan(30)), TOKENS).retry_after_ms == (DAY_SECS + 10) * 1000
    wallet.wait(DAY_SECS + 9)
    wallet.refusal(wallet.order(wallet.plan(30)), TOKENS)
    wallet.wait(1)
    wallet.sign(wallet.order(wallet.plan(30)))


@pytest.mark.parametrize(
    ("idle_secs", "history_blocks", "used"),
    [(DAY_SECS + 200, None, 0), (DAY_SECS - 1, None, 70), (DAY_SECS + 200, 128, 70)],
)
def test_an_idle_wallet_is_forgiven_only_what_is_shown_to_be_a_day_old(
    stack, idle_secs, history_blocks, used
):
    wallet = Wallet(stack, allowance=100, **CAP)
    wallet.chain.node.history_blocks = history_blocks
    wallet.mine(wallet.order(wallet.plan(70)))
    wallet.wait(idle_secs)
    assert wallet.used(TOKENS) == used * USD


def test_a_host_cannot_go_back_to_an_earlier_block(stack, monkeypatch):
    wallet, honest, answers = Wallet(stack), stack.attestor.GetEvidence, []
    monkeypatch.setattr(
        stack.attestor, "GetEvidence", lambda asked: answers.append(honest(asked)) or answers[-1]
    )
    wallet.mine(wallet.approval(100))
    wallet.wait(12)
    wallet.sign(wallet.approval(0))
    monkeypatch.setattr(stack.attestor, "GetEvidence", lambda _: answers[0])
    with pytest.raises(Fault, match="older than what this account last used"):
        wallet.propose(wallet.approval(100, nonce=0))


def test_reservations_are_bounded(stack, monkeypatch):
    monkeypatch.setattr("pakt_enclave.venues.ethereum.rules.MAX_RESERVATIONS", 2)
    wallet = Wallet(stack, allowance=100)
    wallet.mine(wallet.approval(0))
    wallet.refusal(wallet.approval(0), "reservation_limit")
    wallet.wait(FINALITY_SECS)
    wallet.sign(wallet.approval(0))


@pytest.mark.parametrize("seed", range(2))
def test_limits_hold_jointly_on_the_chain_whatever_is_mined_when(stack, seed):
    draw = random.Random(seed)
    wallet = Wallet(stack, **{TOKENS: {"max_tokens_micro": 150 * USD}, GAS: {"max_usd_micro": 8 * USD}})
    chain, address = wallet.chain, wallet.key_address
    held, spent, refusals = [], [], set()
    for _ in range(70):
        fee = draw.choice([GWEI, 2 * GWEI])
        terms = {"max_fee_per_gas": fee, "max_priority_fee_per_gas": fee - draw.randrange(10**6)}
        if allowance := chain.allowance(address) // USD:
            intent = wallet.order(wallet.plan(draw.choice([50, allowance])), **terms)
        else:
            intent = wallet.approval(100, **terms)
        outcome = wallet.propose(intent)
        refusals.update(violation.kind for violation in outcome.violations)
        held += filter(None, [outcome.submission])
        wallet.wait(draw.choice([0, 0, 0, 30, 30, 30, FINALITY_SECS, DAY_SECS // 2]))
        if held and draw.random() < 0.7:
            before = chain.token_balance(address)
            mined = chain.send(draw.choice(held))
            held.clear()
            gas_usd_micro = mined.gas_used * mined.gas_price * 3000 // 10**12
            spent.append((stack.now_ms, before - chain.token_balance(address), gas_usd_micro))
            day = [each for each in spent if each[0] >= stack.now_ms - DAY_SECS * 1000]
            assert sum(each[1] for each in day) <= 150 * USD and sum(each[2] for each in day) <= 8 * USD
    assert TOKENS in refusals and sum(each[1] for each in spent) > 150 * USD
