"""Real processes and a real EVM: the SDK, the commands, receipts, and a restart."""

import json
from urllib.request import Request, urlopen

import jsonschema
import pytest

from pakt import gateway
from pakt.mcp.proposal_schema import proposal_schema
from pakt.mcp.server import tools_for
from pakt.mcp.session import Session
from pakt_proto.faults import Fault
from pakt_simulator.sandbox import Sandbox
from tests.drafting.draft_kit import BITCOIN_ADDRESSES, edited
from tests.ethereum.wallet_kit import FINALITY_SECS
from tests.kit import SHARED, USD, needs_shared, run_pakt
from tests.perps.perps_kit import Desk, production_stack


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), "usdt-gateway") as running:
        yield running


def mine(sandbox, raw_transaction):
    """As an agent would, over JSON-RPC."""

    def rpc(method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        with urlopen(Request(sandbox.summary()["ethereum_url"], body)) as reply:
            return json.load(reply)["result"]

    return rpc("eth_getTransactionReceipt", rpc("eth_sendRawTransaction", raw_transaction))


def signed(account, prepared):
    result = account.propose(prepared.pakt_root, prepared.intent)
    assert result.signed, result.reason
    return result.submission


def test_approve_confirm_order_and_mine_moves_exactly_the_approved_amount(sandbox):
    trader = sandbox.add_trader("usdt-gateway", kind="wallet")
    account, wallet, chain = trader.account, trader.profile.key_address, sandbox.ethereum

    approval = signed(account, gateway.prepare_approval(account, 100 * USD))
    assert chain.nonce(wallet) == 0, "nothing broadcasts it"
    assert mine(sandbox, approval)["status"] == "0x1"
    assert chain.allowance(wallet) == 100 * USD

    prepared = gateway.prepare_order(account, 100 * USD)
    order = signed(account, prepared)
    assert signed(account, prepared) == order
    receipt = mine(sandbox, order)
    assert (receipt["status"], receipt["from"]) == ("0x1", trader.user)
    assert (chain.token_balance(wallet), chain.allowance(wallet)) == (900 * USD, 0)
    assert chain.gateway.get_order(prepared.plan.order_id)["srcInfo"]["txHash"] == receipt["transactionHash"]


def test_the_commands_and_offline_verification(sandbox, tmp_path):
    def pakt(*arguments, stdin=None):
        return run_pakt("--profile", sandbox.profile_path, *arguments, stdin=stdin, command=sandbox.command)

    for action in ("approve", "order"):
        prepared = pakt("gateway", action, "99.5")
        done = pakt("propose", "-", "--json", stdin=prepared.stdout)
        assert (done.returncode, done.json["submission_type"]) == (0, "ethereum_raw_transaction")
        assert mine(sandbox, done.json["submission"])["status"] == "0x1"
    assert "99.5 USDT for about 0.00165367 BTC" in prepared.stderr
    sandbox.clock.advance(FINALITY_SECS)
    assert sandbox.trader.propose(gateway.prepare_approval(sandbox.trader.account, 101 * USD).intent).refused

    context = pakt("context").stdout
    assert "next_nonce: 2" in context and "orders come to 99.5 USDT in 24 hours" in context
    bad = pakt("gateway", "order", "1.0000001")
    assert bad.returncode == 2 and "at most 6 decimal places" in bad.stderr

    export = tmp_path / "receipts.jsonl"
    export.write_text(pakt("receipts", "export").stdout)
    verified = pakt("receipts", "verify", export)
    assert verified.returncode == 0, verified.stderr
    assert "2 signed" in verified.stdout and "1 refused" in verified.stdout


def test_a_restart_keeps_the_chain_the_plans_and_the_reservations(tmp_path):
    with Sandbox(tmp_path, "usdt-gateway") as first:
        account, wallet = first.trader.account, first.trader.profile.key_address
        first.ethereum.set_price("BTC", 50_000)
        first.ethereum.send(signed(account, gateway.prepare_approval(account, 60 * USD)))
        prepared = gateway.prepare_order(account, 60 * USD)
        root = first.ethereum.latest.state_root
    with (tmp_path / "ethereum.jsonl").open("a") as journal:
        journal.write('{"version": 1, "ti')
    with Sandbox(tmp_path) as second:
        account = second.trader.account
        assert second.ethereum.latest.state_root == root
        assert second.ethereum.send(signed(account, prepared)).succeeded
        assert second.ethereum.token_balance(wallet) == 940 * USD
        assert account.context().context.live_reservations == 2
    assert all(map(json.loads, (tmp_path / "ethereum.jsonl").read_text().splitlines()))


def test_the_mcp_tools(sandbox):
    trader = sandbox.add_trader("usdt-gateway", kind="wallet")
    with Session(trader.profile, sandbox.clock) as session:
        tools = tools_for(session)
        for tool in ("prepare_erc20_approval", "prepare_gateway_order"):
            prepared = tools.call(tool, {"amount": 40 * USD}).structured_content
            answer = tools.call("propose_execution", prepared["request"]).structured_content
            assert sandbox.ethereum.send(answer["submission"]).succeeded
        assert tools.call("get_receipt", {"receipt_id": answer["receipt_id"]}).is_error is False
    assert prepared["quote"].startswith("Order ")
    assert sandbox.ethereum.token_balance(trader.profile.key_address) == 960 * USD


@needs_shared
def test_requests_follow_the_published_schema(sandbox):
    agreed = json.loads((SHARED / "examples/propose_execution.schema.json").read_text())
    account = sandbox.trader.account
    approval = gateway.prepare_approval(account, 50 * USD).request()
    jsonschema.validate(approval, proposal_schema())
    del approval["intent"]["approval"]["prepared_at_ms"]
    for request in (approval, gateway.prepare_order(account, 50 * USD).request()):
        jsonschema.validate(request, agreed)
        jsonschema.validate(request, proposal_schema())


@pytest.mark.parametrize("gas", [gateway.Gas(), gateway.Gas(70_000, 10**9, 10**8)])
def test_a_refused_approval_is_decided_afresh_when_asked_again_and_replayed_when_retried(tmp_path, gas):
    draft = edited("usdt-gateway", rate_limit={"max_actions": 1})
    desk = Desk(production_stack(tmp_path), draft)

    def propose(prepared):
        return desk.account.propose(prepared.pakt_root, prepared.intent)

    assert propose(gateway.prepare_approval(desk.account, 10 * USD, gas)).signed
    first = gateway.prepare_approval(desk.account, 20 * USD, gas)
    refused = propose(first)
    assert refused.violated == ["rate_limit"]
    desk.wait(3600)
    again = gateway.prepare_approval(desk.account, 20 * USD, gas)
    approved = propose(again)
    assert approved.signed and (propose(first), propose(again)) == (refused, approved)


def test_a_host_cannot_swap_the_order_for_another_that_the_pakt_allows(sandbox, monkeypatch):
    account = sandbox.trader.account
    honest = account.connection.host.PlanGatewayOrder

    def larger(request):
        request.terms.amount *= 2
        return honest(request)

    monkeypatch.setattr(account.connection.host, "PlanGatewayOrder", larger)
    with pytest.raises(Fault, match="another order than the one that was asked for"):
        gateway.prepare_order(account, 50 * USD)


def test_preparing_names_what_is_missing(sandbox):
    with pytest.raises(Fault, match="needs an Ethereum Pakt"):
        gateway.prepare_order(sandbox.add_trader("balanced").account, USD)
    two = edited("usdt-gateway", bitcoin_recipients={"addresses": BITCOIN_ADDRESSES[:2]})
    with pytest.raises(Fault, match="name the recipient, one of 1A1z"):
        gateway.prepare_order(sandbox.add_trader(two, kind="wallet").account, USD)


def test_the_host_does_not_choose_the_recipient(sandbox, monkeypatch):
    draft = edited("usdt-gateway", bitcoin_recipients={"addresses": BITCOIN_ADDRESSES[:2]})
    account = sandbox.add_trader(draft, kind="wallet").account
    honest = account.connection.host.GetExecutionContext

    def only_one(request):
        response = honest(request)
        response.context.facts["bitcoin_recipients"] = BITCOIN_ADDRESSES[1]
        return response

    monkeypatch.setattr(account.connection.host, "GetExecutionContext", only_one)
    with pytest.raises(Fault, match="name the recipient"):
        gateway.prepare_order(account, 100 * USD)
