"""What only an account's owner can do. Each takes a signer, so that the owner's key can stay in a wallet."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from coincurve import PrivateKey
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pakt.account import Account
from pakt.marks import keep_marks
from pakt.profile import Profile
from pakt.results import Result
from pakt_proto import domains, identity, typed_data
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.hpke import SUITE
from pakt_proto.rpc.client import dial_host, dial_witness
from pakt_proto.signing import address_of, open_statement, parse_public_key, sign_digest
from pakt_proto.typed_data import TypedData
from pakt_proto.v1 import common_pb2
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.consent_pb2 import Activation, Disable, DisableAcknowledgement
from pakt_proto.v1.deployment_pb2 import KeyExport, KeyStatement
from pakt_proto.v1.witness_service_pb2 import DisableAccountRequest

if TYPE_CHECKING:
    from pakt_enclave.artifact.pakt import Pakt

# Returns the owner's 65-byte EIP-712 signature.
Signer = Callable[[TypedData], bytes]


def key_signer(private_key: bytes) -> Signer:
    key = PrivateKey(private_key)
    return lambda message: sign_digest(key, message.digest())


def create_account(account: Account) -> bytes:
    """The verified address of a delegated account's key. A wallet account starts with `export_key`."""
    return _key_statement(account, None).key_address


def export_key(account: Account, sign: Signer) -> PrivateKey:
    """The account's key, which travels encrypted to a one-time key that the owner's signature names."""
    enclave, recipient = account.connection.enclave, X25519PrivateKey.generate()
    public = recipient.public_key().public_bytes_raw()
    signature = sign(typed_data.key_export(enclave.deployment_id, enclave.environment, account.id, public))
    statement = _key_statement(account, KeyExport(recipient_key=public, owner_signature=signature))
    try:
        key = PrivateKey(
            SUITE.decrypt(statement.encrypted_key, recipient, info=domains.KEY_EXPORT + account.id)
        )
    except (InvalidTag, ValueError):
        raise Fault(
            Code.VERIFICATION_FAILED, "the host returned a key statement that answers another request"
        ) from None
    if address_of(key.public_key) != statement.key_address:
        raise Fault(Code.VERIFICATION_FAILED, "the exported key is not that of the stated address")
    return key


def _key_statement(account: Account, export: KeyExport | None) -> KeyStatement:
    connection = account.connection
    response = connection.host.CreateAccount(rpc.CreateAccountRequest(account=account.name, export=export))
    statement = connection.enclave.open_key_statement(account.name, response.key_statement)
    if statement.measurement:
        connection.require_pinned(statement.measurement)
    return statement


def prepare_activation(
    account: Account, canonical_ssz: bytes, proposer: bytes | None
) -> tuple[Activation, TypedData]:
    """The unsigned activation, and what the owner signs for it. Without a proposer the host can trade too."""
    from pakt.attestor_check import require_attestor
    from pakt_attestation.attestor import attestor_keys_of
    from pakt_enclave.artifact import ssz

    pakt, root = ssz.decode(canonical_ssz)
    policy = pakt.policy()
    require_attestor(account.connection, attestor_keys_of(policy), policy.state_source_id)
    return activation_of(account, pakt, (canonical_ssz, root), proposer)


def activation_of(
    account: Account, pakt: "Pakt", artifact: tuple[bytes, bytes], proposer: bytes | None
) -> tuple[Activation, TypedData]:
    """The same from the bytes and root of a Pakt that the caller has just compiled, which saves decoding it."""
    from pakt_enclave.artifact.text import limits_text

    connection, enclave = account.connection, account.connection.enclave
    enclave.require_activatable()
    # The enclave would refuse the date, and a host could keep the activation until it came.
    connection.require_clock_not_ahead()
    token = connection.host.GetActivationToken(rpc.GetActivationTokenRequest(account=account.name)).token
    activation = Activation(
        account=account.name,
        canonical_ssz=artifact[0],
        pakt_root=artifact[1],
        key_address=pakt.identity.agent_key,
        proposer=proposer or b"",
        signed_at_ms=connection.clock(),
        limits=limits_text(pakt, proposer or b""),
        # Without one the message would take the older form, which shows no limits and outlives a disable.
        token=require_length(token, 32, "the host's token"),
    )
    return activation, typed_data.activation(
        enclave.deployment_id, enclave.environment, account.id, activation
    )


def submit_activation(account: Account, activation: Activation) -> Result:
    connection = account.connection
    request = rpc.ActivatePaktRequest(activation=activation)
    decision = connection.call_until_known(connection.host.ActivatePakt, request).decision
    environment = connection.enclave.environment
    asked = identity.activation_request_hash(connection.deployment_id, environment, account.id, activation)
    return connection.open_receipt(decision.receipt, asked)


def activate(account: Account, canonical_ssz: bytes, proposer: bytes | None, sign: Signer) -> Result:
    activation, message = prepare_activation(account, canonical_ssz, proposer)
    activation.owner_signature = sign(message)
    return submit_activation(account, activation)


def prepare_disable(
    profile: Profile, account: common_pb2.Account | None = None, clock: Clock = wall_clock_ms
) -> tuple[Disable, TypedData]:
    """The unsigned disable, of the profile's account by default. It asks nothing of the host."""
    if profile.deployment_id is None:
        raise invalid("the profile has no deployment_id, which a disable must name")
    request = Disable(
        deployment_id=profile.deployment_id, account=account or profile.account, signed_at_ms=clock()
    )
    account_id = identity.account_id(request.deployment_id, request.account)
    return request, typed_data.disable(
        request.deployment_id, profile.environment, account_id, request.signed_at_ms
    )


def submit_disable(profile: Profile, request: Disable) -> DisableAcknowledgement:
    """Goes straight to the witness, and through the host only if that fails. The witness signs the answer."""
    try:
        signed = _disable_at_witness(profile, request)
    except Fault as fault:
        if fault.code not in (Code.UNAVAILABLE, Code.OVERLOADED):
            raise
        try:
            with closing(dial_host(profile.host_endpoint, timeout_secs=15)) as host:
                signed = host.DisablePakt(rpc.DisablePaktRequest(disable=request)).acknowledgement
        except Fault as second:
            raise Fault(second.code, f"not disabled: {fault.message}; {second.message}") from None
    witness_key = parse_public_key(profile.witness_key, "witness_key")
    answer = open_statement(DisableAcknowledgement, witness_key, domains.DISABLED, signed)
    asked = (
        request.deployment_id,
        identity.account_id(request.deployment_id, request.account),
        request.signed_at_ms,
    )
    if (answer.deployment_id, answer.account_id, answer.signed_at_ms) != asked:
        raise Fault(Code.VERIFICATION_FAILED, "not disabled: the acknowledgement answers another request")
    if answer.later_activation_in_force:
        raise invalid(answer.notice)
    keep_marks(profile, answer.marks)
    return answer


def _disable_at_witness(profile: Profile, request: Disable) -> common_pb2.Signed:
    if profile.witness_endpoint is None:
        raise Fault(Code.UNAVAILABLE, "the profile has no witness address")
    with closing(dial_witness(profile.witness_endpoint, timeout_secs=10)) as witness:
        return witness.DisableAccount(DisableAccountRequest(disable=request)).acknowledgement


def disable(
    profile: Profile, sign: Signer, account: common_pb2.Account | None = None, clock: Clock = wall_clock_ms
) -> DisableAcknowledgement:
    request, message = prepare_disable(profile, account, clock)
    request.owner_signature = sign(message)
    return submit_disable(profile, request)
