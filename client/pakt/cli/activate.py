"""`pakt activate`: replace the account's limits, or who may propose, with the owner's signature."""

import argparse
import json
from contextlib import suppress

from coincurve import PrivateKey

from pakt import drafting
from pakt.advice import command
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.connection import Connection
from pakt.drafting.registry import registry_of
from pakt.onboarding import flow, options, pakts
from pakt.onboarding.counting import announce, numbered
from pakt.onboarding.hooks import once_signed
from pakt.onboarding.latest import Latest, require_latest
from pakt.onboarding.signing import parse_address
from pakt.onboarding.terminal import say
from pakt.onboarding.venue import Venue
from pakt.profile import Profile, remember, update
from pakt_proto.faults import Fault, invalid


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="FILE_OR_TEMPLATE",
        help="a draft, an agent config or a template (default: the account's latest limits, unchanged)",
    )
    options.add_deposit(parser)
    who = parser.add_mutually_exclusive_group()
    who.add_argument(
        "--proposer",
        metavar="ADDRESS",
        help="who may propose (default: the profile's proposer key; without a source, whoever could before)",
    )
    who.add_argument(
        "--new-proposer-key", action="store_true", help="replace the profile's proposer key, as after a leak"
    )
    who.add_argument("--no-proposer", action="store_true", help="let anyone propose, the host included")
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    profile = Profile.load(args.profile)
    if args.new_proposer_key:
        profile = profile.changed(proposer_key=PrivateKey().secret)
    source = drafting.load_source(args.source, registry_of(profile, args.clock)) if args.source else None
    with Connection(profile, args.clock) as connection, open_wallet(args, profile) as wallet:
        account, latest = connection.account(), None
        if source is None:
            latest = require_latest(account)
            source = latest.source
        pakt, root, step = pakts.candidate(
            profile, account, source, _proposer(args, profile, latest), args.deposit
        )
        if args.new_proposer_key:
            step = once_signed(step, lambda: update(args.profile, proposer_key=profile.proposer_key))
        # Tightening limits must not wait for the venue, so a failure to ask it is reported afterwards.
        approvals, unapproved = [], None
        try:
            approvals = flow.builder_steps(profile, args.clock, pakt)
        except Fault as fault:
            unapproved = fault
        announce([each.card.title for each in (step, *approvals)])
        outcome = wallet.perform(numbered(step, 1, 1 + len(approvals)))
        remember(args.profile, **pakts.scope_of(pakt))
        try:
            for approval in approvals:
                say(wallet.perform(numbered(approval, 2, 2)))
        except Fault as fault:
            unapproved = fault
        if unapproved:
            raise Fault(
                unapproved.code,
                f"the Pakt {root.hex()} is active, but its builder is not approved: {unapproved.message}",
            )
    print(json.dumps({"status": "ACTIVATED", "pakt_root": root.hex()}) if args.json else outcome)
    if args.new_proposer_key:
        say(f"The old proposer key no longer works. Give your agent a new copy of {args.profile}.")
    _warn_if_revoked(profile)
    return DONE


def _proposer(args: argparse.Namespace, profile: Profile, latest: Latest | None) -> bytes | None:
    if args.proposer is not None:
        return parse_address(args.proposer, "--proposer")
    if args.no_proposer:
        return None
    if latest and not args.new_proposer_key:
        return latest.proposer
    if proposer := pakts.proposer_of(profile):
        return proposer
    raise invalid("the profile has no proposer_key: give --proposer ADDRESS, or --new-proposer-key")


def _warn_if_revoked(profile: Profile) -> None:
    with suppress(Fault):
        if profile.kind == "delegated" and Venue(profile).approval() is None:
            say(
                f"The agent still cannot trade, since Hyperliquid has no approval of its key: run {command('renew')}."
            )
