"""The page in headless Chromium. PAKT_SCREENSHOTS=DIR keeps a picture of each stage."""

import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from eth_account import Account
from playwright.sync_api import expect, sync_playwright

from pakt import drafting
from pakt.connection import connect
from pakt.mcp.server import tools_for
from pakt.mcp.session import Session
from pakt.onboarding.pakts import active_pakt
from pakt.page import Page
from pakt.profile import Profile
from pakt_proto.faults import Fault
from pakt_simulator.trader import Trader, leg
from tests.kit import BTC, ETH, balanced
from tests.owner.owner_kit import (
    BUILDER,
    WITH_BUILDER,
    await_line,
    new_owner,
    result,
    running,
    saved,
    sign_typed_data,
    small_buy,
    unresponsive_host,
)

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
PROVIDER = """window.ethereum = {request: async (call) => {
  const reply = await window.askWallet(call);
  if (reply.code) throw reply;
  return reply.result;
}}"""
CHAIN_ID = 8453
LOSS_CAP = "Daily loss cap: max $125.50"
expect.set_options(timeout=30_000)


class Wallet:
    def __init__(self, key):
        self.account, self.signed, self.rejects = Account.from_key(key), [], False

    def ask(self, call):
        if call["method"] != "eth_signTypedData_v4":
            answers = {"eth_requestAccounts": [self.account.address], "eth_chainId": hex(CHAIN_ID)}
            return {"result": answers[call["method"]]}
        address, text = call["params"]
        typed_data = json.loads(text)
        # Wallets refuse another chain's messages.
        assert address == self.account.address and typed_data["domain"].get("chainId", CHAIN_ID) == CHAIN_ID
        if self.rejects:
            return {"code": 4001, "message": "User rejected the request."}
        self.signed.append(typed_data)
        return {"result": sign_typed_data(self.account.key, text)}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a link. The test fails if the page throws, breaks its CSP or asks for anything beyond loopback."""
    contexts, problems = [], []

    def open_link(link, wallet=None):
        contexts.append(browser.new_context(viewport={"width": 1240, "height": 800}))
        tab = contexts[-1].new_page()
        tab.on("pageerror", problems.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        tab.on(
            "request", lambda each: each.url.startswith(link.partition("#")[0]) or problems.append(each.url)
        )
        if wallet:
            tab.expose_function("askWallet", wallet.ask)
            tab.add_init_script(PROVIDER)
        tab.goto(link)
        return tab

    yield open_link
    for context in contexts:
        context.close()
    assert not problems


def shoot(tab, name):
    if directory := os.environ.get("PAKT_SCREENSHOTS"):
        tab.screenshot(path=Path(directory) / f"{name}.png", full_page=True)


def heading(tab, name):
    expect(tab.get_by_role("heading", name=name, exact=True)).to_be_visible()


def sign(tab, title):
    heading(tab, title)
    tab.get_by_role("button", name="Sign with your wallet").click()


def test_onboarding_collects_the_activation_and_both_approvals(sandbox, visit, tmp_path):
    owner, out, draft = new_owner(sandbox), tmp_path / "me.json", tmp_path / "draft.json"
    draft.write_text(json.dumps(balanced(WITH_BUILDER, daily_loss_cap={"max_usd_micro": 125_500_000})))
    wallet = Wallet(owner.key)
    with running(sandbox, saved(sandbox.pins, tmp_path), "onboard", "--out", out, "--pakt", draft) as command:
        link = await_line(command, r"http://\S+")[0]
        tab = visit(link, wallet)
        tab.get_by_role("button", name="Connect your wallet").click()
        heading(tab, "Activate this Pakt")
        root = await_line(command, r"Pakt root: (\w+)")[1]
        for shown in (
            root,
            "SIMULATED",
            "Only the holder of",
            "Not allowed",
            owner.address.lower(),
            LOSS_CAP,
        ):
            expect(tab.locator("#request")).to_contain_text(shown)
        losses = tab.locator(".review .plain li")
        expect(losses.nth(0)).to_contain_text("Loss by trading: Up to $125.50 in a day")
        expect(losses.nth(1)).to_contain_text("Beyond that")
        shoot(tab, "activate")

        expect(visit(link).locator("#notices")).to_contain_text("has been used")
        tab.reload()
        wallet.rejects = True
        sign(tab, "Activate this Pakt")
        expect(tab.get_by_role("alert")).to_contain_text("You rejected")
        wallet.rejects, wallet.account = False, Account.create()
        sign(tab, "Activate this Pakt")
        expect(tab.get_by_role("alert")).to_contain_text("Switch it to the owner")
        wallet.account = owner

        sign(tab, "Activate this Pakt")
        heading(tab, "Approve the API wallet at Hyperliquid")
        shoot(tab, "approve")
        sign(tab, "Approve the API wallet at Hyperliquid")
        sign(tab, "Approve the builder's fee at Hyperliquid")
        heading(tab, "All done")
        shoot(tab, "done")
        assert result(command)["pakt_root"] == root

    assert len(wallet.signed) == 3 and f"0x{root}" in wallet.signed[0]["message"].values()
    assert LOSS_CAP in wallet.signed[0]["message"]["limits"]
    assert sandbox.venue.info({"type": "maxBuilderFee", "user": owner.address, "builder": BUILDER}) == 50
    with connect(out, sandbox.clock) as connection:
        trader = Trader(sandbox, Profile.load(out), connection.account(), b"", bytes.fromhex(root))
        trader.submit(trader.propose(small_buy(trader)))
    assert sandbox.venue.position(owner.address, "BTC") == Decimal("0.0005")


def report(trader, intent, reason):
    answer = trader.propose(intent)
    if answer.signed:
        trader.submit(answer)
    trader.account.record_completion(answer.receipt_id, event="open", reason=reason)


def test_the_page_shows_the_account_then_disables_and_revokes(sandbox, visit, tmp_path):
    draft = drafting.scaled(balanced(daily_loss_cap={"max_usd_micro": 10_000_000}), factor=20)
    trader = sandbox.add_trader(draft, deposit=2000)
    report(trader, trader.order(leg(BTC, "0.03", 60000)), "Funding turned negative while the range held.")
    report(trader, trader.order(leg(ETH, "0.5", 3000, is_buy=False)), "Hedging the BTC long.")
    sandbox.clock.advance(40)
    report(trader, trader.order(leg(BTC, "0.1", 60000)), "Adding on the breakout.")
    sandbox.venue.set_mark("ETH", 2964)
    with running(sandbox, saved(trader.profile, tmp_path), "page") as command:
        tab = visit(json.loads(command.stdout.readline())["url"], Wallet(trader.profile.owner_key))
        heading(tab, "Active")
        expect(tab.get_by_role("row", name="ETH Short 0.5")).to_contain_text("+$18.00")
        expect(tab.locator(".events li")).to_have_count(3)
        expect(tab.locator(".events li").first).to_contain_text("Refused")
        gauges = trader.account.context().context.headroom
        bars = tab.get_by_role("progressbar").evaluate_all("bars => bars.map((bar) => bar.value)")
        assert bars == [gauge.used_bps for gauge in gauges if gauge.kind != "trade_size_cap"] and any(bars)
        expect(tab.locator(".gauges li", has_text="Daily loss cap")).to_contain_text("the cap is $200")
        shoot(tab, "owner-page")
        tab.set_viewport_size({"width": 390, "height": 800})
        tab.emulate_media(color_scheme="dark")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
        shoot(tab, "narrow")

        assert trader.propose(trader.order(leg(BTC, "0.001", 60000, is_buy=False, reduce_only=True))).signed
        tab.get_by_role("button", name="Disable").click()
        sign(tab, "Disable the Pakt")
        heading(tab, "Disabled")
        with pytest.raises(Fault, match="pakt_not_active"):
            trader.propose(small_buy(trader))
        # A signature still lives, so the wallet is asked for the revocation with no further click.
        expect(tab.locator("#notices")).to_contain_text("Hyperliquid revoked")
        expect(tab.locator("#notices")).to_contain_text("Open positions and resting orders stay")
        expect(tab.locator("#notices")).not_to_contain_text("whoever kept signatures")
        expect(tab.locator(".events li").first).to_contain_text("The owner disabled the Pakt")
    assert sandbox.venue.info({"type": "extraAgents", "user": trader.user}) == []
    expect(tab.locator("#notices")).to_contain_text("has stopped")
    sandbox.venue.set_mark("ETH", 3000)


def test_an_agents_text_stays_text(sandbox, visit):
    trader, markup = sandbox.add_trader(), '<img src=x onerror="document.title=1"><b>bold</b> &amp;'
    report(trader, small_buy(trader), markup)
    with Page(trader.profile, sandbox.clock) as page:
        tab = visit(page.link())
        expect(tab.locator("blockquote bdi")).to_have_text(markup)
        assert tab.locator("main img, main b").count() == 0
        tab.get_by_role("button", name="Disable").click()
        sign(tab, "Disable the Pakt")
        expect(tab.get_by_role("alert")).to_contain_text("no wallet")


def test_the_disable_button_works_while_the_host_drops_the_owners_traffic(sandbox, visit):
    trader = sandbox.add_trader()
    with unresponsive_host() as host, Page(trader.profile.changed(host=host), sandbox.clock) as page:
        tab = visit(page.link(), Wallet(trader.profile.owner_key))
        expect(tab.locator("#positions")).to_contain_text("No open positions")
        tab.get_by_role("button", name="Disable").click()
        sign(tab, "Disable the Pakt")
        heading(tab, "Disabled")
        heading(tab, "Revoke the API wallet at Hyperliquid")
        shoot(tab, "disabled")
    with pytest.raises(Fault, match="pakt_not_active"):
        trader.propose(small_buy(trader))


def test_mcp_links_change_nothing_until_the_owner_signs(sandbox, visit):
    trader = sandbox.add_trader()
    wallet = Wallet(trader.profile.owner_key)
    with Session(trader.profile, sandbox.clock) as session:
        tools = tools_for(session)
        activation = tools.call(
            "prepare_pakt_activation", {"draft": "cautious", "deposit_usd": 500}
        ).structured_content
        disable = tools.call("prepare_pakt_disable", {}).structured_content
        assert tools.call("prepare_pakt_activation", {"draft": __file__}).is_error
        tab = visit(activation["url"], wallet)
        expect(tab.locator("#request")).to_contain_text(activation["pakt_root"])
        assert active_pakt(trader.account).root == trader.root

        sign(tab, "Activate this Pakt")
        expect(tab.locator("#overview")).to_contain_text(activation["pakt_root"])
        assert active_pakt(trader.account).root.hex() == activation["pakt_root"]

        tab.goto(disable["url"])
        sign(tab, "Disable the Pakt")
        heading(tab, "Disabled")
        with pytest.raises(Fault, match="pakt_not_active"):
            trader.account.propose(bytes.fromhex(activation["pakt_root"]), small_buy(trader))
