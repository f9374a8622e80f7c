"""From a provider's pins to an account that can trade. Run again, it carries on where it stopped."""

from dataclasses import dataclass, field
from pathlib import Path

from coincurve import PrivateKey

from pakt import backup, drafting, owner
from pakt.account import Account
from pakt.attestor_check import require_attestor
from pakt.connection import Connection
from pakt.onboarding import pakts, steps, venue_steps
from pakt.onboarding.terminal import say
from pakt.onboarding.venue import Venue
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile
from pakt_enclave.artifact.pakt import Pakt
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import address_of


@dataclass(frozen=True)
class Backup:
    path: Path
    passphrase: str = field(repr=False)


def create(
    profile: Profile, connection: Connection, wallet: Wallet, out: Path, copy: Backup | None
) -> Profile:
    """The pins, addresses and credentials carry over. The proposer key is new: the provider never had it."""
    # Before the pins are saved, since a second run would carry on with them.
    require_attestor(connection, {profile.attestor_key}, profile.state_source_id)
    profile = profile.changed(
        deployment_id=connection.deployment_id,
        owner=profile.owner or wallet.address(),
        proposer_key=PrivateKey().secret,
    )
    account = account_of(profile, connection)
    say(f"Owner: 0x{account.name.owner.hex()}")
    if copy:
        key = steps.export_key(profile, account, wallet)
        backup.save(copy.path, key, copy.passphrase)
        say(f"Saved the encrypted backup of the account's key as {copy.path}")
        address = address_of(key.public_key)
    else:
        address = owner.create_account(account)
    profile = profile.changed(key_address=address)
    profile.save(out)
    say(f"Saved your profile as {out}")
    return profile


def account_of(profile: Profile, connection: Connection) -> Account:
    return connection.account(profile.account.owner, profile.label, profile.kind)


def activate(
    profile: Profile,
    connection: Connection,
    wallet: Wallet,
    source: drafting.Source,
    *,
    deposit_usd: str | None,
    days: int,
    replace_agent: str | None,
) -> pakts.Candidate:
    """Activates, and then collects each approval that the venue still lacks."""
    account = account_of(profile, connection)
    candidate = pakts.candidate(profile, account, source, pakts.proposer_of(profile), deposit_usd)
    wanted = [candidate.step]
    if profile.kind == "delegated" and not (venue := Venue(profile)).approval():
        # Before any signature, so that a full account costs none.
        name = venue_steps.free_slot(venue.agents(), venue.key, replace_agent)
        warnings = [f"This evicts the API wallet now named {name}."] if replace_agent else []
        if _has_signed(account):
            warnings.append(venue_steps.REPLAY_WARNING)
        wanted.append(venue_steps.approve_agent(profile, connection.clock, name, days, warnings))
    for step in wanted:
        say(wallet.perform(step))
    approve_builder(profile, connection.clock, wallet, candidate.pakt)
    return candidate


def _has_signed(account: Account) -> bool:
    try:
        return any(entry.result.signed for entry in account.receipts(newest_first=True))
    except Fault as fault:
        # Archived receipts may hold signatures too.
        if fault.code in (Code.NOT_FOUND, Code.RECEIPT_ARCHIVED):
            return fault.code == Code.RECEIPT_ARCHIVED
        raise


def approve_builder(profile: Profile, clock: Clock, wallet: Wallet, pakt: Pakt) -> None:
    builder = pakts.builder_of(pakt)
    if builder is None or Venue(profile).accepts_builder(*builder):
        return
    if profile.kind == "wallet":
        say(
            f"Once the account is funded, approve the Pakt's builder: {venue_steps.builder_command(*builder)}"
        )
    else:
        say(wallet.perform(venue_steps.approve_builder(profile, clock, *builder)))


def funding_advice(profile: Profile, pakt: Pakt) -> str:
    assert profile.key_address
    address = f"0x{profile.key_address.hex()}"
    if profile.environment == "simulated":
        address += " (SIMULATED: never send it real funds)"
    if not pakts.is_on_hyperliquid(pakt):
        return f"Deposit address: {address}. Send it the Pakt's tokens, and ETH for gas, on Ethereum."
    return (
        f"Deposit address: {address}. Fund it with a USDC transfer inside Hyperliquid (Send, or usdSend)."
        " Do not use the Arbitrum bridge for this: it credits the sender."
    )
