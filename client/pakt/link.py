"""Calls to one verified enclave, through its host, and the checks of their answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

from pakt.marks import show_marks
from pakt.profile import Profile
from pakt.results import Result
from pakt_attestation.enclave import VerifiedEnclave, attest
from pakt_proto import identity
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import CLOCK_TOLERANCE_MS
from pakt_proto.receipts import ReceiptOpener, receipt_id
from pakt_proto.rpc.client import dial_host
from pakt_proto.rpc.exits import are_exits
from pakt_proto.rpc.services import Reply, Request
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import SignedReceipt

_TIMEOUT_SECS = 60
_PAUSES_SECS = (0.1, 0.5, 1.0)


class Link:
    """Verifies the enclave against the profile's pins, or raises. Threads may share it."""

    def __init__(self, profile: Profile, clock: Clock = wall_clock_ms) -> None:
        self.profile, self.clock = profile, clock
        self._pins = profile.pins
        self.host = dial_host(profile.host_endpoint, timeout_secs=_TIMEOUT_SECS)
        try:
            # First, so that the attestation already has any new epoch.
            show_marks(profile)
            self.enclave = self._attest()
        except Fault:
            self.close()
            raise
        self.deployment_id = self.enclave.deployment_id
        # Whatever the profile leaves open, a later attestation must be of the same deployment.
        self._pins = replace(self._pins, deployment_id=self.deployment_id)
        self.receipt_opener = ReceiptOpener(self.enclave.key)

    def _attest(self) -> VerifiedEnclave:
        answered_ms = 0

        def ask(request: rpc.GetAttestationRequest) -> rpc.GetAttestationResponse:
            nonlocal answered_ms
            response = self.host.GetAttestation(request)
            answered_ms = _steady_ms()
            return response

        enclave = attest(ask, self._pins, self.clock())
        # At least this: a host can delay the witness's answer, but cannot make it later.
        self._witness_offset_ms = enclave.witness.time_ms - answered_ms
        return enclave

    def require_clock_not_ahead(self) -> None:
        """Of the witness's signed time, which is asked for again before this clock is blamed."""
        if self._clock_lead_ms() > CLOCK_TOLERANCE_MS:
            self._attest()
            if (lead_ms := self._clock_lead_ms()) > CLOCK_TOLERANCE_MS:
                message = (
                    f"this computer's clock is {lead_ms / 1000:.0f} s ahead of the witness's: turn on NTP"
                )
                raise Fault(Code.CLOCK_SKEW, message)

    def _clock_lead_ms(self) -> int:
        return self.clock() - _steady_ms() - self._witness_offset_ms

    def propose_batch(self, proposals: Sequence[Proposal]) -> list[Result | Fault]:
        """Up to 256 from `Account.proposal`, in one call. Each has its own result or fault."""
        request = rpc.ProposeBatchRequest(proposals=proposals)
        response = self.call_until_known(self.host.ProposeBatch, request, proposals)
        if len(response.results) != len(proposals):
            raise Fault(Code.VERIFICATION_FAILED, "the host did not answer each proposal once")
        return [
            Fault.from_message(result.fault)
            if result.HasField("fault")
            else self.open_answer(proposal, result.decision)
            for proposal, result in zip(proposals, response.results, strict=True)
        ]

    def call_until_known(
        self, method: Callable[[Request], Reply], request: Request, proposals: Sequence[Proposal] = ()
    ) -> Reply:
        """For calls that commit. Sending one again is safe: it gets the stored answer, if there is one.

        A request whose `proposals` are all exits is also sent again while the host is overloaded.
        """
        for pause_secs in (*_PAUSES_SECS, None):
            try:
                return method(request)
            except Fault as fault:
                if fault.code == Code.OVERLOADED:
                    if pause_secs is None or not are_exits(proposals):
                        raise
                # A call that broke may have been committed first.
                elif fault.retry != "unchanged" and fault.code != Code.UNAVAILABLE:
                    raise
                if pause_secs is None:
                    advice = "retry unchanged to learn the answer: "
                    raise Fault(Code.RECOVERY_REQUIRED, advice + fault.message.removeprefix(advice)) from None
                time.sleep(pause_secs)
        raise AssertionError

    def open_answer(self, proposal: Proposal, decision: rpc.Decision) -> Result:
        asked = identity.request_hash(
            self.deployment_id, proposal.account_id, proposal.pakt_root, proposal.intent
        )
        return self.open_receipt(decision.receipt, asked)

    def open_receipt(self, signed: SignedReceipt, request_hash: bytes) -> Result:
        """Takes the outcome from the signed receipt, not from the host's copy of it."""
        receipt, hashed = self.receipt_opener.open(signed)
        if receipt.request_hash != request_hash:
            raise Fault(Code.VERIFICATION_FAILED, "the host returned the receipt of another request")
        self.require_pinned(receipt.measurement)
        return Result(receipt.outcome, receipt_id(receipt.sequence, hashed))

    def require_pinned(self, measurement: bytes) -> None:
        """Of the code that made an answer: a host may attest one enclave, and put requests to another.

        Retired code passes, since an exact retry gets the answer that was stored before the upgrade. The
        witness opens nothing new from it, and the code that is live now has been checked against the pins.
        """
        if measurement in self.profile.mrenclave or measurement in self.enclave.witness.retired_measurements:
            return
        problem = f"the answer is from the measurement {measurement.hex()}, which is not pinned"
        try:
            # It may have been retired since this connection was made.
            self.enclave = self._attest()
        except Fault as fault:
            raise Fault(Code.VERIFICATION_FAILED, f"{problem}; {fault.message}") from None
        if measurement not in self.enclave.witness.retired_measurements:
            raise Fault(Code.VERIFICATION_FAILED, problem)

    def close(self) -> None:
        self.host.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _steady_ms() -> int:
    return time.monotonic_ns() // 10**6
