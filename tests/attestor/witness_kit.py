"""Plays enclave, owner and governance towards a witness, sealing commits by hand."""

import os
from hashlib import sha256

import pytest
from coincurve import PrivateKey

from pakt_attestor.witness import WitnessService, open_store
from pakt_proto import domains, identity, typed_data
from pakt_proto.commits import Commit, CommitBatch, encode_commits
from pakt_proto.faults import Fault
from pakt_proto.receipts import receipt_id
from pakt_proto.sealing import commit_sealer
from pakt_proto.signing import address_of, open_statement, sign_digest
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, Account
from pakt_proto.v1.consent_pb2 import Activation, Disable, DisableAcknowledgement
from pakt_proto.v1.deployment_pb2 import (
    Deployment,
    DeploymentConfig,
    Governance,
    UpgradeApproval,
    WitnessStatus,
)
from pakt_proto.v1.receipt_pb2 import Annotation, ChainHead, ReceiptInputs, ReceiptSelection
from tests.postgres import running_postgres

START = 1_800_000_000_000
DELAY_MS = 100_000
OLD, NEW, OTHER = (bytes([n]) * 32 for n in (1, 2, 3))


class FakeClock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


def fault_of(call, *arguments, **options):
    with pytest.raises(Fault) as caught:
        call(*arguments, **options)
    return caught.value


def outcome(result):
    if result.HasField("fault"):
        assert not (result.answer or result.sealed_state or result.replayed)
        return result.fault.code
    return "replayed" if result.replayed else "stored"


class FakeDeployment:
    def __init__(self, witness, witness_key, clock):
        self.witness, self.witness_key, self.clock = witness, witness_key, clock
        key = PrivateKey()
        self.governors = [PrivateKey() for _ in range(3)]
        keys = sorted(address_of(governor.public_key) for governor in self.governors)
        config = DeploymentConfig(
            environment="simulated",
            witness_key=witness_key.format(),
            governance=Governance(keys=keys, threshold=2, delay_secs=DELAY_MS // 1000),
        )
        self.message = Deployment(config=config.SerializeToString(), public_key=key.public_key.format())
        self.id = identity.deployment_id(self.message)
        self.sealer = commit_sealer(key, witness_key, self.id)
        self.evidence = {}
        self.epoch = self.register()

    def register(self):
        return self.witness.RegisterDeployment(rpc.RegisterDeploymentRequest(deployment=self.message)).epoch

    def open(self, *commits, measurement=OLD, epoch=None, via=None, evidence=None):
        if evidence is None:
            cited = b"".join(ReceiptInputs.FromString(commit.inputs).evidence_ids for commit in commits)
            evidence = [self.evidence[key] for key in {cited[n : n + 32] for n in range(0, len(cited), 32)}]
        batch = CommitBatch(
            measurement=measurement, epoch=epoch or self.epoch, commits=commits, evidence=evidence
        )
        sealed = self.sealer.seal(encode_commits(batch))
        request = rpc.OpenCommitsRequest(deployment_id=self.id, sealed_commits=sealed)
        return list((via or self.witness).OpenCommits(request).results)

    def outcomes(self, *commits, **options):
        return [outcome(result) for result in self.open(*commits, **options)]

    def announce(self, old, new, signers=2):
        digest = typed_data.upgrade(self.id, old, new).digest()
        signatures = [sign_digest(key, digest) for key in self.governors[:signers]]
        approval = UpgradeApproval(
            deployment_id=self.id, from_measurement=old, to_measurement=new, signatures=signatures
        )
        return self.witness.AnnounceUpgrade(rpc.AnnounceUpgradeRequest(approval=approval)).upgrade

    def status(self, challenge=b""):
        signed = self.witness.GetStatus(
            rpc.GetStatusRequest(deployment_id=self.id, challenge=challenge)
        ).status
        return open_statement(WitnessStatus, self.witness_key, domains.WITNESS_STATUS, signed)


class FakeAccount:
    def __init__(self, deployment):
        self.deployment = deployment
        self.owner = PrivateKey()
        self.message = Account(
            owner=address_of(self.owner.public_key), label="a", kind=ACCOUNT_KIND_DELEGATED
        )
        self.id = identity.account_id(deployment.id, self.message)
        self.chain = []

    def commit(self, *, after=None, evidence=(), **changes):
        """The next commit, which is not sent."""
        last = after or (self.chain[-1] if self.chain else Commit())
        self.deployment.evidence.update({sha256(piece).digest(): piece for piece in evidence})
        inputs = ReceiptInputs(
            evidence_ids=b"".join(sha256(piece).digest() for piece in evidence), usage=b"u"
        )
        fields = {
            "account_id": self.id,
            "sequence": last.sequence + 1,
            "starting_state_hash": sha256(last.sealed_state).digest(),
            "activation_ms": last.activation_ms,
            "sealed_state": os.urandom(60),
            "time_ms": self.deployment.clock(),
            "request_hash": os.urandom(32),
            "answer": os.urandom(80),
            "inputs": inputs.SerializeToString(),
            "receipt_hash": os.urandom(32),
        }
        return Commit(**fields | changes)

    def activation(self, signed_at_ms=None):
        """Under the current token. Given a date, it is as release 0.1.0's enclave commits it, with none."""
        token = b"" if signed_at_ms else self.token()
        activation = Activation(account=self.message, signed_at_ms=signed_at_ms, token=token)
        inputs = ReceiptInputs(activation=activation).SerializeToString()
        return self.commit(is_activation=True, activation_ms=signed_at_ms or 0, token=token, inputs=inputs)

    def token(self):
        return self.read(with_token=True).token

    def send(self, commit, **options):
        [result] = self.deployment.outcomes(commit, **options)
        if result == "stored":
            self.chain.append(commit)
        return result

    def activate(self, signed_at_ms=None):
        assert self.send(self.activation(signed_at_ms)) == "stored"
        return self

    def step(self, **changes):
        assert self.send(self.commit(**changes)) == "stored"
        return self.chain[-1]

    def read(self, request_hash=b"", **options):
        lookup = rpc.AccountLookup(
            account_id=self.id, request_hash=request_hash, with_activation=True, **options
        )
        request = rpc.ReadAccountsRequest(deployment_id=self.deployment.id, lookups=[lookup])
        return self.deployment.witness.ReadAccounts(request).accounts[0]

    def page(self, **selection):
        request = rpc.ReadReceiptsRequest(
            deployment_id=self.deployment.id, selection=ReceiptSelection(account_id=self.id, **selection)
        )
        return self.deployment.witness.ReadReceipts(request).page

    def head(self):
        return open_statement(ChainHead, self.deployment.witness_key, domains.CHAIN_HEAD, self.page().head)

    def signed_disable(self, signed_at_ms=None, *, key=None, environment="simulated"):
        signed_at_ms = self.deployment.clock() if signed_at_ms is None else signed_at_ms
        digest = typed_data.disable(self.deployment.id, environment, self.id, signed_at_ms).digest()
        return Disable(
            deployment_id=self.deployment.id,
            account=self.message,
            signed_at_ms=signed_at_ms,
            owner_signature=sign_digest(key or self.owner, digest),
        )

    def disable(self, disable=None):
        request = rpc.DisableAccountRequest(disable=disable or self.signed_disable())
        signed = self.deployment.witness.DisableAccount(request).acknowledgement
        return open_statement(DisableAcknowledgement, self.deployment.witness_key, domains.DISABLED, signed)

    def annotate(self, commit, **fields):
        self.deployment.witness.Annotate(
            rpc.AnnotateRequest(
                deployment_id=self.deployment.id,
                account_id=self.id,
                receipt_id=receipt_id(commit.sequence, commit.receipt_hash),
                annotation=Annotation(**fields),
            )
        )


class World:
    """A witness on a new store, with one deployment and one activated account."""

    def __init__(self, location):
        self.location, self.clock, self.key, self.stores = location, FakeClock(), PrivateKey(), []
        self.deployment = FakeDeployment(self.witness(), self.key.public_key, self.clock)
        self.clock.now += 1000
        self.account = FakeAccount(self.deployment).activate()

    def witness(self, location=None, clock=None):
        """Another one, with its own connections."""
        self.stores.append(open_store(location or self.location, self.clock))
        return WitnessService(self.key, self.stores[-1], clock or self.clock)

    def switch_to(self, location):
        self.deployment.witness = self.witness(location)
        self.deployment.epoch = self.deployment.register()

    def close(self):
        for store in self.stores:
            store.close()


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def new_location(request, tmp_path):
    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_url()
        return ":memory:" if kind == "memory" else str(tmp_path / f"{os.urandom(4).hex()} ?#%.db")

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def world(request, new_location):
    world = World(new_location(request.param))
    yield world
    world.close()
