"""What the proxy changes, turns away, queues and repairs."""

import json
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal
from threading import Event

import pytest
import websocket
from eth_account import Account
from hyperliquid.utils.signing import sign_agent, sign_usd_transfer_action, sign_withdraw_from_bridge_action

from pakt import connect, timeline
from pakt.proxy.journal import Journal
from pakt_proto.faults import Code, Fault
from pakt_venues.http import TransportError
from tests.proxy.proxy_kit import (
    Bot,
    cancel,
    cancel_by_cloid,
    limit,
    order,
    proxy_process,
    proxy_thread,
    trigger,
)

GONE = {"error": "Order was never placed, already canceled, or filled. asset=0"}
STRANGER = "0x" + "ab" * 20


@pytest.fixture
def start(production):
    production.clock.advance(62)
    with ExitStack() as opened:

        def start(pakt="bot", trader=None):
            trader = trader or production.add_trader(pakt)
            production.venue.set_leverage(trader.user, "BTC", 3)
            account = opened.enter_context(connect(trader.profile, production.clock)).account()
            server = opened.enter_context(proxy_thread(account))
            bot = Bot(trader, server.url)
            bot.account, bot.api, bot.stop = account, server.exchange.api, opened.close
            return bot

        yield start


@pytest.fixture
def venue(production):
    return production.venue


def with_constraints(sandbox, *added):
    draft = sandbox.draft("bot")
    return draft | {"constraints": [*draft["constraints"], *added]}


def receipts(bot):
    return bot.trader.account.head().sequence


def socket_of(bot, **options):
    return closing(websocket.create_connection(bot.url.replace("http", "ws") + "/ws", timeout=30, **options))


def post(socket, post_id, body):
    socket.send(json.dumps({"method": "post", "id": post_id, "request": {"type": "action", "payload": body}}))


def answers(socket, count):
    return {
        each["id"]: each["response"] for each in (json.loads(socket.recv())["data"] for _ in range(count))
    }


def test_another_key_and_the_owners_actions_reach_neither_enclave_nor_venue(start, venue, monkeypatch):
    bot, buy = start(), order(limit(59_000))
    owner, now_ms = Account.from_key(bot.trader.profile.owner_key), bot.trader.account.next_nonce()
    bodies = [bot.signed(buy, wallet=wallet) for wallet in (Account.create(), owner)]
    bodies += [bot.signed(buy) | change for change in ({"action": order(limit(59_001))}, {"nonce": now_ms})]
    bodies += [
        bot.signed(buy) | {"vaultAddress": STRANGER},
        bot.signed(buy) | {"expiresAfter": now_ms + 9000},
    ]
    payment = {"destination": STRANGER, "amount": "1", "time": now_ms}
    for wallet in (bot.wallet, owner):
        for sign, fields in [
            (sign_usd_transfer_action, {"type": "usdSend", **payment}),
            (sign_withdraw_from_bridge_action, {"type": "withdraw3", **payment}),
            (
                sign_agent,
                {"type": "approveAgent", "agentAddress": STRANGER, "agentName": "", "nonce": now_ms},
            ),
        ]:
            bodies.append({"signature": sign(wallet, fields, True), "action": fields, "nonce": now_ms})
    kinds = """spotSend sendAsset usdClassTransfer sendToEvmWithData approveBuilderFee userSetAbstraction cDeposit
        cWithdraw tokenDelegate convertToMultiSigUser vaultTransfer agentSendAsset agentSetAbstraction borrowLend
        subAccountTransfer subAccountSpotTransfer hip3LiquidatorTransfer reserveRequestWeight gossipPriorityBid
        createSubAccount setReferrer multiSig twapOrder noop"""
    bodies += [bot.signed({"type": kind}) for kind in kinds.split()]
    bodies += [[], {}, bot.signed(buy) | {"signature": {"r": "0x0", "s": "0x0", "v": 27}}]
    bodies += [
        bot.signed(buy) | {"action": action} for action in ({"type": []}, {"type": "\ud800"}, {"\ud800": 1})
    ]
    bodies += [bot.signed(buy) | {"action": order(limit(59_000, asset=2**70))}]

    before, proposals = venue.request_counts(), []
    monkeypatch.setattr(bot.account, "propose", lambda *each: proposals.append(each))
    assert {bot.post(body).json()["status"] for body in bodies} == {"err"}
    with socket_of(bot) as socket:
        for index, body in enumerate(bodies):
            post(socket, index, body)
        assert {each["payload"]["status"] for each in answers(socket, len(bodies)).values()} == {"err"}
    assert (venue.request_counts(), proposals) == (before, [])


def test_web_pages_and_bad_bodies_are_turned_away(start):
    bot, meta = start(), {"type": "meta"}
    for headers in ({"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "rebound.example:80"}):
        assert [bot.post(meta, path, headers=headers).status for path in ("/info", "/exchange")] == [403, 403]
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        socket_of(bot, origin="http://127.0.0.1:1")
    assert [bot.post(body).status for body in (b"{", b"\xff", b"[" * 100_000, b" " * 2**21)] == [
        422,
        422,
        422,
        413,
    ]
    assert bot.post({"type": "nonsense"}, "/info").status == 422


def test_either_network_and_any_spelling_that_the_venue_takes(start):
    bot = start()
    body = bot.signed(order(limit(59_000, cloid=0xAB)), mainnet=True)
    respelt = dict(reversed((limit("59000.0", "0.00100") | {"c": f"0x{0xAB:032X}"}).items()))
    [status] = bot.post(body | {"action": order(respelt) | {"builder": None}}).json()["response"]["data"][
        "statuses"
    ]
    assert bot.statuses(cancel(status["resting"]["oid"]) | {"f": False}) == ["success"]


def test_only_slippage_expiry_and_builder_are_changed(start, caplog):
    bot = start()
    caplog.set_level("INFO")

    def signed(*legs, **fields):
        bot.send(order(*legs) | fields)
        return bot.newest().submission["action"]

    builder = {"b": STRANGER, "f": 10}
    assert signed(limit(63_000, "0.003", "Ioc"), builder=builder) == order(limit(60_480, "0.003", "Ioc"))
    assert signed(limit(60_590, tif="Ioc")) == order(limit(60_590, tif="Ioc"))
    exit_ = {"tif": "Ioc", "buy": False, "reduce_only": True}
    assert signed(limit(57_000, **exit_)) == order(limit(59_040, **exit_))
    assert signed(trigger("sl", 58_000, 52_200)) == order(trigger("sl", 58_000, 56_260))
    for change in (
        f"dropped the builder {STRANGER}",
        "limit from 63000 to 60480",
        "from 52200 to 56260",
        "in 15 s",
    ):
        assert change in caplog.text
    for unchanged, rule in [
        (limit(63_000), "collar"),
        (trigger("sl", 58_000, 52_200, market=False), "protective"),
    ]:
        assert rule in bot.statuses(order(unchanged))[0]["error"]

    soon_ms = bot.trader.account.next_nonce() + 4_000
    bot.send(order(limit(59_000)), expires_ms=soon_ms)
    assert bot.newest().submission["expiresAfter"] == soon_ms
    bot.send(order(limit(59_000)), expires_ms=soon_ms + 3_600_000)
    assert bot.newest().submission["expiresAfter"] <= bot.trader.account.next_nonce() + 5_000


def test_a_market_order_is_priced_again_if_the_mark_jumps(start, production, venue, monkeypatch):
    bot = start()
    venue.set_position(bot.user, "BTC", "-0.001")
    propose = bot.account.propose

    def after_a_jump(*arguments):
        if venue.mark("BTC") != 57_000:
            venue.set_mark("BTC", 57_000)
            production.clock.advance(4)
        return propose(*arguments)

    monkeypatch.setattr(bot.account, "propose", after_a_jump)
    assert "filled" in bot.statuses(order(limit(63_000, tif="Ioc", reduce_only=True)))[0]
    assert bot.newest().submission["action"]["orders"][0]["p"] == "57912"


def test_refusals_faults_and_a_change_of_pakt(start, production):
    bot = start()
    assert "only perpetuals" in bot.statuses(order(limit(1, "20", asset=10_000)))[0]["error"]
    assert "sub_account" in bot.statuses(order(limit(59_000)), vault=STRANGER)[0]["error"]
    bot.trader.activate(production.draft("balanced"))
    assert [
        "resting_orders" in each["error"] for each in bot.statuses(order(limit(59_000), limit(59_001)))
    ] == [True] * 2
    leverage = bot.send({"type": "updateLeverage", "asset": 0, "isCross": True, "leverage": 3})
    assert leverage["status"] == "err" and "leverage_setting_cap" in leverage["response"]
    assert bot.statuses(cancel(1)) == [GONE]
    bot.trader.activate(production.draft("bot"))
    [placed] = bot.statuses(order(limit(59_000)))
    bot.trader.disable()
    reply = bot.post(bot.signed(cancel(placed["resting"]["oid"])))
    assert reply.status == 503 and reply.data.startswith(b"pakt_not_active")
    with socket_of(bot) as socket:
        post(socket, 7, bot.signed(cancel(1)))
        assert answers(socket, 1)[7]["type"] == "error"


def test_a_sub_account_is_traded_and_read_and_never_swapped_under_the_bot(start, production, venue):
    trader = production.add_trader("bot")
    stale, sub_account = start(trader=trader), venue.create_sub_account(trader.user, "bot")
    venue.fund(sub_account, 1000)
    trader.activate(with_constraints(production, {"kind": "sub_account", "address": sub_account}))
    assert b"start the bot again" in stale.post(stale.signed(order(limit(59_000)))).data
    bot = start(trader=trader)
    for vault in (None, sub_account):
        assert "resting" in bot.statuses(order(limit(59_000)), vault=vault)[0]
    assert len(bot.post({"type": "openOrders", "user": bot.wallet.address}, "/info").json()) == 2
    assert len(venue.open_orders(sub_account)) == 2


def test_a_resend_and_a_restart_never_double_an_order(production, venue, tmp_path, monkeypatch):
    trader = production.add_trader("bot")
    with proxy_process(production, trader) as (ready, process, _):
        bot = Bot(trader, ready["url"])
        body = bot.signed(order(limit(63_000, tif="Ioc")))
        with socket_of(bot) as socket:
            post(socket, 1, body)
            post(socket, 2, body)
            first, second = answers(socket, 2).values()
        assert first == second and "filled" in str(first)
        other = bot.send(order(limit(62_000, tif="Ioc")), nonce=body["nonce"])
        assert other["response"].startswith("Invalid nonce: duplicate nonce")
        process.kill()
    with connect(trader.profile, production.clock) as link, proxy_thread(link.account()) as server:
        assert Bot(trader, server.url).post(body).json() == first["payload"]
    # Even with its journal lost, and the first signature forgotten by the enclave.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    production.clock.advance(62)
    with connect(trader.profile, production.clock) as link, proxy_thread(link.account()) as server:
        assert "filled" not in Bot(trader, server.url).post(body).data.decode()
    assert venue.position(trader.user, "BTC") == Decimal("0.001")


@pytest.mark.parametrize("arrived", [True, False])
def test_a_lost_reply_is_a_fault_and_never_a_rejection(start, venue, monkeypatch, arrived):
    bot = start()
    body, submit = bot.signed(order(limit(63_000, tif="Ioc"))), bot.api.exchange

    def lose(submission):
        if arrived:
            submit(submission)
        raise TransportError("no reply")

    with monkeypatch.context() as patch:
        patch.setattr(bot.api, "exchange", lose)
        assert bot.post(body).status == 503
    signed = receipts(bot)
    again = bot.post(body)
    assert (again.status, b"may have been executed" in again.data) == (
        (503, True) if arrived else (200, False)
    )
    assert (venue.position(bot.user, "BTC"), receipts(bot)) == (Decimal("0.001"), signed)


def test_requests_that_arrive_together_keep_their_order(start, monkeypatch):
    bot = start()
    propose, busy = bot.account.propose, [Fault(Code.ACCOUNT_PROOF_IN_PROGRESS, "busy")] * 2

    def when_free(*arguments):
        if busy:
            raise busy.pop()
        return propose(*arguments)

    monkeypatch.setattr(bot.account, "propose", when_free)
    with socket_of(bot) as socket:
        for index in range(30):
            post(socket, index, bot.signed(order(limit(59_000 - index, "0.0002"))))
        replies = answers(socket, 30)
    oids = [
        replies[index]["payload"]["response"]["data"]["statuses"][0]["resting"]["oid"] for index in range(30)
    ]
    assert oids == sorted(oids)


def test_cancels_and_exits_overtake_opens_but_not_the_order_that_they_name(start, venue, monkeypatch):
    bot, released = start(), Event()
    venue.set_position(bot.user, "BTC", "0.001")
    oid, submit = venue.rest_order(bot.user, "BTC", True, "0.001", 50_000), bot.api.exchange

    def hold_opens(submission):
        if any(not leg["r"] for leg in submission["action"].get("orders", ())):
            assert released.wait(30)
        return submit(submission)

    monkeypatch.setattr(bot.api, "exchange", hold_opens)
    actions = {f"open {cloid}": order(limit(59_000, cloid=cloid)) for cloid in range(1, 11)}
    actions |= {"cancel its own": cancel_by_cloid(10), "cancel": cancel(oid)}
    actions["exit"] = order(limit(57_000, tif="Ioc", buy=False, reduce_only=True))
    with socket_of(bot) as socket:
        for name, action in actions.items():
            post(socket, name, bot.signed(action))
        assert answers(socket, 2).keys() == {"cancel", "exit"}
        released.set()
        assert "success" in str(answers(socket, 11)["cancel its own"])
    assert (len(venue.open_orders(bot.user)), venue.position(bot.user, "BTC")) == (9, 0)


def test_opens_that_piled_up_in_a_stall_are_not_placed_after_it(start, production, venue, monkeypatch):
    """The bot has given up on each, found nothing on its account, and asked again."""
    bot, stalled, released = start(), Event(), Event()
    propose = bot.account.propose

    def stall(*arguments):
        stalled.set()
        assert released.wait(30)
        return propose(*arguments)

    monkeypatch.setattr(bot.account, "propose", stall)
    with socket_of(bot) as socket:
        for attempt in range(3):
            production.clock.advance(20)
            post(socket, attempt, bot.signed(order(limit(63_000, tif="Ioc"))))
            socket.send('{"method": "ping"}')
            assert json.loads(socket.recv())["channel"] == "pong" and stalled.wait(30)
            # A second one, by which time the post has had its turn on the event loop.
            socket.send('{"method": "ping"}')
            socket.recv()
        released.set()
        replies = answers(socket, 3)
    assert venue.position(bot.user, "BTC") == Decimal("0.001")
    assert "nothing was signed" in str(replies[1]) and "filled" in str(replies[2])


def test_an_order_that_the_host_submitted_first_is_not_called_a_failure(start, venue, monkeypatch):
    bot = start()
    submit = bot.api.exchange
    monkeypatch.setattr(bot.api, "exchange", lambda submission: submit(submission) and submit(submission))
    reply = bot.post(bot.signed(order(limit(63_000, tif="Ioc"))))
    assert venue.position(bot.user, "BTC") == Decimal("0.001")
    assert reply.status == 503 and b"may have been executed" in reply.data


def test_under_required_stops_one_order_spoils_no_other_cancel(start, production, venue):
    bot = start(with_constraints(production, {"kind": "require_stop_loss"}))
    bracket = order(limit(63_000, tif="Ioc"), trigger("sl", 58_000, 57_000, cloid=1), grouping="normalTpsl")
    bot.send(bracket)
    bot.send(order(trigger("tp", 63_000, 62_000, cloid=2)))
    bot.send(order(limit(59_000, cloid=3), trigger("sl", 57_000, 56_000), grouping="normalTpsl"))
    production.clock.advance(62)
    stop, *others = bot.statuses(cancel_by_cloid(1, 2, 3, 4))
    assert "require_stop_loss" in stop["error"] and others == ["success", "success", GONE]
    assert [each["orderType"] for each in venue.open_orders(bot.user)] == ["Stop Market"]


def test_a_cancel_needs_no_reads(start, production, venue):
    bot = start()
    oids = [venue.rest_order(bot.user, "BTC", True, "0.0002", 50_000 + each) for each in range(45)]
    venue.set_outage("info")
    production.clock.advance(62)
    assert bot.statuses(cancel(1, *oids)) == [GONE, *["success"] * 45]


BRACKET = order(
    limit(63_000, "0.004", "Ioc"),
    trigger("tp", 63_000, 63_000, market=False),
    trigger("sl", 58_000, 52_200, "0.004"),
    grouping="normalTpsl",
)


@pytest.mark.parametrize(
    ("fill", "failures", "size"), [("0.5", 0, "0.002"), (1, 1, "0.004"), (1, 2, "0.004")]
)
def test_dropped_triggers_are_placed_again_for_what_filled(start, venue, caplog, fill, failures, size):
    bot = start()
    venue.queue_fills([fill])
    venue.fail_next_triggers(failures)
    first, *others = bot.statuses(BRACKET)
    assert (first["filled"]["totalSz"], others) == (size, ["waitingForTrigger"] * 2)
    live = sorted(
        (each["orderType"], float(each["triggerPx"]), each["sz"]) for each in venue.open_orders(bot.user)
    )
    assert live == [("Stop Market", 58_000, size), ("Take Profit Limit", 63_000, "0.001")]
    assert "UNPROTECTED" not in caplog.text


@pytest.mark.parametrize("stop", ["dropped", "refused"])
def test_an_open_without_its_stop_is_reported_loudly(start, venue, caplog, stop):
    bot, wrong_side = start(), order(trigger("sl", 61_000, 60_000, "0.004"))
    if stop == "dropped":
        venue.fail_next_triggers(9)
        statuses = bot.statuses(BRACKET)
    else:
        bot.send(wrong_side)
        statuses = bot.statuses(order(BRACKET["orders"][0])) + bot.statuses(wrong_side)
    assert "filled" in statuses[0] and "error" in statuses[-1]
    bot.stop()
    [alarm] = [record.message for record in caplog.records if record.levelname == "CRITICAL"]
    assert alarm.startswith("UNPROTECTED: the long of 0.004 BTC lacks the stop at")
    assert "unprotected" in [
        note["event"] for each in timeline.events(bot.trader.account) for note in each["reported"]
    ]


def test_a_feed_comes_under_each_name_that_it_was_asked_by(start, venue):
    bot = start()
    names = [bot.wallet.address.lower(), bot.user]
    with socket_of(bot) as socket:
        socket.send("{")
        socket.send('{"method": "ping"}')
        assert [json.loads(socket.recv())["channel"] for _ in range(2)] == ["error", "pong"]
        for feed, user in zip(("userFills", "userFundings"), names, strict=True):
            socket.send(json.dumps({"method": "subscribe", "subscription": {"type": feed, "user": user}}))
            acknowledged, snapshot = (json.loads(socket.recv())["data"] for _ in range(2))
            assert acknowledged["subscription"]["user"] == snapshot["user"] == user
        venue.set_outage("ws")
        assert socket.recv() == ""


def test_a_journal_that_cannot_be_read_is_named_and_kept(tmp_path):
    damaged, later = tmp_path / "damaged", tmp_path / "later"
    damaged.write_text("not a database " * 20)
    with closing(sqlite3.connect(later)) as database:
        database.execute("PRAGMA user_version = 2")
    for path, cause in ((damaged, "is damaged"), (later, "is version 2")):
        before = path.read_bytes()
        with pytest.raises(Fault, match=f"{path} {cause}"):
            Journal(path)
        assert path.read_bytes() == before
