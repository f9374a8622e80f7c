"""From a provider's pins to an account that can trade. Run again, it carries on where it stopped."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from coincurve import PrivateKey

from pakt import backup, drafting, owner
from pakt.account import Account
from pakt.advice import again, command
from pakt.attestor_check import require_attestor
from pakt.connection import Connection
from pakt.drafting.values import Json
from pakt.onboarding import pakts, steps, venue_steps
from pakt.onboarding.counting import announce, perform_all
from pakt.onboarding.hooks import once_done, once_signed
from pakt.onboarding.latest import Latest, head_of_new, latest_pakt
from pakt.onboarding.signing import Step
from pakt.onboarding.terminal import say
from pakt.onboarding.venue import Venue
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile, remember
from pakt_enclave.artifact.pakt import Pakt
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import address_of

_MAX_LABELS_TRIED = 20


@dataclass(frozen=True)
class Wishes:
    source: drafting.Source
    # If not, `source` is only the default, and an account keeps the limits that it has.
    names_limits: bool
    deposit_usd: str | None
    days: int
    replace_agent: str | None


@dataclass(frozen=True)
class Backup:
    path: Path
    passphrase: str = field(repr=False)


def claim(profile: Profile, connection: Connection, owner_address: bytes, *, take_over: bool) -> Profile:
    """The pins and addresses carry over. The proposer key is new: the provider never had it."""
    # Before the pins are saved, since a second run would carry on with them.
    require_attestor(connection, {profile.attestor_key}, profile.state_source_id)
    profile = profile.changed(
        deployment_id=connection.deployment_id, owner=owner_address, proposer_key=PrivateKey().secret
    )
    say(f"Owner: 0x{owner_address.hex()}")
    if not take_over and head_of_new(account_of(profile, connection)).active:
        raise invalid(
            f"the account {profile.label} already has an active Pakt, and a new profile would lock its agent out."
            f" For a second agent, run {again('--label', _unused_label(profile, connection))}."
            " If you have lost the first profile, add --take-over instead"
        )
    return profile


def _unused_label(profile: Profile, connection: Connection) -> str:
    labels = (f"{profile.label}-{number}" for number in range(2, _MAX_LABELS_TRIED))
    unused = (
        each
        for each in labels
        if not head_of_new(account_of(profile.changed(label=each), connection)).sequence
    )
    return next(unused, f"{profile.label}-{secrets.token_hex(4)}")


def with_key(profile: Profile, connection: Connection, wallet: Wallet, copy: Backup | None) -> Profile:
    account = account_of(profile, connection)
    if copy is None:
        return profile.changed(key_address=owner.create_account(account))
    announce([steps.EXPORT_TITLE, "Activate this Pakt"])
    key = steps.export_key(profile, account, wallet, signatures_in_all=2)
    backup.save(copy.path, key, copy.passphrase)
    say(f"Saved the encrypted backup of the account's key as {copy.path}")
    return profile.changed(key_address=address_of(key.public_key))


def save(profile: Profile, out: Path) -> None:
    """Only once the owner has signed something: until then, the wallet may be on the wrong account."""
    if not out.exists():
        profile.save(out)
        say(f"Saved your profile as {out}")
    elif Profile.load(out).proposer_key != profile.proposer_key:
        raise invalid(f"{out} exists, and is never overwritten")


def account_of(profile: Profile, connection: Connection) -> Account:
    return connection.account(profile.account.owner, profile.label, profile.kind)


def activate(
    profile: Profile, connection: Connection, wallet: Wallet, out: Path, wishes: Wishes, *, signed: int = 0
) -> Pakt:
    """Collects the activation and each approval, unless an earlier run has. `signed` counts a key export."""
    account, clock = account_of(profile, connection), connection.clock
    latest = latest_pakt(account) if out.exists() and head_of_new(account).sequence else None
    wanted: list[Step] = []
    if latest and latest.in_force and not _asks_for_other_limits(profile, wishes, latest):
        pakt = latest.pakt
    else:
        source = latest.source if latest and not wishes.names_limits else wishes.source
        pakt, _, step = pakts.candidate(
            profile, account, source, pakts.proposer_of(profile), wishes.deposit_usd
        )
        wanted.append(step)
    notes = pakts.scope_of(pakt)
    if profile.kind == "delegated":
        venue = Venue(profile)
        if agent := venue.approval():
            notes["api_wallet"] = agent.name
        else:
            notes["api_wallet"] = name = venue_steps.free_slot(
                venue.agents(), venue.key, wishes.replace_agent
            )
            warnings = [f"This evicts the API wallet now named {name}."] if wishes.replace_agent else []
            if head_of_new(account).sequence and has_signed(account):
                warnings.append(
                    f"{venue_steps.REPLAY_WARNING} For a new key, run {command('renew', profile=out)}."
                )
            wanted.append(venue_steps.approve_agent(profile, clock, name, wishes.days, warnings))
    wanted += builder_steps(profile, clock, pakt)
    if wanted:
        wanted[0] = once_signed(wanted[0], lambda: save(profile, out))
        wanted[0] = once_done(wanted[0], lambda: remember(out, **notes))
    perform_all(wallet, wanted, signed=signed)
    remember(out, **notes)
    return pakt


def _asks_for_other_limits(profile: Profile, wishes: Wishes, latest: Latest) -> bool:
    if not wishes.names_limits:
        return False
    draft = wishes.source.draft
    if wishes.source.origin == "template" and wishes.deposit_usd is not None:
        draft = drafting.scaled(draft, deposit_usd=wishes.deposit_usd)
    asked = drafting.to_draft(drafting.compile_draft(drafting.with_keys_of(draft, profile))[0])
    if wishes.source.origin == "template" and wishes.deposit_usd is None:
        # It would be scaled to today's equity, which is no reason to sign again.
        return _without_amounts(asked) != _without_amounts(latest.source.draft)
    return asked != latest.source.draft


def _without_amounts(draft: Json) -> list[Json]:
    return [
        {name: value for name, value in entry.items() if not name.endswith(("_usd_micro", "_tokens_micro"))}
        for entry in draft["constraints"]
    ]


def has_signed(account: Account) -> bool:
    try:
        return any(entry.result.signed for entry in account.receipts(newest_first=True))
    except Fault as fault:
        # Archived receipts may hold signatures too.
        if fault.code in (Code.NOT_FOUND, Code.RECEIPT_ARCHIVED):
            return fault.code == Code.RECEIPT_ARCHIVED
        raise


def builder_steps(profile: Profile, clock: Clock, pakt: Pakt) -> list[Step]:
    """The approval of the Pakt's builder, if the owner's wallet has yet to give it."""
    builder = pakts.builder_of(pakt)
    if builder is None or Venue(profile).accepts_builder(*builder):
        return []
    if profile.kind == "wallet":
        say(
            f"Once the account is funded, approve the Pakt's builder: {venue_steps.builder_command(*builder)}"
        )
        return []
    return [venue_steps.approve_builder(profile, clock, *builder)]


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
        f" If it arrives in the spot balance, as it may from a unified account, run {command('wallet', 'move-to-perps')}."
    )
