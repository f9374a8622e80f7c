"""`pakt onboard`: from a provider's pins to the owner's profile and an active Pakt."""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from pakt import backup, drafting
from pakt.advice import command, naming_profile
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.connection import Connection
from pakt.drafting import Source
from pakt.drafting.registry import registry_of
from pakt.onboarding import flow, options, pakts
from pakt.onboarding.admission import Admission
from pakt.onboarding.flow import Backup
from pakt.onboarding.signing import parse_address
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import OwnerChanged, Wallet
from pakt.profile import Profile
from pakt_enclave.artifact.pakt import Pakt
from pakt_proto.faults import Fault, invalid

_DEFAULT_PAKT = "perps-agent"
# Pins may be a copy of another account's profile.
_OF_ONE_ACCOUNT = ("proposer_key", "key_address", "api_wallet", "markets", "sub_account", "renewed_from")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="your new profile; if it exists, carry on with it",
    )
    add("--pakt", metavar="FILE_OR_TEMPLATE", help=f"the limits (default: {_DEFAULT_PAKT})")
    add(
        "--kind",
        choices=("delegated", "wallet"),
        help="delegated (the default) trades your own venue account; wallet makes a new one that you fund",
    )
    add("--owner", metavar="ADDRESS", help="default: the browser wallet's account")
    add("--label", help="tells one owner's accounts apart (default: the profile's)")
    options.add_deposit(parser)
    options.add_days(parser)
    add(
        "--take-over",
        action="store_true",
        help="replace an active account's proposer key, locking its agent out",
    )
    add("--replace-agent", metavar="NAME", help="take this named API wallet's slot at the venue")
    add(
        "--backup",
        type=Path,
        metavar="FILE",
        help="wallet: the encrypted key (default: beside the new profile)",
    )
    options.add_passphrase(parser)
    options.add_admission(parser)
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    profile = _profile(args)
    source = drafting.load_source(args.pakt or _DEFAULT_PAKT, registry_of(profile, args.clock))
    _require_possible(args, profile, source)
    wishes = flow.Wishes(source, args.pakt is not None, args.deposit, args.days, args.replace_agent)
    # From here on, the commands that messages suggest are for the new profile.
    with (
        Connection(profile, args.clock) as connection,
        open_wallet(args, profile) as wallet,
        naming_profile(args.out),
    ):
        say(
            f"Verified the {profile.environment} enclave, MRENCLAVE {connection.enclave.quote.mrenclave.hex()}"
        )
        try:
            pakt = _onboard(args, profile, connection, wallet, wishes)
        except Fault as fault:
            if not args.out.exists():
                raise
            raise Fault(
                fault.code, f"{fault.message} (the same command carries on from {args.out})"
            ) from None
        _report(args, Profile.load(args.out), pakt)
    return DONE


def _onboard(
    args: argparse.Namespace, pins: Profile, connection: Connection, wallet: Wallet, wishes: flow.Wishes
) -> Pakt:
    if pins.key_address:
        return flow.activate(pins, connection, wallet, args.out, wishes)
    admission = Admission(args.keep_credential, args.token_host)
    admission.require_possible(pins)
    copy = _backup(args, pins)
    while True:
        # Nothing is saved before the first signature, so another owner simply starts again.
        with suppress(OwnerChanged):
            profile = flow.claim(pins, connection, pins.owner or wallet.address(), take_over=args.take_over)
            profile = admission.admit(profile, connection)
            profile = flow.with_key(profile, connection, wallet, copy)
            if copy:
                flow.save(profile, args.out)
            return flow.activate(profile, connection, wallet, args.out, wishes, signed=1 if copy else 0)


def _report(args: argparse.Namespace, profile: Profile, pakt: Pakt) -> None:
    assert profile.key_address and profile.owner
    root = drafting.compile_draft(drafting.to_draft(pakt))[1].root
    summary = {
        "profile": str(args.out),
        "pakt_root": root.hex(),
        "owner_address": f"0x{profile.owner.hex()}",
        "agent_address": f"0x{profile.key_address.hex()}",
    }
    lines = [f"The Pakt {root.hex()} is active."]
    if profile.kind == "wallet":
        summary["funding"] = flow.funding_advice(profile, pakt)
        lines.append(summary["funding"])
    lines.append(f"Give your agent a copy of {args.out}. Check the set-up with {command('doctor')}.")
    print(json.dumps(summary) if args.json else "\n".join(lines))


def _profile(args: argparse.Namespace) -> Profile:
    """The profile at --out if there is one. Otherwise the pins, with no key yet."""
    pins = Profile.load(args.profile)
    owner = parse_address(args.owner, "--owner") if args.owner is not None else None
    asked = {"owner": owner, "label": args.label, "kind": args.kind}
    asked = {name: value for name, value in asked.items() if value is not None}
    if not args.out.exists():
        backup.require_creatable(args.out)
        owner_key = pins.owner_key if owner in (None, pins.owner) else None
        return pins.changed(**asked, owner_key=owner_key, **dict.fromkeys(_OF_ONE_ACCOUNT))
    saved = Profile.load(args.out)
    same = asked | {
        "witness_key": pins.witness_key,
        "deployment_id": pins.deployment_id or saved.deployment_id,
    }
    if not (saved.key_address and saved.proposer_key):
        raise invalid(f"{args.out} exists, is not a profile that onboarding made, and is never overwritten")
    for name, value in same.items():
        if getattr(saved, name) != value:
            raise invalid(f"{args.out} exists with another {name}, and is never overwritten")
    return saved


def _require_possible(args: argparse.Namespace, profile: Profile, source: Source) -> None:
    """Before the owner is asked for anything."""
    if not profile.witness:
        raise invalid(
            "the profile has no witness address, so the host could hold back your disable: "
            'get it from whoever runs the witness, and add it as "witness"'
        )
    pakt = drafting.compile_draft(source.draft)[0]
    pakts.require_suitable(profile, pakt)
    if args.deposit is not None:
        drafting.scaled(source.draft, deposit_usd=args.deposit)
    elif profile.kind == "wallet" and source.origin == "template" and profile.key_address is None:
        raise invalid("a new wallet account is empty: say what you will deposit, with --deposit USD")
    if pakts.is_on_hyperliquid(pakt) and not profile.hyperliquid_url:
        raise invalid("the profile has no hyperliquid_url")
    if profile.kind == "delegated" and (args.backup or args.passphrase_file):
        raise invalid("--backup and --passphrase-file go with --kind wallet")


def _backup(args: argparse.Namespace, profile: Profile) -> Backup | None:
    if profile.kind != "wallet":
        return None
    path = args.backup or backup.default_path(args.out)
    if path.resolve() == args.out.resolve():
        raise invalid("--backup and --out name the same file")
    backup.require_creatable(path)
    return Backup(path, backup.read_passphrase(args.passphrase_file, new=True))
