"""A deployment's seed, and every key that derives from it."""

import os
from itertools import pairwise

from coincurve import PrivateKey

from pakt_enclave.cache import Cache
from pakt_enclave.platform import Platform
from pakt_proto import domains, governance, identity
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.sealing import BrokenSeal, Sealer, commit_sealer, derive
from pakt_proto.signing import address_of, parse_public_key
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig, Governance
from pakt_proto.v1.state_pb2 import DeploymentSecret
from pakt_proto.wire import decode


class Keys:
    def __init__(self, secret: DeploymentSecret) -> None:
        self.secret = secret
        seed = require_length(secret.seed, 32, "the seed")
        self.config = decode(DeploymentConfig, secret.config)
        self.signing_key = PrivateKey(derive(seed, domains.DEPLOYMENT_KEY))
        self.deployment = Deployment(config=secret.config, public_key=self.signing_key.public_key.format())
        self.id = deployment_id = identity.deployment_id(self.deployment)
        self.witness_key = parse_public_key(self.config.witness_key, "witness_key")
        self.state_sealer = Sealer(seed, domains.STATE + deployment_id)
        self.commit_sealer = commit_sealer(self.signing_key, self.witness_key, deployment_id)
        self._account_keys = Cache(
            lambda account_id: PrivateKey(derive(seed, domains.ACCOUNT_KEY + deployment_id + account_id)),
            generation_bytes=32 * 10_000,
        )

    @staticmethod
    def create(platform: Platform, requested: DeploymentConfig) -> "Keys":
        # The environment comes from the measured code, never from the host.
        config = DeploymentConfig(environment=platform.environment, witness_key=requested.witness_key)
        if requested.HasField("governance"):
            config.governance.CopyFrom(_checked(requested.governance))
        return Keys(DeploymentSecret(seed=os.urandom(32), config=config.SerializeToString()))

    @staticmethod
    def unseal(platform: Platform, sealed: bytes) -> "Keys":
        try:
            return Keys(decode(DeploymentSecret, Sealer(platform.sealing_key(), domains.SEED).open(sealed)))
        except BrokenSeal:
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                "the sealed seed does not open: it is damaged, or was sealed by other code or on another machine",
            ) from None

    def seal(self, platform: Platform) -> bytes:
        return Sealer(platform.sealing_key(), domains.SEED).seal(self.secret.SerializeToString())

    def account_key(self, account_id: bytes) -> PrivateKey:
        return self._account_keys[account_id]

    def account_address(self, account_id: bytes) -> bytes:
        return address_of(self.account_key(account_id).public_key)


def _checked(requested: Governance) -> Governance:
    keys = [require_length(key, 20, "a governance key") for key in requested.keys]
    if len(keys) > governance.MAX_KEYS or any(one >= following for one, following in pairwise(keys)):
        raise invalid(f"governance takes at most {governance.MAX_KEYS} distinct keys, in ascending order")
    if not 1 <= requested.threshold <= len(keys):
        raise invalid(f"the governance threshold must be from 1 to the number of keys, {len(keys)}")
    if not 1 <= requested.delay_secs < 2**32:
        raise invalid("the governance delay must be at least one second, and under 2^32")
    return Governance(keys=keys, threshold=requested.threshold, delay_secs=requested.delay_secs)
