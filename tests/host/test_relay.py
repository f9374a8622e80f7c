"""The relay's states, against a scripted enclave, attestor and witness."""

import pytest

from pakt_host import turns
from pakt_host.job import Answered, Failed, Inspected, Job, Ready
from pakt_host.relay import Relay
from pakt_host.upstream import CredentialRefused
from pakt_host.witness_link import WitnessLink
from pakt_proto.faults import Code, Fault
from pakt_proto.rpc import services
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceResponse
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.enclave_pb2 import EnclaveResponse, Step
from pakt_proto.v1.proposal_pb2 import Intent

COMMITS = None
NEEDS = {"needs": [{"query": b"marks"}]}
STORED = {"answer": b"receipt", "sealed_state": b"next"}
EVIDENCE = {"signed": b"evidence"}


def fault(code):
    return {"fault": Fault(code, "scripted").to_message()}


def account(sealed_state=b"first", active=True, **more):
    return {"sealed_state": sealed_state, "active": active, **more}


class Parties:
    """All three. Each call must be the script's next, and gets its result."""

    def __init__(self):
        self.script, self.batches, self.epoch = [], [], 1
        self.relay = Relay(self, self, WitnessLink(self, Deployment(public_key=bytes(33))), lambda: 0)

    def run(self, *script, commits=True):
        self.script = list(script)
        job = Job(Step(account_id=bytes(32)), b"request" if commits else b"")
        self.relay.commit([job]) if commits else self.relay.inspect(job)
        assert not self.script
        return job.state.fault.code if isinstance(job.state, Failed) else job.state

    def warm(self):
        self.run(("read", account()), ("enclave", COMMITS), ("open", STORED))

    def _next(self, call):
        expected, result = self.script.pop(0)
        assert call == expected
        if isinstance(result, Code):
            raise Fault(result, "scripted")
        return result

    def call(self, request):
        self.batches.append(request.batch)
        reply = self._next("enclave")
        return EnclaveResponse(batch={"results": {} if reply is COMMITS else {0: reply}})

    def GetEvidence(self, request):
        return GetEvidenceResponse(results=[self._next("evidence")])

    def ReadAccounts(self, request):
        return rpc.ReadAccountsResponse(accounts=[self._next("read")], epoch=self.epoch)

    def OpenCommits(self, request):
        return rpc.OpenCommitsResponse(results=[self._next("open")], epoch=self.epoch)

    def RegisterDeployment(self, request):
        self._next("register")


@pytest.fixture
def parties():
    return Parties()


def test_a_cold_account_is_read_then_given_evidence_then_committed(parties):
    state = parties.run(
        ("read", account()),
        ("enclave", NEEDS),
        ("evidence", EVIDENCE),
        ("enclave", COMMITS),
        ("open", STORED),
    )
    assert state == Answered(b"receipt", replayed=False)
    assert [list(batch.evidence) for batch in parties.batches] == [[], [b"evidence"]]


def test_a_warm_account_goes_straight_to_the_enclave_with_its_latest_state(parties):
    parties.warm()
    assert parties.run(("enclave", COMMITS), ("open", STORED)) == Answered(b"receipt", replayed=False)
    assert parties.batches[-1].steps[0].sealed_state == b"next"


def test_an_open_that_an_exit_passed_goes_on_from_the_exits_state(parties, monkeypatch):
    intent = Intent(prepared_hyperliquid_order={"legs": [{"reduce_only": True}]}).SerializeToString()
    close = Job(Step(account_id=bytes(32), proposal={"intent": intent}), b"exit")

    def slow_evidence(_):
        parties.relay.commit([close])
        return GetEvidenceResponse(results=[EVIDENCE])

    monkeypatch.setattr(parties, "GetEvidence", slow_evidence)
    commit = ("enclave", COMMITS), ("open", STORED)
    assert parties.run(("read", account()), ("enclave", NEEDS), *commit, *commit) == close.state
    assert [batch.steps[0].sealed_state for batch in parties.batches] == [b"first", b"first", b"next"]


def test_a_retry_gets_its_stored_answer_before_any_evidence_is_fetched(parties):
    parties.warm()
    state = parties.run(("enclave", NEEDS), ("read", account(record={"answer": b"old"})))
    assert state == Answered(b"old", replayed=True)


def test_a_commit_that_the_witness_has_seen_before_is_replayed(parties):
    parties.warm()
    assert parties.run(("enclave", COMMITS), ("open", {"answer": b"old"})) == Answered(b"old", replayed=True)


@pytest.mark.parametrize(
    ("stored", "code"),
    [
        (account(active=False), Code.PAKT_NOT_ACTIVE),
        (account(archived=True), Code.RECEIPT_ARCHIVED),
        (Code.UNAVAILABLE, Code.UNAVAILABLE),
    ],
)
def test_the_witness_can_end_a_job_before_the_enclave_sees_it(parties, stored, code):
    assert parties.run(("read", stored)) == code


def test_an_account_that_the_hosts_credential_lacks_fails_no_other():
    class Witness:
        def ReadAccounts(self, request):
            if any(lookup.account_id == b"foreign" for lookup in request.lookups):
                raise CredentialRefused(Code.UNAVAILABLE, "outside the scope")
            return rpc.ReadAccountsResponse(accounts=[account()] * len(request.lookups))

    jobs = [Job(Step(account_id=name)) for name in (b"own", b"foreign", b"another")]
    WitnessLink(Witness(), Deployment(public_key=bytes(33))).look_up(jobs)
    assert [type(job.state) for job in jobs] == [Ready, Failed, Ready]


def test_an_unknown_deployment_is_registered(parties):
    script = ("read", Code.NOT_FOUND), ("register", None), ("read", account(active=False))
    assert parties.run(*script) == Code.PAKT_NOT_ACTIVE


def test_a_fault_stands_on_the_latest_state(parties):
    parties.warm()
    state = parties.run(("enclave", fault(Code.INVALID_REQUEST)), ("read", account(b"next")))
    assert state == Code.INVALID_REQUEST


@pytest.mark.parametrize(("sealed_state", "epoch"), [(b"another host's", 1), (b"next", 2)])
def test_a_fault_on_an_outdated_state_or_epoch_is_tried_again(parties, sealed_state, epoch):
    parties.warm()
    parties.epoch = epoch
    state = parties.run(
        ("enclave", fault(Code.INVALID_REQUEST)),
        ("read", account(sealed_state)),
        ("enclave", COMMITS),
        ("open", STORED),
    )
    assert state == Answered(b"receipt", replayed=False)
    assert (parties.batches[-1].steps[0].sealed_state, parties.batches[-1].epoch) == (sealed_state, epoch)


def test_a_commit_that_got_no_answer_requires_recovery_and_drops_the_cached_state(parties):
    parties.warm()
    assert parties.run(("enclave", COMMITS), ("open", Code.UNAVAILABLE)) == Code.RECOVERY_REQUIRED
    assert parties.run(("read", account(record={"answer": b"old"}))) == Answered(b"old", replayed=True)


def test_an_attestors_fault_never_speaks_of_the_pakt(parties):
    script = ("read", account()), ("enclave", NEEDS), ("evidence", fault(Code.PAKT_NOT_ACTIVE))
    assert parties.run(*script, ("read", account())) == Code.EVIDENCE_UNAVAILABLE


def test_endless_conflicts_end_as_busy(parties):
    conflict = ("enclave", COMMITS), ("open", fault(Code.STATE_CONFLICT)), ("read", account())
    assert parties.run(("read", account()), *conflict * 10) == Code.ACCOUNT_PROOF_IN_PROGRESS


def test_endless_needs_end_as_unavailable_evidence(parties):
    need = ("enclave", NEEDS), ("evidence", EVIDENCE)
    assert parties.run(("read", account()), *need * 10) == Code.EVIDENCE_UNAVAILABLE


def test_an_inspection_never_trusts_the_cache_and_its_fault_is_final(parties):
    parties.warm()
    state = parties.run(("read", account(activation={"signed_at_ms": 7})), ("enclave", {}), commits=False)
    assert isinstance(state, Inspected) and state.activation.signed_at_ms == 7
    script = ("read", account()), ("enclave", fault(Code.INVALID_REQUEST))
    assert parties.run(*script, commits=False) == Code.INVALID_REQUEST


@pytest.mark.parametrize(
    ("request_hash", "code"), [(b"same", Code.RECOVERY_REQUIRED), (b"other", Code.ACCOUNT_PROOF_IN_PROGRESS)]
)
def test_a_job_that_never_gets_its_turn_says_whether_it_may_have_been_committed(
    monkeypatch, request_hash, code
):
    monkeypatch.setattr(turns, "_PATIENCE_SECS", 0.01)
    monkeypatch.setattr(turns, "_RETRY_PATIENCE_SECS", 0.01)
    queue, second = turns.Turns(), Job(Step(), request_hash)
    queue.run([Job(Step(), b"same")], lambda _: queue.run([second], pytest.fail))
    assert second.state.fault.code == code


@pytest.mark.parametrize(
    ("protocol", "service"),
    [
        (services.Host, services.PAKT),
        (services.Attestor, services.ATTESTOR),
        (services.Witness, services.WITNESS),
    ],
)
def test_the_typed_calls_are_the_schemas(protocol, service):
    typed = {
        name: [each.DESCRIPTOR for each in method.__annotations__.values()]
        for name, method in vars(protocol).items()
        if not name.startswith("_")
    }
    assert typed == {method.name: [method.input_type, method.output_type] for method in service.methods}
