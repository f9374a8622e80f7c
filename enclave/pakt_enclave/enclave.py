"""The enclave's front door: one frame in, one frame out."""

import sys

from pakt_enclave.accounts import create_account
from pakt_enclave.batch import run_batch, unexpected
from pakt_enclave.handover import Donor, Newcomer, make_offer
from pakt_enclave.keys import Keys
from pakt_enclave.platform import Platform, PlatformError
from pakt_proto import identity
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.rules import RULES_VERSION
from pakt_proto.v1.deployment_pb2 import Attestation
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse, OpenedDeployment
from pakt_proto.v1.lifecycle_pb2 import HandoverRequest, HandoverResponse
from pakt_proto.wire import decode, read_frame, write_frame


class Enclave:
    """Starts with no deployment, and takes at most one."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._keys: Keys | None = None
        self._handover: Donor | Newcomer | None = None

    def handle(self, frame: bytes) -> bytes:
        """Never raises: whatever goes wrong is a fault in the reply."""
        try:
            response = self._respond(decode(EnclaveRequest, frame))
        except Fault as fault:
            response = EnclaveResponse(fault=fault.to_message())
        except PlatformError as error:
            response = EnclaveResponse(fault=Fault(Code.UNAVAILABLE, str(error)).to_message())
        except Exception as error:
            response = EnclaveResponse(fault=unexpected(error).to_message())
        return response.SerializeToString()

    def _respond(self, request: EnclaveRequest) -> EnclaveResponse:
        platform = self._platform
        match request.WhichOneof("kind"):
            case "batch":
                response = EnclaveResponse()
                run_batch(self._require_keys(), platform.measurement, request.batch, response.batch)
                return response
            case "create_deployment":
                return EnclaveResponse(opened=self._adopt(Keys.create(platform, request.create_deployment)))
            case "open_deployment":
                return EnclaveResponse(opened=self._adopt(Keys.unseal(platform, request.open_deployment)))
            case "attest":
                return EnclaveResponse(attestation=self._attest(request.attest))
            case "create_account":
                return create_account(self._require_keys(), platform.measurement, request.create_account)
            case "handover":
                return self._hand_over(request.handover)
        raise invalid("the frame holds no request that this enclave knows")

    def _hand_over(self, request: HandoverRequest) -> EnclaveResponse:
        # A challenge gets one answer, right or wrong.
        waiting, self._handover = self._handover, None
        match request.WhichOneof("step"):
            case "offer":
                response = HandoverResponse(made_offer=make_offer(self._platform, request.offer))
            case "donate":
                self._handover = Donor(self._platform, self._require_keys(), request.donate)
                response = HandoverResponse(challenge=self._handover.challenge)
            case "accept":
                self._handover = Newcomer(self._platform, request.accept)
                response = HandoverResponse(challenge=self._handover.challenge)
            case "confirm" if isinstance(waiting, Donor):
                response = HandoverResponse(grant=waiting.grant(request.confirm))
            case "confirm" if isinstance(waiting, Newcomer):
                return EnclaveResponse(opened=self._adopt(waiting.keys(request.confirm)))
            case _:
                raise invalid("the request starts no handover, and none is waiting for the witness's status")
        return EnclaveResponse(handover=response)

    def _require_keys(self) -> Keys:
        if self._keys is None:
            raise Fault(Code.EXECUTION_NOT_INTEGRATED, "the enclave has no deployment yet")
        return self._keys

    def _adopt(self, keys: Keys) -> OpenedDeployment:
        if self._keys is not None:
            raise invalid("the enclave already has a deployment")
        sealed_seed = keys.seal(self._platform)
        self._keys = keys
        return OpenedDeployment(
            deployment=keys.deployment, measurement=self._platform.measurement, sealed_seed=sealed_seed
        )

    def _attest(self, challenge: bytes) -> Attestation:
        keys = self._require_keys()
        quote = self._platform.quote(identity.attestation_report_data(keys.id, challenge))
        return Attestation(
            deployment=keys.deployment,
            quote=quote,
            collateral=self._platform.collateral(),
            rules_version=RULES_VERSION,
        )


def serve(platform: Platform) -> None:
    """Answers frames on stdin until its end."""
    enclave, requests, responses = Enclave(platform), sys.stdin.buffer, sys.stdout.buffer
    while True:
        try:
            response = enclave.handle(read_frame(requests))
        except EOFError:
            return
        except Fault as fault:
            response = EnclaveResponse(fault=fault.to_message()).SerializeToString()
        write_frame(responses, response)
