import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from eth_account import Account

from pakt.onboarding.venue import Agent
from pakt.watching import Watcher, findings
from pakt.watching.webhook import Webhook
from pakt_simulator.trader import leg
from tests.kit import BTC, USD, balanced, minimal
from tests.owner.owner_kit import agents, pakt, run_printed, saved
from tests.owner.test_stop_and_close import place_stop, wide_draft

DAY_MS = 86_400_000


@pytest.fixture
def receiver():
    """Keeps what it is sent. It first answers with each of `failures`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not server.failures:
                server.received.append(body | {"path": self.path})
            self.send_response(server.failures.pop() if server.failures else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.failures = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=secret"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def watching(sandbox, trader):
    return closing(Watcher(trader.profile, sandbox.clock))


def kinds(watcher):
    return [finding.kind for finding in watcher.poll()]


def refuse(trader, times=1):
    for _ in range(times):
        assert trader.propose(trader.order(leg(BTC, "1", 60000))).refused


def test_each_new_refusal_is_reported_once_and_a_flood_is_counted(sandbox):
    trader = sandbox.add_trader()
    refuse(trader)
    with watching(sandbox, trader) as watcher:
        assert watcher.poll() == []
        refuse(trader)
        [found] = watcher.poll()
        assert found.message.startswith("Refused: buy 1 BTC at 60000") and watcher.poll() == []
        refuse(trader, 60)
        assert watcher.poll()[-1].message.startswith("55 more refused")
        trader.disable()
        assert kinds(watcher) == ["not_active"]


def test_a_stop_out_and_a_lost_stop_are_reported(sandbox):
    venue, trader = sandbox.venue, sandbox.add_trader(wide_draft())
    venue.set_position(trader.user, "BTC", "0.01")
    place_stop(trader, BTC, 59000)
    with watching(sandbox, trader) as watcher:
        assert watcher.poll() == []
        venue.set_mark("BTC", 59000)
        venue.set_mark("BTC", 60000)
        assert [each.message for each in watcher.poll()] == [
            "Stopped out of 0.01 BTC at 59000, for a loss of $10.00 before fees."
        ]
        venue.set_position(trader.user, "BTC", "0.01")
        place_stop(trader, BTC, 59000)
        assert watcher.poll() == []
        cancels = [{"a": BTC, "o": each["oid"]} for each in venue.open_orders(trader.user)]
        trader.submit(trader.propose(trader.action({"type": "cancel", "cancels": cancels})))
        assert (kinds(watcher), kinds(watcher)) == (["no_stop"], [])


def test_a_required_stop_is_missed_only_in_the_pakts_markets(sandbox):
    trader = sandbox.add_trader("perps-agent")
    sandbox.venue.set_position(trader.user, "BTC", "0.001")
    sandbox.venue.set_position(trader.user, "SIM7", "0.2")
    with watching(sandbox, trader) as watcher:
        assert [(each.kind, each.subject) for each in watcher.poll()] == [("no_stop", "BTC")]


def test_a_loss_cap_is_reported_at_80_percent_and_when_reached(sandbox):
    trader = sandbox.add_trader(balanced(daily_loss_cap={"max_usd_micro": 100 * USD}))
    refuse(trader)
    with watching(sandbox, trader) as watcher:
        for equity, expected in [(921, []), (920, ["loss_cap"]), (910, []), (900, ["loss_cap_reached"])]:
            sandbox.venue.set_equity(trader.user, equity)
            assert kinds(watcher) == expected


def test_an_api_wallet_is_reported_two_weeks_before_it_expires():
    def found(days):
        return [
            each.kind for each in findings.of_api_wallet(Agent("a", b"", (100 + days) * DAY_MS), 100 * DAY_MS)
        ]

    assert (found(15), found(14), found(-1)) == ([], ["api_wallet_expiring"], ["api_wallet_gone"])


def test_a_venue_outage_is_reported_and_hides_no_refusal(sandbox):
    trader = sandbox.add_trader(minimal(trade_size_cap={"max_usd_micro": USD}))
    with watching(sandbox, trader) as watcher:
        watcher.poll()
        refuse(trader)
        sandbox.venue.set_outage("all")
        try:
            assert set(kinds(watcher)) == {"refusal", "cannot_read"}
        finally:
            sandbox.venue.set_outage(None)
        assert watcher.poll() == watcher.standing == []


def test_the_command_reports_to_the_terminal_and_the_webhook(sandbox, tmp_path, receiver):
    trader = sandbox.add_trader()
    profile = saved(trader.profile, tmp_path)
    [name] = agents(sandbox, trader.user)
    sandbox.venue.approve_agent(trader.user, Account.create().address, name)
    done = pakt(sandbox, profile, "watch", "--once", "--webhook", receiver.url)
    [sent] = receiver.received
    assert (done.returncode, sent["kind"], sent["path"]) == (1, "api_wallet_gone", "/hook?key=secret")
    assert sent["message"] in done.stdout and run_printed(sandbox, done.stdout, "renew").returncode == 0
    assert pakt(sandbox, profile, "watch", "--once").stdout == "Nothing needs your attention.\n"


def test_what_a_webhook_did_not_take_is_sent_again_in_order(receiver):
    receiver.failures.append(503)
    with closing(Webhook(receiver.url)) as webhook:
        assert webhook.deliver([{"label": "a", "message": "<!channel>"}]) == "HTTP 503"
        assert webhook.deliver([{"label": "a", "message": "next"}]) is None
    assert [each["text"] for each in receiver.received] == ["Pakt a: &lt;!channel&gt;", "Pakt a: next"]
