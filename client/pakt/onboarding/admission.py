"""Giving a new profile a credential for its own account alone."""

from dataclasses import dataclass

from pakt import credentials
from pakt.connection import Connection
from pakt.onboarding.signing import Card, Signable, Step
from pakt.onboarding.steps import account_facts
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile


@dataclass(frozen=True)
class Admission:
    # The new profile keeps the credential that it was made with.
    keep: bool = False
    # Where the token is used, if the profile's own address takes only client certificates.
    token_host: str | None = None

    def require_possible(self, profile: Profile) -> None:
        if not self.keep:
            credentials.require_token_port(profile, self.token_host)

    def admit(self, profile: Profile, connection: Connection, wallet: Wallet | None = None) -> Profile:
        """With a wallet, the connection may hold the token of the account that this one replaces."""
        if self.keep or not credentials.holds_credential(profile):
            return profile
        if wallet and credentials.holds_account_token(profile):
            token = _by_consent(profile, connection, wallet)
        else:
            token = credentials.issue_token(connection, profile.account)
        admitted = credentials.with_token(profile, token, self.token_host)
        if admitted.host != profile.host:
            # Before the owner signs anything for a profile that cannot connect.
            Connection(admitted, connection.clock).close()
        return admitted


def _by_consent(profile: Profile, connection: Connection, wallet: Wallet) -> str:
    """The old token is not enough, or its thief would follow the account through every renewal."""
    tokens: list[str] = []

    def prepare(_chain_id: int) -> Signable:
        request, message = credentials.prepare_consent(connection, profile.account)

        def submit(signature: bytes) -> str:
            request.owner_signature = signature
            tokens.append(connection.host.IssueCredential(request).token)
            return "The host has issued a token for the new account."

        return Signable.of(message, submit)

    card = Card(
        "Get access to the new account",
        "Your profile's token is for the old account alone. This asks the host for one for the new account."
        " It allows no trade. The renewal's own signatures follow.",
        account_facts(profile),
    )
    say(wallet.perform(Step("access", profile.account.owner, card, prepare)))
    return tokens[0]
