"""Each numbered check of docs/keys.md, against a host that writes every message.

The tests hold the witness's key, so they can also play a witness that lies.
"""

import os
from dataclasses import dataclass, field

import pytest
from coincurve import PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from pakt_enclave.enclave import Enclave
from pakt_enclave.handover import OFFER_LIFETIME_MS, quoted
from pakt_enclave.keys import Keys
from pakt_enclave.platform import PlatformError
from pakt_enclave.platform.authority import Authority
from pakt_host.supervisor import unwrap
from pakt_proto import domains, identity, typed_data
from pakt_proto.faults import Fault
from pakt_proto.hpke import SUITE
from pakt_proto.signing import address_of, sign_digest, sign_statement
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, Governance, Upgrade, UpgradeApproval, WitnessStatus
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.lifecycle_pb2 import Acceptance, HandoverGrant, HandoverOffer, HandoverRequest, Quoted
from pakt_proto.v1.state_pb2 import DeploymentSecret

OLD, NEW, ROGUE = b"o" * 32, b"n" * 32, b"r" * 32
NOW, DELAY_MS = 1_800_000_000_000, 86_400_000
ROOT, OTHER_ROOT = Authority.generate(), Authority.generate()
WITNESS = PrivateKey()
GOVERNORS = [PrivateKey() for _ in range(3)]


def config(governors=GOVERNORS, environment="sgx"):
    keys = sorted(address_of(key.public_key) for key in governors)
    return DeploymentConfig(
        environment=environment,
        witness_key=WITNESS.public_key.format(),
        governance=Governance(keys=keys, threshold=2, delay_secs=DELAY_MS // 1000) if keys else None,
    )


@dataclass
class Machine:
    """A Platform, and the enclave that runs on it."""

    measurement: bytes = OLD
    environment: str = "sgx"
    authority: Authority = ROOT
    flaws: dict = field(default_factory=dict)
    secret: bytes = field(default_factory=lambda: os.urandom(32))

    def __post_init__(self):
        self.trust_root = self.authority.root_der
        self.enclave = Enclave(self)

    def sealing_key(self):
        return self.secret

    def quote(self, report_data):
        return self.authority.quote(self.measurement, report_data, **self.flaws)

    def collateral(self):
        return self.authority.collateral()

    def call(self, **request):
        return unwrap(self.enclave.handle(EnclaveRequest(**request).SerializeToString()))

    def step(self, **step):
        return self.call(handover=HandoverRequest(**step))


class Exchange:
    """A donor with a new deployment, and a newcomer that has made its offer."""

    def __init__(self, newcomer=None, donor=None, governors=GOVERNORS):
        self.donor, self.newcomer = donor or Machine(), newcomer or Machine()
        self.deployment = self.donor.call(create_deployment=config(governors)).opened.deployment
        self.id = identity.deployment_id(self.deployment)
        self.make_offer()

    def make_offer(self, **status):
        made = self.newcomer.step(offer=self.status(**status)).handover.made_offer
        self.offer, self.sealed_secret = made.offer, made.sealed_secret

    def status(self, key=WITNESS, **fields):
        status = WitnessStatus(**{"deployment_id": self.id, "time_ms": NOW, **fields})
        return sign_statement(key, domains.WITNESS_STATUS, status)

    def upgrade(self, old=OLD, new=NEW, signers=GOVERNORS[:2], deployment_id=None, **times):
        deployment_id = deployment_id or self.id
        digest = typed_data.upgrade(deployment_id, old, new).digest()
        approval = UpgradeApproval(
            deployment_id=deployment_id,
            from_measurement=old,
            to_measurement=new,
            signatures=[sign_digest(key, digest) for key in signers],
        )
        return Upgrade(approval=approval, **{"announced_ms": NOW - DELAY_MS, "usable_ms": NOW, **times})

    def donate(self, **status):
        challenge = self.donor.step(donate=self.offer).handover.challenge
        return self.donor.step(confirm=self.status(**{"challenge": challenge, **status})).handover.grant

    def accept(self, grant, **status):
        acceptance = Acceptance(grant=grant, sealed_secret=self.sealed_secret)
        challenge = self.newcomer.step(accept=acceptance).handover.challenge
        return self.newcomer.step(confirm=self.status(**{"challenge": challenge, **status})).opened

    def made_up_grant(self, configuration, encrypted=None):
        """For a seed that the host knows. The offer is made again, for that deployment."""
        keys = Keys(DeploymentSecret(seed=os.urandom(32), config=configuration.SerializeToString()))
        self.id = keys.id
        self.make_offer()
        recipient = HandoverOffer.FromString(self.offer.statement).recipient_key
        return HandoverGrant(
            deployment=keys.deployment,
            recipient_key=recipient,
            recipient_measurement=self.newcomer.measurement,
            encrypted_seed=SUITE.encrypt(
                encrypted or keys.secret.seed,
                X25519PublicKey.from_public_bytes(recipient),
                info=domains.HANDOVER + keys.id,
            ),
        )

    def assert_not_accepted(self, cause, grant, **status):
        with pytest.raises(Fault, match=f"verification_failed.*{cause}"):
            self.accept(grant, **status)
        with pytest.raises(Fault, match="no deployment yet"):
            self.newcomer.call(attest=bytes(32))

    def assert_not_donated(self, cause, **status):
        with pytest.raises(Fault, match=f"verification_failed.*{cause}"):
            self.donate(**status)


@pytest.mark.parametrize("measurement", [OLD, NEW])
def test_the_newcomer_gets_the_deployment_and_the_host_never_sees_the_seed(measurement):
    exchange = Exchange(Machine(measurement))
    upgrades = [exchange.upgrade()] if measurement == NEW else []
    grant = exchange.donate(upgrades=upgrades)
    exchange.newcomer.enclave = Enclave(exchange.newcomer)
    opened = exchange.accept(grant, upgrades=upgrades)
    assert (opened.deployment, opened.measurement) == (exchange.deployment, measurement)
    seed = Keys.unseal(exchange.newcomer, opened.sealed_seed).secret.seed
    assert seed not in grant.SerializeToString() + opened.SerializeToString()
    with pytest.raises(Fault, match="does not open"):
        Keys.unseal(exchange.donor, opened.sealed_seed)
    with pytest.raises(Fault, match="already has a deployment"):
        exchange.accept(grant, upgrades=upgrades)


# What the witness says, and why neither enclave may then go on with an upgrade from OLD to NEW.
BAD_STATUSES = {
    "another witness": (lambda x: {"key": PrivateKey()}, "not signed by"),
    "another challenge": (lambda x: {"challenge": bytes(32)}, "replayed"),
    "no challenge": (lambda x: {"challenge": b""}, "replayed"),
    "another deployment": (lambda x: {"deployment_id": bytes(32)}, "for another deployment"),
    "retired donor": (lambda x: {"retired_measurements": [OLD]}, "donor's measurement .* retired"),
    "retired newcomer": (lambda x: {"retired_measurements": [NEW]}, "newcomer's measurement .* retired"),
    "unannounced": (lambda x: {"upgrades": []}, "no such upgrade"),
    "another target": (lambda x: {"upgrades": [x.upgrade(new=ROGUE)]}, "no such upgrade"),
    "another source": (lambda x: {"upgrades": [x.upgrade(old=ROGUE)]}, "no such upgrade"),
    "the reverse": (lambda x: {"upgrades": [x.upgrade(NEW, OLD)]}, "no such upgrade"),
    "short quorum": (lambda x: {"upgrades": [x.upgrade(signers=GOVERNORS[:1])]}, "1 of the 2"),
    "one key twice": (lambda x: {"upgrades": [x.upgrade(signers=GOVERNORS[:1] * 2)]}, "1 of the 2"),
    "strangers": (lambda x: {"upgrades": [x.upgrade(signers=[PrivateKey(), PrivateKey()])]}, "0 of the 2"),
    "borrowed approval": (lambda x: {"upgrades": [x.upgrade(deployment_id=bytes(32))]}, "another deployment"),
    "early": (lambda x: {"upgrades": [x.upgrade(usable_ms=NOW + 1)]}, "not usable for another 1 s"),
    "shortened delay": (lambda x: {"upgrades": [x.upgrade(announced_ms=NOW)]}, "another 86400 s"),
    "old offer": (lambda x: {"time_ms": NOW + OFFER_LIFETIME_MS + 1}, "within the past hour"),
}


@pytest.mark.parametrize("case", BAD_STATUSES)
def test_both_enclaves_judge_the_witness_status(case):
    change, cause = BAD_STATUSES[case]
    exchange = Exchange(Machine(NEW))
    good = {"upgrades": [exchange.upgrade()]}
    exchange.assert_not_donated(cause, **good | change(exchange))
    grant = exchange.donate(**good)
    exchange.assert_not_accepted(cause, grant, **good | change(exchange))
    assert exchange.accept(grant, **good, time_ms=NOW + OFFER_LIFETIME_MS).deployment == exchange.deployment


def test_a_retired_measurement_gets_no_replica():
    Exchange().assert_not_donated("retired", retired_measurements=[OLD])


def test_without_governance_only_replicas_get_the_seed():
    exchange = Exchange(Machine(NEW), governors=[])
    exchange.assert_not_donated("cannot be upgraded")
    exchange.assert_not_donated("cannot be upgraded", upgrades=[exchange.upgrade(signers=[])])
    replica = Exchange(governors=[])
    assert replica.accept(replica.donate()).deployment == replica.deployment


def test_a_status_counts_once_and_only_for_the_offer_that_came_before_it():
    exchange = Exchange()
    donor = exchange.donor

    def answered():
        return exchange.status(challenge=donor.step(donate=exchange.offer).handover.challenge)

    status = answered()
    assert donor.step(confirm=status).handover.grant.quote
    with pytest.raises(Fault, match="none is waiting"):
        donor.step(confirm=status)
    kept = answered()
    donor.step(donate=exchange.offer)
    with pytest.raises(Fault, match="replayed"):
        donor.step(confirm=kept)


@pytest.mark.parametrize(
    ("dating", "cause"),
    [
        ({"key": PrivateKey()}, "not signed by"),
        ({"deployment_id": bytes(32)}, "offer is for another deployment"),
        ({"time_ms": NOW + 60_000}, "within the past hour"),
    ],
)
def test_an_offer_is_dated_by_the_deployments_own_witness(dating, cause):
    exchange = Exchange()
    exchange.make_offer(**dating)
    exchange.assert_not_donated(cause)


@pytest.mark.parametrize(("flaw", "cause"), [("debug", "debug enclave"), ("out_of_date", "OutOfDate")])
def test_an_unsafe_enclave_neither_gets_nor_gives_a_seed(flaw, cause):
    Exchange(newcomer=Machine(flaws={flaw: True})).assert_not_donated(cause)
    exchange = Exchange(donor=Machine(flaws={flaw: True}))
    exchange.assert_not_accepted(cause, exchange.donate())


def test_collateral_expires_by_the_witness_clock():
    exchange = Exchange()
    grant = exchange.donate()
    grant.collateral = exchange.offer.collateral = ROOT.collateral(valid_until=NOW // 1000 + 10)
    assert exchange.donate().quote
    exchange.assert_not_donated("expired", time_ms=NOW + 10_000)
    exchange.assert_not_accepted("expired", grant, time_ms=NOW + 10_000)


def test_a_simulated_enclave_gets_nothing_from_a_production_one():
    exchange = Exchange(Machine(environment="simulated", authority=OTHER_ROOT))
    exchange.assert_not_donated("another authority")
    exchange.donor.trust_root = None
    exchange.assert_not_donated("does not chain to Intel's root")
    # Even a shared root would not do: a quote binds its environment.
    Exchange(Machine(environment="simulated")).assert_not_donated("wrong report data")


def test_the_host_cannot_put_its_own_key_in_an_offer():
    exchange = Exchange()
    offer = HandoverOffer.FromString(exchange.offer.statement)
    offer.recipient_key = X25519PrivateKey.generate().public_key().public_bytes_raw()
    exchange.offer.statement = offer.SerializeToString()
    exchange.assert_not_donated("wrong report data")


def test_a_quote_made_for_another_purpose_is_no_offer_and_no_grant():
    exchange = Exchange()
    grant = exchange.made_up_grant(config())
    # A host gets any bytes quoted as part of an offer, and any challenge as part of an attestation.
    quotes = [exchange.offer.quote, exchange.donor.call(attest=bytes(32)).attestation.quote]
    for quote in quotes:
        forged = Quoted(statement=grant.SerializeToString(), quote=quote, collateral=ROOT.collateral())
        exchange.assert_not_accepted("wrong report data", forged)


def test_the_newcomer_refuses_a_seed_or_configuration_put_under_a_real_quote():
    exchange = Exchange()
    real = exchange.donate()
    honest = HandoverGrant.FromString(real.statement)
    recipient = X25519PublicKey.from_public_bytes(honest.recipient_key)

    swapped = HandoverGrant.FromString(real.statement)
    swapped.encrypted_seed = SUITE.encrypt(bytes(32), recipient, info=domains.HANDOVER + exchange.id)
    real.statement = swapped.SerializeToString()
    exchange.assert_not_accepted("wrong report data", real)

    honest.deployment.config = config([PrivateKey(), PrivateKey()]).SerializeToString()
    real.statement, exchange.id = honest.SerializeToString(), identity.deployment_id(honest.deployment)
    exchange.assert_not_accepted("wrong report data", real)


def test_the_hosts_own_genuine_enclave_cannot_plant_a_seed_under_the_real_keys():
    exchange = Exchange(Machine(NEW))
    borrowed = [exchange.upgrade(), exchange.upgrade(ROGUE)]
    planted = exchange.made_up_grant(config())
    grant = quoted(Machine(ROGUE), planted)
    exchange.assert_not_accepted("no such upgrade", grant)
    # Nor with the witness's help, and whatever governance has signed for the real deployment.
    exchange.assert_not_accepted("another deployment", grant, upgrades=borrowed)
    borrowed[1].approval.deployment_id = exchange.id
    exchange.assert_not_accepted("0 of the 2", grant, upgrades=borrowed)
    exchange.assert_not_accepted("another authority", quoted(Machine(NEW, authority=OTHER_ROOT), planted))


def test_a_seed_planted_under_the_hosts_own_governance_shows_in_the_pins():
    """What remains, and why clients pin the governance and the deployment id."""
    exchange, puppets = Exchange(Machine(NEW)), [PrivateKey(), PrivateKey()]
    grant = quoted(Machine(ROGUE), exchange.made_up_grant(config(puppets)))
    opened = exchange.accept(grant, upgrades=[exchange.upgrade(ROGUE, signers=puppets)])
    assert DeploymentConfig.FromString(opened.deployment.config).governance == config(puppets).governance
    assert identity.deployment_id(opened.deployment) != identity.deployment_id(exchange.deployment)


def test_even_a_trusted_donors_grant_must_be_consistent():
    exchange = Exchange()

    def refuses(cause, grant):
        exchange.assert_not_accepted(cause, quoted(exchange.donor, grant))

    refuses("environment is not sgx", exchange.made_up_grant(config(environment="simulated")))
    refuses("not the seed of the deployment", exchange.made_up_grant(config(), encrypted=bytes(32)))
    for name, cause in [
        ("encrypted_seed", "does not decrypt"),
        ("recipient_key", "another offer"),
        ("recipient_measurement", "another offer"),
    ]:
        grant = exchange.made_up_grant(config())
        setattr(grant, name, getattr(grant, name)[::-1][1:] + b"!")
        refuses(cause, grant)


def test_a_grant_is_of_no_use_to_another_machine():
    exchange = Exchange()
    grant = exchange.donate()
    exchange.newcomer = Machine()
    exchange.assert_not_accepted("offer's key does not open", grant)
    exchange.make_offer()
    exchange.assert_not_accepted("another offer", grant)


def test_a_machine_that_gives_no_quote_says_why():
    def no_quote(_):
        raise PlatformError("check the AESM service")

    exchange = Exchange()
    exchange.donor.quote = no_quote
    with pytest.raises(Fault, match="unavailable: check the AESM service"):
        exchange.donate()
