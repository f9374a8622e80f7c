"""A bot written for hyperliquid-python-sdk, with only its constructor changed."""

import inspect
from decimal import Decimal

import pytest
from eth_account import Account
from hyperliquid.exchange import Exchange
from hyperliquid.utils.error import ServerError
from hyperliquid.utils.types import Cloid

from pakt import Fault
from pakt.hyperliquid_adapter import PaktExchange, Refused
from pakt_simulator.sandbox import Sandbox
from tests.kit import balanced

IOC = {"limit": {"tif": "Ioc"}}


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
    assert refusal(exchange.update_leverage, 3, "BTC", False) == ("margin_mode", "cross", "isolated")
    with pytest.raises(Refused, match=r"time_in_force: .* \(limit Ioc, actual Gtc\)"):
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
    with pytest.raises(Fault, match="pakt_not_active"):
        exchange.market_close("BTC")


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
    }
    methods = {name for name, _ in inspect.getmembers(Exchange, inspect.isfunction) if name[0] != "_"}
    others = methods - working - {"post", "set_expires_after"}
    assert {"usd_transfer", "withdraw_from_bridge", "modify_order", "cancel_by_cloid"} <= others
    for name in others:
        with pytest.raises(NotImplementedError, match=f"^{name} is never signed"):
            getattr(exchange, name)(1, "BTC")


def test_a_constructor_that_means_something_else_is_an_error(sandbox):
    profile, other = sandbox.trader.profile, "0x" + "11" * 20
    for arguments, options, cause in [
        ((Account.create(),), {}, "not a wallet"),
        ((profile, sandbox.venue_server.url + "/other"), {}, "base_url is not the profile's"),
        ((profile,), {"vault_address": other}, "never signs for a vault"),
        ((profile,), {"account_address": other}, f"trades for {sandbox.trader.user}"),
        ((profile.changed(hyperliquid_url=None), sandbox.venue_server.url), {}, "no hyperliquid_url"),
    ]:
        with pytest.raises(Fault, match=cause):
            PaktExchange(*arguments, **options)
