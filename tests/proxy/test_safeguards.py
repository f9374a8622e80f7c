"""The proxy's safeguards one at a time, with every party in this process, so that their mutants are cheap."""

from contextlib import ExitStack
from decimal import Decimal

import pytest
from eth_account import Account
from hyperliquid.utils.signing import sign_agent, sign_usd_transfer_action

from pakt import connect
from pakt_venues.http import TransportError
from tests.local_sandbox import ServedSandbox
from tests.perps.perps_kit import triggers_of
from tests.proxy.proxy_kit import Bot, limit, order, proxy_thread, trigger

STRANGER = "0x" + "ab" * 20
BUY, BOUGHT = order(limit(63_000, tif="Ioc")), Decimal("0.001")
BRACKET = order(limit(63_000, "0.004", "Ioc"), trigger("sl", 58_000, 57_000, "0.004"), grouping="normalTpsl")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sandbox")
    with ServedSandbox(directory, "bot", metered=True, fact_lifetime_ms=None) as running:
        yield running


@pytest.fixture
def venue(sandbox):
    return sandbox.venue


@pytest.fixture
def start(sandbox):
    sandbox.clock.advance(62)
    with ExitStack() as opened:

        def start(trader):
            account = opened.enter_context(connect(trader.profile, sandbox.clock)).account()
            server = opened.enter_context(proxy_thread(account))
            bot = Bot(trader, server.url)
            bot.exchange = server.exchange
            return bot

        yield start


@pytest.fixture
def bot(sandbox, start):
    return start(sandbox.add_trader("bot"))


def bot_draft_with(sandbox, constraint):
    draft = sandbox.draft("bot")
    return draft | {"constraints": [*draft["constraints"], constraint]}


def spoil_next_reply(bot, how):
    """The venue executes the next action, and the proxy does not hear that it did."""
    api = bot.exchange.api

    def spoilt(submission):
        del api.exchange
        api.exchange(submission)
        if how == "lost":
            raise TransportError("no reply")
        if how == "copied late":
            bot.trader.account.connection.clock.advance(30)
        return {"status": "ok"} if how == "garbled" else api.exchange(submission)

    api.exchange = spoilt


def stop_sizes(venue, bot):
    return [each["sz"] for each in venue.open_orders(bot.user) if each["orderType"] == "Stop Market"]


def test_only_the_proposer_key_trades_through_the_proxy(bot, venue):
    assert "proposer_key" in str(bot.send(BUY, wallet=Account.create()))
    assert bot.post(bot.signed(BUY), headers={"Origin": "null"}).status == 403
    assert venue.position(bot.user, "BTC") == 0
    assert "filled" in bot.statuses(BUY)[0]


def test_the_proxy_relays_no_transfer_or_approval_even_of_the_owners(bot, venue):
    owner, now_ms = Account.from_key(bot.trader.profile.owner_key), bot.trader.account.next_nonce()
    relayed = []
    bot.exchange.api.exchange = lambda body: relayed.append(body) or {"status": "ok"}
    transfer = {"type": "usdSend", "destination": STRANGER, "amount": "1", "time": now_ms}
    approval = {"type": "approveAgent", "agentAddress": STRANGER, "agentName": "", "nonce": now_ms}
    bodies = [
        {"signature": sign(owner, action, True), "action": action, "nonce": now_ms}
        for sign, action in ((sign_usd_transfer_action, transfer), (sign_agent, approval))
    ]
    bodies.append(
        bot.signed({"type": "vaultTransfer", "vaultAddress": STRANGER, "isDeposit": True, "usd": 1})
    )
    replies = [bot.post(body).json() for body in bodies]
    assert relayed == []
    assert all("is never signed" in reply["response"] for reply in replies)


def test_a_resend_gets_its_first_reply_and_no_other_request_does(bot, venue):
    body = bot.signed(BUY)
    first = bot.post(body).data
    assert b"filled" in first and bot.post(body).data == first
    assert "duplicate nonce" in str(bot.send(order(limit(59_000)), nonce=body["nonce"]))
    assert venue.position(bot.user, "BTC") == BOUGHT


def test_a_resend_to_a_proxy_that_has_lost_its_journal_buys_nothing(
    sandbox, start, bot, venue, tmp_path, monkeypatch
):
    body = bot.signed(BUY)
    bot.post(body)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    sandbox.clock.advance(62)
    start(bot.trader).post(body)
    assert venue.position(bot.user, "BTC") == BOUGHT


@pytest.mark.parametrize("pause_secs", [2, 30])
def test_a_resend_after_a_lost_reply_is_the_same_proposal_and_no_failure(sandbox, bot, venue, pause_secs):
    body = bot.signed(BUY)
    spoil_next_reply(bot, "lost")
    assert bot.post(body).status == 503
    sequence = bot.trader.account.head().sequence
    sandbox.clock.advance(pause_secs)
    again = bot.post(body)
    assert again.status == 503 and b"may have been executed" in again.data
    assert (venue.position(bot.user, "BTC"), bot.trader.account.head().sequence) == (BOUGHT, sequence)


def test_a_copy_of_what_the_host_submitted_is_no_failure(bot):
    spoil_next_reply(bot, "copied")
    assert b"may have been executed" in bot.post(bot.signed(BUY)).data


def test_an_open_that_waited_too_long_is_not_signed(sandbox, bot, venue, monkeypatch):
    take = bot.exchange._turns.take

    def after_a_stall(*arguments):
        sandbox.clock.advance(11)
        return take(*arguments)

    monkeypatch.setattr(bot.exchange._turns, "take", after_a_stall)
    assert "nothing was signed" in str(bot.send(BUY))
    assert venue.position(bot.user, "BTC") == 0


def test_no_order_goes_to_an_account_that_the_bot_does_not_read(sandbox, bot, venue):
    sub_account = venue.create_sub_account(bot.user, "bot")
    venue.fund(sub_account, 1000)
    bot.trader.activate(bot_draft_with(sandbox, {"kind": "sub_account", "address": sub_account}))
    assert b"start the bot again" in bot.post(bot.signed(BUY)).data
    assert venue.position(sub_account, "BTC") == 0


def test_a_partial_fill_gets_a_stop_of_its_own_size(bot, venue):
    venue.queue_fills(["0.5"])
    assert bot.statuses(BRACKET)[1:] == ["waitingForTrigger"]
    assert stop_sizes(venue, bot) == ["0.002"]


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("lost", b"may have acted"),
        ("copied", b"Opened 0.002 BTC"),
        ("copied late", b"Opened 0.002 BTC"),
    ],
)
def test_a_partial_fill_that_the_proxy_never_heard_of_gets_its_stop(bot, venue, how, told):
    venue.queue_fills(["0.5"])
    spoil_next_reply(bot, how)
    reply = bot.post(bot.signed(BRACKET))
    assert reply.status == 503 and told in reply.data
    assert stop_sizes(venue, bot) == ["0.002"]


def test_a_fill_that_only_the_position_shows_is_told_and_its_live_stop_not_doubled(bot, venue):
    spoil_next_reply(bot, "garbled")
    assert bot.send(BRACKET) == {
        "status": "err",
        "response": "Opened 0.004 BTC. The venue never answered: the fill is the change in the position.",
    }
    assert stop_sizes(venue, bot) == ["0.004"]


def test_a_required_stop_that_was_dropped_is_placed_on_the_position(sandbox, start, venue):
    bot = start(sandbox.add_trader(bot_draft_with(sandbox, {"kind": "require_stop_loss"})))
    venue.set_leverage(bot.user, "BTC", 3)
    venue.queue_fills(["0.5"])
    bot.send(BRACKET)
    assert triggers_of(venue, bot.user) == [("Stop Market", 58_000)]
