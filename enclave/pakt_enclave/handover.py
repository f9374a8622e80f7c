"""Moving a deployment's seed to another enclave. The numbered checks are those of docs/keys.md.

Everything that arrives here was written by a host. Only the platform and the donor's own keys were not.
"""

import os
from hashlib import sha512
from typing import NoReturn

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from pakt_enclave.keys import Keys
from pakt_enclave.platform import Platform
from pakt_enclave.quotes import QuoteError, verify_quote
from pakt_proto import domains, identity
from pakt_proto.faults import Code, Fault
from pakt_proto.governance import NOT_STARTED_MS, require_quorum
from pakt_proto.hpke import SUITE
from pakt_proto.limits import CLOCK_TOLERANCE_MS
from pakt_proto.sealing import BrokenSeal, Sealer
from pakt_proto.signing import open_statement, parse_public_key
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig, WitnessStatus
from pakt_proto.v1.lifecycle_pb2 import (
    Acceptance,
    HandoverGrant,
    HandoverOffer,
    MadeOffer,
    OfferSecret,
    Quoted,
)
from pakt_proto.v1.state_pb2 import DeploymentSecret
from pakt_proto.wire import decode

OFFER_LIFETIME_MS = 3_600_000

Statement = HandoverOffer | HandoverGrant


def make_offer(platform: Platform, dated_by: Signed) -> MadeOffer:
    """The newcomer knows no witness key yet. Check 7 judges `dated_by` later, on both sides."""
    key = X25519PrivateKey.generate()
    offer = HandoverOffer(recipient_key=key.public_key().public_bytes_raw(), dated_by=dated_by)
    secret = OfferSecret(private_key=key.private_bytes_raw(), offer=offer)
    return MadeOffer(
        offer=quoted(platform, offer),
        sealed_secret=_offer_sealer(platform).seal(secret.SerializeToString()),
        measurement=platform.measurement,
    )


def quoted(platform: Platform, statement: Statement) -> Quoted:
    encoded = statement.SerializeToString()
    quote = platform.quote(_report_data(platform, type(statement), encoded))
    return Quoted(statement=encoded, quote=quote, collateral=platform.collateral())


class _Side:
    """One enclave's checks of the other. It holds the peer's message while the host asks the witness."""

    def __init__(
        self, platform: Platform, deployment: Deployment, offer: HandoverOffer, peer: Quoted
    ) -> None:
        self._platform, self._offer, self._peer = platform, offer, peer
        self._id = identity.deployment_id(deployment)
        self._config = decode(DeploymentConfig, deployment.config)
        # Drawn once the peer's message is fixed, so the witness's time is later than the peer's quote.
        self.challenge = os.urandom(32)

    def _status(self, signed: Signed) -> WitnessStatus:
        key = parse_public_key(self._config.witness_key, "witness_key")
        return open_statement(WitnessStatus, key, domains.WITNESS_STATUS, signed)

    def _fresh_status(self, signed: Signed) -> WitnessStatus:
        # 1. The deployment's own witness answered this challenge.
        status = self._status(signed)
        if (status.deployment_id, status.challenge) != (self._id, self.challenge):
            _fail("the witness's status is replayed, or for another deployment")
        return status

    def _peer_measurement(self, role: str, kind: type[Statement], status: WitnessStatus) -> bytes:
        # 2. The peer is a genuine enclave at the witness's time, and made this statement.
        try:
            return verify_quote(
                self._peer.quote,
                self._peer.collateral,
                at=status.time_ms // 1000,
                root_der=self._platform.trust_root,
                report_data=_report_data(self._platform, kind, self._peer.statement),
            ).mrenclave
        except QuoteError as error:
            _fail(f"the {role}'s quote is refused: {error}")

    def _require_allowed(self, status: WitnessStatus, donor: bytes, newcomer: bytes) -> None:
        # 3. Neither enclave's code is retired.
        for role, measurement in (("donor", donor), ("newcomer", newcomer)):
            if measurement in status.retired_measurements:
                _fail(f"the {role}'s measurement {measurement.hex()} has been retired by an upgrade")
        if donor != newcomer:
            self._require_upgrade(status, donor, newcomer)
        # 7. The offer is for this deployment, and young.
        dated = self._status(self._offer.dated_by)
        if dated.deployment_id != self._id:
            _fail("the offer is for another deployment")
        if not -CLOCK_TOLERANCE_MS <= status.time_ms - dated.time_ms <= OFFER_LIFETIME_MS:
            _fail("the offer was not made within the past hour, by the witness's clock: make a new one")

    def _require_upgrade(self, status: WitnessStatus, donor: bytes, newcomer: bytes) -> None:
        governance = self._config.governance
        # 4. This very move was announced.
        for upgrade in status.upgrades:
            if (upgrade.approval.from_measurement, upgrade.approval.to_measurement) == (donor, newcomer):
                break
        else:
            why = "the witness has announced no such upgrade"
            _fail(
                f"the donor's measurement is {donor.hex()} and the newcomer's is {newcomer.hex()}, but "
                + (why if governance.threshold else "a deployment without governance cannot be upgraded")
            )
        # 5. Governance approved it. The witness's word is not enough to move a seed.
        try:
            require_quorum(governance, self._id, upgrade.approval)
        except Fault as fault:
            _fail(fault.message)
        # 6. Owners have had the whole delay, counted from when the donor's code went live.
        if upgrade.usable_ms == NOT_STARTED_MS:
            _fail("the upgrade's delay has not started, because the donor's code is not live yet")
        wait_ms = max(upgrade.usable_ms, upgrade.announced_ms + 1000 * governance.delay_secs) - status.time_ms
        if wait_ms > 0:
            _fail(f"the upgrade is not usable for another {(wait_ms + 999) // 1000} s")


class Donor(_Side):
    def __init__(self, platform: Platform, keys: Keys, offer: Quoted) -> None:
        super().__init__(platform, keys.deployment, decode(HandoverOffer, offer.statement), offer)
        self._keys = keys

    def grant(self, signed_status: Signed) -> Quoted:
        status = self._fresh_status(signed_status)
        newcomer = self._peer_measurement("newcomer", HandoverOffer, status)
        self._require_allowed(status, self._platform.measurement, newcomer)
        recipient = X25519PublicKey.from_public_bytes(self._offer.recipient_key)
        grant = HandoverGrant(
            deployment=self._keys.deployment,
            recipient_key=self._offer.recipient_key,
            recipient_measurement=newcomer,
            encrypted_seed=SUITE.encrypt(self._keys.secret.seed, recipient, info=domains.HANDOVER + self._id),
        )
        # HPKE's base mode does not authenticate the sender. The quote does.
        return quoted(self._platform, grant)


class Newcomer(_Side):
    def __init__(self, platform: Platform, acceptance: Acceptance) -> None:
        try:
            self._secret = OfferSecret.FromString(_offer_sealer(platform).open(acceptance.sealed_secret))
        except BrokenSeal:
            _fail("the offer's key does not open: it is damaged, or from other code or another machine")
        self._grant = decode(HandoverGrant, acceptance.grant.statement)
        super().__init__(platform, self._grant.deployment, self._secret.offer, acceptance.grant)

    def keys(self, signed_status: Signed) -> Keys:
        platform, grant = self._platform, self._grant
        # The configuration is only a claim so far. A false witness or governance in it gives another id.
        status = self._fresh_status(signed_status)
        donor = self._peer_measurement("donor", HandoverGrant, status)
        self._require_allowed(status, donor, platform.measurement)
        # 8. The grant answers this enclave's offer.
        if (grant.recipient_key, grant.recipient_measurement) != (
            self._offer.recipient_key,
            platform.measurement,
        ):
            _fail("the grant answers another offer than this enclave's latest")
        # 9. The deployment is of this enclave's own environment.
        if self._config.environment != platform.environment:
            _fail(f"the deployment's environment is not {platform.environment}, as this enclave's is")
        # 10. The seed is that deployment's.
        key = X25519PrivateKey.from_private_bytes(self._secret.private_key)
        try:
            seed = SUITE.decrypt(grant.encrypted_seed, key, info=domains.HANDOVER + self._id)
        except (InvalidTag, ValueError):
            _fail("the grant's seed does not decrypt")
        keys = Keys(DeploymentSecret(seed=seed, config=grant.deployment.config))
        if keys.id != self._id:
            _fail("the grant's seed is not the seed of the deployment that it names")
        return keys


def _report_data(platform: Platform, kind: type[Statement], statement: bytes) -> bytes:
    label = f"{platform.environment}\0{kind.DESCRIPTOR.full_name}\0"
    return sha512(domains.HANDOVER + label.encode() + statement).digest()


def _offer_sealer(platform: Platform) -> Sealer:
    return Sealer(platform.sealing_key(), domains.HANDOVER)


def _fail(message: str) -> NoReturn:
    raise Fault(Code.VERIFICATION_FAILED, message)
