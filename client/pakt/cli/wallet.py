"""`pakt wallet`: what a wallet account's owner does with its backup. It needs the venue, and nothing else."""

import argparse
import json
import re
from decimal import Decimal
from typing import Any

from pakt import backup
from pakt.cli import DONE
from pakt.onboarding import options, venue_steps
from pakt.onboarding.signing import Step, parse_address
from pakt.onboarding.wallets import KeyWallet
from pakt.perps.records import text
from pakt.profile import Profile
from pakt_proto.faults import Fault, invalid

_MAX_BUILDER_TENTHS_BP = 100


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, step: Any, summary: str) -> Any:
        command = actions.add_parser(name, help=summary, description=summary)
        options.add_backup(command)
        options.add_yes(command)
        command.set_defaults(step=step)
        return command.add_argument

    add = action("withdraw", _withdraw, "move USDC out of the account, to Arbitrum by default")
    add("amount", metavar="USDC")
    add("--to", metavar="ADDRESS", help="default: the owner")
    add("--on-venue", action="store_true", help="to that address's Hyperliquid account instead")

    action("move-to-perps", _move_to_perps, "move USDC that arrived in the spot balance to perpetuals")

    add = action("approve-builder", _approve_builder, "let orders pay a builder's fee")
    add("builder", metavar="ADDRESS")
    add("rate", metavar="RATE", help="the highest fee, such as 0.05%%; 0%% ends the approval")


def run(args: argparse.Namespace) -> int:
    profile = Profile.load(args.profile)
    if profile.kind != "wallet":
        raise invalid("this is a delegated account: its funds are in the owner's own Hyperliquid account")
    step = args.step(args, profile)
    key = backup.open_for(args.profile, args.backup, args.passphrase_file)
    wallet = KeyWallet(key.secret, "the backup's key", unattended=args.yes)
    if wallet.address() != step.signer:
        raise invalid(f"the backup holds the key of 0x{wallet.address().hex()}, which is not this account's")
    try:
        outcome = wallet.perform(step)
    except Fault as fault:
        if "Insufficient" in fault.message and (advice := venue_steps.spot_advice(profile)):
            raise Fault(fault.code, f"{fault.message} {advice}") from None
        raise
    print(json.dumps({"status": "SUBMITTED", "message": outcome}) if args.json else outcome)
    return DONE


def _withdraw(args: argparse.Namespace, profile: Profile) -> Step:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,6})?", args.amount) or not Decimal(args.amount):
        raise invalid("the amount must be a positive number with at most 6 decimals, such as 250.50")
    destination = profile.account.owner if args.to is None else parse_address(args.to, "--to")
    return venue_steps.withdraw(
        profile, args.clock, text(Decimal(args.amount)), destination, on_venue=args.on_venue
    )


def _move_to_perps(args: argparse.Namespace, profile: Profile) -> Step:
    return venue_steps.move_to_perps(profile, args.clock)


def _approve_builder(args: argparse.Namespace, profile: Profile) -> Step:
    written = re.fullmatch(r"([0-9](?:\.[0-9]{1,3})?)%", args.rate)
    if not written or (tenths_bp := int(Decimal(written[1]) * 1000)) > _MAX_BUILDER_TENTHS_BP:
        raise invalid("the rate must be a percentage from 0% to 0.1% in steps of 0.001%, such as 0.05%")
    return venue_steps.approve_builder(
        profile, args.clock, parse_address(args.builder, "the builder"), tenths_bp
    )
