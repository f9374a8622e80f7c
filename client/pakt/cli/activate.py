"""`pakt activate`: replace the account's limits, with the owner's signature."""

import argparse
import json

from pakt import drafting
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.connection import Connection
from pakt.drafting.registry import registry_of
from pakt.onboarding import flow, options, pakts
from pakt.onboarding.signing import parse_address
from pakt.profile import Profile, remember
from pakt_proto.faults import Fault, invalid


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE_OR_TEMPLATE", help="a draft, an agent config or a template")
    options.add_deposit(parser)
    who = parser.add_mutually_exclusive_group()
    who.add_argument(
        "--proposer", metavar="ADDRESS", help="who may propose (default: the profile's proposer key)"
    )
    who.add_argument("--no-proposer", action="store_true", help="let anyone propose, the host included")
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    profile, proposer = Profile.load(args.profile), None
    if args.proposer is not None:
        proposer = parse_address(args.proposer, "--proposer")
    elif not args.no_proposer and not (proposer := pakts.proposer_of(profile)):
        raise invalid("the profile has no proposer_key: give --proposer ADDRESS")
    source = drafting.load_source(args.source, registry_of(profile, args.clock))
    with Connection(profile, args.clock) as connection, open_wallet(args, profile) as wallet:
        pakt, root, step = pakts.candidate(profile, connection.account(), source, proposer, args.deposit)
        outcome = wallet.perform(step)
        remember(args.profile, **pakts.scope_of(pakt))
        try:
            flow.approve_builder(profile, args.clock, wallet, pakt)
        except Fault as fault:
            raise Fault(
                fault.code,
                f"the Pakt {root.hex()} is active, but its builder is not approved: {fault.message}",
            ) from None
    print(json.dumps({"status": "ACTIVATED", "pakt_root": root.hex()}) if args.json else outcome)
    return DONE
