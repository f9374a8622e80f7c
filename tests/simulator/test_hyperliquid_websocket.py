"""The simulated venue's `/ws`."""

import base64
import json
import zlib
from contextlib import closing

import pytest
import websocket

from pakt_simulator.hyperliquid import VenueServer
from pakt_simulator.hyperliquid import websocket as venue_websocket
from tests.simulator.hyperliquid_trader import NOW, limit, order, trigger


class Socket:
    def __init__(self, server, **options):
        self.raw = websocket.create_connection(f"ws://127.0.0.1:{server.port}/ws", timeout=10, **options)

    def ask(self, **message):
        self.raw.send(json.dumps(message))
        return json.loads(self.raw.recv())

    def subscribe(self, kind, **fields):
        data = {"method": "subscribe", "subscription": {"type": kind, **fields}}
        assert self.ask(**data) == {"channel": "subscriptionResponse", "data": data}

    def post(self, kind, payload):
        reply = self.ask(method="post", id=7, request={"type": kind, "payload": payload})
        assert (reply["channel"], reply["data"]["id"]) == ("post", 7)
        return reply["data"]["response"]

    def next(self, channel):
        message = json.loads(self.raw.recv())
        assert message["channel"] == channel
        return message["data"]

    def rows(self, channel, count):
        rows = []
        while len(rows) < count:
            rows += self.next(channel)
        return rows

    def close(self):
        self.raw.shutdown()


@pytest.fixture
def server(venue):
    with VenueServer(venue) as running:
        yield running


@pytest.fixture
def socket(server):
    with closing(Socket(server)) as connected:
        yield connected


def test_a_post_answers_as_http_does(venue, trader, socket):
    reply = socket.post("action", trader.sign(order(limit("0.01", "60000"))))
    assert reply["type"] == "action"
    assert reply["payload"]["response"]["data"]["statuses"][0]["filled"]["totalSz"] == "0.01"
    fills = {"type": "userFills", "data": trader.info("userFills")}
    assert socket.post("info", {"type": "userFills", "user": trader.address}) == {
        "type": "info",
        "payload": fills,
    }
    venue.set_outage("info", "rate_limited")
    error = socket.post("info", {"type": "meta"})
    assert (error["type"], error["payload"][:21]) == ("error", "429 Too Many Requests")


@pytest.mark.parametrize(
    ("feed", "part", "expected"),
    [
        ("allMids", lambda data: data["mids"]["BTC"], "61000.0"),
        ("l2Book", lambda data: data["levels"][0][0]["px"], "60999.0"),
        ("bbo", lambda data: data["bbo"][1]["px"], "61001.0"),
        ("candle", lambda data: (data["t"], data["o"], data["c"]), (NOW, "60000.0", "61000.0")),
        ("activeAssetCtx", lambda data: data["ctx"]["markPx"], "61000.0"),
        ("activeAssetData", lambda data: data["markPx"], "61000.0"),
        ("allDexsAssetCtxs", lambda data: dict(data["ctxs"])[""][0]["markPx"], "61000.0"),
        (
            "fastAssetCtxs",
            lambda data: json.loads(zlib.decompress(base64.b64decode(data), -15))["BTC"],
            {"markPx": "61000.0"},
        ),
        (
            "clearinghouseState",
            lambda data: data["clearinghouseState"]["marginSummary"]["totalNtlPos"],
            "610.0",
        ),
        (
            "allDexsClearinghouseState",
            lambda data: data["clearinghouseStates"][0][1]["marginSummary"]["totalNtlPos"],
            "610.0",
        ),
        ("spotState", lambda data: data["spotState"]["balances"][0]["total"], "1010.0"),
        ("openOrders", lambda data: [row["limitPx"] for row in data["orders"]], ["50000.0"]),
        ("webData3", lambda data: data["userState"]["abstraction"], "unifiedAccount"),
    ],
)
def test_a_view_is_sent_at_once_and_again_when_it_changes(venue, trader, socket, feed, part, expected):
    socket.subscribe(feed, coin="BTC", user=trader.address, interval="1m")
    socket.next(feed)
    venue.set_account_mode(trader.address, "unified")
    venue.set_position(trader.address, "BTC", "0.01")
    venue.rest_order(trader.address, "BTC", True, "0.01", 50_000)
    venue.set_mark("BTC", 61_000)
    assert any(part(socket.next(feed)) == expected for _ in range(5))


def test_order_updates_tell_each_step_once_and_in_order(venue, trader, socket):
    trader.rest(limit("0.01", "50000", tif="Gtc"))
    socket.subscribe("orderUpdates", user=trader.address)
    bid = trader.rest(limit("0.01", "59000", tif="Gtc"))
    venue.set_mark("BTC", 59_000)
    trader.place(limit("0.01", "50000"))
    updates = socket.rows("orderUpdates", 3)
    assert [(u["status"], u["order"]["oid"] == bid, u["order"]["sz"]) for u in updates] == [
        ("open", True, "0.01"),
        ("filled", True, "0.0"),
        ("iocCancelRejected", False, "0.01"),
    ]


def test_fills_come_as_a_snapshot_and_then_one_by_one(trader, socket):
    trader.place(limit("0.01", "60000"))
    socket.subscribe("userFills", user=trader.address)
    assert socket.next("userFills") == {
        "isSnapshot": True,
        "user": trader.address,
        "fills": trader.info("userFills"),
    }
    trader.place(limit("0.02", "60000"))
    assert socket.next("userFills") == {"user": trader.address, "fills": trader.info("userFills")[:1]}


def test_trades_and_fundings(venue, trader, socket):
    socket.subscribe("trades", coin="BTC")
    trader.place(limit("0.01", "60000"))
    assert [(t["px"], t["users"][0]) for t in socket.next("trades")] == [("60000.0", trader.address)]
    socket.subscribe("userFundings", user=trader.address)
    assert socket.next("userFundings")["fundings"] == []
    venue.clock_ms.now += 3_600_000
    assert [row["usdc"] for row in socket.next("userFundings")["fundings"]] == ["-0.0075"]


def test_user_events_show_a_stop_out(venue, trader, socket):
    bracket = limit("0.01", "60000"), trigger("0.01", "58000"), trigger("0.01", "63000", "tp")
    trader.place(*bracket, grouping="normalTpsl")
    take_profit = trader.info("openOrders")[0]["oid"]
    socket.subscribe("userEvents", user=trader.address)
    venue.set_mark("BTC", 58_000)
    assert [fill["closedPnl"] for fill in socket.next("user")["fills"]] == ["-20.0"]
    assert socket.next("user") == {"nonUserCancel": [{"coin": "BTC", "oid": take_profit}]}


@pytest.mark.parametrize(
    "message",
    [
        "{",
        "[]",
        '{"method": "nope"}',
        '{"method": "post", "id": 1, "request": {"type": "nope", "payload": {}}}',
        '{"method": "subscribe", "subscription": {"type": "nope"}}',
        '{"method": "subscribe", "subscription": {"type": "l2Book", "coin": "NOPE"}}',
        '{"method": "subscribe", "subscription": {"type": "userFills"}}',
        '{"method": "unsubscribe", "subscription": {"type": "allMids"}}',
    ],
)
def test_a_bad_message_gets_an_error_and_the_connection_stays(socket, message):
    socket.raw.send(message)
    assert socket.next("error")
    assert socket.ask(method="ping") == {"channel": "pong"}


def test_a_feed_is_subscribed_once_and_can_be_left(socket):
    trades = {"type": "trades", "coin": "BTC"}
    methods = ["subscribe", "subscribe", "unsubscribe", "subscribe"]
    errors = [socket.ask(method=method, subscription=trades)["channel"] == "error" for method in methods]
    assert errors == [False, True, False, False]


def test_an_outage_drops_connections_and_refuses_new_ones(venue, server, socket):
    venue.set_outage("ws")
    assert socket.raw.recv() == ""
    with pytest.raises(websocket.WebSocketBadStatusException, match="500"):
        Socket(server)


def test_a_silent_connection_is_closed(monkeypatch, socket):
    monkeypatch.setattr(venue_websocket, "IDLE_SECONDS", 0)
    assert socket.raw.recv() == ""


def test_a_web_page_cannot_connect(server):
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        Socket(server, origin="http://page.example")
