"""Headless Chromium, and a wallet that signs with MetaMask's own library.

PAKT_SCREENSHOTS=DIR keeps a picture of each screen: on a desktop and a phone, light and dark.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from eth_account import Account
from playwright.sync_api import expect, sync_playwright

from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_proto.faults import Code

WALLET_PACKAGE = Path(__file__).with_name("wallet")
CHAIN_ID = 8453
DESKTOP, PHONE = {"width": 1240, "height": 800}, {"width": 390, "height": 800}
_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_FLAGS += ["--disable-component-update", "--disable-sync"]
_PROVIDER = """window.ethereum = {
  on: (event, listener) => (window[event] = listener),
  request: async (call) => {
    const reply = await window.askWallet(call);
    if (reply.code) throw reply;
    return reply.result;
  },
}"""
_INTERNAL_NAMES = [name for name in (*Code, *(each.kind for each in BY_NUMBER.values())) if "_" in name]
_NOT_FOR_OWNERS = re.compile(
    "|".join(
        [
            *_INTERNAL_NAMES,
            r'\{"|_mainnet|ipv4:|StatusCode|UNAVAILABLE|undefined|NaN|\bnull\b|\[object|\w+Error\b',
        ]
    )
)
expect.set_options(timeout=30_000)


class Wallet:
    def __init__(self, signer, key):
        self._signer, self.account = signer, Account.from_key(key)
        self.signed, self.rejects = [], False
        # Called while the wallet's prompt is open.
        self.while_prompting = lambda: None

    def switch(self, tab, account):
        self.account = account
        tab.evaluate("(address) => window.accountsChanged([address])", account.address)

    def ask(self, call):
        if call["method"] != "eth_signTypedData_v4":
            answers = {"eth_requestAccounts": [self.account.address], "eth_chainId": hex(CHAIN_ID)}
            return {"result": answers[call["method"]]}
        address, text = call["params"]
        typed_data = json.loads(text)
        # Wallets refuse another chain's messages.
        assert address == self.account.address and typed_data["domain"].get("chainId", CHAIN_ID) == CHAIN_ID
        self.while_prompting()
        if self.rejects:
            return {"code": 4001, "message": "User rejected the request."}
        request = {"key": bytes(self.account.key).hex(), "typedData": text}
        print(json.dumps(request), file=self._signer.stdin, flush=True)
        reply = json.loads(self._signer.stdout.readline())
        if "error" in reply:
            return {"code": -32603, "message": reply["error"]}
        self.signed.append(typed_data)
        return {"result": reply["signature"]}


@pytest.fixture(scope="session")
def wallet_package(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    copy = tmp_path_factory.mktemp("wallet")
    shutil.copytree(WALLET_PACKAGE, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
    install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    done = subprocess.run(install, cwd=copy, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return copy


@pytest.fixture(scope="module")
def wallet_of(wallet_package):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", "sign.js"], cwd=wallet_package, text=True, **pipes) as signer:
        yield lambda key: Wallet(signer, key)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a link. The test fails if the page throws, breaks its CSP or asks for anything beyond loopback."""
    contexts, problems = [], []

    def open_link(link, wallet=None, api_url=None):
        """`api_url` is a sandbox's API that the page may call too. Its certificate is self-signed."""
        allowed = (link.partition("#")[0], *([api_url] if api_url else []))
        contexts.append(browser.new_context(viewport=DESKTOP, ignore_https_errors=bool(api_url)))
        tab = contexts[-1].new_page()
        tab.on("pageerror", problems.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        tab.on("request", lambda each: each.url.startswith(allowed) or problems.append(each.url))
        if wallet:
            tab.expose_function("askWallet", wallet.ask)
            tab.add_init_script(_PROVIDER)
        tab.goto(link)
        return tab

    yield open_link
    for context in contexts:
        context.close()
    assert not problems


def look(tab, name):
    """Every screen is in an owner's words, folded parts included, and fits a phone."""
    assert _NOT_FOR_OWNERS.findall(tab.locator("main").text_content()) == []
    for device, viewport in (("phone", PHONE), ("desktop", DESKTOP)):
        tab.set_viewport_size(viewport)
        assert tab.evaluate("document.documentElement.scrollWidth") == viewport["width"]
        if directory := os.environ.get("PAKT_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                tab.emulate_media(color_scheme=scheme)
                tab.screenshot(path=Path(directory) / f"{name}-{device}-{scheme}.png", full_page=True)


def heading(tab, name):
    expect(tab.get_by_role("heading", name=name, exact=True)).to_be_visible()


def click(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def sign(tab, title):
    heading(tab, title)
    click(tab, "Sign with your wallet")


def says(tab, selector, *texts):
    for text in texts:
        expect(tab.locator(selector)).to_contain_text(text)
