"""Bad requests, sent past the SDK's own checks, get a one-line fault that names the cause and change nothing."""

import json
import re

import pytest

from pakt import Fault
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from tests.kit import ETH
from tests.trading.actions import ask, cancel, ioc, order, set_leverage, signed, trigger

# Every other type in the venue's documentation and SDKs.
OTHER_TYPES = """twapOrder twapCancel noop vaultTransfer
agentSendAsset agentSetAbstraction subAccountTransfer subAccountSpotTransfer borrowLend
hip3LiquidatorTransfer reserveRequestWeight gossipPriorityBid withdraw3 usdSend spotSend sendAsset
usdClassTransfer sendToEvmWithData approveAgent approveBuilderFee userSetAbstraction cDeposit cWithdraw
tokenDelegate convertToMultiSigUser"""


@pytest.fixture(scope="module")
def trader(sandbox):
    trader = sandbox.add_trader("balanced")
    yield trader
    assert len(list(trader.account.receipts())) == 1
    signed(ask(trader, order(ioc())))


def fault_of(trader, intent):
    with pytest.raises(Fault) as raised:
        trader.propose(intent)
    assert raised.value.code == "invalid_request" and raised.value.retry == "fix"
    assert "\n" not in raised.value.message
    return raised.value.message


def raw(action):
    text = action if isinstance(action, str) else json.dumps(action)
    return Intent(hyperliquid_action={"action_json": text, "nonce": 1, "expires_after_ms": 1})


def test_every_other_action_type_is_rejected(trader):
    for kind in OTHER_TYPES.split():
        assert re.match(
            f'action.type "{kind}".* is never signed', fault_of(trader, raw({**order(ioc()), "type": kind}))
        )


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ('{"type": "order"', "not valid JSON"),
        ("[" * 20_000, "over 200 brackets"),
        ("9" * 5_000, "not valid JSON"),
        ("[]", "action must be an object"),
        ('{"type": "noop", "type": "order"}', 'the key "type" twice'),
        ({"type": ["order"]}, "never signed"),
        ({"type": "a\nb\x1b"}, "never signed"),
        (order(), "1 to 40 entries, not 0"),
        (order(*[ioc()] * 41), "1 to 40 entries, not 41"),
        (order(ioc(), vaultAddress="0x" + "11" * 20), 'unknown field "vaultAddress"'),
        (order(ioc(), grouping={"p": 100}), "priority fee"),
        (order(ioc(price="4470.0")), 'orders[0].p is "4470.0": write "4470"'),
        (order(ioc(size="00.0010")), 'write "0.001"'),
        (order(ioc(size="1e-3")), "positive decimal"),
        (order(ioc(size="0")), "positive decimal"),
        (order(ioc(size="-1")), "positive decimal"),
        (order(ioc(size="１")), "positive decimal"),
        (order(ioc(size="1\n")), "positive decimal"),
        (order(ioc(size=0.001)), "orders[0].s must be a string"),
        (order(ioc(asset=True)), "orders[0].a must be an integer"),
        (order(ioc(asset=0.0)), "orders[0].a must be an integer"),
        (order(ioc(asset=-1)), "orders[0].a must be from 0"),
        (order(ioc(buy=1)), "orders[0].b must be true or false"),
        (order({**ioc(), "t": {"limit": {"tif": "gtc"}}}), "tif must be one of Ioc"),
        (order({**ioc(), "t": {"limit": {"tif": "Ioc", "x": 1}}}), 'unknown field "x"'),
        (order({**ioc(), "c": None}), "orders[0].c must be a string"),
        (order(ioc(), builder={"b": "0x" + "AB" * 20, "f": 1}), "lowercase"),
        (order(trigger("58000")), 'may have the size "0"'),
        (order({**trigger("58000"), "r": False}, grouping="positionTpsl"), "a stop entry is never signed"),
        (order(ioc(), trigger("58000"), grouping="positionTpsl"), "triggers only"),
        (order(trigger("58000"), trigger("57000"), grouping="positionTpsl"), "one of each"),
        (order(ioc(), grouping="normalTpsl"), "a stop, a take-profit"),
        (order(trigger("58000"), ioc(), grouping="normalTpsl"), "opening order first"),
        (order(ioc(), trigger("58000", buy=True), grouping="normalTpsl"), "other side"),
        (order(ioc(), trigger("2900", asset=ETH), grouping="normalTpsl"), "one asset"),
        ({**cancel(1), "f": False}, "must be true, or left out"),
        ({"type": "cancelByCloid", "cancels": [{"asset": 0, "cloid": "0x12"}]}, "32 lowercase hex"),
        ({"type": "modify", "oid": 1.5, "order": ioc()}, "action.oid must be an integer"),
        ({"type": "batchModify", "modifies": [{"oid": 1}]}, "modifies[0].order is required"),
        ({"type": "scheduleCancel", "time": None}, "action.time must be an integer"),
        ({"type": "twapOrder"}, "a TWAP order"),
        ({"type": "trailingStop"}, "a trailing stop"),
        ({**set_leverage(2), "isCross": 0}, "isCross must be true or false"),
        (set_leverage(0), "leverage must be from 1"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_malformed_actions(trader, action, says):
    assert says in fault_of(trader, raw(action))


def test_malformed_prepared_orders(trader):
    leg = {"limit_px": "60000", "sz": "0.001"}
    for fields, says in [
        ({"legs": [leg] * 11}, "legs must hold 1 to 10 entries, not 11"),
        ({"legs": [leg, {**leg, "limit_px": "4470.0"}]}, 'legs[1].limit_px is "4470.0": write "4470"'),
        ({"legs": [leg], "nonce": 1}, "expires_after_ms is required"),
    ]:
        assert says in fault_of(trader, Intent(prepared_hyperliquid_order=fields))
    assert "intent is empty" in fault_of(trader, Intent())


def test_oversized_messages(trader):
    assert "over the limit of 32768" in fault_of(trader, raw(" " * 40_000))
    assert "too large" in fault_of(trader, raw(" " * 2_000_000))


def test_one_bad_proposal_does_not_spoil_its_batch(sandbox, trader):
    other = sandbox.add_trader("balanced")
    good = other.account.proposal(other.root, other.action(order(ioc())))
    bad, inactive = Proposal(account_id=b"short"), Proposal(account_id=bytes(32), pakt_root=bytes(32))
    results = sandbox.connection.propose_batch([bad, good, inactive, good])
    assert "account_id must be 32 bytes" in results[0].message
    assert results[1].signed and results[3] == results[1]
    assert results[2].code == "pakt_not_active"
    with pytest.raises(Fault, match="over the limit of 256"):
        sandbox.connection.host.ProposeBatch(rpc.ProposeBatchRequest(proposals=[bad] * 257))


def test_a_dry_run_signs_and_records_nothing(trader):
    allowed = trader.account.check(trader.root, trader.action(order(ioc())))
    assert allowed.status == "ALLOWED_NOT_SIGNED" and not allowed.outcome.signature
    assert trader.account.check(trader.root, trader.action(order(ioc(size="0.002")))).violated == [
        "trade_size_cap"
    ]
    assert trader.account.context().context.live_reservations == 0
