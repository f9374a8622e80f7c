"""A host and an attestor behind TLS and credentials, as real processes, with two tenants."""

import json
import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from coincurve import PrivateKey

from pakt import Fault, owner
from pakt_attestor import access as attestor_access
from pakt_attestor import server as attestor_server
from pakt_host import server as host_server
from pakt_host.access import HostAccess
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Remote
from pakt_proto.signing import address_of
from pakt_proto.v1 import attestor_service_pb2 as attestor_rpc
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1 import witness_service_pb2 as witness_rpc
from pakt_service.endpoints import make_endpoint
from pakt_service.listening import Listening
from pakt_service.rules import Public
from tests.kit import minimal, run_pakt
from tests.operations.operations_kit import (
    BUY,
    Authority,
    code_of,
    connect,
    eventually,
    is_ready,
    issue,
    new_trader,
    pakt_access,
    scrape,
    seen_through,
)
from tests.trading.actions import ask, ioc, order, signed

CONFIG = """
[attestor]
access_file = "attestor.json"
{shared}
[host]
access_file = "host.json"
attestor_ca = "ca.pem"
attestor_token_file = "upstream.token"
{shared}
"""
SHARED = """
tls_certificate = "server.pem"
tls_key = "server.key"
mtls_listen = "127.0.0.1:0"
client_ca = "ca.pem"
metrics_listen = "127.0.0.1:0"
"""


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    site = SimpleNamespace(directory=directory, authority=Authority(directory))
    site.ca, site.deployment = site.authority.path, sandbox.connection.deployment_id
    site.host_file, site.attestor_file = directory / "host.json", directory / "attestor.json"
    site.authority.issue("server")
    upstream = ["--for", "attestor", "witness", "--deployment", site.deployment.hex()]
    issue(site.attestor_file, "provider", *upstream, "--token-file", directory / "upstream.token")
    site.tokens = {
        name: issue(site.host_file, name, "--for", "host", "--label-prefix", f"{name}/")["token"]
        for name in ("acme", "bolt")
    }
    (directory / "pakt.toml").write_text(CONFIG.format(shared=SHARED))
    config = ["--config", directory / "pakt.toml"]
    site.attestor = sandbox.start_attestor("guarded-attestor", *config)
    site.host = sandbox.start_host("guarded-host", site.attestor, flags=config)
    with ExitStack() as stack:

        def dial(service, address, **access):
            endpoint = make_endpoint(address, ca=site.ca, **access)
            return stack.enter_context(closing(Remote(service, endpoint, peer="peer", timeout_secs=30)))

        site.dial = dial
        site.acme, site.bolt = (
            stack.enter_context(connect(sandbox, site.host.address, ca=site.ca, token=token))
            for token in site.tokens.values()
        )
        yield site


def context_code(host, trader):
    return code_of(host.GetExecutionContext, rpc.GetExecutionContextRequest(account_id=trader.account.id))


def test_only_these_rpcs_need_no_credential(sandbox, site):
    public = {"GetAttestation", "DisablePakt", "DisableAccount", "GetStatus", "AnnounceUpgrade"}
    stub = SimpleNamespace(deployment_id=b"", is_owners_new_disable=None)
    rules = {**HostAccess(stub, None, "").rules(), **attestor_access.rules(stub)}
    assert {name for name, rule in rules.items() if isinstance(rule, Public)} == public
    for service, party in [
        (services.PAKT, site.host),
        (services.WITNESS, site.attestor),
        (services.ATTESTOR, site.attestor),
    ]:
        assert set(service.methods_by_name) <= set(rules)
        for access in ({}, {"token": "pakt_" + "0" * 64}):
            remote = site.dial(service, party.address, **access)
            for method in service.methods:
                code = code_of(getattr(remote, method.name), method.input_type._concrete_class())
                assert (code == "unauthenticated") == (method.name not in public), method.name


def test_a_client_must_use_tls_and_trust_the_certificate(sandbox, site, tmp_path):
    for access in ({}, {"ca": Authority(tmp_path).path}):
        with pytest.raises(Fault, match="no answer from the host"):
            connect(sandbox, site.host.address, token=site.tokens["acme"], **access)


def test_a_tenant_can_neither_read_nor_spend_anothers_account(sandbox, site):
    theirs, own = new_trader(sandbox, site.acme, "acme/1"), new_trader(sandbox, site.bolt, "bolt/1")
    receipt = signed(ask(theirs, BUY)).receipt_id
    # Even with the owner's and the proposer's keys.
    account, root, intent = seen_through(site.bolt, theirs), theirs.root, theirs.action(BUY)
    ssz = theirs.account.context().activation.canonical_ssz
    for call in [
        account.context,
        lambda: account.propose(root, intent),
        lambda: account.check(root, intent),
        lambda: account.sign_digest(root, bytes(32), intent),
        lambda: account.receipt(receipt),
        lambda: list(account.receipts()),
        lambda: account.record_completion(receipt, event="filled"),
        lambda: owner.create_account(account),
        lambda: owner.export_key(account, theirs.sign),
        lambda: owner.activate(account, ssz, theirs.proposer, theirs.sign),
        lambda: site.bolt.host.PlanGatewayOrder(rpc.PlanGatewayOrderRequest(account_id=account.id)),
        lambda: site.bolt.host.EstimateGas(rpc.EstimateGasRequest(account_id=account.id)),
    ]:
        assert code_of(call) == "permission_denied"
    batch = [account.proposal(root, intent), own.account.proposal(own.root, own.action(BUY))]
    denied, allowed = site.bolt.propose_batch(batch)
    assert denied.code == "permission_denied" and allowed.signed
    assert len(list(theirs.account.receipts())) == 2


def test_scopes_by_owner_and_id_cover_accounts_made_on_another_host(sandbox, site):
    one, other = sandbox.add_trader(minimal()), sandbox.add_trader(minimal())
    for scope in (["--owner", one.user], ["--account", one.account.id.hex()]):
        token = issue(site.host_file, "solo", "--for", "host", *scope)["token"]
        host = site.dial(services.PAKT, site.host.address, token=token)
        eventually(lambda host=host: context_code(host, one) == "ok")
        assert context_code(host, other) == "permission_denied"


def test_revoking_needs_no_restart_and_a_damaged_file_admits_nobody(sandbox, site):
    issued = issue(site.host_file, "brief", "--for", "host", "--all-accounts")
    host = site.dial(services.PAKT, site.host.address, token=issued["token"])
    eventually(lambda: context_code(host, sandbox.trader) == "ok")
    whole, endpoint = site.host_file.read_text(), make_endpoint(site.host.address, ca=site.ca)
    assert issued["token"][5:] not in whole and site.host_file.stat().st_mode & 0o777 == 0o600
    site.host_file.write_text(whole[:50])
    try:
        eventually(lambda: not is_ready(endpoint))
        assert context_code(host, sandbox.trader) == "unauthenticated"
    finally:
        site.host_file.write_text(whole)
    eventually(lambda: context_code(host, sandbox.trader) == "ok")
    pakt_access("revoke", site.host_file, issued["id"])
    eventually(lambda: context_code(host, sandbox.trader) == "unauthenticated")


def test_mutual_tls_admits_only_listed_certificates(sandbox, site, tmp_path):
    def dial(pair):
        address = site.host.ready["mtls_address"]
        return site.dial(services.PAKT, address, certificate=pair[0], certificate_key=pair[1])

    listed, unlisted, foreign = *map(site.authority.issue, "ab"), Authority(tmp_path).issue("c")
    for pair in (foreign, listed):
        issue(site.host_file, "certified", "--for", "host", "--all-accounts", "--certificate", pair[0])
    host = dial(listed)
    eventually(lambda: context_code(host, sandbox.trader) == "ok")
    assert context_code(dial(unlisted), sandbox.trader) == "unauthenticated"
    assert context_code(dial(foreign), sandbox.trader) == "unavailable"
    assert context_code(dial((None, None)), sandbox.trader) == "unavailable"
    pakt_access("revoke", site.host_file, "--tenant", "certified")
    eventually(lambda: context_code(host, sandbox.trader) == "unauthenticated")


def test_a_witness_credential_covers_only_its_deployment_and_accounts(sandbox, site):
    mine, other = sandbox.trader.account.id, os.urandom(32)
    scope = ["--deployment", site.deployment.hex(), "--account", mine.hex()]
    token = issue(site.attestor_file, "auditor", "--for", "witness", *scope)["token"]
    witness = site.dial(services.WITNESS, site.attestor.address, token=token)

    def read(deployment, *accounts):
        lookups = [{"account_id": each} for each in accounts]
        request = witness_rpc.ReadAccountsRequest(deployment_id=deployment, lookups=lookups)
        return code_of(witness.ReadAccounts, request)

    eventually(lambda: read(site.deployment, mine) == "ok")
    assert read(site.deployment, mine, other) == read(other, mine) == "permission_denied"
    attestor = site.dial(services.ATTESTOR, site.attestor.address, token=token)
    assert code_of(attestor.GetEvidence, attestor_rpc.GetEvidenceRequest()) == "permission_denied"


def test_a_caller_over_its_rate_slows_nobody_else(sandbox, site):
    trader = new_trader(sandbox, site.acme, "acme/rate")
    token = issue(site.host_file, "slow", "--for", "host", "--all-accounts", "--rate", 1)["token"]
    host = site.dial(services.PAKT, site.host.address, token=token)
    eventually(lambda: context_code(host, trader) == "ok")
    assert "overloaded" in [context_code(host, trader) for _ in range(10)]
    signed(ask(trader, BUY))


def test_calls_without_a_credential_have_rates_too(site):
    host, witness = (
        site.dial(services.PAKT, site.host.address),
        site.dial(services.WITNESS, site.attestor.address),
    )
    for call, request in [
        (host.GetAttestation, rpc.GetAttestationRequest()),
        (witness.GetStatus, witness_rpc.GetStatusRequest()),
        (witness.AnnounceUpgrade, witness_rpc.AnnounceUpgradeRequest()),
    ]:
        assert any(code_of(call, request) == "overloaded" for _ in range(2000))
    assert code_of(site.acme.host.GetAttestation, rpc.GetAttestationRequest(challenge=bytes(32))) == "ok"


def test_the_witness_refuses_an_oversized_message(site):
    token_file = site.directory / "upstream.token"
    witness = site.dial(services.WITNESS, site.attestor.address, token_file=token_file)
    with pytest.raises(Fault, match=r"invalid_request: .* too large"):
        witness.OpenCommits(witness_rpc.OpenCommitsRequest(sealed_commits=bytes(32 * 2**20)))


@pytest.mark.parametrize("direct", [True, False])
def test_spent_rates_never_stop_an_owners_disable(sandbox, site, direct):
    trader = new_trader(sandbox, site.acme, "acme/disable")
    if direct:
        send = site.dial(services.WITNESS, site.attestor.address).DisableAccount
    else:
        send = site.dial(services.PAKT, site.host.address).DisablePakt
    request, message = owner.prepare_disable(trader.profile, clock=sandbox.clock)
    unsigned = rpc.DisablePaktRequest(disable=request)  # The witness's request has the same encoding.
    request.owner_signature = trader.sign(message)
    assert any(code_of(send, unsigned) == "overloaded" for _ in range(500))
    send(rpc.DisablePaktRequest(disable=request))
    assert code_of(ask, trader, BUY) == "pakt_not_active"
    # Sent again it stops nothing, and so is limited like any other call.
    assert any(code_of(send, rpc.DisablePaktRequest(disable=request)) == "overloaded" for _ in range(500))


def test_a_tenant_cannot_spend_anothers_evidence_budget(sandbox, tmp_path):
    tokens = [
        issue(tmp_path / "access", name, "--for", "host", "--label-prefix", name)["token"] for name in "ab"
    ]
    metered = attestor_server.Settings(
        sandbox.directory / "attestor", hyperliquid_url=sandbox.venue_server.url
    )
    with ExitStack() as stack:
        upstream = [make_endpoint(stack.enter_context(attestor_server.serve(metered, sandbox.clock)).address)]
        listening = Listening(access_file=tmp_path / "access")
        settings = host_server.Settings(sandbox.home.directory, upstream, upstream, listening)
        address = stack.enter_context(host_server.serve(settings, sandbox.clock)).server.address
        greedy, modest = (stack.enter_context(connect(sandbox, address, token=each)) for each in tokens)
        with pytest.raises(Fault, match=r"budget is spent: .* this caller's"):
            for _ in range(10):
                ask(new_trader(sandbox, greedy, "a"), BUY)
        for _ in range(2):
            signed(ask(new_trader(sandbox, modest, "b"), BUY))


def test_commands_use_tls_and_credentials(sandbox, site, tmp_path):
    def pakt(*arguments, status=0):
        done = run_pakt(*arguments, command=sandbox.command)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    trader, profile = new_trader(sandbox, site.acme, "acme/commands"), site.directory / "profile.json"
    (site.directory / "acme.token").write_text(site.tokens["acme"] + "\r\n", "utf-8-sig")
    trader.profile.changed(host_access={"ca": "ca.pem", "token_file": "acme.token"}).save(profile)
    assert pakt("--profile", profile, "attest", "verify", "--json").json["key_address"]
    assert (
        json.loads(pakt("--profile", profile, "receipts", "export").stdout.splitlines()[0])["sequence"] == 1
    )

    handover = ["deployment", "handover", "--from-dir", sandbox.home.directory, "--simulated"]
    handover += ["--dir", tmp_path / "replica", "--witness", site.attestor.address, "--witness-ca", site.ca]
    assert "unauthenticated" in pakt(*handover, status=3).stderr
    pakt(*handover, "--witness-token-file", site.directory / "upstream.token")


def test_metrics_count_and_neither_they_nor_logs_hold_secrets(sandbox, site):
    trader, before = new_trader(sandbox, site.acme, "acme/metrics"), scrape(site.host)
    signed(ask(trader, BUY))
    assert ask(trader, order(ioc(price="90000"))).refused
    stranger = site.acme.account(address_of(PrivateKey().public_key), "bolt/x")
    assert code_of(owner.create_account, stranger) == "permission_denied"
    after = scrape(site.host)
    for key, more in [
        (("pakt_decisions_total", "signed_not_submitted"), 1),
        (("pakt_decisions_total", "refused_not_signed"), 1),
        (("pakt_rpcs_total", "ProposeExecution", "ok"), 2),
        (("pakt_rpc_seconds_count", "ProposeExecution"), 2),
        (("pakt_rpcs_total", "CreateAccount", "permission_denied"), 1),
    ]:
        assert after[key] - before.get(key, 0) == more
    at_attestor = scrape(site.attestor)
    assert at_attestor["pakt_venue_weight_total", "mainnet"] > 0 and at_attestor["pakt_ready",] == 1

    logs = site.host.log.read_text() + site.attestor.log.read_text()
    lines = [json.loads(line) for line in logs.splitlines()]
    assert any("refused CreateAccount" in line["message"] for line in lines)
    secrets = [*site.tokens.values(), (site.directory / "upstream.token").read_text().strip()]
    secrets += [json.loads(path.read_text())["private_key"] for path in sandbox.directory.glob("*/*.key")]
    assert len(secrets) == 5
    assert not any(secret[5:] in f"{logs}{after}{at_attestor}" for secret in secrets)
