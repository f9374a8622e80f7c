"""Tokens for one account, which a host derives from a tenant's credential and stores nowhere.

Each is signed with that credential's hash and salt, and a secret from the witness. So every host of the deployment
honours it, it ends when the credential is revoked, and neither the access file nor the witness alone can
make one.
"""

from __future__ import annotations

import hmac
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pakt_proto.faults import Code, Fault
from pakt_proto.v1.common_pb2 import Account
from pakt_service.endpoints import ACCOUNT_TOKEN_PREFIX

if TYPE_CHECKING:
    from pakt_service.credentials import AccessFile, Credential

# The issuer's id, the account's id and owner, how often its tokens were revoked before, and whether this
# one is read-only. The label and the tag follow.
_CLAIMS = struct.Struct(">6s32s20sI?")
_TAG_BYTES = 32


class AccountTokens:
    def __init__(self) -> None:
        # Empty until the witness has been reached.
        self.secret = b""
        self._issuers: Mapping[bytes, Credential] = {}
        self._revocations: Mapping[bytes, int] = {}

    def follow(self, access: AccessFile) -> None:
        self._issuers = {each.sha256[:6]: each for each in access.credentials if "host" in each.services}
        self._revocations = access.account_revocations

    def issue(self, issuer: Credential, account_id: bytes, account: Account, *, read_only: bool) -> str:
        """The caller has checked that the issuer covers the account."""
        # Or an account's token could outlive its revocation by renewing itself just then.
        generation = issuer.grant.generation if issuer.grant else self._revocations.get(account_id, 0)
        claims = _CLAIMS.pack(
            issuer.sha256[:6], account_id, account.owner, generation, read_only or issuer.read_only
        )
        signed = claims + account.label.encode()
        return ACCOUNT_TOKEN_PREFIX + urlsafe_b64encode(signed + self._tag(issuer, signed)).decode().rstrip(
            "="
        )

    def widened(self, credential: Credential, owner: bytes) -> Credential:
        """For one call that has the owner's consent: a token of that owner's stands for its issuer."""
        issuer = self._issuers.get(credential.sha256[:6])
        if issuer and credential.grant and credential.grant.owner == owner:
            return issuer.model_copy(update={"read_only": credential.read_only})
        return credential

    def credential_of(self, token: str) -> Credential | None:
        """Its issuer's, narrowed to the account. None unless it is genuine and still in force."""
        try:
            decoded = urlsafe_b64decode(token.removeprefix(ACCOUNT_TOKEN_PREFIX) + "==")
            signed, tag = decoded[:-_TAG_BYTES], decoded[-_TAG_BYTES:]
            issuer_id, account_id, owner, generation, read_only = _CLAIMS.unpack_from(signed)
            label = signed[_CLAIMS.size :].decode()
        except (ValueError, struct.error):
            return None
        issuer = self._issuers.get(issuer_id)
        if issuer is None or not hmac.compare_digest(tag, self._tag(issuer, signed)):
            return None
        if generation < self._revocations.get(account_id, 0):
            return None
        # The issuer's scope may have been narrowed since.
        if not issuer.scope.covers(account_id, owner, label):
            return None
        return issuer.for_account(account_id, owner, generation, read_only=read_only)

    def _tag(self, issuer: Credential, signed: bytes) -> bytes:
        if not self.secret:
            raise Fault(
                Code.UNAVAILABLE,
                "account tokens need a secret from the witness, which is unreachable or too old to have one",
            )
        message = ACCOUNT_TOKEN_PREFIX.encode() + issuer.sha256 + issuer.salt + signed
        return hmac.digest(self.secret, message, "sha256")
