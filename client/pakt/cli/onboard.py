"""`pakt onboard`: from a provider's pins to the owner's profile and an active Pakt."""

import argparse
import json
from pathlib import Path

from pakt import backup, drafting
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.connection import Connection
from pakt.drafting import Source
from pakt.drafting.registry import registry_of
from pakt.onboarding import flow, options, pakts
from pakt.onboarding.flow import Backup
from pakt.onboarding.signing import parse_address
from pakt.onboarding.terminal import say
from pakt.profile import Profile
from pakt_proto.faults import Fault, invalid

# The venue's limit is 180, by its own clock.
_MAX_DAYS = 179


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="your new profile; if it exists, carry on with it",
    )
    add("--pakt", default="perps-agent", metavar="FILE_OR_TEMPLATE", help="the limits (default: %(default)s)")
    add(
        "--kind",
        choices=("delegated", "wallet"),
        help="delegated (the default) trades your own venue account; wallet makes a new one that you fund",
    )
    add("--owner", metavar="ADDRESS", help="default: the browser wallet's account")
    add("--label", help="tells one owner's accounts apart (default: the profile's)")
    options.add_deposit(parser)
    add(
        "--days",
        type=int,
        default=_MAX_DAYS,
        help=f"the API wallet's lifetime (default and most: {_MAX_DAYS})",
    )
    add("--replace-agent", metavar="NAME", help="take this named API wallet's slot at the venue")
    add(
        "--backup",
        type=Path,
        metavar="FILE",
        help="wallet: the encrypted key (default: beside the new profile)",
    )
    options.add_passphrase(parser)
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    profile = _profile(args)
    source = drafting.load_source(args.pakt, registry_of(profile, args.clock))
    _require_possible(args, profile, source)
    with Connection(profile, args.clock) as connection, open_wallet(args, profile) as wallet:
        say(
            f"Verified the {profile.environment} enclave, MRENCLAVE {connection.enclave.quote.mrenclave.hex()}"
        )
        if profile.key_address is None:
            profile = flow.create(profile, connection, wallet, args.out, _backup(args, profile))
        try:
            pakt, root, _ = flow.activate(
                profile,
                connection,
                wallet,
                source,
                deposit_usd=args.deposit,
                days=args.days,
                replace_agent=args.replace_agent,
            )
        except Fault as fault:
            raise Fault(
                fault.code, f"{fault.message} (the same command carries on from {args.out})"
            ) from None
    assert profile.key_address and profile.owner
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
    lines.append(
        f"Give your agent a copy of {args.out}. Check the set-up with: pakt --profile {args.out} doctor"
    )
    print(json.dumps(summary) if args.json else "\n".join(lines))
    return DONE


def _profile(args: argparse.Namespace) -> Profile:
    """The profile at --out if there is one. Otherwise the pins, with no key yet."""
    pins = Profile.load(args.profile)
    owner = parse_address(args.owner, "--owner") if args.owner is not None else None
    asked = {"owner": owner, "label": args.label, "kind": args.kind}
    asked = {name: value for name, value in asked.items() if value is not None}
    if not args.out.exists():
        backup.require_creatable(args.out)
        owner_key = pins.owner_key if owner in (None, pins.owner) else None
        return pins.changed(**asked, owner_key=owner_key, proposer_key=None, key_address=None)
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
    if not 1 <= args.days <= _MAX_DAYS:
        raise invalid(f"--days must be from 1 to {_MAX_DAYS}")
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
