"""A bot written for hyperliquid-python-sdk, with only its constructor changed."""

import inspect
from decimal import Decimal

import pytest
from eth_account import Account
from hyperliquid.exchange import Exchange
from hyperliquid.info import Info
from hyperliquid.utils.error import Error, ServerError
from hyperliquid.utils.types import Cloid

from pakt import Fault
from pakt.hyperliquid_adapter import Faulted, PaktExchange, Refused
from pakt_proto.clock import wall_clock_ms
from pakt_simulator.controls import add_traders
from pakt_simulator.sandbox import Sandbox
from tests.kit import balanced
from tests.perps.perps_kit import triggers_of

IOC = {"limit": {"tif": "Ioc"}}
GTC = {"limit": {"tif": "Gtc"}}


@pytest.fixture
def switch(sandbox):
    opened = []

    def switch(pakt="aggressive", *, kind="delegated", **options):
        trader = sandbox.add_trader(pakt, kind=kind)
        opened.append(PaktExchange(trader.save_profile(), **options))
        return trader, opened[-1]

    yield switch
    sandbox.venue.reset()
    for exchange in opened:
        exchange.close()


def newest(trader):
    return next(trader.account.receipts(newest_first=True)).result


def signed_price(trader):
    return newest(trader).submission["action"]["orders"][0]["p"]


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.rule, caught.value.limit, caught.value.actual


def bot(exchange):
    stop = {"trigger": {"triggerPx": 2900, "isMarket": True, "tpsl": "sl"}}
    legs = [
        {
            "coin": "ETH",
            "is_buy": True,
            "sz": 0.02,
            "limit_px": 3003,
            "order_type": IOC,
            "reduce_only": False,
        },
        {
            "coin": "ETH",
            "is_buy": False,
            "sz": 0.02,
            "limit_px": 2800,
            "order_type": stop,
            "reduce_only": True,
        },
    ]
    yield exchange.update_leverage(5, "ETH")
    yield exchange.market_open("BTC", False, 0.002, cloid=Cloid.from_int(7))
    yield exchange.order("BTC", True, 0.001, 59_900, IOC)
    yield exchange.market_close("BTC", 0.001)
    yield exchange.market_close("BTC")
    yield exchange.market_close("BTC")
    yield exchange.bulk_orders(legs, grouping="normalTpsl")
    [resting] = exchange.info.frontend_open_orders(exchange.wallet.address)
    yield exchange.cancel("ETH", resting["oid"])
    yield exchange.market_close("ETH", None, None, 0.01)


def quoting_bot(exchange):
    def order(price, cloid):
        fields = {"coin": "BTC", "is_buy": True, "sz": 0.001, "order_type": GTC, "reduce_only": False}
        return fields | {"limit_px": price, "cloid": Cloid.from_int(cloid)}

    def oids():
        return sorted(each["oid"] for each in exchange.info.open_orders(exchange.wallet.address))

    yield exchange.update_leverage(3, "BTC", False)
    yield exchange.bulk_orders([order(59_000 - each, each) for each in range(4)])
    yield exchange.modify_order(oids()[0], "BTC", True, 0.002, 58_000, GTC)
    yield exchange.bulk_modify_orders_new([{"oid": Cloid.from_int(1), "order": order(58_500, 1)}])
    yield exchange.cancel_by_cloid("BTC", Cloid.from_int(1))
    yield exchange.bulk_cancel_by_cloid([{"coin": "BTC", "cloid": Cloid.from_int(each)} for each in (1, 2)])
    yield exchange.bulk_cancel([{"coin": "BTC", "oid": oid} for oid in [*range(900, 945), *oids()]])
    yield exchange.market_open("BTC", True, 0.002)
    yield exchange.update_isolated_margin(5.5, "BTC")
    stop = {"trigger": {"triggerPx": 57_000, "isMarket": True, "tpsl": "sl"}}
    yield exchange.order("BTC", False, 0.001, 54_000, stop, reduce_only=True)
    yield exchange.schedule_cancel(wall_clock_ms() + 60_000)
    yield exchange.schedule_cancel(None)


def without_oids(reply):
    if isinstance(reply, dict):
        return {key: key == "oid" or without_oids(value) for key, value in reply.items()}
    return list(map(without_oids, reply)) if isinstance(reply, list) else reply


def test_a_bot_gets_the_replies_that_the_sdk_gives_it(tmp_path):
    # The SDK signs for testnet at any URL but mainnet's.
    with Sandbox(tmp_path, "aggressive", testnet=True) as sandbox:
        wallet = Account.create()
        sandbox.venue.fund(wallet.address, 1000)
        expected = list(bot(Exchange(wallet, sandbox.venue_server.url)))
        with PaktExchange(sandbox.profile_path, sandbox.venue_server.url) as exchange:
            replies = list(bot(exchange))
        trader = sandbox.add_trader("bot")
        for user in (wallet.address, trader.user):
            sandbox.venue.set_volume(user, 2_000_000)
        expected_quoting = list(quoting_bot(Exchange(wallet, sandbox.venue_server.url)))
        with PaktExchange(trader.profile) as exchange:
            quoting = list(quoting_bot(exchange))
    assert without_oids(quoting) == without_oids(expected_quoting)
    assert {reply["status"] for reply in quoting} == {"ok"}
    assert without_oids(replies) == without_oids(expected)
    assert replies[1]["response"]["data"]["statuses"][0]["filled"]["totalSz"] == "0.002"
    assert replies[5] is None
    assert replies[7]["response"]["data"]["statuses"] == ["success"]


@pytest.mark.parametrize("kind", ["delegated", "wallet"])
def test_default_slippage_is_narrowed_to_the_collar(sandbox, switch, kind):
    trader, exchange = switch("balanced", kind=kind)
    exchange.market_open("BTC", True, 0.001)
    assert (signed_price(trader), sandbox.venue.position(trader.user, "BTC")) == ("60192", Decimal("0.001"))
    submission = newest(trader).submission
    assert submission["expiresAfter"] - submission["nonce"] == 15_000
    exchange.market_close("BTC")
    assert (signed_price(trader), sandbox.venue.position(trader.user, "BTC")) == ("59808", 0)


def test_an_order_that_the_host_submitted_first_is_not_called_a_failure(switch, monkeypatch):
    _, exchange = switch()
    post = exchange.post
    monkeypatch.setattr(exchange, "post", lambda *request: post(*request) and post(*request))
    with pytest.raises(Faulted, match="may have been executed"):
        exchange.market_open("BTC", True, 0.001)


def test_an_exit_uses_the_exit_allowance(sandbox, switch):
    trader, exchange = switch()
    sandbox.venue.set_position(trader.user, "BTC", "0.03")
    exchange.market_close("BTC")
    assert (signed_price(trader), sandbox.venue.position(trader.user, "BTC")) == ("58560", 0)


def test_a_price_is_never_worse_than_the_sdk_would_send(switch):
    trader, exchange = switch("balanced")
    exchange.market_open("BTC", True, 0.001, px=57_000)
    assert signed_price(trader) == "59850"
    exchange.market_open("BTC", True, 0.001, px=60_230)
    assert signed_price(trader) == "60230"


def test_what_the_bot_spelt_out_is_refused_and_not_changed(sandbox, switch):
    trader, exchange = switch("balanced")
    collar = "effective_rate_collar"
    assert refusal(exchange.order, "BTC", True, 0.001, 60_600, IOC) == (collar, "1004000", "1010000")
    assert refusal(exchange.market_open, "BTC", True, 0.001, 60_600) == (collar, "1004000", "1010000")
    assert refusal(exchange.market_open, "BTC", False, 0.001, 59_400) == (collar, "996000", "990000")
    assert refusal(exchange.market_open, "BTC", True, 0.001, None, 0.05) == (collar, "1004000", "1050000")
    assert refusal(exchange.order, "BTC", True, 0.01, 60_000, IOC) == (
        "trade_size_cap",
        "100000000",
        "600000000",
    )
    assert refusal(exchange.market_open, "SOL", True, 0.1)[0] == "allowed_assets"
    assert refusal(exchange.update_leverage, 3, "BTC")[0] == "leverage_setting_cap"
    with pytest.raises(Refused, match="isolated_margin: "):
        exchange.update_leverage(3, "BTC", False)
    with pytest.raises(Refused, match=r"resting_orders: .* \(limit absent, actual resting\)"):
        exchange.order("BTC", True, 0.001, 60_000, {"limit": {"tif": "Gtc"}})
    exchange.set_expires_after(sandbox.clock() + 3_600_000)
    assert refusal(exchange.market_open, "BTC", True, 0.001)[0] == "expiry_config"
    assert not any(entry.result.signed for entry in trader.account.receipts())


def test_a_market_order_is_priced_again_if_the_mark_jumps(sandbox, switch, monkeypatch):
    trader, exchange = switch("balanced")
    propose = exchange.account.propose

    def after_a_jump(*arguments):
        sandbox.venue.set_mark("BTC", 50_000)
        return propose(*arguments)

    monkeypatch.setattr(exchange.account, "propose", after_a_jump)
    exchange.market_open("BTC", True, 0.001)
    assert (signed_price(trader), sandbox.venue.position(trader.user, "BTC")) == ("50160", Decimal("0.001"))


def test_it_follows_the_owner_from_one_pakt_to_the_next(sandbox, switch):
    trader, exchange = switch("balanced", perp_dexs=["", "xyz"])
    assert refusal(exchange.market_open, "xyz:TSLA", True, 0.1)[0] == "allowed_assets"
    trader.activate(balanced(allowed_assets={"assets": "any"}, expiry_config={"delta_secs": 8}))
    exchange.market_open("BTC", True, 0.001)
    assert sandbox.venue.position(trader.user, "BTC") == Decimal("0.001")
    sandbox.venue.fund(trader.user, 1000, "xyz")
    exchange.market_open("xyz:TSLA", True, 0.1)
    assert sandbox.venue.position(trader.user, "xyz:TSLA") == Decimal("0.1")
    exchange.market_close("xyz:TSLA")
    assert sandbox.venue.position(trader.user, "xyz:TSLA") == 0
    trader.disable()
    with pytest.raises(Fault, match="pakt_not_active") as caught:
        exchange.market_close("BTC")
    assert isinstance(caught.value, Error) and issubclass(Refused, Error)


@pytest.fixture(scope="module")
def _production(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("production"), metered=True, fact_lifetime_ms=None) as running:
        yield running


@pytest.fixture
def production(_production):
    """With production's cache and weight budget, of which the last minute has used none."""
    _production.venue.reset()
    _production.clock.advance(62)
    return _production


def adapter(sandbox, trader, **options):
    return PaktExchange(trader.profile, clock=sandbox.clock, **{"sleep": sandbox.clock.advance} | options)


def bracket(exchange):
    def trigger(kind, price, limit):
        order_type = {"trigger": {"triggerPx": price, "isMarket": True, "tpsl": kind}}
        return parent | {"is_buy": False, "limit_px": limit, "order_type": order_type, "reduce_only": True}

    parent = {
        "coin": "ETH",
        "is_buy": True,
        "sz": 0.04,
        "limit_px": 3003,
        "order_type": IOC,
        "reduce_only": False,
    }
    return exchange.bulk_orders(
        [parent, trigger("sl", 2900, 2850), trigger("tp", 3300, 3250)], grouping="normalTpsl"
    )


@pytest.fixture
def bracketing(production):
    trader = production.add_trader("perps-agent")
    production.venue.set_leverage(trader.user, "ETH", 3)
    with adapter(production, trader) as exchange:
        yield production.venue, trader.user, exchange


BOTH_TRIGGERS = [("Stop Market", 2900), ("Take Profit Market", 3300)]


@pytest.mark.parametrize(("fill", "failures", "size"), [("0.5", 0, "0.02"), (1, 2, "0.04")])
def test_a_bracket_gets_its_triggers_back_at_the_bots_own_prices(bracketing, fill, failures, size):
    venue, user, exchange = bracketing
    venue.queue_fills([fill])
    venue.fail_next_triggers(failures)
    first, *others = bracket(exchange)["response"]["data"]["statuses"]
    assert (first["filled"]["totalSz"], others) == (size, ["waitingForTrigger"] * 2)
    assert triggers_of(venue, user) == BOTH_TRIGGERS
    assert sorted(float(order["limitPx"]) for order in venue.open_orders(user)) == [2850, 3250]


def test_a_bracket_whose_stop_cannot_be_placed_is_closed_and_is_not_ok(bracketing):
    venue, user, exchange = bracketing
    venue.queue_fills(["0.5"])
    venue.fail_next_triggers(9)
    reply = bracket(exchange)
    assert reply["status"] == "err" and "so the position was closed" in reply["response"]
    assert venue.position(user, "ETH") == 0


@pytest.mark.parametrize("mishap", ["the reply is lost", "the host submits first"])
def test_a_bracket_is_repaired_though_no_reply_shows_its_fill(bracketing, monkeypatch, mishap):
    venue, user, exchange = bracketing
    post = exchange.post

    def post_after_the_fill(*request):
        post(*request)
        if mishap == "the reply is lost":
            raise ServerError(502, "")
        return post(*request)

    monkeypatch.setattr(exchange, "post", post_after_the_fill)
    venue.queue_fills(["0.5"])
    if mishap == "the reply is lost":
        with pytest.raises(ServerError):
            bracket(exchange)
    else:
        assert bracket(exchange)["response"].startswith("Opened 0.02 of 0.04 ETH long")
    assert triggers_of(venue, user) == BOTH_TRIGGERS


@pytest.mark.parametrize(
    ("fills", "options", "left"),
    [
        (["0.5", 0], {}, "0"),
        ([0, 0, 0], {}, "0.04"),
        (["0.5", 0, 0], {}, "0.02"),
        ([0], {"px": 3000}, "0.04"),
    ],
)
def test_a_close_is_ok_only_if_it_all_filled(bracketing, fills, options, left):
    venue, user, exchange = bracketing
    venue.set_position(user, "ETH", "0.04")
    venue.queue_fills(fills)
    reply = exchange.market_close("ETH", **options)
    assert venue.position(user, "ETH") == Decimal(left)
    if Decimal(left):
        assert reply["status"] == "err" and " of 0.04 ETH" in reply["response"]
    else:
        assert reply["response"]["data"]["statuses"][0]["filled"]["totalSz"] == "0.04"


def test_sixty_bots_close_while_the_market_slides(production):
    venue, info = production.venue, Info(production.venue_server.url, skip_ws=True)
    listings = {"meta": info.meta(), "spot_meta": info.spot_meta()}
    info.session.close()

    def slide(seconds):
        production.clock.advance(seconds)
        venue.set_mark("BTC", round(venue.mark("BTC") * (1 - Decimal("0.002") * Decimal(seconds)), 1))

    for trader in add_traders(production, 60):
        venue.set_position(trader.user, "BTC", "0.001")
        with adapter(production, trader, sleep=slide, **listings) as exchange:
            slide(0.5)
            assert (exchange.market_close("BTC")["status"], venue.position(trader.user, "BTC")) == ("ok", 0)


def test_an_open_is_a_fault_while_the_hosts_mark_is_not_the_venues(production):
    trader = production.add_trader()
    # Time stands still for the host's cache.
    with adapter(production, trader, sleep=lambda _: None) as exchange:
        stale = exchange.account.context([0], marks_only=True)
        exchange.account.context = lambda *_, **__: stale
        production.venue.set_mark("BTC", 62_000)
        for open_ in (
            lambda: exchange.market_open("BTC", False, 0.001),
            lambda: exchange.order("BTC", False, 0.001, 60_000, IOC),
        ):
            with pytest.raises(Fault, match="the host's mark of BTC is 60000 and the venue's is 62000"):
                open_()
    assert production.venue.position(trader.user, "BTC") == 0


def test_a_market_that_turns_isolated_only_can_still_be_left(production, bracketing):
    venue, user, exchange = bracketing
    venue.set_position(user, "ETH", "0.04")
    venue.set_isolated_only("ETH")
    # Past the life of a market's terms. The adapter or the enclave may notice first.
    production.clock.advance(61)
    with pytest.raises(Fault, match=r"ETH (\(1\) )?is isolated-only"):
        exchange.market_open("ETH", True, 0.01)
    assert (exchange.market_close("ETH")["status"], venue.position(user, "ETH")) == ("ok", 0)


def test_a_close_that_no_allowed_price_can_fill_says_why(production):
    trader = production.add_trader(balanced(allowed_assets={"assets": "any"}))
    production.venue.set_mark("SIM2", "0.00505")
    production.venue.set_position(trader.user, "SIM2", 4000)
    with adapter(production, trader) as exchange, pytest.raises(Refused, match="wider than the Pakt's band"):
        exchange.market_close("SIM2")


def test_the_venues_errors_are_the_sdks(sandbox, switch):
    _, exchange = switch()
    sandbox.venue.set_outage("exchange")
    with pytest.raises(ServerError):
        exchange.market_open("BTC", True, 0.001)


def test_every_other_method_says_that_it_is_unsupported(switch):
    _, exchange = switch()
    working = {
        "order",
        "bulk_orders",
        "market_open",
        "market_close",
        "update_leverage",
        "cancel",
        "bulk_cancel",
        "cancel_by_cloid",
        "bulk_cancel_by_cloid",
        "modify_order",
        "bulk_modify_orders_new",
        "schedule_cancel",
        "update_isolated_margin",
    }
    methods = {name for name, _ in inspect.getmembers(Exchange, inspect.isfunction) if name[0] != "_"}
    others = methods - working - {"post", "set_expires_after"}
    assert {"usd_transfer", "withdraw_from_bridge", "vault_usd_transfer", "approve_agent"} <= others
    for name in others:
        with pytest.raises(NotImplementedError, match=f"^{name} is never signed") as caught:
            getattr(exchange, name)(1, "BTC")
        assert isinstance(caught.value, Error)


def test_a_constructor_that_means_something_else_is_an_error(sandbox):
    profile, other = sandbox.trader.profile, "0x" + "11" * 20
    for arguments, options, cause in [
        ((Account.create(),), {}, "not a wallet"),
        ((profile, sandbox.venue_server.url + "/other"), {}, "base_url is not the profile's"),
        ((profile,), {"vault_address": other}, "not the active Pakt's sub_account"),
        ((profile,), {"account_address": other}, f"trades for {sandbox.trader.user}"),
        ((profile.changed(hyperliquid_url=None), sandbox.venue_server.url), {}, "no hyperliquid_url"),
    ]:
        with pytest.raises(Fault, match=cause):
            PaktExchange(*arguments, **options)
