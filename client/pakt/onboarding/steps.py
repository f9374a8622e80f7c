"""The owner's disable and key export, and what every card says. Activation is in `pakts`."""

from collections.abc import Callable
from dataclasses import replace

from coincurve import PrivateKey

from pakt import owner
from pakt.account import Account
from pakt.onboarding.counting import numbered
from pakt.onboarding.signing import Card, Signable, Step
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile
from pakt_attestation.enclave import VerifiedEnclave, when_usable
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault
from pakt_proto.typed_data import TypedData
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

EXPORT_TITLE = "Export the account's key"
NO_PROPOSER = "No proposer is named, so anyone who reaches the enclave can trade, the host included."
_POSITIONS_STAY = (
    "Open positions and resting orders stay as they are, and the agent can no longer close them."
)


def upgrade_warnings(enclave: VerifiedEnclave) -> list[str]:
    return [
        f"Governance has announced new enclave code, MRENCLAVE {upgrade.approval.to_measurement.hex()},"
        f" to replace {upgrade.approval.from_measurement.hex()}. It is {when_usable(upgrade.usable_ms)},"
        " and can then hold this account's key."
        for upgrade in enclave.pending_upgrades
    ]


def who_may_propose(proposer: bytes | None) -> str:
    return f"Only the holder of 0x{proposer.hex()}" if proposer else "Anyone, the host included"


def account_facts(profile: Profile) -> dict[str, str]:
    simulated = profile.environment == "simulated"
    return {
        "Environment": "SIMULATED: no hardware protects the key" if simulated else "Intel SGX",
        "Owner": f"0x{profile.account.owner.hex()}",
        "Account": f"{profile.label} ({profile.kind})",
    }


def disable(
    profile: Profile,
    clock: Clock,
    acknowledged: Callable[[DisableAcknowledgement], None] = lambda _: None,
    failed: Callable[[Fault], str] | None = None,
) -> Step:
    """Needs nothing from the host or the venue. With `failed`, more steps follow whatever the witness says."""
    # A profile that cannot disable says so before a wallet is opened.
    owner.prepare_disable(profile, clock=clock)
    card = Card(
        "Disable the Pakt",
        "The witness voids every activation signed so far, so the enclave signs nothing more for this account.",
        account_facts(profile),
        [] if failed else [_POSITIONS_STAY],
    )

    def prepare(_chain_id: int) -> Signable:
        request, message = owner.prepare_disable(profile, clock=clock)

        def submit(signature: bytes) -> str:
            request.owner_signature = signature
            try:
                acknowledgement = owner.submit_disable(profile, request)
            except Fault as fault:
                if failed is None:
                    raise
                return failed(fault)
            acknowledged(acknowledgement)
            return acknowledgement.notice

        return Signable.of(message, submit)

    return Step("disable", profile.account.owner, card, prepare)


def disable_replaced(profile: Profile, clock: Clock) -> Step:
    """Of an account whose positions have passed to its successor."""
    card = Card(
        "Disable the old account",
        "Its key no longer works at the venue. Positions and orders stay, for the new account to manage.",
        account_facts(profile),
    )
    return replace(disable(profile, clock), card=card)


def export_key(
    profile: Profile, account: Account, wallet: Wallet, *, signatures_in_all: int = 1
) -> PrivateKey:
    """The card leaves out the key's address: nobody should fund it before its backup is safe."""
    card = Card(
        EXPORT_TITLE,
        "The enclave sends the key to the pakt command on this computer, encrypted to a one-time key."
        " The command saves it under your passphrase.",
        account_facts(profile),
        ["No Pakt limits whoever has this key. Sign only if you started this export yourself."],
    )

    def sign(message: TypedData) -> bytes:
        signatures: list[bytes] = []

        def keep(signature: bytes) -> str:
            signatures.append(signature)
            return "Signed the export request."

        step = Step("export-key", profile.account.owner, card, lambda _: Signable.of(message, keep))
        wallet.perform(numbered(step, 1, signatures_in_all))
        return signatures[0]

    return owner.export_key(account, sign)
