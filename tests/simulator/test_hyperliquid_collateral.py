"""Isolated margin and sub-accounts."""

from decimal import Decimal as D

import pytest
from hyperliquid.utils import signing

from tests.simulator.hyperliquid_trader import Trader, limit, order

BUY = order(limit("0.001", "60000"))


def move_margin(trader, usd, coin="BTC"):
    asset, ntli = trader.venue.asset_id(coin), int(D(usd) * 10**6)
    return trader.send({"type": "updateIsolatedMargin", "asset": asset, "isBuy": True, "ntli": ntli})


@pytest.mark.parametrize("mode", ["standard", "unified"])
def test_added_margin_moves_the_liquidation_price_and_can_be_taken_back(venue, trader, mode):
    venue.set_account_mode(trader.address, mode)
    venue.set_position(trader.address, "BTC", "0.1", isolated=True)
    assert "for increase" in move_margin(trader, "400.000001")["response"]
    assert move_margin(trader, 400) == {"status": "ok", "response": {"type": "default"}}
    assert (venue.equity(trader.address), venue.margin_used(trader.address)) == (1000, 1000)
    assert round(venue.liquidation_price(trader.address, "BTC"), 6) == round(50_000 / D("0.9875"), 6)
    assert "for reduction" in move_margin(trader, "-400.000001")["response"]
    move_margin(trader, -400)
    assert (venue.equity(trader.address), venue.margin_used(trader.address)) == (1000, 600)


def test_a_tenth_of_the_notional_must_stay_whatever_the_leverage(venue, trader):
    venue.set_leverage(trader.address, "BTC", 40)
    venue.set_position(trader.address, "BTC", "0.1", isolated=True)
    assert [move_margin(trader, usd)["status"] for usd in (451, -2, -1)] == ["ok", "err", "ok"]


def test_margin_moves_only_where_there_is_isolated_margin_to_move(venue, trader):
    assert "empty position" in move_margin(trader, 1)["response"]
    venue.set_position(trader.address, "BTC", "0.01")
    assert move_margin(trader, 1)["response"] == "Position does not use isolated margin."
    venue.fund(trader.address, 100, dex="xyz")
    for coin, removal in [("SIMISO", "err"), ("xyz:HOOD", "ok")]:
        venue.set_position(trader.address, coin, 1)
        assert [move_margin(trader, usd, coin)["status"] for usd in (5, 0, -5)] == ["ok", "err", removal]


def test_a_sub_account_is_created_funded_and_traded_by_its_masters_agent(venue, trader):
    create = {"type": "createSubAccount", "name": "bot"}
    assert "until enough volume traded. Required: $100000." in trader.send(create)["response"]
    venue.set_volume(trader.address, 100_000)
    sub = trader.send(create)["response"]["data"]
    assert trader.send(create)["status"] == "err"
    for deposit, usd, status in [(True, 300, "ok"), (False, 301, "err"), (False, 100, "ok")]:
        transfer = {"type": "subAccountTransfer", "subAccountUser": sub, "isDeposit": deposit}
        assert trader.send(transfer | {"usd": usd * 10**6})["status"] == status
    agent = Trader(venue, usd=0)
    trader.approve(agent.address)
    agent.send(BUY, vault=sub)
    assert (venue.position(sub, "BTC"), trader.position()) == (D("0.001"), 0)
    assert (venue.equity(sub), venue.equity(trader.address)) == (D("199.973"), 800)
    assert trader.info("userRole", user=sub) == {"role": "subAccount", "data": {"master": trader.address}}
    [row] = trader.info("subAccounts")
    assert (row["subAccountUser"], row["clearinghouseState"]) == (
        sub,
        trader.info("clearinghouseState", user=sub),
    )
    assert trader.info("subAccounts", user=sub) is None


def test_the_vault_address_is_signed_and_must_be_the_signers_own(venue, trader):
    sub = venue.create_sub_account(trader.address, "bot")
    venue.fund(sub, 100)
    assert Trader(venue).send(BUY, vault=sub)["response"] == f"Vault not registered: {sub}"
    assert "does not exist" in venue.exchange(trader.sign(BUY) | {"vaultAddress": sub})["response"]
    assert trader.send(BUY, nonce=venue.clock_ms() + 9)["status"] == "ok"
    assert "duplicate nonce" in trader.send(BUY, nonce=venue.clock_ms() + 9, vault=sub)["response"]


def test_a_sub_account_adds_two_agent_slots(venue, trader):
    venue.create_sub_account(trader.address, "bot")
    assert [trader.approve(f"0x{i + 1:040x}", str(i))["status"] for i in range(6)] == ["ok"] * 5 + ["err"]


def test_a_unified_account_cannot_use_usd_send(venue, trader):
    venue.set_account_mode(trader.address, "unified")
    send = {"type": "usdSend", "destination": "0x" + "ab" * 20, "amount": "5"}
    reply = trader.send_user_signed(signing.sign_usd_transfer_action, "time", **send)
    assert reply["response"] == "Action disabled when unified account is active"
