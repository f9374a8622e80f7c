"""A real MCP client plays a day against real processes."""

import json
from decimal import Decimal

from tests.kit import run_pakt
from tests.perps.perps_kit import ACCOUNT_READS, mcp_tools, triggers_of

CONFIG = {
    "allowed_markets": ["BTC-USD", "ETH", "xyz:TSLA"],
    "max_position_size_usd": 300,
    "max_open_volume_per_day_usd": 1200,
    "min_equity_usd": 500,
    # Wide enough that the fall below the floor is refused by the floor alone.
    "max_daily_loss_usd": 1000,
}


def rules(refusal):
    assert refusal["status"] == "refused"
    return [(each["kind"], each["limit"], each["actual"]) for each in refusal["violations"]]


def events(report):
    return [(step["event"], step["status"]) for step in report["steps"]]


def test_a_trading_day(sandbox, tmp_path):
    trader, venue, profile = sandbox.add_trader(CONFIG), sandbox.venue, tmp_path / "profile.json"
    trader.profile.save(profile)
    user = trader.user
    venue.fund(user, 1000, "xyz")

    with mcp_tools(sandbox.command, profile) as tools:

        def open_(market, side, size_usd, stop, is_error=False, **more):
            sandbox.clock.advance(60)
            arguments = {
                "market": market,
                "side": side,
                "size_usd": size_usd,
                "stop_loss_price": stop,
                **more,
            }
            return tools.call(
                "perps_open_position", is_error, leverage=3, reason=f"{side} {market}", **arguments
            )

        market = tools.call("perps_get_market", market="BTC-USD")
        assert (market["mark"], market["max_leverage"]) == ("60000", 40)
        assert tools.call("perps_get_position") == {"positions": []}
        assert tools.call("perps_get_account")["equity_usd"] == "2000"
        assert len(tools.call("perps_get_funding_history", market="BTC", hours=3)["rates"]) in (2, 3)

        # An open with a stop and a take-profit, of exactly the cap.
        opened = open_("BTC", "long", 300, 58_000, take_profit_price=66_000)
        assert events(opened) == [("leverage", "accepted"), ("open", "filled")]
        assert (opened["filled_size"], opened["protection"]) == ("0.00498", "covered")
        assert triggers_of(venue, user) == [("Stop Market", 58_000), ("Take Profit Market", 66_000)]
        (position,) = tools.call("perps_get_position", market="BTC")["positions"]
        assert (position["size"], position["entry_price"], position["leverage"]) == ("0.00498", "60000", 3)

        # A partial fill, whose attached stop the venue drops.
        venue.queue_fills(["0.5"])
        partial = open_("ETH", "short", 200, 3100)
        assert events(partial)[1:] == [("open", "partly_filled"), ("stop_placed", "accepted")]
        assert venue.position(user, "ETH") == -Decimal(partial["filled_size"]) == Decimal("-0.0332")
        assert ("Stop Market", 3100) in triggers_of(venue, user)

        # Tightening works; loosening and cancelling do not.
        tightened = tools.call("perps_adjust_stop_loss", market="BTC", new_stop_loss_price=59_000)
        assert events(tightened) == [("stop_adjusted", "accepted"), ("stop_replaced", "accepted")]
        loosened = tools.error("perps_adjust_stop_loss", market="BTC", new_stop_loss_price=57_000)
        assert rules(loosened) == [("tighten_only", "59000", "57000")]
        cancelled = tools.error("perps_cancel_stop_loss", market="BTC")
        assert rules(cancelled) == [("require_stop_loss", "0.00498", "0")]
        assert (
            tools.call("get_receipt", receipt_id=cancelled["steps"][0]["receipt_id"])["decision"] == "refused"
        )
        assert triggers_of(venue, user) == [
            ("Stop Market", 3100),
            ("Stop Market", 59_000),
            ("Take Profit Market", 66_000),
        ]

        # The stop triggers.
        venue.set_mark("BTC", 58_900)
        assert tools.call("perps_get_position", market="BTC") == {"positions": []}

        # Under the equity floor, opens stop and closes work.
        venue.set_equity(user, 400)
        assert [rule[:2] for rule in rules(open_("BTC", "long", 50, 57_000, True))] == [
            ("equity_floor", "500000000")
        ]
        closed = tools.call("perps_close_position", market="ETH", reason="under the floor")
        assert (closed["status"], closed["protection"], venue.position(user, "ETH")) == ("filled", "flat", 0)
        venue.set_equity(user, 1000)

        # A close while account reads are down.
        open_("ETH", "short", 200, 3100)
        venue.set_outage(ACCOUNT_READS)
        assert tools.error("perps_get_position", market="ETH")["error"]["code"] == "unavailable"
        blind = tools.call("perps_close_position", market="ETH", reason="reads are down")
        assert (blind["status"], blind["protection"], venue.position(user, "ETH")) == (
            "filled",
            "unconfirmed",
            0,
        )
        venue.set_outage(None)

        # HIP-3.
        assert open_("xyz:TSLA", "long", 300, 380)["protection"] == "covered"
        assert venue.position(user, "xyz:TSLA") == Decimal("0.747")
        assert triggers_of(venue, user, "xyz") == [("Stop Market", 380)]
        tools.call("perps_close_position", market="xyz:TSLA", reason="done")

        # The daily cap, reached and then freed.
        capped = open_("BTC", "long", 250, 57_000, True)
        ((kind, limit, actual),) = rules(capped)
        assert (kind, limit) == ("daily_open_volume_cap", "1200000000") and int(actual) > int(limit)
        sandbox.clock.advance(capped["retry_after_ms"] / 1000 - 120)
        assert open_("BTC", "long", 250, 57_000, True)["status"] == "refused"
        sandbox.clock.advance(1)
        assert open_("BTC", "long", 250, 57_000)["status"] == "filled"

    trail = run_pakt("--profile", profile, "--json", "timeline", command=sandbox.command).json["events"]
    assert [each["sequence"] for each in trail] == list(range(len(trail) + 1, 1, -1))
    told = [
        (e["markets"], note["event"], note["reason"], json.loads(note["result"])["status"])
        for e in trail
        for note in e["reported"]
    ]
    assert len(told) == len(trail)
    assert told[:2] == [(["BTC"], "open", "long BTC", "filled"), (["BTC"], "open", "long BTC", "refused")]
    assert (["ETH"], "close", "under the floor", "filled") in told
    assert (["BTC"], "stop_adjusted", "tighten the stop", "accepted") in told
    shown = run_pakt("--profile", profile, "timeline", "--limit", 1, command=sandbox.command).stdout
    assert (
        trail[0]["receipt_id"] in shown and "reported reason: long BTC" in shown and "stop at 57000" in shown
    )
