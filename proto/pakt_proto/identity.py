"""The ids of deployments, accounts and requests, and what a quote binds."""

from hashlib import sha256, sha512

from pakt_proto import domains, typed_data
from pakt_proto.faults import invalid, require_length
from pakt_proto.limits import MAX_LABEL_BYTES
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, ACCOUNT_KIND_WALLET, Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.deployment_pb2 import Deployment


def deployment_id(deployment: Deployment) -> bytes:
    public_key = require_length(deployment.public_key, 33, "deployment.public_key")
    return sha256(domains.DEPLOYMENT + public_key + deployment.config).digest()


def account_id(deployment: bytes, account: Account) -> bytes:
    owner = require_length(account.owner, 20, "account.owner")
    label = account.label.encode()
    if len(label) > MAX_LABEL_BYTES:
        raise invalid(f"account.label is {len(label)} bytes, over the limit of {MAX_LABEL_BYTES}")
    if account.kind not in (ACCOUNT_KIND_DELEGATED, ACCOUNT_KIND_WALLET):
        raise invalid("account.kind must be delegated or wallet")
    return sha256(domains.ACCOUNT + deployment + owner + bytes([account.kind]) + label).digest()


def request_hash(deployment: bytes, account: bytes, pakt_root: bytes, intent: bytes) -> bytes:
    """Covers all that the proposer signs but the deadline, so that a retry may renew that."""
    return sha256(domains.REQUEST + deployment + account + pakt_root + intent).digest()


def attestation_report_data(deployment: bytes, challenge: bytes) -> bytes:
    return sha512(domains.ATTESTATION + deployment + require_length(challenge, 32, "challenge")).digest()


def activation_request_hash(
    deployment: bytes, environment: str, account: bytes, activation: Activation
) -> bytes:
    digest = typed_data.activation(deployment, environment, account, activation).digest()
    return sha256(domains.ACTIVATION_REQUEST + digest).digest()
