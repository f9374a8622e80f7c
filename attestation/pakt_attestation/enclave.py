"""Is this the enclave that I pinned, holding the deployment that it claims, right now?"""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NoReturn

from coincurve import PublicKey

from pakt_attestation.witness import open_status
from pakt_enclave.quotes import DEFAULT_ALLOWED_TCB, QuoteError, VerifiedQuote, verify_quote
from pakt_proto import domains, identity
from pakt_proto.clock import readable_time
from pakt_proto.faults import Code, Fault
from pakt_proto.governance import NOT_STARTED_MS
from pakt_proto.signing import open_statement, parse_public_key
from pakt_proto.v1.common_pb2 import Account, Signed
from pakt_proto.v1.deployment_pb2 import (
    Deployment,
    DeploymentConfig,
    Governance,
    KeyStatement,
    Upgrade,
    WitnessStatus,
)
from pakt_proto.v1.pakt_service_pb2 import GetAttestationRequest, GetAttestationResponse
from pakt_proto.wire import decode


@dataclass(frozen=True)
class Pins:
    """What the relying party knows from somewhere other than the host."""

    measurements: Collection[bytes]
    witness_key: bytes
    # Empty when the deployment must have none.
    governance: Governance
    deployment_id: bytes | None = None
    # The throwaway root of a simulated deployment. Without it only real SGX passes.
    simulated_root: bytes | None = None
    allowed_tcb: Collection[str] = DEFAULT_ALLOWED_TCB
    pccs_url: str | None = None
    # Those whose evidence receipts may rest on. None leaves each Pakt's own choice unchecked.
    attestor_keys: Collection[bytes] | None = None
    # The PEM file of a PCCS's private certificate.
    pccs_ca: str | None = None

    @property
    def environment(self) -> str:
        return "simulated" if self.simulated_root else "sgx"


@dataclass(frozen=True)
class VerifiedEnclave:
    deployment: Deployment
    deployment_id: bytes
    environment: str
    key: PublicKey
    quote: VerifiedQuote
    witness: WitnessStatus
    # False for release 0.1.0's enclave. It is the host's word, and a lie only stops an activation.
    takes_tokens: bool

    @property
    def pending_upgrades(self) -> list[Upgrade]:
        """Every announced move that has not happened yet, from this code or from any other.

        While its source is not live, an upgrade's `usable_ms` is `pakt_proto.governance.NOT_STARTED_MS`.
        """
        retired = self.witness.retired_measurements
        return [each for each in self.witness.upgrades if each.approval.from_measurement not in retired]

    def require_activatable(self) -> None:
        if not self.takes_tokens:
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                "this enclave is too old to activate on: it runs release 0.1.0, which shows a wallet no limits. "
                "Its provider must upgrade it. The Pakt in force, and disabling it, still work",
            )

    def open_key_statement(self, account: Account, signed: Signed) -> KeyStatement:
        statement = open_statement(KeyStatement, self.key, domains.KEY_STATEMENT, signed)
        if statement.deployment_id != self.deployment_id or statement.account != account:
            _fail("the key statement is for another account")
        return statement


def when_usable(usable_ms: int) -> str:
    if usable_ms == NOT_STARTED_MS:
        return "usable one whole delay after the code that it replaces goes live"
    return f"usable from {readable_time(usable_ms, 'seconds')}"


def attest(
    ask_host: Callable[[GetAttestationRequest], GetAttestationResponse], pins: Pins, now_ms: int
) -> VerifiedEnclave:
    challenge = os.urandom(32)
    return verify_attestation(ask_host(GetAttestationRequest(challenge=challenge)), challenge, pins, now_ms)


def verify_attestation(
    response: GetAttestationResponse, challenge: bytes, pins: Pins, now_ms: int
) -> VerifiedEnclave:
    """Raises Fault(verification_failed), naming the first check that fails."""
    attestation = response.attestation
    # 1. The deployment is configured as pinned.
    deployment_id, key = verify_deployment(attestation.deployment, pins)

    # 2. The quote is genuine, of pinned code, and binds that deployment and our challenge.
    collateral = attestation.collateral if pins.simulated_root else _collateral(attestation.quote, pins)
    try:
        quote = verify_quote(
            attestation.quote,
            collateral,
            at=now_ms // 1000,
            root_der=pins.simulated_root,
            allowed_tcb=pins.allowed_tcb,
            report_data=identity.attestation_report_data(deployment_id, challenge),
        )
    except QuoteError as error:
        _fail(str(error))
    if quote.mrenclave not in pins.measurements:
        _fail(
            f"wrong measurement: the enclave's MRENCLAVE is {quote.mrenclave.hex()}, which is not pinned"
            + ". After an upgrade, `pakt attest pin` shows its approval" * bool(pins.governance.threshold)
        )

    # 3. The witness, answering the same challenge, has not retired that code.
    status = open_status(response.witness_status, pins.witness_key, deployment_id, challenge)
    if quote.mrenclave in status.retired_measurements:
        _fail(f"the measurement {quote.mrenclave.hex()} has been retired by an upgrade")
    takes_tokens = attestation.rules_version > 1
    return VerifiedEnclave(
        attestation.deployment, deployment_id, pins.environment, key, quote, status, takes_tokens
    )


def verify_deployment(deployment: Deployment, pins: Pins) -> tuple[bytes, PublicKey]:
    """Its id and key, if it is configured as pinned. Only a quote shows that an enclave holds that key."""
    try:
        config = decode(DeploymentConfig, deployment.config)
        key = parse_public_key(deployment.public_key, "the deployment's key")
    except Fault as fault:
        _fail(fault.message)
    deployment_id = identity.deployment_id(deployment)
    if config.environment != pins.environment:
        _fail(f"the enclave is {config.environment[:20]}, and the profile accepts only {pins.environment}")
    if pins.deployment_id not in (None, deployment_id):
        _fail(f"the deployment is {deployment_id.hex()}, not the pinned one")
    if config.witness_key != pins.witness_key:
        _fail(f"the deployment's witness key is 0x{config.witness_key.hex()}, not the pinned one")
    if config.governance != pins.governance:
        _fail("the deployment's governance keys, threshold or delay are not the pinned ones")
    return deployment_id, key


def _collateral(quote: bytes, pins: Pins) -> str:
    from pakt_attestation.pccs import PccsError, fetch_collateral

    if not pins.pccs_url:
        _fail("an SGX quote needs collateral: set pccs_url")
    try:
        return fetch_collateral(pins.pccs_url, quote, pccs_ca=pins.pccs_ca)
    except QuoteError as error:
        _fail(str(error))
    except PccsError as error:
        raise Fault(Code.UNAVAILABLE, str(error)) from None


def _fail(message: str) -> NoReturn:
    raise Fault(Code.VERIFICATION_FAILED, message)
