"""Who may act on the simulated venue, and with which nonce."""

from decimal import Decimal

import pytest
from hyperliquid.utils import signing

from pakt_simulator.hyperliquid import Venue, VenueHttpError
from tests.simulator.hyperliquid_trader import NOW, Clock, Trader, limit, order

DAY = 86_400_000
NOOP = {"type": "noop"}
BUY = order(limit("0.001", "60000"))


@pytest.fixture
def owner():
    return Trader(Venue(Clock()))


@pytest.fixture
def agent(owner):
    return Trader(owner.venue, usd=0)


def test_an_agent_trades_for_its_master_only_between_approval_and_revocation(owner, agent):
    assert agent.send(BUY) == {
        "status": "err",
        "response": f"User or API Wallet {agent.address} does not exist.",
    }
    assert owner.approve(agent.address, "pakt")["status"] == "ok"
    assert agent.send(BUY)["status"] == "ok"
    assert (owner.position(), agent.position()) == (Decimal("0.001"), 0)
    assert agent.info("userRole") == {"role": "agent", "data": {"user": owner.address}}
    assert owner.info("extraAgents") == [{"name": "pakt", "address": agent.address, "validUntil": None}]

    owner.approve("0x" + "00" * 20, "pakt")
    assert "does not exist" in agent.send(BUY)["response"]
    assert agent.info("userRole") == {"role": "missing"}


def test_an_approval_expires(owner, agent):
    assert owner.approve(agent.address, f"a valid_until {NOW + 181 * DAY}")["status"] == "err"
    owner.approve(agent.address, f"a valid_until {NOW + 1000}")
    assert owner.info("extraAgents")[0]["validUntil"] == NOW + 1000
    assert agent.send(NOOP)["status"] == "ok"
    owner.venue.clock_ms.now += 1001
    assert "does not exist" in agent.send(NOOP)["response"]


def test_there_are_three_named_slots_and_one_unnamed(owner):
    replies = [owner.approve(f"0x{i + 1:040x}", name) for i, name in enumerate(["a", "b", "c", "", "d", "a"])]
    assert [reply["status"] for reply in replies] == ["ok", "ok", "ok", "ok", "err", "ok"]


def test_approving_a_replaced_agent_again_permits_replay(owner, agent):
    owner.approve(agent.address)
    request = agent.sign(BUY)
    owner.venue.exchange(request)
    owner.approve("0x" + "11" * 20)
    owner.approve(agent.address)
    owner.venue.exchange(request)
    assert owner.position() == Decimal("0.002")


@pytest.mark.parametrize(
    "action",
    [
        order(limit("0.001", "60000.0")),
        order(limit("0.0010", "60000")),
        order(limit("0.001", "60000") | {"c": "0x" + "AB" * 16}),
        order(limit("0.001", "60000") | {"c": None}),
        order(limit("0.001", "60000"), surprise=1),
        dict(sorted(BUY.items())),
        {"type": "cancel", "cancels": [{"a": 0, "o": 1}], "f": False},
    ],
)
def test_a_signature_over_a_non_canonical_action_recovers_a_stranger(owner, action):
    reply = owner.send(action)
    assert "does not exist" in reply["response"]
    assert owner.address not in reply["response"]


def test_json_key_order_does_not_matter(owner):
    assert owner.venue.exchange(owner.sign(BUY) | {"action": dict(sorted(BUY.items()))})["status"] == "ok"


def test_a_mainnet_signature_is_a_strangers_on_testnet(owner):
    testnet = Venue(Clock(), testnet=True)
    testnet.fund(owner.address, 1000)
    assert "does not exist" in testnet.exchange(owner.sign(NOOP))["response"]
    assert testnet.asset_id("BTC") == 3


def test_nonces_are_single_use_in_any_order_within_the_window(owner):
    def accepted(nonce):
        return owner.send(NOOP, nonce=nonce)["status"] == "ok"

    assert [accepted(n) for n in (NOW + 5, NOW + 1, NOW + 5)] == [True, True, False]
    assert [accepted(n) for n in (NOW + DAY, NOW + DAY - 1)] == [False, True]
    assert [accepted(n) for n in (NOW - 2 * DAY, NOW - 2 * DAY + 1)] == [False, True]
    assert all(accepted(NOW + 100 + 2 * i) for i in range(100))
    assert [accepted(n) for n in (NOW + 1, NOW + 50, NOW + 151)] == [False, False, True]


def test_expires_after(owner):
    assert owner.send(NOOP, expires_after=NOW)["status"] == "ok"
    assert owner.send(NOOP, expires_after=NOW - 1)["response"] == "Action already expired."


def test_only_the_master_moves_funds_and_only_what_is_withdrawable(owner, agent):
    def move(trader, sign, kind, amount):
        return trader.send_user_signed(sign, "time", type=kind, destination=friend, amount=amount)["status"]

    friend, venue = "0x" + "Ab" * 20, owner.venue
    venue.approve_agent(owner.address, agent.address)
    venue.set_position(owner.address, "BTC", "0.1")
    assert move(agent, signing.sign_usd_transfer_action, "usdSend", "5") == "err"
    assert move(owner, signing.sign_usd_transfer_action, "usdSend", "100") == "ok"
    assert move(owner, signing.sign_withdraw_from_bridge_action, "withdraw3", "300.01") == "err"
    assert move(owner, signing.sign_withdraw_from_bridge_action, "withdraw3", "300") == "ok"
    assert (venue.equity(owner.address), venue.equity(friend)) == (600, 100)


@pytest.mark.parametrize(
    "change",
    [
        {"action": order(limit("0.001", "60000", tif="ioc"))},
        {"action": order(limit("1e-3", "60000"))},
        {"action": order(limit("0.001", 60000))},
        {"action": {"type": "vaultTransfer"}},
        {"nonce": -1},
        {"signature": None},
    ],
)
def test_a_malformed_request_is_422(owner, change):
    with pytest.raises(VenueHttpError, match="Failed to deserialize") as raised:
        owner.venue.exchange(owner.sign(BUY) | change)
    assert raised.value.status == 422


@pytest.mark.parametrize("value", ["0x0", "0x" + "f" * 64])
def test_an_impossible_signature_is_rejected(owner, value):
    request = owner.sign(BUY) | {"signature": {"r": value, "s": value, "v": 27}}
    assert owner.venue.exchange(request) == {"status": "err", "response": "Unable to recover signer."}
