"""Lists, polls and account tokens behind the host's access rules, all in this process."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from coincurve import PrivateKey

from pakt import Fault, aio, credentials, owner
from pakt_attestor import access as attestor_access
from pakt_host.access import HostAccess
from pakt_proto.limits import ACTIVATION_LIFETIME_MS, MAX_REQUEST_BYTES
from pakt_proto.rpc import services
from pakt_proto.signing import address_of, sign_digest
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1 import witness_service_pb2 as witness_rpc
from pakt_proto.v1.fleet_pb2 import ACCOUNT_STATE_ACTIVE, ACCOUNT_STATE_EXPIRED, AccountFilter
from pakt_service import credentials as access_file
from pakt_service import guard
from pakt_service.account_tokens import AccountTokens
from pakt_service.listening import Listening
from pakt_service.rules import Capacity, Scoped
from pakt_service.server import Server
from tests.kit import minimal
from tests.local_sandbox import LocalSandbox
from tests.operations.operations_kit import BUY, code_of, connect, eventually, issue, new_trader, pakt_access
from tests.trading.actions import ask, ioc, order, signed

POLLS = 6


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Its host has room for fewer calls than polls."""
    monkeypatch.setattr(guard, "POLLS_PER_TENANT", POLLS)
    with LocalSandbox(tmp_path / "sandbox") as sandbox, ExitStack() as stack:
        parties, file = sandbox.parties, tmp_path / "access.json"
        tokens = {
            name: issue(file, name, "--for", "host", "--label-prefix", f"{name}/")["token"]
            for name in ("acme", "bolt")
        }
        access = HostAccess(parties.host, parties.witness, "simulated", sandbox.clock)
        server = Server(
            Listening("127.0.0.1:0", access_file=file),
            {services.PAKT: parties.host},
            max_request_bytes=MAX_REQUEST_BYTES,
            rules=access.rules(),
            capacity=Capacity(calls=3, ordinary_calls=2),
            account_tokens=access.tokens,
        )
        server.start()
        stack.callback(server.stop)
        stack.callback(parties.host.fleet.close)

        def using(token):
            return stack.enter_context(connect(sandbox, server.address, token=token))

        acme, bolt = map(using, tokens.values())
        one, two = (new_trader(sandbox, acme, label) for label in ("acme/1", "acme/2"))
        yield SimpleNamespace(
            sandbox=sandbox,
            file=file,
            access=access,
            using=using,
            acme=acme,
            bolt=bolt,
            one=one,
            two=two,
            theirs=new_trader(sandbox, bolt, "bolt/1"),
        )


def labels(items):
    return [each.account.label for each in items]


def token_of(site, trader, **options):
    return credentials.issue_token(site.acme, trader.account.name, **options)


def listing_code(connection):
    return code_of(connection.host.ListAccounts, rpc.ListAccountsRequest())


def waiting_polls(site):
    return sum(map(len, list(site.sandbox.parties.host.fleet._arrivals._waiting.values())))


def poll(connection, cursor):
    return connection.host.ListDecisions(rpc.ListDecisionsRequest(cursor=cursor, wait_ms=20_000))


def test_neither_list_crosses_tenants(site):
    assert labels(site.acme.accounts()) == labels(site.acme.decisions()) == ["acme/1", "acme/2"]
    assert labels(site.bolt.accounts()) == labels(site.bolt.decisions()) == ["bolt/1"]
    borrowed = next(site.acme.decisions()).cursor
    assert labels(site.bolt.decisions(borrowed)) == ["bolt/1"]
    assert labels(site.acme.decisions(account_id=site.two.account.id)) == ["acme/2"]
    assert code_of(list, site.bolt.decisions(account_id=site.one.account.id)) == "permission_denied"
    assert code_of(credentials.issue_token, site.bolt, site.one.account.name) == "permission_denied"


def test_an_account_is_listed_with_its_latest_root_and_expiry(site):
    ends = site.sandbox.clock() // 1000 + 100
    site.two.activate(minimal() | {"valid_until": ends})
    one, two = site.acme.accounts()
    assert (one.pakt_root, one.expires_ms, one.key_address) == (
        site.one.root,
        0,
        site.one.profile.key_address,
    )
    assert (two.pakt_root, two.expires_ms, two.state) == (site.two.root, ends * 1000, ACCOUNT_STATE_ACTIVE)
    site.sandbox.clock.advance(101)
    assert [each.state for each in site.acme.accounts()] == [ACCOUNT_STATE_ACTIVE, ACCOUNT_STATE_EXPIRED]


def test_an_accounts_token_covers_that_account_alone(site):
    agent, other = site.using(token_of(site, site.one)), site.two.account
    receipt = signed(ask(site.two, BUY)).receipt_id
    assert labels(agent.accounts()) == labels(agent.decisions()) == ["acme/1"]
    account = agent.account(other.name.owner, other.name.label)
    assert code_of(list, account.receipts()) == "permission_denied"
    assert code_of(lambda: account.record_completion(receipt, event="open")) == "permission_denied"
    assert code_of(credentials.issue_token, agent, other.name) == "permission_denied"


def test_an_accounts_token_cannot_be_made_up(site):
    token, name = token_of(site, site.one), site.one.account.name
    issuer = access_file.read_access(site.file).credentials[0]
    with_only_the_file, with_only_the_secret = AccountTokens(), site.access.tokens
    with_only_the_file.secret = bytes(32)
    guessed = issuer.model_copy(update={"sha256": issuer.sha256[:6] + bytes(26)})
    salted_otherwise = issuer.model_copy(update={"salt": bytes(16)})
    for wrong in (
        with_only_the_file.issue(issuer, site.one.account.id, name, read_only=False),
        with_only_the_secret.issue(guessed, site.one.account.id, name, read_only=False),
        with_only_the_secret.issue(salted_otherwise, site.one.account.id, name, read_only=False),
        token[:-8],
        token[:20],
    ):
        assert listing_code(site.using(wrong)) == "unauthenticated"


def test_an_accounts_token_ends_with_its_revocation_or_its_issuers_scope(site):
    first, second = (site.using(token_of(site, each)) for each in (site.one, site.two))
    renewed = site.using(credentials.issue_token(first, site.one.account.name))

    def once_read():
        """An edit that follows the others, and so shows that they have been read."""
        probe = site.using(issue(site.file, "marker", "--for", "host", "--all-accounts")["token"])
        eventually(lambda: listing_code(probe) == "ok")

    pakt_access("revoke", site.file, "--account", site.one.account.id.hex())
    once_read()
    assert list(map(listing_code, (first, renewed, second))) == ["unauthenticated", "unauthenticated", "ok"]
    replacement = site.using(token_of(site, site.one))
    site.file.write_text(site.file.read_text().replace('"acme/"', '"acme/1"'))
    once_read()
    assert list(map(listing_code, (replacement, second))) == ["ok", "unauthenticated"]
    pakt_access("revoke", site.file, "--tenant", "acme")
    once_read()
    assert listing_code(replacement) == "unauthenticated"


def test_a_read_only_token_changes_nothing(site):
    reader = site.using(token_of(site, site.one, read_only=True))
    renewed = site.using(credentials.issue_token(reader, site.one.account.name, read_only=False))
    changing = {"GetActivationToken", "ActivatePakt", "RecordCompletion", "PlanGatewayOrder", "EstimateGas"}
    changing |= {"ProposeExecution", "ProposeBatch", "SignDigest"}
    scoped = {name: rule for name, rule in site.access.rules().items() if isinstance(rule, Scoped)}
    assert {name for name, rule in scoped.items() if not rule.only_reads} == changing
    receipt, name = signed(ask(site.one, BUY)).receipt_id, site.one.account.name
    for connection in (reader, renewed):
        account = connection.account(name.owner, name.label, proposer_key=site.one.profile.proposer_key)
        assert account.receipt(receipt).result.signed and owner.create_account(account)
        for change in [
            lambda account=account: account.record_completion(receipt, event="open"),
            lambda account=account: account.propose(site.one.root, site.one.action(BUY)),
            lambda account=account: owner.export_key(account, site.one.sign),
        ]:
            assert code_of(change) == "permission_denied"


def test_only_the_owners_consent_takes_a_token_to_another_account(site):
    agent, owner_key = site.using(token_of(site, site.one)), PrivateKey(site.one.profile.owner_key)

    def code(label, signer=owner_key, named_owner=owner_key, age_ms=0):
        name = agent.account(address_of(named_owner.public_key), label).name
        request, message = credentials.prepare_consent(agent, name)
        request.owner_signature = sign_digest(signer, message.digest())
        site.sandbox.clock.advance(age_ms / 1000)
        return code_of(agent.host.IssueCredential, request)

    stranger = PrivateKey()
    assert code("acme/1.r2") == "ok"
    assert code("acme/1.r2", signer=stranger) == "invalid_signature"
    assert code("acme/1.r2", signer=stranger, named_owner=stranger) == "permission_denied"
    assert code("bolt/2") == "permission_denied"
    assert code("acme/1.r2", age_ms=ACTIVATION_LIFETIME_MS + 1000) == "invalid_request"


def test_waiting_polls_take_no_room_from_other_calls(site):
    cursor = next(site.acme.decision_pages(from_now=True)).cursor
    with ThreadPoolExecutor(POLLS) as pool:
        try:
            polls = [pool.submit(poll, site.acme, cursor) for _ in range(POLLS)]
            eventually(lambda: waiting_polls(site) == POLLS or any(each.done() for each in polls))
            assert code_of(poll, site.acme, cursor) == "overloaded"
            signed(ask(site.theirs, BUY))
            owner.disable(site.two.profile.changed(deployment_id=site.acme.deployment_id), site.two.sign)
            assert not any(each.done() for each in polls)
            receipt = ask(site.one, order(ioc(buy=False, reduce=True))).receipt_id
            for each in polls:
                assert [entry.decision.receipt_id for entry in each.result(10).entries] == [receipt]
        finally:
            site.sandbox.parties.host.fleet.close()


def test_a_poll_gives_nothing_to_a_token_revoked_while_it_waited(site):
    agent = site.using(token_of(site, site.one))
    cursor = next(agent.decision_pages(from_now=True)).cursor
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(code_of, poll, agent, cursor)
        eventually(lambda: waiting_polls(site))
        pakt_access("revoke", site.file, "--account", site.one.account.id.hex())
        eventually(lambda: listing_code(agent) == "unauthenticated")
        signed(ask(site.one, BUY))
        assert waiting.result() == "unauthenticated"


def test_a_witness_credential_that_names_accounts_lists_only_those(site):
    parties = site.sandbox.parties
    deployment_id, rules = parties.host.deployment_id, attestor_access.rules(parties.witness)
    scope = ["--deployment", deployment_id.hex(), "--account", site.two.account.id.hex()]
    issue(site.file, "provider", "--for", "witness", *scope)
    credential = access_file.read_access(site.file).credentials[-1]
    asked = {"deployment_id": deployment_id, "filter": AccountFilter(all_accounts=True)}
    accounts = rules["ReadDirectory"].serve(credential, witness_rpc.ReadDirectoryRequest(**asked)).accounts
    entries = rules["ReadFeed"].serve(credential, witness_rpc.ReadFeedRequest(**asked)).entries
    assert labels(accounts) == labels(entries) == ["acme/2"]


def test_the_sdk_refuses_a_receipt_under_another_accounts_name(site, monkeypatch):
    page = site.acme.host.ListDecisions(rpc.ListDecisionsRequest())
    page.entries[0].account.CopyFrom(site.two.account.name)
    monkeypatch.setattr(site.acme.host, "ListDecisions", lambda _: page)
    with pytest.raises(Fault, match="another account's receipt"):
        list(site.acme.decisions())


def test_both_lists_under_asyncio(site):
    async def read():
        async with aio.Connection(site.acme) as connection:
            return [each async for each in connection.accounts()], [
                each async for each in connection.decisions()
            ]

    assert list(map(labels, asyncio.run(read()))) == [["acme/1", "acme/2"]] * 2


def test_listing_100_000_accounts_takes_flat_memory(site):
    parties, count = site.sandbox.parties, 100_000
    with parties.witness._store.write(parties.host.deployment_id) as scope:
        numbers = range(100, 100 + count)
        scope.sql.run_many(
            "INSERT INTO accounts (number, deployment, id, sequence) VALUES (?, ?, ?, 1)",
            [(number, scope.deployment, number.to_bytes(32)) for number in numbers],
        )
        scope.sql.run(
            """INSERT INTO listings SELECT number, deployment, id, zeroblob(20), CAST('acme/' || number AS BLOB),
            1, id, zeroblob(20), 0 FROM accounts WHERE number >= 100"""
        )
    assert labels(site.bolt.accounts()) == ["bolt/1"]
    # Of the witness, the host and the SDK together.
    blocks = [
        sys.getallocatedblocks() for index, _ in enumerate(site.acme.accounts()) if index % 10_000 == 9_999
    ]
    assert len(blocks) == 10 and max(blocks) - blocks[0] < 10_000
