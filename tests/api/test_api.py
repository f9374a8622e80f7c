"""The API before real processes. They start once, so its tests share this module."""

import importlib
import os
import subprocess
import sys
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor, as_completed
from decimal import Decimal
from json import loads
from pathlib import Path

import jsonschema
import pytest

from pakt import drafting
from pakt_api import openapi, routes, server, streams
from pakt_api.drafting import Venue
from pakt_api.handlers import MAX_BODY_BYTES
from pakt_proto.faults import Code
from pakt_proto.rpc import services
from pakt_simulator.controls import kill, revive
from tests.api.api_kit import (
    PAGE,
    Caller,
    account_of,
    api_for,
    b64,
    pins_of,
    sign,
    signed_disable,
    signed_proposal,
)
from tests.kit import minimal
from tests.operations.operations_kit import code_of, eventually, issue, pakt_access
from tests.trading.actions import execute, ioc, order

PAKT = minimal(total_exposure_cap={"max_usd_micro": 500 * 10**6})
SELL = order(ioc(buy=False, reduce=True))


@pytest.fixture(scope="module")
def api(sandbox):
    with api_for(sandbox) as caller:
        yield caller


@pytest.fixture(scope="module")
def over_tls(sandbox):
    """The command itself."""
    return sandbox.start_api(tls=True, origins=[PAGE])


def conforming(name, reply):
    schemas = openapi.document()["components"]
    for schema in schemas["schemas"].values():
        schema.setdefault("additionalProperties", False)
    jsonschema.validate(reply, {"$ref": f"#/components/schemas/{name}", "components": schemas})
    return reply


def test_an_owner_and_an_agent_need_nothing_but_json(sandbox, api):
    trader = sandbox.add_trader(None)
    account = {"account": account_of(trader)}
    created = api.call("CreateAccount", account)
    keys = {
        "agent_key": b64decode(created["key_address"]).hex(),
        "master_key": trader.user,
        "attestor_key": sandbox.pins.attestor_key.hex(),
    }
    review = conforming("DraftPaktResponse", api.call("DraftPakt", {"draft": PAKT, "keys": keys}))
    trader.root = drafting.compile_draft(trader.with_own_keys(PAKT))[1].root
    assert review["pakt_root"] == trader.root.hex()

    to_prepare = {
        "canonical_ssz": b64(bytes.fromhex(review["canonical_ssz"])),
        "proposer": b64(trader.proposer),
    }
    token = api.call("GetActivationToken", account)
    prepared = api.call("PrepareActivation", pins_of(sandbox) | account | to_prepare | token)
    signature = sign(trader.profile.owner_key, prepared["typed_data"])
    activated = api.call(
        "ActivatePakt", {"activation": prepared["activation"] | {"owner_signature": signature}}
    )
    assert activated["decision"]["outcome"]["status"] == "ACTIVATED"

    context = api.call("GetExecutionContext", {"account_id": created["account_id"]})
    assert conforming("GetExecutionContextResponse", context)["context"]["pakt_root"] == b64(trader.root)
    statuses = [
        api.call("ProposeExecution", {"proposal": signed_proposal(api, trader, order(ioc(size=size)))})[
            "decision"
        ]["outcome"]["status"]
        for size in ("0.001", "0.01")
    ]
    assert statuses == ["SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED"]
    receipts = api.call("ListReceipts", {"selection": {"accountId": created["account_id"]}})
    assert len(conforming("ListReceiptsResponse", receipts)["page"]["records"]) == 3

    api.call("DisablePakt", signed_disable(api, trader))
    late = {"proposal": signed_proposal(api, trader, SELL)}
    assert api.fault("ProposeExecution", late)[:2] == (409, "pakt_not_active")


def test_a_generated_client_signs_an_order_that_the_venue_fills(sandbox, over_tls, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(
        Caller(over_tls.url, over_tls.ca).request("/openapi.json", None, "GET").data
    )
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    generate = "generate --path openapi.json --config config.json --meta none --fail-on-warning"
    generator = Path(sys.executable).with_name("openapi-python-client")
    subprocess.run([generator, *generate.split()], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(over_tls.ca))
    monkeypatch.setenv("NO_PROXY", "*")
    package, models, prepare, propose = (
        importlib.import_module(f"pakt_client{name}")
        for name in ("", ".models", ".api.preparation.prepare_proposal", ".api.host.propose_execution")
    )

    trader, now_ms = sandbox.add_trader(PAKT), sandbox.clock()
    leg = models.PreparedLeg(asset=0, is_buy=True, limit_px="60000", sz="0.001")
    buy = models.PreparedHyperliquidOrder(
        legs=[leg], nonce=str(now_ms), expires_after_ms=str(now_ms + 30_000)
    )
    request = models.PrepareProposalRequest(
        deployment_id=b64(sandbox.pins.deployment_id),
        account_id=b64(trader.account.id),
        pakt_root=b64(trader.root),
        intent=models.Intent(prepared_hyperliquid_order=buy),
    )
    with package.AuthenticatedClient(over_tls.url, token="any") as client:
        prepared = prepare.sync(client=client, body=request)
        body = models.ProposeExecutionRequest(proposal=prepared.proposal)
        assert propose.sync(client=client, body=body).error.code == "invalid_signature"
        body.proposal.proposer_signature = sign(trader.profile.proposer_key, prepared.typed_data.to_dict())
        outcome = propose.sync(client=client, body=body).decision.outcome

    assert sandbox.venue.exchange(loads(outcome.submission))["status"] == "ok"
    assert sandbox.venue.position(trader.user, "BTC") == Decimal("0.001")


def test_a_disable_reaches_the_witness_while_the_host_is_down(sandbox, over_tls):
    api, trader = Caller(over_tls.url, over_tls.ca), sandbox.add_trader(PAKT)
    kill(sandbox, "host")
    try:
        disable = signed_disable(api, trader)
        status, code, message = api.fault("DisablePakt", disable)
        assert (status, code) == (503, "unavailable")
        assert sandbox.host.address not in message
        assert api.call("witness/DisableAccount", disable, Authorization="Bearer")["acknowledgement"][
            "signature"
        ]
    finally:
        revive(sandbox, "host")
    assert code_of(trader.propose, trader.action(SELL)) == Code.PAKT_NOT_ACTIVE


def test_every_rpc_of_the_host_is_served_and_documented_but_not_the_witnesss_own(api):
    paths = api.request("/openapi.json", None, "GET").json()["paths"]
    assert {f"/v1/{method.name}" for method in services.PAKT.methods} < set(paths)
    assert len(paths) == sum(map(len, (routes.HOST, routes.WITNESS, routes.PREPARATION, routes.DRAFTING)))
    assert api.fault("witness/ReadReceipts")[:2] == (404, "not_found")


def test_the_callers_credential_is_forwarded_and_only_a_guarded_host_is_published(sandbox, monkeypatch):
    mine, other = sandbox.add_trader(PAKT), sandbox.add_trader(PAKT)
    file = sandbox.directory / "api-access.json"
    credential = issue(file, "acme", "--for", "host", "--account", mine.account.id.hex())
    token = credential["token"]
    guarded = sandbox.start_host("guarded", flags=["--access-file", file])
    own, foreign = ({"account_id": b64(each.account.id)} for each in (mine, other))
    # It listens on loopback all the same.
    monkeypatch.setattr(server, "is_loopback", lambda _: False)
    with api_for(sandbox, guarded.address) as api:
        assert api.call("GetExecutionContext", own, Authorization=f"Bearer {token}")
        assert api.fault("GetExecutionContext", own)[:2] == (401, "unauthenticated")
        assert api.fault("GetExecutionContext", own, Authorization="Bearer é")[:2] == (401, "unauthenticated")
        denied = api.fault("GetExecutionContext", foreign, Authorization=f"Bearer {token}")
        assert denied[:2] == (403, "permission_denied")

        # Enough for each caller's proposals to move to a stream, which must be that caller's own.
        proposal = {"proposal": signed_proposal(api, mine, order(ioc()))}
        callers = [
            ({"Authorization": f"Bearer {token}"}, 200),
            ({"Authorization": "Bearer x"}, 401),
            ({}, 401),
        ]
        for headers, status in callers * 12:
            assert api.request("/v1/ProposeExecution", proposal, **headers).status == status
        pakt_access("revoke", file, credential["id"])
        eventually(lambda: api.request("/v1/ProposeExecution", proposal, **callers[0][0]).status == 401)
    guarded.stop()
    with api_for(sandbox) as api:
        status, _, message = api.fault("GetExecutionContext", own)
        assert (status, "access_file" in message) == (503, True)
        assert api.call("witness/DisableAccount", signed_disable(api, mine))


def test_only_a_listed_page_may_call(sandbox, api):
    preflight = api.request("/v1/DisablePakt", None, "OPTIONS", Origin=PAGE)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, PAGE)
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert api.request("/v1/Nothing", Origin=PAGE).headers["Access-Control-Allow-Origin"] == PAGE

    trader = sandbox.add_trader(PAKT)
    disable = signed_disable(api, trader)
    for origin in (PAGE + ".evil.example", "null", api.url):
        reply = api.request("/v1/DisablePakt", disable, Origin=origin)
        assert (reply.status, reply.headers.get("Access-Control-Allow-Origin")) == (403, None)
    assert trader.account.head().active


@pytest.mark.parametrize(
    ("name", "body", "status", "cause"),
    [
        ("ProposeExecution", b"{", 400, "not valid JSON"),
        ("ProposeExecution", b"\xff", 400, "not valid JSON"),
        ("ProposeExecution", b"[]", 400, "must be a JSON object"),
        ("ProposeExecution", b"[" * 5000, 400, "nested more than"),
        ("ProposeExecution", b'{"proposal": {}, "proposal": {}}', 400, "twice"),
        ("ProposeExecution", {"proposel": {}}, 400, "proposel"),
        ("ProposeExecution", {"proposal": {"deadline_ms": "-1"}}, 400, "deadline_ms"),
        ("ProposeExecution", {"proposal": {"account_id": 7}}, 400, "account_id"),
        ("ProposeExecution", {"proposal": 7}, 400, "proposal"),
        ("CreateAccount", {"account": {"owner": "0x" + "ab" * 20}}, 400, "owner"),
        ("CreateAccount", {"account": {"label": "\ud800"}}, 400, "label"),
        ("ProposeBatch", {"proposals": [{}] * 20_000}, 400, "over 10000 values"),
        pytest.param("ProposeBatch", b" " * (MAX_BODY_BYTES + 1), 413, "over the limit", id="large"),
        ("ProposeBatch", iter([b" " * MAX_BODY_BYTES, b"{}"]), 413, "over the limit"),
        ("PrepareDisable", {}, 400, "deployment_id must be 32 bytes"),
        ("PrepareActivation", {"deployment_id": b64(bytes(32))}, 400, "proposer: required"),
        ("DraftPakt", {}, 400, "either template or draft"),
        ("DraftPakt", {"template": "pyproject.toml"}, 400, "template: must be one of"),
        ("DraftPakt", {"draft": {"allowed_markets": ["BTCC"]}}, 400, "did you mean BTC"),
        ("DraftPakt", {"template": "bot", "replaces": {"constraints": 1}}, 400, "version"),
        ("ListMarkets", {"limit": 0}, 400, "limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, name, body, status, cause):
    got = api.fault(name, body)
    assert got[:2] == (status, "invalid_request")
    assert cause in got[2]


def test_the_wrong_method_or_type_is_a_fault_too(api):
    assert api.fault("GetAttestation", Content_Type="text/plain")[:2] == (415, "invalid_request")
    reply = api.request("/v1/GetAttestation", None, "GET")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")
    conforming("ErrorResponse", reply.json())


def test_a_large_batch_and_its_large_answer_pass_whole(sandbox, api):
    trader = sandbox.add_trader(PAKT)
    proposals = [signed_proposal(api, trader, order(ioc(size="0.01")))] * 60
    results = api.call("ProposeBatch", {"proposals": proposals})["results"]
    assert [each["decision"]["outcome"]["status"] for each in results] == ["REFUSED_NOT_SIGNED"] * 60


def test_each_answer_on_a_stream_reaches_its_own_caller_through_a_restart_of_the_host(
    sandbox, api, monkeypatch
):
    streamed, response_in = [], streams.response_in
    monkeypatch.setattr(streams, "response_in", lambda reply: streamed.append(reply) or response_in(reply))
    trader = sandbox.add_trader(PAKT)
    proposals = [{"proposal": signed_proposal(api, trader, order(ioc()))} for _ in range(6)]

    def receipt_of(proposal):
        return api.call("ProposeExecution", proposal)["decision"]["receipt_id"]

    receipts = list(map(receipt_of, proposals))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(receipt_of, proposals * 5)) == receipts * 5
    assert streamed
    kill(sandbox, "host")
    assert api.fault("ProposeExecution", proposals[0])[:2] == (503, "unavailable")
    revive(sandbox, "host")
    eventually(lambda: api.request("/v1/ProposeExecution", proposals[0]).status == 200)
    assert list(map(receipt_of, proposals)) == receipts


def test_the_feed_and_the_list_of_accounts_are_served(sandbox, api):
    conforming("ListDecisionsResponse", api.call("ListDecisions"))
    listed = conforming("ListAccountsResponse", api.call("ListAccounts"))["accounts"]
    assert b64(sandbox.trader.account.id) in [each["account_id"] for each in listed]


def test_templates_and_markets(api):
    templates = conforming("ListTemplatesResponse", api.call("ListTemplates"))["templates"]
    assert [each["name"] for each in templates] == list(drafting.TEMPLATES)
    for each in templates:
        review = api.call("DraftPakt", {"template": each["name"], "deposit_usd": 2000})
        assert "placeholder keys" in review["summary"]["warnings"][0]
    markets = conforming("ListMarketsResponse", api.call("ListMarkets", {"query": "btc"}))["markets"]
    assert (markets[0]["name"], markets[0]["asset"]) == ("BTC", 0)


def test_stuck_lookups_are_bounded_and_delay_no_exit_or_disable(sandbox, monkeypatch):
    trader = sandbox.add_trader(PAKT)
    execute(trader, order(ioc()))
    for dex in ("second", "third"):
        sandbox.venue.add_dex(dex)
    asked, released, info = [], threading.Event(), sandbox.venue_server.routes["/info"]

    def stuck(request):
        asked.append(request)
        released.wait()
        return info(request)

    monkeypatch.setitem(sandbox.venue_server.routes, "/stuck/info", stuck)
    venue = Venue(sandbox.venue_server.url + "/stuck", False, weight_per_minute=60)
    with api_for(sandbox, venue=venue) as api, ThreadPoolExecutor(17) as pool:
        lookups = [pool.submit(api.request, "/v1/ListMarkets", {"query": "btc"}) for _ in range(17)]
        try:
            refused = next(as_completed(lookups)).result()
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            exited = api.call("ProposeExecution", {"proposal": signed_proposal(api, trader, SELL)})
            assert exited["decision"]["outcome"]["status"] == "SIGNED_NOT_SUBMITTED"
            api.call("DisablePakt", signed_disable(api, trader))
            assert not all(each.done() for each in lookups)
        finally:
            released.set()
        assert any(b"venue weight" in each.result().data for each in lookups)
    assert len(asked) == 3


def test_paging_through_other_dexes_leaves_weight_for_the_main_one(sandbox):
    for dex in ("one", "two"):
        sandbox.venue.add_dex(dex)
    with api_for(sandbox, venue=Venue(sandbox.venue_server.url, False, weight_per_minute=60)) as api:
        api.call("ListMarkets", {"query": "one:"})
        assert api.fault("ListMarkets", {"query": "two:"})[:2] == (429, "overloaded")
        assert api.call("DraftPakt", {"draft": {"allowed_markets": ["BTC"]}})["pakt_root"]
