"""An account, and what its honest owner signs."""

from functools import cache, lru_cache

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pakt import drafting
from pakt_enclave.artifact.text import limits_text
from pakt_proto import identity, typed_data
from pakt_proto.limits import NEVER
from pakt_proto.signing import address_of, sign_digest
from pakt_proto.v1 import common_pb2
from pakt_proto.v1.consent_pb2 import Activation, Disable
from pakt_proto.v1.deployment_pb2 import KeyStatement
from pakt_proto.v1.enclave_pb2 import AccountCreation, EnclaveRequest
from tests.hostile import pakts
from tests.hostile.deployment import key_of
from tests.hostile.model.chain import Chain

# Shared by all accounts, so that a signature moved between them is at least by the right key.
PROPOSERS = ("first proposer", "second proposer")


@cache
def address_named(name):
    return address_of(key_of(name).public_key)


@cache
def recipient_key_of(name):
    return X25519PrivateKey.from_private_bytes(key_of(name).secret).public_key().public_bytes_raw()


@lru_cache(256)
def _compiled(pakt, chain, assets, sub_account, valid_until, agent_key, master_key):
    draft = drafting.with_keys(
        pakts.draft(pakt, chain, assets, sub_account) | {"valid_until": valid_until},
        agent_key=agent_key,
        master_key=master_key,
        attestor_key=key_of("attestor").public_key.format(),
        state_source_id=1,
    )
    rules = {each["kind"]: each for each in draft["constraints"]} | {"valid_until": valid_until}
    return *drafting.compile_draft(draft), rules


class Account:
    """`exchange` is an Exchange or an EthereumNetwork, and `layout` is for its `open_account`."""

    def __init__(self, world, deployment, exchange, owner, clock_error_ms=0, **layout):
        self.world, self.deployment, self.exchange = world, deployment, exchange
        self._owner, self._clock_error_ms = key_of(owner), clock_error_ms
        self.name = common_pb2.Account(owner=address_named(owner), kind=exchange.account_kind)
        self.id = identity.account_id(deployment.id, self.name)
        world.keep_secret(deployment.keys.account_key(self.id).secret)

        self.creation = AccountCreation(account=self.name)
        self.creation.export.recipient_key = recipient = recipient_key_of(owner)
        digest = typed_data.key_export(deployment.id, "simulated", self.id, recipient).digest()
        self.creation.export.owner_signature = sign_digest(self._owner, digest)
        frame = EnclaveRequest(create_account=self.creation).SerializeToString()
        statement = world.export_key(deployment, frame)
        self.key_address = KeyStatement.FromString(statement.payload).key_address

        self.user, book = exchange.open_account("0x" + self.name.owner.hex(), self.key_address, **layout)
        self._sub_account = self.user if layout.get("on_sub_account") else None
        self.chain = Chain(deployment.id, deployment.opened.deployment.public_key, book, world.tally)
        world.chains[self.id] = self.chain

    def sign_activation(self, pakt, proposer, *, ahead_ms=0, shown=None, wrong_key=None):
        """A dishonest page may date it ahead, show the limits of another Pakt, or name a stranger as a key."""
        compiled, (canonical_ssz, root), rules = self._compile(pakt, wrong_key)
        limits = limits_text(compiled, address_named(proposer))
        text = limits_text(self._compile(shown)[0], address_named(proposer)) if shown else limits
        self.pakt = pakt
        activation = Activation(
            account=self.name,
            canonical_ssz=canonical_ssz,
            pakt_root=root,
            key_address=self.key_address,
            proposer=address_named(proposer),
            signed_at_ms=self._next_signing_ms() + ahead_ms,
            limits=text,
            token=self.world.look_up(self.deployment.id, self.id, with_token=True).token,
        )
        digest = typed_data.activation(self.deployment.id, "simulated", self.id, activation).digest()
        activation.owner_signature = sign_digest(self._owner, digest)
        if text == limits and not wrong_key:
            self.chain.owner_activates(activation, rules)
        return activation

    def sign_disable(self):
        """Returns a function that takes it to the witness."""
        disable = Disable(
            deployment_id=self.deployment.id, account=self.name, signed_at_ms=self._next_signing_ms()
        )
        digest = typed_data.disable(self.deployment.id, "simulated", self.id, disable.signed_at_ms).digest()
        disable.owner_signature = sign_digest(self._owner, digest)
        signed_so_far = self.chain.owner_disables()

        def deliver():
            assert self.world.disable(disable), "the witness refused the owner's disable"
            self.chain.witness_acknowledges(signed_so_far)

        return deliver

    def _compile(self, pakt, wrong_key=None):
        exchange = self.exchange
        master_key = self.name.owner if self.name.kind == common_pb2.ACCOUNT_KIND_DELEGATED else None
        keys = {"agent_key": self.key_address, "master_key": master_key}
        if wrong_key:
            keys[wrong_key] = address_named("host")
        ends = pakt == pakts.ENDING and exchange.coins
        valid_until = self.world.now_ms // 1000 + pakts.LIFE_SECS if ends else NEVER
        return _compiled(
            pakt, exchange.chain_name, tuple(exchange.coins), self._sub_account, valid_until, **keys
        )

    def _next_signing_ms(self):
        self.world.now_ms += 1
        return self.world.now_ms + self._clock_error_ms
