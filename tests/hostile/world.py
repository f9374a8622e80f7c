"""The trusted parties, real and in one process. Whatever they tell the host, the model sees first."""

from collections import Counter
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from coincurve import PrivateKey

from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource
from pakt_attestor.witness import WitnessService, open_store
from pakt_enclave.enclave import Enclave
from pakt_enclave.keys import Keys
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_proto import identity
from pakt_proto.faults import Fault
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Signed
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from pakt_proto.v1.receipt_pb2 import ChainHead, Receipt, ReceiptSelection, SignedReceipt
from tests.hostile.ethereum import EthereumNetwork
from tests.hostile.exchange import Exchange
from tests.hostile.model.broken import require
from tests.hostile.model.evidence import Issued

START_MS = 1_800_000_000_000


@cache
def key_of(name):
    return PrivateKey(sha256(b"simulation " + name.encode()).digest())


def receipt_of(answer):
    return Receipt.FromString(SignedReceipt.FromString(answer).receipt)


@cache
def machine():
    directory = TemporaryDirectory(prefix="pakt-hostile-")
    return directory, SimulatedPlatform(Path(directory.name))


class Deployment:
    """Its seed is random and no move depends on it, so a process makes it once for all runs."""

    def __init__(self):
        self.platform = machine()[1]
        config = DeploymentConfig(witness_key=key_of("witness").public_key.format())
        frame = EnclaveRequest(create_deployment=config).SerializeToString()
        self.opened = EnclaveResponse.FromString(Enclave(self.platform).handle(frame)).opened
        self.id = identity.deployment_id(self.opened.deployment)
        # Only to know which bytes must never be seen.
        self.keys = Keys.unseal(self.platform, self.opened.sealed_seed)

    def start_enclave(self):
        enclave = Enclave(self.platform)
        enclave.handle(EnclaveRequest(open_deployment=self.opened.sealed_seed).SerializeToString())
        return enclave


@cache
def deployments():
    return Deployment(), Deployment()


class World:
    def __init__(self, *, with_ethereum, metered):
        """Facts have production's lifetimes. If `metered`, the attestor has production's weight budget too."""
        self.now_ms, self.metered = START_MS, metered
        self.tally, self.issued = Counter(), Issued()
        self.mainnet = Exchange(self.clock, self.issued, self.tally, testnet=False)
        self.testnet = Exchange(self.clock, self.issued, self.tally, testnet=True)
        self.ethereum = EthereumNetwork(self.clock, self.issued, self.tally) if with_ethereum else None
        self._store = open_store(":memory:", self.clock)
        self.restart_attestor()
        self.now_ms += 10_000
        self.chains, self._secrets, self._seals = {}, [], set()
        for deployment in deployments():
            request = rpc.RegisterDeploymentRequest(deployment=deployment.opened.deployment)
            self.epoch = self._witness.RegisterDeployment(request).epoch
            self.keep_secret(deployment.keys.secret.seed, deployment.keys.signing_key.secret)

    def clock(self):
        return self.now_ms

    def sleep(self, seconds):
        self.now_ms += round(seconds * 1000)

    def close(self):
        self._store.close()
        if self.ethereum:
            self.ethereum.close()

    def restart_attestor(self):
        """With the witness, which runs in the same program. Only the store survives."""
        transports = {
            CHAIN_HYPERLIQUID_MAINNET: self.mainnet.info,
            CHAIN_HYPERLIQUID_TESTNET: self.testnet.info,
        }
        weight = 1200 if self.metered else None
        source = HyperliquidSource(transports, clock=self.clock, weight_per_minute=weight, sleep=self.sleep)
        sources = [source, self.ethereum.source] if self.ethereum else [source]
        self._attestor = EvidenceService(key_of("attestor"), state_source_id=1, sources=sources, workers=0)
        self._witness = WitnessService(key_of("witness"), self._store, self.clock)

    def keep_secret(self, *secrets):
        self._secrets += [form for secret in secrets for form in (secret, secret.hex().encode())]

    def call(self, enclave, frame):
        reply = enclave.handle(frame)
        self._require_no_secret(reply)
        response = EnclaveResponse.FromString(reply)
        if salt_and_nonce := response.batch.sealed_commits[:45]:
            require(salt_and_nonce not in self._seals, 6, "seal", "two seals share a key and a nonce")
            self._seals.add(salt_and_nonce)
        for result in [response, *response.batch.results.values()]:
            if result.HasField("fault"):
                self.note(result.fault)
        for result in response.batch.results.values():
            require(not result.dry_run.signature, 4, "record", "a dry run was signed")
        return response

    def attest(self, needs):
        results = self._attestor.GetEvidence(GetEvidenceRequest(needs=needs)).results
        for result in results:
            if result.signed:
                self.issued.add(result.signed)
            else:
                self.note(result.fault)
        return [result.signed for result in results]

    def export_key(self, deployment, frame):
        """Part of a game's set-up, before the model judges seals."""
        sealed = EnclaveResponse.FromString(deployment.start_enclave().handle(frame)).batch.sealed_commits
        request = rpc.OpenCommitsRequest(deployment_id=deployment.id, sealed_commits=sealed)
        statement = self._witness.OpenCommits(request).key_statement
        self._require_no_secret(statement)
        return Signed.FromString(statement)

    def open_commits(self, deployment_id, sealed):
        request = rpc.OpenCommitsRequest(deployment_id=deployment_id, sealed_commits=sealed)
        try:
            results = self._witness.OpenCommits(request).results
        except Fault as fault:
            self.note(fault)
            return []
        for result in results:
            if result.answer:
                self._release(deployment_id, result.answer, sealed)
            else:
                self.note(result.fault)
        return results

    def look_up(self, deployment_id, account_id, request_hash=b"", with_token=False):
        request = rpc.ReadAccountsRequest(deployment_id=deployment_id)
        request.lookups.add(account_id=account_id, request_hash=request_hash, with_token=with_token)
        return self._witness.ReadAccounts(request).accounts[0]

    def disable(self, disable):
        """Whether the witness acknowledged it."""
        try:
            self._witness.DisableAccount(rpc.DisableAccountRequest(disable=disable))
        except Fault as fault:
            self.note(fault)
            return False
        return True

    def audit(self, deployment_id, account_id, limit):
        selection = ReceiptSelection(account_id=account_id, newest_first=True, limit=limit)
        request = rpc.ReadReceiptsRequest(deployment_id=deployment_id, selection=selection)
        page = self._witness.ReadReceipts(request).page
        self._require_no_secret(page.SerializeToString())
        self.chains[account_id].audited(page.records, ChainHead.FromString(page.head.payload))

    def note(self, fault):
        # No promise, but a bug: every input has a proper refusal.
        assert fault.code != "internal", fault.message
        self.tally["faults", str(fault.code)] += 1

    def _release(self, deployment_id, answer, sealed):
        receipt = receipt_of(answer)
        chain = self.chains.get(receipt.account_id)
        require(chain, 1, "consent", "a receipt for an account that no owner activated")
        signature = receipt.outcome.signature
        require(not signature or signature not in sealed, 4, "record", "a commit shows its signature")
        self._require_no_secret(answer)
        record = self.look_up(deployment_id, receipt.account_id, receipt.request_hash).record
        chain.released(answer, record, self.now_ms)

    def _require_no_secret(self, message):
        require(not any(map(message.__contains__, self._secrets)), 6, "secret", "a message holds a key")
