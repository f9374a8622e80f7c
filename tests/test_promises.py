"""The six promises, on real processes. tests/hostile explores them at random."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from coincurve import PrivateKey
from eth_account import Account

from pakt import Fault, drafting, owner
from pakt.connection import Connection
from pakt.intents import parse_intent
from pakt_host.supervisor import Supervisor
from pakt_proto.receipts import receipt_hash
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1 import witness_service_pb2 as witness_rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.deployment_pb2 import KeyExport
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest, Step
from pakt_proto.v1.receipt_pb2 import SignedReceipt
from tests.kit import ETH, USD, balanced, minimal
from tests.trading.actions import ask, ioc, order, refused, signed

BUY = order(ioc())


class OwnHost:
    """A host's operator driving a clone of the enclave by hand."""

    def __init__(self, sandbox, trader):
        self.sandbox, self.trader = sandbox, trader
        self.enclave = Supervisor(*sandbox.home.load())
        address = Endpoint(sandbox.attestor.address)
        self.witness = Remote(services.WITNESS, address, peer="witness", timeout_secs=30)
        self.attestor = Remote(services.ATTESTOR, address, peer="attestor", timeout_secs=30)

    def state(self):
        request = witness_rpc.ReadAccountsRequest(
            deployment_id=self.sandbox.connection.deployment_id,
            lookups=[{"account_id": self.trader.account.id}],
        )
        return self.witness.ReadAccounts(request).accounts[0].sealed_state

    def sealed_commit(self, state, skew_ms=0):
        account = self.trader.account
        proposal = account.proposal(self.trader.root, self.trader.action(BUY, lifetime_ms=60_000))
        batch = Batch(
            epoch=self.sandbox.connection.enclave.witness.epoch,
            steps=[Step(account_id=account.id, sealed_state=state, proposal=proposal, refreshed=True)],
        )
        while True:
            batch.time_ms = self.sandbox.clock() + skew_ms
            result = self.enclave.call(EnclaveRequest(batch=batch)).batch
            if result.sealed_commits:
                return result.sealed_commits
            needs = result.results[0].needs
            assert needs, result
            request = GetEvidenceRequest(needs=needs)
            batch.queries.extend(need.query for need in needs)
            batch.evidence.extend(each.signed for each in self.attestor.GetEvidence(request).results)

    def open(self, sealed):
        request = witness_rpc.OpenCommitsRequest(
            deployment_id=self.sandbox.connection.deployment_id, sealed_commits=sealed
        )
        return self.witness.OpenCommits(request).results[0]

    def close(self):
        for each in (self.enclave, self.witness, self.attestor):
            each.close()


def test_promise_1_no_blind_signature(sandbox):
    trader = sandbox.add_trader("balanced")
    account, host = trader.account, sandbox.connection.host

    def send(proposal):
        return host.ProposeExecution(rpc.ProposeExecutionRequest(proposal=proposal))

    stranger = sandbox.connection.account(trader.profile.owner, proposer_key=PrivateKey().secret)
    with pytest.raises(Fault, match="invalid_signature"):
        stranger.propose(trader.root, trader.action(BUY))

    edited = account.proposal(trader.root, trader.action(BUY))
    edited.intent = parse_intent(trader.action(order(ioc(buy=False)))).SerializeToString()
    with pytest.raises(Fault, match="invalid_signature"):
        send(edited)

    with_unknown_field = parse_intent(trader.action(BUY))
    with_unknown_field.hyperliquid_action.MergeFromString(b"\xf8\x01\x01")
    with pytest.raises(Fault, match="a field that this enclave does not know"):
        trader.propose(with_unknown_field)

    with pytest.raises(Fault, match="pakt_not_active"):
        account.propose(bytes(32), trader.action(BUY))

    late = account.proposal(trader.root, trader.action(BUY, lifetime_ms=600_000))
    sandbox.clock.advance(61)
    with pytest.raises(Fault, match="deadline_ms passed"):
        send(late)
    assert len(list(account.receipts())) == 1


def test_promise_1_only_the_owner_activates_and_only_what_they_signed(sandbox):
    trader = sandbox.add_trader(None)
    small, large = (
        drafting.compile_draft(trader.with_own_keys(draft))[1] for draft in (balanced(), minimal())
    )

    def attempt(sign=trader.sign, **edits):
        activation, message = owner.prepare_activation(trader.account, small.canonical_ssz, trader.proposer)
        activation.owner_signature = sign(message)
        for name, value in edits.items():
            setattr(activation, name, value)
        return owner.submit_activation(trader.account, activation)

    for says, arguments in [
        ("not signed by the owner", {"sign": owner.key_signer(PrivateKey().secret)}),
        ("not signed by the owner", {"proposer": b""}),
        ("not signed by the owner", {"canonical_ssz": large.canonical_ssz, "pakt_root": large.root}),
        ("canonical_ssz has the root", {"canonical_ssz": large.canonical_ssz}),
    ]:
        with pytest.raises(Fault, match=says):
            attempt(**arguments)
    assert attempt().status == "ACTIVATED"


def test_promise_2_limits_hold_jointly(sandbox):
    trader = sandbox.add_trader(balanced(equity_floor={"floor_usd_micro": 99 * USD}), deposit=100)
    sandbox.venue.set_position(trader.user, "BTC", "0.0005")
    wishes = [ioc(price="60100"), ioc(size="0.0015", price="59900", buy=False), ioc(ETH, "0.03", "3005")] * 3
    results = [ask(trader, order(wish), lifetime_ms=600_000) for wish in wishes]
    hoard = [result.submission for result in results if result.signed]
    assert 3 <= len(hoard) < len(wishes)
    assert all(result.outcome.retry_after_ms for result in results if result.refused)

    for ordering in itertools.permutations(hoard):
        for fractions in itertools.product(["1", "0.5", "0"], repeat=len(hoard)):
            venue = sandbox.venue.copy()
            for submission, fraction in zip(ordering, fractions, strict=True):
                venue.set_fill(fraction, at_limit=True)
                assert venue.exchange(submission)["status"] == "ok"
                equity = venue.equity(trader.user)
                exposure = sum(
                    abs(venue.position(trader.user, coin)) * venue.mark(coin) for coin in ("BTC", "ETH")
                )
                assert exposure <= 3 * equity and equity >= 99
                assert venue.margin_used(trader.user) <= equity * Decimal("0.8")


def test_promise_2_holds_when_requests_race(sandbox):
    trader = sandbox.add_trader(minimal(total_exposure_cap={"max_usd_micro": 300 * USD}))

    def attempt(_):
        try:
            return ask(trader, BUY, lifetime_ms=600_000).signed
        except Fault as fault:
            assert fault.code == "account_proof_in_progress"
            return False

    with ThreadPoolExecutor(8) as pool:
        raced = sum(pool.map(attempt, range(16)))
    assert raced + sum(map(attempt, range(6))) == 5


def test_promise_3_no_rollback(sandbox):
    trader = sandbox.add_trader(minimal(rate_limit={"max_actions": 1}))
    with closing(OwnHost(sandbox, trader)) as own:
        unused = own.state()
        fork = own.sealed_commit(unused)
        signed(ask(trader, BUY))

        # Neither a clone's fork, an old state nor a fast clock opens.
        for sealed, code in [
            (fork, "state_conflict"),
            (own.sealed_commit(unused), "state_conflict"),
            (own.sealed_commit(own.state(), skew_ms=8_000), "clock_skew"),
        ]:
            result = own.open(sealed)
            assert (result.fault.code, result.answer) == (code, b"")
        with pytest.raises(Fault, match="not sealed by this deployment"):
            own.open(fork[:-1] + bytes([fork[-1] ^ 1]))

        for party in (sandbox.attestor, sandbox.host):
            party.kill()
            party.start()
        refused(ask(trader, BUY), "rate_limit")
        trader.activate(minimal(rate_limit={"max_actions": 1}))
        refused(ask(trader, BUY), "rate_limit")

        sandbox.clock.advance(71)
        trader.disable()
        assert own.open(own.sealed_commit(own.state())).fault.code == "pakt_not_active"


def test_promise_3_a_disable_voids_a_withheld_activation(sandbox):
    trader = sandbox.add_trader("balanced")
    looser = drafting.compile_draft(trader.with_own_keys(minimal()))[1]
    withheld, message = owner.prepare_activation(trader.account, looser.canonical_ssz, trader.proposer)
    withheld.owner_signature = trader.sign(message)
    trader.disable()
    with pytest.raises(Fault, match="pakt_not_active"):
        owner.submit_activation(trader.account, withheld)
    sandbox.clock.advance(0.01)
    trader.activate(balanced())
    signed(ask(trader, BUY))


def test_promise_4_nothing_released_is_unrecorded(sandbox):
    trader = sandbox.add_trader("balanced")
    answers = [ask(trader, BUY), ask(trader, order(ioc(size="1")))]
    batch = [trader.account.proposal(trader.root, trader.action(BUY)) for _ in range(3)]
    answers += sandbox.connection.propose_batch(batch)
    entries = list(trader.account.receipts())
    assert [entry.result for entry in entries[1:]] == answers
    assert [entry.receipt.sequence for entry in entries] == [1, 2, 3, 4, 5, 6]
    hashes = [receipt_hash(SignedReceipt.FromString(entry.record.answer).receipt) for entry in entries]
    assert [entry.receipt.previous for entry in entries] == [b"", *hashes[:-1]]
    assert trader.account.receipt(answers[0].receipt_id).result == answers[0]

    with closing(OwnHost(sandbox, trader)) as own:
        sealed = own.sealed_commit(own.state())
        answer = own.open(sealed).answer
    assert b"expiresAfter" in answer and b"expiresAfter" not in sealed
    assert next(trader.account.receipts(newest_first=True)).record.answer == answer


def test_promise_5_exact_retry_same_answer(sandbox):
    trader = sandbox.add_trader("balanced")
    intents = [trader.action(BUY), trader.action(order(ioc(size="1")))]
    with ThreadPoolExecutor(4) as pool:
        [first] = {result.outcome.signature for result in pool.map(trader.propose, [intents[0]] * 4)}
    answers = [trader.propose(intent) for intent in intents]
    assert answers[0].outcome.signature == first and answers[1].refused

    def retries_match():
        assert [trader.propose(intent) for intent in intents] == answers

    for party in (sandbox.attestor, sandbox.host):
        party.kill()
        party.start()
    retries_match()
    sandbox.clock.advance(7200)
    sandbox.venue.set_outage("all")
    try:
        retries_match()
    finally:
        sandbox.venue.set_outage(None)
    trader.activate(minimal())
    trader.root = next(trader.account.receipts()).receipt.pakt_root
    retries_match()
    trader.disable()
    retries_match()
    with pytest.raises(Fault, match="invalid_signature"):
        sandbox.connection.account(trader.profile.owner).propose(trader.root, intents[0])
    assert len(list(trader.account.receipts())) == 4


def test_promise_6_keys_stay_inside(sandbox):
    trader = sandbox.add_trader(None)
    host, captured = sandbox.connection.host, []

    def sign(message):
        captured.append(trader.sign(message))
        return captured[0]

    with pytest.raises(Fault, match="not signed by the owner"):
        owner.export_key(trader.account, owner.key_signer(trader.profile.proposer_key))
    key = owner.export_key(trader.account, sign)
    assert "0x" + trader.profile.key_address.hex() == Account.from_key(key.secret).address.lower()

    redirected = KeyExport(recipient_key=b"\x09" + bytes(31), owner_signature=captured[0])
    with pytest.raises(Fault, match="not signed by the owner"):
        host.CreateAccount(rpc.CreateAccountRequest(account=trader.account.name, export=redirected))
    with pytest.raises(Fault, match="wallet account needs the owner's signed key export"):
        owner.create_account(sandbox.connection.account(trader.profile.owner, kind="wallet"))


def test_promise_3_the_sdk_dates_no_activation_in_the_future(sandbox):
    trader = sandbox.add_trader("balanced")
    artifact = drafting.compile_draft(trader.with_own_keys(sandbox.draft("balanced")))[1]
    fast = Connection(trader.profile, sandbox.clock)
    fast.clock = lambda: sandbox.clock() + 120_000
    with fast, pytest.raises(Fault, match="clock is 120 s ahead of the witness's"):
        owner.prepare_activation(fast.account(), artifact.canonical_ssz, trader.proposer)
