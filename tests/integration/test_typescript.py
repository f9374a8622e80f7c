"""The TypeScript SDK and its example, built from the lock file and run against real processes.

Python starts the sandbox, and runs Node or drives the browser. No Python client takes part.
"""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from pakt_attestor.keys import load_key
from pakt_simulator.sandbox import Sandbox
from tests.kit import SHARED, call_pakt, needs_shared
from tests.owner.browser_kit import PHONE, browser, click, says, visit, wallet_of, wallet_package

__all__ = ["browser", "visit", "wallet_of", "wallet_package"]

ROOT = Path(__file__).resolve().parents[2]
SDK, EXAMPLE = "sdk/typescript", "examples/typescript"
QUIETLY = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
MARKUP = "<img src=x onerror=alert(1)>"


def run(directory, *command, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def node_tests(built, name, **environment):
    report = run(built / SDK, "node", "--test-reporter=tap", f"test/{name}.test.js", **environment)
    assert re.search(r"^# pass [1-9]", report, re.M) and "# skipped 0" in report, report


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A copy beside nothing but the .proto files and the vectors, built as the guide says."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    root = tmp_path_factory.mktemp("typescript")
    for part in (SDK, EXAMPLE, "proto/schema", "docs/vectors"):
        shutil.copytree(
            ROOT / part, root / part, ignore=shutil.ignore_patterns("node_modules", "dist", "generated")
        )
    for name in ("package.json", "package-lock.json"):
        shutil.copy(ROOT / name, root)
    run(root / EXAMPLE, "npm", "ci", *QUIETLY)
    run(root / EXAMPLE, "npm", "run", "build")
    return root


@pytest.fixture(scope="module")
def origin():
    """The page's, which the API must know before the page is served."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture(scope="module")
def sandbox(built, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


@pytest.fixture(scope="module")
def api(sandbox, origin):
    return sandbox.start_api(tls=True, origins=[origin])


@pytest.fixture(scope="module")
def against(sandbox, api):
    return {"PAKT_PROFILE": sandbox.profile_path, "PAKT_API_URL": api.url, "NODE_EXTRA_CA_CERTS": api.ca}


@pytest.fixture(scope="module")
def app(built, sandbox, api, origin):
    port = origin.rpartition(":")[2]
    command = ["node", "dist/server.js", sandbox.profile_path, api.url, "--port", port]
    with subprocess.Popen(command, cwd=built / EXAMPLE, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() == f"Open {origin}\n"
            yield origin
        finally:
            server.terminate()


@contextmanager
def host_down(sandbox):
    sandbox.host.stop()
    try:
        yield
    finally:
        sandbox.host.start()


def test_the_lock_file_names_no_private_registry():
    packages = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    fetched = [each for name, each in packages.items() if "node_modules/" in name and not each.get("link")]
    assert fetched and all("integrity" in each for each in fetched)
    sources = [each["resolved"] for each in fetched if "resolved" in each]
    assert [url for url in sources if not url.startswith("https://registry.npmjs.org/")] == []


@pytest.mark.parametrize("name", ["vectors", "attestor"])
def test_the_sdk_reads_the_published_formats(built, name):
    node_tests(built, name)


@needs_shared
def test_the_sdk_verifies_real_quotes(built):
    node_tests(built, "quotes", PAKT_SGX_DATA=SHARED / "data/sgx")


def test_the_sdk_refuses_an_api_that_lies(built, sandbox, against):
    witness_key = load_key(sandbox.directory / "attestor/witness.key", create=False)
    node_tests(built, "lying", PAKT_WITNESS_KEY=witness_key.to_hex(), **against)


def test_the_sdk_trades_follows_and_disables(built, sandbox, against, tmp_path):
    access, token = tmp_path / "access.json", tmp_path / "token"
    scope = ["--tenant", "ts", "--for", "host", "--label-prefix", "ts/"]
    assert call_pakt("access", "issue", access, *scope, "--token-file", token).returncode == 0
    guarded = sandbox.start_api(host=sandbox.start_host("guarded", flags=["--access-file", access]))
    node_tests(built, "honest", PAKT_GUARDED_API_URL=guarded.url, PAKT_TOKEN=token.read_text(), **against)


def test_the_guide_runs_on_the_packed_sdk_in_an_empty_project(built, sandbox, api, tmp_path):
    tarball = run(built / SDK, "npm", "pack", "--ignore-scripts", "--pack-destination", tmp_path).strip()
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run(tmp_path, "npm", "install", f"./{tarball}", *QUIETLY)
    [guide] = re.findall(r"^```ts\n(.*?)^```", (ROOT / "docs/typescript.md").read_text(), re.M | re.S)
    # Compiling fails unless the types catch this.
    mistake = '// @ts-expect-error\n() => account.draft({ template: "balanced" });\n'
    (tmp_path / "guide.ts").write_text(guide + mistake)
    flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    tools = built / "node_modules"
    run(tmp_path, tools / ".bin/tsc", *flags, "--typeRoots", tools / "@types", "guide.ts")
    printed = run(tmp_path, "node", "guide.js", sandbox.profile_path, api.url, NODE_EXTRA_CA_CERTS=api.ca)
    assert re.search(r"Trade size cap: max \$100\n.*ACTIVATED 1-.*SIGNED_NOT_SUBMITTED 2-", printed, re.S)


def test_the_example_serves_no_key_and_no_other_site(app, sandbox):
    served = urlopen(f"{app}/config").read().decode()
    profile = json.loads(sandbox.profile_path.read_text())
    assert profile["witness_key"] in served
    assert profile["owner_key"] not in served and profile["proposer_key"] not in served
    for request, status in (
        (Request(f"{app}/fund", b"{}", {"Origin": "https://other.example"}), 403),
        (Request(f"{app}/config", headers={"Host": "other.example"}), 403),
        (Request(f"{app}/../server.js"), 404),
    ):
        with pytest.raises(HTTPError) as refused:
            urlopen(request)
        assert refused.value.code == status


def test_a_browser_drafts_signs_trades_is_refused_and_disables(app, api, sandbox, visit, wallet_of):
    assert api.url.startswith("https://")
    wallet = wallet_of(os.urandom(32))
    tab = visit(app, wallet, api.url)
    says(tab, "#enclave", "Verified in this browser", sandbox.pins.mrenclave[0].hex())

    tab.get_by_label("Account label").fill(MARKUP)
    click(tab, "Draft")
    says(tab, "#review", MARKUP, "Trade size cap: max $100", "only the API's word")
    says(tab, "#summary", "BTC")
    shown = tab.locator("#limits li").all_text_contents()
    tab.set_viewport_size(PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    wallet.rejects = True
    click(tab, "Sign with your wallet")
    says(tab, "#problem", "User rejected")
    wallet.rejects = False
    click(tab, "Sign with your wallet")
    says(tab, "#feed", "ACTIVATED 1-")
    assert wallet.signed[0]["message"]["limits"] == shown

    click(tab, "Buy")
    says(tab, "#result", "Bought 0.001 BTC")
    assert sandbox.venue.position(wallet.account.address, "BTC") == Decimal("0.001")
    tab.get_by_label("Size in BTC").fill("0.01")
    click(tab, "Buy")
    feed = [re.compile(r"^REFUSED_NOT_SIGNED 3-.*\$100"), re.compile("^SIGNED_NOT"), re.compile("^ACTIVATED")]
    expect(tab.locator("#feed li")).to_have_text(feed)

    with host_down(sandbox):
        tab.reload()
        says(tab, "#enclave", "not verified")
        tab.get_by_label("Account label").fill(MARKUP)
        click(tab, "Disable")
        says(tab, "#disabled", "The witness has disabled", MARKUP)
    assert [each["primaryType"] for each in wallet.signed] == ["Activation", "Disable"]
    assert tab.locator("img").count() == 0

    with tab.expect_request(f"{api.url}/v1/witness/GetStatus") as reminder:
        tab.reload()
    assert reminder.value.post_data_json["marks"]
    # The API takes a moment to find the host again.
    while (listed := tab.request.post(f"{api.url}/v1/ListAccounts", data={})).status == 503:
        tab.wait_for_timeout(100)
    accounts = listed.json()["accounts"]
    states = [each["state"] for each in accounts if each["account"]["label"] == MARKUP]
    assert states == ["ACCOUNT_STATE_DISABLED"]
