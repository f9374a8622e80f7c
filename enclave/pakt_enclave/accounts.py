"""Stating an account's address, and exporting its key to its owner."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from pakt_enclave.keys import Keys
from pakt_proto import domains, identity, typed_data
from pakt_proto.commits import CommitBatch, Export, encode_commits
from pakt_proto.faults import invalid
from pakt_proto.hpke import SUITE
from pakt_proto.signing import require_signer, sign_statement
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET, Account
from pakt_proto.v1.deployment_pb2 import KeyStatement
from pakt_proto.v1.enclave_pb2 import AccountCreation, BatchResult, EnclaveResponse


def create_account(keys: Keys, measurement: bytes, request: AccountCreation) -> EnclaveResponse:
    """A statement that holds the key is sealed to the witness, so that no export goes unrecorded."""
    account = Account(owner=request.account.owner, label=request.account.label, kind=request.account.kind)
    account_id = identity.account_id(keys.id, account)
    statement = KeyStatement(
        deployment_id=keys.id,
        account=account,
        key_address=keys.account_address(account_id),
        measurement=measurement,
    )
    if not request.HasField("export"):
        if account.kind == ACCOUNT_KIND_WALLET:
            raise invalid(
                "a wallet account needs the owner's signed key export, so that its funds have a backup"
            )
        return EnclaveResponse(
            key_statement=sign_statement(keys.signing_key, domains.KEY_STATEMENT, statement)
        )

    recipient, owner_signature = request.export.recipient_key, request.export.owner_signature
    digest = typed_data.key_export(keys.id, keys.config.environment, account_id, recipient).digest()
    require_signer(digest, owner_signature, account.owner, "owner")
    statement.recipient_key = recipient
    statement.encrypted_key = _encrypted_key(keys, account_id, recipient)
    signed = sign_statement(keys.signing_key, domains.KEY_STATEMENT, statement)
    export = Export(account_id, recipient, owner_signature, signed.SerializeToString())
    # An export depends on no state, and so holds in any epoch.
    batch = CommitBatch(measurement=measurement, epoch=0, commits=[], evidence=[], export=export)
    return EnclaveResponse(batch=BatchResult(sealed_commits=keys.commit_sealer.seal(encode_commits(batch))))


def _encrypted_key(keys: Keys, account_id: bytes, recipient: bytes) -> bytes:
    try:
        # HPKE's base mode does not authenticate the sender; the statement's signature does.
        return SUITE.encrypt(
            keys.account_key(account_id).secret,
            X25519PublicKey.from_public_bytes(recipient),
            info=domains.KEY_EXPORT + account_id,
        )
    except ValueError:
        raise invalid("export.recipient_key is not a usable X25519 key") from None
