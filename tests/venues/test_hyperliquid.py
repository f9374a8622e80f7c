"""What attestor and client share about Hyperliquid."""

from contextlib import closing

import pytest

from pakt.drafting.registry import Registry
from pakt.perps.hyperliquid import replies
from pakt_enclave.venues.hyperliquid import ids as enclave_ids
from pakt_simulator.hyperliquid import Venue
from pakt_venues.http import HttpClient, TransportError
from pakt_venues.hyperliquid import ids, models
from pakt_venues.hyperliquid.api import Api, Declined
from pakt_venues.hyperliquid.fields import BadReply, parse
from tests.attestor.test_evidence_http import serving

ORDER = {"coin": "BTC", "oid": 1, "side": "B", "sz": "1.0", "reduceOnly": False}


def test_ids_and_ticks_agree_with_the_enclaves():
    for edge in (1, 10_000, 100_000, 110_000, 120_000, 100_000_000):
        for asset in (edge - 1, edge):
            assert ids.dex_of(asset) == enclave_ids.dex_of(asset)
    assert [ids.first_asset(dex) for dex in range(3)] == [0, 110_000, 120_000]
    for decimals in range(7):
        for price in [10**digits - step for digits in range(1, 17) for step in (0, 1)]:
            assert ids.price_tick_e8(price, decimals) == enclave_ids.tick_e8(price, 10 ** (8 - decimals))


@pytest.mark.parametrize("name", ORDER)
@pytest.mark.parametrize("value", [None, 1.0, []])
def test_a_missing_or_malformed_field_is_named(name, value):
    for row in (ORDER | {name: value}, {key: ORDER[key] for key in ORDER if key != name}):
        with pytest.raises(BadReply, match=name):
            parse(row, models.Order)


def test_a_market_with_unreadable_terms_is_shown_and_spoils_no_other():
    reply = Venue().info({"type": "metaAndAssetCtxs"})
    reply[1][0]["funding"] = "NaN?"
    registry = Registry(lambda request: reply)
    assert "funding" in registry.resolve("BTC").unsupported
    assert not registry.resolve("ETH").unsupported
    reply[1][0]["funding"] = "2.0"
    assert "cannot be read" in replies.market(0, "BTC", reply).unsupported


@pytest.mark.parametrize(
    ("head", "pieces", "cause", "declined"),
    [
        ("200 OK\r\nContent-Length: 5999000", [b" " * 5_999_000], "over the limit", False),
        ("307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0", [], "HTTP 307", False),
        ("408 Late\r\nContent-Length: 0", [], "HTTP 408", False),
        ("429 Busy\r\nContent-Length: 0", [], "HTTP 429", True),
    ],
    ids=["huge", "redirect", "late", "busy"],
)
def test_a_submission_is_declined_only_if_the_venue_cannot_have_acted(head, pieces, cause, declined):
    with serving(head, pieces) as (url, ports), closing(Api(url, 5)) as api:
        for _ in range(2):
            with pytest.raises(TransportError, match=cause) as raised:
                api.exchange({})
            assert isinstance(raised.value, Declined) == declined
        assert len(ports) == 2


def test_signed_replies_need_no_tls():
    """Nothing is sent: a pool connects on first use."""
    with closing(HttpClient("http://pccs.invalid", "the PCCS", 1, signed=True)) as client:
        assert client.url.host == "pccs.invalid"
