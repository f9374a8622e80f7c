"""The trusted parties, real and in one process. Whatever they tell the host, the model sees first."""

from collections import Counter
from unittest.mock import patch

from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource
from pakt_attestor.witness import WitnessService, open_store
from pakt_attestor.witness.database import WHOLE_STORE
from pakt_attestor.witness.store import Store
from pakt_host.marked_witness import MarkedWitness
from pakt_proto.faults import Fault
from pakt_proto.marks import KeptMarks
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Signed
from pakt_proto.v1.deployment_pb2 import WitnessStatus
from pakt_proto.v1.enclave_pb2 import EnclaveResponse
from pakt_proto.v1.hyperliquid_pb2 import Market
from pakt_proto.v1.receipt_pb2 import ChainHead, Receipt, ReceiptSelection, SignedReceipt
from tests.hostile.deployment import RELEASES, UPGRADE_DELAY_MS, Code, deployments, key_of
from tests.hostile.ethereum import EthereumNetwork
from tests.hostile.exchange import Exchange
from tests.hostile.model.broken import LIVENESS, require
from tests.hostile.model.evidence import Issued, facts_of
from tests.hostile.model.upgrades import Upgrades

START_MS = 1_800_000_000_000
_SEAL_HEADER = 45


def receipt_of(answer):
    return Receipt.FromString(SignedReceipt.FromString(answer).receipt)


def _registration(deployment):
    return rpc.RegisterDeploymentRequest(deployment=deployment.opened.deployment)


class World:
    def __init__(self, *, with_ethereum, metered, streamed, with_node, **venue):
        """Facts have production's lifetimes. If `metered`, the attestor has production's weight budget too.

        It follows the websocket if `streamed`, and asks a node first if `with_node`. `venue` is for each Exchange.
        """
        self.now_ms, self.metered = START_MS, metered
        self.streamed, self.with_node = streamed, with_node
        self.tally, self.issued = Counter(), Issued()
        self.mainnet = Exchange(self.clock, self.issued, self.tally, testnet=False, **venue)
        self.testnet = Exchange(self.clock, self.issued, self.tally, testnet=True, **venue)
        self._exchanges = {CHAIN_HYPERLIQUID_MAINNET: self.mainnet, CHAIN_HYPERLIQUID_TESTNET: self.testnet}
        self.ethereum = EthereumNetwork(self.clock, self.issued, self.tally) if with_ethereum else None
        self._store = open_store(":memory:", self.clock)
        self._marks = KeptMarks()
        self.restart_attestor()
        self.now_ms += 10_000
        self.chains, self.upgrades, self._secrets = {}, {}, []
        # The measurement behind each batch of commits, by the salt and nonce of its seal.
        self._sealed_by = {}
        for deployment in deployments():
            self.epoch = self._witness.RegisterDeployment(_registration(deployment)).epoch
            self.upgrades[deployment.id] = Upgrades(RELEASES[0], UPGRADE_DELAY_MS, self.now_ms, self.tally)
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
        exchanges = self._exchanges.items()
        self._source = source = HyperliquidSource(
            {chain: each.info for chain, each in exchanges},
            nodes={chain: each.node.info for chain, each in exchanges if self.with_node},
            streams={chain: each.connect for chain, each in exchanges if self.streamed},
            clock=self.clock,
            weight_per_minute=1200 if self.metered else None,
            sleep=self.sleep,
        )
        sources = [source, self.ethereum.source] if self.ethereum else [source]
        self._attestor = EvidenceService(key_of("attestor"), state_source_id=1, sources=sources, workers=0)
        self._store = Store(self._store.database, self.clock)
        self._witness = MarkedWitness(WitnessService(key_of("witness"), self._store, self.clock), self._marks)

    def copy_store(self):
        with self._store.database.transaction() as sql:
            rows = {table: list(sql.dump(table)) for table in sql.tables()}
        return rows, {account_id: len(chain.answers) for account_id, chain in self.chains.items()}

    def roll_back(self, copy):
        """The witness restarts on the copy, and is not told. Only the marks that its callers kept show it."""
        rows, receipt_counts = copy
        with self._store.database.transaction(WHOLE_STORE) as sql:
            for table in rows:
                sql.run(f"DELETE FROM {table}")
                sql.load(table, rows[table])
        self.restart_attestor()
        for account_id, chain in self.chains.items():
            chain.rolled_back(receipt_counts[account_id])
        # It logs an error, which is expected here.
        with patch("logging.Logger.error"):
            self.epoch = self._witness.RegisterDeployment(_registration(deployments()[0])).epoch

    def keep_secret(self, *secrets):
        self._secrets += [form for secret in secrets for form in (secret, secret.hex().encode())]

    def call(self, enclave, frame):
        reply = enclave.handle(frame)
        self._require_no_secret(reply)
        response = EnclaveResponse.FromString(reply)
        if salt_and_nonce := response.batch.sealed_commits[:_SEAL_HEADER]:
            require(salt_and_nonce not in self._sealed_by, 6, "seal", "two seals share a key and a nonce")
            self._sealed_by[salt_and_nonce] = enclave.measurement
        for result in [response, *response.batch.results.values()]:
            if result.HasField("fault"):
                self.note(result.fault)
        for result in response.batch.results.values():
            require(not result.dry_run.signature, 4, "record", "a dry run was signed")
        return response

    def tick(self):
        """The attestor's background work: taking in its streams, and reading ahead."""
        if self.streamed:
            self._source.tick()

    def attest(self, needs):
        self.tick()
        results = self._attestor.GetEvidence(GetEvidenceRequest(needs=needs)).results
        for result in results:
            if result.signed:
                self.issued.add(result.signed)
                query, facts = facts_of(result.signed)
                if isinstance(facts, Market) and facts.terms_time_ms:
                    self._exchanges[query.chain].require_true_mark(facts)
            else:
                self.note(result.fault)
        return [result.signed for result in results]

    def export_key(self, deployment, frame):
        """Part of a game's set-up, before the model judges seals."""
        enclave = Code(RELEASES[0], deployment.opened.sealed_seed)
        sealed = EnclaveResponse.FromString(enclave.handle(frame)).batch.sealed_commits
        request = rpc.OpenCommitsRequest(deployment_id=deployment.id, sealed_commits=sealed)
        statement = self._witness.OpenCommits(request).key_statement
        self._require_no_secret(statement)
        return Signed.FromString(statement)

    def open_commits(self, deployment_id, sealed):
        request = rpc.OpenCommitsRequest(deployment_id=deployment_id, sealed_commits=sealed)
        try:
            response = self._witness.OpenCommits(request)
        except Fault as fault:
            self.note(fault)
            return []
        require(response.epoch == self.epoch, LIVENESS, "false alarm", "a new epoch began with no rollback")
        if measurement := self._sealed_by.get(sealed[:_SEAL_HEADER]):
            self.upgrades[deployment_id].batch_arrives(measurement, self.now_ms)
        for result in response.results:
            if result.answer:
                self._release(deployment_id, result.answer, sealed)
            else:
                self.note(result.fault)
        return response.results

    def announce(self, approval):
        upgrades = self.upgrades[approval.deployment_id]
        try:
            self._witness.AnnounceUpgrade(rpc.AnnounceUpgradeRequest(approval=approval))
            upgrades.announced(approval.from_measurement, approval.to_measurement, self.now_ms)
        except Fault as fault:
            self.note(fault)
        shown = WitnessStatus.FromString(self.status(approval.deployment_id).payload).upgrades
        upgrades.shown({(each.approval.from_measurement, each.approval.to_measurement) for each in shown})

    def status(self, deployment_id, challenge=b""):
        return self._witness.GetStatus(
            rpc.GetStatusRequest(deployment_id=deployment_id, challenge=challenge)
        ).status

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
        if chain.released(answer, record, self.now_ms):
            self.upgrades[deployment_id].decided(receipt.measurement)

    def _require_no_secret(self, message):
        require(not any(map(message.__contains__, self._secrets)), 6, "secret", "a message holds a key")
