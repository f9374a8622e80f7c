"""Tokens for one account alone, and profiles that hold nothing wider."""

from pakt.link import Link
from pakt.profile import Access, Profile
from pakt_proto import identity, typed_data
from pakt_proto.faults import invalid
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.pakt_service_pb2 import IssueCredentialRequest
from pakt_service.endpoints import ACCOUNT_TOKEN_PREFIX


def issue_token(connection: Link, account: Account, *, read_only: bool = False) -> str:
    """Empty if the host asks for no credentials. The connection's own credential must cover the account."""
    return connection.host.IssueCredential(IssueCredentialRequest(account=account, read_only=read_only)).token


def prepare_consent(
    connection: Link, account: Account
) -> tuple[IssueCredentialRequest, typed_data.TypedData]:
    """With the owner's signature of the message, another account's token may send this request."""
    request = IssueCredentialRequest(account=account, signed_at_ms=connection.clock())
    deployment_id = connection.deployment_id
    message = typed_data.access(
        deployment_id,
        connection.enclave.environment,
        identity.account_id(deployment_id, account),
        request.signed_at_ms,
    )
    return request, message


def holds_credential(profile: Profile) -> bool:
    access = profile.host_access or Access()
    return bool(access.token or access.token_file or access.certificate)


def holds_account_token(profile: Profile) -> bool:
    return (profile.host_endpoint.token or "").startswith(ACCOUNT_TOKEN_PREFIX)


def require_token_port(profile: Profile, host: str | None) -> None:
    """A client certificate admits whoever has it, so it cannot stay beside an account's token."""
    if profile.host_access and profile.host_access.certificate and not host:
        raise invalid(
            f"{profile.host} is reached with a client certificate, which would give the new profile all of its "
            "accounts: add --token-host HOST:PORT, the host's address that takes a token without one"
        )


def with_token(profile: Profile, token: str, host: str | None = None) -> Profile:
    """Without the profile's other credentials. At the witness, an owner or agent needs none."""
    if not token:
        return profile
    require_token_port(profile, host)
    witness_access = profile.witness_access
    return profile.changed(
        host=host or profile.host,
        host_access=Access(ca=(profile.host_access or Access()).ca, token=token),
        witness_access=witness_access
        and witness_access.model_copy(update={"token": None, "token_file": None}),
    )


def access_fields(profile: Profile) -> dict[str, object]:
    """Those that `with_token` sets."""
    return {name: getattr(profile, name) for name in ("host", "host_access", "witness_access")}
