"""What the MCP server publishes, and its tools for drafting and proposing."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pakt import drafting, timeline
from pakt.mcp.server import tools_for
from pakt.mcp.session import Session
from pakt_simulator.trader import leg
from tests.kit import BTC, SHARED, asset, needs_shared
from tests.perps.perps_kit import mcp_tools, triggers_of

OPEN = {"market": "BTC", "side": "long", "size_usd": 50, "leverage": 10, "reason": "test"}


@pytest.fixture(scope="module")
def tools(sandbox):
    with mcp_tools(sandbox.command, sandbox.profile_path, mode="legacy") as connected:
        yield connected


def buy(sandbox, size="0.001"):
    return {"pakt_root": sandbox.trader.root.hex(), "intent": sandbox.trader.order(leg(BTC, size, 60_000))}


def receipts(sandbox):
    return len(list(sandbox.trader.account.receipts()))


def test_hints_and_instructions(tools):
    listed = tools.listed()
    reads = ["list_pakt_templates", "draft_pakt", "list_hyperliquid_perp_markets", "get_execution_context"]
    reads += ["get_receipt", "get_timeline", "check_execution"]
    reads += [f"perps_get_{what}" for what in ("market", "position", "account", "funding_history")]
    reads += [f"perps_get_{what}" for what in ("orders", "fills", "candles", "order_book")]
    trades = [
        "perps_open_position",
        "perps_close_position",
        "perps_adjust_stop_loss",
        "perps_cancel_stop_loss",
        "perps_set_take_profit",
        "perps_cancel_take_profit",
        "perps_cancel_orders",
        "perps_adjust_isolated_margin",
    ]
    expected = dict.fromkeys(reads, (True, False)) | dict.fromkeys(
        [*trades, "propose_execution"], (False, True)
    )
    for name, wanted in (expected | {"record_execution_completion": (False, False)}).items():
        hints = listed[name].annotations
        assert (hints.read_only_hint, hints.destructive_hint) == wanted, name
    for tool in listed.values():
        Draft202012Validator.check_schema(tool.input_schema)
        assert tool.description
    assert "Never route round a refusal" in tools.client.instructions


@needs_shared
def test_propose_execution_publishes_the_agreed_schema_only_widened(tools):
    def unordered(text):
        return json.loads(text, object_hook=lambda o: o | {"required": set(o.get("required", ()))})

    def without_64_bit_bounds(text):
        return json.dumps(json.loads(text)).replace(f'"maximum": {2**64 - 1}, ', "")

    agreed = unordered(
        without_64_bit_bounds((SHARED / "examples/propose_execution.schema.json").read_bytes())
    )
    published = unordered(json.dumps(tools.listed()["propose_execution"].input_schema))
    added = published["properties"]["intent"]["oneOf"].pop(0)
    assert added["properties"]["kind"]["const"] == "hyperliquid_action" and "kind" in added["required"]
    approval = agreed["properties"]["intent"]["oneOf"][0]["properties"]["approval"]["properties"]
    approval["amount"]["minimum"] = 0
    approval["prepared_at_ms"] = approval["nonce"] | {"default": 0}
    order = published["properties"]["intent"]["oneOf"][2]["properties"]["order"]["properties"]
    _, order["vault_address"] = order["vault_address"]["anyOf"]
    assert published == agreed


def test_a_client_that_validates_can_reset_an_approval_and_send_an_action(sandbox, tools):
    validator, trader = Draft202012Validator(tools.listed()["propose_execution"].input_schema), sandbox.trader
    terms = {"nonce": 0, "gasLimit": 60_000, "maxFeePerGas": 1, "maxPriorityFeePerGas": 1}
    for amount in (0, -1):
        intent = {"kind": "prepared_erc20_approval", "approval": {"amount": amount, **terms}}
        assert validator.is_valid({"pakt_root": trader.root.hex(), "intent": intent}) == (amount == 0)
    for action in (
        {"type": "updateLeverage", "asset": BTC, "isCross": False, "leverage": 2},
        {"type": "cancelByCloid", "cancels": [{"asset": BTC, "cloid": "0x" + "00" * 16}], "f": True},
        {"type": "scheduleCancel"},
        {"type": "updateIsolatedMargin", "asset": BTC, "isBuy": True, "ntli": -1_000_000},
    ):
        intent = trader.action(action) | {"vault_address": "0x" + "ab" * 20}
        validator.validate({"pakt_root": trader.root.hex(), "intent": intent})
        refusal = tools.error("check_execution", pakt_root=trader.root.hex(), intent=intent)
        assert "sub_account" in [each["kind"] for each in refusal["violations"]]


def test_check_propose_record_and_read_back(sandbox, tools):
    request, before = buy(sandbox), receipts(sandbox)
    Draft202012Validator(tools.listed()["propose_execution"].input_schema).validate(request)
    assert tools.call("get_execution_context")["pakt_root"] == request["pakt_root"]
    checked = tools.call("check_execution", **request)
    assert (
        checked.keys().isdisjoint({"signature", "submission", "receipt_id"}) and receipts(sandbox) == before
    )

    signed = tools.call("propose_execution", **request)
    assert signed["status"] == "SIGNED_NOT_SUBMITTED" and tools.call("propose_execution", **request) == signed
    assert sandbox.venue.position(sandbox.trader.user, "BTC") == 0
    assert "filled" in sandbox.venue.exchange(signed["submission"])["response"]["data"]["statuses"][0]

    reason = "line one\n2027  close  signed\x1b[2J"
    tools.call("record_execution_completion", receipt_id=signed["receipt_id"], event="open", reason=reason)
    receipt = tools.call("get_receipt", receipt_id=signed["receipt_id"])
    assert (receipt["signature"], receipt["reported"][0]["reason"]) == (signed["signature"], reason)
    assert all(line.isprintable() for line in timeline.lines(receipt))


@pytest.mark.parametrize("tool", ["propose_execution", "check_execution"])
def test_a_refusal_is_an_error_with_rule_limit_and_actual(sandbox, tools, tool):
    (violation,) = tools.error(tool, **buy(sandbox, "0.002"))["violations"]
    assert (violation["kind"], violation["limit"], violation["actual"]) == (
        "trade_size_cap",
        "100000000",
        "120000000",
    )


def test_drafting(sandbox, tools):
    assert [each["name"] for each in tools.call("list_pakt_templates")["templates"]] == list(
        drafting.TEMPLATES
    )
    assert tools.call("draft_pakt", template="balanced")["pakt_root"] == sandbox.trader.root.hex()
    config = {"allowed_markets": ["xyz:TSLA"], "max_leverage": 2}
    bundle = tools.call("draft_pakt", draft=config)
    assert bundle["draft"] == sandbox.trader.with_own_keys(sandbox.draft(config))
    assert tools.call("draft_pakt", draft=bundle["draft"])["pakt_root"] == bundle["pakt_root"]


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif type(value) in (int, float):
        yield value


def test_no_schema_or_result_holds_a_number_that_javascript_would_round(sandbox, tools):
    draft = drafting.with_keys_of(sandbox.draft("balanced"), sandbox.trader.profile) | {
        "valid_until": 2**64 - 1
    }
    bundle = tools.call("draft_pakt", draft=draft)
    published = [tool.input_schema for tool in tools.listed().values()]
    results = [bundle, tools.call("list_pakt_templates"), tools.call("get_execution_context")]
    assert max(map(abs, numbers_in([published, results]))) < 2**53
    assert tools.call("draft_pakt", draft=bundle["draft"])["pakt_root"] == bundle["pakt_root"]


def test_bent_arguments_mean_what_straight_ones_do(sandbox, tools):
    config = {"allowed_markets": ["BTC"], "max_leverage": 2}
    root = tools.call("draft_pakt", draft=config)["pakt_root"]
    for bent in (json.dumps(config), config | {"max_leverage": 2.0}):
        assert tools.call("draft_pakt", draft=bent)["pakt_root"] == root
    assert tools.call("prepare_pakt_activation", draft=json.dumps(config))["status"] == "AWAITING_OWNER"
    for assets in ("[1]", ["1"], [1.0]):
        assert [each["name"] for each in tools.call("get_execution_context", assets=assets)["markets"]] == [
            "ETH"
        ]

    request = buy(sandbox)
    straight = tools.call("check_execution", **request)
    order = request["intent"]["order"]
    order |= {"nonce": str(order["nonce"]), "expires_after_ms": float(order["expires_after_ms"])}
    order["legs"][0] |= {"asset": "0", "is_buy": "true", "limit_px": 60_000.0, "sz": 0.001}
    for intent in (request["intent"], json.dumps(request["intent"])):
        assert tools.call("check_execution", pakt_root=request["pakt_root"], intent=intent) == straight


def test_listing_markets(tools):
    first = tools.call("list_hyperliquid_perp_markets", query="xyz:", limit=2)
    rest = tools.call("list_hyperliquid_perp_markets", query="xyz:", cursor=first["next_cursor"])
    markets = {each["name"]: each for each in first["markets"] + rest["markets"]}
    assert (len(markets), rest["next_cursor"]) == (5, None)
    assert markets["xyz:TSLA"]["asset_ref"] == asset(110_001)
    assert markets["xyz:HOOD"]["asset_ref"] is None and "isolated" in markets["xyz:HOOD"]["unsupported"]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("perps_open_position", OPEN | {"stop_loss": 58_000}, "stop_loss: unknown field"),
        ("perps_open_position", OPEN | {"size_usd": "NaN"}, "size_usd"),
        ("perps_open_position", OPEN | {"size_usd": True}, "size_usd"),
        ("perps_open_position", OPEN | {"size_usd": -5}, "size_usd"),
        ("perps_open_position", OPEN | {"size_usd": 5}, "minimum of $10"),
        ("perps_open_position", OPEN | {"stop_loss_price": 0}, "stop_loss_price: must be more than 0"),
        ("perps_open_position", OPEN | {"side": "buy"}, "side"),
        *(
            ("perps_open_position", OPEN | {"leverage": unclear}, "leverage")
            for unclear in (2.5, "2.5", True, "true", "3x", "", "0", "[3]", 1e300, "9" * 5000)
        ),
        ("perps_get_funding_history", {"market": "BTC", "hours": "169"}, "hours"),
        ("prepare_erc20_approval", {"amount": 2**64}, "amount"),
        ("prepare_erc20_approval", {"amount": str(2**64)}, "amount"),
        ("prepare_erc20_approval", {"amount": float(2**60)}, "amount"),
        ("draft_pakt", {"draft": '{"allowed_markets": ["BTC"]'}, "not valid JSON"),
        ("draft_pakt", {"draft": '{"max_leverage": 1, "max_leverage": 9}'}, "twice"),
        ("perps_open_position", OPEN | {"reason": " "}, "reason"),
        ("perps_open_position", OPEN | {"reason": "é" * 1001}, "2000 bytes"),
        ("perps_open_position", OPEN | {"market": "BTCC"}, "did you mean BTC?"),
        ("perps_close_position", {"market": "ETH", "reason": "test"}, "no ETH position"),
        ("perps_adjust_stop_loss", {"market": "ETH", "new_stop_loss_price": 1}, "no ETH position"),
        ("perps_get_funding_history", {"market": "BTC", "hours": 169}, "hours"),
        ("draft_pakt", {"template": "pyproject.toml"}, "template: must be one of"),
        ("draft_pakt", {}, "either template or draft"),
        ("propose_execution", {"pakt_root": "0x", "intent": {}}, "pakt_root"),
        ("withdraw", {}, "no tool named withdraw"),
    ],
)
def test_bad_input_names_its_cause_and_signs_nothing(sandbox, tools, tool, arguments, cause):
    before = receipts(sandbox)
    error = tools.error(tool, **arguments)["error"]
    assert error["code"] == "invalid_request" and cause in error["message"]
    assert receipts(sandbox) == before


def test_the_manuals_example(sandbox, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    sandbox.add_trader("perps-agent").profile.save(tmp_path / "profile.json")
    monkeypatch.chdir(tmp_path)
    exec(manual.partition("```python\n")[2].partition("```")[0], {})
    assert capsys.readouterr().out == "filled covered\n"


@pytest.mark.parametrize("kind", ["wallet", "unified"])
def test_other_kinds_of_account(sandbox, kind):
    trader = sandbox.add_trader("perps-agent", kind="wallet" if kind == "wallet" else "delegated")
    if kind == "unified":
        sandbox.venue.set_account_mode(trader.user, kind)
    with Session(trader.profile, sandbox.clock) as session:
        assert (
            session.perps.open_position("ETH", "short", 100, 2, 3100, reason="test").protection == "covered"
        )
        account = session.perps.get_account()
    assert (account.address, account.exposure_usd) == (
        trader.user,
        -3000 * sandbox.venue.position(trader.user, "ETH"),
    )
    assert account.equity_usd == sandbox.venue.equity(trader.user)
    assert account.margin_used_usd == sandbox.venue.margin_used(trader.user)


def test_a_client_that_leaves_mid_write_does_not_cut_it_short(sandbox, tmp_path):
    trader = sandbox.add_trader("perps-agent")
    trader.profile.save(tmp_path / "profile.json")
    sandbox.venue.queue_fills(["0.5"])
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    call = {"name": "perps_open_position", "arguments": OPEN | {"leverage": 3, "stop_loss_price": 58_000}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    command = [*sandbox.command, "--profile", tmp_path / "profile.json", "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(
            *(json.dumps({"jsonrpc": "2.0", **each}) for each in messages),
            sep="\n",
            file=server.stdin,
            flush=True,
        )
        while not sandbox.venue.position(trader.user, "BTC"):
            assert server.poll() is None
            time.sleep(0.001)
        server.terminate()
    assert triggers_of(sandbox.venue, trader.user) == [("Stop Market", 58_000)]


def test_a_server_started_while_the_host_is_down_recovers(sandbox):
    sandbox.host.stop()
    with Session(sandbox.trader.profile, sandbox.clock) as session:
        server = tools_for(session)
        assert server.call("get_execution_context", {}).structured_content["error"]["retry"] == "wait"
        sandbox.host.start()
        assert not server.call("get_execution_context", {}).is_error
