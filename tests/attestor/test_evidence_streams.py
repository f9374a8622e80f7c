"""Evidence through the websocket and a node, slow facts that last, and reading ahead. On a fake clock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from pakt_attestor.hyperliquid import HttpTransport, HyperliquidSource
from pakt_attestor.hyperliquid.user_stream import UserStream
from pakt_simulator.hyperliquid import LocalSocket, Node, Venue, VenueServer
from pakt_venues.http import TransportError
from pakt_venues.hyperliquid.sockets import WebSocket
from tests.attestor.test_evidence import (
    BTC,
    ETH,
    MAINNET,
    START,
    TSLA,
    USER,
    Asker,
    Rig,
    account,
    market,
    user,
)
from tests.attestor.test_evidence_http import serving

E8 = 10**8
HEARTBEAT_MS = 810_000


class Routed(Rig):
    def __init__(self, *, stream=True, node=False, **options):
        nodes = {MAINNET: lambda request: self.node.info(request)} if node else {}
        streams = {MAINNET: lambda: LocalSocket(self.venue)} if stream else {}
        super().__init__(nodes=nodes, streams=streams, **options)
        self.node = Node(self.venue)
        self.wait(2)

    def wait(self, seconds):
        for _ in range(round(seconds * 2)):
            self.now += 500
            self.source.tick()

    def skip(self, seconds):
        """With no reading ahead meanwhile."""
        self.now += seconds * 1000
        self.wait(3)

    def mark(self, asset=BTC, for_exit=False):
        """As the enclave asks."""
        need = market(asset, marks_ms=self.now - 9000, terms_ms=0 if for_exit else self.now - 54_000)
        need.for_exit = for_exit
        return need

    def held(self, who=USER, heartbeat_ms=HEARTBEAT_MS, assets=(BTC,), **options):
        oldest = self.now - heartbeat_ms
        bounds = dict.fromkeys(("mode_ms", "fees_ms", "orders_ms"), oldest)
        return account(who, assets, settings_ms=dict.fromkeys(assets, oldest), **bounds, **options)

    def make_budget_tight(self):
        for number in range(900, 907):
            self.facts(self.held(user(number)))
        self.take()


@pytest.fixture
def rig():
    return Routed()


# Marks


def test_streamed_marks_cost_nothing_and_are_dated_before_they_were_true(rig):
    rig.ask(rig.mark(), rig.mark(TSLA))
    rig.take()
    for price in range(61_000, 61_008):
        changed_ms = rig.now
        rig.venue.set_mark("BTC", price)
        rig.wait(3.5)
        btc, tsla = rig.facts(rig.mark()), rig.facts(rig.mark(TSLA))
        assert (btc.mark_e8, tsla.mark_e8) == (price * E8, 400 * E8)
        assert changed_ms <= btc.time_ms <= rig.now - 1000
        assert btc.terms_time_ms == START + 2000
    assert rig.take() == []


@pytest.mark.parametrize("trouble", ["silent", "delayed", "down"])
def test_marks_are_polled_while_the_stream_fails_and_streamed_again_after(rig, trouble):
    rig.facts(rig.mark())
    rig.venue.set_stream(delay_ms=5000 * (trouble == "delayed"), silent=trouble == "silent")
    rig.venue.set_outage("ws" if trouble == "down" else None)
    for price in range(61_000, 61_008):
        rig.venue.set_mark("BTC", price)
        rig.wait(3.5)
        btc = rig.facts(rig.mark())
        assert (btc.mark_e8, btc.terms_time_ms) == (price * E8, 0)
    rig.venue.set_stream()
    rig.venue.set_outage(None)
    rig.wait(20)
    btc = rig.facts(rig.mark())
    assert (btc.mark_e8, bool(btc.terms_time_ms)) == (61_007 * E8, True)


def test_a_delayed_mark_is_not_dated_by_its_arrival(rig):
    rig.facts(rig.mark())
    rig.wait(4)
    rig.venue.set_stream(delay_ms=2000)
    rig.wait(4)
    changed_ms = rig.now
    rig.venue.set_mark("BTC", 61_000)
    rig.wait(1.5)
    btc = rig.facts(rig.mark())
    assert btc.mark_e8 == 60_000 * E8
    assert btc.time_ms < changed_ms - 1000


@pytest.mark.parametrize("channel", ["fastAssetCtxs", "l2Book"])
def test_one_feed_that_stops_is_noticed_while_the_other_goes_on(rig, monkeypatch, channel):
    rig.facts(rig.mark())
    feed = rig.venue.feed
    monkeypatch.setattr(rig.venue, "feed", lambda each: [] if each.request["type"] == channel else feed(each))
    rig.venue.set_mark("BTC", 61_000)
    rig.wait(3.5)
    btc = rig.facts(rig.mark())
    assert (btc.mark_e8, btc.terms_time_ms) == (61_000 * E8, 0)


def test_a_change_that_cannot_be_read_does_not_leave_the_old_mark_standing(rig, monkeypatch):
    rig.facts(rig.mark())
    feed = rig.venue.feed
    with monkeypatch.context() as patch:
        garbled = {"fastAssetCtxs": {"data": "?"}}
        patch.setattr(rig.venue, "feed", lambda each: [m | garbled.get(m["channel"], {}) for m in feed(each)])
        rig.venue.set_mark("BTC", 61_000)
        rig.wait(0.5)
    rig.wait(5)
    btc = rig.facts(rig.mark())
    assert (btc.mark_e8, bool(btc.terms_time_ms)) == (61_000 * E8, True)


def test_terms_last_a_minute_but_an_exit_needs_no_request_at_all(rig):
    rig.facts(rig.mark(TSLA))
    rig.venue.set_funding("xyz:TSLA", "0.001")
    rig.venue.set_outage("info")
    rig.skip(3600)
    assert rig.facts(rig.mark(TSLA, for_exit=True)).mark_e8 == 400 * E8
    rig.fault(rig.mark(TSLA))
    rig.venue.set_outage(None)
    assert rig.facts(rig.mark(TSLA)).funding_nano_per_hour == 10**6


@pytest.mark.parametrize("second", [0, 20, 50])
def test_exits_get_marks_when_the_stream_dies_with_the_budget_spent(rig, second):
    crowd = iter(range(1, 10_000))
    for elapsed in range(150):
        while rig.ask(rig.held(user(next(crowd))))[0].signed:
            pass
        if elapsed == second:
            assert rig.venue.weight_used() > 800
            rig.venue.set_outage("ws")
        assert rig.now - rig.facts(rig.mark(for_exit=True)).time_ms <= 9000
        rig.wait(1)


def test_an_exits_marks_do_not_queue_behind_other_marks():
    rig, release = Rig(timeout_secs=1), threading.Event()
    rig.edit = lambda request, reply: (request.get("dex") == "xyz" and release.wait(30), reply)[1]
    way_out = market()
    way_out.for_exit = True
    *_, btc = rig.ask(*[market(TSLA + slot) for slot in range(70)], way_out)
    release.set()
    assert btc.signed


# Slow facts


def test_slow_facts_last_as_long_as_the_need_allows_while_the_budget_is_tight():
    rig = Routed(stream=False)
    first = rig.facts(rig.held())
    rig.skip(700)
    rig.make_budget_tight()
    later = rig.facts(rig.held())
    assert rig.take() == ["clearinghouseState"]
    assert (later.orders_time_ms, later.positions_time_ms) == (first.orders_time_ms, rig.now)
    assert rig.facts(rig.held(heartbeat_ms=600_000, assets=[])).orders_time_ms == rig.now


def test_with_budget_to_spare_they_last_two_minutes(rig):
    first = rig.facts(rig.held())
    rig.skip(100)
    assert rig.facts(rig.held()).mode_time_ms == first.mode_time_ms
    rig.skip(100)
    assert rig.facts(rig.held()).mode_time_ms == rig.now


@pytest.mark.parametrize("bound", ["steady_stops", "positions_after_orders"])
def test_orders_do_not_last_where_stops_are_judged_or_orders_rest(rig, bound):
    rig.facts(rig.held(**{bound: True}))
    rig.skip(40)
    assert rig.facts(rig.held(**{bound: True})).orders_time_ms == rig.now


def test_a_mode_that_cannot_trade_does_not_last(rig):
    rig.venue.set_account_mode(USER, "portfolioMargin")
    rig.facts(rig.held())
    rig.venue.set_account_mode(USER, "unified")
    rig.skip(60)
    facts = rig.facts(rig.held())
    assert (facts.mode, facts.spot_usdc_micro) == ("unifiedAccount", 10**9)


def test_a_refresh_reads_a_mode_that_has_outlived_its_own_lifetime(rig):
    rig.facts(rig.held())
    rig.venue.set_account_mode(USER, "unified")
    rig.skip(70)
    assert rig.facts(rig.held()).mode == "default"
    assert rig.facts(account(assets=[BTC], refresh=True)).mode == "unifiedAccount"


def test_a_first_read_makes_its_slow_requests_together():
    rig, together = Rig(workers=8), threading.Barrier(4, timeout=10)
    slow = ("userAbstraction", "userFees", "frontendOpenOrders", "activeAssetData")
    rig.edit = lambda request, reply: (request["type"] in slow and together.wait(), reply)[1]
    with closing(rig.source):
        rig.facts(account(assets=[BTC]))
    _, first, *between, last = [kind for kind in rig.take() if kind != "time"]
    assert (first, sorted(between), last) == ("clearinghouseState", sorted(slow), "clearinghouseState")


# Reading ahead, and the slots


def test_an_active_account_is_kept_ready_for_half_a_minute(rig):
    need = rig.held()
    rig.facts(need)
    rig.venue.set_equity(USER, 500)
    rig.wait(29)
    [result] = rig.ask(need)
    assert not result.read_now
    assert rig.now - 3000 < rig.facts(need).positions_time_ms < rig.now
    assert rig.facts(need).dexes[0].cross_equity_usd_micro == 500 * 10**6
    rig.wait(40)
    rig.take()
    rig.wait(40)
    assert (rig.take(), rig.facts(need).positions_time_ms) == ([], rig.now)


def test_reading_ahead_takes_nothing_from_a_tight_budget():
    rig = Routed(stream=False)
    rig.make_budget_tight()
    rig.wait(30)
    assert rig.take() == []


def test_the_ten_busiest_accounts_are_read_at_no_weight(rig):
    busy, idle = [user(number) for number in range(1, 11)], [user(number) for number in range(11, 16)]
    for round_ in range(79):
        rig.take()
        for who in idle * (round_ % 13 == 0) + busy:
            rig.ask(rig.held(who, assets=[]))
        paid = {request.get("user") for request in rig.requests}
        rig.wait(5)
    assert set(idle) <= paid
    assert paid.isdisjoint(busy)


def test_a_failing_stream_leaves_an_account_to_the_api(rig):
    rig.facts(rig.held())
    rig.wait(15)
    rig.venue.set_stream(delay_ms=4000)
    rig.venue.set_position(USER, "ETH", 1)
    rig.wait(4)
    assert rig.facts(rig.held()).positions[0].asset == ETH


def test_a_snapshot_left_over_from_an_earlier_subscription_is_not_an_answer():
    venue = Venue(lambda: START)
    socket = LocalSocket(venue)
    stream, request = UserStream(lambda: socket, lambda: START), {"type": "frontendOpenOrders", "user": USER}
    feed = {"subscription": {"type": "openOrders", "user": USER}}
    socket.send(feed | {"method": "subscribe"})
    socket.receive(0)
    socket.send(feed | {"method": "unsubscribe"})
    oid = venue.rest_order(USER, "BTC", True, 1, 100)
    assert [order["oid"] for order in stream(request)] == [oid]


# Many dexes


@pytest.mark.parametrize("mode", ["standard", "unified"])
def test_an_account_on_two_of_209_dexes_costs_little_and_a_new_dex_is_seen(mode):
    rig = Routed(dexes=209)
    rig.venue.set_account_mode(USER, mode)
    rig.venue.set_position(USER, "d100:SIM0", 1)
    need = account(assets=[BTC], all_dexes=mode == "standard")
    assert [held.asset for held in rig.facts(need).positions] == [1_100_000]
    assert rig.venue.weight_used() < 150
    rig.venue.add_dex("late")
    rig.venue.set_position(USER, "late:SIM0", 1)
    # With no tick, so the stream of marks has not told of it.
    rig.now += 3000
    assert [held.asset for held in rig.facts(need).positions] == [1_100_000, 2_190_000]


def test_orders_are_read_on_each_dex_where_a_standard_account_has_money():
    rig = Routed(dexes=11, stream=False)
    rig.facts(account(all_dexes=True))
    assert rig.take().count("frontendOpenOrders") == 1
    rig.venue.fund(USER, 100, "d7")
    oid = rig.venue.rest_order(USER, "d7:SIM0", True, 1, 50)
    rig.now += 3000
    assert [order.oid for order in rig.facts(account(all_dexes=True)).orders] == [oid]


@pytest.mark.parametrize(("stream", "seconds"), [(True, 4), (False, 60)])
def test_a_new_dex_is_seen_by_an_account_without_a_slot(stream, seconds):
    rig = Routed(stream=stream, dexes=2)
    rig.venue.set_account_mode(USER, "unified")
    rig.facts(account())
    rig.venue.add_dex("late")
    rig.venue.set_position(USER, "late:SIM0", 1)
    rig.wait(seconds)
    assert [held.asset for held in rig.facts(account()).positions] == [120_000]


# A node


def test_each_request_goes_where_it_is_served():
    rig = Routed(stream=False, node=True)
    rig.ask(rig.held())
    assert [kind for kind in rig.take() if kind != "time"] == ["metaAndAssetCtxs", "userAbstraction"]
    rig.node.serves.add("userAbstraction")
    rig.skip(5)
    rig.facts(rig.held(user(1)))
    rig.venue.set_mark("BTC", 61_000)
    assert rig.facts(rig.mark()).mark_e8 == 61_000 * E8
    assert rig.take() == []


@pytest.mark.parametrize("trouble", ["stalled", "down"])
def test_a_node_that_lags_or_fails_is_passed_over_until_it_recovers(trouble):
    rig = Routed(stream=False, node=True)
    rig.ask(rig.held(), rig.mark())
    rig.node.stall()
    rig.node.is_down = trouble == "down"
    rig.venue.set_position(USER, "ETH", 1)
    rig.venue.set_mark("BTC", 61_000)
    rig.now += 4000
    assert [held.asset for held in rig.facts(rig.held()).positions] == [ETH]
    assert rig.facts(rig.mark()).mark_e8 == 61_000 * E8
    rig.node.catch_up()
    rig.node.is_down = False
    rig.skip(5)
    rig.take()
    assert (rig.facts(rig.held()).positions[0].asset, rig.take()) == (ETH, [])


def test_what_a_node_says_has_the_nodes_time():
    rig = Routed(stream=False, node=True)
    rig.node.stall()
    rig.now += 1500
    facts = rig.facts(account())
    assert facts.orders_time_ms == facts.fees_time_ms == START + 2000
    assert facts.positions_time_ms >= facts.mode_time_ms == START + 3500


# A clock that jumps


def test_one_request_under_a_clock_an_hour_ahead_leaves_no_trace(rig):
    rig.now += 3_600_000
    rig.source.tick()
    rig.ask(account(), market(), account(refresh=True))
    rig.now -= 3_600_000
    rig.venue.reset_meter()
    for minute in range(6):
        for number in range(6):
            rig.facts(rig.held(user(1 + 6 * minute + number)))
            rig.facts(rig.mark())
            rig.wait(10)
    assert rig.facts(rig.held()).mode_time_ms <= rig.now


def test_orders_that_arrived_under_a_clock_an_hour_ahead_are_read_again(rig):
    def jump(request, reply):
        rig.now = START + (3_600_000 if request["type"] == "frontendOpenOrders" else 2000)
        return reply

    rig.edit = jump
    rig.ask(account())
    rig.edit, rig.now = lambda request, reply: reply, START + 6000
    rig.venue.reset_meter()
    assert rig.facts(account(positions_after_orders=True)).orders_read_by_ms == rig.now


# Real sockets


def test_the_streams_over_a_real_websocket():
    with VenueServer(Venue(dexes=20)) as server:
        api = HttpTransport(server.url)
        source = HyperliquidSource(
            {MAINNET: api}, streams={MAINNET: partial(WebSocket, api.websocket_url)}, workers=8
        )
        users = [user(number) for number in range(1, 9)]
        for number, who in enumerate(users, 1):
            server.venue.set_account_mode(who, "unified")
            server.venue.set_position(who, "d9:SIM0", number)
        with closing(source), ThreadPoolExecutor(8) as pool:
            marks, asker = source.links["mainnet"].marks, Asker(source)
            while not marks.latest:
                assert marks.listen(10)
            sizes = pool.map(lambda who: asker.facts(account(who)).positions[0].size_e8, users)
            assert list(sizes) == [number * E8 for number in range(1, 9)]
        assert marks.latest.value["BTC"] == "60000.0"
        assert server.venue.request_counts()["clearinghouseState"] < 4 * len(users)


def test_a_websocket_follows_no_redirect():
    with VenueServer(Venue()) as server:
        head = f"307 Moved\r\nLocation: ws://127.0.0.1:{server.port}/ws\r\nContent-Length: 0"
        with serving(head, []) as (url, _), pytest.raises(TransportError, match="cannot open"):
            WebSocket(HttpTransport(url).websocket_url)


def test_a_node_of_the_other_network_is_never_believed():
    rig = Routed(stream=False, node=True)
    rig.venue.set_position(USER, "ETH", 1)
    assert len(rig.facts(rig.held()).positions) == 1
    own, rig.node = rig.node, Node(Venue(lambda: rig.now, testnet=True))
    rig.skip(61)
    assert len(rig.facts(rig.held()).positions) == 1
    assert set(rig.node.requests) == {"meta"}
    rig.node, asked = own, own.requests.total()
    rig.skip(61)
    assert len(rig.facts(rig.held()).positions) == 1 and own.requests.total() > asked + 1
