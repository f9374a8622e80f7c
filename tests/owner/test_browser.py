"""The page in Chromium: signing, watching and stopping, with the slips that owners make."""

import json
import os
import re
import signal
from contextlib import contextmanager
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from pakt import backup, gateway, owner
from pakt.connection import connect
from pakt.mcp.server import tools_for
from pakt.mcp.session import Session
from pakt.onboarding import pakts
from pakt.page import Page
from pakt.perps import Perps
from pakt.profile import Profile
from pakt_proto.faults import Fault
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader, leg
from tests.kit import BTC, ETH, USD, balanced, minimal
from tests.owner.browser_kit import PHONE, WALLET_PACKAGE, click, heading, look, says, sign
from tests.owner.owner_kit import (
    BUILDER,
    PASSPHRASE,
    WITH_BUILDER,
    await_line,
    new_owner,
    result,
    running,
    saved,
    small_buy,
    unresponsive_host,
)
from tests.owner.test_stop_and_close import killed

LOSS_CAP = "Daily loss cap: max $125.50"
LINK = r"http://\S+"
REVOKE = "Revoke the API wallet at Hyperliquid"
CLOSE = "Close everything in the Pakt's markets"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), ethereum=True) as running_sandbox:
        yield running_sandbox


@pytest.fixture
def watch(sandbox, visit, wallet_of):
    """Opens a trader's page, served in this process, with the owner's wallet in the browser."""
    pages = []

    def open_page(trader, profile=None, **options):
        pages.append(Page(profile or trader.profile, sandbox.clock, **options))
        return visit(pages[-1].link(), wallet_of(trader.profile.owner_key))

    yield open_page
    for page in pages:
        page.close()


@contextmanager
def outage(sandbox, types):
    sandbox.venue.set_outage(types)
    try:
        yield
    finally:
        sandbox.venue.set_outage(None)


def report(trader, intent, reason):
    answer = trader.propose(intent)
    if answer.signed:
        trader.submit(answer)
    trader.account.record_completion(answer.receipt_id, event="open", reason=reason)


def agents(sandbox, trader):
    return sandbox.venue.info({"type": "extraAgents", "user": trader.user})


def disable(tab):
    click(tab, "Disable")
    sign(tab, "Disable the Pakt")


def assert_disabled(trader):
    with pytest.raises(Fault, match="pakt_not_active"):
        trader.propose(small_buy(trader))


def test_the_wallets_lock_file_names_no_private_registry():
    packages = json.loads((WALLET_PACKAGE / "package-lock.json").read_text())["packages"]
    sources = [each["resolved"] for each in packages.values() if "resolved" in each]
    assert [url for url in sources if not url.startswith("https://registry.npmjs.org/")] == []
    assert all("integrity" in each for name, each in packages.items() if name)


# Signing.


def test_onboarding_survives_no_wallet_the_wrong_account_and_a_closed_tab(
    sandbox, visit, wallet_of, tmp_path
):
    right, wrong = new_owner(sandbox), new_owner(sandbox)
    out, draft = tmp_path / "me.json", tmp_path / "draft.json"
    draft.write_text(json.dumps(balanced(WITH_BUILDER, daily_loss_cap={"max_usd_micro": 125_500_000})))
    wallet = wallet_of(wrong.key)
    with running(sandbox, saved(sandbox.pins, tmp_path), "onboard", "--out", out, "--pakt", draft) as command:
        link = await_line(command, LINK)[0]
        without_wallet = visit(link)
        click(without_wallet, "Get a link for another browser")
        spare_link = without_wallet.get_by_label("New link").input_value()
        look(without_wallet, "no-wallet")
        without_wallet.goto(link)
        says(without_wallet, "#notices", "has been used")
        look(without_wallet, "used-link")

        tab = visit(spare_link, wallet)
        heading(tab, "Connect your wallet")
        look(tab, "connect")
        click(tab, "Connect your wallet")
        says(tab, "#request", "Is this the right account?", wrong.address)
        look(tab, "confirm-account")
        click(tab, "Use this account")
        heading(tab, "Activate this Pakt")
        wallet.switch(tab, right)
        says(tab, "#request", f"Your wallet is on {right.address}")
        look(tab, "wrong-account")
        click(tab, "Make this account the owner")
        says(tab, "#request > section > dl:not(.headline)", right.address.lower(), "SIMULATED")
        assert not out.exists()

        await_line(command, f"Owner: {right.address.lower()}")
        root = await_line(command, r"Pakt root: (\w+)")[1]
        says(tab, "#request", "Signature 1 of 3", root, "Only the holder of", "Not allowed", LOSS_CAP)
        expect(tab.locator(".headline div").first).to_contain_text("Up to $125.50 in a day")
        expect(tab.get_by_text(root)).to_be_hidden()
        look(tab, "activate")
        for summary in tab.locator("summary").all():
            summary.click()
        look(tab, "activate-unfolded")
        tab.reload()
        wallet.rejects = True
        sign(tab, "Activate this Pakt")
        expect(tab.get_by_role("alert")).to_contain_text("You rejected")
        wallet.rejects = False
        sign(tab, "Activate this Pakt")

        # Once the owner has signed, another account is only a slip.
        says(tab, "#request", "Signature 2 of 3")
        wallet.switch(tab, wrong)
        says(tab, "#request", "Switch it to the owner")
        expect(tab.get_by_role("button", name="Make this account the owner")).to_have_count(0)
        wallet.switch(tab, right)
        look(tab, "approve")

        tab.close()
        await_line(command, "If you have closed the tab")
        tab = visit(await_line(command, LINK)[0], wallet)
        sign(tab, "Approve the API wallet at Hyperliquid")
        sign(tab, "Approve the builder's fee at Hyperliquid")
        heading(tab, "All done")
        look(tab, "done")
        assert result(command)["pakt_root"] == root

    assert len(wallet.signed) == 3 and f"0x{root}" in wallet.signed[0]["message"].values()
    assert LOSS_CAP in wallet.signed[0]["message"]["limits"]
    assert sandbox.venue.info({"type": "maxBuilderFee", "user": right.address, "builder": BUILDER}) == 50
    with connect(out, sandbox.clock) as connection:
        trader = Trader(sandbox, Profile.load(out), connection.account(), b"", bytes.fromhex(root))
        trader.submit(trader.propose(small_buy(trader)))
    assert sandbox.venue.position(right.address, "BTC") == Decimal("0.0005")


def test_mcp_links_change_nothing_until_the_owner_signs(sandbox, visit, wallet_of):
    trader = sandbox.add_trader()
    with Session(trader.profile, sandbox.clock) as session:
        tools = tools_for(session)
        asked = {"draft": "cautious", "deposit_usd": 500}
        activation = tools.call("prepare_pakt_activation", asked).structured_content
        disabling = tools.call("prepare_pakt_disable", {}).structured_content
        assert tools.call("prepare_pakt_activation", {"draft": __file__}).is_error
        tab = visit(activation["url"], wallet_of(trader.profile.owner_key))
        says(tab, "#request", activation["pakt_root"], "One signature", "Tighter than before")
        heading(tab, "Active")
        look(tab, "change")
        assert pakts.active_pakt(trader.account).root == trader.root

        sign(tab, "Activate this Pakt")
        says(tab, "#overview", activation["pakt_root"])
        assert pakts.active_pakt(trader.account).root.hex() == activation["pakt_root"]

        tab.goto(disabling["url"])
        sign(tab, "Disable the Pakt")
        heading(tab, "Disabled")
        heading(tab, REVOKE)
        with pytest.raises(Fault, match="pakt_not_active"):
            trader.account.propose(bytes.fromhex(activation["pakt_root"]), small_buy(trader))


# Watching.


def busy_trader(sandbox):
    """A day of trading: a stop-out, a cross and an isolated position, a resting order and a refusal."""
    caps = [
        {"kind": "total_loss_cap", "max_usd_micro": 400 * USD},
        {"kind": "open_size_cap", "max_usd_micro": 1500 * USD},
        {"kind": "trade_size_cap", "max_usd_micro": 2000 * USD},
    ]
    draft = sandbox.draft("bot")
    trader = sandbox.add_trader(draft | {"constraints": draft["constraints"] + caps}, deposit=2000)
    with Perps(trader.account) as perps:

        def done(outcome):
            assert outcome.ok, outcome.message
            sandbox.clock.advance(3 * 3600)

        done(perps.open_position("BTC", "long", 1200, 3, 58_800, reason="Funding turned negative."))
        sandbox.venue.set_mark("BTC", 58_700)
        done(perps.open_position("BTC", "long", 900, 3, 56_500, 63_000, reason="The range held on a retest."))
        sandbox.venue.set_mark("BTC", 60_000)
        sandbox.venue.set_position(trader.user, "ETH", "-0.2", 3000, isolated=True)
        sandbox.venue.rest_order(trader.user, "BTC", True, "0.004", 57_000)
        sandbox.venue.set_mark("ETH", 2964)
        report(trader, trader.order(leg(BTC, "0.03", 60000)), "Adding on the breakout.")
    return trader


def test_the_dashboard_shows_the_account_on_a_desktop_and_a_phone(sandbox, watch, request):
    request.addfinalizer(lambda: sandbox.venue.set_mark("ETH", 3000))
    trader = busy_trader(sandbox)
    tab = watch(trader)
    heading(tab, "Active")
    says(tab, "#overview", "API wallet", "Approved")
    says(tab, "#positions tr:has-text('ETH')", "Short 0.2", "Isolated", "+$7.20")
    says(tab, "#positions tr:has-text('BTC')", "56,500", "63,000")
    says(tab, "#orders tbody", "Buy 0.004", "57,000")

    headroom = {row.kind: row for row in trader.account.context().context.headroom}
    bars = tab.get_by_role("progressbar").evaluate_all("bars => bars.map((bar) => bar.value)")
    filling = [row.used_bps for kind, row in headroom.items() if not kind.endswith("_size_cap")]
    assert sorted(bars) == sorted(filling) and any(bars)
    says(tab, ".caps", "Each orderup to $2,000", "Each opening orderup to $1,500")

    equity = sandbox.venue.equity(trader.user)
    floor = equity - Decimal(headroom["daily_loss_cap"].remaining) / USD
    says(tab, "#chart", f"Daily loss cap: opens stop at ${floor:,.2f}", "Total loss cap")
    expect(tab.locator("#chart svg")).to_have_attribute(
        "aria-label", f"Equity went from $2,000.00 to ${equity:,.2f}"
    )
    says(tab, "#timeline", "Refused", "Adding on the breakout.", "Bought 0.01984 BTC at 60,000")
    look(tab, "dashboard")

    if directory := os.environ.get("PAKT_SCREENSHOTS"):
        # The picture in docs/images.
        tab.screenshot(
            path=f"{directory}/owner-page.png",
            full_page=True,
            clip={"x": 0, "y": 0, "width": 1240, "height": 1378},
        )

    click(tab, "Stop-outs")
    expect(tab.locator(".events li")).to_have_count(1)
    says(tab, ".events", "Stopped out", "Sold 0.01984 BTC at 58,700", "Loss $25.79")

    tab.set_viewport_size(PHONE)
    for cell in tab.locator("#positions td").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"]
    assert tab.locator("#limits").evaluate("limits => limits.offsetTop") < 2 * PHONE["height"]


def test_the_timeline_pages_and_an_agents_text_stays_text(sandbox, watch):
    trader, markup = sandbox.add_trader(), '<img src=x onerror="document.title=1"><b>bold</b> `a_b` &amp;'
    report(trader, small_buy(trader), markup)
    for number in range(12):
        report(trader, trader.order(leg(BTC, "1", 60000)), f"attempt {number}")
    tab = watch(trader)
    expect(tab.locator("blockquote bdi")).to_have_text([f"attempt {number}" for number in range(11, 1, -1)])
    click(tab, "Older")
    expect(tab.locator("blockquote bdi")).to_have_text(["attempt 1", "attempt 0", markup])
    assert tab.locator("main img, main b").count() == 0
    expect(tab.get_by_role("button", name="Older")).to_be_disabled()
    click(tab, "Signed")
    expect(tab.locator("blockquote bdi")).to_have_text([markup])


def test_a_sub_accounts_money_is_shown_and_not_its_masters(sandbox, watch):
    trader = sandbox.add_trader(None)
    address = sandbox.venue.create_sub_account(trader.user, "agent")
    sandbox.venue.fund(address, 321)
    sandbox.venue.set_position(address, "ETH", "0.01", 3000)
    trader.activate(minimal({"kind": "sub_account", "address": address}))
    tab = watch(trader)
    heading(tab, "Active")
    says(tab, "#overview", f"Sub-account{address}", "Equity$321.00")
    says(tab, "#positions", "Long 0.01")


def test_an_ethereum_account_shows_balances_allowance_amounts_and_recipients(sandbox, watch):
    trader = sandbox.add_trader("usdt-gateway", kind="wallet")
    for prepare, amount in ((gateway.prepare_approval, 80), (gateway.prepare_order, 60)):
        prepared = prepare(trader.account, amount * USD)
        assert sandbox.ethereum.send(trader.propose(prepared.intent).outcome.submission).succeeded
    tab, recipient = watch(trader), prepared.plan.recipient
    heading(tab, "Active")
    says(tab, "#overview", "Balance940 USDT", "Allowance20 USDT", "ETH", recipient)
    says(tab, "#timeline", "Let Gateway spend 80 USDT", "Sell 60 USDT for about", f"paid to {recipient}")
    says(tab, ".caps", "Each approval", "Gas for each transaction")
    expect(tab.locator("#positions, #chart")).to_have_text(["", ""])
    look(tab, "ethereum")


def test_every_figure_has_its_age_when_the_venue_or_the_host_is_down(sandbox, watch):
    trader = sandbox.add_trader()
    report(trader, small_buy(trader), "A start.")
    tab = watch(trader)
    heading(tab, "Active")
    for part in ("#overview", "#positions", "#orders", "#chart", "#limits", "#timeline"):
        says(tab, part, re.compile(r"[Rr]ead \d+ s ago"))

    with outage(sandbox, "all"):
        sandbox.clock.advance(180)
        heading(tab, "Not fully known")
        for part in ("#overview .reading", "#positions", "#orders", "#chart", "#limits"):
            says(tab, part, "Out of date: read 3 min ago")
        look(tab, "venue-down")
    sandbox.clock.advance(60)
    heading(tab, "Active")

    # A paused host refuses nothing: its calls only hang.
    sandbox.host.process.send_signal(signal.SIGSTOP)
    try:
        sandbox.clock.advance(86_400)
        heading(tab, "Last seen active")
        says(tab, "#overview", "Confirmed by the witness 24 h ago")
        says(tab, "#limits", "Out of date: read 24 h ago")
        says(tab, "#positions", re.compile(r"Read \d+ s ago"))
        look(tab, "host-paused")
    finally:
        sandbox.host.process.send_signal(signal.SIGCONT)
    heading(tab, "Active")


def test_the_status_follows_what_is_done_elsewhere(sandbox, watch):
    trader = sandbox.add_trader()
    tab = watch(trader)
    disable(tab)
    heading(tab, "Disabled")
    heading(tab, REVOKE)
    click(tab, "Not now")

    with killed(sandbox.host):
        sandbox.clock.advance(3)
        heading(tab, "Last seen disabled")
        says(tab, "#overview", "your agent may be trading")
        look(tab, "host-down")
    with outage(sandbox, "all"):
        trader.activate(balanced())
        sandbox.clock.advance(30)
        heading(tab, "Not fully known")
        expect(tab.locator("#notices")).to_be_empty()

    disable(tab)
    sign(tab, REVOKE)
    says(tab, "#notices", "Hyperliquid revoked")
    trader.activate(balanced())
    sandbox.clock.advance(3)
    heading(tab, "Cannot trade")
    says(tab, "#overview", "Not approved at Hyperliquid", "pakt renew")
    look(tab, "cannot-trade")


# Stopping.


def test_a_disable_says_what_is_open_and_offers_to_revoke_until_that_is_done(sandbox, watch):
    trader = sandbox.add_trader()
    sandbox.venue.set_position(trader.user, "BTC", "0.001", 60000)
    # The owner's own, since the Pakt does not trade it.
    sandbox.venue.set_position(trader.user, "SOL", "1")
    tab = watch(trader)
    click(tab, "Disable")
    heading(tab, "Disable the Pakt")
    look(tab, "disable")
    sign(tab, "Disable the Pakt")
    heading(tab, REVOKE)
    assert_disabled(trader)
    click(tab, "Not now")

    tab = watch(trader)
    heading(tab, "Disabled")
    says(tab, "#overview", "Still open: 1 position", "The API wallet is still approved")
    says(tab, "#timeline", "The owner disabled the Pakt")
    look(tab, "disabled")
    with outage(sandbox, "info"):
        click(tab, "Revoke the API wallet")
        says(tab, "#notices .error", "The API wallet is not revoked")
    with outage(sandbox, "exchange"):
        click(tab, "Revoke the API wallet")
        sign(tab, REVOKE)
        says(tab, "#request .error", "The revocation is NOT confirmed")
        expect(tab.locator(".notice.good")).to_have_count(0)
        look(tab, "revoke-failed")
    assert agents(sandbox, trader)
    sign(tab, REVOKE)
    says(tab, "#notices .good", "Hyperliquid revoked")
    expect(tab.get_by_role("button", name="Revoke the API wallet")).to_have_count(0)
    says(tab, "#overview", "Still open: 1 position")
    assert agents(sandbox, trader) == []


def test_a_live_signature_is_revoked_at_once_while_the_host_drops_the_owners_traffic(sandbox, watch):
    trader = sandbox.add_trader()
    assert trader.propose(small_buy(trader)).signed
    with unresponsive_host() as host:
        tab = watch(trader, trader.profile.changed(host=host))
        says(tab, "#positions", "No open positions")
        disable(tab)
        heading(tab, "Disabled")
        says(tab, "#notices", "Hyperliquid revoked")
    assert_disabled(trader)
    assert agents(sandbox, trader) == []


def test_a_disable_signed_after_the_command_has_exited_says_that_it_failed(
    sandbox, visit, wallet_of, tmp_path
):
    trader = sandbox.add_trader()
    wallet, profile = wallet_of(trader.profile.owner_key), saved(trader.profile, tmp_path)
    with running(sandbox, profile, "page") as command:
        tab = visit(json.loads(command.stdout.readline())["url"], wallet)
        heading(tab, "Active")
        wallet.while_prompting = lambda: (command.kill(), command.wait())
        disable(tab)
        says(tab, "#notices", "The Pakt is NOT disabled", f"pakt --profile {profile} disable")
    heading(tab, "Last seen active")
    says(tab, "#overview .reading", "Out of date")
    look(tab, "command-gone")
    assert trader.propose(small_buy(trader)).signed


@pytest.mark.parametrize("kind", ["delegated", "wallet"])
def test_stop_and_close_leaves_nothing_with_the_host_killed(sandbox, watch, tmp_path, kind):
    trader = sandbox.add_trader(kind=kind)
    profile = trader.profile.changed(markets=[BTC, ETH])
    path = saved(profile, tmp_path)
    if kind == "wallet":
        backup.save(backup.default_path(path), owner.export_key(trader.account, trader.sign), PASSPHRASE)
    kept = trader.propose(trader.order(leg(BTC, "0.0005", 60000), lifetime_ms=60_000))
    sandbox.venue.set_position(trader.user, "BTC", "0.001", 60000)
    sandbox.venue.rest_order(trader.user, "ETH", True, "0.01", 2900)
    with killed(sandbox.host):
        tab = watch(trader, profile, profile_path=path)
        click(tab, "Stop and close")
        heading(tab, "Disable the Pakt")
        sign(tab, "Disable the Pakt")
        says(tab, "#request", CLOSE, "BTC: long 0.001", "ETH: limit order to buy 0.01")
        look(tab, f"close-{kind}")
        if kind == "wallet":
            tab.get_by_label("The backup's passphrase").fill("a slip")
            click(tab, "Close them")
            says(tab, "#request .error", "does not open")
            tab.get_by_label("The backup's passphrase").fill(PASSPHRASE)
            click(tab, "Close them")
        else:
            says(tab, "#request", "Signature 2 of 2")
            sign(tab, CLOSE)
        says(tab, "#notices .good:has-text('Closed BTC')", "Cancelled ETH", "Nothing is open")
        says(tab, "#positions", "No open positions")
        look(tab, f"closed-{kind}")
        assert sandbox.venue.position(trader.user, "BTC") == 0 and not sandbox.venue.open_orders(trader.user)
        assert trader.submit(kept)["status"] == "err"
        if kind == "delegated":
            click(tab, "Sign with your wallet")
            says(tab, "#notices", "revoked")
            assert agents(sandbox, trader) == []
