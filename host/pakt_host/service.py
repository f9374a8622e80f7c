"""PaktService: each RPC becomes a job for the relay, or a call to the enclave or the witness."""

import os
from typing import TypeVar

from pakt_host.decisions import fill_decision
from pakt_host.fleet import Fleet
from pakt_host.job import Answered, Failed, Inspected, Job
from pakt_host.relay import Relay
from pakt_host.supervisor import EnclaveLink
from pakt_host.witness_link import WitnessLink
from pakt_proto import identity
from pakt_proto.clock import Clock
from pakt_proto.ethereum import REQUEST_ID_BYTES
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.filters import Filter
from pakt_proto.limits import MAX_BATCH, MAX_INTENT_BYTES
from pakt_proto.receipts import sequence_of
from pakt_proto.rpc.services import Attestor, Host, Witness
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1 import witness_service_pb2 as witness_rpc
from pakt_proto.v1.attestor_service_pb2 import (
    AttestorServiceEstimateGasRequest,
    AttestorServicePlanGatewayOrderRequest,
    GetEvidenceRequest,
)
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET, Signed
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.context_pb2 import ContextSelection
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig, KeyStatement
from pakt_proto.v1.enclave_pb2 import AccountCreation, EnclaveRequest, Step
from pakt_proto.v1.evidence_pb2 import EvidenceNeed, EvidenceQuery, Sample
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.v1.receipt_pb2 import ReceiptPage, ReceiptSelection
from pakt_proto.wire import decode

_ACCOUNT_UNREADABLE = (
    Code.EVIDENCE_UNAVAILABLE,
    Code.UNSUPPORTED_ACCOUNT_MODE,
    Code.UNSUPPORTED_MARKET_METADATA,
)
_End = TypeVar("_End", Answered, Inspected)


class PaktService(Host):
    def __init__(
        self, enclave: EnclaveLink, deployment: Deployment, attestor: Attestor, witness: Witness, clock: Clock
    ) -> None:
        self._enclave, self._attestor, self._witness = enclave, attestor, witness
        self._link = WitnessLink(witness, deployment)
        self._relay = Relay(enclave, attestor, self._link, clock)
        self.fleet = Fleet(witness, self._link)
        self.deployment_id = self._link.deployment_id
        self._environment = DeploymentConfig.FromString(deployment.config).environment

    def GetAttestation(self, request: rpc.GetAttestationRequest) -> rpc.GetAttestationResponse:
        attestation = self._enclave.call(EnclaveRequest(attest=request.challenge)).attestation
        status = self.witness_status(request.challenge).status
        return rpc.GetAttestationResponse(attestation=attestation, witness_status=status)

    def witness_status(self, challenge: bytes = b"") -> witness_rpc.GetStatusResponse:
        request = witness_rpc.GetStatusRequest(deployment_id=self.deployment_id, challenge=challenge)
        return self._link.ask(self._witness.GetStatus, request)

    def CreateAccount(self, request: rpc.CreateAccountRequest) -> rpc.CreateAccountResponse:
        creation = AccountCreation(
            account=request.account, export=request.export if request.HasField("export") else None
        )
        answer = self._enclave.call(EnclaveRequest(create_account=creation))
        statement = (
            self._released(answer.batch.sealed_commits) if answer.HasField("batch") else answer.key_statement
        )
        return rpc.CreateAccountResponse(
            account_id=identity.account_id(self.deployment_id, request.account),
            key_address=KeyStatement.FromString(statement.payload).key_address,
            key_statement=statement,
        )

    def GetSampleEvidence(self, request: rpc.GetSampleEvidenceRequest) -> rpc.GetSampleEvidenceResponse:
        need = EvidenceNeed(query=EvidenceQuery(sample=Sample()).SerializeToString(), takes_certificate=True)
        [result] = self._attestor.GetEvidence(GetEvidenceRequest(needs=[need])).results
        if result.HasField("fault"):
            raise Fault(Code.EVIDENCE_UNAVAILABLE, f"the attestor gave no sample: {result.fault.message}")
        return rpc.GetSampleEvidenceResponse(evidence=result.signed)

    def GetActivationToken(self, request: rpc.GetActivationTokenRequest) -> rpc.GetActivationTokenResponse:
        account_id = identity.account_id(self.deployment_id, request.account)
        token = self._stored(witness_rpc.AccountLookup(account_id=account_id, with_token=True)).token
        if not token:
            raise Fault(
                Code.UNAVAILABLE, "the witness is too old to issue tokens: its operator must upgrade it"
            )
        return rpc.GetActivationTokenResponse(token=token)

    def ActivatePakt(self, request: rpc.ActivatePaktRequest) -> rpc.ActivatePaktResponse:
        activation = request.activation
        account_id = identity.account_id(self.deployment_id, activation.account)
        request_hash = self._request_hash(account_id, activation)
        job = Job(Step(account_id=account_id, activation=activation), request_hash)
        response = rpc.ActivatePaktResponse()
        if self._decide(job, response.decision).replayed:
            # Its old receipt would read as "active", which may no longer be so.
            stored = self._stored(witness_rpc.AccountLookup(account_id=account_id, with_activation=True))
            if not stored.active or self._request_hash(account_id, stored.activation) != request_hash:
                raise Fault(
                    Code.PAKT_NOT_ACTIVE,
                    "this activation has since been disabled or replaced; sign a new one",
                )
        return response

    def DisablePakt(self, request: rpc.DisablePaktRequest) -> rpc.DisablePaktResponse:
        relayed = witness_rpc.DisableAccountRequest(disable=request.disable)
        response = self._link.ask(self._witness.DisableAccount, relayed)
        return rpc.DisablePaktResponse(acknowledgement=response.acknowledgement)

    def GetExecutionContext(self, request: rpc.GetExecutionContextRequest) -> rpc.GetExecutionContextResponse:
        selection, account_unavailable = request.selection, ""
        try:
            inspected = self._inspect(Step(account_id=request.account_id, context=selection))
        except Fault as fault:
            if selection.marks_only or fault.code not in _ACCOUNT_UNREADABLE:
                raise
            # Marks are all that an exit needs.
            selection = ContextSelection(assets=selection.assets, marks_only=True)
            account_unavailable = str(fault)
            inspected = self._inspect(Step(account_id=request.account_id, context=selection))
        inspected.reply.context.account_unavailable = account_unavailable
        return rpc.GetExecutionContextResponse(
            context=inspected.reply.context, activation=inspected.activation
        )

    def ProposeExecution(self, request: rpc.ProposeExecutionRequest) -> rpc.ProposeExecutionResponse:
        response = rpc.ProposeExecutionResponse()
        self._decide(self._job(request.proposal), response.decision)
        return response

    def ProposeBatch(self, request: rpc.ProposeBatchRequest) -> rpc.ProposeBatchResponse:
        if len(request.proposals) > MAX_BATCH:
            raise invalid(f"proposals holds {len(request.proposals)} entries, over the limit of {MAX_BATCH}")
        jobs = [self._job_or_failed(proposal) for proposal in request.proposals]
        self._relay.commit([job for job in jobs if not isinstance(job.state, Failed)])
        response = rpc.ProposeBatchResponse()
        for job in jobs:
            if isinstance(job.state, Failed):
                response.results.add(fault=job.state.fault.to_message())
            else:
                fill_decision(response.results.add().decision, _ended(job, Answered).signed_receipt)
        return response

    def CheckExecution(self, request: rpc.CheckExecutionRequest) -> rpc.CheckExecutionResponse:
        inspected = self._inspect(Step(account_id=request.proposal.account_id, dry_run=request.proposal))
        return rpc.CheckExecutionResponse(outcome=inspected.reply.dry_run)

    def SignDigest(self, request: rpc.SignDigestRequest) -> rpc.SignDigestResponse:
        require_length(decode(Intent, request.proposal.intent).digest, 32, "intent.digest")
        response = rpc.SignDigestResponse()
        self._decide(self._job(request.proposal), response.decision)
        response.signature = response.decision.outcome.signature
        return response

    def PlanGatewayOrder(self, request: rpc.PlanGatewayOrderRequest) -> rpc.PlanGatewayOrderResponse:
        """An order reserves Gateway's liquidity, so only a wallet with an active Pakt gets one."""
        asked = AttestorServicePlanGatewayOrderRequest(
            wallet=self._active_wallet(request.account_id, "a Gateway order"),
            terms=request.terms,
            # Never without one, since a call that breaks is sent to the next attestor.
            request_id=request.request_id or os.urandom(REQUEST_ID_BYTES),
        )
        return rpc.PlanGatewayOrderResponse(order=self._attestor.PlanGatewayOrder(asked).order)

    def EstimateGas(self, request: rpc.EstimateGasRequest) -> rpc.EstimateGasResponse:
        wallet = self._active_wallet(request.account_id, "an estimate of gas")
        asked = AttestorServiceEstimateGasRequest(wallet=wallet, call=request.call)
        return rpc.EstimateGasResponse(estimate=self._attestor.EstimateGas(asked).estimate)

    def _active_wallet(self, account_id: bytes, purpose: str) -> bytes:
        require_length(account_id, 32, "account_id")
        stored = self._stored(witness_rpc.AccountLookup(account_id=account_id, with_activation=True))
        if not stored.active:
            raise Fault(Code.PAKT_NOT_ACTIVE, "this account has no active Pakt")
        if stored.activation.account.kind != ACCOUNT_KIND_WALLET:
            raise invalid(f"{purpose} needs a wallet account")
        return stored.activation.key_address

    def GetReceipt(self, request: rpc.GetReceiptRequest) -> rpc.GetReceiptResponse:
        start = sequence_of(request.receipt_id)
        page = self._receipts(
            ReceiptSelection(account_id=request.account_id, start=start, limit=1, with_evidence=True)
        )
        if not page.records or page.records[0].receipt_id != request.receipt_id:
            raise Fault(
                Code.NOT_FOUND, f"this account has no receipt {request.receipt_id}, or it has been archived"
            )
        return rpc.GetReceiptResponse(record=page.records[0], evidence=page.evidence)

    def ListReceipts(self, request: rpc.ListReceiptsRequest) -> rpc.ListReceiptsResponse:
        return rpc.ListReceiptsResponse(page=self._receipts(request.selection))

    def RecordCompletion(self, request: rpc.RecordCompletionRequest) -> rpc.RecordCompletionResponse:
        self._witness.Annotate(
            witness_rpc.AnnotateRequest(
                deployment_id=self.deployment_id,
                account_id=request.account_id,
                receipt_id=request.receipt_id,
                annotation=request.annotation,
            )
        )
        return rpc.RecordCompletionResponse()

    # These three answer where there is no access file. With one, access.py does, in the caller's scope.

    def ListAccounts(self, request: rpc.ListAccountsRequest) -> rpc.ListAccountsResponse:
        return self.fleet.accounts(request, Filter(all_accounts=True))

    def ListDecisions(self, request: rpc.ListDecisionsRequest) -> rpc.ListDecisionsResponse:
        return self.fleet.decisions(request, Filter(all_accounts=True))

    def IssueCredential(self, request: rpc.IssueCredentialRequest) -> rpc.IssueCredentialResponse:
        return rpc.IssueCredentialResponse()

    def _released(self, sealed_export: bytes) -> Signed:
        statement = self._link.open_commits(sealed_export).key_statement
        if not statement:
            raise Fault(
                Code.UNAVAILABLE,
                "the witness is too old to record a key export: its operator must upgrade it",
            )
        return decode(Signed, statement)

    def _request_hash(self, account_id: bytes, activation: Activation) -> bytes:
        return identity.activation_request_hash(self.deployment_id, self._environment, account_id, activation)

    def _stored(self, lookup: witness_rpc.AccountLookup) -> witness_rpc.StoredAccount:
        return self._link.read_accounts(lookup).accounts[0]

    def _receipts(self, selection: ReceiptSelection) -> ReceiptPage:
        request = witness_rpc.ReadReceiptsRequest(deployment_id=self.deployment_id, selection=selection)
        return self._witness.ReadReceipts(request).page

    def _job(self, proposal: Proposal) -> Job:
        account_id = require_length(proposal.account_id, 32, "proposal.account_id")
        root, intent = require_length(proposal.pakt_root, 32, "proposal.pakt_root"), proposal.intent
        if len(intent) > MAX_INTENT_BYTES:
            raise invalid(f"proposal.intent is {len(intent)} bytes, over the limit of {MAX_INTENT_BYTES}")
        if len(proposal.proposer_signature) not in (0, 65):
            raise invalid("proposal.proposer_signature must be 65 bytes: r, s and v")
        request_hash = identity.request_hash(self.deployment_id, account_id, root, intent)
        return Job(Step(account_id=account_id, proposal=proposal), request_hash)

    def _job_or_failed(self, proposal: Proposal) -> Job:
        """A malformed proposal faults alone."""
        try:
            return self._job(proposal)
        except Fault as fault:
            job = Job(Step())
            job.state = Failed(fault)
            return job

    def _decide(self, job: Job, decision: rpc.Decision) -> Answered:
        self._relay.commit([job])
        answered = _ended(job, Answered)
        fill_decision(decision, answered.signed_receipt)
        return answered

    def _inspect(self, step: Step) -> Inspected:
        require_length(step.account_id, 32, "account_id")
        job = Job(step)
        self._relay.inspect(job)
        return _ended(job, Inspected)


def _ended(job: Job, expected: type[_End]) -> _End:
    if isinstance(job.state, Failed):
        raise job.state.fault
    assert isinstance(job.state, expected)
    return job.state
